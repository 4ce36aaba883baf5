//! What is wrong with an input, and where.

use std::fmt;

use itertools::Itertools;

use crate::wording::{TOO_LONG_TO_COMPARE, distance};

/// A line can hold a whole JSON document, so an error quotes only this many characters of it.
const LONGEST_EXCERPT: usize = 160;
/// A message quotes the offending value, which can be of any length.
const LONGEST_WORD: usize = 1000;
/// More choices than this would bury the message.
const MOST_CHOICES: usize = 20;

#[derive(Clone, Debug)]
pub(crate) struct InputError {
    /// A file, or a command that was run.
    pub origin: String,
    /// The line's number, counted from 1, and its text.
    pub line: Option<(usize, String)>,
    pub message: String,
}

impl InputError {
    pub fn new(origin: impl Into<String>, message: impl Into<String>) -> Self {
        Self { origin: origin.into(), line: None, message: message.into() }
    }

    /// Makes the excerpt of a long line show this text.
    pub(super) fn around(self, text: &str) -> Self {
        let offset = self.line.as_ref().and_then(|(_, line)| line.find(text));
        self.near(offset.unwrap_or(0))
    }

    /// Makes the excerpt of a long line show what is this many bytes into it.
    pub(super) fn near(mut self, offset: usize) -> Self {
        if let Some((_, line)) = self.line.as_mut().filter(|_| offset > LONGEST_EXCERPT / 2) {
            let start = (0..=offset.min(line.len()).saturating_sub(LONGEST_EXCERPT / 4))
                .rfind(|&at| line.is_char_boundary(at));
            *line = format!("...{}", &line[start.unwrap_or(0)..]);
        }
        self
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self
            .message
            .split(' ')
            .map(|word| word.chars().take(LONGEST_WORD).collect::<String>())
            .join(" ");
        let Some((number, text)) = &self.line else {
            return write!(f, "{}: {message}", self.origin);
        };
        let excerpt: String = text.trim().chars().take(LONGEST_EXCERPT).collect();
        write!(f, "{}:{number}: {message}\n  {number} | {excerpt}", self.origin)
    }
}

/// `; did you mean `x`?` if one of `known` is close to `given`, and otherwise a few of them.
pub(crate) fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |name: &&&str| distance(given, name);
    let close = known
        .iter()
        .filter(|_| given.len() < TOO_LONG_TO_COMPARE)
        .min_by_key(distance)
        .filter(|name| distance(name) <= 1 + given.len() / 4);
    match close {
        Some(name) => format!("; did you mean `{name}`?"),
        None if (1..=MOST_CHOICES).contains(&known.len()) => {
            format!("; the choices are {}", known.join(", "))
        }
        None => String::new(),
    }
}
