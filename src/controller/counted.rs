//! The licences and generic resources of reservations and jobs (rules `licenses`, `counted-gres`).

use itertools::Itertools;

use super::{Controller, Objection, Obstacle, Refusal, ReservationSpec};
use crate::cluster::{
    Cluster, Gres, Node, NodeGres, NodeId, Reservation, Rule, Schedule, TresAmounts, Warning,
    licenses,
};
use crate::command::{ReservationLine, Spelling};

pub(super) const INVALID_LICENSES: &str = "Invalid license specification";

/// Says which of the licences the state has no total for.
pub(crate) fn license_doubt<'n>(
    cluster: &Cluster,
    mut names: impl Iterator<Item = &'n String>,
) -> Option<Warning> {
    let name = names.find(|name| cluster.settings.license_total(name).is_none())?;
    Some(Rule::NotModelled.says(format!("the state does not show how many licences {name} has.")))
}

/// Says which of the `wanted` licences are too few beside those that the `others` hold.
pub(crate) fn license_shortage<'r>(
    cluster: &Cluster,
    wanted: &TresAmounts,
    others: impl Iterator<Item = &'r Reservation> + Clone,
) -> Option<Warning> {
    wanted.iter().find_map(|(name, &count)| {
        let total = cluster.settings.license_total(name)?;
        let holders =
            others.clone().filter_map(|other| Some((other, *other.licenses().get(name)?)));
        let holders = holders.collect_vec();
        let held: u64 = holders.iter().map(|(_, count)| count).sum();
        let described = holders.iter().map(|(other, count)| {
            let when = other.say_when(&cluster.clock);
            format!(", of which {} holds {count} ({when})", other.name)
        });
        (count + held > total).then(|| match total {
            0 => Rule::UnknownName.says(format!("there is no licence `{name}`")),
            _ => Rule::Licenses.says(format!(
                "it needs {count} of the licence {name}. There are {total}{}.",
                described.format("")
            )),
        })
    })
}

/// The controller adds up the licences of all reservations whose present occurrence meets
/// `schedule`. An update without a start gives it none to compare.
pub(super) fn against_licenses(
    cluster: &Cluster,
    line: &ReservationLine,
    schedule: Option<Schedule>,
) -> Option<Objection> {
    let list = line.licenses()?;
    let invalid = |message: String| Some((INVALID_LICENSES, Rule::InvalidCommand.says(message)));
    if line.other("Licenses").is_some() && line.licenses_in_tres().is_some() {
        return invalid("give licences in Licenses= or in TRES=, not both".into());
    }
    let Some(wanted) = licenses(&list).filter(|_| !list.contains('|')) else {
        return invalid(format!("`{list}` is not a list such as matlab:2,ansys"));
    };
    let meets = |other: &&Reservation| {
        let theirs = other.printed_schedule();
        schedule.is_some_and(|own| own.start < theirs.end && theirs.start < own.end)
            && Some(&other.name) != line.name.as_ref()
    };
    let cause = license_shortage(cluster, &wanted, cluster.reservations.iter().filter(meets))?;
    Some((INVALID_LICENSES, cause))
}

/// Warns of an update that leaves reservations with more licences than there are.
pub(crate) fn overbooked_licenses(
    cluster: &Cluster,
    line: &ReservationLine,
    schedule: Schedule,
) -> Option<Warning> {
    let (_, cause) = against_licenses(cluster, line, Some(schedule))?;
    Some(cause.rule.says(format!("{} Slurm does not check that on an update.", cause.message)))
}

/// The most that one job or reservation gets of a resource on an idle node. Shards and MPS come
/// from a single GPU, unless `MULTIPLE_SHARING_GRES_PJ` is set.
pub(super) fn most_of(cluster: &Cluster, node: &Node, wanted: &Gres) -> u64 {
    let all = total_on(node, wanted);
    let is_of_one_gpu = wanted.shares_gpus()
        && (wanted.name == "mps" || !cluster.settings.has_parameter("multiple_sharing_gres_pj"));
    let suited = node.gpus.iter().filter(|gpu| wanted.kind.is_none() || gpu.kind.0 == wanted.kind);
    let on_one_gpu = suited.map(|gpu| gpu.shards as u64).max().unwrap_or(0);
    if is_of_one_gpu { all.min(on_one_gpu) } else { all }
}

