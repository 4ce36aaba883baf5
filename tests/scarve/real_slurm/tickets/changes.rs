//! `--replace`, `--prune` and `audit` for entries that have several reservations.

use super::*;
use crate::real_slurm::lab::newest_release;

fn newest_or_chosen() -> &'static str {
    releases_with_gpus().next().unwrap_or(newest_release())
}

/// Each file follows the one before it, and names the reservations that it leads to.
fn follow(lab: &Lab, steps: &[(&str, &[&str])]) {
    for (file, expected) in steps {
        let audited =
            || on_state(&lab.snapshot(), &["audit", "--format", "json"], Some(file)).json();
        let has_drift =
            |audit: Value| items(&audit["findings"]).iter().any(|one| one["rule"] == "drift");
        assert!(has_drift(audited()), "{file}");
        let plan = plan_json_with(lab, file);
        assert_eq!(plan["status"], "placed", "{file}\n{plan:#}");
        let script = crate::support::plan(
            &lab.snapshot(),
            file,
            &["--replace", "--prune", "--format", "script"],
        );
        let run = lab.shell(&script.stdout);
        assert_eq!(run.status, 0, "{file}\n{}\n{run:?}", plan["commands"]);
        assert_eq!(plan_json_with(lab, file)["commands"], json!([]), "{file}");
        assert!(!has_drift(audited()), "{file}");
        let names = lab.reservation_names().into_iter().sorted().collect_vec();
        assert!(expected.contains(&"*") || names == *expected, "{file}: {names:?}");
    }
}

fn plan_json_with(lab: &Lab, file: &str) -> Value {
    crate::support::plan(&lab.snapshot(), file, &["--replace", "--prune", "--format", "json"])
        .json()
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_total_is_resized_under_its_running_job() {
    let lab = boot(newest_or_chosen());
    lab.run_job("bob", "-p gpu -w g1 --gres=gpu:5 -c 8 -t 1-0");
    lab.run_job("bob", "-p gpu -w g2 --gres=gpu:3 -c 8 -t 1-0");
    let total =
        |keys: &str| format!("reservations:\n  t: {{users: alice, nodes: 'g[1-3]', {keys}}}\n");
    follow(&lab, &[(&total("total_gpus: 6, cores_per_gpu: 2"), &["t"])]);
    let job = lab.run_job("alice", "--reservation=t -p gpu --gpus=1 -t 60");
    follow(
        &lab,
        &[
            (&total("total_gpus: 15, cores_per_gpu: 2"), &["*"]),
            (
                &total("total_gpus: 15, cores_per_gpu: 2, accounts: [physics, ml], comment: more"),
                &["*"],
            ),
            (&total("total_gpus: 13, cores_per_gpu: 3, memory_per_gpu: 4G"), &["*"]),
            (&total("gpus: 2, cores: 4, node_count: 1"), &["t"]),
        ],
    );
    assert!(lab.started(field(&job, "JobId").unwrap()).is_some());
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn dates_waves_and_licences_follow_their_file() {
    let lab = boot(newest_or_chosen());
    let class = |keys: &str| {
        format!(
            "reservations:\n  c: {{users: alice, nodes: v1, start: '2090-01-03 10:00', {keys}}}\n"
        )
    };
    let waves = |keys: &str| {
        format!("maintenance:\n  m: {{not_before: 2090-01-03, duration: 2h, {keys}}}\n")
    };
    let licences = |count: usize| {
        format!("reservations:\n  l: {{users: alice, licenses: {{matlab: {count}}}}}\n")
    };
    follow(
        &lab,
        &[
            (&class("gpus: 4, cores: 8, duration: 2h, recur: weekly"), &["c"]),
            (
                &class("gpus: 4, cores: 8, duration: 2h, days: [tue, thu], until: 2090-01-05"),
                &["c-2090-01-03", "c-2090-01-05"],
            ),
            (
                &class(
                    "gpus: 2, cores: 8, duration: 3h, days: [tue, thu], until: 2090-01-10, skip: \
                     2090-01-05",
                ),
                &["c-2090-01-03", "c-2090-01-10"],
            ),
            (&class("shards: 12, cores: 12, duration: 3h"), &["c", "c-gpu1", "c-gpu2"]),
            (&class("shards: 6, cores: 6, duration: 3h"), &["c", "c-gpu1"]),
            (&waves("nodes: 'c[1-4]', at_most: 2"), &["m-wave1", "m-wave2"]),
            (&waves("nodes: 'c[1-3]', at_most: 1"), &["m-wave1", "m-wave2", "m-wave3"]),
            (&waves("nodes: ALL"), &["m"]),
            (&licences(6), &["l"]),
            (&licences(9), &["l"]),
        ],
    );
}
