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
//!             now                         cutover
//! old         |---------------------------|
//! gain        |---------------------------|           what it grows by; refused unless that is free now
//! rest                                 |---------|    all else, since it overlaps both
//! new                                     |------|    gets only what the old one and the gain leave
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::cover::{Layer, Possibilities, Wanted};
use super::cutover::{self, LEAD, WINDOW};
use super::handover::{Creation, Target};
use crate::cluster::temporary::{GAIN, REST, SCRATCH};
use crate::cluster::time::SECOND;
use crate::cluster::{
    Access, Cluster, Comment, Extent, Flag, Holding, Job, NodeId, Reservation, Schedule, Time,
};
use crate::command::{Amount, Command, Create, Step, Update, Upkeep};
use crate::controller::Controller;
use crate::plan::existing::possible_holdings;
use crate::plan::{self, Placed, Placement, Planner};
use crate::request::{Affinity, Batch, Objective};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IdPolicy {
    /// It keeps as many of the old ids as it can.
    KeepsIds,
    /// The same, even where other people's jobs are on them.
    WaitsForOwnIds,
    /// The old one is a stand-in of the same size, and it takes exactly those ids.
    Renames,
    /// Any ids will do that are the old one's or free.
    PicksAnew,
}

/// How much of what is free the new one may choose from, besides the old one's ids. The less, the
/// more it keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gain {
    /// The GPUs that it lacks, and this many times the cores, since those may land on other sockets
    /// than its GPUs.
    Shortfall(usize),
    /// The GPUs that it lacks, and every core that is not needed to cover the other GPUs.
    AllCores,
    All,
    /// Also what its own jobs hold outside it, as they do after it has shrunk.
    AllAndOwnJobs,
    /// No placeholders at all, for sites on which they mislead the controller (rule `gres-lines`).
    Uncovered,
}

pub(super) struct Overlay<'a> {
    pub planner: Planner<'a>,
    pub objectives: &'a [Objective],
    pub old: &'a Reservation,
    pub target: &'a Target,
}

/// The placeholders of one node, layer by layer.
type Covered = Vec<Vec<(Amount, Holding)>>;

/// One attempt's commands up to the first placeholder, and its layers. The last layer is the rest.
struct Stage {
    cutover: Time,
    move_end: Update,
    scratch: Option<Command>,
    layers: Vec<Layer>,
}

impl Stage {
    fn is_rest(&self, layer: &Layer) -> bool {
        layer.template.schedule.end > self.cutover
    }
}

