//! The pattern model, which is the Dantzig-Wolfe reformulation of the compact one, and its solution
//! by branch and price.
//!
//! An *item* is a request with one choice of GPU type and span. A *pattern* is a set of items that
//! fit one node together, such as `{train, serve}`. A *class* is the nodes that take the same
//! patterns at the same costs. A variable counts the nodes of a class that take a pattern, so the
//! program's size depends on how varied the nodes are, and not on their number.
//!
//! [`rows`] has the constraints, [`node`] decides what fits one node, and [`lexicographic`] runs
//! the stages.

mod alone;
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
mod surplus;
mod timeline;
mod warm_start;

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub(crate) use catalogue::Catalogue;
pub(crate) use node::fitter::{Fitter, SocketShare};
pub(crate) use shortage::shortage;
pub(crate) use timeline::precedence;
pub(crate) use warm_start::WarmStart;

use super::{
    Assignment, CoreSockets, Infeasible, SolveMode, SolveRequest, SolveResult, Stage, log,
};
use crate::cluster::{Id, IdSet, NodeId};
use crate::request::Problem;
use crate::wording::counted;
use branch::ComponentLog;
use classes::Pattern;
use component::{ClassId, Component, Counts};
use lexicographic::{FitFailure, LexicographicSearch, Minimum};
use node::load::Load;

/// Every component must fit before any is optimised, since one that does not makes that useless.
pub(super) fn solve(request: &SolveRequest<'_>) -> SolveResult {
    let catalogue = Catalogue {
        deadline: Some(request.deadline),
        ..Catalogue::new(request.problem, request.mode, request.core_sockets)
    };
    let classes = classes::by_capacity(&catalogue, request.cuts);
    if catalogue.is_late() {
        log!(request.log_level, "limit: the time ran out while the classes were being made");
        return SolveResult::Unknown;
    }
    let class_count = classes.len();
    let components = classes::components(&catalogue, classes);
    let count = components.len();
    log!(
        request.log_level,
        "pattern model: {}, node classes: {class_count}, independent components: {count}",
        counted(request.problem.demands.len(), "request"),
    );

    let components = components
        .into_iter()
        .map(|(demands, classes)| Component::new(&catalogue, demands, classes))
        .collect_vec();
    if let Some(demand) = components.iter().find_map(Component::demand_without_nodes) {
        let name = request.problem.demands[demand].name();
        log!(request.log_level, "counting: {name} fits too few nodes even alone");
        let proof = Infeasible { demands: vec![demand], proved_by: Stage::Counting };
        return SolveResult::Infeasible(proof);
    }

    let prices = request.warm_start.map(|warm_start| warm_start.prices(&catalogue));
    let earlier = request.warm_start.and_then(|warm_start| warm_start.placement(&catalogue));
    let request = &SolveRequest { start: request.start.or(earlier.as_ref()), ..*request };
    let fitted = components.into_par_iter().enumerate().map(|(position, component)| {
        let number = (count > 1).then_some(position + 1);
        let log = ComponentLog { level: request.log_level, number };
        if let Some(proof) = proof::by_counting(&component) {
            log.line(format_args!("counting: the requests need more GPUs than are free"));
            return Err(FitFailure::Infeasible(proof, Stage::Counting));
        }
        let kept = kept(&component, request.start);
        let mut start = Counts::new();
        kept.iter().for_each(|(_, key)| *start.entry(key.clone()).or_default() += 1);
        let mut search = LexicographicSearch::new(component, request, start, log);
        search.fit(prices.as_deref(), earlier.is_some()).map(|()| (search, kept))
    });
    let (searches, failures): (Vec<_>, Vec<_>) =
        fitted.collect::<Vec<_>>().into_iter().partition_result();
    if !failures.is_empty() {
        return unplaced(request, &catalogue, failures);
    }

    let assignment = minimise(&catalogue, searches);
    if let Some(warm_start) = request.warm_start {
        warm_start.note_placement(request.problem, &assignment);
    }
    SolveResult::Placed(assignment)
}

/// For each demand, the nodes that the model lets it have if it is alone.
pub(crate) fn fitting_nodes(problem: &Problem<'_>) -> Vec<IdSet<NodeId>> {
    let mut singly = problem.clone();
    for demand in &mut singly.demands {
        (demand.node_count, demand.max_nodes) = (1, None);
    }
    let catalogue = Catalogue::new(&singly, SolveMode::Fit, CoreSockets::AnySocket);
    let mut fitting = vec![IdSet::default(); problem.demands.len()];
    for class in classes::by_capacity(&catalogue, &[]) {
        let nodes = class.nodes.into_iter().collect();
        for demand in class.items.iter().map(|&item| catalogue.items[item].demand).dedup() {
            fitting[demand].add(&nodes);
        }
    }
    fitting
}

