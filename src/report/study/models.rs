//! The list of models.

use itertools::Itertools;
use serde_json::json;

use super::sheet::{self, Block, Table};
use crate::cluster::Node;
use crate::report::frame::SCHEMA;
use crate::request::study::Model;

fn gpus(node: &Node) -> impl Iterator<Item = String> {
    node.gpu_types().into_iter().map(|kind| kind.counted(node.gpus_of(kind).len()))
}

pub(crate) fn text<'m>(models: impl Iterator<Item = &'m Model>) -> String {
    let rows = models.map(|Model { node, description, .. }| {
        let cores = format!("{} x {}", node.sockets, node.cores_per_socket);
        vec![
            node.name.clone(),
            gpus(node).join(", "),
            cores,
            node.memory.to_string(),
            description.iter().join(""),
        ]
    });
    sheet::text(&[Block::Table(Table::new(
        &["Model", "GPUs", "Cores", "Memory", "Description"],
        rows,
    ))])
}

pub(crate) fn json<'m>(models: impl Iterator<Item = &'m Model>) -> String {
    let each = models.map(|Model { node, description, source }| {
        let gpus = node.gpus.iter().map(|gpu| json!({"type": gpu.kind, "sockets": gpu.affinity}));
        json!({
            "name": node.name,
            "description": description,
            "source": source,
            "sockets": node.sockets,
            "cores_per_socket": node.cores_per_socket,
            "threads_per_core": node.threads_per_core,
            "memory_mb": node.memory,
            "features": node.features,
            "gpus": gpus.collect_vec(),
        })
    });
    format!("{:#}\n", json!({"schema": SCHEMA, "models": each.collect_vec()}))
}
