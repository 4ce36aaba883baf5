//! What a plan alters, and remedies, as text.

use itertools::Itertools;

use super::{lines, listed, wrapped};
use crate::command::Remedy;
use crate::plan::existing::Difference;
use crate::plan::{Alteration, Means, Outcome, Plan};

/// So many names are given in a line of the summary.
const MOST_NAMED: usize = 12;

/// The reservations that are new, and those that need no command.
pub(super) fn created_and_kept(plan: &Plan) -> [Vec<&str>; 2] {
    let Outcome::Placed(placed) = &plan.outcome else { return Default::default() };
    let on_nodes = placed.placements.iter().map(|made| (made.request.as_str(), made.existing));
    let licenses = placed.license_holds.iter().map(|hold| (hold.name.as_str(), hold.existing));
    let all = on_nodes.dedup_by(|one, other| one.0 == other.0).chain(licenses);
    let untouched = all.filter(|(name, _)| plan.changes.iter().all(|change| change.name != *name));
    let (kept, created): (Vec<_>, Vec<_>) = untouched.partition(|(_, exists)| *exists);
    [created, kept].map(|all| all.into_iter().map(|(name, _)| name).collect())
}

/// The diff of a plan: one line each for what is created, changed, deleted, kept and ended. A plan
/// that only creates and keeps has none.
pub(super) fn summary(plan: &Plan) -> String {
    if plan.changes.is_empty() && plan.ended.is_empty() {
        return String::new();
    }
    let [created, kept] = created_and_kept(plan);
    let (deleted, changed): (Vec<_>, Vec<_>) =
        plan.changes.iter().partition(|change| change.means == Means::Delete);
    let [deleted, changed] =
        [deleted, changed].map(|all| all.into_iter().map(|change| change.name.as_str()).collect());
    let ended = plan.ended.iter().map(String::as_str).collect();
    let groups = [
        ("+ create", created),
        ("~ change", changed),
        ("- delete", deleted),
        ("  keep", kept),
        ("  ended", ended),
    ];
    let line = |(label, names): (&str, Vec<&str>)| {
        let rest = (names.len() > MOST_NAMED).then(|| format!("{} more", names.len() - MOST_NAMED));
        wrapped(
            &format!("  {label:9} "),
            &listed(names.into_iter().take(MOST_NAMED).chain(rest.as_deref())),
        )
    };
    groups.into_iter().filter(|(_, names)| !names.is_empty()).map(line).collect()
}

pub(super) fn heading(change: &Alteration) -> String {
    let verb = match change.means {
        Means::Update => "is updated in place",
        Means::Replace => "is replaced",
        Means::Delete => "is deleted",
    };
    format!("{} {verb}", change.name)
}

/// A diff for each reservation, from what it has to what its request asks for. Deletions for one
/// reason share theirs.
pub(super) fn text(plan: &Plan) -> String {
    let is_alike = |one: &Alteration, other: &Alteration| {
        (one.means, other.means) == (Means::Delete, Means::Delete) && one.notes == other.notes
    };
    let one = |alike: &[Alteration]| {
        let change = &alike[0];
        let heading = match change.means {
            Means::Replace => {
                format!("{}, since no update can do this [no-resize]:", heading(change))
            }
            _ if alike.len() > 1 => {
                format!(
                    "{} and {} more are deleted, each for this reason:",
                    change.name,
                    alike.len() - 1
                )
            }
            _ => format!("{}:", heading(change)),
        };
        let diff = |Difference { key, wanted, found }: &Difference| {
            wrapped("  - ", &format!("{key}: {found}"))
                + &wrapped("  + ", &format!("{key}: {wanted}"))
        };
        let notes = if change.notes.is_empty() {
            String::new()
        } else {
            wrapped("  ", &change.notes.join(" "))
        };
        format!(
            "\n{}{}{notes}",
            wrapped("", &heading),
            change.differences.iter().map(diff).join("")
        )
    };
    let notes = plan.notes.iter().map(|note| format!("\n{}", wrapped("", note)));
    plan.changes.chunk_by(is_alike).map(one).chain(notes).collect()
}

pub(super) fn protections(offers: &[Remedy]) -> String {
    if offers.is_empty() {
        return String::new();
    }
    format!(
        "\nTo protect the memory too, do one of these afterwards [memory-protection]:\n{}",
        remedies(offers)
    )
}

/// Numbers the remedies, and leaves each command and conf line whole so that it can be copied.
pub(super) fn remedies(remedies: &[Remedy]) -> String {
    let one = |(remedy, number): (&Remedy, usize)| {
        wrapped(&format!("  {number}. "), &remedy.summary)
            + &lines("       ", &remedy.commands)
            + &consequences(remedy, "     ")
    };
    remedies.iter().zip(1..).map(one).join("")
}

/// What a remedy needs in slurm.conf, and its side effects.
pub(super) fn consequences(remedy: &Remedy, indent: &str) -> String {
    let mut text = String::new();
    if !remedy.slurm_conf.is_empty() {
        text += &format!(
            "{indent}In slurm.conf:\n{}",
            lines(&format!("{indent}  "), &remedy.slurm_conf)
        );
    }
    if !remedy.side_effects.is_empty() {
        text += &wrapped(indent, &format!("Side effects: {}", remedy.side_effects.join(" ")));
    }
    text
}
