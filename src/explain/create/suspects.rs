//! What people commonly blame for a refusal, where it is not the cause.

use super::case::Case;
use crate::cluster::{Flag, Rule, Warning};
use crate::controller::{Obstacle, Obstacles, ReservationSpec, TrialJob};

pub(super) fn ruled_out(case: &Case<'_>, causes: &[Warning]) -> Vec<Warning> {
    let spec = case.spec;
    let is_cause = |rule: Rule| causes.iter().any(|cause| cause.rule == rule);
    let refused_without = |obstacle: Obstacle| {
        case.controller.considering_only(Obstacles::ALL.without(obstacle)).admit(spec).is_err()
    };
    let mut found = Vec::new();
    let flags = spec.flags.iter().copied().chain([Flag::IgnoreJobs]).collect();
    if case.controller.admit(&ReservationSpec { flags: &flags, ..spec.clone() }).is_err() {
        let effect =
            if spec.has(Flag::IgnoreJobs) { "is set, and does not help" } else { "would not help" };
        let frees_nothing = case.cluster.release.checks_start() && !spec.is_whole();
        let reason =
            if frees_nothing { ": it frees no core, GPU or memory that a job holds" } else { "" };
        found.push(Rule::IgnoreJobs.says(format!("IGNORE_JOBS {effect}{reason}.")));
    }
    if spec.is_whole() || !case.cluster.release.uses_trial_job() {
        return found;
    }
    let restricted = case.pool.iter().any(|&node| case.cluster.nodes[node].restricted.per_gpu > 0);
    if !is_cause(Rule::RestrictedCores) && refused_without(Obstacle::RestrictedCores) {
        let state = if restricted {
            "is set, but it is refused just the same without"
        } else {
            "is not set on these nodes"
        };
        found.push(Rule::RestrictedCores.says(format!("RestrictedCoresPerGPU {state}.")));
    }
    let per_gpu = case
        .controller
        .partition_of(spec)
        .ok()
        .and_then(|partition| TrialJob::new(case.controller, spec, partition).cores_per_gpu());
    if let Some(each) =
        per_gpu.filter(|_| !is_cause(Rule::DefCpuPerGpu) && refused_without(Obstacle::DefCpuPerGpu))
    {
        found.push(
            Rule::DefCpuPerGpu.says(format!(
                "DefCpuPerGPU={each} is set, but it is refused just the same without."
            )),
        );
    }
    if let Some(memory) = case.line.tres.as_ref().and_then(|tres| tres.memory) {
        found.push(
            Rule::MemoryNotHeld.says(format!("mem={memory} has no say in it, whatever its size.")),
        );
    }
    found
}
