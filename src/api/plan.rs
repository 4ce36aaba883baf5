//! Planning a request file.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use super::values::DEFAULT_TIME_LIMIT;
use super::{Answer, Error, State, Warning};
use crate::cluster::{Cluster, Id, Recurrence, Time};
use crate::deadline::Deadline;
use crate::input::{InputError, Source};
use crate::plan::{self, Enforced, Outcome, Planner, Progress, SearchOptions};
use crate::planning::{self, Permits, Planned};
use crate::report::{html, json, script, text};
use crate::request::Entries;
use crate::solver::Solver;
use crate::workload::pending_jobs;

/// The flags of `scarve plan`. Start from [`PlanOptions::default`] and set what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanOptions {
    /// After this long the answer is the best plan so far, or unknown. The default is 30 seconds.
    pub time_limit: Duration,
    /// Reserves over running jobs that block a start of now, as `--pull-forward` does.
    pub pull_forward: bool,
    /// Changes reservations that differ from their requests, as `--replace` does.
    pub replace: bool,
    /// Deletes the set's reservations that the file no longer has, as `--prune` does.
    pub prune: bool,
    /// Looks for ways out when nothing fits. It is on by default; `--no-repairs` turns it off.
    pub repairs: bool,
    /// Which program answers, as `--solver` chooses it.
    pub solver: Solver,
    /// The command is about to rewrite the file's relative times.
    pub(crate) pin: bool,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self {
            time_limit: DEFAULT_TIME_LIMIT,
            pull_forward: false,
            replace: false,
            prune: false,
            repairs: true,
            solver: Solver::Auto,
            pin: false,
        }
    }
}

impl PlanOptions {
    pub(crate) fn planner<'a>(&self, cluster: &'a Cluster) -> Planner<'a> {
        let deadline = Deadline::after(self.time_limit);
        Planner {
            pull_forward: self.pull_forward,
            solver: self.solver,
            ..Planner::new(cluster, deadline)
        }
    }
}

impl State {
    /// Plans the text of a request file. Errors call it `name`.
    pub fn plan(
        &self,
        name: &str,
        requests: &str,
        time_limit: Duration,
    ) -> Result<Plan<'_>, Error> {
        self.plan_with(name, requests, &PlanOptions { time_limit, ..PlanOptions::default() })
    }

    /// The same as [`State::plan`], with every option of the command.
    pub fn plan_with(
        &self,
        name: &str,
        requests: &str,
        options: &PlanOptions,
    ) -> Result<Plan<'_>, Error> {
        self.plan_source(&Source::new(name, requests), options, &drop).map_err(Error)
    }

    pub(crate) fn plan_source(
        &self,
        source: &Source,
        options: &PlanOptions,
        watcher: &(dyn Fn(Progress) + Sync),
    ) -> Result<Plan<'_>, InputError> {
        let cluster = &self.cluster;
        let queue = &pending_jobs(&self.queue, cluster);
        let permits = Permits { replace: options.replace, prune: options.prune, pin: options.pin };
        let search = SearchOptions { repairs: options.repairs, watcher };
        let Planned { entries, plan, altered } =
            planning::plan_file(options.planner(cluster), source, queue, permits, search)?;
        let cluster = altered.map_or(Cow::Borrowed(cluster), Cow::Owned);
        Ok(Plan { cluster, entries, plan, solver: options.solver })
    }
}

/// The answer to a request file.
#[derive(Debug)]
pub struct Plan<'a> {
    /// What the placements go on top of: the state, with any reservations that change first.
    pub(crate) cluster: Cow<'a, Cluster>,
    pub(crate) entries: Entries,
    pub(crate) plan: plan::Plan,
    solver: Solver,
}

/// Whether the requests fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// They do, and there are commands for them.
    Placed,
    /// It is proved that they do not.
    Infeasible,
    /// There is neither a plan nor a proof.
    Unknown,
}

