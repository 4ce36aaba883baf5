//! Commands as a POSIX shell script that checks before it acts, reads back what it made, and says
//! how things stand if it has to stop. It undoes only what is of no use by itself. The rest is for
//! the next plan to finish.

mod checks;
mod effects;

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::frame::{Detail, legend, section};
use super::{changes, owner, printable, text, wrapped};
use crate::cluster::Cluster;
use crate::command::{Command, OR_READ_BACK, Procedure, Remedy, Step, Upkeep, quote, word};
use crate::plan::{Outcome, Plan};
use effects::{Effect, effect, of_lines, scontrol_words};

const FUNCTIONS: &str = include_str!("functions.sh");
const FUNCTIONS_FOR_CHANGES: &str = include_str!("functions_for_changes.sh");
const NOTHING_TO_DO: &str = "echo 'scarve: there is nothing to do.' >&2\n";

pub(crate) fn plan(cluster: &Cluster, plan: &Plan) -> String {
    let detail = Detail::of_flag(matches!(plan.outcome, Outcome::Placed(_)));
    let about = [
        text::verdict(detail, cluster, plan),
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
    let times =
        section("The times below", legend(&cluster.clock, &format!("{about}{body}")).into_iter());
    let about = format!(
        "Written by scarve for the cluster {} as it was at {}.\n\n{about}{times}",
        cluster.name,
        cluster.now()
    );
    let heading =
        printable(&about).lines().map(|line| format!("# {line}").trim_end().to_owned()).join("\n");
    format!("#!/bin/sh\n{heading}\n\n{body}")
}

/// What all the commands together do to one reservation or partition.
struct Lifetime {
    is_new: bool,
    is_gone: bool,
}

fn body(cluster: &Cluster, procedure: &Procedure) -> String {
    if procedure.steps.is_empty() {
        return NOTHING_TO_DO.into();
    }
    let commands = procedure.steps.iter().flat_map(|step| &step.commands);
    let mut items = IndexMap::<String, Lifetime>::new();
    for (item, effect) in commands.filter_map(effect) {
        let first = Lifetime { is_new: effect == Effect::Makes, is_gone: false };
        items.entry(quote(&item)).or_insert(first).is_gone = effect == Effect::Deletes;
    }
    let listed = |is_wanted: fn(&Lifetime) -> bool| {
        let wanted = items.iter().filter(|(_, lifetime)| is_wanted(lifetime));
        wanted.map(|(item, _)| format!(" {item}")).join("")
    };

    let mut opening = vec![
        format!("expect_cluster {}{}", quote(&cluster.name), listed(|_| true)),
        format!("expect_absent 'the name is taken'{}", listed(|item| item.is_new)),
    ];
    opening.extend(checks::before(cluster, procedure));
    let replaced: HashSet<&str> =
        procedure.before.iter().map(|before| before.reservation.final_name()).collect();
    let mut blocks = vec![opening];
    blocks.extend(procedure.steps.iter().map(|step| lines(cluster, step, &replaced)));
    blocks.push(vec![format!("finish{}", listed(|item| item.is_gone))]);
    let indented = |lines: &Vec<String>| lines.iter().map(|line| format!("    {line}\n")).join("");
    let blocks = blocks.iter().map(indented).join("\n");

    let mut functions = without_heading(FUNCTIONS).to_owned();
    if !procedure.before.is_empty() {
        functions = format!("{functions}\n{}", without_heading(FUNCTIONS_FOR_CHANGES));
    }
    // The work is a function, so that a script cut short in a pipe or a copy does nothing at all.
    format!("{functions}\napply() {{\n{blocks}}}\n\napply </dev/null\n")
}

/// The first paragraph of each shell file is only for shellcheck.
fn without_heading(text: &str) -> &str {
    text.split_once("\n\n").map_or(text, |(_, body)| body)
}

/// The lines that run one step and read it back. `replaced` are the names of the reservations that
/// are there at the start.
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
            (_, Some((item, Effect::Makes))) if line.contains(OR_READ_BACK) => {
                format!("make {} \\\n        eval {}", quote(&item), quote(&line))
            }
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
        lines.extend(checks::read_back(cluster, expected));
        lines.extend(replaced.contains(expected.name.as_str()).then(|| "keep".to_owned()));
    }
    lines
}
