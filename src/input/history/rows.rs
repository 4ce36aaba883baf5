//! Reads jobs and reservations from their rows, by the best column that each table has.

use std::collections::hash_map::Entry;

use itertools::Itertools;
use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;
use strum::VariantArray;

use super::amounts;
use super::columns::{self, Column, Row};
use crate::cluster::history::{Fact, Name, PastJob, PastReservation, Period, Tres};
use crate::cluster::time::MINUTE;
use crate::cluster::{History, Seconds, Time};
use crate::input::state::printed_time;
use crate::input::{limits, values};
use crate::wording::{counted, listed};

/// Jobs have few distinct TRES, so this many are remembered.
const MOST_KNOWN_TRES: usize = 100_000;

pub(super) struct RowReader<'z> {
    zone: &'z TimeZone,
    /// The name of the state's cluster.
    cluster: Option<&'z str>,
    history: History,
    /// For each job, and for each reservation.
    job_clusters: Vec<Name>,
    reservation_clusters: Vec<Name>,
    /// The position of each source's first job.
    source_starts: Vec<usize>,
    /// The jobs that are running, and whose table has no column for their time so far.
    open_ended: Vec<usize>,
    known_tres: FxHashMap<Box<str>, Tres>,
    has_job_table: bool,
    has_steps: bool,
    pub ambiguous_rows: usize,
}

fn is_of_reservations(row: &Row<'_>) -> bool {
    row.has(Column::Name) && !row.has(Column::JobId) && !row.has(Column::JobIdRaw)
}

/// Reads the cell if it has something, and names the column in an error.
fn cell<T>(
    row: &Row<'_>,
    column: Column,
    read: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let Some(text) = row.get(column) else { return Ok(None) };
    read(text).map(Some).map_err(|cause| match text.ends_with('+') {
        true => format!("{} is cut short, as `{text}`. {}", column.name(), columns::advice()),
        false => format!("{}: {cause}", column.name()),
    })
}

/// A padded table has no room for the seconds of ten days or more.
fn duration(text: &str) -> Result<Seconds, String> {
    values::printed_duration(text.strip_suffix(":+").unwrap_or(text))
}

fn seconds(text: &str) -> Result<Seconds, String> {
    amounts::count(text).map(|seconds| Seconds(seconds.into()))
}

impl<'z> RowReader<'z> {
    pub fn new(zone: &'z TimeZone, cluster: Option<&'z str>) -> Self {
        let mut history = History::default();
        history.facts = Fact::VARIANTS.to_vec();
        Self {
            zone,
            cluster,
            history,
            job_clusters: Vec::new(),
            reservation_clusters: Vec::new(),
            source_starts: Vec::new(),
            open_ended: Vec::new(),
            known_tres: FxHashMap::default(),
            has_job_table: false,
            has_steps: false,
            ambiguous_rows: 0,
        }
    }

    pub fn begin_source(&mut self) {
        self.source_starts.push(self.history.jobs.len());
    }

    pub fn was_asked_about(&mut self, period: Period) {
        let Period { from, to } = self.history.asked.unwrap_or(period);
        self.history.asked = Some(Period { from: from.min(period.from), to: to.max(period.to) });
    }

    /// Checks that a table with the columns of `header` can be read.
    pub fn begin_table(&mut self, header: &Row<'_>) -> Result<(), String> {
        use Column::*;
        let has_any = |columns: &[Column]| columns.iter().any(|&column| header.has(column));
        if is_of_reservations(header) {
            let missing = [Tres, Start, End].into_iter().find(|&column| !header.has(column));
            return missing.map_or(Ok(()), |column| {
                Err(format!(
                    "this list of reservations has no column {}. This has all that scarve uses:\n  {}",
                    column.name(),
                    columns::reservations_line()
                ))
            });
        }
        let has_length = has_any(&[Elapsed, ElapsedRaw])
            || (header.has(Start) && header.has(End))
            || (header.has(CpuTimeRaw) && has_any(&[AllocTres, AllocCpus]));
        let needs = [
            (JobId, has_any(&[JobId, JobIdRaw, User, Partition]), "to tell jobs from their steps"),
            (Elapsed, has_length, "for how long jobs ran"),
            (AllocTres, has_any(&[AllocTres, ReqTres, AllocCpus, ReqCpus]), "for what jobs took"),
        ];
        let missing = needs.iter().filter(|(_, is_met, _)| !is_met).collect_vec();
        if !missing.is_empty() {
            let names = missing.iter().map(|(column, ..)| column.name()).join(" or ");
            return Err(columns::missing(&names, &listed(missing.iter().map(|need| need.2))));
        }
        self.has_job_table = true;
        self.history.facts.retain(|&fact| has_any(columns::telling(fact)));
        Ok(())
    }

