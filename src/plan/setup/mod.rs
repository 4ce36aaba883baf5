//! The change to a site after which its requests are really held. It is found by making the change
//! in a copy of the cluster and planning there, so the commands that follow it have been replayed
//! like any others.

mod gpus;
mod gres_conf;
mod partitions;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::place::Purpose;
use super::{Enforced, Outcome, OwnerJob, Part, Placed, Placement, Planner, owner, warnings};
use crate::cluster::{Cluster, IdSet, NodeId, Warning};
use crate::request::{Batch, Request, Start};
use crate::solver::SolveMode;
use crate::wording::listed;

/// A reconfigure returns before the nodes have registered anew, and until then their GPUs have no
/// devices to hold.
const RECONFIGURE: [&str; 2] = ["scontrol reconfigure", "sleep 10"];

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Setup {
    pub summary: String,
    pub config: Vec<ConfLine>,
    pub needs_slurmdbd: bool,
    pub commands: Vec<String>,
    pub side_effects: Vec<String>,
    pub owner_jobs: Vec<OwnerJob>,
    /// Those of the plan on the changed site.
    pub warnings: Vec<Warning>,
}

/// Together, the lines that begin with one key take the place of all that the file has with that
/// key.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ConfLine {
    pub file: &'static str,
    pub line: String,
}

/// A request, and the nodes on which it is to become possible.
type Target<'a> = (&'a Request, IdSet<NodeId>);

