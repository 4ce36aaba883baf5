//! Studies for a spreadsheet: one header, and one line for each answer.

use itertools::{Itertools, izip};

use super::capacity::binds;
use super::questions::{outcome_in_words, purchase_sentence};
use super::whatif::{remark, verdict};
use crate::cluster::Cluster;
use crate::report::printable;
use crate::study::{Bought, Capacity, Findings, Leftover, LossOutcome, Moment};
use crate::workload::waits::Figures;

/// The cells of one line, each under its column's name.
pub(in crate::report) type Line = Vec<(&'static str, String)>;

const CAPACITY_COLUMNS: &str = "view request from copies upper_bound binds stranded_gpus \
                                free_gpus free_cores whole_nodes node_count gpus cores memory_mb \
                                cut_short";
const WHATIF_COLUMNS: &str = "kind name key1 value1 key2 value2 fits headroom headroom_exact \
                              stranded_gpus free_gpus free_cores whole_nodes count cost remark";

/// These follow if the study has a history.
const WAIT_COLUMNS: &str =
    " jobs never_ran mean_wait_seconds p95_wait_seconds gpu_utilisation cpu_utilisation";

/// A line leaves empty the columns that it does not name.
pub(in crate::report) fn table(columns: &str, lines: Vec<Line>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.split(' ')).expect("memory can be written");
    for line in lines {
        let cells = columns.split(' ').map(|column| {
            let cell = line.iter().find(|(name, _)| *name == column);
            cell.map(|(_, text)| inert(text)).unwrap_or_default()
        });
        writer.write_record(cells).expect("every line has every column");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory can be written")).into_owned()
}

/// Each figure under its name in JSON.
pub(in crate::report) fn figure_cells(figures: &Figures) -> Line {
    let columns = [
        "jobs",
        "never_ran",
        "mean_wait_seconds",
        "median_wait_seconds",
        "p95_wait_seconds",
        "gpu_utilisation",
        "cpu_utilisation",
    ];
    let values = serde_json::json!(figures);
    let known = columns.into_iter().filter(|column| !values[column].is_null());
    known.map(|column| (column, values[column].to_string())).collect()
}

/// A spreadsheet runs a cell that starts like a formula, even a quoted one. Where `;` separates
/// cells, as in much of Europe, the text after one starts a cell too.
fn inert(text: &str) -> String {
    let defused = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    printable(text).replace('\n', " ").split(';').map(defused).join(";")
}

fn leftover(left: Leftover) -> Line {
    let counts = [
        ("stranded_gpus", left.stranded_gpus),
        ("free_gpus", left.free_gpus),
        ("free_cores", left.free_cores),
        ("whole_nodes", left.whole_nodes),
    ];
    counts.map(|(column, count)| (column, count.to_string())).to_vec()
}

pub(crate) fn capacity(cluster: &Cluster, capacity: &Capacity) -> String {
    let mut lines = Vec::new();
    for view in &capacity.views {
        let (name, from) = match view.moment {
            Moment::Today => ("today", cluster.now()),
            Moment::From(date) => ("by", date),
            Moment::Empty => ("empty", cluster.now()),
        };
        lines.extend(view.counts().map(|count| {
            let own = vec![
                ("view", name.into()),
                ("request", count.requests.join(" & ")),
                ("from", from.to_string()),
                ("copies", count.copies.to_string()),
                ("upper_bound", count.upper_bound.to_string()),
                ("binds", binds(cluster, count)),
                ("cut_short", count.is_cut_short().to_string()),
            ];
            [own, leftover(count.left)].concat()
        }));
    }
    for growth in &capacity.growth {
        lines.extend(growth.steps.iter().map(|step| {
            vec![
                ("view", "largest".into()),
                ("request", growth.request.clone()),
                ("from", step.from.to_string()),
                ("node_count", step.node_count.to_string()),
                ("gpus", step.shape.gpu_count().to_string()),
                ("cores", step.shape.cores.to_string()),
                ("memory_mb", step.shape.memory.map(|memory| memory.0).iter().join("")),
            ]
        }));
    }
    table(CAPACITY_COLUMNS, lines)
}

pub(crate) fn whatif(findings: &Findings<'_>) -> String {
    let waits = if findings.study.replays { WAIT_COLUMNS } else { "" };
    table(
        &format!("{WHATIF_COLUMNS}{waits}"),
        [scenarios(findings), purchase(findings), losses(findings)].concat(),
    )
}

fn scenarios(findings: &Findings<'_>) -> Vec<Line> {
    let mut lines = Vec::new();
    for row in &findings.rows {
        let mut line = vec![
            ("kind", "scenario".into()),
            ("name", row.scenario.name.clone()),
            ("fits", verdict(row).into()),
        ];
        let columns = [("key1", "value1"), ("key2", "value2")];
        for ((key, value), (key_column, value_column)) in izip!(&row.scenario.values, columns) {
            line.push((key_column, key.clone()));
            line.push((value_column, value.clone()));
        }
        if let Some(headroom) = row.headroom {
            line.push(("headroom", headroom.copies.to_string()));
            line.push(("headroom_exact", headroom.exact.to_string()));
        }
        line.extend(row.left.into_iter().flat_map(leftover));
        line.extend(row.waits.iter().flat_map(|waits| figure_cells(&waits.all)));
        line.extend(remark(row).map(|words| ("remark", words)));
        lines.push(line);
    }
    lines
}

fn purchase(findings: &Findings<'_>) -> Vec<Line> {
    let (Some(question), Some(purchase)) = (&findings.study.purchase, &findings.purchase) else {
        return Vec::new();
    };
    let remark = purchase_sentence(findings);
    let common = |fits: &str| {
        vec![("kind", "buy".into()), ("fits", fits.into()), ("remark", remark.clone())]
    };
    let counts = match &purchase.bought {
        Bought::Enough { counts, .. } => counts,
        Bought::NoneEnough(_) | Bought::TooSlow => return vec![common("no")],
        Bought::Unknown => return vec![common("unknown")],
    };
    let lines = izip!(&question.offers, counts).map(|(offer, &count)| {
        let mut line = common("yes");
        line.push(("name", offer.name.clone()));
        line.push(("count", count.to_string()));
        line.extend(offer.price.map(|price| ("cost", price.times(count).amount().to_string())));
        line
    });
    lines.collect()
}

fn losses(findings: &Findings<'_>) -> Vec<Line> {
    let (Some(question), Some(resilience)) = (&findings.study.resilience, &findings.resilience)
    else {
        return Vec::new();
    };
    let cluster = &findings.rows[question.scenario].cluster;
    let mut lines = Vec::new();
    for losses in &resilience.losses {
        let fits = match losses.outcome {
            LossOutcome::Fits(_) => "yes",
            LossOutcome::Breaks(_) => "no",
            LossOutcome::Unknown(_) => "unknown",
        };
        let remark = outcome_in_words(cluster, losses).unwrap_or_default();
        let line = |kind: &str, name: &String| {
            vec![
                ("kind", kind.into()),
                ("name", name.clone()),
                ("fits", fits.into()),
                ("remark", remark.clone()),
            ]
        };
        match &losses.group {
            Some(name) => lines.push(line("lose-group", name)),
            None => {
                let names = losses.nodes.iter().map(|node| &cluster.nodes[node].name);
                lines.extend(names.map(|name| line("lose-node", name)));
            }
        }
    }
    lines
}
