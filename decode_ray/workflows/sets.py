"""What the two studies share: their test sets, and the scoring of them."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch

from decode_ray.config.settings import Recipe, Resources
from decode_ray.detection.detector import Detector
from decode_ray.distributed.injections import Scorer, TestSet, score_sets
from decode_ray.evaluation.efficiency import SOURCE_COLUMNS, Scored
from decode_ray.evaluation.rates import summarise
from decode_ray.storage.detectors import pack
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import PICTURE_MARK

NOISE = "noise"
FAMILIES: dict[str, dict[str, Any]] = {
    "AK": {"waveform.family": "ak"},
    "KRZ kludge, undeformed": {"waveform.family": "krz"},
    "KRZ kludge, δ1 = 0.2": {"waveform.family": "krz", "waveform.krz_delta1": 0.2},
}


def snr_name(snr: tuple[float, float]) -> str:
    return f"SNR {snr[0]:g}–{snr[1]:g}"


def signals(recipe: Recipe, rows: int, *changes: Mapping[str, Any]) -> TestSet:
    return TestSet(recipe.changed({"signal_fraction": 1}, *changes), rows)


def noise(recipe: Recipe, rows: int) -> TestSet:
    """Under another seed, or each noise record would also lie under one of the signals."""
    return TestSet(recipe.changed({"signal_fraction": 0, "seed": recipe.seed + 2**40}), rows)


def model_scorer(detector: Detector, resources: Resources) -> Scorer:
    weights = hashlib.sha256(safetensors.numpy.save(pack(detector)[1])).hexdigest()
    if torch.cuda.is_available() and resources.gpus != 0:
        detector.network.cuda()
    return Scorer(detector.card.network.column, detector.score, weights)


def score(
    sets: Mapping[str, TestSet], scorers: Mapping[str, Scorer], out: Folder, resources: Resources
) -> dict[str, dict[str, Scored]]:
    """Each scorer's results on each set of signals, against the one set of `NOISE`."""
    columns = score_sets(sets, scorers, out / "scores", resources)
    return {
        label: {
            name: Scored(values[label], columns[NOISE][label], {key: values[key] for key in SOURCE_COLUMNS})
            for name, values in columns.items()
            if name != NOISE
        }
        for label in scorers
    }


def figures(results: Mapping[str, Mapping[str, Scored]]) -> dict[str, Any]:
    return {
        label: {name: summarise(scored.signals, scored.noise) for name, scored in by_set.items()}
        for label, by_set in results.items()
    }


def output_folder(out: str | Path, title: str, picture: str) -> Folder:
    """The study's folder, unless it holds someone else's report, results or picture. `title` starts our report's."""
    folder = Folder.for_output(out)
    folder.check_replaceable("report.html", f"<title>{title}")
    folder.check_replaceable("results.json", '"tpr_at_fpr"')
    if not folder.has("report.html"):
        folder.check_replaceable(picture, PICTURE_MARK)
    return folder
