//! The changes after which a site can hold particular GPUs.

use itertools::Itertools;

use super::{Draft, Target, gres_conf};
use crate::cluster::{Cluster, GpuType, IdSet, Node, NodeId};
use crate::command::{pair, quote};
use crate::plan::enforcement::{MULTIPLE_SHARING, needs_a_line_per_gpu, shard_names};
use crate::request::Gpus;
use crate::wording::listed;

/// Slurm tracks these whatever slurm.conf says.
const ALWAYS_TRACKED: [&str; 10] = [
    "cpu",
    "mem",
    "energy",
    "node",
    "billing",
    "fs/disk",
    "vmem",
    "pages",
    "gres/gpumem",
    "gres/gpuutil",
];

/// Each node on which a target wants only some GPUs, with their type and what it asks.
fn gpu_nodes<'a>(
    cluster: &'a Cluster,
    targets: &'a [Target<'_>],
) -> impl Iterator<Item = (NodeId, &'a GpuType, &'a Gpus)> {
    let partial = targets
        .iter()
        .filter(|(request, _)| !request.shape.whole_node && cluster.release.reserves_gpus());
    partial.filter_map(|(request, nodes)| Some((request.shape.gpus.as_ref()?, nodes))).flat_map(
        move |(gpus, nodes)| {
            let accepted = cluster
                .nodes
                .hardware_index()
                .by_gpu_type
                .iter()
                .filter(move |(kind, _)| gpus.accepts(kind));
            accepted.flat_map(move |(kind, having)| {
                nodes
                    .iter()
                    .filter(|&node| having.contains(node))
                    .map(move |node| (node, kind, gpus))
            })
        },
    )
}

