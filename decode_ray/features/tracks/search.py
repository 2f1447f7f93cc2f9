"""From a whitened observation to the network's input."""

import functools
from dataclasses import dataclass

import numpy as np

from decode_ray.compute.device import Array, Device, device_of, to_host
from decode_ray.config.physics import Sampling
from decode_ray.features.record import CLEAN_BAND
from decode_ray.features.tracks.banks import BANKS, banks_for
from decode_ray.features.tracks.chirplets import Chirplets
from decode_ray.features.tracks.templates import shapes_of
from decode_ray.features.tracks.track import Track
from decode_ray.features.tracks.tree import Tree

CHANNELS = len(BANKS)
CELLS = 128


def cell_frequencies_hz(sampling: Sampling) -> np.ndarray:
    return np.geomspace(4e-6, CLEAN_BAND * sampling.nyquist_hz, CELLS)


@dataclass(frozen=True)
class TrackSearch:
    features: np.ndarray
    tracks: list[Track]

    def strongest(self, count: int) -> list[Track]:
        return sorted(self.tracks, key=lambda track: -track.significance)[:count]


@functools.lru_cache(maxsize=2)
def _plan(sampling: Sampling, device: Device) -> list:
    plans = []
    for bank in banks_for(sampling):
        tree = Tree(shapes_of(bank), bank.span, round(sampling.duration_s / bank.hop_s), device)
        plans.append((bank, tree, Chirplets(tree.grid, sampling.samples, device)))
    return plans


def search_tracks(white: Array, sampling: Sampling) -> TrackSearch:
    device = device_of(white)
    xp, plans = device.xp, _plan(sampling, device)
    spectrum = device.fft.rfft(white)[:, : int(CLEAN_BAND * sampling.samples / 2)]
    work = xp.empty(max(tree.work_size for _, tree, _ in plans), np.int16)
    features, tracks = np.zeros((CHANNELS, CELLS), np.float32), []
    for channel, (bank, tree, chirplets) in enumerate(plans):
        power, peaks = xp.empty(tree.grid.size, np.int16), xp.empty(tree.peak_count, np.int32)
        chirplets.power(chirplets.frames(spectrum), power)
        tree.search(power, work, peaks)
        seeds = tree.seeds(to_host(peaks), bank.candidates)
        cells = np.searchsorted(cell_frequencies_hz(sampling)[:-1], seeds.terms[:, 0] * bank.lane_hz)
        np.maximum.at(features[channel], cells, seeds.sigmas - np.sqrt(2 * np.log(tree.templates)) + 3)
        for hop, terms, sigma in zip(seeds.first_hop[:4], seeds.terms, seeds.sigmas, strict=False):
            tracks.append(Track(hop * bank.hop_s, (hop + bank.span) * bank.hop_s, tuple(terms * bank.lane_hz), sigma))
    return TrackSearch(features, tracks)


def loudest_track(features: np.ndarray) -> np.ndarray:
    return features.max(axis=(1, 2))
