"""Follow all the harmonics of a comb in phase at once.

They share one correction to the seed's phase, one to the radial phase, and one polarisation, so each further harmonic
brings its evidence at almost no cost in trials.
"""

import numpy as np
from numpy.polynomial import legendre

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import GPU_LANES, LANE, LANES, ROW, ROWS, at, f32, kernel
from decode_ray.compute.tables import product
from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.chirplets import FRAMES_PER_HOP, Grid
from decode_ray.features.tracks.coherent import Refined
from decode_ray.features.tracks.combs import MOST_TEETH, Combs, teeth
from decode_ray.features.tracks.heterodyne import (
    COVARIANCE,
    FREQUENCY,
    PHASE,
    SAMPLES_PER_STEP,
    TILE,
    WORK_SIZE,
    add_last_segment,
    add_levered_step,
    ballot,
    clear,
    elect,
    heterodyne,
    load,
    log_likelihood,
    store,
)
from decode_ray.features.tracks.stages import even_normals, turns_of
from decode_ray.features.tracks.templates import TERMS

# Root-mean-square lanes of error. Four modes move every harmonic alike, and three move the outermost one most.
_ERRORS = np.array([0.2, 0.2, 0.2, 0.1, 0.35, 0.45, 0.15])
_SHARED, _MODES = 4, len(_ERRORS)
_TEETH = 2 * MOST_TEETH + 1
_ROUNDS = ((2, 1.0), (2, 0.6), (4, 0.45), (4, 0.3))  # the coherence, and the share of those errors that is tried


@kernel
def _follow_teeth(
    frames: Array,
    chords: Array,
    curves: Array,
    corrections: Array,
    modes: Array,
    tried_turns: Array,
    scratch: Array,
    sums: Array,
    coherence: int,
    first_bin: int,
) -> None:
    """Each harmonic's covariance under every trial, followed by the number of frames in it.

    A chord is a first hop and a range of j. Its curves are the seed's lanes and turns, then the radial ones.
    """
    work, length = scratch[ROW], curves.shape[2]
    steps = length // (coherence * FRAMES_PER_HOP)
    for job in range(ROW, len(chords) * _TEETH, ROWS):
        chord, tooth = job // _TEETH, job % _TEETH
        low, high = chords[chord, 1], chords[chord, 2]
        if tooth > high - low:
            continue
        j = f32(tooth - (high - low + 1) * np.int64(tooth > high))  # 0, then upwards, then the lower ones
        lever = j / f32(high)
        for i in range(LANE, length, LANES):
            work[at(FREQUENCY + i)] = curves[chord, 0, i] + j * curves[chord, 2, i]
            work[at(PHASE + i)] = curves[chord, 1, i] + j * curves[chord, 3, i]
        for mode in range(_MODES):
            amount = corrections[chord, mode] * (f32(1) if mode < _SHARED else lever)
            for i in range(LANE, length, LANES):
                work[at(PHASE + i)] += amount * modes[mode, i]
        clear(work)
        used = heterodyne(frames, work, chords[chord, 0] * FRAMES_PER_HOP, steps, coherence, first_bin)
        for step in range(steps):
            add_levered_step(work, step, tried_turns, step * SAMPLES_PER_STEP * 2 * TILE, lever)
        add_last_segment(work)
        for lane in range(LANE, TILE, LANES):
            store(sums[chord, tooth], lane, load(work, COVARIANCE + lane))
        sums[chord, tooth, 4 * TILE] = used


@kernel
def _keep_best_trial(
    chords: Array, sums: Array, trials: Array, votes: Array, corrections: Array, results: Array, coherence: int
) -> None:
    """The seed is usually the loudest harmonic, and is weighed by itself. The others are added up in the second."""
    for chord in range(ROW, len(chords), ROWS):
        seed, others = sums[chord, 0], sums[chord, 1]
        used = others[4 * TILE]
        for tooth in range(2, chords[chord, 2] - chords[chord, 1] + 1):
            used += sums[chord, tooth, 4 * TILE]
            for i in range(LANE, 4 * TILE, LANES):
                others[at(i)] += sums[chord, tooth, at(i)]
        best = np.int64(0)
        for lane in range(LANE, TILE, LANES):
            own = log_likelihood(load(seed, lane), seed[4 * TILE], coherence)
            best = max(best, ballot(own + log_likelihood(load(others, lane), used, coherence), lane))
        found, trial = elect(votes[ROW], best)
        for mode in range(LANE, _MODES, LANES):
            corrections[chord, mode] += trials[trial, mode]
        results[chord] = found


class ChordSearch:
    """One bank's follow-up of combs in phase."""

    def __init__(self, bank: Bank, grid: Grid, device: Device) -> None:
        self._first_bin, self._device = grid.first_bin, device
        frames = bank.span * FRAMES_PER_HOP
        basis = legendre.legvander(2 * np.arange(frames) / frames - 1, TERMS - 1).T
        degrees = np.array([*range(_SHARED), *range(_MODES - _SHARED)])
        modes = turns_of(basis[degrees] * (_ERRORS * np.sqrt(2 * degrees + 1))[:, None])
        longest = max(stage.coherence for stage in bank.stages)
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
        lanes = product(seeds.terms, self._basis)
        radial = combs.radial(lanes, np.maximum(seeds.terms[:, 0], 1))
        curves = xp.stack([lanes, turns_of(lanes) % 1, radial, turns_of(radial) % 1], axis=1).astype(np.float32)
        chords = xp.ascontiguousarray(xp.column_stack([seeds.first_hop, *teeth(combs.harmonic)]), np.int64)
        rows = count * _TEETH if self._device.is_gpu else 1
        work, sums = xp.empty((rows, WORK_SIZE), np.float32), xp.empty((count, _TEETH, 4 * TILE + 1), np.float32)
        votes, results = xp.empty((count, GPU_LANES), np.int64), xp.empty(count, np.float32)
        corrections = xp.zeros((count, _MODES), np.float32)
        for coherence, trials, turns in self._rounds:
            tracks = chords, curves, corrections, self._modes
            _follow_teeth(rows, frames, *tracks, turns, work, sums, coherence, self._first_bin)
            _keep_best_trial(count, chords, sums, trials, votes, corrections, results, coherence)
        return results + seeds.log_weights
