//! Request files, checked against the cluster that they are for.
//!
//! `keys` declares every key of a request, and is the place to add one. `request` reads one entry
//! with them and applies the rules that involve several keys, and `file` reads a whole file.

mod context;
mod contradictions;
mod ended;
mod file;
mod gpu_memory;
mod gpus;
mod keys;
mod owners;
mod request;
mod times;
mod timing;
mod values;

pub(super) use context::Allowances;
#[cfg(test)]
pub(crate) use file::read_requests;
pub(crate) use file::{
    EXPORTED, Purpose, named_owners, read_entries, read_hypothetical_requests, skipped_in_requests,
};
pub(super) use file::{
    OBJECTIVES, entry_sections, gpu_memory, objectives, top_level, top_level::KEYS as FILE_KEYS,
};
pub(super) use keys::{EDIT_KEYS, REQUEST_KEYS, keys_like};
pub(crate) use keys::{written_keys, written_maintenance};
pub(super) use request::read_all;
pub(super) use times::read as read_time;
pub(crate) use times::written as written_time;
