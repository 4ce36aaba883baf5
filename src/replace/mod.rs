//! Brings existing reservations into line with their requests: by an update where Slurm allows one, and otherwise by
//! making them again under the same name (rules `no-resize`, `move-by-replacement`).

mod amend;
mod handover;
mod jobs;
mod staying;

use itertools::Itertools;

use crate::cluster::{Cluster, IdSet, Job, NodeId, Reservation, Rule, Seconds};
use crate::command::{Command, JobLine};
use crate::plan::existing::{self, Difference};
use crate::plan::{Alteration, Differences, Extras, Means, Outcome, Placed, Placement, Plan, Planner, ReadBack, Step};
use crate::request::{Batch, Request, Start};
use handover::Handover;

#[derive(Clone, Copy)]
pub(crate) struct Replacer<'a> {
    pub planner: Planner<'a>,
    pub pending: &'a [JobLine],
    pub extras: Extras<'a>,
}

pub(crate) struct Replanned {
    /// With the updates made and without the replaced reservations. The plan's placements go on top of this.
    pub cluster: Cluster,
    pub plan: Plan,
}

/// How much of what exists is to be kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    /// Whatever meets its request, and of the rest as much as possible.
    Most,
    /// Each is made again, even if it meets its request, on as many of its nodes as possible.
    Nodes,
    /// Each is made again wherever the objective is best.
    Nothing,
}

/// A reservation that is to be made again.
struct Retiree {
    old: Reservation,
    differences: Vec<Difference>,
    /// The nodes on which its jobs run.
    in_use: IdSet<NodeId>,
}

/// The state of affairs once everything that can be updated has been.
struct Sorted {
    cluster: Cluster,
    updates: Vec<(Alteration, Step)>,
    retirees: Vec<Retiree>,
    /// The retirees' requests have their starts brought up to date.
    batch: Batch,
}

