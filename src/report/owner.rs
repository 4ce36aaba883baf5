//! The owners' jobs, and the change to a site, as text.

use itertools::Itertools;

use super::frame::cited;
use super::{lines, listed, wrapped};
use crate::plan::{OwnerJob, Setup};

pub(super) fn jobs(jobs: &[OwnerJob]) -> String {
    if jobs.is_empty() {
        return String::new();
    }
    let commands = lines("  ", jobs.iter().map(|job| &job.command));
    format!(
        "\nFor the owner, to be followed by the job's script:\n{commands}{}",
        not_checked(jobs).map_or(String::new(), |text| wrapped("  ", &text))
    )
}

pub(super) fn not_checked(jobs: &[OwnerJob]) -> Option<String> {
    let names = jobs.iter().flat_map(|job| &job.not_checked).unique().collect_vec();
    let verb = if names.len() == 1 { "exists" } else { "exist" };
    (!names.is_empty()).then(|| format!("Not checked: whether {} {verb}.", listed(names)))
}

/// `replaces` is whether the plan has commands of its own.
pub(super) fn setup(setup: Option<&Setup>, replaces: bool) -> String {
    let Some(setup) = setup else { return String::new() };
    let heading = if replaces {
        "To really hold it, change the site instead:"
    } else {
        "It can be held once the site is changed:"
    };
    let mut text = format!("\n{heading}\n{}", wrapped("  ", &setup.summary));
    for (file, own) in &setup.config.iter().chunk_by(|conf| conf.file) {
        text += &format!(
            "  In {file}, in place of any lines that begin the same:\n{}",
            lines("    ", own.map(|conf| &conf.line))
        );
    }
    text += &format!("  Then:\n{}", lines("    ", &setup.commands));
    if !setup.owner_jobs.is_empty() {
        text += &format!(
            "  For the owner:\n{}",
            lines("    ", setup.owner_jobs.iter().map(|job| &job.command))
        );
    }
    text += &wrapped("  ", &format!("Side effects: {}", setup.side_effects.join(" ")));
    text.extend(setup.warnings.iter().map(|warning| wrapped("  - ", &cited(warning))));
    text
}
