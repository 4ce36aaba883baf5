//! Free GPUs with no free core on their socket (rule `stranded-gpus`).

use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::{Cluster, CoreSet, GpuSet, Holding, IdSet, Job, NodeId, Reservation, Rule};
use crate::command::{Remedy, requeue};
use crate::controller::describe_jobs;
use crate::plan::stranded_gpus;
use crate::replace::Keep;
use crate::request::{Affinity, Request};
use crate::wording::{counted, listed};

/// The free GPUs of one node that have no free core near them, and who has those cores.
struct Stranding<'a> {
    node: NodeId,
    gpus: GpuSet,
    cores: CoreSet,
    /// These hold some of `cores`.
    reservations: Vec<&'a Reservation>,
    /// These have no GPU, and run on some of `cores` that are not reserved.
    cpu_jobs: Vec<&'a Job>,
    by_reservations_alone: bool,
    by_cpu_jobs_alone: bool,
}

/// What one possibility for the hidden ids comes to on a node.
struct Outcome<'a> {
    /// The free GPUs that have no free core near them, with those taken cores.
    starved: Holding,
    reserved: Holding,
    possibility: &'a [Holding],
}

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let waiting = auditor
        .pending
        .iter()
        .filter(|job| job.gpus.is_some() && job.reservation.is_none() && !job.is_held());
    let waiting =
        waiting.unique_by(|job| (&job.partitions, &job.required_nodes, job.enforces_binding));
    let (bound, any): (Vec<_>, Vec<_>) = waiting.partition(|job| job.enforces_binding);
    for found in
        auditor.in_time(cluster.nodes.ids()).filter_map(|node| Stranding::on(auditor, node))
    {
        let node = &cluster.nodes[found.node];
        let mut candidates = bound.iter().chain(&any).filter(|job| {
            job.required_nodes.is_empty() || job.required_nodes.contains(&found.node)
        });
        let waiter = candidates.find(|job| {
            job.partitions
                .iter()
                .filter_map(|name| cluster.partition(name))
                .any(|partition| partition.nodes.contains(found.node))
        });
        let names = found.reservations.iter().map(|reservation| &reservation.name);
        let holders = [
            (!found.reservations.is_empty())
                .then(|| format!("Reserved there: {}.", listed(names.clone()))),
            (!found.cpu_jobs.is_empty()).then(|| {
                format!(
                    "Running there without a GPU: {}.",
                    describe_jobs(found.cpu_jobs.iter().copied(), &cluster.clock)
                )
            }),
            waiter.and_then(|job| job.id()).map(|id| format!("Job {id} waits for GPUs.")),
            cluster.assumed_affinity([found.node]).map(|warning| warning.message),
        ];
        let message = format!(
            "{} has {} with no free core nearby. A job gets those only across sockets, if at all.",
            node.name,
            counted(found.gpus.len(), "free GPU"),
        );
        let severity = found.severity(auditor, waiter.is_some_and(|job| job.enforces_binding));
        let finding = Finding::new(Rule::StrandedGpus, severity, &node.name, message)
            .with_names(names)
            .with_evidence([format!(
                "GPUs {} are free, and all of cores {} are taken.",
                found.gpus, found.cores
            )])
            .with_evidence(holders.into_iter().flatten());
        log.add(finding, || found.fixes(auditor));
    }
}

