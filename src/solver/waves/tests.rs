use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;

use super::{CarveOut, Draining, Rolling};
use crate::cluster::time::HOUR;
use crate::cluster::{Schedule, Seconds, Time};
use crate::deadline::Deadline;

fn at(hours: i64) -> Time {
    Time::from_epoch(1_800_000_000 + hours * HOUR.0).unwrap()
}

fn random(rng: &mut Rng) -> Rolling {
    let count = rng.usize(2..=4);
    let booking = rng.i64(0..6);
    let node = |_| Draining {
        free_from: at(rng.i64(0..5)),
        gpus: [0, 1, 4][rng.usize(..3)],
        bookings: Vec::from_iter((rng.u8(..4) == 0).then_some(0)),
    };
    let nodes = (0..count).map(node).collect();
    let carve_out = CarveOut {
        nodes: (rng.usize(..count - 1)..count).collect(),
        during: Schedule::once(at(0), Time::PERMANENT),
    };
    Rolling {
        nodes,
        bookings: vec![vec![Schedule::once(at(booking), at(booking + 2))]],
        carve_outs: Vec::from_iter(rng.bool().then_some(carve_out)),
        length: Seconds(rng.i64(1..=3) * HOUR.0),
        at_most: rng.usize(1..=3),
        last_start: rng.bool().then(|| at(rng.i64(3..9))),
    }
}

fn is_allowed(rolling: &Rolling, starts: &[Time]) -> bool {
    let down_at = |time| {
        starts.iter().filter(|&&start| start <= time && time < start + rolling.length).count()
    };
    starts.iter().zip(&rolling.nodes).all(|(&start, node)| {
        start >= node.free_from
            && rolling.last_start.is_none_or(|last| start <= last)
            && down_at(start) <= rolling.at_most
    })
}

#[test]
fn no_order_of_whole_hours_is_better() {
    let mut refused = 0;
    for seed in 0..150 {
        let rolling = random(&mut Rng::with_seed(seed));
        let each = rolling.nodes.iter().map(|_| (0..=16).map(at));
        let allowed = each.multi_cartesian_product().filter(|starts| is_allowed(&rolling, starts));
        let least = allowed.map(|starts| rolling.waste(&starts)).min();
        let order = rolling.solve(Deadline::after(Duration::from_secs(600)));
        assert_eq!(
            order.as_ref().map(|order| (order.waste, order.bound)),
            least.zip(least),
            "{rolling:?}"
        );
        assert!(order.iter().all(|order| is_allowed(&rolling, &order.starts)), "{rolling:?}");
        refused += usize::from(order.is_none());
    }
    assert!((5..100).contains(&refused), "{refused}");
}

#[test]
fn on_a_grid_the_tightest_last_start_is_still_met() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let node = |_| Draining {
            free_from: at(0) + Seconds(rng.i64(0..48 * HOUR.0)),
            gpus: [0, 4][rng.usize(..2)],
            bookings: Vec::new(),
        };
        let pair = |first| CarveOut {
            nodes: vec![first, first + 1],
            during: Schedule::once(at(0), Time::PERMANENT),
        };
        let mut rolling = Rolling {
            nodes: (0..200).map(node).collect(),
            bookings: Vec::new(),
            carve_outs: (0..20).step_by(2).map(pair).collect(),
            length: Seconds([600, 3 * HOUR.0][seed as usize % 2]),
            at_most: 10,
            last_start: None,
        };
        let soonest = rolling.soonest_last_start();
        rolling.last_start = Some(soonest);
        let order = rolling.solve(Deadline::after(Duration::from_secs(600))).unwrap();
        assert!(order.step.is_some() && is_allowed(&rolling, &order.starts));
        assert!(order.bound <= order.waste && order.waste <= order.first_come);
        rolling.last_start = Some(soonest - Seconds(1));
        assert!(rolling.solve(Deadline::after(Duration::from_secs(600))).is_none());
    }
}