impl Replacer<'_> {
    /// The error names a request that is over before it could be made again, or that another change would break.
    pub fn plan(&self, batch: &Batch, keep: Keep) -> Result<Replanned, String> {
        if keep != Keep::Nothing {
            let sorted = self.sort(batch, keep, true)?;
            let pinned = staying::pinned(self.on(&sorted.vacated()), &sorted.batch, &sorted.retirees);
            if let Some(pinned) = pinned {
                let replanned = self.remake(&sorted, &pinned)?;
                // Nodes were chosen for one reservation at a time, so only a free choice can prove a no.
                if matches!(replanned.plan.outcome, Outcome::Placed(_)) || !sorted.chose_nodes() {
                    return Ok(replanned);
                }
            }
        }
        let sorted = self.sort(batch, keep, false)?;
        let vacated = sorted.vacated();
        let free = self.answer(self.on(&vacated), &sorted.batch)?;
        Ok(match &free.outcome {
            Outcome::Placed(placed) => {
                self.remake(&sorted, &staying::as_placed(&vacated, &sorted.batch, &sorted.retirees, placed))?
            }
            _ => Replanned { plan: sorted.around(free), cluster: vacated },
        })
    }

    fn on<'c>(&self, cluster: &'c Cluster) -> Planner<'c> {
        Planner { cluster, deadline: self.planner.deadline, pull_forward: self.planner.pull_forward }
    }

    fn answer(&self, planner: Planner<'_>, batch: &Batch) -> Result<Plan, String> {
        planner.plan_with(batch, self.extras).map_err(|Differences(all)| {
            let one =
                |(name, differences): &(String, Vec<Difference>)| format!("{name} ({})", differences.iter().join("; "));
            format!(
                "the other changes would break {}; change one reservation at a time",
                all.iter().map(one).join(", ")
            )
        })
    }

    fn sort(&self, batch: &Batch, keep: Keep, may_move: bool) -> Result<Sorted, String> {
        let mut cluster = self.planner.cluster.clone();
        let (mut updates, mut retirees, mut batch) = (Vec::new(), Vec::new(), batch.clone());
        for request in &mut batch.requests {
            let Some(old) = cluster.reservation(&request.name).cloned() else { continue };
            // One that is made again keeps away by itself, so this one need not move as well.
            let mut staying = request.clone();
            staying.apart_from.retain(|name| retirees.iter().all(|retiree: &Retiree| retiree.old.name != *name));
            let differences = existing::differences(&cluster, &staying, &old);
            if keep == Keep::Most && differences.is_empty() {
                continue;
            }
            let amender = amend::Amender { planner: self.on(&cluster), pending: self.pending, request, old: &old };
            if let Some(amended) = (keep == Keep::Most).then(|| amender.amend(&differences, may_move)).flatten() {
                let change = Alteration {
                    before: ReadBack::of(&cluster, &old),
                    name: old.name,
                    means: Means::Update,
                    differences,
                    notes: amended.notes,
                };
                updates.push((change, amended.step));
                cluster = amended.cluster;
            } else {
                *request = from_now_on(&cluster, request, &old)?;
                retirees.push(Retiree { in_use: jobs::nodes_in_use(&cluster, &old.name), old, differences });
            }
        }
        Ok(Sorted { cluster, updates, retirees, batch })
    }

    /// Plans a batch whose retirees have their nodes, and puts the handover around its commands.
    fn remake(&self, sorted: &Sorted, batch: &Batch) -> Result<Replanned, String> {
        let cluster = sorted.without_retirees(|job| Some(job.clone()));
        let mut plan = sorted.around(self.past_own_jobs(sorted, &cluster, batch)?);
        if let Outcome::Placed(placed) = &mut plan.outcome {
            let handover = Handover {
                planner: self.on(&cluster),
                before: &sorted.cluster,
                pending: self.pending,
                retirees: &sorted.retirees,
            };
            for (change, notes) in plan.changes[sorted.updates.len()..].iter_mut().zip(handover.wrap(placed)) {
                change.notes = notes;
            }
            placed.steps.splice(..0, sorted.updates.iter().map(|(_, step)| step.clone()));
        }
        Ok(Replanned { cluster, plan })
    }

    /// The controller gives a new reservation nothing that a running job holds, even a job of its owner. So it is made
    /// for the time when those jobs have ended, and pulled forward.
    fn past_own_jobs(&self, sorted: &Sorted, cluster: &Cluster, batch: &Batch) -> Result<Plan, String> {
        if !cluster.jobs.iter().any(|job| sorted.owns(job)) {
            return self.answer(self.on(cluster), batch);
        }
        let mut batch = batch.clone();
        // Requests that are new to the cluster are pulled forward only if that was asked for.
        let is_new =
            |request: &&mut Request| request.start == Start::Now && sorted.cluster.reservation(&request.name).is_none();
        for request in batch.requests.iter_mut().filter(is_new).filter(|_| !self.planner.pull_forward) {
            request.start = Start::After(Seconds(0));
        }
        let pulling = |cluster| Planner { pull_forward: true, ..self.on(cluster) };
        // With no room beside those jobs, it is put on top of them, and the owner does not hold two shares meanwhile.
        // Older releases look at the present even for a later start, so they must be shown it as it is.
        let crowded = cluster.release.checks_start().then(|| {
            sorted.without_retirees(|job| {
                let mut job = job.clone();
                if sorted.owns(&job) {
                    job.shares.iter_mut().for_each(|share| share.cores = cluster.nodes[share.node].usable_cores());
                }
                Some(job)
            })
        });
        let is_clear = |placed: &Placed| placed.placements.iter().all(|made| !meets_others(sorted, cluster, made));
        let on_top = crowded.as_ref().filter(|crowded| pulling(crowded).fit(&batch).is_ok());
        let on_top = on_top.map(|crowded| self.answer(pulling(crowded), &batch)).transpose()?.filter(
            |plan| matches!(&plan.outcome, Outcome::Placed(placed) if placed.left_out.is_empty() && is_clear(placed)),
        );
        let mut plan = on_top.map_or_else(|| self.answer(pulling(cluster), &batch), Ok)?;
        for retiree in &sorted.retirees {
            forget_pull(&mut plan, &retiree.old.name, |made| meets_others(sorted, cluster, made));
        }
        Ok(plan)
    }
}

