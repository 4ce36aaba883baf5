//! The ways in which a node's reservations could hold their hidden ids.
//!
//! A plan has to work in every one of these possibilities. The first is the likeliest, and supplies
//! estimated ids.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Cluster, CoreSet, GpuId, GpuSet, HiddenIds, Holding, Id, Missing, Node, NodeId};

/// Beyond this many, a seeded sample stands for the rest. An 8-GPU node rarely gets near it.
const MAX_POSSIBILITIES: usize = 600;
/// The ways to spread cores over many sockets are too many to list, so the sample is from these.
const MAX_SPREADS: usize = 20 * MAX_POSSIBILITIES;

#[derive(Clone, Debug)]
pub(crate) struct PossibleHoldings {
    /// One for each of the node's reservations.
    pub hidden_ids: Vec<HiddenIds>,
    /// Each has one holding for each of the node's reservations. There is always at least one
    /// possibility.
    pub possibilities: Vec<Vec<Holding>>,
}

impl PossibleHoldings {
    /// Adds the reservations one at a time, extending each possibility so far by each choice of ids
    /// that does not clash with it.
    pub(super) fn on(cluster: &Cluster, node: NodeId) -> Self {
        let reservations = cluster.reservations_on(node).collect_vec();
        let mut hidden_ids = reservations
            .iter()
            .map(|reservation| HiddenIds::of(cluster, reservation, node))
            .collect_vec();
        let mut rng = fastrand::Rng::with_seed(0);
        let mut possibilities: Vec<Vec<Holding>> = vec![Vec::new()];
        for (this, reservation) in reservations.iter().enumerate() {
            let overlaps = |other: usize| {
                reservation.schedule.overlaps(&reservations[other].schedule, &cluster.clock)
            };
            let overlapping = (0..hidden_ids.len())
                .filter(|&other| other != this && hidden_ids[other].exclusive && overlaps(other));
            let overlapping = overlapping.collect_vec();
            // This is what those hold in each possibility. Of the ones that come later, only the
            // known ids count.
            let taken = possibilities.iter().map(|possibility| {
                let mut taken = Holding::default();
                for &other in &overlapping {
                    taken.add(possibility.get(other).unwrap_or(&hidden_ids[other].known));
                }
                taken
            });
            let taken = taken.collect_vec();
            let mut by_pool = HashMap::new();
            for pool in taken.iter().map(|taken| hidden_ids[this].cores_clear_of(&taken.cores)) {
                by_pool.entry(pool).or_insert_with_key(|pool| {
                    let cores = Missing { among: pool.clone(), ..hidden_ids[this].cores.clone() };
                    let narrowed = HiddenIds { cores, ..hidden_ids[this].clone() };
                    sample(choices(&cluster.nodes[node], &narrowed, &mut rng), &mut rng)
                });
            }
            let mut apart = Vec::new();
            let mut clashing = Vec::new();
            for (possibility, taken) in possibilities.iter().zip(&taken) {
                for choice in &by_pool[&hidden_ids[this].cores_clear_of(&taken.cores)] {
                    let list = if taken.meets(choice) { &mut clashing } else { &mut apart };
                    list.push((possibility, choice));
                }
            }
            // If nothing keeps them apart, the cluster really is double-booked.
            hidden_ids[this].exclusive &= !apart.is_empty();
            if !hidden_ids[this].exclusive {
                apart.extend(clashing);
            }
            let extend = |(possibility, choice): (&Vec<Holding>, &Holding)| {
                possibility.iter().chain([choice]).cloned().collect()
            };
            possibilities = sample(apart, &mut rng).into_iter().map(extend).collect();
        }
        Self { hidden_ids, possibilities }
    }
}

/// Keeps the first, which is the likeliest, and a random choice of the rest.
fn sample<T>(mut all: Vec<T>, rng: &mut fastrand::Rng) -> Vec<T> {
    if all.len() > MAX_POSSIBILITIES {
        rng.shuffle(&mut all[1..]);
        all.truncate(MAX_POSSIBILITIES);
    }
    all
}

/// Everything that one reservation could hold, likeliest first.
fn choices(node: &Node, hidden_ids: &HiddenIds, rng: &mut fastrand::Rng) -> Vec<Holding> {
    let mut all = Vec::new();
    let gpu_choices =
        hidden_ids.gpus.iter().fold(vec![hidden_ids.known.gpus.clone()], |so_far, missing| {
            let both = so_far.iter().cartesian_product(subsets(missing, rng));
            sample(
                both.map(|(first, second)| first.iter().chain(second.iter()).collect()).collect(),
                rng,
            )
        });
    for cores in sample(core_choices(node, hidden_ids), rng) {
        all.extend(
            gpu_choices.iter().map(|gpus| Holding { cores: cores.clone(), gpus: gpus.clone() }),
        );
    }
    if all.iter().any(|holding| could_be_picked(node, holding)) {
        all.retain(|holding| could_be_picked(node, holding));
    }
    all.sort_by_cached_key(|holding| {
        let in_other_jobs = holding.gpus.within(&hidden_ids.unlikely_gpus).len();
        let outside = hidden_ids.likely_gpus.without(&holding.gpus).len();
        (
            in_other_jobs,
            outside,
            gap_below(node, &holding.cores, hidden_ids),
            imbalance(node, holding),
        )
    });
    all
}

