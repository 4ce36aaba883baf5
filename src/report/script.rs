//! Commands as a POSIX shell script that checks before it acts, reads back what it made, and says
//! how things stand if it has to stop. It undoes only what is of no use by itself. The rest is for
//! the next plan to finish.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{changes, owner, printable, text, wrapped};
use crate::cluster::{Cluster, Extent, Flag, NodeId, Recurrence, Reservation, hostlist};
use crate::command::{Before, Command, Procedure, ReadBack, Remedy, Step, Upkeep, quote, word};
use crate::plan::{Outcome, Plan};

const HELPERS: &str = include_str!("script.sh");
const HELPERS_FOR_CHANGES: &str = include_str!("script_changes.sh");
const NOTHING_TO_DO: &str = "echo 'scarve: there is nothing to do.' >&2\n";

pub(crate) fn plan(cluster: &Cluster, plan: &Plan) -> String {
    let about = [
        text::verdict(cluster, plan),
        owner::jobs(&plan.owner_jobs),
        changes::protections(&plan.protections),
        text::instead(plan),
    ];
    let body = match (plan.procedure(cluster), &plan.outcome) {
        (Some(procedure), _) => body(cluster, &procedure),
        // Whoever pipes this into a shell must not take it for a success.
        (None, Outcome::Infeasible { .. }) => failure("the requests cannot be placed", 1),
        (None, _) => failure("no plan was found", 3),
    };
    script(cluster, &about.concat(), &body)
}

/// The fix with this number, counted from 1. Each comes with the problem that it mends. They were
/// worked out apart, so a script has only one.
pub(crate) fn fix(
    cluster: &Cluster,
    verdict: &str,
    fixes: &[(&str, &Remedy)],
    number: usize,
    is_well: bool,
) -> String {
    let Some((_, chosen)) = fixes.get(number - 1) else {
        let is_none_needed = is_well && number == 1;
        let body = if is_none_needed {
            NOTHING_TO_DO.into()
        } else {
            failure(&format!("there is no fix {number}"), 1)
        };
        return script(cluster, verdict, &body);
    };
    let entry = |((problem, fix), number): (&(&str, &Remedy), usize)| {
        wrapped(&format!("  {number}. "), format!("{problem} {}", fix.summary).trim())
    };
    let mut about = format!("{verdict}\nThis script runs fix {number}. --fix chooses another:\n");
    about.extend(fixes.iter().zip(1..).map(entry));
    about += &changes::consequences(chosen, "");
    let is_whole = |procedure: &&Procedure| {
        let commands = procedure.steps.iter().flat_map(|step| &step.commands);
        commands.map(|command| command.line(cluster)).eq(chosen.commands.iter().cloned())
    };
    let planned = chosen.procedure.as_deref().filter(is_whole).cloned();
    script(
        cluster,
        &about,
        &body(cluster, &planned.unwrap_or_else(|| of_lines(cluster, &chosen.commands))),
    )
}

fn failure(why: &str, status: u8) -> String {
    format!("echo 'scarve: {why}; see the top of this script.' >&2\nexit {status}\n")
}

fn script(cluster: &Cluster, about: &str, body: &str) -> String {
    let about = format!(
        "Written by scarve for the cluster {} as it was at {}.\n\n{about}",
        cluster.name,
        cluster.now()
    );
    let heading =
        printable(&about).lines().map(|line| format!("# {line}").trim_end().to_owned()).join("\n");
    format!("#!/bin/sh\n{heading}\n\n{body}")
}

