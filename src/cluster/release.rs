//! Slurm's releases, and the one table of what changed between them.
//!
//! Each predicate stands for one behaviour, even where several changed in the same release. The
//! rest of scarve asks about a behaviour and does not compare versions, so a release that changes
//! one of them changes one line here. `docs/rules.md` describes the rules that are cited.

use std::fmt;
use std::str::FromStr;

use crate::wording::listed;

/// A version of Slurm as its year, month and patch level, such as 26.05.5. The year and month name
/// its series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release(u16, u16, u16);

impl Release {
    /// The releases whose real controllers the model is tested against, oldest first. A test keeps
    /// `tests/lab/releases` in step with this list.
    pub const VERIFIED: &[Self] = &[
        Self(22, 5, 8),
        Self(23, 2, 8),
        Self(23, 11, 11),
        Self(24, 5, 8),
        Self(24, 11, 5),
        Self(25, 5, 8),
        Self(25, 11, 7),
        Self(26, 5, 5),
    ];

    pub const NEWEST_VERIFIED: Self = Self::VERIFIED[Self::VERIFIED.len() - 1];

    /// Whether any release of this one's series is verified.
    pub fn is_verified(self) -> bool {
        Self::VERIFIED.iter().any(|verified| (verified.0, verified.1) == (self.0, self.1))
    }

    /// Lists the verified series for a sentence.
    pub fn verified_series() -> String {
        listed(Self::VERIFIED.iter().map(|release| release.series()))
    }

    /// Says where the answers for a release that is not verified come from.
    pub fn caveat(self) -> String {
        let basis = if self > Self::NEWEST_VERIFIED {
            format!("is newer, and is taken to behave like {}", Self::NEWEST_VERIFIED.series())
        } else {
            format!("is older, and is taken to behave like {}", Self::VERIFIED[0].series())
        };
        format!("scarve is verified on Slurm {}. {self} {basis}.", Self::verified_series())
    }

    fn series(self) -> String {
        format!("{}.{:02}", self.0, self.1)
    }
}

/// The behaviours, in the order of the releases in which they changed.
impl Release {
    // Changed in 23.02.

    /// A reservation has a `Comment` (rule `no-comments`).
    pub fn has_comments(self) -> bool {
        self >= Self(23, 2, 0)
    }

    /// A reservation's user and account may be an association in only some partitions.
    pub fn finds_partition_associations(self) -> bool {
        self >= Self(23, 2, 3)
    }

    /// Each of a reservation's users needs an association with each of its accounts, even where
    /// associations are not enforced (rule `reservation-access`).
    pub fn always_demands_pairs(self) -> bool {
        self < Self(23, 2, 3)
    }

    /// An update can add and remove nodes, as in `Nodes+=n2` or `Nodes=-n2`.
    pub fn edits_node_lists(self) -> bool {
        self >= Self(23, 2, 0)
    }

    /// An update that gives a job a list of reservations keeps all of it, and not just the first.
    pub fn updates_reservation_lists(self) -> bool {
        self >= Self(23, 2, 0)
    }

    /// A new floating reservation is compared with others as if it began decades later (rule
    /// `time-float`).
    pub fn misplaces_new_floating(self) -> bool {
        self >= Self(23, 2, 0)
    }

    /// Flags that contradict each other are an error: two recurrences, `REPLACE` beside
    /// `STATIC_ALLOC` or `MAINT`, or a recurrence that is added to `TIME_FLOAT`.
    pub fn refuses_contradictory_flags(self) -> bool {
        self >= Self(23, 2, 0)
    }

    /// Recurring reservations are compared over their first week only (rule `double-booked`).
    pub fn compares_first_week_only(self) -> bool {
        self < Self(23, 2, 0)
    }

    /// The programs that submit jobs refuse `--exclusive` beside `--oversubscribe`,
    /// `--tres-per-task` beside `--ntasks-per-gpu`, and `--cpus-per-gpu` without GPUs.
    pub fn refuses_contradictory_job_options(self) -> bool {
        self >= Self(23, 2, 0)
    }

    // Changed in 23.11.

