"""Trains of bursts in white noise, at times and frequencies that are set by hand."""

import numpy as np
import pytest

from decode_ray.conditioning.bursts import of_inspirals


def spared(places, widths, seed=0, level=1.0):
    """Each burst has an SNR of 15, and about two cycles of four widths each."""
    white, places = level * np.random.default_rng(seed).standard_normal((2, 2**16)), np.sort(places).astype(int)
    for place, width in zip(places, widths, strict=True):
        offsets = np.arange(-800, 801)
        burst = np.exp(-((offsets / width / 2.5) ** 2)) * np.cos(np.pi / 2 * offsets / width)
        white[:, place + offsets] += 15 * burst / np.linalg.norm(burst) / np.sqrt(2)
    return of_inspirals(white.astype(np.float32), places[:, None] + [-32, 32], 15), [places[0] - 32, places[-1] + 32]


def test_a_train_whose_spectrum_moves_up_is_one_inspiral():
    widths = np.geomspace(24, 5, 60)
    found, whole = spared(30_000 + np.cumsum(12 * widths), widths)
    assert whole in found


@pytest.mark.parametrize("widths", [np.geomspace(5, 24, 60), np.full(60, 12)], ids=["falling", "steady"])
def test_any_other_train_is_of_glitches(widths):
    assert spared(30_000 + np.cumsum(12 * widths), widths)[0] == []


@pytest.mark.parametrize("seed", range(10))
def test_a_few_glitches_are_no_inspiral_in_any_order(seed):
    rng = np.random.default_rng(seed)
    assert spared(rng.uniform(30_000, 40_000, 6), 2 ** rng.uniform(1, 6, 6), seed)[0] == []


@pytest.mark.parametrize("level", [1.15, 1.3, 2])
def test_noise_that_is_louder_around_a_glitch_does_not_make_it_one(level):
    assert not any(spared([30_000, 33_000], [1, 1], seed, level)[0] for seed in range(20))
