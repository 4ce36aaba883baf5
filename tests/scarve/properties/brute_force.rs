//! Tries every assignment of ids. It knows the contract and nothing of scarve or the controller.

use std::collections::HashMap;

use itertools::Itertools;

use super::case::{Ask, CORES_PER_SOCKET, Case, GPUS_PER_SOCKET, MEMORY, Mask};

/// Cores, GPUs, and when.
type Hold = (Mask, Mask, (i64, i64));

const ALL_CORES: Mask = (1 << (2 * CORES_PER_SOCKET)) - 1;
const ALL_GPUS: Mask = (1 << (2 * GPUS_PER_SOCKET)) - 1;

fn on_socket(mask: Mask, socket: usize, size: usize) -> usize {
    (mask >> (socket * size) & ((1 << size) - 1)).count_ones() as usize
}

fn with_bits(all: Mask, count: usize) -> impl Iterator<Item = Mask> + Clone {
    (0..=all).filter(move |mask| mask.count_ones() as usize == count)
}

fn overlap(first: (i64, i64), second: (i64, i64)) -> bool {
    first.0 < second.1 && second.0 < first.1
}

fn choices(ask: &Ask) -> Vec<Hold> {
    if ask.whole {
        return vec![(ALL_CORES, ALL_GPUS, ask.span)];
    }
    let pairs = with_bits(ALL_CORES, ask.cores).cartesian_product(with_bits(ALL_GPUS, ask.gpus));
    let allowed = pairs.filter(|&(cores, gpus)| {
        let sockets = [0, 1].map(|socket| {
            (on_socket(cores, socket, CORES_PER_SOCKET), on_socket(gpus, socket, GPUS_PER_SOCKET))
        });
        match ask.affinity {
            "local" => {
                sockets.iter().all(|(cores, gpus)| *cores >= gpus * (ask.cores / ask.gpus.max(1)))
            }
            "one-socket" => sockets.contains(&(0, 0)),
            _ => true,
        }
    });
    allowed.map(|(cores, gpus)| (cores, gpus, ask.span)).collect()
}

fn stranded(holds: &[Hold], hour: i64) -> usize {
    let active = holds.iter().filter(|(.., span)| overlap(*span, (hour, hour + 1)));
    let (cores, gpus) = active.fold((0, 0), |(cores, gpus), hold| (cores | hold.0, gpus | hold.1));
    let beyond_cores = |socket| {
        let spare_cores = CORES_PER_SOCKET - on_socket(cores, socket, CORES_PER_SOCKET);
        (GPUS_PER_SOCKET - on_socket(gpus, socket, GPUS_PER_SOCKET)).saturating_sub(spare_cores)
    };
    (0..2).map(beyond_cores).sum()
}

/// The fewest stranded GPUs over all ways to take one hold from each list.
fn search(options: &[Vec<Hold>], taken: &mut Vec<Hold>, hour: i64) -> Option<usize> {
    let Some((first, rest)) = options.split_first() else { return Some(stranded(taken, hour)) };
    let mut best = None;
    for &hold in first {
        if best != Some(0)
            && taken.iter().all(|other| {
                !overlap(other.2, hold.2) || (other.0 & hold.0 == 0 && other.1 & hold.1 == 0)
            })
        {
            taken.push(hold);
            best = best.into_iter().chain(search(rest, taken, hour)).min();
            taken.pop();
        }
    }
    best
}

fn on_node(case: &Case, node: usize, asks: &[&Ask], hour: i64) -> Option<usize> {
    let jobs = case.jobs.iter().filter(|job| job.node == node).collect_vec();
    let held = case.held.iter().filter(|held| held.node == node).collect_vec();
    let clash = |(one, other): (&&Ask, &&Ask)| {
        (one.keeps_apart && other.keeps_apart && one.apart_from.as_ref() == Some(&other.name))
            || (one.whole && one.name != other.name && overlap(one.span, other.span))
    };
    let short_of_memory = (0..7).any(|hour| {
        let now = (hour, hour + 1);
        let asked: u64 =
            asks.iter().filter(|ask| overlap(ask.span, now)).map(|ask| ask.memory).sum();
        let budgets: u64 =
            held.iter().filter(|held| overlap(held.span, now)).map(|held| held.memory).sum();
        asked > 0
            && asked
                + budgets
                + jobs.iter().filter(|job| job.end > hour).map(|job| job.memory).sum::<u64>()
                > MEMORY
    });
    // The owner's job needs some memory, even if the request names none.
    let is_starved = |ask: &&Ask| {
        jobs.iter().filter(|job| job.end > ask.span.0).map(|job| job.memory).sum::<u64>() >= MEMORY
    };
    if short_of_memory
        || asks.iter().any(is_starved)
        || asks.iter().cartesian_product(asks).any(clash)
        || (case.drained.contains(&node) && !asks.is_empty())
    {
        return None;
    }
    let existing = held.iter().map(|held| {
        let socket = usize::from(on_socket(held.cores, 0, CORES_PER_SOCKET) == 0);
        let near = with_bits(ALL_GPUS, held.gpus)
            .filter(|&gpus| on_socket(gpus, socket, GPUS_PER_SOCKET) == held.gpus);
        near.map(|gpus| (held.cores, gpus, held.span)).collect()
    });
    let new = asks.iter().map(|ask| {
        let clear = |hold: &Hold| {
            jobs.iter().all(|job| {
                job.end <= ask.span.0 || (job.cores & hold.0 == 0 && job.gpus & hold.1 == 0)
            })
        };
        choices(ask).into_iter().filter(clear).collect()
    });
    let stranded = search(&existing.chain(new).collect_vec(), &mut Vec::new(), hour)?;
    let is_locked =
        asks.iter().any(|ask| ask.whole && ask.gpus == 0 && overlap(ask.span, (hour, hour + 1)));
    Some(if is_locked { 2 * GPUS_PER_SOCKET } else { stranded })
}

/// The best score, or `None` if the required requests do not fit: optional requests left out at
/// priority 1 and 0, and then the objectives.
pub fn optimum(case: &Case) -> Option<Vec<usize>> {
    let hour = case.asks.iter().map(|ask| ask.span.0).max().unwrap_or(0);
    let places = case.asks.iter().map(|ask| {
        ask.nodes
            .iter()
            .copied()
            .combinations(ask.node_count)
            .chain(ask.priority.map(|_| Vec::new()))
            .collect_vec()
    });
    let mut known = HashMap::new();
    let scores = places.multi_cartesian_product().filter_map(|chosen| {
        let mut stranded = 0;
        let mut opened = 0;
        for node in 0..case.nodes {
            let here = chosen.iter().positions(|nodes| nodes.contains(&node)).collect_vec();
            opened +=
                usize::from(!here.is_empty() && case.held.iter().all(|held| held.node != node));
            let asks = here.iter().map(|&position| &case.asks[position]).collect_vec();
            stranded +=
                (*known.entry((node, here)).or_insert_with(|| on_node(case, node, &asks, hour)))?;
        }
        let left_out = |level| {
            case.asks
                .iter()
                .zip(&chosen)
                .filter(|(ask, nodes)| ask.priority == Some(level) && nodes.is_empty())
                .count()
        };
        let objectives =
            case.objective.iter().map(|name| if *name == "nodes" { opened } else { stranded });
        Some([left_out(1), left_out(0)].into_iter().chain(objectives).collect_vec())
    });
    scores.min()
}
