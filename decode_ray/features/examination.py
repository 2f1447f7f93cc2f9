"""One window of a record, from raw samples to a network's input. `detect` and its calibration both come here."""

from typing import Any, NamedTuple

import numpy as np

from decode_ray.compute.device import CPU, Device
from decode_ray.config.settings import Preprocessing
from decode_ray.features.conditioning import Conditioned, condition, without_lines
from decode_ray.features.inputs import compute_inputs
from decode_ray.features.record import Record

_NEVER_STEADY_HZ = 1.5e-3  # an EMRI's harmonics above this drift by far more than the Doppler shift
_STEADY = 4e-4  # of the frequency, over a track's length
_WORTH_REMOVING = 1.6  # σ
_TRACKS = 8


class Examined(NamedTuple):
    window: Conditioned
    features: np.ndarray
    tracks: list[Any]  # the strongest, if the network reads tracks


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
    paths_hz = [track.path()[1] for track in tracks if track.significance > _WORTH_REMOVING]
    if steady_hz := [float(f.mean()) for f in paths_hz if f[0] > _NEVER_STEADY_HZ and np.ptp(f) < _STEADY * f[0]]:
        window = without_lines(window, steady_hz, sampling)
        search = search_tracks(device.xp.asarray(window.white), sampling)
        tracks = search.strongest(_TRACKS)
    return Examined(window, search.features, tracks)
