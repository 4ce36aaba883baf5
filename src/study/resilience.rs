//! Whether the promises still fit after the loss of one node, or of one group of nodes.
//!
//! Nodes that are alike need one answer between them. A plan that does without many nodes answers
//! for each of them, so losses are tried many at a time, and singly only where that fails.

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::Meter;
use super::scenarios::{Row, plan};
use crate::cluster::{Flag, IdSet, NodeId};
use crate::command::Command;
use crate::deadline::Deadline;
use crate::plan::{Conflict, Failure, Outcome, Placed, Planner, Undecided};
use crate::request::study::{Change, ResilienceQuestion, changed, is_removed, relocations};
use crate::request::{Batch, Start};
use crate::solver::EquivalentNodes;

#[derive(Debug)]
pub(crate) struct Resilience {
    /// Otherwise no loss is tried.
    pub fits_before: bool,
    pub losses: Vec<Losses>,
}

/// Losses that have the same outcome.
#[derive(Debug)]
pub(crate) struct Losses {
    /// A group is lost as a whole. Without one, each of the nodes is lost alone.
    pub group: Option<String>,
    pub nodes: IdSet<NodeId>,
    /// Those of `nodes` that the commands or the conflict are for. Each of the others is like one
    /// of these.
    pub solved: IdSet<NodeId>,
    pub outcome: LossOutcome,
}

#[derive(Debug)]
pub(crate) enum LossOutcome {
    Fits(Vec<Command>),
    /// `None` if there was no time left to work out the conflict.
    Breaks(Option<Conflict>),
    Unknown(Undecided),
}

pub(super) fn test(
    row: &Row<'_>,
    question: &ResilienceQuestion,
    deadline: Deadline,
    meter: &dyn Meter,
) -> Resilience {
    let Outcome::Placed(before) = &row.plan.outcome else {
        return Resilience { fits_before: false, losses: Vec::new() };
    };
    let search = LossSearch {
        planner: Planner::new(&row.cluster, deadline),
        batch: &row.scenario.batch,
        meter,
    };
    let kinds = search.kinds(&question.each_of);
    tracing::info!("resilience: kinds of node: {}, groups: {}", kinds.len(), question.groups.len());
    meter.expect(kinds.len() + question.groups.len());
    let (reserved, mut open): (Vec<_>, Vec<_>) =
        kinds.into_iter().partition(|kind| search.promised_on(kind[0]).count() > 0);
    let mut losses = Vec::from_iter(search.spared_by(before, &mut open));
    let singly = search.many_at_a_time(open, &mut losses);

    let singles = reserved.into_iter().chain(singly).sorted();
    let singles =
        singles.map(|kind| (None, IdSet::from_iter([kind[0]]), kind.into_iter().collect()));
    let groups = question
        .groups
        .iter()
        .map(|(name, nodes)| (Some(name.clone()), nodes.clone(), nodes.clone()));
    let each = groups.chain(singles).collect_vec().into_par_iter();
    losses.par_extend(each.map(|(group, solved, nodes)| Losses {
        group,
        nodes,
        outcome: search.outcome(&solved),
        solved,
    }));

    // Conflicts cost most, so every loss has its verdict before any gets one.
    let broken = losses
        .iter_mut()
        .filter(|losses| matches!(losses.outcome, LossOutcome::Breaks(_)))
        .collect_vec();
    meter.expect(broken.len());
    broken
        .into_par_iter()
        .for_each(|losses| losses.outcome = LossOutcome::Breaks(search.conflict(&losses.solved)));
    Resilience { fits_before: true, losses }
}

struct LossSearch<'t> {
    planner: Planner<'t>,
    batch: &'t Batch,
    meter: &'t dyn Meter,
}

