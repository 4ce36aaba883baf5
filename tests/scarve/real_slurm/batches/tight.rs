//! A batch that fills a busy cluster of 56 nodes, where many picks have to be steered in one
//! creation order.

use fastrand::Rng;
use itertools::Itertools;

use super::apply;
use crate::real_slurm::lab::{Lab, releases_with_gpus};
use crate::support::{items, pick, plan, setting, strings};
use crate::transcript::requests;

const SLURM_CONF: &str = r"SelectTypeParameters=CR_Core_Memory
AccountingStorageTRES=gres/gpu,gres/gpu:h200
NodeName=dual[01-40] Sockets=2 CoresPerSocket=32 ThreadsPerCore=1 RealMemory=512000 Gres=gpu:h200:8
NodeName=quad[01-16] Sockets=4 CoresPerSocket=16 ThreadsPerCore=1 RealMemory=512000 Gres=gpu:h200:8
PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=6000
";

/// Keys, and the nodes of each at the largest scale that is tried.
const MIX: [(&str, usize); 7] = [
    ("gpus: 4, cores: 24, memory: 150G, affinity: local", 16),
    ("gpus: 3, cores: 18, memory: 100G, affinity: local", 16),
    ("gpus: 2, cores: 16, memory: 80G, affinity: local", 24),
    ("gpus: 2, cores: 8, affinity: one-socket", 16),
    ("gpus: 1, cores: 8, memory: 40G, affinity: local", 40),
    ("gpus: 1, cores: 4", 48),
    ("cores: 3", 56),
];

fn busy_lab(release: &'static str) -> Lab {
    let gres = [("dual[01-40]", 4), ("quad[01-16]", 2)].into_iter().cartesian_product(0..8).map(
        |((nodes, each), gpu)| {
            let first = gpu / each * each * 8;
            format!(
                "NodeName={nodes} Name=gpu Type=h200 File=/dev/nvidia{gpu} Cores={first}-{}\n",
                first + each * 8 - 1
            )
        },
    );
    let lab = Lab::up(release, SLURM_CONF, &gres.collect::<String>());
    let mut rng = Rng::with_seed(setting("SCARVE_SEED", 0));
    let nodes = (1..=40)
        .map(|number| format!("dual{number:02}"))
        .chain((1..=16).map(|number| format!("quad{number:02}")));
    let mut jobs = nodes.flat_map(|node| [node.clone(), node]).map(|node| {
        let gpus = pick(&mut rng, &[1, 1, 2, 3]);
        let options = format!(
            "-w {node} --gres=gpu:h200:{gpus} -n 1 -c {} --mem={}G",
            gpus * rng.usize(2..=8),
            gpus * 30
        );
        format!("sbatch --uid=alice -t 2-0 -o /dev/null {options} --wrap 'sleep 9999'")
    });
    lab.must(&jobs.join("\n"));
    // Whatever still waits then would take part of the cluster between plan and script.
    lab.must(
        "for _ in $(seq 40); do squeue -h -t pending | grep -q . || break; sleep 0.5; done; \
         scancel -t pending",
    );
    lab
}

fn batch(percent: usize) -> String {
    let each = MIX.iter().zip(1..).map(|((keys, nodes), number)| {
        (format!("r{number}"), format!("{keys}, node_count: {}", (nodes * percent).div_ceil(100)))
    });
    let each = each.collect_vec();
    requests(&each.iter().map(|(name, keys)| (name.as_str(), keys.as_str())).collect_vec())
        .replace("users: u", "users: carol")
}

fn apply_largest_batch(release: &'static str) {
    let lab = busy_lab(release);
    let state = lab.snapshot();
    let scales = (50..=150).collect_vec();
    let fitting = scales
        .partition_point(|&percent| plan(&state, &batch(percent), &["--no-repairs"]).status == 0);
    assert!((1..scales.len()).contains(&fitting), "the mix does not suit the cluster");
    let planned = apply(&lab, &state, &batch(scales[fitting - 1]), &[]).unwrap();
    let placements = items(&planned["placements"]);
    let nodes = placements.iter().map(|placement| placement["node"].as_str()).unique().count();
    let commands = strings(&planned["commands"]);
    let placeholders = commands
        .iter()
        .filter(|line| line.contains("create reservation ReservationName=scarve-hold"))
        .count();
    println!(
        "Slurm {release}: {} placements on {nodes} nodes with {placeholders} placeholders",
        placements.len()
    );
    assert!(nodes >= 50);
    assert!(placeholders > 0);
    assert!(placements.iter().all(|placement| placement["ids"] == "exact"));
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn the_largest_batch_that_plans_reads_back_as_planned() {
    releases_with_gpus().for_each(apply_largest_batch);
}
