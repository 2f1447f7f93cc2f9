"""What one calibration actor does: the features of records of noise, through the path that `detect` takes."""

from collections.abc import Sequence

import numpy as np

from decode_ray.compute.device import get_device
from decode_ray.conditioning import window_starts
from decode_ray.config.settings import Preprocessing, Recipe
from decode_ray.errors import NoVerdictError
from decode_ray.features.examination import examine
from decode_ray.simulation.scenarios import scenario_record


class RecordMaker:
    def __init__(self, recipe: Recipe, preprocessing: Preprocessing, column: str, on_gpu: bool) -> None:
        self._recipe, self._column = recipe, column
        self._how = preprocessing, [column], get_device("gpu" if on_gpu else "cpu")

    def _windows(self, index: int) -> list[np.ndarray]:
        record = scenario_record(self._recipe, "ideal", index, False)
        try:
            starts = window_starts(record, self._recipe.sampling)
            return [examine(record, start, *self._how).features[self._column] for start in starts]
        except NoVerdictError:
            return []

    def __call__(self, indices: Sequence[int]) -> list[list[np.ndarray]]:
        """The features of each window of each record. A record that gets no verdict has none."""
        return [self._windows(index) for index in indices]
