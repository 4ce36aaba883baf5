//! The lines of `tests/data/situations`, each put to a real controller and to scarve.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::super::comparison::{Difference, difference, summary};
use super::jobs::{SUDO, fate};
use super::reservations::outcome;
use super::{Outcomes, exceptions};
use crate::real_slurm::lab::{Lab, releases};
use crate::support::{Run, epoch, explain_json, items, read, repository, scarve, strings};

const SLURM_CONF: &str = r"SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu,tmpdisk,mps,shard
Licenses=matlab:10,ansys:2
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/tmpdisk,gres/shard,gres/mps,license/matlab
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=8000
NodeName=g1 Gres=gpu:a100:2,tmpdisk:800G,shard:8
NodeName=g2 Gres=gpu:a100:2,tmpdisk:800G,mps:200
NodeName=n[1-4]
PartitionName=main Nodes=ALL Default=YES
PartitionName=second Nodes=n[3-4]
";
const GRES_CONF: &str = r"NodeName=g[1-2] Name=gpu Type=a100 File=/dev/nvidia0 Cores=0-3
NodeName=g[1-2] Name=gpu Type=a100 File=/dev/nvidia1 Cores=4-7
NodeName=g[1-2] Name=tmpdisk Count=800G Flags=CountOnly
NodeName=g1 Name=shard Count=8
NodeName=g2 Name=mps Count=200
";
/// dave has no association, and llmgw is an operator.
const OWNERS: &str = r"useradd dave
    groupadd hollow
    groupadd -U alice,bob team
    sacctmgr -i add qos high
    sacctmgr -i add account optics parent=physics
    sacctmgr -i add user carol account=optics
    sacctmgr -i modify user carol set defaultaccount=ml || true
    sacctmgr -i modify user alice set qos+=high
    sacctmgr -i modify user llmgw set adminlevel=operator";
/// So many seconds may pass between a snapshot and the command that it is compared with.
const CLOCK_SLACK: i64 = 90;

struct Stage {
    lab: Lab,
    /// Holds a `getent` that asks the lab.
    programs: tempfile::TempDir,
    /// The snapshot, until a command changes the cluster.
    state: Option<String>,
}

impl Stage {
    fn up(release: &'static str, settings: &str) -> Self {
        let lab = Lab::up(release, &format!("{settings}\n{SLURM_CONF}"), GRES_CONF);
        lab.must(OWNERS);
        let programs = tempfile::tempdir().unwrap();
        let getent = programs.path().join("getent");
        let tool = repository("tests/lab/slurm-lab");
        let script = format!("#!/bin/sh\nexec {} run {} getent \"$@\"\n", tool.display(), lab.name);
        std::fs::write(&getent, script).unwrap();
        std::fs::set_permissions(getent, std::fs::Permissions::from_mode(0o755)).unwrap();
        Self { lab, programs, state: None }
    }

    fn live(&self, arguments: &[&str]) -> Run {
        let path = format!("{}:{}", self.programs.path().display(), self.lab.path());
        Run::of(scarve().args(arguments).env("PATH", path), "")
    }

    fn state(&mut self) -> &str {
        if self.state.is_none() {
            self.state = Some(self.live(&["snapshot"]).stdout);
        }
        self.state.as_deref().unwrap()
    }

    /// Only a live cluster can be asked about the users and groups that a line names.
    fn explain(&mut self, line: &str) -> Value {
        if line.contains("Groups") || line.contains("nosuch") && line.contains("Users") {
            self.live(&["explain", "--format=json", line]).json()
        } else {
            explain_json(self.state(), line)
        }
    }

    fn clear(&mut self) {
        self.lab.cancel("--name=keep");
        for name in self.lab.reservation_names() {
            self.lab.must(&format!("scontrol delete ReservationName={name}"));
        }
        self.state = None;
    }

    fn compare_job(&mut self, line: &str) -> Result<(), String> {
        let said = self.explain(line);
        let real = fate(&self.lab, line);
        let is_right = match said["verdict"].as_str().unwrap() {
            "accepted" if warns_of_wait(&said) => real.starts_with("PENDING"),
            "accepted" => real == "RUNNING",
            "refused" => real.contains(said["error"].as_str().unwrap()),
            _ => false,
        };
        if !is_right {
            return Err(format!("{real}\n{}", summary(&said)));
        }
        let Some(fix) = items(&said["fixes"]).first() else { return Ok(()) };
        let fix = strings(&fix["commands"]).join("\n");
        match fate(&self.lab, &fix) {
            fate if fate == "RUNNING" => Ok(()),
            fate if fate.starts_with("PENDING") && warns_of_wait(&self.explain(&fix)) => Ok(()),
            fate => Err(format!("the fix {fix}: {fate}")),
        }
    }

