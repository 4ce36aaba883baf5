//! Who may run jobs in a reservation (rule `reservation-access`).

use std::ops::{Index, IndexMut};

use itertools::Itertools;
use strum::VariantArray;

/// The owners that a request names, or that a reservation prints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub users: Vec<String>,
    pub accounts: Vec<String>,
    pub groups: Vec<String>,
}

impl Access {
    /// Slurm wants some list, so this is how sites admit everyone. Root gets in all the same.
    pub const EVERYONE: &str = "-root";

    pub fn is_everyone(&self) -> bool {
        self.users == [Self::EVERYONE] && self.accounts.is_empty() && self.groups.is_empty()
    }

    pub fn is_root_only(&self) -> bool {
        self.users == ["root"]
    }

    /// Each list under its key in a request file.
    pub fn lists(&self) -> [(&'static str, &[String]); 3] {
        [("users", &self.users), ("accounts", &self.accounts), ("groups", &self.groups)]
    }
}

/// The keys of `scontrol` that limit who may use a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, VariantArray)]
pub(crate) enum AccessKey {
    Users,
    Accounts,
    Groups,
    #[strum(serialize = "QOS")]
    Qos,
    #[strum(serialize = "AllowedPartitions")]
    Partitions,
}

impl AccessKey {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|key| key.name() == name)
    }
}

/// Names that are either all allowed or all denied. An empty list keeps nobody out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AccessList {
    pub denies: bool,
    pub names: Vec<String>,
}

impl AccessList {
    /// Reads names as `scontrol` prints them, with a `-` before each that is denied.
    pub fn parse(names: &[String]) -> Self {
        Self {
            denies: !names.is_empty() && names.iter().all(|name| name.starts_with('-')),
            names: names.iter().map(|name| name.strip_prefix('-').unwrap_or(name).into()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Whether only those that it names get in.
    pub fn allows_some(&self) -> bool {
        !self.denies && !self.is_empty()
    }

    /// Whether a job gets in, given whether each name covers it. `None` stands for not known.
    pub fn admits(&self, covers: impl Fn(&str) -> Option<bool>) -> Option<bool> {
        let answers = self.names.iter().map(|name| covers(name)).collect_vec();
        if answers.contains(&Some(true)) {
            Some(!self.denies)
        } else {
            (!answers.contains(&None)).then_some(!self.allows_some())
        }
    }
}

/// A job has to get past every one of these.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AccessLists {
    pub users: AccessList,
    pub accounts: AccessList,
    pub groups: AccessList,
    pub qos: AccessList,
    pub partitions: AccessList,
}

impl AccessLists {
    pub fn is_empty(&self) -> bool {
        AccessKey::VARIANTS.iter().all(|&key| self[key].is_empty())
    }

    /// One list as `scontrol` prints it, such as `Users=-bob`.
    pub fn printed(&self, key: AccessKey) -> String {
        let sign = if self[key].denies { "-" } else { "" };
        let names = self[key].names.iter().map(|name| format!("{sign}{name}")).join(",");
        format!("{}={names}", key.name())
    }
}

impl Index<AccessKey> for AccessLists {
    type Output = AccessList;

    fn index(&self, key: AccessKey) -> &AccessList {
        match key {
            AccessKey::Users => &self.users,
            AccessKey::Accounts => &self.accounts,
            AccessKey::Groups => &self.groups,
            AccessKey::Qos => &self.qos,
            AccessKey::Partitions => &self.partitions,
        }
    }
}

impl IndexMut<AccessKey> for AccessLists {
    fn index_mut(&mut self, key: AccessKey) -> &mut AccessList {
        match key {
            AccessKey::Users => &mut self.users,
            AccessKey::Accounts => &mut self.accounts,
            AccessKey::Groups => &mut self.groups,
            AccessKey::Qos => &mut self.qos,
            AccessKey::Partitions => &mut self.partitions,
        }
    }
}
