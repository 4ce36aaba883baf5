//! Tiny random clusters and batches, as plain data that both scarve and the brute force can read.

use fastrand::Rng;
use itertools::Itertools;

use crate::support::{chance, pick};
use crate::transcript::{HOUR, NOW, PERMANENT, Transcript};

pub const CORES_PER_SOCKET: usize = 3;
pub const GPUS_PER_SOCKET: usize = 2;
pub const MEMORY: u64 = 10;
/// In hours from now, like every time here.
pub const FOREVER: i64 = (PERMANENT - NOW) / HOUR;

/// Ids as bits.
pub type Mask = u32;

pub fn members(mask: Mask) -> String {
    (0..32).filter(|id| mask >> id & 1 == 1).join(",")
}

#[derive(Clone, Debug)]
pub struct Job {
    pub node: usize,
    pub cores: Mask,
    pub gpus: Mask,
    pub memory: u64,
    /// It ends half an hour before this, so that no start falls in the second of its end.
    pub end: i64,
}

/// Its cores are on one socket, and so are its GPUs, whose ids are hidden.
#[derive(Clone, Debug)]
pub struct Held {
    pub name: String,
    pub node: usize,
    pub cores: Mask,
    pub gpus: usize,
    pub memory: u64,
    pub span: (i64, i64),
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub name: String,
    pub whole: bool,
    pub gpus: usize,
    pub cores: usize,
    pub memory: u64,
    pub affinity: &'static str,
    pub nodes: Vec<usize>,
    pub node_count: usize,
    pub span: (i64, i64),
    pub apart_from: Option<String>,
    pub keeps_apart: bool,
    pub priority: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub nodes: usize,
    pub drained: Vec<usize>,
    pub jobs: Vec<Job>,
    pub held: Vec<Held>,
    pub asks: Vec<Ask>,
    pub objective: &'static [&'static str],
}

impl Case {
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let nodes = rng.usize(2..=3);
        let mut jobs = Vec::new();
        let mut held = Vec::new();
        // A socket has a job or a reservation, or neither, so the two never contradict each other.
        for (node, socket) in (0..nodes).cartesian_product(0..2) {
            let cores = rng.u32(1..7) << (socket * CORES_PER_SOCKET);
            match rng.u32(..10) {
                0..=2 => {
                    let gpus = rng.u32(0..4) << (socket * GPUS_PER_SOCKET);
                    jobs.push(Job {
                        node,
                        cores,
                        gpus,
                        memory: rng.u64(1..4),
                        end: pick(rng, &[2, 4, 48]),
                    });
                }
                3 => {
                    let span = pick(rng, &[(0, FOREVER), (0, 3), (3, 6)]);
                    held.push(Held {
                        name: format!("old{}", held.len()),
                        node,
                        cores,
                        gpus: rng.usize(..3),
                        memory: rng.u64(1..3),
                        span,
                    });
                }
                _ => {}
            }
        }
        Self {
            nodes,
            drained: (0..nodes).filter(|_| chance(rng, 7)).collect(),
            jobs,
            held,
            asks: (0..rng.usize(1..=4)).map(|number| Ask::random(rng, number, nodes)).collect(),
            objective: pick(
                rng,
                &[&["stranded-gpus", "nodes"][..], &["nodes", "stranded-gpus"], &["nodes"]],
            ),
        }
    }

    pub fn state(&self) -> String {
        let mut state = Transcript::with_nodes(self.nodes);
        (state.cores_per_socket, state.gpus_per_socket, state.memory) =
            (CORES_PER_SOCKET, GPUS_PER_SOCKET, MEMORY * 1024);
        state.drained = self.drained.iter().map(|node| node + 1).collect();
        for job in &self.jobs {
            let node = format!("n{}", job.node + 1);
            state = state.job(
                &node,
                &members(job.cores),
                &members(job.gpus),
                job.memory * 1024,
                job.end * HOUR - HOUR / 2,
            );
        }
        for held in &self.held {
            let node = format!("n{}", held.node + 1);
            let comment = format!("Comment=scarve:1 mem={}", held.memory * 1024);
            state = state.reservation(
                &held.name,
                &node,
                &members(held.cores),
                held.gpus,
                (held.span.0 * HOUR, held.span.1 * HOUR),
                &comment,
            );
        }
        state.text()
    }

    pub fn requests(&self) -> String {
        let asks = self
            .asks
            .iter()
            .map(|ask| format!("  {}: {{users: u, {}}}\n", ask.name, ask.keys().join(", ")))
            .join("");
        format!("objective: [{}]\nreservations:\n{asks}", self.objective.join(", "))
    }
}

impl Ask {
    fn random(rng: &mut Rng, number: usize, nodes: usize) -> Self {
        let whole = chance(rng, 8);
        let listed = if chance(rng, 30) { rng.usize(1..=nodes) } else { nodes };
        let gpus = if whole { 0 } else { pick(rng, &[0, 1, 1, 2, 2, 3]) };
        Self {
            name: format!("r{number}"),
            whole,
            gpus,
            cores: if whole { 0 } else { rng.usize(1..=4) },
            memory: if chance(rng, 40) { rng.u64(2..7) } else { 0 },
            affinity: if whole {
                "any"
            } else {
                pick(rng, &["prefer-local", "any", "local", "local", "one-socket"])
            },
            nodes: rng.choose_multiple(0..nodes, listed),
            node_count: if chance(rng, 20) { 2.min(listed) } else { 1 },
            span: pick(
                rng,
                &[(0, FOREVER), (0, FOREVER), (0, FOREVER), (0, 3), (3, 6), (2, 5), (5, FOREVER)],
            ),
            apart_from: (number > 0 && chance(rng, 12)).then(|| "r0".into()),
            keeps_apart: true,
            priority: chance(rng, 15).then(|| rng.u32(..2)),
        }
    }

    fn keys(&self) -> Vec<String> {
        let nodes = self.nodes.iter().map(|node| format!("n{}", node + 1)).join(", ");
        let duration = if self.span.1 == FOREVER {
            "permanent".into()
        } else {
            format!("{}h", self.span.1 - self.span.0)
        };
        let mut keys = vec![format!(
            "nodes: [{nodes}], node_count: {}, start: now+{}h, duration: {duration}",
            self.node_count, self.span.0
        )];
        keys.push(if self.whole {
            "whole_node: true".into()
        } else {
            format!("gpus: {}, cores: {}, affinity: {}", self.gpus, self.cores, self.affinity)
        });
        keys.extend((self.memory > 0).then(|| format!("memory: {}G", self.memory)));
        keys.extend(self.apart_from.iter().map(|other| format!("apart_from: {other}")));
        keys.extend(self.priority.map(|priority| format!("optional: true, priority: {priority}")));
        keys
    }
}
