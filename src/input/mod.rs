//! Text to types: the cluster's state, request files, typed command lines, and running Slurm's clients.

mod error;
mod hardware;
mod includes;
mod limits;
pub(crate) mod lines;
mod live;
mod requests;
mod saved;
pub(crate) mod schema;
mod source;
mod state;
pub(crate) mod study;
mod values;
mod yaml;

pub(crate) use error::{InputError, suggestion};
pub(crate) use live::snapshot;
pub(crate) use requests::{EXPORTED, named_owners, read_applied_requests, read_hypothetical_requests, read_requests};
pub(crate) use source::Source;
pub(crate) use state::{Reading, STALE_AFTER, anonymize, read_state};
#[cfg(test)]
pub(crate) use values::ids;
