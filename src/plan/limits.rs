//! How much searching a plan gets around the solver, which has limits of its own. Apart from the
//! shares of the time limit these are counts, so that the same input gives the same plan.

use crate::request::Problem;

// The time limit.

/// The rest of the time limit is for checking the result and writing it out.
pub(super) const SHARE_FOR_SEARCH: f64 = 0.93;

/// One solve gets this share of the time that is left, and the rest is for its replay and the
/// bound.
pub(super) const SHARE_FOR_SOLVING: f64 = 0.65;

// The loop of solve, replay and cut.

/// Up to this many placements, a solve takes milliseconds. So each node gets a thorough search for
/// its commands, and each failed replay a full solve.
const MAX_SMALL_BATCH_PLACEMENTS: usize = 12;

/// Beyond this many requests, one full solve is all that there is time for.
const MAX_REQUESTS_TO_IMPROVE: usize = 60;

/// With many placements, a replay that is worse than the solver hoped by one part in this many is
/// not worth another solve.
pub(super) const ACCEPTED_REPLAY_LOSS_ONE_IN: isize = 200;

/// Two tenants that have failed together on this many kinds of node are replayed on all the others,
/// which is quicker than finding each kind by a solve.
pub(super) const FAILURES_BEFORE_SCREENING: usize = 3;

/// With more kinds of node than this, the solves are quicker after all.
pub(super) const MAX_KINDS_SCREENED: usize = 2000;

/// A request that fails alone is screened even then, unless it has worked on all but one in this
/// many of its nodes.
pub(super) const RARE_ONE_IN: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct SearchLimits {
    /// Once there is a plan, how many more solves may go into a better one.
    pub max_improvements: usize,
    /// After this many, a search gives up if it has a plan already or is only a trial.
    pub max_failed_replays: usize,
    /// After this many the model without cuts is asked whether anything fits, since a no from it
    /// ends the search at once. Among thousands of nodes, a few rounds of failures are usual.
    pub failed_replays_before_proof: usize,
}

/// Solves are quick here, so the search nearly always runs to a proof.
const SMALL_BATCH: SearchLimits =
    SearchLimits { max_improvements: 40, max_failed_replays: 200, failed_replays_before_proof: 3 };

/// Each solve can take seconds here, and the later ones gain little.
const LARGE_BATCH: SearchLimits =
    SearchLimits { max_improvements: 2, max_failed_replays: 12, failed_replays_before_proof: 8 };

impl SearchLimits {
    pub fn of(problem: &Problem<'_>) -> Self {
        if is_small_batch(problem) {
            SMALL_BATCH
        } else if problem.demands.len() <= MAX_REQUESTS_TO_IMPROVE {
            LARGE_BATCH
        } else {
            Self { max_improvements: 0, ..LARGE_BATCH }
        }
    }
}

pub(super) fn is_small_batch(problem: &Problem<'_>) -> bool {
    problem.placement_count() <= MAX_SMALL_BATCH_PLACEMENTS
}

// The search for commands.

/// How many orders of the multi-node requests a small batch tries for each connected group of them.
/// That is every order of four.
pub(super) const MAX_CREATION_ORDERS: usize = 24;

/// Commands are confirmed for each set of ids that Slurm could be hiding, and so many of those
/// count as one replay of a search.
pub(super) const CONFIRMATIONS_PER_REPLAY: usize = 8;

/// On up to this many nodes, a total is worth placeholders all around it if that makes it one
/// reservation.
pub(super) const MAX_ENCLOSED_NODES: usize = 12;

/// One method of finding the commands for a node.
#[derive(Clone, Copy)]
pub(super) enum Attempt {
    /// It tries any order and spelling, with up to this many placeholders.
    Search { placeholders: usize, max_replays: usize },
    /// It makes placeholders that leave the controller no choice. That is quick, but can take more
    /// of them.
    Force,
}

/// A small batch is read by a person, so the fewest placeholders are worth a long search.
pub(super) const THOROUGH_ATTEMPTS: [Attempt; 5] = [
    Attempt::Search { placeholders: 0, max_replays: 3000 },
    Attempt::Force,
    Attempt::Search { placeholders: 1, max_replays: 3000 },
    Attempt::Search { placeholders: 2, max_replays: 3000 },
    Attempt::Search { placeholders: 3, max_replays: 3000 },
];

