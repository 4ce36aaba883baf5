//! Every key of a request, each declared once.
//!
//! An entry of [`TABLE`] makes a key known, reads it, writes it for `export` and for repairs, and
//! puts it into the JSON Schema. A rule that involves several keys belongs in `request.rs`.

use itertools::Itertools;
use schemars::{SchemaGenerator, json_schema};
use serde_yaml::{Mapping, Value};

use super::context::{Context, Given};
use super::{times, values};
use crate::cluster::{Cluster, IdSet, NodeId, Recurrence};
use crate::input::values::truth;
use crate::input::yaml::{Form, Key, Keys, optional, word};
use crate::input::{InputError, names};
use crate::request::{Affinity, Length, Request, Shape, Start};

struct RequestKey {
    name: &'static str,
    form: Form,
    /// What an editor shows for it.
    description: &'static str,
    /// Puts the value into the request. It is called only if the entry has the key.
    read: fn(&mut Request, &Given<'_>) -> Result<(), InputError>,
    /// The value to write, or `None` where the request has the default.
    write: fn(&Request, &Cluster) -> Option<Value>,
}

/// Keys are read and written in this order, so a key's reader can rely on those above it.
const TABLE: &[RequestKey] = &[
    RequestKey {
        name: "users",
        form: Form::TEXTS,
        description: "Who may use it. One of users, accounts and groups is needed.",
        read: |request, given| {
            request.access.users = owners(given)?;
            Ok(())
        },
        write: |request, _| list(&request.access.users),
    },
    RequestKey {
        name: "accounts",
        form: Form::TEXTS,
        description: "The accounts whose users may use it.",
        read: |request, given| {
            request.access.accounts = owners(given)?;
            Ok(())
        },
        write: |request, _| list(&request.access.accounts),
    },
    RequestKey {
        name: "groups",
        form: Form::TEXTS,
        description: "The groups whose members may use it. Slurm refuses them with users.",
        read: |request, given| {
            request.access.groups = owners(given)?;
            Ok(())
        },
        write: |request, _| list(&request.access.groups),
    },
    RequestKey {
        name: "whole_node",
        form: Form::Truth,
        description: "All of each node.",
        read: |request, given| {
            request.shape.whole_node = given.one(truth)?;
            Ok(())
        },
        write: |request, _| request.shape.whole_node.then_some(true.into()),
    },
    RequestKey {
        name: "gpus",
        form: Form::Amount,
        description: "Per node: h200:4, or 4 for any one type.",
        read: |request, given| {
            request.shape.gpus = given.one(|text| values::gpus(text, &given.context))?;
            Ok(())
        },
        write: |request, _| {
            let gpus = request.shape.gpus.as_ref()?;
            Some(if gpus.kind.is_some() { gpus.to_string().into() } else { gpus.count.into() })
        },
    },
    RequestKey {
        name: "cores",
        form: Form::AtLeast(1),
        description: "Cores per node, not threads. Needed unless whole_node.",
        read: |request, given| {
            request.shape.cores = given.one(values::positive_count)?;
            Ok(())
        },
        write: |request, _| (request.shape.cores > 0).then(|| request.shape.cores.into()),
    },
    RequestKey {
        name: "memory",
        form: Form::Amount,
        description: "A budget per node, such as 800G. A bare number is megabytes.",
        read: |request, given| {
            request.shape.memory = Some(given.one(values::positive_memory)?);
            Ok(())
        },
        write: |request, _| Some(request.shape.memory?.to_string().into()),
    },
    RequestKey {
        name: "affinity",
        form: Form::Schema(SchemaGenerator::subschema_for::<Affinity>),
        description: "Where the cores are, relative to the GPUs. The default is prefer-local.",
        read: |request, given| {
            let affinity = given.one(word)?;
            // A whole node has every socket, so there is nothing to choose.
            if !request.shape.whole_node {
                request.shape.affinity = affinity;
            }
            Ok(())
        },
        write: |request, _| {
            let affinity = request.shape.affinity;
            (affinity != Affinity::default()).then(|| affinity.name().into())
        },
    },
    RequestKey {
        name: "nodes",
        form: Form::TEXTS,
        description: "A hostlist. Alone it means every listed node.",
        read: |request, given| {
            request.nodes = Some(nodes(given)?);
            Ok(())
        },
        write: |request, cluster| {
            Some(cluster.nodes.hostlist(request.nodes.as_ref()?.iter()).into())
        },
    },
    RequestKey {
        name: "node_count",
        form: Form::AtLeast(1),
        description: "This many nodes, from `nodes` if that is given.",
        read: |request, given| {
            request.node_count = Some(given.one(values::positive_count)?);
            Ok(())
        },
        write: |request, _| request.node_count.map(Value::from),
    },
    RequestKey {
        name: "partition",
        form: Form::Text,
        description: "Only nodes of this partition.",
        read: |request, given| {
            request.partition = Some(given.one(|name| names::partition(given.cluster(), name))?);
            Ok(())
        },
        write: |request, _| request.partition.clone().map(Value::from),
    },
    RequestKey {
        name: "features",
        form: Form::TEXTS,
        description: "Only nodes that have all of these.",
        read: |request, given| {
            request.features = given.expanded(values::features)?;
            Ok(())
        },
        write: |request, _| list(&request.features),
    },
    RequestKey {
        name: "exclude",
        form: Form::TEXTS,
        description: "Not these nodes.",
        read: |request, given| {
            request.exclude = nodes(given)?;
            Ok(())
        },
        write: |request, cluster| {
            let excluded = &request.exclude;
            (!excluded.is_empty()).then(|| cluster.nodes.hostlist(excluded.iter()).into())
        },
    },
    RequestKey {
        name: "apart_from",
        form: Form::TEXTS,
        description: "No node shared with these requests or reservations.",
        read: |request, given| {
            request.apart_from = given.each(|name| values::other_name(name, &given.context))?;
            Ok(())
        },
        write: |request, _| list(&request.apart_from),
    },
    RequestKey {
        name: "start",
        form: Form::Amount,
        description: "now, earliest, now+2days, tomorrow or 2027-01-04T08:00.",
        read: |request, given| {
            request.start = given.one(|text| times::start(text, &given.cluster().clock))?;
            Ok(())
        },
        write: |request, cluster| match request.start {
            Start::Now => None,
            Start::Earliest => Some("earliest".into()),
            Start::After(delay) => Some(format!("now+{delay}").into()),
            Start::At(start) => Some(times::written(cluster, start).into()),
        },
    },
    RequestKey {
        name: "duration",
        form: Form::Amount,
        description: "permanent, 36h or 2-00:00:00. A bare number is minutes.",
        read: |request, given| {
            request.length = given.one(times::length)?;
            Ok(())
        },
        write: |request, _| match request.length {
            Length::For(length) => Some(length.to_string().into()),
            Length::Permanent | Length::Until(_) => None,
        },
    },
    RequestKey {
        name: "end",
        form: Form::Amount,
        description: "A time, in place of duration.",
        read: |request, given| {
            let end = given.one(|text| times::read(text, &given.cluster().clock))?;
            if given.context.section.has("duration") {
                return Err(given.error("give `duration` or `end`, but not both"));
            }
            request.length = Length::Until(end);
            Ok(())
        },
        write: |request, cluster| match request.length {
            Length::Until(end) => Some(times::written(cluster, end).into()),
            Length::Permanent | Length::For(_) => None,
        },
    },
    RequestKey {
        name: "recur",
        form: Form::Schema(|_| json_schema!({"enum": Recurrence::ALL.map(Recurrence::name)})),
        description: "How it repeats. Needs the duration or end of one occurrence.",
        read: |request, given| {
            request.recurrence = Some(given.one(values::recurrence)?);
            Ok(())
        },
        write: |request, _| Some(request.recurrence?.name().into()),
    },
    RequestKey {
        name: "flags",
        form: Form::TEXTS,
        description: "Of magnetic, no_hold_jobs_after_end, purge_comp, static_alloc and \
             user_delete.",
        read: |request, given| {
            request.flags.extend(given.each(|name| values::flag(name, given.cluster()))?);
            Ok(())
        },
        write: |request, _| {
            list(&request.flags.iter().map(|flag| flag.name().to_lowercase()).collect_vec())
        },
    },
    RequestKey {
        name: "optional",
        form: Form::Truth,
        description: "It may be left out.",
        read: |request, given| {
            request.optional = given.one(truth)?.then_some(0);
            Ok(())
        },
        write: |request, _| request.optional.map(|_| true.into()),
    },
    RequestKey {
        name: "priority",
        form: Form::AtLeast(i32::MIN),
        description: "Among optional requests, higher goes first.",
        read: |request, given| {
            let priority = given.one(values::priority)?;
            if request.optional.is_none() {
                return Err(given.error("only optional requests have one; add `optional: true`"));
            }
            request.optional = Some(priority);
            Ok(())
        },
        write: |request, _| request.optional.filter(|&priority| priority != 0).map(Value::from),
    },
    RequestKey {
        name: "comment",
        form: Form::Text,
        description: "Free text, such as a ticket number, that is kept on the reservation.",
        read: |request, given| {
            request.label.remark = Some(given.one(values::comment)?);
            Ok(())
        },
        write: |request, _| request.label.remark.clone().map(Value::from),
    },
];

pub(in crate::input) const REQUEST_KEYS: Keys = Keys {
    title: "RequestEntry",
    description: "",
    list: || {
        let declare =
            |key: &RequestKey| Key { description: key.description, ..optional(key.name, key.form) };
        TABLE.iter().map(declare).collect()
    },
};

/// The request that the entry's wanted keys give, with the defaults of all others.
pub(super) fn read(
    context: Context<'_>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Request, InputError> {
    let mut request = Request::named(&context.section.name);
    for key in TABLE.iter().filter(|key| is_wanted(key.name) && context.section.has(key.name)) {
        (key.read)(&mut request, &Given { key: key.name, context })?;
    }
    Ok(request)
}

/// The request as the keys of an entry, without those that have their defaults.
pub(crate) fn written_keys(cluster: &Cluster, request: &Request) -> Mapping {
    // Every field is named, so that a new one does not compile until it is listed here. List it
    // once an entry of `TABLE` writes it. The name and the set are written by the file.
    let Request {
        name: _,
        access: _,
        shape: Shape { whole_node: _, cores: _, gpus: _, memory: _, affinity: _ },
        nodes: _,
        node_count: _,
        partition: _,
        features: _,
        exclude: _,
        apart_from: _,
        start: _,
        length: _,
        recurrence: _,
        flags: _,
        optional: _,
        label: _,
    } = request;
    let written = |key: &RequestKey| Some((key.name.into(), (key.write)(request, cluster)?));
    TABLE.iter().filter_map(written).collect()
}

fn owners(given: &Given<'_>) -> Result<Vec<String>, InputError> {
    Ok(given.each(names::usable)?.into_iter().unique().collect())
}

fn nodes(given: &Given<'_>) -> Result<IdSet<NodeId>, InputError> {
    given.expanded(|list| names::nodes(given.cluster(), list)).map(IdSet::from_iter)
}

fn list(items: &[String]) -> Option<Value> {
    (!items.is_empty()).then(|| items.to_vec().into())
}
