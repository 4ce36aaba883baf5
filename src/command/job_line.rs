//! What a job asks for, from an `sbatch`, `srun` or `salloc` line or from the queue.

use itertools::Itertools;

use super::Constraint;
use super::print::{pair, word};
use crate::cluster::{Cluster, GpuCount, Gres, Megabytes, NodeId, Seconds, Time, TresAmounts};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct JobLine {
    pub origin: Origin,
    pub user: Option<String>,
    /// `sudo -u` names the user, and not `--uid`.
    pub is_through_sudo: bool,
    pub account: Option<String>,
    pub qos: Option<String>,
    /// A group that its user is known to be in.
    pub group: Option<String>,
    pub partitions: Vec<String>,
    pub reservation: Option<String>,
    pub required_nodes: Vec<NodeId>,
    pub excluded_nodes: Vec<NodeId>,
    pub constraint: Option<Constraint>,
    /// The least and the most.
    pub nodes: Option<(usize, usize)>,
    pub tasks: Option<usize>,
    pub tasks_per_node: Option<usize>,
    pub tasks_per_socket: Option<usize>,
    pub tasks_per_core: Option<usize>,
    pub cpus_per_task: Option<usize>,
    pub threads_per_core: Option<usize>,
    pub cpus_per_node: Option<usize>,
    pub cpus_per_gpu: Option<usize>,
    pub memory: Option<(Per, Megabytes)>,
    pub gpus: Option<(Per, GpuCount)>,
    /// The other generic resources that it needs on each node.
    pub gres: Vec<Gres>,
    pub licenses: TresAmounts,
    pub enforces_binding: bool,
    pub exclusive: bool,
    /// `--exclusive=user` or `=mcs`, which stays in `rest`.
    pub keeps_others_off: bool,
    /// The least that it accepts, so `--time-min` where that is given.
    pub time_limit: Option<Seconds>,
    pub begin: Option<Time>,
    /// With `--signal=R:`, how long after the signal it makes way for a reservation.
    pub yields_within: Option<Seconds>,
    /// Options that can keep a job from running in ways that are not modelled.
    pub unmodelled: Vec<String>,
    /// The other options, then the script or program with its arguments, as they were typed.
    pub rest: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Typed {
        program: &'static str,
        script: Script,
    },
    Queue {
        id: String,
        /// What `scontrol update` takes for this job and no other, such as `123_[4-9]` or `123+1`.
        address: String,
        reason: Option<String>,
    },
}

impl Default for Origin {
    fn default() -> Self {
        Self::Typed { program: "sbatch", script: Script::None }
    }
}

/// The batch script, whose `#SBATCH` lines count as options.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Script {
    None,
    Read,
    Missing(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Per {
    Job,
    Node,
    Task,
    Cpu,
    Gpu,
}

impl JobLine {
    /// The id of a job from the queue.
    pub fn id(&self) -> Option<&str> {
        if let Origin::Queue { id, .. } = &self.origin { Some(id) } else { None }
    }

    /// The reason that the queue shows for a pending job.
    pub fn pending_reason(&self) -> Option<&str> {
        if let Origin::Queue { reason, .. } = &self.origin { reason.as_deref() } else { None }
    }

    pub fn is_held(&self) -> bool {
        self.pending_reason().is_some_and(|reason| reason.to_lowercase().contains("held"))
    }

    /// A job may name several reservations, and runs in whichever has room first.
    pub fn names(&self, reservation: &str) -> bool {
        self.reservation.iter().flat_map(|list| list.split(',')).any(|name| name == reservation)
    }

    pub fn memory_option(per: Per) -> &'static str {
        match per {
            Per::Cpu => "--mem-per-cpu",
            Per::Gpu => "--mem-per-gpu",
            _ => "--mem",
        }
    }

    pub fn line(&self, program: &str, cluster: &Cluster) -> String {
        let list = |nodes: &[NodeId]| {
            (!nodes.is_empty()).then(|| cluster.nodes.hostlist(nodes.iter().copied()))
        };
        let count = |count: Option<usize>| count.map(|count| count.to_string());
        let range = |(least, most)| {
            if least == most { format!("{least}") } else { format!("{least}-{most}") }
        };
        let gpus_per = |wanted: Per| {
            let (_, gpus) = self.gpus.as_ref().filter(|(per, _)| *per == wanted)?;
            let kind = gpus.kind.0.as_ref();
            Some(kind.map_or(gpus.count.to_string(), |kind| format!("{kind}:{}", gpus.count)))
        };
        let gres = gpus_per(Per::Node).map(|amount| format!("gpu:{amount}"));
        let gres = gres.into_iter().chain(self.gres.iter().map(Gres::to_string)).join(",");
        let licenses =
            self.licenses.iter().map(|(name, count)| format!("{name}:{count}")).join(",");
        let memory = self.memory.map(|(per, size)| {
            (
                Self::memory_option(per),
                Some(if size.0 == 0 { "0".into() } else { size.to_string() }),
            )
        });
        let options = [
            ("--partition", Some(self.partitions.join(",")).filter(|list| !list.is_empty())),
            ("--account", self.account.clone()),
            ("--qos", self.qos.clone()),
            ("--reservation", self.reservation.clone()),
            ("--nodelist", list(&self.required_nodes)),
            ("--exclude", list(&self.excluded_nodes)),
            ("--constraint", self.constraint.as_ref().map(ToString::to_string)),
            ("--nodes", self.nodes.map(range)),
            ("--ntasks", count(self.tasks)),
            ("--ntasks-per-node", count(self.tasks_per_node)),
            ("--ntasks-per-socket", count(self.tasks_per_socket)),
            ("--ntasks-per-core", count(self.tasks_per_core)),
            ("--cpus-per-task", count(self.cpus_per_task)),
            ("--threads-per-core", count(self.threads_per_core)),
            ("--mincpus", count(self.cpus_per_node)),
            ("--cpus-per-gpu", count(self.cpus_per_gpu)),
            ("--gres-flags", self.enforces_binding.then(|| "enforce-binding".into())),
            (
                "--time",
                self.time_limit
                    .map(|limit| if limit.0 == 0 { "UNLIMITED".into() } else { limit.to_string() }),
            ),
            ("--gpus", gpus_per(Per::Job)),
            ("--gpus-per-task", gpus_per(Per::Task)),
            ("--gres", Some(gres).filter(|list| !list.is_empty())),
            ("--licenses", Some(licenses).filter(|list| !list.is_empty())),
        ];
        let options =
            options.into_iter().chain(memory).filter_map(|(key, value)| Some(pair(key, &value?)));
        let words = options
            .chain(self.exclusive.then(|| "--exclusive".to_owned()))
            .chain(self.rest.iter().map(|text| word(text)));
        let user = self.user.as_deref().filter(|_| self.is_through_sudo);
        let sudo = user.map(|user| format!("sudo -u {}", word(user)));
        sudo.into_iter().chain([program.to_owned()]).chain(words).join(" ")
    }
}
