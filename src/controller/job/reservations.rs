//! Which reservations a job may use, and which are in its way (rules `reservation-access`,
//! `overlap-and-maint`).

use super::bars::{Bar, Response};
use super::{FitLimit, Submission};
use crate::cluster::time::YEAR;
use crate::cluster::{AccessKey, Flag, Holding, NodeId, Reservation, Rule, Seconds, Warning};
use crate::controller::submitter::Submitter;

/// Slurm's error for a job that no node could ever take.
pub(crate) const UNAVAILABLE: &str = "Requested node configuration is not available";

impl<'a> Submission<'a> {
    /// Other people's reservations on the node that are in its way under this limit.
    pub fn reservations_in_the_way(
        &self,
        node: NodeId,
        limit: FitLimit,
    ) -> impl Iterator<Item = (&'a Reservation, &'a Holding)> {
        let this = *self;
        let others = self.cluster.estimate_on(node).filter(move |(other, _)| !this.passes(other));
        others.filter(move |(other, _)| this.meets(other) == Some(limit))
    }

    /// The limit under which the job has to stay clear of the reservation, if their times meet.
    pub(super) fn meets(&self, other: &Reservation) -> Option<FitLimit> {
        let schedule = other.schedule;
        let gap = schedule
            .recurrence
            .map(|recurrence| Seconds(recurrence.step().0 - schedule.length().0));
        let stands = schedule.length() >= YEAR || gap.is_some_and(|gap| gap < self.time_limit());
        let limit =
            if stands { FitLimit::StandingReservations } else { FitLimit::NextReservations };
        schedule.overlaps(&self.schedule(), &self.cluster.clock).then_some(limit)
    }

    /// Whether the job may use what `other` holds of a node.
    fn passes(&self, other: &Reservation) -> bool {
        let Some(own) = self.reservation() else {
            let yields = self.job.yields_within.zip(other.trimmings.start_delay);
            let is_too_long = || {
                self.cluster.release.draws_in_only_shorter_jobs()
                    && !other.has(Flag::Flex)
                    && self.schedule().end > other.schedule.end
            };
            let is_drawn_in =
                other.has(Flag::Magnetic) && self.may_use(other) != Some(false) && !is_too_long();
            return is_drawn_in || yields.is_some_and(|(lead, delay)| lead <= delay);
        };
        let avoids_parts = own.has(Flag::Flex) && self.cluster.release.keeps_flex_off_other_cores();
        own.name == other.name
            || own.has(Flag::Maintenance)
            || (own.has(Flag::Overlap) && !other.has(Flag::Maintenance))
            || !(other.is_whole() || avoids_parts)
    }

    /// Whether each of the reservation's lists admits the job. `None` stands for not known.
    fn admissions(&self, reservation: &Reservation) -> Vec<(AccessKey, Option<bool>)> {
        let lists = reservation.access_lists();
        let submitter = Submitter {
            user: self.job.user.as_deref(),
            account: self.account(),
            group: self.job.group.as_deref(),
        };
        if submitter.is_root() && self.cluster.release.admits_root_everywhere() {
            return Vec::new();
        }
        let is_qos = |name: &str| self.qos_name().map(|own| own.eq_ignore_ascii_case(name));
        let mut answers = submitter.admitted_by(self.cluster, &lists).to_vec();
        answers.push((AccessKey::Qos, lists.qos.admits(is_qos)));
        let by_partition = lists.partitions.admits(|name| Some(name == self.partition.name));
        answers.push((AccessKey::Partitions, by_partition));
        answers
    }

    /// Whether the reservation admits the job. `None` if the state does not show it.
    pub fn may_use(&self, reservation: &Reservation) -> Option<bool> {
        let answers = self.admissions(reservation);
        let has = |wanted: Option<bool>| answers.iter().any(|(_, answer)| *answer == wanted);
        if reservation.has(Flag::TimeFloat) || has(Some(false)) {
            Some(false)
        } else {
            (!has(None)).then_some(true)
        }
    }

