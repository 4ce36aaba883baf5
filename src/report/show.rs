//! What is on each node.

use itertools::Itertools;
use serde_json::{Value, json};

use super::frame::{caveats, document};
use super::picture::{self, Layers, Mark};
use super::{counted, precision, wrapped};
use crate::cluster::{Cluster, CoreSet, Id, IdSet, NodeId, Recurrence};

/// `4 nodes, 512 CPUs, 32 GPUs`.
pub(super) fn size(cluster: &Cluster) -> String {
    let [cpus, gpus] = totals(cluster);
    [(Some(cluster.nodes.len()), "node"), (cpus, "CPU"), (gpus, "GPU")]
        .map(|(count, noun)| {
            count.map_or_else(|| format!("{noun}s unknown"), |count| counted(count, noun))
        })
        .join(", ")
}

pub(crate) fn text(cluster: &Cluster, nodes: &IdSet<NodeId>) -> String {
    let totals = size(cluster);
    let when = cluster.clock.local(cluster.now()).strftime("%a %Y-%m-%d %H:%M %:z");
    let heading =
        wrapped("", &format!("{}: Slurm {}, {totals}, at {when}", cluster.name, cluster.release));
    format!(
        "{heading}\n{}{}",
        picture::draw(cluster, nodes, &[]),
        caveats(cluster, &Vec::from_iter(cluster.assumed_affinity(nodes.iter())))
    )
}

pub(crate) fn json(cluster: &Cluster, nodes: &IdSet<NodeId>) -> String {
    let [cpus, gpus] = totals(cluster);
    let result = json!({
        "totals": {"nodes": cluster.nodes.len(), "cpus": cpus, "gpus": gpus},
        "nodes": nodes.iter().map(|id| node(cluster, id)).collect_vec(),
        "warnings": Vec::from_iter(cluster.assumed_affinity(nodes.iter())),
    });
    document(cluster, result)
}

/// CPUs and GPUs, each unless the state does not give it for some node.
fn totals(cluster: &Cluster) -> [Option<usize>; 2] {
    let nodes = || cluster.nodes.iter();
    [
        nodes().map(|node| (!node.unstated.cpus).then_some(node.cpus)).sum(),
        nodes().map(|node| (!node.unstated.gpus).then_some(node.gpus.len())).sum(),
    ]
}

fn node(cluster: &Cluster, id: NodeId) -> Value {
    let node = &cluster.nodes[id];
    let layers = Layers::of(cluster, id, &[]);
    let sockets = node.socket_ids().map(|socket| {
        let cores = if node.unstated.cpus { CoreSet::default() } else { node.cores_on(socket) };
        let marked = cores.iter().zip(layers.core_marks(&cores));
        let free: CoreSet =
            marked.filter(|(_, mark)| *mark == Mark::Free).map(|(core, _)| core).collect();
        json!({
            "id": socket.index(),
            "core_ids": cores,
            "free_core_ids": free,
            "gpu_ids": node.gpus_on(socket),
        })
    });
    let marked_gpus = node.gpus.iter().zip(layers.gpu_marks(&node.all_gpus()));
    let gpus = marked_gpus.enumerate().map(|(index, (gpu, mark))| {
        json!({
            "id": index,
            "type": gpu.kind,
            "sockets": gpu.affinity,
            "use": mark.name().replace(' ', "-"),
        })
    });
    let jobs = cluster.jobs_on(id).map(|(job, share)| {
        json!({
            "id": job.id.index(), "user": job.user, "reservation": job.reservation,
            "end": (!job.is_open_ended()).then_some(job.end),
            "core_ids": share.cores, "gpu_ids": share.gpus, "memory_mb": share.memory,
        })
    });
    let estimates = cluster.estimate_on(id).zip(cluster.hidden_ids_on(id));
    let reservations = estimates.map(|((held, holding), (_, hidden_ids))| {
        json!({
            "name": held.name,
            "start": held.schedule.start,
            "end": held.printed_schedule().end,
            "recur": held.schedule.recurrence.map(Recurrence::name),
            "whole_node": held.is_whole(),
            "core_ids": holding.cores,
            "gpu_ids": holding.gpus,
            "ids": precision(hidden_ids.is_certain()),
            "memory_mb": held.budget(),
        })
    });
    let partitions = cluster.partitions.iter().filter(|partition| partition.nodes.contains(id));
    json!({
        "name": node.name,
        "state": node.state,
        "available": node.available,
        "partitions": partitions.map(|partition| &partition.name).collect_vec(),
        "features": node.features,
        "unlisted_use": node.unlisted_use,
        "cpus": (!node.unstated.cpus).then_some(node.cpus),
        "threads_per_core": node.threads_per_core,
        "memory_mb": (!node.unstated.memory).then_some(node.memory),
        "usable_memory_mb": (!node.unstated.memory).then(|| node.usable_memory()),
        "specialised_core_ids": node.specialised_cores,
        "restricted_core_ids": node.restricted.cores,
        "affinity": if node.wiring.affinity_assumed { "assumed" } else { "known" },
        "sockets": sockets.collect_vec(),
        "gpus": gpus.collect_vec(),
        "jobs": jobs.collect_vec(),
        "reservations": reservations.collect_vec(),
    })
}
