//! Files as editors, terminals and mail programs save them give the clean result.

use itertools::Itertools;
use serde_json::Value;

use super::{run_on, sample};
use crate::support::{Run, items, plan_json, read, scarve};
use crate::transcript::Transcript;

/// Breaks each line at a column, as a terminal does.
pub fn folded(text: &str, width: usize) -> String {
    text.lines()
        .map(|line| line.as_bytes().chunks(width).map(String::from_utf8_lossy).join("\n") + "\n")
        .collect()
}

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

/// The forms that any file can take.
fn saved(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let mail = "From: Kim <kim@example.org>\nSubject: Re: gpu49\n\nHi,\n\nhere it is, with \
                State=DOWN gone:\n\n";
    let http = "HTTP/2 200\ncontent-type: text/plain\ndate: Mon, 04 Jan 2027 08:00:00 GMT\n\n";
    let texts = [
        ("mark and CRLF", format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        ("trailing spaces", each_line(text, |line| format!("{line}  \t"))),
        (
            "tabs",
            each_line(text, |line| {
                "\t".repeat((line.len() - line.trim_start().len()).div_ceil(2)) + line.trim_start()
            }),
        ),
        ("no-break spaces", text.replace("  ", "\u{a0} ")),
        ("indented", each_line(text, |line| format!("    {line}"))),
        (
            "quoted twice",
            format!(
                "On Monday, Kim wrote:\n{}\nThanks\n",
                each_line(text, |line| format!("> > {line}").trim_end().into())
            ),
        ),
        ("in a mail", format!("{mail}{text}\nThanks,\nKim\n-- \nResearch Computing, room 12\n")),
        ("after headers", format!("{http}{text}")),
        ("fenced", format!("```\n[root@head ~]# cat file\n{text}[root@head ~]# \n```\n")),
        ("no last line end", text.trim_end().into()),
    ];
    let marked = format!("\u{feff}{text}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect_vec();
    let encoded = [("UTF-16LE", utf16(u16::to_le_bytes)), ("UTF-16BE", utf16(u16::to_be_bytes))];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(encoded).collect()
}

/// What is shown, without the messages, which name lines.
fn shown(bytes: &[u8], form: &str) -> Value {
    let run =
        run_on(&[("state", bytes)], &["show", "--format", "json", "--now", "2026-12-25T12:10Z"]);
    assert_eq!(run.status, 0, "{form}: {run:?}");
    let mut state = run.json();
    state["assumptions"] = super::topics(&state).into();
    state["warnings"].take();
    state
}

#[test]
fn every_kind_of_state_in_every_saved_form() {
    let conf = sample("conf/slurm.conf") + &sample("conf/gres.conf");
    let json = sample("json-26.05/nodes.json") + &sample("json-26.05/jobs.json");
    for text in [sample("26.05.txt"), conf, json, sample("tables.txt"), sample("cluster.yaml")] {
        let clean = shown(text.as_bytes(), "clean");
        for (form, bytes) in saved(&text) {
            assert_eq!(shown(&bytes, form), clean, "{form}: {}", &text[..40]);
        }
    }
}

#[test]
fn a_request_file_in_every_saved_form() {
    let plan = |bytes: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Run::of(scarve().arg("plan").arg(file.path()).args(["--state", "examples/cluster.txt"]), "")
    };
    let text = read("examples/gateway.yaml");
    let clean = plan(text.as_bytes()).stdout;
    assert!(clean.starts_with("Placed 1"));
    let sizes = ["800 GiB", "800gb", "819200"]
        .map(|size| (size, text.replace("800G", size).replace("[llmgw]", "llmgw").into_bytes()));
    let one_tab = ("one tab", text.replace("    cores", "\tcores").into_bytes());
    for (form, bytes) in saved(&text).into_iter().chain(sizes).chain([one_tab]) {
        let run = plan(&bytes);
        assert_eq!(run.stdout, clean, "{form}: {}", run.stderr);
    }
}

#[test]
fn a_transcript_however_its_lines_are_broken() {
    for release in ["22.05", "24.11", "26.05"] {
        let text = sample(&format!("{release}.txt"))
            .replace("JobName=two words", "JobName=lr=0.1 JobState=DONE Two Words");
        let clean = shown(text.as_bytes(), "clean");
        let one_line = text.replace("\n   ", " ").replace("\n\n", "\n");
        let mut forms = vec![
            ("-o".to_owned(), one_line.clone()),
            ("no commands".into(), text.lines().filter(|line| !line.starts_with('$')).join("\n")),
            (
                "-o without commands".into(),
                one_line.lines().filter(|line| !line.starts_with('$')).join("\n"),
            ),
            ("prompts".into(), text.replace("$ ", "(base) kim@head:~$ sudo ")),
            ("root's prompts".into(), text.replace("$ ", "# ")),
            ("coloured prompts".into(), text.replace("$ ", "\x1b[32m[root@head ~]\x1b[0m# ")),
            ("no indents".into(), each_line(&text, |line| line.trim().into())),
            ("no blank lines".into(), text.replace("\n\n", "\n")),
            ("double-spaced".into(), text.replace('\n', "\n\n")),
            ("tabs between fields".into(), one_line.replace(' ', "\t")),
            ("one paragraph".into(), text.split_whitespace().join(" ")),
            (
                "one wrapped paragraph".into(),
                textwrap::fill(
                    &text.split_whitespace().join(" "),
                    textwrap::Options::new(72).word_separator(textwrap::WordSeparator::AsciiSpace),
                ),
            ),
            (
                "a paragraph each".into(),
                text.split("\n$")
                    .map(|part| {
                        part.split_once('\n')
                            .map(|(command, output)| {
                                format!("{command}\n{}", output.split_whitespace().join(" "))
                            })
                            .unwrap()
                    })
                    .join("\n$"),
            ),
        ];
        for width in [60, 72, 79, 80, 100, 132] {
            for (layout, text) in [("several lines", &text), ("-o", &one_line)] {
                forms.push((format!("{layout} folded at {width}"), folded(text, width)));
                let options = textwrap::Options::new(width)
                    .word_separator(textwrap::WordSeparator::AsciiSpace);
                forms.push((
                    format!("{layout} wrapped at {width}"),
                    each_line(text, |line| textwrap::fill(line, &options)),
                ));
            }
        }
        let differing = forms
            .iter()
            .filter(|(form, text)| shown(text.as_bytes(), form) != clean)
            .map(|(form, _)| form)
            .collect_vec();
        assert!(differing.is_empty(), "{release}: {differing:?}");
    }
}

#[test]
fn utf16_without_its_mark_is_refused_with_the_remedy() {
    let bytes = sample("26.05.txt").encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    let run = run_on(&[("state", &bytes)], &["show"]);
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("save it as UTF-8"), "{run:?}");
}

#[test]
fn a_request_file_is_not_mended_like_a_wrapped_state() {
    // In a state, a line of fields that ends in a comma would take in the next line's first word.
    let file = "# see NodeCnt=2 Users=a,\nreservations:\n  a: {users: u, cores: 3}\n";
    let plan = plan_json(&Transcript::default().text(), file);
    assert_eq!(items(&plan["placements"][0]["core_ids"]).len(), 3);
}
