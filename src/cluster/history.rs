//! The jobs and reservations that accounting remembers.

use std::cmp::Reverse;
use std::sync::OnceLock;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::{GpuType, Megabytes, Seconds, Time};

/// Shares of the job mix, and the GPUs that it can use, are counted in this many parts of one.
pub(crate) const PARTS: usize = 1000;
/// Beyond this many sizes, those that are nearly the same count as the commonest of them.
const MOST_SIZES: usize = 128;

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// The files or the command that it was read from.
    pub origin: String,
    /// One for each run, so a job that was requeued is here more than once. Steps are not.
    pub jobs: Vec<PastJob>,
    /// One for each stretch of time in which a reservation stayed the same.
    pub reservations: Vec<PastReservation>,
    pub names: Names,
    /// What every one of its files says of a job.
    pub facts: Vec<Fact>,
    /// The time that `sacct` was asked about, if that is known.
    pub asked: Option<Period>,
    sizes: OnceLock<Vec<JobSize>>,
}

/// Something that only some columns of `sacct` tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub(crate) enum Fact {
    Submission,
    Start,
    Gpus,
    Memory,
    TimeLimit,
    Priority,
    Reservation,
}

/// A half-open stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Period {
    pub from: Time,
    pub to: Time,
}

impl Period {
    pub fn length(self) -> Seconds {
        self.to.since(self.from).max(Seconds(0))
    }

    pub fn contains(self, time: Time) -> bool {
        (self.from..self.to).contains(&time)
    }

    /// The part that lies in `other` too, which may have no length.
    pub fn within(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), to: self.to.min(other.to) }
    }
}

/// A user, account, partition, reservation or GPU type. The default is the empty name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(u32);

impl Name {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// A million jobs have only a few thousand names between them, so each is kept once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names(IndexSet<String, FxBuildHasher>);

impl Names {
    pub fn add(&mut self, text: &str) -> Name {
        self.find(text).unwrap_or_else(|| Name(self.0.insert_full(text.to_owned()).0 as u32 + 1))
    }

    pub fn find(&self, text: &str) -> Option<Name> {
        if text.is_empty() {
            return Some(Name::default());
        }
        self.0.get_index_of(text).map(|index| Name(index as u32 + 1))
    }

    pub fn gpu_type(&self, name: Name) -> GpuType {
        GpuType((!name.is_empty()).then(|| self[name].to_owned()))
    }
}

impl std::ops::Index<Name> for Names {
    type Output = str;

    fn index(&self, name: Name) -> &str {
        name.0.checked_sub(1).map_or("", |index| &self.0[index as usize])
    }
}

/// What a job or a reservation has, over all of its nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tres {
    pub nodes: u32,
    pub cpus: u32,
    pub gpus: u32,
    /// It is empty if there is no type, or more than one.
    pub gpu_type: Name,
    pub memory: Megabytes,
}

#[derive(Clone, Debug)]
pub(crate) struct PastJob {
    /// Such as `123`, `123_4` or `123+1`. It is empty if the history has no ids.
    pub id: Box<str>,
    pub user: Name,
    pub account: Name,
    pub partition: Name,
    pub reservation: Name,
    pub reservation_id: Option<u32>,
    /// When its wait began, which `--begin` or a dependency puts after its submission.
    pub eligible: Option<Time>,
    pub start: Option<Time>,
    /// How long it ran, or has run so far. `None` if it never started.
    pub elapsed: Option<Seconds>,
    pub time_limit: Option<Seconds>,
    pub priority: u32,
    pub tres: Tres,
    /// The type of GPU that it needs, which is empty if any would do.
    pub wanted_type: Name,
}

impl PastJob {
    pub fn run(&self) -> Option<Period> {
        Some(Period { from: self.start?, to: self.start? + self.elapsed? })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PastReservation {
    pub name: Name,
    pub id: Option<u32>,
    pub period: Period,
    pub tres: Tres,
    /// A hostlist, or nothing if the table lacks it.
    pub nodes: String,
    /// The state has a reservation of this name, and so describes it better.
    pub is_in_state: bool,
}

impl History {
    pub fn tells(&self, fact: Fact) -> bool {
        self.facts.contains(&fact)
    }

    /// The time that it covers, as far as that can be told.
    pub fn period(&self) -> Option<Period> {
        let times = self.jobs.iter().flat_map(|job| {
            [job.start.or(job.eligible), job.run().map(|run| run.to)].into_iter().flatten()
        });
        self.asked.or_else(|| times.minmax().into_option().map(|(from, to)| Period { from, to }))
    }

    /// The sizes of its GPU jobs, each with its share of their GPU-hours.
    pub fn sizes(&self) -> &[JobSize] {
        self.sizes.get_or_init(|| sizes_of(&self.jobs))
    }
}

/// What some GPU jobs take of each of their nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JobSize {
    pub partition: Name,
    pub gpu_type: Name,
    pub gpus: usize,
    pub cpus: usize,
    pub memory: Megabytes,
    /// In [`PARTS`] of all GPU-hours.
    pub share: usize,
}

/// Jobs in a reservation are left out, since they do not need what is left of a node.
fn sizes_of(jobs: &[PastJob]) -> Vec<JobSize> {
    let mut seconds = IndexMap::<JobSize, u128, FxBuildHasher>::default();
    for job in jobs.iter().filter(|job| job.tres.gpus > 0 && job.reservation.is_empty()) {
        let Some(elapsed) = job.elapsed else { continue };
        let nodes = job.tres.nodes.max(1);
        let size = JobSize {
            partition: job.partition,
            gpu_type: job.wanted_type,
            gpus: job.tres.gpus.div_ceil(nodes) as usize,
            cpus: job.tres.cpus.div_ceil(nodes).max(1) as usize,
            memory: Megabytes(job.tres.memory.0.div_ceil(nodes.into())),
            share: 0,
        };
        *seconds.entry(size).or_default() += elapsed.0.max(1) as u128 * u128::from(job.tres.gpus);
    }
    let heaviest_first = |sizes: &mut Vec<(JobSize, u128)>| {
        sizes.sort_by_key(|(_, seconds)| Reverse(*seconds));
    };
    let mut sizes = seconds.into_iter().collect_vec();
    heaviest_first(&mut sizes);
    for digits in (1..=5).rev() {
        if sizes.len() <= MOST_SIZES {
            break;
        }
        let rounded = |amount: u64| {
            let dropped = (amount.max(1).ilog2() + 1).saturating_sub(digits);
            amount.next_multiple_of(1 << dropped)
        };
        let mut merged = IndexMap::<_, (JobSize, u128)>::new();
        for (size, seconds) in sizes {
            let amounts = (size.gpus, rounded(size.cpus as u64), rounded(size.memory.0));
            merged.entry((size.partition, size.gpu_type, amounts)).or_insert((size, 0)).1 +=
                seconds;
        }
        sizes = merged.into_values().collect();
        heaviest_first(&mut sizes);
    }
    // Rounding the running total makes the shares add up to exactly one.
    let total: u128 = sizes.iter().map(|(_, seconds)| seconds).sum();
    let in_parts = |seconds: u128| ((seconds * PARTS as u128 + total / 2) / total) as usize;
    let shared = sizes.into_iter().scan(0, |before, (size, seconds)| {
        let share = in_parts(*before + seconds) - in_parts(*before);
        *before += seconds;
        Some(JobSize { share, ..size })
    });
    shared.filter(|size| size.share > 0).collect()
}
