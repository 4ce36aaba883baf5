//! Words for the obstacles that refuse a reservation, with their numbers.

mod defaults;

use itertools::Itertools;

use super::case::Case;

use crate::cluster::time::SECOND;
use crate::cluster::{
    Consumable, Flag, GpuSet, Holding, Id, Node, NodeId, Partition, Rule, Schedule, Warning,
};
use crate::command::Spelling;
use crate::controller::{Obstacle, ReservationSpec, describe_jobs, outlasts_start};
use crate::wording::counted;

/// A cause describes this many nodes one by one and only lists the rest, so that it stays readable.
const MAX_DESCRIBED_NODES: usize = 3;
const MAX_DESCRIBED_RESERVATIONS: usize = 6;

/// One set of obstacles that is enough for the refusal.
pub(super) struct Diagnosis<'a> {
    pub case: &'a Case<'a>,
    pub set: &'a [Obstacle],
    /// What the model says with only those in the way.
    pub refusal: Warning,
}

impl Diagnosis<'_> {
    pub fn describe(&self, obstacle: Obstacle) -> Warning {
        let case = self.case;
        let each = |text: &dyn Fn(NodeId, &Node) -> Option<String>| self.on_nodes(text);
        match obstacle {
            Obstacle::NodeState => {
                let states = each(&|_, node| {
                    (!node.available).then(|| format!("{} is {}", node.name, node.state))
                });
                Rule::NodeState.says(format!(
                    "{states}. Only whole nodes that are named can be reserved in that state."
                ))
            }
            Obstacle::WholeNodeReservations if !case.spec.nodes.is_empty() => {
                Rule::WholeOverPartial.says(self.reservations(obstacle) + ".")
            }
            Obstacle::Maintenance => {
                let reason =
                    "That refuses a reservation that overlaps it at any moment, however far ahead.";
                Rule::OverlapAndMaint.says(format!("{}. {reason}", self.reservations(obstacle)))
            }
            Obstacle::WholeNodeReservations | Obstacle::PartialReservations => {
                let reason = "A reservation never changes its ids, so it must avoid all that \
                              overlap it at any moment.";
                Rule::TimeOverlap.says(format!(
                    "{}.{} {reason}",
                    self.reservations(obstacle),
                    self.need()
                ))
            }
            Obstacle::DefCpuPerGpu => self.cpus_per_gpu(),
            Obstacle::DefaultMemory => self.memory(),
            Obstacle::PartitionLimits => self.partition_limits(),
            Obstacle::Jobs => self.jobs(),
            Obstacle::Gres => {
                let controller =
                    case.controller.considering_only(self.set.iter().copied().collect());
                let shortages = each(&|node, _| {
                    Some(controller.check_gres(case.spec, node).err()?.cause().message.clone())
                });
                Rule::CountedGres.says(shortages + ".")
            }
            Obstacle::GresLines => Rule::GresLines.says(format!(
                "Slurm {} takes the number of a gres.conf line for a GPU's index, so with File= \
                 ranges a reservation hides GPUs that it does not hold. Give each GPU a line of \
                 its own.",
                case.cluster.release
            )),
            Obstacle::RestrictedCores => {
                let kept = each(&|_, node| {
                    let each = node.restricted.per_gpu;
                    let cores = &node.restricted.cores;
                    (each > 0).then(|| {
                        format!(
                            "{} keeps cores {cores} for GPU work, {each} for each GPU",
                            node.name
                        )
                    })
                });
                Rule::RestrictedCores.says(format!(
                    "{kept} (RestrictedCoresPerGPU). A reservation may use only those of the GPUs \
                     that it takes.{}",
                    self.need()
                ))
            }
            Obstacle::SpecialisedCores => {
                let kept = each(&|_, node| {
                    let cores = &node.specialised_cores;
                    let usable = node.usable_cores().len();
                    (!cores.is_empty()).then(|| {
                        format!(
                            "{} keeps cores {cores} for the system, which leaves {usable}",
                            node.name
                        )
                    })
                });
                Rule::NodeLayout.says(format!("{kept}.{}", self.need()))
            }
            Obstacle::Binding => self.uneven_totals().unwrap_or_else(|| self.sockets()),
        }
    }

    /// The nodes that are to blame: of several named ones, those that refuse their share.
    fn nodes(&self) -> Vec<NodeId> {
        let case = self.case;
        let spec = self.case.spec;
        let refuses = |node: &NodeId| {
            let share = |count: usize| count.div_ceil(spec.nodes.len());
            let mut alone = ReservationSpec {
                nodes: std::slice::from_ref(node),
                node_count: Some(1),
                ..spec.clone()
            };
            alone.cores = Vec::from_iter(spec.total_cores().map(share));
            if spec.spelling == Some(Spelling::Total) {
                for gpus in &mut alone.gpus {
                    gpus.count = share(gpus.count);
                }
            }
            case.refusal_with(&alone, self.set).is_some()
        };
        let blamed = spec.nodes.iter().copied().filter(refuses).collect_vec();
        let has_gpus = |node: &NodeId| {
            spec.gpus.is_empty() || !self.wanted_gpus(&case.cluster.nodes[*node]).is_empty()
        };
        let suited = case.pool.iter().copied().filter(has_gpus).collect_vec();
        [blamed, suited].into_iter().find(|nodes| !nodes.is_empty()).unwrap_or(case.pool.to_vec())
    }

    fn on_nodes(&self, text: &dyn Fn(NodeId, &Node) -> Option<String>) -> String {
        let mut described = self
            .nodes()
            .into_iter()
            .filter_map(|node| Some((node, text(node, &self.case.cluster.nodes[node])?)));
        let first = described.by_ref().take(MAX_DESCRIBED_NODES).map(|(_, text)| text).join("; ");
        let rest = self.case.hostlist(described.map(|(node, _)| node));
        if rest.is_empty() { first } else { format!("{first}; and likewise {rest}") }
    }

    fn wanted_gpus(&self, node: &Node) -> GpuSet {
        node.gpus_where(|gpu| {
            self.case
                .spec
                .own_gpus()
                .any(|wanted| wanted.kind == gpu.kind || !wanted.kind.is_named())
        })
    }

    fn amounts(&self) -> String {
        let spec = self.case.spec;
        let gpus = spec.own_gpus().map(|gpus| gpus.kind.counted(gpus.count));
        let cores =
            spec.total_cores().map(|total| counted(spec.cores_per_node().unwrap_or(total), "core"));
        let amounts = gpus.chain(cores).join(" and ");
        let nodes = spec.least_nodes();
        match (amounts.is_empty(), nodes, spec.spelling) {
            (true, ..) => counted(nodes, "whole node"),
            (_, 1, _) => amounts,
            (_, _, Some(Spelling::PerNode)) => format!("{amounts} on each of {nodes} nodes"),
            _ => format!("{amounts} over {nodes} nodes"),
        }
    }

    fn need(&self) -> String {
        format!(" It needs {}.", self.amounts())
    }

    fn partition(&self) -> Option<&Partition> {
        self.case.controller.partition_of(self.case.spec).ok()
    }

    /// What is left on the node by the obstacles of this set.
    fn free(&self, id: NodeId) -> Holding {
        let case = self.case;
        let node = &self.case.cluster.nodes[id];
        let by_jobs = |job: &_, _: &_| {
            self.set.contains(&Obstacle::Jobs) && outlasts_start(job, &case.spec.schedule)
        };
        let mut taken = case.cluster.held_by_jobs(id, by_jobs);
        for booking in case
            .controller
            .blockers(case.spec, id)
            .filter(|booking| self.set.contains(&booking.obstacle()))
        {
            taken.add(&booking.share.holding);
        }
        Holding {
            cores: node.usable_cores().without(&taken.cores),
            gpus: self.wanted_gpus(node).without(&taken.gpus),
        }
    }

    fn reservations(&self, obstacle: Obstacle) -> String {
        let case = self.case;
        let clock = &self.case.cluster.clock;
        let bookings = self.nodes().into_iter().flat_map(|node| {
            case.controller.blockers(case.spec, node).map(move |booking| (node, booking))
        });
        let by_name = bookings
            .filter(|(_, booking)| booking.obstacle() == obstacle)
            .into_group_map_by(|(_, booking)| &booking.name);
        let described = by_name
            .into_iter()
            .sorted_by_key(|(name, bookings)| (bookings[0].1.schedule.start, *name))
            .map(|(name, bookings)| {
                let first = bookings[0].1;
                let nodes = case.hostlist(bookings.iter().map(|(node, _)| *node));
                let holdings = bookings.iter().map(|(_, booking)| &booking.share.holding);
                let cores: usize = holdings.clone().map(|holding| holding.cores.len()).sum();
                let gpus: usize = holdings.map(|holding| holding.gpus.len()).sum();
                let what = match (first.whole, gpus) {
                    (true, _) => "all of".to_owned(),
                    (false, 0) => format!("{} on", counted(cores, "core")),
                    (false, _) => {
                        format!("{} and {} on", counted(gpus, "GPU"), counted(cores, "core"))
                    }
                };
                let kind = if first.flags.contains(&Flag::Maintenance) {
                    "maintenance"
                } else {
                    "reservation"
                };
                format!(
                    "{kind} {name} holds {what} {nodes} ({})",
                    clock.say_schedule(&first.schedule)
                )
            });
        described.take(MAX_DESCRIBED_RESERVATIONS).join("; ")
    }

    fn jobs(&self) -> Warning {
        let case = self.case;
        let spec = self.case.spec;
        let clock = &self.case.cluster.clock;
        let jobs = |node: NodeId| {
            case.cluster
                .jobs_on(node)
                .map(|(job, _)| job)
                .filter(|job| outlasts_start(job, &spec.schedule))
        };
        let listed = self.on_nodes(&|id, node| {
            let free = self.free(id);
            let running = describe_jobs(jobs(id), clock);
            let gpus = (!spec.gpus.is_empty()).then(|| {
                format!("{} of {} GPUs and ", free.gpus.len(), self.wanted_gpus(node).len())
            });
            let left = format!(
                "{}{} of {} cores",
                gpus.unwrap_or_default(),
                free.cores.len(),
                node.usable_cores().len()
            );
            (!running.is_empty()).then(|| format!("{} has {left} left beside {running}", node.name))
        });
        let described = format!("at its start ({}), {listed}.", clock.say(spec.schedule.start));
        let second_later = ReservationSpec {
            schedule: Schedule { start: spec.schedule.start + SECOND, ..spec.schedule },
            ..spec.clone()
        };
        let flags = spec.flags.iter().copied().chain([Flag::IgnoreJobs]).collect();
        let ignoring = ReservationSpec { flags: &flags, ..spec.clone() };
        if case.refusal_with(&second_later, self.set).is_none() {
            Rule::EndPlusOne.says(format!(
                "{described} A job keeps its cores through the second in which it ends, so start \
                 one second later."
            ))
        } else if spec.is_whole() && case.line.tres.is_some() {
            Rule::NothingMeansAll.says(format!(
                "with no cores and no GPUs, it asks for whole nodes, and {described}"
            ))
        } else if spec.cores.is_empty()
            && !spec.is_whole()
            && case.refusal_with(&ignoring, self.set).is_none()
        {
            Rule::NoCoreCount.says(format!(
                "GPUs without CoreCnt= are refused if any job is on the node, and {described}"
            ))
        } else {
            Rule::JobsAtStart.says(format!("{described}{}", self.need()))
        }
    }

    fn sockets(&self) -> Warning {
        let listed = self.on_nodes(&|id, node| {
            let free = self.free(id);
            let split = node.split(&free.cores);
            let socket = |socket| {
                let gpus = node.gpus_on(socket).within(&free.gpus).len();
                format!(
                    "socket {socket} has {} and {}",
                    counted(gpus, "GPU"),
                    counted(split[Id::index(socket)], "core")
                )
            };
            Some(format!("on {}, {} free", node.name, node.socket_ids().map(socket).join(", ")))
        });
        let rule = "Cores come only from the sockets that supply the GPUs, and sockets are taken, \
                    most free cores first, only until they have the GPUs.";
        Rule::SocketFit.says(format!("{listed}.{} {rule}", self.need()))
    }

    /// Returns the cause if the same amounts are accepted when each node is given its share.
    fn uneven_totals(&self) -> Option<Warning> {
        let case = self.case;
        let rule = "CoreCnt= and TRES= are totals, of which each node in turn takes as much as it \
                    can. Beside NodeCnt=, CoreCnt= is a total even with TRESPerNode=";
        let is_spelling = case.spec.least_nodes() > 1 && case.accepts_any_spelling(self.set);
        is_spelling
            .then(|| Rule::MultiNode.says(format!("{rule}. Here, {}.", self.refusal.message)))
    }

    /// Words a refusal for which no obstacle is to blame, so that the nodes themselves are too
    /// small.
    pub fn hardware(&self) -> Warning {
        let case = self.case;
        let spec = self.case.spec;
        let by_socket = case.cluster.consumable(self.partition()) == Consumable::Socket;
        if matches!(self.refusal.rule, Rule::PartitionIsALabel | Rule::AbsentFeature)
            || (by_socket && self.refusal.rule == Rule::CoresNotCpus)
        {
            return self.refusal.clone();
        }
        if let Some(cause) = self.uneven_totals() {
            return cause;
        }
        let has = self.on_nodes(&|_, node| {
            let gpus = node
                .gpu_types()
                .into_iter()
                .map(|kind| kind.counted(node.gpus_of(kind).len()))
                .join(", ");
            let gpus = if gpus.is_empty() { "no GPUs".into() } else { gpus };
            Some(format!("{} has {gpus} and {}", node.name, counted(node.core_count(), "core")))
        });
        let place = match (spec.nodes, self.partition()) {
            ([], Some(partition)) => {
                format!(
                    "partition {} has {} for it",
                    partition.name,
                    counted(case.pool.len(), "node")
                )
            }
            _ => "that is more than there is".into(),
        };
        let has = if has.is_empty() { has } else { format!(": {has}") };
        Rule::TrialJob.says(format!(
            "it asks for {}, and {place}{has}. Slurm says busy even for what is impossible.",
            self.amounts()
        ))
    }
}
