"""Seeded busy clusters, as plain data and as the transcript that `scarve snapshot` would save.

python3 benches/clusters.py 10000 --jobs 50000 > cluster.txt
"""

import argparse
import random
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby

NOW = 1_799_049_600
"""Monday 2027-01-04T08:00:00Z."""
HOUR = 3600
GIGABYTE = 1024
RELEASE = "26.05.5"
GPU_SHARE_IN_USE = 0.6
USERS = [("alice", "physics"), ("bob", "physics"), ("carol", "ml"), ("llmgw", "ml")]


@dataclass(frozen=True)
class Hardware:
    name: str
    """The stem of its nodes' names, a feature, and a partition."""
    sockets: int
    cores_per_socket: int
    threads_per_core: int
    memory_mb: int
    gpu_type: str
    gpus_per_socket: int

    @property
    def gpus(self) -> int:
        return self.sockets * self.gpus_per_socket

    @property
    def cpus(self) -> int:
        return self.sockets * self.cores_per_socket * self.threads_per_core


HARDWARE = [
    Hardware("hopper", 2, 64, 1, 2_048_000, "h200", 4),
    Hardware("ampere", 2, 32, 2, 512_000, "a100", 2),
    Hardware("ada", 2, 48, 2, 768_000, "l40s", 4),
    Hardware("quad", 4, 24, 1, 1_536_000, "h200", 2),
]


@dataclass(frozen=True)
class Job:
    """A running job, on one socket of one node."""

    id: int
    socket: int
    cores: range
    gpus: range
    memory_mb: int
    start: int
    end: int


@dataclass
class Node:
    name: str
    hardware: Hardware
    jobs: list[Job] = field(default_factory=list)

    def free(self, socket: int, at: int = NOW) -> tuple[int, int]:
        """The socket's GPUs and cores that no job holds at that time."""
        jobs = [job for job in self.jobs if job.socket == socket and job.end > at]
        return (
            self.hardware.gpus_per_socket - sum(len(job.gpus) for job in jobs),
            self.hardware.cores_per_socket - sum(len(job.cores) for job in jobs),
        )

    def free_memory_mb(self, at: int = NOW) -> int:
        return self.hardware.memory_mb - sum(job.memory_mb for job in self.jobs if job.end > at)


def busy_cluster(nodes: int, seed: int = 0, jobs: int = 0) -> list[Node]:
    """Four kinds of node with about 60% of the GPUs in use. Small jobs without GPUs make up the count to `jobs`."""
    rng = random.Random(seed)
    cluster = [
        Node(f"{hardware.name}{number + 1:05}", hardware)
        for kind, hardware in enumerate(HARDWARE)
        for number in range(len(range(kind, nodes, len(HARDWARE))))
    ]
    started = 0

    def start(node: Node, socket: int, gpus: int, cores: int, memory_mb: int) -> None:
        nonlocal started
        free_gpus, free_cores = node.free(socket)
        if cores > free_cores or memory_mb > node.free_memory_mb():
            return
        started += 1
        first_core = (socket + 1) * node.hardware.cores_per_socket - free_cores
        first_gpu = (socket + 1) * node.hardware.gpus_per_socket - free_gpus
        limit = rng.choice([4, 12, 24, 48, 72]) * HOUR
        # An odd second, so that no job ends just as a request starts.
        began = NOW - rng.randrange(1, limit, 2)
        held = range(first_core, first_core + cores), range(first_gpu, first_gpu + gpus)
        node.jobs.append(Job(1000 + started, socket, *held, memory_mb, began, began + limit))

    for node in cluster:
        hardware = node.hardware
        # Real nodes are unevenly loaded: some are full and some idle.
        load = rng.betavariate(2 * GPU_SHARE_IN_USE, 2 * (1 - GPU_SHARE_IN_USE))
        fair_cores = hardware.cores_per_socket // hardware.gpus_per_socket
        fair_memory = hardware.memory_mb // hardware.gpus // GIGABYTE
        for socket in range(hardware.sockets):
            left = sum(rng.random() < load for _ in range(hardware.gpus_per_socket))
            while left:
                gpus = min(left, rng.choice([1, 1, 2, 4]))
                cores, memory = fair_cores * rng.randint(1, 4) // 4, fair_memory * rng.randint(1, 4) // 4
                start(node, socket, gpus, gpus * cores, gpus * memory * GIGABYTE)
                left -= gpus
    for _ in range(20 * jobs):
        if started >= jobs:
            break
        node = rng.choice(cluster)
        start(node, rng.randrange(node.hardware.sockets), 0, rng.choice([1, 2, 4]), rng.choice([2, 4, 8]) * GIGABYTE)
    if started < jobs:
        raise ValueError(f"{nodes} nodes have no room for {jobs} jobs")
    return cluster


