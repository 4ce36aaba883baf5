//! What every result has around its own content.

mod folding;
mod times;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::{listed, wrapped};
use crate::cluster::{Cluster, GapStatus, StateGap, Topic, Warning};

pub(super) use folding::merged_warnings;
pub(super) use times::{legend, with_times};

/// How much of a result its text has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    /// What a person needs first, and a line that says what else there is.
    Folded,
    Full,
}

impl Detail {
    pub fn of_flag(full: bool) -> Self {
        if full { Self::Full } else { Self::Folded }
    }

    /// How many of `all` things are shown, where a folded text has room for `most`.
    pub fn of(self, all: usize, most: usize) -> usize {
        if self == Self::Full { all } else { all.min(most) }
    }
}

/// The line that says what a folded text leaves out, if anything.
pub(super) fn unfolding(folded: impl IntoIterator<Item = String>) -> String {
    match listed(folded) {
        none if none.is_empty() => none,
        folded => wrapped("", &format!("--full adds {folded}.")),
    }
}

pub(super) const SCHEMA: u32 = 1;

/// A whole JSON result, from its own fields.
pub(super) fn document(cluster: &Cluster, fields: Value) -> String {
    pretty(&framed(cluster, fields))
}

/// A whole JSON result, with `list` in the place of the field `key`. The list is written directly,
/// because turning tens of thousands of entries into a [`Value`] first is slow.
pub(super) fn document_with(
    cluster: &Cluster,
    fields: Value,
    key: &str,
    list: &impl Serialize,
) -> String {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Field<'f, List> {
        Plain(&'f Value),
        Long(&'f List),
    }
    let result = framed(cluster, fields);
    let fields = result.as_object().into_iter().flatten();
    let fields = fields.map(|(name, value)| {
        (name, if name == key { Field::Long(list) } else { Field::Plain(value) })
    });
    pretty(&fields.collect::<IndexMap<_, _>>())
}

fn pretty(result: &impl Serialize) -> String {
    serde_json::to_string_pretty(result).expect("every key is a string") + "\n"
}

fn framed(cluster: &Cluster, fields: Value) -> Value {
    let common = json!({
        "schema": SCHEMA,
        "cluster": cluster.name,
        "release": cluster.release.to_string(),
        "now": cluster.now(),
    });
    let mut result = merged(common, fields);
    if let Some(warnings) = result.get_mut("warnings").and_then(Value::as_array_mut) {
        warnings.extend(
            cluster.gaps.iter().map(|gap| json!({"rule": gap.topic, "message": gap.to_string()})),
        );
    }
    // A result warns of assumed sockets only where it relies on them, but lists them all here.
    let affinity =
        cluster.assumed_affinity(cluster.nodes.ids()).map(|Warning { message, .. }| StateGap {
            topic: Topic::AffinityAssumed,
            status: GapStatus::Assumed,
            message,
            command: Some("slurmd -G"),
        });
    result["assumptions"] = json!(cluster.gaps.iter().chain(&affinity).collect_vec());
    result
}

pub(super) fn merged(mut base: Value, more: Value) -> Value {
    if let (Some(base), Value::Object(more)) = (base.as_object_mut(), more) {
        base.extend(more);
    }
    base
}

pub(super) fn cited(warning: &Warning) -> String {
    format!("{} [{}]", warning.message, warning.rule.id())
}

/// What a result in text has to say besides its answer.
pub(super) fn caveats(cluster: &Cluster, warnings: &[Warning]) -> String {
    caveats_in(Detail::Folded, cluster, warnings)
}

pub(super) fn caveats_in(detail: Detail, cluster: &Cluster, warnings: &[Warning]) -> String {
    section("Warnings", merged_warnings(warnings, detail).into_iter())
        + &section("Assumed or missing", cluster.gaps.iter().map(StateGap::cited))
}

/// A list under a title, or nothing if the list is empty.
pub(super) fn section(title: &str, items: impl Iterator<Item = String>) -> String {
    let list = items.map(|item| wrapped("  - ", &item)).join("");
    if list.is_empty() { list } else { format!("\n{title}:\n{list}") }
}
