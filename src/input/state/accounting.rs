//! Associations, QOS and who exists. A list that may lack rows is set aside, since it would prove
//! false absences.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::entry::Entry;
use super::findings::Findings;
use super::record::Form;
use super::roster::{Roster, Row, Subject};
use super::settings::UNNAMED;
use super::times;
use crate::cluster::time::MINUTE;
use crate::cluster::{
    Accounting, Association, Associations, Cluster, Directory, GapStatus, JobLimits, Qos, Schedule,
    Topic, TresAmounts,
};
use crate::input::{InputError, values};

pub(in crate::input) const ASSOCIATIONS: &str = "sacctmgr -P show assoc \
                                                 format=Cluster,Account,User,Partition,ParentName,\
                                                 QOS,DefaultQOS,MaxWall,MaxTRES,MaxTRESPerNode,\
                                                 GrpTRES,MaxJobs,MaxSubmit,GrpJobs,GrpSubmit";
pub(in crate::input) const QOS: &str = "sacctmgr -P show qos";
pub(in crate::input) const DEFAULT_ACCOUNTS: &str =
    "sacctmgr -P show user format=User,DefaultAccount,AdminLevel";
/// Without a start, `sacctmgr` lists only the last day's.
pub(in crate::input) const RESERVATIONS: &str =
    "sacctmgr -P show reservation format=Cluster,Name,TimeStart,TimeEnd start=2000-01-01";

const ASSOCIATION_COLUMNS: &str = "Partition ParentName MaxWall MaxTRES MaxTRESPerNode GrpTRES \
                                   MaxJobs MaxSubmit GrpJobs GrpSubmit";
const QOS_COLUMNS: &str = "Flags Preempt PreemptMode GraceTime MaxWall MaxTRES MaxTRESPerNode \
                           MaxTRESPU MaxTRESPA GrpTRES MinTRES MaxJobsPU MaxSubmitPU MaxJobsPA \
                           MaxSubmitPA GrpJobs GrpSubmit";
const JOB_COUNTS: [&str; 8] = [
    "MaxJobs",
    "MaxSubmit",
    "GrpJobs",
    "GrpSubmit",
    "MaxJobsPU",
    "MaxSubmitPU",
    "MaxJobsPA",
    "MaxSubmitPA",
];

