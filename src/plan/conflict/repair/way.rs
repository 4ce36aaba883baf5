//! One way out: what it changes, what that costs, and how to say it.

use indexmap::IndexMap;
use itertools::{Itertools, chain};

use super::Repair;
use crate::cluster::time::{HOUR, SECOND};
use crate::cluster::{Cluster, NodeId, Seconds, Time};
use crate::command::Command;
use crate::plan::{Placed, Planner, owner};
use crate::request::{Batch, Edit, Request};
use crate::wording::abridged;

/// How many of the drained nodes' reasons a way out quotes.
const MAX_QUOTED_REASONS: usize = 3;

// Ways out are ranked by the share of a request that they give up. These are the shares of what
// cannot be counted.

/// Other nodes, or a looser rule about where it goes.
const LOOSER: f64 = 0.1;
/// Another type of GPU, more than it asked for, or a node that someone took out of service.
const OTHER_HARDWARE: f64 = 0.4;
/// A wait of this long counts as half.
const HALF_WAIT: Seconds = Seconds(12 * HOUR.0);
/// On top of the wait, for keeping others off the nodes meanwhile.
const LOCKING_OUT: f64 = 0.01;
/// It is not all there when it starts.
const OVER_JOBS: f64 = 0.9;
/// Someone else loses what they were promised, which is worse than leaving a request out.
const DELETING: f64 = 2.0;

