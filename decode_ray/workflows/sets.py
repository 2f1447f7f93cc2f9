"""What the two studies share: their test sets, and the scoring of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from decode_ray.config.settings import Recipe, Resources
from decode_ray.detection.detector import Detector
from decode_ray.distributed.campaigns import Scorer, identity_of, run_studies
from decode_ray.distributed.trials import Row, Study
from decode_ray.evaluation.efficiency import SOURCE_COLUMNS, Scored
from decode_ray.evaluation.rates import summarise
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


def signals(recipe: Recipe, rows: int, *changes: Mapping[str, Any]) -> Study:
    return Study(recipe.changed({"signal_fraction": 1, "distances": "snr"}, *changes), None, rows, 0)


def noise(recipe: Recipe, rows: int) -> Study:
    """Under another seed, or each noise record would also lie under one of the signals."""
    return Study(recipe.changed({"signal_fraction": 0, "seed": recipe.seed + 2**40}), None, 0, rows)


def model_scorer(detector: Detector, resources: Resources) -> Scorer:
    identity = identity_of(detector)
    if torch.cuda.is_available() and resources.gpus != 0:
        detector.network.cuda()
    return Scorer(detector.card.network.column, detector.score, identity)


def score(
    sets: Mapping[str, Study], scorers: Mapping[str, Scorer], out: Folder, resources: Resources
) -> dict[str, dict[str, Scored]]:
    """Each scorer's results on each set of signals, against the one set of `NOISE`."""
    outcomes = run_studies(sets, scorers, out, resources)

    def column(rows: list[Row], name: str) -> np.ndarray:
        return np.array([row[name] for row in rows])

    return {
        label: {
            name: Scored(
                column(sources, label),
                column(outcomes[NOISE].noise, label),
                {key: column(sources, key) for key in SOURCE_COLUMNS},
            )
            for name, (sources, _) in outcomes.items()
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
