//! slurm.conf, gres.conf, topology.conf, `slurmd -G` and cluster descriptions.

use serde_json::{Value, json};

use super::{gpu_sockets, node, run_on, said, sample, show_files, shown, topics};
use crate::support::{plan_json, read};
use crate::transcript::{Transcript, requests};

pub const QUIRKS: &str = r#"clustername=Quirks  # größer
SELECTTYPE=select/cons_tres
AccountingStorageTres=gres/gpu,gres/gpu:a-1
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=1000
NodeName=n10,n9 Feature=cpu:old
nodename=default threadspercore=2 \
    RealMemory=2000
NodeName=r[1-2]n[1-1]   CPUs=8   Gres=gpu:a-1:2,mps:200,shard:8   Features="ib,cpu:new" weight=5
NodeName=boards Boards=2 SocketsPerBoard=2 CoreSpecCount=3 MemSpecLimit=500
NodeName=mig Gres=gpu:1g.10gb:7,gpu:3g.40gb:2 State=CLOUD
FrontendName=localhost
DownNodes=n10 State=DRAIN Reason="fan broken"
NodeSet=fast Feature=ib
NodeSet=rest Nodes=n[9-10]
PartitionName=DEFAULT MaxTime=infinite TRESBillingWeights="GRES/gpu=1.0"
PartitionName=all Nodes=ALL Default=yes Shared=no
PartitionName=some Nodes=fast,\
    rest DefCpuPerGPU=2 Default=YES DefaultTime=10
"#;

/// What `slurmd -G` prints for GPUs whose cores begin at these.
pub fn slurmd(host: &str, first_cores: [usize; 4]) -> String {
    let line = |(index, first): (usize, usize)| {
        let last = first + 7;
        format!(
            "slurmd: Gres Name=gpu Type=h200 Count=1 Index={index} ID=7696487 \
             File=/dev/nvidia{index} Cores={first}-{last} CoreCnt=32 Links=(null) Flags=HAS_FILE\n"
        )
    };
    format!(
        "[root@{host} ~]# slurmd -G\n{}",
        first_cores.into_iter().enumerate().map(line).collect::<String>()
    )
}

#[test]
fn slurm_conf_is_read_as_slurm_reads_it() {
    let state = shown(QUIRKS);
    assert_eq!(
        (&state["cluster"], &state["totals"]),
        (&json!("quirks"), &json!({"nodes": 6, "cpus": 80, "gpus": 13}))
    );
    let names: Value =
        state["nodes"].as_array().unwrap().iter().map(|node| node["name"].clone()).collect();
    assert_eq!(names, json!(["boards", "mig", "n9", "n10", "r1n1", "r2n1"]));
    let field = |name: &str, key: &str| node(&state, name)[key].clone();
    assert_eq!(
        [field("n9", "memory_mb"), field("r1n1", "memory_mb"), field("boards", "usable_memory_mb")],
        [1000, 2000, 1500]
    );
    assert_eq!([field("n9", "available"), field("n10", "available")], [true, false]);
    assert_eq!(
        [field("r2n1", "partitions"), field("mig", "partitions")],
        [json!(["all", "some"]), json!(["all"])]
    );
    assert_eq!(field("boards", "specialised_core_ids"), json!([7, 11, 15]));
    assert_eq!(
        [&field("mig", "gpus")[6]["type"], &field("mig", "gpus")[7]["type"]],
        ["1g.10gb", "3g.40gb"]
    );
}

#[test]
fn the_conf_files_give_the_hardware_that_the_controller_reports() {
    let configured = shown(&(sample("conf/slurm.conf") + &sample("conf/gres.conf")));
    let reported = shown(&sample("26.05.txt"));
    for name in ["acc01", "acc02", "cn01", "cn02"] {
        let [one, other] = [&configured, &reported].map(|state| node(state, name));
        for key in [
            "cpus",
            "usable_memory_mb",
            "specialised_core_ids",
            "restricted_core_ids",
            "partitions",
            "affinity",
        ] {
            assert_eq!(one[key], other[key], "{name} {key}");
        }
        assert_eq!(gpu_sockets(one), gpu_sockets(other));
    }
}

#[test]
fn a_cluster_that_is_only_configured_is_planned_as_idle_and_says_so() {
    for state in [sample("conf/slurm.conf") + &sample("conf/gres.conf"), sample("cluster.yaml")] {
        let plan = plan_json(&state, &requests(&[("a", "gpus: 'h200:2', cores: 4")]));
        assert_eq!(
            (&plan["status"], &plan["placements"][0]["enforced"]["gpus"]),
            (&json!("placed"), &json!("yes"))
        );
        assert!(
            said(&plan, "jobs")
                .contains("assumed to be idle; add the output of `scontrol -a -d show jobs`")
        );
    }
}

#[test]
fn includes_are_read_in_place_and_once() {
    let state = show_files(&[
        (
            "slurm.conf",
            "ClusterName=c\nNodeName=DEFAULT CPUs=2\ninclude a.%c.conf\nINCLUDE \
             /etc/absent/slurm/parts/b.conf\n",
        ),
        ("a.c.conf", "NodeName=a[1-2] Gres=gpu:2\n"),
        ("parts/b.conf", "Include parts/empty.conf\nNodeName=b\n"),
        ("parts/empty.conf", "# nothing yet\n"),
        ("gres.conf", "Include parts/gres.conf\n"),
        ("parts/gres.conf", "NodeName=a[1-2] Name=gpu File=/dev/nvidia[0,2] Cores=1\n"),
    ]);
    assert_eq!(
        (&state["totals"], gpu_sockets(node(&state, "a2"))),
        (&json!({"nodes": 3, "cpus": 6, "gpus": 4}), json!([[1], [1]]))
    );
}

