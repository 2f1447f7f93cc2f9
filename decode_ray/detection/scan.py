"""A verdict on a whole record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.compute.device import CPU, Device
from decode_ray.conditioning import Conditioned
from decode_ray.conditioning.lines import Line
from decode_ray.detection.candidates import Candidate, covering, listed
from decode_ray.detection.detector import Detector
from decode_ray.errors import UserError
from decode_ray.features.examination import examine
from decode_ray.simulation.record import Record

_TRACKS = 8


@dataclass(frozen=True)
class Verdict:
    """What `scan` made of a record.

    Attributes:
        score: The network's logit for the loudest window.
        false_alarm_probability: An upper limit on the chance that noise scores as high in any of the windows.
        detected: Whether that is at most the `fpr` that was asked for.
        windows: How many windows were scored. The inspiral search takes a record whole, and this is its length in
            durations of the model, rounded up.
        loudest: That window, whitened.
        features: Its features, (channels, length).
        tracks: Its strongest tracks, best first, if the model reads tracks. If it reads inspirals, they are those of
            the best EMRI candidate, even one that is not detected.
        candidates: Each EMRI that is detected, the most significant first, if the model reads inspirals.
        other_sources: The significant sources that do not seem to be EMRIs.
    """

    score: float
    false_alarm_probability: float
    detected: bool
    windows: int
    loudest: Conditioned
    features: np.ndarray
    tracks: list[Any]
    candidates: Sequence[Candidate] = ()
    other_sources: Sequence[Candidate] = ()

    @property
    def lines(self) -> list[Line]:
        """The steady lines that the conditioning or the search set aside, by frequency."""
        lines = list(self.loudest.listed_lines)
        for found in (one.finding for one in self.other_sources):
            frequency_hz = float(np.median(found.tracks[0].path()[1]))
            is_listed = any(math.isclose(frequency_hz, line.frequency_hz) for line in lines)
            if found.kind in ("Galactic binary", "instrumental line") and not is_listed:
                lines.append(Line(frequency_hz, found.snr, is_certain=True))
        return sorted(lines, key=lambda line: line.frequency_hz)

    def summary(self) -> dict[str, Any]:
        """Times are on the record's own clock."""
        start_s = self.loudest.start_s
        return {
            "score": self.score,
            "false_alarm_probability": self.false_alarm_probability,
            "detected": self.detected,
            "windows": self.windows,
            "window_start_s": start_s,
            "lines": [{"frequency_hz": line.frequency_hz, "snr": line.snr} for line in self.lines],
            "glitches_s": (start_s + self.loudest.glitches_s).tolist(),
            "tracks": [
                {"start_s": start_s + float(track.start_s), "stop_s": start_s + float(track.stop_s)}
                | {name: float(getattr(track, name)) for name in ("frequency_hz", "drift_hz_s", "significance")}
                for track in self.tracks
            ],
            "candidates": [one.summary() for one in self.candidates],
            "other_sources": [one.summary() for one in self.other_sources],
        }


def check_fpr(fpr: float) -> None:
    if not 0 < fpr < 1:
        raise UserError(f"--fpr must lie between 0 and 1, not {fpr}")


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
    """Judge a record in memory, and list its sources, as `detect` does for a file.

    A record that is too short, or whose noise cannot be whitened, raises `NoVerdictError`.

    Args:
        detector: The model, from `load_model`.
        record: A and E at the model's cadence, in any unit.
        fpr: The false-alarm probability, for the whole record, at which to call it a detection.
        device: Where to compute the features.
    """
    column, (preprocessing, starts, windows) = detector.card.network.column, covering(detector, record)
    check_resolution(detector, fpr, windows)

    loudest = None
    found: list[Candidate] = []
    for start in starts:
        one = examine(record, start, preprocessing, [column], device)
        here = listed(detector, one, windows)
        best = next((candidate for candidate in here if candidate.is_emri), None)
        score = best.score if best else float(detector.score(one.features[column])[0])
        if loudest is None or score > loudest[0]:
            features, tracks = (
                (best.finding.features, best.finding.tracks) if best else (one.features[column], one.tracks)
            )
            loudest = score, one.window, features, list(tracks[:_TRACKS])
        found += [candidate for candidate in here if not any(candidate.meets(other) for other in found)]
    assert loudest is not None
    probability = detector.false_alarm_probability(loudest[0], windows)
    found = sorted((one for one in found if one.false_alarm_probability <= fpr), key=lambda one: -one.score)
    kinds = [one for one in found if one.is_emri], [one for one in found if not one.is_emri]
    return Verdict(loudest[0], probability, probability <= fpr, windows, *loudest[1:], *kinds)
