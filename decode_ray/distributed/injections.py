"""Test sets that are scored as they are made, by several detectors at once, and never stored."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from decode_ray.compute.device import get_device
from decode_ray.config.settings import Recipe, Resources
from decode_ray.config.user_code import Files
from decode_ray.console import progress
from decode_ray.distributed.connection import connected
from decode_ray.distributed.pool import persist
from decode_ray.evaluation.efficiency import SOURCE_COLUMNS
from decode_ray.features.samples import SampleMaker
from decode_ray.storage.dataset import digest
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import PHYSICS_VERSION

type Columns = dict[str, np.ndarray]
_ROWS_PER_TASK = 50


class TestSet(NamedTuple):
    """The first `rows` rows of the recipe's test split."""

    recipe: Recipe
    rows: int
    files: Files | None = None  # the banks and the code of the features; by default, those that the recipe names


class Scorer(NamedTuple):
    column: str
    score: Callable[[np.ndarray], np.ndarray]
    identity: str  # changes whenever the scores would


class _Rows:
    def __init__(self, sets: Mapping[str, TestSet], columns: set[str], on_gpu: bool) -> None:
        device = get_device("gpu" if on_gpu else "cpu")
        self._maker = functools.lru_cache(maxsize=1)(
            lambda name: SampleMaker(sets[name].recipe, device, files=sets[name].files)
        )
        self._columns = [*SOURCE_COLUMNS, *columns]

    def __call__(self, task: tuple[str, range]) -> Columns:
        rows = [self._maker(task[0]).row("test", index)[0] for index in task[1]]
        return {name: np.array([row.get(name, np.nan) for row in rows]) for name in self._columns}


def score_sets(
    sets: Mapping[str, TestSet], scorers: Mapping[str, Scorer], cache: Folder, resources: Resources
) -> dict[str, Columns]:
    """Each set's source columns, and a column of scores for each scorer. A finished set is kept in `cache`."""
    identities = {name: scorer.identity for name, scorer in scorers.items()}
    keys = {
        name: digest([recipe.flat(), rows, identities, PHYSICS_VERSION]) for name, (recipe, rows, _) in sets.items()
    }
    files = {name: f"{key}.safetensors" for name, key in keys.items()}
    missing = {name: test_set for name, test_set in sets.items() if not cache.has(files[name])}
    tasks = [
        (name, range(start, min(start + _ROWS_PER_TASK, rows)))
        for name, (_, rows, _) in missing.items()
        for start in range(0, rows, _ROWS_PER_TASK)
    ]
    if tasks:
        parts: dict[str, dict[int, Columns]] = {name: {} for name in missing}
        factory, done = functools.partial(_Rows, missing, {scorer.column for scorer in scorers.values()}), 0
        with connected(resources), progress("Scoring", sum(rows for _, rows, _ in missing.values())) as show:
            for (name, indices), rows in persist(factory, tasks, resources):
                scores = {label: scorer.score(rows[scorer.column]) for label, scorer in scorers.items()}
                parts[name][indices.start] = {column: rows[column] for column in SOURCE_COLUMNS} | scores
                if len(parts[name]) * _ROWS_PER_TASK >= missing[name].rows:
                    ordered = [part for _, part in sorted(parts[name].items())]
                    whole = {column: np.concatenate([part[column] for part in ordered]) for column in ordered[0]}
                    cache.write(files[name], safetensors.numpy.save(whole))
                show(done := done + len(indices))
    return {name: safetensors.numpy.load(cache.read(file)) for name, file in files.items()}
