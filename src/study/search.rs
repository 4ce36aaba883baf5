//! The largest number that works.

/// The largest of `low + 1..=high` for which `attempt` gives something, with what it gave. Smaller
/// numbers are taken to be easier. `high` is tried first, since it is usually a bound that is met.
pub(super) fn largest<T>(
    mut low: usize,
    mut high: usize,
    mut attempt: impl FnMut(usize) -> Option<T>,
) -> Option<(usize, T)> {
    let mut best = None;
    let mut next = high;
    while low < high {
        match attempt(next) {
            Some(found) => (low, best) = (next, Some((next, found))),
            None => high = next - 1,
        }
        next = (low + high).div_ceil(2);
    }
    best
}

/// The largest of `low..=high` that `holds`, given that `low` does.
pub(super) fn last_that(low: usize, high: usize, mut holds: impl FnMut(usize) -> bool) -> usize {
    largest(low, high, |number| holds(number).then_some(())).map_or(low, |(number, ())| number)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_threshold_is_found() {
        for (high, threshold) in itertools::iproduct!(0..20, 0..25) {
            assert_eq!(
                super::last_that(0, high, |number| number <= threshold),
                high.min(threshold)
            );
        }
    }
}
