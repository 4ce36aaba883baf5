//! Random edits to a request file, each applied to a real controller while jobs run inside and
//! outside.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::json;

use crate::auditing::real::cluster;
use crate::auditing::{audit, problems};
use crate::real_slurm::lab::{Lab, releases, reserves_gpus};
use crate::support::{chance, pick, plan, plan_json, setting};

/// One value for each group of keys of a request.
type Keys = [String; 6];

fn random_keys(rng: &mut Rng, lab: &Lab) -> Keys {
    let cores = pick(rng, &[4, 8, 12, 20, 28]);
    let size = match rng.u32(..6) {
        0 => "whole_node: true".to_owned(),
        gpus if gpus > 1 && reserves_gpus(lab.release) => {
            format!("cores: {cores}, gpus: {}", pick(rng, &[1, 2, 4]))
        }
        _ => format!("cores: {cores}"),
    };
    let owners = [
        "users: llmgw",
        "users: [llmgw, carol]",
        "accounts: ml",
        "users: llmgw, accounts: ml",
        "groups: llmgw",
    ];
    let times = [
        "",
        "",
        "duration: 2d",
        "duration: 30m",
        "start: 2090-01-01T08:00, duration: 2h",
        "start: 2090-01-01T09:00, duration: 1h, recur: daily",
    ];
    let others = [
        &owners[..],
        &["", "", "node_count: 2", "nodes: n2", "nodes: 'n[1-2]'", "exclude: n1"],
        &times,
        &["", "memory: 100G", "memory: 200G"],
        &["", "", "flags: magnetic", "flags: [static_alloc, no_hold_jobs_after_end]"],
    ];
    let [owners, nodes, times, memory, flags] = others.map(|choices| pick(rng, choices).to_owned());
    [size, owners, nodes, times, memory, flags]
}

fn file(requests: &[Keys; 2]) -> String {
    let entry = |(name, keys): (&str, &Keys)| {
        format!("  {name}: {{{}}}\n", keys.iter().filter(|key| !key.is_empty()).join(", "))
    };
    format!("reservations:\n{}", ["a", "b"].into_iter().zip(requests).map(entry).join(""))
}

/// Returns whether the file was placed.
fn apply(lab: &Lab, file: &str) -> bool {
    let running = || {
        lab.must("squeue -h -t running -O JobID,RestartCnt")
            .lines()
            .map(str::to_owned)
            .collect_vec()
    };
    let before = running();
    let state = lab.snapshot();
    let script = plan(&state, file, &["--replace", "--no-repairs", "--format", "script"]);
    assert!(script.status != 2, "{file}{script:?}");
    assert!(script.status <= 3, "{file}{script:?}");
    if script.status != 0 {
        return false;
    }
    let run = lab.shell(&script.stdout);
    let about = script.stdout.split("\nset -u").next().unwrap();
    let context = format!(
        "{}: {file}{about}{}{run:?}",
        lab.release,
        script.stdout.rsplit("\napply()").next().unwrap()
    );
    let after = running();
    let state = lab.snapshot();
    assert_eq!(run.status, 0, "{context}");
    assert!(before.iter().all(|job| after.contains(job)), "{context}");
    assert_eq!(plan_json(&state, file)["commands"], json!([]), "{context}");
    // These are about the jobs, which are random too, and those that were taken out still hold what
    // they had.
    let is_expected = |problem: &&String| {
        problem.contains("stranded")
            || (problem.contains("extension") && about.contains("Taken out"))
    };
    let result = audit(&state, Some(file));
    assert!(problems(&result).iter().all(|problem| is_expected(&problem)), "{context}\n{result:#}");
    true
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn random_edits_read_back_and_end_no_job() {
    let rounds = setting("SCARVE_EDITS", 8);
    let seed = setting("SCARVE_SEED", 0);
    for (lab, offset) in releases().map(cluster).zip(0..) {
        let rng = &mut Rng::with_seed(3 * seed + offset);
        let mut placed = 0;
        let mut requests = [random_keys(rng, &lab), random_keys(rng, &lab)];
        for _ in 0..rounds {
            let mut edited = requests.clone();
            for keys in &mut edited {
                let other = random_keys(rng, &lab);
                keys.iter_mut()
                    .zip(other)
                    .filter(|_| chance(rng, 25))
                    .for_each(|(own, other)| *own = other);
            }
            if apply(&lab, &file(&edited)) {
                (requests, placed) = (edited, placed + 1);
            }
            lab.cancel("-p gpu");
            for (user, place) in
                [("llmgw", "--reservation=a"), ("llmgw", "--reservation=b"), ("bob", "")]
            {
                let size = format!(
                    "-c {} --gres=gpu:{} --mem=1G -t {}",
                    pick(rng, &[2, 4, 16]),
                    rng.u32(..2),
                    pick(rng, &[20, 600])
                );
                // Slurm rejects some, such as those for a reservation that was not placed.
                lab.shell(&format!(
                    "sbatch --uid={user} --gid={user} {place} {size} --wrap 'sleep 9999'"
                ));
            }
            lab.must("sleep 2");
        }
        println!("{}: {placed} of {rounds} edited files were placed, and read back", lab.release);
        assert!(placed > 0);
    }
}
