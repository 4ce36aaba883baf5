//! The users, accounts and groups of a request, against what the state knows of who exists.

use crate::cluster::{Access, Cluster, owners};

/// The key and the cause, if Slurm would refuse these owners or would admit nobody as one of them.
pub(super) fn objection(access: &Access, cluster: &Cluster) -> Option<(&'static str, String)> {
    let first = |key, names: &[String], check: &dyn Fn(&str, &Cluster) -> Option<String>| {
        names.iter().find_map(|name| check(name, cluster)).map(|cause| (key, cause))
    };
    let lacks_association = |user: &str, cluster: &Cluster| {
        owners::missing_association(user, &access.accounts, cluster)
    };
    first("users", &access.users, &owners::unknown_user)
        .or_else(|| first("accounts", &access.accounts, &owners::unknown_account))
        .or_else(|| first("accounts", &access.accounts, &owners::miscased_account))
        .or_else(|| first("groups", &access.groups, &owners::unknown_group))
        .or_else(|| owners::empty_groups(&access.groups, cluster).map(|cause| ("groups", cause)))
        .or_else(|| first("users", &access.users, &lacks_association))
}
