//! Sorts out which of many possible obstacles are to blame.

/// Returns disjoint sets of obstacles, each of which is enough for a refusal and holds none that it
/// can spare. With all of them out of the way there is no refusal. The empty set means that it is
/// refused whatever is overlooked.
pub(super) fn causes<T: Copy + PartialEq>(
    all: &[T],
    refused_with: impl Fn(&[T]) -> bool,
) -> Vec<Vec<T>> {
    if refused_with(&[]) {
        return vec![Vec::new()];
    }
    let (alone, mut rest): (Vec<T>, Vec<T>) =
        all.iter().partition(|&&obstacle| refused_with(&[obstacle]));
    let mut found: Vec<Vec<T>> = alone.into_iter().map(|obstacle| vec![obstacle]).collect();
    while refused_with(&rest) {
        // This is a deletion filter: an obstacle stays only if the refusal goes away without it.
        let mut needed = rest.clone();
        for obstacle in rest.iter().rev() {
            let fewer: Vec<T> = needed.iter().copied().filter(|other| other != obstacle).collect();
            if refused_with(&fewer) {
                needed = fewer;
            }
        }
        rest.retain(|obstacle| !needed.contains(obstacle));
        found.push(needed);
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn single_and_joint_causes_are_told_from_bystanders() {
        let refused =
            |with: &[char]| with.contains(&'d') || (with.contains(&'a') && with.contains(&'c'));
        assert_eq!(super::causes(&['a', 'b', 'c', 'd'], refused), [vec!['d'], vec!['a', 'c']]);
        assert_eq!(super::causes(&['a'], |_| true), [vec![]]);
        assert!(super::causes(&['a'], |_| false).is_empty());
    }
}
