//! The facts about a site that no command prints as they were read.

use itertools::Itertools;

use super::read_state;
use crate::cluster::time::YEAR;
use crate::cluster::{Cluster, IdSet, Network, NodeId, Release, Seconds, Topic, hostlist};
use crate::input::Source;

const NODES: &str = "NodeName=n[1-4] Sockets=2 CoresPerSocket=4 RealMemory=8000\n";
/// Each has the same three partitions, and jobs on shards and under MPS.
const SITES: [&str; 3] = [
    include_str!("../../../tests/data/sites/22.05.txt"),
    include_str!("../../../tests/data/sites/24.11.txt"),
    include_str!("../../../tests/data/sites/26.05.txt"),
];

fn read(texts: &[&str]) -> Cluster {
    let sources =
        texts.iter().enumerate().map(|(number, text)| Source::new(format!("file{number}"), text));
    read_state(&sources.collect_vec(), None).unwrap().cluster
}

fn anonymized(text: &str) -> String {
    super::anonymize(&[Source::new("state", text)], None).unwrap().0
}

fn said(cluster: &Cluster, topic: Topic) -> String {
    cluster.gaps.iter().filter(|gap| gap.topic == topic).join("\n")
}

fn line(cluster: &Cluster, partition: &str) -> String {
    cluster
        .partition(partition)
        .unwrap()
        .conf
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .join(" ")
}

fn networks(cluster: &Cluster) -> String {
    let lists = |sets: &[IdSet<NodeId>]| {
        sets.iter()
            .map(|set| hostlist::fold(set.iter().map(|node| cluster.nodes[node].name.as_str())))
            .join(" ")
    };
    let each = cluster.topologies.iter().map(|topology| {
        let network = match &topology.network {
            Network::Tree { islands, .. } => format!("tree {}", lists(islands)),
            Network::Blocks { blocks, sizes } => format!("blocks {} {sizes:?}", lists(blocks)),
            other => format!("{other:?}"),
        };
        format!("{}{}: {network}", topology.name, if topology.is_default { "*" } else { "" })
    });
    each.into_iter().join("; ")
}

#[test]
fn each_release_gives_the_same_facts() {
    for text in SITES {
        let cluster = read(&[text]);
        let [plain, odd, whole] =
            ["plain", "odd", "whole"].map(|name| cluster.partition(name).unwrap());
        assert!(plain.is_open_to_all());
        assert!(plain.preempt_mode.is_none());
        assert!(plain.over_time_limit.is_none());
        assert!(odd.is_hidden);
        assert!(odd.exclusive_user);
        assert!(odd.access.root_only);
        assert!(odd.access.denies_root);
        assert_eq!(
            (odd.preempt_mode.as_deref(), odd.grace_time),
            (Some("CANCEL"), Some(Seconds(20)))
        );
        assert_eq!(
            (whole.access.deny_qos.join(","), whole.over_time_limit),
            ("normal".into(), Some(YEAR))
        );
        assert!(
            ["Nodes=ALL Default=YES", "Nodes=n[1-4] Default=YES"]
                .contains(&line(&cluster, "plain").as_str())
        );
        assert_eq!(
            line(&cluster, "whole"),
            "Nodes=n3 DefMemPerCPU=1000 DenyAccounts=physics DenyQos=normal \
             OverSubscribe=EXCLUSIVE OverTimeLimit=UNLIMITED PreemptMode=OFF"
        );
        assert_eq!(
            (cluster.settings.has_slurmdbd, cluster.settings.over_time_limit),
            (Some(true), Some(Seconds(600)))
        );
        let nodes = cluster.nodes.iter().collect_vec();
        assert_eq!(nodes[0].gpus.iter().map(|gpu| gpu.shards).collect_vec(), [6, 6, 2, 2]);
        assert_eq!(nodes[1].gpus.iter().map(|gpu| gpu.shards).collect_vec(), [3, 3, 4, 4]);
        assert!(nodes[2].gpus.iter().all(|gpu| gpu.shards == 100));
        assert_eq!((nodes[2].wiring.has_mps, nodes[2].owner.as_deref()), (true, Some("alice")));
        assert_eq!(nodes[3].reason.as_deref(), Some("ask alice a=b"));
        assert!(
            cluster
                .jobs
                .iter()
                .all(|job| job.qos.is_some() && job.shares[0].shared_gpus.len() == 1)
        );
        assert_eq!(networks(&cluster), "default*: tree n[1-2] n[3-4]");

        let hidden = read(&[&anonymized(text)]);
        assert_eq!(
            (networks(&hidden), &hidden.settings.gres_conf),
            (networks(&cluster), &cluster.settings.gres_conf)
        );
        assert!(!anonymized(text).contains("alice"));
    }
}

