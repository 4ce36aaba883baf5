//! Seeded small cases against an exhaustive search that shares no code with scarve.

use fastrand::Rng;

use super::*;
use crate::support::{chance, setting};
use crate::transcript::{DAY, HOUR};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

fn file(keys: &[String]) -> String {
    requests(&NAMES.into_iter().zip(keys.iter().map(String::as_str)).collect_vec())
}

/// Requires that the conflict's requests do not fit, and that they do without any one of them.
fn assert_minimal(plan: &Value, fits: impl Fn(&[usize]) -> bool, case: &str) {
    assert_eq!(plan["status"], "infeasible", "{case}");
    let named = strings(&plan["core"]["requests"]);
    let core = (0..NAMES.len()).filter(|&one| named.contains(&NAMES[one])).collect_vec();
    assert!(!fits(&core), "{named:?} fit in {case}");
    assert!(
        core.iter().copied().combinations(core.len() - 1).all(|rest| fits(&rest)),
        "{named:?} in {case}"
    );
}

#[derive(Debug)]
struct Total {
    gpus: usize,
    gigabytes: usize,
    max_nodes: usize,
    together: bool,
}

impl Total {
    /// Each way to spread it over the four nodes.
    fn spreads(&self, free: &[usize]) -> Vec<Vec<usize>> {
        let all = free.iter().map(|&free| 0..=free).multi_cartesian_product();
        let is_allowed = |spread: &Vec<usize>| {
            spread.iter().sum::<usize>() == self.gpus
                && spread.iter().filter(|&&gpus| gpus > 0).count() <= self.max_nodes
                && (!self.together || is_close(spread))
        };
        all.filter(is_allowed).collect()
    }
}

fn is_close(spread: &[usize]) -> bool {
    spread.iter().positions(|&gpus| gpus > 0).map(|node| node % 2).all_equal()
}

/// The fewest nodes, and with those the fewest totals that are under two switches.
fn best_of(totals: &[&Total], free: &[usize]) -> Option<(usize, usize)> {
    let each = totals.iter().map(|total| total.spreads(free)).multi_cartesian_product();
    let costs = each.filter_map(|spreads| {
        let gpus = |node: usize| spreads.iter().map(|spread| spread[node]).sum::<usize>();
        let memory = |node: usize| {
            spreads
                .iter()
                .zip(totals)
                .map(|(spread, total)| spread[node] * total.gigabytes)
                .sum::<usize>()
        };
        let fits = (0..4).all(|node| gpus(node) <= free[node] && memory(node) <= 500);
        let apart = spreads.iter().filter(|spread| !is_close(spread)).count();
        fits.then(|| ((0..4).filter(|&node| gpus(node) > 0).count(), apart))
    });
    costs.min()
}

#[test]
fn totals_and_closeness_agree_on_feasibility_optimum_and_conflicts() {
    let mut refused = 0;
    let cases = setting("SCARVE_CASES", 60);
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let mut state = Transcript::with_nodes(4)
            .with(|state| (state.gpus_per_socket, state.topology) = (2, TWO_SWITCHES));
        let free = (0..4).map(|_| rng.usize(1..=4)).collect_vec();
        for (node, &free) in free.iter().enumerate().filter(|(_, free)| **free < 4) {
            state =
                state.job(&format!("n{}", node + 1), "0,16", &format!("0-{}", 3 - free), 0, DAY);
        }
        let total = |_| Total {
            gpus: rng.usize(1..=6),
            gigabytes: [10, 150, 240][rng.usize(..3)],
            max_nodes: [2, 3, 4, 4][rng.usize(..4)],
            together: chance(rng, 25),
        };
        let totals = (0..1 + seed % 3).map(total).collect_vec();
        let keys = totals.iter().map(|Total { gpus, gigabytes, max_nodes, together }| {
            let together = if *together { ", together: switch" } else { "" };
            format!("total_gpus: {gpus}, cores_per_gpu: 2, memory_per_gpu: {gigabytes}G, max_nodes: {max_nodes}{together}")
        });
        let file = format!("objective: nodes\n{}", file(&keys.collect_vec()));
        let plan = plan_json(&state.text(), &file);
        let case = format!("seed {seed}, {free:?} free:\n{file}");
        let Some(best) = best_of(&totals.iter().collect_vec(), &free) else {
            let fits = |some: &[usize]| {
                best_of(&some.iter().map(|&one| &totals[one]).collect_vec(), &free).is_some()
            };
            assert_minimal(&plan, fits, &case);
            refused += 1;
            continue;
        };
        assert_eq!(plan["optimal"], true, "{case}{plan:#}");
        let is_apart = |name: &&str| {
            !shares(&plan, name).iter().map(|(node, _)| node.as_bytes()[1] % 2).all_equal()
        };
        let found = (
            plan["objective"]["nodes"].as_u64().unwrap() as usize,
            NAMES.into_iter().filter(is_apart).count(),
        );
        assert_eq!(found, best, "{case}");
    }
    assert!(refused > cases / 10 && refused < cases * 9 / 10, "{refused}");
}

