//! The users, accounts and groups of a request, against what the state knows of who exists.

use crate::cluster::{Access, Association, Cluster};
use crate::input::error::near_miss;
use crate::input::state::accounting::enforces_associations;

/// The key and the cause, if Slurm would refuse these owners or would admit nobody as one of them.
pub(super) fn objection(access: &Access, cluster: &Cluster) -> Option<(&'static str, String)> {
    let first = |key, names: &[String], check: fn(&str, &Cluster) -> Option<String>| {
        names.iter().find_map(|name| check(name, cluster)).map(|cause| (key, cause))
    };
    first("users", &access.users, unknown_user)
        .or_else(|| first("accounts", &access.accounts, unknown_account))
        .or_else(|| first("groups", &access.groups, unknown_group))
        .or_else(|| empty_groups(access, cluster).map(|cause| ("groups", cause)))
        .or_else(|| missing_association(access, cluster).map(|cause| ("users", cause)))
}

/// Suggests a name that is one slip away. Other people's names are not listed,
/// since there are many and they are not choices.
fn hint_for<'k>(given: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    near_miss(given, known).map_or(String::new(), |name| format!("; did you mean `{name}`?"))
}

fn unknown_user(name: &str, cluster: &Cluster) -> Option<String> {
    let users = &cluster.accounting.directory.users;
    let known = || users.iter().filter(|(_, exists)| **exists).map(|(user, _)| user.as_str());
    // slurmdbd keeps names in lower case, so only capitals that were typed are suspect.
    let in_other_case =
        || name.contains(char::is_uppercase) && known().any(|user| user.eq_ignore_ascii_case(name));
    let is_absent = users.get(name).map_or_else(in_other_case, |exists| !exists);
    is_absent.then(|| format!("there is no user `{name}`{}", hint_for(name, known())))
}

fn unknown_account(name: &str, cluster: &Cluster) -> Option<String> {
    let rows = cluster.accounting.associations.as_ref()?.rows();
    match cluster.accounting.account(name) {
        None => Some(format!(
            "there is no account `{name}`{}",
            hint_for(name, rows.iter().map(|row| &*row.account))
        )),
        Some(row) if row.account != name && !enforces_associations(cluster) => Some(format!(
            "in this letter case, `{name}` would admit nobody; did you mean `{}`?",
            row.account
        )),
        Some(_) => None,
    }
}

fn unknown_group(name: &str, cluster: &Cluster) -> Option<String> {
    let groups = &cluster.accounting.directory.groups;
    let known =
        groups.iter().filter(|(_, members)| members.is_some()).map(|(group, _)| group.as_str());
    groups
        .get(name)?
        .is_none()
        .then(|| format!("there is no group `{name}`{}", hint_for(name, known)))
}

fn empty_groups(access: &Access, cluster: &Cluster) -> Option<String> {
    let groups = &cluster.accounting.directory.groups;
    let is_empty = |group| matches!(groups.get(group), Some(Some(members)) if members.is_empty());
    let are_empty = !access.groups.is_empty() && access.groups.iter().all(is_empty);
    are_empty.then(|| format!("nobody is in `{}`, so Slurm refuses it", access.groups.join(",")))
}

fn missing_association(access: &Access, cluster: &Cluster) -> Option<String> {
    let rows =
        cluster.accounting.associations.as_ref().filter(|_| enforces_associations(cluster))?.rows();
    // 22.05 does not find a pair that is an association in some partitions only.
    let sees_partitions = cluster.release.finds_partition_associations();
    // Whose number a uid is cannot be told from associations.
    access.users.iter().filter(|user| user.parse::<u32>().is_err()).find_map(|user| {
        let is_own = |row: &&Association| {
            row.user.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(user))
        };
        let own: Vec<_> = rows.iter().filter(is_own).collect();
        if own.is_empty() {
            let hint = hint_for(user, rows.iter().filter_map(|row| row.user.as_deref()));
            return Some(format!(
                "`{user}` has no association, which AccountingStorageEnforce demands{hint}"
            ));
        }
        let seen = || own.iter().filter(|row| sees_partitions || row.partition.is_none());
        let is_in = |account: &str| seen().any(|row| row.account.eq_ignore_ascii_case(account));
        let account = access.accounts.iter().find(|account| !is_in(account))?;
        let remedy = "Slurm demands one for every pair; give `users` or `accounts` alone";
        Some(format!("`{user}` has no association with the account `{account}`, and {remedy}"))
    })
}
