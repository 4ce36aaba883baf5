//! Bits of English that causes and reports share.

use itertools::Itertools;

/// Comparing two words takes quadratic time, so nothing is suggested for one of this many bytes.
pub(crate) const TOO_LONG_TO_COMPARE: usize = 100;

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn listed<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut words = items.into_iter().map(|item| item.to_string()).collect_vec();
    match words.pop() {
        Some(last) if !words.is_empty() => format!("{} and {last}", words.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// As [`listed`], but a long list ends in `and 12 more`.
pub(crate) fn abridged<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_NAMED: usize = 6;
    let mut words = items.into_iter().map(|item| item.to_string()).collect_vec();
    if words.len() > MAX_NAMED + 1 {
        let rest = words.split_off(MAX_NAMED).len();
        words.push(format!("{rest} more"));
    }
    listed(words)
}

/// `1,213`.
pub(crate) fn grouped(number: impl std::fmt::Display) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    groups.map(String::from_utf8_lossy).join(",")
}

/// `1 core`, `2 cores`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `6 matlab licences and 1 ansys licence`.
pub(crate) fn licenses_in_words<'l>(
    licenses: impl IntoIterator<Item = (&'l String, &'l u64)>,
) -> String {
    let each = licenses.into_iter();
    listed(each.map(|(name, &count)| counted(count as usize, &format!("{name} licence"))))
}

/// The one of `known` that `given` is a slip of the keyboard for, where most other words would be
/// right too.
pub(crate) fn near_miss<'a>(
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let distances = known
        .into_iter()
        .filter(|_| given.len() < TOO_LONG_TO_COMPARE)
        .map(|name| (distance(given, name), name));
    distances
        .min_by_key(|(distance, _)| *distance)
        .filter(|(distance, _)| *distance <= 1 + usize::from(given.len() > 6))
        .map(|(_, name)| name)
}

pub(crate) fn distance(given: &str, name: &str) -> usize {
    strsim::damerau_levenshtein(&given.to_lowercase(), &name.to_lowercase())
}