/// In hours from now.
#[derive(Debug)]
struct Window {
    not_before: i64,
    length: i64,
    end_by: i64,
    nodes: usize,
}

/// The least sum of starts on two nodes that are free from these hours.
fn soonest(windows: &[&Window], free_from: [i64; 2]) -> Option<i64> {
    let choices = |window: &&Window| {
        let starts = window.not_before..=window.end_by - window.length;
        let all = starts.cartesian_product((0..2).combinations(window.nodes));
        let open = all
            .filter(|(start, nodes)| nodes.iter().all(|&node: &usize| free_from[node] <= *start));
        open.map(|(start, nodes)| (start, start + window.length, nodes)).collect_vec()
    };
    let is_valid = |chosen: &Vec<(i64, i64, Vec<usize>)>| {
        chosen.iter().array_combinations().all(|[one, other]| {
            one.1 <= other.0 || other.1 <= one.0 || one.2.iter().all(|node| !other.2.contains(node))
        })
    };
    let valid = windows.iter().map(choices).multi_cartesian_product().filter(is_valid);
    valid.map(|chosen| chosen.iter().map(|(start, ..)| start).sum()).min()
}

#[test]
fn windows_agree_on_feasibility_the_sum_of_starts_and_conflicts() {
    let mut refused = 0;
    let cases = setting("SCARVE_CASES", 60);
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let free_from = [rng.i64(1..4), rng.i64(1..3)];
        let state = Transcript::with_nodes(2).job("n1", "0", "", 0, free_from[0] * HOUR - 1).job(
            "n2",
            "0",
            "",
            0,
            free_from[1] * HOUR - 1,
        );
        let window = |_| {
            let (not_before, length) = (rng.i64(1..5), rng.i64(1..4));
            Window {
                not_before,
                length,
                end_by: not_before + length + rng.i64(0..6),
                nodes: rng.usize(1..=2),
            }
        };
        let windows = (0..2 + seed % 3).map(window).collect_vec();
        let keys = windows.iter().map(|Window { not_before, length, end_by, nodes }| {
            format!("whole_node: true, node_count: {nodes}, duration: {length}h, not_before: now+{not_before}hours, end_by: now+{end_by}hours")
        });
        let file = file(&keys.collect_vec());
        let plan = plan_json(&state.text(), &file);
        let case = format!("seed {seed}, free from {free_from:?}:\n{file}");
        let Some(least) = soonest(&windows.iter().collect_vec(), free_from) else {
            let fits = |some: &[usize]| {
                soonest(&some.iter().map(|&one| &windows[one]).collect_vec(), free_from).is_some()
            };
            assert_minimal(&plan, fits, &case);
            refused += 1;
            continue;
        };
        assert_eq!(plan["status"], "placed", "{case}");
        let starts = NAMES[..windows.len()].iter().map(|name| start(placements(&plan, name)[0]));
        assert_eq!(starts.sum::<i64>(), least * HOUR, "{case}");
    }
    assert!(refused > cases / 10 && refused < cases * 9 / 10, "{refused}");
}
