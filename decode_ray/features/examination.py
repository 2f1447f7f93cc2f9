"""One window of a record, from raw samples to features. `detect`, its calibration and datasets all come here."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from decode_ray.compute.device import CPU, Device
from decode_ray.conditioning import Conditioned, condition, without_lines
from decode_ray.conditioning.checks import has_narrow_source
from decode_ray.conditioning.lines import LOWEST_BINARY_HZ, MANY_LINES
from decode_ray.config.physics import YEAR_S, Sampling
from decode_ray.config.settings import Preprocessing
from decode_ray.errors import NoVerdictError
from decode_ray.features.sets import SEARCHES, compute_inputs
from decode_ray.simulation.record import Record

_NEVER_STEADY_HZ = 1e-3  # an EMRI's harmonic here rises by 2e-3 in a year or more, and that grows as f²
_CERTAIN = 3.3  # σ, over all tracks: noise has one such in two thousand records
_BEYOND_DOUBT = 7.0  # σ: a binary this loud would not have passed the conditioning
_TRACKS = 8
_ROUNDS = 2


class Examined(NamedTuple):
    window: Conditioned
    features: dict[str, np.ndarray]
    tracks: list[Any]  # the strongest, if the network reads tracks
    findings: Sequence[Any] = ()  # every source, if it reads inspirals


def _faint_binaries(tracks: list[Any], window: Conditioned, duration_s: float) -> list[tuple[np.ndarray, bool]]:
    """The paths in hertz of the steady tracks that are to be set aside, and whether each is certain.

    Where an EMRI could be as steady, that is only done among many binaries, and only if nothing is loud.
    """
    lowest_hz = never_steady_hz = _NEVER_STEADY_HZ / math.sqrt(min(1, window.weight.mean() * duration_s / YEAR_S))
    among_many = len(window.lines) >= MANY_LINES
    if among_many and all(track.significance < _BEYOND_DOUBT for track in tracks):
        lowest_hz = LOWEST_BINARY_HZ
    paths = ((track.path()[1], track.significance) for track in tracks)
    return [
        (f, sigmas > _CERTAIN)
        for f, sigmas in paths
        if sigmas > (0 if among_many else 1.6)
        if f[0] > lowest_hz and np.ptp(f) < 8e-4 * f[0] * max(1, f[0] / never_steady_hz / 2) + 14 / duration_s
    ]


def _outshines_its_noise(white: np.ndarray, sampling: Sampling) -> bool:
    """Whether the record holds a source so loud that it bent the fit of the noise, and that no such fault explains.

    Faulty noise makes as strong a track when the record is played backwards. An inspiral, whose frequencies rise, does
    not.
    """
    if has_narrow_source(white):
        return True
    from decode_ray.features.tracks import search_tracks

    forward, backward = (
        max((track.significance for track in search_tracks(series, sampling).strongest(1)), default=0)
        for series in (white, white[:, ::-1])
    )
    return forward > _BEYOND_DOUBT + 2 * backward


def examine(
    record: Record, start: int, preprocessing: Preprocessing, columns: Sequence[str], device: Device = CPU
) -> Examined:
    """Condition the window that begins at sample `start`, check that it deserves a verdict, and compute its columns."""
    window = condition(record, start, preprocessing.sampling, "inspirals" in columns)
    if window.fault and not _outshines_its_noise(window.white, preprocessing.sampling):
        raise NoVerdictError(f"no verdict, since {window.fault}")
    return features_of(window, preprocessing, columns, device)


def features_of(window: Conditioned, preprocessing: Preprocessing, columns: Sequence[str], device: Device) -> Examined:
    """These columns of a conditioned window.

    The track search works in phase, so it can find a binary that was too faint for the conditioning. Such a line is
    set aside too, and the search repeated.
    """
    sampling = preprocessing.sampling
    others, findings = [column for column in columns if column not in SEARCHES], []
    features = compute_inputs(device.xp.asarray(window.white), preprocessing, others)
    if "inspirals" in columns:
        from decode_ray.features.sets import inspirals

        white = device.xp.asarray(window.white)
        findings = inspirals.search(white, preprocessing, window.listed_lines, window.weight, window.uncut)
        features["inspirals"] = inspirals.best_features(findings)
    if "tracks" not in columns:
        return Examined(window, features, [], findings)
    from decode_ray.features.sets.tracks import search

    for rounds_left in range(_ROUNDS, -1, -1):
        found = search(device.xp.asarray(window.white), preprocessing)
        tracks = found.strongest(_TRACKS)
        if not rounds_left or not (steady := _faint_binaries(tracks, window, sampling.duration_s)):
            break
        window = without_lines(window, steady, sampling)
    return Examined(window, features | {"tracks": found.features}, tracks, findings)
