//! Existing reservations, as far as `scontrol` shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use strum::VariantArray;

use super::gres::licenses;
use super::{
    Access, AccessKey, AccessList, AccessLists, Clock, CoreSet, GpuType, Gres, Holding, Megabytes,
    NodeId, Schedule, Seconds, Time, TresAmounts,
};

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
    pub label: Label,
    pub trimmings: Trimmings,
    /// What it holds on each node, if a plan is about to make it. No state shows this.
    pub planned_ids: BTreeMap<NodeId, Holding>,
}

/// The parts of a comment that do not bear on what a reservation holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    /// The comment without scarve's own words. A request without one leaves the reservation's as it
    /// is.
    pub remark: Option<String>,
    /// The set of the request file that manages it. `None` is the unnamed set.
    pub set: Option<String>,
    /// The entry of the request file that it is one of several reservations for.
    pub entry: Option<String>,
    /// It takes several commands to make, and the last has not run.
    pub is_unfinished: bool,
}

impl Label {
    pub fn parse(text: &str) -> Self {
        let words: Vec<&str> = text.split_whitespace().collect();
        let Some(mark) = words.iter().position(|word| *word == Comment::MARK) else {
            return Self {
                remark: Some(text.to_owned()).filter(|_| !words.is_empty()),
                ..Self::default()
            };
        };
        let before = &words[..mark];
        let after = &words[mark + 1..];
        let is_own = |word: &str| {
            let keys = ["mem=", "cores=", "from=", "set=", "entry=", "state=unfinished"];
            keys.iter().any(|key| word.starts_with(key))
        };
        let theirs: Vec<&str> =
            before.iter().chain(after.iter().filter(|word| !is_own(word))).copied().collect();
        let value = |key| after.iter().find_map(|word| word.strip_prefix(key)).map(str::to_owned);
        Self {
            remark: Some(theirs.join(" ")).filter(|remark| !remark.is_empty()),
            set: value("set="),
            entry: value("entry="),
            is_unfinished: after.contains(&"state=unfinished"),
        }
    }

    /// The whole comment. Without scarve's own words, it is the remark alone.
    pub fn text(&self, comment: Option<Comment>) -> String {
        let own = comment.into_iter().flat_map(|comment| {
            let set = self.set.as_ref().map(|set| format!("set={set}"));
            [
                Some(comment.to_string()),
                set,
                self.entry.as_ref().map(|entry| format!("entry={entry}")),
                self.is_unfinished.then(|| "state=unfinished".to_owned()),
            ]
        });
        let remark = self.remark.clone().filter(|remark| !remark.is_empty());
        remark.into_iter().chain(own.flatten()).collect::<Vec<_>>().join(" ")
    }

    /// A request's label, with what it leaves open taken from the reservation that it changes.
    pub fn over(&self, old: &Self) -> Self {
        let remark = self.remark.clone().or(old.remark.clone());
        let set = self.set.clone().or(old.set.clone());
        Self { remark, set, entry: self.entry.clone(), is_unfinished: false }
    }
}

