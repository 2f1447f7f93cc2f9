"""Follow all the harmonics of a comb in phase at once.

They share one correction to the seed's phase, one to the radial phase, and one polarisation, so each further harmonic
brings its evidence at almost no cost in trials.
"""

import numpy as np
from numpy.polynomial import legendre

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import GPU_LANES, LANE, LANES, ROW, ROWS, at, f32, kernel, sync
from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.chirplets import FRAMES_PER_HOP, Grid
from decode_ray.features.tracks.coherent import Refined
from decode_ray.features.tracks.combs import Combs, teeth
from decode_ray.features.tracks.heterodyne import (
    CORRECTION,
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
)
from decode_ray.features.tracks.overlap import Work, fetched
from decode_ray.features.tracks.stages import even_normals, turns_of
from decode_ray.features.tracks.templates import TERMS

# Root-mean-square lanes of error. Four modes move every harmonic alike, and three move the outermost one most.
_ERRORS = np.array([0.2, 0.2, 0.2, 0.1, 0.35, 0.45, 0.15])
_SHARED, _MODES = 4, len(_ERRORS)
_ROUNDS = ((2, 1.0), (2, 0.6), (4, 0.45), (4, 0.3))  # the coherence, and the share of those errors that is tried


@kernel
def _follow_chords(
    frames: Array,
    chords: Array,
    curves: Array,
    rounds: Array,
    modes: Array,
    trials: Array,
    tried_turns: Array,
    scratch: Array,
    spare: Array,
    votes: Array,
    results: Array,
    first_bin: int,
) -> None:
    """A chord is a first hop and a range of j. Its curves are the seed's lanes and turns, then the radial ones."""
    work, alone, length = scratch[ROW], spare[ROW], curves.shape[2]
    for chord in range(ROW, len(chords), ROWS):
        low, high = chords[chord, 1], chords[chord, 2]
        for mode in range(LANE, _MODES, LANES):
            work[CORRECTION + mode] = f32(0)
        sync()
        for turn in range(len(rounds)):
            coherence, valid = rounds[turn, 0], f32(0)
            steps = length // (coherence * FRAMES_PER_HOP)
            for tooth in range(high - low + 1):
                j = f32(tooth - (high - low + 1) * np.int64(tooth > high))  # 0, then upwards, then the lower ones
                lever = j / f32(high)
                for i in range(LANE, length, LANES):
                    work[at(FREQUENCY + i)] = curves[chord, 0, i] + j * curves[chord, 2, i]
                    work[at(PHASE + i)] = curves[chord, 1, i] + j * curves[chord, 3, i]
                for mode in range(_MODES):
                    amount = work[CORRECTION + mode] * (f32(1) if mode < _SHARED else lever)
                    for i in range(LANE, length, LANES):
                        work[at(PHASE + i)] += amount * modes[mode, i]
                if tooth < 2:
                    clear(work)
                used = heterodyne(frames, work, chords[chord, 0] * FRAMES_PER_HOP, steps, coherence, first_bin)
                for step in range(steps):
                    start = (rounds[turn, 1] + step * SAMPLES_PER_STEP) * 2 * TILE
                    add_levered_step(work, step, tried_turns, start, lever)
                add_last_segment(work)
                if tooth == 0:  # the seed is usually the loudest, and is weighed by itself
                    for lane in range(LANE, TILE, LANES):
                        own = log_likelihood(load(work, COVARIANCE + lane), used, coherence)
                        alone[at(lane)] = own
                else:
                    valid += used
            best = np.int64(0)
            for lane in range(LANE, TILE, LANES):
                others = log_likelihood(load(work, COVARIANCE + lane), valid, coherence)
                best = max(best, ballot(others + alone[at(lane)], lane))
            found, trial = elect(votes[ROW], best)
            for mode in range(LANE, _MODES, LANES):
                work[CORRECTION + mode] += trials[turn, trial, mode]
            if LANE == 0:
                results[chord] = found
            sync()


class ChordSearch:
    """One bank's follow-up of combs in phase."""

    def __init__(self, bank: Bank, grid: Grid, device: Device) -> None:
        self._first_bin, self._device = grid.first_bin, device
        frames = bank.span * FRAMES_PER_HOP
        self._basis = legendre.legvander(2 * np.arange(frames) / frames - 1, TERMS - 1).T
        degrees = np.array([*range(_SHARED), *range(_MODES - _SHARED)])
        modes = turns_of(self._basis[degrees] * (_ERRORS * np.sqrt(2 * degrees + 1))[:, None])
        longest = max(stage.coherence for stage in bank.stages)
        coherences = [min(coherence, longest, bank.span // 2) for coherence, _ in _ROUNDS]
        trials = even_normals(len(_ROUNDS) * TILE).reshape(-1, TILE, _MODES) * np.array(_ROUNDS)[:, 1:, None]
        trials[:, 0] = 0
        turns = []
        for coherence, tried in zip(coherences, trials, strict=True):
            coarse = modes.reshape(_MODES, -1, coherence).mean(axis=2).T
            turns.append(
                np.stack([coarse[:, part] @ tried[:, part].T for part in np.split(np.arange(_MODES), [_SHARED])], 1)
            )
        rounds = np.column_stack([coherences, np.cumsum([0, *map(len, turns[:-1])])])
        tables = rounds, *(table.astype(np.float32) for table in (modes, trials, np.concatenate(turns).ravel()))
        self._tables = [device.xp.asarray(np.ascontiguousarray(table)) for table in tables]

    def __call__(self, frames: Array, seeds: Refined, combs: Combs) -> Work[np.ndarray]:
        """For each seed, the log-likelihood ratio of all its harmonics, plus its log weight."""
        xp, count = self._device.xp, len(seeds.terms)
        lanes = seeds.terms @ self._basis
        radial = combs.radial(lanes, seeds.terms[:, 0])
        curves = np.stack([lanes, turns_of(lanes) % 1, radial, turns_of(radial) % 1], axis=1).astype(np.float32)
        chords = np.ascontiguousarray(np.column_stack([seeds.first_hop, *teeth(combs.harmonic)]), np.int64)
        rows = count if self._device.is_gpu else 1
        work, spare = xp.empty((rows, WORK_SIZE), np.float32), xp.empty((rows, TILE), np.float32)
        votes, results = xp.empty((rows, GPU_LANES), np.int64), xp.empty(count, np.float32)
        inputs = frames, xp.asarray(chords), xp.asarray(curves)
        _follow_chords(rows, *inputs, *self._tables, work, spare, votes, results, self._first_bin)
        return (yield from fetched(results)) + seeds.log_weights
