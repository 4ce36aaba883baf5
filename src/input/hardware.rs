//! One kind of node in YAML, as cluster descriptions and models give it.

use itertools::Itertools;

use super::yaml::{Form, Section, declare_keys, optional, required};
use super::{InputError, limits, values};
use crate::cluster::{GpuType, Megabytes};
use node_keys::{
    CORES_PER_SOCKET, FEATURES, GPUS, GPUS_PER_SOCKET, MEMORY, SOCKETS, THREADS_PER_CORE,
};

declare_keys! {
    pub(super) mod node_keys as "NodeEntry" {
        SOCKETS = required("sockets", Form::AtLeast(1));
        CORES_PER_SOCKET = required("cores_per_socket", Form::AtLeast(1));
        /// 1 unless given.
        THREADS_PER_CORE = optional("threads_per_core", Form::AtLeast(1));
        MEMORY = required("memory", Form::Amount);
        /// A type and count such as h200:8, a bare count, or a list of several types.
        GPUS = optional("gpus", Form::List(&Form::Amount));
        /// How many GPUs each socket has, in order. Unless given, each type is spread evenly.
        GPUS_PER_SOCKET = optional("gpus_per_socket", Form::List(&Form::AtLeast(0)));
        FEATURES = optional("features", Form::TEXTS);
    }
}

pub(super) struct Hardware {
    pub sockets: usize,
    pub cores_per_socket: usize,
    pub threads_per_core: usize,
    pub memory: Megabytes,
    pub features: Vec<String>,
    /// Each type of GPU with its count.
    pub gpu_counts: Vec<(GpuType, usize)>,
    /// The socket of each GPU, in order.
    sockets_of_gpus: Vec<usize>,
}

impl Hardware {
    pub fn read(section: &Section<'_>) -> Result<Self, InputError> {
        let sockets = section.required(SOCKETS, values::hardware_count)?;
        let cores_per_socket = section.required(CORES_PER_SOCKET, values::hardware_count)?;
        let threads_per_core =
            section.value(THREADS_PER_CORE, values::hardware_count)?.unwrap_or(1);
        let memory = section.required(MEMORY, values::memory)?;
        let features = section.list(FEATURES, features)?.unwrap_or_default();
        let gpu_counts = section.comma_list(GPUS, values::gpus)?.unwrap_or_default();
        let types_differ = gpu_counts.iter().map(|(kind, _)| kind).all_unique();
        if !types_differ || total(&gpu_counts) > limits::GPUS_PER_NODE {
            let cause = format!("list each type once, and at most {} GPUs", limits::GPUS_PER_NODE);
            return Err(section.error(GPUS, cause));
        }
        let sockets_of_gpus = sockets_of_gpus(section, &gpu_counts, sockets)?;
        Ok(Self {
            sockets,
            cores_per_socket,
            threads_per_core,
            memory,
            features,
            gpu_counts,
            sockets_of_gpus,
        })
    }

    pub fn cpus(&self) -> usize {
        self.sockets * self.cores_per_socket * self.threads_per_core
    }

    /// The type and the socket of each GPU, in order.
    pub fn gpus(&self) -> impl Iterator<Item = (&GpuType, usize)> {
        let types =
            self.gpu_counts.iter().flat_map(|(kind, count)| std::iter::repeat_n(kind, *count));
        types.zip(self.sockets_of_gpus.iter().copied())
    }
}

/// The features in one value of a list.
pub(super) fn features(value: &str) -> Result<Vec<String>, String> {
    Ok(value.replace(' ', "").split_terminator(',').map(str::to_owned).collect())
}

fn total(gpu_counts: &[(GpuType, usize)]) -> usize {
    gpu_counts.iter().map(|(_, count)| count).sum()
}

fn sockets_of_gpus(
    section: &Section<'_>,
    gpu_counts: &[(GpuType, usize)],
    sockets: usize,
) -> Result<Vec<usize>, InputError> {
    let Some(per_socket) = section.comma_list(GPUS_PER_SOCKET, values::count)? else {
        return spread_evenly(gpu_counts, sockets).map_err(|cause| section.error(GPUS, cause));
    };
    let total = total(gpu_counts);
    if per_socket.len() != sockets || per_socket.iter().sum::<usize>() != total {
        let cause = format!(
            "expected {sockets} counts, one for each socket, that add up to the {total} of `gpus`"
        );
        return Err(section.error(GPUS_PER_SOCKET, cause));
    }
    let counts = per_socket.into_iter().enumerate();
    Ok(counts.flat_map(|(socket, count)| std::iter::repeat_n(socket, count)).collect())
}

fn spread_evenly(gpu_counts: &[(GpuType, usize)], sockets: usize) -> Result<Vec<usize>, String> {
    let mut sockets_of_gpus = Vec::new();
    for &(_, count) in gpu_counts {
        if count % sockets != 0 {
            return Err(format!(
                "they cannot be spread evenly over {sockets} sockets; add `gpus_per_socket`"
            ));
        }
        sockets_of_gpus.extend((0..count).map(|position| position * sockets / count));
    }
    Ok(sockets_of_gpus)
}
