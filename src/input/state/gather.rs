//! Collects the records of all sources.

use super::formats;
use super::records::RawRecords;
use crate::input::{InputError, Source};

const FORMATS: &str = "neither `scontrol show` output, Slurm's JSON, a conf file, an `sinfo` or \
                       `squeue` table with its header, `sacctmgr -P` output with its header, nor \
                       a cluster description";

/// What the sources hold. One that holds nothing is an error, unless it merely lay in a folder.
pub(super) fn gather(sources: &[Source]) -> Result<RawRecords<'_>, InputError> {
    let mut raw = RawRecords::default();
    for source in sources {
        let size_before = raw.size();
        formats::read(source, &mut raw)?;
        if raw.size() > size_before || is_all_comments(&source.text) {
            continue;
        }
        if !source.incidental {
            let last_gap = raw.findings.gaps.last().map_or(String::new(), |gap| format!(". {gap}"));
            let cause =
                format!("holds {FORMATS}; `scarve snapshot` writes what is needed{last_gap}");
            return Err(InputError::new(&source.name, cause));
        }
        raw.skipped.push(format!("{}: skipped, as it holds {FORMATS}", source.name));
    }
    Ok(raw)
}

/// A gres.conf may well be like that.
fn is_all_comments(text: &str) -> bool {
    text.contains('#') && text.lines().all(|line| line.trim().is_empty() || line.starts_with('#'))
}
