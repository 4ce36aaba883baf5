//! What a scenario does to a cluster. Nodes are only ever added, so a [`NodeId`] means the same in
//! every scenario.

use std::collections::BTreeSet;

use crate::cluster::{
    Cluster, Defaults, GpuType, IdSet, Job, JobId, Megabytes, MemoryDefault, Node, NodeId, Release,
    Reservation, Schedule, Seconds, Time,
};

/// The state of a removed node, as conflicts show it.
const GONE: &str = "gone";

#[derive(Clone, Debug)]
pub(crate) enum Change {
    AddNodes(NewNodes),
    /// The nodes lose their jobs and take nothing more.
    Remove(IdSet<NodeId>),
    Drain(IdSet<NodeId>),
    Resume(IdSet<NodeId>),
    EndJobs(BTreeSet<JobId>),
    ExtendJobs(BTreeSet<JobId>, Seconds),
    AddMaintenance(Box<Reservation>),
    DropReservation(String),
    /// Jobs and reservations that have ended by then are gone, and no others have started.
    MoveTo(Time),
    Set(Setting),
}

#[derive(Clone, Debug)]
pub(crate) struct NewNodes {
    /// Its name is that of the model or node that it comes from.
    pub template: Box<Node>,
    pub names: Vec<String>,
    pub partitions: Vec<String>,
}

impl NewNodes {
    pub fn first(&self, count: usize) -> Self {
        Self { names: self.names[..count].to_vec(), ..self.clone() }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Setting {
    RestrictedCoresPerGpu(IdSet<NodeId>, usize),
    CoreSpecCount(IdSet<NodeId>, usize),
    /// Of one partition, or of the cluster and all its partitions. `None` unsets it.
    DefMemPerCpu(Option<String>, Option<Megabytes>),
    DefCpuPerGpu(Option<String>, Option<usize>),
    Release(Release),
}

pub(crate) fn is_removed(node: &Node) -> bool {
    node.state == GONE
}

pub(crate) fn changed(cluster: &Cluster, changes: &[Change]) -> Cluster {
    let mut draft = Draft {
        hardware: cluster.rebuilt(Vec::new(), Vec::new()),
        jobs: cluster.jobs.clone(),
        reservations: cluster.reservations.clone(),
    };
    changes.iter().for_each(|change| draft.apply(change));
    draft.hardware.rebuilt(draft.jobs, draft.reservations)
}

struct Draft {
    hardware: Cluster,
    jobs: Vec<Job>,
    reservations: Vec<Reservation>,
}

impl Draft {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::AddNodes(new) => self.add(new),
            Change::Remove(nodes) => {
                self.jobs
                    .iter_mut()
                    .for_each(|job| job.shares.retain(|share| !nodes.contains(share.node)));
                self.jobs.retain(|job| !job.shares.is_empty());
                self.put_in_state(nodes, GONE, false);
            }
            Change::Drain(nodes) => self.put_in_state(nodes, "drained", false),
            Change::Resume(nodes) => self.put_in_state(nodes, "resumed", true),
            Change::EndJobs(ended) => self.jobs.retain(|job| !ended.contains(&job.id)),
            Change::ExtendJobs(extended, by) => {
                self.jobs
                    .iter_mut()
                    .filter(|job| extended.contains(&job.id))
                    .for_each(|job| job.end = job.end + *by);
            }
            Change::AddMaintenance(reservation) => {
                self.reservations.push(Reservation::clone(reservation))
            }
            Change::DropReservation(name) => {
                self.reservations.retain(|held| held.name != *name);
                self.jobs
                    .iter_mut()
                    .filter(|job| job.runs_in(name))
                    .for_each(|job| job.reservation = None);
            }
            Change::MoveTo(date) => self.move_to(*date),
            Change::Set(setting) => self.set(setting),
        }
    }

    fn put_in_state(&mut self, nodes: &IdSet<NodeId>, state: &str, available: bool) {
        for id in nodes.iter() {
            let node = &mut self.hardware.nodes[id];
            node.state = state.to_owned();
            node.available = available;
        }
    }

    /// Whoever installs a new type of GPU is taken to list it in `AccountingStorageTRES`.
    fn add(&mut self, new: &NewNodes) {
        let cluster = &mut self.hardware;
        for kind in new.template.gpu_types().into_iter().filter(|_| !new.names.is_empty()) {
            if !cluster.nodes.hardware_index().by_gpu_type.contains_key(kind) {
                cluster.settings.tracked.extend([kind.tres().to_lowercase(), GpuType(None).tres()]);
            }
        }
        let first = cluster.nodes.len();
        for name in &new.names {
            let id = cluster.nodes.push(Node { name: name.clone(), ..Node::clone(&new.template) });
            let homes = cluster
                .partitions
                .iter_mut()
                .filter(|partition| new.partitions.contains(&partition.name));
            homes.for_each(|partition| {
                partition.nodes.insert(id.expect("new names are checked when they are read"))
            });
        }
        let mut neighbours = IdSet::default();
        let homes = cluster.partitions.iter().filter(|home| new.partitions.contains(&home.name));
        homes.for_each(|home| neighbours.add(&home.nodes));
        for topology in &mut cluster.topologies {
            topology.network.attach(first..cluster.nodes.len(), &neighbours);
        }
    }

    fn move_to(&mut self, date: Time) {
        let clock = &mut self.hardware.clock;
        clock.now = date;
        self.jobs.retain(|job| job.end > date);
        self.reservations.retain_mut(|held| {
            let Some(next) = held.schedule.occurrences(date, clock).next() else { return false };
            held.schedule = Schedule { recurrence: held.schedule.recurrence, ..next };
            true
        });
    }

    fn set(&mut self, setting: &Setting) {
        let cluster = &mut self.hardware;
        let from_first = cluster.settings.has_parameter("spec_cores_first");
        match setting {
            Setting::RestrictedCoresPerGpu(nodes, count) => {
                nodes.iter().for_each(|id| {
                    cluster.nodes[id].restricted = cluster.nodes[id].restricted_by(*count)
                });
            }
            Setting::CoreSpecCount(nodes, count) => {
                for id in nodes.iter() {
                    let node = &mut cluster.nodes[id];
                    node.specialised_cores = node.last_cores(*count, from_first);
                    node.restricted = node.restricted_by(node.restricted.per_gpu);
                }
            }
            Setting::DefMemPerCpu(only, memory) => {
                for defaults in defaults_of(cluster, only.as_deref()) {
                    defaults.memory = memory.map(MemoryDefault::PerCpu);
                }
            }
            Setting::DefCpuPerGpu(only, cpus) => {
                for defaults in defaults_of(cluster, only.as_deref()) {
                    defaults.cpus_per_gpu = *cpus;
                }
            }
            Setting::Release(release) => cluster.release = *release,
        }
    }
}

/// The defaults of one partition, or else those of the cluster and of all its partitions.
fn defaults_of<'c>(cluster: &'c mut Cluster, only: Option<&str>) -> Vec<&'c mut Defaults> {
    let partitions = cluster.partitions.iter_mut();
    let chosen = partitions.filter(|partition| only.is_none_or(|name| name == partition.name));
    let global = only.is_none().then_some(&mut cluster.settings.defaults);
    chosen.map(|partition| &mut partition.defaults).chain(global).collect()
}
