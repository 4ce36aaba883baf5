//! Makes a reservation on the very cores and GPUs of an old one that is still in force (rule
//! `no-resize`).
//!
//! The controller gives a new reservation nothing that another holds at the same time, but an
//! update of the times never picks again. So the new one is made for a few minutes after the old
//! one's end, and is then moved to its real time. Left alone, the controller would pick from
//! whatever is free by then, other people's present GPUs included. Two layers of placeholders
//! narrow that down without anyone having to know the old one's ids:
//!
//! ```text
//!         now                     cutover
//! old     |-----------------------|
//! gain    |-----------------------|         what it grows by; refused unless that is free now
//! rest                         |--------|   all else, since it overlaps both
//! new                             |-----|   gets only what the old one and the gain leave
//! ```

mod change;
mod cover;
mod layers;
mod replay;

use itertools::Itertools;
use rayon::prelude::*;

use super::cutover::{self, WINDOW};
use super::replacement::{Creation, IdPolicy, Target};
use crate::cluster::{Comment, Flag, Holding, Reservation, Schedule, Time};
use crate::command::{Command, Step, Update, Upkeep};
use crate::plan::{Placed, Placement, Planner};
use crate::request::{Affinity, Batch, Objective};
use change::Change;
use layers::{Covered, Gain, Layers};

pub(super) struct Overlay<'a> {
    pub planner: Planner<'a>,
    pub objectives: &'a [Objective],
    pub old: &'a Reservation,
    pub target: &'a Target,
}

/// What a successor gives up needlessly. Less is better, and the first field that differs decides.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Loss {
    /// The old GPUs that it trades for others.
    gpus: usize,
    /// The nodes on which it misses `prefer-local`.
    split_nodes: usize,
    /// The old cores that it trades for others.
    cores: usize,
}

