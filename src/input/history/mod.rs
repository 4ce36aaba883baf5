//! From the output of `sacct`, and of `sacctmgr show reservation`, to a [`History`].
//!
//! 1. `table` finds the tables in a source and cuts their lines into cells. `realign` does that for
//!    a line in which a cell holds the delimiter, and `json` makes the same rows of `sacct --json`.
//! 2. `rows` reads each row by whichever `columns` it has, with `amounts` for its TRES.
//! 3. `section` is a history as a snapshot keeps it.

mod amounts;
mod columns;
mod json;
mod realign;
mod rows;
mod section;
mod table;

use std::path::Path;

use itertools::Itertools;
use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;

pub(super) use columns::{SACCT_COLUMNS, SACCTMGR_COLUMNS};
pub(crate) use columns::{advice, reservations_line};
pub(crate) use section::{Pseudonym, written};
pub(super) use section::{asked_line, is_section, split_off};

use super::{InputError, Source, limits};
use crate::cluster::history::{Fact, Name};
use crate::cluster::{Cluster, History};
use rows::RowReader;

pub(crate) fn read_file(path: &Path) -> Result<Source, InputError> {
    let source = Source::read_within(path, limits::HISTORY_FILE_BYTES)?;
    source.check_is_text()?;
    let (rest, section) = split_off(source.into_plain());
    Ok(section.unwrap_or(rest))
}

/// Returns the history, and notes for standard error. Times without an offset are in `zone`.
pub(crate) fn read(
    sources: &[Source],
    zone: &TimeZone,
    cluster: Option<&Cluster>,
) -> Result<(History, Vec<String>), InputError> {
    let origin = sources.iter().map(|source| &source.name).unique().join(", ");
    let mut reader = RowReader::new(zone, cluster.map(|cluster| cluster.name.as_str()));
    for source in sources {
        reader.begin_source();
        match json::start(&source.text) {
            Some(start) => json::read(source, start, &mut reader)?,
            None => table::read(source, &mut reader)?,
        }
    }
    let (mut history, notes) = reader.finish().map_err(|cause| InputError::new(&origin, cause))?;
    history.origin = origin;
    name_reservations(&mut history);
    for past in &mut history.reservations {
        let name = &history.names[past.name];
        past.is_in_state = cluster.is_some_and(|cluster| cluster.reservation(name).is_some());
    }
    tracing::info!(jobs = history.jobs.len(), "read the history");
    Ok((history, notes))
}

/// Fails with the columns that tell `fact`, unless the history has one of them.
pub(crate) fn require(history: &History, fact: Fact, purpose: &str) -> Result<(), InputError> {
    if history.tells(fact) {
        return Ok(());
    }
    Err(InputError::new(&history.origin, lacks(fact, purpose)))
}

/// Fails unless the history says when its jobs came, and what they took of this cluster.
pub(crate) fn require_for_replay(history: &History, cluster: &Cluster) -> Result<(), InputError> {
    require(history, Fact::Submission, "to replay it")?;
    if !history.jobs.iter().any(|job| job.elapsed.is_some() && job.eligible.is_some()) {
        let cause = "it has no job that ran, so there is nothing to replay";
        return Err(InputError::new(&history.origin, cause));
    }
    if cluster.nodes.hardware_index().by_gpu_type.is_empty() {
        return Ok(());
    }
    require(history, Fact::Gpus, "to replay it on a cluster with GPUs")
}

/// Names the missing column, and the line that has it.
pub(crate) fn lacks(fact: Fact, purpose: &str) -> String {
    columns::missing(columns::telling(fact)[0].name(), purpose)
}

/// `sacct` leaves `Reservation` empty for a job that started in the reservation's first second, so
/// only its id can be relied on.
fn name_reservations(history: &mut History) {
    let of_jobs = history.jobs.iter().map(|job| (job.reservation_id, job.reservation));
    let of_records = history.reservations.iter().map(|past| (past.id, past.name));
    let named = of_jobs.chain(of_records).filter(|(_, name)| !name.is_empty());
    let mut names: FxHashMap<u32, Name> =
        named.filter_map(|(id, name)| Some((id?, name))).collect();
    for job in &mut history.jobs {
        let Some(id) = job.reservation_id else { continue };
        job.reservation = *names.entry(id).or_insert_with(|| history.names.add(&format!("#{id}")));
    }
}
