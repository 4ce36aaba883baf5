//! The network's switches and blocks, from topology.yaml if the state has it, and else from those
//! of topology.conf.

use indexmap::IndexMap;
use itertools::Itertools;

use super::entry::{Entry, merge};
use super::findings::{Findings, TOPOCONF, TOPOLOGY};
use super::partitions::members;
use super::record::{Field, Form, Kind};
use super::records::RawRecords;
use super::topology_file::{Layout, TopologyFile};
use crate::cluster::{
    Cluster, GapStatus, Id, IdSet, Network, NodeId, Nodes, Topic, Topology, hostlist,
};
use crate::input::{InputError, values};

/// What Slurm calls the topology of topology.conf.
const DEFAULT: &str = "default";

/// A switch or a block.
struct Unit {
    nodes: IdSet<NodeId>,
    children: Vec<String>,
}

impl Unit {
    fn read(
        nodes: Option<&Field<'_>>,
        children: Option<&Field<'_>>,
        all: &Nodes,
    ) -> Result<Self, InputError> {
        let children =
            children.map(|list| list.parse(hostlist::expand)).transpose()?.unwrap_or_default();
        Ok(Self { nodes: members(nodes, all, &[])?.0, children })
    }
}

/// `nodes` are the entries of the cluster's nodes, in order.
pub(super) fn add(
    cluster: &mut Cluster,
    raw: &RawRecords<'_>,
    config: &Entry<'_>,
    nodes: &[Entry<'_>],
    findings: &mut Findings,
) -> Result<(), InputError> {
    if let Some((file, copies)) = raw.topology_files.split_first() {
        cluster.topologies = of_yaml(file, &cluster.nodes, nodes)?;
        if let Some(other) = copies.iter().find(|copy| {
            of_yaml(copy, &cluster.nodes, nodes).ok().as_ref() != Some(&cluster.topologies)
        }) {
            let message = format!(
                "the topologies at {}, which are used, conflict with those at {}",
                file.place, other.place
            );
            findings.note(Topic::ConflictingSources, GapStatus::Conflicting, message, None);
        }
    } else if let Some(network) = of_conf(cluster, raw, config, nodes, findings)? {
        cluster.topologies.push(Topology { name: DEFAULT.into(), is_default: true, network });
    }
    add_unlisted(cluster, findings);
    mark_outside(cluster);
    Ok(())
}

fn of_yaml(
    file: &TopologyFile<'_>,
    all: &Nodes,
    entries: &[Entry<'_>],
) -> Result<Vec<Topology>, InputError> {
    let default = file.topologies.iter().position(|topology| topology.cluster_default).unwrap_or(0);
    let field = |key, list: &Option<String>| {
        list.clone().map(|list| Field { key, value: list.into(), place: file.place })
    };
    let mut topologies = Vec::new();
    for (position, topology) in file.topologies.iter().enumerate() {
        let name = &topology.topology;
        let lacks_plugin = || {
            file.place.error(format!("the topology {name} has no switches, blocks or `flat: true`"))
        };
        let layout = topology.layout().ok_or_else(lacks_plugin)?;
        let mut units = IndexMap::new();
        if let Layout::Tree(listed) | Layout::Blocks(listed, _) = layout {
            for unit in listed {
                let nodes = field("nodes", &unit.nodes);
                let children = field("children", &unit.children);
                units.insert(
                    unit.name.as_str(),
                    Unit::read(nodes.as_ref(), children.as_ref(), all)?,
                );
            }
        }
        add_joiners(&mut units, name, entries);
        let network = match layout {
            Layout::Tree(_) => tree(&units),
            Layout::Blocks(_, sizes) => blocks(units, sizes.to_vec()),
            Layout::Other("flat") => Network::Flat,
            Layout::Other(plugin) => Network::Unknown(format!("topology/{plugin}")),
        };
        topologies.push(Topology { name: name.clone(), is_default: position == default, network });
    }
    Ok(topologies)
}

/// `None` if the network is flat. A topology.conf counts for nothing where the configuration says
/// so, but what the controller prints always does, since topology.yaml overrides `TopologyPlugin`.
fn of_conf(
    cluster: &mut Cluster,
    raw: &RawRecords<'_>,
    config: &Entry<'_>,
    nodes: &[Entry<'_>],
    findings: &mut Findings,
) -> Result<Option<Network>, InputError> {
    let plugin = cluster.settings.topology.clone();
    let is_in_use = |kind, name| {
        let is_chosen = plugin.as_deref() == Some(name)
            || raw.has(kind, Form::Scontrol)
            || !config.has("SelectType");
        is_chosen && raw.covers(kind)
    };
    let kinds = [(Kind::Switch, "topology/tree"), (Kind::Block, "topology/block")];
    let Some((kind, _)) = kinds.into_iter().find(|&(kind, name)| is_in_use(kind, name)) else {
        return Ok(plugin.map(|plugin| without_units(plugin, &cluster.nodes, findings)));
    };
    let entries = merge(kind, raw.of(kind), findings)?;
    let mut units = IndexMap::new();
    for entry in &entries {
        units.insert(
            &*entry.name,
            Unit::read(entry.find("Nodes"), entry.get("Switches"), &cluster.nodes)?,
        );
    }
    add_joiners(&mut units, DEFAULT, nodes);
    if kind == Kind::Switch {
        let is_leaf = |switch: &&Entry<'_>| {
            switch.text("Level").map_or(switch.has("Nodes"), |level| level == "0")
        };
        cluster.settings.leaf_switch =
            entries.iter().find(is_leaf).map(|switch| switch.name.to_string());
        return Ok(Some(tree(&units)));
    }
    // `scontrol` gives the size of each block, and of each aggregate after the last one.
    let printed = raw
        .of(kind)
        .iter()
        .flat_map(|block| &block.fields)
        .filter(|field| field.key == "BlockSize");
    let mut sizes: Vec<usize> = printed.map(|size| size.parse(values::count)).try_collect()?;
    if let Some(list) = raw.block_sizes.as_ref().filter(|_| sizes.is_empty()) {
        sizes = list.parse(|list| list.split(',').map(values::count).collect())?;
    }
    Ok(Some(blocks(units, sizes)))
}

fn without_units(plugin: String, nodes: &Nodes, findings: &mut Findings) -> Network {
    if plugin == "topology/tree" {
        let message = "TopologyPlugin is topology/tree and the state lacks the switches, so every \
                       node is assumed to be under one";
        findings.note(Topic::Topology, GapStatus::Assumed, message, Some(TOPOLOGY));
        return Network::Tree { islands: vec![nodes.ids().collect()], switches: Vec::new() };
    }
    if plugin == "topology/block" {
        let message = "TopologyPlugin is topology/block and the state lacks the blocks, so it \
                       does not say which nodes one job can span";
        findings.note(Topic::Topology, GapStatus::Missing, message, Some(TOPOLOGY));
    }
    Network::Unknown(plugin)
}

/// A node can name its own place, as in `Topology=fabric:leaf1,racks:rack4`.
fn add_joiners(units: &mut IndexMap<&str, Unit>, topology: &str, nodes: &[Entry<'_>]) {
    for (node, list) in
        nodes.iter().enumerate().filter_map(|(node, entry)| Some((node, entry.text("Topology")?)))
    {
        let path =
            list.split(',').find_map(|place| place.strip_prefix(topology)?.strip_prefix(':'));
        if let Some(unit) =
            path.and_then(|path| path.rsplit(':').find_map(|name| units.get_index_of(name)))
        {
            units[unit].nodes.insert(NodeId::new(node));
        }
    }
}

fn blocks(units: IndexMap<&str, Unit>, sizes: Vec<usize>) -> Network {
    let sizes = sizes.into_iter().filter(|&size| size > 0).sorted().dedup().collect();
    Network::Blocks { blocks: units.into_values().map(|block| block.nodes).collect(), sizes }
}

fn tree(switches: &IndexMap<&str, Unit>) -> Network {
    let children = |switch: usize| {
        switches[switch].children.iter().filter_map(|name| switches.get_index_of(name.as_str()))
    };
    let mut is_top = vec![true; switches.len()];
    (0..switches.len()).flat_map(children).for_each(|child| is_top[child] = false);
    let under = |top: usize| {
        let mut nodes = IdSet::default();
        let mut seen = vec![false; switches.len()];
        let mut open = vec![top];
        while let Some(switch) = open.pop() {
            nodes.add(&switches[switch].nodes);
            open.extend(
                children(switch).filter(|&child| !std::mem::replace(&mut seen[child], true)),
            );
        }
        nodes
    };
    let mut islands: Vec<IdSet<NodeId>> = Vec::new();
    for nodes in is_top.iter().positions(|is_top| *is_top).map(under) {
        // Anonymized snapshots of the first release give each switch's nodes, but not its children.
        if !nodes.is_empty() && !islands.iter().any(|island| nodes.is_subset(island)) {
            islands.retain(|island| !island.is_subset(&nodes));
            islands.push(nodes);
        }
    }
    let switches = (0..switches.len()).map(under).filter(|nodes| !nodes.is_empty());
    Network::Tree { islands, switches: switches.unique().collect() }
}

/// A partition's `Topology=` shows that there is a topology.yaml, which then defines the default
/// topology too.
fn add_unlisted(cluster: &mut Cluster, findings: &mut Findings) {
    let Cluster { partitions, topologies, .. } = cluster;
    let default = topologies
        .iter()
        .find(|topology| topology.is_default)
        .map_or(DEFAULT, |topology| &topology.name);
    partitions
        .iter_mut()
        .for_each(|partition| drop(partition.topology.take_if(|name| name == default)));
    let named = partitions.iter().filter_map(|partition| partition.topology.as_deref()).unique();
    let unlisted =
        named.filter(|name| topologies.iter().all(|topology| topology.name != *name)).collect_vec();
    if unlisted.is_empty() {
        return;
    }
    let names = unlisted.join(", ");
    let message = format!(
        "partitions name the topology {names}, which the state lacks, so it does not say which \
         nodes one job can span"
    );
    findings.note(Topic::Topology, GapStatus::Missing, message, Some(TOPOCONF));
    let unknown = |name: &str, is_default| Topology {
        name: name.into(),
        is_default,
        network: Network::Unknown(name.into()),
    };
    if topologies.is_empty() {
        topologies.push(unknown(DEFAULT, true));
    }
    topologies.extend(unlisted.into_iter().map(|name| unknown(name, false)));
}

/// Only a tree shuts nodes out. Those in no block are selected as on a flat network.
fn mark_outside(cluster: &mut Cluster) {
    let reach = |name: Option<&str>| {
        let is_it =
            |topology: &&Topology| name.map_or(topology.is_default, |name| topology.name == name);
        match cluster.topologies.iter().find(is_it).map(|topology| &topology.network) {
            Some(Network::Tree { islands, .. }) => islands.iter().flat_map(IdSet::iter).collect(),
            _ => cluster.nodes.ids().collect::<IdSet<NodeId>>(),
        }
    };
    let mut inside = IdSet::default();
    let mut in_partitions = IdSet::default();
    for (name, partitions) in
        cluster.partitions.iter().into_group_map_by(|partition| partition.topology.as_deref())
    {
        let reached = reach(name);
        for partition in partitions {
            inside.add(&partition.nodes.within(&reached));
            in_partitions.add(&partition.nodes);
        }
    }
    inside.add(&reach(None).without(&in_partitions));
    for node in cluster.nodes.ids() {
        cluster.nodes[node].outside_topology = !inside.contains(node);
    }
}
