//! Each source, as a real controller prints it, against that controller's snapshot.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{gpu_sockets, node, said, shown};
use crate::real_slurm::lab::{Lab, releases, reserves_gpus};
use crate::support::{Run, expand, items, numbers, pick, plan_json, scarve, strings};
use crate::transcript::requests;

const SLURM_CONF: &str = "SelectTypeParameters=CR_Core_Memory
GresTypes=gpu,shard
AccountingStorageTRES=gres/gpu,gres/gpu:h200
NodeName=DEFAULT RealMemory=64000
NodeName=g[9-10] Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:h200:4,shard:16 Feature=a,b
NodeName=c02 CPUs=12 ThreadsPerCore=2
NodeName=c1 Boards=2 SocketsPerBoard=2 CoresPerSocket=3 CoreSpecCount=5 MemSpecLimit=100
NodeName=c010 CPUs=6 Sockets=2 CoresPerSocket=3 ThreadsPerCore=2
NodeSet=gpus Feature=a
PartitionName=main Nodes=ALL Default=YES DefMemPerCPU=20
PartitionName=gpu Nodes=gpus
";
const GRES_CONF: &str = "NodeName=g[9-10] Name=gpu Type=h200 File=/dev/nvidia0 Cores=0-7
NodeName=g[9-10] Name=gpu Type=h200 File=/dev/nvidia1 Cores=0-7
NodeName=g[9-10] Name=gpu Type=h200 File=/dev/nvidia2 Cores=0-7
NodeName=g[9-10] Name=gpu Type=h200 File=/dev/nvidia3 Cores=8-15
NodeName=g[9-10] Name=shard Count=16
";

fn of_each_node(state: &Value, keys: &[&str]) -> Value {
    items(&state["nodes"])
        .iter()
        .map(|node| keys.iter().map(|key| node[key].clone()).collect::<Value>())
        .collect()
}

fn every_source_agrees(release: &'static str, parsers: &[&str]) {
    let lab = Lab::up(release, SLURM_CONF, GRES_CONF);
    lab.run_job("alice", "-w g9 --gres=shard:2 -t 60 -J 'a b=c'");
    lab.run_job("bob", "-w g9,c02 -N2 -n6 -t 90");
    lab.run_job("carol", "-w g10 --gres=gpu:1 -n3 --mem=3G -t 30");
    lab.must(
        "scontrol create reservation reservationname=r users=bob nodes=c010 start=now+1day \
         duration=60 flags=daily",
    );
    let snapshot = lab.snapshot();
    let hardware = ["name", "cpus", "threads_per_core", "memory_mb", "features"];
    let clean = shown(&snapshot);
    assert_eq!(
        (&clean["assumptions"], &node(&clean, "g9")["gpus"][0]["use"]),
        (&json!([]), &json!("job"))
    );

    let conf = shown(&lab.must("cat /etc/slurm/slurm.conf /etc/slurm/gres.conf"));
    let configured =
        [&hardware[..], &["partitions", "specialised_core_ids", "usable_memory_mb"]].concat();
    assert_eq!(of_each_node(&conf, &configured), of_each_node(&clean, &configured));
    let detected = shown(
        &lab.must("scontrol -a -d show nodes; echo '$ slurmd -G -N g9'; slurmd -G -N g9 2>&1"),
    );
    assert_eq!(gpu_sockets(node(&detected, "g9")), gpu_sockets(node(&clean, "g9")));

    let queries = |options: &str| {
        format!(
            "for what in nodes partitions reservations jobs; do scontrol -a -d {options} show \
             $what; done; cat /etc/slurm/gres.conf"
        )
    };
    let one_line = queries("-o");
    let mut full = vec![
        format!("export SLURM_TIME_FORMAT='%F %T'; {one_line}"),
        format!("({one_line}) | fold -w 77"),
        one_line,
    ];
    full.extend(parsers.iter().map(|parser| queries(&format!("--json={parser}"))));
    for script in full {
        assert_eq!(shown(&lab.must(&script))["nodes"], clean["nodes"], "{script}");
    }
    for table in [
        "sinfo -N -o %all; squeue -o %all",
        "sinfo -e -o '%20N %c %z %m %60G %f %T'; squeue -l",
        "sinfo -N -O \
         'NodeList:|,Partition:|,StateComplete:|,CPUsState:|,SocketCoreThread:|,Memory:|,Gres:|,\
         GresUsed:|,Features:'
         squeue -O \
         'JobID:|,UserName:|,Partition:|,State:|,EndTime:|,NumCPUs:|,tres-alloc:|,NodeList:'",
        "sinfo -Nl; sinfo -N -O nodelist,gres:60; squeue",
        "sinfo -N --json; squeue",
    ] {
        let state = shown(&lab.must(table));
        assert_eq!(
            (of_each_node(&state, &hardware), &state["totals"]),
            (of_each_node(&clean, &hardware), &clean["totals"]),
            "{table}"
        );
        assert!(said(&state, "job-ids").starts_with("c02,g[9-10]: "), "{table}");
    }

    let file = requests(&[(
        "a",
        if reserves_gpus(release) { "gpus: 2, cores: 2, nodes: g9" } else { "cores: 2, nodes: g9" },
    )])
    .replace("users: u", "users: llmgw");
    let hidden =
        Run::of(scarve().args(["snapshot", "--anonymize"]).env("PATH", lab.path()), "").stdout;
    assert!(hidden.contains("UserId=user"));
    assert!(!["alice", "bob", "carol", "physics", "b=c"].iter().any(|name| hidden.contains(name)));
    let plan = plan_json(&snapshot, &file);
    assert_eq!(plan_json(&hidden, &file)["commands"], plan["commands"]);
    lab.must(&strings(&plan["commands"]).join("\n"));
    if release == "26.05" {
        let owner = lab.run_job("llmgw", "--reservation=a --gres=gpu:h200:2 -t 5");
        let held = owner.split("(IDX:").nth(1).and_then(|rest| rest.split(')').next()).unwrap();
        assert_eq!(expand(held), numbers(&plan["placements"][0]["gpu_ids"]));
    }
}

