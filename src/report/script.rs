//! A plan as a POSIX shell script that checks before it acts, reads back what it made, and undoes it on failure.

use itertools::Itertools;

use super::{changes, owner, printable, text};
use crate::cluster::Cluster;
use crate::command::{Command, Upkeep, quote};
use crate::plan::{Alteration, Means, Outcome, Placed, Placement, Plan, ReadBack, lateness_allowed};

const HELPERS: &str = include_str!("script.sh");
const HELPERS_FOR_CHANGES: &str = include_str!("script_changes.sh");
const DONE: &str = "say 'done: the controller holds what was planned.'";

pub(crate) fn plan(cluster: &Cluster, plan: &Plan) -> String {
    let about = format!(
        "Written by scarve for the cluster {} as it was at {}.\n\n{}{}{}{}",
        cluster.name,
        cluster.now(),
        text::verdict(cluster, plan),
        owner::jobs(&plan.owner_jobs),
        changes::protections(&plan.protections),
        text::instead(plan),
    );
    let heading = printable(&about).lines().map(|line| format!("# {line}").trim_end().to_owned()).join("\n");
    let body = match &plan.outcome {
        Outcome::Placed(placed) if placed.steps.is_empty() => "echo 'scarve: there is nothing to do.' >&2\n".into(),
        Outcome::Placed(placed) => {
            // A handover's closing commands are the last step.
            let is_handover = plan.changes.iter().any(|change| change.means == Means::Replace);
            let (steps, closing) = placed.steps.split_at(placed.steps.len() - usize::from(is_handover));
            let steps = steps.iter().map(|step| {
                let commands = step.commands.iter().map(|command| guarded(cluster, command));
                commands.chain(step.read_back.iter().flat_map(|expected| read_back(cluster, expected))).collect_vec()
            });
            // Once the replacements have read back, going on is better than going back.
            let closing = closing.iter().map(|step| {
                let commands = step.commands.iter().map(|command| format!("finish {}", command.line(cluster)));
                commands.chain(["expect_finished".to_owned()]).collect_vec()
            });
            let blocks = [checks(cluster, placed, &plan.changes)]
                .into_iter()
                .chain(steps)
                .chain(closing)
                .map(|lines| lines.iter().map(|line| format!("    {line}\n")).join(""))
                .join("\n");
            let helpers = [HELPERS].into_iter().chain((!plan.changes.is_empty()).then_some(HELPERS_FOR_CHANGES));
            let helpers = helpers.map(|text| text.split_once("\n\n").map_or(text, |(_, body)| body)).join("\n");
            // As a function, so that a script cut short in a pipe or a copy does nothing at all.
            format!("{helpers}\napply() {{\n{blocks}\n    {DONE}\n}}\n\napply </dev/null\n")
        }
        // Whoever pipes this into a shell must not take it for a success.
        Outcome::Infeasible { .. } => {
            "echo 'scarve: the requests cannot be placed; see the top of this script.' >&2\nexit 1\n".into()
        }
        Outcome::Unknown { .. } => "echo 'scarve: no plan was found; see the top of this script.' >&2\nexit 3\n".into(),
    };
    format!("#!/bin/sh\n{heading}\n\n{body}")
}

/// What the command makes or deletes, as `scontrol delete` names it.
fn item(command: &Command) -> Option<String> {
    match command {
        Command::Create(create) => Some(format!("ReservationName={}", create.name)),
        Command::Delete(name) => Some(format!("ReservationName={name}")),
        Command::CreateScratchPartition { name, .. } | Command::DeletePartition(name) => {
            Some(format!("PartitionName={name}"))
        }
        Command::Update(_) | Command::Resume(_) | Command::AwaitResponse(_) | Command::Upkeep(_) => None,
    }
    .map(|item| quote(&item))
}

fn guarded(cluster: &Cluster, command: &Command) -> String {
    let line = command.line(cluster);
    match (command, item(command)) {
        (Command::Delete(_) | Command::DeletePartition(_), Some(item)) => format!("unmake {item} {line}"),
        (Command::Upkeep(upkeep), _) => {
            let undoing = upkeep.undoing();
            // The script keeps these a line each, so a line break in someone's comment must not start another.
            let undo = quote(&undoing.iter().map(|command| command.line(cluster)).join(" && ").replace('\n', " "));
            match upkeep {
                Upkeep::Amend(amended) => {
                    format!("amend {} {line}", quote(amended.name.as_deref().unwrap_or_default()))
                }
                Upkeep::Retire { name, .. } if undoing.is_empty() => format!("amend {} {line}", quote(name)),
                Upkeep::Hold(_) | Upkeep::Detach { .. } => format!("alter_jobs {undo} \\\n        {line}"),
                _ => format!("alter {undo} \\\n        {line}"),
            }
        }
        (_, Some(item)) => format!("make {item} \\\n        {line}"),
        (_, None) => format!("run {line}"),
    }
}

