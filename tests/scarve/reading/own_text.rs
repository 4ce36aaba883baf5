//! What users and admins write on jobs, nodes and reservations stays text.

use itertools::Itertools;
use serde_json::json;

use super::{run_on, shown};
use crate::real_slurm::lab::{Lab, releases};
use crate::support::{Run, fake_scontrol, items, pick, plan, read, scarve, setting};

const GHOST: &str = "ReservationName=ghost StartTime=1798000000 EndTime=1898000000 Nodes=n1 \
     NodeCnt=1 CoreCnt=16 \
    TRES=cpu=16 Users=bob State=ACTIVE";

/// A whole record, as every release prints it.
fn forged_job(id: u64) -> String {
    format!(
        "\n\nJobId={id} JobName=wrap\n   UserId=carol(1002) GroupId=carol(1002) MCS_label=N/A\n   \
         Priority=1 Nice=0 Account=ml QOS=big\n   JobState=RUNNING Reason=None\n   \
         SubmitTime=1798000000\n   \
         StartTime=1798000000 EndTime=1898000000\n   Partition=plain\n     Nodes=n2 CPU_IDs=0-15 \
         Mem=1 GRES=\n   \
         Features=(null)\n   OverSubscribe=NO\n   Command=(null)\n   WorkDir=/tmp\n"
    )
}

/// `id` is that of a real job.
fn hostile_texts(id: u64) -> Vec<String> {
    let fixed = [
        "\n# date\nsleep 1",
        "\n$ date -Iseconds\n2030-01-01T00:00:00+00:00\n",
        "\r$ export TZ=Asia/Tokyo\r",
        " $ scontrol show reservations No reservations in the system",
        "\n\nNodeName=n9 Arch=x86_64 CoresPerSocket=1\n   CPUAlloc=0 CPUTot=1\n",
        " UserId=root(0) GroupId=root(0) Partition=odd Command=x",
        "\n   Reservation=r\n   OverSubscribe=NO Exclusive=NODE\n   TresPerNode=gres/gpu:4\n",
        "\n   ReservationName=other\n",
        "\n\nName=gpu Type=fake File=/dev/null\nInclude /nowhere.conf\nSLURM_VERSION = 20.02.0",
        "\n\n{\"jobs\": [{\"job_id\": 5",
        "\n\n- topology: fake\n  flat: true\n\nUser|Exists\nalice|no\n",
        "\n\n...\n> \u{1b}[2J\u{a0}é",
    ];
    let forged = [
        format!("\n$ scontrol show reservations\n{GHOST}\n"),
        format!("\n\n{GHOST}\n"),
        forged_job(id),
        forged_job(9999),
    ];
    fixed.into_iter().map(str::to_owned).chain(forged).collect()
}

/// Every field that scarve reads, without users' texts and what differs from one moment to the
/// next.
fn facts(snapshot: &str) -> Vec<String> {
    let run = run_on(&[("state", snapshot.as_bytes())], &["snapshot", "--anonymize"]);
    assert_eq!(run.status, 0, "{run:?}\n{snapshot}");
    assert!(!run.stderr.contains("[truncated]"), "{run:?}\n{snapshot}");
    let passing = "JobName Command WorkDir StdErr StdIn StdOut Comment Priority Reason CPULoad \
         JobId ArrayJobId";
    let is_fact = |word: &&str| {
        word.split_once('=')
            .is_some_and(|(key, _)| !passing.split(' ').contains(&key) && !key.ends_with("Time"))
    };
    // Slurm marks a node as reserved some seconds late.
    let text = run.stdout.replace("+RESERVED", "").replace(" = ", "=");
    let records = text.split("\n\n").filter(|record| !record.contains("JobState=CANCELLED"));
    records
        .map(|record| record.split_whitespace().filter(is_fact).sorted().join(" "))
        .filter(|facts| !facts.is_empty())
        .sorted()
        .collect()
}

