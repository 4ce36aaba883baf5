//! Looks up users and groups. This machine's database need not be the controller's, so a source is
//! believed only once it has shown that it knows the cluster's users, and any other name is left
//! open.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::client::{Budget, command, fresh_word};
use crate::cluster::Access;

/// So many users are enough to tell whether a source knows the cluster's.
const WITNESSES: usize = 10;
/// Where users cannot be listed, no more than these are asked for by name.
const MOST_BY_NAME: usize = 500;
/// What `getent` exits with if a name is not found.
const NOT_FOUND: i32 = 2;

type Members = BTreeSet<String>;

/// The tables of what was found out. `shown` are the users that Slurm shows, the surest first.
pub(super) fn look_up(shown: &[&str], groups: &[&str], owners: &Access, budget: Budget) -> String {
    let groups = owners
        .groups
        .iter()
        .map(String::as_str)
        .chain(groups.iter().copied())
        .unique()
        .collect_vec();
    if groups.is_empty() && owners.users.is_empty() {
        return String::new();
    }
    // Every machine has these two, and Slurm takes any number for a uid.
    let is_telling =
        |user: &&str| !matches!(*user, "root" | "nobody") && user.parse::<u32>().is_err();
    let asked = owners.users.iter().map(String::as_str).filter(is_telling).unique().collect_vec();
    let witnesses = shown.iter().copied().filter(is_telling).take(WITNESSES).collect_vec();
    let Some(absent) = absent_users(&witnesses, &asked, budget) else { return String::new() };
    let present = witnesses
        .iter()
        .chain(&asked)
        .copied()
        .filter(|user| !absent.contains(*user))
        .collect_vec();

    let is_for_request = *owners != Access::default();
    let by_name = asked.iter().chain(shown).copied().unique().collect_vec();
    let by_name = Some(&by_name[..]).filter(|users| is_for_request && users.len() <= MOST_BY_NAME);
    let is_credible = !groups.is_empty()
        && !present.is_empty()
        && getent("passwd", &present, budget).is_some_and(|(all, _)| all);
    let found = if is_credible {
        members(&groups, &present, by_name, budget)
    } else {
        refused_groups(&owners.groups, budget)
    };

    let word = |exists| if exists { "yes" } else { "no" };
    let users = asked.iter().map(|user| format!("{user}|{}\n", word(!absent.contains(*user))));
    let groups = found.iter().map(|(group, members)| {
        format!("{group}|{}|{}\n", word(members.is_some()), members.iter().flatten().join(","))
    });
    let table = |header: &str, rows: String| {
        if rows.is_empty() { rows } else { format!("{header}\n{rows}") }
    };
    table("User|Exists", users.collect()) + &table("Group|Exists|Members", groups.collect())
}

/// `squeue` resolves names as Slurm does, wherever it really runs. `None` if it does not tell users
/// from others.
fn absent_users(witnesses: &[&str], asked: &[&str], budget: Budget) -> Option<BTreeSet<String>> {
    let nobody = fresh_word();
    let names = witnesses.iter().chain(asked).chain([&nobody.as_str()]).join(",");
    let answer = budget
        .run(command("squeue -h").args([format!("--name={nobody}"), format!("--user={names}")]))
        .ok()?;
    let refused = answer.errors.lines().filter_map(|line| line.split_once("Invalid user: "));
    let absent: BTreeSet<String> = refused.map(|(_, name)| name.trim().to_owned()).collect();
    let knows_some = witnesses.is_empty() || witnesses.iter().any(|user| !absent.contains(*user));
    (absent.contains(&nobody) && knows_some).then_some(absent)
}

/// `sacct` is the only client that resolves a group, and it does not say who is in it.
fn refused_groups(groups: &[String], budget: Budget) -> BTreeMap<&str, Option<Members>> {
    let is_refused = |group: &&String| {
        let answer = budget.run(command("sacct -n -X -S now").arg(format!("--group={group}")));
        answer.is_ok_and(|answer| answer.errors.contains("Invalid group id"))
    };
    groups.iter().unique().filter(is_refused).map(|group| (group.as_str(), None)).collect()
}

/// Whether every key was found, and the lines of those that were.
fn getent(database: &str, keys: &[&str], budget: Budget) -> Option<(bool, String)> {
    let answer = budget.run(command("getent --").arg(database).args(keys)).ok()?;
    matches!(answer.status.code(), Some(0 | NOT_FOUND))
        .then_some((answer.status.success(), answer.output))
}

/// A group's entry leaves out those whose primary group it is, so its members are known only if all
/// users can be listed, or if `by_name` has everyone who matters.
fn members<'g>(
    groups: &[&'g str],
    present: &[&str],
    by_name: Option<&[&str]>,
    budget: Budget,
) -> BTreeMap<&'g str, Option<Members>> {
    let entries = groups
        .iter()
        .filter_map(|&group| Some((group, getent("group", &[group], budget)?)))
        .collect_vec();
    let gids = listed_gids(present, budget).or_else(|| gids_by_name(by_name?, budget));
    let read = |(group, (exists, entry)): (&'g str, (bool, String))| {
        if !exists {
            return Some((group, None));
        }
        let (_, _, gid, listed) = entry.trim().split(':').collect_tuple()?;
        let others =
            gids.as_ref()?.iter().filter(|(_, own)| own == gid).map(|(user, _)| user.as_str());
        Some((group, Some(listed.split_terminator(',').chain(others).map(str::to_owned).collect())))
    };
    entries.into_iter().filter_map(read).collect()
}

/// Each user with a gid. `None` if the list lacks users that exist, as sssd's usually does.
fn listed_gids(present: &[&str], budget: Budget) -> Option<Vec<(String, String)>> {
    let gids = primary_gids(&getent("passwd", &[], budget)?.1);
    present.iter().all(|user| gids.iter().any(|(listed, _)| listed == user)).then_some(gids)
}

/// sssd can also hide a group's members, and then tells only each user's groups.
fn gids_by_name(users: &[&str], budget: Budget) -> Option<Vec<(String, String)>> {
    let mut gids = primary_gids(&getent("passwd", users, budget)?.1);
    for line in getent("initgroups", users, budget)?.1.lines() {
        let mut words = line.split_whitespace();
        let user = words.next().unwrap_or_default();
        gids.extend(words.map(|gid| (user.to_owned(), gid.to_owned())));
    }
    Some(gids)
}

fn primary_gids(passwd: &str) -> Vec<(String, String)> {
    let entries = passwd.lines().filter_map(|line| line.split(':').next_tuple());
    entries.map(|(user, _, _, gid)| (user.to_owned(), gid.to_owned())).collect()
}
