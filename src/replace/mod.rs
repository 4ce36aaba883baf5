//! Brings existing reservations into line with their requests: by an update where Slurm allows one,
//! and otherwise by making them again under the same name (rule `no-resize`). Nothing is remembered
//! between plans, so every state that the commands pass through is one from which planning again
//! gets to the end.
//!
//! A plan is built up in a [`Draft`], in this order:
//!
//! 1. `remains` clears what an earlier script left, and `prune` what the file no longer has.
//! 2. `entries` turns each changed entry that has several reservations into a request for each.
//! 3. `classify` makes the updates (`amend`), and lists the reservations that must be replaced.
//! 4. `staying` chooses their nodes, as many of the old ones as possible.
//! 5. `handover` makes each one's successor before it deletes it, through `overlay` where both
//!    need the same cores and GPUs. `gap` is the last resort.
//! 6. The new requests are planned on the result.

mod amend;
mod classify;
mod cutover;
mod draft;
mod entries;
mod gap;
mod handover;
mod jobs;
mod overlay;
mod prune;
mod remains;
mod replacement;
mod staying;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::cluster::{Cluster, Reservation, Rule, Warning};
use crate::command::{Before, Command, JobLine, Upkeep};
use crate::plan::existing::Difference;
use crate::plan::{
    Differences, Outcome, Placed, Placement, Plan, Planner, SearchOptions, Totals, Undecided,
    UndecidedReason,
};
use crate::request::{Batch, Entries};
use classify::{Classified, classify};
use draft::Draft;
use handover::Handover;
pub(crate) use replacement::Keep;
use replacement::{ReplaceError, Replacement, Target};

#[derive(Clone, Copy)]
pub(crate) struct Replacer<'a> {
    pub planner: Planner<'a>,
    pub pending: &'a [JobLine],
    pub options: SearchOptions<'a>,
    /// The file whose set is to lose the reservations that it no longer has.
    pub prunes: Option<&'a Entries>,
}

pub(crate) struct Replanned {
    /// The cluster with the updates made and without the replaced reservations. The plan's
    /// placements go on top of this.
    pub cluster: Cluster,
    /// The requests that the plan answers, whose starts have been brought up to date.
    pub batch: Batch,
    pub plan: Plan,
}

