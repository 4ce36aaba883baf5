//! The pattern model. A pattern is a set of requests that fit one node together, and a variable counts the nodes of
//! a class that take it, so the program's size depends on how varied the nodes are, and not on their number.

mod catalogue;
mod classes;
mod closing;
mod component;
mod fitter;
mod greedy;
mod load;
mod master;
mod packing;
mod pricing;
mod room;
mod rows;
mod run;
mod search;
mod survey;
mod timeline;

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

pub(crate) use catalogue::Catalogue;
pub(crate) use fitter::{Fitter, SocketShare};
pub(crate) use timeline::precedence;

use super::{Assignment, Question, Solved};
use crate::cluster::NodeId;
use classes::Pattern;
use component::{ClassId, Component, Counts};
use search::{Failure, Search};

pub(super) fn solve(question: &Question<'_>) -> Solved {
    let catalogue = Catalogue::new(question.problem, question.aim, question.reach);
    let components = classes::components(&catalogue, classes::by_room(&catalogue, question.cuts));
    let fitted = components.into_par_iter().map(|(demands, classes)| {
        let component = Component::new(&catalogue, demands, classes);
        let mut start = Counts::new();
        kept(&component, question.start).for_each(|(_, key)| *start.entry(key).or_default() += 1);
        let mut search = Search::new(component, question, start);
        search.fit().map(|()| search)
    });
    let (searches, failures): (Vec<_>, Vec<_>) = fitted.collect::<Vec<_>>().into_iter().partition_result();
    if !failures.is_empty() {
        let proofs = failures.into_iter().filter_map(|failure| match failure {
            Failure::Infeasible(demands) => Some(demands),
            Failure::Unknown => None,
        });
        return proofs.min_by_key(Vec::len).map_or(Solved::Unknown, Solved::Infeasible);
    }
    let minimised = searches.into_par_iter().map(|mut search| {
        let (best, bound) = search.minimise();
        (spread(&search.component, best.counts, question.start), best.score, bound)
    });
    let zero = vec![0; catalogue.goals.len()];
    let mut assignment = Assignment { nodes: BTreeMap::new(), score: zero.clone(), bound: zero };
    for (nodes, score, bound) in minimised.collect::<Vec<_>>() {
        let tenants = |pattern: &Pattern| pattern.items.iter().map(|&item| catalogue.tenant(item)).collect();
        assignment.nodes.extend(nodes.iter().map(|(node, pattern)| (*node, (tenants(pattern), pattern.cost))));
        assignment.score.iter_mut().zip(score).for_each(|(sum, part)| *sum += part);
        assignment.bound.iter_mut().zip(bound).for_each(|(sum, part)| *sum += part);
    }
    Solved::Placed(assignment)
}

/// The nodes of an earlier answer whose tenants still fit.
fn kept<'k>(
    component: &'k Component<'_>,
    start: Option<&'k Assignment>,
) -> impl Iterator<Item = (NodeId, (ClassId, Pattern))> + 'k {
    let nodes =
        component.classes.iter().enumerate().flat_map(|(id, class)| class.nodes.iter().map(move |&node| (id, node)));
    nodes.filter_map(move |(class, node)| {
        let items = start?.nodes.get(&node)?.0.iter().map(|tenant| component.catalogue.item(tenant));
        let items = items.filter(|item| component.classes[class].items.binary_search(item).is_ok()).collect_vec();
        Some((node, (class, component.pattern(class, items).filter(|pattern| !pattern.items.is_empty())?)))
    })
}

/// Turns counts into nodes: first those that had the pattern in `start`, and then the lowest.
fn spread(component: &Component<'_>, mut counts: Counts, start: Option<&Assignment>) -> BTreeMap<NodeId, Pattern> {
    let mut nodes = BTreeMap::new();
    for (node, key) in kept(component, start) {
        if let Some(count) = counts.get_mut(&key).filter(|count| **count > 0) {
            *count -= 1;
            nodes.insert(node, key.1);
        }
    }
    for (class, patterns) in &counts.into_iter().chunk_by(|((class, _), _)| *class) {
        let unused =
            component.classes[class].nodes.iter().copied().filter(|node| !nodes.contains_key(node)).collect_vec();
        nodes.extend(
            unused.into_iter().zip(patterns.flat_map(|((_, pattern), count)| std::iter::repeat_n(pattern, count))),
        );
    }
    nodes
}
