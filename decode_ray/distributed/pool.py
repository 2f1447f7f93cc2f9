"""A Ray Data pool of warmed actors, over a list of small tasks."""

import contextlib
import functools
import os
import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import ray.data
import threadpoolctl

from decode_ray.compute.device import has_cupy
from decode_ray.compute.memory import keep_freed_memory
from decode_ray.config.settings import Resources
from decode_ray.console import say
from decode_ray.distributed.capacity import actor_pool, shrunk
from decode_ray.distributed.failures import explained, root_cause

_FRUITLESS_ROUNDS = 6


def _packed(value: Any) -> pa.Table:
    return pa.table({"value": [pickle.dumps(value)]})


class _Actor:
    def __init__(self, factory: Callable[[], Callable[[Any], Any]], drivers_folder: str) -> None:
        with contextlib.suppress(OSError):  # the settings may name files by paths that are relative to it
            os.chdir(drivers_folder)
        # Called on first use, so that a mistake in the settings comes back as a task's error and not as a dead actor.
        self._work = functools.cache(factory)
        threadpoolctl.threadpool_limits(1)  # a matrix product's last bit depends on the number of threads
        keep_freed_memory()

    def __call__(self, batch: pa.Table) -> pa.Table:
        try:
            task = pickle.loads(batch["value"][0].as_py())
            return _packed((task, self._work()(task)))
        except Exception as error:  # Ray Data would replace it with an error of its own
            failure = explained(error, "a worker")
            failure.add_note(traceback.format_exc())
            return _packed(failure)


def stream(
    factory: Callable[[], Callable[[Any], Any]], tasks: Sequence[Any], workers: int, gpu_share: float
) -> Iterator[Any]:
    """Each actor calls `factory` once, and what that returns on each task. Yields (task, result) in any order.

    An actor's death ends the stream with Ray's error. Ray's own retries would repeat a crash for ever, and wait for
    ever on a node that is gone.
    """
    results = ray.data.from_blocks([_packed(task) for task in tasks]).map_batches(
        _Actor,
        fn_constructor_args=(factory, os.getcwd()),
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=min(workers, len(tasks)), max_tasks_in_flight_per_actor=2),
        num_cpus=1,
        num_gpus=gpu_share,
        max_restarts=0,
        max_task_retries=0,
    )
    for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for result in map(pickle.loads, batch["value"].to_pylist()):
            if isinstance(result, Exception):
                raise result
            yield result


def restarting[T](attempt: Callable[[int, float], Iterator[T]], resources: Resources, what: str) -> Iterator[T]:
    """What `attempt` yields, given a number of actors and each one's share of a GPU.

    If an actor or a node dies, it is called again with the hardware that is left, and must skip the work that is done.
    """
    fruitless = 0
    while True:
        try:
            for result in attempt(*actor_pool(resources, has_cupy())):
                fruitless = 0
                yield result
            return
        except ray.exceptions.RayError as error:
            if (fruitless := fruitless + 1) >= _FRUITLESS_ROUNDS:
                raise explained(error, what) from error
            say(f"An actor failed, so the pool starts again on what is missing: {root_cause(error)}")
            resources = shrunk(resources)


def persist(
    factory: Callable[[bool], Callable[[Any], Any]],
    tasks: Sequence[Any],
    resources: Resources,
    may_use_gpus: bool = True,
) -> Iterator[Any]:
    """`stream` on all the hardware, through the deaths of actors. `factory` is told whether its actor has a GPU."""
    left = dict.fromkeys(tasks)

    def attempt(workers: int, gpu_share: float) -> Iterator[Any]:
        for task, result in stream(functools.partial(factory, gpu_share > 0), list(left), workers, gpu_share):
            del left[task]
            yield task, result

    return restarting(attempt, resources if may_use_gpus else resources.changed({"gpus": 0}), "a worker")
