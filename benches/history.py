"""Measures reading and replaying a history, and placing by it.

Run it with `scripts/python benches/history.py [replaying|placing]` after `cargo build --release`. It exits with 1 past
a bound below.
"""

import datetime
import json
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

from clusters import GIGABYTE, HOUR, NOW, Hardware, Node, busy_cluster, transcript
from fleet import fleet
from measure import Run, median_run

DAY = 24 * HOUR
MOST_MB = 1000
MOST_GROWTH = 12
"""Ten times the jobs may take this many times as long."""
MOST_SLOWDOWN = 2
"""A plan with a history may take this many times as long as one without."""
HEADER = "JobID|User|Account|Partition|ReservationId|Reservation|Submit|Eligible|Start|End|ElapsedRaw|Timelimit|"
HEADER += "Priority|State|ReqTRES|AllocTRES\n"
CARVE_OUT = "reservations:\n  service: {users: llmgw, gpus: 'h200:4', cores: 32, node_count: 4}\n"
LIMITS_HOURS = [1, 4, 12, 24, 48, 96, 168, 336]


@dataclass(frozen=True)
class Size:
    """What a job or a request takes of one node. Any type of GPU will do unless it names one."""

    gpus: int
    cpus: int
    gigabytes: int
    gpu_type: str = ""


def gpu_types(cluster: list[Node]) -> list[str]:
    """Those of the nodes with eight GPUs, on which every size of job and request fits."""
    return sorted({node.hardware.gpu_type for node in cluster if node.hardware.gpus == 8})


def job_size(rng: random.Random, types: list[str]) -> tuple[int, Size]:
    """Mostly one GPU, as in the public traces, and a few jobs that need whole nodes."""
    nodes, gpus = rng.choices([(1, 0), (1, 1), (1, 2), (1, 4), (1, 8), (2, 8), (4, 4)], [15, 55, 14, 9, 5, 1, 1])[0]
    gpu_type = rng.choice(types) if gpus and rng.random() < 0.2 else ""
    each = max(gpus, 1)
    return nodes, Size(gpus, each * rng.choice([2, 4, 8, 12]), each * rng.choice([8, 16, 32, 48, 90]), gpu_type)


def write_history(path: Path, cluster: list[Node], jobs: int, days: float, load: float, seed: int = 0) -> Counter[Size]:
    """Writes jobs that ask for `load` times the cluster's GPU-hours, and returns the GPU-seconds of each size."""
    rng = random.Random(seed)
    types = gpu_types(cluster)
    drawn = [(*job_size(rng, types), min(rng.lognormvariate(0, 1.2), 20)) for _ in range(jobs)]
    supply = sum(node.hardware.gpus for node in cluster) * days * DAY
    unit = load * supply / sum(nodes * size.gpus * length for nodes, size, length in drawn)
    arrivals = sorted(NOW - int(rng.uniform(0, days * DAY)) for _ in range(jobs))
    mix: Counter[Size] = Counter()
    with path.open("w") as file:
        file.write(HEADER)
        for number, ((nodes, size, length), submit) in enumerate(zip(drawn, arrivals, strict=True), 1):
            elapsed = min(max(1, int(unit * length)), LIMITS_HOURS[-1] * HOUR)
            limit = next((hours for hours in LIMITS_HOURS if hours * HOUR >= 1.5 * elapsed), LIMITS_HOURS[-1])
            names = ["gres/gpu"] * (size.gpus > 0) + [f"gres/gpu:{size.gpu_type}"] * bool(size.gpu_type)
            gpus = "".join(f",{name}={nodes * size.gpus}" for name in names)
            tres = f"billing={nodes * size.cpus},cpu={nodes * size.cpus}{gpus},mem={nodes * size.gigabytes}G"
            tres += f",node={nodes}"
            times = "|".join(map(iso, (submit, submit, submit, submit + elapsed)))
            user = rng.randrange(400)
            owner = f"user{user}|account{user % 40}|main||"
            file.write(f"{number}|{owner}|{times}|{elapsed}|{limit}:00:00|1|COMPLETED|{tres}|{tres}\n")
            mix[size] += nodes * size.gpus * elapsed
    return +mix


