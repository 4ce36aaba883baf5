//! Small operations on text that several readers share. Those that change a text keep the number
//! of every line.

use itertools::Itertools;

const ESCAPE: u8 = 0x1b;

/// The same as `split('\n')`, which is several times slower.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let mut start = 0;
    ends.map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line
    })
}

/// Where `part`, which is a slice of `whole`, begins in it.
pub(super) fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

fn has_byte(text: &str, byte: u8) -> bool {
    memchr::memchr(byte, text.as_bytes()).is_some()
}

/// Removes the marks of how a text was saved or sent. None of them can be part of a key, a name or
/// a number, so this takes no guess.
pub(super) fn plain_text(saved: String) -> String {
    let text = with_unix_line_ends(saved);
    let text = with_plain_spaces(text);
    let text = without_colours(text);
    without_mail_quoting(text)
}

/// A terminal log of a Windows file has two carriage returns before each line feed.
fn with_unix_line_ends(text: String) -> String {
    if !has_byte(&text, b'\r') {
        return text;
    }
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}

/// Web pages and mail programs put no-break spaces for spaces, and add spaces of no width.
fn with_plain_spaces(text: String) -> String {
    if text.is_ascii() {
        return text;
    }
    text.replace(['\u{feff}', '\u{200b}'], "").replace(['\u{a0}', '\u{202f}'], " ")
}

/// Removes a terminal's escape sequences.
fn without_colours(text: String) -> String {
    if !has_byte(&text, ESCAPE) {
        return text;
    }
    lines(&text).map(anstream::adapter::strip_str).join("\n")
}

/// Removes the `> ` with which a reply begins each line that it quotes.
fn without_mail_quoting(text: String) -> String {
    if !text.starts_with('>') && memchr::memmem::find(text.as_bytes(), b"\n>").is_none() {
        return text;
    }
    lines(&text).map(unquoted).join("\n")
}

fn unquoted(mut line: &str) -> &str {
    while let Some(rest) = line.strip_prefix('>') {
        line = rest.strip_prefix(' ').unwrap_or(rest);
    }
    line
}
