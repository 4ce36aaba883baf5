//! The keys of a request file, with what an editor shows for each.
#![expect(
    dead_code,
    reason = "declares the keys, which are read one by one so that errors have a line"
)]

use indexmap::IndexMap;
use schemars::JsonSchema;

use crate::input::schema::{List, Scalar};

/// Reservations for scarve to plan.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, title = "scarve request file")]
pub(in crate::input) struct RequestFile {
    /// Marks the reservations that this file manages, so that several files can share a cluster.
    set: Option<Scalar>,
    /// What to minimise, in this order. The default is [stranded-gpus, nodes].
    objective: Option<List<Objective>>,
    /// Each request, under the name that its reservation gets.
    reservations: IndexMap<String, RequestEntry>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(in crate::input) struct RequestEntry {
    /// Who may use it. One of users, accounts and groups is needed.
    users: Option<List<Scalar>>,
    accounts: Option<List<Scalar>>,
    /// Slurm refuses groups together with users.
    groups: Option<List<Scalar>>,
    /// Per node: h200:4, or 4 for any one type.
    gpus: Option<Scalar>,
    /// Cores per node, not threads. Needed unless whole_node.
    #[schemars(range(min = 1))]
    cores: Option<u32>,
    /// A budget per node, such as 800G. A bare number is megabytes.
    memory: Option<Scalar>,
    /// All of each node.
    whole_node: Option<bool>,
    /// Where the cores are, relative to the GPUs. The default is prefer-local.
    affinity: Option<AffinityKey>,
    /// A hostlist. Alone it means every listed node.
    nodes: Option<List<String>>,
    /// This many nodes, from `nodes` if that is given.
    #[schemars(range(min = 1))]
    node_count: Option<u32>,
    /// Only nodes of this partition.
    partition: Option<String>,
    /// Only nodes that have all of these.
    features: Option<List<Scalar>>,
    /// Not these nodes.
    exclude: Option<List<String>>,
    /// No node shared with these requests or reservations.
    apart_from: Option<List<String>>,
    /// now, earliest, now+2days, tomorrow or 2027-01-04T08:00.
    start: Option<Scalar>,
    /// permanent, 36h or 2-00:00:00. A bare number is minutes.
    duration: Option<Scalar>,
    /// A time, in place of duration.
    end: Option<Scalar>,
    recur: Option<Recur>,
    /// Of magnetic, no_hold_jobs_after_end, purge_comp, static_alloc and user_delete.
    flags: Option<List<String>>,
    /// It may be left out.
    optional: Option<bool>,
    /// Among optional requests, higher goes first.
    priority: Option<i32>,
    /// Free text, such as a ticket number, that is kept on the reservation.
    comment: Option<Scalar>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub(in crate::input) enum Objective {
    StrandedGpus,
    Nodes,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
#[schemars(rename = "Affinity")]
enum AffinityKey {
    Local,
    OneSocket,
    Any,
    PreferLocal,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum Recur {
    Hourly,
    Daily,
    Weekday,
    Weekend,
    Weekly,
}
