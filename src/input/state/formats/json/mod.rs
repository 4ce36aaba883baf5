//! The JSON of `scontrol`, `sinfo`, `squeue` and slurmrestd, v0.0.37 to v0.0.45. Fields are looked
//! for under each name that they have had, and not by version, since people paste objects of
//! several versions together.

mod jobs;
mod nodes;
mod policy;
mod values;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::{GapStatus, Topic};
use crate::input::InputError;
use crate::input::state::record::{Field, Form, Kind, Place};
use crate::input::state::records::{LAST_UPDATE, RawRecords};
use crate::input::text::offset_in;
use values::{first_of, text};

/// Where a JSON document begins in the line, if one does. `curl` leaves no line break before the
/// next document.
pub(super) fn start(line: &str, ahead: &str) -> Option<usize> {
    let opens =
        |text: &str| text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
    let is_list = ahead.strip_prefix('[').is_some_and(|rest| opens(rest.trim_start()));
    if is_list || opens(ahead) {
        return Some(0);
    }
    // Text and JSON that were joined into one paragraph.
    line.find('{').filter(|&at| {
        !line[..at].contains(['=', '\'', '"']) && line.len() > at + 500 && opens(&line[at..])
    })
}

/// Reads the document at the start of `text`, and returns its length.
pub(super) fn read<'a>(
    text: &'a str,
    place: Place<'a>,
    raw: &mut RawRecords<'a>,
) -> Result<usize, InputError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let document = match stream.next() {
        Some(Ok(document)) => document.get(),
        Some(Err(error)) if is_slurms(text) => {
            let cause = if error.is_eof() {
                "the JSON ends early, so it is truncated".into()
            } else {
                format!("bad JSON: {error}")
            };
            let cause = cause.split(" at line ").next().unwrap_or_default();
            let line = (error.line().saturating_sub(1)).min(text.trim_end().matches('\n').count());
            return Err(Place { line: place.line + line, ..place }
                .error(cause)
                .near(error.column()));
        }
        _ => return Ok(text.find('\n').unwrap_or(text.len())),
    };
    let mut reader = Reader { document, offset: 0, place, raw };
    match serde_json::from_str::<IndexMap<String, &RawValue>>(document) {
        Ok(parts)
            if !["job_id", "real_memory", "node_list", "name"]
                .iter()
                .any(|key| parts.contains_key(*key)) =>
        {
            reader.response(&parts)?
        }
        // What `jq` picked out of a response.
        Ok(_) => reader.item(document)?,
        Err(_) => drop(reader.items(document)?),
    }
    Ok(stream.byte_offset())
}

fn is_slurms(text: &str) -> bool {
    let head: String = text.chars().take(2000).collect();
    [
        "\"meta\"",
        "\"nodes\"",
        "\"jobs\"",
        "\"partitions\"",
        "\"reservations\"",
        "\"sinfo\"",
        "\"slurm_conf\"",
    ]
    .iter()
    .any(|key| head.contains(key))
}

struct Reader<'a, 'm> {
    document: &'a str,
    /// How far into the document `place` has been moved.
    offset: usize,
    place: Place<'a>,
    raw: &'m mut RawRecords<'a>,
}

impl<'a> Reader<'a, '_> {
    fn response(&mut self, parts: &IndexMap<String, &'a RawValue>) -> Result<(), InputError> {
        let start = self.place;
        let part = |key: &str| {
            parts
                .get(key)
                .and_then(|raw| serde_json::from_str(raw.get()).ok())
                .unwrap_or(Value::Null)
        };
        let errors = part("errors");
        let complaint = errors.as_array().and_then(|errors| errors.first()).map(|error| {
            first_of(error, &["description", "error"]).unwrap_or_else(|| error.to_string())
        });
        let lists = [
            ("nodes", Kind::Node),
            ("sinfo", Kind::Node),
            ("partitions", Kind::Partition),
            ("reservations", Kind::Reservation),
            ("jobs", Kind::Job),
        ];
        let before = self.raw.size();
        for (key, raw) in parts {
            if let Some((_, kind)) = lists.iter().find(|(name, _)| name == key) {
                let is_empty = self.items(raw.get())? == Some(0);
                self.raw.none_of.extend((is_empty && complaint.is_none()).then_some(*kind));
            }
        }
        let found = self.raw.size() > before || parts.contains_key("slurm_conf");
        match complaint {
            Some(complaint) if !found => {
                return Err(start
                    .error(format!("Slurm answered with an error: {complaint}"))
                    .around(&complaint));
            }
            Some(complaint) => {
                let message = format!(
                    "{start}: Slurm answered with an error, so the list may be incomplete: \
                     {complaint}"
                );
                self.raw.findings.note(Topic::Truncated, GapStatus::Missing, message, None);
            }
            None if !found => return Ok(()),
            None => {}
        }
        self.raw.add(Kind::Config, policy::config(&part("meta"), &part("slurm_conf"), start));
        let taken = text(&part("last_update"))
            .or_else(|| first_of(&part("slurm_conf_meta"), &["LastUpdate"]))
            .filter(|time| time != "0");
        self.raw.moments.extend(taken.map(|time| Field {
            key: LAST_UPDATE,
            value: time.into(),
            place: start,
        }));
        Ok(())
    }

    /// How many there were, if it is a list.
    fn items(&mut self, list: &'a str) -> Result<Option<usize>, InputError> {
        let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(list) else { return Ok(None) };
        items.iter().try_for_each(|item| self.item(item.get()))?;
        Ok(Some(items.len()))
    }

    /// One at a time, since a whole response as a tree would take twenty times its size.
    fn item(&mut self, raw: &'a str) -> Result<(), InputError> {
        let offset = offset_in(self.document, raw);
        self.place.line +=
            self.document[self.offset..offset].bytes().filter(|&byte| byte == b'\n').count();
        self.offset = offset;
        let item: Value = serde_json::from_str(raw)
            .map_err(|error| self.place.error(format!("bad JSON: {error}")))?;
        let has = |key: &str| item.get(key).is_some();
        let (kind, record) = if has("job_id") && has("steps") {
            return Err(self.place.error(
                "this is accounting's record of a job; give the output of `scontrol --json show \
                 jobs`",
            ));
        } else if has("job_id") {
            (Kind::Job, jobs::job(&item, self.place))
        } else if has("real_memory") || has("sockets") && has("name") {
            (Kind::Node, nodes::node(&item, self.place))
        } else if has("node_list") {
            (Kind::Reservation, policy::reservation(&item, self.place))
        } else if has("maximums") || has("total_cpus") {
            (Kind::Partition, policy::partition(&item, self.place))
        } else if has("node") && has("partition") {
            let partition = policy::partition(&item["partition"], self.place);
            let is_new = self
                .raw
                .of(Kind::Partition)
                .iter()
                .all(|known| known.name().value != partition.name().value);
            if is_new {
                self.raw.add(Kind::Partition, partition);
            }
            (Kind::Node, nodes::group(&item, self.place))
        } else {
            return Ok(());
        };
        if record.name().value.is_empty() && record.form == Form::Json {
            return Err(self.place.error(format!(
                "this object has no {}",
                if kind == Kind::Job { "job_id" } else { "name" }
            )));
        }
        self.raw.add(kind, record);
        Ok(())
    }
}
