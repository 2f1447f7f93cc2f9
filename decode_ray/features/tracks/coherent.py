"""Follow a candidate track in phase: with longer segments, and along an inspiral law beyond its ends.

The frames are heterodyned by the candidate's phase, and a few hundred small corrections to that phase are tried. The
best is kept, and the next refinement starts from it. A true track gains at every one; a track that noise made gains
only what more trials give, and is dropped as soon as it falls behind.
"""

from dataclasses import dataclass

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import GPU_LANES, LANE, LANES, ROW, ROWS, at, f32, kernel, sync
from decode_ray.compute.tables import product
from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.chirplets import FRAMES_PER_TIME_STEP, Grid
from decode_ray.features.tracks.heterodyne import (
    CORRECTION,
    COVARIANCE,
    FREQUENCY,
    PHASE,
    SAMPLES_PER_STEP,
    TILE,
    WORK_SIZE,
    add_last_segment,
    add_step,
    best_trial,
    clear,
    heterodyne,
    load,
    log_likelihood,
    sort_key,
)
from decode_ray.features.tracks.law import lay_track
from decode_ray.features.tracks.refinements import MODES, schedule_of
from decode_ray.features.tracks.templates import TERMS, sampling_basis
from decode_ray.features.tracks.tree import Seeds


@kernel
def _follow(
    frames: Array,
    seeds: Array,
    projection: Array,
    refinements: Array,
    gates: Array,
    modes: Array,
    trials: Array,
    phasors: Array,
    tracks: Array,
    scratch: Array,
    keys: Array,
    results: Array,
    first_frame_bin: int,
    before: int,
) -> None:
    """A seed is a first time step, three Legendre terms and a log weight.

    Its row of `results` gets the evidence after each refinement, then the refined frequency at each time step.
    """
    nodes, turns, work = tracks[ROW, 0], tracks[ROW, 1], scratch[ROW]
    for seed in range(ROW, len(seeds), ROWS):
        if LANE == 0:
            lay_track(nodes, turns, seeds[seed], projection, before)
        for mode in range(LANE, MODES, LANES):
            work[CORRECTION + mode] = f32(0)
        sync()
        for refinement in range(len(refinements)):
            first, steps, coherence = (
                refinements[refinement, 0] * FRAMES_PER_TIME_STEP,
                refinements[refinement, 1],
                refinements[refinement, 2],
            )
            length = steps * coherence * FRAMES_PER_TIME_STEP
            for j in range(LANE, length, LANES):
                time_step, into = (first + j) >> 3, ((first + j) & 7) / FRAMES_PER_TIME_STEP
                slope = nodes[at(time_step + 1)] - nodes[at(time_step)]
                phase = turns[at(time_step)] + into * (nodes[at(time_step)] + slope * into / 2) / 3
                work[at(FREQUENCY + j)] = f32(nodes[at(time_step)] + slope * into)
                work[at(PHASE + j)] = f32(phase - np.rint(phase))
            for mode in range(MODES):
                amount = work[CORRECTION + mode]
                for j in range(LANE, length, LANES):
                    work[at(FREQUENCY + j)] += amount * modes[0, mode, at(first + j)]
                    work[at(PHASE + j)] += amount * modes[1, mode, at(first + j)]
            origin = (np.int64(seeds[seed, 0]) - before) * FRAMES_PER_TIME_STEP + first
            valid, best = heterodyne(frames, work, origin, steps, coherence, first_frame_bin), np.int64(0)
            for tile in range(refinements[refinement, 3]):
                clear(work)
                for step in range(steps):
                    add_step(
                        work,
                        step,
                        phasors,
                        refinements[refinement, 5] + (tile * steps + step) * SAMPLES_PER_STEP * 2 * TILE,
                    )
                add_last_segment(work)
                for lane in range(LANE, TILE, LANES):
                    evidence = log_likelihood(load(work, COVARIANCE + lane), valid, coherence)
                    best = max(best, sort_key(evidence, tile * TILE + lane))
            found, trial = best_trial(keys[ROW], best)
            for mode in range(LANE, MODES, LANES):
                work[CORRECTION + mode] += trials[refinements[refinement, 4] + trial, mode]
            if LANE == 0:
                results[seed, refinement] = found + f32(seeds[seed, 4])
            sync()
            if found + f32(seeds[seed, 4]) < gates[refinement]:
                break
        for k in range(LANE, projection.shape[1], LANES):
            level = f32((nodes[before + k] + nodes[before + k + 1]) / 2)
            for mode in range(MODES):
                level += (
                    work[CORRECTION + mode]
                    * modes[0, mode, (before + k) * FRAMES_PER_TIME_STEP + FRAMES_PER_TIME_STEP // 2]
                )
            results[seed, len(refinements) + k] = level
        sync()


@dataclass(frozen=True)
class Refined:
    """Seeds after their follow-up."""

    first_time_step: Array
    terms: Array  # (seeds, TERMS) Legendre coefficients over the seed's own span, in frequency bins
    evidence: (
        Array  # (seeds, refinements) log-likelihood ratios plus log weights, and 0 where a seed did not get that far
    )
    log_weights: Array

    def only(self, index: Array) -> "Refined":
        return Refined(self.first_time_step[index], self.terms[index], self.evidence[index], self.log_weights[index])


class CoherentSearch:
    """One bank's follow-up in phase."""

    def __init__(self, bank: Bank, grid: Grid, device: Device) -> None:
        self._first_frame_bin, self._refinements, self._device = grid.first_frame_bin, len(bank.refinements), device
        schedule = schedule_of(bank, grid.time_steps)
        self._before, self._time_steps = schedule.before, schedule.time_steps
        basis = sampling_basis(bank.span)[0].T
        self._fit = device.xp.asarray(np.linalg.pinv(basis * (np.arange(TERMS) < max(3, bank.span // 2))).T, order="C")
        singles = schedule.gates, schedule.modes, schedule.trials, schedule.phasors
        tables = np.linalg.pinv(basis[:, :3]), schedule.refinements, *(table.astype(np.float32) for table in singles)
        self._tables = [device.xp.asarray(np.ascontiguousarray(table)) for table in tables]

    def __call__(self, frames: Array, seeds: Seeds) -> Refined:
        xp, count = self._device.xp, len(seeds.sigmas)
        rows = count if self._device.is_gpu else 1
        tracks, work = xp.empty((rows, 2, self._time_steps + 1), np.float64), xp.empty((rows, WORK_SIZE), np.float32)
        keys = xp.empty((rows, GPU_LANES), np.int64)
        results = xp.zeros((count, self._refinements + len(self._fit)), np.float32)
        table = xp.ascontiguousarray(
            xp.column_stack([seeds.first_time_step, seeds.terms, seeds.log_weights]), np.float64
        )
        _follow(rows, frames, table, *self._tables, tracks, work, keys, results, self._first_frame_bin, self._before)
        terms = product(results[:, self._refinements :], self._fit)
        return Refined(seeds.first_time_step, terms, results[:, : self._refinements], seeds.log_weights)
