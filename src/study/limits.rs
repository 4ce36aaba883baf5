//! How much searching a study gets. Reaching a limit can leave a count below its bound, but never a
//! wrong one.

// Shares of the time that is left.

/// A purchase leaves the rest to the headroom, which is still true if it is cut short.
pub(super) const SHARE_FOR_PURCHASE: f64 = 0.9;

/// Where losses are still to be tried, they get as much time as the purchase.
pub(super) const SHARE_FOR_PURCHASE_BEFORE_LOSSES: f64 = 0.5;

/// The rest of a purchase's time is for the plan on the nodes that are bought.
pub(super) const SHARE_FOR_ORDER_SEARCH: f64 = 0.8;

/// One count of copies may take this much, so that a hard one leaves some time for an easier one.
pub(super) const SHARE_FOR_ONE_COUNT: f64 = 0.3;

/// A search stops at a share of its own time, so one that has used this much may have been cut
/// short.
pub(super) const SHARE_THAT_COUNTS_AS_TIMED_OUT: f64 = 0.6;

// Counting copies.

/// No count is replayed beyond this many placements, each of which is kept with its commands.
pub(super) const MAX_PLACEMENTS: usize = 100_000;

/// No more copies than this are packed or replayed on one node, since each adds a level to both
/// searches.
pub(super) const MAX_COPIES_ON_A_NODE: usize = 256;

/// The copies of a request become at most this many requests, since each is a row of the master.
pub(super) const MAX_COPY_GROUPS: usize = 64;

/// Up to this many copies with a choice of GPU type are each a request of their own, which is exact
/// and still quick.
pub(super) const MAX_UNGROUPED_COPIES: usize = 12;

/// The largest carve-out is looked for in this many sizes, each of which takes a search for its
/// start. With more, as with cores, they are spread over the range.
pub(super) const MAX_CARVE_OUT_SIZES: usize = 16;

// Scenarios.

/// Each independent part of a batch costs a pass over the nodes, so the last one takes whatever is
/// left.
pub(super) const MAX_PARTS: usize = 8;

/// A batch with no more placements than this is quick as it is, and is not split into parts.
pub(super) const MAX_UNSPLIT_PLACEMENTS: usize = 50;

/// The scenarios' waits get this share of the time that their plans have left.
pub(super) const SHARE_FOR_WAITS: f64 = 0.8;
pub(super) const SHARE_FOR_WAITS_BEFORE_PURCHASE: f64 = 0.4;

/// Copies with licences, `max_nodes` or `one_job` cannot be grouped, so each is a request of its
/// own for the solver.
pub(super) const MAX_SEPARATE_COPIES: usize = 48;
