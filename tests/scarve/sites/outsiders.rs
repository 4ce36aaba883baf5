//! What other users' jobs can still take.

use super::{DEVICES, Site, commands, gpus_held, nodes};
use crate::auditing::{audit, problems};
use crate::support::{explain_json, items, plan, plan_json, rules};
use crate::transcript::{DAY, HOUR, Transcript, requests};

fn sharing(name: &str, count: usize, tracked: &str) -> Site {
    Site::tidy().devices(&format!("{DEVICES}NodeName=g[1-4] Name={name} Count={count}")).with(
        &format!(
            r"GresTypes=gpu,{name}
AccountingStorageTRES=gres/gpu,gres/gpu:a100{tracked}
NodeName=g[1-4] Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4,{name}:{count}"
        ),
    )
}

#[test]
fn shards_and_mps_are_reserved_with_their_gpu() {
    for (name, count) in [("shard", 12), ("mps", 400)] {
        let plan = sharing(name, count, &format!(",gres/{name},gres/{name}:a100"))
            .placed("gpus: 1, cores: 4");
        let expected = format!("gres/{name}:a100={0},gres/{name}={0}", count / 4);
        assert_eq!(gpus_held(&plan), "yes", "{plan:#}");
        assert!(commands(&plan).contains(&expected), "{plan:#}");
    }
}

#[test]
fn shards_that_cannot_be_reserved_are_a_leak() {
    for (tracked, gpus) in [("", 1), (",gres/shard", 1), (",gres/shard,gres/shard:a100", 2)] {
        let plan = sharing("shard", 12, tracked).placed(&format!("gpus: {gpus}, cores: 4"));
        assert_eq!(gpus_held(&plan), "no", "{tracked}: {plan:#}");
        assert!(rules(&plan).contains(&"shared-gpus"), "{tracked}: {plan:#}");
        assert!(!plan["setup"].is_null());
        assert!(plan["repairs"][0]["requests_yaml"].as_str().unwrap().contains("whole_node"));
    }
}

#[test]
fn a_node_that_holds_its_gpus_goes_before_one_that_leaks() {
    let site = sharing("shard", 12, "")
        .devices(&format!("{}NodeName=g[1-4] Name=shard Count=12", DEVICES.replace("1-4", "1-5")));
    let site = site.with(
        "NodeName=g5 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4 \
         Weight=9\nPartitionName=gpu Nodes=g[1-5]",
    );
    let plan = site.placed("gpus: 1, cores: 4");
    assert_eq!(nodes(&plan).as_str(), "g5");
    assert_eq!(gpus_held(&plan), "yes");
}

#[test]
fn memory_that_one_outside_job_can_take_is_warned_of() {
    let warns = |site: Site| rules(&site.placed("cores: 4")).contains(&"no-default-memory");
    assert!(warns(Site::tidy().with("DefMemPerCPU=0")));
    assert!(!warns(Site::tidy()));
}

fn with_overtime(state: Transcript) -> String {
    state.text().replace("SelectType =", "OverTimeLimit = 30 min\nSelectType =")
}

#[test]
fn a_job_in_its_overtime_is_avoided_or_named() {
    let state = with_overtime(Transcript::with_nodes(2).job("n1", "0-31", "", 1, -60));
    let [anywhere, there] = ["cores: 8", "cores: 8, nodes: n1"]
        .map(|keys| plan_json(&state, &requests(&[("r", keys)])));
    assert_eq!(nodes(&anywhere).as_str(), "n2");
    assert!(!rules(&anywhere).contains(&"over-time-limit"));
    assert_eq!(there["placements"][0]["usable"], "unknown");
    assert!(rules(&there).contains(&"over-time-limit"));
}

