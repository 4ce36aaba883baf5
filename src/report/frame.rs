//! What every result has around its own content.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::wrapped;
use crate::cluster::{Cluster, GapStatus, StateGap, Topic, Warning};

pub(super) const SCHEMA: u32 = 1;

/// A whole JSON result, from its own fields.
pub(super) fn document(cluster: &Cluster, fields: Value) -> String {
    pretty(&framed(cluster, fields))
}

/// The same, with `list` in the place of the field `key`. As a [`Value`], tens of thousands of
/// entries take long.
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
    // Results warn of assumed sockets only where they rely on them.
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
    let list = |title: &str, items: Vec<String>| match items.is_empty() {
        true => String::new(),
        false => format!("\n{title}:\n{}", items.iter().map(|item| wrapped("  - ", item)).join("")),
    };
    list("Warnings", warnings.iter().map(cited).collect())
        + &list("Assumed or missing", cluster.gaps.iter().map(StateGap::cited).collect())
}
