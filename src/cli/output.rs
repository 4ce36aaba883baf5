//! Results go to standard output, and everything else to standard error.

use std::io::{self, Write};
use std::path::Path;

use clap::ValueEnum;

use crate::input::InputError;
use crate::report;

/// The formats of a result that is neither a script nor a page.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

pub(super) fn tell(level: &str, message: &str) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "scarve: {level}: {}", report::printable(message));
}

pub(super) fn print(mut stream: impl Write, output: &str) -> Result<(), InputError> {
    match stream.write_all(output.as_bytes()).and_then(|()| stream.flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(InputError::new("standard output", error.to_string()))
        }
        _ => Ok(()),
    }
}

/// Writes to the file of an `-o`, or else to standard output.
pub(super) fn deliver(path: Option<&Path>, output: &str) -> Result<(), InputError> {
    match path {
        Some(path) if path != Path::new("-") => save(path, output),
        _ => print(io::stdout(), output),
    }
}

/// Writes through a temporary file, so that neither a failure nor a reader meets half a file.
pub(super) fn save(path: &Path, text: &str) -> Result<(), InputError> {
    let write = || {
        if path.exists() && !path.is_file() {
            return std::fs::write(path, text);
        }
        // A link is followed, and a file that only its owner may read stays so.
        let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file =
            tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        if let Ok(earlier) = path.metadata() {
            file.as_file().set_permissions(earlier.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| {
        InputError::new(path.display().to_string(), format!("cannot be written: {error}"))
    })
}
