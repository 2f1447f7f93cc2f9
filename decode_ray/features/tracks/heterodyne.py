"""Parts of the kernels that follow tracks in phase. They share one row of float32 working memory, `work`."""

from typing import Any

import numpy as np

from decode_ray.compute.device import Array
from decode_ray.compute.kernels import LANE, LANES, at, cos_sin, f32, helper, log, sync
from decode_ray.features.tracks.chirplets import BINS_PER_FRAME_BIN, FRAMES_PER_TIME_STEP, HANN_DIP
from decode_ray.features.tracks.significance import OVERLAP

TILE = 256  # corrections that are tried together
SAMPLES_PER_STEP = 8  # a segment is two steps long
MOST_TRIALS = 2**13

_OUTER, _INNER = 0.3826834, 0.9238795  # a sine window over four blocks of samples
_MOST_FRAMES = 1280  # in a track extended to two and a half times the longest span
_CARRIED, COVARIANCE, CORRECTION = 0, 4 * TILE, 8 * TILE
FREQUENCY, PHASE, _SIN, _VALID, _SAMPLES = (CORRECTION + 16 + k * _MOST_FRAMES for k in range(5))
WORK_SIZE = _SAMPLES + 2 * _MOST_FRAMES  # four numbers a sample, and at least two frames in each


@helper
def _sample(work: Array, index: int) -> Any:
    i = _SAMPLES + 4 * index
    return work[at(i)], work[at(i + 1)], work[at(i + 2)], work[at(i + 3)]


@helper
def _add_turned(total: Any, value: Any, cos: Any, sin: Any) -> Any:
    a_x, a_y = total[0] + value[0] * cos - value[1] * sin, total[1] + value[0] * sin + value[1] * cos
    return a_x, a_y, total[2] + value[2] * cos - value[3] * sin, total[3] + value[2] * sin + value[3] * cos


@helper
def _block(values: Any, phasors: Array, i: int) -> Any:
    total = _add_turned((f32(0), f32(0), f32(0), f32(0)), values[0], phasors[at(i)], phasors[at(i + TILE)])
    total = _add_turned(total, values[1], phasors[at(i + 2 * TILE)], phasors[at(i + 3 * TILE)])
    total = _add_turned(total, values[2], phasors[at(i + 4 * TILE)], phasors[at(i + 5 * TILE)])
    return _add_turned(total, values[3], phasors[at(i + 6 * TILE)], phasors[at(i + 7 * TILE)])


@helper
def _add_levered(total: Any, value: Any, turns: Array, i: int, lever: Any) -> Any:
    cos, sin = cos_sin(turns[at(i)] + lever * turns[at(i + TILE)])
    return _add_turned(total, value, cos, -sin)


@helper
def _levered_block(values: Any, turns: Array, i: int, lever: Any) -> Any:
    total = _add_levered((f32(0), f32(0), f32(0), f32(0)), values[0], turns, i, lever)
    total = _add_levered(total, values[1], turns, i + 2 * TILE, lever)
    total = _add_levered(total, values[2], turns, i + 4 * TILE, lever)
    return _add_levered(total, values[3], turns, i + 6 * TILE, lever)


@helper
def _mix(x: Any, p: Any, y: Any, q: Any) -> Any:
    return p * x[0] + q * y[0], p * x[1] + q * y[1], p * x[2] + q * y[2], p * x[3] + q * y[3]


@helper
def load(work: Array, i: int) -> Any:
    return work[at(i)], work[at(i + TILE)], work[at(i + 2 * TILE)], work[at(i + 3 * TILE)]


@helper
def store(work: Array, i: int, value: Any) -> None:
    work[at(i)] = value[0]
    work[at(i + TILE)] = value[1]
    work[at(i + 2 * TILE)] = value[2]
    work[at(i + 3 * TILE)] = value[3]


@helper
def _add_segment(total: Any, z: Any) -> Any:
    """Add to |A|², |E|² and A E*."""
    a, e = total[0] + z[0] * z[0] + z[1] * z[1], total[1] + z[2] * z[2] + z[3] * z[3]
    return a, e, total[2] + z[0] * z[2] + z[1] * z[3], total[3] + z[1] * z[2] - z[0] * z[3]


@helper
def log_likelihood(total: Any, frames: Any, coherence: int) -> Any:
    """The ratio for a wave of any polarisation, from the eigenvalues of the A–E covariance of so many `frames`."""
    scale = f32(0.75) / frames  # a long sum of Hann frames has a variance of 4/3 a frame
    mean, gap = (total[0] + total[1]) * f32(0.5), (total[0] - total[1]) * f32(0.5)
    split = np.sqrt(gap * gap + total[2] * total[2] + total[3] * total[3])
    larger, smaller = max((mean + split) * scale, f32(1)), max((mean - split) * scale, f32(1))
    return (
        frames / f32(coherence * FRAMES_PER_TIME_STEP * OVERLAP) * (larger + smaller - f32(2) - log(larger * smaller))
    )


