//! Who exists and who may do what: slurmdbd's associations and QOS, and the system's users and
//! groups.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::{Schedule, Seconds};

/// Each part is `None` or empty where the state does not have it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Accounting {
    /// Those of this cluster alone.
    pub associations: Option<Associations>,
    pub qos: Option<Vec<Qos>>,
    /// By user.
    pub default_accounts: BTreeMap<String, String>,
    /// By user, whether `AdminLevel` lets them make and change reservations.
    pub is_operator: BTreeMap<String, bool>,
    pub directory: Directory,
    /// By name, the last stretch of time for which there was such a reservation.
    pub reservations: Option<BTreeMap<String, Schedule>>,
}

/// A large site has tens of thousands, and a plan looks its owners up for each kind of node in each
/// partition.
#[derive(Clone, Debug)]
pub(crate) struct Associations {
    rows: Vec<Association>,
    by_user: HashMap<String, Vec<usize>>,
    /// The accounts' own rows, by their names in lower case.
    by_account: HashMap<String, usize>,
}

impl Associations {
    pub fn new(rows: Vec<Association>) -> Self {
        let numbered = || rows.iter().enumerate();
        let by_user =
            numbered().filter_map(|(index, row)| Some((row.user.clone()?, index))).into_group_map();
        let own = numbered().rev().filter(|(_, row)| row.user.is_none());
        let by_account =
            own.map(|(index, row)| (row.account.to_ascii_lowercase(), index)).collect();
        Self { rows, by_user, by_account }
    }

    pub fn rows(&self) -> &[Association] {
        &self.rows
    }
}

/// One row of `sacctmgr show associations`, with what it inherits filled in as `sacctmgr` prints
/// it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Association {
    pub account: String,
    /// `None` for the account's own row.
    pub user: Option<String>,
    /// Set if it holds in this partition only.
    pub partition: Option<String>,
    /// The account above it, on an account's own row.
    pub parent: Option<String>,
    pub qos: Vec<String>,
    pub default_qos: Option<String>,
    pub limits: JobLimits,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Qos {
    pub name: String,
    /// In lower case, such as `denyonlimit` and `overpartqos`.
    pub flags: Vec<String>,
    /// The QOS whose jobs it may preempt.
    pub preempts: Vec<String>,
    /// What happens to its own jobs when they are preempted, in upper case. `None` is the cluster's
    /// `PreemptMode`.
    pub preempt_mode: Option<String>,
    pub grace_time: Option<Seconds>,
    pub limits: JobLimits,
}

/// Amounts by the name of the resource in lower case, such as `cpu`, `node` or `gres/gpu:a100`.
/// `mem` is in megabytes.
pub(crate) type TresAmounts = BTreeMap<String, u64>;

/// The limits of an association or a QOS that can keep a single job from ever starting.
#[derive(Clone, Debug, Default)]
pub(crate) struct JobLimits {
    /// `MaxWall`.
    pub max_wall: Option<Seconds>,
    /// `MaxTRES`, which is per job.
    pub per_job: TresAmounts,
    /// `MaxTRESPerNode`.
    pub per_node: TresAmounts,
    /// `MaxTRESPerUser`, of a QOS.
    pub per_user: TresAmounts,
    /// `MaxTRESPerAccount`, of a QOS.
    pub per_account: TresAmounts,
    /// `GrpTRES`.
    pub group: TresAmounts,
    /// `MinTRES`, of a QOS.
    pub least_per_job: TresAmounts,
    /// The name of a limit on the number of jobs that is 0, such as `MaxJobs` or `GrpSubmit`.
    pub allows_no_job: Option<&'static str>,
}

/// The system's users and groups. A name that is in neither map was not looked up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Directory {
    /// Whether each exists.
    pub users: BTreeMap<String, bool>,
    /// The members of each, those with it as their primary group included. `None` if there is no
    /// such group.
    pub groups: BTreeMap<String, Option<BTreeSet<String>>>,
}

impl Accounting {
    pub fn find_qos(&self, name: &str) -> Option<&Qos> {
        self.qos.iter().flatten().find(|qos| qos.name.eq_ignore_ascii_case(name))
    }

    /// The account's own association.
    pub fn account(&self, name: &str) -> Option<&Association> {
        let all = self.associations.as_ref()?;
        all.by_account.get(&name.to_ascii_lowercase()).map(|&index| &all.rows[index])
    }

    /// The account's own association, and then those of the accounts above it.
    pub fn lineage(&self, account: &str) -> impl Iterator<Item = &Association> + use<'_> {
        // The bound keeps a damaged file, in which accounts are each other's parents, from looping.
        let most = self.associations.as_ref().map_or(0, |all| all.by_account.len());
        std::iter::successors(self.account(account), |row| self.account(row.parent.as_deref()?))
            .take(most)
    }

    pub fn associations_of<'a>(
        &'a self,
        user: &str,
    ) -> impl Iterator<Item = &'a Association> + use<'a> {
        let own = self.associations.as_ref().and_then(|all| Some((all, all.by_user.get(user)?)));
        own.into_iter().flat_map(|(all, indices)| indices.iter().map(|&index| &all.rows[index]))
    }
}

impl Qos {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|other| other == flag)
    }
}

impl Directory {
    /// `None` if the group was not looked up.
    pub fn is_member(&self, user: &str, group: &str) -> Option<bool> {
        Some(self.groups.get(group)?.as_ref().is_some_and(|members| members.contains(user)))
    }
}
