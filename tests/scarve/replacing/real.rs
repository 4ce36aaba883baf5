//! Replacements on real controllers, with the owner's jobs running.

use serde_json::json;

use crate::auditing::real::cluster;
use crate::real_slurm::lab::{
    Lab, field, newest_release, releases, releases_with_gpus, reserves_gpus,
};
use crate::support::{Run, explain, on_state, plan, plan_json, scarve, strings};

fn file(keys: &str) -> String {
    format!("reservations: {{gw: {{{keys}}}}}")
}

/// 22.05 cannot reserve GPUs.
fn sized(lab: &Lab, cores: usize, gpus: usize, more: &str) -> String {
    let gpus = if reserves_gpus(lab.release) { format!("gpus: {gpus}, ") } else { String::new() };
    file(&format!("users: llmgw, cores: {cores}, {gpus}{more}"))
}

fn assert_settled(lab: &Lab, requests: &str) {
    assert_eq!(plan_json(&lab.snapshot(), requests)["commands"], json!([]), "{}", lab.release);
    assert_eq!(lab.reservation_names(), ["gw"]);
    assert_eq!(lab.must("sinfo -h -o %a | sort -u").trim(), "up");
}

fn growing_and_shrinking(lab: &Lab) {
    lab.bring_into_line(&sized(lab, 8, 2, "nodes: n2, flags: magnetic"));
    let running = lab.submit("llmgw", "--reservation=gw -c 8 --gres=gpu:2 -t 600");
    lab.started(&running).unwrap();
    let waiting = lab.submit("llmgw", "--reservation=gw -c 12 --gres=gpu:2 -t 600");
    for (cores, gpus) in [(10, 3), (28, 8), (4, 1)] {
        let requests = sized(lab, cores, gpus, "flags: magnetic");
        lab.bring_into_line(&requests);
        assert_settled(lab, &requests);
        assert_eq!(lab.job(&running), "RUNNING gw 0", "{}", lab.release);
        assert!(lab.job(&waiting).ends_with(" gw 0"));
        assert!(lab.must("scontrol show reservation gw").contains("Nodes=n2 "));
        lab.assert_healthy(Some(&requests));
        if cores == 28 {
            assert!(lab.started(&waiting).is_some(), "{}", lab.release);
        }
    }
}

/// Runs the commands one at a time, while someone else's job waits for the whole node.
fn covered_throughout(lab: &Lab) {
    lab.reserve("gw", "StartTime=now Duration=infinite Nodes=n1 CoreCnt=8 Partition=gpu");
    let outsider = lab.submit("bob", "-w n1 -c 32 -t 10");
    let requests = sized(lab, 12, 4, "nodes: n1");
    let result = plan(&lab.snapshot(), &requests, &["--replace", "--format", "json"]).json();
    for command in strings(&result["commands"]) {
        lab.must(&format!("{command}; sleep 1.5"));
        assert_eq!(lab.job(&outsider), "PENDING (null) 0", "{}: {command}", lab.release);
    }
    assert_settled(lab, &requests);
}

fn updates(lab: &Lab) {
    lab.bring_into_line(&file(
        "users: llmgw, whole_node: true, nodes: 'n[1-2]', duration: 2d, \
         flags: [magnetic, purge_comp]",
    ));
    let running = lab.submit("llmgw", "--reservation=gw -w n2 -t 600");
    lab.started(&running).unwrap();
    for keys in [
        "users: [llmgw, bob], whole_node: true, nodes: 'n[1-2]', flags: static_alloc",
        "users: llmgw, accounts: ml, whole_node: true, node_count: 3, memory: 1G, partition: gpu",
        "users: llmgw, whole_node: true, node_count: 1, duration: 3d",
    ] {
        assert!(
            !lab.bring_into_line(&file(keys)).contains("scontrol create"),
            "{}: {keys}",
            lab.release
        );
        assert_settled(lab, &file(keys));
        assert_eq!(lab.job(&running), "RUNNING gw 0");
    }
    let elsewhere = file("users: llmgw, cores: 4, nodes: n4");
    lab.bring_into_line(&elsewhere);
    assert_settled(lab, &elsewhere);
    assert_eq!(lab.job(&running), "RUNNING (null) 0");
}

