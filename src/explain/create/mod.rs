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
use super::{Explanation, Fix, Holds, Kind, SlurmVerdict};
use crate::cluster::{Cluster, Flag, NodeId, Rule, Warning, licenses};
use crate::command::{Change, NodeList, Rejection, ReservationLine, Spelling};
use crate::controller::{self, Controller, Grant, Refusal, ReservationSpec, named_nodes};
use crate::deadline::Deadline;

/// `has_faults` means that `line` is what was meant, and not what was typed.
pub(super) fn explain(
    cluster: &Cluster,
    line: &ReservationLine,
    has_faults: bool,
    deadline: Deadline,
) -> Explanation {
    if line.cores.len() > 1 && !cluster.release.lists_core_counts() {
        return for_each_node(cluster, line, deadline);
    }
    let named = named_nodes(cluster, line);
    let spec = ReservationSpec::typed(cluster, line, &named);
    let objections = controller::objections(cluster, line, &spec);
    let last = controller::last_objections(cluster, line);
    let all = [objections.as_slice(), &last].concat();
    let mended = mend(cluster, line, &all);
    let mut explanation = match &mended {
        _ if objections.is_empty() => {
            predict(cluster, line, mended.as_ref(), has_faults || !last.is_empty(), deadline)
        }
        Some(mended) => predict(cluster, mended, None, true, deadline),
        None => Explanation::default(),
    };
    if !all.is_empty() && mended.is_none() {
        explanation.fixes.clear();
    }
    if let Some(first) = all.first() {
        let kind = match first.cause.rule {
            _ if mended.is_some() => Kind::Spelling,
            Rule::Licenses if first.cause.message.contains("of which") => Kind::NotNow,
            Rule::Licenses | Rule::UnknownName | Rule::ReservationAccess => Kind::Never,
            _ => Kind::Spelling,
        };
        explanation.kind = explanation.kind.or(Some(kind));
    }
    match explanation.verdict {
        SlurmVerdict::Refused => {
            explanation.causes.extend(last.into_iter().map(|rejection| rejection.cause))
        }
        _ => explanation = explanation.rejected(&last),
    }
    explanation.rejected(&objections)
}

/// Unequal counts of cores take one reservation for each node. The caller makes this a refusal.
fn for_each_node(cluster: &Cluster, line: &ReservationLine, deadline: Deadline) -> Explanation {
    let nodes = named_nodes(cluster, line);
    let is_total = line.tres.as_ref().is_some_and(|tres| tres.spelling == Spelling::Total);
    if nodes.len() != line.cores.len() || is_total {
        return Explanation::default();
    }
    let mut commands = Vec::new();
    for (&node, &cores) in nodes.iter().zip(&line.cores) {
        let own = ReservationLine {
            name: line.name.as_ref().map(|name| format!("{name}-{}", cluster.nodes[node].name)),
            nodes: Some((Change::Set, NodeList::Named(vec![node]))),
            node_count: None,
            cores: vec![cores],
            ..line.clone()
        };
        let mut part = explain(cluster, &own, true, deadline);
        if part.fixes.is_empty() || part.kind.is_some_and(|kind| kind != Kind::Spelling) {
            return Explanation { fixes: Vec::new(), ..part };
        }
        commands.append(&mut part.fixes[0].commands);
    }
    let summary = "One reservation for each node. A job runs in one of them, and not across both.";
    Explanation { fixes: vec![Fix { summary: summary.into(), commands }], ..Explanation::default() }
}

/// Returns the line without what the controller objects to, if it is plain what that would be.
fn mend(
    cluster: &Cluster,
    line: &ReservationLine,
    objections: &[Rejection],
) -> Option<ReservationLine> {
    let mut mended = line.clone();
    let nodes = named_nodes(cluster, line);
    for objection in objections {
        match (objection.cause.rule, line.cores.as_slice()) {
            (Rule::StartInPast, _) if line.end.is_none_or(|end| end > cluster.now()) => {
                mended.start = Some(cluster.now())
            }
            (Rule::DuplicateName, _) => {
                let name = line.name.as_ref()?;
                mended.name = (2..)
                    .map(|number| format!("{name}-{number}"))
                    .find(|name| cluster.reservation(name).is_none());
            }
            (Rule::Licenses, [])
                if nodes.is_empty()
                    && line.node_count.is_none()
                    && !line.flags.contains(&Flag::AnyNodes) =>
            {
                mended.flags.insert(Flag::AnyNodes);
            }
            (Rule::CoresOnly, &[each]) => mended.cores = vec![each; nodes.len()],
            _ => return None,
        }
    }
    let spec = ReservationSpec::typed(cluster, &mended, &nodes);
    let is_mended = mended != *line && controller::objections(cluster, &mended, &spec).is_empty();
    is_mended.then_some(mended)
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
    let pool = controller::pool_of(cluster, &spec);
    if let Some(cause) =
        not_modelled(cluster, line).or_else(|| controller::gres_doubt(cluster, &spec, &pool))
    {
        return Explanation::unknown(cause);
    }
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
fn not_modelled(cluster: &Cluster, line: &ReservationLine) -> Option<Warning> {
    let buffer = line.other("BurstBuffer").filter(|value| !value.is_empty()).map(|_| "BurstBuffer");
    let entries = line.tres.iter().flat_map(|tres| &tres.others).map(String::as_str);
    let mut others =
        buffer.into_iter().chain(entries.filter(|entry| !entry.starts_with("license/")));
    let other = others.next().map(|what| Rule::NotModelled.says(format!("{what} is not modelled")));
    let wanted = line.licenses().and_then(|list| licenses(&list)).unwrap_or_default();
    other.or_else(|| controller::license_doubt(cluster, wanted.keys()))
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
            && !warnings::has_unknown_cores(case)
            && !grant.iter().any(|(node, _)| hides(node))
            && warnings::other_node_order(case).is_none(),
    }
}
