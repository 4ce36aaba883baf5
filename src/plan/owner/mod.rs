//! The test of a plan: a job of the request's whole shape, from its owner, goes through the
//! controller's job model. That one check says which nodes are of use, which partition the
//! reservation gets, and what the owner has to type.

mod review;
mod several;
mod spelling;
mod usability;

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;

use itertools::Itertools;

pub(crate) use review::OwnerJob;
pub(super) use review::{in_the_way, is_overrun, jobs, warnings, when_usable};
pub(super) use several::for_total;
pub(super) use usability::{Site, obstacles};

use crate::cluster::time::YEAR;
use crate::cluster::{
    Access, AccessList, Cluster, Flag, GpuType, Holding, IdSet, Job, Megabytes, NodeId, Partition,
    Rule, Schedule, Seconds, Sharing, Time, Topic, Warning,
};
use crate::command::JobLine;
use crate::controller::{FitLimit, Submission};
use crate::request::{Request, Shape};
use crate::wording::listed;

/// Of a longer list of users or accounts, only so many are tried, since each is tried in every
/// partition.
const MAX_OWNERS: usize = 16;

/// What keeps a job from a node whichever of its cores it gets. The rest of [`FitLimit`] waits for
/// the replay.
const ON_ANY_CORES: [FitLimit; 4] =
    [FitLimit::Memory, FitLimit::Exclusive, FitLimit::CpusPerGpu, FitLimit::PartitionCpus];

/// Those who may use a reservation, and what they expect of it.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub cluster: &'a Cluster,
    pub reservation: &'a str,
    pub access: &'a Access,
    pub shape: &'a Shape,
    pub node_count: usize,
    /// The only partition that may be used.
    pub partition: Option<&'a str>,
    /// Its request, which can say more about who may use it, and about its nodes.
    pub request: Option<&'a Request>,
}

/// A partition through which the owner's job runs, and that job.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    pub partition: String,
    pub job: JobLine,
    /// Why it may not start after all.
    pub doubts: Vec<Warning>,
}

/// What speaks against a partition as the home, the worst first. The least is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PartitionFaults {
    /// Running jobs of a partition with another `OverSubscribe` keep the job off the nodes.
    must_wait: bool,
    doubts: usize,
    is_hidden: bool,
    may_refuse_qos: bool,
    account_is_not_listed: bool,
    can_be_preempted: bool,
    /// How long a job may run there.
    lasts: Reverse<Seconds>,
    is_not_default: bool,
}

/// The owner's home, or what is wrong with each partition.
pub(crate) type OwnerCheck = Arc<Result<Home, Vec<Warning>>>;

impl Home {
    pub fn submission<'a>(&'a self, cluster: &'a Cluster) -> Submission<'a> {
        let partition =
            cluster.partition(&self.partition).expect("a home is one of the cluster's partitions");
        Submission { cluster, job: &self.job, partition }
    }

    /// Why the job cannot run on the very cores and GPUs that were picked.
    pub fn bar_in(&self, cluster: &Cluster, node: NodeId, held: &Holding) -> Option<Warning> {
        self.submission(cluster).bar_in(node, held, FitLimit::AT_SUBMISSION)
    }
}

impl<'a> Owner<'a> {
    pub fn of_request(cluster: &'a Cluster, request: &'a Request) -> Self {
        Self {
            cluster,
            reservation: &request.name,
            access: &request.access,
            shape: &request.shape,
            node_count: match request.total {
                Some(total) if total.one_job => {
                    total.gpus.div_ceil(request.most_on_a_node(cluster))
                }
                Some(_) => 1,
                None => request.units(),
            },
            partition: request.partition.as_deref(),
            request: Some(request),
        }
    }