    fn compare_reservation(&mut self, line: &str) -> Result<(), String> {
        let said = self.explain(line);
        let real = outcome(&self.lab, &format!("{SUDO}\n{line}"));
        let end = real["end"].as_i64().filter(|_| said["verdict"] == "accepted");
        let ends_otherwise =
            end.is_some_and(|end| (end - epoch(&said["holds"]["end"])).abs() > CLOCK_SLACK);
        let mut faults = Vec::from_iter(
            difference(&real, &said)
                .or(ends_otherwise.then_some(Difference::Holds))
                .filter(|&difference| exceptions::for_reservation(difference, &said).is_none())
                .map(|difference| {
                    format!(
                        "{difference:?}: {} {} {}\n{}",
                        real["error"],
                        real["holds"],
                        real["end"],
                        summary(&said)
                    )
                }),
        );
        if line.contains(" update ") {
            self.state.take_if(|_| real["accepted"] == true);
        } else {
            if let Some(fix) = items(&said["fixes"]).first().filter(|_| real["accepted"] == false) {
                let fix = strings(&fix["commands"]).join("\n");
                let run = self.lab.shell(&format!("set -e\n{fix}"));
                faults.extend((run.status != 0).then(|| format!("the fix {fix}: {}", run.stderr)));
            }
            for name in self.lab.reservation_names().iter().filter(|name| name.starts_with("probe"))
            {
                self.lab.must(&format!("scontrol delete ReservationName={name}"));
            }
        }
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
    }

    fn run(&mut self, file: &str, outcomes: &mut Outcomes) {
        let text = read(&format!("tests/data/situations/{file}.txt"));
        for paragraph in text.split("\n\n") {
            for short in paragraph.lines().filter(|line| !line.starts_with('#')) {
                let line = spelled_out(short);
                let verdict = if short.starts_with('$') {
                    self.state = None;
                    if self.lab.shell(&line).status == 0 {
                        continue;
                    }
                    outcomes.count(format!("skipped from: {short}"));
                    break;
                } else if line.contains("sbatch") {
                    self.compare_job(&line)
                } else {
                    self.compare_reservation(&line)
                };
                match verdict {
                    Ok(()) => outcomes.count("right"),
                    Err(details) => {
                        let name = format!("{file}-{}-{}", self.lab.release, outcomes.faults.len());
                        outcomes.fail(&name, self.state(), &format!("{short}\n  {details}"));
                    }
                }
            }
            self.clear();
        }
    }
}

fn warns_of_wait(said: &Value) -> bool {
    items(&said["warnings"]).iter().any(|warning| {
        warning["rule"] == "licenses" || warning["message"].to_string().contains("cannot start")
    })
}

/// The command that a line of the files stands for.
fn spelled_out(line: &str) -> String {
    let create = |name: &str, keys: &str| {
        let length = if keys.contains("EndTime=") { "" } else { "Duration=60" };
        format!("scontrol create reservation ReservationName={name} StartTime=now {length} {keys}")
    };
    let submit = |user: &str, options: &str| {
        format!("sudo -u {user} sbatch -t 10 {options} --wrap 'sleep 999'")
    };
    let (verb, rest) = line.trim_start_matches("$ ").split_once(' ').unwrap();
    let (first, others) = rest.split_once(' ').unwrap_or((rest, ""));
    match verb {
        "create" => create("probe", rest),
        "update" => format!("scontrol update ReservationName=probe {rest}"),
        "job" => submit(first, others),
        // The exit status of some releases' scontrol says nothing.
        "make" => {
            format!("{}; scontrol show reservation {first} | grep -q Nodes=", create(first, others))
        }
        "keep" => {
            let job = submit(first, &format!("-J keep {others}"));
            format!(
                "{SUDO}\n{job} && while squeue -h -o '%T %r' | grep -qx 'PENDING None'; \
                 do sleep 0.1; done"
            )
        }
        _ => line.to_owned(),
    }
}

/// This takes minutes, so it runs on the newest release, or on the one that is asked for.
fn check(settings: &str, files: &[&str]) {
    let release = releases().next().unwrap();
    let mut stage = Stage::up(release, settings);
    let mut outcomes = Outcomes::default();
    files.iter().for_each(|file| stage.run(file, &mut outcomes));
    outcomes.assert_sound(release, &["right"]);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn access_where_associations_are_enforced() {
    check("AccountingStorageEnforce=associations", &["access"]);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn access_where_they_are_not() {
    check("", &["access"]);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn times_and_stacked_reservations() {
    check("", &["time", "stacked"]);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn other_resources_and_job_lines() {
    check("", &["resources", "job_lines"]);
}