    pub fn add(&mut self, row: &Row<'_>) -> Result<(), String> {
        if is_of_reservations(row) {
            return self.add_reservation(row);
        }
        let id = row.get(Column::JobId).or(row.get(Column::JobIdRaw)).unwrap_or_default();
        if is_step(row, id) {
            self.has_steps = true;
            return Ok(());
        }
        if !id.is_empty() && !id.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(format!("JobID: `{id}` is not the id of a job"));
        }
        if self.history.jobs.len() == limits::HISTORY_JOBS {
            let limit = limits::HISTORY_JOBS;
            return Err(format!("the history has more than the limit of {limit} jobs"));
        }
        let job = self.job(row, id)?;
        self.history.jobs.push(job);
        let cluster = self.name(row, Column::Cluster);
        self.job_clusters.push(cluster);
        Ok(())
    }

    fn name(&mut self, row: &Row<'_>, column: Column) -> Name {
        self.history.names.add(row.get(column).unwrap_or_default())
    }

    fn time(&self, row: &Row<'_>, column: Column) -> Result<Option<Time>, String> {
        if row.get(column) == Some("0") {
            return Ok(None);
        }
        cell(row, column, |text| printed_time(text, self.zone))
    }

    fn tres(&mut self, row: &Row<'_>, column: Column) -> Result<Option<Tres>, String> {
        cell(row, column, |text| {
            if let Some(known) = self.known_tres.get(text) {
                return Ok(*known);
            }
            if text.ends_with('+') {
                return Err(String::new());
            }
            let tres = amounts::tres(text, &mut self.history.names)?;
            if self.known_tres.len() < MOST_KNOWN_TRES {
                self.known_tres.insert(text.into(), tres);
            }
            Ok(tres)
        })
    }

    /// What it has, and the type of GPU that it needs.
    fn amounts(&mut self, row: &Row<'_>) -> Result<(Tres, Name), String> {
        let is_cut = |column| row.get(column).is_some_and(|text| text.ends_with('+'));
        // One of the two will do, if a padded table has cut the other.
        let (held, asked) =
            match (self.tres(row, Column::AllocTres), self.tres(row, Column::ReqTres)) {
                (Err(_), Ok(Some(asked))) if is_cut(Column::AllocTres) => (None, Some(asked)),
                (Ok(Some(held)), Err(_)) if is_cut(Column::ReqTres) => (Some(held), None),
                (held, asked) => (held?, asked?),
            };
        let mut tres = held.or(asked).unwrap_or_default();
        let count = |column| cell(row, column, amounts::count);
        if held.is_none() || tres.cpus == 0 {
            let allocated = count(Column::AllocCpus)?.filter(|&cpus| cpus > 0);
            let requested = Some(tres.cpus).filter(|&cpus| cpus > 0).or(count(Column::ReqCpus)?);
            tres.cpus = allocated.or(requested).unwrap_or(0);
        }
        if tres.nodes == 0 {
            tres.nodes = count(Column::NNodes)?.unwrap_or(1).max(1);
        }
        if tres.memory.0 == 0 {
            let requested = |text: &str| amounts::requested_memory(text, &tres);
            tres.memory = cell(row, Column::ReqMem, requested)?.unwrap_or_default();
        }
        for (column, times) in [(Column::AllocGres, 1), (Column::ReqGres, tres.nodes)] {
            if tres.gpus == 0
                && let Some(gres) =
                    cell(row, column, |text| amounts::gres(text, &mut self.history.names))?
            {
                tres.gpus = gres.gpus.saturating_mul(times);
                tres.gpu_type = gres.gpu_type;
            }
        }
        Ok((tres, asked.filter(|asked| asked.gpus > 0).unwrap_or(tres).gpu_type))
    }

    fn job(&mut self, row: &Row<'_>, id: &str) -> Result<PastJob, String> {
        let (tres, wanted_type) = self.amounts(row)?;
        let start = self.time(row, Column::Start)?;
        let end = self.time(row, Column::End)?;
        let elapsed = if let Some(raw) = cell(row, Column::ElapsedRaw, seconds)? {
            Some(raw)
        } else if let Some(printed) = cell(row, Column::Elapsed, duration)? {
            Some(printed)
        } else if let Some((start, end)) = start.zip(end) {
            if end < start {
                return Err("the job ends before it starts".into());
            }
            Some(end.since(start))
        } else {
            let of_cpus = cell(row, Column::CpuTimeRaw, values::large_count)?;
            of_cpus.map(|total| Seconds(total / i64::from(tres.cpus.max(1))))
        };
        // Older releases give a job that is cancelled while it waits that moment as its start.
        let state = row.get(Column::State).unwrap_or_default();
        let has_only_waited = ["PENDING", "CANCELLED"].iter().any(|word| state.starts_with(word))
            || row.is_blank(Column::AllocTres)
            || (row.has(Column::Start) && start.is_none());
        let has_run = elapsed.map_or(start.is_some(), |time| time.0 > 0 || !has_only_waited);
        if has_run && elapsed.is_none() {
            self.open_ended.push(self.history.jobs.len());
        }
        let eligible = match self.time(row, Column::Eligible)? {
            None => self.time(row, Column::Submit)?,
            known => known,
        };
        // The other words that it can be all mean that the job has no limit of its own.
        let has_limit = |&column: &Column| {
            row.get(column).is_some_and(|text| !text.starts_with(char::is_alphabetic))
        };
        let time_limit = match [Column::TimelimitRaw, Column::Timelimit].into_iter().find(has_limit)
        {
            Some(column @ Column::Timelimit) => cell(row, column, duration)?,
            Some(column) => cell(row, column, seconds)?.map(|raw| Seconds(raw.0 * MINUTE.0)),
            None => None,
        };
        Ok(PastJob {
            id: id.into(),
            user: self.name(row, Column::User),
            account: self.name(row, Column::Account),
            partition: self.name(row, Column::Partition),
            reservation: self.name(row, Column::Reservation),
            reservation_id: cell(row, Column::ReservationId, amounts::count)?.filter(|&id| id > 0),
            eligible,
            start: start.or(end.zip(elapsed).map(|(end, time)| end - time)).filter(|_| has_run),
            elapsed: elapsed.filter(|_| has_run),
            time_limit,
            priority: cell(row, Column::Priority, amounts::count)?.unwrap_or(0),
            tres,
            wanted_type,
        })
    }

    fn add_reservation(&mut self, row: &Row<'_>) -> Result<(), String> {
        let from = self.time(row, Column::Start)?.ok_or("the reservation has no start")?;
        let past = PastReservation {
            name: self.name(row, Column::Name),
            id: cell(row, Column::Id, amounts::count)?,
            period: Period { from, to: self.time(row, Column::End)?.unwrap_or(Time::LATEST) },
            tres: self.tres(row, Column::Tres)?.unwrap_or_default(),
            nodes: row.get(Column::NodeList).unwrap_or_default().to_owned(),
            is_in_state: false,
        };
        self.history.reservations.push(past);
        let cluster = self.name(row, Column::Cluster);
        self.reservation_clusters.push(cluster);
        Ok(())
    }

    /// Returns the history, and what had to be assumed.
    pub fn finish(mut self) -> Result<(History, Vec<String>), String> {
        if !self.has_job_table {
            return Err(format!("it lists reservations, but no jobs. {}", columns::advice()));
        }
        if self.has_steps && self.history.jobs.is_empty() {
            let cause = "every JobID has a dot, so it lists only steps and no jobs.";
            return Err(format!("{cause} {}", columns::advice()));
        }
        let mut notes = Vec::new();
        if self.ambiguous_rows > 0 {
            notes.push(format!(
                "in {} of the history, it is ambiguous which column holds the delimiter, and \
                 JobName is taken to; leave out names and other free text to be sure",
                counted(self.ambiguous_rows, "row")
            ));
        }
        if let Some(period) = self.history.period().filter(|_| !self.open_ended.is_empty()) {
            for &position in &self.open_ended {
                let job = &mut self.history.jobs[position];
                job.elapsed = job.start.map(|start| period.to.since(start).max(Seconds(0)));
            }
            notes.push(format!(
                "the history has no column Elapsed, so it is taken to end at {} for the {} that \
                 had not ended",
                period.to,
                counted(self.open_ended.len(), "job")
            ));
        }
        let cluster = self.own_cluster()?;
        let is_own = |name: Name| name.is_empty() || cluster.is_none_or(|own| own == name);
        let mut is_kept = self.latest_rows(is_own).into_iter();
        self.history.jobs.retain(|_| is_kept.next() == Some(true));

        let past = std::mem::take(&mut self.history.reservations);
        let own = past.into_iter().zip(&self.reservation_clusters).filter(|(_, on)| is_own(**on));
        // Of two files, the later knows better when a reservation ended.
        let latest =
            own.map(|(past, _)| past).rev().unique_by(|past| (past.name, past.period.from));
        self.history.reservations = latest.sorted_by_key(|past| past.period.from).collect();
        if !self.history.jobs.is_empty() && self.history.jobs.iter().all(|job| job.start.is_none())
        {
            self.history.facts.retain(|&fact| fact != Fact::Start);
        }
        Ok((self.history, notes))
    }

    /// One slurmdbd can serve several clusters. `None` stands for all of them.
    fn own_cluster(&self) -> Result<Option<Name>, String> {
        let all = self.job_clusters.iter().copied().dedup().filter(|name| !name.is_empty());
        let all = all.unique().collect_vec();
        let names = &self.history.names;
        match (&all[..], self.cluster) {
            ([only], _) => Ok(Some(*only)),
            ([], own) => {
                let own = own.and_then(|own| names.find(own));
                Ok(own.filter(|own| self.reservation_clusters.contains(own)))
            }
            (_, None) => Ok(None),
            (_, Some(own)) => {
                let found = all.iter().copied().find(|&name| names[name].eq_ignore_ascii_case(own));
                found.map(Some).ok_or_else(|| {
                    let all = listed(all.iter().map(|&name| &names[name]));
                    format!("it has the jobs of the clusters {all}, and the state is of {own}")
                })
            }
        }
    }

    /// Files can overlap. For each row, whether it is the one that has followed its run furthest.
    fn latest_rows(&self, is_own: impl Fn(Name) -> bool) -> Vec<bool> {
        let jobs = &self.history.jobs;
        let mut is_kept = self.job_clusters.iter().map(|&cluster| is_own(cluster)).collect_vec();
        let source = |position: usize| self.source_starts.partition_point(|&at| at <= position);
        let mut runs = FxHashMap::with_capacity_and_hasher(jobs.len(), Default::default());
        for (position, job) in jobs.iter().enumerate() {
            if !is_kept[position] || job.id.is_empty() || job.id.ends_with('+') {
                continue;
            }
            match runs.entry((&*job.id, job.start, self.job_clusters[position])) {
                Entry::Vacant(entry) => drop(entry.insert(position)),
                // With no start to tell them apart, these are the runs of a requeued job.
                Entry::Occupied(entry)
                    if job.start.is_none() && source(*entry.get()) == source(position) => {}
                Entry::Occupied(entry) if jobs[*entry.get()].elapsed > job.elapsed => {
                    is_kept[position] = false;
                }
                Entry::Occupied(mut entry) => is_kept[entry.insert(position)] = false,
            }
        }
        is_kept
    }
}

/// A padded table can cut an id before its dot, but a step has no user or partition either.
fn is_step(row: &Row<'_>, id: &str) -> bool {
    let is_unowned = || {
        row.is_blank(Column::User)
            || row.is_blank(Column::Partition)
            || matches!(row.get(Column::JobName), Some("batch" | "extern"))
    };
    id.contains('.')
        || row.get(Column::JobIdRaw).is_some_and(|raw| raw.contains('.'))
        || ((id.is_empty() || id.ends_with('+')) && is_unowned())
}
