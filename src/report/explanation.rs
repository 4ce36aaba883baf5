//! What Slurm does with one command, for a terminal and for programs.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::frame::{Detail, caveats_in, cited, document, section, with_times};
use super::{counted, lines, precision, printable, wrapped};
use crate::cluster::{Cluster, Holding, NodeId, Recurrence};
use crate::command::Remedy;
use crate::explain::{Explanation, Extended, Holds, Kind, SlurmVerdict, Subject};

/// Only so many nodes get a line each, so that the answer stays short on a large cluster.
const MOST_NODES: usize = 12;

pub(crate) fn text(detail: Detail, cluster: &Cluster, explanation: &Explanation) -> String {
    let mut text = heading(explanation);
    text.extend(explanation.holds.as_ref().map(|holds| held(detail, cluster, holds)));
    text.extend(explanation.extension.as_ref().map(|extended| extension(cluster, extended)));
    text += &section("Why", explanation.causes.iter().map(cited));
    text += &section("Ruled out", explanation.ruled_out.iter().map(cited));
    text += &with_times(&cluster.clock, &fixes(explanation));
    text += &caveats_in(detail, cluster, &explanation.warnings);
    let flags = explanation.debug_flags().iter().map(|flag| format!("+{flag}")).join(" ");
    if !flags.is_empty() {
        text += "\nTo see this in slurmctld's log, try it again after:\n";
        text += &format!("  scontrol setdebugflags {flags}\n");
    }
    text
}

fn fixes(explanation: &Explanation) -> String {
    let title = match (explanation.fixes.len(), explanation.verdict) {
        (0, _) => return String::new(),
        (_, SlurmVerdict::Accepted) => "Better",
        (1, _) => "This works",
        _ => "Any one of these works",
    };
    let mut text = format!("\n{title}:\n");
    for (fix, number) in explanation.fixes.iter().zip(1..) {
        text += &wrapped(&format!("  {number}. "), &fix.summary);
        text += &lines("     ", &fix.commands);
    }
    text
}

pub(crate) fn script(cluster: &Cluster, explanation: &Explanation, number: usize) -> String {
    let remedies = explanation
        .fixes
        .iter()
        .map(|fix| Remedy::new(&fix.summary, fix.commands.clone()))
        .collect_vec();
    let fixes = remedies.iter().map(|remedy| ("", remedy)).collect_vec();
    super::script::fix(
        cluster,
        &heading(explanation),
        &fixes,
        number,
        explanation.verdict == SlurmVerdict::Accepted,
    )
}

fn heading(explanation: &Explanation) -> String {
    let error = explanation.error.as_deref().unwrap_or_default();
    let verdict = match (explanation.verdict, explanation.subject) {
        (SlurmVerdict::Unknown, _) => {
            "Unknown: scarve cannot tell what Slurm does with this.".to_owned()
        }
        (SlurmVerdict::Refused, _) if explanation.queued => {
            format!("Never starts: Slurm takes the job and leaves it pending ({error}).")
        }
        (SlurmVerdict::Refused, _) => format!("Refused: {error}"),
        (SlurmVerdict::Accepted, Subject::Job) if explanation.holds.is_some() => {
            "The job is running.".to_owned()
        }
        (SlurmVerdict::Accepted, Subject::Job) => {
            let reason = explanation
                .pending_reason
                .as_ref()
                .map(|reason| format!(", which gives the reason {reason}"));
            format!("The job can run here. When is up to the queue{}.", reason.unwrap_or_default())
        }
        (SlurmVerdict::Accepted, _) if explanation.warnings.is_empty() => "Accepted.".to_owned(),
        (SlurmVerdict::Accepted, _) => {
            format!("Accepted, with {}.", counted(explanation.warnings.len(), "warning"))
        }
    };
    let kind = explanation.kind.map_or("", |kind| match kind {
        Kind::Never => "This is never: no waiting helps.\n",
        Kind::NotNow => "This is not now: on the empty cluster, it would fit.\n",
        Kind::Spelling => "This is only the spelling: it can be had by asking differently.\n",
    });
    format!("{}\n{kind}", printable(&verdict))
}

