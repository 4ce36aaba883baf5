//! Request files, checked against the cluster that they are for.

mod file;
mod owners;
mod times;

use std::collections::BTreeMap;

use itertools::Itertools;

use super::error::suggestion;
use super::values::truth;
use super::yaml::{self, Section, word};
use super::{InputError, Source, values};
use crate::cluster::time::MINUTE;
use crate::cluster::{
    Access, Cluster, Comment, Flag, GpuType, IdSet, Label, NodeId, Recurrence, Schedule, Seconds,
    Time, hostlist,
};
use crate::request::{
    Batch, Entries, Gpus, Length, Objective, Request, Shape, Start, lateness_allowed,
};
pub(super) use file::{Objective as ObjectiveWord, RequestEntry, RequestFile};
pub(crate) use owners::named_owners;
pub(super) use times::read as read_time;

/// What the requests of a study may name although the cluster lacks it.
#[derive(Clone, Copy, Default)]
pub(super) struct Leeway<'a> {
    /// Those of nodes that could be added.
    pub gpu_types: &'a [GpuType],
    /// Of reservations that a scenario adds or drops.
    pub names: &'a [String],
    /// The date has been moved, so a request whose start has passed keeps what is left of its time.
    pub resumes: bool,
    /// The reservations are to be made, so their owners have to exist. Those of a study need not.
    pub needs_owners: bool,
}

/// How an exported file begins. Only such a file may have no requests.
pub(crate) const EXPORTED: &str = "# Exported by scarve";

/// A start may have passed by this much, as it may for Slurm. That is what a pinned `now` is a
/// moment later.
const GRACE: Seconds = Seconds(10 * MINUTE.0);
/// Longer comments are taken for a mistake.
const LONGEST_COMMENT: usize = 1000;

/// What a request file is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To make what is missing. A start in the past is then a slip, unless the file names its set.
    Create,
    /// To keep the cluster in line with it, so it may name times that have passed.
    Keep,
    /// The same, and it may have no requests left.
    Prune,
    /// To compare the cluster with it.
    Audit,
    /// For a question about what would fit, whoever it is for.
    Hypothetical,
}

#[cfg(test)]
pub(crate) fn read_requests(source: &Source, cluster: &Cluster) -> Result<Batch, InputError> {
    Ok(read_entries(source, cluster, Purpose::Create)?.batch)
}

pub(crate) fn read_hypothetical_requests(
    source: &Source,
    cluster: &Cluster,
) -> Result<Batch, InputError> {
    Ok(read_entries(source, cluster, Purpose::Hypothetical)?.batch)
}

pub(crate) fn read_entries(
    source: &Source,
    cluster: &Cluster,
    purpose: Purpose,
) -> Result<Entries, InputError> {
    let document = yaml::parse::<RequestFile>(source)?;
    if let Some(key) =
        ["scenarios", "buy", "resilience"].into_iter().find(|key| document.get(key).is_some())
    {
        return Err(InputError::new(
            &source.name,
            format!("has the key `{key}`, so it is a study; run `scarve whatif` on it"),
        ));
    }
    let top = Section::top::<RequestFile>(source, &document, "reservations")?;
    let objectives = objectives(&top)?;
    let set = top.value("set", name)?;
    let is_bare = document.get("reservations").is_some_and(|entries| entries.is_null());
    let may_be_empty =
        purpose == Purpose::Prune || set.is_some() || source.text.starts_with(EXPORTED);
    let sections = if is_bare && may_be_empty {
        Vec::new()
    } else {
        top.sections::<RequestEntry>("reservations")?
    };
    if sections.is_empty() && !may_be_empty {
        return Err(top.error("reservations", "there is nothing to plan"));
    }
    let names = sections.iter().map(|section| section.name.clone()).collect_vec();
    let leeway = Leeway {
        names: &names,
        resumes: set.is_some() || !matches!(purpose, Purpose::Create | Purpose::Hypothetical),
        needs_owners: !matches!(purpose, Purpose::Audit | Purpose::Hypothetical),
        ..Leeway::default()
    };
    let mut current = Vec::new();
    let mut ended = Vec::new();
    let mut relative = BTreeMap::new();
    for section in sections {
        let reader = Reader { section: &section, cluster, names: &[], leeway };
        relative.insert(section.name.clone(), reader.relative_keys()?);
        match reader.time_that_is_over()?.filter(|_| purpose != Purpose::Hypothetical) {
            Some(schedule) => ended.push((section.name.clone(), schedule)),
            None => current.push(section),
        }
    }
    let mut requests = requests(&current, cluster, leeway)?;
    requests.iter_mut().for_each(|request| request.label.set.clone_from(&set));
    Ok(Entries { batch: Batch { objectives, requests }, set, ended, relative })
}

