//! A named piece of text, from a file, from standard input or from the caller.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::error::InputError;
use super::{limits, text};

/// Archives and compressed files have many zero bytes within this many of their first.
const BYTES_THAT_SHOW_A_BINARY: usize = 4096;
/// Text has a stray zero byte, from a job's name for instance, less often than once in this many.
const BYTES_PER_STRAY_ZERO: usize = 500;

#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// What errors call it.
    pub name: String,
    pub text: String,
    /// It was found in a folder and not named by the user, so it need not be of any use.
    pub incidental: bool,
    pub(super) includes: Vec<Include>,
}

/// The file that an `Include` line of slurm.conf or gres.conf names.
#[derive(Clone, Debug)]
pub(super) struct Include {
    /// The line of the `Include`, counted from 0.
    pub line: usize,
    pub source: Source,
}

impl Source {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self::owning(name.into(), text.to_owned())
    }

    fn owning(name: String, text: String) -> Self {
        Self { name, text, incidental: false, includes: Vec::new() }
    }

    /// Reads a file that someone typed, such as a request file. `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::read_within(path, limits::TYPED_FILE_BYTES)
    }

    /// What errors call the source at this path.
    pub fn name_of(path: &Path) -> String {
        name_of(path)
    }

    pub(super) fn read_within(path: &Path, limit: u64) -> Result<Self, InputError> {
        let name = name_of(path);
        let bytes = read_bytes(path, limit).map_err(|cause| InputError::new(&name, cause))?;
        // This honours a byte-order mark, and turns a stray byte into U+FFFD.
        let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        Ok(Self::owning(name, text))
    }

    /// The source without the marks of how it was saved or sent, such as Windows line ends,
    /// no-break spaces, colours and mail quoting. Every line keeps its number.
    pub fn into_plain(self) -> Self {
        Self { text: text::plain_text(self.text), ..self }
    }

    /// A parser calls this first, since it could otherwise read half of an archive as text.
    pub(super) fn check_is_text(&self) -> Result<(), InputError> {
        let head = &self.text.as_bytes()[..self.text.len().min(BYTES_THAT_SHOW_A_BINARY)];
        if memchr::memchr_iter(0, head).count() <= head.len() / BYTES_PER_STRAY_ZERO {
            return Ok(());
        }
        let cause = "is not text; if it is compressed or an archive, unpack it first, and if it is \
                     UTF-16 without a byte-order mark, save it as UTF-8";
        Err(InputError::new(&self.name, cause))
    }

    /// An error that quotes a line. `line` counts from 0.
    pub fn error_at(&self, line: usize, message: impl Into<String>) -> InputError {
        let line = self.text.lines().nth(line).map(|text| (line + 1, text.to_owned()));
        InputError { origin: self.name.clone(), line, message: message.into() }
    }
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

pub(super) fn name_of(path: &Path) -> String {
    if is_standard_input(path) { "standard input".into() } else { path.display().to_string() }
}

pub(super) fn cannot_read(error: io::Error) -> String {
    format!("cannot be read: {error}")
}

fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let (reader, metadata): (Box<dyn Read>, _) = if is_standard_input(path) {
        (Box::new(io::stdin()), fs::metadata("/dev/stdin"))
    } else {
        (Box::new(File::open(path).map_err(cannot_read)?), fs::metadata(path))
    };
    let size = metadata.ok().filter(fs::Metadata::is_file).map(|file| file.len());
    let (limit, what) = if size.is_none() && limit > limits::STATE_PIPE_BYTES {
        (limits::STATE_PIPE_BYTES, "a pipe; save it to a file first")
    } else {
        (limit, "such a file")
    };
    let too_large =
        || format!("is larger than the limit of {} MiB for {what}", limit / limits::MIB);
    if size.is_some_and(|size| size > limit) {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size.unwrap_or(0) as usize);
    reader.take(limit + 1).read_to_end(&mut bytes).map_err(cannot_read)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}
