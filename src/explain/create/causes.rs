//! Why a reservation is refused: which obstacles are to blame, and whether they pass.

use itertools::Itertools;
use strum::VariantArray;

use super::super::{Kind, independent};
use super::case::Case;
use super::diagnosis::Diagnosis;
use crate::cluster::{NodeId, Rule, Warning};
use crate::controller::{Obstacle, has_unknown_socket_order};

/// Returns every independent cause, each of which would refuse the line by itself.
pub(super) fn of_refusal(case: &Case<'_>, refusal: &Warning) -> Vec<Warning> {
    let sets = independent::causes(Obstacle::VARIANTS, |obstacles| {
        case.refusal_with(case.spec, obstacles).is_some()
    });
    let described = sets.iter().flat_map(|set| {
        let refusal = case.refusal_with(case.spec, set).unwrap_or(refusal.clone());
        let diagnosis = Diagnosis { case, set, refusal };
        if set.is_empty() {
            vec![diagnosis.hardware()]
        } else if set.contains(&Obstacle::Gres) {
            // That cause names the jobs and reservations too.
            vec![diagnosis.describe(Obstacle::Gres)]
        } else {
            set.iter().map(|&obstacle| diagnosis.describe(obstacle)).collect()
        }
    });
    let mut causes = described.unique().collect_vec();
    if causes.is_empty() {
        causes.push(refusal.clone());
    }
    causes
}

/// A refusal is only for now if some spelling would be accepted once jobs and reservations are
/// gone.
pub(super) fn kind(case: &Case<'_>) -> Kind {
    let lasting =
        [Obstacle::RestrictedCores, Obstacle::SpecialisedCores, Obstacle::Binding, Obstacle::Gres];
    let accepted = case.accepts_any_spelling(&lasting);
    let is_in_use = |&node: &NodeId| {
        let cluster = case.cluster;
        cluster.jobs_on(node).next().is_some()
            || cluster.reservations_on(node).next().is_some()
            || !cluster.nodes[node].available
    };
    if accepted && case.pool.iter().any(is_in_use) { Kind::NotNow } else { Kind::Never }
}

/// Warns that only `agreeing` of `all` possible states give the verdict of the likeliest.
pub(super) fn hidden_ids(case: &Case<'_>, accepted: bool, agreeing: usize, all: usize) -> Warning {
    let hidden_ids = case
        .pool
        .iter()
        .flat_map(|&node| case.cluster.hidden_ids_on(node))
        .filter(|(_, hidden_ids)| !hidden_ids.is_certain());
    let cores_hidden = hidden_ids.clone().any(|(_, hidden_ids)| !hidden_ids.cores.is_certain());
    let names = hidden_ids.map(|(held, _)| &held.name).unique().join(", ");
    let (rule, what) = match (names.is_empty(), cores_hidden) {
        (true, _) if has_unknown_socket_order(case.cluster, case.pool) => {
            (Rule::SocketOrder, "the order in which this release tries sockets".into())
        }
        (true, _) => (
            Rule::GresLines,
            "how gres.conf is split into lines, or whether reservations also name gres/gpu".into(),
        ),
        (false, true) => {
            (Rule::CoreIdsIncomplete, format!("which cores and GPUs are held by {names}"))
        }
        (false, false) => (Rule::IndicesInvisible, format!("which GPUs are held by {names}")),
    };
    let outcome = if accepted { "accepted" } else { "refused" };
    let odds =
        format!("It is {outcome} in {agreeing} of {all} possible cases, the likeliest among them");
    rule.says(format!("the verdict depends on {what}, which Slurm does not show. {odds}."))
}