    /// Owners with equal keys can use the same nodes.
    pub(in crate::plan) fn key(&self) -> impl Eq + Hash + use<'a> {
        let more = self.request.map(|request| {
            let lists = (&request.qos, &request.allowed_partitions);
            (lists, request.total, request.together, self.is_exempt())
        });
        (self.access, self.shape, self.node_count, self.partition, more)
    }

    /// Whether no job is expected to run: root's whole nodes are a fence, a floating reservation
    /// admits none, and without partitions nothing can be told.
    pub fn is_exempt(&self) -> bool {
        (self.access.is_root_only() && self.shape.whole_node)
            || self.request.is_some_and(|request| request.flags.contains(&Flag::TimeFloat))
            || self.cluster.partitions.is_empty()
    }

    fn partitions(&self) -> impl Iterator<Item = &'a Partition> + use<'a> {
        let only = self.partition;
        let allowed = self.request.map(|request| AccessList::parse(&request.allowed_partitions));
        let is_allowed = move |partition: &Partition| {
            let is_it = |name: &str| Some(name == partition.name);
            allowed.as_ref().is_none_or(|list| list.admits(is_it) == Some(true))
        };
        self.cluster.partitions.iter().filter(move |partition| {
            only.is_none_or(|name| name == partition.name) && is_allowed(partition)
        })
    }

    /// The best partition for a reservation of these nodes, or what is wrong with each. Jobs that
    /// end by `whole_from` are not in the way.
    pub fn home(
        &self,
        nodes: &IdSet<NodeId>,
        kind: Option<&GpuType>,
        schedule: &Schedule,
        whole_from: Time,
    ) -> Result<Home, Vec<Warning>> {
        let cluster = self.cluster;
        let examples = usability::examples(cluster, nodes);
        if self.request.is_some_and(|request| request.flags.contains(&Flag::TimeFloat)) {
            return Err(Vec::new());
        }
        let is_outside = |job: &Job| job.end > whole_from && !job.runs_in(self.reservation);
        let outsiders = |node| cluster.jobs_on(node).filter(|(job, _)| is_outside(job));
        let free = |node| {
            cluster.nodes[node]
                .usable_memory()
                .less(outsiders(node).map(|(_, share)| share.memory).sum())
        };
        let free = nodes.iter().map(free).min().unwrap_or_default();
        let neighbours = nodes.iter().flat_map(outsiders).map(|(job, _)| &job.partition);
        let neighbours = neighbours.dedup().unique();
        let neighbours = neighbours.filter_map(|name| cluster.partition(name)).collect_vec();
        let in_partition = |partition: &'a Partition| {
            let network = cluster.network(partition);
            if !network.joins(nodes) {
                return Err(Rule::TopologySpan
                    .says(format!("the nodes of one job must be {}.", network.rule())));
            }
            self.job_in(partition, &examples, kind, free).map(|home| (partition, home))
        };
        let holding_all = self.partitions().filter(|partition| nodes.is_subset(&partition.nodes));
        let (homes, mut bars): (Vec<_>, Vec<_>) = holding_all.map(in_partition).partition_result();
        let best = homes.into_iter().min_by_key(|(partition, home)| {
            let submission = home.submission(cluster);
            let is_oversubscribed = partition.sharing == Sharing::Force;
            let must_wait =
                neighbours.iter().any(|other| other.keeps_off(is_oversubscribed, cluster.release));
            let lasts =
                submission.longest_time().map_or(YEAR, |(limit, _)| limit).min(schedule.length());
            PartitionFaults {
                must_wait,
                doubts: home.doubts.len(),
                is_hidden: partition.is_hidden,
                may_refuse_qos: !partition.access.allow_qos.is_empty() && !home.doubts.is_empty(),
                account_is_not_listed: submission.is_account_listed() != Some(true),
                can_be_preempted: submission.can_be_preempted(),
                lasts: Reverse(lasts),
                is_not_default: !partition.is_default,
            }
        });
        if bars.is_empty() {
            let what = if nodes.len() > 1 { "all of these nodes" } else { "it" };
            bars.push(Rule::PartitionIsALabel.says(format!("no partition has {what}.")));
        }
        best.map(|(_, home)| home).ok_or(bars)
    }

    /// The owner's job in one partition, on nodes like the `examples` with `free` memory each.
    fn job_in(
        &self,
        partition: &Partition,
        examples: &[NodeId],
        kind: Option<&GpuType>,
        free: Megabytes,
    ) -> Result<Home, Warning> {
        let mut first_bar = None;
        for job in self.spellings(partition, examples, kind, free) {
            let submission = Submission { cluster: self.cluster, job: &job, partition };
            let on_node = |&id: &NodeId| {
                let node = &self.cluster.nodes[id];
                let all = Holding { cores: node.all_cores(), gpus: node.all_gpus() };
                if self.shape.whole_node {
                    return submission.bar_in(id, &all, FitLimit::AT_SUBMISSION);
                }
                submission.bar_on_part(id).or_else(|| submission.bar_in(id, &all, &ON_ANY_CORES))
            };
            match examples.iter().find_map(on_node).map_or_else(|| self.admitted(submission), Err) {
                Ok(mut home) => {
                    home.doubts.extend(self.site_doubts(&home.submission(self.cluster), examples));
                    return Ok(home);
                }
                Err(bar) => first_bar = first_bar.or(Some(bar)),
            }
        }
        Err(first_bar.expect("there is always a spelling"))
    }

    /// The job as the first owner who is admitted submits it. Those who are not become a doubt.
    fn admitted(&self, submission: Submission<'_>) -> Result<Home, Warning> {
        let qos = AccessList::parse(self.request.map_or(&[], |request| &request.qos));
        let identities = self.identities(submission.job).into_iter();
        let attempts = identities.map(|job| with_credentials(submission, job, &qos));
        let (admitted, mut bars): (Vec<_>, Vec<_>) = attempts.partition_result();
        // The doubts of the others would mostly be the same, with other names.
        let first_doubts =
            admitted.iter().map(|(_, doubts)| doubts).find(|doubts| !doubts.is_empty());
        let mut doubts = first_doubts.cloned().unwrap_or_default();
        let Some((job, _)) = admitted.into_iter().next() else { return Err(bars.swap_remove(0).1) };
        if let Some((_, bar)) = bars.first() {
            let names = listed(bars.iter().map(|(name, _)| name));
            doubts.push(
                bar.rule.says(format!("{names} cannot run such a job in it: {}", bar.message)),
            );
        }
        Ok(Home { partition: submission.partition.name.clone(), job, doubts })
    }

    /// The job from each of those who may use the reservation.
    fn identities(&self, job: &JobLine) -> Vec<JobLine> {
        let allowed = |names: &[String]| {
            let names =
                names.iter().filter(|name| !name.starts_with('-')).cloned().map(Some).collect_vec();
            if names.is_empty() { vec![None] } else { names }
        };
        let access = self.access;
        let qos = allowed(self.request.map_or(&[], |request| &request.qos));
        let all = itertools::iproduct!(allowed(&access.accounts), allowed(&access.groups), qos)
            .flat_map(|(account, group, qos)| {
                let members = group
                    .as_deref()
                    .map(|group| self.members(group, account.as_deref()))
                    .unwrap_or_default();
                let users = allowed(if members.is_empty() { &access.users } else { &members });
                users.into_iter().map(move |user| JobLine {
                    user,
                    account: account.clone(),
                    group: group.clone(),
                    qos: qos.clone(),
                    ..job.clone()
                })
            });
        all.take(MAX_OWNERS).collect()
    }

    /// Those of a group who can submit jobs at all, as far as the state knows them.
    fn members(&self, group: &str, account: Option<&str>) -> Vec<String> {
        let accounting = &self.cluster.accounting;
        let is_enforced =
            self.cluster.settings.enforces_associations() && accounting.associations.is_some();
        let can_submit = |user: &&String| {
            let mut rows = accounting.associations_of(user);
            !is_enforced
                || rows.any(|row| account.is_none_or(|name| row.account.eq_ignore_ascii_case(name)))
        };
        let all = accounting.directory.groups.get(group).into_iter().flatten().flatten();
        all.filter(can_submit).take(MAX_OWNERS).cloned().collect()
    }

    fn site_doubts(&self, submission: &Submission<'_>, examples: &[NodeId]) -> Vec<Warning> {
        let cluster = self.cluster;
        let parts = examples.iter().filter(|_| !self.shape.whole_node);
        let mut doubts = parts.flat_map(|&node| submission.hazards(node)).unique().collect_vec();
        let plugins = cluster.settings.submit_plugins.iter();
        doubts.extend(plugins.map(|name| {
            Rule::NotModelled
                .says(format!("JobSubmitPlugins={name} can change or reject the owner's job."))
        }));
        if cluster.gaps.iter().any(|gap| gap.topic == Topic::Partitions) {
            let message = "the state lacks settings of the partitions, which decide whether the \
                           owner's job starts.";
            doubts.push(Rule::AccessUnknown.says(message));
        }
        doubts
    }

    /// The sets of nodes within which its job can lie in the partition, and whether those are all.
    fn spans(&self, partition: &Partition, usable: &IdSet<NodeId>) -> (Vec<IdSet<NodeId>>, bool) {
        let cluster = self.cluster;
        let is_free = |id: NodeId| {
            let node = &cluster.nodes[id];
            let held = cluster.held_by_jobs(id, |_, _| true);
            node.available
                && (!self.shape.whole_node || held.cores.is_empty())
                && node.usable_cores().without(&held.cores).len() >= self.shape.cores
                && node.all_gpus().without(&held.gpus).len() >= self.shape.gpu_count()
        };
        let free_places = |node: NodeId| usable.contains(node).then(|| usize::from(is_free(node)));
        match cluster.network(partition).spans(self.node_count.max(2), &free_places) {
            Some(spans) => {
                (spans.sets.iter().map(|span| span.within(usable)).collect(), spans.is_complete)
            }
            None => (vec![usable.clone()], true),
        }
    }
}

