//! Says which whole parts of a state are missing.

use super::entry::Entry;
use super::findings::{CONFIG, Findings, JOBS, NODES, PARTITIONS, RESERVATIONS};
use super::record::{Form, Kind};
use super::records::RawRecords;
use crate::cluster::{Cluster, GapStatus, Topic};
use crate::input::InputError;

/// For a state that defines no nodes: what it does hold, and what else is needed.
pub(super) fn lacks_nodes(raw: &RawRecords<'_>, origin: &str, findings: &Findings) -> InputError {
    let kinds = [
        (Kind::Config, "settings"),
        (Kind::Partition, "partitions"),
        (Kind::Reservation, "reservations"),
        (Kind::Job, "jobs"),
        (Kind::Switch, "switches"),
        (Kind::Block, "blocks"),
    ];
    let held = kinds.into_iter().filter(|(kind, _)| raw.covers(*kind)).map(|(_, noun)| noun);
    let held =
        itertools::join(held.chain((!raw.gres_confs.is_empty()).then_some("GRES lines")), ", ");
    let held = if held.is_empty() { held } else { format!(" (it has only {held})") };
    let cause = findings
        .gaps
        .iter()
        .find(|gap| gap.topic == Topic::PrivateDataHides)
        .map_or(String::new(), |gap| format!(". {gap}"));
    InputError::new(
        origin,
        format!(
            "the state lacks nodes{held}; add the output of `{NODES}`, or a slurm.conf with \
             NodeName= lines{cause}"
        ),
    )
}

/// Without the controller's own list of nodes, a lost include can be lost nodes.
pub(super) fn check_includes(
    raw: &RawRecords<'_>,
    findings: &mut Findings,
) -> Result<(), InputError> {
    let is_live = raw.of(Kind::Node).iter().any(|node| node.form != Form::Conf);
    for place in &raw.lost_includes {
        let is_gres_conf = raw.gres_confs.iter().any(|conf| conf.place.shares_source_with(place));
        if !is_live && !is_gres_conf {
            return Err(place
                .error("the file that this Include names was not found; put it beside this one"));
        }
        findings.note(
            Topic::Truncated,
            GapStatus::Missing,
            format!("{place}: the file that is included here is not part of the state"),
            None,
        );
    }
    Ok(())
}

pub(super) fn report(
    raw: &RawRecords<'_>,
    cluster: &Cluster,
    config: &Entry<'_>,
    nodes: &[Entry<'_>],
    findings: &mut Findings,
) {
    let is_design = nodes.iter().all(|node| node.form() == Form::Conf);
    let jobs = if is_design {
        "so the cluster is assumed to be idle"
    } else {
        "so only the nodes' own totals say what is in use"
    };
    let sections = [
        (Kind::Partition, Topic::Partitions, "the state lacks partitions".to_owned(), PARTITIONS),
        (
            Kind::Reservation,
            Topic::Reservations,
            "the state lacks reservations, so there are assumed to be none".into(),
            RESERVATIONS,
        ),
        (Kind::Job, Topic::Jobs, format!("the state lacks jobs, {jobs}"), JOBS),
    ];
    for (kind, topic, message, command) in
        sections.into_iter().filter(|(kind, ..)| !raw.covers(*kind))
    {
        match raw.snapshot() {
            Some(origin) => {
                let what = message.split(',').next().unwrap_or_default();
                findings.note(
                    topic,
                    GapStatus::Missing,
                    format!("{what}, so the snapshot may be truncated"),
                    Some(command),
                );
                findings.forbid_plans(origin);
            }
            // Those that the nodes name have been reported.
            None if kind == Kind::Partition && !cluster.partitions.is_empty() => {}
            None => findings.note(
                topic,
                if kind == Kind::Partition { GapStatus::Missing } else { GapStatus::Assumed },
                message,
                Some(command),
            ),
        }
    }
    if let Some(origin) =
        raw.snapshot().filter(|_| !config.has("SelectType") || !config.has("SLURM_VERSION"))
    {
        findings.note(
            Topic::Truncated,
            GapStatus::Missing,
            "the configuration is truncated",
            Some(CONFIG),
        );
        findings.forbid_plans(origin);
    }
    let stateless = nodes
        .iter()
        .filter(|node| (is_design && node.text("State") == Some("IDLE")) || !node.has("State"));
    findings.note_on(
        stateless.map(|node| &*node.name),
        Topic::NodeStates,
        GapStatus::Assumed,
        "assumed to be up, and not drained",
        Some(NODES),
    );
    let private = [
        (cluster.settings.hides_jobs, Kind::Job, "job", JOBS),
        (cluster.settings.hides_reservations, Kind::Reservation, "reservation", RESERVATIONS),
    ];
    for (.., noun, command) in
        private.into_iter().filter(|(hides, kind, ..)| *hides && raw.covers(*kind))
    {
        let message = format!(
            "PrivateData is set, so only a state taken by an operator lists every {noun}, and \
             this one is assumed to be"
        );
        findings.note(Topic::PrivateDataHides, GapStatus::Assumed, message, Some(command));
    }
}
