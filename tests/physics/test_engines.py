import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decode_ray.compute.device import CPU
from decode_ray.config.physics import Prior, Simulation, Source
from decode_ray.errors import SourceError
from decode_ray.physics.agreement import compare, share_above_last_harmonic
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.engines import make_engine
from decode_ray.physics.engines.stock import StockWaveform
from decode_ray.physics.noise import noise_psd
from decode_ray.physics.prior import check_prior, draw_source
from decode_ray.physics.waveforms import aak
from decode_ray.workflows.verify import hard_sources

SHORT = Simulation().changed({"sampling.duration_years": 0.02})
HARD = hard_sources()
PLAIN = Source(mass_msun=5e5, spin=0.7, p0=16, e0=0.3, y0=0.4, theta_s=1, phi_s=2, theta_k=2, phi_k=0.5)


def both(simulation):
    return [make_engine(simulation.changed({"engine": name})) for name in ("fast", "reference")]


def assert_agree(engines, source, simulation):
    signals = [engine(source) for engine in engines]
    agreement = compare(*signals, source, simulation.instrument)
    assert agreement.within_bounds, agreement
    return signals


@pytest.fixture(scope="module")
def short_engines():
    return both(SHORT)


@pytest.mark.parametrize("why", HARD)
def test_engines_agree_on_hard_sources(short_engines, why):
    assert_agree(short_engines, HARD[why], SHORT)


@pytest.mark.parametrize("why", ["an early plunge", "so heavy that lisa-on-gpu's false tone outshines it"])
@pytest.mark.slow
def test_engines_agree_over_a_year_and_keep_nothing_above_the_last_harmonic(why):
    year = Simulation()
    for signal in assert_agree(both(year), HARD[why], year):
        assert share_above_last_harmonic(signal, year.instrument) < 1e-3


@pytest.mark.parametrize(
    "changes",
    [
        {"instrument": {"tdi": "2.0"}},
        {"instrument": {"orbit": "keplerian", "tdi": "2.0"}},
        {"instrument": {"orbit": "esa-trailing"}},
        {"instrument": {"name": "taiji", "tdi": "2.0"}},
        {"instrument": {"name": "tianqin"}},
        {"waveform.family": "ak"},
        {"waveform.family": "kerr"},
        {"waveform": {"family": "krz", "krz_delta1": 0.2}},
        {"sampling.cadence_s": 5},
        {"sampling.cadence_s": 60},
    ],
    ids=str,
)
@pytest.mark.slow
def test_engines_agree_on_every_instrument_and_family(changes):
    simulation = SHORT.changed(changes)
    engines = both(simulation)
    for mass_msun in (1.3e5, 1e6, 4e7):
        assert_agree(engines, PLAIN.changed({"mass_msun": mass_msun}), simulation)


@pytest.mark.parametrize(
    ("log10_mass", "p0", "e0"), [(4.68, 15, 0.01), (4.68, 15, 0.7), (9.01, 25, 0.01), (9.01, 25, 0.7)]
)
def test_engines_agree_at_the_ends_of_the_widest_prior(short_engines, log10_mass, p0, e0):
    check_prior(Prior(log10_mass_msun=(4.68, 9.01)), SHORT)
    assert_agree(short_engines, PLAIN.changed({"mass_msun": 10**log10_mass, "p0": p0, "e0": e0}), SHORT)


def test_the_comparison_can_fail(short_engines):
    fast = short_engines[0]
    for change in ({"p0": 16.001}, {"distance_gpc": 1.01}):
        assert not compare(fast(PLAIN), fast(PLAIN.changed(change)), PLAIN, SHORT.instrument).within_bounds


def strongest_hz(series, cadence_s):
    power = abs(np.fft.rfft(series * np.hanning(len(series)))) ** 2
    frequency_hz = np.fft.rfftfreq(len(series), cadence_s)
    peak_hz = frequency_hz[power.argmax()]
    return peak_hz, power[abs(frequency_hz / peak_hz - 1) < 0.05].sum() / power.sum()


