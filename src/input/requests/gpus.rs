//! The values of the keys that ask for GPUs. Each error that is a string is the cause alone, and
//! the caller adds the place.

use std::sync::Arc;

use super::context::{Context, Given};
use crate::cluster::{Cluster, GpuType, Megabytes};
use crate::input::error::suggestion;
use crate::input::{InputError, values};
use crate::request::{GpuChoice, Gpus, Request};

/// `None` for a count of 0.
pub(super) fn amount(text: &str, context: &Context<'_>) -> Result<Option<Gpus>, String> {
    let (named, count) = values::gpus(text)?;
    if let Some(node) = context.cluster.nodes.iter().find(|node| node.unstated.gpus) {
        return Err(format!(
            "the state does not say what GPUs {} has; add the output of `scontrol -a -d show \
             nodes`",
            node.name
        ));
    }
    let named = named.0.map(|name| kind(&name, context)).transpose()?;
    Ok((count > 0).then(|| Gpus::new(named, count)))
}

pub(super) fn positive_amount(text: &str, context: &Context<'_>) -> Result<Gpus, String> {
    amount(text, context)?.ok_or_else(|| "must be at least 1".into())
}

pub(super) fn kind(name: &str, context: &Context<'_>) -> Result<GpuType, String> {
    let kind = GpuType(Some(name.to_owned()));
    let known = &context.cluster.nodes.hardware_index().by_gpu_type;
    if known.contains_key(&kind) || context.allowances.gpu_types.contains(&kind) {
        return Ok(kind);
    }
    let hint = suggestion(name, known.keys().filter_map(|kind| kind.0.as_deref()));
    Err(format!("no node has GPUs of type `{kind}`{hint}"))
}

/// A bare number is megabytes everywhere else, and nobody means 40 of those here.
pub(super) fn memory(text: &str) -> Result<Megabytes, String> {
    let size = values::memory(text)?;
    if size.0 < Megabytes::GIGABYTE {
        return Err(format!("`{text}` is less than a gigabyte; write a size such as 40G"));
    }
    Ok(size)
}

pub(super) fn linked(text: &str, cluster: &Cluster) -> Result<bool, String> {
    let is_wanted = values::truth(text)?;
    if is_wanted && !cluster.nodes.iter().any(|node| !node.gpus.is_empty() && node.has_links()) {
        return Err("the state shows the links of no node's GPUs; give --state a gres.conf with \
                    Links=, or the output of `slurmd -G`"
            .into());
    }
    Ok(is_wanted)
}

/// Leaves the request's GPUs this choice of types.
pub(super) fn choose(
    request: &mut Request,
    given: &Given<'_>,
    choice: GpuChoice,
) -> Result<(), InputError> {
    let Some(gpus) = &mut request.shape.gpus else { return Ok(()) };
    if let Some(kind) = &gpus.kind {
        let mut keys = ["gpus", "total_gpus", "shards"].into_iter();
        let key = keys.find(|key| given.context.section.has(key)).unwrap_or_default();
        let own = given.key;
        return Err(given.error(&format!(
            "`{key}` names the type {kind} already; give it a bare number, or leave `{own}` out"
        )));
    }
    if choice.is_listed && choice.types.is_empty() {
        return Err(given.error("no type is listed"));
    }
    gpus.choice = Some(Arc::new(choice));
    Ok(())
}

/// Turns the request's shards into the GPUs that they take on any of its nodes.
pub(super) fn for_shards(request: &mut Request, cluster: &Cluster) -> Result<(), String> {
    let nodes = request.allowed_nodes(cluster);
    let (Some(shards), Some(gpus)) = (request.shards, &mut request.shape.gpus) else {
        return Ok(());
    };
    let devices = nodes.iter().flat_map(|node| &cluster.nodes[node].gpus);
    let shared = devices.filter(|gpu| gpu.shards > 0 && gpus.accepts(&gpu.kind));
    let shared: Vec<_> = shared.map(|gpu| (&gpu.kind, gpu.shards)).collect();
    let fewest = shared.iter().map(|(_, shards)| *shards).min();
    gpus.count = shards.div_ceil(fewest.ok_or("none of its nodes has such GPUs with shards")?);
    if gpus.kind.is_none() {
        let mut types: Vec<GpuType> = shared.into_iter().map(|(kind, _)| kind.clone()).collect();
        types.sort();
        types.dedup();
        let before = gpus.choice.as_deref().cloned().unwrap_or_default();
        gpus.choice = Some(Arc::new(GpuChoice { types, ..before }));
    }
    Ok(())
}
