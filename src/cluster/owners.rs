//! Checks of users, accounts and groups against what the state knows of who exists. Each returns
//! a cause only where the state proves a fault.

use super::{Association, Cluster};
use crate::wording::near_miss;

/// Suggests a name that is one slip away. Other people's names are not listed,
/// since there are many and they are not choices.
fn hint_for<'k>(given: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    near_miss(given, known).map_or(String::new(), |name| format!("; did you mean `{name}`?"))
}

pub(crate) fn unknown_user(name: &str, cluster: &Cluster) -> Option<String> {
    let users = &cluster.accounting.directory.users;
    let known = || users.iter().filter(|(_, exists)| **exists).map(|(user, _)| user.as_str());
    // slurmdbd keeps names in lower case, so only capitals that were typed are suspect.
    let in_other_case =
        || name.contains(char::is_uppercase) && known().any(|user| user.eq_ignore_ascii_case(name));
    let is_absent = users.get(name).map_or_else(in_other_case, |exists| !exists);
    is_absent.then(|| format!("there is no user `{name}`{}", hint_for(name, known())))
}

pub(crate) fn unknown_account(name: &str, cluster: &Cluster) -> Option<String> {
    let rows = cluster.accounting.associations.as_ref()?.rows();
    cluster.accounting.account(name).is_none().then(|| {
        let hint = hint_for(name, rows.iter().map(|row| &*row.account));
        format!("there is no account `{name}`{hint}")
    })
}

/// Unless associations are enforced, a job's account is compared letter by letter.
pub(crate) fn miscased_account(name: &str, cluster: &Cluster) -> Option<String> {
    let meant = &cluster.accounting.account(name)?.account;
    (meant != name && !cluster.settings.enforces_associations()).then(|| {
        format!("in this letter case, `{name}` would admit nobody; did you mean `{meant}`?")
    })
}

pub(crate) fn unknown_group(name: &str, cluster: &Cluster) -> Option<String> {
    let groups = &cluster.accounting.directory.groups;
    let known =
        groups.iter().filter(|(_, members)| members.is_some()).map(|(group, _)| group.as_str());
    groups
        .get(name)?
        .is_none()
        .then(|| format!("there is no group `{name}`{}", hint_for(name, known)))
}

/// Slurm asks only that the groups have one member between them.
pub(crate) fn empty_groups(names: &[String], cluster: &Cluster) -> Option<String> {
    let groups = &cluster.accounting.directory.groups;
    let is_empty = |name: &String| {
        groups.get(name).is_some_and(|members| members.iter().flatten().next().is_none())
    };
    let are_empty = !names.is_empty() && names.iter().all(is_empty);
    are_empty.then(|| format!("nobody is in `{}`, so Slurm refuses it", names.join(",")))
}

/// Where associations are enforced, the user needs one, and one with each of the `accounts`. 22.05
/// asks for those pairs in any case.
pub(crate) fn missing_association(
    user: &str,
    accounts: &[String],
    cluster: &Cluster,
) -> Option<String> {
    let rows = cluster.accounting.associations.as_ref()?.rows();
    let is_demanded = cluster.settings.enforces_associations()
        || (!accounts.is_empty() && cluster.release.always_demands_pairs());
    // Whose number a uid is cannot be told from associations.
    if !is_demanded || user.parse::<u32>().is_ok() {
        return None;
    }
    let is_own =
        |row: &&Association| row.user.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(user));
    let own: Vec<_> = rows.iter().filter(is_own).collect();
    if own.is_empty() {
        let hint = hint_for(user, rows.iter().filter_map(|row| row.user.as_deref()));
        return Some(format!(
            "`{user}` has no association, which {} demands{hint}",
            if cluster.settings.enforces_associations() {
                "AccountingStorageEnforce"
            } else {
                "Slurm"
            }
        ));
    }
    // 22.05 does not find a pair that is an association in some partitions only.
    let sees_partitions = cluster.release.finds_partition_associations();
    let seen = || own.iter().filter(|row| sees_partitions || row.partition.is_none());
    let is_in = |account: &str| seen().any(|row| row.account.eq_ignore_ascii_case(account));
    let account = accounts.iter().find(|account| !is_in(account))?;
    let remedy = "Slurm demands one for every pair; give `users` or `accounts` alone";
    Some(format!("`{user}` has no association with the account `{account}`, and {remedy}"))
}
