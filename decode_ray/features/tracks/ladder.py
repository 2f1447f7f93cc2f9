"""One bank's search, from the spectrum to scored tracks. Each rung takes the best of the one before."""

import math
from dataclasses import dataclass

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.tables import ABSENT, ranked
from decode_ray.config.physics import Sampling
from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.chirplets import WORK_SIZE, Chirplets
from decode_ray.features.tracks.chords import ChordSearch
from decode_ray.features.tracks.coherent import CoherentSearch
from decode_ray.features.tracks.combs import CombSearch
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
        self.work_size = max(self.tree.work_size, 64 * WORK_SIZE)
        self._coherent = CoherentSearch(bank, self.tree.grid, device)
        self._combs = CombSearch(bank, self.tree.grid, device)
        self._chords = ChordSearch(bank, self.tree.grid, device)
        self._handicaps = device.xp.asarray([stage.handicap for stage in bank.stages], np.float32)

    def climb(self, spectrum: Array, power: Array, work: Array) -> Array:
        """A row for each track: its evidence on each rung, its first hop, and its terms. Nothing leaves the device.

        `power` and `work` are int16 working memory, of at least `tree.grid.size` and `work_size`.
        """
        xp, frames = self._device.xp, self._chirplets.frames(spectrum)
        self._chirplets.power(frames, power, work)
        seeds = self.tree.seeds(power, work)
        evidence = xp.full((len(RUNGS), len(seeds.sigmas)), ABSENT)
        evidence[0] = seeds.sigmas**2 / 2 + seeds.log_weights

        refined = self._coherent(frames, seeds)
        evidence[1] = (refined.evidence - self._handicaps).max(axis=1)

        combed = ranked(refined.evidence[:, 0], self.bank.followed[1])
        combs = self._combs(power, refined.only(combed))
        with_combs = evidence[1][combed] + combs.sigmas**2 / 2
        evidence[2][combed] = with_combs

        best = ranked(xp.where(combed < 0, ABSENT, with_combs), self.bank.followed[2])
        evidence[3][combed[best]] = self._chords(frames, refined.only(combed[best]), combs.only(best))
        return xp.column_stack([evidence.T, seeds.first_hop, refined.terms])

    def findings(self, climbed: np.ndarray) -> Findings:
        evidence, (first_hop,), terms = np.split(climbed[climbed[:, 0] > ABSENT / 2].T, [len(RUNGS), len(RUNGS) + 1])
        offsets = math.log(self.tree.templates) + np.array(self.bank.noise_peaks)
        scores = np.maximum((evidence - offsets[:, None]) / _WIDTHS[:, None], UNTRIED)
        return Findings(self.bank, first_hop, terms.T * self.bank.lane_hz, scores)
