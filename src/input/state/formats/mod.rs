//! Finds out by content what each part of a source is, and hands it to the reader of that format.

mod conf;
mod description;
mod json;
mod keys;
mod prompt;
mod remarks;
mod scanner;
mod scontrol;
mod slurm_conf;
mod table;
mod topology_yaml;

pub(super) use conf::include_target;
pub(in crate::input) use description::cluster_keys::KEYS as DESCRIPTION_KEYS;
pub(super) use scanner::ANONYMIZED;
pub(super) use scontrol::{holds_scontrol_records, is_field};
pub(super) use slurm_conf::{SOCKETS_FROM_CPUS, WRITTEN};

use super::records::RawRecords;
use crate::input::{InputError, Source};
use scanner::Scanner;

/// Adds the records of the source.
pub(super) fn read<'a>(source: &'a Source, raw: &mut RawRecords<'a>) -> Result<(), InputError> {
    let is_transcript = holds_scontrol_records(&source.text);
    if !is_transcript && description::is_description(&source.text) {
        return description::read(source, raw);
    }
    let mut scanner = Scanner::new(raw, is_transcript);
    scanner.scan(source)?;
    scanner.finish()
}