/// The versions of `--json` that a release offers.
fn data_parsers(release: &str) -> &'static [&'static str] {
    match release {
        "22.05" => &[],
        "24.11" => &["v0.0.40", "v0.0.41", "v0.0.42"],
        "26.05" => &["v0.0.42", "v0.0.43", "v0.0.44", "v0.0.45"],
        // Only Debian's packages are known to come with slurmrestd and its parsers.
        _ => &[],
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn every_source_agrees_on_each_release() {
    for release in releases() {
        every_source_agrees(release, data_parsers(release));
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn hostlists_agree_with_scontrol() {
    let lab = Lab::up("26.05", "NodeName=n1\nPartitionName=p Nodes=n1\n", "");
    let mut rng = fastrand::Rng::with_seed(1);
    let ranges =
        ["[1-3]", "[08-11]", "[9-10,15]", "[007]", "[0-1,098-101]", "[3,5]", "[01-3]", "7"];
    for _ in 0..200 {
        let mut pattern = |first: &str| {
            (0..rng.usize(1..4)).fold(first.to_owned(), |name, _| {
                name + pick(&mut rng, &["n", "-x", "r.c"]) + pick(&mut rng, &ranges)
            })
        };
        let list = [pattern("a"), pattern("b")].join(",");
        let hostnames = |list: &str| {
            lab.must(&format!("scontrol show hostnames '{list}'"))
                .lines()
                .sorted()
                .map(str::to_owned)
                .collect_vec()
        };
        let state = shown(&format!("NodeName={list}"));
        let names = items(&state["nodes"])
            .iter()
            .map(|node| node["name"].as_str().unwrap())
            .sorted()
            .collect_vec();
        assert_eq!(names, hostnames(&list), "{list}");
        // A message folds the names again, unless that is long.
        let folded = said(&state, "node-states").split(':').next().unwrap().to_owned();
        assert!(folded.contains("...") || hostnames(&folded) == names, "{folded}");
    }
}
