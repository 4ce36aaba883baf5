//! Which reservation or partition each command makes, changes or deletes. The script's checks and
//! its last words are about those.

use itertools::Itertools;

use crate::cluster::{Cluster, hostlist};
use crate::command::{Before, Command, OR_READ_BACK, Procedure, Step, Upkeep};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Makes,
    Changes,
    Deletes,
}

/// The reservation or partition that the command is about, as `scontrol delete` names it.
pub(super) fn effect(command: &Command) -> Option<(String, Effect)> {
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

/// The arguments, if the line is one call of `scontrol`.
pub(super) fn scontrol_words(line: &str) -> Option<Vec<String>> {
    let line = line.rsplit_once(OR_READ_BACK).map_or(line, |(call, _)| call);
    let words = shlex::split(line.strip_prefix("scontrol ")?)?;
    (!line.contains("$(") && !words.iter().any(|word| ["|", "&&", "||"].contains(&word.as_str())))
        .then_some(words)
}

/// Lines that the planner did not write get the checks that they themselves suggest: of the
/// reservations that they change, and of the nodes that they name.
pub(super) fn of_lines(cluster: &Cluster, lines: &[String]) -> Procedure {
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
