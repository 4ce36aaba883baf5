//! The objective `lost-capacity`.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::Value;

use super::{Job, figure, job, table, with_history};
use crate::support::{items, pick, plan, setting};
use crate::transcript::{HOUR, requests};

fn planned(state: &str, jobs: &[Job], file: &str, options: &str) -> Value {
    with_history(&format!("plan file --format json{options}"), state, &table(jobs), file).json()
}

/// Each node is its GPUs, cores and gigabytes.
fn cluster(nodes: &[[u32; 3]]) -> String {
    let line = |(number, [gpus, cores, memory]): (usize, &[u32; 3])| {
        format!(
            "  n{number}: {{sockets: 1, cores_per_socket: {cores}, memory: {memory}G, gpus: 'h200:{gpus}'}}\n"
        )
    };
    format!("slurm: 26.05.5\nnodes:\n{}", nodes.iter().enumerate().map(line).join(""))
}

#[test]
fn a_carve_out_goes_where_the_sites_jobs_lose_least() {
    let state = cluster(&[[8, 64, 500], [9, 64, 500]]);
    let file = requests(&[("gw", "gpus: 1, cores: 4")]);
    // One job of eight GPUs outweighs two of one GPU by its GPU-hours.
    let jobs = [job(0, HOUR, 8), job(0, HOUR, 1), job(0, HOUR, 1)];
    let result = planned(&state, &jobs, &file, "");
    assert_eq!(result["placements"][0]["node"], "n1");
    assert_eq!(result["objective"]["lost_capacity"], 0.2);
    assert_eq!(result["optimal"], true);

    let blind = planned(&state, &jobs, &format!("{file}objective: nodes\n"), "");
    assert_eq!(blind["placements"][0]["node"], "n0");
    assert_eq!(blind["objective"]["lost_capacity"], 6.6);
}

#[test]
fn the_objective_needs_a_history() {
    let file = requests(&[("gw", "cores: 4")]) + "objective: lost-capacity\n";
    let refusal = plan(&cluster(&[[8, 64, 500]]), &file, &[]);
    assert_eq!(refusal.status, 2);
    assert!(refusal.stderr.contains("--history"), "{refusal:?}");
}

#[test]
fn both_solvers_agree_with_trying_every_assignment() {
    let mut distinct = Vec::new();
    // In the last, HiGHS ends with a gap that is only rounding.
    for seed in (0..setting("SCARVE_CASES", 25)).chain([248]) {
        let rng = &mut Rng::with_seed(seed);
        let nodes =
            [(); 3].map(|()| [pick(rng, &[4, 8]), pick(rng, &[24, 48]), pick(rng, &[200, 400])]);
        let mut size = |most: u32| [rng.u32(1..=most), rng.u32(4..=12), 20 * rng.u32(1..=4)];
        let asked = [(); 3].map(|()| size(3));
        // Four sizes with the same GPU-hours, so that no share is rounded.
        let sizes = [(); 4].map(|()| size(6));
        let jobs = sizes.map(|[gpus, cpus, gigabytes]| Job {
            cpus,
            gigabytes,
            ..job(0, 60 * HOUR / i64::from(gpus), gpus)
        });
        let usable = |room: [u32; 3]| {
            let copies = |size: [u32; 3]| (0..3).map(|part| room[part] / size[part]).min().unwrap();
            sizes.iter().map(|&size| f64::from(size[0] * copies(size)) / 4.0).sum::<f64>()
        };
        let loss = |homes: Vec<usize>| {
            let mut left: [[u32; 3]; 3] = nodes;
            for ((request, home), part) in
                homes.into_iter().enumerate().cartesian_product(0..3_usize)
            {
                left[home][part] = u32::checked_sub(left[home][part], asked[request][part])?;
            }
            Some((0..3).map(|node| usable(nodes[node]) - usable(left[node])).sum::<f64>())
        };
        let all = [0..3, 0..3, 0..3].into_iter().multi_cartesian_product();
        let least = all.filter_map(loss).fold(f64::INFINITY, f64::min);

        let keys = asked.map(|[gpus, cores, memory]| {
            format!("gpus: {gpus}, cores: {cores}, memory: {memory}G")
        });
        let file = requests(
            &["a", "b", "c"].into_iter().zip(keys.iter().map(String::as_str)).collect_vec(),
        );
        for options in ["", " --solver compact"] {
            let result = planned(&cluster(&nodes), &jobs, &file, options);
            let home = |one: &Value| one["node"].as_str().unwrap()[1..].parse().unwrap();
            let homes = items(&result["placements"]).iter().map(home).collect();
            assert_eq!(loss(homes), Some(least), "seed {seed}{options}");
            assert_eq!(
                figure(&result["objective"]["lost_capacity"]),
                least,
                "seed {seed}{options}"
            );
            assert_eq!(result["optimal"], true, "seed {seed}{options}: {result:#}");
        }
        distinct.push(least.to_bits());
    }
    assert!(!distinct.iter().all_equal());
}

#[test]
fn many_requests_get_the_fewest_nodes_among_plans_that_lose_the_same() {
    // Jobs of one GPU lose the same wherever the requests go, and their 48 GPUs fill six nodes.
    let sizes = [4, 3, 3, 2, 2, 2].repeat(3);
    let entries = sizes.iter().enumerate();
    let entries = entries.map(|(at, gpus)| (format!("r{at}"), format!("gpus: {gpus}, cores: 4")));
    let entries = entries.collect_vec();
    let file = requests(&entries.iter().map(|(name, keys)| (&**name, &**keys)).collect_vec());
    let result = planned(&cluster(&[[8, 64, 500]; 9]), &[job(0, HOUR, 1)], &file, "");
    assert_eq!(result["objective"]["lost_capacity"], 48.0);
    assert_eq!(result["objective"]["nodes"], 6);
    assert_eq!(result["optimal"], true);
}