#[test]
fn an_audit_moves_a_reservation_off_the_node_of_a_job_in_its_overtime() {
    let state = Transcript::with_nodes(2).job("n1", "0-31", "", 1, -600).reservation(
        "gw",
        "n1",
        "0-7",
        0,
        (-300, DAY),
        "",
    );
    let found = audit(&with_overtime(state), None);
    assert_eq!(problems(&found)[0], "error over-time-limit gw");
    let made = items(&found["findings"][0]["fixes"][0]["commands"])
        .iter()
        .map(|line| line.as_str().unwrap());
    assert!(
        made.filter(|line| line.contains("create reservation ReservationName=gw"))
            .any(|line| line.contains("Nodes=n2"))
    );
}

#[test]
fn a_pull_forward_says_whose_jobs_the_owner_preempts() {
    let state = Transcript::default().with(|state| {
        state.partition = "DefMemPerCPU=1 PriorityTier=1 PreemptMode=REQUEUE GraceTime=0"
    });
    let urgent = r"PartitionName=urgent
   AllowGroups=ALL AllowAccounts=ALL Default=NO
   Nodes=n1 OverSubscribe=NO State=UP DefMemPerCPU=1 PriorityTier=2 PreemptMode=OFF

$ scontrol -d show reservations";
    let state = state
        .job("n1", "0-31", "", 1, HOUR)
        .text()
        .replace("$ scontrol -d show reservations", urgent);
    let state = state.replace(
        "SelectType =",
        "PreemptType = preempt/partition_prio\nPreemptMode = REQUEUE\nSelectType =",
    );
    let said = plan(&state, &requests(&[("r", "cores: 8")]), &["--pull-forward"]).prose();
    assert!(said.contains("can start at once, by preempting job 101"), "{said}");
    assert!(said.contains("to be requeued"), "{said}");
}

#[test]
fn shards_are_reserved_where_no_def_cpu_per_gpu_caps_the_cores() {
    let site = sharing("shard", 12, ",gres/shard,gres/shard:a100").with("DefCpuPerGPU=2");
    assert!(commands(&site.placed("gpus: 1, cores: 4")).contains("JobDefaults=DefCpuPerGPU=0,"));
    assert!(!commands(&site.placed("gpus: 1, cores: 2")).contains("JobDefaults"));
}

#[test]
fn only_the_last_kind_of_sharing_in_gres_types_makes_a_gpu_look_busy() {
    let state = Transcript::default()
        .job("n1", "0", "0", 1, HOUR)
        .text()
        .replace("GRES=gpu:h200:1(IDX:0)", "GRES=shard:1(IDX:0)");
    let state =
        state.replace("Gres=gpu:h200:8(S:0-1)", "Gres=gpu:h200:8(S:0-1),shard:h200:16(S:0-1)");
    let all = "scontrol create res user=u nodes=n1 partition=gpu start=now dur=9 \
               TRESPerNode=gres/gpu:h200=8 corecnt=8";
    for (types, verdict) in
        [("gpu,shard", "refused"), ("gpu,mps,shard", "refused"), ("gpu,shard,mps", "accepted")]
    {
        let state = state.replace("SelectType =", &format!("GresTypes = {types}\nSelectType ="));
        assert_eq!(explain_json(&state, all)["verdict"], verdict, "{types}");
    }
}

#[test]
fn an_audit_wants_the_shards_under_every_name() {
    let state = Transcript::default()
        .reservation("gw", "n1", "0-3", 1, (-DAY, DAY), "Comment=scarve:1")
        .text();
    let state =
        state.replace("Gres=gpu:h200:8(S:0-1)", "Gres=gpu:h200:8(S:0-1),shard:h200:16(S:0-1)");
    let state = state
        .replace("gres/gpu,gres/gpu:h200", "gres/gpu,gres/gpu:h200,gres/shard,gres/shard:h200");
    for (shards, leaks) in [("", 1), (",gres/shard=2", 1), (",gres/shard:h200=2,gres/shard=2", 0)] {
        let found = audit(&state.replace("gres/gpu=1", &format!("gres/gpu=1{shards}")), None);
        assert_eq!(problems(&found), vec!["warning shared-gpus gw"; leaks], "{shards}");
    }
}
