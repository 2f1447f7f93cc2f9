"""The sources in a record, each with its own score and false-alarm probability."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from decode_ray.conditioning import window_starts
from decode_ray.config.physics import LONGEST_YEARS, YEAR_S
from decode_ray.config.settings import Preprocessing
from decode_ray.detection.detector import Detector
from decode_ray.features.examination import Examined
from decode_ray.simulation.record import Record

if TYPE_CHECKING:
    from decode_ray.features.inspirals import Finding

_SLACK = 0.005  # the share of a record that may be left off its end, to keep its Fourier transforms quick


@dataclass(frozen=True, eq=False)
class Candidate:
    """One source of a record.

    Attributes:
        finding: What the search found: its kind, its tracks, its SNR and its plunge, with times from `start_s`.
        start_s: The start of the searched data, on the record's own clock.
        score: The search's statistic, with the network's correction.
        false_alarm_probability: An upper limit on the chance that noise gives as high a score anywhere in the record.
    """

    finding: "Finding"
    start_s: float
    score: float
    false_alarm_probability: float

    @property
    def is_emri(self) -> bool:
        return self.finding.kind == "EMRI"

    def meets(self, other: "Candidate") -> bool:
        """Whether the two, from windows that overlap, share a track."""
        delay_s, tracks = other.start_s - self.start_s, other.finding.tracks
        return delay_s != 0 and any(one.meets(two, delay_s) for one in self.finding.tracks for two in tracks)

    def summary(self) -> dict[str, Any]:
        """Times are on the record's own clock."""
        finding, plunge = self.finding, self.finding.plunge
        paths = [track.path() for track in finding.tracks]
        return {
            "kind": finding.kind.value,
            "could_be": [kind.value for kind in finding.could_be],
            "score": self.score,
            "false_alarm_probability": self.false_alarm_probability,
            "snr": finding.snr,
            "plunge_s": self.start_s + plunge.time_s if plunge else None,
            "plunge_error_s": plunge.error_s if plunge else None,
            "tracks": [
                {"snr": track.snr, "times_s": (self.start_s + times_s).tolist(), "frequencies_hz": hz.tolist()}
                for track, (times_s, hz) in zip(finding.tracks, paths, strict=True)
            ],
        }


class Covering(NamedTuple):
    preprocessing: Preprocessing  # of each window
    starts: list[int]
    windows: int  # how many of the model's durations the false-alarm probability allows for


def covering(detector: Detector, record: Record) -> Covering:
    """The windows in which a model looks at a record. The inspiral search takes up to eight years as one."""
    preprocessing, length = detector.preprocessing, record.channels.shape[1]
    starts, sampling = window_starts(record, preprocessing.sampling), preprocessing.sampling
    if detector.card.network.input != "inspirals" or (durations := length * (1 - _SLACK) / sampling.samples) <= 1:
        return Covering(preprocessing, starts, len(starts))
    for stretch in 1 + np.arange(5) / 256:  # a sampling rounds its duration down
        years = min(stretch * length * sampling.cadence_s / YEAR_S, LONGEST_YEARS)
        if (whole := sampling.changed({"duration_years": years})).samples >= length * (1 - _SLACK):
            break
    preprocessing = preprocessing.model_copy(update={"sampling": whole})
    return Covering(preprocessing, window_starts(record, whole), math.ceil(durations))


def listed(detector: Detector, examined: Examined, windows: int) -> list[Candidate]:
    """All that the search found in a window, the best score first."""
    if not examined.findings:
        return []
    scores = detector.score(np.array([finding.features for finding in examined.findings])).tolist()
    candidates = (
        Candidate(finding, examined.window.start_s, score, detector.false_alarm_probability(score, windows))
        for finding, score in zip(examined.findings, scores, strict=True)
    )
    return sorted(candidates, key=lambda candidate: -candidate.score)