pub(super) fn objectives(top: &Section<'_>) -> Result<Vec<Objective>, InputError> {
    let objectives = top
        .list("objective", |list| split(list).map(word).collect())?
        .unwrap_or(Objective::DEFAULT.to_vec());
    if !objectives.iter().all_unique() {
        return Err(top.error("objective", "an objective is listed twice"));
    }
    Ok(objectives)
}

pub(super) fn requests(
    sections: &[Section<'_>],
    cluster: &Cluster,
    leeway: Leeway<'_>,
) -> Result<Vec<Request>, InputError> {
    if let Some(twice) = sections.iter().duplicates_by(|section| &section.name).next() {
        return Err(twice.error("", "this name is used twice"));
    }
    let names = sections
        .iter()
        .map(|section| &section.name)
        .chain(leeway.names)
        .map(String::as_str)
        .collect_vec();
    sections
        .iter()
        .filter_map(|section| {
            Reader { section, cluster, names: &names, leeway }.request().transpose()
        })
        .collect()
}

/// The nodes that the key lists.
pub(super) fn nodes(
    section: &Section<'_>,
    key: &str,
    cluster: &Cluster,
) -> Result<Option<IdSet<NodeId>>, InputError> {
    let nodes = &cluster.nodes;
    let find = |name: &String| {
        nodes.find(name).ok_or_else(|| {
            format!(
                "there is no node `{name}`{}",
                suggestion(name, nodes.iter().map(|node| node.name.as_str()))
            )
        })
    };
    Ok(section
        .list(key, |list| hostlist::expand(list)?.iter().map(find).collect())?
        .map(IdSet::from_iter))
}

pub(super) fn partition(cluster: &Cluster, name: &str) -> Result<String, String> {
    let known = cluster.partitions.iter().map(|partition| partition.name.as_str());
    let found = cluster.partition(name).map(|partition| partition.name.clone());
    found.ok_or_else(|| format!("there is no partition `{name}`{}", suggestion(name, known)))
}

pub(super) fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

/// Names go into commands and come back in `scontrol`'s unescaped output, so they are kept to what
/// survives both.
pub(super) fn name(text: &str) -> Result<String, String> {
    let allowed =
        |character: char| character.is_ascii_alphanumeric() || "_-.@+".contains(character);
    if text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && text.chars().all(allowed)
        && text.len() <= 128
    {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "{text:?} is not a usable name: start with a letter or digit, and use only those and \
             _ - . @ +"
        ))
    }
}

/// `scontrol` prints a comment unescaped, on a line that scarve's own words share.
fn remark(text: &str) -> Result<String, String> {
    let remark = text.split_whitespace().join(" ");
    if remark.contains(char::is_control) {
        Err("it has a control character".into())
    } else if remark.contains(Comment::MARK) {
        Err(format!("`{}` is how scarve begins its own part of a comment", Comment::MARK))
    } else if remark.len() > LONGEST_COMMENT {
        Err(format!("it is longer than the limit of {LONGEST_COMMENT} bytes"))
    } else {
        Ok(remark)
    }
}

fn positive(text: &str) -> Result<usize, String> {
    Some(values::count(text)?).filter(|&count| count > 0).ok_or("must be at least 1".into())
}

fn is_backwards(request: &Request, now: Time) -> bool {
    let schedule = request.schedule_from(request.fixed_start(now).unwrap_or(now));
    schedule.end <= schedule.start
}

struct Reader<'a> {
    section: &'a Section<'a>,
    cluster: &'a Cluster,
    /// Of all requests in the file.
    names: &'a [&'a str],
    leeway: Leeway<'a>,
}

