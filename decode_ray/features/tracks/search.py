"""From a whitened observation to the network's input."""

import functools
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri_exp

from decode_ray.compute.device import Array, Device, device_of
from decode_ray.compute.recording import Recording
from decode_ray.config.physics import Sampling
from decode_ray.features.record import CLEAN_BAND
from decode_ray.features.tracks.banks import banks_for
from decode_ray.features.tracks.cells import CELLS, cells_of, excess_power
from decode_ray.features.tracks.ladder import RUNGS, UNTRIED, Findings, Ladder
from decode_ray.features.tracks.track import Track

_PACES = ("slow", "steady", "fast")
_PACE_OF_BANK = (0, 0, 0, 1, 1, 2, 2, 2, 2)
CHANNEL_NAMES = (*(f"{rung}_{pace}" for rung in RUNGS for pace in _PACES), "best", "excess_power")
CHANNELS = len(CHANNEL_NAMES)

_SINGLE_TRACK_CHANNELS = 2 * len(_PACES)
_LOG_SEARCHES = 3.2  # all the banks and rungs together pass a score as often as exp(3.2) independent ones would
_HIGHEST_SCORE = 100.0  # the features level off here, where a detection is beyond doubt
_SAME_TRACK_LANES = 3


@dataclass(frozen=True)
class TrackSearch:
    """What the search found in one observation."""

    features: np.ndarray  # (CHANNELS, CELLS) float32
    findings: tuple[Findings, ...] = field(default=(), repr=False)

    def strongest(self, count: int) -> list[Track]:
        """Up to `count` tracks, best first, no two of which meet."""
        ranked = [(score, found, i) for found in self.findings for i, score in enumerate(found.scores.max(axis=0))]
        tracks: list[Track] = []
        for score, found, i in sorted(ranked, key=lambda entry: -entry[0]):
            if len(tracks) >= count:
                break
            bank, start_s = found.bank, float(found.first_hop[i] * found.bank.hop_s)
            track = Track(start_s, start_s + bank.span * bank.hop_s, tuple(found.terms_hz[i].tolist()), _sigmas(score))
            if not any(track.meets(other, _SAME_TRACK_LANES * bank.lane_hz) for other in tracks):
                tracks.append(track)
        return tracks


def _sigmas(score: float) -> float:
    log_rate = _LOG_SEARCHES - score
    log_chance = log_rate if log_rate < -20 else np.log(-np.expm1(-np.exp(log_rate)))
    return max(0.0, -float(ndtri_exp(log_chance)))


class _Banks:
    """Every bank's search: one after another on a CPU, and side by side on a GPU, which no single bank fills."""

    def __init__(self, sampling: Sampling, device: Device) -> None:
        self._device, self._bins = device, int(CLEAN_BAND * sampling.samples / 2)
        self._ladders = [Ladder(bank, sampling, device) for bank in banks_for(sampling)]
        if device.is_gpu:
            self._spectrum = device.xp.zeros((2, self._bins), np.complex64)
            self._recordings = [Recording(functools.partial(self._climb, one), device) for one in self._ladders]

    def _memory(self, ladders: list[Ladder]) -> list[Array]:
        sizes = max(one.tree.grid.size for one in ladders), max(one.work_size for one in ladders)
        return [self._device.xp.empty(size, np.int16) for size in sizes]

    def _climb(self, ladder: Ladder) -> Array:
        return ladder.climb(self._spectrum, *self._memory([ladder]))

    def __call__(self, spectrum: Array) -> tuple[Findings, ...]:
        if self._device.is_gpu:
            self._spectrum[:] = spectrum[:, : self._bins]
            self._device.xp.cuda.get_current_stream().synchronize()
            for recording in reversed(self._recordings):  # the longest first
                recording.start()
            tables = (recording.result() for recording in self._recordings)
        else:
            memory = self._memory(self._ladders)  # shared, which spares the page faults of fresh memory for each
            tables = (ladder.climb(spectrum[:, : self._bins], *memory) for ladder in self._ladders)
        return tuple(map(Ladder.findings, self._ladders, tables))


_banks = functools.lru_cache(maxsize=2)(_Banks)


def search_tracks(white: Array, sampling: Sampling) -> TrackSearch:
    """Search (2, samples) whitened A and E, whose noise has unit variance, on the device that holds them."""
    if white.shape != (2, sampling.samples):
        raise ValueError(f"expected two channels of {sampling.samples} samples, not an array of shape {white.shape}")
    device = device_of(white)
    spectrum = device.xp.ascontiguousarray(device.fft.rfft(device.xp.asarray(white, np.float32)))
    excess = excess_power(spectrum, sampling)
    if not np.isfinite(excess).all():
        raise ValueError("the whitened observation holds values that are not finite")

    findings = _banks(sampling, device)(spectrum)
    scores = np.full((len(RUNGS), len(_PACES), CELLS), UNTRIED)
    for pace, found in zip(_PACE_OF_BANK, findings, strict=True):
        cells = cells_of(found.terms_hz[:, 0], sampling)
        for rung, values in zip(scores, found.scores, strict=True):
            np.maximum.at(rung[pace], cells, values)
    maps = np.minimum([*scores.reshape(-1, CELLS), scores.max(axis=(0, 1))], _HIGHEST_SCORE)
    # Near 0 where there is nothing, near 2 at the loudest place in noise, and about linear around the threshold.
    heights = 8 * np.log1p(np.logaddexp(0, maps + 2) / 8)
    return TrackSearch(np.vstack([heights, np.arcsinh(excess / 4) * 4]).astype(np.float32), findings)


def loudest_track(features: np.ndarray) -> np.ndarray:
    """For (batch, CHANNELS, CELLS) features, the height of the most significant single track: no combs, no learning."""
    return features[:, :_SINGLE_TRACK_CHANNELS].max(axis=(1, 2))
