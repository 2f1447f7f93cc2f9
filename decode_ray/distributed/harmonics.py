"""Works out the harmonics of a population's sources on the pool of actors."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence

from decode_ray.config.settings import Recipe, Resources
from decode_ray.console import progress
from decode_ray.distributed.capacity import check_inputs_visible
from decode_ray.distributed.connection import connected
from decode_ray.distributed.pool import persist
from decode_ray.errors import SourceError
from decode_ray.physics.harmonics import Harmonics, loudest_harmonics
from decode_ray.simulation.injection import Injector

type Task = tuple[int, tuple[int, ...]]  # which recipe, and the indices of its sources

_HARMONICS, _SOURCES_PER_TASK = 8, 20


def _worker(recipes: Sequence[Recipe], on_gpu: bool) -> Callable[[Task], list[Harmonics]]:
    injectors = [Injector(recipe) for recipe in recipes]

    def work(task: Task) -> list[Harmonics]:
        injector, sources = injectors[task[0]], []
        for index in task[1]:
            with contextlib.suppress(SourceError):
                source = injector.member("train", index).source(injector.recipe)
                sources.append(loudest_harmonics(source, injector.recipe.simulation, _HARMONICS))
        return sources

    return work


def harmonics_of(recipes: Sequence[Recipe], counts: Sequence[int], resources: Resources) -> list[list[Harmonics]]:
    """Those of so many draws from each recipe's training split, less the draws that have no waveform."""
    tasks = [(k, some) for k, count in enumerate(counts) for some in itertools.batched(range(count), _SOURCES_PER_TASK)]
    results: dict[Task, list[Harmonics]] = {}
    with connected(resources), progress("Following sources", sum(counts)) as show:
        for recipe in recipes:
            check_inputs_visible(recipe)
        for task, sources in persist(functools.partial(_worker, recipes), tasks, resources, may_use_gpus=False):
            results[task] = sources
            show(sum(len(some) for _, some in results))
    return [[one for task in tasks if task[0] == k for one in results[task]] for k in range(len(recipes))]
