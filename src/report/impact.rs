//! What a plan costs others. The jobs that it starves are among its warnings too.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{counted, listed, wrapped};
use crate::plan::{Effect, Impact, LostSize, PendingImpact, Plan};

/// The text names this many delayed jobs, and JSON all of them.
const MOST_NAMED: usize = 3;
/// Every carve-out lowers the size of the largest job, which on a large cluster nobody runs.
const MOST_NODES_OF_A_USUAL_JOB: usize = 16;

pub(super) fn json(plan: &Plan) -> Value {
    let Some(Impact { pending, sizes, is_complete }) = &plan.impact else { return Value::Null };
    let job = |one: &PendingImpact| {
        let delay = one.delay.map(|delay| delay.0);
        json!({"job": one.job, "user": one.user, "effect": one.effect, "delay_seconds": delay})
    };
    let pending = pending.iter().map(job).collect_vec();
    json!({"pending": pending, "sizes": sizes, "complete": is_complete})
}

/// One paragraph, or nothing if the plan costs others nothing that is known.
pub(super) fn text(plan: &Plan) -> String {
    sentences(plan).map(|words| wrapped("", &words)).unwrap_or_default()
}

pub(super) fn sentences(plan: &Plan) -> Option<String> {
    let impact = plan.impact.as_ref()?;
    let with = |effect| impact.pending.iter().filter(move |one| one.effect == effect).collect_vec();
    let mut parts = Vec::new();
    let starved = with(Effect::Never).len();
    if starved > 0 {
        parts.push(format!("{} can then never start.", counted(starved, "pending job")));
    }
    let delayed = with(Effect::Delayed);
    if !delayed.is_empty() {
        let delay = |one: &&PendingImpact| match one.delay {
            Some(delay) => format!("{} by about {}", one.job, delay.roughly()),
            None => format!("{} until a node comes back", one.job),
        };
        let others = delayed.len().checked_sub(MOST_NAMED).filter(|&others| others > 0);
        let named = delayed.iter().take(MOST_NAMED).map(delay);
        let list = listed(named.chain(others.map(|others| format!("{others} more by less"))));
        parts.push(format!("It delays {}: {list}.", counted(delayed.len(), "pending job")));
    }
    if !impact.is_complete {
        parts.push("Jobs far back in the queue were not followed.".into());
    }
    let usual = impact.sizes.iter().filter(|size| size.nodes_after < MOST_NODES_OF_A_USUAL_JOB);
    let sizes =
        usual.sorted_by_key(|size| size.nodes_after).take(MOST_NAMED).map(size).join(", or ");
    if !sizes.is_empty() {
        parts.push(format!("Others can no longer run a job of {sizes}."));
    }
    (!parts.is_empty()).then(|| parts.join(" "))
}

fn size(lost: &LostSize) -> String {
    let name = lost.gpu_type.0.as_deref().unwrap_or("GPUs");
    let gpus = format!("{} or more {name}", lost.gpus_per_node);
    match lost.nodes_after {
        0 => format!("{gpus} on one node"),
        nodes => format!("{} nodes with {gpus} each", nodes + 1),
    }
}