/// The script is run after a job has taken what the new reservation needs, and after one has joined
/// the old.
fn failures_are_undone(lab: &Lab) {
    let before = sized(lab, 8, 2, "nodes: n1");
    lab.bring_into_line(&before);
    let running = lab.submit("llmgw", "--reservation=gw -c 2 -t 600");
    lab.started(&running).unwrap();
    let script = plan(
        &lab.snapshot(),
        &sized(lab, 28, 8, "nodes: n1"),
        &["--replace", "--format", "script"],
    )
    .stdout;
    for (user, options) in [("llmgw", "--reservation=gw -t 60"), ("bob", "-w n1 -c 12 -t 2-0")] {
        let newcomer = lab.submit(user, options);
        lab.started(&newcomer).unwrap();
        let run = lab.shell(&script);
        assert_eq!(run.status, 1, "{}: {script}\n{run:?}", lab.release);
        assert_eq!(lab.job(&running), "RUNNING gw 0", "{}: {script}\n{run:?}", lab.release);
        assert_settled(lab, &before);
        lab.cancel(&newcomer);
    }
}

/// The reservation has not started, and the script is not run at once.
fn run_late(lab: &Lab) {
    lab.reserve("gw", "StartTime=now+3604 Duration=120 Nodes=n1 CoreCnt=8 Partition=gpu");
    let shown = lab.must("scontrol show reservation gw");
    let start = field(&shown, "StartTime").unwrap();
    let requests =
        file(&format!("users: llmgw, cores: 12, nodes: n1, start: '{start}', duration: 2h"));
    let script = plan(&lab.snapshot(), &requests, &["--replace", "--format", "script"]).stdout;
    assert!(script.contains("delete ReservationName=gw"), "{}: {script}", lab.release);
    lab.must(&format!("sleep 5\n{script}"));
    assert_settled(lab, &requests);
}

fn cores_stay_when_a_whole_node_is_refused(lab: &Lab) {
    let before = file("users: llmgw, cores: 8, nodes: n1");
    lab.bring_into_line(&before);
    let whole = file("users: llmgw, whole_node: true, nodes: n1");
    let script = plan(&lab.snapshot(), &whole, &["--replace", "--format", "script"]).stdout;
    lab.run_job("bob", "-w n1 -c 4 -t 2-0");
    let run = lab.shell(&script);
    assert_eq!(run.status, 1, "{}: {script}\n{run:?}", lab.release);
    assert_settled(lab, &before);
}

/// Plans with `--replace`, runs the script, and checks that no gap was needed.
fn hand_over(lab: &Lab, requests: &str) -> String {
    let script = lab.bring_into_line(requests);
    assert!(!script.contains("handover-gap"), "{}: {script}", lab.release);
    assert!(script.contains("scarve-new-gw"), "{}: {script}", lab.release);
    assert_eq!(plan_json(&lab.snapshot(), requests)["commands"], json!([]), "{}", lab.release);
    script
}

fn whole_and_partial(lab: &Lab) {
    lab.bring_into_line(&sized(lab, 8, 2, "nodes: 'n[1-2]'"));
    let running = lab.submit("llmgw", "--reservation=gw -w n1 -c 8 -t 600");
    lab.started(&running).unwrap();
    for requests in [
        file("users: llmgw, whole_node: true, nodes: 'n[1-2]', flags: no_hold_jobs_after_end"),
        // That flag cannot be taken off.
        file("users: llmgw, whole_node: true, nodes: 'n[1-2]'"),
        sized(lab, 12, 4, "nodes: 'n[1,3]'"),
    ] {
        hand_over(lab, &requests);
        assert_settled(lab, &requests);
        assert_eq!(lab.job(&running), "RUNNING gw 0", "{}", lab.release);
    }
}

