//! A named piece of text, from a file, a folder or standard input.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::includes::{Include, Includes};
use super::{InputError, limits, saved};

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
    /// Found in a folder and not named by the user, so it need not be of any use.
    pub incidental: bool,
    pub(super) includes: Vec<Include>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self::of(name.into(), text.to_owned())
    }

    fn of(name: String, text: String) -> Self {
        Self { name, text: saved::restore(text), incidental: false, includes: Vec::new() }
    }

    /// A file that someone typed, such as a request file. `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::read_within(path, limits::TYPED_FILE_BYTES)?.ok_or_else(|| not_text(path))
    }

    /// `None` if it is not text.
    pub(super) fn read_within(path: &Path, limit: u64) -> Result<Option<Self>, InputError> {
        let name = name_of(path);
        let cannot_read =
            |error: io::Error| InputError::new(&name, format!("cannot be read: {error}"));
        let (mut reader, size): (Box<dyn Read>, _) = if path == Path::new("-") {
            (Box::new(io::stdin()), fs::metadata("/dev/stdin").ok())
        } else {
            (Box::new(File::open(path).map_err(cannot_read)?), fs::metadata(path).ok())
        };
        let size = size.filter(fs::Metadata::is_file).map(|file| file.len());
        let (limit, what) = match size {
            None if limit > limits::STATE_PIPE_BYTES => {
                (limits::STATE_PIPE_BYTES, "a pipe; save it to a file first")
            }
            _ => (limit, "such a file"),
        };
        let too_large = || {
            InputError::new(
                &name,
                format!("is larger than the limit of {} MiB for {what}", limit / limits::MIB),
            )
        };
        if size.is_some_and(|size| size > limit) {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        reader.by_ref().take(4096).read_to_end(&mut bytes).map_err(cannot_read)?;
        let Some(encoding) = saved::encoding(&bytes) else { return Ok(None) };
        bytes.reserve_exact(size.unwrap_or(0) as usize);
        reader.take(limit).read_to_end(&mut bytes).map_err(cannot_read)?;
        if bytes.len() as u64 > limit {
            return Err(too_large());
        }
        // Stray bytes, which job names can hold, become U+FFFD.
        let decoded = |bytes: &[u8]| encoding.decode(bytes).0.into_owned();
        let text = if encoding == encoding_rs::UTF_8 {
            String::from_utf8(bytes).unwrap_or_else(|invalid| decoded(invalid.as_bytes()))
        } else {
            decoded(&bytes)
        };
        Ok(Some(Self::of(name, text)))
    }

    /// A state: each file, or each visible file of a folder, with the files that they include.
    pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>, InputError> {
        let mut sources = Vec::new();
        let mut includes = Includes::default();
        for path in paths {
            let incidental = path.is_dir();
            for file in if incidental { files_in(path)? } else { vec![path.clone()] } {
                let mut source = match Self::read_within(&file, limits::STATE_FILE_BYTES)? {
                    Some(source) => source,
                    None if incidental => Self::new(name_of(&file), ""),
                    None => return Err(not_text(&file)),
                };
                includes.follow(&mut source, &file)?;
                sources.push((file, Self { incidental, ..source }));
            }
        }
        // An included file is read where it is included, since it may rely on the `DEFAULT` lines
        // before that.
        Ok(sources
            .into_iter()
            .filter(|(file, _)| !includes.has_read(file))
            .map(|(_, source)| source)
            .collect())
    }

    /// `line` counts from 0.
    pub fn error_at(&self, line: usize, message: impl Into<String>) -> InputError {
        let line = self.text.lines().nth(line).map(|text| (line + 1, text.to_owned()));
        InputError { origin: self.name.clone(), line, message: message.into() }
    }
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

fn not_text(path: &Path) -> InputError {
    InputError::new(
        name_of(path),
        "is not text; if it is compressed or an archive, unpack it first",
    )
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries
        .map_err(|error| InputError::new(name_of(folder), format!("cannot be read: {error}")))?;
    files.retain(|file| {
        file.is_file()
            && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    if files.is_empty() {
        return Err(InputError::new(name_of(folder), "holds no files"));
    }
    files.sort();
    Ok(files)
}
