"""The dataset columns that networks read, from a whitened observation. `generate` and `detect` both come here."""

from collections.abc import Iterable

import numpy as np

from decode_ray.compute.device import Array
from decode_ray.config.settings import GRID_LENGTHS, Features, Preprocessing
from decode_ray.features.spectrum import on_log_grid, welch


def input_shapes(features: Features) -> dict[str, tuple[int, int]]:
    """Each column's (channels, length)."""
    shapes = {f"spectrum_{length}": (2, length) for length in GRID_LENGTHS}
    if features.tracks:
        from decode_ray.features.tracks import CELLS, CHANNELS

        shapes["tracks"] = (CHANNELS, CELLS)
    return shapes


def compute_inputs(white: Array, preprocessing: Preprocessing, columns: Iterable[str]) -> dict[str, np.ndarray]:
    features, sampling = preprocessing.features, preprocessing.sampling
    inputs, spectrum = {}, None
    for column in columns:
        if column == "tracks":
            from decode_ray.features.tracks import search_tracks

            inputs[column] = search_tracks(white, sampling).features
        else:
            spectrum = welch(white, features.welch_segment) if spectrum is None else spectrum
            inputs[column] = on_log_grid(spectrum, int(column.removeprefix("spectrum_")), features, sampling)
    return inputs
