//! The keys that say on which nodes a request may go.

use schemars::SchemaGenerator;
use serde_yaml::Value;

use super::{RequestKey, list};
use crate::cluster::{Flag, IdSet, NodeId};
use crate::input::requests::context::Given;
use crate::input::requests::values;
use crate::input::yaml::Form;
use crate::input::{InputError, names};
use crate::request::Together;

pub(super) const KEYS: &[RequestKey] = &[
    RequestKey {
        name: "nodes",
        form: Form::TEXTS,
        description: "A hostlist, or ALL. Alone it means every listed node.",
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
        write: |request, _| request.node_count.filter(|_| request.total.is_none()).map(Value::from),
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
        name: "together",
        form: Form::Schema(SchemaGenerator::subschema_for::<Together>),
        description: "Under one leaf switch, or in one block. The default is as close as is free.",
        read: |request, given| {
            request.together =
                Some(given.one(|text| values::together(text, request, given.cluster()))?);
            Ok(())
        },
        write: |request, _| Some(request.together?.name().into()),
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
        name: "may_overlap",
        form: Form::TEXTS,
        description: "It may take what these requests or reservations hold, and no others.",
        read: |request, given| {
            request.may_overlap = given.each(|name| values::other_name(name, &given.context))?;
            request.flags.insert(Flag::Overlap);
            Ok(())
        },
        write: |request, _| {
            request.flags.contains(&Flag::Overlap).then(|| request.may_overlap.clone().into())
        },
    },
    RequestKey {
        name: "at_most",
        form: Form::AtLeast(1),
        description: "So many nodes at a time. The default is all at once.",
        read: |request, given| {
            request.at_most = Some(given.one(values::positive_count)?);
            Ok(())
        },
        write: |request, _| request.at_most.map(Value::from),
    },
];

fn nodes(given: &Given<'_>) -> Result<IdSet<NodeId>, InputError> {
    let all = &given.cluster().nodes;
    let read = |list: &str| {
        let is_all = list.eq_ignore_ascii_case("all") && all.find(list).is_none();
        if is_all { Ok(all.ids().collect()) } else { names::nodes(given.cluster(), list) }
    };
    given.expanded(read).map(IdSet::from_iter)
}
