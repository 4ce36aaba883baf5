//! Random sites that mix the traits of real ones, and requests for them.

use fastrand::Rng;
use itertools::Itertools;

use crate::real_slurm::lab::Lab;
use crate::support::{chance, pick};

pub const GPU_NODES: [&str; 4] = ["g1", "g2", "g3", "g4"];
pub const CPU_NODES: [&str; 2] = ["c1", "c2"];
const CORES: usize = 16;

const RESUME: &str = r#"#!/bin/sh
for node in $(scontrol show hostnames "$1"); do slurmd -b -N "$node"; done
"#;
pub const SUSPEND: &str = r#"#!/bin/sh
for node in $(scontrol show hostnames "$1"); do kill "$(cat "/run/slurmd-$node.pid")"; done
"#;
const TOPOLOGY_YAML: &str = r"---
- topology: plain
  cluster_default: true
  flat: true
- topology: racks
  cluster_default: false
  block:
    block_sizes:
      - 2
      - 4
    blocks:
      - block: r1
        nodes: g[1-2]
      - block: r2
        nodes: g[3-4]
      - block: r3
        nodes: c[1-2]
";

/// Shell text that adds keys to a partition in slurm.conf, and asks for a restart.
fn append_to_partition(name: &str, keys: &str) -> String {
    format!("sed -i 's/^PartitionName={name} .*/& {keys}/' /etc/slurm/slurm.conf\nchanged=yes\n")
}

#[derive(Default)]
pub struct Site {
    pub slurm_conf: String,
    pub gres_conf: String,
    pub topology_conf: String,
    /// Shell text for after the boot.
    pub later: String,
    /// The GPU types, with how many a node has. Empty names stand for no type.
    pub gpus: Vec<(&'static str, usize)>,
    /// `shard` or `mps`.
    pub sharing: Option<&'static str>,
    pub threads: usize,
    pub is_by_socket: bool,
    pub has_sleepers: bool,
}

impl Site {
    pub fn draw(rng: &mut Rng, release: &str) -> Self {
        let mut site = Self { threads: pick(rng, &[1, 1, 2]), ..Self::default() };
        site.hardware(rng, release);
        site.settings(rng);
        site.partitions(rng);
        site.topology(rng, release);
        site
    }

    fn hardware(&mut self, rng: &mut Rng, release: &str) {
        let style = pick(
            rng,
            &[
                "lines", "lines", "lines", "lines", "ranges", "untyped", "count", "flat", "mig",
                "nps",
            ],
        );
        let style = if style == "nps" && release != "24.11" { "lines" } else { style };
        self.gpus = match style {
            "untyped" | "count" => vec![("", 4)],
            "mig" => vec![("a100", 2), ("3g.40gb", 2), ("1g.10gb", 4)],
            _ => vec![("a100", 4)],
        };
        let mut device = 0;
        for &(kind, count) in &self.gpus {
            let kind = if kind.is_empty() { String::new() } else { format!(" Type={kind}") };
            let step = pick(rng, &[1, count]);
            let step = match style {
                "ranges" => 2,
                "count" | "flat" => step,
                _ => 1,
            };
            for first in (device..device + count).step_by(step) {
                let files = if step == 1 {
                    first.to_string()
                } else {
                    format!("[{first}-{}]", first + step - 1)
                };
                let cores = match style {
                    "count" | "flat" => "",
                    _ if first < 2 => " Cores=0-7",
                    _ => " Cores=8-15",
                };
                self.gres_conf +=
                    &format!("NodeName=g[1-4] Name=gpu{kind} File=/dev/nvidia{files}{cores}\n");
            }
            device += count;
        }
        self.sharing = pick(rng, &[None, None, None, Some("shard"), Some("shard"), Some("mps")])
            .filter(|_| matches!(style, "lines" | "untyped"));
        let mut gres = self
            .gpus
            .iter()
            .map(|(kind, count)| format!("gpu:{kind}:{count}").replace("::", ":"))
            .join(",");
        if let Some(name) = self.sharing {
            let count = if name == "mps" { 400 } else { 12 };
            gres += &format!(",{name}:{count}");
            self.gres_conf += &format!("NodeName=g[1-4] Name={name} Count={count}\n");
        }
        self.threads = if style == "flat" { 1 } else { self.threads };
        let layout = match style {
            "flat" => format!("CPUs={CORES}"),
            "nps" => format!("Sockets=4 CoresPerSocket=4 ThreadsPerCore={}", self.threads),
            _ => format!("Sockets=2 CoresPerSocket=8 ThreadsPerCore={}", self.threads),
        };
        let shared = pick(rng, &["shard,mps", "mps,shard", self.sharing.unwrap_or("shard")]);
        self.slurm_conf += &format!(
            r"GresTypes=gpu,{shared}
NodeName=g[1-4] {layout} RealMemory=64000 Gres={gres}
NodeName=c[1-2] {layout} RealMemory=64000
"
        );
    }

