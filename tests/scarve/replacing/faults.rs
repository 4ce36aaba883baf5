//! Breaks the script of a change at each of its steps, on a real controller, and then plans again.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;

use crate::auditing::real::cluster;
use crate::real_slurm::lab::{Lab, field};
use crate::support::{Run, chance, plan, setting, strings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Fails,
    FailsAfterEffect,
    Interrupted,
    Killed,
    PipeClosed,
    /// The command takes effect, and neither it nor any later one gets an answer.
    ControllerLost,
    /// These three happen between the plan and its script.
    MemoryHog,
    Drain,
    EditByHand,
}

const AT_A_STEP: [Fault; 6] = [
    Fault::Fails,
    Fault::FailsAfterEffect,
    Fault::Interrupted,
    Fault::Killed,
    Fault::PipeClosed,
    Fault::ControllerLost,
];
const BEFOREHAND: [Fault; 3] = [Fault::MemoryHog, Fault::Drain, Fault::EditByHand];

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
    share: u32,
    runs: BTreeMap<Fault, usize>,
}

impl Campaign {
    fn file(&self, size: Option<Size>) -> String {
        let entry = size.map_or(String::new(), |Size { node, cores, gpus }| {
            let gpus =
                if self.lab.release == "22.05" { String::new() } else { format!("gpus: {gpus}, ") };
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

    /// The jobs, and then the reservations and partitions without what an update changes by the
    /// way.
    fn look(&self) -> (Vec<String>, Vec<String>) {
        let shown = self.lab.must(
            "squeue -h -r -S i -o 'JOB %i %T %Q %v %r'; scontrol -o show reservations; scontrol \
             -a -o show partitions",
        );
        let job = |line: &str| {
            line.split(' ')
                .enumerate()
                .filter(|(at, word)| *at < 5 || word.contains("Held"))
                .map(|(_, word)| word)
                .join(" ")
        };
        let is_noise = |word: &&str| word.starts_with("CoreIDs=") || word.starts_with("NodeName=");
        let item = |line: &str| {
            line.split_whitespace()
                .filter(|word| !is_noise(word))
                .join(" ")
                .replace("IGNORE_JOBS,", "")
        };
        let (jobs, items): (Vec<_>, Vec<_>) =
            shown.lines().partition(|line| line.starts_with("JOB"));
        (jobs.into_iter().map(job).collect(), items.into_iter().map(item).collect())
    }

    /// Runs the script with `scontrol` wrapped, so that its changing commands are counted.
    fn run_with(&self, script: &str, fault: Fault, step: usize) -> Run {
        let action = match fault {
            Fault::Fails => "return 1",
            Fault::FailsAfterEffect => "command scontrol \"$@\"; return 1",
            Fault::Interrupted => "command scontrol \"$@\"; kill -INT $$; return",
            Fault::Killed => "command scontrol \"$@\"; kill -KILL $$; return",
            Fault::PipeClosed => "kill -KILL \"$(cat reader)\"; sleep 0.05",
            Fault::ControllerLost => "command scontrol \"$@\"; : >lost; return 1",
            _ => ":",
        };
        self.lab.shell(&format!(
            "rm -f lost pipe; echo 0 >count; mkfifo pipe; cat pipe >said & echo $! >reader\ncat \
             >apply.sh <<'END_OF_SCRIPT'\nscontrol() {{\n[ ! -e lost ] || return 1\ncase $1 in \
             create | update | delete)\nread -r count <count; echo $((count + 1)) >count\nif [ \
             $count = {step} ]; then {action}; fi\nesac\ncommand scontrol \
             \"$@\"\n}}\n{script}END_OF_SCRIPT\nenv --default-signal sh apply.sh >pipe 2>&1; \
             status=$?; wait; cat said; exit $status"
        ))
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
        let node = new.or(old).unwrap().node;
        let (disturbance, repair) = match fault {
            Fault::MemoryHog => (
                format!(
                    "free=$(scontrol -o show node {node} | sed 's/.* RealMemory=\\([0-9]*\\) \
                     AllocMem=\\([0-9]*\\).*/\\1-\\2/')\nsbatch --uid=bob -J hog -w {node} -c 1 \
                     --mem=$(($free)) --wrap 'sleep 9999'\nfor _ in $(seq 200); do squeue -h -n \
                     hog -t running | grep -q . && exit; sleep 0.2; done; exit 1"
                ),
                "scancel -n hog; while squeue -h -n hog | grep -q .; do sleep 0.1; done".to_owned(),
            ),
            Fault::Drain => (
                format!("scontrol update NodeName={node} State=DRAIN Reason=test"),
                format!(
                    "scontrol update NodeName={node} State=RESUME\nwhile scontrol show node \
                     {node} | grep -q NOT_RESPONDING; do sleep 0.2; done"
                ),
            ),
            Fault::EditByHand if old.is_some() => (
                "scontrol update ReservationName=gw Users+=carol Flags=IGNORE_JOBS".into(),
                String::new(),
            ),
            Fault::EditByHand => (
                format!(
                    "scontrol create reservation res=by-hand users=bob nodes={node} start=now \
                     duration=60 corecnt=2"
                ),
                "scontrol delete res=by-hand".into(),
            ),
            _ => Default::default(),
        };
        let (mut jobs_before, mut items_before) = self.look();
        let jobs_at_first = jobs_before.clone();
        if !disturbance.is_empty() {
            lab.must(&disturbance);
            (jobs_before, items_before) = self.look();
        }
        let run = self.run_with(&script, fault, step);
        let (jobs, items) = self.look();
        let body = script.rsplit("\napply()").next().unwrap();
        let context = format!(
            "{} {fault:?} at {step}: {body}\n{run:?}\n{items:#?}\n{jobs_before:#?}\n{jobs:#?}",
            lab.release
        );

        if let Some((old, new)) = old.zip(new) {
            let holds = |line: &String, size: Size| {
                matches!(field(line, "ReservationName"), Some("gw" | "scarve-new-gw"))
                    && field(line, "State") == Some("ACTIVE")
                    && field(line, "EndTime").is_some_and(|end| end.starts_with("2099"))
                    && field(line, "Nodes") == Some(size.node)
                    && field(line, "CoreCnt") == Some(&size.cores.to_string())
                    && (lab.release == "22.05"
                        || line.contains(&format!("gres/gpu:h200={}", size.gpus)))
            };
            assert!(
                items.iter().any(|line| holds(line, old) || holds(line, new)),
                "the owner has nothing: {context}"
            );
        }
        let without_reservation = |jobs: &[String]| {
            jobs.iter()
                .map(|job| {
                    job.split(' ')
                        .enumerate()
                        .filter(|(at, _)| *at != 4)
                        .map(|(_, word)| word)
                        .join(" ")
                })
                .collect_vec()
        };
        assert_eq!(without_reservation(&jobs), without_reservation(&jobs_before), "{context}");
        self.check_claims(&run, &items, (&jobs, &items) == (&jobs_before, &items_before), &context);
        if fault == Fault::EditByHand {
            assert_eq!(run.status, 1, "{context}");
            assert_eq!(items, items_before, "{context}");
        }
        if !repair.is_empty() {
            lab.must(&repair);
        }

        let second = self.apply(new);
        assert!(
            run.status != 0 || second.stderr.contains("nothing to do"),
            "it was not done: {context}"
        );
        let (jobs, items) = self.look();
        assert!(items.iter().all(|line| !line.contains("Name=scarve-")), "{context}\n{items:#?}");
        if old.is_some() && new.is_some() {
            assert_eq!(jobs, jobs_at_first, "{context}");
            let own = items.iter().find(|line| line.starts_with("ReservationName=gw ")).unwrap();
            assert!(own.contains("Licenses=lic:6"), "{context}\n{own}");
            assert!(own.contains("MaxStartDelay=00:10:00"), "{context}\n{own}");
        }
        assert_eq!(without_reservation(&jobs), without_reservation(&jobs_at_first), "{context}");
        *self.runs.entry(fault).or_default() += 1;
    }

    fn check_claims(&self, run: &Run, items: &[String], is_unchanged: bool, context: &str) {
        assert!(is_unchanged || !run.stdout.contains("nothing was left behind"), "{context}");
        assert!(run.status == 0 || !run.stdout.contains("done:"), "{context}");
        for claim in run.stdout.lines().filter_map(|line| line.strip_prefix("scarve: ")) {
            let Some((item, rest)) =
                claim.split_once(' ').filter(|(item, _)| item.contains("Name="))
            else {
                continue;
            };
            let exists = items.iter().any(|line| line.starts_with(&format!("{item} ")));
            assert_eq!(exists, rest != "is gone", "{claim}: {context}");
        }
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
                let mut chosen =
                    all.filter(|_| steps > 0 && chance(&mut self.rng, self.share)).collect_vec();
                self.rng.shuffle(&mut chosen);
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

fn campaign(release: &'static str) {
    let seed = setting("SCARVE_SEED", 0);
    let share = setting("SCARVE_FAULTS", 3) as u32;
    let rng = Rng::with_seed(seed + u64::from(release.as_bytes()[1]));
    let mut campaign = Campaign { lab: cluster(release), rng, share, runs: BTreeMap::new() };
    campaign.apply(None);

    campaign.alternate([None, Some(SMALL)], |lab, size| {
        lab.cancel("-u llmgw");
        // 22.05 has no comments, so nothing is pruned there.
        if size.is_none() && release == "22.05" {
            lab.must("scontrol delete ReservationName=gw");
        } else if size.is_some() {
            lab.run_job("llmgw", "--reservation=gw -t 600");
            lab.submit("llmgw", "--reservation=gw -H");
        }
    });

    campaign.apply(Some(SMALL));
    campaign.lab.must(
        "scontrol update ReservationName=gw Licenses=lic:6 MaxStartDelay=10 Flags=IGNORE_JOBS",
    );
    submit_waiting_jobs(&campaign.lab);
    campaign.alternate([Some(SMALL), Some(ELSEWHERE)], |_, _| {});

    // The first outsider ends long before the service does. The second needs some of the owner's
    // cores.
    let lab = &campaign.lab;
    lab.run_job("llmgw", "--reservation=gw -c 2 --gres=gpu:1");
    lab.run_job("bob", "-w n1 -c 4 --gres=gpu:1 -t 600");
    lab.submit("alice", "-w n1 -c 22 --mem=1G -t 600");
    campaign.alternate([Some(SMALL), Some(LARGE)], |_, _| {});

    let total: usize = campaign.runs.values().sum();
    println!(
        "{release}: {total} broken runs lost nothing, and one more plan finished each: {:?}",
        campaign.runs
    );
    assert!(total > 0);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn on_26_05() {
    campaign("26.05");
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn on_24_11() {
    campaign("24.11");
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn on_22_05() {
    campaign("22.05");
}
