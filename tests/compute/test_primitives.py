import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from decode_ray.compute.device import CPU
from decode_ray.compute.kernels import cos_sin, log
from decode_ray.compute.normals import white_noise
from decode_ray.compute.resampling import PASSBAND, interpolate, upsample
from decode_ray.compute.tables import ABSENT, product, ranked


@given(st.floats(-1e5, 1e5))
def test_cos_sin(turns):
    np.testing.assert_allclose(cos_sin(turns), [np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], atol=1e-6)


@given(st.floats(-32, 5))
def test_log(power):
    x = np.float32(2**power)
    assert log(x) == pytest.approx(np.log(float(x)), rel=1e-6, abs=1e-7)


def test_noise_is_gaussian_white_and_independent():
    samples = 2**21
    rng = np.random.default_rng(3)
    first, second = (white_noise(rng, samples, CPU).astype(float) for _ in range(2))
    assert stats.kstest(first.ravel(), "norm").pvalue > 0.01
    assert np.sum(abs(first) > 4) == pytest.approx(2 * samples * 2 * stats.norm.sf(4), rel=0.2)
    spectra = np.fft.rfft([*first, second[0], first[0] ** 2 - 1, first[1] ** 2 - 1])
    for one, other, scale in ((0, 0, 1), (0, 1, 1), (0, 2, 1), (3, 4, 2), (3, 3, 2)):
        correlation = np.fft.irfft(spectra[one] * spectra[other].conj())[int(one == other) :]
        assert abs(correlation).max() / scale / np.sqrt(samples) < 6  # at every lag


@given(st.sampled_from([2, 4, 16, 64, 256]), st.floats(0.001, PASSBAND))
def test_upsampling_follows_a_sinusoid(factor, frequency):
    def wave(x):
        return np.array([np.cos(2 * np.pi * frequency * x), np.sin(2 * np.pi * frequency * x)])

    fine = upsample(wave(np.arange(256)).astype(np.float32), factor)
    inner = slice(10 * factor, -10 * factor)
    np.testing.assert_allclose(fine[:, inner], wave(np.arange(256 * factor) / factor)[:, inner], atol=2e-4)


def test_interpolation_keeps_the_band_and_removes_the_rest():
    x, positions = np.arange(4000), np.linspace(500, 3500, 777)
    values = np.array([np.cos(0.2 * np.pi * x), np.cos(0.6 * np.pi * x)])
    plain, filtered = (interpolate(values, positions, band, True) for band in (None, (0.2, 0.25)))
    np.testing.assert_allclose(plain, [np.cos(0.2 * np.pi * positions), np.cos(0.6 * np.pi * positions)], atol=1e-6)
    np.testing.assert_allclose(filtered, [np.cos(0.2 * np.pi * positions), 0 * positions], atol=1e-3)


@pytest.mark.parametrize(("size", "count"), [(5, 9), (3000, 40), (3000, 2500)])
def test_ranking_is_a_stable_sort_of_what_is_present(size, count):
    rng = np.random.default_rng(size)
    values = np.where(rng.random(size) < 0.3, ABSENT, rng.integers(-50, 50, size))
    expected = np.argsort(-values, kind="stable")[:count]
    assert np.array_equal(ranked(values, count), np.where(values[expected] == ABSENT, -1, expected))


def test_the_product_is_numpys():
    left, right = np.random.default_rng(0).standard_normal((2, 7, 7))
    np.testing.assert_allclose(
        product(left[:3, ::2], right[::2].astype(np.float32)), left[:3, ::2] @ right[::2], atol=1e-6
    )


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_thread_reuses_freed_arrays_without_faulting_them_in_again():
    program = """
import resource, threading
from decode_ray.compute.memory import keep_freed_memory

def work():
    keep_freed_memory()
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        arrays = [b"x" * 2**24 for _ in range(12)]
        del arrays
    print(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)

threading.Thread(target=work).start()
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 20