impl Overlay<'_> {
    fn cluster(&self) -> &Cluster {
        self.planner.cluster
    }

    pub fn make(&self, name: &str, policy: IdPolicy) -> Option<Creation> {
        let cutover = cutover::find(self.cluster(), self.old, self.target)?;
        let sockets =
            self.target.nodes.iter().map(|&node| self.cluster().nodes[node].sockets).max()?;
        let takes_all = policy == IdPolicy::PicksAnew || self.target.request.shape.whole_node;
        let least = [Gain::Shortfall(1), Gain::Shortfall(sockets), Gain::AllCores];
        let gains = match policy {
            IdPolicy::Renames => vec![Gain::Shortfall(1)],
            _ if takes_all => vec![Gain::All, Gain::AllAndOwnJobs, Gain::Uncovered],
            IdPolicy::KeepsIds => [&least[..], &[Gain::All, Gain::AllAndOwnJobs]].concat(),
            _ => [&least[..], &[Gain::All, Gain::AllAndOwnJobs, Gain::Uncovered]].concat(),
        };
        let mut best = None::<(_, Creation)>;
        let mut tried = Vec::new();
        for gain in gains {
            if self.planner.deadline.has_passed() || (gain == Gain::AllAndOwnJobs && best.is_some())
            {
                break;
            }
            let stage = self.stage(cutover, gain);
            let covered: Vec<Covered> = self
                .target
                .nodes
                .par_iter()
                .map(|&node| self.cover(&stage, node, gain))
                .collect::<Option<_>>()?;
            if tried.contains(&covered) {
                continue;
            }
            let made = self.attempt(name, policy, &stage, &covered);
            let gains_nothing =
                gain == Gain::Shortfall(1) && covered.iter().all(|layers| layers[0].is_empty());
            tried.push(covered);
            let Some(made) = made else { continue };
            let loss = self.loss(&made);
            if takes_all || gains_nothing || loss == [0; 3] {
                return Some(made);
            }
            best = best.filter(|(least, _)| *least <= loss).or(Some((loss, made)));
        }
        best.map(|(_, made)| made)
    }

    /// What the old one most likely holds of the node.
    fn held(&self, node: NodeId) -> Holding {
        let is_there = self.cluster().reservations_on(node).any(|held| held.name == self.old.name);
        if is_there {
            possible_holdings(self.cluster(), self.old, node)[0].clone()
        } else {
            Holding::default()
        }
    }

    /// The GPUs that it gives up needlessly, the nodes on which it misses `prefer-local`, and the
    /// cores likewise.
    fn loss(&self, made: &Creation) -> [usize; 3] {
        made.placements.iter().fold([0; 3], |[gpus, split, cores], made| {
            let old = self.held(made.node);
            let new = &made.holding;
            let lost_gpus =
                old.gpus.without(&new.gpus).len().min(new.gpus.without(&old.gpus).len());
            let lost_cores =
                old.cores.without(&new.cores).len().min(new.cores.without(&old.cores).len());
            [gpus + lost_gpus, split + usize::from(made.split), cores + lost_cores]
        })
    }

    fn stage(&self, cutover: Time, gain: Gain) -> Stage {
        let cluster = self.cluster();
        let target = self.target;
        let old = self.old;
        let from = target.whole_from.max(target.schedule.start).min(cutover - LEAD);
        let partitions = target
            .request
            .partition
            .iter()
            .chain(&old.partition)
            .filter_map(|name| cluster.partition(name));
        let partition = partitions
            .chain(&cluster.partitions)
            .find(|partition| partition.nodes.contains(target.nodes[0]));
        let scratch_name = plan::unused_name(SCRATCH, |name| cluster.partition(name).is_some());
        let has_shards =
            |kind| plan::shards(cluster, &cluster.nodes[target.nodes[0]], kind, 1).is_some();
        let has_shards = target.gpu_type.as_ref().is_some_and(has_shards);
        let scratch = cluster.release.reserves_gpus().then(|| Command::CreateScratchPartition {
            name: scratch_name.clone(),
            oversubscribed: plan::runs_only_oversubscribed_jobs(cluster, &target.nodes, from),
            cpus_per_gpu: usize::from(!has_shards),
            topology: partition.and_then(|partition| partition.topology.clone()),
        });
        let partition = if scratch.is_some() {
            Some(scratch_name)
        } else {
            partition.map(|partition| partition.name.clone())
        };
        let layer = |stem: &str, schedule: Schedule| {
            let others = target.nodes.iter().flat_map(|&node| cluster.reservations_on(node));
            let pauses = others
                .filter(|held| held.has(Flag::Maintenance) && cluster.release.maintenance_blocks());
            let pauses =
                pauses.filter_map(|held| held.schedule.first_overlap(&schedule, &cluster.clock));
            let pause =
                pauses.map(|pause| pause.start).filter(|&start| start > schedule.start).min();
            let template = Create {
                name: plan::unused_name(stem, |stem| {
                    cluster.reservations.iter().any(|held| held.name.starts_with(stem))
                }),
                access: Access { users: vec!["root".into()], ..Access::default() },
                nodes: Vec::new(),
                partition: partition.clone(),
                schedule: Schedule::once(schedule.start, pause.unwrap_or(schedule.end)),
                amount: None,
                // One that is left behind would keep free GPUs from everybody, so Slurm is to
                // delete it when idle.
                flags: (stem == GAIN).then_some(Flag::PurgeComp).into_iter().collect(),
                comment: None,
                label: Default::default(),
            };
            let holds_shards = stem == REST && has_shards;
            Layer { template, extended_to: pause.map(|_| schedule.end), holds_shards }
        };
        let own_jobs =
            cluster.jobs.iter().filter(|job| gain == Gain::AllAndOwnJobs && job.runs_in(&old.name));
        let after_own_jobs = own_jobs
            .map(|job| job.end + SECOND)
            .max()
            .filter(|&end| from < end && end <= cutover - LEAD);
        let gained = |start| layer(GAIN, Schedule::once(start, cutover));
        let rest = || layer(REST, Schedule::once(cutover - LEAD, cutover + WINDOW));
        let layers = match gain {
            Gain::AllCores => vec![gained(from), rest(), gained(from), rest()],
            _ => [from].into_iter().chain(after_own_jobs).map(gained).chain([rest()]).collect(),
        };
        // Only a reservation with `OVERLAP` lets another onto its whole nodes, and only a stand-in
        // can be given that.
        let overlaps = old.is_whole() && old.stands_in_for().is_some();
        let move_end =
            Update { name: old.name.clone(), end: Some(cutover), overlaps, ..Update::default() };
        Stage { cutover, move_end, scratch, layers }
    }

    fn cover(&self, stage: &Stage, node: NodeId, gain: Gain) -> Option<Covered> {
        let shape = &self.target.request.shape;
        let hardware = &self.cluster().nodes[node];
        let held = self.held(node);
        let mut possibilities = Possibilities::on(self.cluster(), node);
        possibilities.apply(&Command::Update(stage.move_end.clone()))?;
        stage.scratch.iter().try_for_each(|command| possibilities.apply(command))?;
        let gpu_type = self.target.gpu_type.as_ref();
        let own_gpus = gpu_type.map_or(0, |kind| hardware.gpus_of(kind).within(&held.gpus).len());
        let gpus = shape.gpu_count().saturating_sub(own_gpus);
        let cores = shape.cores.saturating_sub(held.cores.len()).max(gpus * shape.cores_per_gpu());
        let wanted = match gain {
            Gain::Shortfall(times) => {
                vec![Wanted { cores: cores * times, gpus, gpu_type }, Wanted::ALL]
            }
            Gain::AllCores => vec![
                Wanted { cores: 0, gpus, gpu_type },
                Wanted { cores: 0, ..Wanted::ALL },
                Wanted { gpus: 0, ..Wanted::ALL },
                Wanted::ALL,
            ],
            Gain::All | Gain::AllAndOwnJobs => vec![Wanted::ALL; stage.layers.len()],
            Gain::Uncovered => return Some(vec![Vec::new(); stage.layers.len()]),
        };
        let cover = |(layer, wanted): (&Layer, Wanted<'_>)| {
            if shape.whole_node && stage.is_rest(layer) {
                Vec::new()
            } else {
                possibilities.cover(layer, wanted)
            }
        };
        Some(stage.layers.iter().zip(wanted).map(cover).collect())
    }

    /// The cluster as the controller sees it after the cutover.
    fn at_cutover(&self, stage: &Stage, covered: &[Covered]) -> Cluster {
        let mut cluster = self.cluster().without_reservations(|held| held.name == self.old.name);
        let on_node = |(&node, layers): (&NodeId, &Covered)| {
            let mut all = Holding::default();
            let rests = stage.layers.iter().zip(layers).filter(|(layer, _)| stage.is_rest(layer));
            rests.flat_map(|(_, made)| made).for_each(|(_, holding)| all.add(holding));
            (!all.cores.is_empty()).then_some((node, all))
        };
        let planned_ids: BTreeMap<_, _> =
            self.target.nodes.iter().zip(covered).filter_map(on_node).collect();
        let cores = planned_ids.values().map(|holding| holding.cores.len()).sum();
        let rest = &stage.layers[stage.layers.len() - 1];
        let with_shards =
            covered.iter().flatten().flatten().filter_map(|(amount, _)| amount.shards.as_ref());
        cluster.add_reservation(Reservation {
            name: rest.name(0),
            schedule: rest.template.schedule,
            nodes: planned_ids.keys().copied().collect(),
            extent: Extent::Partial { cores, core_ids: BTreeMap::new(), gpus: Vec::new() },
            shards: with_shards.map(|shards| shards.count).sum(),
            flags: BTreeSet::new(),
            access: rest.template.access.clone(),
            partition: None,
            comment: Some(Comment::default()),
            label: Default::default(),
            trimmings: Default::default(),
            planned_ids,
        });
        cluster
    }

    fn attempt(
        &self,
        name: &str,
        policy: IdPolicy,
        stage: &Stage,
        covered: &[Covered],
    ) -> Option<Creation> {
        let cluster = self.cluster();
        let target = self.target;
        let mut brief = target.request_as(
            name,
            Schedule::once(stage.cutover, stage.cutover + WINDOW),
            cluster.now(),
        );
        let magnetic = brief.flags.remove(&Flag::Magnetic);
        let batch = Batch { objectives: self.objectives.to_vec(), requests: vec![brief] };
        let mut placed = Planner { cluster: &self.at_cutover(stage, covered), ..self.planner }
            .best(&batch)
            .ok()?;
        let mut step = placed.steps.pop()?;
        let is_scratch = |command: &Command| {
            matches!(command, Command::CreateScratchPartition { .. } | Command::DeletePartition(_))
        };
        step.commands.retain(|command| stage.scratch.is_none() || !is_scratch(command));

        let (opening, closing, held) = [true, false].into_iter().find_map(|shares_commands| {
            let (opening, closing) = self.placeholders(stage, covered, shares_commands);
            let held =
                self.replay(name, policy, stage, &[&opening[..], &step.commands].concat())?;
            Some((opening, closing, held))
        })?;
        let whole_from = self.whole_from(&held, policy)?;

        let comment = Comment {
            memory: target.request.shape.memory,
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
            Upkeep::MoveEnd { update: stage.move_end.clone(), was: self.old.schedule.end };
        let commands = [
            vec![move_end.into()],
            opening,
            step.commands,
            vec![Command::Update(arrival)],
            closing,
        ];
        let mut read_back = step.read_back?;
        (read_back.schedule, read_back.scratch) = (target.schedule, None);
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

    fn placement(&self, at_cutover: &Placement, held: &[Holding], whole_from: Time) -> Placement {
        let shape = &self.target.request.shape;
        let hardware = &self.cluster().nodes[at_cutover.node];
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

    /// The commands that make the placeholders, and those that delete them.
    fn placeholders(
        &self,
        stage: &Stage,
        covered: &[Covered],
        shares_commands: bool,
    ) -> (Vec<Command>, Vec<Command>) {
        let mut alike = IndexMap::<_, (&Amount, Vec<NodeId>)>::new();
        for (&node, layers) in self.target.nodes.iter().zip(covered) {
            for (layer, amounts) in layers.iter().enumerate() {
                for (position, (amount, _)) in amounts.iter().enumerate() {
                    let size = (amount.cores, &amount.gpus, &amount.shards);
                    let key = ((layer, position), size, (!shares_commands).then_some(node));
                    alike.entry(key).or_insert((amount, Vec::new())).1.push(node);
                }
            }
        }
        alike.sort_by_key(|key, _| key.0);
        let mut opening = Vec::new();
        let mut closing = Vec::new();
        for ((((layer, _), ..), (amount, nodes)), number) in alike.into_iter().zip(1..) {
            opening.extend(stage.layers[layer].commands(number, nodes, amount));
            closing.push(Command::Delete(stage.layers[layer].name(number)));
        }
        if let Some(scratch @ Command::CreateScratchPartition { name, .. }) = &stage.scratch {
            opening.insert(0, scratch.clone());
            closing.push(Command::DeletePartition(name.clone()));
        }
        (opening, closing)
    }

    /// What the new one holds on each node in each possibility. The nodes are replayed one by one,
    /// and then together.
    fn replay(
        &self,
        name: &str,
        policy: IdPolicy,
        stage: &Stage,
        commands: &[Command],
    ) -> Option<BTreeMap<NodeId, Vec<Holding>>> {
        let cluster = self.cluster();
        let nodes = &self.target.nodes;
        let commands = [&[Command::Update(stage.move_end.clone())], commands].concat();
        let holding = |possibility: &Controller<'_>, node| {
            Some(possibility.booking(node, name)?.share.holding.clone())
        };
        let on_node = |(node, commands): (NodeId, Vec<Command>)| {
            let in_possibility = |(number, mut possibility): (usize, Controller<'_>)| {
                let own = possibility
                    .booking(node, &self.old.name)
                    .map(|booking| booking.share.holding.clone());
                match commands.iter().try_for_each(|command| possibility.apply(command)) {
                    Ok(()) => holding(&possibility, node),
                    // The stand-in was itself picked for these amounts, so it has no ids that they
                    // are refused on.
                    Err(_) => own.filter(|_| policy == IdPolicy::Renames && number > 0),
                }
            };
            let possibilities =
                Controller::every_possibility(cluster, node).into_iter().enumerate();
            Some((node, possibilities.map(in_possibility).collect::<Option<Vec<_>>>()?))
        };
        let held: BTreeMap<_, _> =
            by_node(nodes, &commands).into_par_iter().map(on_node).collect::<Option<_>>()?;
        let mut together = Controller::new(cluster, nodes.iter().copied());
        commands.iter().try_for_each(|command| together.apply(command).ok())?;
        nodes
            .iter()
            .all(|&node| holding(&together, node).as_ref() == held[&node].first())
            .then_some(held)
    }

    /// From when the new one has its ids to itself, which the controller does not check on an
    /// update. `None` if it would take what others hold, or miss its request.
    fn whole_from(&self, held: &BTreeMap<NodeId, Vec<Holding>>, policy: IdPolicy) -> Option<Time> {
        let cluster = self.cluster();
        let target = self.target;
        let old = self.old;
        let clock = &self.cluster().clock;
        let shape = &target.request.shape;
        let from = target.whole_from.max(target.schedule.start);
        let is_outside = |job: &Job| !job.runs_in(&old.name) && job.end > from;
        let mut whole_from = from;
        for (&node, holdings) in held {
            let possibilities = &cluster.hidden(node).possibilities;
            let busy = cluster.held_by_jobs(node, |job, _| is_outside(job));
            for (number, (new, possibility)) in
                holdings.iter().zip(possibilities.iter().cycle()).enumerate()
            {
                let others = || cluster.reservations_on(node).zip(possibility);
                // In a possibility that is not the likeliest, the old one's own ids can seem to be
                // someone else's.
                let is_excused =
                    number > 0 || matches!(policy, IdPolicy::WaitsForOwnIds | IdPolicy::Renames);
                let own = others().find(|(other, _)| is_excused && other.name == old.name);
                let own = own.map(|(_, holding)| holding.clone()).unwrap_or_default();
                let gained = Holding {
                    cores: new.cores.without(&own.cores),
                    gpus: new.gpus.without(&own.gpus),
                };
                let double_books = others().any(|(other, theirs)| {
                    let was_beside = other.schedule.overlaps(&old.schedule, clock);
                    other.name != old.name
                        && !other.has(Flag::Maintenance)
                        && other.schedule.overlaps(&target.schedule, clock)
                        && theirs.meets(if was_beside { &gained } else { new })
                });
                let is_as_asked = new.cores.len() == holdings[0].cores.len()
                    && (shape.whole_node || shape.affinity.is_met(&cluster.nodes[node], new));
                if double_books || gained.meets(&busy) || !is_as_asked {
                    return None;
                }
            }
            let in_the_way = cluster.jobs_on(node).filter(|(job, share)| {
                is_outside(job)
                    && (share.cores.meets(&holdings[0].cores)
                        || share.gpus.meets(&holdings[0].gpus))
            });
            whole_from = in_the_way.map(|(job, _)| job.end + SECOND).fold(whole_from, Ord::max);
        }
        Some(whole_from)
    }
}

/// The commands as each node sees them.
fn by_node(nodes: &[NodeId], commands: &[Command]) -> BTreeMap<NodeId, Vec<Command>> {
    let mut own: BTreeMap<NodeId, Vec<Command>> =
        nodes.iter().map(|&node| (node, Vec::new())).collect();
    let mut places: HashMap<&str, &[NodeId]> = HashMap::new();
    for command in commands {
        if let Command::Create(create) = command {
            places.insert(&create.name, &create.nodes);
            let detached = Create { nodes: Vec::new(), ..create.clone() };
            for &node in &create.nodes {
                own.entry(node)
                    .or_default()
                    .push(Command::Create(Create { nodes: vec![node], ..detached.clone() }));
            }
            continue;
        }
        let place = match command {
            Command::Delete(name) | Command::Update(Update { name, .. }) => {
                places.get(name.as_str()).copied()
            }
            _ => None,
        };
        place
            .unwrap_or(nodes)
            .iter()
            .for_each(|&node| own.entry(node).or_default().push(command.clone()));
    }
    own
}
