//! Undoes what editors, terminals and mail programs do to text. Every line keeps its number.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use itertools::Itertools;

/// `None` if bytes that begin like this are not text.
pub(super) fn encoding(head: &[u8]) -> Option<&'static Encoding> {
    let zeros_from =
        |first: usize| head.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    match (Encoding::for_bom(head), zeros_from(0), zeros_from(1)) {
        (Some((marked, _)), ..) => Some(marked),
        (_, 0, odd) if odd > head.len() / 4 => Some(UTF_16LE),
        (_, even, 0) if even > head.len() / 4 => Some(UTF_16BE),
        (_, even, odd) => (even + odd <= head.len() / 500).then_some(UTF_8),
    }
}

pub(super) fn restore(mut text: String) -> String {
    let has_marks = |text: &str| {
        memchr::memchr2(b'\r', 0x1b, text.as_bytes()).is_some()
            || !text.is_ascii()
            || is_quoted(text)
    };
    if rayon::join(|| has_marks(&text), || may_have_broken_words(&text)) == (false, false) {
        return text;
    }
    let has_byte = |text: &str, byte| memchr::memchr(byte, text.as_bytes()).is_some();
    if has_byte(&text, b'\r') {
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    }
    if !text.is_ascii() {
        text = text.replace(['\u{feff}', '\u{200b}'], "").replace(['\u{a0}', '\u{202f}'], " ");
    }
    if has_byte(&text, 0x1b) {
        text = text.split('\n').map(anstream::adapter::strip_str).join("\n");
    }
    if is_quoted(&text) {
        text = text.split('\n').map(unquoted).join("\n");
    }
    if holds_scontrol_records(&text) { mend_broken_words(&text).unwrap_or(text) } else { text }
}

fn is_quoted(text: &str) -> bool {
    text.starts_with('>') || memchr::memmem::find(text.as_bytes(), b"\n>").is_some()
}

pub(super) fn holds_scontrol_records(text: &str) -> bool {
    ["CPUAlloc=", "JobState=", "TotalNodes=", "NodeCnt=", "SLURM_VERSION"]
        .iter()
        .any(|key| text.contains(key))
}

fn unquoted(mut line: &str) -> &str {
    while let Some(rest) = line.strip_prefix('>') {
        line = rest.strip_prefix(' ').unwrap_or(rest);
    }
    line
}

/// As `split('\n')`, which is several times slower.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

/// Whether the word begins as a field of `scontrol` does, such as `CPUs/Task=1`.
pub(super) fn is_field(word: &str) -> bool {
    let after_key = word
        .bytes()
        .find(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'_' | b':' | b'/'));
    word.as_bytes().first().is_some_and(u8::is_ascii_uppercase) && after_key == Some(b'=')
}

/// Whether a line would be broken if it were the widest.
fn may_have_broken_words(text: &str) -> bool {
    let mut pairs = lines(text).tuple_windows();
    pairs.any(|(line, next)| {
        !line.is_empty() && !next.starts_with(' ') && is_broken(line, next, columns(line))
    })
}

/// A terminal wraps at its last column, wherever that falls. This moves the rest of such a word
/// back up.
fn mend_broken_words(text: &str) -> Option<String> {
    let widest = |width: usize, line: &str| {
        if line.len() > width && line.contains('=') { width.max(columns(line)) } else { width }
    };
    let width = lines(text).fold(0, widest);
    let continues_plainly =
        |next: &str| next.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '=');
    let breaks = lines(text)
        .tuple_windows()
        .filter(|(line, next)| !next.starts_with(' ') && is_broken(line, next, width));
    // One capitalised word after the longest line is more likely the mail's own text.
    breaks.enumerate().find(|(count, (_, next))| {
        *count > 0 || !continues_plainly(next) || !next.starts_with(char::is_uppercase)
    })?;

    let mut mended = String::with_capacity(text.len());
    let mut owed = 0;
    let mut previous = String::new();
    for (number, line) in lines(text).enumerate() {
        let full = columns(&previous) >= width;
        let (tail, rest) = if is_broken(&previous, line, width) {
            line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()))
        } else {
            ("", line)
        };
        mended.push_str(tail);
        owed += usize::from(number > 0);
        if !tail.is_empty() && rest.is_empty() && full && columns(line) == width {
            // The word goes on for yet another line.
            previous = format!("={}", line.chars().skip(1).collect::<String>());
            continue;
        }
        mended.extend(std::iter::repeat_n('\n', std::mem::take(&mut owed)));
        mended.push_str(rest);
        line.clone_into(&mut previous);
    }
    Some(mended)
}

fn columns(line: &str) -> usize {
    if line.is_ascii() { line.len() } else { line.chars().count() }
}

fn is_broken(line: &str, next: &str, width: usize) -> bool {
    let first = next.split(char::is_whitespace).next().unwrap_or_default();
    // In the configuration, a capital begins the next setting.
    let is_setting = || {
        next.contains(" = ")
            && first.starts_with(|first: char| first.is_ascii_uppercase() || first == '=')
    };
    // A table of `sacctmgr` follows its command or its own rows, however long those are.
    let are_rows = || {
        first.contains('|')
            && (line.contains("sacctmgr ")
                || line.split(' ').next().is_some_and(|row| row.contains('|')))
    };
    if first.is_empty()
        || first.starts_with(['$', '#', '`', '{', '}'])
        || is_setting()
        || are_rows()
    {
        return false;
    }
    let last = line.rsplit(char::is_whitespace).next().unwrap_or_default();
    let begins_statement = ["name=", "nodename=", "autodetect="]
        .iter()
        .any(|key| first.to_ascii_lowercase().starts_with(key));
    let full =
        columns(line) == width && !last.is_empty() && !last.ends_with('\\') && !stands_alone(next);
    if last.contains(['=', ',']) || line.contains(" = ") {
        // Word processors also break after a hyphen or a comma.
        (full || (last.ends_with(['-', ',']) && is_field(last)))
            && !is_field(first)
            && !begins_statement
            && last != "="
    } else {
        full && if is_field(first) {
            is_split_key(last, first)
        } else {
            first.contains('=') && !begins_statement
        }
    }
}

fn stands_alone(line: &str) -> bool {
    line.starts_with("No ")
        || ["scontrol ", "]# ", "$ ", "Gres Name="].iter().any(|sign| line.contains(sign))
}

/// `Alloc` and `Mem=4` are one field, but a job called `Two Words` ends before `UserId=`.
fn is_split_key(last: &str, first: &str) -> bool {
    let follows_free_text =
        ["UserId=", "SLUID=", "WorkDir=", "RealMemory=", "NodeName=", "JobId=", "Std"];
    is_field(&format!("{last}{first}"))
        && (matches!(last, "Array" | "Het")
            || !follows_free_text.iter().any(|key| first.starts_with(key)))
}