fn held(detail: Detail, cluster: &Cluster, holds: &Holds) -> String {
    let when = cluster.clock.say_schedule(&holds.schedule);
    let nodes = cluster.nodes.hostlist(holds.nodes.keys().copied());
    let (cores, gpus) = totals(holds);
    let amounts = format!("{} and {}", counted(gpus, "GPU"), counted(cores, "core"));
    if holds.nodes.is_empty() {
        return wrapped("", &format!("It holds no node, {when}."));
    } else if holds.whole_nodes {
        return wrapped("", &format!("It holds all of {nodes} ({amounts}), {when}."));
    }
    let on_node = |(&node, holding): (&NodeId, &Holding)| {
        let gpus = if holding.gpus.is_empty() {
            String::new()
        } else {
            format!(", GPUs {}", holding.gpus)
        };
        wrapped("  ", &format!("{}: cores {}{gpus}", cluster.nodes[node].name, holding.cores))
    };
    let estimated = if holds.exact { "" } else { " The ids are an estimate." };
    let mut text = wrapped("", &format!("It holds {amounts} on {nodes}, {when}.{estimated}"));
    let shown = detail.of(holds.nodes.len(), MOST_NODES);
    text.extend(holds.nodes.iter().take(shown).map(on_node));
    if shown < holds.nodes.len() {
        text += &format!("  and {} more, which --full adds\n", holds.nodes.len() - shown);
    }
    text
}

fn extension(cluster: &Cluster, extended: &Extended) -> String {
    let clock = &cluster.clock;
    let longest = match extended.harmless {
        None => "No reservation is in its way, however long it runs.".to_owned(),
        Some((end, _)) if end <= clock.now => {
            "It is in a reservation's way already, so no extension is harmless.".to_owned()
        }
        Some((end, limit)) => {
            format!("The longest harmless limit is {limit}, to {}.", clock.say(end))
        }
    };
    wrapped("", &format!("The job then ends {}. {longest}", clock.say(extended.end)))
}

/// The numbers of cores and of GPUs on all nodes together.
fn totals(holds: &Holds) -> (usize, usize) {
    holds.nodes.values().fold((0, 0), |(cores, gpus), holding| {
        (cores + holding.cores.len(), gpus + holding.gpus.len())
    })
}

pub(crate) fn json(cluster: &Cluster, explanation: &Explanation) -> String {
    let holds = explanation.holds.as_ref().map(|holds| {
        let by_node = |ids: fn(&Holding) -> Value| {
            holds
                .nodes
                .iter()
                .map(|(&node, holding)| (cluster.nodes[node].name.clone(), ids(holding)))
                .collect::<Map<_, _>>()
        };
        json!({
            "nodes": holds.nodes.keys().map(|&node| &cluster.nodes[node].name).collect_vec(),
            "cores": totals(holds).0,
            "gpus": totals(holds).1,
            "core_ids": by_node(|holding| json!(holding.cores)),
            "gpu_ids": by_node(|holding| json!(holding.gpus)),
            "ids": precision(holds.exact),
            "whole_nodes": holds.whole_nodes,
            "start": holds.schedule.start,
            "end": holds.schedule.end,
            "recur": holds.schedule.recurrence.map(Recurrence::name),
        })
    });
    let extension = explanation.extension.as_ref().map(|extended| {
        json!({
            "end": extended.end,
            "reservations": extended.reservations,
            "harmless_end": extended.harmless.map(|(end, _)| end),
            "harmless_time_limit": extended.harmless.map(|(_, limit)| limit.to_string()),
        })
    });
    let fields = json!({
        "subject": explanation.subject,
        "verdict": explanation.verdict,
        "kind": explanation.kind,
        "error": explanation.error,
        "queued": explanation.queued,
        "pending_reason": explanation.pending_reason,
        "causes": explanation.causes,
        "ruled_out": explanation.ruled_out,
        "debug_flags": explanation.debug_flags(),
        "warnings": explanation.warnings,
        "holds": holds,
        "extension": extension,
        "fixes": explanation.fixes,
    });
    document(cluster, fields)
}
