"""From a whitened observation to the network's input."""

import functools
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri_exp

from decode_ray.compute.device import Array, Device, device_of
from decode_ray.config.physics import Sampling
from decode_ray.features.record import CLEAN_BAND
from decode_ray.features.tracks.banks import banks_for
from decode_ray.features.tracks.cells import CELLS, cells_of, excess_power
from decode_ray.features.tracks.ladder import RUNGS, UNTRIED, Findings, Ladder
from decode_ray.features.tracks.overlap import finish_all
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


@functools.lru_cache(maxsize=2)
def _ladders(sampling: Sampling, device: Device) -> list[Ladder]:
    return [Ladder(bank, sampling, device) for bank in banks_for(sampling)]


def _working_memory(sizes: list[int], device: Device) -> list[Array]:
    """A CPU takes the banks in turn, and is spared the page faults of fresh memory for each."""
    if device.is_gpu:
        return [device.xp.empty(size, np.int16) for size in sizes]
    return [np.empty(max(sizes), np.int16)] * len(sizes)


def search_tracks(white: Array, sampling: Sampling) -> TrackSearch:
    """Search (2, samples) whitened A and E, whose noise has unit variance, on the device that holds them."""
    if white.shape != (2, sampling.samples):
        raise ValueError(f"expected two channels of {sampling.samples} samples, not an array of shape {white.shape}")
    device = device_of(white)
    xp, ladders = device.xp, _ladders(sampling, device)
    spectrum = xp.ascontiguousarray(device.fft.rfft(xp.asarray(white, np.float32)))
    excess = excess_power(spectrum, sampling)
    if not np.isfinite(excess).all():
        raise ValueError("the whitened observation holds values that are not finite")

    clean = spectrum[:, : int(CLEAN_BAND * sampling.samples / 2)]
    powers = _working_memory([ladder.tree.grid.size for ladder in ladders], device)
    works = _working_memory([ladder.tree.work_size for ladder in ladders], device)
    climbs = [ladder.climb(clean, power, work) for ladder, power, work in zip(ladders, powers, works, strict=True)]
    findings = tuple(finish_all(climbs, device))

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
