//! Ways out of conflicts. Each is planned and replayed before it is offered.
//!
//! [`search`] finds those of one conflict, from the [`edits`] to its requests and from what
//! [`obstacles`] would have to give way. With several conflicts, [`combine`] keeps only the ways
//! that go with every choice from the others.

mod combine;
mod edits;
mod obstacles;
mod replan;
mod search;
mod several;
mod way;

use itertools::Itertools;
use rayon::prelude::*;

use super::Conflict;
use crate::command::Command;
use crate::input::KeyEdit;
use crate::plan::limits::{MAX_COMBINED_REPAIRS, MAX_REPAIRED_REQUESTS};
use crate::plan::place::Purpose;
use crate::plan::{Enforced, Placed, Planner, starts};
use crate::request::Batch;
use crate::solver::{SolveMode, WarmStart};
use edits::{EditSearch, Judge};
use replan::{Extent, Replanner, part_of};
use search::WaySearch;
use way::{Checked, Way};

/// A change after which the requests plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct Repair {
    pub summary: String,
    /// The edited requests, if it edits any.
    pub batch: Option<Batch>,
    /// The keys of the user's file that make those edits.
    pub edits: Vec<KeyEdit>,
    /// That file with them, if they can be made in place.
    pub file: Option<String>,
    /// It takes `--pull-forward`.
    pub pulls_forward: bool,
    /// Its first commands resume nodes or delete reservations.
    pub changes_cluster: bool,
    pub commands: Vec<Command>,
}

/// Gives each conflict its ways out, and returns repairs of the whole file.
pub(in crate::plan) fn of_conflicts(
    planner: &Planner<'_>,
    batch: &Batch,
    conflicts: &mut [Conflict],
) -> Vec<Repair> {
    let repairs = with_way(planner, batch, conflicts, &Checked::default());
    match repairs.is_empty().then(|| past_refusal(planner, batch, conflicts)).flatten() {
        Some(further) => with_way(planner, batch, conflicts, &further),
        None => repairs,
    }
}

/// The same where a `further` change is needed as well. The first conflict's ways out include it.
fn with_way(
    planner: &Planner<'_>,
    batch: &Batch,
    conflicts: &mut [Conflict],
    further: &Checked,
) -> Vec<Repair> {
    let replanner = Replanner::default();
    let changed = further.way.edited(planner.cluster, batch);
    let complete = |ways: &mut [Checked]| ways.iter_mut().for_each(|way| way.include(further));
    let alone = |found: &Checked| found.repair(planner, batch, found.way.first_commands());
    if let [conflict] = conflicts {
        let search = WaySearch::new(planner, &changed, conflict, &replanner, Extent::WholeFile);
        let mut found = search.run();
        complete(&mut found);
        conflict.ways_out = found.iter().map(alone).collect();
        return in_full(planner, batch, found);
    }
    let mut found = compatible(planner, &changed, conflicts, &replanner);
    let mut together = combined(planner, &changed, &replanner, &found);
    complete(&mut found[0]);
    complete(&mut together);
    for (conflict, ways) in conflicts.iter_mut().zip(&found) {
        conflict.ways_out = ways.iter().map(alone).collect();
    }
    in_full(planner, batch, together)
}

/// The controller can refuse requests whose amounts fit, and which so are in no conflict. Nothing
/// plans until those are changed too, and this is their cheapest edit.
fn past_refusal(planner: &Planner<'_>, batch: &Batch, conflicts: &[Conflict]) -> Option<Checked> {
    if planner.deadline.has_passed() {
        return None;
    }
    let groups = conflicts.iter().flat_map(Conflict::with_rivals).collect_vec();
    let rest = Way::leaving_out(&groups).edited(planner.cluster, batch);
    let suspects = planner.placed(&rest, SolveMode::Best, Purpose::Repair).err()?.requests();
    let found = WaySearch::of_refusal(planner, &rest, &suspects, &Replanner::default()).run();
    found.into_iter().find(|checked| checked.way.only_edits())
}