/// Neither can be made before the other has gone.
fn trading_places(lab: &Lab) {
    let both = |[gw, other]: [&str; 2]| {
        let entry = |node| format!("{{users: llmgw, cores: 28, nodes: {node}}}");
        format!("reservations: {{gw: {}, other: {}}}", entry(gw), entry(other))
    };
    lab.bring_into_line(&both(["n1", "n2"]));
    let held = lab.submit("llmgw", "--reservation=gw -H");
    let script = lab.bring_into_line(&both(["n2", "n1"]));
    assert!(script.split("\nset -u").next().unwrap().contains("[handover-gap]"), "{script}");
    assert_eq!(plan_json(&lab.snapshot(), &both(["n2", "n1"]))["commands"], json!([]));
    assert_eq!(
        (lab.job(&held).as_str(), lab.reservation_names().len()),
        ("PENDING gw 0", 2),
        "{}",
        lab.release
    );
}

/// With maintenance ahead, with a whole-node reservation right behind it, and recurring.
fn in_time(lab: &Lab) {
    let resize = |keys: &str| {
        lab.bring_into_line(&sized(lab, 8, 2, keys));
        hand_over(lab, &sized(lab, 12, 3, keys));
        hand_over(lab, &sized(lab, 4, 1, keys));
        lab.must("scontrol delete ReservationName=gw");
    };
    lab.reserve("repair", "StartTime=now+2days Duration=60 Nodes=n1 Flags=MAINT");
    resize("nodes: n1");
    lab.reserve("next", "StartTime=2090-01-02T00:00:00 Duration=60 Nodes=n2");
    resize("nodes: n2, end: 2090-01-02T00:00");
    resize("nodes: n3, start: 2090-01-01T09:00, duration: 1h, recur: daily");
}

fn suspended_jobs_are_named(lab: &Lab) {
    lab.bring_into_line(&sized(lab, 8, 2, "nodes: n1"));
    let job = lab.submit("llmgw", "--reservation=gw -t 600");
    lab.started(&job).unwrap();
    lab.must(&format!("scontrol suspend {job}"));
    let run = plan(&lab.snapshot(), &sized(lab, 12, 3, "nodes: n1"), &["--replace"]);
    assert_eq!(run.status, 3, "{run:?}");
    assert!(
        run.prose().contains(&format!("suspended cannot be moved out of it: job {job}")),
        "{run:?}"
    );
    lab.must(&format!("scontrol resume {job}"));
}

fn a_running_job_keeps_its_list(lab: &Lab) {
    lab.bring_into_line(&sized(lab, 8, 2, "nodes: n1"));
    lab.reserve("spare", "StartTime=now Duration=infinite Nodes=n2 CoreCnt=2");
    let job = lab.submit("llmgw", "--reservation=gw,spare -c 4 -t 600");
    lab.started(&job).unwrap();
    hand_over(lab, &sized(lab, 12, 3, "nodes: n1"));
    let expected = if lab.release == "22.05" { "RUNNING gw 0" } else { "RUNNING gw,spare 0" };
    assert_eq!(lab.job(&job), expected, "{}", lab.release);
}

/// The script is cut off after it has deleted the old reservation, and no file is at hand.
fn the_audit_finishes_a_change(lab: &Lab) {
    lab.bring_into_line(&sized(lab, 8, 2, "nodes: n1"));
    let job = lab.submit("llmgw", "--reservation=gw -H");
    let requests = sized(lab, 12, 3, "nodes: n1");
    let result = plan(&lab.snapshot(), &requests, &["--replace", "--format", "json"]).json();
    let commands = strings(&result["commands"]);
    let last = commands
        .iter()
        .position(|line| line.contains("create reservation ReservationName=gw "))
        .unwrap();
    lab.must(&commands[..=last].join("\n"));
    let fix = on_state(&lab.snapshot(), &["audit", "--format", "script"], None);
    assert_eq!(fix.status, 1, "{}: {fix:?}", lab.release);
    assert!(fix.stdout.contains("A change has not finished"), "{}: {fix:?}", lab.release);
    let run = lab.shell(&fix.stdout);
    assert_eq!(run.status, 0, "{}: {fix:?}\n{run:?}", lab.release);
    assert_settled(lab, &requests);
    assert_eq!(lab.job(&job), "PENDING gw 0");
}

