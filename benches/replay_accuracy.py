"""Compares `scarve replay` and `scarve usage` with a real controller.

    scripts/python benches/replay_accuracy.py FOLDER [--seeds 10] [--release 26.05]

Each seed boots a lab and runs one workload twice: as it is, and beside a carve-out that scarve has planned. That
needs root, and takes about 25 minutes for each five seeds. What Slurm recorded stays in FOLDER, and a seed that is
there already is only compared again. The replay sees only the first run. It exits with 1 past a bound below.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from measure import scarve

LAB = Path(__file__).parent.parent / "tests/lab/slurm-lab"
JOBS = 300
OWNER_JOBS = 24
ARRIVALS_SECONDS = 400
MOST_WAIT_ERROR = 0.15
MOST_USAGE_ERROR = 0.01

SLURM_CONF = """SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
GresTypes=gpu
AccountingStorageTRES=gres/gpu,gres/gpu:h200
NodeName=gpu[49-52] Sockets=2 CoresPerSocket=64 ThreadsPerCore=1 RealMemory=2048000 Gres=gpu:h200:8
PartitionName=gpu Nodes=gpu[49-52] Default=YES MaxTime=14-0 DefMemPerCPU=4000
"""
QUICK_SCHEDULER = "batch_sched_delay=0,sched_min_interval=0,bf_interval=2,bf_resolution=2,bf_window=120"
"""The first five seeds run with this, which suits jobs of seconds. The next five run with Slurm's defaults."""
GRES_CONF = """NodeName=gpu[49-52] Name=gpu Type=h200 File=/dev/nvidia[0-3] Cores=0-63
NodeName=gpu[49-52] Name=gpu Type=h200 File=/dev/nvidia[4-7] Cores=64-127
"""
CARVE_OUTS = [
    "gpus: 'h200:4', cores: 48, nodes: gpu52",
    "gpus: 'h200:2', cores: 32, nodes: gpu49",
    "gpus: 'h200:6', cores: 64, nodes: gpu50",
    "gpus: 'h200:2', cores: 16, nodes: 'gpu[51-52]'",
    "gpus: 'h200:4', cores: 64, nodes: gpu49",
]
COLUMNS = (
    "JobID,JobIDRaw,User,Account,Partition,ReservationId,Reservation,Submit,Eligible,Start,End,ElapsedRaw,"
    "Timelimit,Priority,State,NNodes,NodeList,ReqTRES,AllocTRES"
)


def workload(seed: int, with_owner: bool) -> str:
    """A script that submits each job at its time, and returns when the queue is empty."""
    rng = random.Random(seed)
    jobs = []
    for _ in range(JOBS):
        nodes, gpus = rng.choices([(1, 0), (1, 1), (1, 2), (1, 4), (1, 8), (2, 4), (2, 8)], [8, 44, 22, 15, 7, 3, 1])[0]
        cpus = max(gpus, 1) * rng.choice([4, 8, 8, 12, 16])
        memory = max(gpus, 1) * rng.choice([32, 64, 128, 240])
        gres = f" --gres=gpu:{rng.choice(['', 'h200:'])}{gpus}" if gpus else ""
        options = f"--uid={rng.choice(['alice', 'bob', 'carol'])} -N{nodes} -c{cpus} --mem={memory}G{gres}"
        jobs.append((rng.uniform(0, ARRIVALS_SECONDS), f"{options} -t{rng.choice([1, 1, 2, 3])}", rng.randint(5, 36)))
    for _ in range(OWNER_JOBS if with_owner else 0):
        options = f"--uid=llmgw --reservation=serving -c4 --mem=1G --gres=gpu:h200:{rng.choice([1, 1, 1, 2])} -t1"
        jobs.append((rng.uniform(0, ARRIVALS_SECONDS), options, rng.randint(5, 25)))
    lines = [
        "began=${EPOCHREALTIME/./}",
        "at() { local left=$((began / 1000 + $1 - ${EPOCHREALTIME/./} / 1000)); ((left <= 0)) || sleep ${left}e-3; }",
        *(f"at {at * 1000:.0f}; sbatch -Q -o /dev/null {opts} --wrap 'sleep {run}'" for at, opts, run in sorted(jobs)),
        "while squeue -h | grep -q .; do sleep 2; done; sleep 8",
    ]
    return "\n".join(lines)


