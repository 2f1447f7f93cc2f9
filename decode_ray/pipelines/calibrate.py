"""`calibrate`: the noise scores behind a model's false-alarm probabilities."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.commands.models import Model, is_in_mlflow, opened
from decode_ray.config.settings import Recipe, Resources, Settings
from decode_ray.console import progress
from decode_ray.detection.detector import Detector
from decode_ray.errors import UserError
from decode_ray.pipelines.connection import connected
from decode_ray.pipelines.pool import persist
from decode_ray.pipelines.records import Case, RecordMaker
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked
from decode_ray.storage.model import copy_to_extend, model_folder, write_background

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
    factory = functools.partial(RecordMaker, recipe, network.column)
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


def extend_calibration(folder: Folder, records: int, resources: Resources) -> None:
    """Add noise records until the model has `records` of them."""
    detector = load_detector(folder, to_mend=True)
    cases = [("ideal", index, False) for index in range(len(detector.background), records)]

    def save(scores: dict[Case, list[float]]) -> None:
        # Record n is the n-th score, so only an unbroken run of them is kept. One with no verdict is no false alarm.
        if new := [max(scores[case], default=-np.inf) for case in itertools.takewhile(scores.__contains__, cases)]:
            write_background(folder, np.append(detector.background, new))

    recipe = detector.card.recipe.changed({"seed": _CALIBRATION_SEED})
    score_records(detector, recipe, cases, resources, "Calibrating", save)


@contextlib.contextmanager
def _to_calibrate(model: Model, out: str | Path | None) -> Iterator[Folder]:
    """The model's own folder, or a copy of it in `out`, locked."""
    if out is None:
        if is_in_mlflow(model) or str(model).startswith("pretrained:"):
            raise UserError(f"--model {model} cannot be changed: give --out, a folder for a calibrated copy")
        with locked(folder := model_folder(model)):
            yield folder
        return
    with opened(model) as source, locked(folder := Folder.for_output(out)):
        copy_to_extend(source, folder)
        yield folder


def calibrate(
    model: Model, records: int = 1000, settings: Settings | None = None, out: str | Path | None = None
) -> dict[str, Any]:
    """Give a model `records` noise records in all. With `out`, the model is left as it is, and a copy gets them."""
    if not 0 < records <= 10**6:
        raise UserError(f"--records must be from 1 to 1000000, not {records}")
    with _to_calibrate(model, out) as folder:
        extend_calibration(folder, records, (settings or Settings()).resources)
        detector = load_detector(folder)
    floor = detector.false_alarm_probability(np.inf)
    return {"model": str(out or model), "records": len(detector.background), "lowest_false_alarm_probability": floor}
