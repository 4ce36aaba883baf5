"""Seeded batches of multi-node requests for a busy cluster, and the greedy placement that sizes them."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from clusters import GIGABYTE, HARDWARE, HOUR, NOW, Node

FOREVER = 4_102_358_400
WINDOWS = [(0, 12), (6, 30), (24, 72)]
"""Starts and ends in hours from now, for the requests that are not permanent."""


@dataclass(frozen=True)
class Request:
    """Every GPU has `cores_each` cores, on its own socket if the request is `local`."""

    name: str
    gpu_type: str
    gpus: int
    cores_each: int
    memory_gb: int
    local: bool
    node_count: int
    start: int = NOW
    end: int = FOREVER

    @property
    def cores(self) -> int:
        return self.gpus * self.cores_each

    def covers(self, instant: int) -> bool:
        return self.start <= instant < self.end

    def yaml(self) -> str:
        keys = f"gpus: '{self.gpu_type}:{self.gpus}', cores: {self.cores}, memory: {self.memory_gb}G"
        keys += f", node_count: {self.node_count}, affinity: {'local' if self.local else 'prefer-local'}"
        if self.end != FOREVER:
            keys += f", start: now+{(self.start - NOW) // HOUR}h, duration: {(self.end - self.start) // HOUR}h"
        return f"  {self.name}: {{users: alice, {keys}}}\n"


def yaml(batch: list[Request]) -> str:
    return "reservations:\n" + "".join(request.yaml() for request in batch)


def mix(requests: int, windows: bool, seed: int) -> list[Request]:
    """Node counts are only proportions. Two in three are `local`, and with `windows` two in five are temporary."""
    rng = random.Random(seed)
    batch = []
    for number in range(requests):
        hardware = HARDWARE[number % len(HARDWARE)]
        gpus = rng.choice([count for count in (1, 2, 2, 3, 4) if 2 * count <= hardware.gpus])
        cores_each = hardware.cores_per_socket // hardware.gpus_per_socket * rng.randint(2, 5) // 4
        memory_gb = gpus * (hardware.memory_mb // hardware.gpus // GIGABYTE) * rng.randint(2, 5) // 4
        local, weight = rng.random() < 2 / 3, rng.randint(4, 12) * 12 // gpus
        request = Request(f"r{number + 1}", hardware.gpu_type, gpus, cores_each, memory_gb, local, weight)
        if windows and number % 5 in (0, 3):
            start, end = rng.choice(WINDOWS)
            request = replace(request, start=NOW + start * HOUR, end=NOW + end * HOUR)
        batch.append(request)
    return batch


def scaled(batch: list[Request], factors: dict[str, float]) -> list[Request]:
    """`factors` has one for each GPU type."""
    return [replace(each, node_count=max(1, round(each.node_count * factors[each.gpu_type]))) for each in batch]


def starts(batch: list[Request]) -> list[int]:
    """Use rises only at these instants."""
    return sorted({request.start for request in batch})


class Room:
    """What a node has left at each start: GPUs and cores by socket, and memory."""

    def __init__(self, node: Node, instants: list[int]) -> None:
        sockets = range(node.hardware.sockets)
        self.gpu_type, self.used = node.hardware.gpu_type, False
        self.gpus = {at: [node.free(socket, at)[0] for socket in sockets] for at in instants}
        self.cores = {at: [node.free(socket, at)[1] for socket in sockets] for at in instants}
        self.memory_mb = {at: node.free_memory_mb(at) for at in instants}

    def shares(self, request: Request) -> Iterator[tuple[tuple[int, ...], list[int]]]:
        """The GPUs and cores by socket that the request could take, local ones first. As in Slurm, cores come only
        from sockets that supply GPUs."""
        instants = [at for at in self.gpus if request.covers(at)]
        if request.gpu_type != self.gpu_type or sum(self.gpus[request.start]) < request.gpus:
            return
        if any(self.memory_mb[at] < request.memory_gb * GIGABYTE for at in instants):
            return
        gpus = [min(left) for left in zip(*(self.gpus[at] for at in instants), strict=True)]
        cores = [min(left) for left in zip(*(self.cores[at] for at in instants), strict=True)]
        splits = [split for split in product(*(range(most + 1) for most in gpus)) if sum(split) == request.gpus]
        splits.sort(key=lambda split: (-split.count(0), sum(gpus[s] for s, taken in enumerate(split) if taken)))
        for split in splits:
            if all(taken * request.cores_each <= left for taken, left in zip(split, cores, strict=True)):
                yield split, [taken * request.cores_each for taken in split]
        for split in [] if request.local else splits:
            share = [min(taken, 1) for taken in split]
            for socket in (socket for socket, taken in enumerate(split) if taken):
                share[socket] += max(0, min(cores[socket] - 1, request.cores - sum(share)))
            if sum(share) == request.cores and all(taken <= left for taken, left in zip(share, cores, strict=True)):
                yield split, share

    def take(self, request: Request) -> bool:
        for gpus, cores in self.shares(request):
            for at in filter(request.covers, self.gpus):
                self.gpus[at] = [left - taken for left, taken in zip(self.gpus[at], gpus, strict=True)]
                self.cores[at] = [left - taken for left, taken in zip(self.cores[at], cores, strict=True)]
                self.memory_mb[at] -= request.memory_gb * GIGABYTE
            self.used = True
            return True
        return False

    def stranded_gpus(self, node: Node, instant: int) -> int:
        """Jobs reserve nothing, so what they hold is added back."""
        stranded = 0
        for socket in range(node.hardware.sockets):
            free_gpus, free_cores = node.free(socket, instant)
            if self.cores[instant][socket] + node.hardware.cores_per_socket - free_cores == 0:
                stranded += self.gpus[instant][socket] + node.hardware.gpus_per_socket - free_gpus
        return stranded


def greedy(cluster: list[Node], batch: list[Request]) -> tuple[int, int] | None:
    """Stranded GPUs and nodes, or None if it gets stuck. The largest requests go first. Each fills up the nodes that
    are in use, tightest first, and then opens the roomiest."""
    instants = starts(batch)
    rooms = [Room(node, instants) for node in cluster]
    for request in sorted(batch, key=lambda request: (-request.gpus, -request.cores, -request.memory_gb)):
        ranked = sorted(
            (not room.used, sum(room.gpus[request.start]) * (1 if room.used else -1), position)
            for position, room in enumerate(rooms)
            if room.gpu_type == request.gpu_type
        )
        missing = request.node_count
        for *_, position in ranked:
            missing -= missing > 0 and rooms[position].take(request)
        if missing:
            return None
    used = [(room, node) for room, node in zip(rooms, cluster, strict=True) if room.used]
    return sum(room.stranded_gpus(node, instants[-1]) for room, node in used), len(used)
