//! Clears what a script that did not finish has left (rule `unfinished-change`).

use itertools::Itertools;

use super::draft::Draft;
use super::jobs;
use crate::cluster::{Cluster, Reservation, Warning};
use crate::command::{Command, Step};
use crate::plan::Means;
use crate::plan::existing::{self, UNFINISHED};
use crate::request::{Batch, Request};

const LEFT: &str = "It is left from a change that did not finish.";

/// Afterwards each request has either a reservation or a stand-in, or neither.
pub(super) fn clear(draft: &mut Draft, batch: &Batch) -> Result<(), Warning> {
    let is_left = |held: &Reservation| {
        held.is_placeholder() && batch.requests.iter().all(|one| one.name != held.name)
    };
    let names = draft
        .cluster
        .reservations
        .iter()
        .filter(|held| is_left(held))
        .map(|held| held.name.clone());
    let names = names.collect_vec();
    if !names.is_empty() {
        names
            .iter()
            .for_each(|name| draft.record(name, Means::Delete, Vec::new(), vec![LEFT.into()]));
        draft.steps.push(Step::of(names.into_iter().map(Command::Delete)));
        draft.forget(is_left);
    }
    let parts = existing::pairs(&draft.cluster, batch).map(|(part, _)| part.into_owned());
    for request in &parts.collect_vec() {
        let cluster = &draft.cluster;
        let Some((own, stand_in)) =
            cluster.reservation(&request.name).zip(cluster.stand_in(&request.name))
        else {
            continue;
        };
        // One that has yet to be moved to its time starts after the other has ended.
        let rank = |held: &Reservation| {
            (!meets(cluster, request, held), held.schedule.start.max(cluster.now()))
        };
        let (kept, gone) =
            if rank(own) <= rank(stand_in) { (own, stand_in) } else { (stand_in, own) };
        let kept = kept.clone();
        let gone = gone.clone();
        let notes = jobs::notes(&draft.retire(&gone, Some((&kept).into()))?);
        match gone.stands_in_for() {
            Some(_) => draft.record(
                &gone.name,
                Means::Delete,
                Vec::new(),
                [vec![LEFT.into()], notes].concat(),
            ),
            None => draft.record(&gone.name, Means::Replace, Vec::new(), notes),
        }
    }
    clear_partitions(draft);
    Ok(())
}

/// Deletes the temporary partitions. One that a reservation is still in has to stay for now.
pub(super) fn clear_partitions(draft: &mut Draft) {
    let Cluster { partitions, reservations, .. } = &mut draft.cluster;
    let is_used =
        |name: &String| reservations.iter().any(|held| held.partition.as_ref() == Some(name));
    let left =
        partitions.extract_if(.., |partition| partition.is_scratch() && !is_used(&partition.name));
    draft.steps.extend(left.map(|partition| Step::of([Command::DeletePartition(partition.name)])));
}

/// A stand-in has other flags than its request, and that alone does not count.
fn meets(cluster: &Cluster, request: &Request, held: &Reservation) -> bool {
    let is_excused =
        |key: &str| held.stands_in_for().is_some() && [UNFINISHED, "flags"].contains(&key);
    !held.lacks_an_update()
        && existing::differences(cluster, request, held)
            .iter()
            .all(|difference| is_excused(difference.key))
}
