"""The evidence that a slow track has sister harmonics, each too faint to be found alone.

An eccentric orbit's harmonics are a radial frequency apart: f + n f_r. Far from the plunge f_r rises almost in
proportion to f. So two numbers place them all, and the power of A and E is summed along each.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decode_ray.compute.device import Array, device_of, to_host
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, f32, kernel
from decode_ray.compute.threads import in_parallel
from decode_ray.config.physics import YEAR_S, Sampling
from decode_ray.features.inspirals.bank import DRIFT_UNIT, FASTEST_DRIFT
from decode_ray.features.inspirals.curves import Curve
from decode_ray.features.inspirals.templates import time_steps_in
from decode_ray.features.tracks.chirplets import DRIFT_STEP, MEAN_POWER, MOST_POWER, WORK_SIZE, Chirplets, Grid
from decode_ray.features.tracks.significance import OVERLAP

_TIME_STEPS_S = YEAR_S / 8, YEAR_S / 16
_REACH = 0.6  # of the track's frequency, to either side, in which its sisters lie
FASTEST_HZ_S = FASTEST_DRIFT / _TIME_STEPS_S[-1] ** 2 / (1 + _REACH)
_HARMONICS = 2, 30  # the track's frequency over f_r
_MOST_SISTERS = 8  # on each side
_RATES = 0.68, 1.02  # (ḟ_r / f_r) / (ḟ / f)
_SISTER_POWER = 28.0  # a typical sister's SNR² in a year
_MOST_PER_SISTER = 7.0  # of the log-likelihood ratio, so that no single line of another source makes a comb
_GAP_BINS = 1.5  # between neighbouring combs, at their outermost sisters


@kernel
def _comb_ratios(
    power: Array, along: Array, spacings: Array, sisters: Array, rates: Array, ratios: Array, out: Array
) -> None:
    """`along` has a row for each time step: its number, the track's bin and drift, and their rise over its mean."""
    last_drift, last_bin = power.shape[0] - 1, power.shape[2] - 1
    for rate in range(ROW, len(rates), ROWS):
        for comb in range(LANE, len(spacings), LANES):
            total = f32(0)
            for sister in range(2 * sisters[comb]):
                offset = f32((sister // 2 + 1) * (1 - 2 * (sister & 1))) * spacings[comb]
                slope, held = offset * rates[rate], 0
                for step in range(len(along)):
                    place = min(max(int(along[step, 1] + offset + slope * along[step, 3]), 0), last_bin)
                    drift = min(max(int(along[step, 2] + slope * along[step, 4]), 0), last_drift)
                    held += power[at(drift), at(int(along[step, 0])), at(place)]
                total += ratios[at(held)]
            out[rate, comb] = total


class _Plan(NamedTuple):
    time_steps: int
    along: np.ndarray
    spacings: np.ndarray  # in frequency bins
    sisters: np.ndarray
    rates: np.ndarray

    @property
    def cost(self) -> float:
        return 2.0 * self.sisters.sum() * len(self.rates) * len(self.along)


def _plan(curve: Curve, duration_s: float) -> _Plan | None:
    fastest = abs(curve.spline(curve.times_s, 1)).max() * (1 + _REACH)
    if (step_s := next((one for one in _TIME_STEPS_S if fastest * one**2 < FASTEST_DRIFT), None)) is None:
        return None
    step_s = duration_s / (time_steps := time_steps_in(duration_s, step_s))
    steps = np.arange(math.ceil(curve.start_s / step_s - 0.5), math.ceil(curve.stop_s / step_s - 0.5))
    bins = curve.spline((steps + 0.5) * step_s) * 3 * step_s
    if len(steps) < 2 or bins.min() < 4 * _HARMONICS[1]:
        return None
    drifts, mean = np.gradient(bins) / DRIFT_STEP, bins.mean()
    along = np.column_stack([steps, bins + 0.5, drifts + 0.5, bins / mean - 1, drifts / mean])
    count = math.ceil(math.log(_HARMONICS[1] / _HARMONICS[0] * 1.1) * _REACH * mean / _GAP_BINS)
    harmonics = np.geomspace(_HARMONICS[0], _HARMONICS[1], count)
    rates = np.linspace(*_RATES, 2 * math.ceil(np.diff(_RATES)[0] * _REACH * np.ptp(bins) / 2 / _GAP_BINS + 1e-9) + 1)[
        1::2
    ]
    return _Plan(
        time_steps, along, mean / harmonics, np.ceil(_REACH * harmonics).clip(1, _MOST_SISTERS).astype(np.int32), rates
    )


def _ratios(steps: int, step_s: float) -> np.ndarray:
    """A sister's log-likelihood ratio, by the sum of its powers. It is as likely to be absent as not."""
    signal = _SISTER_POWER * 1.62 * step_s / YEAR_S / 4  # in a segment of one channel
    power = np.arange(steps * MOST_POWER + 1) * 2 / MEAN_POWER
    ratio = (power * signal / (1 + signal) - 2 * steps * math.log1p(signal)) / OVERLAP
    return np.asarray(np.minimum(np.logaddexp(0, ratio) - math.log(2), _MOST_PER_SISTER))


def comb_evidence(white: Array, sampling: Sampling, curves: Sequence[Curve], budget: float) -> list[float]:
    """The log Bayes factor that each track's sisters add. It is 0 for one that is too fast, or beyond the `budget`."""
    device, plans, evidence = device_of(white), {}, [0.0] * len(curves)
    for number, curve in enumerate(curves):
        if (plan := _plan(curve, sampling.duration_s)) and plan.cost < budget / 2:
            plans[number], budget = plan, budget - plan.cost
    xp, spectrum = device.xp, device.fft.rfft(white) if plans else None
    for time_steps in {plan.time_steps for plan in plans.values()}:
        some = {number: plan for number, plan in plans.items() if plan.time_steps == time_steps}
        top = np.concatenate([plan.along for plan in some.values()])[:, 1:3].max(axis=0) * 2
        grid = Grid.covering(time_steps, (0, top[0]), (0, min(max(top[1], 0), FASTEST_DRIFT / DRIFT_UNIT) * DRIFT_STEP))
        chirplets, power = Chirplets(grid, sampling.samples, device), xp.empty(grid.size, np.int16)
        chirplets.power(chirplets.frames(spectrum), power, xp.empty(64 * WORK_SIZE, np.int16))

        def of_plan(plan: _Plan, power: Array = power, grid: Grid = grid) -> float:
            tables = plan.along - [0, grid.first_bin, 0, 0, 0], plan.spacings, plan.rates
            along, spacings, rates, ratios = (
                xp.asarray(table, np.float32)
                for table in (*tables, _ratios(len(plan.along), sampling.duration_s / grid.time_steps))
            )
            out, by_drift = xp.empty((len(rates), len(spacings)), np.float32), power.reshape(grid.drifts, -1, grid.bins)
            _comb_ratios(len(rates), by_drift, along, spacings, xp.asarray(plan.sisters), rates, ratios, out)
            mean = float(to_host(out.max() + xp.log(xp.exp(out - out.max()).mean(keepdims=True))).item())
            return float(np.logaddexp(0, mean)) - math.log(2)  # half of all sources have no such comb

        for number, value in zip(some, in_parallel(of_plan, some.values(), device), strict=True):
            evidence[number] = value
    return evidence
