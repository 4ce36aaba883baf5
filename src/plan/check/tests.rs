//! The checker is only worth having if it rejects wrong plans, so each test spoils a right one.

use std::time::Duration;

use super::check;
use crate::cluster::time::HOUR;
use crate::cluster::{Cluster, Holding, Megabytes};
use crate::deadline::Deadline;
use crate::input::{Source, ids, read_requests, read_state};
use crate::plan::place::Purpose;
use crate::plan::{Placement, Planner};
use crate::request::Batch;

/// gpu50 is idle. On gpu49, jobs hold cores 0-23,64-71, GPUs 0-1,4 and 500G of 2000G.
const REQUESTS: &str = "reservations:
  a: {users: u, gpus: 2, cores: 16, memory: 700G, nodes: gpu49, affinity: local}
  b: {users: u, gpus: 1, cores: 8, memory: 700G, nodes: gpu49, affinity: one-socket}
  c: {users: u, cores: 4, nodes: 'gpu[49-50]', node_count: 1, apart_from: a}";

fn right_plan() -> (Cluster, Batch, Vec<Placement>) {
    let cluster =
        read_state(&[Source::new("state", include_str!("../../../examples/cluster.txt"))], None)
            .unwrap()
            .cluster;
    let batch = read_requests(&Source::new("requests", REQUESTS), &cluster).unwrap();
    let planner = Planner::new(&cluster, Deadline::after(Duration::from_secs(600)));
    let mut placements = planner
        .placed(&batch, crate::solver::SolveMode::Best, Purpose::Repair)
        .ok()
        .unwrap()
        .placements;
    for (placement, (cores, gpus)) in
        placements.iter_mut().zip([("72-87", "5-6"), ("24-31", "2"), ("120-123", "")])
    {
        (placement.holding.cores, placement.holding.gpus) =
            (ids(cores).unwrap(), ids(gpus).unwrap());
    }
    assert_eq!(check(&cluster, &batch, &placements), Ok(()));
    (cluster, batch, placements)
}

#[test]
fn each_kind_of_wrong_plan_is_rejected() {
    type Spoil = fn(&mut Cluster, &mut Vec<Placement>);
    let spoilers: [(&str, Spoil); 14] = [
        ("a is on 0 nodes, with 0 GPUs", |_, plan| drop(plan.remove(0))),
        ("a has the wrong cores", |_, plan| plan[0].holding.cores = ids("72-86").unwrap()),
        ("a has the wrong GPUs", |_, plan| plan[0].holding.gpus = ids("5").unwrap()),
        ("a has ids that the node lacks", |_, plan| plan[0].holding.gpus = ids("7-8").unwrap()),
        ("a has ids of a running job", |_, plan| plan[0].holding.gpus = ids("4-5").unwrap()),
        ("a has ids of another reservation", |_, plan| {
            plan[1].holding = Holding { cores: ids("80-87").unwrap(), gpus: ids("7").unwrap() }
        }),
        ("a breaks its affinity", |_, plan| plan[0].holding.gpus = ids("3,5").unwrap()),
        ("b breaks its affinity", |_, plan| plan[1].holding.cores = ids("24-30,100").unwrap()),
        ("a is at the wrong time", |_, plan| plan[0].schedule.end = plan[0].schedule.end - HOUR),
        ("a is on a node that it may not use", |_, plan| plan[0].node = plan[2].node),
        ("a is on a node that it may not use", |cluster, plan| {
            cluster.nodes[plan[0].node].available = false
        }),
        ("a shares a node in spite of apart_from", |_, plan| plan[2].node = plan[0].node),
        ("a overdraws the node's memory", |cluster, plan| {
            cluster.nodes[plan[0].node].memory = Megabytes(1900 * 1024 - 1)
        }),
        ("a has the wrong cores", |cluster, plan| {
            cluster.nodes[plan[0].node].specialised_cores = ids("72").unwrap()
        }),
    ];
    let (cluster, batch, placements) = right_plan();
    for (expected, spoil) in spoilers {
        let mut cluster = cluster.clone();
        let mut placements = placements.clone();
        spoil(&mut cluster, &mut placements);
        assert_eq!(check(&cluster, &batch, &placements), Err(expected.to_owned()));
    }
}