pub(super) fn read(
    rosters: &[Roster<'_>],
    cluster: &Cluster,
    jobs: &[Entry<'_>],
    findings: &mut Findings,
) -> Result<Accounting, InputError> {
    let about = |subject| {
        rosters.iter().filter(move |roster| roster.subject == subject && !roster.is_partial)
    };
    for roster in rosters.iter().filter(|roster| roster.is_partial) {
        let command = [(Subject::Associations, ASSOCIATIONS), (Subject::Qos, QOS)]
            .into_iter()
            .find(|(subject, _)| *subject == roster.subject);
        let message = format!(
            "{}: this list was narrowed by its command, wrapped or cut short, so it is not used",
            roster.place
        );
        findings.note(
            Topic::Accounting,
            GapStatus::Missing,
            message,
            command.map(|(_, command)| command),
        );
    }
    let mut accounting = Accounting::default();
    for roster in about(Subject::Associations) {
        let rows = associations(roster, &cluster.name)?;
        accounting
            .directory
            .users
            .extend(rows.iter().filter_map(|row| Some((row.user.clone()?, true))));
        if accounting.associations.is_none() {
            let doubt = doubt_of_associations(roster, &rows, cluster);
            accounting.associations =
                accept(roster, doubt, ASSOCIATION_COLUMNS, ASSOCIATIONS, findings)
                    .then(|| Associations::new(rows));
        }
    }
    for roster in about(Subject::Qos) {
        let rows: Vec<Qos> = roster.rows().map(|row| qos(&row)).try_collect()?;
        if accounting.qos.is_none() {
            let doubt = doubt_of_qos(&rows, &accounting, cluster);
            accounting.qos = accept(roster, doubt, QOS_COLUMNS, QOS, findings).then_some(rows);
        }
    }
    let defaults = about(Subject::DefaultAccounts).flat_map(Roster::rows);
    accounting.default_accounts =
        defaults.filter_map(|row| row.text("User").zip(row.text("Def Acct"))).collect();
    let levels = about(Subject::DefaultAccounts).flat_map(Roster::rows);
    accounting.is_operator =
        levels.filter_map(|row| Some((row.text("User")?, row.text("Admin")? != "None"))).collect();
    add_seen_users(&mut accounting.directory, cluster, jobs);
    for row in about(Subject::Users).chain(about(Subject::Groups)).flat_map(Roster::rows) {
        let Some(exists) = row.get("Exists").map(|cell| cell.parse(values::truth)).transpose()?
        else {
            continue;
        };
        let members = || exists.then(|| row.list("Members").into_iter().collect());
        accounting.directory.users.extend(row.text("User").map(|user| (user, exists)));
        accounting.directory.groups.extend(row.text("Group").map(|group| (group, members())));
    }
    accounting.reservations =
        about(Subject::Reservations).next().map(|roster| last_runs(roster, cluster));
    Ok(accounting)
}

/// An update starts a new row, so rows that follow on from each other are one run.
fn last_runs(roster: &Roster<'_>, cluster: &Cluster) -> BTreeMap<String, Schedule> {
    let is_ours = |row: &Row<'_>| {
        row.get("Cluster").is_none_or(|name| name.value.eq_ignore_ascii_case(&cluster.name))
    };
    let rows = roster.rows().filter(is_ours).filter_map(|row| {
        let time = |heading| times::printed(&row.get(heading)?.value, &cluster.clock.zone).ok();
        Some((time("TimeStart")?, time("TimeEnd")?, row.text("Name")?))
    });
    let mut runs = BTreeMap::<String, Schedule>::new();
    for (start, end, name) in
        rows.filter(|(start, end, _)| start <= end && *start <= cluster.now()).sorted()
    {
        let earlier = runs.get(&name).filter(|run| start <= run.end + MINUTE).map(|run| run.start);
        runs.insert(name, Schedule::once(earlier.unwrap_or(start), end));
    }
    runs
}

pub(super) fn is_readable(roster: &Roster<'_>) -> bool {
    match roster.subject {
        Subject::Associations => {
            roster.rows().all(|row| row.get("Account").is_some() && limits(&row).is_ok())
        }
        Subject::Qos => roster.rows().all(|row| qos(&row).is_ok()),
        _ => true,
    }
}

/// Whether the list is used. Either way, what it lacks is noted.
fn accept(
    roster: &Roster<'_>,
    doubt: Option<String>,
    columns: &str,
    command: &'static str,
    findings: &mut Findings,
) -> bool {
    let place = roster.place;
    let lacking = columns.split(' ').filter(|column| !roster.has(column)).join(", ");
    if let Some(doubt) = &doubt {
        let message = format!("{place}: this list {doubt}, so it is not used");
        findings.note(Topic::Accounting, GapStatus::Missing, message, Some(command));
    } else if !lacking.is_empty() {
        let message =
            format!("{place}: this list lacks {lacking}, so that is assumed not to be set");
        findings.note(Topic::Accounting, GapStatus::Assumed, message, Some(command));
    }
    doubt.is_none()
}

fn associations(roster: &Roster<'_>, cluster: &str) -> Result<Vec<Association>, InputError> {
    let has_parents = roster.has("ParentName");
    let is_only = cluster == UNNAMED && roster.rows().map(|row| row.text("Cluster")).all_equal();
    let is_ours = |row: &Row<'_>| {
        is_only || row.get("Cluster").is_none_or(|name| name.value.eq_ignore_ascii_case(cluster))
    };
    let read = |row: Row<'_>| {
        let account = row
            .text("Account")
            .ok_or_else(|| row.0[0].place.error("this association has no account"))?;
        let user = row.text("User");
        let parent = if has_parents {
            row.text("ParentName")
        } else {
            (account != "root").then(|| "root".into())
        };
        Ok(Association {
            parent: parent.filter(|_| user.is_none()),
            account,
            user,
            partition: row.text("Partition"),
            qos: row.list("QOS"),
            default_qos: row.text("Def QOS"),
            limits: limits(&row)?,
        })
    };
    roster.rows().filter(is_ours).map(read).collect()
}

