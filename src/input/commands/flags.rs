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

/// scontrol has no spelling that takes one of these off.
const PERMANENT_FLAGS: [Flag; 5] =
    [Flag::Overlap, Flag::TimeFloat, Flag::Replace, Flag::ReplaceDown, Flag::NoHoldJobsAfterEnd];

impl Reader<'_> {
    pub(super) fn flags(
        &mut self,
        line: &mut ReservationLine,
        mut change: Change,
        list: &str,
        verb: Verb,
    ) {
        if list.is_empty() {
            return;
        }
        for typed in list.strip_suffix(',').unwrap_or(list).split(',') {
            // A sign holds for the flags after it too.
            if typed.starts_with('+') {
                change = Change::Add;
            } else if typed.starts_with('-') {
                change = Change::Remove;
            }
            if let Err(message) = self.flag(line, change, typed) {
                let error = verb.by_scontrol(&format!("Error parsing flags {list}"));
                self.reject(error, Rule::InvalidCommand, message);
            }
        }
    }

    fn flag(&self, line: &mut ReservationLine, change: Change, typed: &str) -> Result<(), String> {
        let name = typed.trim_start_matches(['+', '-']).split('=').next().unwrap_or_default();
        let known = FLAGS.into_iter().filter(|(.., switch)| {
            !matches!(switch, Switch::Flag(Flag::UserDelete))
                || self.cluster.release.has_user_delete()
        });
        let found = known.clone().find(|(full, least, _)| abbreviates(name, full, *least));
        let Some((.., switch)) = found else {
            let hint = suggestion(name, known.map(|(full, ..)| full));
            return Err(format!("there is no flag `{name}`{hint}"));
        };
        match (switch, change) {
            (Switch::Flag(flag), Change::Remove) if PERMANENT_FLAGS.contains(&flag) => {
                return Err(format!("the flag {name} cannot be taken off"));
            }
            (Switch::Flag(flag), Change::Remove) => line.dropped_flags.extend([flag]),
            (Switch::Flag(Flag::PurgeComp), _) if typed.contains('=') => {
                line.others.push(("Flags", typed.to_owned()));
            }
            (Switch::Flag(flag), _) => line.flags.extend([flag]),
            (Switch::Recurs(recurrence), Change::Remove) => {
                line.dropped_recurrences.push(recurrence);
            }
            (Switch::Recurs(recurrence), _) if line.recurrences.contains(&recurrence) => {}
            (Switch::Recurs(recurrence), _) => line.recurrences.push(recurrence),
        }
        Ok(())
    }
}
