"""A verdict on a whole record."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.compute.device import CPU, Device
from decode_ray.conditioning import Conditioned, window_starts
from decode_ray.detection.detector import Detector
from decode_ray.errors import UserError
from decode_ray.features.examination import examine
from decode_ray.simulation.record import Record


@dataclass(frozen=True)
class Verdict:
    """What `scan` made of a record.

    Attributes:
        score: The network's logit for the loudest window.
        false_alarm_probability: An upper limit on the chance that noise scores as high in any of the windows.
        detected: Whether that is at most the `fpr` that was asked for.
        windows: How many windows were scored.
        loudest: That window, whitened.
        features: Its features, (channels, length).
        tracks: Its strongest tracks, best first, if the model reads tracks.
    """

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


def scan(detector: Detector, record: Record, fpr: float = 0.01, device: Device = CPU) -> Verdict:
    """Score each window of a record in memory, and judge the loudest, as `detect` does for a file.

    A record that is too short, or whose noise cannot be whitened, raises `NoVerdictError`.

    Args:
        detector: The model, from `load_model`.
        record: A and E at the model's cadence, in any unit.
        fpr: The false-alarm probability, for the whole record, at which to call it a detection.
        device: Where to compute the features.
    """
    preprocessing, column = detector.preprocessing, detector.card.network.column
    starts = window_starts(record, preprocessing.sampling)
    check_resolution(detector, fpr, len(starts))

    examined = (examine(record, start, preprocessing, [column], device) for start in starts)
    scored = ((float(detector.score(one.features[column])[0]), one) for one in examined)
    score, (window, features, tracks) = max(scored, key=lambda pair: pair[0])
    probability = detector.false_alarm_probability(score, len(starts))
    return Verdict(score, probability, probability <= fpr, len(starts), window, features[column], tracks)
