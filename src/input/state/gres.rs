//! Lists of generic resources, such as `gpu:h200:4(S:0-1),shard:16` or `gpu:h200:2(IDX:0,3)`.

use itertools::Itertools;

use crate::cluster::{GpuSet, GpuType, Gres, Id, IdSet, Node, NodeGres};
use crate::input::{limits, values};

pub(super) struct Resource<'a> {
    pub name: &'a str,
    pub kind: GpuType,
    count: &'a str,
    /// What stands in parentheses.
    detail: &'a str,
    is_consumed: bool,
}

impl Resource<'_> {
    pub fn count(&self) -> Result<usize, String> {
        let count = values::count(self.detail.strip_prefix("CNT:").unwrap_or(self.count))?;
        let too_many = || {
            format!("{count} GPUs on one node is more than the limit of {}", limits::GPUS_PER_NODE)
        };
        Some(count).filter(|&count| count <= limits::GPUS_PER_NODE).ok_or_else(too_many)
    }

    /// The number of shards, which has no limit like that of GPUs.
    pub fn amount(&self) -> Result<usize, String> {
        amount(self.count)
    }

    /// How many shards each GPU has, from the fractions of newer releases, such as `(2/4,0/4)`.
    pub fn shards_by_gpu(&self) -> Option<Vec<usize>> {
        self.detail.split(',').map(|fraction| fraction.split_once('/')?.1.parse().ok()).collect()
    }

    /// The ids after `label`, which is `S:` or `IDX:`.
    pub fn ids<T: Id>(&self, label: &str) -> Result<IdSet<T>, String> {
        values::ids(self.detail.strip_prefix(label).unwrap_or_default())
    }

    /// The GPUs of which it holds a part. Newer releases print `(2/4,0/4)`, with a fraction for
    /// each GPU of the node or of the entry's type.
    fn shared_gpus(&self, node: &Node) -> Result<GpuSet, String> {
        if self.detail.starts_with("IDX:") || self.detail.is_empty() {
            return self.ids("IDX:");
        }
        let used =
            self.detail.split(',').map(|fraction| !fraction.starts_with(['0', '-'])).collect_vec();
        let among =
            if used.len() == node.gpus.len() { node.all_gpus() } else { node.gpus_of(&self.kind) };
        let fits = among.len() == used.len();
        Ok(among.iter().zip(used).filter(|(_, used)| fits && *used).map(|(gpu, _)| gpu).collect())
    }
}

fn entries(list: &str) -> impl Iterator<Item = Resource<'_>> {
    let mut inside = false;
    let items = list.split(move |character| {
        inside = (inside || character == '(') && character != ')';
        character == ',' && !inside
    });
    items.filter(|item| !item.is_empty()).map(|item| {
        // `gpu:(null):2` has parentheses of its own, which are no detail.
        let opening = item.rfind('(').filter(|&at| item.ends_with(')') && &item[at..] != "(null)");
        let (head, detail) =
            opening.map_or((item, ""), |at| (&item[..at], &item[at + 1..item.len() - 1]));
        let mut words: Vec<&str> =
            head.split(':').filter(|word| !matches!(*word, "no_consume" | "(null)")).collect();
        // A third word can only be the count, so a damaged one is reported and not taken for a
        // type.
        let is_third = words.len() > 2;
        let is_count = |word: &mut &str| {
            is_third
                || word.is_empty()
                || word.contains(['(', ')'])
                || word.parse::<i64>().is_ok()
                || Gres::parse_count(word).is_some()
        };
        let count = if words.len() > 1 { words.pop_if(is_count) } else { None };
        let kind = GpuType(words.get(1).map(|kind| (*kind).to_owned()));
        Resource {
            name: words.first().unwrap_or(&""),
            kind,
            count: count.unwrap_or("1"),
            detail,
            is_consumed: !head.contains(":no_consume"),
        }
    })
}

pub(super) fn gpus(list: &str) -> impl Iterator<Item = Resource<'_>> {
    named("gpu", list)
}

pub(super) fn named<'t>(name: &'static str, list: &'t str) -> impl Iterator<Item = Resource<'t>> {
    entries(list).filter(move |entry| entry.name.eq_ignore_ascii_case(name))
}

