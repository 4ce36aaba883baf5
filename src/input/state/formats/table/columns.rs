//! What the columns of `sinfo` and `squeue` mean, and what can stand in each.

use crate::cluster::hostlist;
use crate::input::state::record::Kind;
use crate::input::values;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    /// `NODELIST`, which is the name that Slurm knows a node by.
    Nodes,
    Hosts,
    NodeState,
    /// Allocated, idle, other and total.
    CpuStates,
    Layout,
    Gres,
    GresUsed,
    JobId,
    JobState,
    /// A job's nodes, or in parentheses why it waits.
    NodesOrReason,
    /// The rest go under this name of `scontrol`'s.
    Count(&'static str),
    Duration(&'static str),
    Word(&'static str),
    Text(&'static str),
    Other,
}

use Meaning::*;

const OF_NODES: &[(&str, Meaning)] = &[
    ("NODELIST", Nodes),
    ("HOSTNAMES", Hosts),
    ("NODE_ADDR", Hosts),
    ("STATE", NodeState),
    ("STATECOMPLETE", NodeState),
    ("CPUS", Count("CPUTot")),
    ("CPUS(A/I/O/T)", CpuStates),
    ("S:C:T", Layout),
    ("SOCKETS", Count("Sockets")),
    ("CORES", Count("CoresPerSocket")),
    ("THREADS", Count("ThreadsPerCore")),
    ("MEMORY", Count("RealMemory")),
    ("ALLOCMEM", Count("AllocMem")),
    ("WEIGHT", Count("Weight")),
    ("NODES", Count("NodeCnt")),
    ("GRES", Gres),
    ("GRES_USED", GresUsed),
    ("PARTITION", Word("Partitions")),
    ("AVAIL", Word("PartitionState")),
    ("TIMELIMIT", Duration("MaxTime")),
    ("AVAIL_FEATURES", Word("AvailableFeatures")),
    ("FEATURES", Word("AvailableFeatures")),
    ("ACTIVE_FEATURES", Word("ActiveFeatures")),
    ("VERSION", Word("Version")),
];

const OF_JOBS: &[(&str, Meaning)] = &[
    ("JOBID", JobId),
    ("ST", JobState),
    ("STATE", JobState),
    ("NODELIST", NodesOrReason),
    ("NODELIST(REASON)", NodesOrReason),
    ("NAME", Text("JobName")),
    ("REASON", Text("Reason")),
    ("USER", Word("UserId")),
    ("ACCOUNT", Word("Account")),
    ("PARTITION", Word("Partition")),
    ("RESERVATION", Word("Reservation")),
    ("TIME", Duration("RunTime")),
    ("TIME_LIMIT", Duration("TimeLimit")),
    ("TIME_LEFT", Duration("TimeLeft")),
    ("START_TIME", Text("StartTime")),
    ("END_TIME", Text("EndTime")),
    ("NODES", Count("NumNodes")),
    ("CPUS", Count("NumCPUs")),
    ("TRES_ALLOC", Word("AllocTRES")),
    ("TRES_PER_NODE", Word("TresPerNode")),
    ("FEATURES", Word("Features")),
];

const OF_RESERVATIONS: &[(&str, Meaning)] =
    &[("RESV_NAME", Word("ReservationName")), ("NODELIST", NodesOrReason)];

const JOB_STATES: [(&str, &str); 24] = [
    ("BF", "BOOT_FAIL"),
    ("CA", "CANCELLED"),
    ("CD", "COMPLETED"),
    ("CF", "CONFIGURING"),
    ("CG", "COMPLETING"),
    ("DL", "DEADLINE"),
    ("F", "FAILED"),
    ("NF", "NODE_FAIL"),
    ("OOM", "OUT_OF_MEMORY"),
    ("PD", "PENDING"),
    ("PR", "PREEMPTED"),
    ("R", "RUNNING"),
    ("RD", "RESV_DEL_HOLD"),
    ("RF", "REQUEUE_FED"),
    ("RH", "REQUEUE_HOLD"),
    ("RQ", "REQUEUED"),
    ("RS", "RESIZING"),
    ("RV", "REVOKED"),
    ("S", "SUSPENDED"),
    ("SE", "SPECIAL_EXIT"),
    ("SI", "SIGNALING"),
    ("SO", "STAGE_OUT"),
    ("ST", "STOPPED"),
    ("TO", "TIMEOUT"),
];

/// The short and the long word of `sinfo`, and the words of `scontrol`.
const NODE_STATES: [(&str, &str, &str); 21] = [
    ("alloc", "allocated", "ALLOCATED"),
    ("block", "blocked", "IDLE+BLOCKED"),
    ("boot", "reboot", "DOWN+REBOOT_ISSUED"),
    ("comp", "completing", "IDLE+COMPLETING"),
    ("down", "down", "DOWN"),
    ("drain", "drained", "IDLE+DRAIN"),
    ("drng", "draining", "ALLOCATED+DRAIN"),
    ("fail", "fail", "IDLE+FAIL"),
    ("failg", "failing", "ALLOCATED+FAIL"),
    ("futr", "future", "FUTURE"),
    ("idle", "idle", "IDLE"),
    ("inval", "invalid_reg", "UNKNOWN+INVALID_REG"),
    ("maint", "maintenance", "IDLE+MAINTENANCE"),
    ("mix", "mixed", "MIXED"),
    ("npc", "perfctrs", "IDLE+PERFCTRS"),
    ("plnd", "planned", "IDLE+PLANNED"),
    ("pow_dn", "power_down", "IDLE+POWERED_DOWN"),
    ("pow_up", "power_up", "IDLE+POWERING_UP"),
    ("resv", "reserved", "IDLE+RESERVED"),
    ("unk", "unknown", "UNKNOWN"),
    ("cloud", "powered_down", "IDLE+CLOUD+POWERED_DOWN"),
];

const STATE_SIGNS: [(char, &str); 10] = [
    ('*', "NOT_RESPONDING"),
    ('~', "POWERED_DOWN"),
    ('#', "POWERING_UP"),
    ('!', "POWER_DOWN"),
    ('%', "POWERING_DOWN"),
    ('$', "MAINTENANCE"),
    ('@', "REBOOT_REQUESTED"),
    ('^', "REBOOT_ISSUED"),
    ('-', "PLANNED"),
    ('+', "COMPLETING"),
];

/// The one heading with colons in it, which would otherwise pass for separators.
const LAYOUT: &str = "S:C:T";

/// The words of a header. Whatever stands between them is its separator.
pub(super) fn headings(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(start) = text.find(|character: char| character.is_ascii_alphabetic()) {
        text = &text[start..];
        let plain = text
            .find(|character: char| !character.is_ascii_alphanumeric() && character != '_')
            .unwrap_or(text.len());
        let end = match text[plain..].strip_prefix('(') {
            _ if text.get(..LAYOUT.len()).is_some_and(|head| head.eq_ignore_ascii_case(LAYOUT)) => {
                LAYOUT.len()
            }
            Some(rest) => {
                let inside = rest
                    .bytes()
                    .take_while(|byte| byte.is_ascii_alphabetic() || *byte == b'/')
                    .count();
                plain + 1 + inside + usize::from(rest[inside..].starts_with(')'))
            }
            None => plain,
        };
        words.push(&text[..end]);
        text = &text[end..];
    }
    words
}

pub(super) fn job_state(cell: &str) -> Option<&'static str> {
    let is_named = |(short, long): &&(&str, &str)| {
        cell == *short || (cell.len() >= 6 && long.starts_with(cell))
    };
    JOB_STATES.iter().find(is_named).map(|(_, long)| *long)
}

pub(super) fn node_state(cell: &str) -> Option<String> {
    let word = cell.trim_end_matches(STATE_SIGNS.map(|(sign, _)| sign));
    let (first, flags) = word.split_once('+').unwrap_or((word, ""));
    let first = first.to_ascii_lowercase();
    let (.., base) =
        NODE_STATES.iter().find(|(short, long, _)| first == *short || first == *long)?;
    let signs = STATE_SIGNS
        .iter()
        .filter(|(sign, _)| cell[word.len()..].contains(*sign))
        .map(|(_, flag)| *flag);
    let words = [*base, flags].into_iter().chain(signs).filter(|word| !word.is_empty());
    Some(itertools::join(words, "+").to_ascii_uppercase())
}

fn are_numbers(cell: &str, separator: char, count: usize) -> bool {
    cell.split(separator).count() == count
        && cell.split(separator).all(|part| part.trim_end_matches('+').parse::<u64>().is_ok())
}

impl Meaning {
    /// A narrow column cuts its heading short, as in `TIME_LIMI`.
    pub fn of(kind: Kind, heading: &str) -> Self {
        let known = match kind {
            Kind::Job => OF_JOBS,
            Kind::Reservation => OF_RESERVATIONS,
            _ => OF_NODES,
        };
        let heading = heading.to_ascii_uppercase();
        let begun =
            || known.iter().find(|(name, _)| heading.len() >= 7 && name.starts_with(&heading));
        known
            .iter()
            .find(|(name, _)| *name == heading)
            .or_else(begun)
            .map_or(Other, |(_, meaning)| *meaning)
    }

    pub fn admits(self, cell: &str) -> bool {
        let is_word = !cell.contains(char::is_whitespace);
        let is_nothing = matches!(cell, "" | "(null)" | "N/A" | "n/a");
        let is_hostlist = || {
            let plain = cell
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || "[],-_.".contains(character));
            plain
                && cell.starts_with(char::is_alphanumeric)
                && !cell.ends_with([',', '.'])
                && hostlist::count(cell).is_ok()
        };
        match self {
            Nodes => cell.is_empty() || is_hostlist(),
            Hosts => is_nothing || is_hostlist(),
            NodesOrReason => {
                is_nothing || is_hostlist() || (cell.starts_with('(') && cell.ends_with(')'))
            }
            NodeState => cell == "n/a" || node_state(cell).is_some(),
            JobState => job_state(cell).is_some(),
            JobId => {
                is_word
                    && cell.starts_with(|first: char| first.is_ascii_digit())
                    && !cell.contains(char::is_alphabetic)
            }
            CpuStates => are_numbers(cell, '/', 4),
            Layout => are_numbers(cell, ':', 3),
            Gres | GresUsed => {
                let counted = |entry: &str| {
                    entry.split('(').next().is_some_and(|head| head.contains(':'))
                        && entry.starts_with(char::is_alphabetic)
                };
                is_nothing
                    || (is_word
                        && counted(cell)
                        && cell.matches('(').count() == cell.matches(')').count()
                        && !cell.ends_with([':', ',']))
            }
            Count(_) => {
                is_nothing
                    || cell.starts_with(|first: char| first.is_ascii_digit())
                        && cell
                            .chars()
                            .all(|character| character.is_ascii_digit() || "+-".contains(character))
            }
            Duration(_) => {
                is_nothing
                    || matches!(cell, "infinite" | "UNLIMITED" | "INVALID" | "NOT_SET")
                    || values::printed_duration(cell).is_ok()
            }
            Word(_) => is_word,
            Text(_) | Other => true,
        }
    }

    /// Whether ordinary words cannot be taken for such a cell.
    pub fn is_distinctive(self) -> bool {
        !matches!(self, Nodes | Hosts | NodesOrReason | Word(_) | Text(_) | Other)
    }

    pub fn is_read(self) -> bool {
        !matches!(self, Other | Text("JobName"))
    }
}
