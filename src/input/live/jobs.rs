//! Lists the jobs so that nothing that a user wrote can pass for a field or a job.
//!
//! `scontrol` prints names, comments and paths as they are, before and after the lines that say
//! what a job holds. Those lines are found by their marked times and kept. The fields around them
//! are taken from `squeue`, which parts them with a word that no user can know.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::io;
use std::process::Command;

use itertools::Itertools;

use super::client::{Budget, command, fresh_word};
use super::own_text::{on_one_line, with_marked_times};

/// What `squeue` is asked for, each with the key under which `scontrol` prints it.
const COLUMNS: [(&str, &str); 22] = [
    ("JobID", "JobId"),
    ("SubmitTime", "SubmitTime"),
    ("Name", "JobName"),
    ("UserName", "UserId"),
    ("UserID", "Uid"),
    ("GroupName", "GroupId"),
    ("GroupID", "Gid"),
    ("MCSLabel", "MCS_label"),
    ("PriorityLong", "Priority"),
    ("Account", "Account"),
    ("QOS", "QOS"),
    ("WCKey", "WCKey"),
    ("ClusterFeature", "ClusterFeatures"),
    ("Reservation", "Reservation"),
    ("Command", "Command"),
    ("WorkDir", "WorkDir"),
    ("cpus-per-tres", "CpusPerTres"),
    ("mem-per-tres", "MemPerTres"),
    ("tres-per-job", "TresPerJob"),
    ("tres-per-node", "TresPerNode"),
    ("tres-per-socket", "TresPerSocket"),
    ("tres-per-task", "TresPerTask"),
];
/// The fields in which a job asks for GPUs.
const GPU_FIELDS: [&str; 6] =
    ["CpusPerTres", "MemPerTres", "TresPerJob", "TresPerNode", "TresPerSocket", "TresPerTask"];
/// `squeue` lacks these. They only say what a job asks for, which is up to its user in any case.
const UNLISTED_FIELDS: [&str; 2] = ["GresEnforceBind", "NtasksPerTRES"];
/// Bounds the work that a long chain of imitated headings can cause.
const PASSES: usize = 20;
const HEADING: &str = "\nJobId=";

pub(super) fn jobs(budget: Budget, query: &mut Command) -> io::Result<String> {
    let (output, mark) = with_marked_times(budget, query)?;
    let output = format!("\n{output}");
    let Some(anchored) = anchor(&output, &mark).filter(|anchored| !anchored.is_empty()) else {
        // There are no jobs, or a wrapper has kept the setting from `scontrol`.
        return Ok(output[1..].replace(&mark, ""));
    };
    let separator = format!("|{}|", fresh_word());
    let format = COLUMNS.iter().map(|(column, _)| format!("{column}:{separator}")).join(",");
    let listing = budget
        .for_checks()
        .output(command("squeue -h -a -t all -O").arg(format))
        .unwrap_or_default();
    Ok(rewritten(&output, &anchored, &rows(&listing, &separator)).replace(&mark, ""))
}

struct Row<'t>(Vec<&'t str>);

impl<'t> Row<'t> {
    fn get(&self, key: &str) -> &'t str {
        COLUMNS.iter().position(|(_, own)| *own == key).map_or("", |column| self.0[column])
    }
}

fn rows<'t>(listing: &'t str, separator: &str) -> HashMap<&'t str, Row<'t>> {
    let cells = listing.split(separator).collect_vec();
    cells.chunks_exact(COLUMNS.len()).map(|cells| (cells[0].trim(), Row(cells.to_vec()))).collect()
}

/// The lines of a job that are surely Slurm's own, from `JobState` to `Features`.
struct Anchored<'t> {
    start: usize,
    end: usize,
    submitted: &'t str,
    /// The lines since the job before that look like this one's first, each as its place and its
    /// id.
    headings: Vec<(usize, &'t str)>,
}

