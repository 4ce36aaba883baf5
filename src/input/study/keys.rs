//! The keys of study and model files. Each doc comment is what an editor shows for its key.

use schemars::{Schema, SchemaGenerator, json_schema};

use crate::input::hardware::node_keys;
use crate::input::requests::{EDIT_KEYS, OBJECTIVES, REQUEST_KEYS};
use crate::input::yaml::{Form, declare_keys, optional, required};
use crate::request::study::{PurchaseObjective, WaitingJobs};

declare_keys! {
    /// Questions about one set of requests on changed clusters.
    pub(super) mod study_file as "scarve study" {
        /// The heading of the report.
        TITLE = optional("title", Form::Text);
        /// The path of a request file, from this file's folder.
        REQUESTS = optional("requests", Form::Text);
        /// The requests themselves, in place of `requests`.
        RESERVATIONS = optional("reservations", Form::Sections(&REQUEST_KEYS));
        /// As in a request file.
        OBJECTIVE = optional("objective", OBJECTIVES);
        /// Each is compared with the cluster as it is, which is called baseline.
        SCENARIOS = optional("scenarios", Form::Sections(&scenario::KEYS));
        /// Finds the cheapest or fewest new nodes with which the requests fit.
        BUY = optional("buy", Form::Section(&buy::KEYS));
        /// Tries the loss of each node, and of each group.
        RESILIENCE = optional("resilience", Form::Section(&resilience::KEYS));
        /// How many more copies of the requests to look for in each scenario. The default is 10,
        /// and 0 looks for none.
        HEADROOM = optional("headroom", Form::AtLeast(0));
        /// Kinds of server besides those of `scarve models`.
        MODELS = optional("models", Form::Sections(&model::KEYS));
        /// The paths of files with a `models` key.
        MODEL_FILES = optional("model_files", Form::TEXTS);
    }
}

declare_keys! {
    /// Kinds of server for studies to add or buy.
    pub(super) mod model_file as "scarve model file" {
        MODELS = required("models", Form::Sections(&model::KEYS));
    }
}

declare_keys! {
    pub(super) mod model as "ModelEntry" with node_keys {
        DESCRIPTION = optional("description", Form::Text);
        /// Where the figures come from.
        SOURCE = optional("source", Form::Text);
    }
}

declare_keys! {
    pub(super) mod scenario as "ScenarioEntry" {
        /// Each kind of new node, under the start of their names.
        ADD_NODES = optional("add_nodes", Form::Sections(&addition::KEYS));
        /// A hostlist. Their jobs end, and their reservations have to find room elsewhere.
        REMOVE_NODES = optional("remove_nodes", Form::TEXTS);
        /// A hostlist. They take no new reservation.
        DRAIN_NODES = optional("drain_nodes", Form::TEXTS);
        /// A hostlist of nodes that are drained or down.
        RESUME_NODES = optional("resume_nodes", Form::TEXTS);
        /// Job ids, or all.
        END_JOBS = optional("end_jobs", Form::List(&Form::Amount));
        EXTEND_JOBS = optional("extend_jobs", Form::Section(&extension::KEYS));
        /// Made before the requests are planned, with the keys of a request.
        ADD_RESERVATIONS = optional("add_reservations", Form::Sections(&REQUEST_KEYS));
        /// Each window under its name.
        ADD_MAINTENANCE = optional("add_maintenance", Form::Sections(&maintenance::KEYS));
        /// Names of existing reservations.
        DROP_RESERVATIONS = optional("drop_reservations", Form::TEXTS);
        /// Plans as of this time, such as now+3days or 2027-01-04T08:00.
        DATE = optional("date", Form::Amount);
        SETTINGS = optional("settings", Form::Section(&settings::KEYS));
        /// Keys that replace those of the request of that name, or a new request. A key set to
        /// null is removed.
        REQUESTS = optional("requests", Form::Sections(&EDIT_KEYS));
        /// Names of requests.
        DROP_REQUESTS = optional("drop_requests", Form::TEXTS);
        /// One or two keys of this scenario, such as requests.gateway.cores, each with values or a
        /// range: 8..64 step 8.
        SWEEP = optional("sweep", Form::Schema(sweep_schema));
    }
}

declare_keys! {
    /// What new nodes are like, whether a scenario adds them or an offer has them.
    pub(super) mod new_nodes as "NewNodes" {
        /// One of `scarve models`, or of this study's.
        MODEL = optional("model", Form::Text);
        /// An existing node to copy, in place of `model`.
        LIKE = optional("like", Form::Text);
        /// The default is those of the copied node, or for a model those with the same type of
        /// GPU, or with any.
        PARTITIONS = optional("partitions", Form::TEXTS);
        /// Besides those of the model or the copied node.
        FEATURES = optional("features", Form::TEXTS);
    }
}

