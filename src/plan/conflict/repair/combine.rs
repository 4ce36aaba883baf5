//! Makes sure that the admin can take any one way out of each conflict.
//!
//! The *base* is a placement with a first way out of every conflict. Each other way is solved from
//! it, and *claims* the requests that it moves and the nodes that gain something. Ways whose claims
//! do not meet can be taken together, since each node then has what one of them gave it, or less.
//! Where claims meet, every choice of those conflicts' ways is solved.

use std::collections::HashSet;

use itertools::Itertools;
use rayon::prelude::*;

use super::way::{Checked, Way};
use crate::cluster::{GpuType, IdSet, NodeId, Schedule, Time};
use crate::plan::Planner;
use crate::plan::limits::MAX_COMBINATIONS;
use crate::plan::starts;
use crate::request::{Batch, Shape};
use crate::solver::WarmStart;

/// A request on a node, with all that decides what it takes there.
#[derive(PartialEq, Eq, Hash)]
struct Occupant {
    request: String,
    node: NodeId,
    gpu_type: Option<GpuType>,
    shape: Shape,
    schedule: Schedule,
    whole_from: Time,
}

#[derive(Clone, Default)]
struct Claim {
    nodes: IdSet<NodeId>,
    requests: HashSet<String>,
}

impl Claim {
    fn meets(&self, other: &Self) -> bool {
        self.nodes.meets(&other.nodes) || !self.requests.is_disjoint(&other.requests)
    }

    fn add(&mut self, other: &Self) {
        self.nodes.add(&other.nodes);
        self.requests.extend(other.requests.iter().cloned());
    }
}

fn occupants(
    planner: &Planner<'_>,
    batch: &Batch,
    ways: &[&Way],
    warm_start: &WarmStart,
) -> Option<HashSet<Occupant>> {
    Way::joined(ways.iter().copied()).taken(planner, batch, |planner, batch| {
        let problem = planner.problem(batch).required();
        let (problem, assignment) = starts::placed_by_model(planner, &problem, warm_start).ok()?;
        let mut occupants = HashSet::new();
        for (node, (tenants, _)) in assignment.nodes {
            occupants.extend(tenants.into_iter().map(|tenant| {
                let demand = &problem.demands[tenant.demand];
                Occupant {
                    request: demand.name().to_owned(),
                    node,
                    gpu_type: tenant.gpu_type,
                    shape: demand.shape.clone(),
                    schedule: demand.schedule,
                    whole_from: demand.whole_from,
                }
            }));
        }
        Some(occupants)
    })
}

/// `found` has each conflict's ways, and `bases` one for each that is known to go with the others.
/// Of two ways that do not go together, the cheaper in its conflict stays. Returns nodes on which
/// every choice has a placement.
pub(super) fn keep_compatible(
    planner: &Planner<'_>,
    batch: &Batch,
    bases: &[Way],
    found: &mut [Vec<Checked>],
) -> IdSet<NodeId> {
    let warm_start = WarmStart::default();
    let base = occupants(planner, batch, &bases.iter().collect_vec(), &warm_start);
    // Each choice is a conflict's position and a way out of it, in the place of its base.
    let claim_of = |choices: &[(usize, &Way)]| {
        let base = base.as_ref()?;
        let mut ways = bases.iter().collect_vec();
        choices.iter().for_each(|&(conflict, way)| ways[conflict] = way);
        let placed = occupants(planner, batch, &ways, &warm_start.clone())?;
        Some(Claim {
            nodes: placed.difference(base).map(|occupant| occupant.node).collect(),
            requests: placed.symmetric_difference(base).map(|one| one.request.clone()).collect(),
        })
    };

    let others = found.iter().enumerate().flat_map(|(conflict, ways)| {
        ways.iter().enumerate().map(move |(rank, checked)| (rank, conflict, &checked.way))
    });
    let others = others.filter(|&(_, conflict, way)| *way != bases[conflict]);
    let others = others.sorted_by_key(|&(rank, conflict, _)| (rank, conflict)).collect_vec();
    let alone: Vec<_> =
        others.par_iter().map(|&(_, conflict, way)| claim_of(&[(conflict, way)])).collect();

    let mut kept = bases.iter().map(|base| vec![base.clone()]).collect_vec();
    let mut claims = vec![Claim::default(); bases.len()];
    for ((_, conflict, way), claim) in others.into_iter().zip(alone) {
        let Some(mut claim) = claim else { continue };
        let meeting = |claim: &Claim| {
            claims
                .iter()
                .positions(|other| other.meets(claim))
                .filter(|&at| at != conflict)
                .collect_vec()
        };
        let mut involved = Vec::new();
        let is_compatible = loop {
            let more =
                meeting(&claim).into_iter().chain(involved.clone()).sorted().dedup().collect_vec();
            if more == involved {
                break true;
            }
            involved = more;
            let count =
                involved.iter().fold(1, |count: usize, &at| count.saturating_mul(kept[at].len()));
            if count > MAX_COMBINATIONS {
                break false;
            }
            let each = involved.iter().map(|&at| kept[at].iter().map(move |way| (at, way)));
            let choices = each.multi_cartesian_product().collect_vec();
            let with_way = |choice: Vec<_>| claim_of(&[&choice[..], &[(conflict, way)]].concat());
            let Some(joint) = choices.into_par_iter().map(with_way).collect::<Option<Vec<_>>>()
            else {
                break false;
            };
            joint.iter().for_each(|joint| claim.add(joint));
        };
        if is_compatible {
            claims[conflict].add(&claim);
            kept[conflict].push(way.clone());
        }
    }
    for (ways, kept) in found.iter_mut().zip(kept) {
        ways.retain(|checked| kept.contains(&checked.way));
    }
    let mut used: IdSet<NodeId> = match &base {
        Some(base) => base.iter().map(|occupant| occupant.node).collect(),
        None => planner.cluster.nodes.ids().collect(),
    };
    claims.iter().for_each(|claim| used.add(&claim.nodes));
    used
}
