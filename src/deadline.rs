//! The time limit, and the interrupt that brings it forward.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// How long after an interrupt the best placement so far may take to be replayed.
const GRACE: Duration = Duration::from_secs(2);
/// A year stands in for limits too long for the clock to hold.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);
/// An interrupt is noticed within this time while another thread works.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

static INTERRUPTED: OnceLock<Instant> = OnceLock::new();

/// Ends every search in this process as if its time were up. Returns whether this is the first
/// call.
pub(crate) fn interrupt() -> bool {
    INTERRUPTED.set(Instant::now()).is_ok()
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.get().is_some()
}

/// The moment by which some work has to be done.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    end: Instant,
    after_interrupt: Duration,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self { end: Instant::now() + limit.min(LONGEST), after_interrupt: Duration::ZERO }
    }

    /// Gives a fraction of the time that is left, for work that must leave some to what follows it.
    pub fn share(self, fraction: f64) -> Self {
        let now = Instant::now();
        Self { end: now + self.end.saturating_duration_since(now).mul_f64(fraction), ..self }
    }

    /// Lets work go on briefly after an interrupt, if the search would have nothing to show without
    /// it.
    pub fn with_grace(self) -> Self {
        Self { after_interrupt: GRACE, ..self }
    }

    pub fn left(self) -> Duration {
        let end = INTERRUPTED
            .get()
            .map_or(self.end, |&moment| self.end.min(moment + self.after_interrupt));
        end.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }

    /// Runs work that cannot be stopped on a thread of its own, and abandons it if the deadline
    /// passes first.
    pub(super) fn wait_for<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(work()));
        while !self.has_passed() {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {}
                finished => return finished.ok(),
            }
        }
        None
    }
}
