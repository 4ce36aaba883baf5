//! The keys of study and model files, with what an editor shows for each.
#![expect(
    dead_code,
    reason = "declares the keys, which are read one by one so that errors have a line"
)]

use indexmap::IndexMap;
use schemars::JsonSchema;

use crate::input::hardware::NodeEntry;
use crate::input::requests::{ObjectiveWord, RequestEntry};
use crate::input::schema::{List, Scalar};

/// Questions about one set of requests on changed clusters.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, title = "scarve study")]
pub(in crate::input) struct StudyFile {
    /// The heading of the report.
    title: Option<String>,
    /// The path of a request file, from this file's folder.
    requests: Option<String>,
    /// The requests themselves, in place of `requests`.
    reservations: Option<IndexMap<String, RequestEntry>>,
    /// As in a request file.
    objective: Option<List<ObjectiveWord>>,
    /// Each is compared with the cluster as it is, which is called baseline.
    scenarios: Option<IndexMap<String, ScenarioEntry>>,
    /// Finds the cheapest or fewest new nodes with which the requests fit.
    buy: Option<BuyEntry>,
    /// Tries the loss of each node, and of each group.
    resilience: Option<ResilienceEntry>,
    /// How many more copies of the requests to look for in each scenario. The default is 10, and 0
    /// looks for none.
    headroom: Option<u16>,
    /// Kinds of server besides those of `scarve models`.
    models: Option<IndexMap<String, ModelEntry>>,
    /// The paths of files with a `models` key.
    model_files: Option<List<String>>,
}

/// Kinds of server for studies to add or buy.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, title = "scarve model file")]
pub(in crate::input) struct ModelFile {
    models: IndexMap<String, ModelEntry>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct ModelEntry {
    #[schemars(flatten)]
    hardware: NodeEntry,
    description: Option<String>,
    /// Where the figures come from.
    source: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct ScenarioEntry {
    /// Each kind of new node, under the start of their names.
    add_nodes: Option<IndexMap<String, AdditionEntry>>,
    /// A hostlist. Their jobs end, and their reservations have to find room elsewhere.
    remove_nodes: Option<List<String>>,
    /// A hostlist. They take no new reservation.
    drain_nodes: Option<List<String>>,
    /// A hostlist of nodes that are drained or down.
    resume_nodes: Option<List<String>>,
    /// Job ids, or all.
    end_jobs: Option<List<Scalar>>,
    extend_jobs: Option<ExtensionEntry>,
    /// Made before the requests are planned, with the keys of a request.
    add_reservations: Option<IndexMap<String, RequestEntry>>,
    /// Each window under its name.
    add_maintenance: Option<IndexMap<String, MaintenanceEntry>>,
    /// Names of existing reservations.
    drop_reservations: Option<List<String>>,
    /// Plans as of this time, such as now+3days or 2027-01-04T08:00.
    date: Option<Scalar>,
    settings: Option<SettingsEntry>,
    /// Keys that replace those of the request of that name, or a new request. A key set to null is
    /// removed.
    requests: Option<IndexMap<String, RequestEntry>>,
    /// Names of requests.
    drop_requests: Option<List<String>>,
    /// One or two keys of this scenario, such as requests.gateway.cores, each with values or a
    /// range: 8..64 step 8.
    #[schemars(extend("minProperties" = 1, "maxProperties" = 2))]
    sweep: Option<IndexMap<String, List<Swept>>>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum Swept {
    Number(f64),
    Truth(bool),
    Text(String),
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct OriginEntry {
    /// One of `scarve models`, or of this study's.
    model: Option<String>,
    /// An existing node to copy, in place of `model`.
    like: Option<String>,
    /// The default is those of the copied node, or for a model those with the same type of GPU, or
    /// with any.
    partitions: Option<List<String>>,
    /// Besides those of the model or the copied node.
    features: Option<List<String>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct AdditionEntry {
    #[schemars(flatten)]
    origin: OriginEntry,
    /// 1 unless given.
    count: Option<u16>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct ExtensionEntry {
    /// Job ids, or all, which is the default.
    jobs: Option<List<Scalar>>,
    /// A duration such as 36h.
    by: Option<Scalar>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct MaintenanceEntry {
    /// A hostlist. Every node unless given.
    nodes: Option<List<String>>,
    start: Option<Scalar>,
    duration: Option<Scalar>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct SettingsEntry {
    /// 0 turns it off.
    #[schemars(rename = "RestrictedCoresPerGPU")]
    restricted_cores_per_gpu: Option<u16>,
    /// 0 turns it off.
    #[schemars(rename = "CoreSpecCount")]
    core_spec_count: Option<u16>,
    /// A size, or 0 to unset it.
    #[schemars(rename = "DefMemPerCPU")]
    def_mem_per_cpu: Option<Scalar>,
    /// 0 unsets it.
    #[schemars(rename = "DefCpuPerGPU")]
    def_cpu_per_gpu: Option<u16>,
    /// The Slurm release, such as 26.05.5.
    release: Option<Swept>,
    /// Confines RestrictedCoresPerGPU and CoreSpecCount to this hostlist.
    nodes: Option<List<String>>,
    /// Confines DefMemPerCPU and DefCpuPerGPU to this partition.
    partition: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct BuyEntry {
    /// Each kind of node that could be bought, under the start of their names.
    offers: IndexMap<String, OfferEntry>,
    /// The default is cost if the offers have prices.
    minimise: Option<Thrift>,
    /// The scenario to buy for. The default is baseline.
    scenario: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum Thrift {
    Cost,
    Nodes,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct OfferEntry {
    #[schemars(flatten)]
    origin: OriginEntry,
    /// Of one node, in any one currency.
    #[schemars(range(min = 0))]
    price: Option<f64>,
    /// No more than this many can be had.
    most: Option<u16>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct ResilienceEntry {
    /// The nodes to lose one at a time: all, which is the default, none, or a hostlist.
    nodes: Option<List<String>>,
    /// Hostlists that are each lost as a whole, under a name such as rack1.
    groups: Option<IndexMap<String, List<String>>>,
    /// Each node feature that starts with this is a group too.
    feature_prefix: Option<String>,
    /// The scenario to test. The default is baseline.
    scenario: Option<String>,
}
