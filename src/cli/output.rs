//! Results go to standard output, and everything else to standard error.

use std::io::{self, Write};

use clap::ValueEnum;

use crate::input::InputError;
use crate::report;

/// The formats that every result has.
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
