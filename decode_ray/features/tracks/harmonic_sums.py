"""The coherent harmonic sum: all the harmonics of a comb, followed in phase at once.

They share one correction to the seed's phase, one to the radial phase, and one polarisation, so each further harmonic
brings its evidence at almost no cost in trials.
"""

import numpy as np
from numpy.polynomial import legendre

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import GPU_LANES, LANE, LANES, ROW, ROWS, at, f32, kernel
from decode_ray.compute.tables import product
from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.chirplets import FRAMES_PER_TIME_STEP, Grid
from decode_ray.features.tracks.coherent import Refined
from decode_ray.features.tracks.combs import MOST_NEIGHBOURS, Combs, harmonic_range
from decode_ray.features.tracks.heterodyne import (
    COVARIANCE,
    FREQUENCY,
    PHASE,
    SAMPLES_PER_STEP,
    TILE,
    WORK_SIZE,
    add_last_segment,
    add_levered_step,
    best_trial,
    clear,
    heterodyne,
    load,
    log_likelihood,
    sort_key,
    store,
)
from decode_ray.features.tracks.refinements import even_normals, turns_of
from decode_ray.features.tracks.templates import TERMS

# Root-mean-square frequency bins of error. Four modes move every harmonic alike, and three move the outermost one most.
_ERRORS = np.array([0.2, 0.2, 0.2, 0.1, 0.35, 0.45, 0.15])
_SHARED, _MODES = 4, len(_ERRORS)
_HARMONICS = 2 * MOST_NEIGHBOURS + 1
_ROUNDS = ((2, 1.0), (2, 0.6), (4, 0.45), (4, 0.3))  # the coherence, and the share of those errors that is tried


@kernel
def _follow_harmonics(
    frames: Array,
    families: Array,
    curves: Array,
    corrections: Array,
    modes: Array,
    tried_turns: Array,
    scratch: Array,
    sums: Array,
    coherence: int,
    first_frame_bin: int,
) -> None:
    """Each harmonic's covariance under every trial, followed by the number of frames in it.

    A family of harmonics is a first time step and a range of j. Its curves are the seed's frequency in bins and its
    phase in cycles, then the same of the radial motion.
    """
    work, length = scratch[ROW], curves.shape[2]
    steps = length // (coherence * FRAMES_PER_TIME_STEP)
    for job in range(ROW, len(families) * _HARMONICS, ROWS):
        family, member = job // _HARMONICS, job % _HARMONICS
        low, high = families[family, 1], families[family, 2]
        if member > high - low:
            continue
        j = f32(member - (high - low + 1) * np.int64(member > high))  # 0, then upwards, then the lower ones
        lever = j / f32(high)
        for i in range(LANE, length, LANES):
            work[at(FREQUENCY + i)] = curves[family, 0, i] + j * curves[family, 2, i]
            work[at(PHASE + i)] = curves[family, 1, i] + j * curves[family, 3, i]
        for mode in range(_MODES):
            amount = corrections[family, mode] * (f32(1) if mode < _SHARED else lever)
            for i in range(LANE, length, LANES):
                work[at(PHASE + i)] += amount * modes[mode, i]
        clear(work)
        used = heterodyne(frames, work, families[family, 0] * FRAMES_PER_TIME_STEP, steps, coherence, first_frame_bin)
        for step in range(steps):
            add_levered_step(work, step, tried_turns, step * SAMPLES_PER_STEP * 2 * TILE, lever)
        add_last_segment(work)
        for lane in range(LANE, TILE, LANES):
            store(sums[family, member], lane, load(work, COVARIANCE + lane))
        sums[family, member, 4 * TILE] = used


@kernel
def _keep_best_trial(
    families: Array, sums: Array, trials: Array, keys: Array, corrections: Array, results: Array, coherence: int
) -> None:
    """The seed is usually the loudest harmonic, and is weighed by itself. The others are added up in the second."""
    for family in range(ROW, len(families), ROWS):
        seed, others = sums[family, 0], sums[family, 1]
        used = others[4 * TILE]
        for member in range(2, families[family, 2] - families[family, 1] + 1):
            used += sums[family, member, 4 * TILE]
            for i in range(LANE, 4 * TILE, LANES):
                others[at(i)] += sums[family, member, at(i)]
        best = np.int64(0)
        for lane in range(LANE, TILE, LANES):
            own = log_likelihood(load(seed, lane), seed[4 * TILE], coherence)
            best = max(best, sort_key(own + log_likelihood(load(others, lane), used, coherence), lane))
        found, trial = best_trial(keys[ROW], best)
        for mode in range(LANE, _MODES, LANES):
            corrections[family, mode] += trials[trial, mode]
        results[family] = found


class HarmonicSumSearch:
    """One bank's follow-up of combs in phase."""

    def __init__(self, bank: Bank, grid: Grid, device: Device) -> None:
        self._first_frame_bin, self._device = grid.first_frame_bin, device
        frames = bank.span * FRAMES_PER_TIME_STEP
        basis = legendre.legvander(2 * np.arange(frames) / frames - 1, TERMS - 1).T
        degrees = np.array([*range(_SHARED), *range(_MODES - _SHARED)])
        modes = turns_of(basis[degrees] * (_ERRORS * np.sqrt(2 * degrees + 1))[:, None])
        longest = max(refinement.coherence for refinement in bank.refinements)
        coherences = [min(coherence, longest, bank.span // 2) for coherence, _ in _ROUNDS]
        trials = even_normals(len(_ROUNDS) * TILE).reshape(-1, TILE, _MODES) * np.array(_ROUNDS)[:, 1:, None]
        trials[:, 0] = 0
        self._basis, self._modes = device.xp.asarray(basis, order="C"), device.xp.asarray(modes, np.float32, "C")
        self._rounds = []
        for coherence, tried in zip(coherences, trials, strict=True):
            coarse = modes.reshape(_MODES, -1, coherence).mean(axis=2).T
            turns = np.stack([coarse[:, part] @ tried[:, part].T for part in np.split(np.arange(_MODES), [_SHARED])], 1)
            self._rounds.append((coherence, *(device.xp.asarray(t, np.float32, "C") for t in (tried, turns.ravel()))))

    def __call__(self, frames: Array, seeds: Refined, combs: Combs) -> Array:
        """For each seed, the log-likelihood ratio of all its harmonics, plus its log weight."""
        xp, count = self._device.xp, len(seeds.terms)
        bins = product(seeds.terms, self._basis)
        radial = combs.radial(bins, np.maximum(seeds.terms[:, 0], 1))
        curves = xp.stack([bins, turns_of(bins) % 1, radial, turns_of(radial) % 1], axis=1).astype(np.float32)
        families = xp.ascontiguousarray(
            xp.column_stack([seeds.first_time_step, *harmonic_range(combs.harmonic)]), np.int64
        )
        rows = count * _HARMONICS if self._device.is_gpu else 1
        work, sums = xp.empty((rows, WORK_SIZE), np.float32), xp.empty((count, _HARMONICS, 4 * TILE + 1), np.float32)
        keys, results = xp.empty((count, GPU_LANES), np.int64), xp.empty(count, np.float32)
        corrections = xp.zeros((count, _MODES), np.float32)
        for coherence, trials, turns in self._rounds:
            tracks = families, curves, corrections, self._modes
            _follow_harmonics(rows, frames, *tracks, turns, work, sums, coherence, self._first_frame_bin)
            _keep_best_trial(count, families, sums, trials, keys, corrections, results, coherence)
        return results + seeds.log_weights
