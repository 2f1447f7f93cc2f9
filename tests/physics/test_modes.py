"""Both sums of modes, against the formula that defines them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decode_ray.compute.device import CPU
from decode_ray.physics.strain.forms import ModeSum
from decode_ray.physics.strain.modes import sum_modes
from decode_ray.physics.strain.plain_sum import sum_plainly
from decode_ray.physics.strain.timing import Grid
from decode_ray.physics.windows import roll_off

GRID = Grid(-200, 10, 20_000, lambda times_s, *_: 400 * np.sin(2e-7 * times_s + 1))
END_S = 2.1e5


def chirping(seed, count, rates=(3e-4, 9e-3, 6e-3), coalescence_s=4e5):
    rng = np.random.default_rng(seed)
    knots_s = np.concatenate([[0], np.sort(rng.uniform(0, END_S, 5)), [END_S]])
    amplitudes = rng.normal(size=(7, count, 2)).astype(np.float32).view(np.complex64)[..., 0]
    amplitudes *= rng.uniform(size=amplitudes.shape) < 0.6

    def phases(times_s):
        return -1.6 * coalescence_s * np.outer(rates, (1 - times_s / coalescence_s) ** 0.625)

    return ModeSum(knots_s, phases, rng.integers(-6, 7, (count, 3)), amplitudes, 1.0)


def by_definition(modes, nyquist_hz=np.inf):
    times_s = GRID.retarded_s(np.arange(GRID.samples))
    total = np.zeros(GRID.samples, complex)
    for phase, amplitudes in zip(modes.numbers @ modes.phases(times_s), modes.amplitudes.T, strict=True):
        gain = roll_off(np.gradient(phase) / (2 * np.pi * GRID.cadence_s), nyquist_hz)
        total += gain * np.interp(times_s, modes.knots_s, amplitudes) * np.exp(1j * phase)
    return total


def error(ours, expected):
    return np.linalg.norm(ours - expected) / np.linalg.norm(expected)


@given(seed=st.integers(0, 1000), count=st.integers(3, 12), coalescence_s=st.sampled_from([2.3e5, 1e6, 1e9]))
def test_both_sums_are_the_definition(seed, count, coalescence_s):
    modes = chirping(seed, count, coalescence_s=coalescence_s)
    plus, cross = sum_modes(modes, GRID, None, CPU)
    expected = by_definition(modes)
    assert error(plus + 1j * cross, expected) < 3e-3
    assert error(sum_plainly(modes, GRID, 1.0, CPU), expected) < 1e-5


def test_more_modes_than_a_tile_of_the_kernel_holds():
    modes = chirping(0, 400)
    plus, cross = sum_modes(modes, GRID, None, CPU)
    assert error(plus + 1j * cross, sum_plainly(modes, GRID, 1.0, CPU)) < 1e-3


def test_a_mode_fades_at_the_nyquist_frequency_and_does_not_alias():
    modes = chirping(1, 30, rates=(3e-3, 6e-2, 4e-2))
    plus, cross = sum_modes(modes, GRID, 0.05, CPU)
    assert error(plus + 1j * cross, by_definition(modes, 0.05)) < 5e-3
    assert error(plus + 1j * cross, by_definition(modes)) > 0.3
    assert modes.top_frequency_hz == pytest.approx(abs(modes.frequencies_hz).max(), rel=0.3)