fn body(cluster: &Cluster, procedure: &Procedure) -> String {
    if procedure.steps.is_empty() {
        return NOTHING_TO_DO.into();
    }
    let effects = procedure.steps.iter().flat_map(|step| &step.commands).filter_map(effect);
    // Whether each item's first command makes it, and whether its last deletes it.
    let mut items = IndexMap::<String, (bool, bool)>::new();
    for (item, effect) in effects {
        items.entry(quote(&item)).or_insert((effect == Effect::Makes, false)).1 =
            effect == Effect::Deletes;
    }
    let listed = |is_wanted: fn(&(bool, bool)) -> bool| {
        items
            .iter()
            .filter(|(_, effects)| is_wanted(effects))
            .map(|(item, _)| format!(" {item}"))
            .join("")
    };
    let mut opening = vec![format!("expect_cluster {}{}", quote(&cluster.name), listed(|_| true))];
    opening.push(format!("expect_absent 'the name is taken'{}", listed(|&(is_new, _)| is_new)));
    opening.extend(checks(cluster, procedure));
    let replaced: HashSet<&str> =
        procedure.before.iter().map(|before| before.reservation.final_name()).collect();
    let steps = procedure.steps.iter().map(|step| lines(cluster, step, &replaced));
    let closing = vec![format!("finish{}", listed(|&(_, is_gone)| is_gone))];
    let blocks = [opening].into_iter().chain(steps).chain([closing]);
    let blocks =
        blocks.map(|lines| lines.iter().map(|line| format!("    {line}\n")).join("")).join("\n");
    let helpers =
        [HELPERS].into_iter().chain((!procedure.before.is_empty()).then_some(HELPERS_FOR_CHANGES));
    let helpers =
        helpers.map(|text| text.split_once("\n\n").map_or(text, |(_, body)| body)).join("\n");
    // As a function, so that a script cut short in a pipe or a copy does nothing at all.
    format!("{helpers}\napply() {{\n{blocks}}}\n\napply </dev/null\n")
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Makes,
    Changes,
    Deletes,
}

/// The reservation or partition that the command is about, as `scontrol delete` names it.
fn effect(command: &Command) -> Option<(String, Effect)> {
    let reservation = |name: &str, effect| Some((format!("ReservationName={name}"), effect));
    match command {
        Command::Create(create) => reservation(&create.name, Effect::Makes),
        Command::Upkeep(Upkeep::Fence { name, .. }) => reservation(name, Effect::Makes),
        Command::Update(update) | Command::Upkeep(Upkeep::MoveEnd { update, .. }) => {
            reservation(&update.name, Effect::Changes)
        }
        Command::Upkeep(Upkeep::Amend(line)) => reservation(line.name.as_deref()?, Effect::Changes),
        Command::Delete(name) | Command::Upkeep(Upkeep::Retire(name)) => {
            reservation(name, Effect::Deletes)
        }
        Command::CreateScratchPartition { name, .. } => {
            Some((format!("PartitionName={name}"), Effect::Makes))
        }
        Command::DeletePartition(name) => Some((format!("PartitionName={name}"), Effect::Deletes)),
        Command::Line(line) => {
            let words = scontrol_words(line)?;
            let effect = [
                ("create", Effect::Makes),
                ("update", Effect::Changes),
                ("delete", Effect::Deletes),
            ]
            .into_iter()
            .find_map(|(verb, effect)| (words.first()? == verb).then_some(effect))?;
            let item = words.iter().skip(1).find(|word| word.contains('='))?;
            (item.starts_with("ReservationName=") || item.starts_with("PartitionName="))
                .then(|| (item.clone(), effect))
        }
        Command::Resume(_)
        | Command::AwaitResponse(_)
        | Command::Upkeep(Upkeep::MoveJobs { .. }) => None,
    }
}

/// The arguments, if the line is one plain call of `scontrol`.
fn scontrol_words(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line.strip_prefix("scontrol ")?)?;
    (!line.contains("$(") && !words.iter().any(|word| ["|", "&&", "||"].contains(&word.as_str())))
        .then_some(words)
}

/// The checks that the lines themselves suggest: of the reservations that they change, and the
/// nodes that they name.
fn of_lines(cluster: &Cluster, lines: &[String]) -> Procedure {
    let step = Step::of(lines.iter().cloned().map(Command::Line));
    let names = step.commands.iter().filter_map(effect).map(|(item, _)| item).unique();
    let changed = names
        .filter_map(|item| cluster.reservation(item.strip_prefix("ReservationName=")?))
        .collect_vec();
    let words = lines.iter().filter_map(|line| scontrol_words(line)).flatten();
    let named =
        words.filter_map(|word| hostlist::expand(word.strip_prefix("Nodes=")?).ok()).flatten();
    let nodes = named.filter_map(|name| cluster.nodes.find(&name));
    Procedure {
        steps: vec![step],
        nodes: nodes
            .chain(changed.iter().flat_map(|held| held.nodes.iter().copied()))
            .sorted()
            .dedup()
            .collect(),
        before: changed
            .into_iter()
            .map(|held| Before { reservation: held.clone(), jobs: None })
            .collect(),
        ..Procedure::default()
    }
}