/// A node's generic resources other than GPUs, from its `Gres=` and `GresUsed=`. One whose count
/// cannot be read is left out, since no plan depends on it.
pub(super) fn others(list: &str, used: &str) -> Vec<NodeGres> {
    let read = |entry: &Resource<'_>| {
        let count = Gres::parse_count(entry.count)?;
        Some(Gres { name: entry.name.to_owned(), kind: entry.kind.0.clone(), count })
    };
    let others = entries(list).filter(|entry| !entry.name.eq_ignore_ascii_case("gpu"));
    let with_use = others.filter_map(|entry| {
        let total = read(&entry)?;
        let used =
            entries(used).filter_map(|entry| read(&entry)).filter(|used| used.serves(&total));
        let used = used.fold(0, |sum: u64, used| sum.saturating_add(used.count));
        Some(NodeGres { total, used, is_consumed: entry.is_consumed })
    });
    with_use.collect()
}

/// A count, which Slurm prints as `2K` where that is exact.
pub(super) fn amount(text: &str) -> Result<usize, String> {
    let (digits, factor) = match text.strip_suffix(['K', 'k']) {
        Some(digits) => (digits, 1 << 10),
        None => text.strip_suffix(['M', 'm']).map_or((text, 1), |digits| (digits, 1 << 20)),
    };
    Ok(values::count(digits)? * factor)
}

/// slurm.conf may leave out the types that slurmd then finds.
pub(super) fn same_gpus(one: &str, other: &str) -> bool {
    let counts = |list| {
        gpus(list)
            .map(|entry| (entry.kind.clone(), entry.count().unwrap_or(0)))
            .filter(|(_, count)| *count > 0)
            .into_grouping_map()
            .sum()
    };
    let one = counts(one);
    let other = counts(other);
    let is_untyped = one.keys().chain(other.keys()).any(|kind| !kind.is_named());
    one == other || (is_untyped && one.values().sum::<usize>() == other.values().sum::<usize>())
}

/// What `GresUsed=` or a job's `GRES=` says is in use. A GPU that shards or MPS occupy is not free,
/// so it counts.
#[derive(Default)]
pub(super) struct Use {
    pub gpus: GpuSet,
    /// Those of `gpus` that only shards or MPS occupy.
    pub shared: GpuSet,
    /// GPUs without `File=` have no index.
    pub unnumbered: Vec<(GpuType, usize)>,
    /// Shards or MPS are in use on GPUs that are not named.
    pub unplaced_shares: bool,
}

impl Use {
    pub fn on(node: &Node, list: &str) -> Result<Self, String> {
        let mut used = Self::default();
        for entry in entries(list).filter(|entry| entry.count != "0") {
            let listed = match entry.name {
                "gpu" => entry.ids("IDX:")?,
                "shard" | "mps" => entry.shared_gpus(node)?,
                _ => continue,
            };
            if !listed.is_subset(&node.all_gpus()) && !node.unstated.gpus {
                return Err(format!(
                    "{} has {} GPUs, so IDX:{listed} cannot be right",
                    node.name,
                    node.gpus.len()
                ));
            } else if !listed.is_empty() {
                used.gpus.add(&listed.within(&node.all_gpus()));
                if entry.name != "gpu" {
                    used.shared.add(&listed.within(&node.all_gpus()));
                }
            } else if entry.name == "gpu" {
                used.unnumbered.push((entry.kind.clone(), entry.count()?));
            } else {
                used.unplaced_shares = true;
            }
        }
        Ok(used)
    }

    pub fn count(&self) -> usize {
        self.gpus.len() + self.unnumbered.iter().map(|(_, count)| count).sum::<usize>()
    }
}

/// A count in a list of trackable resources, such as `cpu=4,mem=8G,gres/gpu=2`.
pub(super) fn tres<'t>(list: &'t str, name: &str) -> Option<&'t str> {
    list.split(',')
        .filter_map(|pair| pair.split_once('='))
        .find(|(key, _)| *key == name)
        .map(|(_, value)| value)
}
