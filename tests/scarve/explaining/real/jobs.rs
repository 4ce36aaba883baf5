//! Random job lines on clusters without jobs, where a job that can run at all starts at once.

use serde_json::Value;

use super::super::comparison::{Difference, summary};
use super::{Outcomes, SeededSite, commands, exceptions, sites};
use crate::real_slurm::lab::{Lab, releases, reserves_gpus};
use crate::real_slurm::random::Rack;
use crate::support::{explain_json, items, strings};

const JOBS_PER_CLUSTER: usize = 20;
/// The lab has no `sudo`.
pub const SUDO: &str = r#"sudo() { user=$2; shift 2; runuser -u "$user" -- "$@"; }"#;

/// What became of the job: `RUNNING`, its reason to wait, or the error.
pub fn fate(lab: &Lab, line: &str) -> String {
    let wait = r#"
        for _ in $(seq 400); do
            now=$(squeue -h -n wrap -o '%T %r')
            [ "$now" = 'PENDING None' ] || break
            sleep 0.05
        done
        # Only a later pass of the scheduler draws a job into a magnetic reservation.
        if scontrol show reservations | grep -q MAGNETIC; then
            sleep 3
            now=$(squeue -h -n wrap -o '%T %r')
        fi"#;
    let run = lab.shell(&format!("{SUDO}\nset -e\n{line} >/dev/null\n{wait}\necho $now"));
    lab.cancel("--name=wrap");
    if run.status == 0 { run.stdout.trim().replace(" None", "") } else { run.stderr }
}

fn difference(fate: &str, said: &Value) -> Option<Difference> {
    match (said["verdict"].as_str().unwrap(), fate == "RUNNING") {
        ("unknown", _) => Some(Difference::Unknown),
        ("accepted", true) => None,
        ("refused", false) => {
            (!fate.contains(said["error"].as_str().unwrap())).then_some(Difference::ErrorText)
        }
        _ => Some(Difference::Verdict),
    }
}

/// Gives alice part of the rack's first node, or all of it if Slurm refuses the part.
fn reserve_for_alice(lab: &Lab, rack: &Rack) {
    let gpus = if reserves_gpus(lab.release) {
        format!("TRESPerNode=gres/{}=2,gres/gpu=2", rack.gres())
    } else {
        String::new()
    };
    let create = format!(
        "scontrol create reservation ReservationName=own Users=alice Nodes={}1 StartTime=now \
         Duration=infinite Partition=gpu",
        rack.name
    );
    // 22.05 prints the reservation's cores only after some seconds.
    lab.must(&format!("{create} CoreCnt=16 {gpus} || {create}; sleep 3"));
}

/// Puts one job to both the controller and scarve, and submits the first fix if it does not run.
fn compare(lab: &Lab, name: &str, state: &str, line: &str, outcomes: &mut Outcomes) {
    let real = fate(lab, line);
    let said = explain_json(state, line);
    let exception = |difference: Difference| {
        if said["verdict"] == "accepted" {
            exceptions::for_rejected_job(state, line, &real)
        } else {
            exceptions::for_job(difference, &real, &said)
        }
    };
    match difference(&real, &said) {
        None => {
            outcomes.count(if real == "RUNNING" { "rightly accepted" } else { "rightly refused" })
        }
        Some(difference) => match exception(difference) {
            Some(exception) => outcomes.count(format!("{exception} ({difference:?})")),
            None => {
                let details = format!("{difference:?}: {line}\n  {real:?}\n{}", summary(&said));
                outcomes.fail(name, state, &details);
            }
        },
    }
    if let Some(fix) = items(&said["fixes"]).first().filter(|_| real != "RUNNING") {
        let fix = strings(&fix["commands"]).join("\n");
        let fixed = fate(lab, &fix);
        if fixed == "RUNNING" {
            outcomes.count("fix: started");
        } else if let Some(exception) = exceptions::for_rejected_job(state, &fix, &fixed) {
            outcomes.count(format!("fix: {exception}"));
        } else {
            outcomes.fail(name, state, &format!("the fix of {line}\n  {fix}: {fixed}"));
        }
    }
}

fn soak(release: &'static str) {
    let mut outcomes = Outcomes::default();
    for SeededSite { seed, mut rng, site } in sites(release, 1) {
        reserve_for_alice(&site.lab, site.rack(&mut rng));
        let state = site.lab.snapshot();
        for _ in 0..JOBS_PER_CLUSTER {
            let options = commands::job(&mut rng, &site);
            let line = format!("sbatch --uid=alice {options} --wrap 'sleep 99'");
            compare(&site.lab, &format!("job-{release}-{seed}"), &state, &line, &mut outcomes);
        }
    }
    outcomes.assert_sound(release, &["rightly accepted", "fix: started"]);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn random_jobs_get_slurms_verdict_and_a_fix_that_starts() {
    releases().for_each(soak);
}
