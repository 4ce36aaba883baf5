//! Writes a snapshot again with pseudonyms for people and their work. Only fields that scarve reads
//! are written, so that one which a future Slurm adds cannot leak.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use itertools::Itertools;

use super::findings::{TOPOCONF, command_for};
use super::formats::ANONYMIZED;
use super::gather::gather;
use super::record::{Field, Form, Kind, Record};
use super::records::{DATE, HEADING, RawRecords};
use super::roster::{Roster, Subject};
use crate::cluster::{Comment, History};
use crate::input::history::{self, Pseudonym};
use crate::input::{InputError, Source};

const KINDS: [Kind; 7] = [
    Kind::Config,
    Kind::Node,
    Kind::Partition,
    Kind::Reservation,
    Kind::Job,
    Kind::Switch,
    Kind::Block,
];

/// The new snapshot, and a warning if it still has a name that was replaced elsewhere.
pub(crate) fn anonymize(
    sources: &[Source],
    history: Option<&History>,
) -> Result<(String, Option<String>), InputError> {
    let raw = gather(sources)?;
    let records = || KINDS.into_iter().flat_map(|kind| raw.of(kind));
    if let Some(other) = records().find(|record| record.form != Form::Scontrol) {
        return Err(other.place().error(
            "only the text of `scontrol show`, with gres.conf and `sacctmgr` lists, can be \
             anonymized",
        ));
    }
    let mut names = Pseudonyms::default();
    // People come first, so that they are known when a reservation's name is looked through.
    records().flat_map(|record| &record.fields).for_each(|field| drop(names.people(field)));
    let rosters = || {
        raw.rosters
            .iter()
            .filter(|roster| !roster.is_partial && roster.subject != Subject::Reservations)
    };
    rosters()
        .flat_map(Roster::rows)
        .flat_map(|row| row.0)
        .for_each(|cell| drop(names.people(&cell)));
    if let Some(history) = history {
        for (user, account) in history.jobs.iter().map(|job| (job.user, job.account)).unique() {
            for (class, name) in [("user", user), ("account", account)] {
                if !name.is_empty() {
                    names.of(class, &history.names[name]);
                }
            }
        }
    }

    let mut text = format!("{ANONYMIZED}\n");
    let _ = raw.zones.iter().try_for_each(|zone| writeln!(text, "$ export TZ={}", zone.value));
    for moment in raw.moments.iter().filter(|moment| moment.key == DATE) {
        let _ = writeln!(text, "$ date -Iseconds\n{}", moment.value);
    }
    for roster in rosters() {
        let _ = writeln!(text, "$ sacctmgr -P show\n{}", roster.headings().join("|"));
        let _ = roster.rows().try_for_each(|row| {
            writeln!(text, "{}", row.0.iter().map(|cell| names.value(cell)).join("|"))
        });
    }
    for kind in KINDS.into_iter().filter(|kind| raw.covers(*kind)) {
        let _ = writeln!(text, "$ {}", command_for(kind).unwrap_or_default());
        text += &section(&raw, kind, &mut names);
    }
    for conf in raw.gres_confs.iter().filter(|conf| conf.hosts.is_none()) {
        let _ = writeln!(
            text,
            "$ cat /etc/slurm/gres.conf\n{}",
            conf.statements(|field| names.device(field)).join("\n")
        );
    }
    for file in &raw.topology_files {
        let _ = write!(text, "$ {TOPOCONF}\n{}", file.rewritten());
    }
    text.extend(history.map(|history| {
        history::written(history, |kind, name| match kind {
            Pseudonym::User => names.of("user", name),
            Pseudonym::Account => names.of("account", name),
            Pseudonym::Reservation => names.reservation(name),
        })
    }));
    let kept = raw
        .of(Kind::Node)
        .iter()
        .chain(raw.of(Kind::Partition))
        .map(|record| &*record.name().value);
    let shared: BTreeSet<&str> =
        kept.flat_map(words).filter(|word| names.person(word).is_some()).collect();
    let warning = "requests refer to nodes and partitions by name, so these names of users, \
                   accounts or groups remain in theirs";
    Ok((text, (!shared.is_empty()).then(|| format!("{warning}: {}", shared.iter().join(", ")))))
}

fn section(raw: &RawRecords<'_>, kind: Kind, names: &mut Pseudonyms) -> String {
    let records = raw.of(kind);
    match kind {
        Kind::Config => {
            let heading = raw
                .moments
                .iter()
                .filter(|moment| moment.key == HEADING)
                .map(|moment| format!("{} {}\n", moment.key, moment.value));
            heading
                .chain(records.iter().flat_map(|config| &config.fields[1..]).map(|field| {
                    let value =
                        if field.value.is_empty() { "(null)".into() } else { names.value(field) };
                    format!("{} = {value}\n", field.key)
                }))
                .collect()
        }
        Kind::Job if records.is_empty() => "No jobs in the system\n".into(),
        Kind::Reservation if records.is_empty() => "No reservations in the system\n".into(),
        Kind::Partition if records.is_empty() => "No partitions in the system\n".into(),
        _ => records.iter().map(|record| written(kind, record, names)).collect(),
    }
}