impl<'a> Overlay<'a> {
    fn change(&self) -> Change<'a> {
        Change { cluster: self.planner.cluster, old: self.old, target: self.target }
    }

    /// Tries ever larger gains, and takes the result that loses least. `None` if none replays.
    pub fn make(&self, name: &str, policy: IdPolicy) -> Option<Creation> {
        let cluster = self.planner.cluster;
        // The successor is made for one short stretch, and only its last update makes it recur.
        if self.target.schedule.recurrence.is_some() && !cluster.release.adds_recurrence_by_update()
        {
            return None;
        }
        // No update moves a floating one, and none can be made for a short stretch.
        if self.old.has(Flag::TimeFloat) || self.target.request.flags.contains(&Flag::TimeFloat) {
            return None;
        }
        let nodes = &self.target.nodes;
        let cutover = cutover::find(cluster, self.old, self.target)?;
        let sockets = nodes.iter().map(|&node| cluster.nodes[node].sockets).max()?;
        let takes_all = policy == IdPolicy::PicksAnew || self.target.request.shape.whole_node;
        let least = [Gain::Shortfall(1), Gain::Shortfall(sockets), Gain::AllCores];
        let gains = match policy {
            IdPolicy::Renames => vec![Gain::Shortfall(1)],
            _ if takes_all => vec![Gain::All, Gain::AllAndOwnJobs, Gain::Uncovered],
            IdPolicy::KeepsIds => [&least[..], &[Gain::All, Gain::AllAndOwnJobs]].concat(),
            _ => [&least[..], &[Gain::All, Gain::AllAndOwnJobs, Gain::Uncovered]].concat(),
        };
        let mut best = None::<(Loss, Creation)>;
        let mut tried = Vec::new();
        for gain in gains {
            let is_needless = gain == Gain::AllAndOwnJobs && best.is_some();
            if is_needless || self.planner.deadline.has_passed() {
                break;
            }
            let layers = Layers::new(self.change(), cutover, gain);
            let covered: Vec<Covered> =
                nodes.par_iter().map(|&node| layers.cover(node)).collect::<Option<_>>()?;
            if tried.contains(&covered) {
                continue;
            }
            let creation = self.attempt(name, policy, &layers, &covered);
            let gains_nothing =
                gain == Gain::Shortfall(1) && covered.iter().all(|layers| layers[0].is_empty());
            tried.push(covered);
            let Some(creation) = creation else { continue };
            let loss = self.loss(&creation);
            if takes_all || gains_nothing || loss == Loss::default() {
                return Some(creation);
            }
            if best.as_ref().is_none_or(|(least, _)| loss < *least) {
                best = Some((loss, creation));
            }
        }
        best.map(|(_, creation)| creation)
    }

    fn loss(&self, creation: &Creation) -> Loss {
        let mut loss = Loss::default();
        for placement in &creation.placements {
            let old = self.change().held(placement.node);
            let new = &placement.holding;
            loss.gpus += old.gpus.without(&new.gpus).len().min(new.gpus.without(&old.gpus).len());
            loss.split_nodes += usize::from(placement.split);
            loss.cores +=
                old.cores.without(&new.cores).len().min(new.cores.without(&old.cores).len());
        }
        loss
    }

    /// Plans the successor just after the cutover, between the placeholders, and then moves it to
    /// its real time.
    fn attempt(
        &self,
        name: &str,
        policy: IdPolicy,
        layers: &Layers<'_>,
        covered: &[Covered],
    ) -> Option<Creation> {
        let cluster = self.planner.cluster;
        let target = self.target;
        let mut brief = target.request_as(
            name,
            Schedule::once(layers.cutover, layers.cutover + WINDOW),
            cluster.now(),
        );
        let magnetic = brief.flags.remove(&Flag::Magnetic);
        let batch = Batch { objectives: self.objectives.to_vec(), requests: vec![brief] };
        let mut placed = Planner { cluster: &layers.cluster_at_cutover(covered), ..self.planner }
            .best(&batch)
            .ok()?;
        let mut step = placed.steps.pop()?;
        let is_scratch = |command: &Command| {
            matches!(command, Command::CreateScratchPartition { .. } | Command::DeletePartition(_))
        };
        step.commands.retain(|command| layers.scratch.is_none() || !is_scratch(command));

        let (placeholders, held) = [true, false].into_iter().find_map(|shares_commands| {
            let placeholders = layers.placeholders(covered, shares_commands);
            let commands = [&placeholders.create[..], &step.commands].concat();
            let held = self.change().replay(name, policy, &layers.move_end, &commands)?;
            Some((placeholders, held))
        })?;
        let whole_from = self.change().whole_from(&held, policy)?;

        let comment = Comment {
            memory: target.request.shape.memory,
            for_cores: None,
            whole_from: (whole_from > target.schedule.start).then_some(whole_from),
        };
        let arrival = Update {
            name: name.to_owned(),
            start: Some(target.schedule.start),
            end: Some(target.schedule.end),
            recurrence: target.schedule.recurrence,
            magnetic,
            overlaps: self.old.is_whole() && self.old.stands_in_for().is_none(),
            comment: comment
                .whole_from
                .filter(|_| cluster.release.has_comments())
                .map(|_| target.request.label.text(Some(comment))),
            ..Update::default()
        };
        let move_end =
            Upkeep::MoveEnd { update: layers.move_end.clone(), was: self.old.schedule.end };
        let commands = [
            vec![move_end.into()],
            placeholders.create,
            step.commands,
            vec![Command::Update(arrival)],
            placeholders.delete,
        ];
        let mut read_back = step.read_back?;
        read_back.schedule = target.schedule;
        read_back.scratch = None;
        for (node, splits) in &mut read_back.splits {
            *splits = held[node]
                .iter()
                .map(|holding| cluster.nodes[*node].split(&holding.cores))
                .collect();
        }
        let placements = placed
            .placements
            .iter()
            .map(|made| self.placement(made, &held[&made.node], whole_from));
        let placements = placements.collect();
        let steps = vec![Step { commands: commands.concat(), read_back: Some(read_back) }];
        let request = target.request_as(name, target.schedule, cluster.now());
        Some(Creation::of(cluster, Placed { placements, steps, ..placed }, &request))
    }

    /// The placement at its real time. `held` is what it holds in each possibility.
    fn placement(&self, at_cutover: &Placement, held: &[Holding], whole_from: Time) -> Placement {
        let shape = &self.target.request.shape;
        let hardware = &self.planner.cluster.nodes[at_cutover.node];
        let may_split = shape.affinity == Affinity::PreferLocal && !shape.whole_node;
        Placement {
            holding: held[0].clone(),
            schedule: self.target.schedule,
            whole_from,
            exact: at_cutover.exact && held.iter().all_equal(),
            split: may_split
                && held.iter().any(|holding| !Affinity::Local.is_met(hardware, holding)),
            ..at_cutover.clone()
        }
    }
}