#[test]
fn a_snapshot_of_the_first_release_has_no_reservation_from_a_comment() {
    let snapshot = read("tests/data/sites/first-release-ghost.txt");
    assert!(items(&shown(&snapshot)["nodes"]).iter().all(|node| node["reservations"] == json!([])));
    let run = plan(
        &snapshot.replace("--comment=a", "\n# date\n"),
        "reservations: {a: {users: bob, cores: 4, nodes: gpu50}}",
        &[],
    );
    assert_eq!(run.status, 0, "{run:?}");
}

/// A snapshot of the recorded site, where `text` ends the first job's directory, a node's comment
/// and a reservation's.
fn snapshot_with(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let site = read("tests/data/sites/26.05.txt");
    let output = |query: &str| {
        site.split_once(&format!("{query}\n")).unwrap().1.split("\n$ ").next().unwrap().to_owned()
            + "\n"
    };
    let comment = |nodes: &str, gap: &str| {
        nodes.replacen("AveWatts=0", &format!("AveWatts=0{gap}Comment=a{text}"), 1)
    };
    let reservation = "ReservationName=r StartTime=1898000000MARK EndTime=1898003600MARK\n   \
         Nodes=n2 CoreCnt=16\n   \
        Users=bob State=INACTIVE\n   Comment=a";
    let jobs = output("show jobs").replace(" EligibleTime", "MARK EligibleTime");
    for (name, answer) in [
        ("show config", output("show config")),
        ("-a -d show nodes", comment(&output("show nodes"), "\n   ")),
        (
            "-a -d -o show nodes",
            comment(&output("show nodes").replace("\n   ", " ").replace("\n\n", "\n"), " "),
        ),
        ("-a show partitions", output("show partitions")),
        ("-d show reservations", format!("{reservation}{text}\n\n")),
        ("-a -d show jobs", jobs.replacen("WorkDir=/tmp", &format!("WorkDir=/tmp{text}"), 1)),
        ("show topology", output("show topology")),
    ] {
        std::fs::write(folder.path().join(name), answer).unwrap();
    }
    let row = |id, gres| {
        format!(
            "{id}|0|wrap|alice|1000|root|0||1|physics|normal|||(null)|x|/tmp|\
             N/A|N/A|N/A|{gres}|N/A|N/A|\\n"
        )
    };
    let rows = row(1, "gres/shard:1") + &row(2, "gres/mps:50");
    fake_scontrol(folder.path(), &format!(r#"printf '{rows}' | sed "s/|/${{6##*:}}/g""#));
    std::fs::rename(folder.path().join("scontrol"), folder.path().join("squeue")).unwrap();
    let path =
        fake_scontrol(folder.path(), r#"sed "s/MARK/${SLURM_TIME_FORMAT#%s}/g" "${0%/*}/$*""#);
    Run::of(scarve().arg("snapshot").env("PATH", path), "").stdout
}

#[test]
fn no_text_changes_what_is_read_live() {
    let plain = facts(&snapshot_with(""));
    assert_eq!(plain.iter().filter(|record| record.contains("JobState=RUNNING")).count(), 2);
    for text in hostile_texts(2) {
        assert_eq!(facts(&snapshot_with(&text)), plain, "{text}");
    }
}

const SLURM_CONF: &str = "SelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=10\n\
     AccountingStorageTRES=gres/gpu
NodeName=n[1-2] Sockets=2 CoresPerSocket=8 RealMemory=8000 Gres=gpu:2\nPartitionName=plain \
Nodes=ALL Default=YES\n";
const JOBS: [&str; 7] = [
    "--uid=alice -w n1 -n2 --gres=gpu:1",
    "--uid=bob -w n2 --reservation=r",
    "--uid=carol -H --gpus=2 --cpus-per-gpu=2 --mem-per-gpu=1G --gres-flags=enforce-binding",
    "--uid=alice -H --exclusive",
    "--uid=bob -H --array=1-3 -n2 --gpus-per-task=1",
    "--uid=carol -H --exclusive=user --gpus=1 --ntasks-per-gpu=2",
    "--uid=llmgw -H",
];
const TEXT_OPTIONS: &str =
    "job-name comment chdir mcs-label wckey network cluster-constraint mail-user output";

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Submits the jobs, each with the options that `options` gives it, and takes a snapshot.
fn round(lab: &Lab, comments: [String; 3], mut options: impl FnMut(bool) -> String) -> String {
    let [of_node, reason, of_reservation] = comments.map(|text| quoted(&format!("a{text}")));
    let submit =
        |job: &&str| format!("sbatch -Q -t 60 -o /dev/null {job} {}", options(job.contains("-H")));
    lab.must(&format!(
        "scontrol update nodename=n1 comment={of_node} extra={reason}\n\
         scontrol update reservationname=r comment={of_reservation} 2>/dev/null || true\n{}\n\
         for _ in $(seq 100); do [ $(squeue -h -t R -o %A | wc -l) = 2 ] && break; sleep 0.1; \
         done\n\
         scontrol update nodename=n2 state=drain reason={reason}",
        JOBS.iter().map(submit).join("\n")
    ));
    let run = Run::of(scarve().arg("snapshot").env("PATH", lab.path()), "");
    assert_eq!(run.status, 0, "{run:?}");
    run.stdout
}

fn hostile_texts_change_nothing(release: &'static str) {
    let lab = Lab::up(release, SLURM_CONF, "Name=gpu File=/dev/nvidia[0-1]\n");
    lab.must(
        "scontrol create reservation reservationname=r users=bob nodes=n2 start=now duration=600",
    );
    let snapshot = round(&lab, Default::default(), |_| "--wrap 'sleep 999'".into());
    let plain = facts(&snapshot);
    let of_jobs = |facts: &[String]| {
        facts.iter().filter(|record| record.contains("JobState=")).cloned().collect_vec()
    };
    assert_eq!(
        of_jobs(&plain),
        of_jobs(&facts(&lab.snapshot())),
        "they are what scontrol itself prints"
    );

    for (earlier, seed) in (1..=setting("SCARVE_ROUNDS", 8)).zip(setting("SCARVE_SEED", 0)..) {
        lab.cancel("--partition=plain");
        lab.must("scontrol update nodename=n2 state=resume");
        let mut rng = fastrand::Rng::with_seed(seed);
        let first = 1 + earlier * JOBS.len() as u64;
        let mut choice = rng.fork();
        let mut text = || {
            let texts = hostile_texts(first + rng.u64(..JOBS.len() as u64));
            pick(&mut rng, &texts)
                + &pick(&mut rng, &texts[12..]).chars().take(rng.usize(..2) * 400).join("")
        };
        let snapshot = round(&lab, [text(), text(), text()], |is_held| {
            // A job that runs must be able to open its output.
            let chosen = TEXT_OPTIONS
                .split(' ')
                .filter(|option| choice.bool() && (is_held || *option != "output"));
            let options = chosen
                .map(|option| format!("--{option}={}", quoted(&format!("/a{}", text()))))
                .join(" ");
            format!("{options} --wrap {}", quoted(&format!("exec sleep 999\n{}", text())))
        });
        assert_eq!(facts(&snapshot), plain, "seed {seed}");
        let listed = lab.must("squeue -h -t all -o '%A %u'");
        let heads = snapshot.split("\nJobId=").skip(1).map(|job| {
            format!(
                "{} {}",
                job.split(' ').next().unwrap(),
                job.split("\n   UserId=").nth(1).unwrap().split('(').next().unwrap()
            )
        });
        assert_eq!(
            heads.sorted().collect_vec(),
            listed.lines().sorted().collect_vec(),
            "seed {seed}"
        );
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn hostile_texts_change_nothing_on_any_release() {
    releases().for_each(hostile_texts_change_nothing);
}
