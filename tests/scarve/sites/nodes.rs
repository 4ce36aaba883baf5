//! Topologies, and nodes of other kinds than two sockets that are up.

use super::{Site, commands, gpus_held, nodes};
use crate::support::{numbers, plan_json, strings};
use crate::transcript::{HOUR, Transcript, requests};

#[test]
fn a_request_stays_within_what_one_job_spans() {
    let yaml = r"- topology: racks
  cluster_default: true
  block:
    block_sizes: [2, 4]
    blocks:
      - {block: a, nodes: 'g[1-2]'}
      - {block: b, nodes: 'g[3-4]'}";
    for (plugin, file, text) in [
        ("tree", "topology.conf", "SwitchName=a Nodes=g[1-2]\nSwitchName=b Nodes=g[3-4]"),
        (
            "block",
            "topology.conf",
            "BlockName=a Nodes=g[1-2]\nBlockName=b Nodes=g[3-4]\nBlockSizes=2,4",
        ),
        ("flat", "topology.yaml", yaml),
    ] {
        let site = Site::tidy()
            .with(&format!("TopologyPlugin=topology/{plugin}"))
            .and(&format!("cat {file}"), text);
        assert_eq!(
            nodes(&site.placed("gpus: 1, cores: 4, node_count: 2, exclude: g1")),
            "g3,g4",
            "{plugin}"
        );
        assert_eq!(
            site.causes("gpus: 1, cores: 4, nodes: 'g[2-3]'"),
            ["topology-span"],
            "{plugin}"
        );
    }
}

#[test]
fn a_request_stays_within_one_partition() {
    let site =
        Site::tidy().with("PartitionName=gpu Nodes=g[1-2]\nPartitionName=other Nodes=g[3-4]");
    assert_eq!(nodes(&site.placed("cores: 4, node_count: 2, exclude: g2")), "g3,g4");
}

#[test]
fn a_node_without_a_layout_has_a_socket_for_each_cpu() {
    let site = Site::tidy().with("NodeName=g[1-4] CPUs=16 RealMemory=64000 Gres=gpu:a100:4");
    let plan = site.devices("Name=gpu Type=a100 File=/dev/nvidia[0-3]").placed("gpus: 1, cores: 4");
    assert_eq!(numbers(&plan["placements"][0]["core_ids"]).len(), 4);
    assert_eq!(gpus_held(&plan), "yes");
}

#[test]
fn under_cr_socket_a_request_gets_whole_sockets() {
    let plan =
        Site::tidy().with("SelectTypeParameters=CR_Socket_Memory").placed("gpus: 1, cores: 4");
    assert_eq!(numbers(&plan["placements"][0]["core_ids"]).len(), 8);
}

#[test]
fn a_cloud_node_is_powered_up_first_only_if_its_devices_are_not_known() {
    let site = Site::tidy().with(
        "NodeName=g[1-4] Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4 State=CLOUD",
    );
    assert_eq!(gpus_held(&site.placed("gpus: 1, cores: 4")), "yes");
    let blind = site.devices("AutoDetect=nvml");
    assert!(commands(&blind.placed("cores: 4")).contains("CoreCnt=4"));
    assert_eq!(blind.causes("gpus: 1, cores: 4"), ["layout-unknown"]);
    assert!(
        strings(&blind.plan("gpus: 1, cores: 4")["setup"]["commands"])[0]
            .ends_with("State=POWER_UP")
    );
}

#[test]
fn among_too_many_choices_of_blocks_the_roomiest_are_tried() {
    let blocks = (0..20)
        .map(|block| format!("BlockName=b{block} Nodes=n[{}-{}]\n", 2 * block + 1, 2 * block + 2));
    let topology = format!("$ cat topology.conf\n{}BlockSizes=2\n", blocks.collect::<String>());
    let plan = |busy: usize| {
        let state = (0..busy).fold(Transcript::with_nodes(40), |state, block| {
            state.job(&format!("n{}", 2 * block + 1), "0", "", 1, HOUR)
        });
        let state =
            state.text().replace("SelectType =", "TopologyPlugin = topology/block\nSelectType =")
                + &topology;
        plan_json(&state, &requests(&[("r", "whole_node: true, node_count: 6")]))
    };
    assert_eq!(nodes(&plan(17)), "n35,n36,n37,n38,n39,n40");
    let short = plan(18);
    assert_eq!(short["status"].as_str(), Some("unknown"));
    assert_eq!(short["causes"][0]["rule"].as_str(), Some("topology-span"));
}
