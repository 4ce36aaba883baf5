//! Seeded busy clusters of the nodes in `tests/lab/shapes/`, and seeded request files for them.

use fastrand::Rng;
use itertools::Itertools;

use super::lab::{Lab, reserves_gpus};
use crate::support::{chance, pick, repository};

#[derive(Clone, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    sockets: usize,
    cores_per_socket: usize,
    threads_per_core: usize,
    memory_mb: usize,
    gpu_type: String,
    gpus_per_socket: Vec<usize>,
}

/// Nodes of one model.
pub struct Rack {
    pub name: char,
    pub size: usize,
    model: Model,
    pub typed: bool,
    /// The upper half of its GPUs are of a second type, which requests do not name.
    pub mixed: bool,
}

impl Rack {
    pub fn cores(&self) -> usize {
        self.model.sockets * self.model.cores_per_socket
    }

    /// Of the model's own type.
    pub fn gpus(&self) -> usize {
        self.model.gpus_per_socket.iter().sum::<usize>()
            / if self.typed && self.mixed { 2 } else { 1 }
    }

    pub fn cpus(&self) -> usize {
        self.cores() * self.model.threads_per_core
    }

    pub fn memory(&self) -> usize {
        self.model.memory_mb
    }

    pub fn nodes(&self) -> String {
        format!("{}[1-{}]", self.name, self.size)
    }

    pub fn node(&self, rng: &mut Rng) -> String {
        format!("{}{}", self.name, rng.usize(1..=self.size))
    }

    pub fn gres(&self) -> String {
        if self.typed { format!("gpu:{}", self.model.gpu_type) } else { "gpu".into() }
    }

    fn configure(
        &self,
        rng: &mut Rng,
        release: &str,
        slurm_conf: &mut String,
        gres_conf: &mut String,
    ) {
        let Model {
            sockets,
            cores_per_socket,
            threads_per_core,
            memory_mb,
            gpu_type,
            gpus_per_socket,
        } = &self.model;
        let pinned = chance(rng, 85);
        let second_type = if self.typed && self.mixed {
            format!(",gpu:t4:{}", self.gpus())
        } else {
            String::new()
        };
        let extra = match rng.u32(..10) {
            0 => "CoreSpecCount=2 MemSpecLimit=4000",
            1 if pinned && release >= "24.05" => "RestrictedCoresPerGPU=2",
            _ => "",
        };
        *slurm_conf += &format!(
            "NodeName={} Sockets={sockets} CoresPerSocket={cores_per_socket} \
             ThreadsPerCore={threads_per_core} RealMemory={memory_mb} Gres={}:{}{second_type} \
             Features=rack{} {extra}\n",
            self.nodes(),
            self.gres(),
            self.gpus(),
            self.name,
        );
        let one_line_each =
            chance(rng, if ("23.11".."25.05").contains(&release) { 75 } else { 35 });
        let mut first = 0;
        for (socket, &count) in gpus_per_socket.iter().enumerate().filter(|(_, count)| **count > 0)
        {
            let cores = format!(
                "Cores={}-{}",
                socket * cores_per_socket,
                (socket + 1) * cores_per_socket - 1
            );
            for devices in (first..first + count)
                .collect_vec()
                .chunks(if one_line_each || self.mixed { 1 } else { count })
            {
                let kind = if devices[0] < self.gpus() { gpu_type } else { "t4" };
                let kind = if self.typed { format!("Type={kind}") } else { String::new() };
                let files =
                    format!("File=/dev/nvidia[{}-{}]", devices[0], devices[devices.len() - 1]);
                *gres_conf += &format!(
                    "NodeName={} Name=gpu {kind} {files} {}\n",
                    self.nodes(),
                    if pinned { &cores } else { "" }
                );
            }
            first += count;
        }
    }
}

pub struct Site {
    pub lab: Lab,
    racks: Vec<Rack>,
    /// As on a login node that lacks the file.
    hides_gres_conf: bool,
}

