//! Which of `scontrol`'s commands a line is, and the keys of `scontrol update job`.

use super::reader::{Reader, abbreviates, key_and_value};
use super::shell::Words;
use crate::cluster::Rule;
use crate::command::{CREATE_FAILED, Change, Extension, Typed, UPDATE_FAILED, Until};

impl Reader<'_> {
    pub(super) fn scontrol(&mut self, line: &Words) -> Result<Typed, String> {
        let (options, words): (Vec<&str>, Vec<&str>) =
            line.arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
        if let Some(option) = options.iter().find(|option| {
            ["-M", "--cluster", "-u", "--uid"].iter().any(|start| option.starts_with(start))
        }) {
            let message = format!(
                "{option} sends it to another cluster or as another user, which the state does \
                 not cover"
            );
            return Ok(Typed::Beyond(Rule::NotModelled.says(message)));
        }
        if let Some(word) = words.iter().find(|word| {
            word.contains(['$', '`'])
                && !abbreviates(word.split('=').next().unwrap_or_default(), "Comment", 3)
        }) {
            return Err(format!("`{word}` is for a shell to fill in; write the value instead"));
        }
        let names = |full: &str| {
            words.iter().skip(1).position(|word| {
                abbreviates(key_and_value(word).map_or(word, |(key, ..)| key), full, 3)
            })
        };
        let reservation = names("ReservationName");
        let others = [names("PartitionName"), names("NodeName")];
        match words.first() {
            // scontrol goes by the first word that names a kind of thing.
            Some(verb) if abbreviates(verb, "create", 2) && reservation.is_some() => {
                if others.iter().flatten().any(|other| Some(*other) < reservation) {
                    let message = "a partition or node is named before the word `reservation`, so \
                                   scontrol sets out to create that";
                    self.mend("scontrol: error: Invalid input", Rule::InvalidCommand, message);
                }
                self.check_runner(line, CREATE_FAILED);
                Ok(Typed::Create(self.create(&words[1..])))
            }
            Some(verb) if abbreviates(verb, "update", 1) && names("JobId").is_some() => {
                self.extension(&words[1..])
            }
            Some(verb) if abbreviates(verb, "update", 1) && reservation.is_some() => {
                self.check_runner(line, UPDATE_FAILED);
                Ok(Typed::Update(self.update(&words[1..])))
            }
            _ => Err("of scontrol's commands, `create reservation`, `update reservation` and \
                      `update job` can be explained"
                .into()),
        }
    }

    fn extension(&mut self, words: &[&str]) -> Result<Typed, String> {
        let mut job = None;
        let mut until = None;
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let (key, change, value) = key_and_value(word)
                .unwrap_or_else(|| (word, Change::Set, words.next().unwrap_or(&"")));
            if abbreviates(key, "JobId", 3) {
                job = Some(value.to_owned());
            } else if abbreviates(key, "TimeLimit", 5) {
                let signed = [('+', Change::Add), ('-', Change::Remove)]
                    .into_iter()
                    .filter(|_| value != "-1");
                let signed = signed
                    .filter_map(|(sign, change)| Some((change, value.strip_prefix(sign)?)))
                    .next();
                let (change, value) = signed.unwrap_or((change, value));
                until = Some(Until::Limit(
                    change,
                    self.length(value, "scontrol: error: Invalid TimeLimit value"),
                ));
            } else if abbreviates(key, "EndTime", 2) {
                until =
                    Some(Until::End(self.time(value, "scontrol: error: Invalid EndTime value")));
            } else {
                return Ok(Typed::Beyond(Rule::NotModelled.says(format!(
                    "of a job's fields, only TimeLimit and EndTime are modelled, and not {key}"
                ))));
            }
        }
        let (job, until) = job.zip(until).ok_or(
            "name a job and its new limit, as in `scontrol update job 8812 TimeLimit=2-0`",
        )?;
        Ok(Typed::Extend(Extension { job, until }))
    }
}
