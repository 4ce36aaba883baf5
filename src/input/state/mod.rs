//! From transcripts of `scontrol show` to a [`Cluster`].

mod gres;
mod gres_conf;
mod jobs;
mod nodes;
mod queue;
mod record;
mod reservations;
mod settings;
mod transcript;

use itertools::Itertools;
use jiff::tz::TimeZone;

pub(crate) use queue::QueuedJob;
pub(super) use transcript::config_value;

use super::{InputError, Source, values};
use crate::cluster::{Clock, Cluster, Rule, Time, Warning};
use gres_conf::GresConf;
use record::Record;
use transcript::Transcript;

/// A cluster, and what its sources left open.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub cluster: Cluster,
    pub queue: Vec<QueuedJob>,
    /// For standard error.
    pub notes: Vec<String>,
    /// Why the state is enough to show but not to plan on, if so.
    pub unfit_for_plans: Option<InputError>,
}

impl Reading {
    pub fn into_plannable(self) -> Result<Cluster, InputError> {
        self.unfit_for_plans.map_or(Ok(self.cluster), Err)
    }
}

/// `now` overrides the state's own time.
pub(crate) fn read_state(sources: &[Source], now: Option<&str>) -> Result<Reading, InputError> {
    let (mut transcript, mut notes) = (Transcript::default(), Vec::new());
    for source in sources {
        match (transcript.add(source), source.incidental) {
            (true, _) => {}
            (false, true) => {
                notes.push(format!("{}: skipped, as it is neither `scontrol show` output nor a gres.conf", source.name))
            }
            (false, false) => {
                let message =
                    "holds neither `scontrol show` output nor a gres.conf; `scarve snapshot` writes what is needed";
                return Err(InputError::new(&source.name, message));
            }
        }
    }
    let origin = sources.iter().map(|source| &source.name).join(", ");
    let lacks = |what: &str, command: &str| {
        InputError::new(&origin, format!("the state lacks {what}; add the output of `{command}`"))
    };
    if transcript.nodes.is_empty() {
        return Err(lacks("nodes", "scontrol -a -d show nodes"));
    }
    let release =
        transcript.config.get("SLURM_VERSION").ok_or_else(|| lacks("the configuration", "scontrol show config"))?;
    let own_clock = clock(&transcript, &mut notes)?.ok_or_else(|| lacks("its time", "date -Iseconds"))?;
    let moved = now
        .map(|text| values::time(text, &own_clock.zone, true))
        .transpose()
        .map_err(|cause| InputError::new("--now", cause))?;

    let gres_conf = GresConf::read(&transcript.gres_confs, &mut notes)?;
    let (nodes, reported) = nodes::read(&transcript.nodes, &gres_conf, &mut notes)?;
    let settings = settings::read_settings(&transcript.config, nodes.len())?;
    let name = transcript.config.text("ClusterName").unwrap_or_default().to_owned();
    let clock = Clock { now: moved.unwrap_or(own_clock.now), zone: own_clock.zone.clone() };
    let mut cluster = Cluster::new(name, release.parse(str::parse)?, clock, settings, nodes);
    cluster.partitions =
        transcript.partitions.iter().map(|record| settings::read_partition(record, &cluster.nodes)).try_collect()?;
    settings::mark_outside_topology(&mut cluster, &transcript.switches)?;
    reservations::add(&mut cluster, &transcript.reservations, &mut notes)?;
    jobs::add(&mut cluster, &transcript.jobs, &reported, own_clock.now)?;
    notes.extend(hidden_use(&cluster).map(|warning| format!("{} [{}]", warning.message, warning.rule.id())));

    let missing = [
        (transcript.partitions.is_empty(), "partitions", "scontrol -a show partitions"),
        (
            transcript.reservations.is_empty() && !transcript.no_reservations,
            "reservations",
            "scontrol -d show reservations",
        ),
        (transcript.jobs.is_empty() && !transcript.no_jobs, "jobs", "scontrol -a -d show jobs"),
    ];
    let unfit_for_plans =
        missing.into_iter().find(|(is_missing, ..)| *is_missing).map(|(_, what, command)| lacks(what, command));
    Ok(Reading { cluster, queue: queue::read(&transcript.jobs), notes, unfit_for_plans })
}

fn read_time(record: &Record<'_>, key: &str, cluster: &Cluster) -> Result<Option<Time>, InputError> {
    let hint = |cause: String| format!("{cause}; take the snapshot with SLURM_TIME_FORMAT unset");
    record.optional(key, |text| values::time(text, &cluster.clock.zone, false).map_err(hint))
}

fn clock(transcript: &Transcript<'_>, notes: &mut Vec<String>) -> Result<Option<Clock>, InputError> {
    let named = transcript.zone.map(|(source, line, name)| {
        let zone = TimeZone::get(name.trim_start_matches(':')).or_else(|_| TimeZone::posix(name));
        zone.map_err(|_| source.error_at(line, format!("`{name}` is not a time zone")))
    });
    let named = named.transpose()?;
    if let Some((source, line, text)) = transcript.date {
        let pieces = jiff::fmt::temporal::Pieces::parse(text).ok();
        let unreadable =
            || source.error_at(line, "expected the output of `date -Iseconds`, such as 2027-01-04T08:00:00+01:00");
        let offset = pieces.and_then(|pieces| pieces.to_numeric_offset()).ok_or_else(unreadable)?;
        let zone = named.unwrap_or(TimeZone::fixed(offset));
        return Ok(Some(Clock { now: values::time(text, &zone, false).map_err(|_| unreadable())?, zone }));
    }
    let Some((source, line, text)) = transcript.config_date else { return Ok(None) };
    if named.is_none() {
        notes.push(
            "the state does not give its time zone, so UTC is assumed; add the output of `date -Iseconds`".into(),
        );
    }
    let zone = named.unwrap_or(TimeZone::UTC);
    let now: Time = values::time(text, &zone, false).map_err(|cause| source.error_at(line, cause))?;
    Ok(Some(Clock { now, zone }))
}

fn hidden_use(cluster: &Cluster) -> impl Iterator<Item = Warning> + use<> {
    let names = cluster.nodes.hostlist(cluster.nodes.ids().filter(|&node| cluster.nodes[node].unlisted_use));
    let unlisted = (!names.is_empty()).then(|| {
        let remedy = "Take the snapshot as an operator, with `scontrol -a -d show jobs`.";
        let fact = "in use by jobs or reservations that the state does not list";
        format!("{names}: {fact}, so nothing is planned there. {remedy}")
    });
    let private = "PrivateData is set, so only a snapshot taken by an operator lists every reservation";
    let private = cluster.settings.hides_reservations.then(|| private.to_owned());
    unlisted.into_iter().chain(private).map(|message| Rule::PrivateDataHides.says(message))
}
