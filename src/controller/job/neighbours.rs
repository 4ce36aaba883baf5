//! How other people's jobs can keep a job from its reservation, although they hold none of its
//! cores or GPUs.

use super::Submission;
use crate::cluster::{
    Holding, Megabytes, MemoryDefault, NodeId, Partition, Rule, Sharing, Warning,
};

impl<'a> Submission<'a> {
    /// The partitions through which jobs with no reservation reach the node.
    fn open_partitions(&self, node: NodeId) -> impl Iterator<Item = &'a Partition> + use<'a> {
        self.cluster
            .partitions
            .iter()
            .filter(move |other| other.nodes.contains(node) && other.takes_outsiders())
    }

    /// Returns the ways in which jobs from outside the reservation can leave this one pending.
    /// Memory is left to [`Self::memory_hazard`].
    pub fn hazards(&self, node: NodeId) -> Vec<Warning> {
        let Submission { cluster, partition, .. } = *self;
        let name = &partition.name;
        let mut found = Vec::new();
        let is_oversubscribed = partition.sharing == Sharing::Force;
        let clashes = |other: &&Partition| {
            other.sharing != Sharing::Exclusive
                && other.keeps_off(is_oversubscribed, cluster.release)
        };
        if let Some(other) = self.open_partitions(node).find(clashes) {
            let fact = format!(
                "partitions {name} and {} differ in OverSubscribe, and their jobs never share a \
                 node",
                other.name
            );
            found.push(
                Rule::SharedNode
                    .says(format!("{fact}, so one job of {} keeps the owner waiting.", other.name)),
            );
        }
        if partition.takes_outsiders() {
            let hardware = &cluster.nodes[node];
            let caps = [
                (partition.limits.cpus_per_node, hardware.cpus),
                (partition.limits.cpus_per_socket, hardware.cpus / hardware.sockets),
            ];
            let is_capped = caps.into_iter().any(|(cap, cpus)| cap.is_some_and(|cap| cap < cpus));
            let cap = is_capped.then(|| super::causes::cpu_caps(partition));
            let quota = self.shared_quota().map(|qos| format!("the GrpTRES of QOS {}", qos.name));
            found.extend(cap.into_iter().chain(quota).map(|limit| {
                let message = format!(
                    "other jobs of partition {name} count against {limit}, and can keep the owner \
                     waiting."
                );
                Rule::SharedNode.says(message)
            }));
        }
        found
    }

    /// Returns a warning if jobs that name no memory can leave less than this job needs beside
    /// `held`.
    pub fn memory_hazard(&self, id: NodeId, held: &Holding) -> Option<Warning> {
        let settings = &self.cluster.settings;
        let node = &self.cluster.nodes[id];
        let usable = node.usable_memory();
        let cpus = node.usable_cores().without(&held.cores).len() * node.cpus_per_core();
        let spare = usable.less(self.memory_per_node().unwrap_or(usable));
        if !settings.tracks_memory || cpus == 0 {
            return None;
        }
        let gpus = node.all_gpus().without(&held.gpus).len();
        let on_partition = |other: &Partition| {
            let per_gpu = other.defaults.memory_per_gpu.or(settings.defaults.memory_per_gpu);
            let for_gpus = per_gpu.map_or(Megabytes(0), |each| each.times(gpus));
            let (takes, fact) = match other.defaults.memory.or(settings.defaults.memory) {
                Some(MemoryDefault::PerCpu(each)) => (each.times(cpus) + for_gpus, None),
                Some(MemoryDefault::PerNode(all)) => (all.times(cpus) + for_gpus, None),
                None => (
                    usable,
                    Some("has no default memory, so one outside job without --mem takes all"),
                ),
            };
            let fact =
                fact.unwrap_or("has default memory with which outside jobs can take too much");
            let enough = (spare.0 / cpus as u64).max(1);
            let remedy = format!("DefMemPerCPU={enough} as its only default would prevent that.");
            let message = format!(
                "partition {} {fact} of the node's memory, and the owner then waits. {remedy}",
                other.name
            );
            (takes > spare).then(|| Rule::NoDefaultMemory.says(message))
        };
        self.open_partitions(id)
            .filter(|other| other.sharing != Sharing::Exclusive)
            .find_map(on_partition)
    }

    /// Returns why the job cannot count on a part of the node at all.
    pub fn bar_on_part(&self, node: NodeId) -> Option<Warning> {
        if self.partition.sharing == Sharing::Exclusive {
            let name = &self.partition.name;
            let message = format!(
                "partition {name} has OverSubscribe=EXCLUSIVE, so its jobs need whole nodes."
            );
            return Some(Rule::ExclusivePartition.says(message));
        }
        let other = self.open_partitions(node).find(|other| other.exclusive_user)?;
        let effect = "so one outside job makes the node its user's and shuts the owner out";
        Some(
            Rule::ExclusiveUser
                .says(format!("partition {} has ExclusiveUser=YES, {effect}.", other.name)),
        )
    }
}