/// Each conflict's ways out, of which any one goes with any one of each other's. Most requests of a
/// file have room anywhere, so the searches do without them until they turn out to need the same
/// nodes.
fn compatible(
    planner: &Planner<'_>,
    batch: &Batch,
    conflicts: &[Conflict],
    replanner: &Replanner,
) -> Vec<Vec<Checked>> {
    let groups = conflicts.iter().map(Conflict::with_rivals).collect_vec();
    let all = batch.requests.iter().map(|request| request.name.clone()).collect_vec();
    let is_complete = conflicts.iter().all(|conflict| !conflict.hides_more);
    let mut involved = if is_complete { groups.concat() } else { all.clone() };
    // Room on other nodes does not keep licences apart.
    let licensed = batch.requests.iter().filter(|request| !request.licenses.is_empty());
    involved.extend(licensed.map(|request| request.name.clone()));
    for round in 0.. {
        let part = part_of(planner, batch, |request| involved.contains(&request.name));
        // Each conflict is searched with the earlier ones resolved and the later ones left out.
        let mut bases = groups.iter().map(|group| Way::leaving_out(group)).collect_vec();
        let mut found = Vec::new();
        for (position, conflict) in conflicts.iter().enumerate() {
            let left_out = std::mem::take(&mut bases[position]);
            let context = Way::joined(&bases).edited(planner.cluster, &part);
            // One hard conflict must leave time for the others, and for putting them together.
            let deadline = planner.deadline.share(1.0 / (1 + conflicts.len() - position) as f64);
            let own = Planner { deadline, ..*planner };
            let ways =
                WaySearch::new(&own, &context, conflict, replanner, Extent::Competitors).run();
            // A total moves with every other way, so as a base it would tie all the conflicts
            // together.
            let by_edits = ways.iter().map(|checked| &checked.way).filter(|way| way.only_edits());
            let cheapest = by_edits.min_by_key(|way| way.makes_a_total());
            bases[position] = cheapest.cloned().unwrap_or(left_out);
            found.push(ways);
        }
        let used = combine::keep_compatible(planner, &part, &bases, &mut found);

        let mut rest = planner.problem(batch).required();
        rest.demands.retain(|demand| !involved.contains(&demand.request.name));
        rest.demands.iter_mut().for_each(|demand| demand.allowed.remove(&used));
        match starts::placed_by_model(planner, &rest, &WarmStart::default()) {
            _ if rest.demands.is_empty() => return found,
            Ok(_) => return found,
            Err(_) if planner.deadline.has_passed() => break,
            Err(blamed) if round == 0 && !blamed.is_empty() => involved.extend(blamed),
            Err(_) => involved.clone_from(&all),
        }
    }
    conflicts.iter().map(|_| Vec::new()).collect()
}

/// The cheapest way out of every conflict, then the next of each, and so on. Those that do with
/// edits alone come first, since their file plans as it is.
fn combined(
    planner: &Planner<'_>,
    batch: &Batch,
    replanner: &Replanner,
    found: &[Vec<Checked>],
) -> Vec<Checked> {
    let choice = |rank: usize| {
        let each = found.iter().map(|ways| {
            let by_edits = ways.iter().filter(|checked| checked.way.only_edits());
            by_edits.take(rank + 1).last().or(ways.first())
        });
        each.collect::<Option<Vec<_>>>()
    };
    let summary = |ways: &Vec<&Checked>| ways.iter().map(|checked| &checked.summary).join("; ");
    let choices = (0..MAX_COMBINED_REPAIRS).filter_map(choice).unique_by(summary).collect_vec();
    let plan = |ways: &Vec<&Checked>| {
        let way = Way::joined(ways.iter().map(|checked| &checked.way));
        let placed = replanner.place(planner, batch, &way, &[], Extent::WholeFile)?;
        let is_of_use = !placed.is_empty();
        let checked =
            Checked { summary: summary(ways), ..Checked::new(planner, batch, way, placed) };
        Some((checked, is_of_use))
    };
    let mut planned: Vec<_> = choices.par_iter().filter_map(plan).collect();
    // Giving up on everything is no way out while there is another, such as resuming the nodes.
    if planned.iter().all(|(_, is_of_use)| !is_of_use) {
        let cheapest = found.iter().map(|ways| ways.first()).collect::<Option<Vec<_>>>();
        let is_new = |ways: &Vec<&Checked>| !choices.iter().map(summary).contains(&summary(ways));
        planned.extend(cheapest.filter(is_new).as_ref().and_then(plan));
    }
    let is_any_of_use = planned.iter().any(|(_, is_of_use)| *is_of_use);
    planned.retain(|(_, is_of_use)| *is_of_use == is_any_of_use);
    planned.into_iter().map(|(checked, _)| checked).collect()
}

fn in_full(planner: &Planner<'_>, batch: &Batch, found: Vec<Checked>) -> Vec<Repair> {
    let repair = |mut found: Checked| {
        let mut commands = found.way.first_commands();
        commands.append(&mut found.commands);
        found.repair(planner, batch, commands)
    };
    found.into_iter().map(repair).collect()
}

/// For requests whose amounts fit, but for which no commands were found.
pub(in crate::plan) fn of_refusal(
    planner: &Planner<'_>,
    batch: &Batch,
    suspects: &[String],
) -> Vec<Repair> {
    let found = WaySearch::of_refusal(planner, batch, suspects, &Replanner::default()).run();
    in_full(planner, batch, found)
}

/// Whole nodes for the requests whose GPUs leak, which hold on any site as it is.
pub(in crate::plan) fn without_leaks(
    planner: &Planner<'_>,
    batch: &Batch,
    placed: &Placed,
) -> Option<Repair> {
    let leaking = placed
        .placements
        .iter()
        .filter(|made| !made.existing && made.leak.is_some() && made.gpus_enforced == Enforced::No);
    let names = leaking.map(|made| made.entry()).dedup().collect_vec();
    if !(1..=MAX_REPAIRED_REQUESTS).contains(&names.len()) {
        return None;
    }
    let mut way = Way::default();
    for name in names {
        let so_far = way.edited(planner.cluster, batch);
        let (edits, _) = EditSearch::new(planner, &so_far, name, Judge::Replay)?.whole_nodes()?;
        way.changes.push((name.to_owned(), edits));
    }
    let placed = Replanner::default().place(planner, batch, &way, &[], Extent::WholeFile)?;
    in_full(planner, batch, vec![Checked::new(planner, batch, way, placed)]).pop()
}
