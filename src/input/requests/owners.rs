//! The users, accounts and groups of a request, against what the state knows of who exists.

use super::{RequestEntry, RequestFile, name, split};
use crate::cluster::{Access, Association, Cluster};
use crate::input::Source;
use crate::input::error::near_miss;
use crate::input::state::accounting::enforces_associations;
use crate::input::yaml::{self, Section};

/// Everyone whom a request file names. Its mistakes are left for the reader, which has the cluster
/// to explain them.
pub(crate) fn named_owners(source: &Source) -> Access {
    let Ok(document) = yaml::parse::<RequestFile>(source) else { return Access::default() };
    let top = Section::top::<RequestFile>(source, &document, "reservations");
    let sections =
        top.and_then(|top| top.sections::<RequestEntry>("reservations")).unwrap_or_default();
    let names = |key: &str| {
        let lists = sections.iter().filter_map(|section| {
            section.list(key, |list| split(list).map(name).collect()).ok()?
        });
        lists.flatten().collect()
    };
    Access { users: names("users"), accounts: names("accounts"), groups: names("groups") }
}

/// The key and the cause, if Slurm would refuse these owners or would admit nobody as one of them.
pub(super) fn objection(access: &Access, cluster: &Cluster) -> Option<(&'static str, String)> {
    let first = |key, names: &[String], check: fn(&str, &Cluster) -> Option<String>| {
        names.iter().find_map(|name| check(name, cluster)).map(|cause| (key, cause))
    };
    first("users", &access.users, user)
        .or_else(|| first("accounts", &access.accounts, account))
        .or_else(|| first("groups", &access.groups, group))
        .or_else(|| empty_groups(access, cluster).map(|cause| ("groups", cause)))
        .or_else(|| association(access, cluster).map(|cause| ("users", cause)))
}

/// Other people's names are not listed, since there are many and they are not choices.
fn meant<'k>(given: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    near_miss(given, known).map_or(String::new(), |name| format!("; did you mean `{name}`?"))
}

fn user(name: &str, cluster: &Cluster) -> Option<String> {
    let users = &cluster.accounting.directory.users;
    let known = || users.iter().filter(|(_, exists)| **exists).map(|(user, _)| user.as_str());
    // slurmdbd keeps names in lower case, so only capitals that were typed are suspect.
    let in_other_case =
        || name.contains(char::is_uppercase) && known().any(|user| user.eq_ignore_ascii_case(name));
    let is_absent = users.get(name).map_or_else(in_other_case, |exists| !exists);
    is_absent.then(|| format!("there is no user `{name}`{}", meant(name, known())))
}

fn account(name: &str, cluster: &Cluster) -> Option<String> {
    let rows = cluster.accounting.associations.as_ref()?.rows();
    match cluster.accounting.account(name) {
        None => Some(format!(
            "there is no account `{name}`{}",
            meant(name, rows.iter().map(|row| &*row.account))
        )),
        Some(row) if row.account != name && !enforces_associations(cluster) => Some(format!(
            "in this letter case, `{name}` would admit nobody; did you mean `{}`?",
            row.account
        )),
        Some(_) => None,
    }
}

fn group(name: &str, cluster: &Cluster) -> Option<String> {
    let groups = &cluster.accounting.directory.groups;
    let known =
        groups.iter().filter(|(_, members)| members.is_some()).map(|(group, _)| group.as_str());
    groups.get(name)?.is_none().then(|| format!("there is no group `{name}`{}", meant(name, known)))
}

fn empty_groups(access: &Access, cluster: &Cluster) -> Option<String> {
    let is_empty = |group| matches!(cluster.accounting.directory.groups.get(group), Some(Some(members)) if members.is_empty());
    let are_empty = !access.groups.is_empty() && access.groups.iter().all(is_empty);
    are_empty.then(|| format!("nobody is in `{}`, so Slurm refuses it", access.groups.join(",")))
}

fn association(access: &Access, cluster: &Cluster) -> Option<String> {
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
            let hint = meant(user, rows.iter().filter_map(|row| row.user.as_deref()));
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
