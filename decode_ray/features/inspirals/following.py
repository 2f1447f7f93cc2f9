"""Follows a seed in phase, both ways, with a particle filter, and gives the Bayes factor of a track against noise.

A track's state is its phase, its frequency, and three derivatives of that. The last of them wanders, by as much as
inspirals differ from a power law. The complex amplitudes of A and E wander too, as the antenna turns.

Each particle is one history of the phase, known to about a radian at each step. Given that history everything else is
Gaussian, so two Kalman filters integrate it out: one for the derivatives, and one for the amplitudes. Their covariances
are the same for all particles. A particle's state is kept as its offset from the mean track, along which the frames
are summed once for them all.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from decode_ray.compute.device import CPU, Array, to_host
from decode_ray.compute.kernels import (
    GPU_LANES,
    LANE,
    LANES,
    ROW,
    ROWS,
    at,
    cos_sin,
    exp,
    f32,
    helper,
    kernel,
    log,
    times,
)
from decode_ray.compute.threads import in_parallel
from decode_ray.config.physics import YEAR_S
from decode_ray.features.inspirals.bank import DOPPLER, DRIFT_UNIT, FASTEST_DRIFT, MOST_CURVATURE
from decode_ray.features.inspirals.seeds import (
    CURVATURE,
    CURVATURE_SHIFT,
    DRIFT,
    FREQUENCY,
    LOG_PRIOR,
    SPREAD,
    STEP,
    TIME,
)
from decode_ray.features.inspirals.spectrograms import (
    FIRST_BIN,
    FIRST_FRAME,
    FRAME_BINS,
    HOP,
    START,
    TIME_STEPS,
    Spectrograms,
)
from decode_ray.features.tracks.chirplets import EARLY_FRAMES, FRAMES_PER_TIME_STEP, HANN_DIP, row_start

_FRAMES = 4  # in a step of the filter
_OMEGA = 2 * math.pi / YEAR_S
_DOPPLER = 0.6 * DOPPLER  # the root mean square of the fractional shift
_STEP_SHARE = 0.55  # of the longest time step that could hold the track: frames and steps that are longer lose power
_PHASE_ERROR = 0.05  # turns: how well a particle knows its phase
_WANDER = 0.1  # of the fourth derivative of the frequency, about that of a power law
# f⃛ ḟ / f̈² is 2 − 1 / κ on a power law of braking index κ. An inspiral's is greater by the first figure times κ.
_JERK_EXCESS, _JERK_SPREAD = 0.045, 0.1  # the spread is a share of it
_LEAST_BRAKING, _MOST_BRAKING = 1.5, 15.0
_SEED_SPREAD = 0.35  # of the gap between templates: the error of a seed's frequency and drift
_MEMORY_S, _MEMORY_STEPS = 1.5e7, 100  # over which the amplitudes change
# The SNR² of a marginal track, in a longest time step or in a second. The second is for a steady one, and grows with
# the logarithm of the drift, as the number of shapes does.
_FAINTEST_PER_STEP, _FAINTEST_PER_S = 7.0, 1.8e-6
_STEADY_HZ_S = 3e-14
_FEWEST_FOR_A_GPU = 512  # seeds

# The mean track: its time, the edge of the data that are used, the phase and its four derivatives, and their
# covariance. Times are in units of the seed's time step. A copy, from the step of greatest evidence, comes after it.
_NOW, _EDGE, _PHASE, _COVARIANCE, _STATE = 0, 1, 2, 7, 32
_GAIN = 2 * _STATE
# A particle's offsets in the four derivatives, its amplitudes, and its weight. Its parent's come after them.
_AMPLITUDES, _WEIGHT, _PARTICLE = 4, 8, 9
_DRAW, _ROWS = 2 * _PARTICLE, 2 * _PARTICLE + 1


@helper
def _ahead(x: Any, dt: Any, growth: Any) -> Any:
    """The rise of the phase, and its four derivatives, after dt. The last grows at the rate `growth`."""
    last = growth * x[3] * dt
    return (
        dt
        * (x[0] + dt * f32(1 / 2) * (x[1] + dt * f32(1 / 3) * (x[2] + dt * f32(1 / 4) * (x[3] + last * f32(1 / 5))))),
        x[0] + dt * (x[1] + dt * f32(1 / 2) * (x[2] + dt * f32(1 / 3) * (x[3] + last * f32(1 / 4)))),
        x[1] + dt * (x[2] + dt * f32(1 / 2) * (x[3] + last * f32(1 / 3))),
        x[2] + dt * (x[3] + last * f32(1 / 2)),
        x[3] + last,
    )


@helper
def _advance(state: Array, first: int, stride: int, dt: float, growth: float) -> None:
    """Move five values that lie `stride` apart, as a phase and its derivatives move."""
    x = state[first + stride], state[first + 2 * stride], state[first + 3 * stride], state[first + 4 * stride]
    moved = _ahead(x, dt, growth)
    state[first] += moved[0]
    state[first + stride], state[first + 2 * stride] = moved[1], moved[2]
    state[first + 3 * stride], state[first + 4 * stride] = moved[3], moved[4]


@helper
def _add_square(state: Array, sign: float) -> None:
    """Add the outer product of the five values at _GAIN to the covariance, or take it away."""
    for i in range(5):
        for j in range(5):
            state[_COVARIANCE + 5 * i + j] += sign * state[_GAIN + i] * state[_GAIN + j]


@helper
def _quickening(frequency: float, drift: float, curvature: float) -> float:
    """f̈ / ḟ, within what an inspiral can have. On a slow track the rest is the Doppler shift."""
    return min(max(curvature / max(drift, 1e-9), 0.0), 60 * max(drift, 0.0) / max(frequency, 1e-9))


@helper
def _resolution(table: Array, frequency_hz: float, longest_s: float) -> int:
    """The first whose time step is short enough and whose band holds the frequency, or −1."""
    found = -1
    for number in range(len(table)):
        place = 2 * frequency_hz * table[number, HOP] - table[number, FIRST_BIN]
        is_short = FRAMES_PER_TIME_STEP * table[number, HOP] <= longest_s
        if found < 0 and is_short and place > 4 and place < table[number, FRAME_BINS] - 5:
            found = number
    return found


@helper
def _summed(planes: Array, exposures: Array, table: Array, number: int, first: int, state: Array, unit_s: float) -> Any:
    """A and E along the mean track, summed over half a step's frames. Last, how many those are, less gaps."""
    hop, steps, bins = table[number, HOP] / unit_s, int(table[number, TIME_STEPS]), int(table[number, FRAME_BINS])
    x = state[_PHASE + 1], state[_PHASE + 2], state[_PHASE + 3], state[_PHASE + 4]
    a_real, a_imag, e_real, e_imag, count = f32(0), f32(0), f32(0), f32(0), f32(0)
    for frame in range(max(first, 0), min(first + _FRAMES // 2, steps * FRAMES_PER_TIME_STEP)):
        moved = _ahead(x, frame * hop - state[_NOW], 0.0)
        place = 2 * moved[1] * hop
        low = int(np.floor(place))
        column = low - int(table[number, FIRST_BIN])
        if column >= 0 and column < bins - 1:
            part = f32(place - low)
            gain = f32(1) / (f32(1) - f32(HANN_DIP) * part * (f32(1) - part))
            below, above = gain * (f32(1) - part), gain * part * f32(1 - 2 * (frame & 1))
            turn = cos_sin(0.5 * (low & frame & 1) - state[_PHASE] - moved[0])
            i = int(table[number, START]) + row_start(frame + EARLY_FRAMES, steps, bins) + column
            a = times(
                (
                    below * planes[0, at(i)] + above * planes[0, at(i + 1)],
                    below * planes[1, at(i)] + above * planes[1, at(i + 1)],
                ),
                turn,
            )
            e = times(
                (
                    below * planes[2, at(i)] + above * planes[2, at(i + 1)],
                    below * planes[3, at(i)] + above * planes[3, at(i + 1)],
                ),
                turn,
            )
            a_real, a_imag, e_real, e_imag, count = (
                a_real + a[0],
                a_imag + a[1],
                e_real + e[0],
                e_imag + e[1],
                count + exposures[at(int(table[number, FIRST_FRAME]) + frame)],
            )
    return a_real, a_imag, e_real, e_imag, count


@helper
def _predict(state: Array, dt: float, unit_s: float) -> Any:
    """Move the mean track on by dt, and allow for the phase that is about to be drawn.

    Gives the growth rate of f⃛, and how far a draw of one standard deviation moves the phase and each derivative.
    """
    frequency, drift, curvature, jerk = state[_PHASE + 1], state[_PHASE + 2], state[_PHASE + 3], state[_PHASE + 4]
    pace = min(_quickening(frequency, drift, curvature), 0.7 / np.abs(dt))
    growth = pace * (2 * min(max(jerk / max(pace * curvature, 1e-30), 1.35), 3.4) - 1)  # that of a power law
    _advance(state, _PHASE, 1, dt, growth)
    for i in range(5):
        _advance(state, _COVARIANCE + 5 * i, 1, dt, growth)
    omega = _OMEGA * unit_s
    near_plunge = max(1.0, (pace * frequency / max(drift, 1e-9) / 6) ** 0.7)  # where the braking index rises
    wander = (_WANDER * near_plunge * growth * 2 * pace * curvature) ** 2 / max(pace, 1e-30)
    wander += 4 * (_DOPPLER * frequency) ** 2 * omega**7
    for i in range(5):
        _advance(state, _COVARIANCE + i, 5, dt, growth)
    state[_COVARIANCE + 24] += wander * np.abs(dt)
    for i in range(5):  # no update damps what rounding leaves between the two halves, and a long track lets it grow
        for j in range(i):
            state[_COVARIANCE + 5 * i + j] = state[_COVARIANCE + 5 * j + i]
    scale = 1 / np.sqrt(state[_COVARIANCE] + _PHASE_ERROR**2)
    for i in range(5):
        state[_GAIN + i] = state[_COVARIANCE + i] * scale
    _add_square(state, -1.0)
    phase, frequency_gain, drift_gain = f32(state[_GAIN]), f32(state[_GAIN + 1]), f32(state[_GAIN + 2])
    return f32(growth), phase, frequency_gain, drift_gain, f32(state[_GAIN + 3]), f32(state[_GAIN + 4])


@helper
def _resample(work: Array, count: int, step: int) -> Any:
    """Give each particle a parent, and a place among that parent's children, which stratifies its draw.

    Parents are chosen by the root of their weight. That keeps the runners-up, which later data may bear out.
    """
    total = f32(0)
    for i in range(count):
        work[_WEIGHT, i] = np.sqrt(work[_WEIGHT, i])
        total += work[_WEIGHT, i]
    spacing, parent, below = total / f32(count), 0, f32(0)
    for i in range(count):
        key = ((i + 1) * 40503 + step * 1640531527) & 0x7FFFFFFF  # hashed, so that one record always has one result
        key = ((key ^ (key >> 15)) * 739982445) & 0x7FFFFFFF
        key = ((key ^ (key >> 12)) * 695872825) & 0x7FFFFFFF
        place = (f32(i) + f32(key >> 15) * f32(1 / 65536)) * spacing
        while parent < count - 1 and below + work[_WEIGHT, at(parent)] < place:
            below += work[_WEIGHT, at(parent)]
            parent += 1
        for row in range(_PARTICLE):
            work[_PARTICLE + row, i] = work[row, at(parent)]
        work[_DRAW, i] = place - below
    return spacing


@helper
def _move(work: Array, count: int, shift: Any, dt: Any, gains: Any, memory: Any) -> None:
    """Draw each particle's phase at the next step. `shift` is how far the mean track has moved beneath it."""
    for i in range(count):
        share = min(max(work[_DRAW, i] / work[_PARTICLE + _WEIGHT, i], f32(0.01)), f32(0.99))
        draw = f32(0.58) * log(share / (f32(1) - share))  # a logistic variate, which is nearly normal
        x = (
            work[_PARTICLE, i] - shift[0],
            work[_PARTICLE + 1, i] - shift[1],
            work[_PARTICLE + 2, i] - shift[2],
            work[_PARTICLE + 3, i] - shift[3],
        )
        moved = _ahead(x, dt, gains[0])
        work[0, i], work[1, i] = moved[1] + draw * gains[2], moved[2] + draw * gains[3]
        work[2, i], work[3, i] = moved[3] + draw * gains[4], moved[4] + draw * gains[5]
        work[_DRAW, i] = moved[0] + draw * gains[1]
    for i in range(count):
        turn = cos_sin(work[_DRAW, i])
        turn = memory * turn[0], memory * turn[1]
        a = times((work[_PARTICLE + _AMPLITUDES, i], work[_PARTICLE + _AMPLITUDES + 1, i]), turn)
        e = times((work[_PARTICLE + _AMPLITUDES + 2, i], work[_PARTICLE + _AMPLITUDES + 3, i]), turn)
        work[_AMPLITUDES, i], work[_AMPLITUDES + 1, i] = a[0], a[1]
        work[_AMPLITUDES + 2, i], work[_AMPLITUDES + 3, i] = e[0], e[1]


@helper
def _weigh(work: Array, count: int, early: Any, late: Any, lever: Any, power: Any, variance: Any) -> Any:
    """Update the amplitudes and the weights. Gives the log of the sum of the weights before they were normalised.

    The two halves of the step lie `lever` before and after its middle. Each particle joins them at its own frequency.
    """
    size, spread = np.sqrt(power), f32(1) + power * variance
    gain, least = variance * size / spread, f32(1e30)
    scale = np.sqrt(f32(0.75) / max(early[4] + late[4], f32(0.1)))  # overlapping frames add a third to a sum's noise
    even = (
        scale * (early[0] + late[0]),
        scale * (early[1] + late[1]),
        scale * (early[2] + late[2]),
        scale * (early[3] + late[3]),
    )
    odd = (
        scale * (late[1] - early[1]),
        scale * (early[0] - late[0]),
        scale * (late[3] - early[3]),
        scale * (early[2] - late[2]),
    )
    for i in range(count):
        cos, sin = cos_sin(min(max(work[0, i] * lever, f32(-0.3)), f32(0.3)))
        z = (
            cos * even[0] + sin * odd[0],
            cos * even[1] + sin * odd[1],
            cos * even[2] + sin * odd[2],
            cos * even[3] + sin * odd[3],
        )
        heard = size * max(f32(1) - f32(4) * (work[0, i] * lever) * (work[0, i] * lever), f32(0))  # within one half
        a, b = z[0] - heard * work[_AMPLITUDES, i], z[1] - heard * work[_AMPLITUDES + 1, i]
        c, d = z[2] - heard * work[_AMPLITUDES + 2, i], z[3] - heard * work[_AMPLITUDES + 3, i]
        work[_AMPLITUDES, i] += gain * a
        work[_AMPLITUDES + 1, i] += gain * b
        work[_AMPLITUDES + 2, i] += gain * c
        work[_AMPLITUDES + 3, i] += gain * d
        work[_DRAW, i] = (a * a + b * b + c * c + d * d) / spread - (
            z[0] * z[0] + z[1] * z[1] + z[2] * z[2] + z[3] * z[3]
        )
    for i in range(count):
        least = min(least, work[_DRAW, i])
    total = f32(0)
    for i in range(count):
        work[_WEIGHT, i] = work[_PARTICLE + _WEIGHT, i] * exp(least - work[_DRAW, i])
        total += work[_WEIGHT, i]
    for i in range(count):
        work[_WEIGHT, i] = max(work[_WEIGHT, i] / total, f32(1e-20))
    return log(total / (spread * spread)) - least


@helper
def _mean(work: Array, count: int) -> Any:
    a, b, c, d = f32(0), f32(0), f32(0), f32(0)
    for i in range(count):
        weight = work[_WEIGHT, i]
        a, b, c, d = a + weight * work[0, i], b + weight * work[1, i], c + weight * work[2, i], d + weight * work[3, i]
    return a, b, c, d


@helper
def _remember(state: Array, work: Array, count: int) -> None:
    """Keep the state of the likeliest particle."""
    best = 0
    for i in range(count):
        if work[_WEIGHT, i] > work[_WEIGHT, at(best)]:
            best = i
    for i in range(_STATE):
        state[_STATE + i] = state[i]
    for i in range(4):
        state[_STATE + _PHASE + 1 + i] += work[i, at(best)]


@helper
def _run(
    planes: Array,
    exposures: Array,
    table: Array,
    state: Array,
    work: Array,
    path: Array,
    unit_s: float,
    way: int,
    counts_from: float,
    patience: float,
    enough: float,
) -> Any:
    """Follow the track forwards or backwards, as `way` is 1 or −1, until its evidence has fallen by `patience`.

    Gives the greatest evidence that the data beyond `counts_from` add, and the number of steps up to there. The steps'
    times, frequencies and log-likelihood ratios go to `path`, as far as it has room.
    """
    count = work.shape[1]
    for i in range(count):
        for row in range(_WEIGHT):
            work[row, i] = f32(0)
        work[_WEIGHT, i] = f32(1 / count)
    shift, variance, evidence, best, steps, best_steps = (f32(0), f32(0), f32(0), f32(0)), f32(1), 0.0, -1e9, 0, 0
    while evidence > best - patience and best < enough:
        drift, curvature = np.abs(state[_PHASE + 2]) + 1e-30, np.abs(state[_PHASE + 3]) + 1e-30
        longest = min(np.sqrt(FASTEST_DRIFT / drift), (MOST_CURVATURE / curvature) ** (1 / 3))
        number = _resolution(table, state[_PHASE + 1] / unit_s, _STEP_SHARE * longest * unit_s)
        if number < 0:
            break
        hop = table[number, HOP] / unit_s
        first = int(np.rint(state[_EDGE] / hop + (way * _FRAMES - _FRAMES + 1) / 2))
        if first + _FRAMES <= 0 or first >= table[number, TIME_STEPS] * FRAMES_PER_TIME_STEP:
            break
        now = (first + (_FRAMES - 1) / 2) * hop
        dt = now - state[_NOW]
        gains = _predict(state, dt, unit_s)
        state[_NOW], state[_EDGE] = now, now + way * _FRAMES / 2 * hop
        early = _summed(planes, exposures, table, number, first, state, unit_s)
        late = _summed(planes, exposures, table, number, first + _FRAMES // 2, state, unit_s)
        spacing = _resample(work, count, steps)
        memory = f32(np.exp(-np.abs(dt) * (unit_s / _MEMORY_S + 1 / (_MEMORY_STEPS * longest))))
        _move(work, count, shift, f32(dt), gains, memory)
        variance = f32(1) - memory * memory * (f32(1) - variance)
        per_s = _FAINTEST_PER_S * (1 + 0.35 * np.log(1 + min(drift / unit_s**2, 1e-10) / _STEADY_HZ_S))
        power = f32((early[4] + late[4]) * hop / 4 * max(_FAINTEST_PER_STEP / longest, per_s * unit_s))
        gained = float(_weigh(work, count, early, late, f32(_FRAMES / 4 * hop), power, variance) + log(spacing))
        variance = variance / (f32(1) + power * variance)
        steps += 1
        is_beyond = way * (now - counts_from) > 0
        if is_beyond:
            evidence += gained
        if evidence >= best or not is_beyond:
            best, best_steps = evidence, steps
            if way < 0:
                _remember(state, work, count)
        shift = _mean(work, count)
        state[_PHASE + 1], state[_PHASE + 2] = state[_PHASE + 1] + shift[0], state[_PHASE + 2] + shift[1]
        state[_PHASE + 3], state[_PHASE + 4] = state[_PHASE + 3] + shift[2], state[_PHASE + 4] + shift[3]
        if steps <= len(path):
            path[steps - 1, 0], path[steps - 1, 1], path[steps - 1, 2] = (
                now * unit_s,
                state[_PHASE + 1] / unit_s,
                gained,
            )
    return best, best_steps


@helper
def _begin(state: Array, seed: Array, duration_s: float) -> None:
    """The state in the middle of the seed's segment, as wide as the gaps between templates and their errors."""
    unit_s = seed[STEP]
    frequency, drift, curvature = seed[FREQUENCY] * unit_s, seed[DRIFT] * unit_s**2, seed[CURVATURE] * unit_s**3
    pace, spread = _quickening(frequency, drift, curvature), seed[SPREAD] * unit_s**3
    for i in range(len(state)):
        state[i] = 0.0
    state[_NOW] = seed[TIME] / unit_s
    state[_EDGE] = min(state[_NOW] + 1, duration_s / unit_s) - 0.5 / FRAMES_PER_TIME_STEP
    braking = min(max(pace * frequency / max(drift, 1e-9), _LEAST_BRAKING), _MOST_BRAKING)
    jerk = (2 - 1 / braking + _JERK_EXCESS * braking) * pace * curvature
    doppler = _DOPPLER * frequency * (_OMEGA * unit_s) ** 3
    state[_PHASE + 1], state[_PHASE + 2], state[_PHASE + 3], state[_PHASE + 4] = frequency, drift, curvature, jerk
    # A greater curvature matches the segment at a lower frequency, and goes with a greater f⃛.
    state[_GAIN + 1], state[_GAIN + 3], state[_GAIN + 4] = CURVATURE_SHIFT * spread, spread, 4 * pace * spread
    _add_square(state, 1.0)
    state[_COVARIANCE] = 100.0  # nothing is known of the phase
    state[_COVARIANCE + 6] += (_SEED_SPREAD / 3) ** 2
    state[_COVARIANCE + 12] += (_SEED_SPREAD * DRIFT_UNIT) ** 2
    state[_COVARIANCE + 24] += (_JERK_SPREAD * jerk) ** 2 + doppler**2


@kernel
def _follow(
    planes: Array,
    exposures: Array,
    table: Array,
    seeds: Array,
    states: Array,
    works: Array,
    paths: Array,
    results: Array,
    patience: float,
    enough: float,
    both_ways: bool,
) -> None:
    """Each lane takes whole seeds. It goes backwards first, where an inspiral is slower and easier to follow."""
    state, work = states[ROW * LANES + LANE], works[ROW * LANES + LANE]
    for i in range(ROW * LANES + LANE, len(seeds), ROWS * LANES):
        unit_s, path = seeds[i, STEP], paths[i]
        _begin(state, seeds[i], table[0, HOP] * table[0, TIME_STEPS] * FRAMES_PER_TIME_STEP)
        start = state[_EDGE]
        earlier = _run(planes, exposures, table, state, work, path, unit_s, -1, start, patience, enough)
        results[i, 0], results[i, 1] = seeds[i, LOG_PRIOR] + earlier[0], 0.0
        if both_ways and earlier[1] > 0:
            for j in range(_STATE):
                state[j] = state[_STATE + j]
            later = _run(planes, exposures, table, state, work, path, unit_s, 1, start, patience, enough)
            results[i, 0], results[i, 1] = results[i, 0] + max(later[0], 0.0), float(later[1])


class Stage(NamedTuple):
    particles: int
    patience: float  # how far the log-evidence may fall from its peak before a track is given up
    both_ways: bool
    enough: float = 1e9  # the log-likelihood ratio past which a track need not be followed at this stage
    path_steps: int = 0


class Follower:
    """Follows seeds through one record's `planes`, which `spectrograms` made.

    A lane takes one seed and all its particles. So a few seeds would leave a GPU idle, and go to the CPU instead.
    """

    def __init__(self, spectrograms: Spectrograms, planes: Array, exposures: Array) -> None:
        self._device, self._record = spectrograms.device, (planes, exposures, spectrograms.table)

    @functools.cached_property
    def _on_host(self) -> tuple[np.ndarray, ...]:
        return tuple(map(to_host, self._record))

    def __call__(self, seeds: np.ndarray, stage: Stage) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each seed's log Bayes factor. With `path_steps`, also its steps' times, frequencies and log ratios."""
        device, record = (self._device, self._record) if len(seeds) >= _FEWEST_FOR_A_GPU else (CPU, self._on_host)
        xp, share = device.xp, len(seeds) if device.is_gpu else max(1, 2**12 // stage.particles)

        def part(first: int) -> tuple[np.ndarray, np.ndarray]:
            some = xp.asarray(seeds[first : first + share])
            rows = min(-(-len(some) // GPU_LANES), max(1, 2**13 // stage.particles)) if device.is_gpu else 1
            lanes = rows * GPU_LANES if device.is_gpu else 1
            scratch = xp.empty((lanes, _GAIN + 5)), xp.empty((lanes, _ROWS, stage.particles), np.float32)
            paths = xp.empty((len(some), max(stage.path_steps, 1), 3))  # CuPy cannot index an empty array in a kernel
            results, how = xp.empty((len(some), 2)), (float(stage.patience), float(stage.enough), stage.both_ways)
            _follow(rows, *record, some, *scratch, paths, results, *how)
            return to_host(results), to_host(paths)

        parts = in_parallel(part, range(0, len(seeds), share), device)
        evidence = np.concatenate([np.empty(0), *(results[:, 0] for results, _ in parts)])
        if not stage.path_steps:
            return evidence, []
        return evidence, [
            path[: int(steps)] for results, paths in parts for steps, path in zip(results[:, 1], paths, strict=True)
        ]