/// `None` if the output is not laid out as that of any known release.
fn anchor<'t>(output: &'t str, mark: &str) -> Option<Vec<Anchored<'t>>> {
    let mut found = Vec::new();
    let mut from = 0;
    for (at, key) in output.match_indices("\n   SubmitTime=") {
        let Some(submitted) = first_word(&output[at + key.len()..]).strip_suffix(mark) else {
            continue;
        };
        let start = from + output.get(from..at)?.rfind("\n   JobState=")?;
        let features = at + output[at..].find("\n   Features=")? + 1;
        let end = features + output[features..].find('\n')?;
        let headings = output[from..start].match_indices(HEADING).map(|(place, _)| from + place);
        let headings = headings
            .map(|place| (place, first_word(&output[place + HEADING.len()..])))
            .collect_vec();
        headings.first()?;
        found.push(Anchored { start, end, submitted, headings });
        from = end;
    }
    Some(found)
}

fn first_word(text: &str) -> &str {
    text.split([' ', '\n']).next().unwrap_or_default()
}

fn rewritten(output: &str, anchored: &[Anchored<'_>], rows: &HashMap<&str, Row<'_>>) -> String {
    let headings = settle(anchored.iter().map(|job| likely_headings(output, job, rows)).collect());
    let ends = headings.iter().skip(1).map(|(place, _)| *place).chain([output.len()]);
    let mut text = String::with_capacity(output.len());
    for ((job, &(place, id)), end) in anchored.iter().zip(&headings).zip(ends) {
        let [head, core, tail] =
            [place..job.start, job.start..job.end, job.end..end].map(|range| &output[range]);
        Printed { head, core, tail, row: rows.get(id) }.write(&mut text);
    }
    text
}

/// The real heading is that of a job that `squeue` lists, whose own texts explain the headings
/// after it.
fn likely_headings<'t>(
    output: &str,
    job: &Anchored<'t>,
    rows: &HashMap<&str, Row<'_>>,
) -> Vec<(usize, &'t str)> {
    let rank = |&(position, (place, id)): &(usize, &(usize, &str))| match rows.get(id) {
        Some(row) => {
            let own = ["JobName", "MCS_label", "Account", "WCKey"]
                .map(|key| row.get(key).matches(HEADING).count());
            let explains_later = own.iter().sum::<usize>() == job.headings.len() - 1 - position;
            let name =
                output[*place..job.start].split_once("JobName=").map_or("", |(_, name)| name);
            (
                Some((
                    name.starts_with(row.get("JobName")),
                    explains_later,
                    row.get("SubmitTime") == job.submitted,
                )),
                0,
            )
        }
        // With nothing to go by, the last is likeliest, since most of a job's texts come after its
        // fields.
        None => (None, position),
    };
    let best = job.headings.iter().enumerate().max_set_by_key(rank);
    best.into_iter().map(|(_, heading)| *heading).collect()
}

/// Each job has one heading and no two have the same, which settles those that a user has imitated
/// well.
fn settle(mut likely: Vec<Vec<(usize, &str)>>) -> Vec<(usize, &str)> {
    for _ in 0..PASSES {
        let taken: HashSet<&str> =
            likely.iter().filter(|all| all.len() == 1).map(|only| only[0].1).collect();
        let claims = likely.iter().flatten().map(|(_, id)| *id).counts();
        let mut has_changed = false;
        for all in likely.iter_mut().filter(|all| all.len() > 1) {
            let best = all
                .iter()
                .copied()
                .max_set_by_key(|(_, id)| (!taken.contains(id), claims[id] == 1));
            has_changed |= best.len() < all.len();
            *all = best;
        }
        if !has_changed {
            break;
        }
    }
    likely.into_iter().map(|all| all[0]).collect()
}

/// One job as `scontrol` printed it. Only `core` is free of its user's texts.
struct Printed<'t> {
    head: &'t str,
    core: &'t str,
    tail: &'t str,
    row: Option<&'t Row<'t>>,
}