/// What one request gets on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The name of the request.
    pub request: String,
    /// The name of the reservation, which is that of the request unless it has several.
    pub reservation: String,
    /// The name of the node.
    pub node: String,
    /// The cores, in Slurm's numbering: socket by socket, whatever the threads.
    pub core_ids: Vec<usize>,
    /// The GPUs, numbered as in the `IDX:` of `scontrol -d show job`.
    pub gpu_ids: Vec<usize>,
    /// False where the ids depend on something that Slurm does not show. The counts always hold.
    pub ids_are_exact: bool,
    /// Whether it is all of the node.
    pub whole_node: bool,
    /// The memory that is budgeted for it, in Slurm's megabytes.
    pub memory_mb: Option<u64>,
    /// When it starts, or first starts.
    pub start: SystemTime,
    /// When it ends, or first ends.
    pub end: SystemTime,
    /// How it recurs, in the words of the request key `recur`.
    pub recur: Option<&'static str>,
    /// Whether the cluster has the reservation already.
    pub existing: bool,
    /// Whether Slurm keeps other users' jobs off the GPUs.
    pub gpus_enforced: Answer,
    /// Whether the owner's job of the request's whole shape can start in it.
    pub usable: Answer,
}

impl Placement {
    fn of(cluster: &Cluster, placement: &plan::Placement) -> Self {
        let answer = |enforced: Enforced| match enforced {
            Enforced::Yes => Answer::Yes,
            Enforced::No => Answer::No,
            Enforced::Unknown => Answer::Unknown,
        };
        Self {
            request: placement.entry().to_owned(),
            reservation: placement.request.clone(),
            node: cluster.nodes[placement.node].name.clone(),
            core_ids: placement.holding.cores.iter().map(Id::index).collect(),
            gpu_ids: placement.holding.gpus.iter().map(Id::index).collect(),
            ids_are_exact: placement.exact,
            whole_node: placement.whole_node,
            memory_mb: placement.memory.map(|memory| memory.0),
            start: system_time(placement.schedule.start),
            end: system_time(placement.schedule.end),
            recur: placement.schedule.recurrence.map(Recurrence::name),
            existing: placement.existing,
            gpus_enforced: answer(placement.gpus_enforced),
            usable: answer(placement.usable(cluster)),
        }
    }
}

fn system_time(time: Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(time.epoch().unsigned_abs())
}

impl Plan<'_> {
    /// Whether the requests fit.
    pub fn status(&self) -> Status {
        match self.plan.outcome {
            Outcome::Placed(_) => Status::Placed,
            Outcome::Infeasible { .. } => Status::Infeasible,
            Outcome::Unknown { .. } => Status::Unknown,
        }
    }

    /// Each request on each of its nodes, in the order of the file. There are none unless the
    /// status is [`Status::Placed`].
    pub fn placements(&self) -> Vec<Placement> {
        let Outcome::Placed(placed) = &self.plan.outcome else { return Vec::new() };
        placed.placements.iter().map(|placement| Placement::of(&self.cluster, placement)).collect()
    }

    /// The shell lines to run, in order. There are none unless something has to change.
    pub fn commands(&self) -> Vec<String> {
        let Outcome::Placed(placed) = &self.plan.outcome else { return Vec::new() };
        placed.commands().map(|command| command.line(&self.cluster)).collect()
    }

    /// What an admin should know before running the commands. [`State::warnings`] has those about
    /// the state itself.
    pub fn warnings(&self) -> Vec<Warning> {
        Warning::all(&self.plan.warnings)
    }

    /// What `scarve plan` prints, without colours.
    pub fn to_text(&self) -> String {
        anstream::adapter::strip_str(&self.to_coloured_text()).to_string()
    }

    pub(crate) fn to_coloured_text(&self) -> String {
        text::plan(&self.cluster, &self.plan)
    }

    /// What `scarve plan --format json` prints.
    pub fn to_json(&self) -> String {
        json::plan(&self.cluster, &self.plan, self.solver)
    }

    /// What `scarve plan --format script` prints.
    pub fn to_script(&self) -> String {
        script::plan(&self.cluster, &self.plan)
    }

    /// What `scarve plan --format html` prints.
    pub fn to_html(&self) -> String {
        html::plan(&self.cluster, &self.plan)
    }
}
