"""Measures reading: that it is linear in the cluster's size, and that input past a limit is refused cheaply.

Run it with `scripts/python benches/reading.py` after `cargo build --release`. It exits with 1 past a bound below.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from clusters import busy_cluster, transcript
from measure import Run, median_run

JOBS_PER_NODE = 5
MOST_SECONDS = 1.0
MOST_MB_TO_READ = 500
MOST_MB_TO_REFUSE = 200
MOST_GROWTH = 15
"""Ten times the input may take this many times as long."""


def report(name: str, run: Run, status: int, most_mb: int) -> bool:
    is_met = run.status == status and run.seconds < MOST_SECONDS and run.peak_mb < most_mb
    print(f"| {name} | {run.seconds:.2f} | {run.cpu_seconds:.2f} | {run.peak_mb:.0f} | {'yes' if is_met else 'NO'} |")
    return is_met


def reading(folder: Path) -> Iterator[bool]:
    seconds = []
    for nodes in (1_000, 10_000):
        state, text = folder / "state.txt", transcript(busy_cluster(nodes, jobs=nodes * JOBS_PER_NODE))
        state.write_text(text)
        # One node is drawn, so that the time is that of reading.
        first = text.split("\nNodeName=", 1)[1].split(None, 1)[0]
        run = median_run("show", first, "--state", state, "--format", "json", budget_seconds=10)
        name = f"{nodes:,} nodes, {text.count('JobState=RUNNING'):,} running jobs, {len(text) / 1e6:.0f} MB"
        yield report(name, run, 0, MOST_MB_TO_READ)
        seconds.append(run.cpu_seconds)
    yield seconds[1] < MOST_GROWTH * seconds[0]


def refusing(folder: Path) -> Iterator[bool]:
    cluster, file = folder / "cluster.conf", folder / "input"
    cluster.write_text("NodeName=n1 CPUs=2\n")
    states = {
        "A hostlist of 10^12 names": "NodeName=a[1-999999]b[1-999999]\n",
        "Too many nodes": "".join(f"NodeName=r{rack}n[1-199999]\n" for rack in range(50)),
        "Too many GPUs": "NodeName=n[1-199999] Gres=gpu:1024\n",
        "An include cycle": "Include input\n",
    }
    requests = {
        "Aliases that expand to 10^8 values": f"a: &a [{'x,' * 10_000}]\nb: [{'*a,' * 10_000}]\n",
        "A million values": f"a: [{'x,' * 1_000_000}]\n",
        "30,000 requests": "reservations:\n" + "".join(f"  r{n}: {{users: u, cores: 1}}\n" for n in range(30_000)),
    }
    for name, text in states.items():
        file.write_text(text)
        yield report(name, median_run("show", "--state", file), 2, MOST_MB_TO_REFUSE)
    for name, text in requests.items():
        file.write_text(text)
        yield report(name, median_run("plan", file, "--state", cluster), 2, MOST_MB_TO_REFUSE)
    with file.open("w") as sparse:
        sparse.truncate(8 << 30)
    yield report("A file of 8 GiB", median_run("show", "--state", file), 2, MOST_MB_TO_REFUSE)


def main() -> int:
    print("| Input | Seconds | CPU seconds | Peak MB | Within bounds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        met = [*reading(Path(folder)), *refusing(Path(folder))]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
