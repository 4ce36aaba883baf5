//! Totals, kinds of GPU, closeness, calendars, maintenance and the loosening keys on a real
//! controller.

mod changes;
mod draw;

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::batches::apply;
use super::lab::{Lab, field, releases_with_gpus};
use super::verify::job_gpus;
use crate::support::{epoch, items, on_state, plan_json, setting};

const SLURM_CONF: &str = "SelectTypeParameters=CR_Core_Memory
TopologyPlugin=topology/tree
GresTypes=gpu,shard
Licenses=matlab:10
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100,gres/shard,gres/shard:v100
NodeName=c[1-4] Sockets=2 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=64000
NodeName=g[1-4] Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 RealMemory=512000 Gres=gpu:a100:8
NodeName=v1 Sockets=2 CoresPerSocket=16 ThreadsPerCore=1 RealMemory=256000 Gres=gpu:v100:4,shard:v100:32
PartitionName=cpu Nodes=c[1-4] Default=YES DefMemPerCPU=1000 MaxTime=2-0
PartitionName=gpu Nodes=g[1-4],v1 DefMemPerCPU=1000 MaxTime=7-0
";

const TOPOLOGY_CONF: &str = "SwitchName=odd Nodes=c1,c3,g1,g3,v1
SwitchName=even Nodes=c2,c4,g2,g4
SwitchName=top Switches=odd,even
";

/// The A100s are linked in pairs: 0 with 1, 2 with 3, and so on.
fn boot(release: &'static str) -> Lab {
    let a100 = (0..8).map(|gpu: usize| {
        let link = |other| {
            if other == gpu {
                "-1"
            } else if other / 2 == gpu / 2 {
                "12"
            } else {
                "0"
            }
        };
        let (cores, links) = (["0-15", "16-31"][gpu / 4], (0..8).map(link).join(","));
        format!(
            "NodeName=g[1-4] Name=gpu Type=a100 File=/dev/nvidia{gpu} Cores={cores} Links={links}\n"
        )
    });
    let v100 = (0..4).map(|gpu: usize| {
        format!(
            "NodeName=v1 Name=gpu Type=v100 File=/dev/nvidia{gpu} Cores={}\n",
            ["0-15", "16-31"][gpu / 2]
        )
    });
    let gres = a100.chain(v100).join("") + "NodeName=v1 Name=shard Count=32\n";
    let mut lab = Lab::with_files(
        release,
        SLURM_CONF,
        &[("gres.conf", &gres), ("topology.conf", TOPOLOGY_CONF)],
    );
    lab.shows_topology = true;
    lab
}

fn clear(lab: &Lab) {
    lab.must(
        "while squeue -h | grep -q .; do squeue -h -o %i | xargs -r scancel; sleep 0.2; done
        for name in $(scontrol -o show res | grep -o '^ReservationName=[^ ]*'); do scontrol delete \"$name\"; done",
    );
}

/// Runs the line that the plan gives the owner, as a shell would, and returns the job's record.
fn run_owners_job(lab: &Lab, plan: &Value, request: &str) -> Result<String, String> {
    let job = items(&plan["owner_jobs"]).iter().find(|job| job["request"] == request);
    let line = job.ok_or("no line for the owner")?["command"].as_str().unwrap();
    let submitted = lab.shell(&format!("{line} --parsable --uid=alice --wrap 'sleep 9999'"));
    if submitted.status != 0 {
        return Err(format!("{line} was rejected: {}", submitted.stderr));
    }
    let id = submitted.stdout.trim();
    lab.started(id).ok_or_else(|| format!("{line} waits: {}", lab.must(&format!("squeue -j {id}"))))
}

/// Whether the request is in force now, with nothing of it in a running job.
fn is_usable_now(plan: &Value, request: &str) -> bool {
    let all = items(&plan["placements"]).iter().chain(items(&plan["licenses"]));
    let mut own = all.filter(|made| made["request"] == request);
    own.any(|made| epoch(&made["start"]) <= epoch(&plan["now"]) && made["usable"] != "unknown")
}

