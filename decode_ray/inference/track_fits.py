"""Fits of the table of frequencies to labelled tracks, compiled, for thousands of trials at a time.

A trial's state is its place among the table's nodes, ln M and ln(η / M) with M in seconds, the time of plunge, and the
wave's direction in the ecliptic. Its prior is a Gaussian about the node that it began at, so that the trials together
cover every inspiral, and each is nearly linear.
"""

import math

import numpy as np

from decode_ray.compute.caching import scalar
from decode_ray.inference.frequency_table import (
    ECCENTRIC,
    NODAL,
    NODES,
    POLAR,
    RADIAL,
    SHORTEST,
    TIME_STEP,
    TIMES,
    cubic,
    interpolate,
    time_place,
)
from decode_ray.inference.track_points import POINTS, TrackPoints

LOG_MASS, LOG_RATE, PLUNGE, SKY, SIZE = 3, 4, 5, 6, 8
WIDTHS = np.array([0.7, 0.7, 0.7, 0.7, 1.5, 3e7, 0.6, 0.6])  # of that prior
UNEXPLAINED = -1  # the k of a track that is given no label
_TRIED = np.array([1, 4, 7])  # the points by which a new track's labels are judged
_LOG_SHARES = np.array([-3.5, -3.5, 0, -1.5, -3, -4.5])  # of the tracks that have each k
_MOST_N, _LONG_BEFORE = 70, 40  # the second is one of the table's times
_MIDDLE, _END = POINTS // 2, POINTS - 2
_LOG_RANGE = math.log(0.9)  # of the eccentricity, with room for the table's straight lines


@scalar
def log_label_prior(m: int, k: int, n: int, e: float, x: float, radial: float) -> float:
    """Roughly how likely a loud track is to have this label. `radial` is f_r / f_θ."""
    degree, upright, e = max(k, 2), min(max((1 + x) / 2, 0.02), 0.98), min(e, 0.8)
    tilt = math.lgamma(2 * degree + 1) - math.lgamma(degree + m + 1) - math.lgamma(degree - m + 1)
    tilt += (degree + m) * math.log(upright) + (degree - m) * math.log(1 - upright)  # Wigner's d², for l = k
    centre = 0.35 * degree * (math.sqrt(1 + e) / (1 - e) ** 1.5 - 1) / max(radial, 0.2)
    width = 0.2 + 0.75 * math.sqrt(centre) + 0.4 * centre
    along = -math.log(1 + 2 * width) - 3 * math.log1p(((n - centre) / width) ** 2 / 5)
    return _LOG_SHARES[k] + (tilt if k > 1 else -1.6) + along


@scalar
def _frequencies(column: np.ndarray, state: np.ndarray, time_s: float, out: np.ndarray) -> tuple[float, float]:
    """Fill `out`, (3, 7): each frequency, and its derivatives by the state. Gives ln e and f_r / f_θ."""
    rate = math.exp(state[LOG_RATE])
    left = rate * (state[PLUNGE] - time_s)
    place = time_place(left) + max(min(left, 0) / SHORTEST / TIME_STEP, -1)
    first, weights, slopes = cubic(place, TIMES)
    by_left = 1 / (max(left, 0) + SHORTEST) / TIME_STEP
    for which in range(3):
        i = 4 * first + which
        for row in range(4):
            one = column[row]
            out[which, row] = weights[0] * one[i] + weights[1] * one[i + 4] + weights[2] * one[i + 8]
            out[which, row] += weights[3] * one[i + 12]
        one = column[0]
        slope = by_left * (
            slopes[0] * one[i] + slopes[1] * one[i + 4] + slopes[2] * one[i + 8] + slopes[3] * one[i + 12]
        )
        out[which, 1 + LOG_MASS], out[which, 1 + LOG_RATE], out[which, 1 + PLUNGE] = 0.0, slope * left, slope * rate
    polar_hz, radial = math.exp(out[POLAR, 0] - state[LOG_MASS]) / math.tau, out[RADIAL, 0]
    out[POLAR, 0], out[POLAR, 1 + LOG_MASS] = 1.0, -1.0
    for row in range(6, 0, -1):
        for which in (NODAL, RADIAL):
            out[which, row] = polar_hz * (out[which, row] + out[which, 0] * out[POLAR, row])
        out[POLAR, row] *= polar_hz
    for which in range(3):
        out[which, 0] *= polar_hz
    return column[0, 4 * min(max(int(place + 0.5), first), first + 3) + ECCENTRIC], radial


