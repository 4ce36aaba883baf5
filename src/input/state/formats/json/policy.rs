//! Partitions, reservations and the configuration in JSON.

use itertools::Itertools;
use serde_json::Value;

use super::super::keys;
use super::values::{NO_VAL, copy, first_of, minutes};
use crate::input::state::record::{Form, Kind, Place, Record};

/// Slurm marks a size as being per CPU, and a number of jobs per core as forced, with the highest
/// bit.
const PER_CPU: u64 = 1 << 63;
const FORCED: u64 = 1 << 15;
/// Any other size is one of Slurm's values for "not set" or "no limit".
const REAL_MEGABYTES: std::ops::Range<u64> = 1..1 << 40;

pub(super) fn partition<'a>(item: &Value, place: Place<'a>) -> Record<'a> {
    let mut partition = Record::new(
        Form::Json,
        Kind::Partition,
        first_of(item, &["name"]).unwrap_or_default(),
        place,
    );
    let same = [
        ("Nodes", "nodes/configured nodes"),
        ("State", "partition/state state"),
        ("MinNodes", "minimums/nodes"),
        ("Exclusive", "partition/exclusive"),
        ("AllocNodes", "nodes/allowed_allocation allowed_allocation_nodes"),
        ("AllowQos", "qos/allowed allowed_qos"),
        ("Alternate", "alternate alternative"),
        ("DenyAccounts", "accounts/deny denied_accounts"),
        ("DenyQos", "qos/deny denied_qos"),
        ("GraceTime", "grace_time preemption_grace_time"),
        ("NodeSets", "node_sets"),
        ("PriorityJobFactor", "priority/job_factor priority_job_factor"),
        ("PriorityTier", "priority/tier priority_tier"),
        ("QoS", "qos/assigned qos"),
        ("Topology", "topology"),
        ("TRESBillingWeights", "tres/billing_weights billing_weights"),
    ];
    copy(&mut partition, item, &same);
    let over_time = first_of(item, &["maximums/over_time_limit", "over_time_limit"]);
    partition.add_some("OverTimeLimit", over_time.and_then(over_time_limit));
    partition.add_some(
        "PreemptMode",
        first_of(item, &["preempt_mode", "preemption_mode"]).and_then(preempt_mode),
    );
    let limits: [(_, &[&str]); 3] = [
        ("MaxCPUsPerNode", &["maximums/cpus_per_node", "maximum_cpus_per_node"]),
        ("MaxCPUsPerSocket", &["maximums/cpus_per_socket"]),
        ("MaxNodes", &["maximums/nodes", "maximum_nodes_per_job"]),
    ];
    for (key, paths) in limits {
        partition.add_some(
            key,
            first_of(item, paths)
                .filter(|limit| limit.parse::<u32>().is_ok_and(|limit| limit < NO_VAL)),
        );
    }
    partition.add_some("MaxTime", minutes(item, &["maximums/time", "max_time_limit"]));
    partition.add_some("DefaultTime", minutes(item, &["defaults/time", "default_time_limit"]));
    for (key, paths) in [
        ("AllowGroups", ["groups/allowed", "allowed_groups"]),
        ("AllowAccounts", ["accounts/allowed", "allowed_accounts"]),
    ] {
        let denies = key == "AllowAccounts"
            && first_of(item, &["accounts/deny", "denied_accounts"])
                .is_some_and(|list| !list.is_empty());
        partition.add_some(
            key,
            first_of(item, &paths)
                .map(|list| if list.is_empty() && !denies { "ALL".into() } else { list }),
        );
    }
    add_flags(&mut partition, item);
    // Slurm leaves this empty even where it is set.
    partition
        .add_some("JobDefaults", first_of(item, &["defaults/job"]).filter(|list| !list.is_empty()));
    let unit =
        first_of(item, &["select_type"]).filter(|unit| !matches!(unit.as_str(), "" | "NONE"));
    partition.add_some(
        "SelectTypeParameters",
        unit.map(|units| {
            units.split(',').map(|unit| format!("CR_{}", unit.trim_start_matches("CR_"))).join(",")
        }),
    );
    partition.add_some(
        "OverSubscribe",
        first_of(item, &["partition/oversubscribe"]).or_else(|| oversubscribe(item)),
    );
    add_memory(&mut partition, item, ["DefMemPerCPU", "DefMemPerNode"], "defaults", "default");
    add_memory(&mut partition, item, ["MaxMemPerCPU", "MaxMemPerNode"], "maximums", "maximum");
    partition
}

/// v0.0.39 to v0.0.44 leave the flags out, and then none of these is known.
fn add_flags(partition: &mut Record<'_>, item: &Value) {
    const SPELLINGS: [(&str, &[&str]); 7] = [
        ("Default", &["DEFAULT"]),
        ("LLN", &["LLN", "LEAST_LOADED_NODES"]),
        ("ReqResv", &["REQ_RESV", "RESERVATION_REQUIRED"]),
        ("Hidden", &["HIDDEN"]),
        ("RootOnly", &["ROOT_ONLY"]),
        ("DisableRootJobs", &["NO_ROOT"]),
        ("ExclusiveUser", &["EXCLUSIVE_USER", "USER_EXCLUSIVE"]),
    ];
    let Some(flags) = first_of(item, &["flags"]) else { return };
    let flags = flags.to_ascii_uppercase();
    for (key, spellings) in SPELLINGS {
        let is_set = flags.split(',').any(|flag| spellings.contains(&flag));
        partition.add(key, if is_set { "YES" } else { "NO" });
    }
}

