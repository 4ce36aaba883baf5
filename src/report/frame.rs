//! What every result has around its own content.

use itertools::Itertools;
use serde_json::{Value, json};

use super::wrapped;
use crate::cluster::{Cluster, Warning};

const SCHEMA: u32 = 1;

/// A whole JSON result, from its own fields.
pub(super) fn document(cluster: &Cluster, fields: Value) -> String {
    let common = json!({"schema": SCHEMA, "cluster": cluster.name, "release": cluster.release.to_string(), "now": cluster.now()});
    format!("{:#}\n", merged(common, fields))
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
pub(super) fn caveats(_cluster: &Cluster, warnings: &[Warning]) -> String {
    let lines = warnings.iter().map(|warning| wrapped("  - ", &cited(warning))).join("");
    if lines.is_empty() { lines } else { format!("\nWarnings:\n{lines}") }
}
