//! Scenarios side by side, in words and tables.

use itertools::Itertools;

use super::reasons::{conflict_in_words, undecided_in_words};
use super::sheet::{self, Block, Table};
use super::{questions, waits};
use crate::cluster::Warning;
use crate::plan::Outcome;
use crate::report::frame::{Detail, caveats_in, unfolding};
use crate::request::study::Sweep;
use crate::study::{Findings, Headroom, Row};
use crate::wording::{counted, listed};

pub(crate) fn text(detail: Detail, findings: &Findings<'_>) -> String {
    let title = findings.study.title.iter().map(|title| format!("{title}\n")).join("");
    let mut blocks =
        vec![Block::Paragraph(title + &headline(findings)), Block::Heading("Scenarios".into())];
    let shown = &findings.rows[..detail.of(findings.rows.len(), sheet::MAX_ROWS)];
    blocks.push(Block::Table(table(shown)));
    // A sweep's conflicts are much alike, and the table names their requests.
    let single = shown.iter().filter(|row| row.scenario.values.is_empty());
    blocks.extend(single.filter_map(|row| Some(Block::Note(row.scenario.label(), remark(row)?))));
    for sweep in &findings.study.sweeps {
        blocks.push(Block::Heading(sweep_title(sweep)));
        blocks.push(Block::Table(grid(sweep, &findings.rows[sweep.points.clone()])));
    }
    blocks.extend(waits::blocks(findings, shown));
    blocks.extend(questions::purchase(findings));
    blocks.extend(questions::resilience(detail, findings));
    let folded = findings.rows.len() - shown.len();
    sheet::text(&blocks)
        + &caveats_in(detail, &findings.rows[0].cluster, &warnings(findings))
        + &unfolding(
            (folded > 0).then(|| format!("the rows of {}", counted(folded, "more scenario"))),
        )
}

pub(in crate::report) fn headline(findings: &Findings<'_>) -> String {
    let baseline = &findings.rows[0];
    let others = &findings.rows[1..];
    let today = match baseline.plan.outcome {
        Outcome::Placed(_) => "The requests fit the cluster as it is.",
        Outcome::Infeasible { .. } => "The requests do not fit the cluster as it is.",
        Outcome::Unknown { .. } => "It is not known whether the requests fit the cluster as it is.",
    };
    let fitting = others.iter().filter(|row| row.left.is_some()).count();
    let changed = (!others.is_empty())
        .then(|| format!("They fit in {fitting} of {}.", counted(others.len(), "other scenario")));
    let bought = findings.purchase.as_ref().map(|_| questions::purchase_sentence(findings));
    let lost = findings.resilience.as_ref().map(questions::resilience_sentence);
    // A study of waits alone has no requests to speak of.
    let has_requests = findings.rows.iter().any(|row| !row.scenario.batch.requests.is_empty());
    let fits = [Some(today.to_owned()), changed].into_iter().filter(|_| has_requests);
    let waits = baseline.waits.as_ref().map(|found| {
        let with =
            if has_requests && found.with_requests { "With the requests" } else { "As it is" };
        format!("{with}, the history's jobs wait {} on average.", waits::mean(found))
    });
    fits.chain([waits, bought, lost]).flatten().join(" ")
}

/// The first warning of each rule, with the scenario that has it.
pub(in crate::report) fn warnings(findings: &Findings<'_>) -> Vec<Warning> {
    let all = findings
        .rows
        .iter()
        .flat_map(|row| row.plan.warnings.iter().map(move |warning| (row, warning)));
    let first = all.unique_by(|(_, warning)| warning.rule);
    first
        .map(|(row, warning)| {
            warning.rule.says(format!("in {}, {}", row.scenario.label(), warning.message))
        })
        .collect()
}

