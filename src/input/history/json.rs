//! `sacct --json`, as the same rows that a table gives.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::columns::{self, Column, Row};
use super::rows::RowReader;
use crate::input::text::{lines, offset_in};
use crate::input::{InputError, Source};

/// Slurm's numbers for "not set" and "infinite" are this and the next.
const NO_VALUE: u64 = 0xffff_fffe;
/// A prompt or a title may stand before the document, on this many lines.
const MOST_LINES_BEFORE: usize = 10;

#[derive(Deserialize)]
struct Document<'t> {
    #[serde(borrow)]
    jobs: Vec<&'t RawValue>,
}

/// The steps and most else are skipped. Many values differ in form from release to release.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Job {
    job_id: Value,
    cluster: Value,
    user: Value,
    account: Value,
    partition: Value,
    priority: Value,
    reservation: Value,
    state: Value,
    time: Value,
    tres: Value,
}

/// Where the document begins, if the text is one.
pub(super) fn start(text: &str) -> Option<usize> {
    let mut first = lines(text).take(MOST_LINES_BEFORE).map(str::trim_start);
    let begins = |line: &&str| {
        line.strip_prefix('{').is_some_and(|rest| rest.trim().is_empty() || rest.contains("\":"))
    };
    first.find(begins).map(|line| offset_in(text, line))
}

pub(super) fn read(
    source: &Source,
    start: usize,
    reader: &mut RowReader<'_>,
) -> Result<(), InputError> {
    let text = &source.text;
    let line_at = |offset: usize| memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count();
    let header = cells(&Job::default()).map(|(column, _)| (column, ""));
    reader.begin_table(&Row::of(header)).map_err(|cause| InputError::new(&source.name, cause))?;
    let rest = &text[start..];
    // Several days' documents can stand in one file, and a prompt after them.
    let mut documents = serde_json::Deserializer::from_str(rest).into_iter::<Document<'_>>();
    while rest[documents.byte_offset()..].trim_start().starts_with('{') {
        let Some(document) = documents.next() else { break };
        let document = document.map_err(|error| {
            let cause = format!("this is not the whole output of `sacct --json`: {error}");
            source.error_at(line_at(start) + error.line().saturating_sub(1), cause)
        })?;
        for raw in document.jobs {
            let refusal = |cause| source.error_at(line_at(offset_in(text, raw.get())), cause);
            let job: Job =
                serde_json::from_str(raw.get()).map_err(|error| refusal(error.to_string()))?;
            if !job.time.is_object() || !job.tres.is_object() {
                let cause = "this job lacks `time` or `tres`, so it is not from `sacct --json`.";
                return Err(refusal(format!("{cause} {}", columns::advice())));
            }
            let cells = cells(&job);
            let row = Row::of(cells.iter().map(|(column, cell)| (*column, cell.as_str())));
            reader.add(&row).map_err(refusal)?;
        }
    }
    Ok(())
}

fn cells(job: &Job) -> [(Column, String); 17] {
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let state = &job.state["current"];
    [
        (Column::JobId, number(&job.job_id)),
        (Column::Cluster, word(&job.cluster)),
        (Column::User, word(&job.user)),
        (Column::Account, word(&job.account)),
        (Column::Partition, word(&job.partition)),
        (Column::Priority, number(&job.priority)),
        (Column::Reservation, word(&job.reservation["name"])),
        (Column::ReservationId, number(&job.reservation["id"])),
        (Column::State, word(state.get(0).unwrap_or(state))),
        (Column::Submit, number(&job.time["submission"])),
        (Column::Eligible, number(&job.time["eligible"])),
        (Column::Start, number(&job.time["start"])),
        (Column::End, number(&job.time["end"])),
        (Column::ElapsedRaw, number(&job.time["elapsed"])),
        (Column::TimelimitRaw, number(&job.time["limit"])),
        (Column::AllocTres, tres(&job.tres["allocated"])),
        (Column::ReqTres, tres(&job.tres["requested"])),
    ]
}

/// A bare number, or from 23.02 on `{"set": true, "infinite": false, "number": 5}`.
fn number(value: &Value) -> String {
    let is_set = value["set"] != false && value["infinite"] != true;
    let number = whole(value.get("number").unwrap_or(value));
    number.filter(|&number| is_set && number < NO_VALUE).iter().join("")
}

/// A tool that has rewritten the document may have made `5.0` or `"5"` of a 5.
fn whole(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (number >= 0.0).then_some(number as u64)
}

fn tres(list: &Value) -> String {
    let entry = |entry: &Value| {
        let name = entry["name"].as_str().filter(|name| !name.is_empty());
        let key = [entry["type"].as_str()?].into_iter().chain(name).join("/");
        Some(format!("{key}={}", whole(&entry["count"])?))
    };
    list.as_array().into_iter().flatten().filter_map(entry).join(",")
}
