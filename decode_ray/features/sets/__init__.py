"""Feature sets: from a whitened record to the columns that networks read. Each module here is one, by its own name."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from decode_ray.compute.batching import Queued, finished
from decode_ray.compute.device import Array
from decode_ray.config import parts
from decode_ray.config.settings import Features, Preprocessing
from decode_ray.config.user_code import Files
from decode_ray.errors import UserError

SEARCHES = ("tracks", "inspirals")  # the sets that find tracks, which a GPU does faster


class FeatureSet(Protocol):
    VERSION: int  # raised whenever the same record and files would give other values
    FILE: str | None  # the name of a file that the values depend on, and that travels with datasets and models

    def file(self, features: Features) -> str | None:
        """The text of that file, as the settings name it now."""

    def shapes(self, preprocessing: Preprocessing) -> dict[str, tuple[int, int]]:
        """The (channels, length) of each of its columns. A column is named after its set, with an optional suffix."""

    def compute(self, white: Array, preprocessing: Preprocessing, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """Those columns, in float32, from (2, samples) whitened A and E whose noise has unit variance."""

    def frequencies_hz(self, preprocessing: Preprocessing, length: int) -> np.ndarray | None:
        """The frequency at each position of a column, if its positions are frequencies."""


def feature_set(name: str) -> FeatureSet:
    found: FeatureSet = parts.load(parts.FEATURE_SETS, name)
    return found


def checked_text(file: str, setting: str, parse: Callable[[str], object]) -> str:
    """The text of the user's file that a setting names, once `parse` has accepted it."""
    try:
        parse(text := Path(file).expanduser().read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot read {setting}: {error}") from None
    return text


def current_files(features: Features) -> Files:
    """The files that a new dataset would be made with."""
    texts = ((one.FILE, one.file(features)) for one in map(feature_set, features.sets))
    return tuple((name, text) for name, text in texts if name and text is not None)


def version(name: str, files: Files) -> str:
    """The version of one set: that of its code, and the checksum of its file if it has one."""
    text = dict(files).get(feature_set(name).FILE or "")
    return str(feature_set(name).VERSION) + (
        "" if text is None else f"+{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    )


def input_shapes(preprocessing: Preprocessing) -> dict[str, tuple[int, int]]:
    """Each column's (channels, length)."""
    sets = map(feature_set, preprocessing.features.sets)
    return {column: shape for one in sets for column, shape in one.shapes(preprocessing).items()}


def compute_inputs(white: Array, preprocessing: Preprocessing, columns: Iterable[str]) -> dict[str, np.ndarray]:
    """These columns of one whitened record. Datasets and `detect` both come here."""
    return finished(computing_inputs(white, preprocessing, columns))


def computing_inputs(
    white: Array, preprocessing: Preprocessing, columns: Iterable[str]
) -> Queued[dict[str, np.ndarray]]:
    """The same in a batch. A set takes part in that if it has `computing`, which is its `compute` as a generator."""
    inputs: dict[str, np.ndarray] = {}
    wanted = list(columns)
    for name in preprocessing.features.sets:
        if own := [column for column in wanted if column == name or column.rpartition("_")[0] == name]:
            if computing := getattr(feature_set(name), "computing", None):
                inputs |= yield from computing(white, preprocessing, own)
            else:
                inputs |= feature_set(name).compute(white, preprocessing, own)
    return inputs
