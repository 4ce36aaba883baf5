//! One `Key=Value` record of `scontrol show`.

use crate::input::{InputError, Source};

/// Lines that hold text which users chose. Anything on them can look like a field.
const FREE_TEXT: [&str; 12] = [
    "AdminComment",
    "Command",
    "Comment",
    "Extra",
    "OS",
    "Reason",
    "StdErr",
    "StdIn",
    "StdOut",
    "SubmitLine",
    "SystemComment",
    "WorkDir",
];

/// What a job asks of GPUs is printed after its own text.
const AFTER_FREE_TEXT: [&str; 8] = [
    "GresEnforceBind",
    "CpusPerTres",
    "MemPerTres",
    "TresPerJob",
    "TresPerNode",
    "TresPerSocket",
    "TresPerTask",
    "NtasksPerTRES",
];

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub key: &'a str,
    pub value: &'a str,
    source: &'a Source,
    line: usize,
}

impl Field<'_> {
    pub fn error(&self, cause: impl AsRef<str>) -> InputError {
        self.source.error_at(self.line, format!("{}: {}", self.key, cause.as_ref()))
    }

    pub fn parse<T>(&self, read: impl FnOnce(&str) -> Result<T, String>) -> Result<T, InputError> {
        read(self.value).map_err(|cause| self.error(cause))
    }
}

#[derive(Default)]
pub(super) struct Record<'a> {
    pub fields: Vec<Field<'a>>,
    /// Set once a job's own text begins. That can span lines, and only [`AFTER_FREE_TEXT`] is read past it.
    in_free_text: bool,
}

impl<'a> Record<'a> {
    pub fn add_line(&mut self, source: &'a Source, line: usize, text: &'a str) {
        let mut rest = text.trim_start();
        let is_job = text.starts_with("JobId=") || self.fields.first().is_some_and(|first| first.key == "JobId");
        let mut first_on_line = true;
        while !rest.is_empty() && !self.in_free_text {
            let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            let (key, value) = word.split_once('=').unwrap_or(("", ""));
            if key == "JobName" {
                // The name runs to the end of the line, or in `-o` output up to the last owner field.
                let one_line = text.contains(" GroupId=") && text.contains(" JobState=") && text.contains(" NumCPUs=");
                rest = rest.rfind(" UserId=").filter(|_| one_line).map_or("", |at| &rest[at + 1..]);
            } else if FREE_TEXT.contains(&key) && (first_on_line || key != "Reason" && key != "OS") {
                self.fields.push(Field { key, value: rest[key.len() + 1..].trim_end(), source, line });
                self.in_free_text = is_job;
                rest = if text.starts_with("JobId=") { rest } else { "" };
                break;
            } else {
                self.fields.extend((!key.is_empty()).then_some(Field { key, value, source, line }));
                rest = after.trim_start();
            }
            first_on_line = false;
        }
        if self.in_free_text {
            let words = rest.split_whitespace().take(if text.starts_with("JobId=") { usize::MAX } else { 1 });
            let late = words.filter_map(|word| word.split_once('=')).filter(|(key, _)| AFTER_FREE_TEXT.contains(key));
            self.fields.extend(late.map(|(key, value)| Field { key, value, source, line }));
        }
    }

    pub fn add(&mut self, source: &'a Source, line: usize, key: &'a str, value: &'a str) {
        self.fields.push(Field { key, value, source, line });
    }

    pub fn name(&self) -> Field<'a> {
        self.fields[0]
    }

    /// The field, unless it is absent or holds one of Slurm's words for nothing.
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        let field = self.fields.iter().find(|field| field.key == key)?;
        (!matches!(field.value, "" | "(null)" | "N/A" | "n/a" | "None" | "NONE" | "UNLIMITED" | "Unknown"))
            .then_some(*field)
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.get(key).map(|field| field.value)
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        self.text(key).into_iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    /// The field, whatever it holds. Slurm always prints it, so without it the record was cut short.
    pub fn require(&self, key: &str) -> Result<Field<'a>, InputError> {
        let found = self.fields.iter().find(|field| field.key == key).copied();
        found.ok_or_else(|| self.name().error(format!("{} has no {key}; is the output cut short?", self.name().value)))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, InputError> {
        self.get(key).map(|field| field.parse(read)).transpose()
    }
}
