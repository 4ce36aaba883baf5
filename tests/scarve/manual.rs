//! The README and the manual: what they show is what scarve prints, and their links lead somewhere.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::support::{Run, repository, scarve};

fn pages() -> Vec<PathBuf> {
    let docs = repository("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|ending| ending == "md")).sorted();
    ["README.md", "CONTRIBUTING.md"].map(repository).into_iter().chain(docs).collect()
}

fn text_of(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap_or_else(|error| panic!("{}: {error}", page.display()))
}

/// A `console` block is one command and its output, in which a line of `...` stands for any lines.
#[test]
fn each_console_block_shows_real_output() {
    let mut checked = 0;
    for page in pages() {
        for block in text_of(&page).split("```console\n$ scarve ").skip(1) {
            let block = block.split("```").next().unwrap().replace("\\\n", "");
            let (arguments, shown) = block.split_once('\n').unwrap();
            let printed = Run::of(scarve().args(shlex::split(arguments).unwrap()), "").stdout;
            let context = format!("{}: scarve {arguments} prints\n{printed}", page.display());
            if !shown.contains("...\n") {
                assert_eq!(shown, printed, "{context}");
            }
            let mut rest = printed.as_str();
            for part in shown.split("...\n").map(str::trim_end) {
                rest = rest.split_once(part).unwrap_or_else(|| panic!("{context}")).1;
            }
            checked += 1;
        }
    }
    assert!(checked >= 10, "only {checked} blocks were found");
}

/// The anchor that a Markdown viewer gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
}

#[test]
fn each_link_leads_to_a_page_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = text_of(&page);
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                text_of(&target)
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !target.exists() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