def iso(epoch: int) -> str:
    return f"{date(epoch // DAY)}T{epoch // HOUR % 24:02}:{epoch // 60 % 60:02}:{epoch % 60:02}"


@cache
def date(day: int) -> str:
    return (datetime.date(1970, 1, 1) + datetime.timedelta(day)).isoformat()


def report(name: str, run: Run, most_seconds: float, answer: str) -> bool:
    is_met = run.status == 0 and run.seconds < most_seconds and run.peak_mb < MOST_MB
    figures = f"{run.seconds:.2f} | {run.cpu_seconds:.2f} | {run.peak_mb:.0f}"
    print(f"| {name} | {figures} | {answer} | {'yes' if is_met else 'NO'} |", flush=True)
    return is_met


def replaying(folder: Path) -> Iterator[bool]:
    print("| Case | Seconds | CPU seconds | Peak MB | Answer | Within bounds |\n" + "|---" * 6 + "|")
    state, history, requests = folder / "state.txt", folder / "history.txt", folder / "requests.yaml"
    requests.write_text(CARVE_OUT)

    def replay(nodes: int, jobs: int, days: float, load: float, most_seconds: float) -> tuple[bool, float]:
        cluster = busy_cluster(nodes)
        state.write_text(transcript(cluster))
        write_history(history, cluster, jobs, days, load)
        options = ["--format", "json", "--time-limit", "300"]
        run = median_run("replay", requests, "--state", state, "--history", history, *options, budget_seconds=10)
        sides = [json.loads(run.stdout)[side] for side in ("baseline", "planned")]
        answer = " to ".join(f"{side['mean_wait_seconds'] / HOUR:.1f} h" for side in sides)
        name = f"Replay {jobs:,} jobs in {days:g} days on {nodes:,} nodes, at {load:.0%} load"
        return report(name, run, most_seconds, f"mean wait {answer}"), run.cpu_seconds

    for nodes, jobs, days, load, most_seconds in [(200, 20_000, 7, 1.3, 3), (1000, 100_000, 36.5, 0.9, 6)]:
        small, large = replay(nodes, jobs, days, load, most_seconds), replay(nodes, 10 * jobs, 10 * days, load, 60)
        print(f"| Ten times the jobs | | {large[1] / small[1]:.1f} times | | | |")
        yield small[0] and large[0] and large[1] <= MOST_GROWTH * small[1]
    run = median_run("usage", "--history", history, "--format", "json", budget_seconds=10)
    yield report("Read and total 1,000,000 rows", run, 3, f"{json.loads(run.stdout)['totals']['jobs']:,} jobs")


