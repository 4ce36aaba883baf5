//! The keys of `scontrol create reservation` and `scontrol update reservation`.

use itertools::Itertools;

use super::reader::{Reader, Verb, abbreviates, key_and_value};
use crate::cluster::{Flag, Rule};
use crate::command::{
    CREATE_FAILED, Change, Constraint, NodeList, ReservationLine, Spelling, Tres, UPDATE_FAILED,
};
use crate::input::error::suggestion;
use crate::input::values;

/// Each key with the fewest letters that stand for it. The first that matches counts.
const KEYS: [(&str, usize); 24] = [
    ("Accounts", 1),
    ("AllowedPartitions", 2),
    ("Comment", 3),
    ("Flags", 2),
    ("Groups", 1),
    ("Users", 1),
    ("QOS", 1),
    ("ReservationName", 1),
    ("BurstBuffer", 2),
    ("StartTime", 2),
    ("EndTime", 1),
    ("Duration", 1),
    ("MaxStartDelay", 2),
    ("NodeCnt", 5),
    ("NodeCount", 5),
    ("CoreCnt", 5),
    ("CoreCount", 5),
    ("CPUCnt", 5),
    ("CPUCount", 5),
    ("Nodes", 5),
    ("Features", 2),
    ("Licenses", 2),
    ("PartitionName", 1),
    ("TRES", 1),
];
const PER_NODE: &str = "TRESPerNode";

const CREATE: Verb = Verb { failed: CREATE_FAILED, nothing_done: "No reservation created." };
const UPDATE: Verb = Verb { failed: UPDATE_FAILED, nothing_done: "No reservation update." };

