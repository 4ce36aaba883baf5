//! The closest nodes that cost nothing. Every switch and block becomes a span that a request can
//! choose, which multiplies the alternatives. So the objectives are settled first without them, and
//! a second solve keeps those values and minimises [`Goal::Spread`].

use std::sync::Arc;

use itertools::Itertools;

use super::limits::{MAX_CLOSER_SPANS, MAX_DEMANDS_DRAWN_CLOSER};
use super::{Assignment, Effort, Goal, SolveRequest, SolveResult, log};
use crate::cluster::{IdSet, Network, NodeId};
use crate::request::{Demand, Problem, SpanId, Spans, Together, Usability};

/// A demand's spans with their levels. Its own come first, under the same ids.
struct Widened {
    spans: Spans,
    /// For each, the span of the demand's own that has it.
    parents: Vec<Option<SpanId>>,
}

/// `found`, or an assignment that is as good and has closer nodes.
pub(super) fn closest(request: &SolveRequest<'_>, found: Assignment) -> Assignment {
    let problem = request.problem;
    if problem.cluster.topologies.is_empty() {
        return found;
    }
    let mut widened = problem.demands.iter().map(|_| None).collect_vec();
    let wanting = problem
        .demands
        .iter()
        .enumerate()
        .filter_map(|(id, demand)| Some((id, widen(problem, demand)?)));
    for (id, spans) in wanting.take(MAX_DEMANDS_DRAWN_CLOSER) {
        widened[id] = Some(spans);
    }

    let mut start = found.clone();
    let mut could_gain = false;
    for (id, Widened { spans, .. }) in
        widened.iter().enumerate().filter_map(|(id, one)| Some((id, one.as_ref()?)))
    {
        let has_it = |(tenants, _): &&mut (Vec<super::Tenant>, _)| {
            tenants.iter().any(|one| one.demand == id)
        };
        let own = start.nodes.iter_mut().filter(|(_, here)| has_it(here)).collect_vec();
        let nodes: IdSet<NodeId> = own.iter().map(|(node, _)| **node).collect();
        let holding = spans.sets.iter().positions(|span| nodes.is_subset(span));
        let span = holding.min_by_key(|&span| spans.levels[span]);
        could_gain |= span.map(|span| spans.levels[span]) > spans.levels.iter().copied().min();
        let tenants = own.into_iter().flat_map(|(_, (tenants, _))| tenants);
        tenants.filter(|tenant| tenant.demand == id).for_each(|tenant| tenant.span = span);
    }
    if !could_gain {
        return found;
    }

    log!(request.log_level, "solve: for closer nodes at the same cost");
    let demands = problem.demands.iter().zip(&widened).map(|(demand, widened)| {
        let Some(Widened { spans, .. }) = widened else { return demand.clone() };
        let usability = Usability { spans: Some(spans.clone()), ..(*demand.usability).clone() };
        Demand { usability: Arc::new(usability), ..demand.clone() }
    });
    let wide = problem.with_demands(demands.collect());
    let again = SolveRequest {
        problem: &wide,
        start: Some(&start),
        effort: Effort::TieBreaks,
        warm_start: None,
        ..*request
    };
    let SolveResult::Placed(mut closer) = again.run_stages() else { return found };
    let spread = request.mode.goals(&wide).iter().position(|&goal| goal == Goal::Spread);
    let spread = spread.expect("a demand has levels");
    if closer.score[..spread] > found.score[..spread] {
        return found;
    }
    closer.score.remove(spread);
    for tenant in closer.nodes.values_mut().flat_map(|(tenants, _)| tenants) {
        if let (Some(Widened { parents, .. }), Some(span)) = (&widened[tenant.demand], tenant.span)
        {
            tenant.span = parents[span];
        }
    }
    // The later tie-breaks may have been given up for this one, so they have no bound to meet.
    let bound =
        [&found.bound[..spread], &closer.score[spread..]].concat().min(closer.score.clone());
    Assignment { nodes: closer.nodes, score: closer.score, bound, ..found }
}

/// `None` if the demand has no choice between closer and farther nodes.
fn widen(problem: &Problem<'_>, demand: &Demand<'_>) -> Option<Widened> {
    let cluster = problem.cluster;
    let request = demand.request;
    let has_choice =
        demand.node_count > 1 && (demand.is_total() || demand.allowed.len() > demand.node_count);
    if !has_choice
        || request.together == Some(Together::Any)
        || request.together == Some(Together::Switch)
    {
        return None;
    }
    let levels = Together::Any.network(cluster, request)?.levels();
    let candidates = super::components::candidate_nodes(problem, demand);
    let own = demand.spans().map_or(vec![(None, candidates.clone())], |spans| {
        spans
            .sets
            .iter()
            .map(|set| set.within(&candidates))
            .enumerate()
            .map(|(span, set)| (Some(span), set))
            .collect()
    });
    let closer = own
        .iter()
        .cartesian_product(levels.iter().flatten())
        .map(|((parent, span), set)| (*parent, span.within(set)));
    let closer = closer.filter(|(_, set)| {
        set.len() >= demand.fewest_nodes() && own.iter().all(|(_, span)| span != set)
    });
    let closer = closer.unique_by(|(_, set)| set.clone()).take(MAX_CLOSER_SPANS).collect_vec();
    let (parents, sets): (Vec<_>, Vec<_>) = own.into_iter().chain(closer).unzip();
    let levels = sets.iter().map(|set| Network::level_of(&levels, set)).collect_vec();
    (!levels.iter().all_equal())
        .then(|| Widened { spans: Spans::new(sets, cluster).with_levels(levels), parents })
}
