//! The users, accounts and groups of a request, against what the state knows of who exists.

use crate::cluster::{Access, Cluster, owners};
use crate::input::error::suggestion;
use crate::input::names;

/// The key and the cause, if Slurm would refuse these owners or would admit nobody as one of them.
pub(super) fn objection(access: &Access, cluster: &Cluster) -> Option<(&'static str, String)> {
    let first = |key, names: &[String], check: &dyn Fn(&str, &Cluster) -> Option<String>| {
        let names = names.iter().filter(|name| *name != Access::EVERYONE);
        let mut names = names.map(|name| name.trim_start_matches('-'));
        names.find_map(|name| check(name, cluster)).map(|cause| (key, cause))
    };
    let lacks_association = |user: &str, cluster: &Cluster| {
        // Only those who are let in need an association.
        let accounts = access.accounts.iter().filter(|name| !name.starts_with('-')).cloned();
        let accounts: Vec<String> = accounts.collect();
        let is_let_in = access.users.iter().any(|name| name == user);
        is_let_in.then(|| owners::missing_association(user, &accounts, cluster))?
    };
    first("users", &access.users, &owners::unknown_user)
        .or_else(|| first("accounts", &access.accounts, &owners::unknown_account))
        .or_else(|| first("accounts", &access.accounts, &owners::miscased_account))
        .or_else(|| first("groups", &access.groups, &owners::unknown_group))
        .or_else(|| owners::empty_groups(&access.groups, cluster).map(|cause| ("groups", cause)))
        .or_else(|| first("users", &access.users, &lacks_association))
}

pub(super) fn qos(name: &str, cluster: &Cluster) -> Result<String, String> {
    let Some(known) = cluster.accounting.qos.as_ref().filter(|_| !cluster.anonymized) else {
        return names::usable(name);
    };
    if cluster.accounting.find_qos(name).is_some() {
        return names::usable(name);
    }
    let hint = suggestion(name, known.iter().map(|qos| qos.name.as_str()));
    Err(format!("there is no QOS `{name}`{hint}"))
}
