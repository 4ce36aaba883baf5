//! What slurmctld does with a command, by release: a pure function from state and command to
//! outcome.
//!
//! Slurm has no option for the ids of a reservation. It makes up a *trial job* of the same size,
//! asks its selector (`select/cons_tres`) where that job would run, and reserves what the job would
//! get. A new reservation goes through these files in order:
//!
//! 1. `create` and `spec` turn a command into a [`ReservationSpec`].
//! 2. `admission` finds the candidate nodes, and what other reservations and jobs keep from it
//!    there.
//! 3. `select` runs the trial job, which `trial` defines, beside the jobs that are running.
//! 4. `offer` works out the most that each node can give, and `sockets` narrows that to the sockets
//!    of the GPUs.
//! 5. `choice` takes nodes until there is enough, and `pick` takes the ids on them.
//!
//! The result is a [`Grant`], which the controller keeps as one [`Booking`] on each node. Releases
//! without a trial job use `sequential` in place of steps 3 to 5. `update` follows an update, with
//! `times`, and `job` a real job. `access` says who may use a reservation, and `counted` checks its
//! licences and generic resources.
//!
//! The model copies the controller's mistakes too, since a plan has to work on the real one. The
//! rules that comments cite are described in `docs/rules.md`.

pub(crate) mod access;
mod admission;
mod choice;
mod counted;
mod create;
mod interference;
pub(crate) mod job;
mod links;
mod obstacle;
mod offer;
mod overlap;
mod pick;
mod running;
mod select;
mod sequential;
mod shards;
mod sockets;
mod spec;
mod states;
mod submitter;
mod times;
mod trial;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::cluster::{
    Cluster, CoreSet, Defaults, Flag, GpuSet, Holding, Megabytes, MemoryDefault, Node, NodeId,
    Partition, Rule, Schedule, Sharing, Warning,
};
use crate::command::{Command, Create, Spelling, Update};

pub(crate) use admission::{Grant, pool_of};
pub(crate) use counted::{gres_doubt, license_doubt, license_shortage, overbooked_licenses};
pub(crate) use create::{last_objections, named_nodes, objections};
pub(crate) use interference::partition_interferes;
pub(crate) use job::{FitLimit, Submission};
pub(crate) use obstacle::{Obstacle, Obstacles};
pub(crate) use overlap::overnight_recurrence;
pub(crate) use running::{describe_jobs, outlasts_start};
pub(crate) use spec::{ReservationSpec, with_untyped_twin};
pub(crate) use states::has_unknown_socket_order;
pub(crate) use times::MadeWith;
pub(crate) use trial::TrialJob;
pub(crate) use update::{Updated, update};

/// Why a command has no predicted result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The controller says no.
    Refused(Warning),
    /// The model does not know what the controller says.
    NotModelled(Warning),
}

impl Refusal {
    fn by(rule: Rule, message: impl Into<String>) -> Self {
        Self::Refused(rule.says(message))
    }

    fn unknown(rule: Rule, message: impl Into<String>) -> Self {
        Self::NotModelled(rule.says(message))
    }

    pub fn cause(&self) -> &Warning {
        match self {
            Self::Refused(cause) | Self::NotModelled(cause) => cause,
        }
    }
}

/// Something that the controller has against a line: its error, in Slurm's words, and the cause.
type Objection = (&'static str, Warning);

/// One reservation's part of one node, as the controller keeps it.
#[derive(Clone, Debug)]
pub(crate) struct Booking {
    pub name: String,
    pub schedule: Schedule,
    pub flags: BTreeSet<Flag>,
    pub whole: bool,
    pub share: Share,
}

impl Booking {
    pub fn obstacle(&self) -> Obstacle {
        if !self.whole {
            Obstacle::PartialReservations
        } else if self.flags.contains(&Flag::Maintenance) || self.flags.contains(&Flag::Overlap) {
            Obstacle::Maintenance
        } else {
            Obstacle::WholeNodeReservations
        }
    }
}

/// What a reservation holds of one node. The controller keeps typed and untyped GPUs apart, and
/// each hold stops only requests that are spelled like it (rule `typed-and-untyped`).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Share {
    pub holding: Holding,
    pub typed: GpuSet,
    pub untyped: GpuSet,
    /// The GPUs whose shards it holds (rule `shared-gpus`).
    pub shards: GpuSet,
}

impl Share {
    fn whole(node: &Node) -> Self {
        let holding = Holding { cores: node.all_cores(), gpus: node.all_gpus() };
        Self {
            typed: holding.gpus.clone(),
            untyped: holding.gpus.clone(),
            shards: holding.gpus.clone(),
            holding,
        }
    }

    fn of_cores(cores: CoreSet) -> Self {
        Self { holding: Holding { cores, gpus: GpuSet::default() }, ..Self::default() }
    }

    fn add(&mut self, other: &Self) {
        self.holding.add(&other.holding);
        self.typed.add(&other.typed);
        self.untyped.add(&other.untyped);
        self.shards.add(&other.shards);
    }
}

/// A controller that knows about some of the cluster's nodes. Cloning it is cheap, which searches
/// rely on.
#[derive(Clone, Debug)]
pub(crate) struct Controller<'a> {
    cluster: &'a Cluster,
    bookings: BTreeMap<NodeId, Vec<Rc<Booking>>>,
    /// The temporary partition of a script, while it exists (rule `default-memory`).
    scratch: Option<Rc<Partition>>,
    /// Where gres.conf was not seen, whether its lines hold a socket's GPUs each instead of one.
    ranged_lines: bool,
    /// Where stray bytes decide the order of sockets, whether they put the second before the first,
    /// as they mostly do (rule `socket-order`).
    second_socket_first: bool,
    obstacles: Obstacles,
}