    fn settings(&mut self, rng: &mut Rng) {
        let unit = pick(
            rng,
            &[
                "CR_Core_Memory",
                "CR_Core_Memory",
                "CR_Core_Memory",
                "CR_CPU_Memory",
                "CR_Core",
                "CR_Socket_Memory",
            ],
        );
        self.is_by_socket = unit.contains("Socket");
        let extras = [
            ("CR_ONE_TASK_PER_CORE", 10),
            ("ENFORCE_BINDING_GRES", 15),
            ("MULTIPLE_SHARING_GRES_PJ", 60),
        ];
        let extras =
            extras.into_iter().filter(|(_, percent)| chance(rng, *percent)).map(|(word, _)| word);
        let extras = extras.filter(|word| !(word.contains("ONE_TASK") && unit.contains("CPU")));
        self.slurm_conf +=
            &format!("SelectTypeParameters={}\n", [unit].into_iter().chain(extras).join(","));
        let kinds = self
            .gpus
            .iter()
            .filter(|(kind, _)| !kind.is_empty())
            .map(|(kind, _)| *kind)
            .collect_vec();
        let mut tracked = Vec::new();
        for name in
            ["gpu"].into_iter().chain(self.sharing).take_while(|_| chance(rng, 90)).collect_vec()
        {
            tracked.push(format!("gres/{name}"));
            let has_types = chance(rng, 80);
            tracked.extend(
                kinds.iter().filter(|_| has_types).map(|kind| format!("gres/{name}:{kind}")),
            );
        }
        if !tracked.is_empty() {
            self.slurm_conf += &format!("AccountingStorageTRES={}\n", tracked.join(","));
        }
        self.slurm_conf += pick(
            rng,
            &[
                "",
                "AccountingStorageEnforce=associations\n",
                "AccountingStorageEnforce=associations,limits,qos\n",
            ],
        );
        self.slurm_conf += pick(rng, &["", "EnforcePartLimits=ALL\n"]);
        self.slurm_conf += pick(rng, &["", "", "PreemptType=preempt/qos\nPreemptMode=REQUEUE\n"]);
        self.later += r"sacctmgr -i add qos scav
sacctmgr -i add qos gold
sacctmgr -i modify qos normal set preempt=scav
sacctmgr -i add qos small MaxTRESPerJob=cpu=6 MaxWall=2:00:00
sacctmgr -i modify user alice,bob set qos+=scav
";
        if chance(rng, 50) {
            self.later += "sacctmgr -i modify account ml set qos+=gold\n";
        }
        self.has_sleepers = chance(rng, 10);
        if self.has_sleepers {
            self.later += "chmod +x /etc/slurm/suspend.conf /etc/slurm/resume.conf\nchanged=yes\n";
            self.slurm_conf += r"ResumeProgram=/etc/slurm/resume.conf
SuspendProgram=/etc/slurm/suspend.conf
SuspendTime=3600
SuspendTimeout=2
ResumeTimeout=120
SlurmctldParameters=power_save_interval=1,power_save_min_interval=1
";
        }
    }

    fn partitions(&mut self, rng: &mut Rng) {
        let traits = [
            "OverSubscribe=EXCLUSIVE",
            "ExclusiveUser=YES",
            "AllowAccounts=physics",
            "AllowAccounts=ml",
            "DenyAccounts=ml",
            "AllowGroups=alice",
            "AllowGroups=llmgw",
            "RootOnly=YES",
            "Hidden=YES",
            "State=DOWN",
            "MaxNodes=1",
            "MaxCPUsPerNode=8",
            "MaxMemPerNode=9000",
            "OverSubscribe=FORCE:2",
            "DefCpuPerGPU=2",
            "DefMemPerGPU=9000",
            "AllowQos=scav",
            "AllowQos=gold",
            "QOS=small",
        ];
        let partitions = [
            ("extra", pick(rng, &["ALL", "g[1-2]", "g[3-4],c1"]), 80),
            ("gpu", "g[1-4]", 35),
            ("cpu", "c[1-2]", 15),
        ];
        let default = pick(rng, &["gpu", "cpu"]);
        for (name, nodes, percent) in partitions.into_iter().skip(rng.usize(..3) / 2) {
            let special = if chance(rng, percent) { pick(rng, &traits) } else { "" };
            let memory = pick(
                rng,
                &[
                    "DefMemPerCPU=1000",
                    "DefMemPerCPU=1000",
                    "DefMemPerCPU=1000",
                    "DefMemPerNode=8000",
                    "",
                ],
            );
            let time =
                pick(rng, &["", "MaxTime=7-0", "MaxTime=4:00:00 DefaultTime=30", "DefaultTime=30"]);
            let default = if name == default { "Default=YES" } else { "" };
            // A QOS has to exist before slurm.conf names it.
            let (now, later) =
                if special.to_lowercase().contains("qos") { ("", special) } else { (special, "") };
            self.slurm_conf +=
                &format!("PartitionName={name} Nodes={nodes} {default} {memory} {time} {now}\n");
            if !later.is_empty() {
                self.later += &append_to_partition(name, later);
            }
        }
    }

