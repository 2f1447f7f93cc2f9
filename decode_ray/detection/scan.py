"""A verdict on a whole record."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.detection.detector import Detector
from decode_ray.errors import UserError
from decode_ray.features.conditioning import Conditioned, condition, window_starts
from decode_ray.features.inputs import compute_inputs
from decode_ray.features.record import Record

_LISTED_TRACKS = 8


@dataclass(frozen=True)
class Verdict:
    score: float
    false_alarm_probability: float
    detected: bool
    windows: int
    loudest: Conditioned
    features: np.ndarray
    tracks: list[Any]

    def summary(self) -> dict[str, Any]:
        """Times are on the record's own clock."""
        start_s = self.loudest.start_s
        return {
            "score": self.score,
            "false_alarm_probability": self.false_alarm_probability,
            "detected": self.detected,
            "windows": self.windows,
            "window_start_s": start_s,
            "lines": [vars(line) for line in self.loudest.lines],
            "glitches_s": (start_s + self.loudest.glitches_s).tolist(),
            "tracks": [
                {"start_s": start_s + float(track.start_s), "stop_s": start_s + float(track.stop_s)}
                | {name: float(getattr(track, name)) for name in ("frequency_hz", "drift_hz_s", "significance")}
                for track in self.tracks
            ],
        }


def check_resolution(detector: Detector, fpr: float, windows: int = 1) -> None:
    floor = detector.false_alarm_probability(np.inf, windows)
    if floor > fpr:
        raise UserError(
            f"--fpr {fpr:g} is below the {floor:.2g} that the model's {len(detector.background)} noise records resolve"
            + (f" over {windows} windows" if windows > 1 else "")
            + ": raise it, or add records with decode-ray calibrate"
        )


def scan(detector: Detector, record: Record, fpr: float) -> Verdict:
    """Score each window of the record, and judge the loudest."""
    preprocessing, column = detector.card.preprocessing, detector.card.network.column
    starts = window_starts(record, preprocessing.sampling)
    check_resolution(detector, fpr, len(starts))

    def examine(start: int) -> tuple[float, Conditioned, np.ndarray, Any]:
        window, search = condition(record, start, preprocessing.sampling), None
        if column == "tracks":
            from decode_ray.features.tracks import search_tracks

            search = search_tracks(window.white, preprocessing.sampling)
        features = search.features if search else compute_inputs(window.white, preprocessing, [column])[column]
        return float(detector.score(features)[0]), window, features, search

    score, window, features, search = max(map(examine, starts), key=lambda result: result[0])
    probability = detector.false_alarm_probability(score, len(starts))
    tracks = search.strongest(_LISTED_TRACKS) if search else []
    return Verdict(score, probability, probability <= fpr, len(starts), window, features, tracks)
