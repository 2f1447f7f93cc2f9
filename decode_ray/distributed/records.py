"""Scores simulated records on the pool of actors, through the path that `detect` takes."""

import functools
import itertools
import time
from collections.abc import Callable, Sequence

import numpy as np

from decode_ray.config.settings import Recipe, Resources
from decode_ray.console import progress
from decode_ray.detection.detector import Detector
from decode_ray.distributed.connection import connected
from decode_ray.distributed.pool import persist
from decode_ray.distributed.record_maker import Case, RecordMaker
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import write_background

_CALIBRATION_SEED = 2**62
_CASES_PER_TASK = 10
_SAVE_EVERY_S = 10.0


def score_records(
    detector: Detector,
    recipe: Recipe,
    cases: Sequence[Case],
    resources: Resources,
    label: str,
    save: Callable[[dict[Case, list[float]]], None],
) -> dict[Case, list[float]]:
    """The score of each window of each record. `save` gets those so far every few seconds, and however the run ends."""
    network, saved_s = detector.card.network, time.monotonic()
    scores: dict[Case, list[float]] = {}
    if not cases:
        return scores
    factory = functools.partial(RecordMaker, recipe, detector.preprocessing, network.column)
    tasks = list(itertools.batched(cases, _CASES_PER_TASK))
    with connected(resources), progress(label, len(cases)) as show:
        try:
            for task, records in persist(factory, tasks, resources, may_use_gpus=network.input == "tracks"):
                for case, windows in zip(task, records, strict=True):
                    scores[case] = detector.score(np.array(windows)).tolist() if windows else []
                if time.monotonic() > saved_s + _SAVE_EVERY_S:
                    save(scores)
                    saved_s = time.monotonic()
                show(len(scores))
        finally:
            save(scores)
    return scores


def extend_calibration(folder: Folder, records: int, resources: Resources, trust_code: bool) -> None:
    """Add noise records until the model has `records` of them."""
    detector = load_detector(folder, trust_code, to_mend=True)
    cases = [("ideal", index, False) for index in range(len(detector.background), records)]

    def save(scores: dict[Case, list[float]]) -> None:
        # Record n is the n-th score, so only an unbroken run of them is kept. One with no verdict is no false alarm.
        if new := [max(scores[case], default=-np.inf) for case in itertools.takewhile(scores.__contains__, cases)]:
            write_background(folder, np.append(detector.background, new))

    recipe = detector.card.recipe.changed({"seed": _CALIBRATION_SEED})
    score_records(detector, recipe, cases, resources, "Calibrating", save)
