//! Studies of tiny random clusters, against the brute force that tries every assignment of ids.

use itertools::Itertools;

use super::{capacity, counts, loss, number, whatif};
use crate::properties::brute_force::optimum;
use crate::properties::case::{Ask, Case};
use crate::support::setting;

fn required(seed: u64, most_requests: usize) -> Case {
    let mut case = Case::random(seed);
    case.asks.truncate(most_requests);
    case.asks.iter_mut().for_each(|ask| ask.priority = None);
    case
}

/// Copies keep their request's name, so that `apart_from` means every one of them. The brute force
/// tells whole-node requests apart by name, but their ids clash anyway.
fn fits(case: &Case, asks: &[Ask], copies: usize) -> bool {
    let asks = asks.iter().flat_map(|ask| std::iter::repeat_n(ask.clone(), copies)).collect();
    optimum(&Case { asks, ..case.clone() }).is_some()
}

#[test]
fn capacity_agrees_with_brute_force() {
    let mut counted = 0;
    let mut met = 0;
    for seed in 0..setting("SCARVE_CASES", 120) {
        let mut case = required(seed, 2);
        // Otherwise a dozen copies can fit, and trying every place for each takes too long.
        case.asks.iter_mut().filter(|ask| !ask.whole).for_each(|ask| ask.cores = ask.cores.max(2));
        let result = capacity(&case.state(), &case.requests());
        let empty =
            Case { jobs: Vec::new(), held: Vec::new(), drained: Vec::new(), ..case.clone() };
        for (case, view) in [(&case, &result), (&empty, &result["empty"])] {
            let alone = case
                .asks
                .chunks(1)
                .enumerate()
                .map(|(position, ask)| (ask, &view["shapes"][position]));
            for (asks, count) in alone.chain([(&case.asks[..], &view["mix"])]) {
                let (copies, upper_bound) = counts(count);
                if (upper_bound + 1) * asks.len() <= 6 {
                    let most = (1..).take_while(|&copies| fits(case, asks, copies)).count();
                    assert_eq!(
                        upper_bound,
                        most,
                        "seed {seed}: {most} fit\n{count}\n{}",
                        case.requests()
                    );
                    assert!(
                        copies <= most,
                        "seed {seed}: {most} fit\n{count}\n{}",
                        case.requests()
                    );
                    (counted, met) = (counted + 1, met + usize::from(copies == most));
                }
            }
        }
    }
    println!("{counted} bounds equal the brute force, and {met} of them were replayed in full");
    assert!(met * 10 >= counted * 8, "{met} of {counted}");
    assert!(counted > 0, "{met} of {counted}");
}

#[test]
fn losses_and_headroom_agree_with_brute_force() {
    let mut verdicts = Vec::new();
    for seed in 0..setting("SCARVE_CASES", 120) {
        // What an existing reservation needs after a loss is beyond the brute force.
        let case = Case { held: Vec::new(), ..required(seed, 3) };
        let result = whatif(
            &case.state(),
            &format!("{}headroom: 1\nresilience: {{nodes: all}}\n", case.requests()),
        );
        if result["scenarios"][0]["status"] != "placed" {
            continue;
        }
        let headroom = &result["scenarios"][0]["headroom"];
        if number(&headroom["copies"]) == 1 || headroom["exact"] == true {
            assert_eq!(fits(&case, &case.asks, 2), headroom["copies"] == 1, "seed {seed}");
        }
        for node in 0..case.nodes {
            let status =
                loss(&result, &format!("n{}", node + 1))["status"].as_str().unwrap().to_owned();
            let after = Case { drained: [&case.drained[..], &[node]].concat(), ..case.clone() };
            assert_eq!(
                status == "infeasible",
                optimum(&after).is_none(),
                "seed {seed}, node {node}"
            );
            verdicts.push(status);
        }
    }
    let verdicts = verdicts.into_iter().counts();
    println!("{verdicts:?}");
    assert!(verdicts["placed"] > 0);
    assert!(verdicts["infeasible"] > 0);
}
