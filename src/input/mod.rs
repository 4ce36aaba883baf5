//! Text to types: transcripts, gres.conf, request files, and running `scontrol`.

mod error;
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
