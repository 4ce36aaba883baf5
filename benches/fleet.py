"""A seeded mixed fleet in the proportions of a public GPU trace, and requests for it with four separate conflicts.

python3 benches/fleet.py cluster > cluster.txt
python3 benches/fleet.py requests > requests.yaml
"""

import argparse
import random
import sys

from clusters import GIGABYTE, HOUR, NOW, Hardware, Job, Node, transcript

KINDS = {
    Hardware("small", 2, 26, 2, 524_288, "t4", 1): 404,
    Hardware("dense", 2, 24, 2, 393_216, "g2", 4): 549,
    Hardware("old", 2, 16, 2, 262_144, "p100", 1): 134,
    Hardware("volta", 2, 16, 2, 262_144, "v100", 2): 56,
    Hardware("bigvolta", 2, 24, 2, 786_432, "v100", 4): 29,
    Hardware("large", 2, 32, 2, 786_432, "g3", 4): 39,
    Hardware("spare", 2, 32, 2, 1_048_576, "a10", 1): 2,
}
"""How many nodes there are of each kind."""
JOBS = 4000
JOB_GPUS = {0: 25, 1: 60, 2: 10, 4: 5}
"""The weight of each size of job."""
IDLE_SHARE = 0.03
"""Of all kinds but the largest, which always has work."""


def fleet(seed: int = 0) -> list[Node]:
    rng = random.Random(seed)
    cluster = [Node(f"{kind.name}{number + 1:05}", kind) for kind, count in KINDS.items() for number in range(count)]
    busy = [node for node in cluster if node.hardware.name == "large" or rng.random() > IDLE_SHARE]
    sockets = [(node, socket) for node in busy for socket in range(2) for _ in range(node.hardware.gpus_per_socket)]
    started = 0
    while started < JOBS:
        node, socket = rng.choice(sockets)
        hardware, (gpus,) = node.hardware, rng.choices(list(JOB_GPUS), list(JOB_GPUS.values()))
        cores = max(gpus, 1) * rng.choice([1, 2, 4, 6])
        memory_mb = cores * rng.choice([2, 4, 6, 8]) * GIGABYTE
        free_gpus, free_cores = node.free(socket)
        if gpus > free_gpus or cores > free_cores or memory_mb > node.free_memory_mb():
            continue
        started += 1
        first_core = (socket + 1) * hardware.cores_per_socket - free_cores
        first_gpu = (socket + 1) * hardware.gpus_per_socket - free_gpus
        limit = rng.choice([4, 12, 24, 48, 72]) * HOUR
        began = NOW - rng.randrange(1, limit, 2)
        held = range(first_core, first_core + cores), range(first_gpu, first_gpu + gpus)
        node.jobs.append(Job(1000 + started, socket, *held, memory_mb, began, began + limit))
    return cluster


def requests(cluster: list[Node], seed: int = 0, conflicts: bool = True) -> str:
    """Forty requests. Of the conflicts, one is busy hardware, one is hardware that does not exist, one is a pair that
    wants the same two nodes, and one is three requests for more of a type than is free."""
    rng = random.Random(seed)

    def free(gpu_type: str, gpus: int) -> int:
        nodes = [node for node in cluster if node.hardware.gpu_type == gpu_type]
        return sum((node.free(0)[0] + node.free(1)[0]) // gpus for node in nodes)

    third = free("p100", 1) // 3 + 2
    clashing = {
        "llm": "gpus: 8, cores: 61, memory: 256G",
        "etl": "gpus: 4, cores: 16, memory: 900G",
        "demo": "gpus: 'a10:2', cores: 8, node_count: 2",
        "lab": "gpus: 'a10:1', cores: 4",
        **{f"course{number}": f"gpus: 'p100:1', cores: 2, node_count: {third}" for number in (1, 2, 3)},
    }
    entries = list(clashing.items()) if conflicts else []
    while len(entries) < 40:
        gpu_type, gpus = rng.choice([("t4:", 1), ("g2:", 1), ("g2:", 2), ("g2:", 4), ("v100:", 1), ("", 1), ("", 2)])
        keys = f"gpus: '{gpu_type}{gpus}', cores: {gpus * rng.choice([2, 4])}, memory: {gpus * rng.choice([8, 16])}G"
        entries.append((f"team{len(entries) + 1}", f"{keys}, node_count: {rng.choice([1, 1, 1, 2, 4])}"))
    rng.shuffle(entries)
    return "reservations:\n" + "".join(f"  {name}: {{users: alice, {keys}}}\n" for name, keys in entries)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Prints a seeded mixed fleet, or requests for it.")
    parser.add_argument("what", choices=["cluster", "requests"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fitting", action="store_true", help="requests without the conflicts")
    arguments = parser.parse_args()
    nodes = fleet(arguments.seed)
    wants_cluster = arguments.what == "cluster"
    sys.stdout.write(transcript(nodes) if wants_cluster else requests(nodes, arguments.seed, not arguments.fitting))
