//! The value of `Flags=`.

use super::reader::{Reader, Verb, abbreviates};
use crate::cluster::{Flag, Recurrence, Rule};
use crate::command::{Change, ReservationLine};
use crate::input::error::suggestion;

#[derive(Clone, Copy)]
enum Switch {
    Flag(Flag),
    Recurs(Recurrence),
}

/// Each flag with the fewest letters that stand for it. The first that matches counts.
const FLAGS: [(&str, usize, Switch); 22] = [
    ("Maintenance", 3, Switch::Flag(Flag::Maintenance)),
    ("Overlap", 1, Switch::Flag(Flag::Overlap)),
    ("Flex", 1, Switch::Flag(Flag::Flex)),
    ("Ignore_Jobs", 1, Switch::Flag(Flag::IgnoreJobs)),
    ("Hourly", 1, Switch::Recurs(Recurrence::Hourly)),
    ("Daily", 1, Switch::Recurs(Recurrence::Daily)),
    ("Weekday", 1, Switch::Recurs(Recurrence::Weekday)),
    ("Weekend", 1, Switch::Recurs(Recurrence::Weekend)),
    ("Weekly", 1, Switch::Recurs(Recurrence::Weekly)),
    ("Any_Nodes", 1, Switch::Flag(Flag::AnyNodes)),
    ("License_Only", 1, Switch::Flag(Flag::AnyNodes)),
    ("Static_Alloc", 1, Switch::Flag(Flag::StaticAlloc)),
    ("Part_Nodes", 2, Switch::Flag(Flag::PartNodes)),
    ("Magnetic", 3, Switch::Flag(Flag::Magnetic)),
    ("Promiscuous", 2, Switch::Flag(Flag::Magnetic)),
    ("Purge_Comp", 2, Switch::Flag(Flag::PurgeComp)),
    ("Time_Float", 1, Switch::Flag(Flag::TimeFloat)),
    ("Replace", 1, Switch::Flag(Flag::Replace)),
    ("Replace_Down", 8, Switch::Flag(Flag::ReplaceDown)),
    ("No_Hold_Jobs_After_End", 1, Switch::Flag(Flag::NoHoldJobsAfterEnd)),
    ("User_Delete", 1, Switch::Flag(Flag::UserDelete)),
    ("Force_Start", 1, Switch::Flag(Flag::ForceStart)),
];

impl Reader<'_> {
    pub(super) fn flags(
        &mut self,
        line: &mut ReservationLine,
        mut change: Change,
        list: &str,
        verb: Verb,
    ) {
        for typed in list.strip_suffix(',').unwrap_or(list).split(',').filter(|_| !list.is_empty())
        {
            // A sign holds for the flags after it too.
            change = [('+', Change::Add), ('-', Change::Remove)]
                .into_iter()
                .find(|(sign, _)| typed.starts_with(*sign))
                .map_or(change, |(_, change)| change);
            let name = typed.trim_start_matches(['+', '-']).split('=').next().unwrap_or_default();
            let stays = |switch: Switch| {
                matches!(
                    switch,
                    Switch::Flag(
                        Flag::Overlap
                            | Flag::TimeFloat
                            | Flag::Replace
                            | Flag::ReplaceDown
                            | Flag::NoHoldJobsAfterEnd
                    )
                )
            };
            let known = FLAGS.into_iter().filter(|(.., switch)| {
                !matches!(switch, Switch::Flag(Flag::UserDelete))
                    || self.cluster.release.has_user_delete()
            });
            match (
                known
                    .clone()
                    .find(|(full, least, _)| abbreviates(name, full, *least))
                    .map(|(.., switch)| switch),
                change,
            ) {
                (Some(Switch::Flag(Flag::PurgeComp)), Change::Set | Change::Add)
                    if typed.contains('=') =>
                {
                    line.others.push(("Flags", typed.to_owned()))
                }
                (Some(Switch::Flag(flag)), Change::Set | Change::Add) => line.flags.extend([flag]),
                (Some(Switch::Recurs(recurrence)), Change::Set | Change::Add) => line
                    .recurrences
                    .extend(Some(recurrence).filter(|new| !line.recurrences.contains(new))),
                (Some(switch @ Switch::Flag(flag)), Change::Remove) if !stays(switch) => {
                    line.dropped_flags.extend([flag])
                }
                (Some(Switch::Recurs(recurrence)), Change::Remove) => {
                    line.dropped_recurrences.push(recurrence)
                }
                (found, _) => {
                    let message = match found {
                        Some(_) => format!("the flag {name} cannot be taken off"),
                        None => format!(
                            "there is no flag `{name}`{}",
                            suggestion(name, known.map(|(full, ..)| full))
                        ),
                    };
                    self.reject(
                        verb.by_scontrol(&format!("Error parsing flags {list}")),
                        Rule::InvalidCommand,
                        message,
                    );
                }
            }
        }
    }
}