fn the_fix_of_a_refusal_is_a_script(lab: &Lab) {
    lab.run_job("bob", "-w n1 -c 30 -t 60");
    let line =
        "scontrol create reservation res=gw users=llmgw nodes=n1 start=now duration=60 corecnt=8";
    let fix = explain(&lab.snapshot(), line, &["--format", "script"]);
    assert_eq!((fix.status, lab.shell(&fix.stdout).status), (1, 0), "{}: {fix:?}", lab.release);
    assert_eq!(lab.reservation_names(), ["gw"]);
    assert!(lab.shell(&fix.stdout).stderr.contains("the name is taken"));
}

fn trimmings(lab: &Lab) {
    lab.must("scontrol create PartitionName=own Nodes=n1 ReqResv=YES DefMemPerCPU=1");
    let comment = if lab.release == "22.05" { "" } else { "Comment=\"ticket 7, Ann's \\$bot\"" };
    lab.reserve(
        "gw",
        &format!(
            "StartTime=now Duration=infinite Nodes=n1 CoreCnt=8 Partition=own MaxStartDelay=10 \
             {comment} Licenses=lic:6 Flags=PURGE_COMP=00:30:00"
        ),
    );
    lab.bring_into_line(&sized(lab, 12, 2, "flags: purge_comp"));
    if lab.release != "22.05" {
        let json = lab.must("scontrol --json show reservations");
        let state = lab.snapshot();
        let (head, rest) = state.split_once("$ scontrol -d show reservations").unwrap();
        let state = format!(
            "{head}$ scontrol --json show reservations\n{json}{}",
            &rest[rest.find("$ scontrol").unwrap()..]
        );
        let script = plan(
            &state,
            &sized(lab, 10, 2, "flags: purge_comp"),
            &["--replace", "--format", "script"],
        );
        assert!(
            script
                .stdout
                .contains("Licenses=lic:6 MaxStartDelay=00:10:00 Flags=PURGE_COMP=00:30:00"),
            "{script:?}"
        );
    }
    let shown = lab.must("scontrol show reservation gw");
    assert!(shown.contains("Licenses=lic:6"), "{shown}");
    assert!(shown.contains("PURGE_COMP=00:30:00"), "{shown}");
    assert!(shown.contains("PartitionName=own"), "{shown}");
    assert!(shown.contains("MaxStartDelay=00:10:00"), "{shown}");
    assert!(
        comment.is_empty() || shown.contains("Comment=ticket 7, Ann's $bot scarve:1"),
        "{shown}"
    );
}

