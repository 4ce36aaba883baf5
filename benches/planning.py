"""Times `scarve plan` as a whole process beside CP-SAT, by the method of docs/performance.md.

scripts/python benches/planning.py [--only REGEX] [--no-cpsat]
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import batches
import cpsat
import fleet
import measure
from batches import Request
from clusters import Node, busy_cluster, transcript

WORK = Path(__file__).parent.parent / "target/benches"
CAP_SECONDS = 20
CAP_SECONDS_FOR_A_NO = 60
"""A ratio needs CP-SAT's proof, or a cap that is far above scarve's time."""
MOST_REQUESTS_FOR_CPSAT = {100: 50, 1000: 50, 10_000: 10}
"""By nodes. Beyond these, CP-SAT is not run, since it only reaches its cap."""
LOADS = {"loose": 0.3, "tight": 0.9, "infeasible": 1.1}
"""As shares of what fits. An infeasible batch is tight but for its h200 requests."""


@dataclass(frozen=True)
class Case:
    nodes: int
    requests: int
    load: str
    windows: bool = False

    @property
    def cap_seconds(self) -> int:
        return CAP_SECONDS_FOR_A_NO if self.load == "infeasible" else CAP_SECONDS

    def __str__(self) -> str:
        return f"{self.nodes}x{self.requests}-{self.load}{'-windows' if self.windows else ''}"


@dataclass(frozen=True)
class Measured:
    case: Case
    run: measure.Run
    bare: measure.Run | None
    """Without repairs, where there are any to leave out."""
    result: dict[str, Any]
    greedy: tuple[int, int] | None
    rival: cpsat.Result | None


def cases() -> Iterator[Case]:
    for nodes in (100, 1000, 10_000):
        for requests in (1, 10, 50, 200):
            # 100 nodes have too few free GPUs for 200 requests of even one node each.
            yield from (Case(nodes, requests, load) for load in LOADS if requests < nodes or load == "infeasible")
            with_windows = {10: ("tight", "infeasible"), 50: ("tight",)}.get(requests, ())
            yield from (Case(nodes, requests, load, windows=True) for load in with_windows)


@cache
def state(nodes: int, seed: int) -> tuple[list[Node], Path]:
    cluster, path = busy_cluster(nodes, seed), WORK / f"{nodes}-seed{seed}.txt"
    path.write_text(transcript(cluster))
    return cluster, path


def arguments(requests: str, name: str, nodes: int, seed: int) -> list[str | Path]:
    (WORK / f"{name}.yaml").write_text(requests)
    return ["plan", WORK / f"{name}.yaml", "--state", state(nodes, seed)[1], "--format", "json"]


def what_fits(case: Case, mix: list[Request], seed: int) -> dict[str, float]:
    """For each GPU type, the largest factor on its node counts that scarve does not prove infeasible, to 2%."""

    def fits(gpu_type: str, factor: float) -> bool:
        own = batches.scaled([request for request in mix if request.gpu_type == gpu_type], {gpu_type: factor})
        plan = arguments(f"objective: []\n{batches.yaml(own)}", "sizing", case.nodes, seed)
        return measure.scarve(*plan, "--no-repairs", "--time-limit", "5").status != 1

    def largest(gpu_type: str) -> float:
        low, high = 0.0, case.nodes / max(each.node_count for each in mix if each.gpu_type == gpu_type)
        if case.requests >= case.nodes:
            return 0.0
        if case.nodes > 1000:
            # A cluster of ten times the size takes about ten times as much, which saves most of the slow steps.
            guess = 10 * what_fits(replace(case, nodes=case.nodes // 10), mix, seed)[gpu_type]
            if case.requests > 10:
                return guess
            low, high = (0.7 * guess, 1.3 * guess) if not fits(gpu_type, 1.3 * guess) else (1.3 * guess, high)
        while high - low > 0.02 * high > 1e-6:
            low, high = (middle, high) if fits(gpu_type, middle := (low + high) / 2) else (low, middle)
        return low

    kept = WORK / f"{case.nodes}x{case.requests}{'-windows' if case.windows else ''}-seed{seed}.json"
    if not kept.exists():
        kept.write_text(json.dumps({kind: largest(kind) for kind in sorted({each.gpu_type for each in mix})}))
    factors: dict[str, float] = json.loads(kept.read_text())
    return factors


def batch_for(case: Case, seed: int) -> list[Request]:
    mix = batches.mix(case.requests, case.windows, seed)
    loads = {"h200": LOADS[case.load]}
    usual = min(LOADS[case.load], LOADS["tight"])
    fitting = what_fits(case, mix, seed)
    return batches.scaled(mix, {kind: factor * loads.get(kind, usual) for kind, factor in fitting.items()})


def measured(case: Case, seed: int, with_cpsat: bool, core_only: bool) -> Measured:
    cluster, batch = state(case.nodes, seed)[0], batch_for(case, seed)
    plan = arguments(batches.yaml(batch), str(case), case.nodes, seed)
    run = measure.median_run(*plan, *(["--no-repairs"] if core_only else []))
    result = json.loads(run.stdout)
    wanted = with_cpsat and case.requests <= MOST_REQUESTS_FOR_CPSAT[case.nodes]
    rival = (cpsat.core if core_only else cpsat.plan)(cluster, batch, case.cap_seconds) if wanted else None
    fits = case.load != "infeasible"
    bare = None if fits or core_only else measure.median_run(*plan, "--no-repairs")
    found = Measured(case, run, bare, result, batches.greedy(cluster, batch) if fits else None, rival)
    if rival and contradict(result, rival):
        sys.exit(f"{case}: scarve and CP-SAT contradict each other\n{row(found)}")
    return found


def contradict(result: dict[str, Any], rival: cpsat.Result) -> bool:
    if result["status"] != "placed":
        return result["status"] == "infeasible" and rival.status in ("optimal", "feasible")
    if rival.objective is None:
        return rival.status in ("infeasible", "minimal")
    own = objective(result)
    return (result["optimal"] and rival.objective < own) or (rival.status == "optimal" and own < rival.objective)


def objective(result: dict[str, Any]) -> tuple[int, int]:
    return result["objective"]["stranded_gpus"], result["objective"]["nodes"]


def in_words(stranded_and_nodes: tuple[int, int]) -> str:
    stranded, nodes = stranded_and_nodes
    return f"{nodes}" + (f" ({stranded} stranded)" if stranded else "")


def answer(result: dict[str, Any]) -> str:
    if result["status"] == "placed":
        quality = "optimal" if result["optimal"] else f"gap {result['gap']:.2%}"
        return f"{in_words(objective(result))}, {quality}"
    if result["status"] != "infeasible":
        return f"unknown: {result['reason']}"
    conflicts = result.get("conflicts", [result["core"]])
    sizes = " + ".join(str(len(conflict["requests"])) for conflict in conflicts)
    minimal = "minimal " if all(conflict["minimal"] for conflict in conflicts) else ""
    return f"{minimal}core of {sizes}" + (f", {len(result['repairs'])} repairs" if result["repairs"] else "")


def row(found: Measured) -> str:
    rival = found.rival
    greedy = in_words(found.greedy) if found.greedy else "" if found.case.load == "infeasible" else "stuck"

    def both(figure: Callable[[measure.Run], str]) -> str:
        return figure(found.run) + (f" ({figure(found.bare)})" if found.bare else "")

    cells = [str(found.case), both(lambda run: f"{run.seconds:.3f}"), f"{found.run.peak_mb:.0f}"]
    cells += [answer(found.result), greedy]
    if rival is None:
        return table_line([*cells, "", "", ""])
    capped = rival.status in ("feasible", "unknown")
    seconds = found.case.cap_seconds if capped else rival.seconds
    theirs = in_words(rival.objective) if rival.objective else "nothing" if capped else rival.status
    at_least = "> " if capped else ""
    ratio = both(lambda run: f"{at_least}{seconds / run.seconds:.3g}")
    return table_line([*cells, f"{at_least}{seconds:.3g}", theirs, ratio])


def table_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(title: str, chosen: list[Case], options: argparse.Namespace, core_only: bool = False) -> list[Measured]:
    heads = ["Nodes x requests", "Seconds", "MB", "Nodes used, or answer", "Greedy", "CP-SAT s", "CP-SAT", "Ratio"]
    print(f"\n{title}\n\n{table_line(heads)}\n{table_line(['---'] * len(heads))}")
    all_found = []
    for case in chosen:
        all_found.append(measured(case, options.seed, options.cpsat, core_only))
        print(row(all_found[-1]), flush=True)
    return all_found


def against_reading(only: str, seed: int) -> None:
    """A no beside the time to read its state, which is all that `export` does where nothing is reserved."""
    mixed = fleet.fleet(seed)
    (WORK / "fleet.txt").write_text(transcript(mixed))
    large = Case(10_000, 10, "infeasible")
    rows: dict[str, Callable[[], tuple[str, Path]]] = {
        "fleet-four-conflicts": lambda: (fleet.requests(mixed, seed), WORK / "fleet.txt"),
        "fleet-fitting": lambda: (fleet.requests(mixed, seed, conflicts=False), WORK / "fleet.txt"),
        str(large): lambda: (batches.yaml(batch_for(large, seed)), state(large.nodes, seed)[1]),
    }
    heads = ["Case", "Seconds", "MB", "Answer", "Reading s", "Times the reading"]
    print(f"\nBeside the time to read the state\n\n{table_line(heads)}\n{table_line(['---'] * len(heads))}")
    for name in (name for name in rows if re.search(only, name)):
        requests, path = rows[name]()
        (WORK / f"{name}.yaml").write_text(requests)
        run = measure.median_run("plan", WORK / f"{name}.yaml", "--state", path, "--format", "json")
        reading = measure.median_run("export", "--state", path).seconds
        cells = [f"{run.seconds:.3f}", f"{run.peak_mb:.0f}", answer(json.loads(run.stdout))]
        print(table_line([name, *cells, f"{reading:.3f}", f"{run.seconds / reading:.1f}"]), flush=True)


def growth(all_found: list[Measured]) -> None:
    runs = {found.case: found.run for found in all_found}
    print("\nTen times the nodes, as factors on time and memory\n\n| From | Time | Memory |\n| --- | --- | --- |")
    for case, run in runs.items():
        if larger := runs.get(Case(10 * case.nodes, case.requests, case.load, case.windows)):
            print(table_line([str(case), f"{larger.seconds / run.seconds:.1f}", f"{larger.peak_mb / run.peak_mb:.1f}"]))


def main() -> None:
    parser = argparse.ArgumentParser(description="Times scarve plan beside CP-SAT.")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to run, such as '^1000x10-'")
    parser.add_argument("--no-cpsat", dest="cpsat", action="store_false", help="time scarve alone")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    chosen = [case for case in cases() if re.search(options.only, str(case))]
    conflicts = [case for case in chosen if case.load == "infeasible" and (case.nodes, case.requests) == (1000, 10)]
    against_reading(options.only, options.seed)
    table("Minimal cores, with --no-repairs", conflicts, options, core_only=True)
    growth(table("Plans, with --no-repairs in brackets", chosen, options))


if __name__ == "__main__":
    main()