/// Each changes the draft where a target needs it. The lightest come first, and as few are taken as
/// will do.
const STEPS: [fn(&mut Draft, &[Target<'_>]); 5] = [
    gpus::track,
    gpus::describe_devices,
    gpus::share_across_gpus,
    gpus::power_up,
    partitions::admit_owners,
];

/// A cluster as it is being changed, with what the admin has to do to the real one.
struct Draft {
    cluster: Cluster,
    /// Each completes "To hold it, ...".
    actions: Vec<String>,
    slurm_conf: IndexMap<String, String>,
    gres_conf: Vec<String>,
    needs_slurmdbd: bool,
    /// They run after the reconfigure, and before the plan's own.
    commands: Vec<String>,
    side_effects: Vec<String>,
}

impl Draft {
    fn new(cluster: &Cluster, targets: &[Target<'_>], steps: usize) -> Self {
        let mut draft = Self {
            cluster: cluster.rebuilt(cluster.jobs.clone(), cluster.reservations.clone()),
            actions: Vec::new(),
            slurm_conf: IndexMap::new(),
            gres_conf: Vec::new(),
            needs_slurmdbd: false,
            commands: Vec::new(),
            side_effects: Vec::new(),
        };
        STEPS[..steps].iter().for_each(|step| step(&mut draft, targets));
        draft
    }

    fn set(&mut self, line: String) {
        let key = line
            .split(if line.starts_with("PartitionName=") { ' ' } else { '=' })
            .next()
            .unwrap_or_default();
        self.slurm_conf.insert(key.to_owned(), line);
    }

    fn plan(&self, planner: &Planner<'_>, batch: &Batch) -> Option<Placed> {
        Planner { cluster: &self.cluster, ..*planner }
            .placed(batch, SolveMode::Best, Purpose::Setup)
            .ok()
    }
}

/// What is wrong with a plan, the worst first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Faults {
    left_out: usize,
    /// New placements whose GPUs are not held.
    leaks: usize,
    /// New placements whose GPUs are not surely held.
    doubts: usize,
}

const NO_PLAN: Faults = Faults { left_out: usize::MAX, leaks: 0, doubts: 0 };

fn faults(placed: &Placed) -> Faults {
    let unsure = placed.placements.iter().filter(|made| !made.existing && made.leak.is_some());
    let leaks = unsure.clone().filter(|made| made.gpus_enforced == Enforced::No).count();
    Faults { left_out: placed.left_out.len(), leaks, doubts: unsure.count() }
}

pub(super) fn find(planner: &Planner<'_>, batch: &Batch, outcome: &Outcome) -> Option<Setup> {
    let (to_beat, is_site_at_fault) = match outcome {
        Outcome::Placed(placed) => (faults(placed), faults(placed).leaks > 0),
        Outcome::Infeasible { conflict, .. }
            if conflict.needs.iter().all(|need| !need.parts.contains(&Part::Site)) =>
        {
            return None;
        }
        Outcome::Infeasible { conflict, .. } => (NO_PLAN, !conflict.hopeless.is_empty()),
        Outcome::Unknown { .. } => (NO_PLAN, false),
    };
    // The site has to change even if running jobs then hold up the start.
    let later = || {
        let mut later = batch.clone();
        let new = later
            .requests
            .iter_mut()
            .filter(|request| planner.cluster.reservation(&request.name).is_none());
        new.filter(|request| request.start == Start::Now)
            .for_each(|request| request.start = Start::Earliest);
        search(planner, &later, to_beat)
    };
    search(planner, batch, to_beat).or_else(|| is_site_at_fault.then(later)?)
}

fn search(planner: &Planner<'_>, batch: &Batch, mut to_beat: Faults) -> Option<Setup> {
    let cluster = planner.cluster;
    let new =
        || batch.requests.iter().filter(|request| cluster.reservation(&request.name).is_none());
    let anywhere = new().map(|request| (request, request.allowed_nodes(cluster))).collect_vec();
    let mut best = None;
    let mut actions = 0;
    for steps in 1..=STEPS.len() {
        if to_beat == Faults::default() || planner.deadline.has_passed() {
            break;
        }
        let draft = Draft::new(cluster, &anywhere, steps);
        // A step that has changed nothing would give the same plan again.
        if draft.actions.len() == actions {
            continue;
        }
        actions = draft.actions.len();
        if let Some(placed) = draft.plan(planner, batch).filter(|placed| faults(placed) < to_beat) {
            to_beat = faults(&placed);
            best = Some((steps, placed));
        }
    }
    // Only the nodes that were taken need the change.
    let (steps, placed) = best?;
    let nodes_of = |request: &Request| placed.nodes_of(&request.name).collect::<IdSet<NodeId>>();
    let taken = new().map(|request| (request, nodes_of(request))).collect_vec();
    let draft = Draft::new(cluster, &taken, steps);
    let mut pinned = batch.clone();
    pinned.requests.retain(|request| !placed.left_out.contains(&request.name));
    pinned.requests.iter_mut().for_each(|request| request.nodes = Some(nodes_of(request)));
    let placed = draft.plan(planner, &pinned).filter(|_| !draft.actions.is_empty())?;
    Some(describe(planner, &pinned, draft, placed))
}

fn describe(planner: &Planner<'_>, batch: &Batch, draft: Draft, placed: Placed) -> Setup {
    let cluster = &draft.cluster;
    let new = placed
        .placements
        .chunk_by(|one, other| one.request == other.request)
        .filter(|own| !own[0].existing);
    let places = new.map(|own: &[Placement]| {
        let nodes = cluster.nodes.brief(own.iter().map(|made| made.node));
        format!(
            "{} goes on {nodes} ({})",
            own[0].request,
            cluster.clock.say_schedule(&own[0].schedule)
        )
    });
    let mut summary = format!("{}. Then {}.", listed(&draft.actions), listed(places));
    summary[..1].make_ascii_uppercase();
    let in_slurm_conf =
        draft.slurm_conf.into_values().map(|line| ConfLine { file: "slurm.conf", line });
    let in_gres_conf = draft.gres_conf.into_iter().map(|line| ConfLine { file: "gres.conf", line });
    let config = in_slurm_conf.chain(in_gres_conf).collect_vec();
    let reconfigure = RECONFIGURE.into_iter().filter(|_| !config.is_empty()).map(str::to_owned);
    let commands = reconfigure
        .chain(draft.commands)
        .chain(placed.commands().map(|command| command.line(cluster)));
    let commands = commands.collect();
    let owner_jobs = owner::jobs(cluster, batch, &placed);
    let warnings =
        warnings::about(&Planner { cluster, ..*planner }.problem(batch), &Outcome::Placed(placed));
    let mut side_effects = draft.side_effects;
    if !config.is_empty() {
        side_effects
            .push("Every copy of the files needs the change before the reconfigure.".into());
    }
    Setup {
        summary,
        config,
        needs_slurmdbd: draft.needs_slurmdbd,
        commands,
        side_effects,
        owner_jobs,
        warnings,
    }
}
