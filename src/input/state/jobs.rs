//! The jobs that hold resources, and what each holds on each node.

use itertools::Itertools;
use rayon::prelude::*;

use super::core_ids::{cores_of_threads, on_node};
use super::entry::Entry;
use super::findings::{Findings, JOBS, NODES, briefly};
use super::gres::{self, Use};
use super::record::{Field, Form};
use super::times::{read_span, read_time};
use super::usage::Usage;
use crate::cluster::time::{DAY, MINUTE, YEAR};
use crate::cluster::{
    Cluster, CoreId, CoreSet, GapStatus, GpuSet, Id, Job, JobId, JobShare, Megabytes, Node, NodeId,
    Time, Topic, hostlist, licenses,
};
use crate::input::{InputError, limits, values};

/// Finished jobs still print their ids (rule `parser-traps`), so only the state tells what is held.
const HOLDING: [&str; 6] =
    ["RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED", "SIGNALING", "RESIZING"];

pub(super) struct JobReader<'c> {
    pub cluster: &'c mut Cluster,
    pub usage: &'c mut Usage,
    /// The state's own time, which `--now` may have moved the cluster's clock away from.
    pub taken_at: Time,
}

/// What is wrong with jobs, by their ids.
#[derive(Default)]
struct Anomalies {
    absent_nodes: Vec<String>,
    endless: Vec<String>,
    overdue: Vec<String>,
    not_yet_started: Vec<String>,
}

impl Anomalies {
    fn extend(&mut self, more: Self) {
        self.absent_nodes.extend(more.absent_nodes);
        self.endless.extend(more.endless);
        self.overdue.extend(more.overdue);
        self.not_yet_started.extend(more.not_yet_started);
    }
}

/// A job that holds resources, or has only just let go of them.
struct Listed {
    job: Job,
    holding: bool,
    /// How many of its shares come with their ids. Those come first.
    placed: usize,
    /// Some of its GPUs have no index, so which it is given depends on the jobs before it.
    has_unnumbered_gpus: bool,
    anomalies: Anomalies,
}

