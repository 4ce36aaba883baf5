//! Fixes that give something up: other nodes, or less of them.

use itertools::Itertools;

use super::super::spellings::Amounts;
use super::{ReservationFixSearch, Workaround};
use crate::cluster::{GpuCount, NodeId};
use crate::command::{Change, NodeList, ReservationLine, Spelling, Tres};
use crate::explain::Fix;
use crate::search::largest;
use crate::wording::counted;

/// The search is bounded in steps and not in seconds, so that the answer is the same each time.
const MAX_NODES_TRIED: usize = 400;

impl ReservationFixSearch<'_> {
    fn on(&self, nodes: Vec<NodeId>, amounts: &Amounts) -> ReservationLine {
        let line = ReservationLine { node_count: None, features: None, ..self.line.clone() };
        let amounts = Amounts { nodes: nodes.len(), ..amounts.clone() };
        let line = ReservationLine { nodes: Some((Change::Set, NodeList::Named(nodes))), ..line };
        match amounts.cores {
            None if !amounts.gpus.is_empty() => {
                let tres = Tres {
                    gpus: amounts.gpus,
                    gres: line.gres().to_vec(),
                    ..Tres::new(Spelling::PerNode)
                };
                ReservationLine { tres: Some(tres), ..line }
            }
            _ => amounts.written(self.cluster, &line, Spelling::PerNode),
        }
    }

    /// Keeps those of its nodes that will do, and fills up from nodes like them.
    pub(super) fn elsewhere(&self) -> Option<Fix> {
        let cluster = self.cluster;
        let amounts = Amounts::of(self.cluster, self.line)?;
        let partition = self.line.partition.as_deref().and_then(|name| cluster.partition(name));
        let model = self.named.first().map(|&node| &cluster.nodes[node]);
        let suits = |id: &NodeId| {
            let node = &cluster.nodes[*id];
            let is_alike = model.is_none_or(|model| {
                !amounts.gpus.is_empty()
                    || amounts.cores.is_some()
                    || (model.gpus == node.gpus && model.cpus == node.cpus)
            });
            let in_partition = partition.is_none_or(|partition| partition.nodes.contains(*id));
            let has_gpus = amounts.gpus.iter().all(|gpus| {
                node.gpus
                    .iter()
                    .filter(|gpu| gpu.kind == gpus.kind || !gpus.kind.is_named())
                    .count()
                    >= gpus.count
            });
            node.available
                && is_alike
                && in_partition
                && has_gpus
                && self
                    .line
                    .features
                    .as_ref()
                    .is_none_or(|features| features.is_met_by(&node.features))
        };
        let others = cluster.nodes.ids().filter(|node| !self.named.contains(node)).filter(suits);
        let others = others
            .sorted_by_key(|&node| cluster.held_by_jobs(node, |_, _| true).cores.len())
            .take(MAX_NODES_TRIED + amounts.nodes);
        let usable = self
            .named
            .iter()
            .copied()
            .chain(others)
            .filter(|&node| self.workaround(&self.on(vec![node], &amounts), None).is_some());
        let nodes = usable.take(amounts.nodes).sorted().collect_vec();
        let workaround = self
            .workaround(&self.on(nodes.clone(), &amounts), None)
            .filter(|_| nodes.len() == amounts.nodes)?;
        Some(self.fix(format!("The same on {}", cluster.nodes.hostlist(nodes)), workaround))
    }

    fn with(&self, amounts: &Amounts) -> Option<Workaround> {
        self.workaround(&amounts.written(self.cluster, self.line, Spelling::PerNode), None)
    }

    fn most_cores(&self, amounts: &Amounts, most: usize) -> Option<(usize, Workaround)> {
        let with = |cores: usize| self.with(&Amounts { cores: Some(cores), ..amounts.clone() });
        let most =
            most.min(self.pool.iter().map(|&node| self.cluster.nodes[node].core_count()).max()?);
        let cores =
            if with(most).is_some() { most } else { largest(most, |cores| with(cores).is_some())? };
        Some((cores, with(cores)?))
    }

    pub(super) fn fewer_cores(&self) -> Option<Fix> {
        let amounts = Amounts::of(self.cluster, self.line)?;
        let asked = amounts.cores.filter(|&cores| cores > 1)?;
        let (cores, workaround) = self.most_cores(&amounts, asked - 1)?;
        Some(self.fix(
            format!("{} instead of {asked}{}", counted(cores, "core"), on_each(&amounts)),
            workaround,
        ))
    }

    pub(super) fn fewer_gpus(&self) -> Option<Fix> {
        let amounts = Amounts::of(self.cluster, self.line)?;
        let [asked] = amounts.gpus.as_slice() else { return None };
        let most = self.pool.iter().map(|&node| self.cluster.nodes[node].gpus.len()).max()?;
        (1..asked.count.min(most + 1)).rev().find_map(|count| {
            let fewer =
                Amounts { gpus: vec![GpuCount { count, ..asked.clone() }], ..amounts.clone() };
            let share = |&node: &NodeId| {
                (self.cluster.nodes[node].usable_cores().len() * count)
                    .checked_div(self.cluster.nodes[node].gpus.len())
            };
            let (cores, workaround) = self.most_cores(
                &fewer,
                amounts.cores.or_else(|| self.pool.iter().filter_map(share).min())?,
            )?;
            let with_cores = if Some(cores) == amounts.cores {
                String::new()
            } else {
                format!(", with {}", counted(cores, "core"))
            };
            Some(self.fix(
                format!(
                    "{} instead of {}{with_cores}{}",
                    asked.kind.counted(count),
                    asked.count,
                    on_each(&amounts)
                ),
                workaround,
            ))
        })
    }

    pub(super) fn fewer_nodes(&self) -> Option<Fix> {
        let amounts = Amounts::of(self.cluster, self.line).filter(|amounts| amounts.nodes > 1)?;
        let usable = self
            .pool
            .iter()
            .copied()
            .take(MAX_NODES_TRIED)
            .filter(|&node| self.workaround(&self.on(vec![node], &amounts), None).is_some());
        let nodes = usable.take(amounts.nodes - 1).collect_vec();
        let workaround = self
            .workaround(&self.on(nodes.clone(), &amounts), None)
            .filter(|_| !nodes.is_empty())?;
        Some(self.fix(
            format!(
                "Only {}, instead of {} nodes",
                self.cluster.nodes.hostlist(nodes),
                amounts.nodes
            ),
            workaround,
        ))
    }
}

fn on_each(amounts: &Amounts) -> &'static str {
    if amounts.nodes > 1 { " on each node" } else { "" }
}
