"""A verdict on a whole record."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.detection.detector import Detector
from decode_ray.errors import UserError
from decode_ray.features.conditioning import Conditioned, window_starts
from decode_ray.features.examination import examine
from decode_ray.features.record import Record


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
            "lines": [{"frequency_hz": line.frequency_hz, "snr": line.snr} for line in self.loudest.listed_lines],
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
        needed = math.ceil(windows * math.log(0.1) / math.log1p(-fpr))
        raise UserError(
            f"--fpr {fpr:g} is below the {floor:.2g} that the model's {len(detector.background)} noise records resolve"
            + (f" over {windows} windows" if windows > 1 else "")
            + f": raise it, or make a model that has more with decode-ray calibrate --model MODEL --records {needed} "
            "--out FOLDER"
        )


def scan(detector: Detector, record: Record, fpr: float) -> Verdict:
    """Score each window of the record, and judge the loudest."""
    preprocessing, column = detector.card.preprocessing, detector.card.network.column
    starts = window_starts(record, preprocessing.sampling)
    check_resolution(detector, fpr, len(starts))

    examined = (examine(record, start, preprocessing, column) for start in starts)
    score, loudest = max(((float(detector.score(one.features)[0]), one) for one in examined), key=lambda pair: pair[0])
    probability = detector.false_alarm_probability(score, len(starts))
    return Verdict(score, probability, probability <= fpr, len(starts), *loudest)
