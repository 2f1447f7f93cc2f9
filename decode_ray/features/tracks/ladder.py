"""One bank's search, from the spectrum to scored tracks. Each rung takes the best of the one before."""

import math
from dataclasses import dataclass

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.config.physics import Sampling
from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.chirplets import Chirplets
from decode_ray.features.tracks.chords import ChordSearch
from decode_ray.features.tracks.coherent import CoherentSearch
from decode_ray.features.tracks.combs import CombSearch
from decode_ray.features.tracks.overlap import Work, fetched
from decode_ray.features.tracks.templates import TERMS
from decode_ray.features.tracks.tree import Tree

RUNGS = ("seed", "coherent", "comb", "chord")
UNTRIED = -30.0  # the score of a track on a rung that it did not reach

# In noise, each rung's best evidence in a bank has the upper tail of a Gumbel law of these widths.
_WIDTHS = np.array([1.03, 1.5, 1.55, 2.1])


@dataclass(frozen=True)
class Findings:
    """A bank's tracks. In noise, a score above x turns up on a given rung about once in exp(x) records."""

    bank: Bank
    first_hop: np.ndarray
    terms_hz: np.ndarray  # (tracks, TERMS) Legendre coefficients
    scores: np.ndarray  # (RUNGS, tracks)


class Ladder:
    """One bank's tables on `device`."""

    def __init__(self, bank: Bank, sampling: Sampling, device: Device) -> None:
        self.bank, self._device = bank, device
        self.tree = Tree(bank, round(sampling.duration_s / bank.hop_s), device)
        self._chirplets = Chirplets(self.tree.grid, sampling.samples, device)
        self._coherent = CoherentSearch(bank, self.tree.grid, device)
        self._combs = CombSearch(bank, self.tree.grid, device)
        self._chords = ChordSearch(bank, self.tree.grid, device)

    def climb(self, spectrum: Array, power: Array, work: Array) -> Work[Findings]:
        """`power` and `work` are int16 working memory, of at least the tree's `grid.size` and `work_size`."""
        bank, frames = self.bank, self._chirplets.frames(spectrum)
        yield
        peaks = self._device.xp.empty(self.tree.peak_count, np.int32)
        self._chirplets.power(frames, power)
        self.tree.search(power, work, peaks)
        seeds = self.tree.seeds((yield from fetched(peaks)))
        evidence = np.full((len(RUNGS), len(seeds.sigmas)), -np.inf)
        if not len(seeds.sigmas):
            return Findings(bank, seeds.first_hop, np.zeros((0, TERMS)), evidence)
        evidence[0] = seeds.sigmas**2 / 2 + seeds.log_weights

        refined = yield from self._coherent(frames, seeds)
        evidence[1] = (refined.evidence - [stage.handicap for stage in bank.stages]).max(axis=1)

        combed = np.argsort(-refined.evidence[:, 0], kind="stable")[: bank.followed[1]]
        combs = yield from self._combs(power, refined.only(combed))
        evidence[2, combed] = evidence[1, combed] + combs.sigmas**2 / 2

        best = np.argsort(-evidence[2, combed], kind="stable")[: bank.followed[2]]
        evidence[3, combed[best]] = yield from self._chords(frames, refined.only(combed[best]), combs.only(best))

        offsets = math.log(self.tree.templates) + np.array(bank.noise_peaks)
        scores = np.maximum((evidence - offsets[:, None]) / _WIDTHS[:, None], UNTRIED)
        return Findings(bank, seeds.first_hop, refined.terms * bank.lane_hz, scores)
