//! The keys that say how much a request takes.

use itertools::Itertools;
use schemars::SchemaGenerator;
use serde_yaml::{Mapping, Value};

use super::{RequestKey, list};
use crate::input::requests::{gpu_memory, gpus, values};
use crate::input::values::truth;
use crate::input::yaml::{Form, word};
use crate::request::{Affinity, GpuChoice, Gpus, Request, Total};

pub(super) const KEYS: &[RequestKey] = &[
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
            request.shape.gpus = given.one(|text| gpus::amount(text, &given.context))?;
            Ok(())
        },
        write: |request, _| {
            let is_per_node = request.total.is_none() && request.shards.is_none();
            request.shape.gpus.as_ref().filter(|_| is_per_node).map(amount)
        },
    },
    RequestKey {
        name: "total_gpus",
        form: Form::Amount,
        description: "Over any nodes, evenly or not: a100:12. In place of gpus and node_count.",
        read: |request, given| {
            let all = given.one(|text| gpus::positive_amount(text, &given.context))?;
            request.total = Some(Total::of(all.count));
            request.shape.gpus = Some(all.with_count(1));
            Ok(())
        },
        write: |request, _| {
            Some(amount(&request.shape.gpus.as_ref()?.with_count(request.total?.gpus)))
        },
    },
    RequestKey {
        name: "shards",
        form: Form::Amount,
        description: "Per node: 30 or v100:30. The whole GPUs that they take are held.",
        read: |request, given| {
            let shards = given.one(|text| gpus::positive_amount(text, &given.context))?;
            request.shards = Some(shards.count);
            request.shape.gpus = Some(shards);
            Ok(())
        },
        write: |request, _| Some(amount(&request.shape.gpus.as_ref()?.with_count(request.shards?))),
    },
    RequestKey {
        name: "gpu_types",
        form: Form::TEXTS,
        description: "Any one of these types of GPU.",
        read: |request, given| {
            let types = given.each(|name| gpus::kind(name, &given.context))?;
            let types = types.into_iter().unique().collect();
            gpus::choose(
                request,
                given,
                GpuChoice { types, is_listed: true, ..GpuChoice::default() },
            )?;
            Ok(())
        },
        write: |request, _| {
            let choice = choice(request).filter(|choice| choice.is_listed)?;
            list(&choice.types.iter().map(ToString::to_string).collect_vec())
        },
    },
    RequestKey {
        name: "gpu_memory",
        form: Form::Amount,
        description: "Any one type of GPU with at least this much memory, such as 40G.",
        read: |request, given| {
            let choice =
                given.one(|text| gpu_memory::choice(gpus::memory(text)?, &given.context))?;
            gpus::choose(request, given, choice)?;
            Ok(())
        },
        write: |request, _| Some(choice(request)?.memory?.to_string().into()),
    },
    RequestKey {
        name: "linked_gpus",
        form: Form::Truth,
        description: "On each node, its GPUs are joined by Links= in gres.conf.",
        read: |request, given| {
            let linked = given.one(|text| gpus::linked(text, given.cluster()))?;
            request.shape.gpus.iter_mut().for_each(|gpus| gpus.linked = linked);
            Ok(())
        },
        write: |request, _| request.shape.needs_links().then_some(true.into()),
    },
    RequestKey {
        name: "cores",
        form: Form::AtLeast(1),
        description: "Cores per node, not threads. Needed unless whole_node.",
        read: |request, given| {
            request.shape.cores = given.one(values::positive_count)?;
            Ok(())
        },
        write: |request, _| {
            (request.shape.cores > 0 && request.total.is_none()).then(|| request.shape.cores.into())
        },
    },
    RequestKey {
        name: "cores_per_gpu",
        form: Form::AtLeast(1),
        description: "With total_gpus, the cores that go with each GPU.",
        read: |request, given| {
            request.shape.cores = given.one(values::positive_count)?;
            Ok(())
        },
        write: |request, _| request.total.map(|_| request.shape.cores.into()),
    },
    RequestKey {
        name: "memory",
        form: Form::Amount,
        description: "A budget per node, such as 800G. A bare number is megabytes.",
        read: |request, given| {
            request.shape.memory = Some(given.one(values::positive_memory)?);
            Ok(())
        },
        write: |request, _| {
            Some(request.shape.memory.filter(|_| request.total.is_none())?.to_string().into())
        },
    },
    RequestKey {
        name: "memory_per_gpu",
        form: Form::Amount,
        description: "With total_gpus, the budget of memory that goes with each GPU.",
        read: |request, given| {
            request.shape.memory = Some(given.one(values::positive_memory)?);
            Ok(())
        },
        write: |request, _| Some(request.total.and(request.shape.memory)?.to_string().into()),
    },
    RequestKey {
        name: "max_nodes",
        form: Form::AtLeast(1),
        description: "With total_gpus, on no more nodes than this.",
        read: |request, given| {
            let most = given.one(values::positive_count)?;
            request.total.iter_mut().for_each(|total| total.max_nodes = Some(most));
            Ok(())
        },
        write: |request, _| request.total?.max_nodes.map(Value::from),
    },
    RequestKey {
        name: "one_job",
        form: Form::Truth,
        description: "With total_gpus, one job must be able to use all of it.",
        read: |request, given| {
            let one_job = given.one(truth)?;
            request.total.iter_mut().for_each(|total| total.one_job = one_job);
            Ok(())
        },
        write: |request, _| request.total?.one_job.then_some(true.into()),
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
        name: "licenses",
        form: Form::Table(&Form::AtLeast(1)),
        description: "Licences to hold, such as {matlab: 6}. Alone they need no node.",
        read: |request, given| {
            request.licenses = values::licenses(given)?;
            Ok(())
        },
        write: |request, _| {
            let each = request.licenses.iter().map(|(name, &count)| (name.as_str(), count));
            let table: Mapping = each.map(|(name, count)| (name.into(), count.into())).collect();
            (!table.is_empty()).then(|| table.into())
        },
    },
];

fn amount(gpus: &Gpus) -> Value {
    if gpus.kind.is_some() { gpus.to_string().into() } else { gpus.count.into() }
}

fn choice(request: &Request) -> Option<&GpuChoice> {
    request.shape.gpus.as_ref()?.choice.as_deref()
}
