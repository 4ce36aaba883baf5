//! The commands for licences alone, and the controller's own sum of licences (rule `licenses`).

use super::realise::Realised;
use crate::cluster::{Cluster, Comment, Flag, Reservation, Warning};
use crate::command::{Command, Create, ReadBack, Step};
use crate::controller::license_shortage;
use crate::plan::{LicenseHold, Placed};
use crate::request::Problem;

/// Adds a reservation without nodes for each demand that has only licences.
pub(super) fn add(problem: &Problem<'_>, realised: &mut Realised) {
    let cluster = problem.cluster;
    for demand in problem.demands.iter().filter(|demand| demand.node_count == 0) {
        for (part, &schedule) in
            demand.request.missing_parts(cluster).iter().zip(demand.schedules())
        {
            let asked = part.flags.iter().copied();
            let asked = asked.filter(|flag| !matches!(flag, Flag::Magnetic | Flag::IgnoreJobs));
            let create = Create {
                access: part.access.clone(),
                partition: part.partition.clone(),
                flags: asked.chain([Flag::AnyNodes]).collect(),
                settings: part.settings(),
                comment: cluster.release.has_comments().then(Comment::default),
                label: part.label.clone(),
                ..Create::for_root(part.name.clone(), Vec::new(), schedule)
            };
            let read_back = Some(ReadBack::of_create(cluster, &create));
            realised.steps.push(Step { commands: vec![Command::Create(create)], read_back });
            realised.license_holds.push(LicenseHold::of(part, schedule, false));
        }
    }
}

/// The controller adds up all reservations that a new one meets, even those that do not meet each
/// other. So it can refuse licences of which there are enough at every instant.
pub(in crate::plan) fn refusal(cluster: &Cluster, placed: &Placed) -> Option<Warning> {
    let mut made = placed.steps.iter().filter_map(|step| step.read_back.as_ref());
    made.find(|made| made.settings.iter().any(|(key, _)| *key == "Licenses"))?;
    let new: Vec<Reservation> = placed.reservations().collect();
    new.iter().enumerate().find_map(|(position, own)| {
        let others = cluster.reservations.iter().chain(&new[..position]).filter(|other| {
            let theirs = other.printed_schedule();
            own.schedule.start < theirs.end && theirs.start < own.schedule.end
        });
        let cause = license_shortage(cluster, &own.licenses(), others)?;
        Some(cause.rule.says(format!("{}: by Slurm's own sum, {}", own.name, cause.message)))
    })
}
