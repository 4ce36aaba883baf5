//! Other ways to write the same amounts.

use itertools::Itertools;

use crate::cluster::{Cluster, Flag, GpuCount, NodeId};
use crate::command::{ReservationLine, Spelling, Tres};
use crate::controller::{ReservationSpec, named_nodes, pool_of, with_untyped_twin};

/// What a line asks of each node.
#[derive(Clone, Debug)]
pub(super) struct Amounts {
    pub nodes: usize,
    pub gpus: Vec<GpuCount>,
    /// `None` if it does not say.
    pub cores: Option<usize>,
}

impl Amounts {
    /// Returns `None` for totals that do not divide among the nodes.
    pub fn of(cluster: &Cluster, line: &ReservationLine) -> Option<Self> {
        let named = named_nodes(cluster, line);
        let spec = ReservationSpec::typed(cluster, line, &named);
        let nodes = Some(spec.least_nodes()).filter(|&nodes| nodes > 0)?;
        let each = |total: usize| total.is_multiple_of(nodes).then(|| total / nodes);
        let gpus = spec.own_gpus().map(|gpus| {
            let count = if spec.spelling == Some(Spelling::PerNode) {
                gpus.count
            } else {
                each(gpus.count)?
            };
            Some(GpuCount { kind: gpus.kind.clone(), count })
        });
        let cores = match spec.total_cores() {
            Some(total) if spec.cores.iter().all_equal() => Some(each(total)?),
            Some(_) => return None,
            None => None,
        };
        Some(Self { nodes, gpus: gpus.collect::<Option<_>>()?, cores })
    }

    /// The line with these amounts, in the form that gives each node the same.
    pub fn written(
        &self,
        cluster: &Cluster,
        line: &ReservationLine,
        spelling: Spelling,
    ) -> ReservationLine {
        let mut new = ReservationLine { tres: None, cores: Vec::new(), ..line.clone() };
        new.node_count = line.nodes.is_none().then_some(self.nodes);
        let Some(cores) = self.cores else {
            new.others.extend(line.licenses_in_tres().map(|list| ("Licenses", list)));
            return new;
        };
        if cluster.release.lists_core_counts() {
            new.cores = if line.nodes.is_some() {
                vec![cores; self.nodes]
            } else {
                vec![cores * self.nodes]
            };
            return new;
        }
        // `CoreCnt=` would turn into a total beside `NodeCnt=`, and `cpu=` does not (rule
        // `multi-node`).
        let is_total = !cluster.release.has_cores_per_node();
        let in_tres = self.nodes > 1 && !is_total && (self.gpus.is_empty() || line.nodes.is_none());
        let counted = if is_total { cores * self.nodes } else { cores };
        new.cores = Vec::from_iter((!in_tres).then_some(counted));
        let tres = Tres {
            gpus: with_untyped_twin(self.gpus.clone()),
            cores: in_tres.then_some(cores),
            gres: line.gres().to_vec(),
            others: line.tres.iter().flat_map(|tres| tres.others.clone()).collect(),
            ..Tres::new(spelling)
        };
        new.tres = Some(tres).filter(|tres| !tres.entries().is_empty());
        new
    }

    /// Names the type where the nodes have only one, since an untyped hold leaks (rule
    /// `typed-and-untyped`).
    fn with_type(mut self, cluster: &Cluster, pool: &[NodeId]) -> Self {
        let kind =
            pool.iter().flat_map(|&node| cluster.nodes[node].gpu_types()).all_equal_value().ok();
        if let (Some(kind), [gpus]) =
            (kind.filter(|kind| cluster.settings.tracks(kind)), self.gpus.as_mut_slice())
        {
            let names_another =
                gpus.kind.is_named() && !gpus.kind.tres().eq_ignore_ascii_case(&kind.tres());
            if !names_another {
                gpus.kind = kind.clone();
            }
        }
        self
    }

    /// Returns the counts of cores to try. Where GPUs come without cores, these are their even
    /// share of the node's, and then less.
    fn core_counts(&self, cluster: &Cluster, pool: &[NodeId]) -> Vec<Option<usize>> {
        let gpus: usize = self.gpus.iter().map(|gpus| gpus.count).sum();
        if self.cores.is_some() || gpus == 0 {
            return vec![self.cores];
        }
        let nodes = pool.iter().map(|&node| &cluster.nodes[node]);
        let share = nodes
            .filter_map(|node| node.usable_cores().len().checked_div(node.gpus.len()))
            .min()
            .unwrap_or(1);
        [share, share * 3 / 4, share / 2, share / 4, 1]
            .into_iter()
            .map(|each| Some(each.max(1) * gpus))
            .dedup()
            .collect()
    }
}

/// Returns the ways to write the line, best first, each with what sets it apart. The line as it was
/// typed comes last.
pub(super) fn all(
    cluster: &Cluster,
    line: &ReservationLine,
) -> Vec<(ReservationLine, Vec<String>)> {
    let named = named_nodes(cluster, line);
    let spec = ReservationSpec::typed(cluster, line, &named);
    let as_typed = (line.clone(), Vec::new());
    let Some(amounts) = Amounts::of(cluster, line).filter(|_| !spec.is_whole()) else {
        return vec![as_typed];
    };
    let pool = pool_of(cluster, &spec);
    let typed = amounts.clone().with_type(cluster, &pool);
    let mut found = Vec::new();
    // `TRES=` picks differently, but is predictable only on a single node.
    let first = Spelling::preferred(cluster.release, amounts.nodes);
    let both = [first, first.other()];
    let spellings = &both[..if amounts.nodes == 1 && !amounts.gpus.is_empty() { 2 } else { 1 }];
    for cores in amounts.core_counts(cluster, &pool) {
        for &spelling in spellings {
            let mut new = Amounts { cores, ..typed.clone() }.written(cluster, line, spelling);
            // `IGNORE_JOBS` would let an older release hand out cores that are in use, and does
            // nothing on a newer one.
            let dropped = cluster.release.uses_trial_job() && new.flags.remove(&Flag::IgnoreJobs);
            let changes = [
                new.tres
                    .as_ref()
                    .filter(|_| line.tres.as_ref().map(|tres| tres.spelling) != Some(spelling))
                    .map(|tres| format!("use {}", tres.key())),
                (typed.gpus != amounts.gpus).then(|| "name the GPU type".to_owned()),
                (new.gpus().len() > spec.gpus.len() && typed.gpus == amounts.gpus)
                    .then(|| "add gres/gpu".to_owned()),
                cores
                    .filter(|_| amounts.cores.is_none())
                    .map(|cores| format!("ask for {cores} cores")),
                dropped.then(|| "drop IGNORE_JOBS".to_owned()),
            ];
            found.push((new, changes.into_iter().flatten().collect()));
        }
    }
    found.extend(amounts.cores.map(|_| as_typed));
    found
}