@pytest.mark.parametrize("y0", [-1, -0.99, -0.5, -0.001, 0, 0.001, 0.5, 1])
def test_a_circular_orbit_radiates_at_twice_its_frequency(short_engines, y0):
    source = PLAIN.changed({"mass_msun": 1e6, "spin": 1e-3, "e0": 0, "p0": 20, "y0": y0})
    kepler_hz = 20**-1.5 / (2 * np.pi * 1e6 * SUN_MASS_S)
    for engine in short_engines:
        peak_hz, share = strongest_hz(engine(source).series()[0], 15)
        assert peak_hz == pytest.approx(2 * kepler_hz, rel=0.005)
        assert share > 0.9999


def test_few_still_has_the_convention_that_is_mended():
    """If this fails, FEW has changed how it treats retrograde orbits, and `MendedPN5` would now break them."""
    source = PLAIN.changed({"mass_msun": 1e6, "spin": 1e-3, "e0": 1e-3, "p0": 20, "y0": -0.99})
    peak_hz, _ = strongest_hz(StockWaveform(CPU)(source, 15, 20_000).real, 15)
    assert peak_hz == pytest.approx(6 * 20**-1.5 / (2 * np.pi * 1e6 * SUN_MASS_S), rel=0.005)


@pytest.mark.parametrize("y0", [-0.9, -0.01, 0, 0.01, 0.9])
def test_the_plane_precesses_at_the_lense_thirring_rate(y0):
    source = PLAIN.changed({"p0": 400, "e0": 0.1, "y0": y0})
    rate = aak.aak_inspiral(source, 1e6).state(np.zeros(1)).rates[2, 0]
    assert rate * source.mass_msun * SUN_MASS_S == pytest.approx(2 * 0.7 * 0.99**1.5 / 400**3, rel=0.03)


def test_snr_is_the_papers_inner_product():
    year = Simulation()
    signal = make_engine(year)(PLAIN)
    spectrum = np.fft.rfft(signal.series().astype(float))[:, 1:] * signal.unit * 15
    frequency_hz = np.arange(1, spectrum.shape[1] + 1) / year.sampling.duration_s
    direct = np.sqrt(4 * np.sum(abs(spectrum) ** 2 / noise_psd(frequency_hz, year.instrument)) * frequency_hz[0])
    whitened = signal.whitened(year.instrument)
    assert whitened.snr == pytest.approx(direct, rel=2e-3)
    assert np.linalg.norm(whitened.series(70).astype(float)) == pytest.approx(70, rel=1e-3)


@given(st.integers(0, 10**6))
def test_a_signal_is_finite_and_does_not_depend_on_the_one_before(short_engines, seed):
    rng, fast = np.random.default_rng(seed), short_engines[0]
    source = draw_source(Prior(), rng)
    first = fast(source).values
    fast(draw_source(Prior(), rng))
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, fast(source).values)


@pytest.mark.parametrize("y0", [0.02, 0.03, 0.04])
def test_an_orbit_may_turn_polar_as_it_plunges(y0):
    source = PLAIN.changed({"mass_msun": 1.2e5, "spin": 0.98, "p0": 19, "y0": y0})
    inspiral = aak.aak_inspiral(source, 3.2e7)
    assert inspiral.plunges
    assert abs(inspiral.state(inspiral.knots_s[-1:]).cos_inclination[0]) < 0.03


@pytest.mark.parametrize("e0", [1e-12, 1e-8, 1e-6, 1e-5, 1e-4])
def test_a_nearly_circular_orbit_is_integrated(e0):
    fast = make_engine(Simulation())
    nearly, exactly = (fast(PLAIN.changed({"mass_msun": 2e5, "e0": e})) for e in (e0, 0))
    assert compare(nearly, exactly, PLAIN, SHORT.instrument).mismatch < 1e-4


def test_a_source_without_an_orbit_is_given_up(short_engines, monkeypatch):
    for engine in short_engines:
        with pytest.raises(SourceError, match="last stable orbit"):
            engine(PLAIN.changed({"p0": 3}))
    for module, engine in zip(("kludge_trajectory", "few_orbits"), short_engines, strict=True):
        monkeypatch.setattr(f"decode_ray.physics.{module}.MOST_EVALUATIONS", 20)
        with pytest.raises(SourceError, match="stalls"):
            engine(PLAIN)