/// Minutes in 16 bits, of which the two highest values stand for unset and unlimited.
fn over_time_limit(minutes: String) -> Option<String> {
    match minutes.as_str() {
        "65534" => None,
        "65535" | "-1" => Some("UNLIMITED".into()),
        _ => Some(minutes),
    }
}

/// A partition without a mode of its own has `CLUSTER_GLOBAL`, or every bit of Slurm's value for
/// unset.
fn preempt_mode(list: String) -> Option<String> {
    let modes = list.to_ascii_uppercase().replace("DISABLED", "OFF");
    (modes != "CLUSTER_GLOBAL" && !(modes.contains("CANCEL") && modes.contains("REQUEUE")))
        .then_some(modes)
}

fn oversubscribe(item: &Value) -> Option<String> {
    Some(match item["maximums"]["shares"].as_u64()? {
        0 => "EXCLUSIVE".into(),
        1 => "NO".into(),
        jobs if jobs & FORCED != 0 => format!("FORCE:{}", jobs & !FORCED),
        jobs => format!("YES:{jobs}"),
    })
}

fn add_memory(
    partition: &mut Record<'_>,
    item: &Value,
    [per_cpu, per_node]: [&'static str; 2],
    group: &str,
    prefix: &str,
) {
    // Some releases print the highest bit as a sign.
    let bits = |size: String| size.parse::<i128>().ok().map(|size| size as u64);
    let size = |per: &str| {
        let nested = format!("{group}/partition_memory_per_{per}");
        let flat = format!("{prefix}_memory_per_{per}");
        first_of(item, &[&nested, &flat]).and_then(bits)
    };
    let of_cpu = size("cpu").map(|size| size | PER_CPU).filter(|&size| size != PER_CPU);
    let packed = first_of(&item[group], &["memory_per_cpu"]).and_then(bits);
    let size = of_cpu.or(size("node")).or(packed);
    match size.filter(|size| REAL_MEGABYTES.contains(&(size & !PER_CPU))) {
        Some(size) if size & PER_CPU != 0 => partition.add(per_cpu, (size & !PER_CPU).to_string()),
        size => partition.add_some(per_node, size.map(|size| size.to_string())),
    }
}

pub(super) fn reservation<'a>(item: &Value, place: Place<'a>) -> Record<'a> {
    let mut reservation = Record::new(
        Form::Json,
        Kind::Reservation,
        first_of(item, &["name"]).unwrap_or_default(),
        place,
    );
    let same = [
        ("StartTime", "start_time"),
        ("EndTime", "end_time"),
        ("Nodes", "node_list"),
        ("CoreCnt", "core_count"),
        ("TRES", "tres"),
        ("Users", "users"),
        ("Accounts", "accounts"),
        ("Groups", "groups"),
        ("PartitionName", "partition"),
        ("Comment", "comment"),
        ("Features", "features"),
        ("Licenses", "licenses"),
        ("BurstBuffer", "burst_buffer"),
        ("QOS", "qos"),
        ("AllowedPartitions", "allowed_partitions"),
    ];
    copy(&mut reservation, item, &same);
    let length = |paths: &[&str]| {
        let seconds = first_of(item, paths)?
            .parse::<u32>()
            .ok()
            .filter(|seconds| (1..NO_VAL).contains(seconds))?;
        Some(format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60))
    };
    reservation.add_some("MaxStartDelay", length(&["max_start_delay"]));
    let purge = length(&["purge_completed/time"])
        .map_or("PURGE_COMP".into(), |time| format!("PURGE_COMP={time}"));
    reservation.add_some(
        "Flags",
        first_of(item, &["flags"]).map(|flags| flags.replace("PURGE_COMP", &purge)),
    );
    for held in item["core_specializations"].as_array().into_iter().flatten() {
        copy(&mut reservation, held, &[("NodeName", "node"), ("CoreIDs", "core")]);
    }
    reservation
}

/// Every response names the release, and `scontrol --json show config` has the settings too.
pub(super) fn config<'a>(meta: &Value, settings: &Value, place: Place<'a>) -> Record<'a> {
    let mut config = Record::new(Form::Json, Kind::Config, "the configuration", place);
    copy(
        &mut config,
        meta,
        &[("SLURM_VERSION", "slurm/release Slurm/release"), ("ClusterName", "slurm/cluster")],
    );
    for key in keys::CONFIG.split_whitespace() {
        let value = first_of(settings, &[key]);
        config.add_some(
            key,
            value.map(|value| if value == "DISABLED" { "OFF".into() } else { value }),
        );
    }
    config.fields.retain(|field| {
        !field.value.is_empty() || !matches!(field.key, "ClusterName" | "SLURM_VERSION")
    });
    config
}
