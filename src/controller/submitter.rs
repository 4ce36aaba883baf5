//! Whether a reservation's users, groups and accounts admit whoever submits a job (rule
//! `reservation-access`).

use crate::cluster::{AccessKey, AccessLists, Cluster};

/// Who submits a job, as far as that is known.
#[derive(Clone, Copy)]
pub(crate) struct Submitter<'a> {
    pub user: Option<&'a str>,
    pub account: Option<&'a str>,
    /// A group that the user is known to be in.
    pub group: Option<&'a str>,
}

impl Submitter<'_> {
    pub fn is_root(self) -> bool {
        matches!(self.user, Some("root" | "0"))
    }

    /// Whether each of the lists of users, groups and accounts admits them. `None` stands for not
    /// known.
    pub fn admitted_by(
        self,
        cluster: &Cluster,
        lists: &AccessLists,
    ) -> [(AccessKey, Option<bool>); 3] {
        let accounting = &cluster.accounting;
        let is_number = |name: &str| name.parse::<u32>().is_ok();
        let is_user = |name: &str| {
            let user = self.user?;
            // Whose number a uid is cannot be told.
            (is_number(user) == is_number(name)).then_some(user == name)
        };
        let is_member = |group: &str| match self.group {
            Some(own) if own == group => Some(true),
            _ => accounting.directory.is_member(self.user?, group),
        };
        // Users beside accounts stand for just those pairs, and not for the accounts below.
        let are_pairs =
            !lists.accounts.denies && (lists.users.allows_some() || !lists.groups.is_empty());
        let is_in_account = |name: &str| {
            let own = self.account?;
            if !cluster.settings.enforces_associations() {
                Some(own == name)
            } else if own.eq_ignore_ascii_case(name) || are_pairs {
                Some(own.eq_ignore_ascii_case(name))
            } else {
                let mut above = accounting.lineage(own);
                accounting
                    .account(own)
                    .map(|_| above.any(|row| row.account.eq_ignore_ascii_case(name)))
            }
        };
        [
            (AccessKey::Users, lists.users.admits(is_user)),
            (AccessKey::Groups, lists.groups.admits(is_member)),
            (AccessKey::Accounts, lists.accounts.admits(is_in_account)),
        ]
    }
}
