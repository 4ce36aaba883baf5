//! A replay as text, JSON, CSV and a page.

use indexmap::IndexMap;
use itertools::Itertools;
use maud::html;
use serde_json::{Value, json};

use super::chart::{self, Series, Style};
use super::{percent, period_in_words, wait};
use crate::cluster::Cluster;
use crate::report::counted;
use crate::report::frame::{caveats, document, merged, section};
use crate::report::html::page::{Page, blocks};
use crate::report::study::csv::{self, figure_cells};
use crate::report::study::sheet::{self, Block, Table};
use crate::report::wrapped;
use crate::workload::replay::{Grouping, Replay, Side};
use crate::workload::waits::Figures;

const NOT_MODELLED: [&str; 6] = [
    "fair share and the ageing of priorities",
    "limits of accounts and QOS",
    "preemption and oversubscription",
    "features, licences, sockets and topology",
    "nodes that failed",
    "users who would have submitted otherwise",
];
/// Without `--full`, each table has this many groups.
const MOST_GROUPS: usize = 6;
const MOST_GROUPS_IN_A_PAGE: usize = 30;

const COLUMNS: &str = "side by name jobs never_ran mean_wait_seconds median_wait_seconds \
                       p95_wait_seconds gpu_utilisation cpu_utilisation";

fn sides(replay: &Replay) -> Vec<(&'static str, &Side, Style)> {
    let all = [
        ("recorded", replay.recorded.as_ref(), Style::Reference),
        ("baseline", Some(&replay.baseline), Style::Main),
        ("planned", replay.planned.as_ref(), Style::Changed),
    ];
    all.into_iter().filter_map(|(name, side, style)| Some((name, side?, style))).collect()
}

fn mean(figures: &Figures) -> String {
    wait(figures.waits.mean_wait_seconds)
}

fn p95(figures: &Figures) -> String {
    wait(figures.waits.p95_wait_seconds.map(|seconds| seconds as f64))
}

fn headline(replay: &Replay) -> String {
    let baseline = &replay.baseline.overall;
    let jobs = counted(baseline.waits.jobs, "job");
    let mut text = match replay.planned.as_ref().map(|side| &side.overall) {
        _ if baseline.waits.mean_wait_seconds.is_none() => {
            format!("None of the {jobs} can run on this cluster.")
        }
        Some(planned) if planned.waits.mean_wait_seconds.is_none() => {
            format!("With the plan, none of the {jobs} can run.")
        }
        Some(planned) if mean(planned) == mean(baseline) => {
            format!("With the plan, the mean wait of {jobs} stays at {}.", mean(baseline))
        }
        Some(planned) => format!(
            "With the plan, the mean wait of {jobs} goes from {} to {}.",
            mean(baseline),
            mean(planned)
        ),
        None => format!("Replayed, {jobs} wait {} on average.", mean(baseline)),
    };
    let never_ran = |side: &Side| side.overall.waits.never_ran;
    let starved =
        replay.planned.as_ref().map_or(0, never_ran).saturating_sub(never_ran(&replay.baseline));
    if starved > 0 {
        text += &format!(" That leaves out {starved} that can then never run.");
    }
    format!("{text} {}", trust(replay))
}

/// How the model does on the cluster as it is, for a report that has no baseline of its own.
pub(in crate::report) fn check_in_words(replay: &Replay) -> String {
    let baseline = mean(&replay.baseline.overall);
    format!(
        "With no change and no requests, the model's mean wait is {baseline}. {}",
        trust(replay)
    )
}

fn trust(replay: &Replay) -> String {
    let (Some(recorded), Some(is_trusted)) = (&replay.recorded, replay.is_trusted()) else {
        return "The history has no start times, so the model cannot be checked against them."
            .into();
    };
    let recorded = mean(&recorded.overall);
    let baseline = &replay.baseline.overall;
    match baseline.waits.never_ran {
        _ if is_trusted => format!("The baseline is near the recorded {recorded}."),
        0 => format!(
            "The baseline is too far off to trust: it has {}, and the recorded mean is {recorded}.",
            mean(baseline)
        ),
        never_ran => format!(
            "The baseline is too far off to trust: {} that really ran cannot run in it, and the \
             recorded mean is {recorded}.",
            counted(never_ran, "job")
        ),
    }
}

