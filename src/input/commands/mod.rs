//! Slurm command lines, as people type and paste them.

mod dashes;
mod flags;
mod job;
mod job_faults;
mod job_options;
mod job_resources;
mod owners;
mod queued;
mod reader;
mod reservation;
mod scontrol;
mod shell;
mod tres;
mod when;

use std::path::Path;

pub(crate) use queued::{queued_job, queued_jobs};
pub(crate) use shell::Words;

use super::{InputError, Source};
use crate::cluster::{Clock, Cluster};
use crate::command::{Line, Rejection, Typed};
use reader::Reader;

/// Reads the line as the cluster's own release of Slurm would. What that would reject is no error
/// here, but a fault of the line.
pub(crate) fn read_line(words: &Words, cluster: &Cluster) -> Result<Line, InputError> {
    let line = read_as_typed(words, cluster)?;
    // The reader of job lines finds these itself, since there a dash changes where options end.
    let dash = words.arguments.iter().find_map(|word| dashes::cause(word));
    let (Some(cause), Some(fault), "scontrol") = (dash, line.faults.first(), words.program) else {
        return Ok(line);
    };
    let mut mended = words.clone();
    mended.arguments.iter_mut().for_each(|word| *word = dashes::mended(word));
    let mut meant = read_as_typed(&mended, cluster)?;
    if meant.faults.contains(fault) {
        return Ok(line);
    }
    meant.faults.insert(0, Rejection { error: fault.error.clone(), cause });
    Ok(meant)
}

fn read_as_typed(words: &Words, cluster: &Cluster) -> Result<Line, InputError> {
    let clock =
        Clock { zone: words.zone()?.unwrap_or(cluster.clock.zone.clone()), now: cluster.now() };
    let mut reader = Reader { cluster, clock, faults: Vec::new(), understood: true, doubt: None };
    let command = match words.program {
        "scontrol" => reader.scontrol(words).map_err(|cause| words.error(cause))?,
        program => Typed::Submit(reader.job(program, words, batch_script)),
    };
    let Reader { mut faults, understood, doubt, .. } = reader;
    // The program finds its own faults before the controller sees anything.
    faults.sort_by_key(|fault| !fault.error.starts_with(&format!("{}:", words.program)));
    Ok(Line { command: doubt.map_or(command, Typed::Beyond), faults, understood })
}

/// The script that `sbatch` is given, if it can be read here.
fn batch_script(path: &str) -> Option<Source> {
    let script = Source::read(Path::new(path)).ok()?;
    script.check_is_text().is_ok().then(|| script.into_plain())
}
