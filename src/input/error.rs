//! What is wrong with an input, and where.

use std::fmt;

const LONGEST_EXCERPT: usize = 160;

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
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((number, text)) = &self.line else { return write!(f, "{}: {}", self.origin, self.message) };
        let excerpt: String = text.trim().chars().take(LONGEST_EXCERPT).collect();
        write!(f, "{}:{number}: {}\n  {number} | {excerpt}", self.origin, self.message)
    }
}

/// `; did you mean `x`?` if one of `known` is close to `given`, and otherwise a few of them.
pub(super) fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |name: &&&str| strsim::damerau_levenshtein(&given.to_lowercase(), &name.to_lowercase());
    let close = known
        .iter()
        .filter(|_| given.len() < 100)
        .min_by_key(distance)
        .filter(|name| distance(name) <= 1 + given.len() / 4);
    match close {
        Some(name) => format!("; did you mean `{name}`?"),
        None if (1..=20).contains(&known.len()) => format!("; the choices are {}", known.join(", ")),
        None => String::new(),
    }
}
