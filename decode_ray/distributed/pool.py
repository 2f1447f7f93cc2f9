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
from decode_ray.distributed.capacity import YEAR_SAMPLES, actor_pool, shrunk
from decode_ray.distributed.failures import OutOfMemoryError, explained, root_cause
from decode_ray.errors import RunError

_FRUITLESS_ROUNDS = 7


def _packed(value: Any) -> pa.Table:
    return pa.table({"value": [pickle.dumps(value)]})


def settle_in(drivers_folder: str) -> None:
    """What every actor does first."""
    with contextlib.suppress(OSError):  # the settings may name files by paths that are relative to it
        os.chdir(drivers_folder)
    threadpoolctl.threadpool_limits(1)  # a matrix product's last bit depends on the number of threads
    keep_freed_memory()


def on_actors(
    tasks: list[pa.Table], actor: type, arguments: tuple[Any, ...], workers: int, **options: Any
) -> ray.data.Dataset:
    """The Arrow batches that so many actors make of these tasks, each a table of one row. `options` are Ray's."""
    return ray.data.from_blocks(tasks).map_batches(
        actor,
        fn_constructor_args=(*arguments, os.getcwd()),
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=min(workers, len(tasks)), max_tasks_in_flight_per_actor=2),
        **options,
    )


class _Actor:
    def __init__(self, factory: Callable[[], Callable[[Any], Any]], drivers_folder: str) -> None:
        settle_in(drivers_folder)
        # Called on first use, so that a mistake in the settings comes back as a task's error and not as a dead actor.
        self._work = functools.cache(factory)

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
    options = {"num_cpus": 1, "num_gpus": gpu_share, "max_restarts": 0, "max_task_retries": 0}
    results = on_actors([_packed(task) for task in tasks], _Actor, (factory,), workers, **options)
    batch: pa.Table
    for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for result in map(pickle.loads, batch["value"].to_pylist()):
            if isinstance(result, Exception):
                raise result
            yield result


def restarting[T](
    attempt: Callable[[int, float], Iterator[T]], resources: Resources, what: str, samples: int
) -> Iterator[T]:
    """What `attempt` yields, given a number of actors and each one's share of a GPU, for records of so many samples.

    If an actor or a node dies, it is called again with the hardware that is left, and must skip the work that is done.
    If memory runs out, it is called again with half as many actors.
    """
    fruitless = 0
    while True:
        workers, gpu_share = actor_pool(resources, has_cupy(), samples)
        try:
            for result in attempt(workers, gpu_share):
                fruitless = 0
                yield result
            return
        except (OutOfMemoryError, ray.exceptions.OutOfMemoryError) as error:
            if workers == 1:
                raise RunError(f"{what} ran out of memory with one actor: {root_cause(error)}") from error
            say(f"Memory ran out, so the pool starts again with {workers // 2} actors in place of {workers}")
            resources = resources.changed({"workers": workers // 2})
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
    samples: int = YEAR_SAMPLES,
) -> Iterator[Any]:
    """`stream` on all the hardware, through the deaths of actors. `factory` is told whether its actor has a GPU."""
    left = dict.fromkeys(tasks)

    def attempt(workers: int, gpu_share: float) -> Iterator[Any]:
        for task, result in stream(functools.partial(factory, gpu_share > 0), list(left), workers, gpu_share):
            del left[task]
            yield task, result

    return restarting(attempt, resources if may_use_gpus else resources.changed({"gpus": 0}), "a worker", samples)
