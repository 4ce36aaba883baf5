//! Slurm releases, and the behaviour that changed between them.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release(u16, u16, u16);

impl Release {
    /// Whether the controller model was tried against this series.
    pub fn is_verified(self) -> bool {
        matches!((self.0, self.1), (22, 5) | (24, 11) | (26, 5))
    }

    pub fn has_comments(self) -> bool {
        self >= Self(23, 2, 0)
    }

    /// Reservations go through the job selector, and can hold GPUs (rules `trial-job`,
    /// `cores-only`).
    pub fn reserves_gpus(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// `AllowAccounts` and `DenyAccounts` cover the accounts below those listed, and count only
    /// where associations are enforced (rule `partition-access`).
    pub fn lists_accounts_by_association(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// An update that gives a job a list of reservations keeps all of it. 22.05 keeps the first and
    /// 24.11 all; the releases between are taken to be like the older.
    pub fn updates_reservation_lists(self) -> bool {
        self >= Self(24, 11, 0)
    }

    pub fn has_user_delete(self) -> bool {
        self >= Self(24, 5, 0)
    }

    /// `MaxCPUsPerNode` shuts out `--exclusive=user` and `=mcs` too (rule `partition-limits`).
    /// 22.05 does so and 24.11 does not; the releases between are taken to be like the older.
    pub fn caps_any_exclusive(self) -> bool {
        self < Self(24, 11, 0)
    }

    /// A typed GPU reservation also keeps untyped jobs off (rule `typed-and-untyped`).
    pub fn adds_untyped_twin(self) -> bool {
        self >= Self(25, 5, 0)
    }

    /// The number of a gres.conf line is taken for a GPU's index (rule `gres-lines`).
    pub fn confuses_gres_lines(self) -> bool {
        self < Self(25, 5, 3)
    }

    /// The limit on restricted cores is lost when a socket has no GPU to offer (rule
    /// `restricted-cores`).
    pub fn miscounts_restricted_cores(self) -> bool {
        self < Self(25, 11, 0)
    }

    /// The selector takes no more cores than a request has, may use several sockets for one CPU,
    /// counts only a partition's own jobs against its limits, and refuses if it finds too few GPUs
    /// (rules `tres-rounds-up`, `no-core-count`, `partition-limits`).
    pub fn has_revised_selector(self) -> bool {
        self >= Self(25, 11, 0)
    }

    /// A single node is the first that fits, not the tightest (rule `node-choice`).
    pub fn takes_first_node(self) -> bool {
        self >= Self(26, 5, 0)
    }

    /// The request must fit at its start, instead of whenever jobs end (rules `jobs-at-start`,
    /// `old-admission`).
    pub fn checks_start(self) -> bool {
        self >= Self(25, 11, 2)
    }

    /// Maintenance refuses a reservation of cores that overlaps it (rule `overlap-and-maint`).
    pub fn maintenance_blocks(self) -> bool {
        self >= Self(25, 11, 6) || !self.reserves_gpus()
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text.split(['.', '-']).map(str::parse::<u16>);
        match (numbers.next(), numbers.next(), numbers.next()) {
            (Some(Ok(year)), Some(Ok(month)), patch) => {
                Ok(Self(year, month, patch.and_then(Result::ok).unwrap_or(0)))
            }
            _ => Err("expected a release such as 26.05.5".into()),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}.{}", self.0, self.1, self.2)
    }
}
