//! The values that only a request's keys take. Each error is the cause alone, and the caller adds
//! the place.

use itertools::Itertools;

use super::context::Context;
use crate::cluster::{Cluster, Comment, Flag, GpuType, Megabytes, Recurrence};
use crate::input::error::suggestion;
use crate::input::values;
use crate::request::Gpus;

/// Longer comments are taken for a mistake.
const LONGEST_COMMENT: usize = 1000;

pub(super) fn positive_count(text: &str) -> Result<usize, String> {
    match values::count(text)? {
        0 => Err("must be at least 1".into()),
        count => Ok(count),
    }
}

pub(super) fn positive_memory(text: &str) -> Result<Megabytes, String> {
    match values::memory(text)? {
        Megabytes(0) => Err("must be more than 0".into()),
        size => Ok(size),
    }
}

pub(super) fn priority(text: &str) -> Result<i32, String> {
    text.parse().map_err(|_| format!("`{text}` is not a whole number"))
}

/// `None` for a count of 0.
pub(super) fn gpus(text: &str, context: &Context<'_>) -> Result<Option<Gpus>, String> {
    let (kind, count) = values::gpus(text)?;
    let nodes = &context.cluster.nodes;
    if let Some(node) = nodes.iter().find(|node| node.unstated.gpus) {
        return Err(format!(
            "the state does not say what GPUs {} has; add the output of `scontrol -a -d show \
             nodes`",
            node.name
        ));
    }
    let kind = Some(kind).filter(GpuType::is_named);
    let known = &nodes.hardware_index().by_gpu_type;
    if let Some(kind) = &kind
        && !known.contains_key(kind)
        && !context.allowances.gpu_types.contains(kind)
    {
        let hint = suggestion(&kind.to_string(), known.keys().filter_map(|kind| kind.0.as_deref()));
        return Err(format!("no node has GPUs of type `{kind}`{hint}"));
    }
    Ok((count > 0).then_some(Gpus { kind, count }))
}

/// Of the operators in Slurm's constraints only `&` is taken, since a node must have every feature.
pub(super) fn features(list: &str) -> Result<Vec<String>, String> {
    let feature = |text: &str| {
        if text.is_empty() || text.contains(['|', '[', '(', '*', ' ']) {
            return Err(format!("`{text}`: list the features that a node must all have"));
        }
        Ok(text.to_owned())
    };
    list.split([',', '&']).map(str::trim).map(feature).collect()
}

/// The name of another request or of an existing reservation.
pub(super) fn other_name(name: &str, context: &Context<'_>) -> Result<String, String> {
    let requests = context.request_names.iter().copied();
    let allowed = context.allowances.names.iter().map(String::as_str);
    let existing = context.cluster.reservations.iter().map(|held| held.name.as_str());
    let others =
        requests.chain(allowed).chain(existing).filter(|other| *other != context.section.name);
    if others.clone().any(|other| other == name) {
        return Ok(name.to_owned());
    }
    let hint = suggestion(name, others.unique());
    Err(format!("no other request or reservation is called `{name}`{hint}"))
}

pub(super) fn recurrence(text: &str) -> Result<Recurrence, String> {
    Recurrence::named(text).ok_or_else(|| {
        let hint = suggestion(text, Recurrence::ALL.map(Recurrence::name));
        format!("unknown value `{text}`{hint}")
    })
}

pub(super) fn flag(text: &str, cluster: &Cluster) -> Result<Flag, String> {
    match Flag::named(&text.replace('-', "_")) {
        Some(Flag::UserDelete) if !cluster.release.has_user_delete() => {
            Err(format!("Slurm {} has no {text}", cluster.release))
        }
        Some(flag) if Flag::HARMLESS.contains(&flag) => Ok(flag),
        Some(Flag::IgnoreJobs) => Err(format!(
            "{text} frees no core or GPU; to reserve over running jobs, plan with --pull-forward"
        )),
        Some(_) => {
            Err(format!("{text} lets reservations share cores and GPUs, so scarve never sets it"))
        }
        None if Recurrence::named(text).is_some() => {
            Err(format!("write `recur: {}`", text.to_lowercase()))
        }
        None => {
            let harmless = Flag::HARMLESS.map(|flag| flag.name().to_lowercase());
            let hint = suggestion(text, harmless.iter().map(String::as_str));
            Err(format!("`{text}` is not a flag that scarve sets{hint}"))
        }
    }
}

/// `scontrol` prints a comment unescaped, on a line that scarve's own words share.
pub(super) fn comment(text: &str) -> Result<String, String> {
    let comment = text.split_whitespace().join(" ");
    if comment.contains(char::is_control) {
        Err("it has a control character".into())
    } else if comment.contains(Comment::MARK) {
        Err(format!("`{}` is how scarve begins its own part of a comment", Comment::MARK))
    } else if comment.len() > LONGEST_COMMENT {
        Err(format!("it is longer than the limit of {LONGEST_COMMENT} bytes"))
    } else {
        Ok(comment)
    }
}
