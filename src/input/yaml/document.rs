//! A whole YAML file, from its text to its tree.

use itertools::Itertools;

use super::keys::Keys;
use super::load::load;
use super::outline::Fault;
use super::section::Section;
use super::surroundings;
use super::tree::Node;
use crate::input::{InputError, Source, limits};

/// YAML has no tabs, so one in a line's margin stands for spaces up to the next tab stop. The stops
/// are this far apart in the usual editors, and the first that makes the file valid is taken. A
/// wrong one would leave a key where it is unknown, which is still an error.
const TAB_WIDTHS: [usize; 3] = [8, 4, 2];

pub(in crate::input) struct Document {
    /// The file after [`Source::into_plain`]. Errors quote its lines.
    pub source: Source,
    /// Names the lines around the YAML that were skipped, if there are any.
    pub warning: Option<String>,
    keys: &'static Keys,
    root: Node,
}

/// The warning that reading this file gives. A file that cannot be read gives an error instead.
pub(in crate::input) fn skipped_lines(source: &Source, keys: &'static Keys) -> Option<String> {
    check_size(source).ok()?;
    let source = source.clone().into_plain();
    surroundings::split(&source, keys, TAB_WIDTHS[0]).ok()?.warning
}

impl Document {
    /// `keys` are those of the file's top level.
    pub fn parse(source: &Source, keys: &'static Keys) -> Result<Self, InputError> {
        source.check_is_text()?;
        check_size(source)?;
        let source = source.clone().into_plain();
        let attempt = |tab_width| {
            let parts = surroundings::split(&source, keys, tab_width)?;
            let root = load(&parts.yaml).map_err(|fault| explain(&source, fault))?;
            Ok::<_, InputError>((root, parts.warning))
        };
        let mut result = attempt(TAB_WIDTHS[0]);
        for &tab_width in &TAB_WIDTHS[1..] {
            if result.is_err() && source.text.contains("\n\t") {
                result = attempt(tab_width).or(result);
            }
        }
        let (root, warning) = result?;
        Ok(Self { source, warning, keys, root })
    }

    /// The value of a key at the top level, whether or not it is a known one.
    pub fn get(&self, key: &str) -> Option<&Node> {
        Some(&self.root.as_mapping()?.get(key)?.value)
    }

    /// The top level. An empty file is told that it needs `main_key`.
    pub fn top(&self, main_key: &str) -> Result<Section<'_>, InputError> {
        let Some(members) = self.root.as_mapping() else {
            let cause = format!("expected a YAML file with a `{main_key}:` key");
            return Err(InputError::new(&self.source.name, cause));
        };
        Section::top(&self.source, members).checked(self.keys)
    }
}

fn check_size(source: &Source) -> Result<(), InputError> {
    if source.text.len() as u64 <= limits::TYPED_FILE_BYTES {
        return Ok(());
    }
    let limit = limits::TYPED_FILE_BYTES / limits::MIB;
    let cause = format!("is larger than the limit of {limit} MiB for a YAML file");
    Err(InputError::new(&source.name, cause))
}

fn explain(source: &Source, fault: Fault) -> InputError {
    let (message, line) = match fault {
        Fault::Invalid { message, line: Some(line) } => (message, line),
        Fault::Invalid { message, line: None } | Fault::TooLarge(message) => {
            return InputError::new(&source.name, message);
        }
    };
    let mixes_indents = source.text.contains("\n\t") && source.text.contains("\n ");
    let has_brackets = source.text.lines().nth(line).is_some_and(|text| text.contains(['[', '{']));
    let hint = if mixes_indents {
        Some("the file is indented with both tabs and spaces")
    } else if has_brackets {
        Some("inside [...] or {...}, put a node list such as \"gpu[01-04]\" in quotes")
    } else {
        None
    };
    source.error_at(line, [message.as_str()].into_iter().chain(hint).join("; "))
}
