"""The track search's map of its best tracks against frequency."""

from collections.abc import Sequence

import numpy as np

from decode_ray.compute.device import Array
from decode_ray.config.settings import Features, Preprocessing
from decode_ray.features.sets import checked_text
from decode_ray.features.tracks import CELLS, CHANNELS, TrackSearch, cell_frequencies_hz, search_tracks
from decode_ray.features.tracks.banks import parse_banks, shipped_banks

VERSION, FILE = 1, "banks.json"


def file(features: Features) -> str:
    if features.banks is None:
        return shipped_banks()
    return checked_text(features.banks, "features.banks", parse_banks)


def search(white: Array, preprocessing: Preprocessing) -> TrackSearch:
    text = dict(preprocessing.files).get(FILE) or file(preprocessing.features)
    return search_tracks(white, preprocessing.sampling, parse_banks(text))


def shapes(preprocessing: Preprocessing) -> dict[str, tuple[int, int]]:
    return {"tracks": (CHANNELS, CELLS)}


def compute(white: Array, preprocessing: Preprocessing, columns: Sequence[str]) -> dict[str, np.ndarray]:
    return {"tracks": search(white, preprocessing).features}


def frequencies_hz(preprocessing: Preprocessing, length: int) -> np.ndarray:
    return cell_frequencies_hz(preprocessing.sampling)
