//! The owner's job decides the node and the partition.

use super::{Site, commands, nodes, sbatch};
use crate::auditing::{audit, problems};
use crate::support::{explain_json, plan_json, rules};
use crate::transcript::{DAY, Transcript};

const SMALL: &str = "gpus: 2, cores: 8";
const ASSOCIATIONS: &str = concat!(
    "Cluster|Account|User|Partition|ParentName|QOS|Def QOS|MaxWall|MaxTRES|MaxTRESPerNode|",
    "GrpTRES|MaxJobs|MaxSubmit|GrpJobs|GrpSubmit",
    r"
test|root||||normal|||||||||
test|root|root|||normal|||||||||
test|science|||root|normal|||||||||
test|ml|||science|normal|||||||||
test|ml|u|||gold,normal|normal||||||||
test|physics|||root|normal|||||||||
test|physics|alice|||normal|||||||||"
);
const QOS: &str = concat!(
    "Name|GraceTime|Preempt|PreemptMode|Flags|GrpTRES|GrpJobs|GrpSubmit|MaxTRES|MaxTRESPerNode|",
    "MaxWall|MaxTRESPU|MaxJobsPU|MaxSubmitPU|MaxTRESPA|MaxJobsPA|MaxSubmitPA|MinTRES",
    r"
normal|00:00:00||cluster||||||||||||||
gold|00:00:00||cluster||||||||||||||
other|00:00:00||cluster||||||||||||||
tiny|00:00:00||cluster|||||gres/gpu=1|||||||||"
);

/// `u` has the account `ml` below `science`, and the QOS `normal` and `gold`.
fn accounted() -> Site {
    Site::tidy()
        .with("AccountingStorageEnforce=associations,limits,qos")
        .and("sacctmgr -P show assoc", ASSOCIATIONS)
        .and("sacctmgr -P show qos", QOS)
        .and("sacctmgr -P show user", "User|Def Acct\nu|ml\nalice|physics\nroot|root")
}

#[test]
fn the_line_for_the_owner_asks_for_the_whole_shape() {
    let plan = Site::tidy().placed("gpus: 2, cores: 8, memory: 10G, node_count: 2, duration: 2h");
    let expected = "sbatch --partition=gpu --reservation=r --nodes=2 --cpus-per-task=8 \
                    --time=02:00:00 --gres=gpu:a100:2 --mem=10G";
    assert_eq!(sbatch(&plan), expected);
    assert_eq!(plan["placements"][0]["usable"].as_str(), Some("yes"));
}

#[test]
fn whatever_closes_a_partition_moves_the_plan_or_declines_it() {
    for (setting, rule) in [
        ("AllowAccounts=physics", "partition-access"),
        ("DenyAccounts=science", "partition-access"),
        ("AllowQos=other", "partition-access"),
        ("RootOnly=YES", "partition-access"),
        ("State=DOWN", "partition-limits"),
        ("MaxCPUsPerNode=4", "partition-limits"),
        ("QOS=tiny", "accounting-limits"),
        ("OverSubscribe=EXCLUSIVE", "exclusive-partition"),
        ("ExclusiveUser=YES", "exclusive-user"),
    ] {
        let site = accounted().with(&format!(
            "PartitionName=gpu Nodes=g[1-3] Default=YES {setting}\nPartitionName=open Nodes=g4"
        ));
        let plan = site.placed(SMALL);
        assert_eq!(nodes(&plan), "g4", "{setting}: {plan:#}");
        assert!(sbatch(&plan).contains("--partition=open"), "{setting}: {plan:#}");
        assert_eq!(site.causes(&format!("{SMALL}, nodes: g1")), [rule], "{setting}");
    }
}

#[test]
fn the_line_names_the_qos_that_opens_a_partition() {
    let plan = accounted()
        .with("PartitionName=gpu Nodes=g[1-4] AllowAccounts=science AllowQos=gold")
        .placed(SMALL);
    assert!(sbatch(&plan).contains("--qos=gold"), "{plan:#}");
    assert_eq!(plan["placements"][0]["usable"], "yes", "{plan:#}");
}