    /// Says which list of its reservation may not admit the job, where the state does not show it.
    pub fn reservation_doubt(&self) -> Option<Warning> {
        let own = self.reservation()?;
        let (key, _) = self.admissions(own).into_iter().find(|(_, answer)| answer.is_none())?;
        Some(Rule::AccessUnknown.says(format!(
            "reservation {} has {}, and the state does not say whether that admits {}.",
            own.name,
            own.access_lists().printed(key),
            self.who()
        )))
    }

    /// Returns why its reservation does not admit the job, if it does not.
    pub(super) fn reservation_bar(&self) -> Option<Bar> {
        let own = self.reservation()?;
        let denied = Response::Error("Access denied to requested reservation");
        if own.has(Flag::TimeFloat) {
            let message = format!("reservation {} floats, and so admits no job.", own.name);
            return Some(Bar::lasting(Rule::TimeFloat.says(message), denied));
        }
        let (key, _) =
            self.admissions(own).into_iter().find(|(_, answer)| *answer == Some(false))?;
        let (whom, response) = match key {
            AccessKey::Users | AccessKey::Groups => (self.who(), denied),
            AccessKey::Accounts => (format!("account {}", self.account()?), denied),
            AccessKey::Qos => {
                (format!("the QOS {}", self.qos_name()?), Response::Error(UNAVAILABLE))
            }
            AccessKey::Partitions => {
                (format!("partition {}", self.partition.name), Response::Error(UNAVAILABLE))
            }
        };
        // The first release cited this rule for a user who is not listed.
        let rule =
            if key == AccessKey::Users { Rule::OwnerConfinement } else { Rule::ReservationAccess };
        let list = own.access_lists().printed(key);
        let message = format!("reservation {} has {list}, which leaves out {whom}.", own.name);
        Some(Bar::lasting(rule.says(message), response))
    }

    /// Returns why the job cannot offer to make way for reservations, if it does and cannot.
    pub(super) fn yielding_bar(&self) -> Option<Bar> {
        let Submission { cluster, job, .. } = *self;
        let is_off =
            cluster.settings.preemption.is_none() && cluster.release.needs_preemption_to_yield();
        (is_off && job.yields_within.is_some()).then(|| {
            let cause = Rule::InvalidCommand.says("--signal=R: needs PreemptMode, which is off.");
            Bar::lasting(
                cause,
                Response::Error("Preemption is required but is disabled on this system"),
            )
        })
    }

    /// When a job of an active reservation is submitted, Slurm leaves out the nodes that other
    /// reservations keep from it, however soon those end. It rejects the job if the rest are too
    /// few, unless there are none.
    pub fn stacking_bar(&self) -> Option<Bar> {
        let Submission { cluster, job, partition } = *self;
        let is_active =
            |own: &&Reservation| own.has(Flag::Flex) || own.schedule.start <= cluster.now();
        let own = self.reservation().filter(is_active)?;
        let is_loose = own.has(Flag::Flex) || own.has(Flag::AnyNodes);
        let pool = if is_loose {
            partition.nodes.clone()
        } else {
            partition.nodes.within(&own.nodes.iter().copied().collect())
        };
        let blocker = |node: NodeId| {
            let limits = [FitLimit::StandingReservations, FitLimit::NextReservations];
            let others =
                limits.into_iter().flat_map(|limit| self.reservations_in_the_way(node, limit));
            others.map(|(other, _)| other).find(|other| other.is_whole())
        };
        let closed = pool.filter(|node| blocker(node).is_some());
        let named = job.required_nodes.iter().copied().find(|&node| closed.contains(node));
        let other = blocker(named.or(closed.iter().next())?)?;
        let open = pool.without(&closed);
        let is_short = || {
            !open.is_empty()
                && self.fits(FitLimit::AT_SUBMISSION)
                && !self.fits_among(&open, FitLimit::AT_SUBMISSION)
        };
        (named.is_some() || is_short()).then(|| {
            let cause = Rule::OverlapAndMaint.says(format!(
                "it needs {}, which {} ({}) keeps from the jobs of {}.",
                cluster
                    .nodes
                    .brief(closed.iter().filter(|&node| named.is_none_or(|named| named == node))),
                other.name,
                other.say_when(&cluster.clock),
                own.name
            ));
            Bar { cause, response: Response::Error(UNAVAILABLE), passes: true }
        })
    }
}
