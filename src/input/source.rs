//! A named piece of text, from a file, a folder or standard input.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::InputError;

/// A snapshot of 10,000 busy nodes is about a tenth of this.
const LARGEST_FILE: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
    /// Found in a folder and not named by the user, so it need not be of any use.
    pub incidental: bool,
}

impl Source {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Self { name: name.into(), text, incidental: false }
    }

    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let cannot_read = |error: io::Error| InputError::new(&name, format!("cannot be read: {error}"));
        let reader: Box<dyn Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(cannot_read)?) };
        let mut bytes = Vec::new();
        if reader.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(cannot_read)? as u64 > LARGEST_FILE {
            return Err(InputError::new(name, "is larger than 1 GiB"));
        }
        // A byte-order mark overrides UTF-8. Stray bytes, which job names can hold, become U+FFFD.
        Ok(Self::new(name, &encoding_rs::UTF_8.decode(&bytes).0))
    }

    /// A file, or each visible file of a folder.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, InputError> {
        if !path.is_dir() {
            return Ok(vec![Self::read(path)?]);
        }
        let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> =
            entries.map_err(|error| InputError::new(path.display().to_string(), format!("cannot be read: {error}")))?;
        files.retain(|file| {
            file.is_file() && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        });
        if files.is_empty() {
            return Err(InputError::new(path.display().to_string(), "holds no files"));
        }
        files.sort();
        files.iter().map(|file| Ok(Self { incidental: true, ..Self::read(file)? })).collect()
    }

    /// `line` counts from 0.
    pub fn error_at(&self, line: usize, message: impl Into<String>) -> InputError {
        let line = self.text.lines().nth(line).map(|text| (line + 1, text.to_owned()));
        InputError { origin: self.name.clone(), line, message: message.into() }
    }
}
