//! Two searches that several folders need: bisection and connected components.

use petgraph::unionfind::UnionFind;

/// The largest number in `good..bad` that `holds`, given that `good` does and `bad` does not.
/// Neither end is tried, and smaller numbers are taken to be easier.
pub(crate) fn bisect(
    mut good: usize,
    mut bad: usize,
    mut holds: impl FnMut(usize) -> bool,
) -> usize {
    while good + 1 < bad {
        let middle = good.midpoint(bad);
        if holds(middle) {
            good = middle;
        } else {
            bad = middle;
        }
    }
    good
}

/// The largest of `1..=most` that `holds`, if any does.
pub(crate) fn largest(most: usize, holds: impl FnMut(usize) -> bool) -> Option<usize> {
    Some(bisect(0, most + 1, holds)).filter(|&number| number > 0)
}

/// The largest of `low..=high` that `holds`, given that `low` does. It tries `high` first, since
/// that is usually a bound that is met.
pub(crate) fn last_that(low: usize, high: usize, mut holds: impl FnMut(usize) -> bool) -> usize {
    if low < high && holds(high) { high } else { bisect(low, high, holds) }
}

/// The largest of `low + 1..=high` for which `attempt` gives something, with what it gave.
pub(crate) fn last_result<T>(
    low: usize,
    high: usize,
    mut attempt: impl FnMut(usize) -> Option<T>,
) -> Option<(usize, T)> {
    let mut best = None;
    let number = last_that(low, high, |number| {
        let Some(found) = attempt(number) else { return false };
        best = Some(found);
        true
    });
    Some((number, best?))
}

/// Labels each of the vertices `0..count` with the smallest vertex of its connected component, so
/// that the labels do not depend on the order of the edges.
pub(crate) fn component_labels(
    count: usize,
    edges: impl IntoIterator<Item = (usize, usize)>,
) -> Vec<usize> {
    let mut components = UnionFind::<usize>::new(count);
    for (one, other) in edges {
        components.union(one, other);
    }
    let mut smallest = vec![None; count];
    let roots = components.into_labeling().into_iter().enumerate();
    roots.map(|(vertex, root)| *smallest[root].get_or_insert(vertex)).collect()
}

#[cfg(test)]
mod tests {
    use super::{bisect, component_labels, largest, last_result, last_that};

    #[test]
    fn every_threshold_is_found() {
        for (high, threshold) in itertools::iproduct!(0..20, 0..25) {
            let expected = high.min(threshold);
            assert_eq!(last_that(0, high, |number| number <= threshold), expected);
            assert_eq!(bisect(0, high + 1, |number| number <= threshold), expected);
            assert_eq!(largest(high, |number| number <= threshold).unwrap_or(0), expected);
            let doubled =
                last_result(0, high, |number| (number <= threshold).then_some(2 * number));
            assert_eq!(doubled, (expected > 0).then_some((expected, 2 * expected)));
        }
    }

    #[test]
    fn a_component_is_labelled_with_its_smallest_vertex() {
        assert_eq!(component_labels(6, [(5, 3), (4, 0), (3, 1)]), [0, 1, 2, 1, 0, 1]);
    }
}
