//! Text to types: the cluster's state, request files, typed command lines, and running `scontrol`.

mod error;
pub(crate) mod lines;
mod live;
mod requests;
mod source;
mod state;
mod values;

pub(crate) use error::InputError;
pub(crate) use live::snapshot;
pub(crate) use requests::read_requests;
pub(crate) use source::Source;
pub(crate) use state::{Reading, read_state};
#[cfg(test)]
pub(crate) use values::{duration, ids};
