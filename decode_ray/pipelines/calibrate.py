"""`calibrate`: the noise scores behind a model's false-alarm probabilities. `robustness`: a check of them."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.commands.models import Model, is_in_mlflow, opened
from decode_ray.config.settings import Recipe, Resources, Settings
from decode_ray.console import progress
from decode_ray.detection.detector import Detector
from decode_ray.detection.scan import check_resolution
from decode_ray.errors import UserError
from decode_ray.evaluation.rates import proportion
from decode_ray.features.scenarios import SCENARIOS
from decode_ray.pipelines.connection import connected
from decode_ray.pipelines.pool import persist
from decode_ray.pipelines.records import Case, RecordMaker
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import model_folder, write_background

_CALIBRATION_SEED = 2**62
_CASES_PER_TASK = 10


def _score(
    detector: Detector, recipe: Recipe, cases: Sequence[Case], resources: Resources, label: str
) -> dict[Case, float]:
    network = detector.card.network
    scores: dict[Case, float] = {}
    factory = functools.partial(RecordMaker, recipe, network.column)
    tasks = list(itertools.batched(cases, _CASES_PER_TASK))
    with connected(resources), progress(label, len(cases)) as show:
        for task, features in persist(factory, tasks, resources, may_use_gpus=network.input == "tracks"):
            scores.update(zip(task, detector.score(features).tolist(), strict=True))
            show(len(scores))
    return scores


def extend_calibration(folder: Folder, records: int, resources: Resources) -> None:
    """Add noise records until the model has `records` of them."""
    detector = load_detector(folder, to_mend=True)
    cases = [("ideal", index, False) for index in range(len(detector.background), records)]
    if cases:
        recipe = detector.card.recipe.changed({"seed": _CALIBRATION_SEED})
        scores = _score(detector, recipe, cases, resources, "Calibrating")
        write_background(folder, np.append(detector.background, [scores[case] for case in cases]))


def calibrate(model: str | Path, records: int = 1000, settings: Settings | None = None) -> dict[str, Any]:
    if is_in_mlflow(model) or str(model).startswith("pretrained:"):
        raise UserError(f"--model {model} cannot be changed: calibrate a model's folder, then register that")
    if not 0 < records <= 10**6:
        raise UserError(f"--records must be from 1 to 1000000, not {records}")
    extend_calibration(folder := model_folder(model), records, (settings or Settings()).resources)
    detector = load_detector(folder)
    floor = detector.false_alarm_probability(np.inf)
    return {"model": str(model), "records": len(detector.background), "lowest_false_alarm_probability": floor}


def robustness(
    model: Model = "pretrained:default",
    records: int = 500,
    signals: int = 500,
    fpr: float = 0.01,
    seed: int = 1,
    settings: Settings | None = None,
) -> list[dict[str, Any]]:
    """The false-alarm rate, and the TPR at SNR 50–120, of `detect` in each scenario."""
    if min(records, signals) < 1:
        raise UserError("--records and --signals must be at least 1")
    with opened(model) as folder:
        detector = load_detector(folder)
    check_resolution(detector, fpr)
    recipe = detector.card.recipe.changed({"seed": seed, "snr": (50, 120)})
    counts = {False: records, True: signals}
    cases = [(name, index, kind) for name in SCENARIOS for kind, count in counts.items() for index in range(count)]
    scores = _score(detector, recipe, cases, (settings or Settings()).resources, "Scoring")

    def rate(name: str, kind: bool) -> dict[str, float]:
        found = sum(detector.false_alarm_probability(scores[name, index, kind]) <= fpr for index in range(counts[kind]))
        return proportion(found, counts[kind])._asdict()

    return [
        {"case": text, "false_alarms": rate(name, False), "tpr": rate(name, True)} for name, text in SCENARIOS.items()
    ]
