//! Slurm command lines, as people type and paste them.

mod flags;
mod job;
mod job_options;
mod queued;
mod reservation;
mod shell;
mod tres;
mod when;

use std::path::Path;

pub(crate) use queued::{queued_job, queued_jobs};
pub(crate) use shell::Words;

use super::error::suggestion;
use super::{InputError, values};
use crate::cluster::{Clock, Cluster, NodeId, Rule, hostlist};
use crate::command::{Change, Extension, Line, Rejection, Typed, Until};

/// Reads the line as the cluster's own release of Slurm would. What that would reject is no error
/// here, but a fault of the line.
pub(crate) fn read_line(words: &Words, cluster: &Cluster) -> Result<Line, InputError> {
    let clock =
        Clock { zone: words.zone()?.unwrap_or(cluster.clock.zone.clone()), now: cluster.now() };
    let mut reader = Reader { cluster, clock, faults: Vec::new(), understood: true };
    let command = match words.program {
        "scontrol" => reader.scontrol(&words.arguments).map_err(|cause| words.error(cause))?,
        program => Typed::Submit(
            reader.job(program, words, |path| super::Source::read(Path::new(path)).ok()),
        ),
    };
    let Reader { mut faults, understood, .. } = reader;
    // The program finds its own faults before the controller sees anything.
    faults.sort_by_key(|fault| !fault.error.starts_with(&format!("{}:", words.program)));
    Ok(Line { command, faults, understood })
}

struct Reader<'a> {
    cluster: &'a Cluster,
    /// The caller's, which `TZ=` can set apart from the cluster's (rule `time-is-client-local`).
    clock: Clock,
    faults: Vec<Rejection>,
    understood: bool,
}

/// `Key=Value`, `Key+=Value` or `Key-=Value`.
fn key_and_value(word: &str) -> Option<(&str, Change, &str)> {
    let (key, value) = word.split_once('=')?;
    Some(match (key.strip_suffix('+'), key.strip_suffix('-')) {
        (Some(key), _) => (key, Change::Add, value),
        (_, Some(key)) => (key, Change::Remove, value),
        _ => (key, Change::Set, value),
    })
}

/// Whether `typed` is `full` in any letter case, or its start with at least `least` letters.
fn abbreviates(typed: &str, full: &str, least: usize) -> bool {
    typed.len() >= least.min(full.len())
        && full.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed))
}

