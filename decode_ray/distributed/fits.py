"""Shares a fit's steps among Ray's workers, and keeps each one's result, so that a stopped fit resumes."""

import contextlib
import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import ray
import threadpoolctl

from decode_ray.compute.memory import keep_freed_memory
from decode_ray.compute.threads import core_count
from decode_ray.config.settings import Resources
from decode_ray.console import say
from decode_ray.detection.candidates import Candidate
from decode_ray.distributed.capacity import actor_pool
from decode_ray.distributed.connection import connected, has_cluster
from decode_ray.distributed.failures import explained
from decode_ray.inference.observed import Observed
from decode_ray.inference.sources import OutOfTime
from decode_ray.inference.steps import Runner, Step, run_step
from decode_ray.storage.folder import Folder
from decode_ray.storage.journal import Journal

type Tasks = dict[int, tuple[Any, ...]]


@ray.remote(num_cpus=1, max_retries=2)
def _on_a_worker(step: Step, observed: Observed, arguments: tuple[Any, ...]) -> list[np.ndarray]:
    keep_freed_memory()
    with threadpoolctl.threadpool_limits(1):
        return run_step(step, observed, arguments)


class _Workers:
    """Ray is joined or started only once there are steps to share."""

    def __init__(self, resources: Resources, deadline_s: float, stack: contextlib.ExitStack) -> None:
        self._resources, self._deadline_s, self._stack = resources.changed({"gpus": 0}), deadline_s, stack
        self._count = 1 if resources.workers == 1 or (core_count() == 1 and not has_cluster()) else 0
        self._shared: dict[Observed, Any] = {}

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline_s

    def _join(self) -> int:
        self._stack.enter_context(connected(self._resources))
        return actor_pool(self._resources, can_use_gpus=False)[0]

    def results(self, step: Step, observed: Observed, tasks: Tasks) -> Iterator[tuple[int, list[np.ndarray]]]:
        """In any order. Past the deadline no further step begins."""
        if len(tasks) == 1 or self._is_late() or (count := self._count or self._join()) == 1:
            yield from ((key, run_step(step, observed, task)) for key, task in tasks.items() if not self._is_late())
            return
        self._count, self._shared = count, {observed: self._shared.get(observed) or ray.put(observed)}
        waiting = list(tasks)
        running: dict[Any, int] = {}
        try:
            while running or (waiting and not self._is_late()):
                while waiting and len(running) < count and not self._is_late():
                    key = waiting.pop(0)
                    running[_on_a_worker.remote(step, self._shared[observed], tasks[key])] = key
                for done in ray.wait(list(running))[0] if running else ():
                    yield running.pop(done), ray.get(done)
        except ray.exceptions.RayError as error:
            raise explained(error, "a fit") from error


def _numbers(value: object) -> bytes:
    if isinstance(value, tuple):
        return b"".join(map(_numbers, value))
    return np.asarray(value, float).tobytes() if isinstance(value, np.ndarray | np.number | float | int) else b""


class _Resuming:
    """A fit takes the same steps in the same order every time, so a step's number names its result.

    On another processor the tracks may come out a little differently. A result with other arguments is not used.
    """

    def __init__(self, workers: _Workers, journal: Journal) -> None:
        self._workers, self._journal, self._taken = workers, journal, 0

    def __call__(self, step: Step, observed: Observed, arguments: Sequence[tuple[Any, ...]]) -> list[list[np.ndarray]]:
        tasks, stored = dict(enumerate(arguments, self._taken)), self._journal.rows
        self._taken += len(arguments)
        names = {key: f"{step.__name__} {hashlib.sha256(_numbers(task)).hexdigest()}" for key, task in tasks.items()}
        if missing := {key: task for key, task in tasks.items() if stored.get(key, {}).get("step") != names[key]}:
            for key, parts in self._workers.results(step, observed, dict(missing)):
                self._journal.add({key: {"step": names[key], "parts": [part.tolist() for part in parts]}})
                del missing[key]
        if missing:
            raise OutOfTime
        return [[np.array(part) for part in stored[key]["parts"]] for key in tasks]


@contextlib.contextmanager
def runners(
    folder: Folder, resources: Resources, deadline_s: float = math.inf
) -> Iterator[Callable[[int, Candidate], Runner]]:
    """What gives each candidate its runner. The deadline is on `time.monotonic`'s clock."""
    with contextlib.ExitStack() as stack:
        workers = _Workers(resources, deadline_s, stack)

        def runner_for(number: int, candidate: Candidate) -> Runner:
            found = candidate.finding
            say(f"Fitting candidate {number}, which has an SNR of {found.snr:.0f} in {len(found.tracks)} tracks")
            name = f"{number}-{len(found.tracks)}-{1e6 * found.tracks[0].frequency_hz:.0f}"
            return _Resuming(workers, stack.enter_context(Journal(folder / name)))

        yield runner_for
