//! Which reservations were meant to last.

use crate::cluster::time::{DAY, YEAR};
use crate::cluster::{Reservation, Seconds};

/// Whoever made a reservation this long has forgotten its end by the time that it comes.
pub(super) const LASTING: Seconds = Seconds(90 * DAY.0);

/// Whether it looks as if it was made with `Duration=infinite`. scarve never writes that, so a year
/// of its making was asked for.
pub(super) fn is_infinite(reservation: &Reservation) -> bool {
    reservation.comment.is_none()
        && reservation.schedule.recurrence.is_none()
        && (reservation.schedule.length().0 - YEAR.0).abs() <= DAY.0
}
