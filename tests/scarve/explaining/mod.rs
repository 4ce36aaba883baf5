//! `scarve explain`.

mod acceptances;
mod access;
mod comparison;
mod extensions;
mod jobs;
mod real;
mod recorded;
mod refusals;
mod resources;
mod stacked;
mod times;
mod typing;
mod updates;

use serde_json::Value;

use crate::support::{explain_json, items, strings};
use crate::transcript::Transcript;

/// `keys` may override any of those given here, since the last one counts.
fn create(cluster: &Transcript, keys: &str) -> Value {
    let nodes = if keys.contains("NodeCnt=") { "" } else { "Nodes=n1" };
    let line = format!(
        "scontrol create reservation ReservationName=r Users=u {nodes} StartTime=now \
         Duration=30-0 {keys}"
    );
    explain_json(&cluster.text(), &line)
}

/// The rule ids in one of the result's lists.
fn cited<'a>(said: &'a Value, list: &str) -> Vec<&'a str> {
    items(&said[list]).iter().map(|item| item["rule"].as_str().unwrap()).collect()
}

fn message<'a>(said: &'a Value, list: &str, rule: &str) -> &'a str {
    let found = items(&said[list]).iter().find(|item| item["rule"] == rule);
    found.unwrap_or_else(|| panic!("no {rule} in {list}: {said:#}"))["message"].as_str().unwrap()
}

/// The commands of each fix, as one text.
fn fixes(said: &Value) -> Vec<String> {
    items(&said["fixes"]).iter().map(|fix| strings(&fix["commands"]).join("\n")).collect()
}

fn with_partition(partition: &'static str) -> Transcript {
    Transcript::default().with(|cluster| cluster.partition = partition)
}