    fn topology(&mut self, rng: &mut Rng, release: &str) {
        match rng.u8(..10) {
            0..=1 => {
                self.slurm_conf += "TopologyPlugin=topology/tree\n";
                self.topology_conf =
                    "SwitchName=a Nodes=g1,c[1-2]\nSwitchName=b Nodes=g[2-4]\n".into();
            }
            2..=3 if release >= "24.05" => {
                self.slurm_conf += "TopologyPlugin=topology/block\n";
                self.topology_conf = r"BlockName=a Nodes=g[1-2]
BlockName=b Nodes=g[3-4]
BlockName=c Nodes=c[1-2]
BlockSizes=2,4
"
                .into();
            }
            4 if release >= "25.05" => {
                self.later +=
                    &format!("cat >/etc/slurm/topology.yaml <<'END'\n{TOPOLOGY_YAML}END\n");
                self.later += &append_to_partition("gpu", "Topology=racks");
            }
            _ => {}
        }
    }

    /// Boots it, and starts a few jobs of other users.
    pub fn boot(&self, rng: &mut Rng, release: &'static str) -> Lab {
        let files = [
            ("gres.conf", &*self.gres_conf),
            ("topology.conf", &self.topology_conf),
            ("resume.conf", RESUME),
            ("suspend.conf", SUSPEND),
        ];
        let files = files.into_iter().filter(|(_, text)| !text.is_empty()).collect_vec();
        let lab = Lab::with_files(release, &self.slurm_conf, &files);
        let settle = "if [ -n \"$changed\" ]; then scontrol reconfigure; sleep 4; fi";
        lab.must(&format!("changed=\n{}{settle}", self.later));
        for _ in 0..rng.usize(..5) {
            let node = pick(rng, &GPU_NODES[..3]);
            let gres = pick(
                rng,
                &[
                    String::new(),
                    "--gres=gpu:1".into(),
                    "--gres=gpu:2".into(),
                    format!("--gres={}:2", self.sharing.unwrap_or("gpu")),
                ],
            );
            let partition = pick(rng, &["gpu", "gpu", "extra"]);
            let memory = pick(rng, &["--mem=4000", "--mem=20000", ""]);
            let options =
                format!("-w {node} -p {partition} -c {} -t 200 {gres} {memory}", rng.usize(1..=6));
            lab.shell(&format!(
                "setpriv --reuid=alice --regid=alice --clear-groups salloc --no-shell -I {options}"
            ));
        }
        if self.has_sleepers {
            lab.must(
                r"scontrol update NodeName=g4,c2 State=POWER_DOWN
                for _ in $(seq 100); do
                    scontrol show node g4 | grep -q POWERED_DOWN && break
                    sleep 0.2
                done",
            );
        }
        lab
    }
}

/// A request called `r`. Its owner is always llmgw, of the account ml.
pub struct Ask {
    pub yaml: String,
    pub is_whole: bool,
    pub cores: usize,
    /// A type, which may be empty, and a count.
    pub gpus: Option<(&'static str, usize)>,
    pub memory: Option<usize>,
    pub nodes: Vec<&'static str>,
    pub node_count: usize,
}

impl Ask {
    pub fn draw(rng: &mut Rng, site: &Site) -> Self {
        let (kind, most) = pick(rng, &site.gpus);
        let gpus = chance(rng, 80).then(|| (kind, rng.usize(1..=most.min(3))));
        let is_whole = chance(rng, 12);
        let node_count = pick(rng, &[1, 1, 1, 1, 2, 2, 3]);
        let cores = pick(rng, &[2, 3, 4, 4, 6, 8]).max(gpus.map_or(0, |(_, count)| count));
        let memory = chance(rng, 25).then(|| pick(rng, &[4000, 16000]));
        let named = (node_count == 1 && chance(rng, 40)).then(|| pick(rng, &GPU_NODES));
        let spelled = |(kind, count): (&str, usize)| {
            if kind.is_empty() || (kind == "a100" && count == 1) {
                format!("gpus: {count}")
            } else {
                format!("gpus: '{kind}:{count}'")
            }
        };
        let keys = [
            Some(
                pick(rng, &["users: llmgw", "users: llmgw", "accounts: ml", "groups: llmgw"])
                    .to_owned(),
            ),
            Some(if is_whole { "whole_node: true".into() } else { format!("cores: {cores}") }),
            gpus.map(spelled),
            memory.map(|size| format!("memory: {size}M")),
            Some(
                named.map_or(format!("node_count: {node_count}"), |node| format!("nodes: {node}")),
            ),
            chance(rng, 20).then(|| "duration: 3h".into()),
        ];
        let all = GPU_NODES.into_iter().chain(CPU_NODES.into_iter().filter(|_| gpus.is_none()));
        let nodes = named.map_or(all.collect(), |node| vec![node]);
        let yaml = format!("reservations:\n  r: {{{}}}\n", keys.into_iter().flatten().join(", "));
        Self { yaml, is_whole, cores, gpus, memory, nodes, node_count }
    }
}
