//! The keys of `scontrol create reservation` and `scontrol update reservation`.

use itertools::Itertools;

use super::reader::{Reader, Verb, abbreviates, key_and_value};
use crate::cluster::{AccessKey, Flag, Rule};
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

/// Words that scontrol refuses, each with the key that people mean by it.
const SLIPS: [(&str, &str); 7] = [
    ("node", "Nodes"),
    ("nodelist", "Nodes"),
    ("nodename", "Nodes"),
    ("name", "ReservationName"),
    ("cores", "CoreCnt"),
    ("gres", "TRES"),
    ("constraint", "Features"),
];

/// One `Key=Value` of a line.
struct Setting<'a> {
    /// The whole word as it was typed, which scontrol's errors quote.
    word: &'a str,
    key: &'static str,
    change: Change,
    value: &'a str,
}

const CREATE: Verb = Verb { failed: CREATE_FAILED, nothing_done: "No reservation created." };
const UPDATE: Verb = Verb { failed: UPDATE_FAILED, nothing_done: "No reservation update." };

impl Reader<'_> {
    pub(super) fn create(&mut self, words: &[&str]) -> ReservationLine {
        let mut line = self.reservation(words, CREATE);
        // scontrol reports only its first complaint, so these are in its order.
        self.check_times(&mut line);
        self.check_amount(&mut line);
        self.check_owners(&line);
        if let Some((Change::Add | Change::Remove, _)) = line.nodes {
            let error = format!("{CREATE_FAILED}Invalid node name specified");
            self.reject(error, Rule::InvalidCommand, "only an update can add or remove nodes");
        }
        if line.recurrences.is_empty() && line.flags.remove(&Flag::ForceStart) {
            let error = "scontrol: error: FORCE_START flag requires a reoccuring reservation.";
            let advice = "FORCE_START is only for recurring reservations, and frees nothing";
            self.mend(error, Rule::IgnoreJobs, advice);
        }
        line
    }

    fn reject_create(&mut self, complaint: &str, advice: &str) {
        self.reject(CREATE.by_scontrol(complaint), Rule::InvalidCommand, advice);
    }

    fn check_times(&mut self, line: &mut ReservationLine) {
        if line.start.is_none() {
            let error = CREATE.by_scontrol("A start time must be given");
            self.mend(error, Rule::InvalidCommand, "it needs StartTime=");
        }
        let start = *line.start.get_or_insert(self.clock.now);
        match (line.end, line.duration.map(|(_, length)| length.seconds())) {
            (None, None) => self.reject_create(
                "An end time or duration must be given",
                "it needs Duration= or EndTime=",
            ),
            (Some(end), Some(length)) if start + length != end => self.reject_create(
                "StartTime + Duration does not equal EndTime",
                "give Duration= or EndTime=, not both",
            ),
            (Some(end), _) if start > end => self.reject_create(
                "Start time cannot be after end time",
                "EndTime= lies before StartTime=",
            ),
            _ => {}
        }
    }

    /// A partition with no amount stands for all its nodes.
    fn check_amount(&mut self, line: &mut ReservationLine) {
        let has_amount = line.nodes.is_some()
            || line.node_count.is_some()
            || !line.cores.is_empty()
            || line.tres.is_some()
            || line.other("Licenses").is_some()
            || line.other("BurstBuffer").is_some();
        // scontrol looks at the flag before it fills in the nodes.
        let is_whole_partition =
            line.partition.is_some() && matches!(line.nodes, Some((_, NodeList::All)));
        if line.flags.contains(&Flag::PartNodes) && !is_whole_partition {
            self.reject_create(
                "PART_NODES flag requires specifying a Partition and ALL nodes",
                "PART_NODES goes with Partition= and Nodes=ALL",
            );
        }
        if !has_amount && line.partition.is_some() {
            line.nodes = Some((Change::Set, NodeList::All));
        } else if !has_amount {
            let keys = if self.cluster.release.has_tres_per_node() {
                "TRES"
            } else {
                "BurstBuffer, Licenses"
            };
            self.reject_create(
                &format!("CoreCnt, Nodes, NodeCnt, {keys} or Watts must be specified"),
                "it needs Nodes=, NodeCnt=, CoreCnt= or TRES=",
            );
        }
    }

    fn check_owners(&mut self, line: &ReservationLine) {
        let given = line.access.iter().filter(|(.., names)| !names.is_empty());
        let given = given.map(|&(key, ..)| key).collect_vec();
        if given.is_empty() {
            let has_more = self.cluster.release.has_access_by_qos_and_partition();
            let more = if has_more { ", AllowedPartitions, QOS" } else { "" };
            self.reject_create(
                &format!("Either Users/Groups{more} and/or Accounts must be specified"),
                "it needs Users=, Groups= or Accounts=",
            );
        } else if given.contains(&AccessKey::Users) && given.contains(&AccessKey::Groups) {
            self.reject_create(
                "Users and Groups are mutually exclusive.  You can have one or the other, but not \
                 both",
                "give Users= or Groups=, not both",
            );
        }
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
            if let Some((typed, change, value)) = key_and_value(word) {
                if let Some(key) = self.key(typed, word, verb) {
                    self.set(&mut line, &Setting { word, key, change, value }, verb);
                }
            } else if begins_with(word, "sk") {
                line.skips = true;
            } else if !begins_with(word, "res") {
                let is_second = words.get(1) == Some(&word);
                self.bare_word(&mut line, word, is_second, verb);
            }
        }
        self.check_repeated_counts(&mut line, verb);
        line
    }

    /// A word without `=` is a fault, but straight after `reservation` it is plainly the name.
    fn bare_word(&mut self, line: &mut ReservationLine, word: &str, is_second: bool, verb: Verb) {
        let error = verb.by_scontrol(&format!(
            "Misformatted parameter '{word}', most options have a parameter after '='"
        ));
        if line.name.is_none() && is_second {
            let advice = format!("the name must be written ReservationName={word}");
            self.mend(error, Rule::InvalidCommand, advice);
            line.name = Some(word.to_owned());
        } else {
            let advice = format!("`{word}` is not of the form Key=Value");
            self.reject(error, Rule::InvalidCommand, advice);
        }
    }

    fn check_repeated_counts(&mut self, line: &mut ReservationLine, verb: Verb) {
        if !self.cluster.release.refuses_repeated_counts() {
            return;
        }
        let Some(tres) = &mut line.tres else { return };
        if tres.cores.is_some() && !line.cores.is_empty() {
            let error = format!("{}CPU count specification invalid", verb.failed);
            self.mend(
                error,
                Rule::InvalidCommand,
                "cpu= and CoreCnt= both count cores, so give one",
            );
            self.understood &= tres.cores.take() == Some(line.cores[0]);
        }
        if tres.nodes.is_some() && line.node_count.is_some() {
            let error = format!("{}Node count specification invalid", verb.failed);
            self.reject(error, Rule::InvalidCommand, "give node= or NodeCnt=, not both");
        }
    }

    /// The key that `typed` stands for, or the one that was plainly meant.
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
            None if begins_with(typed, "res") => None,
            None => {
                let slip = SLIPS.into_iter().find(|(slip, _)| slip.eq_ignore_ascii_case(typed));
                let meant = slip.map(|(_, key)| key);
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

    fn set(&mut self, line: &mut ReservationLine, setting: &Setting<'_>, verb: Verb) {
        let &Setting { word, key, change, value } = setting;
        let failed = |text: &str| format!("{}{text}", verb.failed);
        let invalid = |what: &str| verb.by_scontrol(&format!("Invalid {what} {word}"));
        let list = AccessKey::named(key);
        let is_list = list.is_some();
        let repeated = line.access.iter().any(|&(given, ..)| Some(given) == list)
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
        let takes_signs = is_list
            || matches!(key, "Flags" | "Duration")
            || (key == "Nodes" && self.cluster.release.edits_node_lists());
        if change != Change::Set && !takes_signs {
            let typed = key_and_value(word).map_or(key, |(typed, ..)| typed);
            let error = verb
                .by_scontrol(&format!("The +=/-= notation is not supported when updating {typed}"));
            return self.reject(
                error,
                Rule::InvalidCommand,
                format!("{key} can only be set, with ="),
            );
        }
        if let Some(key) = list {
            let names = value.split(',').filter(|name| !name.is_empty());
            return line.access.push((key, change, names.map(str::to_owned).collect()));
        }
        match key {
            "ReservationName" => line.name = Some(value.to_owned()).filter(|name| !name.is_empty()),
            "Flags" => self.flags(line, change, value, verb),
            "StartTime" => line.start = Some(self.time(value, &invalid("start time"))),
            "EndTime" => line.end = Some(self.time(value, &invalid("end time"))),
            "Duration" => line.duration = Some((change, self.length(value, &invalid("duration")))),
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
            "Nodes" if value.starts_with(['+', '-']) && self.cluster.release.edits_node_lists() => {
                self.signed_nodes(line, value, &failed("Invalid node name specified"))
            }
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

    /// Reads a list such as `+n[2,4],-n3`, each part of which needs a sign.
    fn signed_nodes(&mut self, line: &mut ReservationLine, list: &str, error: &str) {
        let mut added = Vec::new();
        let mut dropped = Vec::new();
        let mut is_in_brackets = false;
        for part in list.split(|character| {
            is_in_brackets = (is_in_brackets || character == '[') && character != ']';
            character == ',' && !is_in_brackets
        }) {
            match part.split_at_checked(1) {
                Some(("+", names)) => added.extend(self.nodes(names, error)),
                Some(("-", names)) => dropped.extend(self.nodes(names, error)),
                _ => self.reject(
                    error,
                    Rule::InvalidCommand,
                    format!("`{part}` needs a + or a -, like the nodes before it"),
                ),
            }
        }
        if added.is_empty() {
            line.nodes = Some((Change::Remove, NodeList::Named(dropped)));
        } else {
            line.nodes = Some((Change::Add, NodeList::Named(added)));
            line.dropped_nodes = dropped;
        }
    }

    fn cores(&mut self, line: &mut ReservationLine, value: &str) {
        let takes_lists = self.cluster.release.lists_core_counts();
        let counts: Option<Vec<usize>> =
            value.split(',').map(|count| values::count(count).ok()).collect();
        match counts {
            Some(counts) if counts.len() > 1 && !takes_lists => {
                let error = "scontrol: error: Using a comma separated array for CoreCnt is no \
                             longer valid.";
                let is_even = counts.iter().all_equal() && line.tres.is_none();
                let advice = if is_even {
                    "for the same on each node, write TRESPerNode=cpu=N"
                } else {
                    "unequal counts take a reservation for each node"
                };
                self.mend(error, Rule::MultiNode, format!("CoreCnt= takes one number; {advice}"));
                if is_even {
                    line.tres =
                        Some(Tres { cores: Some(counts[0]), ..Tres::new(Spelling::PerNode) });
                } else {
                    line.cores = counts;
                }
            }
            Some(counts) => line.cores = counts,
            None if takes_lists => self.reject(
                format!("scontrol: error: Invalid core count {value}"),
                Rule::InvalidCommand,
                format!("`{value}` is not a number of cores"),
            ),
            // The other releases read as far as there are digits, and take no digits for no count.
            None => {
                let digits = value.split(|character: char| !character.is_ascii_digit()).next();
                line.cores = vec![values::count(digits.unwrap_or_default()).unwrap_or(0)];
            }
        }
    }
}

fn begins_with(word: &str, start: &str) -> bool {
    word.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start))
}
