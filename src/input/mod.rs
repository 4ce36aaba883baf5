//! From text to types: the cluster's state, request files, studies and typed command lines.
//!
//! Every reader takes a [`Source`], and its errors name the file, the place and the cause.
//!
//! - `state` reads whatever describes a cluster, and `live` asks Slurm's clients for it.
//! - `requests` and `study` read the files that users write, which `yaml` parses for them.
//! - `history` reads the jobs of the past.
//! - `commands` reads Slurm command lines.
//! - The files beside these folders hold what several readers share.

pub(crate) mod commands;
mod error;
mod hardware;
pub(crate) mod history;
mod history_sources;
mod limits;
mod live;
mod names;
mod requests;
pub(crate) mod schema;
mod slurm_time;
mod source;
mod state;
pub(crate) mod study;
mod text;
mod values;
mod yaml;

pub(crate) use error::{InputError, suggestion};
pub(crate) use history_sources::{HistorySources, live_length};
pub(crate) use live::snapshot;
#[cfg(test)]
pub(crate) use requests::read_requests;
pub(crate) use requests::{
    EXPORTED, Purpose, named_owners, read_entries, read_hypothetical_requests, skipped_in_requests,
    written_keys, written_maintenance, written_time,
};
pub(crate) use source::Source;
pub(crate) use state::{
    QueuedJob, Reading, STALE_AFTER, anonymize, read_state, read_state_files, saved_state,
    take_histories,
};
#[cfg(test)]
pub(crate) use values::ids;
pub(crate) use values::{duration, time, zone};
pub(crate) use yaml::edit::{KeyEdit, edit_entries};
