//! Kinds of server: the built-in ones and the user's, and new nodes made from them or from an
//! existing node.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::keys::new_nodes::{FEATURES, LIKE, MODEL, PARTITIONS};
use super::keys::{model, model_file};
use super::values::nodes;
use crate::cluster::{Cluster, Gpu, GpuType, Id, Node, SocketId};
use crate::input::hardware::{self, Hardware, node_keys};
use crate::input::yaml::{Document, Section};
use crate::input::{InputError, Source, names, suggestion, values};
use crate::request::study::{Model, NewNodes};

/// The name and the text of each of these files in `models/`.
macro_rules! embedded {
    ($($name:literal),*) => {
        [$((
            concat!("models/", $name, ".yaml"),
            include_str!(concat!("../../../models/", $name, ".yaml")),
        )),*]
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

#[derive(Default)]
pub(crate) struct Models {
    /// A later model replaces an earlier one of its name.
    by_name: IndexMap<String, Model>,
    /// A warning for each file that had text around its YAML.
    pub skipped: Vec<String>,
}

impl Models {
    /// The built-in ones, and then those of these files.
    pub fn read(files: &[Source]) -> Result<Self, InputError> {
        let mut models = Self::default();
        for source in BUILT_IN.map(|(name, text)| Source::new(name, text)).iter().chain(files) {
            let document = Document::parse(source, &model_file::KEYS)?;
            models.add(&document.top(model_file::MODELS)?, model_file::MODELS)?;
            models.skipped.extend(document.warning);
        }
        Ok(models)
    }

    /// Adds the models under this key of a file.
    pub(super) fn add(&mut self, top: &Section<'_>, key: &str) -> Result<(), InputError> {
        for section in top.optional_sections(key, &model::KEYS)? {
            let model = Model {
                node: node(&section)?,
                description: section.text(model::DESCRIPTION)?,
                source: section.text(model::SOURCE)?,
            };
            self.by_name.insert(section.name, model);
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Model> {
        self.by_name.values()
    }

    pub(super) fn gpu_types(&self) -> Vec<GpuType> {
        self.iter().flat_map(|model| model.node.gpu_types()).unique().cloned().collect()
    }

    /// The nodes that an addition or an offer describes. Their names begin with the section's own,
    /// and avoid those of the cluster and of the `earlier` new nodes.
    pub(super) fn new_nodes(
        &self,
        section: &Section<'_>,
        count: usize,
        cluster: &Cluster,
        earlier: &[NewNodes],
    ) -> Result<NewNodes, InputError> {
        let mut stem = names::usable(&section.name).map_err(|cause| section.own_error(cause))?;
        // The first node of `h200` is `h200-1`, since `h2001` would read as another number.
        if stem.ends_with(|last: char| last.is_ascii_digit()) {
            stem.push('-');
        }
        let taken: HashSet<&String> = earlier.iter().flat_map(|other| &other.names).collect();
        let free_names = (1..)
            .map(|number| format!("{stem}{number}"))
            .filter(|name| cluster.nodes.find(name).is_none() && !taken.contains(name));
        let (mut template, default_partitions) = self.template(section, cluster)?;
        let features = section.list(FEATURES, hardware::features)?.unwrap_or_default();
        template.features.extend(features.clone());
        template.active_features.extend(features);
        let partitions = section.comma_list(PARTITIONS, |name| names::partition(cluster, name))?;
        Ok(NewNodes {
            template: Box::new(template),
            names: free_names.take(count).collect(),
            partitions: partitions.unwrap_or(default_partitions),
        })
    }

    /// An idle node of the kind that the section names, and the partitions that such a node is in.
    fn template(
        &self,
        section: &Section<'_>,
        cluster: &Cluster,
    ) -> Result<(Node, Vec<String>), InputError> {
        let model = section.value(MODEL, |name| self.find(name))?;
        match (model, nodes(section, LIKE, cluster)?) {
            (Some(Model { node, .. }), None) => {
                let same_type = |other: &Node| other.gpu_types() == node.gpu_types();
                let same_sort = |other: &Node| other.gpus.is_empty() == node.gpus.is_empty();
                let partitions = partitions_with(cluster, same_type)
                    .or_else(|| partitions_with(cluster, same_sort))
                    .or_else(|| partitions_with(cluster, |_| true));
                Ok((node.clone(), partitions.unwrap_or_default()))
            }
            (None, Some(nodes)) => {
                let Ok(id) = nodes.iter().exactly_one() else {
                    return Err(section.error(LIKE, "name one node"));
                };
                let mut node = cluster.nodes[id].clone();
                node.make_idle();
                let partitions = partitions_with(cluster, |other| other.name == node.name);
                Ok((node, partitions.unwrap_or_default()))
            }
            _ => Err(section.own_error("give either a `model`, or a node that they are `like`")),
        }
    }

    fn find(&self, name: &str) -> Result<&Model, String> {
        self.by_name.get(name).ok_or_else(|| {
            let known = self.by_name.keys().map(String::as_str);
            format!("there is no model `{name}`{}", suggestion(name, known))
        })
    }
}

/// The names of the partitions that have such a node, or `None` if there are none.
fn partitions_with(cluster: &Cluster, is_wanted: impl Fn(&Node) -> bool) -> Option<Vec<String>> {
    let mut found = Vec::new();
    for partition in &cluster.partitions {
        if partition.nodes.iter().any(|id| is_wanted(&cluster.nodes[id])) {
            found.push(partition.name.clone());
        }
    }
    (!found.is_empty()).then_some(found)
}

/// An idle node of this model, with one gres.conf line for each GPU.
fn node(section: &Section<'_>) -> Result<Node, InputError> {
    let hardware = Hardware::read(section)?;
    let Hardware { sockets, cores_per_socket, threads_per_core, memory, .. } = hardware;
    let cpus = hardware.cpus();
    if cpus > values::LARGEST_ID {
        return Err(section.own_error(format!("{cpus} CPUs are more than Slurm allows a node")));
    }
    for name in hardware.gpu_counts.iter().filter_map(|(kind, _)| kind.0.as_deref()) {
        names::usable(name).map_err(|cause| section.error(node_keys::GPUS, cause))?;
    }
    let gpu = |(line, (kind, socket)): (usize, (&GpuType, usize))| Gpu {
        shards: 0,
        links: Vec::new(),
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
        gres: Vec::new(),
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
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/models")).unwrap();
        let files =
            files.filter(|file| file.as_ref().unwrap().file_name() != "gpu-memory.csv").count();
        let models = super::Models::read(&[]).unwrap();
        assert_eq!(models.iter().filter(|model| model.source.is_some()).count(), files);
    }
}