/// `replaced` are the names of reservations that are there at the start.
fn lines(cluster: &Cluster, step: &Step, replaced: &HashSet<&str>) -> Vec<String> {
    let mut lines = Vec::new();
    for command in &step.commands {
        let line = command.line(cluster);
        lines.push(match (command, effect(command)) {
            (Command::Upkeep(Upkeep::MoveEnd { update, was }), _) => {
                let back = format!(
                    "ReservationName={} EndTime=uts{} Flags=IGNORE_JOBS",
                    update.name,
                    was.epoch()
                );
                format!("move_end {} \\\n        {line}", quote(&back))
            }
            // It fails for a job that has ended since, and still moves the others. Any that it
            // misses stop the delete.
            (Command::Upkeep(Upkeep::MoveJobs { .. }), _) => format!("keep\n    attempt {line}"),
            (Command::Upkeep(Upkeep::Retire(_)), _) => format!("keep\n    run {line}"),
            (_, Some((item, Effect::Makes))) => format!("make {} \\\n        {line}", quote(&item)),
            (_, Some((item, Effect::Deletes))) => format!("unmake {} {line}", quote(&item)),
            (Command::Line(_) | Command::AwaitResponse(_), _)
                if scontrol_words(&line).is_none() =>
            {
                format!("run eval {}", quote(&line))
            }
            _ => format!("run {line}"),
        });
        let made = effect(command)
            .filter(|(_, effect)| *effect == Effect::Makes && matches!(command, Command::Line(_)));
        if let Some(name) =
            made.as_ref().and_then(|(item, _)| item.strip_prefix("ReservationName="))
        {
            lines.push(format!("run scontrol show reservation {}", word(name)));
        }
    }
    if let Some(expected) = &step.read_back {
        lines.extend(read_back(cluster, expected));
        lines.extend(replaced.contains(expected.name.as_str()).then(|| "keep".to_owned()));
    }
    lines
}

fn checks(cluster: &Cluster, procedure: &Procedure) -> Vec<String> {
    let hostlist = |nodes: &[NodeId]| quote(&cluster.nodes.hostlist(nodes.iter().copied()));
    let mut lines = Vec::from_iter(procedure.expiry.map(|(time, why)| {
        format!(
            "expect_before {} {}",
            time.epoch(),
            quote(&format!("the plan expired at {time}: {why}"))
        )
    }));
    if !procedure.nodes.is_empty() {
        let known = procedure.nodes.iter().flat_map(|&node| cluster.reservations_on(node));
        let known = known.chain(procedure.before.iter().map(|before| &before.reservation));
        let known =
            known.map(|held| &held.name).unique().map(|name| format!(" {}", quote(name))).join("");
        lines.push(format!("expect_only {}{known}", hostlist(&procedure.nodes)));
    }
    let by_gpus = procedure
        .idle_gpus
        .iter()
        .map(|(node, gpus)| (gpus.to_string(), *node))
        .unique()
        .into_group_map();
    lines.extend(
        by_gpus
            .iter()
            .sorted()
            .map(|(gpus, nodes)| format!("expect_idle {} {gpus}", hostlist(nodes))),
    );
    for Before { reservation, jobs } in
        procedure.before.iter().filter(|before| !before.reservation.is_placeholder())
    {
        lines.extend(unchanged(cluster, reservation));
        lines.extend(jobs.iter().map(|jobs| {
            let jobs =
                jobs.iter().map(|(id, names)| format!(" {}", word(&format!("{id}:{names}"))));
            format!("expect_jobs {}{}", quote(&reservation.name), jobs.format(""))
        }));
    }
    lines
}

