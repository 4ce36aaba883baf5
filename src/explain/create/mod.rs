//! Explains `scontrol create reservation`.
//!
//! `causes` finds the obstacles behind a refusal and `diagnosis` words them, while `suspects` lists
//! what is not to blame. `warnings` compares an acceptance with what the line seems to ask for.
//! `fixes` looks for commands that work, and `replay` tries each in the model.

mod case;
mod causes;
mod diagnosis;
mod fixes;
mod replay;
mod spellings;
mod suspects;
mod warnings;

use itertools::Itertools;

pub(super) use warnings::{double_bookings, of_duration};

use self::case::Case;
use super::{Explanation, Holds, Kind, SlurmVerdict};
use crate::cluster::{Cluster, Flag, NodeId, Rule, Warning};
use crate::command::{Rejection, ReservationLine};
use crate::controller::{self, Controller, Grant, Refusal, ReservationSpec, named_nodes};
use crate::deadline::Deadline;

/// `has_faults` means that `line` is what was meant, and not what was typed.
pub(super) fn explain(
    cluster: &Cluster,
    line: &ReservationLine,
    has_faults: bool,
    deadline: Deadline,
) -> Explanation {
    let named = named_nodes(cluster, line);
    let spec = ReservationSpec::typed(cluster, line, &named);
    let objections = controller::objections(cluster, line, &spec);
    let duplicate = Vec::from_iter(controller::duplicate(cluster, line));
    let mended = mend(cluster, line, &objections, &duplicate);
    let mut explanation = match &mended {
        _ if objections.is_empty() => {
            predict(cluster, line, mended.as_ref(), has_faults || !duplicate.is_empty(), deadline)
        }
        Some(mended) => predict(cluster, mended, None, true, deadline),
        None => Explanation::default(),
    };
    if !duplicate.is_empty() || !objections.is_empty() {
        explanation.kind = explanation.kind.or(Some(Kind::Spelling));
    }
    match explanation.verdict {
        SlurmVerdict::Refused => {
            explanation.causes.extend(duplicate.into_iter().map(|rejection| rejection.cause))
        }
        _ => explanation = explanation.rejected(&duplicate),
    }
    explanation.rejected(&objections)
}

/// Returns the line without what the controller objects to, if it is plain what that would be.
fn mend(
    cluster: &Cluster,
    line: &ReservationLine,
    objections: &[Rejection],
    duplicate: &[Rejection],
) -> Option<ReservationLine> {
    let mut mended = line.clone();
    if let Some(name) = line.name.as_ref().filter(|_| !duplicate.is_empty()) {
        mended.name = (2..)
            .map(|number| format!("{name}-{number}"))
            .find(|name| cluster.reservation(name).is_none());
    }
    let nodes = named_nodes(cluster, line);
    for objection in objections {
        match (objection.cause.rule, line.cores.as_slice()) {
            (Rule::StartInPast, _) if line.end.is_none_or(|end| end > cluster.now()) => {
                mended.start = Some(cluster.now())
            }
            (Rule::CoresOnly, &[each]) => mended.cores = vec![each; nodes.len()],
            _ => return None,
        }
    }
    Some(mended).filter(|mended| mended != line)
}