#[test]
fn each_release_gives_the_same_accounting() {
    for text in SITES.into_iter().flat_map(|text| [text.to_owned(), anonymized(text)]) {
        let cluster = read(&[&text]);
        let accounting = &cluster.accounting;
        let big = cluster.accounting.find_qos("big").unwrap();
        assert_eq!(
            (big.flags.join(","), big.preempts.join(",")),
            ("denyonlimit,overpartqos".into(), "normal".into())
        );
        assert_eq!(
            (big.preempt_mode.as_deref(), big.grace_time),
            (Some("CANCEL"), Some(Seconds(90)))
        );
        assert_eq!(big.limits.per_job.values().collect_vec(), [&8, &2, &10240]);
        assert_eq!((big.limits.per_user["node"], big.limits.allows_no_job), (2, Some("MaxJobsPU")));
        let own = accounting
            .associations
            .iter()
            .flat_map(|all| all.rows())
            .find(|row| row.partition.is_some())
            .unwrap();
        assert_eq!(
            (own.default_qos.as_deref(), own.limits.max_wall),
            (Some("big"), Some(Seconds(3600)))
        );
        assert_eq!(
            accounting.lineage(&own.account).map(|row| row.limits.group.len()).collect_vec(),
            [1, 0, 0]
        );
        let job = &cluster.jobs[0];
        assert_eq!(accounting.default_accounts.get(&job.user), job.account.as_ref());
        assert_eq!(
            (accounting.directory.users.len(), said(&cluster, Topic::Accounting)),
            (5, String::new())
        );
    }
}

#[test]
fn a_partition_of_slurm_conf_keeps_what_was_written() {
    let partitions = "PartitionName=DEFAULT MaxTime=1-0 hidden=yes\nPartitionName=p Nodes=n[1-2] \
                      MaxTime=60 qos=big";
    let cluster = read(&[&format!("SelectType=select/cons_tres\n{NODES}{partitions}")]);
    assert_eq!(line(&cluster, "p"), "Hidden=yes Nodes=n[1-2] MaxTime=60 QOS=big");
    assert!(cluster.partitions[0].is_hidden);
    assert!(cluster.partitions[0].qos.is_some());
    assert_eq!(cluster.settings.has_slurmdbd, Some(false));
    assert_eq!(
        read(&["nodes:\n  n1: {sockets: 1, cores_per_socket: 4, memory: 8G}"])
            .settings
            .has_slurmdbd,
        None
    );
}

#[test]
fn only_a_sleeping_node_without_lines_is_unknown_until_boot() {
    let nodes = "NodeName=a,b Gres=gpu:2 State=CLOUD\nNodeName=c Gres=gpu:2";
    let cluster = read(&[nodes, "AutoDetect=nvml\nNodeName=b Name=gpu File=/dev/nvidia[0-1]"]);
    assert_eq!(
        cluster.nodes.iter().map(|node| node.wiring.unknown_until_boot).collect_vec(),
        [true, false, false]
    );
}

#[test]
fn no_release_is_assumed_that_would_refuse_the_files() {
    let newest = format!("{} is", Release::NEWEST_VERIFIED);
    for (settings, release) in [
        ("SelectType=select/cons_tres\nFastSchedule=1", newest.as_str()),
        (
            "SelectType=select/cons_res",
            "23.02.8, the last that starts with SelectType=select/cons_res (file0:1),",
        ),
        (
            "SelectType=select/cons_res\ncachegroups=0",
            "20.11.9, the last that starts with CacheGroups",
        ),
        ("SelectType=select/linear\nTopologyPlugin=topology/tree", "23.11.11"),
    ] {
        let gap = said(&read(&[&format!("{settings}\n{NODES}")]), Topic::Release);
        assert!(gap.contains(release), "{gap}");
    }
}

#[test]
fn blocks_come_from_topology_conf_and_from_scontrol() {
    let conf = format!("SelectType=select/cons_tres\nTopologyPlugin=topology/block\n{NODES}");
    let printed = "BlockName=a BlockIndex=0 Nodes=n[1-2] BlockSize=2\nBlockName=b BlockIndex=1 \
                   Nodes=n[3-4] BlockSize=2\nAggregatedBlock=a,b BlockIndex=2 Nodes=n[1-4] \
                   BlockSize=4";
    for blocks in ["BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n[3-4]\nBlockSizes=2,4", printed] {
        assert_eq!(networks(&read(&[&conf, blocks])), "default*: blocks n[1-2] n[3-4] [2, 4]");
    }
    let blind = read(&[&conf]);
    assert_eq!(networks(&blind), r#"default*: Unknown("topology/block")"#);
    assert!(said(&blind, Topic::Topology).contains("lacks the blocks"));
}

#[test]
fn topology_yaml_applies_by_partition() {
    let conf = format!(
        "{NODES}PartitionName=a Nodes=n[1-3] Topology=fabric\nPartitionName=b Nodes=n[3-4] \
         Topology=racks"
    );
    let yaml = include_str!("../../../tests/data/sites/topology.yaml");
    for text in [yaml, include_str!("../../../tests/data/sites/topoconf.txt")] {
        let cluster = read(&[&conf, text]);
        assert_eq!(networks(&cluster), "fabric*: tree n1; racks: blocks n3 n4 [1, 2]; plain: Flat");
        assert_eq!(
            cluster.nodes.iter().map(|node| node.outside_topology).collect_vec(),
            [false, true, false, false]
        );
        assert_eq!(
            (&cluster.partitions[0].topology, said(&cluster, Topic::Truncated)),
            (&None, String::new())
        );
    }
    assert!(networks(&read(&[&conf])).contains(r#"racks: Unknown("racks")"#));
}
