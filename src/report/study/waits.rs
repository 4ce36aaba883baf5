//! The waits of a study's scenarios, in words and tables.

use super::sheet::{Block, Table};
use crate::report::workload::{percent, replay, wait};
use crate::study::{Findings, Row, ScenarioWaits};

pub(in crate::report) fn mean(waits: &ScenarioWaits) -> String {
    wait(waits.all.waits.mean_wait_seconds)
}

/// Nothing, unless the study has a history.
pub(in crate::report) fn blocks(findings: &Findings<'_>, rows: &[Row<'_>]) -> Vec<Block> {
    if !findings.study.replays {
        return Vec::new();
    }
    let cells = |row: &Row<'_>| {
        let figures = row.waits.as_ref().map(|found| {
            let waits = found.all.waits;
            [
                mean(found),
                wait(waits.p95_wait_seconds.map(|seconds| seconds as f64)),
                if waits.never_ran > 0 { waits.never_ran.to_string() } else { String::new() },
                percent(found.all.gpu_utilisation),
                percent(found.all.cpu_utilisation),
                percent(found.within_target),
            ]
        });
        let unknown = ["?", "?", "", "", "", ""].map(str::to_owned);
        let star = if row.waits.is_some_and(|found| !found.with_requests) { " *" } else { "" };
        [row.scenario.label() + star].into_iter().chain(figures.unwrap_or(unknown)).collect()
    };
    let header =
        ["Scenario", "Mean wait", "95% within", "Never ran", "GPU use", "CPU use", "In time"];
    let table = Table::new(&header, rows.iter().map(cells)).trimmed();
    let has =
        |wanted: fn(&Option<ScenarioWaits>) -> bool| rows.iter().any(|row| wanted(&row.waits));
    let remarks = [
        has(|waits| waits.is_some_and(|found| !found.with_requests))
            .then(|| "* Without the requests, which have no placement there.".to_owned()),
        has(Option::is_none).then(|| "? Time ran out. Raise --time-limit.".to_owned()),
        findings.check.as_ref().map(replay::check_in_words),
    ];
    let remarks = remarks.into_iter().flatten().map(Block::Paragraph);
    let heading = Block::Heading("Waits of the history's jobs".into());
    [heading, Block::Table(table)].into_iter().chain(remarks).collect()
}
