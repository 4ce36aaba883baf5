"""Times totals with closeness and rolling maintenance on 1,000 busy nodes, by the method of docs/performance.md.

scripts/python benches/tickets.py [--seed N]
"""

import argparse
import json
import random
import sys
import tempfile
from itertools import groupby
from pathlib import Path
from typing import Any

from clusters import HOUR, NOW, Node, busy_cluster, transcript
from measure import Run, median_run

NODES = 1000
NODES_UNDER_A_SWITCH = 25
AT_MOST = 50
WAVE_SECONDS = 3 * HOUR
MOST_MB = 500


def with_switches(cluster: list[Node]) -> str:
    """Each kind of node has its own leaf switches under one of its own, and one more joins those."""
    lines: list[str] = []
    for hardware, of_kind in groupby(cluster, lambda node: node.hardware):
        names = [node.name for node in of_kind]
        leaves = [names[first : first + NODES_UNDER_A_SWITCH] for first in range(0, len(names), NODES_UNDER_A_SWITCH)]
        for number, leaf in enumerate(leaves):
            lines.append(f"SwitchName={hardware.name}-{number} Level=0 LinkSpeed=1 Nodes={','.join(leaf)}")
        below = f"{hardware.name}-[0-{len(leaves) - 1}]"
        lines.append(f"SwitchName={hardware.name} Level=1 LinkSpeed=1 Nodes={','.join(names)} Switches={below}")
    kinds = ",".join(dict.fromkeys(node.hardware.name for node in cluster))
    lines.append(f"SwitchName=top Level=2 LinkSpeed=1 Nodes={','.join(node.name for node in cluster)} Switches={kinds}")
    state = transcript(cluster).replace("topology/flat", "topology/tree")
    return state + "$ scontrol show topology\n" + "\n".join(lines) + "\n"


def totals(rng: random.Random, together: str) -> str:
    entries = [
        f"  t{number}: {{users: alice, total_gpus: '{rng.choice(['h200', 'a100', 'l40s'])}:{rng.randint(9, 32)}', "
        f"cores_per_gpu: {rng.choice([2, 4, 8])}, memory_per_gpu: 32G{together}}}\n"
        for number in range(10)
    ]
    return "reservations:\n" + "".join(entries)


def first_come(cluster: list[Node]) -> float:
    """The GPU-hours that are idle if the nodes go down in the order in which they are free, a full wave at a time."""
    free = sorted((max((job.end for job in node.jobs), default=NOW), node.hardware.gpus) for node in cluster)
    idle, over = 0, NOW
    for first in range(0, len(free), AT_MOST):
        wave = free[first : first + AT_MOST]
        start = max(over, wave[-1][0])
        idle, over = idle + sum((start - since) * gpus for since, gpus in wave), start + WAVE_SECONDS
    return idle / HOUR


def plan(state: Path, requests: str) -> tuple[Run, dict[str, Any]]:
    file = state.with_name("requests.yaml")
    file.write_text(requests)
    run = median_run("plan", file, "--state", state, "--format", "json")
    return run, json.loads(run.stdout)


def report(name: str, run: Run, most_seconds: float, answer: str, is_good: bool) -> bool:
    is_met = is_good and run.status == 0 and run.seconds < most_seconds and run.peak_mb < MOST_MB
    print(f"| {name} | {run.seconds:.2f} | {run.peak_mb:.0f} | {answer}{'' if is_met else ' MISSED'} |")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    cluster, met = busy_cluster(NODES, seed), []
    print("| Entries | Seconds | Peak MB | Answer |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state.txt")
        state.write_text(with_switches(cluster))
        for name, key in [("each under one switch", ", together: switch"), ("as close as costs nothing", "")]:
            run, result = plan(state, totals(random.Random(seed), key))
            quality = "optimal" if result["optimal"] else f"with a gap of {result.get('gap', 1):.1%}"
            answer = f"{result.get('objective', {}).get('nodes')} nodes in {len(result['created'])} reservations"
            met.append(report(f"Ten totals, {name}", run, 2, f"{answer}, {quality}", True))
        run, result = plan(state, f"maintenance:\n  all: {{nodes: ALL, duration: 3h, at_most: {AT_MOST}}}\n")
        found = result["maintenance"][0]
        idle, bound, rival = (found[key]["gpu_hours"] for key in ("idle", "idle_at_least", "idle_first_come"))
        answer = (
            f"{len(found['waves'])} waves in steps of {found['step_seconds'] // 60} min idle {idle:,.0f} GPU-hours, "
            f"against a bound of {bound:,.0f}. First come, first served idles {rival:,.0f} in the same steps, and "
            f"{first_come(cluster):,.0f} in full waves"
        )
        met.append(report(f"Maintenance of all, {AT_MOST} at a time", run, 5, answer, idle <= 1.02 * bound))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
