//! Warnings that say the same of several requests or nodes, as one.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Detail, cited};
use crate::cluster::Warning;
use crate::wording::{counted, listed};

/// Up to this long together, the subjects of a warning keep their nodes.
const LONGEST_SUBJECTS: usize = 70;
/// More names than this are only counted, since they would fill the screen.
const MAX_NAMED: usize = 40;

/// A warning about something begins `train on gpu[01-04]: `.
fn subject_and_fact(warning: &Warning) -> (Option<&str>, &str) {
    match warning.message.split_once(": ") {
        Some((subject, fact)) if !subject.contains(". ") => (Some(subject), fact),
        _ => (None, &warning.message),
    }
}

/// The words of a fact, without its amounts and times.
fn without_figures(fact: &str) -> String {
    let is_figure = |word: &&str| {
        word.trim_start_matches('(').starts_with(|first: char| first.is_ascii_digit())
    };
    fact.split(' ').filter(|word| !is_figure(word)).map(|word| word.trim_end_matches('s')).join(" ")
}

/// Each is cited with its rule. Folded, warnings that differ only in their figures are one too.
pub(in crate::report) fn merged_warnings(warnings: &[Warning], detail: Detail) -> Vec<String> {
    let mut groups = IndexMap::<_, Vec<&Warning>>::new();
    for warning in warnings.iter().unique() {
        let likeness = match subject_and_fact(warning) {
            (Some(_), fact) if detail == Detail::Folded => without_figures(fact),
            (_, fact) => fact.to_owned(),
        };
        let has_subject = subject_and_fact(warning).0.is_some();
        groups.entry((warning.rule, has_subject, likeness)).or_default().push(warning);
    }
    groups.into_values().map(|alike| as_one(&alike, detail)).collect()
}

fn as_one(alike: &[&Warning], detail: Detail) -> String {
    let (Some(first), fact) = subject_and_fact(alike[0]) else { return cited(alike[0]) };
    let subjects = alike.iter().filter_map(|warning| subject_and_fact(warning).0).collect_vec();
    let name = |subject: &'_ str| subject.split(" on ").next().unwrap_or(subject).to_owned();
    let mut all = listed(&subjects);
    if detail == Detail::Folded && all.len() > LONGEST_SUBJECTS {
        let mut names = subjects.iter().map(|subject| name(subject)).unique().collect_vec();
        if names.len() > MAX_NAMED {
            let rest = names.split_off(MAX_NAMED).len();
            names.push(counted(rest, "other"));
        }
        all = listed(names);
    }
    let differ = alike.iter().any(|warning| subject_and_fact(warning).1 != fact);
    let whose =
        if differ { format!(" The figures are for {}.", name(first)) } else { String::new() };
    cited(&alike[0].rule.says(format!("{all}: {fact}{whose}")))
}