fn checks(cluster: &Cluster, placed: &Placed, changes: &[Alteration]) -> Vec<String> {
    let mut lines = vec![format!("expect_cluster {}", quote(&cluster.name))];
    let altered = changes.iter().map(|change| quote(&format!("ReservationName={}", change.name))).collect_vec();
    let made = placed.commands().filter_map(item).filter(|item| !altered.contains(item)).unique().join(" ");
    lines.extend((!made.is_empty()).then(|| format!("expect_unused {made}")));
    let schedules = placed.commands().filter_map(Command::as_create).map(|create| create.schedule);
    let named_times =
        schedules.flat_map(|schedule| [schedule.start, schedule.end]).filter(|&time| time > cluster.now());
    let new = placed.placements.iter().filter(|placement| !placement.existing);
    let from_now = new
        .clone()
        .map(|placement| placement.schedule)
        .filter(|schedule| schedule.start == cluster.now() && !schedule.is_permanent());
    let too_short = from_now.map(|schedule| {
        (schedule.start + lateness_allowed(schedule.length()), "it would now end too soon after its start")
    });
    if let Some((time, why)) = named_times.map(|time| (time, "a time in it has passed")).chain(too_short).min() {
        lines.push(format!("expect_before {} {}", time.epoch(), quote(&format!("the plan expired at {time}: {why}"))));
    }
    let is_altered = |placement: &&Placement| changes.iter().any(|change| change.name == placement.request);
    let touched = new.clone().chain(placed.placements.iter().filter(is_altered));
    let nodes = touched.map(|placement| placement.node).sorted().dedup().collect_vec();
    let known = nodes
        .iter()
        .flat_map(|&node| cluster.reservations_on(node))
        .map(|held| &held.name)
        .chain(changes.iter().map(|change| &change.name))
        .map(|name| format!(" {}", quote(name)))
        .unique()
        .join("");
    lines.push(format!("expect_only {}{known}", quote(&cluster.nodes.hostlist(nodes))));
    let with_gpus = new.filter(|placement| {
        !placement.whole_node && !placement.holding.gpus.is_empty() && !cluster.release.checks_start()
    });
    for placement in with_gpus {
        let (node, busy) = (&cluster.nodes[placement.node], cluster.held_by_jobs(placement.node, |_, _| true).gpus);
        let at_stake = if placement.exact { placement.holding.gpus.clone() } else { node.all_gpus() };
        lines.push(
            format!("expect_idle {} {}", quote(&node.name), at_stake.without(&busy).iter().join(" "))
                .trim_end()
                .to_owned(),
        );
    }
    lines.into_iter().unique().chain(changes.iter().flat_map(|change| read_back(cluster, &change.before))).collect()
}

fn read_back(cluster: &Cluster, expected: &ReadBack) -> Vec<String> {
    let schedule = &expected.schedule;
    let mut lines = vec![format!(
        "read_back {} {}",
        quote(&expected.name),
        quote(&cluster.nodes.hostlist(expected.nodes.iter().copied()))
    )];
    lines.push(format!("expect CoreCnt {}", expected.cores));
    lines.extend(
        expected
            .gpus
            .iter()
            .map(|gpus| format!("expect TRES {}", quote(&format!("{}={}", gpus.kind.tres(), tres_count(gpus.count))))),
    );
    lines.extend((schedule.start > cluster.now()).then(|| format!("expect StartTime {}", schedule.start.epoch())));
    lines.push(format!("expect EndTime {}", schedule.end.epoch()));
    lines.extend(schedule.recurrence.map(|recurrence| format!("expect Flags {}", recurrence.name().to_uppercase())));
    for (node, splits) in expected.splits.iter().filter(|(node, _)| cluster.nodes[*node].sockets > 1) {
        let (node, each) = (&cluster.nodes[*node], expected.cores / expected.nodes.len());
        let splits = splits.iter().map(|split| split.iter().join("+")).join(" ");
        lines.push(format!(
            "expect_sockets {} {} {} {each} {splits}",
            quote(&node.name),
            node.sockets,
            node.cores_per_socket
        ));
    }
    lines
}

/// Slurm abbreviates exact multiples of 1024.
fn tres_count(count: usize) -> String {
    if count.is_multiple_of(1024) { format!("{}K", count / 1024) } else { count.to_string() }
}
