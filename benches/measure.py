"""Times scarve as a whole process, from its start to its last byte of output."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SCARVE = Path(os.environ.get("SCARVE", Path(__file__).parent.parent / "target/release/scarve"))
"""The binary to measure, which `cargo build --release` makes."""


@dataclass(frozen=True)
class Run:
    status: int
    stdout: str
    stderr: str
    seconds: float
    cpu_seconds: float
    peak_mb: float


def scarve(*arguments: str | Path) -> Run:
    with tempfile.NamedTemporaryFile("r") as usage, tempfile.TemporaryFile("w+") as stdout:
        # A child's peak memory starts at its parent's, so the small GNU time stands between Python and scarve.
        timer = ["time", "--quiet", "--output", usage.name, "--format", "%U %S %M"]
        began = time.perf_counter()
        done = subprocess.run([*timer, SCARVE, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True)
        seconds = time.perf_counter() - began
        user, system, kilobytes = map(float, usage.read().split())
        stdout.seek(0)
        return Run(done.returncode, stdout.read(), done.stderr, seconds, user + system, kilobytes / 1024)


def median_run(*arguments: str | Path, runs: int = 5, budget_seconds: float = 3) -> Run:
    """The run of median length, out of as many as begin within the budget."""
    done = [scarve(*arguments)]
    while len(done) < runs and sum(run.seconds for run in done) < budget_seconds:
        done.append(scarve(*arguments))
    return sorted(done, key=lambda run: run.seconds)[len(done) // 2]