#[test]
fn a_visible_partition_with_long_jobs_goes_before_the_default() {
    let others = r"PartitionName=gpu Nodes=g[1-4] Default=YES MaxTime=60
PartitionName=secret Nodes=g[1-4] Hidden=YES
PartitionName=long Nodes=g[1-4] MaxTime=7-0";
    let plan = Site::tidy().with(others).placed(SMALL);
    assert!(commands(&plan).contains("Partition=long"), "{plan:#}");
    assert!(sbatch(&plan).contains("--time=7-00:00:00"), "{plan:#}");
    assert!(rules(&plan).contains(&"max-time"));
}

#[test]
fn a_default_time_is_lifted() {
    let plan = Site::tidy().with("PartitionName=gpu Nodes=g[1-4] DefaultTime=60").placed(SMALL);
    assert!(sbatch(&plan).contains("--time=UNLIMITED"), "{plan:#}");
}

#[test]
fn what_the_state_does_not_settle_is_unknown_and_named() {
    for (lines, rule) in [
        ("AccountingStorageEnforce=associations", "access-unknown"),
        ("PartitionName=gpu Nodes=g[1-4] AllowGroups=staff", "access-unknown"),
        ("PartitionName=gpu Nodes=g[1-4] MaxCPUsPerNode=12", "shared-node"),
        ("JobSubmitPlugins=lua", "not-modelled"),
    ] {
        let plan = Site::tidy().with(lines).placed(SMALL);
        assert_eq!(plan["placements"][0]["usable"], "unknown", "{lines}: {plan:#}");
        assert!(rules(&plan).contains(&rule), "{lines}: {plan:#}");
    }
}

#[test]
fn explain_makes_the_same_check_of_a_job() {
    let state =
        accounted().with("PartitionName=gpu Nodes=g[1-4] Default=YES AllowAccounts=physics").text();
    let [own, other] = ["u", "alice"]
        .map(|user| explain_json(&state, &format!("sbatch --uid={user} --wrap true")));
    assert_eq!(own["causes"][0]["rule"].as_str(), Some("partition-access"));
    assert_eq!(other["verdict"].as_str(), Some("accepted"));
}

#[test]
fn an_audit_makes_the_same_check_of_a_reservation() {
    for (setting, expected) in [
        ("DefMemPerCPU=1", None),
        ("DefMemPerCPU=1 RootOnly=YES", Some("error partition-access gw")),
        ("DefMemPerCPU=1 ExclusiveUser=YES", Some("error exclusive-user gw")),
        ("DefMemPerCPU=1 MaxCPUsPerNode=4", Some("warning partition-limits gw")),
    ] {
        let state = Transcript::default().with(|state| state.partition = setting);
        let state = state.reservation("gw", "n1", "0-7", 0, (-DAY, DAY), "").text();
        assert_eq!(problems(&audit(&state, None)), Vec::from_iter(expected), "{setting}");
    }
}

#[test]
fn under_enforced_binding_the_line_names_its_memory() {
    let plan = Site::tidy()
        .with("SelectTypeParameters=CR_Core_Memory,ENFORCE_BINDING_GRES")
        .placed("gpus: 1, cores: 3");
    assert!(sbatch(&plan).ends_with("--mem=300M"), "{plan:#}");
}

#[test]
fn a_group_is_tried_by_its_members_who_can_submit() {
    let site = accounted()
        .with("PartitionName=gpu Nodes=g[1-3] DenyAccounts=ml\nPartitionName=open Nodes=g4");
    let state = site.and("# groups", "Group|Exists|Members\nstaff|yes|retired,u").text();
    let plan = plan_json(&state, "reservations: {r: {groups: staff, cores: 4}}");
    assert_eq!(nodes(&plan).as_str(), "g4");
    assert_eq!(plan["placements"][0]["usable"].as_str(), Some("yes"));
}

#[test]
fn a_bound_job_on_a_whole_node_does_not_name_cpus_that_are_far_from_its_gpus() {
    let site = Site::tidy().with("SelectTypeParameters=CR_Core_Memory,ENFORCE_BINDING_GRES");
    let on_one_socket = site.clone().devices("Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-7");
    let lines = [site, on_one_socket]
        .map(|site| sbatch(&site.placed("whole_node: true, gpus: 1")).to_owned());
    assert!(lines.iter().all(|line| line.contains("--exclusive")), "{lines:?}");
    assert_eq!(lines.map(|line| line.contains("--cpus-per-task=16")), [true, false]);
}
