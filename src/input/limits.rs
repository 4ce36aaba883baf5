//! Bounds on input. Each is far above real use and is checked before the work that it bounds.
//! `docs/state.md` lists them, with the one on a hostlist.

pub(super) const MIB: u64 = 1 << 20;

/// A snapshot of 10,000 nodes with 50,000 jobs is under a tenth of this.
pub(super) const STATE_FILE_BYTES: u64 = 1024 * MIB;
/// A pipe's length is known only once it has been read into memory.
pub(super) const STATE_PIPE_BYTES: u64 = 160 * MIB;
/// A request file, a cluster description or a job script.
pub(super) const TYPED_FILE_BYTES: u64 = 2 * MIB;

/// A million jobs in the columns that scarve asks for are a fifth of this.
pub(super) const HISTORY_FILE_BYTES: u64 = 1024 * MIB;
/// Steps do not count.
pub(super) const HISTORY_JOBS: usize = 3_000_000;
/// The header of `sacct -o ALL` is half as long, even padded.
pub(super) const HISTORY_HEADER_BYTES: usize = 8192;
/// In all the cells of one row of `sacct` together.
pub(super) const DELIMITERS_IN_CELLS: usize = 2000;

pub(super) const INCLUDE_DEPTH: usize = 16;
pub(super) const INCLUDED_FILES: usize = 2000;
pub(super) const INCLUDED_BYTES: u64 = 64 * MIB;

/// Keys and values, with every alias expanded.
pub(super) const YAML_VALUES: usize = 200_000;
pub(super) const YAML_DEPTH: usize = 100;
/// Requests in a request file, and kinds of node or partitions in a cluster description.
pub(super) const YAML_ENTRIES: usize = 2000;

/// In a study, each point of a sweep counted.
pub(super) const SCENARIOS: usize = 2000;
/// Each scenario that changes the cluster has a copy of it. This bounds their nodes together.
pub(super) const NODES_IN_SCENARIOS: usize = 1_000_000;
/// Of one model, in one scenario or offer.
pub(super) const NEW_NODES: usize = 10_000;
/// Offers in one purchase.
pub(super) const OFFERS: usize = 12;
/// Further copies of the requests that a study looks for.
pub(super) const HEADROOM: usize = 10_000;

pub(super) const NODES: usize = 200_000;
pub(super) const GPUS: usize = 1_000_000;
/// MIG slices included.
pub(super) const GPUS_PER_NODE: usize = 1024;
/// What all the hostlists of a state expand to between them.
pub(super) const NAMES_IN_LISTS: usize = 20_000_000;

/// Threads read this many nodes or jobs at a time, which bounds the results that wait in memory.
pub(super) const ENTRIES_PER_BATCH: usize = 2048;
