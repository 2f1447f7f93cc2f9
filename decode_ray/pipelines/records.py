"""What one calibration actor does: the features of simulated records, through the conditioning that `detect` uses."""

from collections.abc import Sequence

import numpy as np

from decode_ray.compute.device import get_device
from decode_ray.config.settings import Preprocessing, Recipe
from decode_ray.features.examination import examine
from decode_ray.features.scenarios import scenario_record

type Case = tuple[str, int, bool]  # scenario, index, and whether it has a signal


class RecordMaker:
    def __init__(self, recipe: Recipe, column: str, on_gpu: bool) -> None:
        self._recipe = recipe
        self._how = recipe.part(Preprocessing), column, get_device("gpu" if on_gpu else "cpu")

    def __call__(self, cases: Sequence[Case]) -> np.ndarray:
        return np.array([examine(scenario_record(self._recipe, *case), 0, *self._how).features for case in cases])
