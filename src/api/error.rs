//! Bad input.

use std::fmt;

use crate::input::InputError;

/// Bad input. Its message names the file, the place and the cause.
#[derive(Clone, Debug)]
pub struct Error(pub(crate) InputError);

impl Error {
    /// The name of the file, option or command that is at fault.
    pub fn origin(&self) -> &str {
        &self.0.origin
    }

    /// The number of the line that is at fault, counted from 1, if it is one line.
    pub fn line(&self) -> Option<usize> {
        self.0.line.as_ref().map(|(number, _)| *number)
    }

    /// The cause alone, without the origin and the line.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
