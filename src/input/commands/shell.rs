//! From pasted text to the words that a shell would hand to the program.

use itertools::Itertools;
use jiff::tz::TimeZone;

use crate::input::{InputError, Source, values};

const PROGRAMS: [&str; 4] = ["scontrol", "sbatch", "srun", "salloc"];
/// What can stand before a program's name with no space between, at the end of a path or a prompt.
const PROMPT_ENDS: [char; 6] = ['/', '$', '#', '>', '%', '`'];
const ARGUMENTS: &str = "the command";

#[derive(Clone, Debug)]
pub(crate) struct Words {
    pub(super) program: &'static str,
    pub(super) arguments: Vec<String>,
    /// A batch script that was given in place of a command.
    pub(super) script: Option<Source>,
    /// Such as `sudo` or `TZ=UTC`.
    pub(super) before: Vec<String>,
    /// For errors.
    place: InputError,
}

impl Words {
    /// Words that a shell has split already, or one word that holds the whole line.
    pub fn of_arguments(arguments: &[String]) -> Result<Self, InputError> {
        match arguments {
            [line] => Self::of_text(&Source::new(ARGUMENTS, line)),
            _ => Self::of_words(arguments.to_vec(), InputError::new(ARGUMENTS, "")),
        }
    }

    /// One command, with or without its prompt and what it printed.
    pub fn of_text(source: &Source) -> Result<Self, InputError> {
        source.check_is_text()?;
        let source = &source.clone().into_plain();
        if source.text.lines().any(|line| line.starts_with("#SBATCH"))
            && source.text.trim_start().starts_with('#')
        {
            let place = InputError::new(&source.name, "");
            return Ok(Self {
                program: "sbatch",
                arguments: Vec::new(),
                script: Some(source.clone()),
                before: Vec::new(),
                place,
            });
        }
        let mut commands = joined_lines(&source.text)
            .filter_map(|(number, line)| Some((number, from_command_on(&line)?)));
        let Some((number, line)) = commands.next() else {
            return Err(InputError::new(&source.name, expected()));
        };
        if let Some((second, _)) = commands.next() {
            return Err(source.error_at(second, "this is a second command; give one at a time"));
        }
        let words = shlex::split(&line)
            .ok_or_else(|| source.error_at(number, "a quotation mark is not closed"))?;
        let ends = |word: &String| {
            matches!(word.as_str(), "|" | "||" | "&" | "&&" | ";")
                || word.starts_with(['>', '<'])
                || word.starts_with("2>")
        };
        let (own, after) = words.split_at(words.iter().position(ends).unwrap_or(words.len()));
        let glued = own
            .iter()
            .skip(1)
            .tuple_windows()
            .any(|(word, next)| word.ends_with(';') && program(next).is_some());
        if glued || after.iter().any(|word| program(word).is_some()) {
            return Err(
                source.error_at(number, "this line holds a second command; give one at a time")
            );
        }
        let mut own = own.to_vec();
        if line.trim_end().ends_with(';') {
            own.last_mut()
                .into_iter()
                .for_each(|last| last.truncate(last.trim_end_matches(';').len()));
        }
        Self::of_words(own, source.error_at(number, ""))
    }

    fn of_words(mut words: Vec<String>, place: InputError) -> Result<Self, InputError> {
        if words.first().is_some_and(|word| is_verb(word)) {
            words.insert(0, "scontrol".into());
        }
        let Some((position, program)) =
            words.iter().enumerate().find_map(|(position, word)| Some((position, program(word)?)))
        else {
            return Err(InputError { message: expected(), ..place });
        };
        let arguments = words.split_off(position + 1);
        Ok(Self { program, arguments, script: None, before: words, place })
    }

    pub(super) fn error(&self, message: String) -> InputError {
        InputError { message, ..self.place.clone() }
    }

    pub(super) fn zone(&self) -> Result<Option<TimeZone>, InputError> {
        let Some(name) = self.before.iter().find_map(|word| word.strip_prefix("TZ=")) else {
            return Ok(None);
        };
        values::zone(name).map(Some).map_err(|cause| self.error(cause))
    }
}

fn expected() -> String {
    format!(
        "expected a command of {}, such as `scontrol create reservation ...`",
        PROGRAMS.join(", ")
    )
}

fn is_verb(word: &str) -> bool {
    word.eq_ignore_ascii_case("create") || word.eq_ignore_ascii_case("update")
}

/// The program that a word names, after any path or prompt that is stuck to it.
fn program(word: &str) -> Option<&'static str> {
    let name = word.rsplit(PROMPT_ENDS).next()?;
    PROGRAMS.into_iter().find(|program| program.eq_ignore_ascii_case(name))
}

/// Lines with their continuations, and the marks of mail and word processors undone.
fn joined_lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let plain = |line: &str| {
        line.replace(['\u{201c}', '\u{201d}'], "\"")
            .replace(['\u{2018}', '\u{2019}'], "'")
            .replace('\u{a0}', " ")
    };
    let lines = text.lines().map(move |line| plain(line.trim_end())).enumerate();
    lines.coalesce(|(number, line), (next_number, next)| {
        let unquoted = next.trim_start_matches('>');
        // Mail programs wrap a long command without a backslash.
        let first = unquoted.split_whitespace().next().unwrap_or_default();
        let wrapped =
            (first.contains('=') || first.starts_with("--")) && from_command_on(&next).is_none();
        match line.strip_suffix('\\') {
            Some(start) => Ok((number, format!("{start}{unquoted}"))),
            None if wrapped => Ok((number, format!("{line} {unquoted}"))),
            None => Err(((number, line), (next_number, next))),
        }
    })
}

/// The line without its prompt, if it holds a command and not a program's answer.
fn from_command_on(line: &str) -> Option<String> {
    let line = line.trim().strip_prefix('`').map_or(line, |inside| inside.trim_matches('`'));
    let words = line.split_whitespace().collect_vec();
    // At scontrol's own prompt, the program's name is not typed.
    if words.iter().find(|word| **word != "scontrol:").is_some_and(|word| is_verb(word)) {
        return Some(line.trim().trim_start_matches("scontrol:").to_owned());
    }
    let (position, name) =
        words.iter().enumerate().find_map(|(position, word)| Some((position, program(word)?)))?;
    let after = line
        .split_inclusive(char::is_whitespace)
        .skip_while(|piece| piece.trim() != words[position])
        .skip(1)
        .join("");
    let before = &words[..position];
    let zone = before.iter().filter(|word| word.starts_with("TZ=")).join(" ");
    let switch = before.iter().enumerate().find_map(|(at, word)| {
        let name =
            word.rsplit(PROMPT_ENDS).next().filter(|name| ["sudo", "runuser"].contains(name))?;
        Some(format!("{name} {}", before[at + 1..].join(" ")))
    });
    Some(format!("{zone} {} {name} {after}", switch.unwrap_or_default()))
}