fn subsets(missing: &Missing<GpuId>, rng: &mut fastrand::Rng) -> Vec<GpuSet> {
    let ids = missing.among.iter().collect_vec();
    let of_size = |size: usize| {
        let mut sets: Vec<GpuSet> = ids
            .iter()
            .copied()
            .combinations(size)
            .take(MAX_POSSIBILITIES)
            .map(GpuSet::from_iter)
            .collect();
        // The list was cut short, and its head holds only low ids.
        if sets.len() == MAX_POSSIBILITIES {
            sets[1..]
                .fill_with(|| rng.choose_multiple(ids.iter().copied(), size).into_iter().collect());
        }
        sets
    };
    missing.count.clone().flat_map(of_size).collect()
}

/// Each way to spread the missing cores over the sockets, from the bottom of each socket and from
/// its top.
fn core_choices(node: &Node, hidden_ids: &HiddenIds) -> Vec<CoreSet> {
    let pools = node
        .socket_ids()
        .map(|socket| hidden_ids.cores.among.within(&node.cores_on(socket)))
        .collect_vec();
    let spreads = hidden_ids.cores.count.clone().flat_map(|count| spreads(count, &pools));
    let ends = spreads.take(MAX_SPREADS).flat_map(|spread| {
        [false, true].map(|from_top| {
            let ids = pools.iter().zip(&spread).flat_map(|(pool, &count)| {
                pool.iter().skip(if from_top { pool.len() - count } else { 0 }).take(count)
            });
            ids.chain(hidden_ids.known.cores.iter()).collect::<CoreSet>()
        })
    });
    ends.dedup().collect()
}

/// Lists the ways to split `count` cores among the sockets, with most on the first socket first.
fn spreads(count: usize, pools: &[CoreSet]) -> Box<dyn Iterator<Item = Vec<usize>> + '_> {
    let Some((first, rest)) = pools.split_first() else {
        return Box::new(std::iter::once(Vec::new()));
    };
    let least = count.saturating_sub(rest.iter().map(CoreSet::len).sum());
    Box::new((least..=count.min(first.len())).rev().flat_map(move |here| {
        spreads(count - here, rest).map(move |others| std::iter::once(here).chain(others).collect())
    }))
}

/// The controller takes a socket only for its GPUs, and gives it GPUs in proportion to its cores
/// (rule `pick`).
fn could_be_picked(node: &Node, holding: &Holding) -> bool {
    let pinned = holding.gpus.iter().all(|gpu| !node.gpu(gpu).affinity.is_empty());
    if holding.gpus.is_empty() || !pinned || node.wiring.affinity_assumed {
        return true;
    }
    let split = node.split(&holding.cores);
    let fits = node.socket_ids().all(|socket| {
        let cores = split[socket.index()];
        let here = node.gpus_on(socket);
        let gpus = here.within(&holding.gpus).len();
        let share = holding.gpus.len() * cores / holding.cores.len().max(1);
        if cores == 0 { gpus == 0 } else { !here.is_empty() && (gpus > 0 || share == 0) }
    });
    fits && node.sockets_of(&holding.cores).len() <= holding.gpus.len()
}

/// Each socket supplies its lowest free cores, so a guess is the less likely the more cores it has
/// to skip.
fn gap_below(node: &Node, cores: &CoreSet, hidden_ids: &HiddenIds) -> usize {
    let guessed = cores.without(&hidden_ids.known.cores);
    let skipped = node.sockets_of(&guessed).iter().collect_vec().into_iter().map(|socket| {
        let top = guessed.within(&node.cores_on(socket)).iter().last();
        node.cores_on(socket).filter(|core| Some(core) < top && !cores.contains(core)).len()
    });
    skipped.sum()
}

/// How far the GPUs stray from each socket's share; without GPUs, how far the cores are from being
/// dealt evenly.
fn imbalance(node: &Node, holding: &Holding) -> usize {
    let split = node.split(&holding.cores);
    if holding.gpus.is_empty() {
        return split.iter().map(|count| count * count).sum();
    }
    let off = node.socket_ids().map(|socket| {
        let gpus = node.gpus_on(socket).within(&holding.gpus).len();
        (gpus * holding.cores.len()).abs_diff(split[socket.index()] * holding.gpus.len())
    });
    node.sockets_of(&holding.cores).len() * holding.cores.len() + off.sum::<usize>()
}
