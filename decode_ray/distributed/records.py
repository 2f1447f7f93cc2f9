"""Scores records of noise on the pool of actors, through the path that `detect` takes."""

import functools
import itertools
import time

import numpy as np

from decode_ray.config.settings import Resources
from decode_ray.console import progress
from decode_ray.distributed.connection import connected
from decode_ray.distributed.pool import persist
from decode_ray.distributed.record_maker import RecordMaker
from decode_ray.features.sets import SEARCHES
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import write_background

_CALIBRATION_SEED = 2**62
_RECORDS_PER_TASK = 10
_SAVE_EVERY_S = 10.0


def extend_calibration(folder: Folder, records: int, resources: Resources, trust_code: bool) -> None:
    """Add noise records until the model has `records` of them. Whatever is finished is kept."""
    detector = load_detector(folder, trust_code, to_mend=True)
    if not (wanted := range(len(detector.background), records)):
        return
    network, recipe = detector.card.network, detector.card.recipe.changed({"seed": _CALIBRATION_SEED})
    factory = functools.partial(RecordMaker, recipe, detector.preprocessing, network.column)
    tasks, saved_s = list(itertools.batched(wanted, _RECORDS_PER_TASK)), time.monotonic()
    scores: dict[int, float] = {}

    def save() -> None:
        # Record n is the n-th score, so only an unbroken run of them is kept.
        if new := [scores[index] for index in itertools.takewhile(scores.__contains__, wanted)]:
            write_background(folder, np.append(detector.background, new))

    with connected(resources), progress("Calibrating", len(wanted)) as show:
        try:
            for task, results in persist(factory, tasks, resources, network.input in SEARCHES, recipe.sampling.samples):
                for index, windows in zip(task, results, strict=True):  # one with no verdict is no false alarm
                    scores[index] = float(detector.score(np.array(windows)).max()) if windows else -np.inf
                if time.monotonic() > saved_s + _SAVE_EVERY_S:
                    save()
                    saved_s = time.monotonic()
                show(len(scores))
        finally:
            save()
