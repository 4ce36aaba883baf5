//! Loads the files that `Include` lines of slurm.conf and gres.conf name.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::formats::{holds_scontrol_records, include_target};
use crate::input::source::Include;
use crate::input::{InputError, Source, limits};

#[derive(Default)]
pub(super) struct Includes {
    read: HashSet<PathBuf>,
    files: usize,
    bytes: u64,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    /// What `%c` stands for.
    cluster_name: Option<String>,
}

impl Includes {
    pub fn has_read(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| self.read.contains(&file))
    }

    /// An include that is not found is left for the reader to report, which knows what depends on
    /// it.
    pub fn follow(&mut self, source: &mut Source, file: &Path) -> Result<(), InputError> {
        // The paths in a transcript are those of another machine.
        if holds_scontrol_records(&source.text) {
            return Ok(());
        }
        self.open.push(file.canonicalize().unwrap_or_else(|_| Path::new(".").join(file)));
        for (line, text) in source.text.lines().enumerate() {
            if let Some((_, name)) = text
                .split_once('=')
                .filter(|(key, _)| key.trim().eq_ignore_ascii_case("ClusterName"))
            {
                self.cluster_name = name.split_whitespace().next().map(str::to_lowercase);
            }
            let Some(found) = include_target(text).and_then(|target| self.find(target, file))
            else {
                continue;
            };
            let canonical = found.canonicalize().unwrap_or_else(|_| found.clone());
            if let Some(cause) = self.objection(&canonical) {
                return Err(source.error_at(line, cause));
            }
            let included = Source::read_within(&found, limits::INCLUDED_BYTES)?;
            if included.check_is_text().is_err() {
                return Err(source.error_at(line, "the included file is not text"));
            }
            let mut included = included.into_plain();
            self.follow(&mut included, &found)?;
            self.read.insert(canonical);
            source.includes.push(Include { line, source: included });
        }
        self.open.pop();
        Ok(())
    }

    /// Counts the file, and says which limit it passes, if any.
    fn objection(&mut self, file: &Path) -> Option<String> {
        self.files += 1;
        self.bytes += file.metadata().map_or(0, |file| file.len());
        if self.open.iter().any(|open| open == file) {
            Some(format!("this Include makes a cycle: {} is being read already", file.display()))
        } else if self.open.len() > limits::INCLUDE_DEPTH {
            Some(format!("includes are nested deeper than the limit of {}", limits::INCLUDE_DEPTH))
        } else if self.files > limits::INCLUDED_FILES || self.bytes > limits::INCLUDED_BYTES {
            let files = limits::INCLUDED_FILES;
            let size = limits::INCLUDED_BYTES / limits::MIB;
            Some(format!("the includes pass the limit of {files} files or {size} MiB"))
        } else {
            None
        }
    }

    /// Slurm looks beside the outermost file. Files that were copied off the cluster still have its
    /// absolute paths, so ever shorter ends of such a path are tried too.
    fn find(&self, target: &str, including: &Path) -> Option<PathBuf> {
        let target =
            PathBuf::from(target.replace("%c", self.cluster_name.as_deref().unwrap_or("%c")));
        let folders = [self.open[0].parent()?, including.parent()?];
        let parts = if target.is_absolute() { target.iter().count() } else { 1 };
        let ends = (0..parts).map(|skipped| target.iter().skip(skipped).collect::<PathBuf>());
        ends.flat_map(|end| folders.map(|folder| folder.join(&end))).find(|path| path.is_file())
    }
}