impl Controller<'_> {
    /// Returns a controller that overlooks all other obstacles, which is how `explain` finds the
    /// ones that are to blame.
    pub fn considering_only(&self, obstacles: Obstacles) -> Self {
        Self { obstacles, ..self.clone() }
    }

    pub fn cluster(&self) -> &Cluster {
        self.cluster
    }

    fn considers(&self, obstacle: Obstacle) -> bool {
        self.obstacles.has(obstacle)
    }

    fn usable_cores(&self, node: &Node) -> CoreSet {
        if self.considers(Obstacle::SpecialisedCores) {
            node.usable_cores()
        } else {
            node.all_cores()
        }
    }

    pub fn bookings(&self, node: NodeId) -> impl Iterator<Item = &Booking> + Clone {
        self.bookings.get(&node).into_iter().flatten().map(Rc::as_ref)
    }

    pub fn booking(&self, node: NodeId, name: &str) -> Option<&Booking> {
        self.bookings(node).find(|booking| booking.name == name)
    }

    /// Whether a new reservation with this schedule is kept clear of the booking's ids.
    pub fn avoids(&self, schedule: &Schedule, booking: &Booking) -> bool {
        overlap::notices(self.cluster, schedule, booking)
    }

    /// Does what the controller does with one command of a plan.
    pub fn apply(&mut self, command: &Command) -> Result<(), Refusal> {
        match command {
            Command::Create(create) => self.create(create)?,
            Command::Update(update) => self.update(update)?,
            Command::Delete(name) => {
                self.bookings
                    .values_mut()
                    .for_each(|bookings| bookings.retain(|booking| booking.name != *name));
            }
            Command::CreateScratchPartition { name, oversubscribed, cpus_per_gpu, topology } => {
                let memory = Some(MemoryDefault::PerCpu(Megabytes(1)));
                self.scratch = Some(Rc::new(Partition {
                    name: name.clone(),
                    defaults: Defaults {
                        memory,
                        memory_per_gpu: Some(Megabytes(1)),
                        cpus_per_gpu: Some(*cpus_per_gpu),
                    },
                    sharing: if *oversubscribed { Sharing::Force } else { Sharing::No },
                    topology: topology.clone(),
                    ..Partition::default()
                }));
            }
            Command::DeletePartition(_) => self.scratch = None,
            _ => {
                return Err(Refusal::unknown(
                    Rule::NotModelled,
                    "only commands that make reservations are replayed",
                ));
            }
        }
        Ok(())
    }

    /// A planned command counts only if it holds the GPUs that it names, and no partition's rule
    /// resizes it.
    fn create(&mut self, create: &Create) -> Result<(), Refusal> {
        let spec = ReservationSpec::of(create, self.cluster.release);
        let mut grant = self.admit(&spec)?;
        let is_split = grant.len() > 1 && spec.spelling == Some(Spelling::Total);
        if let Some(wanted) = spec.own_gpus().next().filter(|_| !is_split) {
            for (node, share) in &grant {
                check_gpu_count(&self.cluster.nodes[*node], share, wanted.count)?;
            }
        }
        if create.amount.as_ref().is_some_and(|amount| amount.shards.is_some()) {
            for (node, share) in &mut grant {
                share.shards = self.pick_shards(&spec, *node, &share.holding)?;
            }
        }
        self.book(&create.name, &spec, grant);
        Ok(())
    }

    /// Records a reservation that [`Self::admit`] has granted.
    pub fn book(&mut self, name: &str, spec: &ReservationSpec<'_>, grant: Grant) {
        for (node, share) in grant {
            let name = name.to_owned();
            let flags = spec.flags.clone();
            let booking =
                Booking { name, schedule: spec.schedule, flags, whole: spec.is_whole(), share };
            self.bookings.entry(node).or_default().push(Rc::new(booking));
        }
    }

    /// An update never picks again, and is checked only against whole-node reservations (rule
    /// `pull-forward`).
    fn update(&mut self, update: &Update) -> Result<(), Refusal> {
        let cluster = self.cluster;
        for bookings in self.bookings.values_mut() {
            let Some(position) = bookings.iter().position(|booking| booking.name == update.name)
            else {
                continue;
            };
            let before = bookings[position].schedule;
            if update.start.is_some() && before.start <= cluster.now() {
                return Err(Refusal::by(
                    Rule::UpdateLimits,
                    format!("{} has already started", update.name),
                ));
            }
            if update.recurrence.is_some()
                && before.recurrence.is_none()
                && !cluster.release.adds_recurrence_by_update()
            {
                let message =
                    format!("Slurm {} cannot make {} recur later", cluster.release, update.name);
                return Err(Refusal::by(Rule::UpdateLimits, message));
            }
            let schedule = Schedule {
                start: update.start.unwrap_or(before.start),
                end: update.end.unwrap_or(before.end),
                recurrence: update.recurrence.or(before.recurrence),
            };
            let others =
                bookings.iter().map(Rc::as_ref).filter(|booking| booking.name != update.name);
            admission::clear_of_whole_nodes(cluster, &schedule, others)?;
            Rc::make_mut(&mut bookings[position]).schedule = schedule;
        }
        Ok(())
    }
}

/// The typed pick and that of its untyped twin must each have as many GPUs as were asked for.
fn check_gpu_count(node: &Node, share: &Share, wanted: usize) -> Result<(), Refusal> {
    let counts = [share.holding.gpus.len(), share.untyped.len()];
    let Some(count) = counts.into_iter().find(|&count| count != wanted) else { return Ok(()) };
    let rule =
        if node.restricted.per_gpu > 0 { Rule::RestrictedCores } else { Rule::TypedAndUntyped };
    Err(Refusal::by(rule, format!("on {}, it would hold {count} GPUs for {wanted}", node.name)))
}