def usable(mix: Counter[Size], hardware: Hardware, left: tuple[int, ...]) -> float:
    """The definition of the objective, worked out apart from scarve and with no rounding."""
    gpus, cores, megabytes = left
    total = 0.0
    for size, seconds in mix.items():
        if size.gpu_type in ("", hardware.gpu_type):
            needed = -(-size.cpus // hardware.threads_per_core)
            copies = min(gpus // size.gpus, cores // needed, megabytes // (size.gigabytes * GIGABYTE))
            total += seconds * size.gpus * copies
    return total / mix.total()


def losses(mix: Counter[Size], cluster: list[Node], requests: list[Size], ours: list[str]) -> tuple[float, float]:
    """What is lost with each request on the node that `ours` names, and by a greedy placement that knows the mix."""
    worth = cache(lambda hardware, left: usable(mix, hardware, left))

    def whole(hardware: Hardware) -> tuple[int, ...]:
        return hardware.gpus, hardware.sockets * hardware.cores_per_socket, hardware.memory_mb

    def less(left: tuple[int, ...], size: Size) -> tuple[int, ...]:
        return left[0] - size.gpus, left[1] - size.cpus, left[2] - size.gigabytes * GIGABYTE

    def lost(left: dict[str, tuple[int, ...]]) -> float:
        kinds = ((node.hardware, left[node.name]) for node in cluster)
        return sum(worth(hardware, whole(hardware)) - worth(hardware, rest) for hardware, rest in kinds)

    planned = {node.name: whole(node.hardware) for node in cluster}
    greedy = dict(planned)
    for size, name in zip(requests, ours, strict=True):
        planned[name] = less(planned[name], size)
    # It counts only totals, so it has more freedom than a controller gives.
    free = {
        node.name: (*map(sum, zip(*map(node.free, range(node.hardware.sockets)), strict=True)), node.free_memory_mb())
        for node in cluster
    }
    for size in sorted(requests, key=lambda size: (size.gpus, size.cpus), reverse=True):
        costs = (
            (worth(node.hardware, greedy[node.name]) - worth(node.hardware, less(greedy[node.name], size)), node.name)
            for node in cluster
            if size.gpu_type in ("", node.hardware.gpu_type) and min(less(free[node.name], size)) >= 0
        )
        _, name = min(costs)
        greedy[name], free[name] = less(greedy[name], size), less(free[name], size)
    return lost(planned), lost(greedy)


def placing(folder: Path) -> Iterator[bool]:
    columns = [
        "Nodes",
        "Requests",
        "Seed",
        "Lost without",
        "Greedy",
        "Lost with",
        "Gap",
        "Seconds without",
        "With",
        "Met",
    ]
    print(f"\n| {' | '.join(columns)} |\n" + "|---" * len(columns) + "|")
    state, history, file = folder / "state.txt", folder / "history.txt", folder / "requests.yaml"
    for is_like_trace, count, seed in product((False, True), (1, 10, 40, 100), range(2)):
        rng = random.Random(seed)
        cluster = fleet(seed) if is_like_trace else busy_cluster(1000, seed)
        state.write_text(transcript(cluster))
        mix = write_history(history, cluster, 8000, 7, 0.9, seed)
        types = ["", "", *(["g2"] if is_like_trace else gpu_types(cluster))]
        requests = [
            Size(gpus, gpus * rng.choice([2, 3, 4, 6]), gpus * rng.choice([16, 32, 48]), rng.choice(types))
            for gpus in rng.choices([1, 2, 3, 4], [4, 3, 1, 2], k=count)
        ]
        lines = (
            f"  r{number}: {{users: llmgw, gpus: '{f'{size.gpu_type}:{size.gpus}'.lstrip(':')}', "
            f"cores: {size.cpus}, memory: {size.gigabytes}G}}\n"
            for number, size in enumerate(requests)
        )
        file.write_text("reservations:\n" + "".join(lines))
        arguments: list[str | Path] = ["plan", file, "--state", state, "--format", "json"]
        runs = [median_run(*arguments), median_run(*arguments, "--history", history)]
        plans = [json.loads(run.stdout) for run in runs]
        nodes = [[placement["node"] for placement in plan["placements"]] for plan in plans]
        (blind, greedy), (ours, _) = (losses(mix, cluster, requests, names) for names in nodes)
        # The objective has each size's share only to a thousandth.
        is_met = ours <= 1.002 * greedy and runs[1].seconds <= MOST_SLOWDOWN * runs[0].seconds
        seconds = " | ".join(f"{run.seconds:.2f} ({run.cpu_seconds:.2f} CPU)" for run in runs)
        figures = f"{blind:.1f} | {greedy:.1f} | {ours:.1f} | {plans[1]['gap']:.1%} | {seconds}"
        print(f"| {len(cluster):,} | {count} | {seed} | {figures} | {'yes' if is_met else 'NO'} |", flush=True)
        yield is_met


def main() -> int:
    parts = [part for part in (replaying, placing) if sys.argv[1:] in ([], [part.__name__])]
    with tempfile.TemporaryDirectory() as folder:
        met = [is_met for part in parts for is_met in part(Path(folder))]
    return 0 if met and all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