impl Printed<'_> {
    fn write(&self, text: &mut String) {
        // A name ends where the owner begins, so it must not seem to hold one.
        let (ids, name) = self.head[1..]
            .split('\n')
            .next()
            .unwrap_or_default()
            .split_once("JobName=")
            .unwrap_or_default();
        let name =
            on_one_line(self.row.map_or(name, |row| row.get("JobName"))).replace(['=', '$'], "?");
        let [user, group] =
            [("UserId", "Uid"), ("GroupId", "Gid")].map(|(key, number)| match self.row {
                Some(row) => format!("{}({})", self.field(key), row.get(number)),
                None => self.field(key),
            });
        let [priority, account, qos] = ["Priority", "Account", "QOS"].map(|key| self.field(key));
        let _ = writeln!(text, "{ids}JobName={name}\n   UserId={user} GroupId={group}");
        let _ = writeln!(text, "   Priority={priority} Account={account} QOS={qos}");
        for line in self.core[1..].split('\n').filter(|line| !line.contains("CrontabSpec=")) {
            let _ = writeln!(text, "{}", on_one_line(line));
        }
        let set = |key: &'static str| {
            Some((key, self.field(key)))
                .filter(|(_, value)| !matches!(value.as_str(), "(null)" | "N/A"))
        };
        if let Some((key, name)) = set("Reservation") {
            let _ = writeln!(text, "   {key}={name}");
        }
        let _ = writeln!(text, "   OverSubscribe={}", self.sharing());
        for key in ["Command", "WorkDir"] {
            let _ = writeln!(text, "   {key}={}", self.field(key));
        }
        for (key, value) in GPU_FIELDS.into_iter().filter_map(set) {
            let _ = writeln!(text, "   {key}={value}");
        }
        let late = self.tail.rsplit("\n   StdIn=").next().unwrap_or_default();
        let is_unlisted_field = |word: &&str| {
            word.split_once('=').is_some_and(|(key, value)| {
                UNLISTED_FIELDS.contains(&key) && value.chars().all(char::is_alphanumeric)
            })
        };
        let lines = late
            .split("\n   ")
            .filter(|line| line.starts_with("Gres") || line.starts_with("NtasksPerTRES="));
        for field in lines.flat_map(str::split_whitespace).filter(is_unlisted_field) {
            let _ = writeln!(text, "   {field}");
        }
        text.push('\n');
    }

    /// The field on one line, with `?` for anything that could end it early. Without `squeue`, it
    /// is the first word that `scontrol` seems to print for it.
    fn field(&self, key: &str) -> String {
        let printed = || {
            let in_head = self
                .head
                .rsplit_once("\n   UserId=")
                .map(|(_, rest)| format!(" UserId={rest}"))
                .unwrap_or_default();
            let value = in_head
                .split_once(&format!(" {key}="))
                .or(self.tail.split_once(&format!("\n   {key}=")));
            value.map_or("(null)", |(_, rest)| first_word(rest)).to_owned()
        };
        let value = self.row.map_or_else(printed, |row| row.get(key).to_owned());
        // These must match a name elsewhere in the state. A word without `=` passes for no field.
        let keeps_spaces = matches!(key, "Reservation" | "Account") && !value.contains('=');
        let is_unsafe = |letter: char| match letter {
            ' ' => !keeps_spaces,
            _ => letter.is_control() || letter.is_whitespace() || letter == '$',
        };
        value.replace(is_unsafe, "?")
    }

    /// The rest of the line `OverSubscribe=`, up to the user's text in it.
    fn sharing(&self) -> String {
        let key = "\n   OverSubscribe=";
        let forged = self.row.map_or(0, |row| row.get("ClusterFeatures").matches(key).count());
        let line = self
            .tail
            .split(key)
            .nth(1 + forged)
            .and_then(|rest| rest.split('\n').next())
            .unwrap_or("OK");
        on_one_line(line.split(" Network=").next().unwrap_or_default()).into_owned()
    }
}
