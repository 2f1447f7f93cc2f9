"""From a whitened observation to the network's input."""

import functools
from dataclasses import dataclass, field

import numpy as np

from decode_ray.compute.device import Array, Device, device_of
from decode_ray.compute.recording import Recording
from decode_ray.config.physics import Sampling
from decode_ray.features.tracks.banks import DRIFT_CLASSES, Banks, parse_banks, shipped_banks
from decode_ray.features.tracks.cells import CELLS, cells_of, excess_power
from decode_ray.features.tracks.hierarchy import STAGES, UNTRIED, Findings, HierarchicalSearch
from decode_ray.features.tracks.significance import sigmas_of_rate
from decode_ray.features.tracks.track import Track
from decode_ray.simulation.record import CLEAN_BAND

# The channels' names for the stages: the sum of power, the coherent follow-up, the comb and the coherent harmonic sum.
_STAGE_NAMES = ("seed", "coherent", "comb", "chord")
CHANNEL_NAMES = (*(f"{stage}_{drift}" for stage in _STAGE_NAMES for drift in DRIFT_CLASSES), "best", "excess_power")
CHANNELS = len(CHANNEL_NAMES)

_SINGLE_TRACK_CHANNELS = 2 * len(DRIFT_CLASSES)
_HIGHEST_SCORE = 100.0  # the features level off here, where a detection is beyond doubt
_SAME_TRACK_BINS = 3


@dataclass(frozen=True)
class TrackSearch:
    """What the search found in one observation.

    Attributes:
        features: The network's input, (CHANNELS, CELLS) float32: the best tracks of each stage, against frequency.
    """

    features: np.ndarray
    findings: tuple[Findings, ...] = field(default=(), repr=False)
    log_trials: float = field(default=0.0, repr=False)

    def strongest(self, count: int) -> list[Track]:
        """Up to `count` tracks, best first, no two of which meet."""
        ranked = [(score, found, i) for found in self.findings for i, score in enumerate(found.scores.max(axis=0))]
        tracks: list[Track] = []
        for score, found, i in sorted(ranked, key=lambda entry: -entry[0]):
            if len(tracks) >= count:
                break
            bank, start_s = found.bank, float(found.first_time_step[i] * found.bank.time_step_s)
            track = Track(
                start_s,
                start_s + bank.span * bank.time_step_s,
                tuple(found.terms_hz[i].tolist()),
                sigmas_of_rate(self.log_trials - score),
            )
            if not any(track.meets(other, _SAME_TRACK_BINS * bank.bin_hz) for other in tracks):
                tracks.append(track)
        return tracks


class _AllBanks:
    """Every bank's search: one after another on a CPU, and side by side on a GPU, which no single bank fills."""

    def __init__(self, banks: Banks, sampling: Sampling, device: Device) -> None:
        self._device, self._bins = device, int(CLEAN_BAND * sampling.samples / 2)
        self._searches = [HierarchicalSearch(bank, sampling, device) for bank in banks.fitted_to(sampling)]
        if device.is_gpu:
            self._spectrum = device.xp.zeros((2, self._bins), np.complex64)
            self._recordings = [Recording(functools.partial(self._run, one), device) for one in self._searches]

    def _memory(self, searches: list[HierarchicalSearch]) -> list[Array]:
        sizes = max(one.tree.grid.size for one in searches), max(one.work_size for one in searches)
        return [self._device.xp.empty(size, np.int16) for size in sizes]

    def _run(self, search: HierarchicalSearch) -> Array:
        return search.run(self._spectrum, *self._memory([search]))

    def __call__(self, spectrum: Array) -> tuple[Findings, ...]:
        if self._device.is_gpu:
            self._spectrum[:] = spectrum[:, : self._bins]
            self._device.xp.cuda.get_current_stream().synchronize()
            for recording in reversed(self._recordings):  # the longest first
                recording.start()
            tables = (recording.result() for recording in self._recordings)
        else:
            memory = self._memory(self._searches)  # shared, which spares the page faults of fresh memory for each
            tables = (search.run(spectrum[:, : self._bins], *memory) for search in self._searches)
        return tuple(map(HierarchicalSearch.findings, self._searches, tables))


_all_banks = functools.lru_cache(maxsize=2)(_AllBanks)


def search_tracks(white: Array, sampling: Sampling, banks: Banks | None = None) -> TrackSearch:
    """Search a whitened record for the tracks of an inspiral's harmonics.

    Args:
        white: A and E, (2, `sampling.samples`), whose noise has unit variance. A CuPy array is searched on the GPU.
        sampling: The record's length and cadence.
        banks: The template banks, from `parse_banks`. By default, the package's own.
    """
    banks = banks or parse_banks(shipped_banks())
    if white.shape != (2, sampling.samples):
        raise ValueError(f"expected two channels of {sampling.samples} samples, not an array of shape {white.shape}")
    device = device_of(white)
    spectrum = device.xp.ascontiguousarray(device.fft.rfft(device.xp.asarray(white, np.float32)))
    excess = excess_power(spectrum, sampling)
    if not np.isfinite(excess).all():
        raise ValueError("the whitened observation holds values that are not finite")

    findings = _all_banks(banks, sampling, device)(spectrum)
    scores = np.full((len(STAGES), len(DRIFT_CLASSES), CELLS), UNTRIED)
    for found in findings:
        cells = cells_of(found.terms_hz[:, 0], sampling)
        for stage, values in zip(scores, found.scores, strict=True):
            np.maximum.at(stage[DRIFT_CLASSES.index(found.bank.drift_class)], cells, values)
    maps = np.minimum([*scores.reshape(-1, CELLS), scores.max(axis=(0, 1))], _HIGHEST_SCORE)
    # The compressed statistic is near 0 where there is nothing, and about linear around the threshold.
    compressed = 8 * np.log1p(np.logaddexp(0, maps + 2) / 8)
    return TrackSearch(
        np.vstack([compressed, np.arcsinh(excess / 4) * 4]).astype(np.float32), findings, banks.log_trials
    )


def loudest_track(features: np.ndarray) -> np.ndarray:
    """The compressed statistic of the most significant single track: a detector with no combs and no learning.

    Args:
        features: `TrackSearch.features` of several records, (records, CHANNELS, CELLS).
    """
    return features[:, :_SINGLE_TRACK_CHANNELS].max(axis=(1, 2))
