"""Trains of bursts in white noise, at times that are set by hand."""

import numpy as np
import pytest

from decode_ray.conditioning.bursts import of_inspirals


def spared(intervals, seed=0):
    white, places = np.random.default_rng(seed).standard_normal((2, 2**17)), 50_000 + np.cumsum(intervals).astype(int)
    offsets = np.arange(-40, 41)
    for place in places:
        white[:, place + offsets] += 6 * np.exp(-((offsets / 10) ** 2)) * np.cos(offsets / 2)
    return of_inspirals(white.astype(np.float32), places[:, None] + [-32, 32], 15), [places[0] - 32, places[-1] + 32]


@pytest.mark.parametrize("first", [300, 4000])
def test_bursts_that_come_ever_sooner_are_one_inspiral(first):
    found, whole = spared(first * 0.96 ** np.arange(12))
    assert found == [whole]


@pytest.mark.parametrize("ratio", [1, 1.04])
def test_bursts_that_keep_time_or_slow_down_are_glitches(ratio):
    assert spared(1000 * ratio ** np.arange(12))[0] == []


@pytest.mark.parametrize("seed", range(10))
def test_a_storm_of_glitches_is_no_inspiral(seed):
    assert spared(100 + np.random.default_rng(seed).exponential(1000, 30), seed)[0] == []
