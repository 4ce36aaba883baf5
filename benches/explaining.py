"""Times `scarve explain` as a whole process. Run it with `scripts/python benches/explaining.py`."""

import json
import tempfile
from pathlib import Path

from clusters import Node, busy_cluster, transcript
from measure import median_run

CREATE = "scontrol create reservation res=gw user=llmgw start=now duration=infinite"


def commands(cluster: list[Node]) -> dict[str, str]:
    node = max(cluster, key=lambda node: (node.hardware.gpus, len(node.jobs)))
    gpus, count = f"gres/gpu:{node.hardware.gpu_type}", node.hardware.gpus
    cores = node.hardware.sockets * node.hardware.cores_per_socket
    return {
        "Named node, accepted": f"{CREATE} nodes={node.name} partition={node.hardware.name} corecnt=1",
        "Named node, refused": f"{CREATE} nodes={node.name} tres=mem=800g,{gpus}:{count} corecnt={cores // 2}",
        "`NodeCnt=4`": f"{CREATE} nodecnt=4 partition={node.hardware.name} trespernode={gpus}={count},cpu={cores}",
        "Job that never runs": "sbatch --exclusive --mem-per-cpu=1T --wrap true",
        "Longer time limit": f"scontrol update job {node.jobs[0].id} timelimit=30-0",
    }


def main() -> None:
    sizes = [10, 100, 1000]
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for size in sizes:
            cluster, state = busy_cluster(size), Path(folder, f"{size}.txt")
            state.write_text(transcript(cluster))
            for name, command in commands(cluster).items():
                run = median_run("explain", "--state", state, "--format", "json", command, runs=9)
                verdict = json.loads(run.stdout)["verdict"]
                rows.setdefault(name, []).append(f"{run.seconds * 1000:.0f} ms, {verdict}")
    print("| Command | " + " | ".join(f"{size:,} nodes" for size in sizes) + " |")
    print("|---" * (len(sizes) + 1) + "|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