fn overall(replay: &Replay) -> Table {
    let rows = sides(replay).into_iter().map(|(name, side, _)| {
        let figures = &side.overall;
        let counts = [figures.waits.jobs, figures.waits.never_ran].map(|count| count.to_string());
        let rest = [
            mean(figures),
            p95(figures),
            percent(figures.gpu_utilisation),
            percent(figures.cpu_utilisation),
        ];
        [name.to_owned()].into_iter().chain(counts).chain(rest).collect()
    });
    let header = ["", "Jobs", "Never ran", "Mean wait", "95% within", "GPU use", "CPU use"];
    Table::new(&header, rows).trimmed()
}

fn title(grouping: Grouping) -> &'static str {
    match grouping {
        Grouping::Partition => "Partition",
        Grouping::Size => "Job size",
        Grouping::Account => "Account",
    }
}

/// The positions of the groups to show. If not all fit, those that lose most by the plan are kept.
fn shown(replay: &Replay, grouping: Grouping, most: usize) -> Vec<usize> {
    let groups = |side: &'_ Side, position: usize| side.groups[grouping as usize][position].1.waits;
    let loss = |&position: &usize| {
        let before = groups(&replay.baseline, position);
        let after = groups(replay.planned.as_ref().unwrap_or(&replay.baseline), position);
        let longer =
            after.mean_wait_seconds.unwrap_or(0.0) - before.mean_wait_seconds.unwrap_or(0.0);
        std::cmp::Reverse((after.never_ran.saturating_sub(before.never_ran), longer as i64))
    };
    let all = 0..replay.baseline.groups[grouping as usize].len();
    all.sorted_by_key(loss).take(most).sorted().collect()
}

fn grouped(replay: &Replay, grouping: Grouping, most: usize) -> Table {
    let sides = sides(replay);
    let last = replay.planned.as_ref().unwrap_or(&replay.baseline);
    let rows = shown(replay, grouping, most).into_iter().map(|position| {
        let of = |side: &'_ Side| side.groups[grouping as usize][position].1;
        let name = last.groups[grouping as usize][position].0.clone();
        let means = sides.iter().map(|(_, side, _)| mean(&of(side)));
        let never_ran = Some(of(last).waits.never_ran).filter(|&count| count > 0);
        let uses = [&replay.baseline].into_iter().chain(&replay.planned);
        let uses = uses.map(|side| percent(of(side).gpu_utilisation.filter(|&share| share > 0.0)));
        let rest = [never_ran.iter().join(""), uses.filter(|one| !one.is_empty()).join(" to ")];
        [name, of(last).waits.jobs.to_string()].into_iter().chain(means).chain(rest).collect()
    });
    let names = sides.iter().map(|(name, ..)| *name);
    let header = [title(grouping), "Jobs"].into_iter().chain(names).chain(["Never ran", "GPU use"]);
    Table::new(&header.collect_vec(), rows).trimmed()
}

fn not_modelled() -> String {
    format!("Not modelled: {}.", NOT_MODELLED.join("; "))
}

pub(crate) fn text(cluster: &Cluster, replay: &Replay, is_full: bool) -> String {
    let table = |table| format!("\n{}", sheet::text(&[Block::Table(table)]));
    let mut text = wrapped("", &headline(replay)) + &table(overall(replay));
    let most = if is_full { usize::MAX } else { MOST_GROUPS };
    let count = |grouping: Grouping| replay.baseline.groups[grouping as usize].len();
    // A single group only repeats the whole.
    let groupings = Grouping::ALL.into_iter().filter(|&grouping| count(grouping) > 1).collect_vec();
    text += if groupings.is_empty() { "" } else { "\nMean waits:" };
    for grouping in groupings {
        text += &table(grouped(replay, grouping, most));
        if count(grouping) > most {
            text += &format!("  ... and {} more; --full shows all.\n", count(grouping) - most);
        }
    }
    text += &format!("\n{}", wrapped("", &not_modelled()));
    text + &section("Notes", replay.notes.iter().cloned()) + &caveats(cluster, &[])
}

