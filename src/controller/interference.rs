//! Whether a partition's defaults and limits bear on a planned reservation, so that it is better
//! made in another.

use super::trial::{EndedJobs, NO_MEMORY_DEFAULT, TrialJob, short_of_memory};
use super::{Controller, Refusal, ReservationSpec};
use crate::cluster::{Cluster, Megabytes, MemoryDefault, NodeId, Rule, Sharing};
use crate::command::{Amount, Create, Spelling};

/// Returns why the named partition would refuse or resize this request, whatever cores are free.
pub(crate) fn partition_interferes(cluster: &Cluster, create: &Create) -> Option<Refusal> {
    let amount = create.amount.as_ref().filter(|_| cluster.release.uses_trial_job())?;
    let partition = cluster.partition(create.partition.as_deref()?)?;
    let controller = Controller::new(cluster, []);
    let spec = ReservationSpec::of(create, cluster.release);
    let trial = TrialJob::new(&controller, &spec, partition);
    // Older releases try the present first, and a shortage of memory then makes them look past jobs
    // that hold GPUs.
    let looks_ahead = cluster.release.checks_start() && create.schedule.start > cluster.now();
    let ended = if looks_ahead { EndedJobs::By(create.schedule.start) } else { EndedJobs::None };
    let on_node = |&node: &NodeId| {
        trial.check_sharing(node, ended).and_then(|()| check_memory(&trial, amount, node, ended))
    };
    check_size(&trial, amount).and_then(|()| create.nodes.iter().try_for_each(on_node)).err()
}

fn check_size(trial: &TrialJob<'_>, amount: &Amount) -> Result<(), Refusal> {
    let partition = trial.partition;
    if partition.limits.caps_cpus() || partition.sharing == Sharing::Exclusive {
        let message = format!(
            "partition {} caps CPUs or allocates whole nodes, which applies to reservations",
            partition.name
        );
        return Err(Refusal::by(Rule::PartitionLimits, message));
    }
    match trial.cores_per_gpu().zip(amount.gpus.as_ref()) {
        Some(_) if !trial.release().raises_cores_for_gpus() => Err(Refusal::by(
            Rule::DefCpuPerGpu,
            format!("on Slurm {}, DefCpuPerGPU refuses most counts of cores", trial.release()),
        )),
        Some(_) if amount.spelling == Spelling::Total => Err(Refusal::by(
            Rule::DefCpuPerGpu,
            "TRES= with a GPU type is refused where DefCpuPerGPU is set",
        )),
        Some((each, gpus)) if amount.cores < gpus.count * each => {
            let message =
                format!("DefCpuPerGPU={each} would raise the cores to {}", gpus.count * each);
            Err(Refusal::by(Rule::DefCpuPerGpu, message))
        }
        Some((each, gpus)) if amount.shards.is_some() && amount.cores > gpus.count * each => {
            let message = format!(
                "beside shards, DefCpuPerGPU={each} allows only {} cores",
                gpus.count * each
            );
            Err(Refusal::by(Rule::DefCpuPerGpu, message))
        }
        _ => Ok(()),
    }
}

fn check_memory(
    trial: &TrialJob<'_>,
    amount: &Amount,
    node: NodeId,
    ended: EndedJobs,
) -> Result<(), Refusal> {
    let hardware = &trial.cluster().nodes[node];
    let free = trial.free_memory(node, ended);
    let ordinary = match trial.memory_default() {
        Some(MemoryDefault::PerCpu(each)) => {
            let cpus = amount.cores * trial.cpus_per_core(hardware);
            (trial.memory_per_cpu(hardware, each).times(cpus), "DefMemPerCPU")
        }
        Some(MemoryDefault::PerNode(all)) => (all, "DefMemPerNode"),
        // No other partition would do better.
        None if !trial.release().uses_default_memory() => (Megabytes(0), NO_MEMORY_DEFAULT),
        None => (hardware.usable_memory(), NO_MEMORY_DEFAULT),
    };
    let per_gpu = trial.gpu_memory().zip(amount.gpus.as_ref());
    let (needed, setting) = per_gpu
        .map_or(ordinary, |(each, gpus)| ordinary.max((each.times(gpus.count), "DefMemPerGPU")));
    if needed <= free || !trial.tracks_memory() {
        Ok(())
    } else {
        Err(short_of_memory(hardware, needed, setting, free))
    }
}