#[test]
fn topology_conf_says_which_nodes_are_under_no_switch() {
    let conf = "TopologyPlugin=topology/tree\nNodeName=n[1-2] CPUs=2 \
                RealMemory=9\nPartitionName=p Nodes=ALL\nswitchname=s Nodes=n1\n";
    let status =
        |name: &str| plan_json(conf, &requests(&[("a", &format!("cores: 1, nodes: {name}"))]));
    assert_eq!(
        [&status("n1")["status"], &status("n2")["causes"][0]["rule"]],
        ["placed", "node-outside-topology"]
    );
}

#[test]
fn slurmd_gives_the_sockets_of_detected_gpus() {
    let conf = sample("conf/slurm.conf") + "AutoDetect=nvml\n";
    assert_eq!(node(&shown(&conf), "acc01")["affinity"], "assumed");
    let state = shown(&(conf + &slurmd("acc01", [8, 0, 0, 0])));
    let [own, alike] = ["acc01", "acc02"].map(|name| node(&state, name));
    assert_eq!([&own["affinity"], &alike["affinity"]], ["known", "assumed"]);
    assert_eq!(
        [gpu_sockets(own), gpu_sockets(alike)],
        [(); 2].map(|()| json!([[1], [0], [0], [0]]))
    );
}

#[test]
fn affinity_in_thread_ids_or_across_sockets_is_reported() {
    let conf = |[first, second]: [&str; 2]| {
        shown(&format!(
            "NodeName=n Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 Gres=gpu:3\nName=gpu \
             File=/dev/a CPUs={first}\nName=gpu File=/dev/b[0-1] Cores={second}"
        ))
    };
    for threads in [["0-3,8-11", "4-7,12-15"], ["0-7", "8-15"]] {
        let state = conf(threads);
        assert!(said(&state, "gres-affinity").contains("thread ids"));
        assert_eq!(
            (gpu_sockets(node(&state, "n")), &node(&state, "n")["affinity"]),
            (json!([[0], [1], [1]]), &json!("assumed"))
        );
    }
    assert!(
        said(&conf(["0-3", "2-5"]), "gres-affinity")
            .contains("across a socket boundary (standard input:3)")
    );
    assert!(said(&conf(["0-3", "0-7"]), "gres-affinity").contains("across every socket"));
    assert!(!topics(&conf(["0-3", "4-7"])).contains(&"gres-affinity".into()));
}

#[test]
fn the_controller_is_believed_over_a_slurm_conf_that_differs() {
    let conf = "NodeName=n[1-2] Sockets=2 CoresPerSocket=16 RealMemory=512000 \
                Gres=gpu:h100:8\nNodeName=later State=FUTURE\n";
    let state = show_files(&[("a.conf", conf), ("b.txt", &Transcript::default().text())]);
    assert_eq!(
        (&node(&state, "n1")["gpus"][0]["type"], &state["totals"]["nodes"]),
        (&json!("h200"), &json!(2))
    );
    let conflicts = said(&state, "conflicting-sources");
    assert!(conflicts.contains("and gpu:h100:8 at"), "{conflicts}");
    assert!(conflicts.contains("n2: in slurm.conf but not"), "{conflicts}");
}

#[test]
fn a_description_gives_nodes_gpus_partitions_and_a_zone() {
    let state = shown(&sample("cluster.yaml"));
    assert_eq!(state["totals"], json!({"nodes": 18, "cpus": 2240, "gpus": 136}));
    let viz = node(&state, "viz2");
    assert_eq!(
        (gpu_sockets(viz), &viz["partitions"]),
        (json!([[0], [1], [1], [1]]), &json!(["viz"]))
    );
    let plan = plan_json(
        &sample("cluster.yaml"),
        &requests(&[("a", "cores: 1, start: 2090-07-01T10:00")]),
    );
    assert_eq!(plan["placements"][0]["start"], "2090-07-01T08:00:00Z");
}

#[test]
fn the_manuals_description_is_read() {
    let manual = read("docs/state.md");
    let example = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(run_on(&[("cluster.yaml", example.as_bytes())], &["show"]).status, 0);
}

#[test]
fn only_a_node_without_sockets_and_cores_is_said_to_lack_them() {
    let warns = |text: &str| said(&shown(text), "hardware").contains("gives no sockets or cores");
    assert!(warns("NodeName=vm1 CPUs=8"));
    for given in [
        "NodeName=vm1 CPUs=8 Boards=1 SocketsPerBoard=8 CoresPerSocket=1 ThreadsPerCore=1",
        "NodeName=vm1 Sockets=8",
        "NodeName=vm1 CPUs=8 CoresPerSocket=1",
        "NodeName=DEFAULT Sockets=8 CoresPerSocket=1\nNodeName=vm1 CPUs=8",
        "nodes:\n  vm1: {sockets: 8, cores_per_socket: 1, memory: 8G}",
    ] {
        assert!(!warns(given), "{given}");
    }
}
