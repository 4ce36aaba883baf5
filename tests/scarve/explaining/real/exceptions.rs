//! The known kinds of case in which an explanation may differ from a real controller.
//!
//! Which jobs run on a random cluster can vary, so these are kinds and not single cases. Any other
//! difference fails the test.

use serde_json::Value;

use super::super::comparison::Difference;
use crate::support::{explain_json, items};

/// Returns the name of the exception that allows this difference in a reservation or an update.
pub fn for_reservation(difference: Difference, said: &Value) -> Option<&'static str> {
    if mentions(said, "the verdict depends on") {
        // Slurm does not show the ids that decide the case, and the explanation says so.
        Some("hidden-ids")
    } else if difference == Difference::Holds && mentions(said, "can hold more cores and nodes") {
        // Without `Nodes=`, old releases can take more than is asked for, which scarve warns of.
        Some("more-than-asked")
    } else if difference == Difference::Holds && said["holds"]["ids"] == "estimated" {
        // The pick depends on something that the state lacks, so the ids are called an estimate.
        Some("estimated-ids")
    } else {
        None
    }
}

/// Returns the name of the exception that allows this difference in a job.
pub fn for_job(difference: Difference, fate: &str, said: &Value) -> Option<&'static str> {
    // `docs/explain.md` lists these two layouts among what is not modelled.
    if difference == Difference::Unknown && mentions(said, "under CR_ONE_TASK_PER_CORE") {
        Some("binding-with-one-task-per-core")
    } else if difference == Difference::Unknown && mentions(said, "CR_Socket charges memory") {
        Some("tasks-over-unpaid-sockets")
    } else if difference == Difference::ErrorText
        && fate == "PENDING Resources"
        && said["error"] == "ReqNodeNotAvail"
    {
        // Both leave the job pending behind a reservation, and differ only in the queue's reason.
        Some("pending-reason")
    } else {
        None
    }
}

/// Returns the name of the exception that allows Slurm to reject a job which scarve accepts, be it
/// a random one or a fix.
pub fn for_rejected_job(state: &str, line: &str, fate: &str) -> Option<&'static str> {
    // Slurm can miss the spread of a total of GPUs over the nodes, as `docs/explain.md` says.
    let needs_several_nodes =
        || explain_json(state, &format!("{line} -N1"))["verdict"] == "refused";
    let misses_spread = line.contains(" --gpus=")
        && fate.contains("configuration is not available")
        && needs_several_nodes();
    misses_spread.then_some("gpu-total-over-nodes")
}

/// Whether a cause or a warning has these words.
fn mentions(said: &Value, words: &str) -> bool {
    let mut statements = items(&said["causes"]).iter().chain(items(&said["warnings"]));
    statements.any(|statement| statement["message"].as_str().unwrap().contains(words))
}
