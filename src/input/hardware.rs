//! One kind of node in YAML, as cluster files and models describe it.

use itertools::Itertools;
use schemars::JsonSchema;

use super::schema::{List, Scalar};
use super::yaml::Section;
use super::{InputError, limits, values};
use crate::cluster::{GpuType, Megabytes};

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "declares the keys")]
pub(super) struct NodeEntry {
    #[schemars(range(min = 1))]
    sockets: u16,
    #[schemars(range(min = 1))]
    cores_per_socket: u16,
    /// 1 unless given.
    #[schemars(range(min = 1))]
    threads_per_core: Option<u16>,
    memory: Scalar,
    /// A type and count such as h200:8, a bare count, or a list of several types.
    gpus: Option<List<Scalar>>,
    /// How many GPUs each socket has, in order. Unless given, each type is spread evenly.
    gpus_per_socket: Option<List<u16>>,
    features: Option<List<String>>,
}

pub(super) struct Hardware {
    pub sockets: usize,
    pub cores_per_socket: usize,
    pub threads_per_core: usize,
    pub memory: Megabytes,
    pub features: Vec<String>,
    /// Each type of GPU with its count.
    pub kinds: Vec<(GpuType, usize)>,
    sockets_of_gpus: Vec<usize>,
}

impl Hardware {
    pub fn read(section: &Section<'_>) -> Result<Self, InputError> {
        let sockets = section.required("sockets", values::hardware_count)?;
        let cores_per_socket = section.required("cores_per_socket", values::hardware_count)?;
        let threads_per_core =
            section.value("threads_per_core", values::hardware_count)?.unwrap_or(1);
        let memory = section.required("memory", values::memory)?;
        let features = features(section)?;
        let kinds = section
            .list("gpus", |list| list.split(',').map(values::gpus).collect())?
            .unwrap_or_default();
        if !kinds.iter().map(|(kind, _)| kind).all_unique()
            || kinds.iter().map(|(_, count)| count).sum::<usize>() > limits::GPUS_PER_NODE
        {
            let cause = format!("list each type once, and at most {} GPUs", limits::GPUS_PER_NODE);
            return Err(section.error("gpus", cause));
        }
        let sockets_of_gpus = sockets_of_gpus(section, &kinds, sockets)?;
        Ok(Self {
            sockets,
            cores_per_socket,
            threads_per_core,
            memory,
            features,
            kinds,
            sockets_of_gpus,
        })
    }

    /// The type and the socket of each GPU, in order.
    pub fn gpus(&self) -> impl Iterator<Item = (&GpuType, usize)> {
        let types = self.kinds.iter().flat_map(|(kind, count)| std::iter::repeat_n(kind, *count));
        types.zip(self.sockets_of_gpus.iter().copied())
    }
}

pub(super) fn features(section: &Section<'_>) -> Result<Vec<String>, InputError> {
    let words =
        |list: &str| Ok(list.replace(' ', "").split_terminator(',').map(str::to_owned).collect());
    Ok(section.list("features", words)?.unwrap_or_default())
}

fn sockets_of_gpus(
    section: &Section<'_>,
    kinds: &[(GpuType, usize)],
    sockets: usize,
) -> Result<Vec<usize>, InputError> {
    let total: usize = kinds.iter().map(|(_, count)| count).sum();
    match section.list("gpus_per_socket", |list| {
        list.split(',').map(|count| values::count(count.trim())).collect()
    })? {
        Some(each) if each.len() != sockets || each.iter().sum::<usize>() != total => Err(section
            .error(
                "gpus_per_socket",
                format!(
                    "expected {sockets} counts, one for each socket, that add up to the {total} \
                     of `gpus`"
                ),
            )),
        Some(each) => Ok(each
            .into_iter()
            .enumerate()
            .flat_map(|(socket, count)| std::iter::repeat_n(socket, count))
            .collect()),
        None if kinds.iter().any(|(_, count)| count % sockets != 0) => Err(section.error(
            "gpus",
            format!("they cannot be spread evenly over {sockets} sockets; add `gpus_per_socket`"),
        )),
        None => Ok(kinds
            .iter()
            .flat_map(|&(_, count)| (0..count).map(move |position| position * sockets / count))
            .collect()),
    }
}
