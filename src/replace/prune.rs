//! Deletes the reservations of a set that its file no longer has.

use itertools::Itertools;

use super::draft::Draft;
use crate::cluster::{Reservation, Rule};
use crate::request::Entries;
use crate::wording::listed;

/// A reservation with jobs that cannot be moved out stays, with a warning.
pub(super) fn prune(draft: &mut Draft, entries: &Entries) {
    let is_unlisted = |held: &&Reservation| {
        ![held.final_name(), held.entry()].iter().any(|name| entries.relative.contains_key(*name))
            && !entries.batch.requests.iter().any(|request| request.owns(held))
    };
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
        if let Err(obstacle) = draft.delete(held, "The file no longer has it.") {
            draft.warnings.push(obstacle);
        }
    }
}
