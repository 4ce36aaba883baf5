//! Nodes that no optimal plan needs, because enough others take the same patterns and more, at the
//! same costs.

use std::cmp::Reverse;

use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;

use super::capacity::NodeCapacity;

impl NodeCapacity {
    /// Everything that decides what a pattern costs on it, and what its stocks mean.
    fn costs(&self) -> impl std::hash::Hash + Eq {
        let layout = (&self.hardware, &self.limit_table, self.unreserved());
        (layout, self.untouched, self.opening_costs, &self.spare, self.rank)
    }

    fn has_all_of(&self, other: &Self) -> bool {
        izip!(&self.stocks, &other.stocks).all(|(own, other)| own >= other)
            && izip!(&self.budgets, &other.budgets).all(|(own, other)| own >= other)
            && izip!(&self.availabilities, &other.availabilities).all(|(own, other)| own >= other)
    }
}

/// For each class, whether a plan on at most `most_nodes` nodes may need it. A class is its
/// capacity, whatever else tells it from others, and its number of nodes. Such a plan leaves one of
/// any `most_nodes` better nodes free, to which a pattern could move.
pub(in crate::solver::patterns) fn needed<'c, Rest: std::hash::Hash + Eq>(
    classes: impl Iterator<Item = (&'c NodeCapacity, Rest, usize)>,
    most_nodes: usize,
) -> Vec<bool> {
    let classes = classes.collect_vec();
    let mut is_needed = vec![true; classes.len()];
    let mut kept = FxHashMap::<_, Vec<(&NodeCapacity, usize)>>::default();
    let plain = classes
        .iter()
        .enumerate()
        .filter(|(_, (capacity, ..))| capacity.regular && capacity.hidden_claims.is_empty());
    let roomiest_first = plain.sorted_by_cached_key(|(_, (capacity, ..))| {
        Reverse((capacity.stocks.iter().sum::<i32>(), &capacity.budgets))
    });
    for (position, (capacity, rest, nodes)) in roomiest_first {
        let alike = kept.entry((capacity.costs(), rest)).or_default();
        let better = alike.iter().filter(|(other, _)| other.has_all_of(capacity));
        is_needed[position] = better.map(|(_, nodes)| nodes).sum::<usize>() < most_nodes;
        alike.extend(is_needed[position].then_some((*capacity, *nodes)));
    }
    is_needed
}