impl Replacer<'_> {
    /// The error names a request that is over before it could be made again, or that another change
    /// would break.
    pub fn plan(&self, batch: &Batch, keep: Keep) -> Result<Replanned, String> {
        match self
            .tidy_and_search(batch, keep)
            .and_then(|replanned| self.checked_for_jobs(replanned))
        {
            Ok(replanned) => Ok(replanned),
            Err(ReplaceError::BadRequest(cause)) => Err(cause),
            Err(ReplaceError::NoCommands(_)) if self.planner.deadline.has_passed() => {
                Ok(self.unknown(batch, Undecided::time_limit()))
            }
            Err(ReplaceError::NoCommands(cause)) => Ok(self.unknown(batch, no_commands(cause))),
        }
    }

    /// Every way to change a reservation under its jobs has an update in it, which some releases
    /// refuse.
    fn checked_for_jobs(&self, replanned: Replanned) -> Result<Replanned, ReplaceError> {
        let cluster = self.planner.cluster;
        let Outcome::Placed(placed) = &replanned.plan.outcome else { return Ok(replanned) };
        let is_update = |command: &Command| {
            matches!(
                command,
                Command::Update(_) | Command::Upkeep(Upkeep::Amend(_) | Upkeep::MoveEnd { .. })
            )
        };
        let mut commands = placed.steps.iter().flat_map(|step| &step.commands);
        if !cluster.release.refuses_updates_with_jobs() || !commands.any(is_update) {
            return Ok(replanned);
        }
        let mut touched = replanned.plan.before.iter().map(|before| &before.reservation);
        match touched.find(|held| !jobs::job_moves(cluster, self.pending, held, None).is_empty()) {
            None => Ok(replanned),
            Some(held) => Err(ReplaceError::NoCommands(Rule::UpdateLimits.says(format!(
                "Slurm {} refuses every update of a reservation with running or pending jobs, and \
                 {} has some. Cancel them first, or upgrade to 23.11.5 or later.",
                cluster.release, held.name
            )))),
        }
    }

    fn unknown(&self, batch: &Batch, undecided: Undecided) -> Replanned {
        let plan = Plan::new(Vec::new(), Outcome::Unknown { undecided, repairs: Vec::new() });
        Replanned { cluster: self.planner.cluster.clone(), batch: batch.clone(), plan }
    }

    fn tidy_and_search(&self, batch: &Batch, keep: Keep) -> Result<Replanned, ReplaceError> {
        let mut tidy = Draft::new(self.planner.cluster, self.pending);
        remains::clear(&mut tidy, batch)?;
        if let Some(entries) = self.prunes {
            prune::prune(&mut tidy, entries);
        }
        entries::search(self, tidy, batch, keep)
    }

    /// Tries the nodes that the replacements have, then as many of those as the solver can leave
    /// them, and then any.
    fn search(&self, tidy: Draft, batch: &Batch, keep: Keep) -> Result<Replanned, ReplaceError> {
        if keep != Keep::Nothing {
            let classified = classify(self.planner, tidy.clone(), batch.clone(), keep, true)?;
            if let Some(replanned) = self.in_place(&classified, keep)? {
                return Ok(replanned);
            }
            let vacated = classified.vacated();
            if let Some(placed) =
                staying::nearby(self.on(&vacated), &classified.batch, &classified.replacements)
            {
                return self.as_placed(&classified, keep, &placed);
            }
        }
        tracing::info!("choosing nodes afresh for the reservations that change");
        // Nodes were chosen for one reservation at a time, so only a free choice can prove a no.
        let classified = classify(self.planner, tidy, batch.clone(), keep, false)?;
        let vacated = classified.vacated();
        let free = self.answer(&vacated, &classified.batch)?;
        match &free.outcome {
            Outcome::Placed(placed) => self.as_placed(&classified, keep, placed),
            _ => Ok(Replanned {
                plan: with_changes(free, &classified.draft),
                cluster: vacated,
                batch: classified.batch,
            }),
        }
    }

    fn on<'c>(&self, cluster: &'c Cluster) -> Planner<'c> {
        Planner { cluster, ..self.planner }
    }

    /// An ordinary plan, on a cluster whose reservations should all meet their requests by now.
    fn answer(&self, cluster: &Cluster, batch: &Batch) -> Result<Plan, ReplaceError> {
        self.on(cluster).plan_with(batch, self.options).map_err(|Differences(all)| {
            let one = |(name, differences): &(String, Vec<Difference>)| {
                format!("{name} ({})", differences.iter().join("; "))
            };
            let broken = all.iter().map(one).join(", ");
            ReplaceError::BadRequest(format!(
                "the other changes would break {broken}; change one reservation at a time"
            ))
        })
    }

    /// The plan in which no replacement changes its nodes, if there is one without a gap.
    fn in_place(
        &self,
        classified: &Classified,
        keep: Keep,
    ) -> Result<Option<Replanned>, ReplaceError> {
        let targets = classified
            .replacements
            .iter()
            .map(|replacement| staying::where_it_is(&classified.draft.cluster, replacement));
        let Some(targets) = targets.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let (draft, stuck) = self.hand_over(classified, keep, &targets)?;
        let has_memory = |Replacement { name, old, .. }: &Replacement| {
            let new = draft.cluster.reservation(name).expect("it has been replaced");
            new.nodes.iter().all(|&node| amend::has_memory(&draft.cluster, old, new, node))
        };
        if !stuck.is_empty() || !classified.replacements.iter().all(has_memory) {
            return Ok(None);
        }
        let replanned = self.finish(draft, &classified.batch)?;
        Ok((is_placed(&replanned) || !classified.chose_nodes()).then_some(replanned))
    }

    /// `placed` shows that the batch fits once the replacements and their jobs are gone.
    fn as_placed(
        &self,
        classified: &Classified,
        keep: Keep,
        placed: &Placed,
    ) -> Result<Replanned, ReplaceError> {
        let cluster = &classified.draft.cluster;
        let objectives = &classified.batch.objectives;
        let targets = classified
            .replacements
            .iter()
            .map(|replacement| staying::as_placed(cluster, replacement, placed))
            .collect_vec();
        let (mut draft, stuck) = self.hand_over(classified, keep, &targets)?;
        if !stuck.is_empty() {
            tracing::info!(reservations = stuck.len(), "found no handover without a gap");
            draft = gap::replace(self.planner, objectives, draft, &stuck)?;
        }
        let mut replanned = self.finish(draft, &classified.batch)?;
        // The ids that the replacements kept can be in a new request's way, which proves nothing
        // about other ids.
        if matches!(replanned.plan.outcome, Outcome::Infeasible { .. })
            && !classified.replacements.is_empty()
        {
            let cause = Rule::NoResize.says(
                "the new requests do not fit beside the cores and GPUs that the changed \
                 reservations keep, and the jobs that still run on their old ones. Apply the \
                 changes first, or wait for those jobs.",
            );
            let undecided = no_commands(cause);
            replanned.plan.outcome = Outcome::Unknown { undecided, repairs: Vec::new() };
        }
        Ok(replanned)
    }

    /// Replaces the replacements one by one, in any order that works, since one may need what
    /// another gives up. Also returns those for which none does.
    fn hand_over<'s>(
        &self,
        classified: &'s Classified,
        keep: Keep,
        targets: &'s [Target],
    ) -> Result<(Draft, Unreplaced<'s>), ReplaceError> {
        let mut draft = classified.draft.clone();
        let mut waiting = classified.replacements.iter().zip(targets).collect_vec();
        loop {
            let count = waiting.len();
            let mut stuck = Vec::new();
            for (replacement, target) in waiting {
                let handover = Handover {
                    planner: self.planner,
                    objectives: &classified.batch.objectives,
                    keep,
                    replacement,
                    target,
                };
                match handover.after(&draft)? {
                    Some(after) => draft = after,
                    None => stuck.push((replacement, target)),
                }
            }
            if stuck.is_empty() || stuck.len() == count {
                return Ok((draft, stuck));
            }
            waiting = stuck;
        }
    }

    /// Plans the requests that are new, on the cluster as the draft leaves it.
    fn finish(&self, mut draft: Draft, batch: &Batch) -> Result<Replanned, ReplaceError> {
        remains::clear_partitions(&mut draft);
        let mut plan = self.answer(&draft.cluster, batch)?;
        let replaced: HashMap<_, _> =
            draft.placements.iter().map(|made| ((&made.request, made.node), made)).collect();
        let names: HashSet<&String> = draft.placements.iter().map(|made| &made.request).collect();
        let cluster = draft.cluster.without_reservations(|held| names.contains(&held.name));
        if let Outcome::Placed(placed) = &mut plan.outcome {
            placed.steps.splice(..0, draft.steps.iter().cloned());
            for kept in &mut placed.placements {
                // Its owner's job has been checked at its real time only now.
                let made = replaced.get(&(&kept.request, kept.node)).map(|&made| made.clone());
                *kept = made
                    .map_or(kept.clone(), |made| Placement { owner: kept.owner.clone(), ..made });
            }
            if !replaced.is_empty() {
                let new =
                    placed.placements.iter().filter(|made| !made.existing).cloned().collect_vec();
                placed.totals = Totals::of(&self.on(&cluster).problem(batch), &new);
                plan.warnings = self.on(&cluster).warnings(batch, &plan);
            }
            plan.before = self.before(&draft);
        }
        Ok(Replanned { plan: with_changes(plan, &draft), cluster, batch: batch.clone() })
    }

    /// The reservations that the draft touches, as they are now.
    fn before(&self, draft: &Draft) -> Vec<Before> {
        let cluster = self.planner.cluster;
        let touched: HashSet<&str> =
            draft.changes.iter().map(|change| change.name.as_str()).collect();
        let commands = || draft.steps.iter().flat_map(|step| &step.commands);
        let moves_jobs = commands().any(|command| {
            matches!(command, Command::Upkeep(Upkeep::MoveJobs { .. } | Upkeep::Retire(_)))
        });
        let is_touched = |held: &&Reservation| {
            touched.contains(held.name.as_str()) || touched.contains(held.final_name())
        };
        let before = |held: &Reservation| {
            let job_moves = || jobs::job_moves(cluster, self.pending, held, None).into_iter();
            let jobs = (moves_jobs && !held.is_placeholder())
                .then(|| job_moves().map(|job| (job.job_or_array, job.from)).collect());
            Before { reservation: held.clone(), jobs }
        };
        cluster.reservations.iter().filter(is_touched).map(before).collect()
    }
}

/// The replacements for which there is no way without a gap.
type Unreplaced<'a> = Vec<(&'a Replacement, &'a Target)>;

fn no_commands(cause: Warning) -> Undecided {
    Undecided::because(UndecidedReason::NoCommandFound, Vec::new(), vec![cause])
}

fn is_placed(replanned: &Replanned) -> bool {
    matches!(replanned.plan.outcome, Outcome::Placed(_))
}

/// Adds what the draft has to say. A setup and the alternatives have commands of their own, which
/// would lack the draft's, so they are dropped.
fn with_changes(mut plan: Plan, draft: &Draft) -> Plan {
    plan.warnings.splice(..0, draft.warnings.iter().cloned());
    if draft.changes.is_empty() {
        return plan;
    }
    Plan { changes: draft.changes.clone(), setup: None, alternatives: Vec::new(), ..plan }
}
