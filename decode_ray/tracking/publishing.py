"""A finished model's run and registry version, and its contest with the champion."""

import functools
import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.config.base import flatten
from decode_ray.console import say
from decode_ray.errors import RunError, UserError
from decode_ray.evaluation.objective import low_fpr_tpr
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import holds_same_weights, read_background, read_description
from decode_ray.tracking import registry
from decode_ray.tracking.runs import Run, Tracker


def check_name(name: str | None) -> None:
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,127}", name):
        raise UserError(f"--register {name!r}: a name is up to 128 letters, digits, '_', '.' and '-'")


def _beats(model: Folder, champion: Folder, trust_code: bool = False) -> bool:
    """Whether `model` does better on its own validation rows. The champion is scored on them if it never was.

    Of two with the same weights, the one with more calibration records is the better.
    """
    if holds_same_weights(model, champion) and len(read_background(model)) > len(read_background(champion)):
        return True
    ours, theirs = read_description(model)["notes"], read_description(champion)["notes"]
    if ours["validation_identity"] == theirs["validation_identity"]:
        return bool(ours["objective"] > theirs["objective"])
    from decode_ray.storage.detectors import load_detector

    try:
        detector = load_detector(champion, trust_code, name="it")
        dataset = Dataset.open(ours.get("data", "the validation data"))
        faults = detector.card.mismatches(detector.files, dataset.recipe, dataset.feature_versions)
        if faults or dataset.identity("validation") != ours["validation_identity"]:
            raise UserError("; ".join(faults) or f"the validation rows of {dataset.folder} have changed")
    except UserError as error:
        say(f"The champion keeps its alias, since it cannot be scored on the same validation data: {error}")
        return False
    column = detector.card.network.column
    parts = [(detector.score(rows[column]), rows["label"]) for rows in dataset.batches("validation", [column, "label"])]
    scores, labels = np.concatenate(parts, axis=1)
    return bool(ours["objective"] > low_fpr_tpr(scores[labels == 1], scores[labels == 0]))


def publish(run: Run, model: Folder, name: str | None, trust_code: bool = False) -> dict[str, Any]:
    """Log the model in its run, and register it if there is a `name`."""
    registry.log_model(run, model)
    if name is None:
        return {}
    beats = functools.partial(_beats, trust_code=trust_code)
    result = run.tracker.attempt(lambda: registry.register(run, model, name, beats))
    if result is None:
        raise RunError(
            f"the model is saved in {model}, but MLflow failed ({run.tracker.failure}). Once it is back, run: "
            + shlex.join(["decode-ray", "register", "--model", str(model), "--register", name])
        )
    return result


def training_run(tracker: Tracker, out: Folder, card: dict[str, Any], parent: Run | None = None) -> Run:
    """The one MLflow run of the model that is, or will be, in `out`."""
    name = f"trial {Path(out.uri).name}" if parent else f"train {Path(out.uri).name}"
    return tracker.start(name, [out.uri, card], dict(flatten(card)), parent)
