//! From whatever an admin has to a [`Cluster`].
//!
//! 1. `files` loads a saved state, and `paste` mends what a terminal did to it.
//! 2. `gather` has `formats` turn each source into records, under the field names of
//!    `scontrol show`.
//! 3. `entry` merges the records that are about one thing.
//! 4. The other modules interpret the entries, and note in `findings` what they had to assume.

pub(super) mod accounting;
mod anonymize;
mod clock;
mod core_ids;
mod coverage;
mod entry;
mod files;
mod findings;
mod formats;
mod gather;
mod gres;
mod gres_conf;
mod includes;
mod jobs;
mod node_state;
mod nodes;
mod partition_conf;
mod partitions;
mod paste;
mod queue;
mod record;
mod records;
mod release;
mod reservations;
mod roster;
mod settings;
mod shards;
#[cfg(test)]
mod tests;
mod times;
mod topology;
mod topology_file;
mod usage;
mod wiring;

use std::sync::Arc;

use itertools::Itertools;

pub(crate) use anonymize::anonymize;
pub(crate) use clock::STALE_AFTER;
pub(super) use files::read_conf_file;
pub(crate) use files::{read_state_files, saved_state, take_histories};
pub(super) use formats::DESCRIPTION_KEYS;
pub(crate) use queue::QueuedJob;
pub(super) use times::printed as printed_time;

use super::{InputError, Source, values};
use crate::cluster::{Clock, Cluster, GapStatus, StateGap, Time, Topic};
use entry::{Entry, merge};
use findings::Findings;
use gather::gather;
use jobs::JobReader;
use record::{Form, Kind, Record};
use records::RawRecords;
use usage::Usage;

/// A cluster, and what its sources left open.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub cluster: Cluster,
    pub queue: Vec<QueuedJob>,
    /// For standard error: the files that were skipped, and the cluster's gaps.
    pub notes: Vec<String>,
    /// When the state was taken, if it says.
    pub taken_at: Option<Time>,
    /// Why the state is enough to show but not to plan on, if so.
    pub unfit_for_plans: Option<InputError>,
}

impl Reading {
    pub fn into_plannable_with_queue(mut self) -> Result<(Cluster, Vec<QueuedJob>), InputError> {
        let queue = std::mem::take(&mut self.queue);
        Ok((self.into_plannable()?, queue))
    }

    pub fn into_plannable(self) -> Result<Cluster, InputError> {
        self.unfit_for_plans.map_or(Ok(self.cluster), Err)
    }
}

/// `now` overrides the state's own time.
pub(crate) fn read_state(sources: &[Source], now: Option<&str>) -> Result<Reading, InputError> {
    let mut raw = gather(sources)?;
    let mut notes = std::mem::take(&mut raw.skipped);
    let mut findings = std::mem::take(&mut raw.findings);
    coverage::check_includes(&raw, &mut findings)?;
    raw.check_hostlists()?;
    let mut nodes = merge(Kind::Node, raw.of(Kind::Node), &mut findings)?;
    if nodes.is_empty() {
        return Err(coverage::lacks_nodes(
            &raw,
            &sources.iter().map(|source| &source.name).join(", "),
            &findings,
        ));
    }
    nodes::arrange(&mut nodes);
    let no_config = [Record::config(Form::Table, nodes[0].records[0].place())];
    let configs =
        Some(raw.of(Kind::Config)).filter(|configs| !configs.is_empty()).unwrap_or(&no_config);
    let config = merge(Kind::Config, configs, &mut findings)?.remove(0);

    let (own_clock, is_dated) = clock::read(&raw, now.is_some(), &mut findings)?;
    let moved = now
        .map(|text| values::time(text, &own_clock.zone))
        .transpose()
        .map_err(|cause| InputError::new("--now", cause))?;
    let taken_at = moved.filter(|_| !is_dated).unwrap_or(own_clock.now);
    let clock = Clock { now: moved.unwrap_or(taken_at), zone: own_clock.zone };
    if clock.now.since(taken_at) >= STALE_AFTER {
        let message = format!(
            "the state is from {taken_at}, so by --now it is stale: it lacks whatever starts in \
             between"
        );
        findings.note(Topic::Stale, GapStatus::Assumed, message, Some("scarve snapshot"));
    }

    let mut cluster = hardware(&raw, &config, &nodes, clock, &mut findings)?;
    let reservations = merge(Kind::Reservation, raw.of(Kind::Reservation), &mut findings)?;
    reservations::add(
        &mut cluster,
        &reservations,
        &nodes,
        raw.covers(Kind::Reservation),
        &mut findings,
    )?;
    let jobs = merge(Kind::Job, raw.of(Kind::Job), &mut findings)?;
    let mut usage = Usage::open(&mut cluster, &nodes)?;
    let lacks_nodes = JobReader { cluster: &mut cluster, usage: &mut usage, taken_at }
        .add(&jobs, &mut findings)?;
    if let Some(origin) = raw.snapshot().filter(|_| lacks_nodes) {
        findings.forbid_plans(origin);
    }
    usage.close(&mut cluster, raw.covers(Kind::Job), &mut findings);
    cluster.accounting = Arc::new(accounting::read(&raw.rosters, &cluster, &jobs, &mut findings)?);
    coverage::report(&raw, &cluster, &config, &nodes, &mut findings);

    notes.extend(findings.gaps.iter().map(StateGap::cited));
    cluster.gaps = findings.gaps;
    Ok(Reading {
        cluster,
        queue: queue::read(&jobs),
        notes,
        taken_at: is_dated.then_some(taken_at),
        unfit_for_plans: findings.unfit_for_plans,
    })
}

/// Whether this output of `sacctmgr` can go into a state without making all of it unreadable.
pub(super) fn is_readable_accounting(output: &str) -> bool {
    let sources = [Source::new("sacctmgr", output)];
    gather(&sources)
        .is_ok_and(|raw| !raw.rosters.is_empty() && raw.rosters.iter().all(accounting::is_readable))
}

/// The cluster without its jobs and reservations.
fn hardware(
    raw: &RawRecords<'_>,
    config: &Entry<'_>,
    entries: &[Entry<'_>],
    clock: Clock,
    findings: &mut Findings,
) -> Result<Cluster, InputError> {
    let spec_cores_first = config
        .list("SchedulerParameters")
        .iter()
        .any(|word| word.eq_ignore_ascii_case("spec_cores_first"));
    let nodes = nodes::read(entries, &raw.gres_confs, spec_cores_first, findings)?;
    let release = release::read(config, entries, &raw.retired_settings, findings)?;
    let settings =
        settings::read_settings(config, release, &nodes, entries, &raw.gres_confs, findings)?;
    let name = config.text("ClusterName").unwrap_or(settings::UNNAMED).to_owned();
    let mut cluster = Cluster::new(name, release, clock, settings, nodes);
    cluster.anonymized = raw.anonymized;
    let partitions = merge(Kind::Partition, raw.of(Kind::Partition), findings)?;
    partitions::add(&mut cluster, config, &partitions, entries, &raw.node_sets, findings)?;
    topology::add(&mut cluster, raw, config, entries, findings)?;
    Ok(cluster)
}
