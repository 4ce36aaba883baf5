//! Collects what a state leaves open, while it is read.

use super::record::Kind;
use crate::cluster::{GapStatus, StateGap, Topic, hostlist};
use crate::input::InputError;

pub(super) const CONFIG: &str = "scontrol show config";
pub(super) const NODES: &str = "scontrol -a -d show nodes";
pub(super) const PARTITIONS: &str = "scontrol -a show partitions";
pub(super) const RESERVATIONS: &str = "scontrol -d show reservations";
pub(super) const JOBS: &str = "scontrol -a -d show jobs";
pub(super) const TOPOLOGY: &str = "scontrol show topology";
pub(super) const TOPOCONF: &str = "scontrol show topoconf";
pub(super) const SLURMD: &str = "slurmd -G";

/// More of one kind would bury the answer.
const MOST_OF_A_TOPIC: usize = 12;
const LONGEST_LIST: usize = 200;

#[derive(Default)]
pub(super) struct Findings {
    pub gaps: Vec<StateGap>,
    /// Why the state is enough to show but not to plan on, if so.
    pub unfit_for_plans: Option<InputError>,
}

impl Findings {
    pub fn note(
        &mut self,
        topic: Topic,
        status: GapStatus,
        message: impl Into<String>,
        command: Option<&'static str>,
    ) {
        let gap = StateGap { topic, status, message: message.into(), command };
        match self.gaps.iter().filter(|earlier| earlier.topic == topic).count() {
            _ if self.gaps.contains(&gap) => {}
            ..MOST_OF_A_TOPIC => self.gaps.push(gap),
            MOST_OF_A_TOPIC => self.gaps.push(StateGap {
                message: "more of this kind are not listed".into(),
                command: None,
                ..gap
            }),
            _ => {}
        }
    }

    /// Notes one fact about all of these, if there are any.
    pub fn note_on<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n str>,
        topic: Topic,
        status: GapStatus,
        fact: &str,
        command: Option<&'static str>,
    ) {
        if let Some(names) = briefly(names) {
            self.note(topic, status, format!("{names}: {fact}"), command);
        }
    }

    /// Makes the latest note a reason not to plan.
    pub fn forbid_plans(&mut self, origin: &str) {
        let reason = self.gaps.last().map(|gap| InputError::new(origin, gap.to_string()));
        self.unfit_for_plans = self.unfit_for_plans.take().or(reason);
    }
}

/// The names as a hostlist, or its start if it is long. `None` if there are none.
pub(super) fn briefly<'n>(names: impl IntoIterator<Item = &'n str>) -> Option<String> {
    let names = Vec::from_iter(names);
    let list = hostlist::fold(names.iter().copied());
    match list.char_indices().nth(LONGEST_LIST) {
        Some((cut, _)) => Some(format!("{}... ({} in all)", &list[..cut], names.len())),
        None => (!names.is_empty()).then_some(list),
    }
}

pub(super) fn command_for(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Config => Some(CONFIG),
        Kind::Node => Some(NODES),
        Kind::Partition => Some(PARTITIONS),
        Kind::Reservation => Some(RESERVATIONS),
        Kind::Job => Some(JOBS),
        Kind::Switch | Kind::Block => Some(TOPOLOGY),
    }
}