@scalar
def _look_up(table: np.ndarray, state: np.ndarray, times_s: np.ndarray, column: np.ndarray) -> None:
    rate = math.exp(state[LOG_RATE])
    first = cubic(time_place(rate * (state[PLUNGE] - times_s.max())), TIMES)[0]
    interpolate(table, state, first, cubic(time_place(rate * (state[PLUNGE] - times_s.min())), TIMES)[0] + 4, column)


@scalar
def _factor(matrix: np.ndarray) -> float:
    """Put the Cholesky factor in the lower triangle, and give the logarithm of its determinant."""
    product = 1.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            value = matrix[i, j]
            for k in range(j):
                value -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = math.sqrt(max(value, 1e-6)) if i == j else value / matrix[j, j]
        product *= matrix[i, i]
    return math.log(product)


@scalar
def _forwards(factor: np.ndarray, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        for j in range(i):
            vector[i] -= factor[i, j] * vector[j]
        vector[i] /= factor[i, i]


@scalar
def _backwards(factor: np.ndarray, vector: np.ndarray) -> None:
    for i in range(len(vector) - 1, -1, -1):
        for j in range(i + 1, len(vector)):
            vector[i] -= factor[j, i] * vector[j]
        vector[i] /= factor[i, i]


@scalar
def _misfit(
    points: TrackPoints, track: int, point: int, label: np.ndarray, held: np.ndarray, state: np.ndarray, row: np.ndarray
) -> float:
    """What is measured less what is predicted, in standard deviations. `row` gets the prediction's derivatives."""
    scale, doppler_hz = 1 / points.errors_hz[track, point], points.doppler_hz[track, point]
    for i in range(SKY):
        row[i] = (label[0] * held[0, i + 1] + label[1] * held[1, i + 1] + label[2] * held[2, i + 1]) * WIDTHS[i] * scale
    row[SKY], row[SKY + 1] = doppler_hz[0] * WIDTHS[SKY] * scale, doppler_hz[1] * WIDTHS[SKY] * scale
    predicted = label[0] * held[0, 0] + label[1] * held[1, 0] + label[2] * held[2, 0]
    predicted += doppler_hz[0] * state[SKY] + doppler_hz[1] * state[SKY + 1]
    return (points.frequencies_hz[track, point] - predicted) * scale


@scalar
def fit(
    table: np.ndarray, points: TrackPoints, labels: np.ndarray, anchors: np.ndarray, states: np.ndarray, rounds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move each state by Gauss–Newton steps, under Student's law of three degrees of freedom.

    Gives each one's log evidence, the Cholesky factor of its precision in units of `WIDTHS`, and its misfits.
    """
    count, tracks = labels.shape[:2]
    evidence, factors, left = np.zeros(count), np.empty((count, SIZE, SIZE)), np.zeros((count, tracks * POINTS))
    column, held, rows = np.empty((4, 4 * TIMES)), np.empty((3, 7)), np.empty((tracks * POINTS, SIZE))
    misfits, step = np.empty(tracks * POINTS), np.empty(SIZE)
    for trial in range(count):
        state, factor, after, score = states[trial], factors[trial], left[trial], 0.0
        for last in range(rounds - 1, -1, -1):
            _look_up(table, state, points.times_s[:tracks], column)
            rows[:], misfits[:], score = 0.0, 0.0, 0.0
            for track in range(tracks):
                label = labels[trial, track]
                for point in range(POINTS * (label[1] != UNEXPLAINED)):
                    log_e, radial = _frequencies(column, state, points.times_s[track, point], held)
                    i = track * POINTS + point
                    misfits[i] = _misfit(points, track, point, label, held, state, rows[i])
                    score -= 3.0 * (log_e > _LOG_RANGE)
                    if point == POINTS // 2 and not last:
                        x = 2 * state[2] / (NODES[2] - 1) - 1
                        score += log_label_prior(label[0], label[1], label[2], math.exp(log_e), x, radial)
            after[:] = 0.0
            for _ in range(3):  # the weights come from the misfits that the step would leave
                factor[:] = 0.0
                for i in range(SIZE):
                    factor[i, i], step[i] = 1.0, (anchors[trial, i] - state[i]) / WIDTHS[i]
                for point in range(len(rows)):
                    weight, row = 4 / (3 + after[point] ** 2), rows[point]
                    for i in range(SIZE):
                        step[i] += weight * row[i] * misfits[point]
                        for j in range(SIZE):
                            factor[i, j] += weight * row[i] * row[j]
                log_size = _factor(factor)
                _forwards(factor, step)
                _backwards(factor, step)
                for point in range(len(rows)):
                    after[point] = misfits[point]
                    for i in range(SIZE):
                        after[point] -= rows[point, i] * step[i]
            length = max(np.abs(step[:PLUNGE]).max(), 1e-9)
            for i in range(SIZE):
                state[i] += step[i] * WIDTHS[i] * min(1, 2 / length)
                score -= ((state[i] - anchors[trial, i]) / WIDTHS[i]) ** 2 / 2
            for i in range(3):
                beyond = max(-state[i], state[i] - NODES[i] + 1, 0)
                state[i] = min(max(state[i], -0.5), NODES[i] - 0.5)
                score -= 8 * beyond**2
            if not last:
                evidence[trial] = score - log_size - 2 * np.log1p(after**2 / 3).sum() - 10 * max(length - 0.5, 0)
    return evidence, factors, left


@scalar
def further_labels(
    table: np.ndarray, points: TrackPoints, track: int, states: np.ndarray, factors: np.ndarray, each: int
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest few labels that each state gives this track, and how much each would add to its evidence."""
    labels, gains = np.zeros((len(states), each, 3), np.int64), np.full((len(states), each), -1e9)
    column, held, label = np.empty((4, 4 * TIMES)), np.empty((3, 3, 7)), np.empty(3, np.int64)
    rows, misfits, spread = np.empty((3, SIZE)), np.empty(3), np.empty((3, 3))
    for trial in range(len(states)):
        state, x = states[trial], 2 * states[trial, 2] / (NODES[2] - 1) - 1
        _look_up(table, state, points.times_s[track : track + 1], column)
        for i in (0, 2, 1):
            log_e, radial = _frequencies(column, state, points.times_s[track, _TRIED[i]], held[i])
        nodal_hz, polar_hz, radial_hz = held[1, :, 0]
        for k in range(len(_LOG_SHARES)):
            for m in range(-max(k, 2), max(k, 2) + 1):
                exact = (points.frequencies_hz[track, _TRIED[1]] - m * nodal_hz - k * polar_hz) / radial_hz
                label[0], label[1], label[2] = m, k, round(min(max(exact, -4.0), _MOST_N))
                prior = log_label_prior(m, k, label[2], math.exp(log_e), x, radial)
                if prior < -12 or prior < gains[trial].min():
                    continue
                for i in range(3):
                    misfits[i] = _misfit(points, track, _TRIED[i], label, held[i], state, rows[i])
                    _forwards(factors[trial], rows[i])
                for i in range(3):
                    for j in range(i + 1):
                        spread[i, j] = 0.0
                        for n in range(SIZE):
                            spread[i, j] += rows[i, n] * rows[j, n]
                    spread[i, i] += 1 + 1e-5 * spread[i, i]  # the prediction is only nearly linear
                gain = prior - _factor(spread)
                _forwards(spread, misfits)
                gain -= 4.5 * math.log1p((misfits[0] ** 2 + misfits[1] ** 2 + misfits[2] ** 2) / 6)
                if gain > gains[trial].min():
                    worst = gains[trial].argmin()
                    labels[trial, worst], gains[trial, worst] = label, gain
    return labels, gains


@scalar
def _time_left(logs: np.ndarray, first: int, level: float) -> float:
    """Where a harmonic's frequency has fallen to this level, going back from node `first`. NaN if it never does."""
    for j in range(first, TIMES - 1):
        if logs[j + 1] <= level < logs[j]:
            return SHORTEST * math.expm1(TIME_STEP * (j + (logs[j] - level) / (logs[j] - logs[j + 1])))
    return math.nan


@scalar
def _place_harmonic(
    column: np.ndarray, x: float, m: int, k: int, n: int, points: TrackPoints, limits: np.ndarray, state: np.ndarray
) -> bool:
    """Set the masses and the plunge at which this harmonic of one node bends most like the first track, if any does.

    The track's rise from its start to its middle, and from there to its end, must take times in the right ratio.
    """
    times_s, hz, logs = points.times_s[0], points.frequencies_hz[0], np.empty(TIMES)
    wanted = math.log((times_s[_MIDDLE] - times_s[0]) / (times_s[_END] - times_s[_MIDDLE]))
    to_start, to_middle = math.log(hz[_END] / hz[0]), math.log(hz[_END] / hz[_MIDDLE])
    best = slack = 0.1 + 4 * points.errors_hz[0, _MIDDLE] / max(min(hz[_MIDDLE] - hz[0], hz[_END] - hz[_MIDDLE]), 1e-12)
    peak = 0
    for j in range(TIMES):
        logs[j] = column[j, POLAR] + math.log(max(m * column[j, NODAL] + k + n * column[j, RADIAL], 1e-3))
        peak = j if logs[j] > logs[peak] else peak
    for j in range(peak, TIMES - 1):
        log_mass, late = logs[j] - math.log(math.tau * hz[_END]), SHORTEST * math.expm1(TIME_STEP * j)
        early, middle = _time_left(logs, j, logs[j] - to_start), _time_left(logs, j, logs[j] - to_middle)
        if not (early > middle > late and limits[0] < log_mass < limits[1]):
            continue
        rate, here = (early - late) / (times_s[_END] - times_s[0]), column[int(time_place(middle))]
        miss = abs(math.log((early - middle) / (middle - late)) - wanted)
        is_held = limits[2] < math.log(rate) + 2 * log_mass < limits[3]
        is_held &= column[int(time_place(early)), ECCENTRIC] < _LOG_RANGE
        if miss < best and is_held and log_label_prior(m, k, n, math.exp(here[ECCENTRIC]), x, here[RADIAL]) > -6:
            best, state[LOG_MASS], state[LOG_RATE] = miss, log_mass, math.log(rate)
            state[PLUNGE] = times_s[_END] + late / rate
    return best < slack


@scalar
def first_trials(table: np.ndarray, points: TrackPoints, limits: np.ndarray, most: int) -> np.ndarray:
    """Rows of a label and a state, for each node and each label that can bend as the first track does.

    `limits` are the least and the greatest ln M and ln μ, in seconds.
    """
    trials, count = np.zeros((most + 1, 3 + SIZE)), 0
    for spin, e, tilt in np.ndindex(NODES):
        column, x = table[spin, e, tilt], 2 * tilt / (NODES[2] - 1) - 1
        most_n = min(max(int(50 * math.exp(column[_LONG_BEFORE, ECCENTRIC])), 3), 24)
        for k in range(2, 4):
            for m in range(-k, k + 1):
                for n in range(-1, most_n + 1 if log_label_prior(m, k, 0, 0.0, x, 1.0) > -4.5 else -1):
                    row = trials[count]
                    row[0], row[1], row[2], row[3], row[4], row[5] = m, k, n, spin, e, tilt
                    count = min(count + _place_harmonic(column, x, m, k, n, points, limits, row[3:]), most)
    return trials[:count]