/// All that someone could have changed by hand, and that the commands would overwrite or drop.
fn unchanged(cluster: &Cluster, held: &Reservation) -> Vec<String> {
    let mut expected = ReadBack::of(cluster, held);
    if let Extent::Partial { gpus, .. } = &held.extent {
        expected.gpus = gpus.first().cloned();
    }
    let mut lines = read_back(cluster, &expected);
    // The times of a floating reservation move with the clock.
    lines.retain(|line| !held.has(Flag::TimeFloat) || !line.contains("Time "));
    let same = |key: &str, items: Vec<&str>| {
        format!("expect_same {key} {}", word(&items.iter().sorted().join(",")))
    };
    let owners = ["Users", "Accounts", "Groups"]
        .into_iter()
        .zip(held.access.lists())
        .filter(|_| !cluster.anonymized);
    lines.extend(
        owners.map(|(key, (_, names))| same(key, names.iter().map(String::as_str).collect())),
    );
    lines.push(same("PartitionName", held.partition.as_deref().into_iter().collect()));
    let setting = |key: &str| {
        held.trimmings.settings.iter().find(|(own, _)| *own == key).map(|(_, value)| value)
    };
    for key in ["Licenses", "MaxStartDelay"] {
        lines.push(same(key, setting(key).into_iter().flat_map(|list| list.split(',')).collect()));
    }
    let flags = [
        Flag::Flex,
        Flag::Magnetic,
        Flag::Maintenance,
        Flag::NoHoldJobsAfterEnd,
        Flag::Overlap,
        Flag::UserDelete,
    ];
    let recurrences = Recurrence::ALL
        .map(|one| (one.name().to_uppercase(), held.schedule.recurrence == Some(one)));
    let flags = flags
        .map(|flag| (flag.name().to_owned(), held.has(flag)))
        .into_iter()
        .chain(recurrences)
        .collect_vec();
    let own = flags.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name.as_str()).collect();
    lines.push(format!(
        "{} '^({})$'",
        same("Flags", own),
        flags.iter().map(|(name, _)| name).join("|")
    ));
    let comment = held.trimmings.printed_comment.as_ref().filter(|_| !cluster.anonymized);
    lines.extend(
        comment.map(|text| {
            format!("expect_comment {}", quote(&text.split_ascii_whitespace().join(" ")))
        }),
    );
    lines
}

fn read_back(cluster: &Cluster, expected: &ReadBack) -> Vec<String> {
    let schedule = &expected.schedule;
    let hostlist = |nodes: &[NodeId]| cluster.nodes.hostlist(nodes.iter().copied());
    let mut lines =
        vec![format!("read_back {} {}", quote(&expected.name), quote(&hostlist(&expected.nodes)))];
    lines.push(format!("expect CoreCnt {}", expected.cores));
    let gpus =
        expected.gpus.iter().map(|gpus| format!("{}={}", gpus.kind.tres(), tres_count(gpus.count)));
    lines.extend(gpus.map(|gpus| format!("expect TRES {}", quote(&gpus))));
    lines.extend(
        (schedule.start > cluster.now())
            .then(|| format!("expect StartTime {}", schedule.start.epoch())),
    );
    lines.push(format!("expect EndTime {}", schedule.end.epoch()));
    lines.extend(
        schedule
            .recurrence
            .map(|recurrence| format!("expect Flags {}", recurrence.name().to_uppercase())),
    );
    // Nodes that are alike share a check, so that a reservation on thousands takes no longer than
    // one on a few.
    let layouts = expected.splits.iter().filter(|(node, _)| cluster.nodes[*node].sockets > 1).map(
        |(id, splits)| {
            let node = &cluster.nodes[*id];
            let each = expected.cores / expected.nodes.len();
            let splits = splits.iter().map(|split| split.iter().join("+")).join(" ");
            (format!("{} {} {each} '{splits}'", node.sockets, node.cores_per_socket), *id)
        },
    );
    let layouts = layouts.into_group_map().into_iter().sorted();
    lines
        .extend(layouts.map(|(layout, nodes)| {
            format!("expect_sockets {} {layout}", quote(&hostlist(&nodes)))
        }));
    lines
}

/// Slurm abbreviates exact multiples of 1024.
fn tres_count(count: usize) -> String {
    if count.is_multiple_of(1024) { format!("{}K", count / 1024) } else { count.to_string() }
}