fn doubt_of_associations(
    roster: &Roster<'_>,
    rows: &[Association],
    cluster: &Cluster,
) -> Option<String> {
    let accounts: HashSet<&str> =
        rows.iter().filter(|row| row.user.is_none()).map(|row| &*row.account).collect();
    // Where associations are not enforced, a job can name any account.
    let in_use = cluster
        .jobs
        .iter()
        .filter(|_| cluster.settings.enforces_associations())
        .filter_map(|job| job.account.as_deref());
    let mut named =
        rows.iter().map(|row| row.parent.as_deref().unwrap_or(&row.account)).chain(in_use);
    if rows.is_empty() {
        Some(format!("has no association of the cluster {}", cluster.name))
    } else if rows.iter().all(|row| row.user.as_deref() != Some("root")) {
        // Slurm 22.05 shows anyone the account root, but only an operator the user.
        Some(
            "lacks the user root, as it does if PrivateData hides other users' associations".into(),
        )
    } else if !roster.has("QOS") {
        Some("lacks the column QOS".into())
    } else {
        named
            .find(|account| !accounts.contains(account))
            .map(|account| format!("lacks the account {account}"))
    }
}

fn qos(row: &Row<'_>) -> Result<Qos, InputError> {
    let grace_time =
        row.get("GraceTime").map(|cell| cell.parse(values::printed_duration)).transpose()?;
    Ok(Qos {
        name: row.text("Name").ok_or_else(|| row.0[0].place.error("this QOS has no name"))?,
        flags: row.list("Flags").iter().map(|flag| flag.to_lowercase()).collect(),
        preempts: row.list("Preempt"),
        preempt_mode: row
            .text("PreemptMode")
            .map(|mode| mode.to_uppercase())
            .filter(|mode| mode != "CLUSTER"),
        grace_time: grace_time.filter(|time| time.0 > 0),
        limits: limits(row)?,
    })
}

fn doubt_of_qos(rows: &[Qos], accounting: &Accounting, cluster: &Cluster) -> Option<String> {
    let listed: HashSet<String> = rows.iter().map(|qos| qos.name.to_lowercase()).collect();
    let allowed =
        accounting.associations.iter().flat_map(Associations::rows).flat_map(|row| &row.qos);
    let of_partitions = cluster.partitions.iter().filter_map(|partition| partition.qos.as_ref());
    let absent =
        allowed.chain(of_partitions).unique().find(|name| !listed.contains(&name.to_lowercase()));
    rows.is_empty()
        .then(|| "is empty".into())
        .or(absent.map(|name| format!("lacks the QOS {name}")))
}

fn limits(row: &Row<'_>) -> Result<JobLimits, InputError> {
    let amounts = |heading| row.get(heading).map_or(Ok(BTreeMap::new()), |cell| cell.parse(tres));
    Ok(JobLimits {
        max_wall: row
            .get("MaxWall")
            .map(|cell| cell.parse(values::printed_duration))
            .transpose()?,
        per_job: amounts("MaxTRES")?,
        per_node: amounts("MaxTRESPerNode")?,
        per_user: amounts("MaxTRESPU")?,
        per_account: amounts("MaxTRESPA")?,
        group: amounts("GrpTRES")?,
        least_per_job: amounts("MinTRES")?,
        allows_no_job: JOB_COUNTS
            .into_iter()
            .find(|limit| row.get(limit).is_some_and(|cell| cell.value == "0")),
    })
}

/// `cpu=8,mem=62.50G`. Each unit is 1024 of the one before, and memory starts from megabytes.
fn tres(list: &str) -> Result<TresAmounts, String> {
    let amount = |pair: &str| {
        let (name, text) = pair.split_once('=')?;
        let name = name.to_lowercase();
        let digits = text.trim_end_matches(char::is_alphabetic);
        let power = ["", "K", "M", "G", "T", "P"]
            .iter()
            .position(|unit| *unit == &text[digits.len()..])? as i32;
        let power = if name == "mem" && power > 0 { power - 2 } else { power };
        let number = digits.parse::<f64>().ok().filter(|number| *number >= 0.0)?;
        Some((name, (number * 1024_f64.powi(power)).round() as u64))
    };
    list.split(',')
        .map(|pair| amount(pair).ok_or_else(|| format!("`{pair}` is not an amount such as cpu=8")))
        .collect()
}

fn add_seen_users(directory: &mut Directory, cluster: &Cluster, jobs: &[Entry<'_>]) {
    // A table can cut a name short.
    let of_jobs = jobs
        .iter()
        .filter(|job| job.form() != Form::Table)
        .filter_map(|job| job.text("UserId")?.split('(').next());
    let of_reservations = cluster
        .reservations
        .iter()
        .flat_map(|held| &held.access.users)
        .map(|user| user.trim_start_matches('-'));
    directory.users.extend(
        of_jobs.dedup().chain(of_reservations).unique().map(|user| (user.to_owned(), true)),
    );
}
