//! Whether a reservation's GPUs are really kept from other users' jobs.

use itertools::Itertools;

use super::Enforced;
use crate::cluster::{Cluster, Flag, GpuType, Node, NodeId, Release, Rule, Warning};
use crate::command::Shards;
use crate::controller::Controller;

/// The word of `SelectTypeParameters` that lets one request have the shards of more than one GPU.
pub(super) const MULTIPLE_SHARING: &str = "multiple_sharing_gres_pj";

/// Why no part of the node can be reserved with these GPUs, or with none, until the site changes.
pub(super) fn site_bar(cluster: &Cluster, node: &Node, kind: Option<&GpuType>) -> Option<Warning> {
    let settings = &cluster.settings;
    if !settings.shares_nodes() {
        return Some(
            Rule::TrialJob
                .says(format!("SelectType={} gives out only whole nodes.", settings.selector)),
        );
    }
    let kind = kind.filter(|_| cluster.release.reserves_gpus())?;
    // Without its name, one type cannot be told from the others.
    let needed =
        [GpuType(None)].into_iter().chain((node.gpu_types().len() > 1).then(|| kind.clone()));
    if let Some(missing) = needed.into_iter().find(|kind| !settings.tracks(kind)) {
        let remedy =
            if settings.has_slurmdbd == Some(false) { ", which takes slurmdbd" } else { "" };
        let message = format!(
            "{} cannot be reserved until it is in AccountingStorageTRES{remedy}.",
            missing.tres()
        );
        return Some(Rule::TrialJob.says(message));
    }
    node.wiring.unknown_until_boot.then(layout_unknown)
}

fn layout_unknown() -> Warning {
    let fact = "the controller may not know the GPUs' devices until the node has booted";
    Rule::LayoutUnknown
        .says(format!("{fact}, and a hold that is made before then protects nothing."))
}

/// Whether the site's configuration lets GPUs of this type be kept from every other job.
pub(super) fn can_hold(cluster: &Cluster, node: &Node, kind: &GpuType, count: usize) -> bool {
    let has_lines = !needs_a_line_per_gpu(cluster.release, node)
        || (node.has_one_line_per_gpu() && !node.wiring.detected);
    let names = shard_names(node, kind);
    let has_shards = names.is_empty()
        || shards(cluster, node, kind, count).is_some_and(|shards| shards.names == names);
    !node.wiring.count_only && cluster.settings.tracks(kind) && has_lines && has_shards
}

/// Whether `File=` ranges in gres.conf would let this node's GPUs leak (rule `gres-lines`).
pub(super) fn needs_a_line_per_gpu(release: Release, node: &Node) -> bool {
    let has_unbound = node.gpus.iter().any(|gpu| gpu.affinity.is_empty());
    release.confuses_gres_lines() || (release.leaks_unbound_gpus_of_a_line() && has_unbound)
}

/// The names under which jobs can ask for a part of such a GPU.
pub(super) fn shard_names(node: &Node, kind: &GpuType) -> Vec<String> {
    let is_shared = node.gpus.iter().any(|gpu| gpu.kind == *kind && gpu.shards > 0);
    let Some(name) = node.sharing_tres().filter(|_| is_shared) else { return Vec::new() };
    kind.0.iter().map(|kind| format!("{name}:{kind}")).chain([name.to_owned()]).collect()
}

/// All shards of `count` such GPUs, as far as the site lets a reservation name them.
pub(crate) fn shards(
    cluster: &Cluster,
    node: &Node,
    kind: &GpuType,
    count: usize,
) -> Option<Shards> {
    let settings = &cluster.settings;
    let sharing = node.sharing_tres()?;
    let each = node
        .gpus
        .iter()
        .filter(|gpu| gpu.kind == *kind)
        .map(|gpu| gpu.shards)
        .all_equal_value()
        .ok()?;
    let names =
        shard_names(node, kind).into_iter().filter(|name| settings.tracks_tres(name)).collect_vec();
    let is_possible =
        settings.tracks_tres(sharing) && (count == 1 || settings.has_parameter(MULTIPLE_SHARING));
    (is_possible && each > 0).then_some(Shards { names, count: each * count })
}

/// How jobs that ask for shards or MPS get at reserved GPUs, if they do.
fn shard_leak(
    cluster: &Cluster,
    node: &Node,
    kind: &GpuType,
    count: usize,
    has_shards: bool,
) -> Option<String> {
    let names = shard_names(node, kind);
    let untracked = names.iter().filter(|name| !cluster.settings.tracks_tres(name)).collect_vec();
    let asked = if has_shards { *untracked.first()? } else { names.last()? };
    let needs_parameter = count > 1 && !cluster.settings.has_parameter(MULTIPLE_SHARING);
    let needs = [
        (!untracked.is_empty())
            .then(|| format!("{} in AccountingStorageTRES", untracked.iter().join(" and "))),
        needs_parameter
            .then(|| format!("{} in SelectTypeParameters", MULTIPLE_SHARING.to_uppercase())),
    ];
    let needs = needs.into_iter().flatten().join(", and ");
    let remedy = if needs.is_empty() {
        "Reserve all their shards with them.".to_owned()
    } else {
        format!("To reserve their shards too, Slurm needs {needs}.")
    };
    Some(format!(
        "jobs that ask for {} can take these GPUs. {remedy}",
        asked.trim_start_matches("gres/")
    ))
}