impl Reader<'_> {
    pub(super) fn create(&mut self, words: &[&str]) -> ReservationLine {
        let mut line = self.reservation(words, CREATE);
        let mut lacks = |text: &str, advice: &str| {
            self.reject(CREATE.by_scontrol(text), Rule::InvalidCommand, advice)
        };
        let length = line.duration.map(|(_, length)| length.seconds());
        match (line.start, line.end, length) {
            (None, ..) => {}
            (_, None, None) => {
                lacks("An end time or duration must be given", "it needs Duration= or EndTime=")
            }
            (Some(start), Some(end), Some(length)) if start + length != end => {
                lacks(
                    "StartTime + Duration does not equal EndTime",
                    "give Duration= or EndTime=, not both",
                );
            }
            (Some(start), Some(end), _) if start > end => {
                lacks("Start time cannot be after end time", "EndTime= lies before StartTime=")
            }
            _ => {}
        }
        let has_amount = line.nodes.is_some()
            || line.node_count.is_some()
            || !line.cores.is_empty()
            || line.tres.is_some();
        let has_amount =
            has_amount || line.other("Licenses").or(line.other("BurstBuffer")).is_some();
        if !has_amount && line.partition.is_some() {
            line.nodes = Some((Change::Set, NodeList::All));
        } else if !has_amount {
            lacks(
                "CoreCnt, Nodes, NodeCnt, TRES or Watts must be specified",
                "it needs Nodes=, NodeCnt=, CoreCnt= or TRES=",
            );
        }
        if line.flags.contains(&Flag::PartNodes)
            && (line.partition.is_none() || !matches!(line.nodes, Some((_, NodeList::All))))
        {
            lacks(
                "PART_NODES flag requires specifying a Partition and ALL nodes",
                "PART_NODES goes with Partition= and Nodes=ALL",
            );
        }
        let named = |key: &str| {
            line.access.iter().any(|(name, _, names)| *name == key && !names.is_empty())
        };
        if line.access.iter().all(|(.., names)| names.is_empty()) {
            lacks(
                "Either Users/Groups and/or Accounts must be specified",
                "it needs Users=, Groups= or Accounts=",
            );
        } else if named("Users") && named("Groups") {
            lacks(
                "Users and Groups are mutually exclusive.  You can have one or the other, but not \
                 both",
                "give Users= or Groups=, not both",
            );
        }
        if line.start.is_none() {
            self.mend(
                CREATE.by_scontrol("A start time must be given"),
                Rule::InvalidCommand,
                "it needs StartTime=",
            );
            self.understood &= line.end.is_some() || length.is_some();
            line.start = Some(self.clock.now);
        }
        if line.recurrences.is_empty() && line.flags.remove(&Flag::ForceStart) {
            let error = CREATE.by_scontrol("FORCE_START flag requires a reoccuring reservation");
            self.mend(
                error,
                Rule::IgnoreJobs,
                "FORCE_START is only for recurring reservations, and frees nothing",
            );
        }
        line
    }

    pub(super) fn update(&mut self, words: &[&str]) -> ReservationLine {
        let line = self.reservation(words, UPDATE);
        match &line.name {
            Some(name) => self.check_reservation(
                name,
                &format!("{UPDATE_FAILED}Requested reservation is invalid"),
            ),
            None => self.reject(
                UPDATE.by_scontrol("Reservation must be given"),
                Rule::InvalidCommand,
                "it needs ReservationName=",
            ),
        }
        line
    }

    fn reservation(&mut self, words: &[&str], verb: Verb) -> ReservationLine {
        let mut line = ReservationLine::default();
        for &word in words {
            match key_and_value(word) {
                Some((typed, change, value)) => {
                    if let Some(key) = self.key(typed, word, verb) {
                        self.set(&mut line, (key, change, value), word, verb);
                    }
                }
                None if word.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("res")) => {}
                None if word.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("sk")) => {
                    line.skips = true
                }
                None => {
                    let error = verb.by_scontrol(&format!(
                        "Misformatted parameter '{word}', most options have a parameter after '='"
                    ));
                    if line.name.is_none() && words.get(1) == Some(&word) {
                        self.mend(
                            error,
                            Rule::InvalidCommand,
                            format!("the name must be written ReservationName={word}"),
                        );
                        line.name = Some(word.to_owned());
                    } else {
                        self.reject(
                            error,
                            Rule::InvalidCommand,
                            format!("`{word}` is not of the form Key=Value"),
                        );
                    }
                }
            }
        }
        let in_tres =
            line.tres.as_mut().filter(|tres| tres.cores.is_some() && !line.cores.is_empty());
        if let Some(tres) = in_tres.filter(|_| self.cluster.release.refuses_repeated_counts()) {
            self.mend(
                format!("{}CPU count specification invalid", verb.failed),
                Rule::InvalidCommand,
                "cpu= and CoreCnt= both count cores, so give one",
            );
            self.understood &= tres.cores.take() == Some(line.cores[0]);
        }
        if line.node_count.and(line.tres.as_ref().and_then(|tres| tres.nodes)).is_some()
            && self.cluster.release.refuses_repeated_counts()
        {
            self.reject(
                format!("{}Node count specification invalid", verb.failed),
                Rule::InvalidCommand,
                "give node= or NodeCnt=, not both",
            );
        }
        line
    }

    fn key(&mut self, typed: &str, word: &str, verb: Verb) -> Option<&'static str> {
        let release = self.cluster.release;
        let exists = |key: &str| match key {
            "QOS" | "AllowedPartitions" => release.has_access_by_qos_and_partition(),
            "Comment" => release.has_comments(),
            _ => true,
        };
        let keys = KEYS.into_iter().chain([(PER_NODE, 5)]).filter(|(key, _)| exists(key));
        let found =
            keys.clone().find(|(key, least)| abbreviates(typed, key, *least)).map(|(key, _)| key);
        let error = verb.by_scontrol(&format!("Unknown parameter {word}"));
        match found {
            Some(PER_NODE) if !release.has_tres_per_node() => {
                self.mend(error, Rule::CoresOnly, format!("Slurm {release} has no TRESPerNode="));
                found
            }
            Some(_) => found,
            None if typed.to_ascii_lowercase().starts_with("res") => None,
            None => {
                let meant = [
                    ("node", "Nodes"),
                    ("nodelist", "Nodes"),
                    ("nodename", "Nodes"),
                    ("name", "ReservationName"),
                    ("cores", "CoreCnt"),
                    ("gres", "TRES"),
                    ("constraint", "Features"),
                ];
                let meant = meant
                    .into_iter()
                    .find(|(slip, _)| slip.eq_ignore_ascii_case(typed))
                    .map(|(_, key)| key);
                let hint = meant.map_or_else(
                    || suggestion(typed, keys.map(|(key, _)| key)),
                    |key| format!("; write {key}="),
                );
                self.mend(
                    error,
                    Rule::InvalidCommand,
                    format!("scontrol {release} has no key `{typed}`{hint}"),
                );
                self.understood &= meant.is_some();
                meant
            }
        }
    }

    fn set(
        &mut self,
        line: &mut ReservationLine,
        (key, change, value): (&'static str, Change, &str),
        word: &str,
        verb: Verb,
    ) {
        let failed = |text: &str| format!("{}{text}", verb.failed);
        let is_list = matches!(key, "Accounts" | "AllowedPartitions" | "Groups" | "Users" | "QOS");
        let repeated = line.access.iter().any(|(name, ..)| *name == key)
            || (key.starts_with("TRES") && line.tres.is_some());
        if repeated || (key == "Comment" && line.other(key).is_some()) {
            let error = format!("scontrol: error: Parameter {word} specified more than once");
            let advice = if is_list {
                "list the names with commas"
            } else {
                "TRES= and TRESPerNode= count as one key"
            };
            return self.reject(
                error,
                Rule::InvalidCommand,
                format!("`{word}` repeats a key; {advice}"),
            );
        }
        if change != Change::Set && !is_list && !matches!(key, "Flags" | "Duration" | "Nodes") {
            let error = verb
                .by_scontrol(&format!("The +=/-= notation is not supported when updating {key}"));
            return self.reject(
                error,
                Rule::InvalidCommand,
                format!("{key} can only be set, with ="),
            );
        }
        match key {
            _ if is_list => line.access.push((
                key,
                change,
                value.split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect(),
            )),
            "ReservationName" => line.name = Some(value.to_owned()).filter(|name| !name.is_empty()),
            "Flags" => self.flags(line, change, value, verb),
            "StartTime" => {
                line.start =
                    Some(self.time(value, &verb.by_scontrol(&format!("Invalid start time {word}"))))
            }
            "EndTime" => {
                line.end =
                    Some(self.time(value, &verb.by_scontrol(&format!("Invalid end time {word}"))))
            }
            "Duration" => {
                line.duration = Some((
                    change,
                    self.length(value, &verb.by_scontrol(&format!("Invalid duration {word}"))),
                ))
            }
            "NodeCnt" | "NodeCount" => match Self::count(value) {
                Some(count) => line.node_count = Some(count).filter(|&count| count > 0),
                None => {
                    let error = format!("scontrol: error: \"{value}\" is not a valid node count");
                    self.reject(
                        error,
                        Rule::InvalidCommand,
                        format!("`{value}` is not one whole number of nodes"),
                    );
                }
            },
            "CoreCnt" | "CoreCount" | "CPUCnt" | "CPUCount" => self.cores(line, value),
            "Nodes" if value.eq_ignore_ascii_case("all") => {
                line.nodes = Some((change, NodeList::All))
            }
            "Nodes" if value.is_empty() => line.nodes = None,
            "Nodes" => {
                line.nodes = Some((
                    change,
                    NodeList::Named(self.nodes(value, &failed("Invalid node name specified"))),
                ))
            }
            "Features" if !value.is_empty() => {
                line.features = Constraint::parse(value);
                if line.features.as_ref().is_none_or(Constraint::must_match) {
                    let message = format!(
                        "`{value}` is not a feature expression that a reservation takes, such as \
                         a&b or a|b"
                    );
                    self.reject(
                        failed("Invalid feature specification"),
                        Rule::InvalidCommand,
                        message,
                    );
                }
            }
            "PartitionName" => {
                self.check_partition(value, &failed("Invalid partition name specified"));
                line.partition = Some(value.to_owned());
            }
            "TRES" | PER_NODE => {
                let spelling = if key == PER_NODE && self.cluster.release.has_tres_per_node() {
                    Spelling::PerNode
                } else {
                    Spelling::Total
                };
                line.tres = Some(self.tres(value, spelling, verb.failed));
            }
            _ => line.others.push((key, value.to_owned())),
        }
    }

    fn cores(&mut self, line: &mut ReservationLine, value: &str) {
        let is_old = self.cluster.release.lists_core_counts();
        let counts: Option<Vec<usize>> =
            value.split(',').map(|count| values::count(count).ok()).collect();
        match counts {
            Some(counts) if counts.len() > 1 && !is_old => {
                let error = "scontrol: error: Using a comma separated array for CoreCnt is no \
                             longer valid.";
                self.mend(
                    error,
                    Rule::MultiNode,
                    "CoreCnt= takes one number; for the same on each node, write TRESPerNode=cpu=N",
                );
                self.understood &= counts.iter().all_equal() && line.tres.is_none();
                line.tres.get_or_insert(Tres::new(Spelling::PerNode)).cores = Some(counts[0]);
            }
            Some(counts) => line.cores = counts,
            None if is_old => self.reject(
                format!("scontrol: error: Invalid core count {value}"),
                Rule::InvalidCommand,
                format!("`{value}` is not a number of cores"),
            ),
            // Newer releases read as far as there are digits, and take no digits for no count.
            None => {
                line.cores = vec![
                    values::count(
                        value
                            .split(|character: char| !character.is_ascii_digit())
                            .next()
                            .unwrap_or_default(),
                    )
                    .unwrap_or(0),
                ]
            }
        }
    }
}
