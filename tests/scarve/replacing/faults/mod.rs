//! Breaks the script of a change at each of its steps, on a real controller, and then plans again.

mod fault;
mod view;

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;

use self::fault::{AT_A_STEP, BEFOREHAND, Fault};
use self::view::View;
use crate::auditing::real::cluster;
use crate::real_slurm::lab::{Lab, field, releases, reserves_gpus};
use crate::support::{Run, plan, setting, strings};

/// `gw` in one state of the file.
#[derive(Clone, Copy)]
struct Size {
    node: &'static str,
    cores: usize,
    gpus: usize,
}

const SMALL: Size = Size { node: "n1", cores: 8, gpus: 2 };
const LARGE: Size = Size { node: "n1", cores: 20, gpus: 5 };
const ELSEWHERE: Size = Size { node: "n2", ..SMALL };

struct Campaign {
    lab: Lab,
    rng: Rng,
    /// The percentage of all faults that are tried.
    share: usize,
    runs: BTreeMap<Fault, usize>,
}

impl Campaign {
    fn file(&self, size: Option<Size>) -> String {
        let entry = size.map_or(String::new(), |Size { node, cores, gpus }| {
            let gpus = if reserves_gpus(self.lab.release) {
                format!("gpus: {gpus}, ")
            } else {
                String::new()
            };
            format!(
                "  gw: {{users: llmgw, nodes: {node}, cores: {cores}, {gpus}flags: magnetic, \
                 comment: ticket 7}}\n"
            )
        });
        format!("set: test\nreservations:\n  other: {{users: llmgw, nodes: n3, cores: 2}}\n{entry}")
    }

    fn plan(&self, state: &str, size: Option<Size>, format: &str) -> Run {
        let run = plan(
            state,
            &self.file(size),
            &["--replace", "--prune", "--no-repairs", "--format", format],
        );
        assert_eq!(run.status, 0, "{}: {run:?}\n{state}", self.lab.release);
        run
    }

    fn apply(&self, size: Option<Size>) -> Run {
        let script = self.plan(&self.lab.snapshot(), size, "script").stdout;
        let run = self.lab.shell(&script);
        assert!(!script.contains("handover-gap"), "{}: {script}", self.lab.release);
        assert_eq!(
            run.status,
            0,
            "{}: {}\n{run:?}",
            self.lab.release,
            script.rsplit("\napply()").next().unwrap()
        );
        run
    }

    /// Whether `gw` or its stand-in is in force for good, at that size.
    fn owner_holds(&self, view: &View, size: Size) -> bool {
        let gpus = format!("gres/gpu:h200={}", size.gpus);
        let names = ["ReservationName=gw", "ReservationName=scarve-new-gw"];
        names.into_iter().filter_map(|name| view.record(name)).any(|line| {
            field(line, "State") == Some("ACTIVE")
                && field(line, "EndTime").is_some_and(|end| end.starts_with("2099"))
                && field(line, "Nodes") == Some(size.node)
                && field(line, "CoreCnt") == Some(&size.cores.to_string())
                && (!reserves_gpus(self.lab.release) || line.contains(&gpus))
        })
    }

    /// One broken run from `old` to `new`, and the plan that finishes it.
    fn trial(
        &mut self,
        state: &str,
        old: Option<Size>,
        new: Option<Size>,
        fault: Fault,
        step: usize,
    ) {
        let lab = &self.lab;
        let script = self.plan(state, new, "script").stdout;
        let at_first = View::of(lab);
        let disturbance = fault.disturbance(new.or(old).unwrap().node, old.is_some());
        let disturbed = disturbance.as_ref().map(|disturbance| {
            lab.must(&disturbance.begin);
            View::of(lab)
        });
        let before = disturbed.as_ref().unwrap_or(&at_first);

        let run = fault.run(lab, &script, step);
        let after = View::of(lab);
        let body = script.rsplit("\napply()").next().unwrap();
        let context = format!(
            "{} {fault:?} at {step}: {body}\n{run:?}\n{before:#?}\n{after:#?}",
            lab.release
        );
        if let Some((old, new)) = old.zip(new) {
            let is_covered = self.owner_holds(&after, old) || self.owner_holds(&after, new);
            assert!(is_covered, "the owner has nothing: {context}");
        }
        assert_eq!(after.jobs_wherever_they_are(), before.jobs_wherever_they_are(), "{context}");
        check_claims(&run, before, &after, &context);
        if fault == Fault::EditByHand {
            assert_eq!(run.status, 1, "{context}");
            assert_eq!(after.records, before.records, "{context}");
        }

        if let Some(disturbance) = disturbance {
            lab.must(&disturbance.end);
        }
        let second = self.apply(new);
        let was_done = second.stderr.contains("nothing to do");
        assert!(run.status != 0 || was_done, "it was not done: {context}");
        let at_last = View::of(lab);
        let context = format!("{context}\n{at_last:#?}");
        assert!(at_last.records.iter().all(|line| !line.contains("Name=scarve-")), "{context}");
        assert_eq!(
            at_last.jobs_wherever_they_are(),
            at_first.jobs_wherever_they_are(),
            "{context}"
        );
        if old.is_some() && new.is_some() {
            assert_eq!(at_last.jobs, at_first.jobs, "{context}");
            let own = at_last.record("ReservationName=gw").unwrap();
            assert!(own.contains("Licenses=lic:6"), "{context}");
            assert!(own.contains("MaxStartDelay=00:10:00"), "{context}");
        }
        *self.runs.entry(fault).or_default() += 1;
    }

