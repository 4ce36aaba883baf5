//! What a create or an update makes of a reservation's lists of who may use it (rule
//! `reservation-access`).

use itertools::Itertools;

use super::Objection;
use crate::cluster::{AccessKey, AccessList, AccessLists, Cluster, Rule, Warning, owners};
use crate::command::{Change, ReservationLine};

const INVALID_ACCOUNT: &str = "Invalid account or account/partition combination specified";

/// One name of a line, with the sign that it has when it reaches the controller.
type Signed<'a> = (Change, &'a str);

fn signed(change: Change, names: &[String]) -> Vec<Signed<'_>> {
    let own_signs = names.iter().map(|name| match (change, name.split_at_checked(1)) {
        (Change::Set, Some(("+", rest))) => (Change::Add, rest),
        (Change::Set, Some(("-", rest))) => (Change::Remove, rest),
        _ => (change, name.as_str()),
    });
    own_signs.collect()
}

fn error_of(key: AccessKey) -> &'static str {
    match key {
        AccessKey::Users => "Invalid user id",
        AccessKey::Accounts => INVALID_ACCOUNT,
        AccessKey::Groups => "Invalid group id",
        AccessKey::Qos => "Invalid qos specification",
        AccessKey::Partitions => "Invalid partition name specified",
    }
}

/// Why the controller does not take this name, if the state proves that it does not.
fn unknown_name(cluster: &Cluster, key: AccessKey, name: &str) -> Option<Warning> {
    let accounting = &cluster.accounting;
    let cause = match key {
        AccessKey::Partitions => {
            cluster.partition(name).is_none().then(|| format!("there is no partition `{name}`"))
        }
        _ if cluster.anonymized => None,
        AccessKey::Users => owners::unknown_user(name, cluster),
        AccessKey::Accounts => owners::unknown_account(name, cluster)
            .filter(|_| cluster.settings.enforces_associations()),
        AccessKey::Groups => None,
        AccessKey::Qos => (accounting.qos.is_some() && accounting.find_qos(name).is_none())
            .then(|| format!("there is no QOS `{name}`")),
    };
    cause.map(|cause| Rule::UnknownName.says(cause))
}

fn check_groups(cluster: &Cluster, groups: &[String]) -> Result<(), Warning> {
    let Some(nobody) = owners::empty_groups(groups, cluster) else { return Ok(()) };
    let unknown = groups.iter().find_map(|name| owners::unknown_group(name, cluster));
    Err(Rule::UnknownName.says(unknown.unwrap_or(nobody)))
}

/// The lists of a new reservation, and what the controller has against their names.
pub(super) fn created(cluster: &Cluster, line: &ReservationLine) -> (AccessLists, Vec<Objection>) {
    use AccessKey::{Accounts, Groups, Partitions, Qos, Users};
    let mut lists = AccessLists::default();
    let mut objections = Vec::new();
    for key in [Accounts, Users, Groups, Qos, Partitions] {
        let Some((_, change, names)) = line.access.iter().find(|(own, ..)| *own == key) else {
            continue;
        };
        let error = if key == Users && cluster.release.has_vague_error_for_users() {
            "Unspecified error"
        } else {
            error_of(key)
        };
        match new_list(cluster, key, &signed(*change, names)) {
            Ok(list) => lists[key] = list,
            Err(cause) => objections.push((error, cause)),
        }
    }
    (lists, objections)
}

