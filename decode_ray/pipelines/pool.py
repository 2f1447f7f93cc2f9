"""A Ray Data pool of warmed actors, over a list of small tasks."""

import functools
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
from decode_ray.pipelines.capacity import actor_pool, shrunk
from decode_ray.pipelines.failures import explained

_ROUNDS = 4


def _packed(value: Any) -> pa.Table:
    return pa.table({"value": [pickle.dumps(value)]})


class _Actor:
    def __init__(self, factory: Callable[[], Callable[[Any], Any]]) -> None:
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
        fn_constructor_args=(factory,),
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


def persist(
    factory: Callable[[bool], Callable[[Any], Any]],
    tasks: Sequence[Any],
    resources: Resources,
    may_use_gpus: bool = True,
) -> Iterator[Any]:
    """`stream` on all the hardware, started again a few times on what is left if an actor or a node dies.

    `factory` is told whether its actor has a GPU.
    """
    left = dict.fromkeys(tasks)
    resources = resources if may_use_gpus else resources.changed({"gpus": 0})
    for attempt in range(1, _ROUNDS + 1):
        workers, gpu_share = actor_pool(resources, has_cupy())
        try:
            for task, result in stream(functools.partial(factory, gpu_share > 0), list(left), workers, gpu_share):
                del left[task]
                yield task, result
            return
        except ray.exceptions.RayError as error:
            if attempt == _ROUNDS:
                raise explained(error, "a worker") from error
            resources = shrunk(resources)
