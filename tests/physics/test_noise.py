import numpy as np
import pytest
import scipy.signal
from lisatools import detector, sensitivity, stochastic

from decode_ray.compute.device import CPU
from decode_ray.compute.normals import white_noise
from decode_ray.config.physics import YEAR_S, Instrument
from decode_ray.physics.noise import coloured, confusion_psd, noise_psd

F = np.geomspace(1e-5, 0.028, 200)


@pytest.mark.parametrize(("generation", "theirs"), [("1.5", sensitivity.A1TDISens), ("2.0", sensitivity.A2TDISens)])
def test_spectrum_is_that_of_lisatools(generation, theirs):
    np.testing.assert_allclose(
        noise_psd(F, Instrument(tdi=generation)), theirs.get_Sn(F, model=detector.scirdv1), rtol=1e-6
    )


def test_spectrum_is_half_as_much_again_as_eq_3_at_low_frequency():
    f, c = 1e-4, 299792458
    oms = 15e-12**2 * (1 + (2e-3 / f) ** 4) * (2 * np.pi * f / c) ** 2
    acceleration = 3e-15**2 * (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4) / (2 * np.pi * f * c) ** 2
    x = 2 * np.pi * f * 2.5e9 / c
    eq_3 = 16 * np.sin(x) ** 2 * (oms + (3 + np.cos(2 * x)) * acceleration)
    assert noise_psd(np.array(f), Instrument()) / eq_3 == pytest.approx(1.5, rel=1e-4)


def test_the_second_generations_null_is_shallow():
    around = np.linspace(0.029, 0.031, 20_001)
    psd = noise_psd(around, Instrument(tdi="2.0"))
    assert around[psd.argmin()] == pytest.approx(0.03, abs=4e-4)
    assert psd.min() > 0.05 * psd[0]


def test_confusion_is_a_bump_like_that_of_another_fit():
    f = np.array([5e-4, 1e-3, 2e-3])
    x = 2 * np.pi * f * 2.5e9 / 299792458
    theirs = 6 * x**2 * np.sin(x) ** 2 * stochastic.FittedHyperbolicTangentGalacticForeground.get_Sh(f, YEAR_S)
    assert np.all(abs(np.log(confusion_psd(f, Instrument()) / theirs)) < np.log(2))
    assert noise_psd(F, Instrument(confusion=True))[-1] == noise_psd(F, Instrument())[-1]


def test_noise_has_the_spectrum_and_independent_channels():
    samples = 2**21
    psd = noise_psd(np.fft.rfftfreq(samples, 15)[1:], Instrument())
    a, e = coloured(white_noise(np.random.default_rng(0), samples, CPU), psd, 15)
    for channel in (a, e):
        f, measured = scipy.signal.welch(channel, 1 / 15, nperseg=8192)
        ratio = measured[10:-1] / noise_psd(f[10:-1], Instrument())
        assert ratio.mean() == pytest.approx(1, abs=0.005)
        assert abs(ratio - 1).max() < 0.25
    assert scipy.signal.coherence(a, e, nperseg=8192)[1].mean() < 0.003