fn models() -> Vec<Model> {
    let files = std::fs::read_dir(repository("tests/lab/shapes"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .sorted();
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    files
        .map(|file| serde_yaml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap())
        .collect()
}

impl Site {
    pub fn boot(rng: &mut Rng, release: &'static str) -> Self {
        let site = Self::idle(rng, release, &[], &[]);
        site.make_busy(rng);
        site
    }

    /// `settings` and `policies` are more choices for slurm.conf and for the default partition.
    pub fn idle(
        rng: &mut Rng,
        release: &'static str,
        settings: &[&str],
        policies: &[&str],
    ) -> Self {
        let models = models();
        let rack = |name| Rack {
            name,
            size: rng.usize(2..=3),
            model: pick(rng, &models),
            typed: chance(rng, 90),
            mixed: chance(rng, 8),
        };
        let racks = ['a', 'b'].map(rack).into_iter().collect_vec();
        let types = racks
            .iter()
            .map(|rack| format!("gres/{}", rack.gres()))
            .chain(["gres/gpu".into(), "gres/gpu:t4".into()])
            .unique()
            .join(",");
        let selection = [
            "CR_Core_Memory",
            "CR_Core_Memory",
            "CR_Core_Memory",
            "CR_CPU_Memory",
            "CR_Core",
            "CR_Core_Memory,CR_CORE_DEFAULT_DIST_BLOCK",
            "CR_Core_Memory,CR_ONE_TASK_PER_CORE",
        ];
        let selection = pick(rng, &selection);
        let setting = pick(
            rng,
            &[&["", "", "", "DefMemPerCPU=1000\n", "DefCpuPerGPU=2\n"], settings].concat(),
        );
        let mut slurm_conf = format!("{setting}AccountingStorageTRES={types}\n");
        if !setting.starts_with("SelectTypeParameters") {
            slurm_conf += &format!("SelectTypeParameters={selection}\n");
        }
        let mut gres_conf = String::new();
        racks.iter().for_each(|rack| rack.configure(rng, release, &mut slurm_conf, &mut gres_conf));
        let usual = [
            "DefMemPerCPU=2000",
            "DefMemPerCPU=2000",
            "DefMemPerCPU=4000",
            "",
            "DefMemPerGPU=60000",
            "DefMemPerCPU=2000 DefCpuPerGPU=4",
            "DefMemPerCPU=2000 OverSubscribe=FORCE:2",
        ];
        slurm_conf += &format!(
            "PartitionName=gpu Nodes=ALL Default=YES {}\n",
            pick(rng, &[&usual, policies].concat())
        );
        slurm_conf +=
            &format!("PartitionName=second Nodes={} DefMemPerCPU=1000\n", racks[1].nodes());
        Self {
            lab: Lab::up(release, &slurm_conf, &gres_conf),
            racks,
            hides_gres_conf: chance(rng, 12),
        }
    }

    /// Jobs, then reservations around them, then some of those jobs cancelled and others started,
    /// so that the ids that the reservations hold cannot all be told from the jobs that are left.
    pub fn make_busy(&self, rng: &mut Rng) {
        self.start_jobs(rng, 9);
        let commands = (0..rng.usize(1..=4)).map(|number| self.reservation(rng, number)).join("\n");
        // Some are refused, and the cluster is none the less busy for it.
        self.lab.shell(&commands);
        let running = self.lab.must("squeue -h -o %i");
        let cancelled = running.split_whitespace().sorted().filter(|_| chance(rng, 25)).join(" ");
        if !cancelled.is_empty() {
            self.lab.cancel(&cancelled);
        }
        self.start_jobs(rng, 3);
        if chance(rng, 25) {
            self.lab.must(&format!(
                "scontrol update NodeName={} State=DRAIN Reason=test",
                self.rack(rng).node(rng)
            ));
        }
    }

    /// Lays up to two reservations over what is there.
    pub fn stack(&self, rng: &mut Rng) {
        for number in 0..rng.usize(..=2) {
            let what = [
                "StartTime=now Duration=2-0 Flags=OVERLAP,IGNORE_JOBS",
                "StartTime=now+5days Duration=1-0 Flags=OVERLAP,IGNORE_JOBS",
                "StartTime=now Duration=infinite CoreCnt=4 Partition=gpu Flags=OVERLAP",
                "StartTime=now+2days Duration=6:00:00 Flags=TIME_FLOAT,IGNORE_JOBS",
            ];
            self.lab.shell(&format!(
                "scontrol create reservation ReservationName=over{number} Users=bob Nodes={} {}",
                self.rack(rng).node(rng),
                pick(rng, &what)
            ));
        }
    }

    pub fn rack(&self, rng: &mut Rng) -> &Rack {
        &self.racks[rng.usize(..self.racks.len())]
    }

    fn start_jobs(&self, rng: &mut Rng, count: usize) {
        let job = |_| {
            let rack = self.rack(rng);
            let gpus = pick(rng, &[0, 1, 1, 1, 2, 2, 3]);
            let gres = if gpus > 0 {
                format!("--gres={}:{gpus}", pick(rng, &["gpu".into(), rack.gres()]))
            } else {
                String::new()
            };
            let cpus = rng.usize(1..=rack.cores() / 4) * rack.model.threads_per_core;
            let memory = rack.model.memory_mb / pick(rng, &[3, 6, 10, 20]);
            let limit = pick(
                rng,
                &["-t 2:00:00", "-t 8:00:00", "-t 1-0", "-t 3-0", "-t 6-0", "-t 6-0", ""],
            );
            let user = pick(rng, &["alice", "bob"]);
            let partition =
                if user == "bob" && rack.name == 'b' && gpus == 1 { "-p second" } else { "" };
            format!(
                "sbatch -Q --uid={user} {partition} -w {} -c {cpus} --mem={memory} {gres} {limit} \
                 --wrap 'sleep 9999'",
                rack.node(rng)
            )
        };
        self.lab.shell(&(0..count).map(job).join("\n"));
        // On a slow machine the scheduler may not have seen every job yet. Waiting for it gives a
        // seed the same cluster each time.
        self.lab.must(
            r"sleep 2.5
            for _ in $(seq 100); do
                squeue -h -t pending -o %r | grep -qx None || break
                sleep 0.1
            done
            scancel --state=pending",
        );
    }

    fn reservation(&self, rng: &mut Rng, number: usize) -> String {
        let rack = self.rack(rng);
        let node = rack.node(rng);
        let gpus = rng.usize(1..=rack.gpus() / 2);
        let cores = rng.usize(4..=rack.cores() / 3);
        let twin = if rack.typed { format!(",gres/gpu={gpus}") } else { String::new() };
        let with_gpus =
            format!("Partition=gpu TRESPerNode=gres/{}={gpus}{twin} CoreCnt={cores}", rack.gres());
        let part = if !reserves_gpus(self.lab.release) || chance(rng, 20) {
            format!("Partition=gpu CoreCnt={cores}")
        } else {
            with_gpus
        };
        let what = match rng.u32(..10) {
            0..=3 => format!("Nodes={node} {part} StartTime=now Duration=infinite"),
            4 => format!("Nodes={}[1-2] {part} StartTime=now Duration=30-0", rack.name),
            5 => format!("Nodes={node} {part} StartTime=now+2days Duration=3-0"),
            6 => format!(
                "Nodes={node} {part} StartTime=now+20hours Duration=2:00:00 Flags={}",
                pick(rng, &["DAILY", "WEEKLY"])
            ),
            7 => format!("Nodes={node} StartTime=now+7days Duration=2-0 Flags=IGNORE_JOBS"),
            _ => format!(
                "Nodes={} StartTime=now+10days Duration=4:00:00 Flags=MAINT,IGNORE_JOBS",
                pick(rng, &["ALL".into(), rack.nodes(), node])
            ),
        };
        format!("scontrol create reservation ReservationName=held{number} Users=carol {what}")
    }

    pub fn snapshot(&self) -> String {
        self.lab.snapshot_with_gres_conf(!self.hides_gres_conf)
    }

    pub fn batch(&self, rng: &mut Rng, prefix: &str) -> String {
        let requests = (0..rng.usize(1..=4)).map(|number| {
            format!("  {prefix}{number}: {{{}}}\n", self.request(rng, prefix, number).join(", "))
        });
        format!("reservations:\n{}", requests.collect::<String>())
    }

    fn request(&self, rng: &mut Rng, prefix: &str, number: usize) -> Vec<String> {
        let rack = self.rack(rng);
        let mut keys = vec![
            pick(rng, &["users: [llmgw]", "users: [llmgw, carol]", "accounts: [ml]"]).to_owned(),
        ];
        if chance(rng, 6) {
            keys.push("whole_node: true".into());
        } else if !reserves_gpus(self.lab.release) || chance(rng, 12) {
            keys.push(format!("cores: {}", rng.usize(1..=rack.cores() / 2)));
            keys.extend(chance(rng, 10).then(|| "affinity: one-socket".into()));
        } else {
            let gpus = pick(rng, &[1, 1, 2, 2, 2, 3, 4, 4, 6]).min(rack.gpus());
            let each = rng.usize(2..=rack.cores() / rack.gpus());
            let kind = if rack.typed && chance(rng, 80) {
                format!("{}:", rack.model.gpu_type)
            } else {
                String::new()
            };
            keys.push(format!(
                "gpus: '{kind}{gpus}', cores: {}",
                gpus * each + pick(rng, &[0, 0, 0, 1])
            ));
            keys.extend(chance(rng, 45).then(|| {
                format!("affinity: {}", pick(rng, &["local", "local", "one-socket", "any"]))
            }));
        }
        let place = match rng.u32(..10) {
            0 | 1 => format!("nodes: {}", rack.node(rng)),
            2 => format!("nodes: '{}', node_count: {}", rack.nodes(), rng.usize(1..=2)),
            3 => "node_count: 2".into(),
            4 => format!("features: rack{}", rack.name),
            5 => pick(rng, &["partition: second".into(), format!("exclude: {}1", rack.name)]),
            _ => String::new(),
        };
        let time = match rng.u32(..14) {
            0 | 1 => "duration: 36h",
            2 => "start: now+2days",
            3 => "start: now+30hours, duration: 4-00:00:00",
            4 => "start: earliest",
            5 => "start: earliest, duration: 20d",
            6 => pick(
                rng,
                &[
                    "start: now+21hours, duration: 3h, recur: daily",
                    "start: now+4days, duration: 8h, recur: weekly",
                ],
            ),
            _ => "",
        };
        keys.extend([place, time.into()]);
        keys.extend(
            chance(rng, 40).then(|| {
                format!("memory: {}G", rack.model.memory_mb / 1024 / pick(rng, &[3, 5, 10]))
            }),
        );
        keys.extend(chance(rng, 10).then(|| "flags: [magnetic]".into()));
        keys.extend((number > 0 && chance(rng, 10)).then(|| format!("apart_from: [{prefix}0]")));
        keys.extend(
            chance(rng, 10).then(|| format!("optional: true, priority: {}", rng.usize(..3))),
        );
        keys.retain(|key| !key.is_empty());
        keys
    }
}
