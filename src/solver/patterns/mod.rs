//! The pattern model. A pattern is a set of requests that fit one node together, and a variable
//! counts the nodes of a class that take it, so the program's size depends on how varied the nodes
//! are, and not on their number.

mod branch;
mod catalogue;
mod classes;
mod component;
mod greedy;
mod integer_master;
mod lexicographic;
mod master;
mod node;
mod pricing;
mod proof;
mod rows;
mod shortage;
mod timeline;
mod warm_start;

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

pub(crate) use catalogue::Catalogue;
pub(crate) use node::fitter::{Fitter, SocketShare};
pub(crate) use shortage::shortage;
pub(crate) use timeline::precedence;
pub(crate) use warm_start::WarmStart;

use super::{Assignment, SolveRequest, SolveResult};
use crate::cluster::NodeId;
use classes::Pattern;
use component::{ClassId, Component, Counts};
use lexicographic::{Failure, LexicographicSearch};
use node::load::Load;

pub(super) fn solve(solve_request: &SolveRequest<'_>) -> SolveResult {
    let catalogue =
        Catalogue::new(solve_request.problem, solve_request.mode, solve_request.core_sockets);
    let components =
        classes::components(&catalogue, classes::by_capacity(&catalogue, solve_request.cuts));
    let prices = solve_request.warm_start.map(|warm_start| warm_start.prices(&catalogue));
    let fitted = components.into_par_iter().map(|(demands, classes)| {
        let component = Component::new(&catalogue, demands, classes);
        let start = counts(&component, solve_request.start);
        let mut search = LexicographicSearch::new(component, solve_request, start);
        let earlier = |component: &Component<'_>| {
            solve_request
                .warm_start?
                .placement(&catalogue)
                .map(|placement| counts(component, Some(&placement)))
        };
        search.fit(prices.as_deref(), earlier).map(|()| search)
    });
    let (searches, failures): (Vec<_>, Vec<_>) =
        fitted.collect::<Vec<_>>().into_iter().partition_result();
    if !failures.is_empty() {
        let proofs = failures.into_iter().filter_map(|failure| match failure {
            Failure::Infeasible(proof) => Some(proof),
            Failure::Unknown => None,
        });
        let Some(proof) = proofs.min_by_key(|proof| proof.demands.len()) else {
            return SolveResult::Unknown;
        };
        if let Some(warm_start) = solve_request.warm_start.filter(|_| !proof.prices.is_empty()) {
            warm_start.note_prices(&catalogue, &proof.prices);
        }
        return SolveResult::Infeasible(proof.demands);
    }
    let minimised = searches.into_par_iter().map(|mut search| {
        let (best, bound) = search.minimise();
        (spread(&search.component, best.counts, solve_request.start), best.score, bound)
    });
    let zero = vec![0; catalogue.goals.len()];
    let mut assignment = Assignment { nodes: BTreeMap::new(), score: zero.clone(), bound: zero };
    for (nodes, score, bound) in minimised.collect::<Vec<_>>() {
        let tenants =
            |pattern: &Pattern| pattern.items.iter().map(|&item| catalogue.tenant(item)).collect();
        assignment
            .nodes
            .extend(nodes.iter().map(|(node, pattern)| (*node, (tenants(pattern), pattern.cost))));
        assignment.score.iter_mut().zip(score).for_each(|(sum, part)| *sum += part);
        assignment.bound.iter_mut().zip(bound).for_each(|(sum, part)| *sum += part);
    }
    solve_request
        .warm_start
        .inspect(|warm_start| warm_start.note_placement(solve_request.problem, &assignment));
    SolveResult::Placed(assignment)
}

fn counts(component: &Component<'_>, start: Option<&Assignment>) -> Counts {
    let mut counts = Counts::new();
    kept(component, start).for_each(|(_, key)| *counts.entry(key).or_default() += 1);
    counts
}

/// The nodes of an earlier answer whose tenants still fit.
fn kept<'k>(
    component: &'k Component<'_>,
    start: Option<&'k Assignment>,
) -> impl Iterator<Item = (NodeId, (ClassId, Pattern))> + 'k {
    let on_class = |id: ClassId, load: &mut Load<'_>| {
        let class = &component.classes[id];
        let still_fitting = class.nodes.iter().filter_map(|node| {
            let items =
                start?.nodes.get(node)?.0.iter().map(|tenant| component.catalogue.item(tenant));
            let items = items.filter(|item| class.items.binary_search(item).is_ok()).collect_vec();
            let cost = load.cost_of(&items).filter(|_| !items.is_empty())?;
            Some((*node, (id, Pattern { items, cost })))
        });
        still_fitting.collect_vec()
    };
    let classes = if start.is_some() { &component.classes[..] } else { &[] };
    classes::for_each(component.catalogue, classes, on_class).into_iter().flatten()
}

/// Turns counts into nodes: first those that had the pattern in `start`, and then the lowest in
/// rank and number.
fn spread(
    component: &Component<'_>,
    mut counts: Counts,
    start: Option<&Assignment>,
) -> BTreeMap<NodeId, Pattern> {
    let mut nodes = BTreeMap::new();
    for (node, key) in kept(component, start) {
        if let Some(count) = counts.get_mut(&key).filter(|count| **count > 0) {
            *count -= 1;
            nodes.insert(node, key.1);
        }
    }
    for (class, patterns) in &counts.into_iter().chunk_by(|((class, _), _)| *class) {
        let unused =
            component.classes[class].nodes.iter().copied().filter(|node| !nodes.contains_key(node));
        let unused = unused.sorted_by_key(|&node| {
            component.catalogue.problem.cluster.nodes.hardware_index().rank(node)
        });
        nodes.extend(
            unused.zip(
                patterns.flat_map(|((_, pattern), count)| std::iter::repeat_n(pattern, count)),
            ),
        );
    }
    nodes
}
