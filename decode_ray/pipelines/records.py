"""What one calibration actor does: the features of simulated records, through the conditioning that `detect` uses."""

from collections.abc import Sequence

import numpy as np

from decode_ray.compute.device import get_device
from decode_ray.config.settings import Preprocessing, Recipe
from decode_ray.features.conditioning import condition
from decode_ray.features.inputs import compute_inputs
from decode_ray.features.scenarios import scenario_record

type Case = tuple[str, int, bool]  # scenario, index, and whether it has a signal


class RecordMaker:
    def __init__(self, recipe: Recipe, column: str, on_gpu: bool) -> None:
        self._recipe, self._column, self._xp = recipe, column, get_device("gpu" if on_gpu else "cpu").xp

    def __call__(self, cases: Sequence[Case]) -> dict[Case, np.ndarray]:
        return {case: self._features(case) for case in cases}

    def _features(self, case: Case) -> np.ndarray:
        white = condition(scenario_record(self._recipe, *case), 0, self._recipe.sampling).white
        return compute_inputs(self._xp.asarray(white), self._recipe.part(Preprocessing), [self._column])[self._column]
