//! Random resizes of a service's reservation on busy nodes. The restarted service has to start at
//! once, on GPUs that it had if it shrank, unless the plan said when it would.

use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::Itertools;

use crate::auditing::real::cluster;
use crate::real_slurm::lab::{Lab, newest_release, releases, reserves_gpus};
use crate::support::{chance, expand, items, pick, plan, rules, setting};

#[derive(Debug, Default)]
struct Tally {
    started_at_once: usize,
    told_when: usize,
    with_a_gap: usize,
    kept_its_gpus: usize,
    changed_gpus: usize,
    not_placed: usize,
}

/// Others take what they can of both nodes, for a shorter or a longer time than the service runs.
fn crowd(lab: &Lab, rng: &mut Rng) {
    let mut job = |node: &str| {
        let cores = pick(rng, &[1, 2, 4, 6]);
        let gpus = rng.u32(..3);
        let limit = pick(rng, &["60", "2-0", "30-0"]);
        format!(
            "sbatch --uid=bob -w {node} -c {cores} --gres=gpu:{gpus} --mem=1G -t {limit} --wrap \
             'sleep 9999'\n"
        )
    };
    let jobs = ["n1", "n1", "n1", "n2", "n2"].map(&mut job).concat();
    lab.cancel("-u bob");
    lab.must(&format!("{jobs}sleep 1.5; scancel -u bob -t pending"));
    // Some leave again, so that what is free is not simply the top of each socket.
    let running = lab.must("squeue -h -u bob -o %i");
    let leaving = running.lines().filter(|_| chance(rng, 35)).join(" ");
    if !leaving.is_empty() {
        lab.cancel(&leaving);
    }
}

fn gpus_of(job: &str) -> BTreeSet<usize> {
    job.split("IDX:")
        .nth(1)
        .into_iter()
        .flat_map(|list| expand(list.split(')').next().unwrap()))
        .collect()
}

fn resizes(release: &'static str) {
    let lab = cluster(release);
    let wanted = setting("SCARVE_RESIZES", 4) as usize;
    let rng = &mut Rng::with_seed(setting("SCARVE_SEED", 0) + u64::from(release.as_bytes()[1]));
    lab.reserve("neighbour", "StartTime=now Duration=3-0 Nodes=n1 CoreCnt=2");
    let mut tally = Tally::default();
    let mut had = None::<BTreeSet<usize>>;
    while tally.started_at_once + tally.told_when < wanted {
        crowd(&lab, rng);
        let gpus = rng.usize(1..=6);
        let nodes = pick(rng, &["n1", "n1", "n1", "n1", "'n[1-2]'"]);
        let cores = gpus * rng.usize(1..=3) + rng.usize(..3);
        let gpus = if reserves_gpus(release) { format!("gpus: {gpus}, ") } else { String::new() };
        let file = format!(
            "reservations: {{gw: {{users: llmgw, nodes: {nodes}, cores: {cores}, {gpus}memory: \
             8G}}}}"
        );
        let state = lab.snapshot();
        let pull = chance(rng, 25).then_some("--pull-forward");
        let planned = |format| {
            plan(
                &state,
                &file,
                &["--replace", "--no-repairs", "--format", format]
                    .into_iter()
                    .chain(pull)
                    .collect_vec(),
            )
        };
        let result = planned("json").json();
        if result["status"] != "placed" {
            tally.not_placed += 1;
            continue;
        }
        let script = planned("script").stdout;
        let run = lab.shell(&script);
        let context = format!("{release}: {file} {pull:?}\n{run:?}\n{result:#}\n{state}");
        assert_eq!(run.status, 0, "{context}");
        lab.cancel("-u llmgw");
        let options =
            result["owner_jobs"][0]["command"].as_str().unwrap().strip_prefix("sbatch ").unwrap();
        let service =
            lab.submit("llmgw", &format!("{options} --time={}", pick(rng, &["5-0", "0"])));
        let is_pulled = rules(&result).contains(&"pull-forward");
        let started =
            lab.started(&service).or_else(|| if is_pulled { None } else { lab.started(&service) });
        assert!(started.is_some() || is_pulled, "{context}");
        assert!(!is_pulled || pull.is_some(), "{context}");
        let is_resize = items(&result["changes"]).iter().any(|change| change["by"] == "replace");
        let has = started.as_deref().map(gpus_of);
        if is_resize {
            *if started.is_some() { &mut tally.started_at_once } else { &mut tally.told_when } += 1;
            tally.with_a_gap += usize::from(rules(&result).contains(&"handover-gap"));
            // Only the newest release confines the owner's jobs to the reserved GPUs, so that they show which
            // those are.
            if let Some((had, has)) =
                had.as_ref().zip(has.as_ref()).filter(|_| release == newest_release())
            {
                let is_kept = had.is_subset(has) || has.is_subset(had);
                if !is_kept {
                    println!(
                        "GPUs {had:?} became {has:?}: {}",
                        result["changes"][0]["differences"]
                    );
                }
                *if is_kept { &mut tally.kept_its_gpus } else { &mut tally.changed_gpus } += 1;
            }
        }
        // A reservation that was pulled forward is whole again once the jobs in its way have gone.
        if is_pulled {
            lab.cancel("-u bob");
        }
        had = lab.started(&service).as_deref().map(gpus_of);
        assert!(had.is_some(), "{context}");
    }
    println!("{release}: {tally:?}");
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn the_restarted_service_starts() {
    releases().for_each(resizes);
}