impl Sorted {
    /// The plan with these changes. Its other commands would lack the handover, so they are dropped.
    fn around(&self, plan: Plan) -> Plan {
        let changes = self.alterations();
        if changes.is_empty() { plan } else { Plan { changes, setup: None, alternatives: Vec::new(), ..plan } }
    }

    fn retires(&self, name: &str) -> bool {
        self.retirees.iter().any(|retiree| retiree.old.name == name)
    }

    fn owns(&self, job: &Job) -> bool {
        job.reservation.as_deref().is_some_and(|name| self.retires(name))
    }

    fn chose_nodes(&self) -> bool {
        let mut differences = self.updates.iter().flat_map(|(change, _)| &change.differences);
        !self.retirees.is_empty() || differences.any(amend::is_about_nodes)
    }

    fn without_retirees(&self, job: impl Fn(&Job) -> Option<Job>) -> Cluster {
        let kept = self.cluster.reservations.iter().filter(|held| !self.retires(&held.name));
        self.cluster.rebuilt(self.cluster.jobs.iter().filter_map(job).collect(), kept.cloned().collect())
    }

    /// Without the retirees and their jobs, which is what decides whether the requests fit.
    fn vacated(&self) -> Cluster {
        self.without_retirees(|job| (!self.owns(job)).then(|| job.clone()))
    }

    fn alterations(&self) -> Vec<Alteration> {
        let replaced = self.retirees.iter().map(|Retiree { old, differences, .. }| Alteration {
            name: old.name.clone(),
            means: Means::Replace,
            before: ReadBack::of(&self.cluster, old),
            differences: differences.clone(),
            notes: Vec::new(),
        });
        self.updates.iter().map(|(change, _)| change.clone()).chain(replaced).collect()
    }
}

/// Whether someone else's job holds part of a new placement after its start.
fn meets_others(sorted: &Sorted, cluster: &Cluster, made: &Placement) -> bool {
    let others = cluster.jobs_on(made.node).filter(|(job, _)| !sorted.owns(job) && job.end > made.schedule.start);
    let mut shares = others.map(|(_, share)| share);
    !made.existing && shares.any(|share| share.cores.meets(&made.holding.cores) || share.gpus.meets(&made.holding.gpus))
}

/// A reservation that was pulled forward over none but its own jobs is whole from its start, and must not say otherwise.
fn forget_pull(plan: &mut Plan, name: &str, is_shared: impl Fn(&Placement) -> bool) {
    let Outcome::Placed(placed) = &mut plan.outcome else { return };
    let own = placed.placements.iter_mut().filter(|made| made.request == name).collect_vec();
    if own.iter().any(|made| is_shared(made)) {
        return;
    }
    own.into_iter().for_each(|made| made.whole_from = made.schedule.start);
    for command in placed.steps.iter_mut().flat_map(|step| &mut step.commands) {
        if let Command::Create(create) = command
            && let Some(comment) = create.comment.as_mut().filter(|_| create.name == name)
        {
            comment.whole_from = None;
        }
    }
    let about = format!("{name} on ");
    plan.warnings.retain(|warning| warning.rule != Rule::PullForward || !warning.message.starts_with(&about));
}

/// The request as it can be made today. Its replacement must not be left out, and cannot start in the past.
fn from_now_on(cluster: &Cluster, request: &Request, old: &Reservation) -> Result<Request, String> {
    let (clock, request) = (&cluster.clock, Request { optional: None, ..request.clone() });
    let start = match request.start {
        Start::At(start) => start,
        // These were relative to an earlier now, and the reservation has the time that they stood for.
        _ if request.recurrence.is_some() && old.schedule.recurrence.is_some() => old.schedule.start,
        Start::After(delay) => old.schedule.start.clamp(clock.now, clock.now + delay),
        Start::Earliest if old.schedule.start > clock.now => return Ok(request),
        Start::Now | Start::Earliest => clock.now,
    };
    let is_over = || format!("{} cannot be made again: its end has passed", request.name);
    let start = if start == clock.now { Start::Now } else { Start::At(start) };
    Request { start, ..request.clone() }.resumed(clock).ok_or_else(is_over)
}
