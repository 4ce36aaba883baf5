//! The lines that compare the cluster with the plan. Each calls a function of `functions.sh` or
//! `functions_for_changes.sh`.

use itertools::Itertools;

use crate::cluster::{Cluster, Extent, Flag, NodeId, Recurrence, Reservation};
use crate::command::{Before, Procedure, ReadBack, quote, word};

/// What the script checks before its first command.
pub(super) fn before(cluster: &Cluster, procedure: &Procedure) -> Vec<String> {
    let hostlist = |nodes: &[NodeId]| quote(&cluster.nodes.hostlist(nodes.iter().copied()));
    let mut lines = Vec::from_iter(procedure.expiry.map(|(time, why)| {
        format!(
            "expect_before {} {}",
            time.epoch(),
            quote(&format!("the plan expired at {time}: {why}"))
        )
    }));
    if !procedure.nodes.is_empty() {
        let known = procedure.nodes.iter().flat_map(|&node| cluster.reservations_on(node));
        let known = known.chain(procedure.before.iter().map(|before| &before.reservation));
        let known =
            known.map(|held| &held.name).unique().map(|name| format!(" {}", quote(name))).join("");
        lines.push(format!("expect_only {}{known}", hostlist(&procedure.nodes)));
    }
    let by_gpus = procedure
        .idle_gpus
        .iter()
        .map(|(node, gpus)| (gpus.to_string(), *node))
        .unique()
        .into_group_map();
    lines.extend(
        by_gpus
            .iter()
            .sorted()
            .map(|(gpus, nodes)| format!("expect_idle {} {gpus}", hostlist(nodes))),
    );
    for Before { reservation, jobs } in
        procedure.before.iter().filter(|before| !before.reservation.is_placeholder())
    {
        lines.extend(unchanged(cluster, reservation));
        lines.extend(jobs.iter().map(|jobs| {
            let jobs =
                jobs.iter().map(|(id, names)| format!(" {}", word(&format!("{id}:{names}"))));
            format!("expect_jobs {}{}", quote(&reservation.name), jobs.format(""))
        }));
    }
    lines
}

/// Checks all that someone could have changed by hand, and that the commands would overwrite or
/// drop.
fn unchanged(cluster: &Cluster, held: &Reservation) -> Vec<String> {
    let mut expected = ReadBack::of(cluster, held);
    if let Extent::Partial { gpus, .. } = &held.extent {
        expected.gpus = gpus.first().cloned();
    }
    let mut lines = read_back(cluster, &expected);
    let same = |key: &str, items: Vec<&str>| {
        format!("expect_same {key} {}", word(&items.iter().sorted().join(",")))
    };
    let owners = ["Users", "Accounts", "Groups"]
        .into_iter()
        .zip(held.access.lists())
        .filter(|_| !cluster.anonymized);
    lines.extend(
        owners.map(|(key, (_, names))| same(key, names.iter().map(String::as_str).collect())),
    );
    lines.push(same("PartitionName", held.partition.as_deref().into_iter().collect()));
    for key in ["Licenses", "MaxStartDelay"] {
        lines.push(same(
            key,
            held.setting(key).into_iter().flat_map(|list| list.split(',')).collect(),
        ));
    }
    let flags = [
        Flag::Flex,
        Flag::Magnetic,
        Flag::Maintenance,
        Flag::NoHoldJobsAfterEnd,
        Flag::Overlap,
        Flag::UserDelete,
    ];
    let recurrences = Recurrence::ALL
        .map(|one| (one.name().to_uppercase(), held.schedule.recurrence == Some(one)));
    let flags = flags
        .map(|flag| (flag.name().to_owned(), held.has(flag)))
        .into_iter()
        .chain(recurrences)
        .collect_vec();
    let own = flags.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name.as_str()).collect();
    lines.push(format!(
        "{} '^({})$'",
        same("Flags", own),
        flags.iter().map(|(name, _)| name).join("|")
    ));
    let comment = held.trimmings.printed_comment.as_ref().filter(|_| !cluster.anonymized);
    lines.extend(
        comment.map(|text| {
            format!("expect_comment {}", quote(&text.split_ascii_whitespace().join(" ")))
        }),
    );
    lines
}

/// Checks that the controller shows a reservation as it was planned.
pub(super) fn read_back(cluster: &Cluster, expected: &ReadBack) -> Vec<String> {
    let schedule = &expected.schedule;
    let hostlist = |nodes: &[NodeId]| cluster.nodes.hostlist(nodes.iter().copied());
    let mut lines =
        vec![format!("read_back {} {}", quote(&expected.name), quote(&hostlist(&expected.nodes)))];
    lines.push(format!("expect CoreCnt {}", expected.cores));
    let gpus =
        expected.gpus.iter().map(|gpus| format!("{}={}", gpus.kind.tres(), tres_count(gpus.count)));
    lines.extend(gpus.map(|gpus| format!("expect TRES {}", quote(&gpus))));
    lines.extend(
        (schedule.start > cluster.now() && !expected.floats)
            .then(|| format!("expect StartTime {}", schedule.start.epoch())),
    );
    lines.extend((!expected.floats).then(|| format!("expect EndTime {}", schedule.end.epoch())));
    for (key, list) in &expected.settings {
        lines.extend(list.split(',').map(|item| format!("expect {key} {}", word(item))));
    }
    lines.extend(
        schedule
            .recurrence
            .map(|recurrence| format!("expect Flags {}", recurrence.name().to_uppercase())),
    );
    // Nodes that are alike share a check, so that a reservation on thousands takes no longer than
    // one on a few.
    let layouts = expected.splits.iter().filter(|(node, _)| cluster.nodes[*node].sockets > 1).map(
        |(id, splits)| {
            let node = &cluster.nodes[*id];
            let each = splits.iter().map(|split| split.iter().sum::<usize>()).min().unwrap_or(0);
            let splits = splits.iter().map(|split| split.iter().join("+")).join(" ");
            (format!("{} {} {each} '{splits}'", node.sockets, node.cores_per_socket), *id)
        },
    );
    let layouts = layouts.into_group_map().into_iter().sorted();
    lines
        .extend(layouts.map(|(layout, nodes)| {
            format!("expect_sockets {} {layout}", quote(&hostlist(&nodes)))
        }));
    lines
}

/// Slurm abbreviates exact multiples of 1024.
fn tres_count(count: usize) -> String {
    if count.is_multiple_of(1024) { format!("{}K", count / 1024) } else { count.to_string() }
}
