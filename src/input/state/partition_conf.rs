//! A partition as slurm.conf would define it.

use itertools::Itertools;

use super::entry::Entry;
use super::formats::WRITTEN;
use super::record::Form;

/// The fields that slurm.conf takes as `scontrol` prints them, each with what is printed if it is
/// not set.
const AS_PRINTED: [(&str, &str); 33] = [
    ("Default", "NO"),
    ("State", "UP"),
    ("AllocNodes", "ALL"),
    ("AllowAccounts", "ALL"),
    ("AllowGroups", "ALL"),
    ("AllowQos", "ALL"),
    ("Alternate", ""),
    ("DefaultTime", ""),
    ("DefMemPerCPU", "0"),
    ("DefMemPerNode", "0"),
    ("DenyAccounts", ""),
    ("DenyQos", ""),
    ("ExclusiveTopo", "NO"),
    ("ExclusiveUser", "NO"),
    ("GraceTime", "0"),
    ("Hidden", "NO"),
    ("LLN", "NO"),
    ("MaxCPUsPerNode", ""),
    ("MaxCPUsPerSocket", ""),
    ("MaxMemPerCPU", "0"),
    ("MaxMemPerNode", "0"),
    ("MaxNodes", ""),
    ("MaxTime", ""),
    ("MinNodes", "0"),
    ("OverSubscribe", "NO"),
    ("PowerDownOnIdle", "NO"),
    ("PriorityJobFactor", "1"),
    ("PriorityTier", "1"),
    ("ReqResv", "NO"),
    ("RootOnly", "NO"),
    ("SelectTypeParameters", ""),
    ("Topology", ""),
    ("TRESBillingWeights", ""),
];
/// For these, no limit is a setting too.
const TIMES: [&str; 4] = ["OverTimeLimit", "ResumeTimeout", "SuspendTime", "SuspendTimeout"];

/// `preempt_mode` is the partition's own.
pub(super) fn pairs(
    entry: &Entry<'_>,
    preempt_mode: Option<&str>,
    denies_root_by_default: bool,
) -> Vec<(String, String)> {
    let fields = entry.records[0].fields.iter().filter(|field| field.key == WRITTEN);
    let written = fields.filter_map(|field| field.value.split_once('=')).collect_vec();
    let nodes = nodes(entry);
    let pairs = if entry.form() == Form::Conf && !written.is_empty() {
        written
    } else {
        let usual = if denies_root_by_default { "YES" } else { "NO" };
        let mut pairs = Vec::from_iter(nodes.as_deref().map(|nodes| ("Nodes", nodes)));
        pairs.extend(printed(entry));
        pairs.extend(
            entry
                .text("DisableRootJobs")
                .filter(|own| *own != usual)
                .map(|own| ("DisableRootJobs", own)),
        );
        pairs.extend(preempt_mode.map(|mode| ("PreemptMode", mode)));
        pairs
    };
    let quoted = |value: &str| {
        if value.is_empty() || value.contains(' ') { format!("\"{value}\"") } else { value.into() }
    };
    pairs
        .into_iter()
        .unique_by(|(key, _)| *key)
        .map(|(key, value)| (key.to_owned(), quoted(value)))
        .collect()
}

/// The sets are kept, since they also take in the nodes that are added later.
fn nodes(entry: &Entry<'_>) -> Option<String> {
    match (entry.text("NodeSets"), entry.text("Nodes")) {
        (Some("ALL"), _) => Some("ALL".into()),
        (sets, nodes) => sets
            .into_iter()
            .chain(nodes)
            .map(str::to_owned)
            .reduce(|sets, nodes| format!("{sets},{nodes}")),
    }
}

fn printed<'r>(entry: &Entry<'r>) -> Vec<(&'r str, &'r str)> {
    // Every release takes the older spellings, so whoever edits the pairs has to know only those.
    let exclusive =
        entry.text("Exclusive").into_iter().flat_map(|list| list.split(',')).filter_map(|to| {
            match to {
                "NODE" => Some(("OverSubscribe", "EXCLUSIVE")),
                "USER" => Some(("ExclusiveUser", "YES")),
                "TOPO" => Some(("ExclusiveTopo", "YES")),
                _ => None,
            }
        });
    let same = AS_PRINTED
        .iter()
        .filter_map(|&(key, unset)| Some((key, entry.text(key).filter(|value| *value != unset)?)));
    let times = TIMES.iter().filter_map(|&key| Some((key, &*entry.find(key)?.value)));
    let per_gpu = entry.text("JobDefaults").into_iter().flat_map(|list| list.split(','));
    let binding =
        entry.text("CpuBind").map(|unit| ("CpuBind", unit.strip_suffix('s').unwrap_or(unit)));
    same.chain(exclusive)
        .chain(times.filter(|(_, time)| !matches!(*time, "NONE" | "GLOBAL")))
        .chain(per_gpu.filter_map(|pair| pair.split_once('=')))
        .chain(entry.text("QoS").map(|qos| ("QOS", qos)))
        .chain(binding)
        .collect()
}
