//! The reservations and partitions that exist only while a script runs. Their names say what they
//! are, so that whatever a killed script leaves can be recognised from the cluster alone (rule
//! `unfinished-change`).

use super::time::MINUTE;
use super::{Cluster, Partition, Reservation};

/// Keeps jobs off nodes while a reservation there is missing.
pub(crate) const FENCE: &str = "scarve-fence";
pub(crate) const SCRATCH: &str = "scarve-tmp";
/// Placeholders on what a reservation is about to gain.
pub(crate) const GAIN: &str = "scarve-gain";
/// Placeholders on everything of a node that a reservation must not get.
pub(crate) const REST: &str = "scarve-rest";
const STEERING: &str = "scarve-hold";
const STAND_IN: &str = "scarve-new-";

/// Slurm cannot rename a reservation, so a replacement has this name until the old one is gone.
pub(crate) fn stand_in_name(name: &str) -> String {
    format!("{STAND_IN}{name}")
}

/// A name that is taken gets `x` appended until it is free.
fn is_called(name: &str, stem: &str) -> bool {
    name.trim_end_matches('x') == stem
}

impl Reservation {
    /// The name of the reservation that it stands in for.
    pub fn stands_in_for(&self) -> Option<&str> {
        self.name.strip_prefix(STAND_IN).filter(|name| !name.is_empty())
    }

    /// Its own name, or the one that it stands in for.
    pub fn final_name(&self) -> &str {
        self.stands_in_for().unwrap_or(&self.name)
    }

    /// Whether it is a reservation of root's that a script makes only to keep ids or nodes from
    /// others for a moment. A fence counts as one too.
    pub fn is_placeholder(&self) -> bool {
        let numbered =
            self.name.rsplit_once('-').filter(|(_, number)| number.parse::<usize>().is_ok());
        let is_numbered = numbered
            .is_some_and(|(stem, _)| [STEERING, GAIN, REST].iter().any(|own| is_called(stem, own)));
        (is_numbered || is_called(&self.name, FENCE))
            && self.access.is_root_only()
            && self.comment.is_none()
    }

    fn is_in_scratch(&self) -> bool {
        self.partition.as_deref().is_some_and(|name| is_called(name, SCRATCH))
    }

    /// Whether a script made it and did not get to the end.
    pub fn is_unfinished(&self) -> bool {
        self.lacks_an_update() || self.stands_in_for().is_some()
    }

    /// Whether it has been created, but not yet moved to its partition or its time, or otherwise
    /// completed.
    pub fn lacks_an_update(&self) -> bool {
        let pulled_from = self.comment.and_then(|comment| comment.whole_from);
        let is_unmoved =
            pulled_from.is_some_and(|from| (from..from + MINUTE).contains(&self.schedule.start));
        self.label.is_unfinished || self.is_in_scratch() || is_unmoved
    }
}

impl Partition {
    pub fn is_scratch(&self) -> bool {
        is_called(&self.name, SCRATCH) && self.nodes.is_empty()
    }
}

impl Cluster {
    pub fn stand_in(&self, name: &str) -> Option<&Reservation> {
        self.reservation(&stand_in_name(name))
    }

    /// The reservation of this name, or else the one that stands in for it.
    pub fn reservation_or_stand_in(&self, name: &str) -> Option<&Reservation> {
        self.reservation(name).or_else(|| self.stand_in(name))
    }

    pub fn has_remains(&self) -> bool {
        self.reservations
            .iter()
            .any(|reservation| reservation.is_placeholder() || reservation.is_unfinished())
            || self.partitions.iter().any(Partition::is_scratch)
    }
}
