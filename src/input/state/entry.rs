//! What all sources together say of one node, partition, reservation or job.

use std::borrow::Cow;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::findings::Findings;
use super::gres;
use super::node_state::is_available;
use super::record::{Field, Form, Kind, Record};
use crate::cluster::{GapStatus, Topic, hostlist};
use crate::input::{InputError, limits};

pub(super) struct Entry<'r> {
    pub name: Cow<'r, str>,
    /// Never empty, and the one that is believed first comes first.
    pub records: Vec<&'r Record<'r>>,
}

impl<'r> Entry<'r> {
    pub fn form(&self) -> Form {
        self.records[0].form
    }

    pub fn error(&self, cause: impl AsRef<str>) -> InputError {
        self.records[0].name().error(cause)
    }

    pub fn find(&self, key: &str) -> Option<&'r Field<'r>> {
        // `scontrol` leaves out what is not set, so slurm.conf has nothing to add to it.
        let adds =
            |record: &&&Record<'_>| record.form != Form::Conf || self.form() != Form::Scontrol;
        self.records.iter().filter(adds).find_map(|record| record.find(key))
    }

    pub fn has(&self, key: &str) -> bool {
        self.find(key).is_some()
    }

    /// The field, unless it is absent or holds one of Slurm's words for nothing.
    pub fn get(&self, key: &str) -> Option<&'r Field<'r>> {
        self.find(key).filter(|field| !field.is_void())
    }

    pub fn text(&self, key: &str) -> Option<&'r str> {
        self.get(key).map(|field| &*field.value)
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        self.text(key).into_iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    /// The field, whatever it holds. Slurm always prints it, so without it the record was cut
    /// short.
    pub fn require(&self, key: &str) -> Result<&'r Field<'r>, InputError> {
        self.find(key).ok_or_else(|| {
            self.error(format!("{} has no {key}; is the output cut short?", self.name))
        })
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, InputError> {
        self.get(key).map(|field| field.parse(read)).transpose()
    }
}

/// Groups the records by what they are about, and compares those that meet.
pub(super) fn merge<'r>(
    kind: Kind,
    records: &'r [Record<'r>],
    findings: &mut Findings,
) -> Result<Vec<Entry<'r>>, InputError> {
    let mut groups: IndexMap<Cow<'r, str>, Vec<&'r Record<'r>>> =
        IndexMap::with_capacity(records.len());
    let mut named: Vec<_> =
        records.par_iter().map(|record| (record, identity(kind, record))).collect();
    named.sort_by_key(|(record, _)| record.form);
    for (record, identity) in named {
        if kind == Kind::Node && record.form >= Form::Table {
            for name in record.name().parse(hostlist::expand)? {
                groups.entry(name.into()).or_default().push(record);
            }
        } else {
            groups.entry(identity).or_default().push(record);
        }
        if kind == Kind::Node && groups.len() > limits::NODES {
            return Err(record
                .name()
                .error(format!("the state passes the limit of {} nodes", limits::NODES)));
        }
    }
    let entries = groups.into_iter().map(|(name, records)| Entry { name, records }).collect_vec();
    compare(kind, &entries, findings)?;
    Ok(entries)
}

/// `squeue` calls a task of an array `12_3`, and a part of a heterogeneous job `12+1`.
fn identity<'r>(kind: Kind, record: &'r Record<'r>) -> Cow<'r, str> {
    let joined =
        |whole, sign, part| Some(format!("{}{sign}{}", record.value(whole)?, record.value(part)?));
    let composite = || {
        joined("ArrayJobId", '_', "ArrayTaskId").or_else(|| joined("HetJobId", '+', "HetJobOffset"))
    };
    (kind == Kind::Job)
        .then(composite)
        .flatten()
        .map_or(Cow::Borrowed(&record.name().value), Cow::Owned)
}

fn compared_keys(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Config => &["ClusterName", "SLURM_VERSION", "SelectType", "SelectTypeParameters"],
        Kind::Node => &[
            "CPUTot",
            "Sockets",
            "CoresPerSocket",
            "ThreadsPerCore",
            "RealMemory",
            "Gres",
            "CPUAlloc",
            "State",
        ],
        Kind::Partition => &["Nodes", "State", "Default", "OverSubscribe", "DefMemPerCPU"],
        Kind::Reservation => &["Nodes", "CoreCnt", "TRES", "StartTime", "EndTime"],
        Kind::Job => &["JobState", "NumCPUs", "CPU_IDs", "EndTime"],
        Kind::Switch | Kind::Block => &[],
    }
}

fn compare(kind: Kind, entries: &[Entry<'_>], findings: &mut Findings) -> Result<(), InputError> {
    let mut conflicts: IndexMap<(&str, &str), (Vec<&str>, String)> = IndexMap::new();
    for entry in entries {
        let first = entry.records[0];
        for other in &entry.records[1..] {
            let same_form = other.form == first.form;
            if kind == Kind::Node
                && same_form
                && first.form == Form::Conf
                && first.place().shares_source_with(&other.place())
            {
                return Err(other.name().error(format!(
                    "{} is defined twice, first at {}",
                    entry.name,
                    first.place()
                )));
            }
            let pairs =
                compared_keys(kind).iter().filter_map(|key| first.find(key).zip(other.find(key)));
            for (kept, dropped) in
                pairs.filter(|(kept, dropped)| !agree(kind, kept, dropped, first.form, other.form))
            {
                let key = kept.key;
                let value = &kept.value;
                let place = kept.place;
                if same_form
                    && first.form != Form::Table
                    && (kind != Kind::Config || key == "ClusterName")
                {
                    let cause = format!(
                        "{} conflicts with the {value} that {place} gives for {}",
                        dropped.value, entry.name
                    );
                    return Err(dropped.error(format!("{cause}; give one snapshot only")));
                }
                let example = || {
                    format!(
                        "{key}={value} at {place}, which is used, and {} at {}",
                        dropped.value, dropped.place
                    )
                };
                conflicts
                    .entry((key, &dropped.place.source.name))
                    .or_insert_with(|| (Vec::new(), example()))
                    .0
                    .push(&entry.name);
            }
        }
    }
    for (names, example) in conflicts.into_values() {
        findings.note_on(
            names,
            Topic::ConflictingSources,
            GapStatus::Conflicting,
            &format!("the sources conflict: {example}"),
            None,
        );
    }
    Ok(())
}

fn agree(kind: Kind, one: &Field<'_>, other: &Field<'_>, first: Form, second: Form) -> bool {
    let a = &*one.value;
    let b = &*other.value;
    let words = |list: &str| {
        list.to_lowercase().split([',', '+']).map(str::to_owned).sorted().collect_vec()
    };
    let names = |list: &str| {
        hostlist::expand(list).map(|names| names.into_iter().sorted().dedup().collect_vec())
    };
    match one.key {
        _ if a.eq_ignore_ascii_case(b) || (one.is_void() && other.is_void()) => true,
        // Each form spells these in its own way.
        "StartTime" | "EndTime" => first != second || a.contains('-') != b.contains('-'),
        "State" if kind == Kind::Node => {
            (second == Form::Conf && first != second) || is_available(a) == is_available(b)
        }
        // slurm.conf can name sets of nodes, so its partitions are compared once those are known.
        "Nodes" => (second == Form::Conf && first != second) || names(a) == names(b),
        "Gres" => gres::same_gpus(a, b),
        _ => words(a) == words(b),
    }
}