declare_keys! {
    pub(super) mod addition as "AdditionEntry" with new_nodes {
        /// 1 unless given.
        COUNT = optional("count", Form::AtLeast(0));
    }
}

// A sweep can supply any key of a scenario, so the schema requires none of those below it.
declare_keys! {
    pub(super) mod extension as "ExtensionEntry" {
        /// Job ids, or all, which is the default.
        JOBS = optional("jobs", Form::List(&Form::Amount));
        /// A duration such as 36h.
        BY = optional("by", Form::Amount);
    }
}

declare_keys! {
    pub(super) mod maintenance as "MaintenanceEntry" {
        /// A hostlist. Every node unless given.
        NODES = optional("nodes", Form::TEXTS);
        START = optional("start", Form::Amount);
        DURATION = optional("duration", Form::Amount);
    }
}

declare_keys! {
    pub(super) mod settings as "SettingsEntry" {
        /// 0 turns it off.
        RESTRICTED_CORES_PER_GPU = optional("RestrictedCoresPerGPU", Form::AtLeast(0));
        /// 0 turns it off.
        CORE_SPEC_COUNT = optional("CoreSpecCount", Form::AtLeast(0));
        /// A size, or 0 to unset it.
        DEF_MEM_PER_CPU = optional("DefMemPerCPU", Form::Amount);
        /// 0 unsets it.
        DEF_CPU_PER_GPU = optional("DefCpuPerGPU", Form::AtLeast(0));
        /// The Slurm release, such as 26.05.5.
        RELEASE = optional("release", Form::Text);
        /// Confines RestrictedCoresPerGPU and CoreSpecCount to this hostlist.
        NODES = optional("nodes", Form::TEXTS);
        /// Confines DefMemPerCPU and DefCpuPerGPU to this partition.
        PARTITION = optional("partition", Form::Text);
    }
}

declare_keys! {
    pub(super) mod buy as "BuyEntry" {
        /// Each kind of node that could be bought, under the start of their names.
        OFFERS = required("offers", Form::Sections(&offer::KEYS));
        /// The default is cost if the offers have prices.
        MINIMISE = optional("minimise", Form::Schema(purchase_objective_schema));
        /// The scenario to buy for. The default is baseline.
        SCENARIO = optional("scenario", Form::Text);
        /// Also buy enough for the history's jobs to start this soon.
        WAIT = optional("wait", Form::Section(&wait::KEYS));
    }
}

declare_keys! {
    pub(super) mod wait as "WaitEntry" {
        /// The longest wait that is in time, such as 4h.
        WITHIN = required("within", Form::Amount);
        /// How many of the jobs have to be in time. The default is 95%.
        SHARE = optional("share", Form::Amount);
        /// The default is gpu, which is the jobs that have a GPU.
        JOBS = optional("jobs", Form::Schema(waiting_jobs_schema));
    }
}

declare_keys! {
    pub(super) mod offer as "OfferEntry" with new_nodes {
        /// Of one node, in any one currency.
        PRICE = optional("price", Form::Decimal);
        /// No more than this many can be had.
        MOST = optional("most", Form::AtLeast(0));
    }
}

declare_keys! {
    pub(super) mod resilience as "ResilienceEntry" {
        /// The nodes to lose one at a time: all, which is the default, none, or a hostlist.
        NODES = optional("nodes", Form::TEXTS);
        /// Hostlists that are each lost as a whole, under a name such as rack1.
        GROUPS = optional("groups", Form::Table(&Form::TEXTS));
        /// Each node feature that starts with this is a group too.
        FEATURE_PREFIX = optional("feature_prefix", Form::Text);
        /// The scenario to test. The default is baseline.
        SCENARIO = optional("scenario", Form::Text);
    }
}

fn sweep_schema(_: &mut SchemaGenerator) -> Schema {
    let value = json_schema!({"type": ["string", "number", "boolean"]});
    json_schema!({
        "type": "object",
        "minProperties": 1,
        "maxProperties": 2,
        "additionalProperties": {"anyOf": [value, {"type": "array", "items": value}]},
    })
}

fn purchase_objective_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": [PurchaseObjective::Cost, PurchaseObjective::Nodes]})
}

fn waiting_jobs_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": [WaitingJobs::Gpu, WaitingJobs::All]})
}
