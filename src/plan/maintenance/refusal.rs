//! Maintenance that gets no time, and what any maintenance means for the ways out of a conflict.

use itertools::Itertools;

use super::{Maintenance, is_fixed, windows};
use crate::cluster::{Flag, Job, Time};
use crate::plan::conflict::Need;
use crate::plan::{Conflict, Outcome, Part, Plan, Planner, Repair};
use crate::request::{Batch, Blocker, Edit, Request, Start};
use crate::search::last_that;
use crate::solver::Stage;

/// `plan` is that of the other entries of the `batch`.
pub(super) fn amend(
    planner: &Planner<'_>,
    batch: &Batch,
    maintenance: &Maintenance<'_>,
    wants_repairs: bool,
    plan: &mut Plan,
) {
    // Slurm takes maintenance whatever is reserved, so its commands can follow any others.
    let commands = [&maintenance.first, &maintenance.last]
        .map(|own| own.commands().cloned().collect_vec())
        .concat();
    if let Some(setup) = &mut plan.setup {
        setup.commands.extend(commands.iter().map(|command| command.line(planner.cluster)));
    }
    for edited in plan.repairs_mut().into_iter().filter_map(|repair| repair.batch.as_mut()) {
        let restored = batch.requests.iter().filter_map(|request| {
            let namesake = edited.requests.iter().find(|other| other.name == request.name);
            namesake.or(request.is_maintenance().then_some(request))
        });
        edited.requests = restored.cloned().collect();
    }
    let is_placed = matches!(plan.outcome, Outcome::Placed(_));
    let in_full = match &mut plan.outcome {
        Outcome::Placed(_) => &mut plan.alternatives,
        Outcome::Infeasible { repairs, .. } | Outcome::Unknown { repairs, .. } => repairs,
    };
    if maintenance.refused.is_empty() {
        in_full.iter_mut().for_each(|repair| repair.commands.extend_from_slice(&commands));
        return;
    }
    let of_rest = if is_placed { vec![Repair::default()] } else { std::mem::take(in_full) };
    let refused = &maintenance.refused;
    let ways =
        refused.iter().map(|one| if wants_repairs { ways_out(planner, one) } else { Vec::new() });
    let ways = ways.collect_vec();
    let mut conflicts = refused.iter().zip(&ways).map(|(&request, ways)| {
        let alone = |edit| edited(planner, batch, &Repair::default(), &[(request, edit)]);
        Conflict { ways_out: ways.iter().map(alone).collect(), ..conflict(planner, request) }
    });
    let outcome = Outcome::Infeasible {
        conflict: conflicts.next().expect("an entry is refused"),
        others: conflicts.collect(),
        repairs: combined(planner, batch, refused, &ways, &of_rest),
    };
    let before = std::mem::replace(plan, Plan::new(Vec::new(), outcome));
    if let (
        Outcome::Infeasible { conflict, others: more, .. },
        Outcome::Infeasible { others, .. },
    ) = (before.outcome, &mut plan.outcome)
    {
        others.extend([conflict].into_iter().chain(more));
    }
}

/// The first way out of each, then the second of each, and so on, as far as those plan.
fn combined(
    planner: &Planner<'_>,
    batch: &Batch,
    refused: &[&Request],
    ways: &[Vec<Edit>],
    of_rest: &[Repair],
) -> Vec<Repair> {
    let of_rest = of_rest.iter().filter(|repair| !repair.changes_cluster).collect_vec();
    let most = ways.iter().map(Vec::len).chain([of_rest.len()]).max().unwrap_or(0);
    let of_rank = |rank: usize| {
        let each = refused
            .iter()
            .zip(ways)
            .map(|(request, ways)| Some((*request, ways.get(rank).or(ways.last())?)));
        let base = of_rest.get(rank).or(of_rest.last())?;
        let repair = edited(planner, batch, base, &each.collect::<Option<Vec<_>>>()?);
        let planner =
            Planner { pull_forward: planner.pull_forward || repair.pulls_forward, ..*planner };
        let commands = planner.best(repair.batch.as_ref()?).ok()?.commands().cloned().collect();
        Some(Repair { commands, ..repair })
    };
    (0..most).filter_map(of_rank).collect()
}

fn edited(
    planner: &Planner<'_>,
    batch: &Batch,
    base: &Repair,
    edits: &[(&Request, &Edit)],
) -> Repair {
    let mut batch = base.batch.as_ref().unwrap_or(batch).clone();
    edits.iter().for_each(|(request, edit)| edit.apply(&mut batch, &request.name, planner.cluster));
    let words = edits.iter().map(|(request, edit)| {
        format!("{}: {}", request.name, edit.describe(request, planner.cluster))
    });
    let summary = words.chain([base.summary.clone()]).filter(|words| !words.is_empty()).join("; ");
    Repair { summary, batch: Some(batch), pulls_forward: base.pulls_forward, ..Repair::default() }
}

