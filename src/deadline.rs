//! The time limit, and the interrupt that brings it forward.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// How long after an interrupt the best placement so far may take to be replayed.
const GRACE: Duration = Duration::from_secs(2);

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
        // A year stands in for limits too long for the clock to hold.
        Self {
            end: Instant::now() + limit.min(Duration::from_secs(365 * 86_400)),
            after_interrupt: Duration::ZERO,
        }
    }

    /// For work that has to leave the rest of the time to what follows it.
    pub fn share(self, fraction: f64) -> Self {
        let now = Instant::now();
        Self { end: now + self.end.saturating_duration_since(now).mul_f64(fraction), ..self }
    }

    /// For work without which an interrupted search would have nothing to show.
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
            match receiver.recv_timeout(Duration::from_millis(20)) {
                Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {}
                finished => return finished.ok(),
            }
        }
        None
    }
}
