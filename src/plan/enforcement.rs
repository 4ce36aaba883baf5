//! Whether a reservation's GPUs are really kept from other users' jobs.

use super::Enforced;
use crate::cluster::{Cluster, Flag, Node, NodeId, Rule, Warning};
use crate::controller::Controller;

/// Whether GPU indices on this node are beyond prediction even when nothing else is reserved.
pub(super) fn hides_devices(node: &Node) -> bool {
    node.wiring.affinity_assumed || node.wiring.linked || node.wiring.count_only
}

/// `worlds` are the controller's possible states with the reservation in place. A message names no node or request,
/// so that equal ones can be folded.
pub(crate) fn of_gpus(
    cluster: &Cluster,
    id: NodeId,
    name: &str,
    worlds: &[Controller<'_>],
) -> (Enforced, Option<Warning>) {
    let (node, release) = (&cluster.nodes[id], cluster.release);
    let mut shares = worlds.iter().filter_map(|world| world.booking(id, name)).map(|booking| &booking.share);
    let Some(booking) = worlds[0].booking(id, name) else { return (Enforced::Unknown, None) };
    let Some(gpu) = booking.share.holding.gpus.iter().next().filter(|_| !booking.whole) else {
        return (if booking.whole { Enforced::Yes } else { Enforced::No }, None);
    };
    let kind = &node.gpu(gpu).kind;
    let leaks = |rule: Rule, message: String| (Enforced::No, Some(rule.says(message)));
    let may_leak = |rule: Rule, message: String| (Enforced::Unknown, Some(rule.says(message)));
    let others = || cluster.unseen_on(id).filter(|(held, unseen)| !held.is_whole() && unseen.holds_gpus());
    let one_line_each = "Give each GPU a gres.conf line of its own, or upgrade to 25.05.3 or later.";

    if node.wiring.count_only {
        let remedy = "Add Type= and Cores= to gres.conf.";
        leaks(Rule::GpuCountOnly, format!("Slurm holds a number of GPUs here, but no particular devices. {remedy}"))
    } else if kind.is_named() && booking.share.typed.is_empty() {
        let remedy = format!("Add {} to AccountingStorageTRES and reserve them by type.", kind.tres());
        leaks(Rule::TypedAndUntyped, format!("any job that asks for gpu:{kind} can take these GPUs. {remedy}"))
    } else if release.confuses_gres_lines() && !node.wiring.lines_unknown && !node.has_one_line_per_gpu() {
        let effect = "other jobs can take the reserved GPUs, or are kept off unreserved ones too";
        leaks(Rule::GresLines, format!("on Slurm {release} with File= ranges in gres.conf, {effect}. {one_line_each}"))
    } else if kind.is_named() && shares.any(|share| share.typed != share.untyped) {
        let remedy = "Make jobs name a GPU type, or keep each type on a socket of its own.";
        let effect =
            "the hold against jobs that name no type lands on other devices, so those jobs can take these GPUs";
        leaks(Rule::TypedAndUntyped, format!("{effect}. {remedy}"))
    } else if release.confuses_gres_lines() && (node.wiring.lines_unknown || node.wiring.detected) {
        let doubt = "GPUs are held only with one gres.conf line per GPU, and the state does not show such lines";
        may_leak(Rule::GresLines, format!("on Slurm {release}, {doubt}. {one_line_each}"))
    } else if let Some((held, _)) =
        others().find(|(held, _)| held.comment.is_none()).filter(|_| kind.is_named() && !release.adds_untyped_twin())
    {
        let doubt = format!("if {} names only a GPU type, jobs that name none can take these GPUs", held.name);
        may_leak(Rule::GpuHoldByRelease, format!("on Slurm {release}, {doubt}. Make it again with gres/gpu=N as well."))
    } else if shares_a_socket_with_another_type(node) && others().next().is_some() {
        let doubt = "GPU types share a socket, so the hold against jobs that name no type may be on other devices";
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
    node.gpus.iter().any(|one| node.gpus.iter().any(|other| one.kind != other.kind && one.affinity == other.affinity))
}
