//! The owner's job on every kind of node at once, before anything is placed.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Home, Owner};
use crate::cluster::{Cluster, GpuType, IdSet, NodeId, Partition, Rule, Sharing, Warning};
use crate::plan::enforcement;
use crate::request::{Hindrance, Request, Spans, Together, Usability};

/// How many reasons a conflict gives for the nodes that its owner cannot use.
const MAX_OBSTACLES: usize = 4;

/// What all requests ask of a cluster, worked out once for a batch.
pub(in crate::plan) struct Site {
    /// Nodes with the same hardware and the same partitions, each set with one of them.
    groups: Vec<(NodeId, IdSet<NodeId>)>,
    /// Where a job takes all the memory or the whole node, or has a partition that others do not go
    /// with.
    maybe_hindered: IdSet<NodeId>,
    /// Where a job is past its time limit, and holds cores that the controller takes for free.
    overrun: IdSet<NodeId>,
}

/// Splits `nodes` into those that the job model cannot tell apart.
fn groups(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Vec<(NodeId, IdSet<NodeId>)> {
    let mut sets = cluster
        .nodes
        .hardware_index()
        .builds
        .iter()
        .map(|(_, build)| build.within(nodes))
        .collect_vec();
    sets.retain(|set| !set.is_empty());
    for partition in &cluster.partitions {
        let halves = sets
            .iter()
            .flat_map(|set| [set.within(&partition.nodes), set.without(&partition.nodes)]);
        sets = halves.filter(|set| !set.is_empty()).collect();
    }
    sets.into_iter().filter_map(|set| set.highest().map(|example| (example, set))).collect()
}

/// One node of each kind.
pub(super) fn examples(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Vec<NodeId> {
    match nodes.len() {
        0 | 1 => nodes.iter().collect(),
        _ => groups(cluster, nodes).into_iter().map(|(example, _)| example).collect(),
    }
}

impl Site {
    pub fn of(cluster: &Cluster) -> Self {
        let mixes_sharing =
            cluster.partitions.iter().any(|partition| partition.sharing == Sharing::Force);
        let may_be_hindered = |&id: &NodeId| {
            let node = &cluster.nodes[id];
            let jobs = cluster.jobs_on(id);
            let in_use = jobs.clone().map(|(_, share)| share.memory).sum();
            jobs.clone().next().is_some()
                && (mixes_sharing
                    || node.owner.is_some()
                    || Hindrance::leave_no_memory(cluster, node, in_use))
        };
        let all = IdSet::range(0..cluster.nodes.len());
        let late = cluster.jobs.iter().filter(|job| job.end <= cluster.now());
        let late = late.filter(|job| job.end + cluster.overtime(job) > cluster.now());
        Self {
            groups: groups(cluster, &all),
            maybe_hindered: cluster.nodes.ids().filter(may_be_hindered).collect(),
            overrun: late.flat_map(|job| &job.shares).map(|share| share.node).collect(),
        }
    }

    pub fn usability(&self, owner: &Owner<'_>) -> Usability {
        let cluster = owner.cluster;
        let mut usability = Usability::default();
        let mut by_partition = IndexMap::<&str, (&Partition, IdSet<NodeId>)>::new();
        let mut usable = IdSet::default();
        for (example, nodes) in self.groups.iter().filter(|_| !owner.is_exempt()) {
            let Some(trial) = owner.try_on(*example) else { continue };
            if trial.homes.is_empty() {
                usability.barred.add(nodes);
                continue;
            }
            usable.add(nodes);
            if trial.is_sound {
                usability.sound.add(&nodes.without(&self.overrun));
            }
            let sharing = trial.homes.iter().map(|(partition, _)| partition.sharing);
            match sharing.map(|sharing| sharing == Sharing::Force).all_equal_value() {
                Ok(true) => usability.only_oversubscribed.add(nodes),
                Ok(false) => usability.only_unshared.add(nodes),
                Err(_) => {}
            }
            for (partition, _) in trial.homes {
                let entry = by_partition.entry(&partition.name);
                let (_, usable_there) = entry.or_insert((partition, IdSet::default()));
                usable_there.add(nodes);
            }
        }
        if !owner.shape.whole_node {
            let is_own = |node: NodeId| {
                cluster.nodes[node]
                    .owner
                    .as_ref()
                    .is_some_and(|user| owner.access.users == [user.clone()])
            };
            let maybe_hindered = self.maybe_hindered.within(&usable);
            // `hindrance` looks only at the nodes of this set, so it is narrowed in two steps.
            usability.hindered = maybe_hindered.filter(|node| !is_own(node));
            usability.hindered = usability
                .hindered
                .filter(|node| usability.hindrance(cluster, node, |_| true).is_some());
        }
        let is_total_for_one_job =
            |request: &Request| request.total.is_some_and(|total| total.one_job);
        if owner.node_count > 1 || owner.request.is_some_and(is_total_for_one_job) {
            let spans = by_partition
                .values()
                .map(|(partition, nodes)| owner.spans(partition, nodes))
                .collect_vec();
            usability.has_more_spans = spans.iter().any(|(_, is_complete)| !is_complete);
            let spans = largest(spans.into_iter().flat_map(|(sets, _)| sets).collect());
            if spans.iter().all(|span| *span != usable) && !usable.is_empty() {
                let large_enough = spans.into_iter().filter(|span| span.len() >= owner.node_count);
                usability.spans = Some(Spans::new(large_enough.collect(), cluster));
            }
        }
        if let Some(close) = owner.request.and_then(|request| request.close_sets(cluster)) {
            let all = [IdSet::range(0..cluster.nodes.len())];
            let spans = usability.spans.as_ref().map_or(&all[..], |spans| &spans.sets);
            let both = spans.iter().cartesian_product(&close).map(|(span, set)| span.within(set));
            let large_enough = both.filter(|span| span.len() >= owner.node_count);
            usability.spans = Some(Spans::new(largest(large_enough.collect()), cluster));
        }
        usability
    }
}

/// Leaves out each set that lies within another.
fn largest(sets: Vec<IdSet<NodeId>>) -> Vec<IdSet<NodeId>> {
    let mut kept: Vec<IdSet<NodeId>> = Vec::new();
    for set in sets.into_iter().sorted_by_cached_key(|set| std::cmp::Reverse(set.len())) {
        let Some(member) = set.highest() else { continue };
        if !kept.iter().any(|larger| larger.contains(member) && set.is_subset(larger)) {
            kept.push(set);
        }
    }
    kept.sort_by_cached_key(|set| set.iter().next());
    kept
}

/// The owner's job on one kind of node, through each of its partitions and with each type of its
/// GPUs.
struct OwnerTrial<'a> {
    homes: Vec<(&'a Partition, Home)>,
    bars: Vec<Warning>,
    is_sound: bool,
    /// The site could hold the request here, so the bars concern the owner's job.
    is_about_owner: bool,
}

impl<'a> Owner<'a> {
    /// `None` if the node lacks the amounts, or is outside the partition that the request names.
    fn try_on(&self, id: NodeId) -> Option<OwnerTrial<'a>> {
        let cluster = self.cluster;
        let shape = self.shape;
        let node = &self.cluster.nodes[id];
        let kinds: Vec<Option<&GpuType>> = match &shape.gpus {
            None => vec![None],
            Some(gpus) => {
                let suits =
                    |kind: &&GpuType| gpus.accepts(kind) && node.gpus_of(kind).len() >= gpus.count;
                node.gpu_types().into_iter().filter(suits).map(Some).collect()
            }
        };
        let partitions =
            self.partitions().filter(|partition| partition.nodes.contains(id)).collect_vec();
        let has_amounts = !kinds.is_empty()
            && node.usable_cores().len() >= shape.cores
            && node.usable_memory() >= shape.memory.unwrap_or_default();
        if !has_amounts || (partitions.is_empty() && self.partition.is_some()) {
            return None;
        }
        let mut trial = OwnerTrial {
            homes: Vec::new(),
            bars: Vec::new(),
            is_sound: false,
            is_about_owner: false,
        };
        if partitions.is_empty() {
            trial
                .bars
                .push(Rule::PartitionIsALabel.says("no partition has it, so no job gets there."));
        }
        for kind in kinds {
            let part = (!shape.whole_node).then_some(kind);
            if let Some(bar) = part.and_then(|kind| enforcement::site_bar(cluster, node, kind)) {
                trial.bars.push(bar);
                continue;
            }
            trial.is_about_owner = true;
            let holds = part
                .flatten()
                .is_none_or(|kind| enforcement::can_hold(cluster, node, kind, shape.gpu_count()));
            for &partition in &partitions {
                match self.job_in(partition, &[id], kind, node.usable_memory()) {
                    Ok(home) => {
                        trial.is_sound |= holds && home.doubts.is_empty() && !partition.is_hidden;
                        trial.homes.push((partition, home));
                    }
                    Err(bar) => trial.bars.push(bar),
                }
            }
        }
        Some(trial)
    }

    /// Those of the nodes that have the amounts, and on which the owner's job cannot run through
    /// any partition.
    pub fn closed_among(&self, nodes: &IdSet<NodeId>) -> IdSet<NodeId> {
        let mut closed = IdSet::default();
        for (example, alike) in groups(self.cluster, nodes) {
            let trial = self.try_on(example);
            if trial.is_some_and(|trial| trial.homes.is_empty() && trial.is_about_owner) {
                closed.add(&alike);
            }
        }
        closed
    }
}

/// Why the request is of no use on some of `nodes`, or cannot have just any of them.
pub(in crate::plan) fn obstacles(
    owner: &Owner<'_>,
    usability: &Usability,
    nodes: &IdSet<NodeId>,
) -> Vec<Warning> {
    let cluster = owner.cluster;
    let mut by_bars = IndexMap::<Vec<Warning>, IdSet<NodeId>>::new();
    for (example, alike) in groups(cluster, &nodes.within(&usability.barred)) {
        let bars =
            owner.try_on(example).into_iter().flat_map(|trial| trial.bars).unique().collect();
        by_bars.entry(bars).or_default().add(&alike);
    }
    let of_nodes = |(bars, nodes): (Vec<Warning>, IdSet<NodeId>)| {
        let names = cluster.nodes.brief(nodes.iter());
        bars.into_iter().map(move |bar| bar.rule.says(format!("On {names}, {}", bar.message)))
    };
    let mut found = by_bars.into_iter().flat_map(of_nodes).take(MAX_OBSTACLES).collect_vec();
    if let Some(spans) = &usability.spans {
        let networks = owner.partitions().filter(|partition| partition.nodes.meets(nodes));
        let mut networks = networks.map(|partition| cluster.network(partition));
        let rule = networks
            .find(|network| network.spans(owner.node_count, &|_| None).is_some())
            .map(|network| network.rule());
        let rule = rule.map_or(String::new(), |rule| format!(", and {rule}"));
        let sets = spans
            .sets
            .iter()
            .filter(|span| span.meets(nodes))
            .map(|span| cluster.nodes.brief(span.iter()));
        let sets = sets.take(MAX_OBSTACLES + 1).collect_vec();
        let choices = match sets.len() {
            0 => format!("No {} such nodes have the amounts.", owner.node_count),
            1..=MAX_OBSTACLES => format!("That leaves nodes of {}.", sets.join(", or of ")),
            _ => format!(
                "That leaves nodes of {}, and more such sets.",
                sets[..MAX_OBSTACLES].join(", or of ")
            ),
        };
        let fact = match owner.request.and_then(|request| request.together) {
            Some(Together::Switch) => "`together` keeps its nodes under one leaf switch.".into(),
            Some(Together::Block) => "`together` keeps its nodes in one block.".into(),
            _ => format!(
                "For one job to span them, the nodes must be in one partition that the owner can \
                 use{rule}."
            ),
        };
        found.push(Rule::TopologySpan.says(format!("{fact} {choices}")));
    }
    found
}
