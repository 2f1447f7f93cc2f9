"""Resampling against closed-form sinusoids, and the recovery of time grids and gaps."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decode_ray.simulation.record import CLEAN_BAND
from decode_ray.storage.observations import record_from_columns
from decode_ray.storage.observations.channels import ZERO_RUN
from decode_ray.storage.observations.resample import REACH, resample
from decode_ray.tabular.table import CHUNK_ROWS

NYQUIST_HZ = 1 / 30
STEPS_S = [10, 7.3, 5, 4, 2.5, 1 / 3, 0.25, 14.99, math.e]
quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def tone(frequency_hz, times):
    return np.stack([np.cos(2 * np.pi * frequency_hz * times), np.sin(2 * np.pi * frequency_hz * times)])


def read(times, channels):
    return record_from_columns({"t": times, "A": channels[0], "E": channels[1]})


@pytest.mark.parametrize("step_s", STEPS_S)
def test_the_clean_band_is_flat_and_undelayed(step_s):
    size = CHUNK_ROWS + 1001
    times = step_s * np.arange(size)
    for frequency_hz in np.array([0.003, 0.4, CLEAN_BAND]) * NYQUIST_HZ:
        record = read(2e9 + times, tone(frequency_hz, times))
        assert record.channels.shape == (2, size * Fraction(step_s).limit_denominator(10**9) // 15)
        expected = tone(frequency_hz, 15.0 * np.arange(record.channels.shape[1]))
        np.testing.assert_allclose(record.channels[:, REACH:-REACH], expected[:, REACH:-REACH], rtol=0, atol=1e-5)
        assert np.isnan(record.channels[:, [0, REACH - 2, 2 - REACH, -1]]).all()


@pytest.mark.parametrize("step_s", [step_s for step_s in STEPS_S if step_s <= 10])
def test_nothing_aliases_into_the_clean_band(step_s):
    times = np.arange(0, 1500, step_s)
    for frequency_hz in np.geomspace((2 - CLEAN_BAND) * NYQUIST_HZ, 0.5 / step_s, 8):
        assert np.nanmax(np.hypot(*read(times, tone(frequency_hz, times)).channels)) < 10 ** (-115 / 20)


@quick
@given(
    ratio=st.floats(1.001, 12) | st.sampled_from([1.5, 3.0, 3.75]),
    cuts=st.lists(st.integers(0, 2000), max_size=6),
    gap=st.integers(0, 1999),
)
def test_any_ratio_in_any_pieces_loses_only_what_touches_a_gap(ratio, cuts, gap):
    inputs = tone(0.4 / ratio, np.arange(2000))
    inputs[:, gap] = np.nan
    outputs = resample(np.split(inputs, sorted(cuts), axis=1), 2000, ratio)
    index = np.arange(outputs.shape[1])
    distance = np.abs(index[:, None] - np.array([-1, gap, 2000]) / ratio).min(axis=1)
    assert np.isnan(outputs[:, distance < REACH - 1e-3]).all()
    clear = distance >= REACH
    np.testing.assert_allclose(outputs[:, clear], tone(0.4, index)[:, clear], rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("step_s", "start_s", "decimals"),
    [(1 / 3, 2e9, 3), (1 / 3, 0, 1), (0.25, 0, 1), (2.5, 2e9, 0), (7.3, 0.4, 0), (15, 1 / 7, 2), (5, 2e9 + 0.5, 0)],
)
def test_rounded_stamps_change_nothing(step_s, start_s, decimals):
    times = step_s * np.arange(6002)
    channels = tone(0.01, times)
    rounded = read(np.round(start_s + times, decimals), channels)
    np.testing.assert_array_equal(rounded.channels, read(times, channels).channels)


def test_single_precision_stamps_late_in_a_mission():
    times = 6e7 + 15.0 * np.arange(1000)
    channels = tone(0.01, times)
    np.testing.assert_array_equal(read(times.astype(np.float32), channels).channels, channels)


@quick
@given(
    step_s=st.sampled_from([15, 7.3, 1 / 3]),
    holes=st.lists(st.tuples(st.integers(1, 4000), st.integers(1, 900)), min_size=1, max_size=4),
)
def test_missing_rows_are_gaps(step_s, holes):
    times = step_s * np.arange(5000)
    channels = tone(0.01, times)
    for start, length in holes:
        channels[:, start : start + length] = np.nan
    kept = ~np.isnan(channels[0])
    skipping = read(np.round(2e9 + times[kept], 2), channels[:, kept])
    np.testing.assert_array_equal(skipping.channels, read(times, channels).channels)


@quick
@given(start=st.integers(CHUNK_ROWS - 20, CHUNK_ROWS + 20), length=st.integers(1, 20))
def test_long_runs_of_zeros_are_gaps_wherever_chunks_end(start, length):
    times = 15.0 * np.arange(CHUNK_ROWS + 21)
    channels = tone(0.01, times)
    channels[:, start : start + length] = 0
    channels[0, :100] = 0
    expected = channels.copy()
    if len(times[start : start + length]) >= ZERO_RUN:
        expected[:, start : start + length] = np.nan
    np.testing.assert_array_equal(read(times, channels).channels, expected)