pub(in crate::report) fn table<'r>(rows: impl IntoIterator<Item = &'r Row<'r>>) -> Table {
    let cells = |row: &Row<'_>| {
        let left = row.left.map(|left| {
            [left.stranded_gpus, left.free_gpus, left.whole_nodes].map(|count| count.to_string())
        });
        let conflict = match &row.plan.outcome {
            Outcome::Infeasible { conflict, .. } => conflict.requests().join(", "),
            _ => String::new(),
        };
        let first = [
            row.scenario.label(),
            verdict(row).into(),
            row.headroom.map(headroom).unwrap_or_default(),
        ];
        first.into_iter().chain(left.unwrap_or_default()).chain([conflict]).collect()
    };
    let header =
        ["Scenario", "Fits", "Headroom", "Stranded GPUs", "Free GPUs", "Whole nodes", "Conflict"];
    Table::new(&header, rows.into_iter().map(cells)).trimmed()
}

pub(in crate::report) fn verdict(row: &Row<'_>) -> &'static str {
    match row.plan.outcome {
        Outcome::Placed(_) => "yes",
        Outcome::Infeasible { .. } => "no",
        Outcome::Unknown { .. } => "unknown",
    }
}

pub(in crate::report) fn headroom(headroom: Headroom) -> String {
    format!("{}{}", headroom.copies, if headroom.exact { "" } else { "+" })
}

/// What the table has no room for.
pub(in crate::report) fn remark(row: &Row<'_>) -> Option<String> {
    match &row.plan.outcome {
        Outcome::Placed(placed) if placed.left_out.is_empty() => None,
        Outcome::Placed(placed) => {
            Some(format!("Left out, being optional: {}.", listed(&placed.left_out)))
        }
        Outcome::Infeasible { conflict, .. } => Some(conflict_in_words(&row.cluster, conflict)),
        Outcome::Unknown { undecided, .. } => Some(undecided_in_words(undecided)),
    }
}

pub(in crate::report) fn sweep_title(sweep: &Sweep) -> String {
    match &sweep.axes[..] {
        [(down, _), (across, _)] => {
            format!(
                "{}: by {} (rows) and {} (columns)",
                sweep.name,
                axis_name(down),
                axis_name(across)
            )
        }
        axes => format!("{}: by {}", sweep.name, axis_name(&axes[0].0)),
    }
}

/// A swept key for readers who have not seen the study: `class node count` for
/// `requests.class.node_count`.
pub(in crate::report) fn axis_name(key: &str) -> String {
    let (outer, last) = key.rsplit_once('.').unwrap_or(("", key));
    match (outer.split_once('.'), last.replace('_', " ")) {
        (Some(("add_nodes", stem)), _) if last == "count" => format!("{stem} nodes added"),
        (Some((_, name)), words) => format!("{name} {words}"),
        (None, words) if matches!(outer, "" | "settings") => words,
        (None, words) => format!("{} {words}", outer.replace('_', " ")),
    }
}

/// Wide grids are cut into bands, so that each fits the terminal.
fn grid(sweep: &Sweep, rows: &[Row<'_>]) -> Table {
    const MAX_COLUMNS: usize = 10;
    let (across, down) = sweep.axes.split_last().expect("a sweep has an axis");
    let names = down.first().map_or(vec!["fits".to_owned()], |(_, values)| values.clone());
    let mut lines = Vec::new();
    for (band, values) in across.1.chunks(MAX_COLUMNS).enumerate() {
        lines.push([String::new()].into_iter().chain(values.iter().cloned()).collect_vec());
        for (name, line) in names.iter().zip(rows.chunks(across.1.len())) {
            let cells = line[band * MAX_COLUMNS..][..values.len()]
                .iter()
                .map(|row| verdict(row).replace("unknown", "?"));
            lines.push([name.clone()].into_iter().chain(cells).collect());
        }
    }
    let header = lines.remove(0);
    lines.iter_mut().for_each(|line| line.resize(header.len(), String::new()));
    Table { header, rows: lines }
}