def record(folder: Path, seed: int, release: str) -> None:
    name = f"accuracy-{seed}"

    def lab(*arguments: str | Path, script: str = "") -> str:
        return subprocess.run([LAB, *arguments], input=script, text=True, check=True, stdout=subprocess.PIPE).stdout

    def shell(script: str) -> str:
        return lab("run", name, "env", "SLURM_TIME_FORMAT=%s", "bash", "-s", script=script)

    def run(with_owner: bool) -> str:
        began = shell("date +%FT%T").strip()
        shell(workload(seed, with_owner))
        return shell(f"sacct -aXDP -S {began} -E now -o {COLUMNS}")

    with tempfile.TemporaryDirectory() as conf:
        scheduler = f"SchedulerParameters={QUICK_SCHEDULER}\n" if seed % 10 < 5 else ""
        Path(conf, "slurm.conf").write_text(SLURM_CONF + scheduler)
        Path(conf, "gres.conf").write_text(GRES_CONF)
        lab("up", name, release, conf)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "cluster.txt").write_text(lab("snapshot", name))
        carve_out = CARVE_OUTS[seed % len(CARVE_OUTS)]
        (folder / "requests.yaml").write_text(f"reservations:\n  serving: {{users: llmgw, {carve_out}}}\n")
        (folder / "without.txt").write_text(run(with_owner=False))
        (folder / "idle.txt").write_text(lab("snapshot", name))
        plan = scarve("plan", folder / "requests.yaml", "--state", folder / "idle.txt", "--format", "json")
        shell("set -e\n" + "\n".join(json.loads(plan.stdout)["commands"]) + "\nsleep 3")
        jobs = run(with_owner=True)
        columns = "Name,ID,TRES,TimeStart,TimeEnd,NodeNames"
        reservations = shell(f"sacctmgr -P show reservation start=2000-01-01 format={columns}")
        (folder / "reservations.txt").write_text(reservations)
        report = "-nP -t seconds -T cpu,gres/gpu reservation utilization names=serving format=TresName,Allocated"
        (folder / "sreport.txt").write_text(lab("sreport", name, *report.split()))
        (folder / "with.txt").write_text(jobs)
    finally:
        lab("down", name)


def real_mean_wait(history: Path) -> float:
    """Of the jobs that both runs have, worked out with no help from scarve."""
    header, *lines = history.read_text().splitlines()
    rows = [dict(zip(header.split("|"), line.split("|"), strict=True)) for line in lines]
    waits = [int(row["Start"]) - int(row["Eligible"]) for row in rows if row["User"] != "llmgw"]
    assert len(waits) == JOBS, f"{history} has {len(waits)} jobs"
    return mean(waits)


def compare(folder: Path) -> bool:
    inputs: list[str | Path] = ["--state", folder / "cluster.txt", "--history", folder / "without.txt"]
    replay = json.loads(scarve("replay", folder / "requests.yaml", *inputs, "--format", "json").stdout)
    real = [real_mean_wait(folder / name) for name in ("without.txt", "with.txt")]
    model = [replay[side]["mean_wait_seconds"] for side in ("baseline", "planned")]
    errors = [ours / theirs - 1 for ours, theirs in zip(model, real, strict=True)]
    has_right_sign = (real[1] - real[0]) * (model[1] - model[0]) > 0

    inputs = ["--history", folder / "with.txt", "--history", folder / "reservations.txt"]
    usage = json.loads(scarve("usage", "serving", *inputs, "--format", "json").stdout)["reservations"][0]
    rows = [line.split("|") for line in (folder / "sreport.txt").read_text().splitlines()]
    usage_error = max(
        abs(3600 * usage[field] / sum(int(seconds) for name, seconds in rows if name == tres) - 1)
        for tres, field in (("cpu", "used_cpu_hours"), ("gres/gpu", "used_gpu_hours"))
    )
    waits = " | ".join(f"{r:.1f} | {m:.1f} | {e:+.1%}" for r, m, e in zip(real, model, errors, strict=True))
    print(f"| {folder.name} | {waits} | {'yes' if has_right_sign else 'NO'} | {usage_error:.2%} |")
    return bool(has_right_sign and max(map(abs, errors)) <= MOST_WAIT_ERROR and usage_error <= MOST_USAGE_ERROR)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--release", default="26.05")
    arguments = parser.parse_args()
    folders = {seed: arguments.folder / str(seed) for seed in range(arguments.seeds)}
    missing = [seed for seed, folder in folders.items() if not (folder / "with.txt").exists()]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda seed: record(folders[seed], seed, arguments.release), missing))
    print("| Seed | Real wait | Replay | Error | Real, carved | Replay | Error | Right sign | Usage error |")
    print("|---" * 9 + "|")
    return 0 if all([compare(folder) for folder in folders.values()]) else 1


if __name__ == "__main__":
    sys.exit(main())
