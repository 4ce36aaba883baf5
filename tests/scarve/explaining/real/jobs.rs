//! Random job lines on clusters without jobs, where a job that can run at all starts at once.

use super::{commands, keep, sites};
use crate::real_slurm::lab::Lab;
use crate::support::{explain_json, items, strings};

const JOBS_PER_CLUSTER: usize = 20;

/// What became of the job: `RUNNING`, its reason to wait, or the error.
pub fn fate(lab: &Lab, line: &str) -> String {
    let wait = "for _ in $(seq 80); do now=$(squeue -h -u alice -o '%T %r'); [ \"$now\" = \
                'PENDING None' ] || break; sleep 0.05; done";
    let run = lab.shell(&format!("set -e\n{line} >/dev/null\n{wait}\necho $now"));
    lab.cancel("-u alice");
    if run.status == 0 { run.stdout.trim().replace(" None", "") } else { run.stderr }
}

fn soak(release: &'static str, default_clusters: u64) {
    let mut cases = 0;
    let mut runnable = 0;
    let mut wrong = 0;
    let mut other_words = 0;
    let mut fixes = 0;
    let mut failed_fixes = 0;
    for (seed, mut rng, site) in sites(release, default_clusters) {
        let lab = &site.lab;
        let rack = site.rack(&mut rng);
        let gpus = if release == "22.05" {
            String::new()
        } else {
            format!("TRESPerNode=gres/{}=2,gres/gpu=2", rack.gres())
        };
        let share = format!(
            "ReservationName=own Users=alice Nodes={}1 StartTime=now Duration=infinite \
             Partition=gpu",
            rack.name
        );
        lab.must(&format!(
            "scontrol create reservation {share} CoreCnt=16 {gpus} || scontrol create reservation \
             {share}; sleep 3"
        ));
        let state = lab.snapshot();
        for _ in 0..JOBS_PER_CLUSTER {
            let line =
                format!("sbatch --uid=alice {} --wrap 'sleep 99'", commands::job(&mut rng, &site));
            let real = fate(lab, &line);
            let said = explain_json(&state, &line);
            let report = |what: &str, real: &str| {
                println!(
                    "{what} {}: {line}\n  {real:?}\n  {} {}",
                    keep(&format!("job-{release}-{seed}"), &state),
                    said["error"],
                    said["causes"]
                )
            };
            cases += 1;
            runnable += usize::from(real == "RUNNING");
            if said["verdict"] != if real == "RUNNING" { "accepted" } else { "refused" } {
                wrong += 1;
                report("verdict", &real);
            } else if real != "RUNNING" && !real.contains(said["error"].as_str().unwrap()) {
                other_words += 1;
                report("error", &real);
            }
            if let Some(fix) = items(&said["fixes"]).first().filter(|_| real != "RUNNING") {
                let (fix, fixed) = (
                    strings(&fix["commands"]).join("\n"),
                    fate(lab, &strings(&fix["commands"]).join("\n")),
                );
                fixes += 1;
                failed_fixes += usize::from(fixed != "RUNNING");
                if fixed != "RUNNING" {
                    report("fix", &format!("{fix}: {fixed}"));
                }
            }
        }
    }
    println!(
        "Slurm {release}: {cases} jobs, {runnable} ran; {wrong} wrong verdicts, {other_words} \
         other errors; {fixes} first fixes run, {failed_fixes} did not start"
    );
    assert!(wrong <= 1 + cases / 30 && failed_fixes <= 1 + fixes / 30 && runnable > 0 && fixes > 0);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn jobs_on_26_05() {
    soak("26.05", 2);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn jobs_on_24_11() {
    soak("24.11", 1);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn jobs_on_22_05() {
    soak("22.05", 1);
}