/// Edits to one request.
pub(super) type Change = (String, Vec<Edit>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Way {
    pub changes: Vec<Change>,
    pub pulls_forward: bool,
    /// They are sorted.
    pub resumed: Vec<NodeId>,
    /// Existing reservations.
    pub deleted: Vec<String>,
}

impl Way {
    pub fn editing(changes: Vec<Change>) -> Self {
        Self { changes, ..Self::default() }
    }

    pub fn leaving_out(names: &[String]) -> Self {
        Self::editing(names.iter().map(|name| (name.clone(), vec![Edit::Drop])).collect())
    }

    pub fn joined<'w>(ways: impl IntoIterator<Item = &'w Self>) -> Self {
        let mut all = Self::default();
        for way in ways {
            all.changes.extend_from_slice(&way.changes);
            all.pulls_forward |= way.pulls_forward;
            all.resumed = all.resumed.iter().merge(&way.resumed).copied().dedup().collect();
            all.deleted = chain(&all.deleted, &way.deleted).unique().cloned().collect();
        }
        all
    }

    fn changes_cluster(&self) -> bool {
        !self.resumed.is_empty() || !self.deleted.is_empty()
    }

    pub fn only_edits(&self) -> bool {
        !self.pulls_forward && !self.changes_cluster()
    }

    pub fn makes_a_total(&self) -> bool {
        self.changes.iter().any(|(_, edits)| edits.contains(&Edit::AsTotal))
    }

    pub fn only_leaves_out(&self) -> bool {
        self.only_edits() && self.changes.iter().all(|(_, edits)| edits[..] == [Edit::Drop])
    }

    pub fn edited(&self, cluster: &Cluster, batch: &Batch) -> Batch {
        let mut edited = batch.clone();
        for (name, edits) in &self.changes {
            edits.iter().for_each(|edit| edit.apply(&mut edited, name, cluster));
        }
        edited
    }

    /// Does some work with the planner and the batch as they are once this way is taken.
    pub fn taken<T>(
        &self,
        planner: &Planner<'_>,
        batch: &Batch,
        work: impl FnOnce(&Planner<'_>, &Batch) -> T,
    ) -> T {
        let changed = self.changes_cluster().then(|| {
            let mut cluster =
                planner.cluster.without_reservations(|held| self.deleted.contains(&held.name));
            self.resumed.iter().for_each(|&node| cluster.nodes[node].available = true);
            cluster
        });
        let planner = Planner {
            cluster: changed.as_ref().unwrap_or(planner.cluster),
            pull_forward: planner.pull_forward || self.pulls_forward,
            ..*planner
        };
        work(&planner, &self.edited(planner.cluster, batch))
    }

    /// Those that come before the plan's own.
    pub fn first_commands(&self) -> Vec<Command> {
        let resuming = [Command::Resume, Command::AwaitResponse]
            .into_iter()
            .filter(|_| !self.resumed.is_empty())
            .map(|command| command(self.resumed.clone()));
        resuming.chain(self.deleted.iter().cloned().map(Command::Delete)).collect()
    }
}

/// A way that has been planned.
#[derive(Default)]
pub(super) struct Checked {
    pub way: Way,
    pub summary: String,
    /// In requests given up.
    pub cost: f64,
    pub commands: Vec<Command>,
}

impl Checked {
    pub fn new(planner: &Planner<'_>, batch: &Batch, way: Way, placed: Placed) -> Self {
        let cluster = planner.cluster;
        let mut clauses = Vec::from_iter(resuming(cluster, &way.resumed));
        clauses.extend(way.deleted.iter().filter_map(|name| {
            let held = cluster.reservation(name)?;
            let owners = held.access.lists().into_iter().flat_map(|(_, names)| names).join(",");
            Some(format!("delete the reservation {name}, if {owners} can do without it"))
        }));
        let mut cost = DELETING * way.deleted.len() as f64;
        cost += if way.resumed.is_empty() { 0.0 } else { OTHER_HARDWARE };

        let mut by_words = IndexMap::<String, Vec<&str>>::new();
        let mut moved = Vec::new();
        for (name, _) in way.changes.iter().filter(|(_, edits)| edits[..] != [Edit::Drop]) {
            moved.extend(placed.nodes_of(name));
        }
        for (name, edits) in &way.changes {
            let Some(before) = batch.requests.iter().find(|request| request.name == *name) else {
                continue;
            };
            cost += edits.iter().map(|edit| share_lost(cluster, before, edit)).sum::<f64>();
            by_words.entry(editing(cluster, before, edits, &moved)).or_default().push(name);
        }
        clauses.extend(by_words.into_iter().map(|(words, names)| match names.len() {
            1 => format!("{}: {words}", names[0]),
            _ => {
                format!("{}: {}", abridged(names), words.replace("leave it out", "leave them out"))
            }
        }));
        if way.pulls_forward {
            let waits = placed.placements.iter().filter(|one| !one.existing);
            let wait = waits.map(|one| one.whole_from.since(one.schedule.start)).max();
            cost += wait.map_or(0.0, waiting) + LOCKING_OUT;
            clauses.extend(pulling_forward(cluster, &placed));
        }
        let commands = placed.steps.into_iter().flat_map(|step| step.commands).collect();
        Self { way, summary: clauses.join("; "), cost, commands }
    }

    /// Adds a way that was already taken when this one was planned, so the commands stay.
    pub fn include(&mut self, taken: &Self) {
        self.way = Way::joined([&taken.way, &self.way]);
        if !taken.summary.is_empty() {
            self.summary = format!("{}; {}", self.summary, taken.summary);
        }
        self.cost += taken.cost;
    }

    pub fn repair(&self, planner: &Planner<'_>, batch: &Batch, commands: Vec<Command>) -> Repair {
        Repair {
            summary: self.summary.clone(),
            batch: (!self.way.changes.is_empty()).then(|| self.way.edited(planner.cluster, batch)),
            pulls_forward: self.way.pulls_forward,
            changes_cluster: self.way.changes_cluster(),
            commands,
            ..Repair::default()
        }
    }
}

fn waiting(wait: Seconds) -> f64 {
    let wait = wait.0.max(0) as f64;
    wait / (wait + HALF_WAIT.0 as f64)
}

fn share_lost(cluster: &Cluster, before: &Request, edit: &Edit) -> f64 {
    let shape = &before.shape;
    let less = |asked: usize, left: usize| asked.abs_diff(left) as f64 / asked.max(1) as f64;
    let start = before.fixed_start(cluster.now()).unwrap_or(cluster.now());
    match edit {
        Edit::Gpus(Some(gpus)) => {
            let is_same = shape.gpus.as_ref().is_some_and(|asked| asked.kind == gpus.kind);
            less(shape.gpu_count(), gpus.count) + if is_same { 0.0 } else { OTHER_HARDWARE }
        }
        Edit::Cores(cores) => less(shape.cores, *cores),
        Edit::Memory(left) => less(shape.memory.unwrap_or_default().0 as usize, left.0 as usize),
        Edit::NodeCount(count) => less(before.units(), *count),
        // It gets all that it asked for.
        Edit::AsTotal => 0.0,
        Edit::Total(total) if total.gpus != before.units() => less(before.units(), total.gpus),
        Edit::Shards(left) => less(before.shards.unwrap_or(0), *left),
        Edit::Licenses(name, left) => less(before.licenses[name] as usize, *left as usize),
        Edit::Skip(dates) => {
            (dates.len() as f64 / before.dates(cluster).len() as f64).min(1.0 - LOOSER)
        }
        Edit::EndBy(Some(time)) => waiting(time.since(before.end_by.unwrap_or(*time))),
        Edit::OverJobs => OVER_JOBS,
        Edit::StartAt(time) => waiting(time.since(start)),
        Edit::EndAt(time) => {
            let length = |end: Time| end.since(start).0.max(0) as usize;
            less(length(before.schedule_from(start).end), length(*time))
        }
        Edit::WholeNode => OTHER_HARDWARE,
        Edit::Gpus(None) => 1.0 - LOOSER,
        Edit::Drop => 1.0,
        _ => LOOSER,
    }
}

/// `nodes` are those that the edited requests get.
fn editing(cluster: &Cluster, before: &Request, edits: &[Edit], nodes: &[NodeId]) -> String {
    let mut words = edits.iter().map(|edit| match edit {
        Edit::StartAt(time) => {
            let is_widened = matches!(edits[0], Edit::AlsoAllow(_) | Edit::WholeNode);
            let verb = if is_widened { "free from" } else { "start" };
            format!("{verb} {}{}", cluster.clock.say(*time), what_ends(cluster, nodes, *time))
        }
        _ => edit.describe(before, cluster),
    });
    words.join(", ")
}

/// ` (when job 8812 ends)`, if something on these nodes does.
fn what_ends(cluster: &Cluster, nodes: &[NodeId], time: Time) -> String {
    let jobs = nodes
        .iter()
        .flat_map(|&node| cluster.jobs_on(node))
        .filter(|(job, _)| job.end + SECOND == time);
    let mut reservations = nodes.iter().flat_map(|&node| cluster.reservations_on(node));
    let ending = reservations.find(|held| {
        held.schedule
            .occurrences(time - SECOND, &cluster.clock)
            .next()
            .is_some_and(|next| next.end == time)
    });
    let cause = jobs
        .map(|(job, _)| format!("job {}", job.id))
        .next()
        .or(ending.map(|held| format!("reservation {}", held.name)));
    cause.map_or(String::new(), |cause| format!(" (when {cause} ends)"))
}

fn resuming(cluster: &Cluster, nodes: &[NodeId]) -> Option<String> {
    let all = &cluster.nodes;
    let reasons = nodes.iter().filter_map(|&node| all[node].reason.as_ref());
    let reasons = reasons.unique().take(MAX_QUOTED_REASONS).join("; ");
    let quoted = if reasons.is_empty() { reasons } else { format!(" ({reasons})") };
    let condition = match nodes.iter().all(|&node| all[node].is_only_drained()) {
        true => "if the reason for draining is gone",
        false => "once repaired",
    };
    let names = all.brief(nodes.iter().copied());
    (!nodes.is_empty()).then(|| format!("resume {names}, {condition}{quoted}"))
}

/// `None` if nothing was pulled forward after all.
pub(super) fn pulling_forward(cluster: &Cluster, placed: &Placed) -> Option<String> {
    let pulled = placed
        .placements
        .iter()
        .filter(|placement| !placement.existing && placement.whole_from > placement.schedule.start);
    let by_request = pulled.chunk_by(|placement| (&placement.request, placement.whole_from));
    let mut preempts = false;
    let words = by_request.into_iter().map(|((name, from), placements)| {
        let placements = placements.collect_vec();
        let nodes = placements.iter().map(|placement| placement.node).collect_vec();
        let names = cluster.nodes.brief(nodes.iter().copied());
        if let Some(when) = owner::when_usable(cluster, &placements) {
            preempts = true;
            return format!("{name}: pull-forward on {names}, where {when}");
        }
        let open_ended = nodes
            .iter()
            .flat_map(|&node| cluster.jobs_on(node))
            .find(|(job, _)| job.end + SECOND == from && job.is_open_ended());
        let when = match open_ended {
            Some((job, _)) => format!("once job {} ends, which has no time limit", job.id),
            None => format!("from {}{}", cluster.clock.say(from), what_ends(cluster, &nodes, from)),
        };
        format!("{name}: pull-forward on {names}, fully usable {when}")
    });
    let words = words.collect_vec().join("; ");
    let loss = if preempts { "" } else { " and kills no job" };
    (!words.is_empty())
        .then(|| format!("{words}. It locks others out now{loss}; plan with --pull-forward"))
}