/// What the entry's keys promise beyond its placements.
fn check_promises(lab: &Lab, plan: &Value, ticket: &draw::Ticket) -> Result<bool, String> {
    let own = items(&plan["placements"]).iter().filter(|made| made["request"] == "t").collect_vec();
    if ticket.kind == "maintenance" {
        let Some(down) = own.iter().find(|made| epoch(&made["start"]) <= epoch(&plan["now"]))
        else {
            return Ok(false);
        };
        let node = down["node"].as_str().unwrap();
        let place =
            format!("-w {node} -p {} -t 5", if node.starts_with('c') { "cpu" } else { "gpu" });
        let outsider = lab.submit("bob", &place);
        let admin = lab.submit("root", &format!("{place} --reservation={}", down["reservation"]));
        lab.started(&admin).ok_or("root's job does not start")?;
        let is_out =
            lab.must(&format!("scontrol show job {outsider}")).contains("JobState=PENDING");
        return if is_out { Ok(true) } else { Err("an outsider runs during maintenance".into()) };
    }
    if !is_usable_now(plan, "t") || ticket.keys.contains("time_float") {
        return Ok(false);
    }
    let job = run_owners_job(lab, plan, "t")?;
    let gpus = job_gpus(&job);
    if ticket.keys.contains("linked_gpus") && (gpus.len() != 2 || gpus[0] / 2 != gpus[1] / 2) {
        return Err(format!("its job has the GPUs {gpus:?}"));
    }
    let nodes =
        lab.must(&format!("scontrol show hostnames '{}'", field(&job, "NodeList").unwrap()));
    let is_close = nodes.split_whitespace().map(|node| node.as_bytes()[1] % 2).all_equal();
    if ticket.keys.contains("together: switch") && !is_close {
        Err(format!("its job is on {nodes}"))
    } else {
        Ok(true)
    }
}

fn check_export(state: &str) -> Result<(), String> {
    let exported = on_state(state, &["export"], None).stdout;
    let again = plan_json(state, &exported);
    let is_whole = !exported.contains("left out") && again["commands"] == json!([]);
    if is_whole { Ok(()) } else { Err(format!("the export is\n{exported}\nand plans as {again}")) }
}

/// Returns the outcome for the tally.
fn try_ticket(lab: &Lab, ticket: &draw::Ticket) -> Result<&'static str, String> {
    let (state, file) = (lab.snapshot(), ticket.file());
    let is_recent = ["allowed_partitions", "qos"].iter().any(|key| ticket.keys.contains(key));
    if is_recent && lab.release < "25.11" {
        let refusal = crate::support::plan(&state, &file, &[]);
        let says_why = refusal.status == 2 && refusal.stderr.contains("needs Slurm 25.11");
        return if says_why { Ok("declined") } else { Err(format!("{refusal:?}")) };
    }
    let answer = plan_json(&state, &file);
    if answer["status"] != "placed" {
        // Older releases also accept GPUs that running jobs have (rule `old-admission`).
        let bare = ticket.bare.as_ref().filter(|_| lab.release >= "26.05");
        let is_held = bare.is_some_and(|line| lab.shell(line).status == 0);
        if is_held {
            return Err(format!("bare scontrol holds it, and scarve says {answer:#}"));
        }
        return Ok(if answer["status"] == "unknown" { "unknown" } else { "declined" });
    }
    let plan = apply(lab, &state, &file, &[])?;
    check_export(&lab.snapshot())?;
    Ok(if check_promises(lab, &plan, ticket)? { "read back, and the job ran" } else { "read back" })
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn random_tickets_read_back_and_their_owners_run() {
    releases_with_gpus().for_each(|release| try_tickets(&boot(release)));
}

fn try_tickets(lab: &Lab) {
    let first = setting("SCARVE_SEED", 0);
    let mut tally = BTreeMap::<(&str, &str), u32>::new();
    let mut faults = Vec::new();
    for seed in first..first + setting("SCARVE_TICKETS", 20) {
        let rng = &mut Rng::with_seed(seed);
        clear(lab);
        lab.must(&draw::background(rng));
        let ticket = draw::ticket(rng, seed);
        match try_ticket(lab, &ticket) {
            Ok(outcome) => *tally.entry((outcome, ticket.kind)).or_default() += 1,
            Err(fault) => {
                eprintln!("seed {seed}: {}{fault}", ticket.file());
                faults.push(seed);
            }
        }
    }
    println!("Slurm {}: {tally:?}", lab.release);
    assert_eq!(faults, [0; 0], "Slurm {}", lab.release);
}