fn with(planner: &Planner<'_>, request: &Request, edit: &Edit) -> Request {
    let mut batch = Batch { objectives: Vec::new(), requests: vec![request.clone()] };
    edit.apply(&mut batch, &request.name, planner.cluster);
    batch.requests.swap_remove(0)
}

/// When its last wave could start at the soonest, unless a job has no time limit.
fn soonest_last_start(planner: &Planner<'_>, request: &Request) -> Option<Time> {
    Some(windows::rolling(planner, request).soonest_last_start())
        .filter(|&start| start < Time::PERMANENT)
}

fn is_in_time(planner: &Planner<'_>, request: &Request) -> bool {
    let rolling = windows::rolling(planner, request);
    rolling.last_start.is_none_or(|last| rolling.soonest_last_start() <= last)
}

/// The cheapest comes first.
fn ways_out(planner: &Planner<'_>, request: &Request) -> Vec<Edit> {
    let cluster = planner.cluster;
    let works = |edit: &Edit| is_in_time(planner, &with(planner, request, edit));
    let later = soonest_last_start(planner, request).map(|start| match is_fixed(request) {
        true => Edit::StartAt(
            request
                .schedule_from(request.first_start(cluster.now()))
                .start_from(start, &cluster.clock),
        ),
        false => Edit::EndBy(Some(request.schedule_from(start).end)),
    });
    let all = request.allowed_nodes(cluster).len();
    let wider = request.at_most.map(|asked| {
        Edit::AtMost(last_that(asked, all.max(asked), |most| !works(&Edit::AtMost(most))) + 1)
    });
    let over_jobs = (!request.flags.contains(&Flag::IgnoreJobs)).then_some(Edit::OverJobs);
    let is_valid = |edit: &Edit| match edit {
        Edit::StartAt(start) => request.can_start_later() && request.can_start_at(*start),
        Edit::EndBy(_) => request.end_by.is_some(),
        _ => true,
    };
    let found = [later, wider, over_jobs]
        .into_iter()
        .flatten()
        .filter(is_valid)
        .filter(works)
        .collect_vec();
    if found.is_empty() { vec![Edit::Drop] } else { found }
}

/// Running jobs are all that can be in its way, and `at_most` is all that can make it too slow.
fn conflict(planner: &Planner<'_>, request: &Request) -> Conflict {
    let cluster = planner.cluster;
    let nodes = request.allowed_nodes(cluster);
    let idle = cluster.rebuilt(Vec::new(), Vec::new());
    let is_hopeless = !is_in_time(&Planner { cluster: &idle, ..*planner }, request);
    let needs_limit = is_in_time(
        planner,
        &Request {
            at_most: None,
            start: Start::Earliest,
            not_before: Some(request.first_start(cluster.now())),
            ..request.clone()
        },
    );
    let needs_limit = request.at_most.is_some() && (is_hopeless || needs_limit);
    let rolling = windows::rolling(planner, request);
    let first = request.first_start(cluster.now());
    // Without the limit, only the jobs that outlast the last start count.
    let too_late = if needs_limit { first } else { rolling.last_start.unwrap_or(first) };
    let is_in_the_way =
        |job: &&Job| !is_hopeless && (job.end > too_late || job.is_open_ended() && job.end > first);
    let jobs = nodes
        .iter()
        .flat_map(|node| cluster.jobs_on(node))
        .map(|(job, _)| job)
        .filter(is_in_the_way);
    let jobs = jobs.map(|job| job.id).sorted().dedup().collect_vec();
    let parts =
        [Part::WholeNode, Part::Nodes].into_iter().chain(needs_limit.then_some(Part::AtMost));
    let need = Need {
        parts: parts.collect(),
        node_count: nodes.len(),
        allowed: nodes,
        ..Need::of_request(request, request.schedule_from(first))
    };
    let soonest_end = soonest_last_start(planner, request).map(|start| start + rolling.length);
    Conflict {
        minimal: true,
        hopeless: Vec::from_iter(is_hopeless.then(|| request.name.clone())),
        waiting_helps: !is_hopeless && soonest_end.is_some(),
        needs: vec![need],
        blockers: Vec::from_iter((!is_hopeless).then_some(Blocker::Jobs)),
        jobs,
        supplies: Vec::new(),
        licenses: None,
        soonest_end: soonest_end.filter(|_| !is_fixed(request)),
        pool: None,
        nearest: None,
        rivals: Vec::new(),
        hides_more: false,
        ways_out: Vec::new(),
        proved_by: Stage::Counting,
    }
}