/// The job with the first account and QOS that admit it, its defaults first, and what is left open.
/// An error has the submitter's name, and what is wrong with the defaults.
fn with_credentials(
    base: Submission<'_>,
    job: JobLine,
    qos: &AccessList,
) -> Result<(JobLine, Vec<Warning>), (String, Warning)> {
    let by_default = Submission { job: &job, ..base };
    let has_qos = |submission: &Submission<'_>| {
        let is_own = |name: &str| submission.qos_name().map(|own| own.eq_ignore_ascii_case(name));
        qos.admits(is_own) != Some(false)
    };
    let mut checked = by_default.check();
    let denied = (!has_qos(&by_default))
        .then(|| Rule::ReservationAccess.says("the job's QOS is one that `qos` denies."));
    let is_plain = |submission: &Submission<'_>| !submission.can_be_preempted();
    let is_admitted = checked.bars.is_empty() && denied.is_none();
    if is_admitted && is_plain(&by_default) {
        return Ok((job.clone(), checked.doubts));
    }
    let others = by_default.other_credentials().into_iter().filter_map(|other| {
        let submission = Submission { job: &other, ..base };
        let checked = submission.check();
        (checked.bars.is_empty() && has_qos(&submission))
            .then(|| (!is_plain(&submission), other.clone(), checked.doubts))
    });
    let own = is_admitted.then(|| (true, job.clone(), std::mem::take(&mut checked.doubts)));
    match own.into_iter().chain(others).min_by_key(|(is_preemptible, ..)| *is_preemptible) {
        Some((_, job, doubts)) => Ok((job, doubts)),
        None => {
            Err((by_default.who(), denied.unwrap_or_else(|| checked.bars.swap_remove(0).cause)))
        }
    }
}