/// What a reservation holds of a resource on each of its nodes.
pub(super) fn held_by(reservation: &Reservation, wanted: &Gres) -> u64 {
    let is_same = |own: &&Gres| own.name == wanted.name && own.kind == wanted.kind;
    let all = reservation.trimmings.gres.iter().find(is_same).map_or(0, |own| own.count);
    all / reservation.nodes.len().max(1) as u64
}

/// What is left of a resource on the node once `taken` is gone.
pub(super) fn left_of(node: &Node, wanted: &Gres, taken: u64) -> u64 {
    let is_consumed = serving(node, wanted).all(|own| own.is_consumed);
    let all = total_on(node, wanted);
    if is_consumed { all.saturating_sub(taken) } else { all }
}

fn serving<'a>(node: &'a Node, wanted: &'a Gres) -> impl Iterator<Item = &'a NodeGres> {
    node.gres.iter().filter(|own| own.total.serves(wanted))
}

fn total_on(node: &Node, wanted: &Gres) -> u64 {
    serving(node, wanted).fold(0, |sum, own| sum.saturating_add(own.total.count))
}

fn used_on(node: &Node, wanted: &Gres) -> u64 {
    serving(node, wanted).fold(0, |sum, own| sum.saturating_add(own.used))
}

impl Controller<'_> {
    /// Refuses a node that lacks the generic resources of a new reservation.
    pub fn check_gres(&self, spec: &ReservationSpec<'_>, id: NodeId) -> Result<(), Refusal> {
        let node = &self.cluster.nodes[id];
        for wanted in spec.gres.iter().filter(|_| self.considers(Obstacle::Gres)) {
            let others =
                self.blockers(spec, id).filter(|_| self.considers(Obstacle::PartialReservations));
            let others = others.filter_map(|booking| self.cluster.reservation(&booking.name));
            let reserved: u64 = others.map(|other| held_by(other, wanted)).sum();
            let counts_jobs = self.considers(Obstacle::Jobs)
                && self.cluster.release.checks_start()
                && self.cluster.jobs_on(id).any(|(job, _)| job.end > spec.schedule.start);
            let used = if counts_jobs { used_on(node, wanted) } else { 0 };
            let most = most_of(self.cluster, node, wanted);
            let left = left_of(node, wanted, reserved.saturating_add(used)).min(most);
            let name = &node.name;
            let message = if wanted.shares_gpus() && spec.spelling == Some(Spelling::Total) {
                format!("{} can be reserved only with TRESPerNode=", wanted.label())
            } else if wanted.count > most {
                format!("it needs {wanted}, and {name} gives at most {}", Gres::amount(most))
            } else if wanted.count > left {
                let left = Gres::amount(left);
                format!("it needs {wanted}, and jobs and reservations leave {left} on {name}")
            } else {
                continue;
            };
            return Err(Refusal::by(Rule::CountedGres, message));
        }
        Ok(())
    }
}

/// Says why the outcome for a new reservation's generic resources is not known, if it is not.
pub(crate) fn gres_doubt(
    cluster: &Cluster,
    spec: &ReservationSpec<'_>,
    pool: &[NodeId],
) -> Option<Warning> {
    let first = spec.gres.first()?;
    if spec.spelling == Some(Spelling::Total) && spec.nodes.len() != 1 && !first.shares_gpus() {
        let message =
            format!("how Slurm spreads a total of {} over nodes is not modelled", first.label());
        return Some(Rule::NotModelled.says(message));
    }
    // A node reports only the sum of what its jobs use.
    let is_open = |&(&id, wanted): &(&NodeId, &Gres)| {
        let node = &cluster.nodes[id];
        let outlast = cluster.jobs_on(id).map(|(job, _)| job.end > spec.schedule.start);
        let reserved: u64 = cluster.reservations_on(id).map(|other| held_by(other, wanted)).sum();
        let used = used_on(node, wanted);
        used > 0
            && wanted.count <= most_of(cluster, node, wanted)
            && wanted.count > left_of(node, wanted, reserved.saturating_add(used))
            && outlast.dedup().count() > 1
    };
    let (&node, wanted) = pool.iter().cartesian_product(spec.gres).find(is_open)?;
    Some(Rule::NotModelled.says(format!(
        "which of the jobs on {} hold its {}, and so when that is free, is not modelled",
        cluster.nodes[node].name,
        wanted.label()
    )))
}