impl Reader<'_> {
    /// `None` if it is over by a moved date.
    fn request(&self) -> Result<Option<Request>, InputError> {
        let section = self.section;
        let name = name(&section.name).map_err(|cause| section.error("", cause))?;
        let optional = section.value("optional", truth)?.unwrap_or(false);
        let priority = section.value("priority", |text| {
            text.parse::<i32>().map_err(|_| format!("`{text}` is not a whole number"))
        })?;
        if priority.is_some() && !optional {
            return Err(
                section.error("priority", "only optional requests have one; add `optional: true`")
            );
        }
        let request = Request {
            name,
            access: self.access()?,
            shape: self.shape()?,
            nodes: nodes(section, "nodes", self.cluster)?,
            node_count: section.value("node_count", positive)?,
            partition: section.value("partition", |text| partition(self.cluster, text))?,
            features: self.features()?,
            exclude: nodes(section, "exclude", self.cluster)?.unwrap_or_default(),
            apart_from: section
                .list("apart_from", |list| split(list).map(|other| self.other(other)).collect())?
                .unwrap_or_default(),
            start: section.value("start", |text| self.start(text))?.unwrap_or(Start::Now),
            length: self.length()?,
            recurrence: section.value("recur", |text| {
                Recurrence::named(text).ok_or(format!(
                    "unknown value `{text}`{}",
                    suggestion(text, Recurrence::ALL.map(Recurrence::name))
                ))
            })?,
            flags: section
                .list("flags", |list| split(list).map(|flag| self.flag(flag)).collect())?
                .into_iter()
                .flatten()
                .collect(),
            optional: optional.then(|| priority.unwrap_or(0)),
            label: Label { remark: section.value("comment", remark)?, ..Label::default() },
        };
        self.check_nodes(&request)?;
        let now = self.cluster.now();
        let has_just_passed =
            matches!(request.start, Start::At(start) if start < now && now - GRACE <= start);
        let resumes = (self.leeway.resumes || has_just_passed)
            && !self.exists()
            && !is_backwards(&request, now);
        let request = if resumes { request.resumed(&self.cluster.clock) } else { Some(request) };
        request.map(|request| self.check_times(&request).map(|()| request)).transpose()
    }

    fn exists(&self) -> bool {
        self.cluster.reservation_or_stand_in(&self.section.name).is_some()
    }

    fn relative_keys(&self) -> Result<Vec<&'static str>, InputError> {
        let is_relative =
            |key| self.section.value(key, |text| Ok(times::is_relative(text, &self.cluster.clock)));
        let is_finite = self.length()? != Length::Permanent;
        let keys = [
            ("start", is_relative("start")?.unwrap_or(is_finite)),
            ("end", is_relative("end")?.unwrap_or(false)),
        ];
        Ok(keys.into_iter().filter_map(|(key, is_relative)| is_relative.then_some(key)).collect())
    }

    /// The entry's time, if that is over. Only its times are read, since its nodes and owners may
    /// be long gone.
    fn time_that_is_over(&self) -> Result<Option<Schedule>, InputError> {
        let now = self.cluster.now();
        let relative = self.relative_keys()?;
        let start = match self.section.value("start", |text| self.start(text))? {
            Some(Start::At(start)) => start,
            Some(Start::After(delay)) => now + delay,
            _ => now,
        };
        let (end, is_end_fixed) = match self.length()? {
            _ if self.section.has("recur") => return Ok(None),
            Length::Permanent => return Ok(None),
            Length::For(length) => (start + length, !relative.contains(&"start")),
            Length::Until(end) => (end, !relative.contains(&"end")),
        };
        if is_end_fixed {
            let is_in_order = start < end || relative.contains(&"start");
            return Ok((end <= now && is_in_order).then(|| Schedule::once(start.min(end), end)));
        }
        // One that was deleted before its time has been lost, and is to be made again.
        let length = end.since(start);
        let ran_its_course = |run: &Schedule| {
            let slack = lateness_allowed(length).0.min(length.0 / 2);
            run.end <= now && run.length().0 + slack >= length.0
        };
        let last_run = self
            .cluster
            .accounting
            .reservations
            .as_ref()
            .and_then(|runs| runs.get(&self.section.name));
        Ok(last_run.copied().filter(|run| ran_its_course(run) && !self.exists()))
    }

    fn access(&self) -> Result<Access, InputError> {
        let names = |key: &str| {
            let list = self.section.list(key, |list| split(list).map(name).collect())?;
            Ok::<_, InputError>(list.into_iter().flatten().unique().collect_vec())
        };
        let access = Access {
            users: names("users")?,
            accounts: names("accounts")?,
            groups: names("groups")?,
        };
        if access == Access::default() {
            return Err(self
                .section
                .error("", "say who may use it, with `users`, `accounts` or `groups`"));
        }
        if !access.users.is_empty() && !access.groups.is_empty() {
            return Err(self
                .section
                .error("groups", "Slurm takes `users` or `groups`, but not both"));
        }
        let is_applied =
            self.cluster.reservation(&self.section.name).is_some_and(|held| held.access == access);
        let is_checked = self.leeway.needs_owners && !self.cluster.anonymized && !is_applied;
        if let Some((key, cause)) =
            is_checked.then(|| owners::objection(&access, self.cluster)).flatten()
        {
            return Err(self.section.error(key, cause));
        }
        // Stand-ins cannot be compared with real names, so as many of them count as the same.
        let sizes = |access: &Access| access.lists().map(|(_, names)| names.len());
        let existing =
            self.cluster.reservation(&self.section.name).filter(|_| self.cluster.anonymized);
        Ok(existing
            .map(|held| held.access.clone())
            .filter(|held| sizes(held) == sizes(&access))
            .unwrap_or(access))
    }

    fn shape(&self) -> Result<Shape, InputError> {
        let section = self.section;
        let whole_node = section.value("whole_node", truth)?.unwrap_or(false);
        let cores = section.value("cores", positive)?;
        if cores.is_none() && !whole_node {
            return Err(section.error("", "`cores` is required, unless `whole_node: true`"));
        }
        let some_memory = |text: &str| {
            Some(values::memory(text)?)
                .filter(|size| size.0 > 0)
                .ok_or("must be more than 0".to_owned())
        };
        Ok(Shape {
            whole_node,
            cores: cores.unwrap_or(0),
            gpus: section.value("gpus", |text| self.gpus(text))?.filter(|gpus| gpus.count > 0),
            memory: section.value("memory", some_memory)?,
            affinity: section.value("affinity", word)?.filter(|_| !whole_node).unwrap_or_default(),
        })
    }

    fn gpus(&self, text: &str) -> Result<Gpus, String> {
        let (kind, count) = values::gpus(text)?;
        if let Some(node) = self.cluster.nodes.iter().find(|node| node.unstated.gpus) {
            return Err(format!(
                "the state does not say what GPUs {} has; add the output of `scontrol -a -d show \
                 nodes`",
                node.name
            ));
        }
        let kind = Some(kind).filter(GpuType::is_named);
        let known = &self.cluster.nodes.hardware_index().by_gpu_type;
        match &kind {
            Some(kind) if !known.contains_key(kind) && !self.leeway.gpu_types.contains(kind) => {
                let names = known.keys().filter_map(|kind| kind.0.as_deref());
                Err(format!(
                    "no node has GPUs of type `{kind}`{}",
                    suggestion(&kind.to_string(), names)
                ))
            }
            _ => Ok(Gpus { kind, count }),
        }
    }

    fn features(&self) -> Result<Vec<String>, InputError> {
        let feature = |text: &str| match text.trim() {
            text if text.is_empty() || text.contains(['|', '[', '(', '*', ' ']) => {
                Err(format!("`{text}`: list the features that a node must all have"))
            }
            text => Ok(text.to_owned()),
        };
        Ok(self
            .section
            .list("features", |list| list.split([',', '&']).map(feature).collect())?
            .unwrap_or_default())
    }

    fn other(&self, name: &str) -> Result<String, String> {
        let existing =
            self.cluster.reservations.iter().map(|reservation| reservation.name.as_str());
        let known = self
            .names
            .iter()
            .copied()
            .chain(existing)
            .filter(|other| *other != self.section.name)
            .unique()
            .collect_vec();
        if known.contains(&name) {
            Ok(name.to_owned())
        } else {
            Err(format!(
                "no other request or reservation is called `{name}`{}",
                suggestion(name, known)
            ))
        }
    }

    fn flag(&self, text: &str) -> Result<Flag, String> {
        let harmless = Flag::HARMLESS.map(|flag| flag.name().to_lowercase());
        match Flag::named(&text.replace('-', "_")) {
            Some(Flag::UserDelete) if !self.cluster.release.has_user_delete() => {
                Err(format!("Slurm {} has no {text}", self.cluster.release))
            }
            Some(flag) if Flag::HARMLESS.contains(&flag) => Ok(flag),
            Some(Flag::IgnoreJobs) => Err(format!(
                "{text} frees no core or GPU; to reserve over running jobs, plan with \
                 --pull-forward"
            )),
            Some(_) => Err(format!(
                "{text} lets reservations share cores and GPUs, so scarve never sets it"
            )),
            None if Recurrence::named(text).is_some() => {
                Err(format!("write `recur: {}`", text.to_lowercase()))
            }
            None => Err(format!(
                "`{text}` is not a flag that scarve sets{}",
                suggestion(text, harmless.iter().map(String::as_str))
            )),
        }
    }

    fn start(&self, text: &str) -> Result<Start, String> {
        match times::delay(text).transpose()? {
            _ if text.eq_ignore_ascii_case("earliest") => Ok(Start::Earliest),
            Some(delay) => Ok(if delay.0 == 0 { Start::Now } else { Start::After(delay) }),
            None => times::read(text, &self.cluster.clock).map(Start::At),
        }
    }

    fn length(&self) -> Result<Length, InputError> {
        let duration =
            self.section.value("duration", |text| match text.to_lowercase().as_str() {
                "permanent" => Ok(Length::Permanent),
                "infinite" | "unlimited" => {
                    Err(format!("Slurm's {text} is 365 days; write `permanent`, or 365d"))
                }
                _ => values::duration(text).map(Length::For),
            })?;
        let end = self
            .section
            .value("end", |text| times::read(text, &self.cluster.clock).map(Length::Until))?;
        if duration.is_some() && end.is_some() {
            return Err(self.section.error("end", "give `duration` or `end`, but not both"));
        }
        Ok(duration.or(end).unwrap_or(Length::Permanent))
    }

    fn check_nodes(&self, request: &Request) -> Result<(), InputError> {
        let Some(listed) =
            request.nodes.as_ref().map(|nodes| nodes.without(&request.exclude).len())
        else {
            return Ok(());
        };
        match request.node_count {
            _ if listed == 0 => {
                Err(self.section.error("nodes", "no node is listed and not excluded"))
            }
            Some(count) if count > listed => Err(self
                .section
                .error("node_count", format!("{count} is more than the {listed} of `nodes`"))),
            _ => Ok(()),
        }
    }

    fn check_times(&self, request: &Request) -> Result<(), InputError> {
        let section = self.section;
        let clock = &self.cluster.clock;
        let end_key = if section.has("end") { "end" } else { "duration" };
        if request.recurrence.is_some() && request.length == Length::Permanent {
            return Err(section.error("recur", "give the `duration` or `end` of one occurrence"));
        }
        // A file that has been applied may well name times that have passed since.
        if self.exists() {
            return Ok(());
        }
        let schedule = request.schedule_from(request.fixed_start(clock.now).unwrap_or(clock.now));
        if schedule.start < clock.now {
            let now = clock.local(clock.now).strftime("%Y-%m-%dT%H:%M:%S%:z");
            Err(section.error(
                "start",
                format!("{} has passed; the state is from {now}", clock.say(schedule.start)),
            ))
        } else if schedule.start >= Time::PERMANENT || schedule.end > Time::PERMANENT {
            Err(section.error(
                if schedule.start >= Time::PERMANENT { "start" } else { end_key },
                format!("nothing is planned beyond {}", Time::PERMANENT),
            ))
        } else if schedule.length() < MINUTE {
            Err(section
                .error(end_key, "a reservation has to end at least a minute after it starts"))
        } else {
            Ok(())
        }
    }
}