    /// Goes back and forth between two states until each chosen fault has hit each way. `after`
    /// runs on arrival.
    fn alternate(&mut self, sizes: [Option<Size>; 2], mut after: impl FnMut(&Lab, Option<Size>)) {
        let mut faults: [Option<Vec<(Fault, usize)>>; 2] = [None, None];
        for way in (0..2).cycle() {
            let old = sizes[way];
            let new = sizes[1 - way];
            let state = self.lab.snapshot();
            assert!(
                strings(&self.plan(&state, old, "json").json()["commands"]).is_empty(),
                "{state}"
            );
            if way == 0 && faults.iter().all(|left| left.as_ref().is_some_and(Vec::is_empty)) {
                return;
            }
            let left = faults[way].get_or_insert_with(|| {
                let steps = strings(&self.plan(&state, new, "json").json()["commands"]).len();
                let all = AT_A_STEP
                    .into_iter()
                    .cartesian_product(0..steps)
                    .chain(BEFOREHAND.map(|fault| (fault, 0)));
                let mut chosen = all.filter(|_| steps > 0).collect_vec();
                self.rng.shuffle(&mut chosen);
                chosen.truncate((chosen.len() * self.share).div_ceil(100));
                chosen
            });
            match left.pop() {
                Some((fault, step)) => self.trial(&state, old, new, fault, step),
                None => drop(self.apply(new)),
            }
            after(&self.lab, new);
        }
    }
}

/// Everything that the script said of the cluster has to be so.
fn check_claims(run: &Run, before: &View, after: &View, context: &str) {
    assert!(before == after || !run.stdout.contains("nothing was left behind"), "{context}");
    assert!(run.status == 0 || !run.stdout.contains("done:"), "{context}");
    let claims =
        run.stdout.lines().filter_map(|line| line.strip_prefix("scarve: ")?.split_once(' '));
    for (name, claim) in claims.filter(|(name, _)| name.contains("Name=")) {
        assert_eq!(after.record(name).is_some(), claim != "is gone", "{name} {claim}: {context}");
    }
}

/// None of the jobs that wait can start unless a hold is lost, or the reservation is.
fn submit_waiting_jobs(lab: &Lab) {
    let array = lab.submit("llmgw", "--reservation=gw --array=1-4 --begin=now+1day -t 60");
    let favoured = lab.submit("llmgw", "--reservation=gw --begin=now+1day -t 60");
    lab.must(&format!("scontrol hold {array}_2; scontrol update JobId={favoured} Priority=7777"));
    // 22.05 keeps only the first of a list that is given in an update.
    lab.submit(
        "llmgw",
        if lab.release == "22.05" { "--reservation=gw -H" } else { "--reservation=other,gw -H" },
    );
    let exited = lab.submit("llmgw", "--reservation=gw -t 60");
    lab.started(&exited).unwrap();
    lab.must(&format!(
        "scontrol requeuehold State=SpecialExit {exited}\nuntil squeue -h -j {exited} -o %T | \
         grep -q SPECIAL_EXIT; do sleep 0.2; done"
    ));
}

/// Gives `gw` the attributes and the jobs that a change has to bring through untouched.
fn start_service(campaign: &Campaign) {
    campaign.apply(Some(SMALL));
    campaign.lab.must(
        "scontrol update ReservationName=gw Licenses=lic:6 MaxStartDelay=10 Flags=IGNORE_JOBS",
    );
    submit_waiting_jobs(&campaign.lab);
}

fn on_each_release(changes: &str, run: impl Fn(&mut Campaign)) {
    for release in releases() {
        let seed = setting("SCARVE_SEED", 0) + u64::from(release.as_bytes()[1]);
        let mut campaign = Campaign {
            lab: cluster(release),
            rng: Rng::with_seed(seed),
            share: setting("SCARVE_FAULTS", 2) as usize,
            runs: BTreeMap::new(),
        };
        campaign.apply(None);
        run(&mut campaign);
        let count: usize = campaign.runs.values().sum();
        println!("{release}: {count} broken {changes} lost nothing: {:?}", campaign.runs);
        assert!(count > 0, "no fault was tried");
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn creates_and_prunes() {
    on_each_release("creates and prunes", |campaign| {
        campaign.alternate([None, Some(SMALL)], |lab, size| {
            lab.cancel("-u llmgw");
            if size.is_some() {
                lab.run_job("llmgw", "--reservation=gw -t 600");
                lab.submit("llmgw", "--reservation=gw -H");
            } else if lab.release == "22.05" {
                // This release has no comments, so nothing is pruned there.
                lab.must("scontrol delete ReservationName=gw");
            }
        });
    });
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn moves() {
    on_each_release("moves", |campaign| {
        start_service(campaign);
        campaign.alternate([Some(SMALL), Some(ELSEWHERE)], |_, _| {});
    });
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn resizes() {
    on_each_release("resizes", |campaign| {
        start_service(campaign);
        let lab = &campaign.lab;
        lab.run_job("llmgw", "--reservation=gw -c 2 --gres=gpu:1");
        // The first outsider ends long before the service does. The second waits, and would start
        // if the owner's cores were free for a moment.
        lab.run_job("bob", "-w n1 -c 4 --gres=gpu:1 -t 600");
        lab.submit("alice", "-w n1 -c 22 --mem=1G -t 600");
        campaign.alternate([Some(SMALL), Some(LARGE)], |_, _| {});
    });
}
