//! Dashes that a web page or a word processor has put in the place of hyphens.

use crate::cluster::{Rule, Warning};

/// The hyphens and dashes of Unicode, and its minus sign.
fn is_dash(character: char) -> bool {
    matches!(character, '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe63}' | '\u{ff0d}')
}

/// The word as it was most likely meant. One long dash before an option's name was two hyphens.
pub(super) fn mended(word: &str) -> String {
    let rest = word.trim_start_matches(|first| is_dash(first) || first == '-');
    let lead = &word[..word.len() - rest.len()];
    let is_long = rest.chars().take(2).filter(char::is_ascii_lowercase).count() == 2;
    let lead = match lead.contains(is_dash) {
        false => lead,
        true if is_long => "--",
        true => "-",
    };
    format!("{lead}{}", rest.replace(is_dash, "-"))
}

/// Says what is wrong with the word, if it has such a dash.
pub(super) fn cause(word: &str) -> Option<Warning> {
    word.contains(is_dash).then(|| {
        Rule::InvalidCommand.says(format!(
            "`{word}` has a typographic dash, as web pages and word processors write them; type \
             `{}`",
            mended(word)
        ))
    })
}
