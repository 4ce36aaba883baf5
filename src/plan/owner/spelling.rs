//! The ways to write a request's shape as a job.

use super::Owner;
use crate::cluster::{GpuCount, GpuType, Megabytes, Node, NodeId, Partition};
use crate::command::{JobLine, Per};
use crate::controller::Submission;

impl Owner<'_> {
    /// The plainest first. Each is one task on each node, sized for the smallest of the `examples`.
    pub(super) fn spellings(
        &self,
        partition: &Partition,
        examples: &[NodeId],
        kind: Option<&GpuType>,
        free: Megabytes,
    ) -> Vec<JobLine> {
        let cluster = self.cluster;
        let shape = self.shape;
        let least = |amount: &dyn Fn(&Node) -> usize| {
            examples.iter().map(|&node| amount(&cluster.nodes[node])).min().unwrap_or(0)
        };
        let gpus = |kind: GpuType, count: usize| {
            (count > 0).then_some((Per::Node, GpuCount { kind, count }))
        };
        let kind = kind.cloned().unwrap_or_default();
        // A job that names a type does not find GPUs that were reserved without it (rule
        // `typed-and-untyped`).
        let named =
            if shape.whole_node { kind.clone() } else { cluster.settings.reservable_as(&kind) };
        let cores = shape.cores.max(1);
        let as_asked = JobLine {
            partitions: vec![partition.name.clone()],
            reservation: Some(self.reservation.to_owned()),
            nodes: Some((self.node_count, self.node_count)),
            cpus_per_task: Some(cores * least(&Node::cpus_per_core)),
            gpus: gpus(named, shape.gpu_count()),
            memory: shape.memory.map(|memory| (Per::Node, memory)),
            ..JobLine::default()
        };
        let with_memory =
            |job: &JobLine, memory| JobLine { memory: Some((Per::Node, memory)), ..job.clone() };
        let mut spellings = Vec::new();
        if shape.whole_node {
            let all_gpus = least(&|node| {
                if shape.gpus.is_some() { node.gpus_of(&kind).len() } else { node.gpus.len() }
            });
            let whole = JobLine {
                exclusive: true,
                cpus_per_task: Some(least(&|node| {
                    node.usable_cores().len() * node.cpus_per_core()
                })),
                gpus: gpus(kind, all_gpus),
                ..as_asked.clone()
            };
            let all = Megabytes(least(&|node| node.usable_memory().0 as usize) as u64);
            let most = Submission { cluster, job: &whole, partition }
                .most_memory()
                .filter(|&most| most < all);
            // Under enforced binding, a task cannot name the CPUs of sockets without its GPUs, yet
            // the job gets them.
            let for_any_cpus = JobLine { cpus_per_task: None, ..whole.clone() };
            for job in [whole, for_any_cpus] {
                let with_all_memory = with_memory(&job, most.unwrap_or(Megabytes(0)));
                spellings.push(job);
                spellings.extend(shape.memory.is_none().then_some(with_all_memory));
            }
        }
        if shape.memory.is_some() || !cluster.settings.tracks_memory {
            spellings.push(as_asked);
            return spellings;
        }
        // Without a default, a job asks for all of the node's memory, and so waits for every other
        // job there.
        let submission = Submission { cluster, job: &as_asked, partition };
        let by_default = submission.memory_per_node().filter(|&needed| needed <= free);
        // Under enforced binding, memory per CPU makes the controller reject some numbers of CPUs
        // (rule `split-core`).
        let is_bound = as_asked.gpus.is_some() && submission.enforces_binding();
        let by_default = by_default
            .map(|all| if is_bound { with_memory(&as_asked, all) } else { as_asked.clone() });
        let share = least(&|node| {
            node.usable_memory().times(cores).0 as usize / node.usable_cores().len().max(1)
        });
        let most = submission.most_memory();
        let free = Some(free).filter(|free| free.0 > 0);
        let share = most.into_iter().chain(free).fold(Megabytes(share as u64), Ord::min);
        let share = if share.0 >= Megabytes::GIGABYTE {
            share.whole_gigabytes()
        } else {
            share.max(Megabytes(1))
        };
        spellings.extend(by_default);
        spellings.push(with_memory(&as_asked, share));
        spellings
    }
}
