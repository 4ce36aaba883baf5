//! How many of a node's shards, or of its units of MPS, are parts of each of its GPUs. A node has
//! one or the other.

use itertools::Itertools;

use super::entry::Entry;
use super::gres;
use super::gres_conf::{GpuLine, ShardLine};
use super::wiring::AffinitySources;
use crate::cluster::{Id, Node, hostlist};
use crate::input::InputError;

/// The node's own report is believed first, then gres.conf, and otherwise Slurm has spread them
/// evenly.
pub(super) fn add(
    node: &mut Node,
    entry: &Entry<'_>,
    affinity_sources: &AffinitySources<'_, '_>,
) -> Result<(), InputError> {
    let Some(list) = entry.get("Gres").filter(|_| !node.gpus.is_empty()) else { return Ok(()) };
    node.wiring.has_mps = gres::named("mps", &list.value).any(|mps| mps.amount() != Ok(0));
    let mut spread = vec![0; node.gpus.len()];
    let name = if node.wiring.has_mps { "mps" } else { "shard" };
    for shards in gres::named(name, &list.value) {
        let mut left = shards.amount().map_err(|cause| list.error(cause))?;
        let among = Some(node.gpus_of(&shards.kind))
            .filter(|gpus| !gpus.is_empty())
            .unwrap_or_else(|| node.all_gpus());
        for (gpu, sharers) in among.iter().zip((1..=among.len()).rev()) {
            spread[gpu.index()] += left / sharers;
            left -= left / sharers;
        }
    }
    let total: usize = spread.iter().sum();
    if total == 0 {
        return Ok(());
    }
    let fits = |counts: &Vec<usize>| {
        counts.len() == node.gpus.len()
            && counts.iter().try_fold(total, |left, count| left.checked_sub(*count)) == Some(0)
    };
    let reported = gres::named(name, entry.text("GresUsed").unwrap_or_default())
        .map(|used| used.shards_by_gpu());
    let reported = reported.collect::<Option<Vec<_>>>().map(|types| types.concat()).filter(fits);
    let listed = || {
        affinity_sources
            .shard_lines(node)
            .and_then(|(gpus, shards)| by_file(node, gpus, &shards))
            .filter(fits)
    };
    let counts = reported.or_else(listed).unwrap_or(spread);
    node.gpus.iter_mut().zip(counts).for_each(|(gpu, count)| gpu.shards = count);
    Ok(())
}

fn by_file(node: &Node, mut gpus: Vec<&GpuLine<'_>>, shards: &[&ShardLine]) -> Option<Vec<usize>> {
    gpus.sort_by_key(|line| node.gpus.iter().position(|gpu| gpu.kind == line.kind));
    let is_listed = gpus.iter().map(|line| line.count).sum::<usize>() == node.gpus.len();
    let files = |list: &str| hostlist::expand(list).unwrap_or_default();
    let devices =
        gpus.iter().filter(|_| is_listed).flat_map(|line| files(&line.files)).collect_vec();
    let mut counts = vec![0; node.gpus.len()];
    for (file, count) in
        shards.iter().flat_map(|line| files(&line.files).into_iter().map(|file| (file, line.count)))
    {
        // With `AutoDetect`, gres.conf need not list the GPUs, and only the number in /dev/nvidia3
        // is left.
        let numbered = || file.rsplit(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok();
        *counts.get_mut(devices.iter().position(|device| *device == file).or_else(numbered)?)? =
            count;
    }
    Some(counts)
}
