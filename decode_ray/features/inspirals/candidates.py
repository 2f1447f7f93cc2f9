"""From a whitened record to its sources, each with the features that the network judges it by."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decode_ray.compute.device import Array
from decode_ray.conditioning.lines import Line
from decode_ray.config.physics import YEAR_S, Sampling
from decode_ray.features.inspirals.bank import parse_bank, shipped_bank
from decode_ray.features.inspirals.curves import Curve
from decode_ray.features.inspirals.grouping import Group, group_tracks
from decode_ray.features.inspirals.hierarchy import find_tracks
from decode_ray.features.inspirals.kinds import CERTAIN_EVIDENCE, Kind, kind_of
from decode_ray.features.inspirals.periodic import are_harmonics, fundamental_hz
from decode_ray.features.inspirals.plunges import Plunge, joint_plunge
from decode_ray.features.inspirals.pulses import Train, harmonics_of, pulse_trains

CHANNEL_NAMES = (
    "statistic",
    "present",
    "evidence",
    "snr",
    "frequency",
    "drift",
    "braking_index",
    "duration",
    "steps",
    "evenness",
    "comb",
)
TRACKS = 4  # of a candidate, that its features describe
NOTHING = -10.0  # the statistic of a record that has no EMRI candidate

_LINE_COST = 22.0  # by which a steady line's evidence falls short of half its SNR²


def _columns(curve: Curve) -> tuple[float, ...]:
    """From `present` on, each of order 1."""
    shape = curve.shape
    return (
        1.0,
        math.asinh(curve.evidence / 5),
        math.log(max(curve.snr, 1) / 8),
        math.log(max(shape.motion[0], 1e-6) / 2e-3),
        math.asinh(shape.motion[1] / 1e-13) / 3 - 2,
        math.log(shape.braking_index / 4) if shape.is_measured(1) and shape.is_measured(2) else 0.0,
        math.log(curve.duration_s / YEAR_S) + 1,
        math.log(len(curve.powers) / 30),
        4 * curve.busy_steps / len(curve.powers) - 2,
        math.asinh(curve.comb_evidence / 5),
    )


@dataclass(frozen=True, eq=False)
class Finding:
    """One source that the search found, or noise's imitation of one.

    Attributes:
        kind: What it seems to be.
        could_be: The other kinds that the data allow.
        statistic: The logarithm of its Bayes factor against noise, from all its tracks.
        tracks: Its harmonics, loudest first.
        plunge: When it plunges, and the error of that, in seconds from the record's start. None if its tracks do not
            bend enough to tell.
    """

    kind: Kind
    could_be: tuple[Kind, ...]
    statistic: float
    tracks: tuple[Curve, ...]
    plunge: Plunge | None

    @property
    def snr(self) -> float:
        """That of its tracks together. Harmonics that were too faint to find are not in it."""
        return math.hypot(*(track.snr for track in self.tracks))

    @functools.cached_property
    def features(self) -> np.ndarray:
        """The network's input: a column for each of its loudest tracks, with the rows of `CHANNEL_NAMES`."""
        features = empty_features(self.statistic)
        features[1:, : len(self.tracks)] = np.array([_columns(track) for track in self.tracks[:TRACKS]]).T
        return features


def empty_features(statistic: float = NOTHING) -> np.ndarray:
    features = np.zeros((len(CHANNEL_NAMES), TRACKS), np.float32)
    features[0] = statistic
    return features


def _source(group: Group, periodic_hz: float | None) -> Finding:
    """A further track counts where it is likelier to be a harmonic than noise.

    `periodic_hz` is the fundamental of the instrument's periodic disturbance, if the record has one.
    """
    best = max(group.curves, key=lambda curve: curve.evidence + curve.comb_evidence)
    shares = [
        curve.evidence + (curve is not best) * min(max(odds, 0), 3)
        for curve, odds in zip(group.curves, group.odds, strict=True)
    ]
    kept = {
        curve: share
        for curve, share in zip(group.curves, shares, strict=True)
        if share + curve.comb_evidence > 0 or curve is best
    }
    tracks = tuple(sorted(kept, key=lambda curve: -curve.snr))
    statistic = float(max(sum(kept.values()), best.evidence + best.comb_evidence))
    with_sisters = sorted([*tracks, *(one for track in tracks for one in track.sisters)], key=lambda curve: -curve.snr)
    kinds = (Kind.INSTRUMENTAL_LINE, ()) if periodic_hz and are_harmonics(tracks, periodic_hz) else kind_of(tracks)
    return Finding(*kinds, statistic, tuple(with_sisters), group.plunge)


def _with_train(sources: list[Finding], train: Train, uncut: np.ndarray, cadence_s: float) -> list[Finding]:
    """The train is one more EMRI, unless that is listed already. It takes in what its last days passed for."""
    own = [
        source
        for source in sources
        if source.statistic > CERTAIN_EVIDENCE
        and source.kind in (Kind.EMRI, Kind.MASSIVE_BINARY, Kind.BURST)
        and any(train.may_lead_to(track.stop_s, float(track.spline(track.stop_s))) for track in source.tracks)
    ]
    if any(source.kind == Kind.EMRI for source in own):
        return sources
    tracks = harmonics_of(train, uncut, cadence_s) + [track for source in own for track in source.tracks]
    tracks.sort(key=lambda track: -track.snr)
    statistic = train.evidence + sum(source.statistic for source in own)
    plunge = joint_plunge([train.plunge, *(source.plunge for source in own)])
    found = Finding(Kind.EMRI, (Kind.MASSIVE_BINARY,), statistic, tuple(tracks), plunge)
    return [found, *(source for source in sources if source not in own)]


def search_inspirals(
    white: Array,
    sampling: Sampling,
    bank: str | None = None,
    depth: float = 1.0,
    lines: Sequence[Line] = (),
    weight: np.ndarray | None = None,
    uncut: np.ndarray | None = None,
) -> list[Finding]:
    """Search a whitened record for inspirals, and list each source once, the most significant first.

    The list ends with a few that noise made: take false-alarm probabilities from a calibrated detector.

    Args:
        white: A and E, (2, `sampling.samples`), whose noise has unit variance. A CuPy array is searched on the GPU.
        sampling: The record's length and cadence.
        bank: The text of a file that `fit_bank` wrote. By default, the package's own.
        depth: How much to spend, over the default.
        lines: The steady lines that the conditioning took out of the record, so that they are listed too.
        weight: For each sample, 1 where it is data, and 0 where it is noise that fills a gap.
        uncut: The whitened record before glitches were cut out of it. It is searched for an eccentric orbit's pulses.
    """
    curves = find_tracks(white, sampling, bank := bank or shipped_bank(), depth, weight)
    curves += [
        Curve.steady(line.frequency_hz, line.snr, line.snr**2 / 2 - _LINE_COST, line.is_tone, sampling.duration_s)
        for line in lines
    ]
    groups = group_tracks(curves, np.array(parse_bank(bank).plunges), sampling.duration_s)
    periodic_hz = fundamental_hz(curves)
    sources = [_source(group, periodic_hz) for group in groups]
    if uncut is not None:
        for train in pulse_trains(uncut, sampling.cadence_s):
            sources = _with_train(sources, train, uncut, sampling.cadence_s)
    return sorted(sources, key=lambda source: -source.statistic)


def best_features(sources: Sequence[Finding]) -> np.ndarray:
    """Those of the first EMRI."""
    return next((source.features for source in sources if source.kind == Kind.EMRI), empty_features())