@helper
def heterodyne(frames: Array, work: Array, origin: int, steps: int, coherence: int, first_frame_bin: int) -> Any:
    """Sample the frames from `origin` on, along the FREQUENCY and PHASE in `work`. Returns how many of them exist."""
    count, frame_bins = frames.shape[0], frames.shape[2] // 2
    for j in range(LANE, steps * coherence * FRAMES_PER_TIME_STEP, LANES):
        cos, sin = cos_sin(work[at(PHASE + j)])
        work[at(PHASE + j)] = cos
        work[at(_SIN + j)] = -sin
    sync()
    for sample in range(LANE, steps * SAMPLES_PER_STEP, LANES):
        total, used = (f32(0), f32(0), f32(0), f32(0)), f32(0)
        for j in range(sample * coherence, (sample + 1) * coherence):
            position = work[at(FREQUENCY + j)] * f32(1 / BINS_PER_FRAME_BIN)
            whole, frame = np.int64(min(max(position, f32(0)), f32(16777216))), origin + j
            if frame >= 0 and frame < count and whole >= first_frame_bin and whole + 1 < first_frame_bin + frame_bins:
                # Between two bins of a Hann frame, with the dip there made up. Odd bins of odd frames are negated.
                part, i = min(max(position - f32(whole), f32(0)), f32(1)), 2 * (whole - first_frame_bin)
                gain = f32(1 - 2 * (whole & frame & 1)) / (f32(1) - f32(HANN_DIP) * part * (f32(1) - part))
                a, e = frames[at(frame), 0], frames[at(frame), 1]
                lower = a[at(i)], a[at(i + 1)], e[at(i)], e[at(i + 1)]
                upper = a[at(i + 2)], a[at(i + 3)], e[at(i + 2)], e[at(i + 3)]
                value = _mix(lower, gain * (f32(1) - part), upper, gain * part * f32(1 - 2 * (frame & 1)))
                total = _add_turned(total, value, work[at(PHASE + j)], work[at(_SIN + j)])
                used += f32(1)
        work[at(_SAMPLES + 4 * sample)] = total[0]
        work[at(_SAMPLES + 4 * sample + 1)] = total[1]
        work[at(_SAMPLES + 4 * sample + 2)] = total[2]
        work[at(_SAMPLES + 4 * sample + 3)] = total[3]
        work[at(_VALID + sample)] = used
    sync()
    valid = f32(1e-3)
    for sample in range(steps * SAMPLES_PER_STEP):
        valid += work[at(_VALID + sample)]
    return valid


@helper
def clear(work: Array) -> None:
    for lane in range(LANE, TILE, LANES):
        store(work, _CARRIED + lane, (f32(0), f32(0), f32(0), f32(0)))
        store(work, COVARIANCE + lane, (f32(0), f32(0), f32(0), f32(0)))


@helper
def _samples(work: Array, k: int) -> Any:
    return _sample(work, k), _sample(work, k + 1), _sample(work, k + 2), _sample(work, k + 3)


@helper
def _add_blocks(work: Array, lane: int, early: Any, late: Any) -> None:
    segment = _mix(load(work, _CARRIED + lane), f32(1), _mix(early, f32(_INNER), late, f32(_OUTER)), f32(1))
    covariance = _add_segment(load(work, COVARIANCE + lane), segment)
    store(work, _CARRIED + lane, _mix(early, f32(_OUTER), late, f32(_INNER)))
    store(work, COVARIANCE + lane, covariance)


@helper
def add_step(work: Array, step: int, phasors: Array, start: int) -> None:
    """End one segment and begin the next, for each trial. `phasors` holds (samples, 2, TILE) from `start` on."""
    first, second = _samples(work, step * SAMPLES_PER_STEP), _samples(work, step * SAMPLES_PER_STEP + 4)
    for lane in range(LANE, TILE, LANES):
        _add_blocks(work, lane, _block(first, phasors, start + lane), _block(second, phasors, start + 8 * TILE + lane))


@helper
def add_levered_step(work: Array, step: int, turns: Array, start: int, lever: Any) -> None:
    """The same, where each trial's phase is its first row of `turns` plus `lever` times its second."""
    first, second = _samples(work, step * SAMPLES_PER_STEP), _samples(work, step * SAMPLES_PER_STEP + 4)
    for lane in range(LANE, TILE, LANES):
        early = _levered_block(first, turns, start + lane, lever)
        _add_blocks(work, lane, early, _levered_block(second, turns, start + 8 * TILE + lane, lever))


@helper
def add_last_segment(work: Array) -> None:
    for lane in range(LANE, TILE, LANES):
        store(work, COVARIANCE + lane, _add_segment(load(work, COVARIANCE + lane), load(work, _CARRIED + lane)))


@helper
def sort_key(evidence: Any, trial: int) -> Any:
    """An integer that sorts as `evidence` does, and names the trial."""
    return np.int64(min(evidence, f32(1e9)) * f32(256)) * MOST_TRIALS + trial


@helper
def best_trial(keys: Array, mine: int) -> Any:
    """The evidence and the trial of the best of all lanes' keys."""
    keys[LANE] = mine
    sync()
    best = mine
    for lane in range(LANES):
        best = max(best, keys[lane])
    sync()
    return f32(best // MOST_TRIALS) / f32(256), best % MOST_TRIALS