impl JobReader<'_> {
    /// Returns whether some job runs on a node that the state lacks.
    pub fn add(
        &mut self,
        entries: &[Entry<'_>],
        findings: &mut Findings,
    ) -> Result<bool, InputError> {
        let mut anomalies = Anomalies::default();
        let by_core = self.ids_are_cores(entries);
        if by_core {
            let message = "CPU_IDs are taken for core ids, as old releases print them and as \
                           PrivateData=nodes makes scontrol do";
            findings.note(Topic::JobIds, GapStatus::Assumed, message, None);
        }
        self.cluster.jobs.reserve(entries.len());
        for batch in entries.chunks(limits::ENTRIES_PER_BATCH) {
            let read: Vec<_> = batch.par_iter().map(|entry| self.listed(entry, by_core)).collect();
            for (entry, listed) in batch.iter().zip(read) {
                let listed = match listed? {
                    Some(listed) if listed.has_unnumbered_gpus => self.listed(entry, by_core)?,
                    listed => listed,
                };
                let Some(Listed { job, holding, placed, anomalies: more, .. }) = listed else {
                    continue;
                };
                self.usage.enter(self.cluster, &job, holding, placed);
                if holding {
                    anomalies.extend(more);
                }
                if holding && (job.end > self.cluster.now() || self.cluster.now() <= self.taken_at)
                {
                    self.cluster.add_job(job);
                }
            }
        }
        let mut report = |ids: &[String], topic, status, fact: &str| {
            if let Some(ids) = briefly(ids.iter().map(String::as_str)) {
                findings.note(topic, status, format!("job {ids}: {fact}"), Some(JOBS));
            }
        };
        report(
            &anomalies.endless,
            Topic::Jobs,
            GapStatus::Assumed,
            "the end is not given, and is assumed to be far off",
        );
        report(
            &anomalies.overdue,
            Topic::Stale,
            GapStatus::Conflicting,
            "listed as running long after its end, so the list of jobs is stale",
        );
        report(
            &anomalies.not_yet_started,
            Topic::Stale,
            GapStatus::Conflicting,
            "listed as running long before its start, so the state's time is stale or \
             SLURM_TIME_FORMAT is unusual",
        );
        if let Some(names) = briefly(anomalies.absent_nodes.iter().map(String::as_str).unique()) {
            let message = format!(
                "the state lacks the node {names}, on which jobs run, so the list of nodes is \
                 partial or truncated"
            );
            findings.note(Topic::Truncated, GapStatus::Missing, message, Some(NODES));
        }
        Ok(!anomalies.absent_nodes.is_empty())
    }

    fn listed(&self, entry: &Entry<'_>, by_core: bool) -> Result<Option<Listed>, InputError> {
        let state = &*entry.require("JobState")?.value;
        if HOLDING.contains(&state) {
            return self.job(entry, by_core, true).map(Some);
        }
        if !self.has_just_ended(entry, state)? {
            return Ok(None);
        }
        // It only serves to explain a node's totals, so a fault in it is no error.
        Ok(self.job(entry, by_core, false).ok())
    }

    /// Nodes and jobs are asked for at different moments, so a job that has just ended may still
    /// show on its node.
    fn has_just_ended(&self, entry: &Entry<'_>, state: &str) -> Result<bool, InputError> {
        match state {
            "PENDING" => Ok(false),
            "COMPLETING" => Ok(true),
            _ => {
                let end = read_time(entry, "EndTime", &self.cluster.clock.zone)?;
                Ok(end.is_some_and(|end| end + MINUTE > self.taken_at))
            }
        }
    }

    /// `scontrol` prints every thread of a core, unless it is old or cannot ask how many threads
    /// the node has.
    fn ids_are_cores(&self, entries: &[Entry<'_>]) -> bool {
        let doubtful = entries
            .par_iter()
            .filter(|entry| !self.usage.nodes_were_printed || !entry.has("AllocTRES"));
        let groups = doubtful.flat_map_iter(details);
        let threaded = groups.filter_map(|group| {
            let first = hostlist::expand(&group[0].value).ok()?.into_iter().next()?;
            let node = Some(&self.cluster.nodes[self.cluster.nodes.find(&first)?])
                .filter(|node| node.threads_per_core > 1)?;
            let ids: CoreSet =
                values::ids(&group.iter().find(|field| field.key == "CPU_IDs")?.value).ok()?;
            let cores = ids.iter().map(|id| id.index() / node.threads_per_core).dedup().count();
            Some((ids.is_subset(&node.all_cores()), ids.len() != cores * node.threads_per_core))
        });
        let (fit, splits_a_core) = threaded
            .reduce(|| (true, false), |(all, any), (fits, splits)| (all && fits, any || splits));
        fit && splits_a_core
    }

    fn job(&self, entry: &Entry<'_>, by_core: bool, holding: bool) -> Result<Listed, InputError> {
        if entry.form() != Form::Table {
            ["EndTime", "UserId", "Partition"]
                .iter()
                .try_for_each(|key| entry.require(key).map(drop))?;
        }
        let name = entry.records[0].name();
        let mut anomalies = Anomalies::default();
        let mut has_unnumbered_gpus = false;
        let (start, end) = self.span(entry, &mut anomalies)?;
        let (shares, placed) =
            self.shares(entry, by_core, &mut anomalies.absent_nodes, &mut has_unnumbered_gpus)?;
        let number = name.value.split(['_', '+']).next().unwrap_or_default();
        let job = Job {
            id: JobId::new(
                name.parse(|id| number.parse().map_err(|_| format!("`{id}` is not a job id")))?,
            ),
            user: entry
                .text("UserId")
                .and_then(|user| user.split('(').next())
                .unwrap_or("unknown")
                .to_owned(),
            account: entry.text("Account").map(str::to_owned),
            qos: entry.text("QOS").map(str::to_owned),
            array_task: entry.name.contains('_').then(|| entry.name.to_string()),
            component: entry.name.contains('+').then(|| entry.name.to_string()),
            suspended: entry.text("JobState") == Some("SUSPENDED"),
            licenses: entry.text("Licenses").and_then(licenses).unwrap_or_default(),
            partition: entry.text("Partition").unwrap_or_default().to_owned(),
            reservation: entry.text("Reservation").map(str::to_owned),
            start,
            end,
            shares,
        };
        Ok(Listed { job, holding, placed, has_unnumbered_gpus, anomalies })
    }

    /// `squeue` gives how long a job has run and has left, where `scontrol` gives its start and
    /// end.
    fn span(
        &self,
        entry: &Entry<'_>,
        anomalies: &mut Anomalies,
    ) -> Result<(Time, Time), InputError> {
        let [start, end] = read_span(entry, "TimeLimit", &self.cluster.clock.zone)?;
        let length = |key: &str| entry.optional(key, values::printed_duration);
        let start = match start {
            Some(start) => start,
            None if entry.form() == Form::Table => {
                length("RunTime")?.map_or(self.taken_at, |ran| self.taken_at - ran)
            }
            None => return Err(entry.error("a running job has no StartTime")),
        };
        let end = match end {
            None if !entry.has("EndTime") => length("TimeLeft")?
                .map(|left| self.taken_at + left)
                .or(length("TimeLimit")?.map(|limit| start + limit)),
            end => end,
        };
        let id = || entry.name.to_string();
        if !["EndTime", "TimeLeft", "TimeLimit"].iter().any(|key| entry.has(key)) {
            anomalies.endless.push(id());
        }
        let is_long_over = end.is_some_and(|end| end + DAY < self.taken_at);
        if is_long_over && entry.text("JobState") == Some("RUNNING") {
            anomalies.overdue.push(id());
        }
        if start > self.taken_at + DAY {
            anomalies.not_yet_started.push(id());
        }
        Ok((start, end.unwrap_or(start + YEAR)))
    }

    /// What the job holds on each node, and how many of those shares come with their ids.
    fn shares(
        &self,
        entry: &Entry<'_>,
        by_core: bool,
        absent: &mut Vec<String>,
        has_unnumbered_gpus: &mut bool,
    ) -> Result<(Vec<JobShare>, usize), InputError> {
        let mut find = |list: &Field<'_>| {
            if let Some(node) = self.cluster.nodes.find(&list.value) {
                return Ok(vec![node]);
            }
            let (found, lost): (Vec<_>, Vec<_>) = list
                .parse(hostlist::expand)?
                .into_iter()
                .map(|name| self.cluster.nodes.find(&name).ok_or(name))
                .partition_result();
            absent.extend(lost);
            Ok::<Vec<NodeId>, InputError>(found)
        };
        let mut shares = Vec::with_capacity(1);
        for group in details(entry) {
            for node in find(&group[0])? {
                shares.extend(self.share(node, group, by_core, has_unnumbered_gpus)?);
            }
        }
        let placed = shares.len();
        let listed = entry
            .get("NodeList")
            .filter(|list| hostlist::count(&list.value) != Ok(placed))
            .map(find)
            .transpose()?
            .unwrap_or_default();
        let rest = listed
            .iter()
            .copied()
            .filter(|&node| shares.iter().all(|share| share.node != node))
            .collect_vec();
        if rest.is_empty() {
            return Ok((shares, placed));
        }
        let total = |name: &str| entry.text("AllocTRES").and_then(|list| gres::tres(list, name));
        let memory = total("mem")
            .and_then(|size| values::memory(size).ok())
            .map_or(Megabytes(0), |all| Megabytes(all.0 / listed.len() as u64));
        // Without its ids, what a job holds is known only if it is every CPU of its nodes.
        let all_cpus: usize = listed
            .iter()
            .map(|&node| &self.cluster.nodes[node])
            .map(|node| node.usable_cores().len() * node.cpus_per_core())
            .sum();
        let is_whole =
            entry.text("NumCPUs").or(total("cpu")).is_some_and(|cpus| cpus.parse() == Ok(all_cpus))
                && placed == 0;
        let gpus_each = |node: &Node| match (total("gres/gpu"), &node.busy_gpus) {
            _ if node.gpus.is_empty() => Some(GpuSet::default()),
            (_, Some(busy)) => Some(busy.clone()),
            (count, None) => {
                (count?.parse() == Ok(node.gpus.len() * listed.len())).then(|| node.all_gpus())
            }
        };
        let gpus: Option<Vec<GpuSet>> = rest
            .iter()
            .map(|&node| gpus_each(&self.cluster.nodes[node]).filter(|_| is_whole))
            .collect();
        for (position, &node) in rest.iter().enumerate() {
            let held = gpus
                .as_ref()
                .map(|gpus| (self.cluster.nodes[node].usable_cores(), gpus[position].clone()));
            let (cores, gpus) = held.unwrap_or_default();
            shares.push(JobShare { node, cores, gpus, shared_gpus: GpuSet::default(), memory });
        }
        let placed = if gpus.is_some() { shares.len() } else { placed };
        Ok((shares, placed))
    }

    /// `None` if the source does not say exactly which cores.
    fn share(
        &self,
        id: NodeId,
        group: &[Field<'_>],
        by_core: bool,
        has_unnumbered_gpus: &mut bool,
    ) -> Result<Option<JobShare>, InputError> {
        let node = &self.cluster.nodes[id];
        let field = |key: &str| group.iter().find(|field| field.key == key);
        let cut_short = || {
            group[0].error("expected Nodes=, CPU_IDs=, Mem= and GRES=; is the output cut short?")
        };
        let memory = field("Mem").ok_or_else(cut_short)?.parse(values::memory)?;
        let cores = match (field("CPU_IDs"), field("SocketCores")) {
            _ if !self.usage.knows_layout(id) => return Ok(None),
            (Some(list), _) if by_core => list.parse(|list| on_node(node, values::ids(list)?))?,
            (Some(list), _) => list.parse(|list| cores_of_threads(node, list))?,
            (None, pairs) => {
                pairs.ok_or_else(cut_short)?.parse(|pairs| cores_of_pairs(node, pairs))?
            }
        };
        let is_bound = field("CPUs")
            .is_some_and(|cpus| cpus.value.parse() != Ok(cores.len() * node.cpus_per_core()));
        let used = field("GRES")
            .map(|list| list.parse(|list| Use::on(node, list)))
            .transpose()?
            .unwrap_or_default();
        let mut gpus = used.gpus;
        *has_unnumbered_gpus |= !used.unnumbered.is_empty();
        for (kind, count) in used.unnumbered {
            // Any that are not yet spoken for will do.
            let of_type = node.gpus_where(|gpu| gpu.kind == kind || !kind.is_named());
            gpus.add(
                &of_type.without(&self.cluster.held_by_jobs(id, |_, _| true).gpus).lowest(count),
            );
        }
        Ok((!is_bound && !cores.is_empty() && !used.unplaced_shares).then_some(JobShare {
            shared_gpus: used.shared,
            node: id,
            cores,
            gpus,
            memory,
        }))
    }
}

/// The groups of fields that `-d` adds, each from its `Nodes=` on.
fn details<'r>(entry: &Entry<'r>) -> impl Iterator<Item = &'r [Field<'r>]> + use<'r> {
    let detailed = entry.records.iter().find(|record| record.find("Nodes").is_some());
    let fields = detailed.map_or(&[][..], |record| &record.fields);
    fields
        .chunk_by(|_, next| matches!(next.key, "CPU_IDs" | "SocketCores" | "CPUs" | "Mem" | "GRES"))
        .filter(|group| group[0].key == "Nodes")
}

fn cores_of_pairs(node: &Node, pairs: &str) -> Result<CoreSet, String> {
    let core = |pair: &str| {
        let (socket, core) =
            pair.split(':').filter_map(|number| number.parse::<usize>().ok()).collect_tuple()?;
        (socket < node.sockets && core < node.cores_per_socket)
            .then(|| CoreId::new(socket * node.cores_per_socket + core))
    };
    let wrong = |pair: &str| {
        format!(
            "{} has {} x {} cores, so there is no socket:core {pair}",
            node.name, node.sockets, node.cores_per_socket
        )
    };
    pairs.split_terminator(',').map(|pair| core(pair).ok_or_else(|| wrong(pair))).collect()
}