/// Puts the line to the controller in each state that it could be in. The fixes start from
/// `renamed` if that is given.
fn predict(
    cluster: &Cluster,
    line: &ReservationLine,
    renamed: Option<&ReservationLine>,
    has_faults: bool,
    deadline: Deadline,
) -> Explanation {
    let named = named_nodes(cluster, line);
    let spec = ReservationSpec::typed(cluster, line, &named);
    if let Some(cause) = beyond_nodes(line, &spec) {
        return Explanation::unknown(cause);
    }
    let pool = controller::pool_of(cluster, &spec);
    let controllers = Controller::possible(cluster, &pool);
    let case = Case { cluster, line, spec: &spec, pool: &pool, controller: &controllers[0] };
    let outcomes = controllers.iter().map(|controller| controller.admit(&spec)).collect_vec();
    let mut explanation =
        Explanation { warnings: warnings::of_line(&case), ..Explanation::default() };
    let agreeing = outcomes.iter().filter(|outcome| outcome.is_ok() == outcomes[0].is_ok()).count();
    let in_doubt = agreeing < outcomes.len();
    let mut needs_fixes = has_faults || in_doubt;
    match &outcomes[0] {
        Err(Refusal::NotModelled(cause)) => explanation.causes.push(cause.clone()),
        Err(Refusal::Refused(refusal)) => {
            explanation.verdict = SlurmVerdict::Refused;
            explanation.error = Some(case.controller.error(refusal));
            explanation.causes = causes::of_refusal(&case, refusal);
            explanation.warnings.extend(warnings::of_refusal(&case));
            explanation.ruled_out = suspects::ruled_out(&case, &explanation.causes);
            needs_fixes = true;
        }
        Ok(grant) => {
            explanation.verdict = SlurmVerdict::Accepted;
            explanation.holds = Some(holds(&case, grant, &outcomes));
            explanation.warnings.extend(warnings::of_grant(&case, grant));
            needs_fixes |= !replay::is_sound(cluster, line);
        }
    }
    let doubt =
        in_doubt.then(|| causes::hidden_ids(&case, outcomes[0].is_ok(), agreeing, outcomes.len()));
    // The likeliest state gives the verdict, unless most of the others contradict it.
    if 2 * agreeing < outcomes.len() {
        explanation = Explanation {
            warnings: explanation.warnings,
            causes: Vec::from_iter(doubt),
            ..Explanation::default()
        };
    } else {
        explanation.warnings.splice(..0, doubt);
    }
    if needs_fixes {
        let found = fixes::search(cluster, renamed.unwrap_or(line), has_faults, deadline);
        let kind = if found.respelled { Kind::Spelling } else { causes::kind(&case) };
        explanation.kind = (explanation.verdict == SlurmVerdict::Refused).then_some(kind);
        explanation.fixes = found.fixes;
    }
    explanation
}

/// Returns a cause if the line reserves something that the model does not cover.
fn beyond_nodes(line: &ReservationLine, spec: &ReservationSpec<'_>) -> Option<Warning> {
    let keys = ["Licenses", "BurstBuffer"]
        .into_iter()
        .filter(|key| line.other(key).is_some_and(|value| !value.is_empty()));
    let entries = line.tres.iter().flat_map(|tres| &tres.others).map(String::as_str);
    let flag = (spec.has(Flag::AnyNodes) && spec.nodes.is_empty()).then_some("ANY_NODES");
    let partitions = line
        .access
        .iter()
        .map(|(key, ..)| *key)
        .filter(|key| *key == "AllowedPartitions" && line.partition.is_none());
    let what = keys.chain(entries).chain(flag).chain(partitions).next()?;
    Some(Rule::NotModelled.says(format!("{what} is not modelled, only nodes, cores and GPUs")))
}

fn holds(case: &Case<'_>, grant: &Grant, outcomes: &[Result<Grant, Refusal>]) -> Holds {
    let alike = outcomes.iter().all(|other| other.as_ref().is_ok_and(|other| other == grant));
    let hides = |node: &NodeId| {
        let wiring = case.cluster.nodes[*node].wiring;
        let has_unknown_order = controller::has_unknown_socket_order(case.cluster, &[*node]);
        !case.spec.gpus.is_empty()
            && (wiring.affinity_assumed || wiring.linked || wiring.count_only || has_unknown_order)
    };
    Holds {
        schedule: case.spec.schedule,
        whole_nodes: case.spec.is_whole(),
        nodes: grant.iter().map(|(node, share)| (*node, share.holding.clone())).collect(),
        exact: alike
            && !grant.iter().any(|(node, _)| hides(node))
            && warnings::other_node_order(case).is_none(),
    }
}