/// What a request cannot say and plans do not depend on, kept so that a replacement loses none of
/// it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trimmings {
    /// The comment as it was printed. `None` if the source may have left it out.
    pub printed_comment: Option<String>,
    /// `Features=`, by which its nodes were chosen.
    pub features: Option<String>,
    /// Such as `Licenses`, under the keys that `scontrol update` takes.
    pub settings: Vec<(&'static str, String)>,
    /// `MaxStartDelay`, for which a job that asks to be signalled may run on into it.
    pub start_delay: Option<Seconds>,
    /// Generic resources other than GPUs, over all nodes.
    pub gres: Vec<Gres>,
    /// The end that a reservation with `TIME_FLOAT` prints. It moves with the clock, so the
    /// schedule itself has none (rule `time-float`).
    pub floating_end: Option<Time>,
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

    /// The schedule as `scontrol` prints it, and as the controller compares it with others.
    pub fn printed_schedule(&self) -> Schedule {
        Schedule { end: self.trimmings.floating_end.unwrap_or(self.schedule.end), ..self.schedule }
    }

    /// Its times for a sentence.
    pub fn say_when(&self, clock: &Clock) -> String {
        if self.has(Flag::TimeFloat) {
            format!(
                "floating, always {} ahead",
                self.schedule.start.max(clock.now).since(clock.now)
            )
        } else {
            clock.say_schedule(&self.schedule)
        }
    }

    /// The value of one of its [`Trimmings::settings`].
    pub fn setting(&self, key: &str) -> Option<&str> {
        let mut settings = self.trimmings.settings.iter();
        settings.find(|(own, _)| *own == key).map(|(_, value)| value.as_str())
    }

    pub fn licenses(&self) -> TresAmounts {
        self.setting("Licenses").and_then(licenses).unwrap_or_default()
    }

    pub fn access_lists(&self) -> AccessLists {
        let setting = |key: AccessKey| {
            let names = self.setting(key.name()).into_iter().flat_map(|list| list.split(','));
            AccessList::parse(&names.map(str::to_owned).collect::<Vec<_>>())
        };
        AccessLists {
            users: AccessList::parse(&self.access.users),
            accounts: AccessList::parse(&self.access.accounts),
            groups: AccessList::parse(&self.access.groups),
            qos: setting(AccessKey::Qos),
            partitions: setting(AccessKey::Partitions),
        }
    }

    /// The GPUs that it names, over all nodes.
    pub fn gpu_count(&self) -> usize {
        match &self.extent {
            Extent::Partial { gpus, .. } => gpus.iter().map(|held| held.count).sum(),
            Extent::WholeNodes => 0,
        }
    }

    /// The memory set aside for it on this node, which follows its cores if those are uneven.
    pub fn budget_on(&self, node: NodeId) -> Option<Megabytes> {
        let Comment { memory, for_cores, .. } = self.comment?;
        let (Some(most), Extent::Partial { cores, core_ids, .. }) = (for_cores, &self.extent)
        else {
            return memory;
        };
        let is_complete = core_ids.values().map(CoreSet::len).sum::<usize>() == *cores;
        let here = core_ids.get(&node).filter(|_| is_complete).map_or(most, CoreSet::len);
        Some(Megabytes(memory?.times(here).0 / most.max(1) as u64))
    }

    /// The memory set aside for it on each node, or on the one that has most.
    pub fn budget(&self) -> Option<Megabytes> {
        self.comment.and_then(|comment| comment.memory)
    }
}

/// Recurrences are part of the [`Schedule`].
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Flag {
    AnyNodes,
    Flex,
    ForceStart,
    IgnoreJobs,
    Magnetic,
    #[strum(serialize = "MAINT")]
    Maintenance,
    /// Slurm sets it on a reservation that was made with `Nodes=`.
    #[strum(serialize = "SPEC_NODES")]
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
    pub const HARMLESS: [Self; 5] = [
        Self::Magnetic,
        Self::NoHoldJobsAfterEnd,
        Self::PurgeComp,
        Self::StaticAlloc,
        Self::UserDelete,
    ];

    /// Under these, Slurm chooses the nodes, and goes on choosing.
    pub const REPLACING: [Self; 2] = [Self::Replace, Self::ReplaceDown];

    /// The flag as `scontrol` reads it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Finds a flag that a state shows or a request names. `FORCE_START` is only for a command.
    pub fn named(name: &str) -> Option<Self> {
        // Slurm reads `STATIC_ALLOC` and prints `STATIC`.
        let name = if name.eq_ignore_ascii_case("static") { "static_alloc" } else { name };
        let mut flags = Self::VARIANTS.iter().copied().filter(|&flag| flag != Self::ForceStart);
        flags.find(|flag| flag.name().eq_ignore_ascii_case(name))
    }
}

/// What scarve records in a reservation's comment: `scarve:1 [mem=MB] [cores=N] [from=EPOCH]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Comment {
    pub memory: Option<Megabytes>,
    /// Set if its nodes have unequal shares: `memory` is then for a node with this many cores.
    pub for_cores: Option<usize>,
    /// Set when the start was pulled forward: jobs that end before this may still hold its cores
    /// and GPUs.
    pub whole_from: Option<Time>,
}

impl Comment {
    pub const MARK: &str = "scarve:1";

    /// `Ok(None)` for someone else's comment. Words that this release does not know are skipped.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        let mut words = text.split_whitespace().skip_while(|word| *word != Self::MARK);
        if words.next().is_none() {
            return Ok(None);
        }
        let mut comment = Self::default();
        for (key, value) in words.filter_map(|word| word.split_once('=')) {
            let bad = || format!("`{key}={value}` in scarve's comment is not a whole number");
            match key {
                "mem" => comment.memory = Some(Megabytes(value.parse().map_err(|_| bad())?)),
                "cores" => comment.for_cores = value.parse().ok(),
                "from" => {
                    comment.whole_from =
                        Some(value.parse().ok().and_then(Time::from_epoch).ok_or_else(bad)?)
                }
                _ => {}
            }
        }
        Ok(Some(comment))
    }
}

impl fmt::Display for Comment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::MARK)?;
        if let Some(memory) = self.memory {
            write!(f, " mem={}", memory.0)?;
        }
        if let Some(cores) = self.for_cores {
            write!(f, " cores={cores}")?;
        }
        self.whole_from.map_or(Ok(()), |time| write!(f, " from={}", time.epoch()))
    }
}
