//! The end after an update, which can turn on how the reservation was made (rule
//! `duration-arithmetic`).

use itertools::Itertools;

use crate::cluster::time::DAY;
use crate::cluster::{Cluster, Reservation, Rule, Time, Warning};
use crate::command::{Change, Length, ReservationLine};
use crate::controller::{MadeWith, Updated};

/// The ends that the update can give, each with the way of making the reservation that leads to it.
fn possible_ends(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &Updated,
) -> Vec<(MadeWith, Time)> {
    let before = reservation.printed_schedule();
    let end =
        |made_with: MadeWith| made_with.end_after(&before, line, new.schedule.start, cluster.now());
    MadeWith::possible(reservation).iter().map(|&made_with| (made_with, end(made_with))).collect()
}

/// The end that the line seems to ask for, if Slurm may well give another.
pub(super) fn meant_end(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &Updated,
) -> Option<Time> {
    let before = reservation.printed_schedule();
    let meant = match line.duration {
        // Nobody gains by a later end than the permanent one.
        Some((Change::Add, Length::Of(_))) if before.is_permanent() => before.end,
        Some((Change::Add, Length::Of(more))) => before.end + more,
        Some((Change::Remove, Length::Of(less))) => before.end - less,
        None if line.end.is_none() && MadeWith::possible(reservation)[0] == MadeWith::Infinite => {
            before.end
        }
        _ => return None,
    };
    possible_ends(cluster, reservation, line, new)
        .iter()
        .any(|(_, end)| *end != meant)
        .then_some(meant)
}

/// Warns of an end that turns on how the reservation was made.
pub(super) fn of_end(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &Updated,
) -> Option<Warning> {
    let ends = possible_ends(cluster, reservation, line, new);
    let is_relative = matches!(line.duration, Some((Change::Add | Change::Remove, Length::Of(_))));
    let say = |end: Time| match end.since(new.schedule.start) {
        length if length < DAY => format!("{}, {length} after its start", cluster.clock.say(end)),
        _ => cluster.clock.say(end),
    };
    let outcomes = match ends.as_slice() {
        [(_, end)] if is_relative => {
            format!(
                "it was made with EndTime=, so Slurm miscalculates, and it then ends {}",
                say(*end)
            )
        }
        _ if line.skips || ends.iter().map(|(_, end)| end).all_equal() => return None,
        _ => {
            let each = ends
                .iter()
                .map(|(made_with, end)| format!("after {} it ends {}", made_with.key(), say(*end)));
            format!(
                "the end depends on how it was made, which Slurm does not show: {}",
                each.format("; ")
            )
        }
    };
    let rule = if is_relative { Rule::DurationArithmetic } else { Rule::PullForward };
    Some(rule.says(format!("{outcomes}. Give EndTime= to be sure.")))
}