fn new_list(
    cluster: &Cluster,
    key: AccessKey,
    names: &[Signed<'_>],
) -> Result<AccessList, Warning> {
    let refuse = |message: String| Err(Rule::ReservationAccess.says(message));
    let with_sign = |wanted: Change| names.iter().filter(move |(sign, _)| *sign == wanted);
    let bare = |wanted: Change| with_sign(wanted).map(|(_, name)| (*name).to_owned()).collect_vec();
    if key == AccessKey::Groups {
        // A name with a sign is looked up as it is, and so is a group without members.
        let groups = bare(Change::Set);
        if groups.is_empty() {
            return refuse("groups can only be allowed, with no sign".into());
        }
        return check_groups(cluster, &groups)
            .map(|()| AccessList { denies: false, names: groups });
    }
    let denies = with_sign(Change::Remove).next().is_some();
    if with_sign(Change::Add).next().is_some() {
        return refuse(format!("only an update can add to {}", key.name()));
    } else if denies && with_sign(Change::Set).next().is_some() {
        return refuse(format!("{}= either allows or denies, and cannot do both", key.name()));
    }
    match names.iter().find_map(|(_, name)| unknown_name(cluster, key, name)) {
        Some(cause) => Err(cause),
        None => {
            Ok(AccessList { denies, names: bare(names.first().map_or(Change::Set, |name| name.0)) })
        }
    }
}

/// The lists after an update, and what the controller has against it.
pub(super) fn updated(
    cluster: &Cluster,
    mut lists: AccessLists,
    line: &ReservationLine,
) -> (AccessLists, Vec<Objection>) {
    use AccessKey::{Accounts, Groups, Partitions, Qos, Users};
    let mut objections = Vec::new();
    for key in [Accounts, Groups, Users, Qos, Partitions] {
        if let Some((_, change, names)) = line.access.iter().find(|(own, ..)| *own == key) {
            let mut names = signed(*change, names);
            // The members of its groups count as users that it has already.
            let is_member = |user: &str| {
                let directory = &cluster.accounting.directory;
                lists
                    .groups
                    .names
                    .iter()
                    .any(|group| directory.is_member(user, group) == Some(true))
            };
            let overlooks_removal =
                !lists.groups.is_empty() && !cluster.release.refuses_removing_strangers();
            names.retain(|&(sign, name)| {
                let is_void = is_member(name) || (sign == Change::Remove && overlooks_removal);
                key != Users || sign == Change::Set || !is_void
            });
            let unknown = names.iter().find_map(|(_, name)| unknown_name(cluster, key, name));
            let list = &mut lists[key];
            let outcome = unknown.map_or(Ok(()), Err).and_then(|()| match key {
                Users | Accounts => edit_owners(cluster, key, list, &names),
                Groups => edit_groups(cluster, list, &names),
                Qos | Partitions => edit_in_turn(key, list, &names),
            });
            objections.extend(outcome.err().map(|cause| (error_of(key), cause)));
        }
        if key == Users && !lists.users.is_empty() && !lists.groups.is_empty() {
            let error = "Reservations can't have users and groups specified, only one or the other";
            objections
                .push((error, Rule::InvalidCommand.says("it cannot have both users and groups")));
        }
    }
    if lists.is_empty() && !line.access.is_empty() {
        let error = "Reservation request lacks users, groups or accounts";
        objections.push((error, Rule::InvalidCommand.says("nobody would be left in it")));
    }
    (lists, objections)
}

fn check_signs(key: AccessKey, names: &[Signed<'_>]) -> Result<(), Warning> {
    let mut after_a_sign = names.iter().skip_while(|(sign, _)| *sign == Change::Set);
    match after_a_sign.find(|(sign, _)| *sign == Change::Set) {
        Some((_, name)) => Err(Rule::ReservationAccess.says(format!(
            "in {}=, `{name}` needs a + or a -, like the name before it",
            key.name()
        ))),
        None => Ok(()),
    }
}

/// A minus takes a name off a list that allows, and puts it on a list that denies or is empty.
fn edit_owners(
    cluster: &Cluster,
    key: AccessKey,
    list: &mut AccessList,
    names: &[Signed<'_>],
) -> Result<(), Warning> {
    check_signs(key, names)?;
    let with_sign = |wanted: Change| {
        names.iter().filter(move |(sign, _)| *sign == wanted).map(|(_, name)| (*name).to_owned())
    };
    let has = |sign: Change| with_sign(sign).next().is_some();
    if !has(Change::Add) && !has(Change::Remove) {
        *list = AccessList { denies: false, names: with_sign(Change::Set).collect() };
        return Ok(());
    }
    let is_careful = cluster.release.edits_deny_lists();
    list.denies = (list.denies && is_careful)
        || (list.is_empty() && has(Change::Remove) && !(has(Change::Add) && is_careful));
    let (leaving, joining) =
        if list.denies { (Change::Add, Change::Remove) } else { (Change::Remove, Change::Add) };
    let needs_name = key == AccessKey::Accounts
        || list.is_empty()
        || cluster.release.refuses_removing_strangers();
    for name in with_sign(leaving) {
        if needs_name && !list.names.contains(&name) {
            let what = if list.denies { "denies" } else { "allows" };
            let listed = if list.is_empty() { "none".into() } else { list.names.join(", ") };
            return Err(Rule::ReservationAccess.says(format!(
                "{name} is not among those whom its {}= {what}: {listed}",
                key.name()
            )));
        }
        list.names.retain(|other| *other != name);
    }
    list.names = list.names.drain(..).chain(with_sign(joining)).unique().collect();
    Ok(())
}

fn edit_groups(
    cluster: &Cluster,
    list: &mut AccessList,
    names: &[Signed<'_>],
) -> Result<(), Warning> {
    if names.first().is_none_or(|(sign, _)| *sign == Change::Set) {
        list.names = names.iter().map(|(_, name)| (*name).to_owned()).collect();
        return check_groups(cluster, &list.names);
    }
    check_signs(AccessKey::Groups, names)?;
    for &(sign, name) in names {
        if sign == Change::Remove {
            list.names.retain(|other| other != name);
        } else if let Some(other) = list.names.iter().find(|other| other.contains(name)) {
            // Slurm looks for the name anywhere in the list's text.
            return Err(Rule::ReservationAccess
                .says(format!("Slurm cannot add {name} beside {other}; give the whole list")));
        } else {
            list.names.push(name.to_owned());
        }
    }
    check_groups(cluster, &list.names)
}

/// For QOS and partitions, a minus holds until the next plus, and the list cannot be emptied.
fn edit_in_turn(
    key: AccessKey,
    list: &mut AccessList,
    names: &[Signed<'_>],
) -> Result<(), Warning> {
    let first_plain = names.iter().position(|(sign, _)| *sign == Change::Set);
    let mut is_minus = false;
    for (position, &(sign, name)) in names.iter().enumerate() {
        if Some(position) == first_plain {
            *list = AccessList::default();
        }
        is_minus = sign == Change::Remove || (is_minus && sign == Change::Set);
        list.names.retain(|other| other != name);
        list.names.extend((is_minus == list.denies).then(|| name.to_owned()));
    }
    if list.is_empty() {
        let message = format!("an update cannot empty {}=, nor make it deny", key.name());
        return Err(Rule::ReservationAccess.says(message));
    }
    Ok(())
}

/// With slurmdbd, the controller looks up the associations of the owners once all else is settled.
pub(super) fn against_associations(cluster: &Cluster, lists: &AccessLists) -> Option<Objection> {
    let AccessLists { users, accounts, groups, .. } = lists;
    let members =
        groups.names.iter().filter_map(|group| cluster.accounting.directory.groups.get(group));
    let members = members.flatten().flatten();
    let are_pairs = accounts.allows_some() && (users.allows_some() || !groups.is_empty());
    let cause = if are_pairs {
        let mut all = users.names.iter().chain(members);
        all.find_map(|user| owners::missing_association(user, &accounts.names, cluster))
    } else {
        let of_user = |user: &String| owners::missing_association(user, &[], cluster);
        let of_account = |account: &String| owners::unknown_account(account, cluster);
        users.names.iter().find_map(of_user).or_else(|| accounts.names.iter().find_map(of_account))
    };
    let cause = cause.filter(|_| !cluster.anonymized)?;
    Some((INVALID_ACCOUNT, Rule::ReservationAccess.says(cause)))
}

/// Warns of names on the line that Slurm takes although they admit nobody, or that the state cannot
/// vouch for.
pub(crate) fn warnings(cluster: &Cluster, line: &ReservationLine) -> Vec<Warning> {
    let mut found = Vec::new();
    let users = &cluster.accounting.directory.users;
    // Only a state that lists the cluster's users makes another name suspect.
    let is_unseen = |name: &str| {
        cluster.accounting.associations.is_some()
            && !users.contains_key(name)
            && cluster.accounting.associations_of(name).next().is_none()
            && name.parse::<u32>().is_err()
    };
    for (key, change, names) in line.access.iter().filter(|_| !cluster.anonymized) {
        found.extend(signed(*change, names).into_iter().filter_map(|(_, name)| {
            match key {
                AccessKey::Users if is_unseen(name) => Some(Rule::AccessUnknown.says(format!(
                    "the state shows no user `{name}`, and Slurm refuses the line if there is none."
                ))),
                AccessKey::Accounts => owners::miscased_account(name, cluster)
                    .or_else(|| owners::unknown_account(name, cluster))
                    .map(|cause| Rule::ReservationAccess.says(cause)),
                AccessKey::Groups => owners::unknown_group(name, cluster)
                    .map(|cause| Rule::ReservationAccess.says(cause)),
                _ => None,
            }
        }));
    }
    found
}
