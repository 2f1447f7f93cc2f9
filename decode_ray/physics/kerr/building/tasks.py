"""One piece of the work of building tables, and the file that keeps its result."""

import dataclasses
import io
from typing import NamedTuple

import numpy as np

from decode_ray.errors import RunError
from decode_ray.physics.kerr.building.direct import time_to_plunge
from decode_ray.physics.kerr.building.nodes import Orbit, corner_orbit, fresh_orbit, fresh_start, node_orbit
from decode_ray.physics.kerr.building.teukolsky import Solution, solve


class Task(NamedTuple):
    kind: str  # a `node` or a `corner` to fit the tables to, or an orbit (`check`) or an `inspiral` to check them on
    number: int
    tolerance: float  # of the nodes
    most_modes: int

    @property
    def file(self) -> str:
        return f"solutions-{self.tolerance:g}-{self.most_modes}/{self.kind}-{self.number:06d}.npz"

    @property
    def orbit(self) -> Orbit:
        kinds = {"node": node_orbit, "corner": corner_orbit, "check": fresh_orbit, "inspiral": fresh_start}
        return kinds[self.kind](self.number)


def _arrays(task: Task) -> dict[str, np.ndarray]:
    if task.kind == "inspiral":  # which needs 32 solutions, and fewer digits
        return {"time": np.array(time_to_plunge(task.orbit, 5 * task.tolerance, task.most_modes // 2))}
    if task.kind == "check":
        solution = solve(task.orbit, task.tolerance / 5, 5 * task.most_modes // 2)
    else:
        solution = solve(task.orbit, task.tolerance, task.most_modes)
    order, unit = np.lexsort(solution.modes.T[::-1]), abs(solution.amplitudes).max() / 1e3
    parts = (solution.amplitudes[order] / unit).view(float).astype(np.float16)  # three digits are plenty
    return dataclasses.asdict(solution) | {"modes": solution.modes[order].T.copy(), "amplitudes": parts, "unit": unit}


def result_of(task: Task) -> bytes:
    """The task's file. It is empty if pybhpt does not converge, so that one bad orbit does not end hours of work."""
    try:
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **_arrays(task))
    except RunError:
        return b""
    return file.getvalue()


def read_solution(content: bytes) -> Solution:
    with np.load(io.BytesIO(content)) as file:
        amplitudes = file["amplitudes"].astype(float).view(complex) * file["unit"]
        return Solution(file["orbit"], file["stages"], file["solved"], file["modes"].T, amplitudes)


def read_time(content: bytes) -> float:
    with np.load(io.BytesIO(content)) as file:
        return float(file["time"])
