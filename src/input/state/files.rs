//! Loads the files and folders of a saved state.

use std::fs;
use std::path::{Path, PathBuf};

use super::includes::Includes;
use super::paste::pasted_state;
use crate::input::source::{cannot_read, name_of};
use crate::input::{InputError, Source, history, limits};

/// Each file, and each visible file of a folder, with the files that they include.
pub(crate) fn read_state_files(paths: &[PathBuf]) -> Result<Vec<Source>, InputError> {
    let mut sources = Vec::new();
    let mut includes = Includes::default();
    for path in paths {
        let incidental = path.is_dir();
        let files = if incidental { files_in(path)? } else { vec![path.clone()] };
        for file in files {
            let source = Source::read_within(&file, limits::STATE_FILE_BYTES)?;
            let (mut source, history) = match source.check_is_text() {
                Ok(()) => saved_state(source),
                // An archive that lies beside the state is skipped like any other useless file.
                Err(_) if incidental => (Source::new(source.name, ""), None),
                Err(error) => return Err(error),
            };
            source.incidental = incidental;
            includes.follow(&mut source, &file)?;
            sources.push((file.clone(), source));
            sources.extend(history.map(|history| (file, history)));
        }
    }
    // An included file is read where it is included, since it may rely on the `DEFAULT` lines
    // before that.
    sources.retain(|(file, _)| !includes.has_read(file));
    Ok(sources.into_iter().map(|(_, source)| source).collect())
}

/// A saved text as Slurm printed it, and apart from that the history that it has.
pub(crate) fn saved_state(source: Source) -> (Source, Option<Source>) {
    let (state, history) = history::split_off(source.into_plain());
    (pasted_state(state), history)
}

/// Takes out the histories that [`read_state_files`] found in snapshots.
pub(crate) fn take_histories(sources: &mut Vec<Source>) -> Vec<Source> {
    sources.extract_if(.., |source| history::is_section(source)).collect()
}

/// One of the live cluster's own conf files, with the files that it includes.
pub(in crate::input) fn read_conf_file(path: &Path) -> Result<Source, InputError> {
    let source = Source::read_within(path, limits::STATE_FILE_BYTES)?;
    source.check_is_text()?;
    let mut source = source.into_plain();
    Includes::default().follow(&mut source, path)?;
    Ok(source)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let refusal = |cause: String| InputError::new(name_of(folder), cause);
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(cannot_read).map_err(refusal)? {
        let entry = entry.map_err(cannot_read).map_err(refusal)?;
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    if files.is_empty() {
        return Err(refusal("holds no files".into()));
    }
    files.sort();
    Ok(files)
}
