//! Deletes the reservations of a set that its file no longer has.

use itertools::Itertools;

use super::draft::Draft;
use super::jobs;
use crate::cluster::{Reservation, Rule};
use crate::plan::Means;
use crate::request::Entries;
use crate::wording::listed;

/// A reservation with jobs that cannot be moved out stays, with a warning.
pub(super) fn prune(draft: &mut Draft, entries: &Entries) {
    let is_unlisted = |held: &&Reservation| !entries.relative.contains_key(held.final_name());
    let unlisted = draft.cluster.reservations.iter().filter(is_unlisted).cloned().collect_vec();
    if !draft.cluster.release.has_comments() && !unlisted.is_empty() {
        draft.warnings.push(Rule::NoComments.says(format!(
            "nothing is pruned, since Slurm {} has no comments that tell scarve's reservations \
             from those made by hand. Not in the file: {}.",
            draft.cluster.release,
            listed(unlisted.iter().map(|held| &held.name)),
        )));
    }
    for held in
        unlisted.iter().filter(|held| held.comment.is_some() && held.label.set == entries.set)
    {
        match draft.retire(held, None) {
            Ok(job_moves) => {
                let notes = ["The file no longer has it.".into()]
                    .into_iter()
                    .chain(jobs::notes(&job_moves));
                draft.record(&held.name, Means::Delete, Vec::new(), notes.collect());
            }
            Err(obstacle) => draft.warnings.push(obstacle),
        }
    }
}