/// Of several proofs, the one with the fewest demands is the best start for a conflict search.
fn unplaced(
    request: &SolveRequest<'_>,
    catalogue: &Catalogue<'_>,
    failures: Vec<FitFailure>,
) -> SolveResult {
    let proofs = failures.into_iter().filter_map(|failure| match failure {
        FitFailure::Infeasible(proof, stage) => Some((proof, stage)),
        FitFailure::Unknown => None,
    });
    let Some((proof, proved_by)) = proofs.min_by_key(|(proof, _)| proof.demands.len()) else {
        return SolveResult::Unknown;
    };
    if let Some(warm_start) = request.warm_start.filter(|_| !proof.prices.is_empty()) {
        warm_start.note_prices(catalogue, &proof.prices);
    }
    SolveResult::Infeasible(Infeasible { demands: proof.demands, proved_by })
}

/// Components share no node, so their scores and their bounds add up.
fn minimise(
    catalogue: &Catalogue<'_>,
    searches: Vec<(LexicographicSearch<'_>, Kept)>,
) -> Assignment {
    let minima = searches.into_par_iter().map(|(mut search, kept)| {
        let minimum = search.minimise();
        (spread(&search.component, minimum.best.counts.clone(), kept), minimum)
    });
    let mut total = Assignment {
        nodes: BTreeMap::new(),
        score: vec![0; catalogue.goals.len()],
        bound: vec![0; catalogue.goals.len()],
        found_by: Stage::Greedy,
        bound_by: Stage::Counting,
    };
    for (nodes, Minimum { best, bound, found_by, bound_by }) in minima.collect::<Vec<_>>() {
        for (node, pattern) in nodes {
            let tenants = pattern.items.iter().map(|&item| catalogue.tenant(item)).collect();
            total.nodes.insert(node, (tenants, pattern.cost));
        }
        total.score.iter_mut().zip(best.score).for_each(|(sum, part)| *sum += part);
        total.bound.iter_mut().zip(bound).for_each(|(sum, part)| *sum += part);
        total.found_by = total.found_by.max(found_by);
        total.bound_by = total.bound_by.max(bound_by);
    }
    total
}

/// Nodes, each with its class and its pattern.
type Kept = Vec<(NodeId, (ClassId, Pattern))>;

/// The nodes of an earlier answer whose tenants still fit, or all but one of them.
fn kept(component: &Component<'_>, start: Option<&Assignment>) -> Kept {
    let on_class = |id: ClassId, load: &mut Load<'_>| {
        let class = &component.classes[id];
        let mut costs = FxHashMap::default();
        let still_fitting = class.nodes.iter().filter_map(|node| {
            let items =
                start?.nodes.get(node)?.0.iter().map(|tenant| component.catalogue.item(tenant));
            let items = items.filter(|item| class.items.binary_search(item).is_ok()).collect_vec();
            let mut pattern = |items: Vec<_>| {
                let cost = *costs.entry(items.clone()).or_insert_with(|| load.cost_of(&items));
                Some(Pattern { cost: cost.filter(|_| !items.is_empty())?, items })
            };
            // Where a cut now parts them, the smallest that will do leaves, and the others stay.
            let pattern = pattern(items.clone()).or_else(|| {
                let size = |&item: &usize| {
                    let item = &component.catalogue.items[item];
                    (item.gpus, item.cores)
                };
                let without = |gone| items.iter().copied().filter(|&item| item != gone).collect();
                items.iter().copied().sorted_by_key(size).map(without).find_map(&mut pattern)
            })?;
            Some((*node, (id, pattern)))
        });
        still_fitting.collect_vec()
    };
    let classes = if start.is_some() { &component.classes[..] } else { &[] };
    classes::for_each(component.catalogue, classes, on_class).into_iter().flatten().collect()
}

/// Turns counts into nodes: first those that were `kept` with the pattern, and then the lowest in
/// rank and number.
fn spread(component: &Component<'_>, mut counts: Counts, kept: Kept) -> BTreeMap<NodeId, Pattern> {
    // Classes may have been merged since.
    let mut class_of = vec![0; component.catalogue.problem.cluster.nodes.len()];
    for (id, class) in component.classes.iter().enumerate() {
        class.nodes.iter().for_each(|node| class_of[node.index()] = id);
    }
    let mut nodes = BTreeMap::new();
    for (node, (_, pattern)) in kept {
        let key = (class_of[node.index()], pattern);
        if let Some(count) = counts.get_mut(&key).filter(|count| **count > 0) {
            *count -= 1;
            nodes.insert(node, key.1);
        }
    }
    let hardware = component.catalogue.problem.cluster.nodes.hardware_index();
    for (class, counted) in &counts.into_iter().chunk_by(|((class, _), _)| *class) {
        let all = component.classes[class].nodes.iter().copied();
        let unused = all.filter(|node| !nodes.contains_key(node));
        let unused = unused.sorted_by_key(|&node| hardware.rank(node));
        let patterns =
            counted.flat_map(|((_, pattern), count)| std::iter::repeat_n(pattern, count));
        nodes.extend(unused.zip(patterns));
    }
    nodes
}
