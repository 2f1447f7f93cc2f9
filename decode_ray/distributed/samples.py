"""Samples as Arrow batches from warmed actors: what `generate` writes, and what `stream` and training read."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import ray.data

from decode_ray.compute.device import get_device
from decode_ray.config.settings import Recipe
from decode_ray.config.user_code import Files
from decode_ray.distributed.pool import on_actors, settle_in
from decode_ray.features.samples import SampleMaker
from decode_ray.physics.catalogue import read_catalogue
from decode_ray.storage.shards import Shard, as_table

_BATCH_ROWS, _MOST_TASKS = 32, 4096
_RETRIES = 2  # a source that crashes its process every time then ends the stream
_LOWEST_PRIORITY = 19


def make_batch(
    maker: SampleMaker, shard: Shard, made: Callable[[dict[str, Any]], None] = lambda row: None
) -> tuple[pa.Table, list[dict[str, Any]]]:
    """These rows, and the sources that were given up on the way. `made` is told of each row."""
    rows, failures, listed = [], [], maker.recipe.catalogue
    for row, given_up in maker.rows(shard.split, range(shard.start, shard.stop)):
        rows.append(row)
        failures += given_up
        made(row)
    table = as_table(rows, read_catalogue(listed) if listed else None)
    return table.select(list(maker.columns or table.column_names)), failures


def _pieces(shard: Shard, rows: int) -> Iterator[Shard]:
    return (Shard(shard.split, first, min(first + rows, shard.stop)) for first in range(shard.start, shard.stop, rows))


class _Sampler:
    def __init__(
        self, recipe: Recipe, files: Files, columns: Sequence[str] | None, on_gpu: bool, drivers_folder: str
    ) -> None:
        settle_in(drivers_folder)
        self._maker = functools.cache(
            lambda: SampleMaker(recipe, get_device("gpu" if on_gpu else "cpu"), files=files, columns=columns)
        )

    def __call__(self, task: pa.Table) -> Iterator[pa.Table]:
        # Or the actors would run ahead at the reader's cost, and then leave their cores idle while it catches up.
        os.setpriority(os.PRIO_PROCESS, 0, _LOWEST_PRIORITY)  # which on Linux holds for this thread alone
        for piece in _pieces(Shard(**task.to_pylist()[0]), _BATCH_ROWS):
            yield make_batch(self._maker(), piece)[0]


def sample_stream(
    recipe: Recipe,
    files: Files,
    ranges: Sequence[Shard],
    columns: Sequence[str] | None,
    workers: int,
    cpu_share: float,
    gpu_share: float,
) -> ray.data.Dataset:
    """These ranges of rows, in order. No batch holds rows of two ranges, and nothing is made until it is read."""
    rows = max(_BATCH_ROWS, sum(one.rows for one in ranges) // _MOST_TASKS)
    tasks = [pa.Table.from_pylist([piece._asdict()]) for one in ranges for piece in _pieces(one, rows)]
    options = {"num_cpus": cpu_share, "num_gpus": gpu_share, "max_restarts": _RETRIES, "max_task_retries": _RETRIES}
    samples = on_actors(tasks, _Sampler, (recipe, files, columns, gpu_share > 0), workers, **options)
    samples.context.execution_options.preserve_order = True
    return samples