fn nodes_where(
    cluster: &Cluster,
    targets: &[Target<'_>],
    wanted: impl Fn(&Node) -> bool,
) -> IdSet<NodeId> {
    gpu_nodes(cluster, targets)
        .map(|(node, ..)| node)
        .filter(|&node| wanted(&cluster.nodes[node]))
        .collect()
}

/// Only what `AccountingStorageTRES` lists can be reserved (rules `trial-job`, `typed-and-untyped`,
/// `shared-gpus`).
pub(super) fn track(draft: &mut Draft, targets: &[Target<'_>]) {
    let cluster = &draft.cluster;
    let names_on = |node: &Node, kind: &GpuType| {
        [GpuType(None).tres(), kind.tres()].into_iter().chain(shard_names(node, kind)).collect_vec()
    };
    let wanted = gpu_nodes(cluster, targets)
        .flat_map(|(node, kind, _)| names_on(&cluster.nodes[node], kind));
    let missing = wanted.unique().filter(|name| !cluster.settings.tracks_tres(name)).collect_vec();
    if missing.is_empty() {
        return;
    }
    // The settings have the names in lower case, and the nodes have them as they are written.
    let types = cluster.nodes.hardware_index().by_gpu_type.keys().map(GpuType::tres).collect_vec();
    let as_written = |name: &String| {
        types.iter().find(|own| own.eq_ignore_ascii_case(name)).unwrap_or(name).clone()
    };
    let kept =
        cluster.settings.tracked.iter().filter(|name| !ALWAYS_TRACKED.contains(&name.as_str()));
    let line = format!(
        "AccountingStorageTRES={}",
        kept.map(as_written).chain(missing.iter().cloned()).join(",")
    );
    match cluster.settings.has_slurmdbd {
        Some(true) => {}
        Some(false) => {
            draft.actions.push("set up slurmdbd".into());
            draft.set("AccountingStorageType=accounting_storage/slurmdbd".into());
            let effect = "slurmdbd must run first, on the controller's host or the one that \
                          AccountingStorageHost names. Without it, the controller takes a GPU in \
                          AccountingStorageTRES for a fatal error.";
            draft.side_effects.push(effect.into());
        }
        None => draft
            .side_effects
            .push("It needs slurmdbd, and the state does not say whether the site has it.".into()),
    }
    draft.needs_slurmdbd = true;
    draft.actions.push(format!("track {} in accounting", listed(&missing)));
    draft.side_effects.push("Running jobs go on.".into());
    draft.set(line);
    draft.cluster.settings.tracked.extend(missing.iter().map(|name| name.to_lowercase()));
}

/// Slurm holds devices only if gres.conf gives a type or cores, and on older releases a line for
/// each (rules `gpu-count-only`, `gres-lines`).
pub(super) fn describe_devices(draft: &mut Draft, targets: &[Target<'_>]) {
    let cluster = &draft.cluster;
    let has_ranges =
        |node: &Node| needs_a_line_per_gpu(cluster.release, node) && !node.has_one_line_per_gpu();
    let is_faulty =
        |node: &Node| !node.wiring.detected && (node.wiring.count_only || has_ranges(node));
    // Lines that do not match the node can be mended only if they have nothing but a count.
    let without_files = gres_conf::without_files(cluster);
    let nodes = nodes_where(cluster, targets, is_faulty)
        .filter(|node| !cluster.nodes[node].wiring.lines_unknown || without_files.contains(node));
    let Some(rewritten) = gres_conf::rewrite(cluster, &nodes) else { return };
    let names = cluster.nodes.hostlist(rewritten.nodes.iter());
    let gives_cores = rewritten.nodes.iter().any(|node| cluster.nodes[node].wiring.count_only);
    draft.actions.push(format!(
        "give each GPU of {names} a gres.conf line{}",
        if gives_cores { " with Cores=" } else { " of its own" }
    ));
    if gives_cores {
        let effect = "Cores= names all cores, which ties a GPU to no socket. Its real socket's \
                      cores would do as well.";
        draft.side_effects.push(effect.into());
    }
    if rewritten.guesses_files {
        let effect = "File= has the names that NVIDIA's driver uses, since gres.conf gave none. \
                      Check them on a node.";
        draft.side_effects.push(effect.into());
    }
    draft.gres_conf = rewritten.lines;
    for id in rewritten.nodes.iter() {
        let node = &mut draft.cluster.nodes[id];
        if node.wiring.lines_unknown && without_files.contains(id) {
            node.gpus.iter_mut().for_each(|gpu| gpu.affinity = IdSet::default());
            node.wiring.lines_unknown = false;
            node.wiring.affinity_assumed = false;
        }
        node.wiring.count_only = false;
        node.gpus.iter_mut().enumerate().for_each(|(index, gpu)| gpu.line = index);
    }
}

/// Without this, a reservation gets the shards of one GPU at most (rule `shared-gpus`).
pub(super) fn share_across_gpus(draft: &mut Draft, targets: &[Target<'_>]) {
    let cluster = &draft.cluster;
    let needs_it = |(node, kind, gpus): (NodeId, &GpuType, &Gpus)| {
        gpus.count > 1 && !shard_names(&cluster.nodes[node], kind).is_empty()
    };
    if cluster.settings.has_parameter(MULTIPLE_SHARING)
        || !gpu_nodes(cluster, targets).any(needs_it)
    {
        return;
    }
    let words = cluster
        .settings
        .select_parameters
        .iter()
        .cloned()
        .chain([MULTIPLE_SHARING.to_uppercase()])
        .join(",");
    draft.actions.push("let one request have the shards of several GPUs".into());
    draft.side_effects.push("A job's shards can then lie on several GPUs too.".into());
    draft.set(format!("SelectTypeParameters={words}"));
    draft.cluster.settings.parameters.push(MULTIPLE_SHARING.into());
}

/// The controller learns the devices when the node boots, and the hold then outlasts later naps
/// (rule `layout-unknown`).
pub(super) fn power_up(draft: &mut Draft, targets: &[Target<'_>]) {
    let nodes = nodes_where(&draft.cluster, targets, |node| node.wiring.unknown_until_boot);
    if nodes.is_empty() {
        return;
    }
    let names = draft.cluster.nodes.hostlist(nodes.iter());
    let is_asleep = format!(
        "scontrol show node {} | grep -qE ' State=[^ ]*(POWER|NOT_RESPONDING)'",
        quote(&names)
    );
    draft.commands.push(format!("scontrol update {} State=POWER_UP", pair("NodeName", &names)));
    draft.commands.push(format!("while {is_asleep}; do sleep 2; done"));
    draft.actions.push(format!("power up {names}"));
    draft.side_effects.push(
        "Its GPUs' sockets show only once it is up, so planning again then is safer than these \
         commands."
            .into(),
    );
    for id in nodes.iter() {
        let wiring = &mut draft.cluster.nodes[id].wiring;
        wiring.unknown_until_boot = false;
        wiring.count_only &= !wiring.detected;
    }
}