    /// Root may run jobs in any reservation (rule `reservation-access`).
    pub fn admits_root_everywhere(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// An update is refused if it would shut out one of the reservation's jobs (rule
    /// `reservation-access`).
    pub fn protects_jobs_from_updates(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// The programs that submit jobs have an error of its own for `--cpus-per-gpu` beside
    /// `--cpus-per-task`.
    pub fn names_clashing_cpu_options(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// A reservation can hold GPUs (rule `cores-only`).
    pub fn reserves_gpus(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// A reservation is sized by putting a trial job to the selector, so the defaults and limits
    /// for jobs apply to it (rule `trial-job`). Older releases take the lowest free cores.
    pub fn uses_trial_job(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// `scontrol` has the key `TRESPerNode=`.
    pub fn has_tres_per_node(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// `CoreCnt=` is a list with a count for each named node, and not one total (rules
    /// `cores-only`, `multi-node`).
    pub fn lists_core_counts(self) -> bool {
        self < Self(23, 11, 0)
    }

    /// Giving a count twice, as `cpu=` beside `CoreCnt=` or `node=` beside `NodeCnt=`, is an error.
    pub fn refuses_repeated_counts(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// The cores that `CoreIDs` leaves out follow from the node's place in the cluster's bitmap of
    /// cores (rule `core-ids-incomplete`).
    pub fn omits_core_ids_by_position(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// `AllowAccounts` and `DenyAccounts` cover the accounts below those listed, and count only
    /// where associations are enforced (rule `partition-access`).
    pub fn lists_accounts_by_association(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// A dynamic node may be listed in topology.conf (rule `node-outside-topology`).
    pub fn lists_dynamic_nodes_in_topology(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// A slurm.conf without `SelectType` gets `select/linear`, and not `select/cons_tres`.
    pub fn defaults_to_linear(self) -> bool {
        self < Self(23, 11, 0)
    }

    /// A job of one node is given no more tasks than it asks for (rule `split-core`).
    pub fn caps_tasks_of_one_node_jobs(self) -> bool {
        self >= Self(23, 11, 0)
    }

    /// `scontrol` crashes after a line with `TRESPerNode=`, once the controller has answered it
    /// (rule `scontrol-crashes`).
    pub fn crashes_after_tres_per_node(self) -> bool {
        (Self(23, 11, 0)..Self(23, 11, 6)).contains(&self)
    }

    /// Every update is refused while a job that may use the reservation runs in it or waits for it
    /// (rule `update-limits`).
    pub fn refuses_updates_with_jobs(self) -> bool {
        (Self(23, 11, 0)..Self(23, 11, 5)).contains(&self)
    }

    /// When the selector looks ahead, it no longer sees that a node has jobs of a partition with
    /// `OverSubscribe=FORCE` (rule `partition-limits`).
    pub fn overlooks_shared_jobs_ahead(self) -> bool {
        self >= Self(23, 11, 7)
    }

    // Changed in 24.05.

    /// A reservation can have the flag `USER_DELETE`.
    pub fn has_user_delete(self) -> bool {
        self >= Self(24, 5, 0)
    }

    /// GPUs are picked in proportion to the cores on each socket and node, instead of in order
    /// (rule `pick`).
    pub fn picks_gpus_by_cores(self) -> bool {
        self >= Self(24, 5, 0)
    }

    /// Under `TRES=`, a node's share of the GPUs and the tasks is settled when the node is taken,
    /// and leaves one of each for every node to come (rule `multi-node`).
    pub fn settles_totals_by_node(self) -> bool {
        self >= Self(24, 5, 0)
    }

    /// The selector compares sockets by bytes beyond their counts of cores, so it tries them in no
    /// reliable order (rule `socket-order`).
    pub fn misorders_sockets(self) -> bool {
        (Self(24, 5, 0)..Self(24, 5, 4)).contains(&self)
    }

    /// Beside `TRESPerNode=`, cores are a count for each node, and not a total (rule `multi-node`).
    pub fn has_cores_per_node(self) -> bool {
        self >= Self(24, 5, 2)
    }

    /// The trial job gets `DefMemPerCPU` or `DefMemPerNode`, instead of asking for all memory (rule
    /// `default-memory`).
    pub fn uses_default_memory(self) -> bool {
        self >= Self(24, 5, 2)
    }

    /// While it matches GPUs with sockets, the selector counts every thread of a core, although the
    /// trial job uses one (rules `def-cpu-per-gpu`, `socket-fit`).
    pub fn counts_threads_beside_gpus(self) -> bool {
        self < Self(24, 5, 3)
    }

    /// A new reservation may take what one with `OVERLAP` holds (rule `overlap-and-maint`).
    pub fn takes_over_overlap(self) -> bool {
        self >= Self(24, 5, 4)
    }

    /// `+=` and `-=` keep a list that denies as it is. Before, the denied names turn into allowed
    /// ones (rule `reservation-access`).
    pub fn edits_deny_lists(self) -> bool {
        self >= Self(24, 5, 4)
    }

    // Changed in 24.11.

    /// The selector skips its first try, with every core free, unless jobs may share cores (rule
    /// `socket-fit`).
    pub fn skips_try_on_empty_node(self) -> bool {
        self >= Self(24, 11, 0)
    }

    /// Taking a user off a list that lacks the name is an error (rule `reservation-access`).
    pub fn refuses_removing_strangers(self) -> bool {
        self >= Self(24, 11, 0)
    }

    /// The trial job gets all the cores that the selector has set aside for its GPUs, and fails if
    /// its tasks have no room. Before, it gets a core for each task as far as there are any (rules
    /// `tres-rounds-up`, `def-cpu-per-gpu`).
    pub fn raises_cores_for_gpus(self) -> bool {
        self >= Self(24, 11, 1)
    }

    /// `MaxCPUsPerSocket` trims what a socket offers. Before, it only closes a socket on which it
    /// has been reached (rule `partition-limits`).
    pub fn trims_sockets_to_cap(self) -> bool {
        self >= Self(24, 11, 1)
    }

    /// A job with `--signal=R:` is rejected unless `PreemptMode` is set.
    pub fn needs_preemption_to_yield(self) -> bool {
        self >= Self(24, 11, 1)
    }

    /// An update can make a reservation recur that did not (rule `update-limits`).
    pub fn adds_recurrence_by_update(self) -> bool {
        !(Self(23, 11, 6)..Self(24, 11, 2)).contains(&self)
    }

    // Seen to differ between 22.05 and 24.11. The releases between are taken to be like the older.

    /// `MaxCPUsPerNode` shuts out `--exclusive=user` and `=mcs` too (rule `partition-limits`).
    pub fn caps_any_exclusive(self) -> bool {
        self < Self(24, 11, 0)
    }

    // Changed in 25.05.

    /// Under `ANY_NODES`, any `TRES=` passes for something to hold, although it is given no nodes.
    pub fn takes_any_tres_without_nodes(self) -> bool {
        (Self(23, 11, 0)..Self(25, 5, 0)).contains(&self)
    }

    /// A new reservation with a faulty list of users gets an error that says nothing.
    pub fn has_vague_error_for_users(self) -> bool {
        self >= Self(25, 5, 0)
    }

    /// A reservation of typed GPUs gets its untyped twin, `gres/gpu` with the same count, without
    /// asking, and so keeps untyped jobs off too (rule `typed-and-untyped`).
    pub fn adds_untyped_twin(self) -> bool {
        self >= Self(25, 5, 0)
    }

    /// A job in a reservation gets only the reserved GPUs, however they were spelled (rule
    /// `owner-confinement`).
    pub fn confines_owner_to_gpus(self) -> bool {
        self >= Self(25, 5, 0)
    }

    /// The number of a gres.conf line is taken for a GPU's index (rule `gres-lines`).
    pub fn confuses_gres_lines(self) -> bool {
        self < Self(25, 5, 1)
    }

    /// Reserved GPUs without `Cores=` can go to others if they share a gres.conf line with
    /// unreserved ones (rule `gres-lines`).
    pub fn leaks_unbound_gpus_of_a_line(self) -> bool {
        self < Self(25, 5, 3)
    }

    // Changed in 25.11.

    /// A reservation can admit jobs by `QOS=` and `AllowedPartitions=`.
    pub fn has_access_by_qos_and_partition(self) -> bool {
        self >= Self(25, 11, 0)
    }

    /// The limit on restricted cores is lost when a socket has no GPU to offer (rule
    /// `restricted-cores`).
    pub fn miscounts_restricted_cores(self) -> bool {
        self < Self(25, 11, 0)
    }

    /// The selector gives a node no more tasks than the job has, instead of starting from all that
    /// fit (rules `tres-rounds-up`, `split-core`, `tasks-per-socket`).
    pub fn caps_tasks_at_request(self) -> bool {
        self >= Self(25, 11, 0)
    }

    /// A trial job of one CPU is kept to one socket (rule `no-core-count`).
    pub fn keeps_one_cpu_on_one_socket(self) -> bool {
        self < Self(25, 11, 0)
    }

    /// `CoreCnt=` alone is spread over as many nodes as it has cores (rule `node-choice`).
    pub fn spreads_cores_over_nodes(self) -> bool {
        self >= Self(25, 11, 0)
    }

    /// Before the selector tries again, it drops the node with the least CPUs times GPUs, and not
    /// the least CPUs plus GPUs (rule `node-choice`).
    pub fn weighs_cpus_by_gpus(self) -> bool {
        self >= Self(25, 11, 0)
    }

    /// A reservation is refused if too few GPUs are left beside its cores, instead of getting fewer
    /// (rule `pick`).
    pub fn refuses_too_few_gpus(self) -> bool {
        self >= Self(25, 11, 0)
    }

    /// On a node without jobs of a partition, nothing counts against that partition's caps on CPUs
    /// (rule `partition-limits`).
    pub fn counts_only_own_partition(self) -> bool {
        self >= Self(25, 11, 0)
    }

    /// Where `GresTypes` has both shards and MPS, a GPU that only the earlier one is using passes
    /// for idle (rule `shared-gpus`).
    pub fn overlooks_earlier_gpu_sharing(self) -> bool {
        self >= Self(25, 11, 0)
    }

    /// A job under `OverSubscribe=FORCE:1` keeps unshared jobs off its node, as one under a higher
    /// count always does (rule `shared-node`).
    pub fn force_one_keeps_others_off(self) -> bool {
        self < Self(25, 11, 0)
    }

    /// Where memory is not tracked, a node must have the memory of a whole task, and not just that
    /// of one CPU (rule `job-shape`).
    pub fn needs_memory_of_one_task(self) -> bool {
        self < Self(25, 11, 0)
    }

    /// A reservation must fit at its start, instead of whenever jobs end (rules `jobs-at-start`,
    /// `old-admission`).
    pub fn checks_start(self) -> bool {
        self >= Self(25, 11, 2)
    }

    /// A magnetic reservation draws in only jobs that end before it does.
    pub fn draws_in_only_shorter_jobs(self) -> bool {
        self >= Self(25, 11, 2)
    }

    /// A job of a `FLEX` reservation stays off the cores of other partial ones.
    pub fn keeps_flex_off_other_cores(self) -> bool {
        self >= Self(25, 11, 4)
    }

    /// Maintenance refuses a reservation of cores that overlaps it (rule `overlap-and-maint`).
    pub fn maintenance_blocks(self) -> bool {
        !(Self(24, 5, 4)..Self(25, 11, 6)).contains(&self)
    }

    /// Maintenance that is more than a week away does not count against a recurring reservation.
    pub fn overlooks_far_maintenance(self) -> bool {
        self >= Self(25, 11, 6)
    }

    // Changed in 26.05.

    /// A job may not have `--gres=gpu` beside `--gpus-per-node`.
    pub fn refuses_gpus_per_node_twice(self) -> bool {
        self >= Self(26, 5, 0)
    }

    /// A single node is the first that fits, not the tightest (rule `node-choice`).
    pub fn takes_first_node(self) -> bool {
        self >= Self(26, 5, 0)
    }

    /// Whole nodes with `IGNORE_JOBS` are the lowest ones, without a trial job (rule
    /// `node-choice`).
    pub fn takes_lowest_nodes_over_jobs(self) -> bool {
        self >= Self(26, 5, 0)
    }

    /// A node under no switch still gets the one-node jobs that do not name it (rule
    /// `node-outside-topology`).
    pub fn uses_nodes_outside_topology(self) -> bool {
        self >= Self(26, 5, 0)
    }

    /// `scontrol update NodeName=... Topology=` puts a node under a switch (rule
    /// `node-outside-topology`).
    pub fn updates_node_topology(self) -> bool {
        self >= Self(26, 5, 0)
    }

    /// A partition's size is a limit that may be raised, so a larger job is left pending instead of
    /// rejected (rule `job-shape`).
    pub fn queues_jobs_beyond_partition(self) -> bool {
        self >= Self(26, 5, 0)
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
        write!(f, "{}.{}", self.series(), self.2)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_lab_lists_exactly_the_verified_releases() {
        let rows = include_str!("../../tests/lab/releases").lines();
        let rows = rows.filter(|row| !row.starts_with('#'));
        let booted = rows.filter_map(|row| row.split_whitespace().next()).rev().collect_vec();
        let verified = Release::VERIFIED.iter().map(|release| release.series()).collect_vec();
        assert_eq!(booted, verified);
        assert!(Release::VERIFIED.is_sorted());
    }

    #[test]
    fn the_manual_names_the_verified_releases() {
        let manual = include_str!("../../docs/rules.md").split_whitespace().join(" ");
        let sentence = format!("scarve is tested on Slurm {}.", Release::verified_series());
        assert!(manual.contains(&sentence), "docs/rules.md must say: {sentence}");
    }

    #[test]
    fn a_series_is_verified_at_any_patch_level() {
        let Release(year, month, _) = Release::NEWEST_VERIFIED;
        assert!(Release(year, month, 0).is_verified());
        assert!(!Release(year + 1, month, 0).is_verified());
    }
}
