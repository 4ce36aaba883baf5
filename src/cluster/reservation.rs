//! Existing reservations, as far as `scontrol` shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Clock, CoreSet, GpuType, Megabytes, NodeId, Schedule, Time};

#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    pub name: String,
    pub schedule: Schedule,
    pub nodes: Vec<NodeId>,
    pub extent: Extent,
    /// `gres/shard` and `gres/mps`, over all nodes.
    pub shards: usize,
    pub flags: BTreeSet<Flag>,
    pub access: Access,
    pub partition: Option<String>,
    /// Present if scarve planned it.
    pub comment: Option<Comment>,
    pub trimmings: Trimmings,
}

/// What a request cannot say and plans do not depend on, kept so that a replacement loses none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trimmings {
    /// The comment without scarve's own words.
    pub remark: String,
    /// `Features=`, by which its nodes were chosen.
    pub features: Option<String>,
    /// Such as `Licenses`, under the keys that `scontrol update` takes.
    pub settings: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Extent {
    WholeNodes,
    Partial {
        /// `CoreCnt`, over all nodes.
        cores: usize,
        /// `CoreIDs`, which may fall short of `cores` (rule `core-ids-incomplete`).
        core_ids: BTreeMap<NodeId, CoreSet>,
        /// Totals over all nodes. No output names the devices (rule `indices-invisible`).
        gpus: Vec<GpuCount>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GpuCount {
    pub kind: GpuType,
    pub count: usize,
}

impl Reservation {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.extent, Extent::WholeNodes)
    }

    /// Whether it names GPUs, which one of whole nodes does not.
    pub fn has_gpus(&self) -> bool {
        matches!(&self.extent, Extent::Partial { gpus, .. } if !gpus.is_empty())
    }

    /// The moment for which its ids were picked. Jobs that end by then may still hold them.
    pub fn whole_from(&self) -> Time {
        self.comment.and_then(|comment| comment.whole_from).unwrap_or(self.schedule.start)
    }

    /// The occurrence that is running at `clock.now`, or else the next.
    pub fn current(&self, clock: &Clock) -> Schedule {
        let next = self.schedule.occurrences(clock.now, clock).next().unwrap_or(self.schedule);
        Schedule { recurrence: self.schedule.recurrence, ..next }
    }

    /// The memory set aside for it on each node.
    pub fn budget(&self) -> Option<Megabytes> {
        self.comment.and_then(|comment| comment.memory)
    }
}

/// Who may run jobs in a reservation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub users: Vec<String>,
    pub accounts: Vec<String>,
    pub groups: Vec<String>,
}

impl Access {
    pub fn is_root_only(&self) -> bool {
        self.users == ["root"]
    }

    /// Each list under its key in a request file.
    pub fn lists(&self) -> [(&'static str, &[String]); 3] {
        [("users", &self.users), ("accounts", &self.accounts), ("groups", &self.groups)]
    }
}

/// Recurrences are part of the [`Schedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Flag {
    AnyNodes,
    Flex,
    ForceStart,
    IgnoreJobs,
    Magnetic,
    Maintenance,
    /// Slurm sets it on a reservation that was made with `Nodes=`.
    NamedNodes,
    NoHoldJobsAfterEnd,
    Overlap,
    PartNodes,
    PurgeComp,
    Replace,
    ReplaceDown,
    StaticAlloc,
    TimeFloat,
    UserDelete,
}

impl Flag {
    /// Those that change nothing about where a reservation goes or what it protects.
    pub const HARMLESS: [Self; 5] =
        [Self::Magnetic, Self::NoHoldJobsAfterEnd, Self::PurgeComp, Self::StaticAlloc, Self::UserDelete];

    pub fn name(self) -> &'static str {
        match self {
            Self::AnyNodes => "ANY_NODES",
            Self::Flex => "FLEX",
            Self::ForceStart => "FORCE_START",
            Self::NamedNodes => "SPEC_NODES",
            Self::PartNodes => "PART_NODES",
            Self::Replace => "REPLACE",
            Self::ReplaceDown => "REPLACE_DOWN",
            Self::TimeFloat => "TIME_FLOAT",
            Self::IgnoreJobs => "IGNORE_JOBS",
            Self::Magnetic => "MAGNETIC",
            Self::Maintenance => "MAINT",
            Self::NoHoldJobsAfterEnd => "NO_HOLD_JOBS_AFTER_END",
            Self::Overlap => "OVERLAP",
            Self::PurgeComp => "PURGE_COMP",
            Self::StaticAlloc => "STATIC_ALLOC",
            Self::UserDelete => "USER_DELETE",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        // Slurm reads `STATIC_ALLOC` and prints `STATIC`.
        let name = if name.eq_ignore_ascii_case("static") { "static_alloc" } else { name };
        let others = [
            Self::Flex,
            Self::IgnoreJobs,
            Self::Maintenance,
            Self::Overlap,
            Self::AnyNodes,
            Self::NamedNodes,
            Self::PartNodes,
            Self::Replace,
            Self::ReplaceDown,
            Self::TimeFloat,
        ];
        Self::HARMLESS.into_iter().chain(others).find(|flag| flag.name().eq_ignore_ascii_case(name))
    }
}

/// What scarve records in a reservation's comment: `scarve:1 [mem=MB] [from=EPOCH]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Comment {
    pub memory: Option<Megabytes>,
    /// Set when the start was pulled forward: jobs that end before this may still hold its cores and GPUs.
    pub whole_from: Option<Time>,
}

impl Comment {
    /// What is left of a comment without the words that [`Self::parse`] reads.
    pub fn remark(text: &str) -> String {
        let Some((before, after)) = text.split_once("scarve:1") else { return text.to_owned() };
        let theirs = after.split_whitespace().filter(|word| !word.starts_with("mem=") && !word.starts_with("from="));
        before.split_whitespace().chain(theirs).collect::<Vec<_>>().join(" ")
    }

    /// `Ok(None)` for someone else's comment. Words that this release does not know are skipped.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        let mut words = text.split_whitespace().skip_while(|word| *word != "scarve:1");
        if words.next().is_none() {
            return Ok(None);
        }
        let mut comment = Self::default();
        for (key, value) in words.filter_map(|word| word.split_once('=')) {
            let bad = || format!("`{key}={value}` in scarve's comment is not a whole number");
            match key {
                "mem" => comment.memory = Some(Megabytes(value.parse().map_err(|_| bad())?)),
                "from" => comment.whole_from = Some(value.parse().ok().and_then(Time::from_epoch).ok_or_else(bad)?),
                _ => {}
            }
        }
        Ok(Some(comment))
    }
}

impl fmt::Display for Comment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("scarve:1")?;
        if let Some(memory) = self.memory {
            write!(f, " mem={}", memory.0)?;
        }
        self.whole_from.map_or(Ok(()), |time| write!(f, " from={}", time.epoch()))
    }
}
