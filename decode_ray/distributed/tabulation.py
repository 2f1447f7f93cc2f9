"""Solves the Teukolsky equation for many orbits on the pool of actors."""

from collections.abc import Callable, Sequence

from decode_ray.config.settings import Resources
from decode_ray.console import progress
from decode_ray.distributed.connection import connected
from decode_ray.distributed.pool import persist
from decode_ray.physics.kerr.building.tasks import Task, result_of
from decode_ray.storage.folder import Folder


def _solver(on_gpu: bool) -> Callable[[Task], bytes]:
    return result_of


def solve_missing(tasks: Sequence[Task], folder: Folder, resources: Resources) -> None:
    """Give each task its file in `folder`, unless it has one."""
    present = folder.sizes()
    if missing := [task for task in tasks if task.file not in present]:
        with connected(resources), progress("Solving", len(missing)) as show:
            for done, (task, content) in enumerate(persist(_solver, missing, resources, may_use_gpus=False), start=1):
                folder.write(task.file, content)
                show(done)