impl LossSearch<'_> {
    fn promised_on(&self, node: NodeId) -> impl Iterator<Item = &String> {
        self.planner
            .cluster
            .reservations_on(node)
            .filter(|held| !held.has(Flag::Maintenance))
            .map(|held| &held.name)
    }

    /// The nodes, each with those whose loss would be the same.
    fn kinds(&self, nodes: &IdSet<NodeId>) -> Vec<Vec<NodeId>> {
        let cluster = self.planner.cluster;
        let equivalent = EquivalentNodes::of(&self.planner.problem(self.batch));
        // A start that is searched for, and a reservation that has to move, meet jobs at other
        // times than `EquivalentNodes` saw.
        let floats = self.batch.requests.iter().any(|request| request.start == Start::Earliest);
        let mut kinds = IndexMap::<_, Vec<NodeId>>::new();
        for node in nodes.iter() {
            let promised = self.promised_on(node).collect_vec();
            let jobs = cluster.jobs_on(node).filter(|_| floats || !promised.is_empty());
            let jobs = jobs
                .map(|(job, share)| (job.end, &share.cores, &share.gpus, share.memory))
                .collect_vec();
            kinds.entry((equivalent.to(node)[0], promised, jobs)).or_default().push(node);
        }
        kinds.into_values().collect()
    }

    /// Takes out of `open` the kinds of which the plan leaves a node unused.
    fn spared_by(&self, placed: &Placed, open: &mut Vec<Vec<NodeId>>) -> Option<Losses> {
        let used: IdSet<NodeId> =
            placed.placements.iter().map(|placement| placement.node).collect();
        let spared =
            open.extract_if(.., |kind| kind.iter().any(|&node| !used.contains(node))).collect_vec();
        self.meter.finish(spared.len());
        let nodes: IdSet<NodeId> = spared.into_iter().flatten().collect();
        let outcome = LossOutcome::Fits(placed.commands().cloned().collect());
        (!nodes.is_empty()).then(|| Losses {
            group: None,
            solved: nodes.without(&used),
            nodes,
            outcome,
        })
    }

    /// Returns the kinds that no plan was found to spare.
    fn many_at_a_time(
        &self,
        mut open: Vec<Vec<NodeId>>,
        losses: &mut Vec<Losses>,
    ) -> Vec<Vec<NodeId>> {
        let mut singly = Vec::new();
        let mut size = open.len();
        while !open.is_empty() && !self.planner.deadline.has_passed() {
            // Spread over the list, since neighbours tend to be wanted by the same requests.
            let chosen = open.iter().step_by(open.len().div_ceil(size));
            let lost: IdSet<NodeId> = chosen.map(|kind| kind[0]).collect();
            let batch = self.batch.required().avoiding(&lost);
            if let Some(placed) = self.planner.trial(&batch) {
                losses.extend(self.spared_by(&placed, &mut open));
                size += size.div_ceil(4);
            } else if lost.len() > 1 {
                size = lost.len() / 2;
            } else {
                singly.push(open.remove(0));
                size = 1;
            }
        }
        singly.into_iter().chain(open).collect()
    }

    fn promises_after(&self, lost: &IdSet<NodeId>) -> Batch {
        let cluster = self.planner.cluster;
        let mut batch = self.batch.required();
        // What was on a node that the scenario removes has its relocation already.
        batch.requests.extend(relocations(
            cluster,
            self.batch,
            &lost.filter(|node| !is_removed(&cluster.nodes[node])),
        ));
        batch
    }

    fn outcome(&self, lost: &IdSet<NodeId>) -> LossOutcome {
        let outcome = match self.planner.fit(&self.promises_after(lost).avoiding(lost)) {
            Ok(placed) => LossOutcome::Fits(placed.commands().cloned().collect()),
            Err(Failure::Infeasible(_)) => LossOutcome::Breaks(None),
            Err(Failure::Unknown(undecided)) => LossOutcome::Unknown(undecided),
        };
        self.meter.finish(1);
        outcome
    }

    fn conflict(&self, lost: &IdSet<NodeId>) -> Option<Conflict> {
        self.meter.finish(1);
        let deadline = Some(self.planner.deadline).filter(|deadline| !deadline.has_passed())?;
        let cluster = changed(self.planner.cluster, &[Change::Remove(lost.clone())]);
        match plan(&cluster, &self.promises_after(lost), deadline).ok()?.outcome {
            Outcome::Infeasible { conflict, .. } => Some(conflict),
            _ => None,
        }
    }
}
