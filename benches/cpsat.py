"""The baseline: the same problem as a direct model for OR-Tools CP-SAT, without the controller's pick.

It counts GPUs and cores by socket instead of naming ids, has variables only where a request fits a node alone, and
states each node's totals outright, scaled by whether the node is used, which gives its linear relaxation a bound.
"""

from dataclasses import dataclass

from ortools.sat.python import cp_model

from batches import Request, starts
from clusters import GIGABYTE, Node

WORKERS = 2


@dataclass(frozen=True)
class Result:
    status: str
    """`optimal`, `feasible`, `infeasible`, `minimal` for a core, or `unknown`."""
    seconds: float
    """In the solver alone."""
    objective: tuple[int, int] | None = None
    """Stranded GPUs and nodes."""


@dataclass(frozen=True)
class _Share:
    request: Request
    placed: cp_model.IntVar
    gpus: list[cp_model.IntVar]
    cores: list[cp_model.LinearExprT]


def _share(model: cp_model.CpModel, node: Node, request: Request) -> _Share | None:
    free = [node.free(socket, request.start) for socket in range(node.hardware.sockets)]
    most = [min(gpus, request.gpus, cores // request.cores_each if request.local else gpus) for gpus, cores in free]
    fits = sum(most) >= request.gpus and sum(cores for _, cores in free) >= request.cores
    has_memory = node.free_memory_mb(request.start) >= request.memory_gb * GIGABYTE
    if request.gpu_type != node.hardware.gpu_type or not fits or not has_memory:
        return None
    placed, gpus = model.new_bool_var(""), [model.new_int_var(0, limit, "") for limit in most]
    model.add(sum(gpus) == request.gpus * placed)
    if request.local:
        return _Share(request, placed, gpus, [request.cores_each * count for count in gpus])
    cores: list[cp_model.LinearExprT] = [model.new_int_var(0, min(left, request.cores), "") for _, left in free]
    model.add(sum(cores) == request.cores * placed)
    return _Share(request, placed, gpus, cores)


def _limit(model: cp_model.CpModel, node: Node, shares: list[_Share], at: int, used: cp_model.IntVar) -> None:
    free = [node.free(socket, at) for socket in range(node.hardware.sockets)]
    for socket, (gpus, cores) in enumerate(free):
        model.add(sum(share.gpus[socket] for share in shares) <= gpus)
        model.add(sum(share.cores[socket] for share in shares) <= cores)
    model.add(sum(share.request.gpus * share.placed for share in shares) <= sum(gpus for gpus, _ in free) * used)
    model.add(sum(share.request.cores * share.placed for share in shares) <= sum(cores for _, cores in free) * used)
    memory_gb = node.free_memory_mb(at) // GIGABYTE
    model.add(sum(share.request.memory_gb * share.placed for share in shares) <= memory_gb * used)


def _stranded(model: cp_model.CpModel, node: Node, shares: list[_Share], at: int) -> list[cp_model.IntVar]:
    """Only a socket without jobs can have all its cores reserved."""
    hardware, stranded = node.hardware, []
    for socket in range(hardware.sockets):
        if sum(share.request.cores for share in shares) >= node.free(socket, at)[1] == hardware.cores_per_socket:
            starved, count = model.new_bool_var(""), model.new_int_var(0, hardware.gpus_per_socket, "")
            model.add(sum(share.cores[socket] for share in shares) <= hardware.cores_per_socket - 1 + starved)
            model.add(count + sum(share.gpus[socket] for share in shares) >= hardware.gpus_per_socket * starved)
            stranded.append(count)
    return stranded


class _Model:
    def __init__(self, cluster: list[Node], batch: list[Request], counts_stranded: bool) -> None:
        self.model, instants = cp_model.CpModel(), starts(batch)
        self.placed: dict[Request, list[cp_model.IntVar]] = {request: [] for request in batch}
        self.used: list[cp_model.IntVar] = []
        self.stranded: list[cp_model.IntVar] = []
        for node in cluster:
            shares = [share for request in batch if (share := _share(self.model, node, request))]
            if not shares:
                continue
            self.used.append(self.model.new_bool_var(""))
            for share in shares:
                self.model.add_implication(share.placed, self.used[-1])
                self.placed[share.request].append(share.placed)
            for at in sorted({share.request.start for share in shares}):
                _limit(self.model, node, [share for share in shares if share.request.covers(at)], at, self.used[-1])
            if counts_stranded:
                last = [share for share in shares if share.request.covers(instants[-1])]
                self.stranded += _stranded(self.model, node, last, instants[-1])


def _solver(seconds: float) -> cp_model.CpSolver:
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = WORKERS
    solver.parameters.max_time_in_seconds = seconds
    return solver


def plan(cluster: list[Node], batch: list[Request], cap: float) -> Result:
    built, solver = _Model(cluster, batch, counts_stranded=True), _solver(cap)
    for request, placed in built.placed.items():
        built.model.add(sum(placed) == request.node_count)
    built.model.minimize((len(built.used) + 1) * sum(built.stranded) + sum(built.used))
    status = solver.solve(built.model)
    found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    objective = (sum(map(solver.value, built.stranded)), sum(map(solver.value, built.used))) if found else None
    return Result(solver.status_name(status).lower(), solver.wall_time, objective)


def core(cluster: list[Node], batch: list[Request], cap: float) -> Result:
    """An irreducible set of requests: each is an assumption, and those that a proof needs are deleted in turn."""
    built, seconds = _Model(cluster, batch, counts_stranded=False), 0.0
    wanted = {request: built.model.new_bool_var("") for request in batch}
    for request, placed in built.placed.items():
        built.model.add(sum(placed) == request.node_count * wanted[request])
    suspects, untried, trial = batch, list(batch), batch
    while seconds < cap:
        solver = _solver(cap - seconds)
        built.model.clear_assumptions()
        built.model.add_assumptions([wanted[request] for request in trial])
        status = solver.solve(built.model)
        seconds += solver.wall_time
        if status == cp_model.UNKNOWN:
            break
        if status == cp_model.INFEASIBLE:
            needed = solver.sufficient_assumptions_for_infeasibility()
            suspects = [request for request in trial if wanted[request].index in needed]
        elif trial is batch:
            return Result("feasible", seconds)
        untried = [request for request in untried if request in suspects]
        if not untried:
            return Result("minimal", seconds)
        deleted = untried.pop()
        trial = [request for request in suspects if request != deleted]
    return Result("unknown", seconds)