impl<'a> Stranding<'a> {
    fn on(auditor: Auditor<'a>, id: NodeId) -> Option<Self> {
        let cluster = auditor.cluster;
        let node = &auditor.cluster.nodes[id];
        let is_whole =
            |reservation: &Reservation| reservation.is_whole() && auditor.is_active(reservation);
        if node.gpus.is_empty()
            || !node.available
            || node.unlisted_use
            || cluster.reservations_on(id).any(is_whole)
        {
            return None;
        }
        let active = cluster
            .reservations_on(id)
            .enumerate()
            .filter(|(_, reservation)| auditor.is_active(reservation))
            .collect_vec();
        let busy = cluster.held_by_jobs(id, |job, _| !job.suspended);
        let starved_in = |possibility: &'a Vec<Holding>| {
            let mut reserved = Holding::default();
            for (position, _) in &active {
                reserved.add(&possibility[*position]);
            }
            let mut taken = reserved.clone();
            let mut starved = Holding::default();
            taken.add(&busy);
            for (gpus, near) in node.neighbourhoods() {
                let gpus = gpus.without(&taken.gpus);
                if !gpus.is_empty() && near.is_subset(&taken.cores) {
                    starved.add(&Holding { cores: near, gpus });
                }
            }
            Outcome { starved, reserved, possibility }
        };
        // The mildest possibility counts, so that a finding is true whichever the hidden ids are.
        let possibilities = cluster.hidden(id).possibilities.iter().map(starved_in);
        let Outcome { starved: Holding { cores, gpus }, reserved, possibility } =
            possibilities.min_by_key(|outcome| outcome.starved.gpus.len())?;
        let unreserved = cores.without(&reserved.cores);
        let is_cpu_only =
            |job: &Job| !job.suspended && job.shares.iter().all(|share| share.gpus.is_empty());
        let cpu_jobs = cluster
            .jobs_on(id)
            .filter(|(job, share)| is_cpu_only(job) && share.cores.meets(&unreserved));
        let found = Self {
            node: id,
            reservations: active
                .iter()
                .filter(|(at, _)| possibility[*at].cores.meets(&cores))
                .map(|(_, reservation)| *reservation)
                .collect(),
            cpu_jobs: cpu_jobs.map(|(job, _)| job).collect(),
            by_reservations_alone: node.stranded_gpus(&reserved.cores, &reserved.gpus) > 0,
            by_cpu_jobs_alone: cores
                .is_subset(&cluster.held_by_jobs(id, |job, _| is_cpu_only(job)).cores),
            cores,
            gpus,
        };
        (!found.reservations.is_empty() || !found.cpu_jobs.is_empty()).then_some(found)
    }

    /// A plan strands GPUs only where it cannot be helped, and says so at the time.
    fn severity(&self, auditor: Auditor<'_>, holds_up_a_job: bool) -> Severity {
        let was_planned = |reservation: &&Reservation| {
            auditor.was_planned(reservation)
                && self.cpu_jobs.iter().all(|job| job.start < reservation.schedule.start)
        };
        let were_planned = self.reservations.iter().all(was_planned);
        let is_expected = if self.cpu_jobs.is_empty() {
            !self.by_reservations_alone || were_planned
        } else {
            !self.by_cpu_jobs_alone && !self.reservations.is_empty() && were_planned
        };
        if is_expected && !holds_up_a_job { Severity::Info } else { Severity::Warning }
    }

    fn fixes(&self, auditor: Auditor<'_>) -> Vec<Remedy> {
        let culprits = self
            .reservations
            .iter()
            .filter(|_| self.by_reservations_alone || self.cpu_jobs.is_empty());
        let mut fixes =
            culprits.flat_map(|reservation| self.reshaped(auditor, reservation)).collect_vec();
        if !self.cpu_jobs.is_empty() {
            let lasting = "To keep cores for GPU jobs, set RestrictedCoresPerGPU on the node \
                           (24.05 or later), or MaxCPUsPerSocket on the partitions of CPU jobs.";
            fixes.push(
                requeue(&self.fewest_jobs(auditor.cluster))
                    .with_effect(format!("It can happen again. {lasting}")),
            );
        }
        fixes
    }

    /// The youngest job on each starved socket.
    fn fewest_jobs(&self, cluster: &'a Cluster) -> Vec<&'a Job> {
        let sockets = cluster.nodes[self.node]
            .neighbourhoods()
            .into_iter()
            .filter(|(gpus, _)| gpus.meets(&self.gpus));
        let youngest = sockets.filter_map(|(_, near)| {
            let is_near = |job: &&Job| {
                job.shares.iter().any(|share| share.node == self.node && share.cores.meets(&near))
            };
            self.cpu_jobs.iter().copied().filter(is_near).max_by_key(|job| (job.start, job.id))
        });
        youngest.unique_by(|job| job.id).collect()
    }

    /// Tries the same amounts picked better, then a core left for each stranded GPU, and then those
    /// GPUs added to it.
    fn reshaped(&self, auditor: Auditor<'_>, reservation: &Reservation) -> Vec<Remedy> {
        let cluster = auditor.cluster;
        let Some(request) =
            auditor.request_for(reservation).filter(|_| !auditor.deadline.has_passed())
        else {
            return Vec::new();
        };
        let others = cluster
            .reservations
            .iter()
            .filter(|other| other.name != reservation.name)
            .cloned()
            .collect();
        let without = cluster.rebuilt(Vec::new(), others);
        let tried = |request: Request, keep: Keep, summary: String| {
            let planned = auditor.remake(request, keep)?;
            let mut nodes: IdSet<NodeId> = planned.nodes();
            nodes.insert(self.node);
            let strands = |node: NodeId| {
                let here = planned.placed.placements.iter().filter(|made| made.node == node);
                stranded_gpus(&without, node, cluster.now(), here) > 0
            };
            let helps = !nodes.iter().any(strands);
            helps.then(|| planned.with_summary(summary))
        };
        let name = &reservation.name;
        let spare = self.gpus.len();
        let shape = &request.shape;
        let anywhere = auditor.with_other_nodes(reservation, &[self.node].into_iter().collect());
        let same = tried(
            request.clone(),
            Keep::Nodes,
            format!("Make {name} again, with its cores spread better."),
        )
        .or_else(|| {
            tried(anywhere?, Keep::Nothing, format!("Make {name} again, where it strands no GPU."))
        });
        let resized = |cores: usize, gpus: Option<usize>, summary: String| {
            let mut resized = request.clone();
            resized.shape.cores = cores;
            resized.shape.affinity = Affinity::default();
            if let Some((own, count)) = resized.shape.gpus.as_mut().zip(gpus) {
                own.count = count;
            }
            let remedy = tried(resized, Keep::Nodes, summary)?;
            Some(if auditor.request_in_file(reservation).is_some() {
                remedy.with_effect("Its request needs the same change.")
            } else {
                remedy
            })
        };
        let fewer =
            shape.cores.checked_sub(spare).filter(|&cores| cores >= shape.gpu_count().max(1));
        let fewer = fewer.and_then(|cores| {
            resized(
                cores,
                None,
                format!("Make {name} again with {} a node.", counted(cores, "core")),
            )
        });
        let more = shape.gpus.as_ref().map(|gpus| gpus.count + spare);
        let more = more.and_then(|count| {
            resized(
                shape.cores,
                more,
                format!(
                    "Make {name} again with {count} GPUs a node, so that its cores can use them."
                ),
            )
        });
        [same, fewer, more].into_iter().flatten().collect()
    }
}