/// Whether GPU indices on this node are beyond prediction even when nothing else is reserved.
pub(super) fn hides_devices(node: &Node) -> bool {
    node.wiring.affinity_assumed || node.wiring.linked || node.wiring.count_only
}

/// `possibilities` are the controller's possible states with the reservation in place. A message
/// names no node or request, so that equal ones can be folded.
pub(crate) fn of_gpus(
    cluster: &Cluster,
    id: NodeId,
    name: &str,
    possibilities: &[Controller<'_>],
) -> (Enforced, Option<Warning>) {
    let node = &cluster.nodes[id];
    let release = cluster.release;
    let mut shares = possibilities
        .iter()
        .filter_map(|possibility| possibility.booking(id, name))
        .map(|booking| &booking.share);
    let Some(booking) = possibilities[0].booking(id, name) else {
        return (Enforced::Unknown, None);
    };
    let Some(gpu) = booking.share.holding.gpus.iter().next().filter(|_| !booking.whole) else {
        return (if booking.whole { Enforced::Yes } else { Enforced::No }, None);
    };
    let kind = &node.gpu(gpu).kind;
    let leaks = |rule: Rule, message: String| (Enforced::No, Some(rule.says(message)));
    let may_leak = |rule: Rule, message: String| (Enforced::Unknown, Some(rule.says(message)));
    let others = || {
        cluster
            .hidden_ids_on(id)
            .filter(|(held, hidden_ids)| !held.is_whole() && hidden_ids.holds_gpus())
    };
    let one_line_each =
        "Give each GPU a gres.conf line of its own, or upgrade to 25.05.3 or later.";

    let has_shards = shares.clone().all(|share| share.holding.gpus.is_subset(&share.shards));

    if node.wiring.unknown_until_boot {
        (Enforced::Unknown, Some(layout_unknown()))
    } else if node.wiring.count_only {
        let remedy = "Add Type= and Cores= to gres.conf.";
        leaks(
            Rule::GpuCountOnly,
            format!("Slurm holds a number of GPUs here, but no particular devices. {remedy}"),
        )
    } else if kind.is_named() && booking.share.typed.is_empty() {
        let remedy =
            format!("Add {} to AccountingStorageTRES and reserve them by type.", kind.tres());
        leaks(
            Rule::TypedAndUntyped,
            format!("any job that asks for gpu:{kind} can take these GPUs. {remedy}"),
        )
    } else if needs_a_line_per_gpu(release, node)
        && !node.wiring.lines_unknown
        && !node.has_one_line_per_gpu()
    {
        let effect = "other jobs can take the reserved GPUs, or are kept off unreserved ones too";
        leaks(
            Rule::GresLines,
            format!("on Slurm {release} with File= ranges in gres.conf, {effect}. {one_line_each}"),
        )
    } else if kind.is_named() && shares.any(|share| share.typed != share.untyped) {
        let remedy = "Make jobs name a GPU type, or keep each type on a socket of its own.";
        let effect = "the hold against jobs that name no type lands on other devices, so those \
                      jobs can take these GPUs";
        leaks(Rule::TypedAndUntyped, format!("{effect}. {remedy}"))
    } else if let Some(message) =
        shard_leak(cluster, node, kind, booking.share.holding.gpus.len(), has_shards)
    {
        leaks(Rule::SharedGpus, message)
    } else if needs_a_line_per_gpu(release, node)
        && (node.wiring.lines_unknown || node.wiring.detected)
    {
        let doubt = "GPUs are held only with one gres.conf line per GPU, and the state does not \
                     show such lines";
        may_leak(Rule::GresLines, format!("on Slurm {release}, {doubt}. {one_line_each}"))
    } else if let Some((held, _)) = others()
        .find(|(held, _)| held.comment.is_none())
        .filter(|_| kind.is_named() && !release.adds_untyped_twin())
    {
        let doubt = format!(
            "if {} names only a GPU type, jobs that name none can take these GPUs",
            held.name
        );
        may_leak(
            Rule::GpuHoldByRelease,
            format!("on Slurm {release}, {doubt}. Make it again with gres/gpu=N as well."),
        )
    } else if shares_a_socket_with_another_type(node) && others().next().is_some() {
        let doubt = "GPU types share a socket, so the hold against jobs that name no type may be \
                     on other devices";
        may_leak(Rule::TypedAndUntyped, format!("{doubt}. Make jobs name a GPU type."))
    } else if let Some(flex) = cluster.reservations.iter().find(|held| held.has(Flag::Flex)) {
        let doubt = format!("jobs in {} can take the GPUs of other reservations", flex.name);
        may_leak(Rule::TypedAndUntyped, format!("{doubt}. Remove its FLEX flag."))
    } else if release.is_verified() {
        (Enforced::Yes, None)
    } else {
        (Enforced::Unknown, None)
    }
}

fn shares_a_socket_with_another_type(node: &Node) -> bool {
    node.gpus.iter().any(|one| {
        node.gpus.iter().any(|other| one.kind != other.kind && one.affinity == other.affinity)
    })
}
