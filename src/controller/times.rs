//! The times that an update leaves a reservation with (rules `duration-arithmetic`,
//! `pull-forward`).

use crate::cluster::time::{MINUTE, YEAR};
use crate::cluster::{Reservation, Schedule, Seconds, Time};
use crate::command::{Change, Length, ReservationLine};

/// How a reservation's end was last given. The controller keeps that, and no output shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MadeWith {
    Duration,
    /// `Duration=infinite` in the command that created it.
    Infinite,
    EndTime,
}

impl MadeWith {
    /// The ways that fit what the reservation shows, the likeliest first.
    pub fn possible(reservation: &Reservation) -> &'static [Self] {
        let schedule = reservation.printed_schedule();
        let length = schedule.length();
        let is_scarves = reservation.comment.is_some();
        if is_scarves || schedule.is_permanent() || length.0 % MINUTE.0 != 0 {
            &[Self::EndTime]
        } else if length == YEAR {
            &[Self::Infinite, Self::Duration, Self::EndTime]
        } else {
            &[Self::Duration, Self::EndTime]
        }
    }

    /// The key as an admin would have typed it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Duration => "Duration=",
            Self::Infinite => "Duration=infinite",
            Self::EndTime => "EndTime=",
        }
    }

    /// The minutes that the controller keeps. It has a very large number for each of "infinite" and
    /// "not given", and calculates with those as with any other.
    fn minutes(self, length: Seconds) -> u32 {
        match self {
            Self::Duration => (length.0 / MINUTE.0) as u32,
            Self::Infinite => u32::MAX,
            Self::EndTime => u32::MAX - 1,
        }
    }

    /// The end after the update, given the new `start`.
    pub fn end_after(
        self,
        before: &Schedule,
        line: &ReservationLine,
        start: Time,
        now: Time,
    ) -> Time {
        let after = |minutes: u32| start + Seconds(i64::from(minutes.wrapping_mul(60)));
        let made_with = if line.end.is_some() { Self::EndTime } else { self };
        let kept = made_with.minutes(before.length());
        let Some((change, length)) = line.duration else {
            let moves_along = line.start.is_some() && made_with != Self::EndTime;
            return if moves_along { after(kept) } else { line.end.unwrap_or(before.end) };
        };
        let given = (length.seconds().0 / MINUTE.0) as u32;
        let minutes = match change {
            _ if length == Length::Infinite => given,
            Change::Set => given,
            Change::Add => kept.wrapping_add(given),
            Change::Remove => kept.saturating_sub(given),
        };
        after(minutes).max(now)
    }
}