pub(crate) fn json(cluster: &Cluster, replay: &Replay, commands: Option<Vec<String>>) -> String {
    let side = |side: &Side| {
        let groups = Grouping::ALL.into_iter().zip(&side.groups).map(|(grouping, groups)| {
            let group =
                |(name, figures): &(String, Figures)| merged(json!({"name": name}), json!(figures));
            (format!("by_{}", <&str>::from(grouping)), groups.iter().map(group).collect_vec())
        });
        merged(json!(side.overall), json!(groups.collect::<IndexMap<_, Vec<Value>>>()))
    };
    let fields = json!({
        "status": "replayed",
        "summary": headline(replay),
        "trusted": replay.is_trusted(),
        "from": replay.period.from,
        "to": replay.period.to,
        "recorded": replay.recorded.as_ref().map(side),
        "baseline": side(&replay.baseline),
        "planned": replay.planned.as_ref().map(side),
        "commands": commands,
        "not_modelled": NOT_MODELLED,
        "notes": replay.notes,
        "warnings": [],
    });
    document(cluster, fields)
}

pub(crate) fn csv(replay: &Replay) -> String {
    let mut lines = Vec::new();
    for (side_name, side, _) in sides(replay) {
        let groups = Grouping::ALL.into_iter().zip(&side.groups).flat_map(|(grouping, groups)| {
            groups.iter().map(move |(name, figures)| (grouping.into(), name.as_str(), figures))
        });
        for (by, name, figures) in [("all", "", &side.overall)].into_iter().chain(groups) {
            let own = [("side", side_name), ("by", by), ("name", name)];
            lines.push(
                [own.map(|(column, text)| (column, text.into())).to_vec(), figure_cells(figures)]
                    .concat(),
            );
        }
    }
    csv::table(COLUMNS, lines)
}

pub(crate) fn html(cluster: &Cluster, replay: &Replay) -> String {
    let sides = sides(replay);
    let over_time = |title: &str, values: fn(&Side) -> &[f64]| {
        let series =
            sides.iter().map(|&(name, side, style)| Series { name, style, values: values(side) });
        chart::over_time(title, &series.collect_vec(), replay.period, &cluster.clock)
    };
    let bars = |grouping: Grouping| {
        let row = |position: usize| {
            let cells = sides.iter().map(|(_, side, _)| {
                let figures = &side.groups[grouping as usize][position].1;
                (figures.waits.mean_wait_seconds.unwrap_or(0.0), mean(figures))
            });
            (replay.baseline.groups[grouping as usize][position].0.as_str(), cells.collect())
        };
        let header = [title(grouping)].into_iter().chain(sides.iter().map(|(name, ..)| *name));
        let rows = shown(replay, grouping, MOST_GROUPS_IN_A_PAGE).into_iter().map(row);
        chart::bars(&header.collect_vec(), &rows.collect_vec())
    };
    let body = html! {
        (blocks(&[Block::Table(overall(replay))]))
        p.legend {
            "Recorded is what happened " (period_in_words(replay.period, &cluster.clock)) ". "
            "Baseline is the same jobs in the model, and planned adds the plan's reservations."
        }
        h2 { "Over time" }
        (over_time("Jobs waiting", |side| &side.jobs_waiting))
        @if replay.supply.gpus > 0 {
            (over_time(&format!("GPUs in use, of {}", replay.supply.gpus), |side| &side.gpus_in_use))
        }
        (over_time(&format!("CPUs in use, of {}", replay.supply.cpus), |side| &side.cpus_in_use))
        @for grouping in Grouping::ALL {
            h2 { "Mean wait by " (title(grouping).to_lowercase()) }
            (bars(grouping))
            details {
                summary { "Every figure" }
                (blocks(&[Block::Table(grouped(replay, grouping, usize::MAX))]))
            }
        }
        h2 { "Limits" }
        p { (not_modelled()) }
        @for note in &replay.notes { p { (note) } }
    };
    Page { cluster, title: "Replay of the history", lead: &headline(replay), warnings: &[] }
        .around(body)
}
