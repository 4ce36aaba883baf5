//! Which running jobs a job can push aside.

use super::Submission;
use crate::cluster::{Job, Partition, Seconds};

/// What becomes of a running job that is in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Preemption {
    Stays,
    /// What happens to it, such as `requeued`, and how long it may run on first.
    Goes(&'static str, Seconds),
    /// That turns on a QOS that the state lacks.
    Unknown,
}

impl Submission<'_> {
    pub fn preempts(&self, other: &Job) -> Preemption {
        let cluster = self.cluster;
        let settings = &self.cluster.settings;
        let Some(partition) =
            cluster.partition(&other.partition).filter(|_| settings.preemption.is_some())
        else {
            return Preemption::Stays;
        };
        let (mode, grace) = match settings.preempt_type.as_deref() {
            Some("preempt/partition_prio")
                if self.partition.priority_tier > partition.priority_tier =>
            {
                (&partition.preempt_mode, partition.grace_time)
            }
            Some("preempt/qos") => {
                let theirs =
                    other.qos.as_deref().and_then(|name| cluster.accounting.find_qos(name));
                let Some((own, theirs)) = self.qos().zip(theirs) else {
                    return Preemption::Unknown;
                };
                if !own.preempts.contains(&theirs.name)
                    || partition.preempt_mode.as_deref() == Some("OFF")
                {
                    return Preemption::Stays;
                }
                (&theirs.preempt_mode, theirs.grace_time)
            }
            _ => return Preemption::Stays,
        };
        let mode = mode.as_ref().or(settings.preemption.as_ref()).map_or("", String::as_str);
        let grace = grace.unwrap_or(Seconds(0));
        // A suspended job keeps its GPUs and memory.
        let frees_enough =
            self.job.gpus.is_none() || other.shares.iter().all(|share| share.gpus.is_empty());
        match mode.split(',').find(|word| matches!(*word, "CANCEL" | "REQUEUE" | "SUSPEND")) {
            Some("CANCEL") => Preemption::Goes("cancelled", grace),
            Some("REQUEUE") => Preemption::Goes("requeued", grace),
            Some("SUSPEND") if frees_enough => Preemption::Goes("suspended", Seconds(0)),
            _ => Preemption::Stays,
        }
    }

    /// Whether the jobs of another partition or QOS can push this one aside.
    pub fn can_be_preempted(&self) -> bool {
        let cluster = self.cluster;
        match cluster.settings.preemption.as_ref().and(cluster.settings.preempt_type.as_deref()) {
            Some("preempt/partition_prio") => {
                let outranks = |other: &Partition| {
                    other.priority_tier > self.partition.priority_tier
                        && other.nodes.meets(&self.partition.nodes)
                };
                self.partition.preempt_mode.as_deref() != Some("OFF")
                    && cluster.partitions.iter().any(outranks)
            }
            Some("preempt/qos") => self.qos().is_some_and(|own| {
                cluster
                    .accounting
                    .qos
                    .iter()
                    .flatten()
                    .any(|other| other.preempts.contains(&own.name))
            }),
            _ => false,
        }
    }
}