fn written(kind: Kind, record: &Record<'_>, names: &mut Pseudonyms) -> String {
    // A node's reason is an admin's own words, in which anyone can be named.
    let fields = record
        .fields
        .iter()
        .filter(|field| kind != Kind::Node || field.key != "Reason")
        .cloned()
        .collect_vec();
    let lines = fields.chunk_by(|field, next| field.place.line == next.place.line);
    let mut line = |fields: &[Field<'_>]| {
        fields.iter().map(|field| format!("{}={}", field.key, names.value(field))).join(" ")
    };
    format!("{}\n\n", lines.map(&mut line).join("\n   "))
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain(name.split(['-', '_', '.']))
}

/// Numbered in the order in which they are met, so that nothing of a name can be worked out from
/// its pseudonym.
#[derive(Default)]
struct Pseudonyms(HashMap<&'static str, HashMap<String, usize>>);

impl Pseudonyms {
    fn of(&mut self, class: &'static str, name: &str) -> String {
        if matches!(name, "root" | "ALL" | "/dev/null") {
            return name.to_owned();
        }
        let known = self.0.entry(class).or_default();
        let next = known.len() + 1;
        format!("{class}{}", known.entry(name.to_owned()).or_insert(next))
    }

    fn person(&self, name: &str) -> Option<String> {
        ["user", "account", "group"]
            .into_iter()
            .find_map(|class| Some(format!("{class}{}", self.0.get(class)?.get(name)?)))
    }

    /// `None` if the field does not name users, accounts or groups.
    fn people(&mut self, field: &Field<'_>) -> Option<String> {
        let class = match field.key {
            "UserId" | "User" | "Users" | "Owner" | "Members" => "user",
            "Account" | "Accounts" | "AllowAccounts" | "DenyAccounts" | "Def Acct"
            | "ParentName" => "account",
            "GroupId" | "Group" | "Groups" | "AllowGroups" => "group",
            _ => return None,
        };
        // A minus sign denies access, and a number in parentheses is the id.
        let mut one = |entry: &str| {
            let name = entry.trim_start_matches('-').split('(').next().unwrap_or_default();
            format!("{}{}", if entry.starts_with('-') { "-" } else { "" }, self.of(class, name))
        };
        (!field.is_void()).then(|| field.value.split(',').map(&mut one).join(","))
    }

    fn value(&mut self, field: &Field<'_>) -> String {
        match field.key {
            _ if field.is_void() => field.value.to_string(),
            "JobName" => self.of("job", &field.value),
            "Command" => self.of("command", &field.value),
            "WorkDir" | "StdErr" | "StdIn" | "StdOut" | "SLURM_CONF" => {
                self.of("/path", &field.value)
            }
            "AllocNodes" => "ALL".into(),
            "Comment" => Comment::parse(&field.value)
                .ok()
                .flatten()
                .map_or("(null)".into(), |own| own.to_string()),
            "Reason" => field
                .value
                .split([',', ':'])
                .next()
                .filter(|code| code.chars().all(char::is_alphanumeric))
                .unwrap_or("Other")
                .into(),
            "ReservationName" | "Reservation" | "QoS" | "QOS" | "AllowQos" | "DenyQos"
            | "Def QOS" | "Name" | "Preempt" => {
                field.value.split(',').map(|name| self.reservation(name)).join(",")
            }
            _ => self.people(field).unwrap_or_else(|| field.value.to_string()),
        }
    }

    /// A field of gres.conf. The files that stand in for devices on a test cluster can lie in
    /// someone's folder.
    fn device(&mut self, field: &Field<'_>) -> String {
        let mut path = |path: &str| match path.rsplit_once('/') {
            Some((folder, file)) if !path.starts_with("/dev/") => {
                format!("{}/{file}", self.of("/path", folder))
            }
            _ => path.to_owned(),
        };
        field.value.split(',').map(&mut path).join(",")
    }

    /// Requests refer to a reservation by name, so only the people in it are replaced, as in
    /// Slurm's own `alice_1`.
    fn reservation(&self, name: &str) -> String {
        let cuts = name.match_indices(['-', '_', '.', ' ']).map(|(at, _)| at).chain([name.len()]);
        let longest = cuts.clone().rev().find_map(|end| Some((end, self.person(&name[..end])?)));
        let (end, head) = longest.unwrap_or_else(|| {
            cuts.min().map(|end| (end, name[..end].to_owned())).unwrap_or_default()
        });
        name.get(end + 1..).map_or(head.clone(), |rest| {
            format!("{head}{}{}", &name[end..=end], self.reservation(rest))
        })
    }
}
