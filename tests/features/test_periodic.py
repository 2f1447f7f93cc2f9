import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decode_ray.config.physics import YEAR_S
from decode_ray.features.inspirals.curves import Curve
from decode_ray.features.inspirals.periodic import are_harmonics, fundamental_hz


def lines(frequencies_hz, snr=20, is_tone=True):
    return [Curve.steady(hz, snr, snr**2 / 2 - 22, is_tone, YEAR_S) for hz in frequencies_hz]


@given(st.floats(2e-6, 3e-4), st.integers(0, 1000))
def test_the_fundamental_is_found_among_other_tones_and_with_harmonics_missing(spacing_hz, seed):
    rng = np.random.default_rng(seed)
    harmonics_hz = spacing_hz * np.array([11, 12, 14, 17, 23]) + rng.normal(0, 0.03 / YEAR_S, 5)
    found_hz = fundamental_hz(lines([*harmonics_hz, *rng.uniform(1e-3, 1e-2, 2)]))
    assert found_hz == pytest.approx(spacing_hz, abs=0.05 / YEAR_S)
    assert are_harmonics(lines(spacing_hz * np.array([3, 4, 5]), 8, False), found_hz)
    assert not are_harmonics(lines(spacing_hz * np.array([3.3, 4.3, 5.3]), 8, False), found_hz)


def test_unrelated_tones_and_an_orbits_harmonics_have_none():
    rng = np.random.default_rng(0)
    assert not any(fundamental_hz(lines(rng.uniform(1e-3, 1e-2, 6))) for _ in range(20))
    assert fundamental_hz(lines(2e-5 * (np.arange(8) + 2.37))) is None
    # The harmonics with m = 0 are whole multiples, but none is loud without showing the antenna's modulation.
    assert fundamental_hz(lines(2e-5 * np.arange(1, 9), 10) + lines([1.8e-4], 30, False)) is None
