"""The tracks of the best EMRI candidate that the inspiral search finds."""

from collections.abc import Sequence

import numpy as np

from decode_ray.compute.device import Array
from decode_ray.conditioning.lines import Line
from decode_ray.config.settings import Features, Preprocessing
from decode_ray.features.inspirals import Finding, search_inspirals
from decode_ray.features.inspirals.bank import parse_bank, shipped_bank
from decode_ray.features.inspirals.candidates import CHANNEL_NAMES, TRACKS, best_features
from decode_ray.features.sets import checked_text

VERSION, FILE = 1, "bank.json"


def file(features: Features) -> str:
    if features.bank is None:
        return shipped_bank()
    return checked_text(features.bank, "features.bank", parse_bank)


def search(
    white: Array,
    preprocessing: Preprocessing,
    lines: Sequence[Line] = (),
    weight: np.ndarray | None = None,
    uncut: np.ndarray | None = None,
) -> list[Finding]:
    text = dict(preprocessing.files).get(FILE) or file(preprocessing.features)
    return search_inspirals(white, preprocessing.sampling, text, preprocessing.features.depth, lines, weight, uncut)


def shapes(preprocessing: Preprocessing) -> dict[str, tuple[int, int]]:
    return {"inspirals": (len(CHANNEL_NAMES), TRACKS)}


def compute(white: Array, preprocessing: Preprocessing, columns: Sequence[str]) -> dict[str, np.ndarray]:
    return {"inspirals": best_features(search(white, preprocessing))}


def frequencies_hz(preprocessing: Preprocessing, length: int) -> None:
    return None
