//! A plan takes no more than it must, and promises no more than waiting gives.

use super::{Site, nodes};
use crate::auditing::{audit, problems};
use crate::support::{plan, plan_json};
use crate::transcript::{DAY, HOUR, Transcript, requests};

fn with_cpu_nodes(lines: &str) -> Site {
    Site::tidy().with(&format!("{lines}\nPartitionName=gpu Nodes=ALL Default=YES"))
}

#[test]
fn a_request_without_gpus_keeps_off_the_nodes_that_have_them() {
    let site =
        with_cpu_nodes("NodeName=z[1-2] Sockets=2 CoresPerSocket=32 RealMemory=64000 Weight=50");
    for keys in ["whole_node: true, node_count: 2", "cores: 4, node_count: 2"] {
        assert_eq!(nodes(&site.placed(keys)), "z1,z2", "{keys}");
    }
    assert_eq!(site.placed("whole_node: true, node_count: 3")["objective"]["stranded_gpus"], 4);
}

#[test]
fn gpus_beyond_the_cores_left_are_stranded() {
    assert_eq!(Site::tidy().placed("cores: 14, nodes: g1")["objective"]["stranded_gpus"], 2);
}

#[test]
fn among_equals_the_lighter_node_goes_first_and_then_the_smaller() {
    let site = with_cpu_nodes(
        r"NodeName=a CPUs=8 RealMemory=64000 Weight=9
NodeName=b CPUs=64 RealMemory=64000 Weight=2
NodeName=c CPUs=32 RealMemory=64000 Weight=2",
    );
    assert_eq!(nodes(&site.placed("whole_node: true")), "c");
}

#[test]
fn a_bare_count_means_whole_gpus() {
    let site = Site::tidy().with(
        "AccountingStorageTRES=gres/gpu,gres/gpu:1g.10gb\nNodeName=g[1-4] Sockets=2 \
         CoresPerSocket=8 RealMemory=64000 Gres=gpu:1g.10gb:4",
    );
    let site = site.devices("Name=gpu Type=1g.10gb File=/dev/nvidia[0-3] Cores=0-7");
    assert_eq!(
        [site.plan("gpus: 4, cores: 4"), site.plan("gpus: '1g.10gb:4', cores: 4")]
            .map(|plan| plan["status"].clone()),
        ["infeasible", "placed"]
    );
}

#[test]
fn a_drained_node_is_quoted_and_not_waited_for() {
    let drained = Transcript::default().with(|state| state.drained = vec![1]).text();
    let drained = drained.replace(
        "ThreadsPerCore=1\n",
        "ThreadsPerCore=1\n   Reason=fan broken [root@2027-01-03T08:00:00]\n",
    );
    let file = requests(&[("r", "cores: 8")]);
    let busy = Transcript::default().job("n1", "0-31", "", 1, HOUR).text();
    let said = plan(&drained, &file, &[]).prose();
    assert!(said.contains("fan broken"), "{said}");
    assert!(!said.contains("not now"), "{said}");
    assert_eq!(
        [&drained, &busy].map(|state| plan_json(state, &file)["waiting_helps"].clone()),
        [false, true]
    );
}

#[test]
fn an_audit_leaves_roots_fence_around_a_drained_node() {
    let state = Transcript::with_nodes(2).with(|state| state.drained = vec![1]);
    let state = state.reservation("fence", "n1", "", 0, (-DAY, DAY), "").text();
    assert_eq!(problems(&audit(&state, None)), ["error node-state fence"]);
    assert!(problems(&audit(&state.replace("Users=carol", "Users=root"), None)).is_empty());
}