fn exporting(lab: &Lab) {
    lab.reserve(
        "part",
        "StartTime=now Duration=infinite Nodes=n1 CoreCnt=8 Partition=gpu Flags=MAGNETIC",
    );
    lab.reserve("class", "StartTime=now+1days Duration=90 NodeCnt=2 Flags=WEEKLY,REPLACE_DOWN");
    let state = lab.snapshot();
    let result = plan_json(&state, &on_state(&state, &["export"], None).stdout);
    assert_eq!(
        (&result["commands"], result["placements"].as_array().unwrap().len()),
        (&json!([]), 3)
    );
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn the_owners_job_survives_every_change() {
    for lab in releases().map(cluster) {
        for scenario in [
            growing_and_shrinking,
            covered_throughout,
            updates,
            failures_are_undone,
            exporting,
            trimmings,
        ] {
            scenario(&lab);
            lab.clear();
        }
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn every_kind_of_reservation_is_handed_over() {
    for lab in releases().map(cluster) {
        for scenario in [
            run_late,
            cores_stay_when_a_whole_node_is_refused,
            whole_and_partial,
            trading_places,
            in_time,
        ] {
            scenario(&lab);
            lab.clear();
        }
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn odd_jobs_and_fixes() {
    for lab in releases().map(cluster) {
        for scenario in [
            suspended_jobs_are_named,
            a_running_job_keeps_its_list,
            the_audit_finishes_a_change,
            the_fix_of_a_refusal_is_a_script,
        ] {
            scenario(&lab);
            lab.clear();
        }
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn the_accounting_shows_that_an_entry_has_ended() {
    let lab = cluster(newest_release());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("requests.yaml");
    let entries = "over: {users: llmgw, cores: 2, duration: 1m}, \
                   lost: {users: llmgw, cores: 2, duration: 1h}";
    std::fs::write(&path, format!("reservations: {{{entries}}}")).unwrap();
    let live = |format| {
        Run::of(
            scarve().env("PATH", lab.path()).arg("plan").arg(&path).args(["--format", format]),
            "",
        )
    };
    lab.must(&live("script").stdout);
    lab.must("scontrol delete ReservationName=lost; sleep 61");
    let result = live("json").json();
    assert_eq!(
        (&result["ended"], &result["created"]),
        (&json!(["over"]), &json!(["lost"])),
        "{result:#}"
    );
}

/// s1 has shards, m1 has MIG slices, and r1 has threads and cores that are set aside. The partition
/// has defaults that would resize a placeholder.
#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn shards_slices_and_restricted_cores_are_handed_over() {
    let node = "Sockets=2 CoresPerSocket=16 RealMemory=512000";
    let slurm_conf = format!(
        "SelectTypeParameters=CR_Core_Memory,MULTIPLE_SHARING_GRES_PJ\nGresTypes=gpu,shard\n\
         AccountingStorageTRES=gres/gpu,gres/gpu:l40s,gres/gpu:a100,gres/gpu:1g.10gb,\
         gres/shard,gres/shard:l40s\n\
         NodeName=s1 {node} Gres=gpu:l40s:4,shard:16\n\
         NodeName=m1 {node} Gres=gpu:a100:2,gpu:1g.10gb:4\n\
         NodeName=r1 {node} ThreadsPerCore=2 CoreSpecCount=2 RestrictedCoresPerGPU=2 \
         Gres=gpu:a100:4\n\
         PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=4000 DefCpuPerGPU=4\n"
    );
    let kinds = [
        ("s1", &["l40s"; 4][..]),
        ("r1", &["a100"; 4]),
        ("m1", &["a100", "a100", "1g.10gb", "1g.10gb", "1g.10gb", "1g.10gb"]),
    ];
    let lines = kinds.into_iter().flat_map(|(node, kinds)| {
        kinds.iter().enumerate().map(move |(gpu, kind)| {
            let cores = if gpu < 2 { "0-15" } else { "16-31" };
            format!("NodeName={node} Name=gpu Type={kind} File=/dev/nvidia{gpu} Cores={cores}\n")
        })
    });
    let gres_conf = lines.collect::<String>() + "NodeName=s1 Name=shard Count=16\n";
    for release in releases_with_gpus() {
        let lab = Lab::up(release, &slurm_conf, &gres_conf);
        for (node, kind) in [("s1", "l40s"), ("m1", "1g.10gb"), ("r1", "a100")] {
            let sized = |gpus: usize| {
                file(&format!(
                    "users: llmgw, nodes: {node}, gpus: '{kind}:{gpus}', cores: {}",
                    4 * gpus
                ))
            };
            lab.run_job("bob", &format!("-w {node} --gres=gpu:{kind}:1 -t 60"));
            lab.bring_into_line(&sized(1));
            for gpus in [3, 2, 1] {
                let result =
                    plan_json(&lab.snapshot(), &sized(if gpus == 3 { 1 } else { gpus + 1 }));
                let options = result["owner_jobs"][0]["command"]
                    .as_str()
                    .unwrap()
                    .strip_prefix("sbatch ")
                    .unwrap();
                lab.run_job("llmgw", options);
                let script = hand_over(&lab, &sized(gpus));
                lab.cancel("-u llmgw");
                let shown = lab.must("scontrol show reservation gw");
                // On 24.11, scarve cannot predict the pick of shards while the owner's job is on
                // the GPUs.
                let is_warned = release == "24.11" && script.contains("[shared-gpus]");
                assert!(
                    node != "s1"
                        || is_warned
                        || shown.contains(&format!("gres/shard={}", 4 * gpus)),
                    "{shown}"
                );
            }
            lab.clear();
        }
    }
}