impl Reader<'_> {
    /// Records a fault whose meaning is plain, so that reading goes on with that.
    fn mend(&mut self, error: impl Into<String>, rule: Rule, message: impl Into<String>) {
        self.faults.push(Rejection { error: error.into(), cause: rule.says(message) });
    }

    fn reject(&mut self, error: impl Into<String>, rule: Rule, message: impl Into<String>) {
        self.mend(error, rule, message);
        self.understood = false;
    }

    fn nodes(&mut self, list: &str, error: &str) -> Vec<NodeId> {
        let nodes = &self.cluster.nodes;
        let find = |name: &String| {
            let hint = || suggestion(name, nodes.iter().map(|node| node.name.as_str()));
            nodes.find(name).ok_or_else(|| format!("there is no node `{name}`{}", hint()))
        };
        let names = hostlist::expand(list)
            .map_err(|cause| format!("`{list}` is not a list of nodes: {cause}"));
        let mut found: Vec<NodeId> =
            names.and_then(|names| names.iter().map(find).collect()).unwrap_or_else(|cause| {
                self.reject(error, Rule::UnknownName, cause);
                Vec::new()
            });
        found.sort();
        found.dedup();
        found
    }

    fn check_partition(&mut self, name: &str, error: &str) {
        if self.cluster.partition(name).is_none() {
            let hint = suggestion(
                name,
                self.cluster.partitions.iter().map(|partition| partition.name.as_str()),
            );
            self.reject(error, Rule::UnknownName, format!("there is no partition `{name}`{hint}"));
        }
    }

    fn check_reservation(&mut self, name: &str, error: &str) {
        if self.cluster.reservation(name).is_none() {
            let hint =
                suggestion(name, self.cluster.reservations.iter().map(|held| held.name.as_str()));
            self.reject(
                error,
                Rule::UnknownName,
                format!("there is no reservation `{name}`{hint}"),
            );
        }
    }

    fn scontrol(&mut self, arguments: &[String]) -> Result<Typed, String> {
        let (options, words): (Vec<&str>, Vec<&str>) =
            arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
        if let Some(option) = options.iter().find(|option| {
            ["-M", "--cluster", "-u", "--uid"].iter().any(|start| option.starts_with(start))
        }) {
            let message = format!(
                "{option} sends it to another cluster or as another user, which the state does \
                 not cover"
            );
            return Ok(Typed::Beyond(Rule::NotModelled.says(message)));
        }
        if let Some(word) = words.iter().find(|word| {
            word.contains(['$', '`'])
                && !abbreviates(word.split('=').next().unwrap_or_default(), "Comment", 3)
        }) {
            return Err(format!("`{word}` is for a shell to fill in; write the value instead"));
        }
        let names = |full: &str| {
            words.iter().skip(1).position(|word| {
                abbreviates(key_and_value(word).map_or(word, |(key, ..)| key), full, 3)
            })
        };
        let reservation = names("ReservationName");
        let others = [names("PartitionName"), names("NodeName")];
        match words.first() {
            // scontrol goes by the first word that names a kind of thing.
            Some(verb) if abbreviates(verb, "create", 2) && reservation.is_some() => {
                if others.iter().flatten().any(|other| Some(*other) < reservation) {
                    let message = "a partition or node is named before the word `reservation`, so \
                                   scontrol sets out to create that";
                    self.mend("scontrol: error: Invalid input", Rule::InvalidCommand, message);
                }
                Ok(Typed::Create(self.create(&words[1..])))
            }
            Some(verb) if abbreviates(verb, "update", 1) && names("JobId").is_some() => {
                self.extension(&words[1..])
            }
            Some(verb) if abbreviates(verb, "update", 1) && reservation.is_some() => {
                Ok(Typed::Update(self.update(&words[1..])))
            }
            _ => Err("of scontrol's commands, `create reservation`, `update reservation` and \
                      `update job` can be explained"
                .into()),
        }
    }

    fn extension(&mut self, words: &[&str]) -> Result<Typed, String> {
        let mut job = None;
        let mut until = None;
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let (key, change, value) = key_and_value(word)
                .unwrap_or_else(|| (word, Change::Set, words.next().unwrap_or(&"")));
            if abbreviates(key, "JobId", 3) {
                job = Some(value.to_owned());
            } else if abbreviates(key, "TimeLimit", 5) {
                let signed = [('+', Change::Add), ('-', Change::Remove)]
                    .into_iter()
                    .filter(|_| value != "-1");
                let signed = signed
                    .filter_map(|(sign, change)| Some((change, value.strip_prefix(sign)?)))
                    .next();
                let (change, value) = signed.unwrap_or((change, value));
                until = Some(Until::Limit(
                    change,
                    self.length(value, "scontrol: error: Invalid TimeLimit value"),
                ));
            } else if abbreviates(key, "EndTime", 2) {
                until =
                    Some(Until::End(self.time(value, "scontrol: error: Invalid EndTime value")));
            } else {
                return Ok(Typed::Beyond(Rule::NotModelled.says(format!(
                    "of a job's fields, only TimeLimit and EndTime are modelled, and not {key}"
                ))));
            }
        }
        let (job, until) = job.zip(until).ok_or(
            "name a job and its new limit, as in `scontrol update job 8812 TimeLimit=2-0`",
        )?;
        Ok(Typed::Extend(Extension { job, until }))
    }

    /// A count as Slurm reads it, where `k` and `m` multiply.
    fn count(text: &str) -> Option<usize> {
        let factor = [(['k', 'K'], 1 << 10), (['m', 'M'], 1 << 20)]
            .into_iter()
            .find_map(|(unit, factor)| Some((text.strip_suffix(unit)?, factor)));
        let (digits, factor) = factor.unwrap_or((text, 1));
        values::count(&values::count(digits).ok()?.checked_mul(factor)?.to_string()).ok()
    }
}
