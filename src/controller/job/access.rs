//! Whether a job's user, account and QOS may use its partition (rule `partition-access`).

use itertools::Itertools;

use super::Submission;
use super::bars::{Bar, Checked, Response};
use crate::cluster::{Association, Qos, Rule};
use crate::command::JobLine;

const NO_ASSOCIATION: &str = "Invalid account or account/partition combination specified";
const INVALID_QOS: &str = "Invalid qos specification";
const DENIED: &str = "Access/permission denied";

impl Checked {
    fn bar(&mut self, response: Response, message: String) {
        self.bars.push(Bar::lasting(Rule::PartitionAccess.says(message), response));
    }

    fn doubt(&mut self, message: String) {
        self.doubts.push(Rule::AccessUnknown.says(message));
    }
}

impl<'a> Submission<'a> {
    /// Returns the account that the job names, or else its user's default.
    pub fn account(&self) -> Option<&'a str> {
        let accounting = &*self.cluster.accounting;
        let by_default = || {
            let user = self.job.user.as_deref()?;
            let only = || {
                accounting.associations_of(user).map(|row| &row.account).dedup().exactly_one().ok()
            };
            accounting.default_accounts.get(user).or_else(only)
        };
        self.job.account.as_ref().or_else(by_default).map(String::as_str)
    }

    /// Returns the user's association for this partition, or else that for all partitions. Without
    /// a user, the account's own stands in.
    pub fn association(&self) -> Option<&'a Association> {
        let accounting = &*self.cluster.accounting;
        let account = self.account()?;
        let Some(user) = &self.job.user else { return accounting.account(account) };
        let rows = accounting
            .associations_of(user)
            .filter(|row| row.account.eq_ignore_ascii_case(account));
        let rows = rows
            .filter(|row| row.partition.as_ref().is_none_or(|name| *name == self.partition.name));
        rows.max_by_key(|row| row.partition.is_some())
    }

    /// Returns the QOS that the job names, or else its association's default.
    pub fn qos_name(&self) -> Option<&'a str> {
        if let Some(name) = &self.job.qos {
            return Some(name);
        }
        let association = self.association()?;
        let only = association.qos.iter().exactly_one().ok();
        Some(association.default_qos.as_ref().or(only).map_or("normal", String::as_str))
    }

    pub fn qos(&self) -> Option<&'a Qos> {
        self.cluster.accounting.find_qos(self.qos_name()?)
    }

    /// Returns the same job under each other account and QOS that its submitter has.
    pub fn other_credentials(&self) -> Vec<JobLine> {
        let accounting = &self.cluster.accounting;
        let job = self.job;
        let rows = match &job.user {
            Some(user) => accounting.associations_of(user).collect_vec(),
            None => Vec::from_iter(self.association()),
        };
        let is_named = |row: &&Association| {
            job.account.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&row.account))
        };
        let with_row = |row: &'a Association| {
            let account = (self.account() != Some(&row.account))
                .then(|| row.account.clone())
                .or(job.account.clone());
            let each_qos = std::iter::once(None).chain(row.qos.iter().cloned().map(Some));
            each_qos.map(move |qos| JobLine { account: account.clone(), qos, ..job.clone() })
        };
        rows.into_iter().filter(is_named).flat_map(with_row).filter(|other| other != job).collect()
    }

    pub fn who(&self) -> String {
        let account = self.job.account.as_ref().map(|name| format!("account {name}"));
        self.job.user.clone().or(account).unwrap_or("the job's user".into())
    }

    fn is_root(&self) -> bool {
        matches!(self.job.user.as_deref(), Some("root" | "0"))
    }

    pub(super) fn check_access(&self) -> Checked {
        let mut checked = Checked::default();
        self.check_association(&mut checked);
        self.check_user(&mut checked);
        self.check_account(&mut checked);
        self.check_qos(&mut checked);
        checked
    }

    fn check_association(&self, checked: &mut Checked) {
        let accounting = &self.cluster.accounting;
        if !self.cluster.settings.enforces_associations() {
            return;
        }
        if accounting.associations.is_none() {
            let fact =
                "AccountingStorageEnforce is set, and the state lacks the associations and QOS";
            return checked.doubt(format!("{fact}; `scarve snapshot` takes them from sacctmgr."));
        }
        // A number or a stand-in cannot be looked up by name.
        let is_named = |user: &&String| !self.cluster.anonymized && user.parse::<u32>().is_err();
        let Some(user) =
            self.job.user.as_ref().filter(is_named).filter(|_| self.association().is_none())
        else {
            return;
        };
        let partition = &self.partition.name;
        match self.account() {
            Some(account) => checked.bar(
                Response::Error(NO_ASSOCIATION),
                format!(
                    "{user} has no association with account {account} for partition {partition}."
                ),
            ),
            None if accounting.associations_of(user).next().is_none() => checked.bar(
                Response::Error(NO_ASSOCIATION),
                format!("{user} has no association, and those are enforced."),
            ),
            None => checked.doubt(format!("the state lacks the default account of {user}.")),
        }
    }

    fn check_user(&self, checked: &mut Checked) {
        let access = &self.partition.access;
        let name = &self.partition.name;
        if self.is_root() {
            if access.denies_root {
                checked.bar(
                    Response::Error("Invalid user id"),
                    format!("partition {name} has DisableRootJobs=YES."),
                );
            }
            return;
        }
        // A job that is in the queue has been submitted by root, whomever it runs for.
        if access.root_only && self.job.id().is_none() {
            let job = self.job;
            let fact = format!("partition {name} has RootOnly=YES");
            if job.user.is_some() || job.group.is_some() || job.account.is_some() {
                checked.bar(Response::Error(DENIED), format!("{fact}."));
            } else {
                checked.doubt(format!("{fact}, so only root can submit to it."));
            }
        }
        if access.allow_groups.is_empty() {
            return;
        }
        let directory = &self.cluster.accounting.directory;
        let is_member = |group: &String| {
            if self.job.group.as_ref() == Some(group) {
                return Some(true);
            }
            directory.is_member(self.job.user.as_deref()?, group)
        };
        let answers = access.allow_groups.iter().map(is_member).collect_vec();
        let fact = format!("partition {name} has AllowGroups={}", access.allow_groups.join(","));
        if answers.iter().all(|answer| *answer == Some(false)) {
            let response = self
                .over_limit("PartitionConfig", "User's group not permitted to use this partition");
            checked.bar(response, format!("{fact}, which leaves out {}.", self.who()));
        } else if !answers.contains(&Some(true)) {
            checked.doubt(format!(
                "{fact}, and the state does not say whether {} is a member.",
                self.who()
            ));
        }
    }

    /// Whether the partition's lists of accounts admit the job's, whether or not they are enforced.
    pub fn is_account_listed(&self) -> Option<bool> {
        let access = &self.partition.access;
        let is_allow_list = !access.allow_accounts.is_empty();
        let list = if is_allow_list { &access.allow_accounts } else { &access.deny_accounts };
        if list.is_empty() {
            return Some(true);
        }
        let account = self.account()?;
        let accounting = &self.cluster.accounting;
        let is_hierarchical = self.cluster.release.lists_accounts_by_association();
        let above =
            accounting.lineage(account).map(|row| row.account.as_str()).filter(|_| is_hierarchical);
        let is_listed = above
            .chain([account])
            .any(|own| list.iter().any(|name| name.eq_ignore_ascii_case(own)));
        // An account above it could be the one that is listed.
        let is_refused = self.job.pending_reason() == Some("PartitionConfig");
        let is_certain =
            is_listed || is_refused || !is_hierarchical || accounting.associations.is_some();
        is_certain.then_some(is_listed == is_allow_list)
    }

    fn check_account(&self, checked: &mut Checked) {
        let Submission { cluster, partition, .. } = *self;
        if cluster.release.lists_accounts_by_association()
            && !cluster.settings.enforces_associations()
        {
            return;
        }
        let fact = || {
            describe_lists(
                &partition.name,
                "Accounts",
                &partition.access.allow_accounts,
                &partition.access.deny_accounts,
            )
        };
        match self.is_account_listed() {
            Some(true) => {}
            Some(false) => checked.bar(
                self.over_limit("PartitionConfig", NO_ASSOCIATION),
                format!(
                    "{}, which leaves out account {}.",
                    fact(),
                    self.account().unwrap_or_default()
                ),
            ),
            None => checked.doubt(format!(
                "{}, and the state does not say whether that admits {}.",
                fact(),
                self.who()
            )),
        }
    }

    fn check_qos(&self, checked: &mut Checked) {
        let Submission { cluster, partition, .. } = *self;
        let allowed = &partition.access.allow_qos;
        let denied = &partition.access.deny_qos;
        let fact = || describe_lists(&partition.name, "Qos", allowed, denied);
        let Some(name) = self.qos_name() else {
            if !allowed.is_empty() || !denied.is_empty() {
                checked.doubt(format!(
                    "{}, and the state does not say which QOS {} has.",
                    fact(),
                    self.who()
                ));
            }
            return;
        };
        let has = |list: &[String]| list.iter().any(|other| other.eq_ignore_ascii_case(name));
        let is_left_out = if allowed.is_empty() { has(denied) } else { !has(allowed) };
        let association = self.association().filter(|_| cluster.settings.enforces_qos());
        if cluster.accounting.qos.is_some() && self.qos().is_none() {
            checked.bar(Response::Error(INVALID_QOS), format!("there is no QOS {name}."));
        } else if association.is_some_and(|row| !has(&row.qos)) && self.job.id().is_none() {
            checked.bar(
                Response::Error(INVALID_QOS),
                format!("{} may not use the QOS {name}.", self.who()),
            );
        } else if is_left_out {
            let response = self.over_limit("QOSNotAllowed", INVALID_QOS);
            checked.bar(
                response,
                format!("{}, which leaves out the QOS {name} of {}.", fact(), self.who()),
            );
        }
    }
}

/// A list that allows overrides one that denies, so only that one is named.
fn describe_lists(partition: &str, key: &str, allowed: &[String], denied: &[String]) -> String {
    let (verb, list) = if allowed.is_empty() { ("Deny", denied) } else { ("Allow", allowed) };
    format!("partition {partition} has {verb}{key}={}", list.join(","))
}
