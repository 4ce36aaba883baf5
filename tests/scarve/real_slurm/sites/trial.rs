//! What the controller makes of a reservation: outsiders flood its nodes, and then its owner
//! submits.

use itertools::Itertools;
use serde_json::Value;

use super::draw::{Ask, Site};
use crate::real_slurm::lab::{Lab, field};
use crate::real_slurm::verify::job_gpus;
use crate::support::{expand, items, numbers, strings};

const FUNCTIONS: &str = include_str!("jobs.sh");

pub struct Trial<'a> {
    pub lab: &'a Lab,
    pub site: &'a Site,
}

impl Trial<'_> {
    pub fn shell(&self, script: &str) -> String {
        let run = self.lab.shell(&format!("{FUNCTIONS}\n{script}"));
        run.stdout + &run.stderr
    }

    /// Every way to ask for a GPU or a part of one.
    fn gpu_options(&self) -> Vec<String> {
        let names = ["gpu"].into_iter().chain(self.site.sharing);
        let kinds = self.site.gpus.iter().map(|(kind, _)| *kind).chain([""]).unique().collect_vec();
        let option = |(name, kind): (&str, &str)| {
            let count = [("mps", 100), ("shard", 3)]
                .into_iter()
                .find(|(other, _)| *other == name)
                .map_or(1, |(_, all)| all);
            format!("--gres={name}:{kind}:{count}").replace("::", ":")
        };
        names.cartesian_product(kinds).map(option).collect()
    }

    /// The first flood after which the owner's job does not start as `is_right` wants it, with the
    /// job's record.
    pub fn breach(
        &self,
        nodes: &str,
        owner: &str,
        floods: Floods,
        is_right: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let memory = if floods.names_memory { "--mem=100" } else { "" };
        let with_gpus = self.gpu_options().into_iter().filter(|_| floods.of_gpus);
        // A full socket sends an outsider's job to the other one, where the reserved GPUs may be.
        let fills = ["", "-c 8 --gres-flags=enforce-binding --gres=gpu:1"]
            .into_iter()
            .take(1 + usize::from(self.site.sharing.is_some()));
        let mut rounds = with_gpus
            .cartesian_product(fills)
            .map(|(gres, fill)| {
                let fill = if fill.is_empty() {
                    String::new()
                } else {
                    format!("allocate bob -w {nodes} -p gpu -t 10 {memory} {fill}; ")
                };
                format!("{fill}flood {nodes} {memory} {gres}; ")
            })
            .collect_vec();
        // One small job can be enough, if its partition does not share nodes with the owner's.
        let partitions = self.lab.must(&format!("sinfo --all -h -n {nodes} -o %R"));
        let small = |partition: &str| {
            format!(
                "for n in $(scontrol show hostnames {nodes}); do allocate alice -w $n -p \
                 {partition} -t 10 {memory}; done; "
            )
        };
        rounds.extend(partitions.lines().filter(|_| floods.of_cores).map(small));
        let last = if floods.of_cores {
            format!("flood {nodes} {memory} -c {}; ", self.site.threads)
        } else {
            String::new()
        };
        // An allocation that has to start at once fails on a node that must boot first.
        let (patience, quickest) = if self.site.has_sleepers {
            (600, "run_owner")
        } else {
            (floods.patience, "try_owner")
        };
        let rounds = rounds.into_iter().map(|flood| (flood, quickest)).chain([(last, "run_owner")]);
        rounds.into_iter().find_map(|(flood, submit)| {
            let record = self
                .shell(&format!("patience={patience}; {flood}{submit} {owner}; cancel -n trial"));
            (!record.contains("JobState=RUNNING") || !is_right(&record))
                .then(|| format!("after `{flood}`:\n{record}"))
        })
    }

    /// Puts each line in the place of those with its key, and runs the commands.
    pub fn apply(&self, setup: &Value) -> Result<(), String> {
        for (file, lines) in
            items(&setup["config"]).iter().into_group_map_by(|conf| conf["file"].as_str().unwrap())
        {
            let lines = lines.iter().map(|conf| conf["line"].as_str().unwrap()).collect_vec();
            let key = |line: &str| {
                let is_named = file == "gres.conf" || line.starts_with("PartitionName=");
                line.split(if is_named { ' ' } else { '=' }).next().unwrap().to_owned()
            };
            let old = self.lab.must(&format!("cat /etc/slurm/{file}"));
            let kept = old.lines().filter(|line| lines.iter().all(|new| key(new) != key(line)));
            self.lab.must(&format!(
                "cat >/etc/slurm/{file} <<'END'\n{}\nEND",
                kept.chain(lines.iter().copied()).join("\n")
            ));
        }
        let run = self.lab.shell(&format!("set -e\n{}", strings(&setup["commands"]).join("\n")));
        if run.status == 0 { Ok(()) } else { Err(format!("the setup failed: {run:?}")) }
    }

    /// A plain reservation, typed by hand, in which the owner's job starts in spite of outsiders,
    /// if there is one.
    pub fn by_hand(&self, ask: &Ask) -> Option<String> {
        let partitions = self.lab.must("sinfo --all -h -o %R");
        let tres = ask.gpus.map_or(String::new(), |(kind, count)| match kind {
            "" => format!("gres/gpu={count},"),
            _ => format!("gres/gpu:{kind}={count},gres/gpu={count},"),
        });
        let amount = if ask.is_whole {
            String::new()
        } else {
            format!("Partition=bare TRESPerNode={tres}cpu={}", ask.cores)
        };
        let gres = ask.gpus.map_or(String::new(), |(kind, count)| {
            format!("--gres=gpu:{kind}:{count}").replace("::", ":")
        });
        let cpus = if ask.is_whole { 1 } else { ask.cores * self.site.threads };
        let job = format!(
            "--reservation=r -N {} -c {cpus} -t 10 --mem={} {gres}",
            ask.node_count,
            ask.memory.unwrap_or(1024)
        );
        self.shell("scontrol create PartitionName=bare Hidden=YES DefMemPerCPU=1");
        let found = ask.nodes.iter().combinations(ask.node_count).find_map(|nodes| {
            let nodes = nodes.iter().join(",");
            let create = format!(
                "scontrol create reservation ReservationName=r Users=llmgw Nodes={nodes} \
                 StartTime=now Duration=60 {amount}"
            );
            let made = self.shell(&format!("{create} && scontrol show reservation r"));
            let cores: usize = field(&made, "CoreCnt")?.parse().unwrap();
            let is_as_asked =
                ask.is_whole || self.site.is_by_socket || cores == ask.cores * ask.node_count;
            let mut ways =
                partitions.lines().cartesian_product(["normal", "gold"]).filter(|_| is_as_asked);
            let way = ways.find(|(partition, qos)| {
                let owner = format!("{job} -p {partition} -q {qos}");
                let floods = Floods {
                    of_gpus: ask.gpus.is_some(),
                    of_cores: true,
                    names_memory: true,
                    patience: 15,
                };
                self.shell(&format!("allocate llmgw {owner} && echo started; cancel -u llmgw"))
                    .contains("started")
                    && self.breach(&nodes, &owner, floods, |_| true).is_none()
            });
            self.shell("clean");
            way.map(|(partition, qos)| format!("{create}, with -p {partition} -q {qos}"))
        });
        self.shell("scontrol delete PartitionName=bare");
        found
    }
}

#[derive(Clone, Copy)]
pub struct Floods {
    pub of_gpus: bool,
    pub of_cores: bool,
    /// Outsiders ask for little memory, and do not take the default.
    pub names_memory: bool,
    /// In tenths of a second.
    pub patience: usize,
}

/// Whether a one-node job has the very cores and GPUs of its placement, as far as the plan vouches
/// for those.
pub fn is_on_planned_ids(record: &str, placements: &[Value], threads: usize) -> bool {
    let [placement] = placements else { return true };
    let cores = numbers(&placement["core_ids"]);
    let on_cores = expand(field(record, "CPU_IDs").unwrap())
        .iter()
        .all(|cpu| cores.contains(&(cpu / threads)));
    let has_devices = placement["enforced"]["gpus"] == "yes" && placement["whole_node"] == false;
    field(record, "NodeList") == placement["node"].as_str()
        && (placement["ids"] != "exact"
            || (on_cores && (!has_devices || job_gpus(record) == numbers(&placement["gpu_ids"]))))
}
