//! The keys that say who may use a reservation.

use itertools::Itertools;

use super::{RequestKey, list};
use crate::cluster::Access;
use crate::input::requests::context::Given;
use crate::input::requests::owners;
use crate::input::values::truth;
use crate::input::yaml::Form;
use crate::input::{InputError, names};

pub(super) const KEYS: &[RequestKey] = &[
    RequestKey {
        name: "users",
        form: Form::TEXTS,
        description: "Who may use it, or with a - before each name who may not.",
        read: |request, given| {
            request.access.users = allowed_or_denied(given)?;
            Ok(())
        },
        write: |request, _| list(&request.access.users).filter(|_| !request.access.is_everyone()),
    },
    RequestKey {
        name: "accounts",
        form: Form::TEXTS,
        description: "The accounts whose users may use it.",
        read: |request, given| {
            request.access.accounts = allowed_or_denied(given)?;
            Ok(())
        },
        write: |request, _| list(&request.access.accounts),
    },
    RequestKey {
        name: "groups",
        form: Form::TEXTS,
        description: "The groups whose members may use it. Slurm refuses them with users.",
        read: |request, given| {
            request.access.groups = given.each(names::usable)?.into_iter().unique().collect();
            Ok(())
        },
        write: |request, _| list(&request.access.groups),
    },
    RequestKey {
        name: "everyone",
        form: Form::Truth,
        description: "Anyone may use it, in place of users, accounts and groups.",
        read: |request, given| {
            if given.one(truth)? {
                request.access.users = vec![Access::EVERYONE.into()];
            }
            Ok(())
        },
        write: |request, _| request.access.is_everyone().then_some(true.into()),
    },
    RequestKey {
        name: "qos",
        form: Form::TEXTS,
        description: "Only jobs of these QOS. Needs Slurm 25.11.",
        read: |request, given| {
            request.qos = access_since_25_11(given, |name| owners::qos(name, given.cluster()))?;
            Ok(())
        },
        write: |request, _| list(&request.qos),
    },
    RequestKey {
        name: "allowed_partitions",
        form: Form::TEXTS,
        description: "Only jobs of these partitions. Needs Slurm 25.11.",
        read: |request, given| {
            request.allowed_partitions =
                access_since_25_11(given, |name| names::partition(given.cluster(), name))?;
            Ok(())
        },
        write: |request, _| list(&request.allowed_partitions),
    },
];

fn allowed_or_denied(given: &Given<'_>) -> Result<Vec<String>, InputError> {
    signed(given, names::usable)
}

fn access_since_25_11(
    given: &Given<'_>,
    read: impl Fn(&str) -> Result<String, String>,
) -> Result<Vec<String>, InputError> {
    let release = given.cluster().release;
    if !release.has_access_by_qos_and_partition() {
        return Err(given.error(&format!("it needs Slurm 25.11 or later, and this is {release}")));
    }
    signed(given, read)
}

/// Names that are all allowed, or all denied by a `-` before each.
fn signed(
    given: &Given<'_>,
    read: impl Fn(&str) -> Result<String, String>,
) -> Result<Vec<String>, InputError> {
    let names = given.each(|text| match text.strip_prefix('-') {
        Some(name) => read(name).map(|name| format!("-{name}")),
        None => read(text),
    })?;
    if !names.iter().map(|name| name.starts_with('-')).all_equal() {
        return Err(given.error("Slurm takes names that are all allowed or all denied, not both"));
    }
    Ok(names.into_iter().unique().collect())
}
