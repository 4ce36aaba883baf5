//! Small made-up clusters, written as `scontrol` prints them.

use std::fmt::Write;

use itertools::Itertools;

use crate::support::expand;

/// Monday 2027-01-04T08:00:00Z.
pub const NOW: i64 = 1_799_049_600;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
pub const PERMANENT: i64 = 4_102_358_400;

#[derive(Clone)]
pub struct Transcript {
    pub release: &'static str,
    /// Each has two sockets.
    pub nodes: usize,
    pub cores_per_socket: usize,
    pub gpus_per_socket: usize,
    pub memory: u64,
    pub drained: Vec<usize>,
    pub partition: &'static str,
    /// `None` gives each GPU a line of its own.
    pub gres_conf: Option<&'static str>,
    /// Further lines of `scontrol show config`.
    pub config: &'static str,
    /// The output of `scontrol show topology`.
    pub topology: &'static str,
    jobs: String,
    reservations: String,
}

impl Default for Transcript {
    /// One idle node `n1`, with 2 x 16 cores, 2 x 4 h200 and 500G.
    fn default() -> Self {
        Self {
            release: "26.05.5",
            nodes: 1,
            cores_per_socket: 16,
            gpus_per_socket: 4,
            memory: 512_000,
            drained: Vec::new(),
            partition: "JobDefaults=(null) DefMemPerCPU=1",
            gres_conf: None,
            config: "",
            topology: "",
            jobs: String::new(),
            reservations: String::new(),
        }
    }
}

impl Transcript {
    pub fn with_nodes(nodes: usize) -> Self {
        Self { nodes, ..Self::default() }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn of_release(release: &'static str) -> Self {
        Self { release, ..Self::default() }
    }

    /// A job of alice's that ends `left` seconds from now. Ids count up from 101.
    pub fn job(mut self, node: &str, cores: &str, gpus: &str, memory: u64, left: i64) -> Self {
        let id = 101 + self.jobs.matches("JobId=").count();
        let gres = if gpus.is_empty() {
            String::new()
        } else {
            format!("gpu:h200:{}(IDX:{gpus})", expand(gpus).len())
        };
        let start = NOW - HOUR;
        let end = NOW + left;
        let _ = write!(
            self.jobs,
            "JobId={id} JobName=wrap\n   UserId=alice(1000) GroupId=users(100)\n   \
             JobState=RUNNING Reason=None\n   StartTime={start} EndTime={end} Deadline=N/A\n   \
             Partition=gpu\n     Nodes={node} CPU_IDs={cores} Mem={memory} GRES={gres}\n   \
             Command=(null)\n\n"
        );
        self
    }

    /// Gives the last job further fields, such as `Reservation=gw`.
    pub fn job_with(mut self, fields: &str) -> Self {
        let at = self.jobs.rfind("   Command=").unwrap();
        self.jobs.insert_str(at, &format!("   {fields}\n"));
        self
    }

    /// A pending job of carol's, with these fields.
    pub fn pending(mut self, fields: &str) -> Self {
        let id = 101 + self.jobs.matches("JobId=").count();
        let _ = write!(
            self.jobs,
            "JobId={id} JobName=wrap\n   UserId=carol(1002) GroupId=users(100)\n   \
             JobState=PENDING Reason=Resources\n   TimeLimit=01:00:00\n   StartTime=Unknown \
             EndTime=Unknown Deadline=N/A\n   Partition=gpu\n   {fields}\n   Command=(null)\n\n"
        );
        self
    }

    /// A reservation of carol's on one node, from and to the given seconds from now. Empty `cores`
    /// take all of it.
    pub fn reservation(
        mut self,
        name: &str,
        node: &str,
        cores: &str,
        gpus: usize,
        span: (i64, i64),
        extra: &str,
    ) -> Self {
        let count = if cores.is_empty() { 2 * self.cores_per_socket } else { expand(cores).len() };
        let ids = if cores.is_empty() {
            String::new()
        } else {
            format!("     NodeName={node} CoreIDs={cores}\n")
        };
        let gres =
            if gpus > 0 { format!(",gres/gpu:h200={gpus},gres/gpu={gpus}") } else { String::new() };
        let (flags, comment) = match extra.strip_prefix("Comment=") {
            Some(_) => ("", format!("   {extra}\n")),
            None => (extra, String::new()),
        };
        let _ = write!(
            self.reservations,
            "ReservationName={name} StartTime={} EndTime={}\n   Nodes={node} NodeCnt=1 \
             CoreCnt={count} PartitionName=gpu Flags={flags},SPEC_NODES\n{ids}   \
             TRES=cpu={count}{gres}\n   Users=carol Groups=(null) Accounts=(null)\n{comment}\n",
            NOW + span.0,
            NOW + span.1,
        );
        self
    }

    pub fn text(&self) -> String {
        let Self {
            release, nodes, cores_per_socket: size, gpus_per_socket, memory, partition, ..
        } = self;
        let config = self.config;
        let topology = match self.topology {
            "" => String::new(),
            lines => {
                let plugin = if lines.starts_with("Block") { "block" } else { "tree" };
                format!("TopologyPlugin = topology/{plugin}\n$ scontrol show topology\n{lines}\n")
            }
        };
        let node = |number: usize| {
            let state = if self.drained.contains(&number) { "IDLE+DRAIN" } else { "IDLE" };
            format!(
                "NodeName=n{number} Arch=x86_64 CoresPerSocket={size}\n   \
                 CPUAlloc=0 CPUTot={}\n   AvailableFeatures=gpu,rack{number}\n   \
                 Gres=gpu:h200:{}(S:0-1)\n   RealMemory={memory} Sockets=2\n   \
                 State={state} ThreadsPerCore=1\n\n",
                2 * size,
                2 * gpus_per_socket,
            )
        };
        let line = |gpu: usize| {
            let first = gpu / gpus_per_socket * size;
            format!("Name=gpu Type=h200 File=/dev/nvidia{gpu} Cores={first}-{}", first + size - 1)
        };
        let or = |text: &str, none: &str| {
            if text.is_empty() { format!("No {none} in the system\n") } else { text.to_owned() }
        };
        format!(
            "$ date -Iseconds\n2027-01-04T08:00:00+00:00\n$ scontrol show \
             config\nAccountingStorageTRES = cpu,mem,gres/gpu,gres/gpu:h200\nClusterName = \
             test\nMaxNodeCount = {nodes}\nSelectType = select/cons_tres\nSelectTypeParameters = \
             CR_CORE_MEMORY\nSLURM_VERSION = {release}\n{config}{topology}$ scontrol -a -d show nodes\n{}$ scontrol \
             -a show partitions\nPartitionName=gpu\n   AllowGroups=ALL AllowAccounts=ALL \
             Default=YES\n   Nodes=n[1-{nodes}] OverSubscribe=NO State=UP\n   {partition}\n\n$ \
             scontrol -d show reservations\n{}$ scontrol -a -d show jobs\n{}$ cat \
             /etc/slurm/gres.conf\n{}\n",
            (1..=*nodes).map(node).join(""),
            or(&self.reservations, "reservations"),
            or(&self.jobs, "jobs"),
            self.gres_conf.map_or((0..2 * gpus_per_socket).map(line).join("\n"), str::to_owned),
        )
    }
}

/// A request file for the user `u`, from each request's name and keys.
pub fn requests(each: &[(&str, &str)]) -> String {
    format!(
        "reservations:\n{}",
        each.iter().map(|(name, keys)| format!("  {name}: {{users: u, {keys}}}\n")).join("")
    )
}
