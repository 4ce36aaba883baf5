//! What a site's configuration does to a plan. `real_slurm::sites` puts the same rules to real
//! controllers.

mod harm;
mod nodes;
mod outsiders;
mod owner;
mod setup;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{items, plan_json, strings};
use crate::transcript::requests;

const SETTINGS: &str = r"ClusterName=test
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageTRES=gres/gpu,gres/gpu:a100
GresTypes=gpu
DefMemPerCPU=100
NodeName=g[1-4] Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4
PartitionName=gpu Nodes=g[1-4] Default=YES
";
const DEVICES: &str = r"NodeName=g[1-4] Name=gpu Type=a100 File=/dev/nvidia0 Cores=0-7
NodeName=g[1-4] Name=gpu Type=a100 File=/dev/nvidia1 Cores=0-7
NodeName=g[1-4] Name=gpu Type=a100 File=/dev/nvidia2 Cores=8-15
NodeName=g[1-4] Name=gpu Type=a100 File=/dev/nvidia3 Cores=8-15
";

/// An idle cluster, as its conf files describe it.
#[derive(Clone)]
struct Site {
    release: &'static str,
    slurm_conf: String,
    gres_conf: String,
    /// Further sections of the state.
    more: String,
}

impl Site {
    /// Four nodes with 2 x 8 cores and 2 x 2 a100, in one partition.
    fn tidy() -> Self {
        Self {
            release: "26.05.5",
            slurm_conf: SETTINGS.into(),
            gres_conf: DEVICES.into(),
            more: String::new(),
        }
    }

    /// Each line takes the place of the one with its key, as those of a setup do.
    fn with(mut self, lines: &str) -> Self {
        let key = |line: &str| {
            let is_named = line.starts_with("PartitionName=") || line.starts_with("NodeName=");
            line.split(if is_named { ' ' } else { '=' }).next().unwrap().to_owned()
        };
        let kept =
            self.slurm_conf.lines().filter(|old| lines.lines().all(|new| key(new) != key(old)));
        self.slurm_conf = kept.chain(lines.lines()).map(|line| format!("{line}\n")).join("");
        self
    }

    fn devices(self, gres_conf: &str) -> Self {
        Self { gres_conf: gres_conf.into(), ..self }
    }

    fn and(self, command: &str, output: &str) -> Self {
        Self { more: format!("{}$ {command}\n{output}\n", self.more), ..self }
    }

    fn text(&self) -> String {
        let Self { release, slurm_conf, gres_conf, more } = self;
        format!(
            r"$ date -Iseconds
2027-01-04T08:00:00+00:00
$ scontrol --version
slurm {release}
$ cat slurm.conf
{slurm_conf}$ cat gres.conf
{gres_conf}
{more}"
        )
    }

    fn plan(&self, keys: &str) -> Value {
        plan_json(&self.text(), &requests(&[("r", keys)]))
    }

    fn placed(&self, keys: &str) -> Value {
        let plan = self.plan(keys);
        assert_eq!(plan["status"], "placed", "{plan:#}");
        plan
    }

    /// The rules by which it is declined.
    fn causes(&self, keys: &str) -> Vec<String> {
        let plan = self.plan(keys);
        assert_eq!(plan["status"], "infeasible", "{plan:#}");
        items(&plan["core"]["causes"])
            .iter()
            .map(|cause| cause["rule"].as_str().unwrap().to_owned())
            .collect()
    }
}

fn nodes(plan: &Value) -> String {
    items(&plan["placements"]).iter().map(|placement| placement["node"].as_str().unwrap()).join(",")
}

fn commands(plan: &Value) -> String {
    strings(&plan["commands"]).join("\n")
}

fn sbatch(plan: &Value) -> &str {
    plan["owner_jobs"][0]["command"].as_str().unwrap()
}

fn gpus_held(plan: &Value) -> &str {
    plan["placements"][0]["enforced"]["gpus"].as_str().unwrap()
}
