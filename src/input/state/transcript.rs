//! Sorts the lines of a transcript into records. They are recognised by content, so `$` lines are mostly optional.

use super::record::Record;
use crate::input::Source;

/// A line of a source, counted from 0.
pub(super) type Line<'a> = (&'a Source, usize, &'a str);

#[derive(Default)]
pub(super) struct Transcript<'a> {
    pub config: Record<'a>,
    pub nodes: Vec<Record<'a>>,
    pub partitions: Vec<Record<'a>>,
    pub reservations: Vec<Record<'a>>,
    pub jobs: Vec<Record<'a>>,
    pub switches: Vec<Record<'a>>,
    /// One list of lines for each copy of gres.conf.
    pub gres_confs: Vec<Vec<Line<'a>>>,
    pub date: Option<Line<'a>>,
    /// The time in the heading of `scontrol show config`, which has no offset.
    pub config_date: Option<Line<'a>>,
    pub zone: Option<Line<'a>>,
    /// Slurm said that there are none, as opposed to not having been asked.
    pub no_reservations: bool,
    pub no_jobs: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Other,
    Date,
    Zone,
    GresConf,
    Node,
    Partition,
    Reservation,
    Job,
}

impl<'a> Transcript<'a> {
    /// Returns whether the source held anything of use.
    pub fn add(&mut self, source: &'a Source) -> bool {
        let before = self.size();
        let lines: Vec<&str> = source.text.lines().collect();
        let (mut section, mut after_break) = (Section::Other, true);
        if is_gres_conf(&lines) {
            section = Section::GresConf;
            self.gres_confs.push(Vec::new());
        }
        for (number, &text) in lines.iter().enumerate() {
            if let Some(command) =
                text.strip_prefix("$ ").filter(|command| section != Section::Job || after_break || is_known(command))
            {
                section = self.command((source, number, command.trim()));
            } else if let Some(begun) = record_start(text, lines.get(number + 1).copied(), section, after_break) {
                section = begun;
                self.records(section).into_iter().for_each(|records| records.push(Record::default()));
                self.continue_record(section, (source, number, text));
            } else if text.starts_with([' ', '\t']) && self.records(section).is_some() {
                self.continue_record(section, (source, number, text));
            } else {
                self.loose_line(section, (source, number, text.trim()));
            }
            after_break = text.trim().is_empty() || text.starts_with("$ ");
        }
        self.size() > before
    }

    fn size(&self) -> usize {
        let records = [&self.nodes, &self.partitions, &self.reservations, &self.jobs, &self.switches].map(Vec::len);
        let facts = [self.date.is_some(), self.zone.is_some(), self.no_reservations, self.no_jobs].map(usize::from);
        records.iter().chain(&facts).sum::<usize>() + self.config.fields.len() + self.gres_confs.len()
    }

    fn records(&mut self, section: Section) -> Option<&mut Vec<Record<'a>>> {
        match section {
            Section::Node => Some(&mut self.nodes),
            Section::Partition => Some(&mut self.partitions),
            Section::Reservation => Some(&mut self.reservations),
            Section::Job => Some(&mut self.jobs),
            _ => None,
        }
    }

    fn continue_record(&mut self, section: Section, (source, number, text): Line<'a>) {
        if let Some(record) = self.records(section).and_then(|records| records.last_mut()) {
            record.add_line(source, number, text);
        }
    }

    fn command(&mut self, (source, number, command): Line<'a>) -> Section {
        if let Some(name) = command.strip_prefix("export TZ=") {
            self.zone.get_or_insert((source, number, name));
        }
        if command.starts_with("cat ") && command.ends_with("gres.conf") {
            self.gres_confs.push(Vec::new());
            Section::GresConf
        } else if command.starts_with("date") {
            Section::Date
        } else if command.starts_with("readlink") && command.ends_with("/etc/localtime") {
            Section::Zone
        } else {
            Section::Other
        }
    }

    fn loose_line(&mut self, section: Section, line: Line<'a>) {
        let (source, number, text) = line;
        match section {
            _ if text.is_empty() => {}
            // Lines of a job's own text.
            Section::Job => {}
            Section::GresConf if text.starts_with("cat: ") => {}
            Section::GresConf => self.gres_confs.last_mut().into_iter().for_each(|lines| lines.push(line)),
            Section::Date => self.date = self.date.or(Some(line)),
            Section::Zone => {
                self.zone = self.zone.or(Some((source, number, text.rsplit("zoneinfo/").next().unwrap_or(text))))
            }
            _ if text == "No reservations in the system" => self.no_reservations = true,
            _ if text == "No jobs in the system" => self.no_jobs = true,
            _ if text.starts_with("SwitchName=") && text.contains(" Level=") => {
                let mut switch = Record::default();
                switch.add_line(source, number, text);
                self.switches.push(switch);
            }
            _ => match (text.strip_prefix("Configuration data as of "), config_line(text)) {
                (Some(date), _) => self.config_date = self.config_date.or(Some((source, number, date))),
                (_, Some((key, value))) => self.config.add(source, number, key, value),
                _ => {}
            },
        }
    }
}

fn is_known(command: &str) -> bool {
    ["scontrol ", "cat ", "date", "export ", "readlink "].iter().any(|start| command.starts_with(start))
}

/// slurm.conf has `NodeName=` and `PartitionName=` lines too, so a record needs a field that only `scontrol` prints.
fn record_start(text: &str, next: Option<&str>, section: Section, after_break: bool) -> Option<Section> {
    let indented = next.filter(|next| next.starts_with([' ', '\t']) && !text.trim_end().ends_with('\\'));
    let has = |key: &str| text.contains(key) || indented.is_some_and(|next| next.contains(key));
    if text.starts_with("JobId=") {
        let second = text.split_whitespace().nth(1).unwrap_or_default();
        let is_heading = ["JobName=", "ArrayJobId=", "HetJobId="].iter().any(|key| second.starts_with(key));
        (is_heading && (after_break || section != Section::Job || text.contains(" JobState="))).then_some(Section::Job)
    } else if section == Section::Job && !after_break {
        None
    } else if text.starts_with("NodeName=") && (has("CPUAlloc=") || text.contains(" Arch=")) {
        Some(Section::Node)
    } else if text.starts_with("PartitionName=")
        && (text.contains(" TotalNodes=") || indented.is_some_and(|next| next.contains("AllowGroups=")))
    {
        Some(Section::Partition)
    } else if text.starts_with("ReservationName=") {
        Some(Section::Reservation)
    } else {
        None
    }
}

fn is_gres_conf(lines: &[&str]) -> bool {
    let keys = |line: &&str| {
        line.split_whitespace()
            .filter_map(|word| word.split_once('='))
            .map(|(key, _)| key.to_ascii_lowercase())
            .collect::<Vec<_>>()
    };
    let first = lines.iter().find(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    first.is_some_and(|line| {
        keys(line).iter().any(|key| key == "name" || key == "autodetect") && !line.starts_with("JobId=")
    })
}

fn config_line(text: &str) -> Option<(&str, &str)> {
    let (key, value) = text.split_once(" = ")?;
    Some((key.trim_end(), value.trim()))
        .filter(|(key, _)| key.starts_with(char::is_uppercase) && !key.contains([' ', '=']))
}

/// A setting in the output of `scontrol show config`.
pub(in crate::input) fn config_value<'t>(config: &'t str, wanted: &str) -> Option<&'t str> {
    config.lines().filter_map(config_line).find(|(key, _)| *key == wanted).map(|(_, value)| value)
}
