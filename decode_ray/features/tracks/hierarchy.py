"""One bank's hierarchical search, from the spectrum to scored tracks. Each stage takes the best of the one before."""

import math
from dataclasses import dataclass

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.tables import ABSENT, ranked
from decode_ray.config.physics import Sampling
from decode_ray.features.tracks.banks import Bank, ByStage
from decode_ray.features.tracks.chirplets import WORK_SIZE, Chirplets
from decode_ray.features.tracks.coherent import CoherentSearch
from decode_ray.features.tracks.combs import CombSearch
from decode_ray.features.tracks.harmonic_sums import HarmonicSumSearch
from decode_ray.features.tracks.tree import Tree

STAGES = tuple(ByStage.model_fields)
UNTRIED = -30.0  # the score of a track at a stage that it did not reach


@dataclass(frozen=True)
class Findings:
    """A bank's tracks. In noise, a score above x turns up at a given stage about once in exp(x) records."""

    bank: Bank
    first_time_step: np.ndarray
    terms_hz: np.ndarray  # (tracks, TERMS) Legendre coefficients
    scores: np.ndarray  # (STAGES, tracks)


class HierarchicalSearch:
    """One bank's tables on `device`."""

    def __init__(self, bank: Bank, sampling: Sampling, device: Device) -> None:
        self.bank, self._device = bank, device
        self.tree = Tree(bank, round(sampling.duration_s / bank.time_step_s), device)
        self._chirplets = Chirplets(self.tree.grid, sampling.samples, device)
        self.work_size = max(self.tree.work_size, 64 * WORK_SIZE)
        self._coherent = CoherentSearch(bank, self.tree.grid, device)
        self._combs = CombSearch(bank, self.tree.grid, device)
        self._harmonic_sums = HarmonicSumSearch(bank, self.tree.grid, device)
        self._noise_offsets = device.xp.asarray(
            [refinement.noise_offset for refinement in bank.refinements], np.float32
        )

    def run(self, spectrum: Array, power: Array, work: Array) -> Array:
        """A row for each track: its evidence at each stage, its first time step and its terms, all on the device.

        `power` and `work` are int16 working memory, of at least `tree.grid.size` and `work_size`.
        """
        xp, frames = self._device.xp, self._chirplets.frames(spectrum)
        self._chirplets.power(frames, power, work)
        seeds = self.tree.seeds(power, work)
        evidence = xp.full((len(STAGES), len(seeds.sigmas)), ABSENT)
        evidence[0] = seeds.sigmas**2 / 2 + seeds.log_weights

        refined = self._coherent(frames, seeds)
        evidence[1] = (refined.evidence - self._noise_offsets).max(axis=1)

        combed = ranked(refined.evidence[:, 0], self.bank.followed.comb)
        combs = self._combs(power, refined.only(combed))
        with_combs = evidence[1][combed] + combs.sigmas**2 / 2
        evidence[2][combed] = with_combs

        best = ranked(xp.where(combed < 0, ABSENT, with_combs), self.bank.followed.harmonic_sum)
        evidence[3][combed[best]] = self._harmonic_sums(frames, refined.only(combed[best]), combs.only(best))
        return xp.column_stack([evidence.T, seeds.first_time_step, refined.terms])

    def findings(self, table: np.ndarray) -> Findings:
        evidence, (first_time_step,), terms = np.split(
            table[table[:, 0] > ABSENT / 2].T, [len(STAGES), len(STAGES) + 1]
        )
        offsets = math.log(self.tree.templates) + np.array([peak for _, peak in self.bank.noise_peaks])
        widths = np.array([width for _, width in self.bank.tail_widths])
        scores = np.maximum((evidence - offsets[:, None]) / widths[:, None], UNTRIED)
        return Findings(self.bank, first_time_step, terms.T * self.bank.bin_hz, scores)