/// A large batch can have thousands of nodes, so the method that needs no search comes first.
pub(super) const QUICK_ATTEMPTS: [Attempt; 3] = [
    Attempt::Force,
    Attempt::Search { placeholders: 0, max_replays: 30 },
    Attempt::Search { placeholders: 1, max_replays: 60 },
];

// Starts, conflicts and repairs.

/// Up to this many possible starts are tried one by one, since ruling out a stretch of them takes a
/// solve too.
pub(super) const MAX_STARTS_TRIED_SINGLY: usize = 8;

/// The conflicts get this share of the time that is left, and the rest is for their ways out.
pub(super) const SHARE_FOR_CONFLICTS: f64 = 0.7;

/// No more conflicts than this are told apart, since each has a search for its ways out.
pub(super) const MAX_CONFLICTS: usize = 12;

/// From more requests than this the smallest are deleted first, which leaves a shorter conflict and
/// easier solves. From fewer, those at the end of the file go first.
pub(super) const MAX_REQUESTS_IN_FILE_ORDER: usize = 8;

/// Nodes are eliminated step by step for up to this many different needs of one conflict.
pub(super) const MAX_ELIMINATIONS: usize = 3;

/// The solves that go into settling several starts together. Six requests that all need the same
/// node take about this many.
pub(super) const MAX_JOINT_SOLVES: usize = 20_000;

/// In a large batch, each of them takes far longer.
pub(super) const MAX_JOINT_SOLVES_IF_LARGE: usize = 200;

/// Beyond this many kinds of node, a conflict does not work out what each can take, which costs a
/// solve for each.
pub(super) const MAX_SOLVED_SUPPLIES: usize = 8;

/// Each kind of repair is tried on this many of a conflict's requests, since each try is a series
/// of plans.
pub(super) const MAX_REPAIRED_REQUESTS: usize = 6;

/// The same for a huge batch.
pub(super) const MAX_REPAIRED_OF_HUGE_BATCH: usize = 2;

/// Where several requests have to give way, up to this many are edited, and the rest are left out.
pub(super) const MAX_EDITED_TOGETHER: usize = 8;

/// A *huge* batch has more placements or more requests than these. Its best plan can take seconds,
/// so a repair gets one that works, and may give up a little more than it has to.
const MAX_OPTIMISED_PLACEMENTS: usize = 200;

pub(super) fn is_huge_batch(problem: &Problem<'_>) -> bool {
    problem.placement_count() > MAX_OPTIMISED_PLACEMENTS
        || problem.demands.len() > MAX_REQUESTS_TO_IMPROVE
}

/// A conflict with more requests than this, its rivals included, is searched as a huge batch is.
pub(super) const MAX_REQUESTS_SEARCHED_FULLY: usize = 16;

/// A search for ways out leaves the rest of its time for the one that needs no search.
pub(super) const SHARE_FOR_WAYS_OUT: f64 = 0.8;

/// A repair of a huge batch may give up one part in this many more than it has to.
pub(super) const ACCEPTED_EXCESS_ONE_IN: usize = 16;

/// `--pull-forward` searches a start for each request, so it is not tried on a huge batch in which
/// more than this many compete.
pub(super) const MAX_PULLED_OF_HUGE_BATCH: usize = 2;

/// A way out that wants the same nodes as those of other conflicts is solved with up to this many
/// choices of theirs. With more it is not offered.
pub(super) const MAX_COMBINATIONS: usize = 40;

/// Of all the choices from several conflicts' ways out, so many are planned in full.
pub(super) const MAX_COMBINED_REPAIRS: usize = 3;

/// How many later starts a repair replays, of those that the model leaves open. A busy cluster has
/// thousands.
pub(super) const MAX_LATER_STARTS: usize = 200;

/// From a repair with up to this many nodes, each is taken out in turn to see whether it is needed.
pub(super) const MAX_NODES_TRIED_SINGLY: usize = 8;
