//! The separate conflicts of a file. Each one that is found is set aside with the requests that
//! can have only its nodes, and the rest is solved again.

use itertools::Itertools;

use super::{Conflict, filter, fits};
use crate::plan::limits::{MAX_CONFLICTS, MAX_REQUESTS_IN_FILE_ORDER};
use crate::plan::starts::FitVerdict;
use crate::plan::{Planner, Proof};
use crate::request::{Blocker, Problem};
use crate::solver::fitting_nodes;
use crate::wording::counted;

/// Those that waiting cannot resolve come first, and otherwise they are in the order of the file.
/// There is at least one.
pub(super) fn conflicts(
    planner: &Planner<'_>,
    problem: &Problem<'_>,
    mut proof: Proof,
) -> Vec<Conflict> {
    let required = problem.required();
    let mut rest = required.clone();
    let mut found = Vec::<Conflict>::new();
    let mut may_be_hopeless = true;
    loop {
        let mut conflict = filter::find(planner, &rest, proof, may_be_hopeless);
        tracing::info!("conflict: {}", counted(conflict.needs.len(), "request"));
        let members = conflict.requests();
        rest.demands.retain(|demand| !members.contains(&demand.request.name));
        conflict.rivals = rivals(&rest, &conflict);
        rest.demands.retain(|demand| !conflict.rivals.contains(&demand.request.name));
        let verdict = fits(planner, &rest).0;
        let is_last = found.len() + 1 == MAX_CONFLICTS;
        conflict.hides_more = is_last && matches!(verdict, FitVerdict::No(_));
        may_be_hopeless = !conflict.hopeless.is_empty();
        match found.iter_mut().find(|earlier| is_same_shortage(earlier, &conflict)) {
            Some(earlier) if !is_last => earlier.rivals.extend(conflict.with_rivals()),
            _ => found.push(conflict),
        }
        match verdict {
            FitVerdict::No(next) if !is_last => proof = next,
            _ => break,
        }
    }
    let groups = found.iter().map(Conflict::with_rivals).collect_vec();
    for (position, conflict) in found.iter_mut().enumerate().filter(|(_, one)| one.waiting_helps) {
        let mut own = required.clone();
        for (_, group) in groups.iter().enumerate().filter(|(other, _)| *other != position) {
            own.demands.retain(|demand| !group.contains(&demand.request.name));
        }
        conflict.waiting_helps = waiting_helps(planner, own);
    }
    found.sort_by_cached_key(|conflict| {
        let first = conflict.needs.first().map(|need| need.name.as_str());
        let position = required.demands.iter().position(|demand| Some(demand.name()) == first);
        (conflict.hopeless.is_empty(), position)
    });
    found
}

/// Whether two conflicts are over much the same nodes, so that neither can be resolved apart.
fn is_same_shortage(one: &Conflict, other: &Conflict) -> bool {
    let Some((first, second)) = one.pool.as_ref().zip(other.pool.as_ref()) else { return false };
    let shared = first.nodes.within(&second.nodes).len();
    let are_long = one.needs.len().min(other.needs.len()) > MAX_REQUESTS_IN_FILE_ORDER;
    shared > 0 && (are_long || 2 * shared >= first.nodes.len().max(second.nodes.len()))
}

/// A request that does not fit even alone is a conflict of its own.
fn rivals(rest: &Problem<'_>, conflict: &Conflict) -> Vec<String> {
    let Some(pool) = &conflict.pool else { return Vec::new() };
    let each = rest.demands.iter().zip(fitting_nodes(rest));
    each.filter(|(demand, nodes)| {
        nodes.len() >= demand.fewest_nodes().max(1) && nodes.is_subset(&pool.nodes)
    })
    .map(|(demand, _)| demand.name().to_owned())
    .unique()
    .collect()
}

/// For a problem that fits the empty cluster: whether it also fits beside what only an admin can
/// take away.
fn waiting_helps(planner: &Planner<'_>, mut later: Problem<'_>) -> bool {
    let cluster = later.cluster;
    let (lasting, passing): (Vec<_>, Vec<_>) =
        cluster.reservations.iter().partition(|held| held.schedule.is_permanent());
    let is_out = |wanted: bool| {
        cluster.nodes.iter().any(|node| !node.available && node.is_returning() == wanted)
    };
    if lasting.is_empty() && !is_out(false) {
        return true;
    }
    later.ignored.extend(passing.iter().map(|held| Blocker::Reservation(held.name.clone())));
    later.ignored.extend(
        [Blocker::Jobs].into_iter().chain(is_out(true).then_some(Blocker::UnavailableNodes)),
    );
    !matches!(fits(planner, &later).0, FitVerdict::No(_))
}
