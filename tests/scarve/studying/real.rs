//! A real controller accepts every copy that is counted, and has no room for one more where the
//! bound is met.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::Value;

use super::{capacity, counts, whatif};
use crate::real_slurm::lab::{Lab, field};
use crate::real_slurm::random::Site;
use crate::support::{items, setting, strings};
use crate::transcript::requests;

fn conf(nodes: usize, extra: &str) -> (String, String) {
    let slurm_conf = format!(
        "SelectTypeParameters=CR_Core_Memory\nAccountingStorageTRES=gres/gpu,gres/gpu:h200\n\
         NodeName=n[1-{nodes}] Sockets=2 CoresPerSocket=32 ThreadsPerCore=1 RealMemory=512000 \
         Gres=gpu:h200:8 {extra}\n\
         PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=1000\n"
    );
    let line = |gpu: usize| {
        format!("Name=gpu Type=h200 File=/dev/nvidia{gpu} Cores={}\n", ["0-31", "32-63"][gpu / 4])
    };
    (slurm_conf, (0..8).map(line).collect())
}

fn boot(release: &'static str, nodes: usize, extra: &str) -> Lab {
    let (slurm_conf, gres_conf) = conf(nodes, extra);
    Lab::up(release, &slurm_conf, &gres_conf)
}

fn for_gateway(each: &[(&str, &str)]) -> String {
    requests(each).replace("users: u", "users: llmgw")
}

/// Runs the commands, then `check` with the names of what they made, and deletes those again.
fn with_commands(lab: &Lab, commands: &Value, check: impl FnOnce(&[String])) {
    let before = lab.reservation_names();
    lab.must(&strings(commands).join("\n"));
    let made =
        lab.reservation_names().into_iter().filter(|name| !before.contains(name)).collect_vec();
    check(&made);
    lab.must(&made.iter().map(|name| format!("scontrol delete ReservationName={name}")).join("\n"));
}

/// Whether the controller takes one more of a one-node shape on any node, in either spelling.
fn takes_one_more(lab: &Lab, count: &Value) -> bool {
    let create =
        *strings(&count["commands"]).iter().find(|line| line.contains("Users=llmgw")).unwrap();
    let name = field(create, "ReservationName").unwrap();
    let node = field(create, "Nodes").unwrap();
    let create = create.replace(&format!("={name} "), "=more ").replace("TRES=", "TRESPerNode=");
    (1..=3).cartesian_product(["TRESPerNode=", "TRES="]).any(|(other, key)| {
        let run = lab.shell(
            &create
                .replace(&format!("Nodes={node} "), &format!("Nodes=n{other} "))
                .replace("TRESPerNode=", key),
        );
        assert!(
            run.status == 0 || run.stderr.contains("busy") || run.stderr.contains("overlaps"),
            "{run:?}"
        );
        run.status == 0
    })
}

fn n_fit_and_no_more(
    release: &'static str,
    jobs: &[&str],
    shapes: &[(&str, &str)],
    expected: &[usize],
) {
    let lab = boot(release, 3, "");
    for job in jobs {
        lab.run_job("alice", &format!("{job} -t 1-0"));
    }
    let result = capacity(&lab.snapshot(), &for_gateway(shapes));
    for (count, &copies) in items(&result["shapes"]).iter().zip_eq(expected) {
        assert_eq!(counts(count), (copies, copies), "{count}");
        with_commands(&lab, &count["commands"], |made| {
            assert_eq!(made.len(), copies);
            assert!(!takes_one_more(&lab, count), "{count}");
        });
    }
    let copies = counts(&result["mix"]).0;
    with_commands(&lab, &result["mix"]["commands"], |made| {
        assert!(copies > 0);
        assert_eq!(made.len(), copies * shapes.len())
    });
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn gpus_and_cores_are_counted_beside_gpu_jobs() {
    let jobs = ["-w n1 --gres=gpu:h200:3 -c 20", "-w n2 --gres=gpu:h200:1 -c 30"];
    let shapes = [
        ("pair", "gpus: 'h200:2', cores: 4"),
        ("fat", "gpus: 'h200:1', cores: 16, affinity: local"),
        ("cpu", "cores: 20"),
    ];
    n_fit_and_no_more("26.05", &jobs, &shapes, &[9, 8, 6]);
}

/// This release would hand out the GPUs of running jobs (rule `old-admission`), so here jobs hold
/// only cores.
#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn gpus_are_counted_on_24_11() {
    n_fit_and_no_more(
        "24.11",
        &["-w n1 -c 8"],
        &[("pair", "gpus: 'h200:2', cores: 4"), ("cpu", "cores: 20")],
        &[12, 8],
    );
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn cores_are_counted_on_22_05() {
    n_fit_and_no_more("22.05", &["-w n1 -c 8"], &[("cpu", "cores: 20")], &[8]);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn every_count_and_carve_out_on_a_random_cluster_is_accepted() {
    let mut accepted = 0;
    for seed in 0..setting("SCARVE_CLUSTERS", 1) {
        let rng = &mut Rng::with_seed(seed);
        let site = Site::boot(rng, ["26.05", "24.11"][seed as usize % 2]);
        for number in 0..3 {
            let result = capacity(&site.snapshot(), &site.batch(rng, &format!("b{number}r")));
            for count in items(&result["shapes"]).iter().chain([&result["mix"]]) {
                let expected = counts(count).0 * count["requests"].as_array().map_or(1, Vec::len);
                with_commands(&site.lab, &count["commands"], |made| {
                    assert_eq!(made.len(), expected, "{count}")
                });
                accepted += expected;
            }
            for step in
                items(&result["largest"]).iter().flat_map(|largest| items(&largest["growth"]))
            {
                with_commands(&site.lab, &step["commands"], |made| {
                    assert_eq!(made.len(), 1, "{step}")
                });
                accepted += 1;
            }
        }
    }
    println!("{accepted} reservations were accepted");
    assert!(accepted > 0);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_purchase_and_new_settings_work_once_the_cluster_has_them() {
    let batch = for_gateway(&[
        ("a", "gpus: 'h200:4', cores: 28, node_count: 2"),
        ("b", "gpus: 'h200:4', cores: 28"),
        ("c", "cores: 40"),
    ]);
    let settings = "scenarios: {s: {settings: {CoreSpecCount: 4, RestrictedCoresPerGPU: 2}}}";
    let study = format!("{batch}{settings}\nbuy: {{scenario: s, offers: {{n: {{like: n1}}}}}}\n");
    let buy = &whatif(&boot("26.05", 1, "").snapshot(), &study)["buy"];
    assert_eq!(strings(&buy["order"][0]["names"]), ["n2", "n3"]);
    let changed = boot("26.05", 3, "CoreSpecCount=4 RestrictedCoresPerGPU=2");
    with_commands(&changed, &buy["commands"], |made| assert_eq!(made.len(), 3));
}