def transcript(cluster: list[Node]) -> str:
    kinds = [(hardware, list(nodes)) for hardware, nodes in groupby(cluster, lambda node: node.hardware)]
    hostlists = {hardware: f"{hardware.name}[00001-{len(nodes):05}]" for hardware, nodes in kinds}
    jobs = sorted(((job, node) for node in cluster for job in node.jobs), key=lambda pair: pair[0].id)
    partitions = [_partition("main", ",".join(hostlists.values()), cluster)]
    partitions += [_partition(hardware.name, hostlists[hardware], nodes) for hardware, nodes in kinds]
    sections: dict[str, Iterable[str]] = {
        "date -Iseconds": [f"{_time(NOW)}+00:00\n"],
        "scontrol show config": [_config(cluster)],
        "scontrol -a -d show nodes": map(_node, cluster),
        "scontrol -a show partitions": partitions,
        "scontrol -d show reservations": ["No reservations in the system\n"],
        "scontrol -a -d show jobs": [_job(job, node) for job, node in jobs] or ["No jobs in the system\n"],
        "cat /etc/slurm/gres.conf": (line for kind in hostlists.items() for line in _gres_lines(*kind)),
    }
    return "".join(f"$ {command}\n{''.join(output)}" for command, output in sections.items())


def _time(epoch: int) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def _length(seconds: int) -> str:
    days, rest = divmod(seconds, 24 * HOUR)
    return f"{f'{days}-' if days else ''}{rest // HOUR:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def _ranges(ids: Iterable[int]) -> str:
    runs = ([id for _, id in run] for _, run in groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _gpu_tres(hardware: Hardware, count: int) -> str:
    return f",gres/gpu={count},gres/gpu:{hardware.gpu_type}={count}" if count else ""


def _config(cluster: list[Node]) -> str:
    types = ",".join(sorted({f"gres/gpu:{node.hardware.gpu_type}" for node in cluster}))
    return f"""Configuration data as of {_time(NOW)}
AccountingStorageEnforce = none
AccountingStorageTRES   = cpu,mem,energy,node,billing,fs/disk,vmem,pages,gres/gpu,{types}
ClusterName             = bench
DefMemPerNode           = UNLIMITED
EnforcePartLimits       = NO
GresTypes               = gpu
JobSubmitPlugins        = (null)
MaxMemPerNode           = UNLIMITED
MaxNodeCount            = {len(cluster)}
PreemptMode             = OFF
PrivateData             = none
SchedulerParameters     = (null)
SchedulerType           = sched/backfill
SelectType              = select/cons_tres
SelectTypeParameters    = CR_CORE_MEMORY
SLURM_VERSION           = {RELEASE}
TopologyPlugin          = topology/flat

"""


def _node(node: Node) -> str:
    hardware = node.hardware
    cpus = sum(len(job.cores) for job in node.jobs) * hardware.threads_per_core
    memory, gpus = hardware.memory_mb - node.free_memory_mb(), [gpu for job in node.jobs for gpu in job.gpus]
    state = "IDLE" if cpus == 0 else "ALLOCATED" if cpus == hardware.cpus else "MIXED"
    allocated = f"cpu={cpus},mem={memory // GIGABYTE}G{_gpu_tres(hardware, len(gpus))}" if cpus else ""
    booted = _time(NOW - 500 * HOUR)
    return f"""NodeName={node.name} Arch=x86_64 CoresPerSocket={hardware.cores_per_socket}
   CPUAlloc={cpus} CPUEfctv={hardware.cpus} CPUTot={hardware.cpus} CPULoad={cpus * 0.9:.2f}
   AvailableFeatures={hardware.name}
   ActiveFeatures={hardware.name}
   Gres=gpu:{hardware.gpu_type}:{hardware.gpus}(S:0-{hardware.sockets - 1})
   GresDrain=N/A
   GresUsed=gpu:{hardware.gpu_type}:{len(gpus)}(IDX:{_ranges(gpus) or "N/A"})
   NodeAddr={node.name} NodeHostName={node.name} Version={RELEASE}
   OS=Linux 6.12.0-55.el10.x86_64 #1 SMP PREEMPT_DYNAMIC Tue Jun  2 10:00:00 UTC 2026
   RealMemory={hardware.memory_mb} AllocMem={memory} FreeMem={node.free_memory_mb()} Sockets={hardware.sockets} Boards=1
   State={state} ThreadsPerCore={hardware.threads_per_core} TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A
   Partitions=main,{hardware.name}
   BootTime={booted} SlurmdStartTime={booted}
   LastBusyTime={_time(NOW - HOUR)} ResumeAfterTime=None SuspendTime=INFINITE
   CfgTRES=cpu={hardware.cpus},mem={hardware.memory_mb}M,billing={hardware.cpus}{_gpu_tres(hardware, hardware.gpus)}
   AllocTRES={allocated}
   CurrentWatts=0 AveWatts=0

"""


def _partition(name: str, hostlist: str, nodes: list[Node]) -> str:
    cpus = sum(node.hardware.cpus for node in nodes)
    return f"""PartitionName={name}
   AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL
   AllocNodes=ALL Default={"YES" if name == "main" else "NO"} QoS=N/A
   DefaultTime=NONE DisableRootJobs=NO Exclusive=NO GraceTime=0 Hidden=NO
   MaxNodes=UNLIMITED MaxTime=5-00:00:00 MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED MaxCPUsPerSocket=UNLIMITED
   Nodes={hostlist}
   PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO
   OverTimeLimit=NONE PreemptMode=OFF
   State=UP TotalCPUs={cpus} TotalNodes={len(nodes)} SelectTypeParameters=NONE
   JobDefaults=(null)
   DefMemPerCPU=2000 MaxMemPerNode=UNLIMITED
   TRES=cpu={cpus},node={len(nodes)},billing={cpus}

"""


def _job(job: Job, node: Node) -> str:
    hardware, threads = node.hardware, node.hardware.threads_per_core
    user, account = USERS[job.id % len(USERS)]
    cpus, start = range(job.cores.start * threads, job.cores.stop * threads), _time(job.start)
    tres = f"cpu={len(cpus)},mem={job.memory_mb // GIGABYTE}G,node=1,billing={len(cpus)}"
    tres += _gpu_tres(hardware, len(job.gpus))
    gres = f"gpu:{hardware.gpu_type}:{len(job.gpus)}" if job.gpus else ""
    devices, per_node = (f"{gres}(IDX:{_ranges(job.gpus)})", f"   TresPerNode=gres/{gres}\n") if gres else ("", "")
    home = f"/home/{user}/runs/{job.id}"
    return f"""JobId={job.id} JobName=train-{job.id}
   SLUID=s6NXMAP{job.id:07}
   UserId={user}({1000 + job.id % len(USERS)}) GroupId=users(100) MCS_label=N/A
   Priority=1 Nice=0 Account={account} QOS=normal
   JobState=RUNNING Reason=None Dependency=(null)
   Requeue=1 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0
   DerivedExitCode=0:0
   RunTime={_length(NOW - job.start)} TimeLimit={_length(job.end - job.start)} TimeMin=N/A
   SubmitTime={start} EligibleTime={start}
   AccrueTime={start}
   StartTime={start} EndTime={_time(job.end)} Deadline=N/A
   SuspendTime=None SecsPreSuspend=0 LastSchedEval={start} Scheduler=Main
   Partition=main AllocNode:Sid=login1:{job.id}
   ReqNodeList=(null) ExcNodeList=(null)
   NodeList={node.name}
   BatchHost={node.name}
   NumNodes=1 NumCPUs={len(cpus)} NumTasks=1 CPUs/Task={len(cpus)} ReqB:S:C:T=0:0:*:*
   ReqTRES={tres}
   AllocTRES={tres}
   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*
   JOB_GRES={gres or "(null)"}
     Nodes={node.name} CPU_IDs={_ranges(cpus)} Mem={job.memory_mb} GRES={devices}
   MinCPUsNode={len(cpus)} MinMemoryNode={job.memory_mb // GIGABYTE}G MinTmpDiskNode=0
   Features=(null) DelayBoot=00:00:00
   OverSubscribe=NO Exclusive=NO Contiguous=0 Licenses=(null) LicensesAlloc=(null) Network=(null)
   Command={home}/job.sh
   SubmitLine=sbatch job.sh
   WorkDir={home}
   StdErr={home}/slurm-{job.id}.out
   StdIn=/dev/null
   StdOut={home}/slurm-{job.id}.out
{per_node}
"""


def _gres_lines(hardware: Hardware, hostlist: str) -> Iterator[str]:
    for gpu in range(hardware.gpus):
        first = gpu // hardware.gpus_per_socket * hardware.cores_per_socket
        cores = f"{first}-{first + hardware.cores_per_socket - 1}"
        yield f"NodeName={hostlist} Name=gpu Type={hardware.gpu_type} File=/dev/nvidia{gpu} Cores={cores}\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Prints the transcript of a seeded busy cluster.")
    parser.add_argument("nodes", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=0, help="add small jobs until there are this many")
    arguments = parser.parse_args()
    sys.stdout.write(transcript(busy_cluster(arguments.nodes, arguments.seed, arguments.jobs)))
