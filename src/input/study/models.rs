//! Kinds of server: the built-in ones and the user's, and new nodes made from them or from an
//! existing node.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::file::{ModelEntry, ModelFile};
use crate::cluster::{Cluster, Gpu, GpuType, Id, Node, SocketId};
use crate::input::hardware::{self, Hardware};
use crate::input::yaml::{self, Section};
use crate::input::{InputError, Source, limits, requests, suggestion, values};
use crate::request::study::{Model, NewNodes};

macro_rules! embedded {
    ($($name:literal),*) => {
        [$((concat!("models/", $name, ".yaml"), include_str!(concat!("../../../models/", $name, ".yaml")))),*]
    };
}

const BUILT_IN: [(&str, &str); 8] = embedded!(
    "dell-xe8640-h100",
    "dell-xe9680-h100",
    "dell-xe9680-mi300x",
    "hpe-dl380a-l40s",
    "hpe-xd670-h100",
    "nvidia-dgx-a100",
    "nvidia-dgx-h100",
    "nvidia-h200"
);

/// A later model replaces an earlier one of its name.
#[derive(Default)]
pub(crate) struct Models(IndexMap<String, Model>);

impl Models {
    /// The built-in ones, and then those of these files.
    pub fn read(files: &[Source]) -> Result<Self, InputError> {
        let mut models = Self::default();
        for source in BUILT_IN.map(|(name, text)| Source::new(name, text)).iter().chain(files) {
            let document = yaml::parse::<ModelFile>(source)?;
            models.add(&Section::top::<ModelFile>(source, &document, "models")?)?;
        }
        Ok(models)
    }

    pub(super) fn add(&mut self, top: &Section<'_>) -> Result<(), InputError> {
        for section in top.any_sections::<ModelEntry>("models")? {
            let text = |key| section.value(key, |text| Ok(text.to_owned()));
            let model = Model {
                node: node(&section)?,
                description: text("description")?,
                source: text("source")?,
            };
            self.0.insert(section.name, model);
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Model> {
        self.0.values()
    }

    pub(super) fn gpu_types(&self) -> Vec<GpuType> {
        self.iter().flat_map(|model| model.node.gpu_types()).unique().cloned().collect()
    }

    /// The section's name starts theirs. `earlier` are other new nodes, whose names are taken too.
    pub(super) fn new_nodes(
        &self,
        section: &Section<'_>,
        count: usize,
        cluster: &Cluster,
        earlier: &[NewNodes],
    ) -> Result<NewNodes, InputError> {
        let stem = requests::name(&section.name).map_err(|cause| section.error("", cause))?;
        let stem =
            if stem.ends_with(|last: char| last.is_ascii_digit()) { stem + "-" } else { stem };
        let taken: HashSet<&String> = earlier.iter().flat_map(|other| &other.names).collect();
        let names = (1..).map(|number| format!("{stem}{number}"));
        let names =
            names.filter(|name| cluster.nodes.find(name).is_none() && !taken.contains(name));
        let (mut template, usual) = self.origin(section, cluster)?;
        let features = hardware::features(section)?;
        template.features.extend(features.clone());
        template.active_features.extend(features);
        let named = section.list("partitions", |list| {
            requests::split(list).map(|name| requests::partition(cluster, name)).collect()
        })?;
        Ok(NewNodes {
            template: Box::new(template),
            names: names.take(count).collect(),
            partitions: named.unwrap_or(usual),
        })
    }

    /// An idle node, and the partitions that such a node is in.
    fn origin(
        &self,
        section: &Section<'_>,
        cluster: &Cluster,
    ) -> Result<(Node, Vec<String>), InputError> {
        let model = section.value("model", |name| {
            let known = self.0.keys().map(String::as_str);
            self.0
                .get(name)
                .ok_or_else(|| format!("there is no model `{name}`{}", suggestion(name, known)))
        })?;
        let having = |wanted: &dyn Fn(&Node) -> bool| {
            let all = cluster.partitions.iter();
            let homes =
                all.filter(|partition| partition.nodes.iter().any(|id| wanted(&cluster.nodes[id])));
            Some(homes.map(|partition| partition.name.clone()).collect_vec())
                .filter(|homes| !homes.is_empty())
        };
        match (model, requests::nodes(section, "like", cluster)?) {
            (Some(Model { node, .. }), None) => {
                let homes = having(&|other| other.gpu_types() == node.gpu_types())
                    .or_else(|| having(&|other| other.gpus.is_empty() == node.gpus.is_empty()))
                    .or_else(|| having(&|_| true));
                Ok((node.clone(), homes.unwrap_or_default()))
            }
            (None, Some(nodes)) => {
                let id = nodes
                    .iter()
                    .exactly_one()
                    .map_err(|_| section.error("like", "name one node"))?;
                let mut node = cluster.nodes[id].clone();
                node.make_idle();
                let homes = having(&|other| other.name == node.name);
                Ok((node, homes.unwrap_or_default()))
            }
            _ => Err(section.error("", "give either a `model`, or a node that they are `like`")),
        }
    }
}

pub(super) fn node_count(text: &str) -> Result<usize, String> {
    let within = |count: &usize| *count <= limits::NEW_NODES;
    Some(values::count(text)?)
        .filter(within)
        .ok_or_else(|| format!("the limit is {}", limits::NEW_NODES))
}

/// With one gres.conf line for each GPU.
fn node(section: &Section<'_>) -> Result<Node, InputError> {
    let hardware = Hardware::read(section)?;
    let Hardware { sockets, cores_per_socket, threads_per_core, memory, .. } = hardware;
    let cpus = sockets * cores_per_socket * threads_per_core;
    if cpus > values::LARGEST_ID {
        return Err(section.error("", format!("{cpus} CPUs are more than Slurm allows a node")));
    }
    for name in hardware.kinds.iter().filter_map(|(kind, _)| kind.0.as_deref()) {
        requests::name(name).map_err(|cause| section.error("gpus", cause))?;
    }
    let gpu = |(line, (kind, socket)): (usize, (&GpuType, usize))| Gpu {
        shards: 0,
        kind: kind.clone(),
        affinity: [SocketId::new(socket)].into_iter().collect(),
        line,
    };
    Ok(Node {
        name: section.name.clone(),
        sockets,
        cores_per_socket,
        threads_per_core,
        cpus,
        memory,
        specialised_memory: Default::default(),
        specialised_cores: Default::default(),
        restricted: Default::default(),
        gpus: hardware.gpus().enumerate().map(gpu).collect(),
        wiring: Default::default(),
        features: hardware.features.clone(),
        active_features: hardware.features.clone(),
        weight: 1,
        state: "IDLE".into(),
        available: true,
        unlisted_use: false,
        busy_gpus: None,
        unstated: Default::default(),
        outside_topology: false,
        reason: None,
        owner: None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_in_the_folder_is_built_in_and_names_its_source() {
        let files =
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/models")).unwrap().count();
        let models = super::Models::read(&[]).unwrap();
        assert_eq!(models.iter().filter(|model| model.source.is_some()).count(), files);
    }
}
