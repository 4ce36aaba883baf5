//! What reservations mean for everyone's jobs.
//!
//! - From the queue: `impact` finds what a plan costs the pending jobs, with `starvation` for those
//!   that can never start, `queue` for the delays, and `sizes`. `sparing` looks for an equal plan
//!   that starves fewer.
//! - From a history: `replay` runs it through the scheduler beside the `bookings` of a cluster, and
//!   `waits` sums that up. `usage` measures each reservation, and `suggestion` makes it smaller.

mod bookings;
pub(crate) mod impact;
mod queue;
pub(crate) mod replay;
mod sizes;
pub(crate) mod sparing;
pub(crate) mod starvation;
pub(crate) mod suggestion;
pub(crate) mod usage;
pub(crate) mod waits;

pub(crate) use queue::{PendingJob, pending_jobs};
