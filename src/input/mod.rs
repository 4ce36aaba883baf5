//! Text to types: the cluster's state, request files, typed command lines, and running Slurm's
//! clients.

pub(crate) mod commands;
mod error;
mod hardware;
mod includes;
mod limits;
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
#[cfg(test)]
pub(crate) use requests::read_requests;
pub(crate) use requests::{
    EXPORTED, Purpose, named_owners, read_entries, read_hypothetical_requests,
};
pub(crate) use source::Source;
pub(crate) use state::{QueuedJob, Reading, STALE_AFTER, anonymize, read_state};
#[cfg(test)]
pub(crate) use values::ids;
pub(crate) use yaml::edit::{KeyEdit, edit_entries};
