"""One window of a record, from raw samples to a network's input. `detect` and its calibration both come here."""

from typing import Any, NamedTuple

import numpy as np

from decode_ray.compute.device import CPU, Device
from decode_ray.config.settings import Preprocessing
from decode_ray.features.conditioning import Conditioned, condition, without_lines
from decode_ray.features.conditioning.lines import LOWEST_BINARY_HZ
from decode_ray.features.inputs import compute_inputs
from decode_ray.features.record import Record

_NEVER_STEADY_HZ = 1.5e-3  # an EMRI's harmonics above this drift by far more than the Doppler shift
_MANY_LINES = 3
_BEYOND_DOUBT = 7.0  # σ: a binary this loud would not have passed the conditioning
_TRACKS = 8


class Examined(NamedTuple):
    window: Conditioned
    features: np.ndarray
    tracks: list[Any]  # the strongest, if the network reads tracks


def _faint_binaries_hz(tracks: list[Any], window: Conditioned, duration_s: float) -> list[float]:
    """The steady tracks that are to be set aside. Among many binaries, a faint one is taken for another."""
    paths = [(track.significance, track.path()[1]) for track in tracks]
    if len(window.lines) >= _MANY_LINES and all(significance < _BEYOND_DOUBT for significance, _ in paths):
        faint = (f for significance, f in paths if significance > 0 and f[0] > LOWEST_BINARY_HZ)
        return [float(f.mean()) for f in faint if np.ptp(f) < 8e-4 * f[0] + 14 / duration_s]
    notable = (f for significance, f in paths if significance > 1.6 and f[0] > _NEVER_STEADY_HZ)
    return [float(f.mean()) for f in notable if np.ptp(f) < 4e-4 * f[0]]


def examine(record: Record, start: int, preprocessing: Preprocessing, column: str, device: Device = CPU) -> Examined:
    """The track search works in phase, so it can find a binary that was too faint for the conditioning. Such a line
    is set aside too, and the search repeated."""
    sampling = preprocessing.sampling
    window = condition(record, start, sampling)
    if column != "tracks":
        return Examined(window, compute_inputs(device.xp.asarray(window.white), preprocessing, [column])[column], [])
    from decode_ray.features.tracks import search_tracks

    search = search_tracks(device.xp.asarray(window.white), sampling)
    tracks = search.strongest(_TRACKS)
    if steady_hz := _faint_binaries_hz(tracks, window, sampling.duration_s):
        window = without_lines(window, steady_hz, sampling)
        search = search_tracks(device.xp.asarray(window.white), sampling)
        tracks = search.strongest(_TRACKS)
    return Examined(window, search.features, tracks)
