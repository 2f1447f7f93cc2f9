import numpy as np
import pytest
from scipy.integrate import solve_ivp

from decode_ray.config.physics import YEAR_S, Source
from decode_ray.errors import SourceError
from decode_ray.physics.constants import GPC_S, SUN_MASS_S
from decode_ray.physics.few_import import few
from decode_ray.physics.few_orbits import MendedPN5
from decode_ray.physics.frames import to_ecliptic
from decode_ray.physics.strain import forms
from decode_ray.physics.waveforms.aak import aak_inspiral
from decode_ray.physics.waveforms.krz import krz_strain
from decode_ray.physics.waveforms.krz.motion import COS_TILT, SIN_TILT, angle_rates, orbit_table
from decode_ray.physics.waveforms.krz.orbit import Spacetime, evolve


def source(**changes):
    values = {"mass_msun": 1e6, "spin": 0.9, "p0": 15, "e0": 0.5, "y0": 0.4}
    return Source(**values | {"theta_s": 1.0, "phi_s": 2.0, "theta_k": 0.6, "phi_k": 4.5} | changes)


def orbit_row(spacetime, p, e, y):
    return orbit_table(spacetime, np.array([[p], [e], [y]], float))[0]


def frequencies(spacetime, p, e, y):
    """The time averages of the rates of ψ, χ and α, over the torus that the orbit fills."""
    orbit = orbit_row(spacetime, p, e, y)
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    rates = np.array([[angle_rates(spacetime.spin, spacetime.metric, orbit, a, b) for b in angles] for a in angles])
    # The time spent in a cell is (dt/dλ) / (ψ'(ψ) χ'(χ)), and χ' is known up to a constant from the ratio of rates.
    polar = rates[0, :, 1] / rates[0, :, 0]
    return np.average(rates, axis=(0, 1), weights=1 / (rates[..., 0] * polar))


def mismatch(a, b):
    return 1 - np.vdot(a, b).real / (np.linalg.norm(a) * np.linalg.norm(b))


@pytest.mark.parametrize(
    ("spin", "p", "e", "y"),
    [(0.9, 15, 0.5, 0.4), (0.99, 6, 0.3, 0.9), (0.7, 20, 0.8, -0.6), (0.5, 12, 1e-3, 0.02), (0.9, 13, 0.4, -0.999)],
)
def test_undeformed_frequencies_are_kerrs(spin, p, e, y):
    x = few.utils.mappings.pn.Y_to_xI(spin, p, e, y)
    azimuthal, polar, radial = few.utils.geodesic.get_fundamental_frequencies(spin, float(p), e, x)
    psi, chi, alpha = frequencies(Spacetime(spin, 0, 0), p, e, y)
    np.testing.assert_allclose([psi, chi, alpha + np.sign(y) * chi], [radial, polar, azimuthal], rtol=1e-9)


def hamiltonian(a, delta1, delta2, r, theta, p_r, p_theta, energy, axial):
    """Half of g^μν p_μ p_ν, from the whole line element, with Kerr's functions of θ."""
    r0, cos2, sin2 = 1 + np.sqrt(1 - a * a), np.cos(theta) ** 2, np.sin(theta) ** 2
    sigma = 1 + a * a * cos2 / r**2
    epsilon, k00 = (2 - r0) / r0, a * a / r0**2
    n2 = (1 - r0 / r) * (1 - epsilon * r0 / r + (k00 - epsilon) * r0**2 / r**2 + delta1 * r0**3 / r**3)
    w = (2 * a / r**2 + delta2 * r0**3 / r**3) / sigma
    k2 = 1 + a * w / r + (a * a / r**2 + (a**4 / r**4 - 2 * a * a / r**3) * cos2) / sigma
    tt, tp, pp = -(n2 - w * w * sin2) / k2, -w * r * sin2, k2 * r * r * sin2
    killing = (pp * energy**2 + 2 * tp * energy * axial + tt * axial**2) / (tt * pp - tp * tp)
    return (killing + n2 * p_r**2 / sigma + p_theta**2 / (sigma * r * r)) / 2


def whole_metric_path(spin, deltas, p, e, y, times):
    """Hamilton's equations from pericentre at the node, with the same E and L."""
    (energy,), (momentum,), _ = Spacetime(spin, *deltas).geodesics(*np.array([[p], [e * e], [y]], float))
    r = p / (1 + e)
    p_theta = -r * np.sqrt(max(0, -1 - 2 * hamiltonian(spin, *deltas, r, np.pi / 2, 0, 0, energy, y * momentum)))

    def slope(_, state):
        point = np.array([*state[:4], energy, y * momentum])
        by = hamiltonian(spin, *deltas, *(point + 1e-30j * np.eye(6)).T).imag * 1e30
        return np.array([by[2], by[3], -by[0], -by[1], by[5]]) / -by[4]

    start = [r, np.pi / 2, 0, p_theta, 0]
    r, theta, _, _, phi = solve_ivp(slope, (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-12).y
    return r * np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])


def separated_path(spin, deltas, p, e, y, times):
    spacetime = Spacetime(spin, *deltas)
    orbit = orbit_row(spacetime, p, e, y)

    def slope(_, angles):
        return angle_rates(spin, spacetime.metric, orbit, *angles[:2])

    psi, chi, alpha = solve_ivp(slope, (0, times[-1]), [0, 0, 0], "DOP853", times, rtol=1e-11, atol=1e-12).y
    flat = (np.cos(chi) + 1j * orbit[COS_TILT] * np.sin(chi)) * np.exp(1j * alpha)
    return p / (1 + e * np.cos(psi)) * np.array([flat.real, flat.imag, orbit[SIN_TILT] * np.sin(chi)])


@pytest.mark.parametrize(
    ("spin", "deltas", "y", "share"),
    [
        (0.0, (0.2, 0.3), 0.5, 1e-5),
        (0.9, (0.2, -0.3), -1.0, 1e-5),
        (0.9, (0.2, 0.0), 0.4, 0.02),
        (0.9, (0.0, 0.2), -0.6, 0.02),
    ],
)
def test_geodesics_follow_the_whole_metric(spin, deltas, y, share):
    orbit = (15, 0.5, y, np.linspace(0, 5000, 200))
    whole = whole_metric_path(spin, deltas, *orbit)
    effect = np.abs(separated_path(spin, (0, 0), *orbit) - whole).max()
    assert np.abs(separated_path(spin, deltas, *orbit) - whole).max() < share * effect


@pytest.mark.parametrize(("e", "y"), [(0.0, 1.0), (0.3, 0.0), (0.8, -0.7)])
def test_weak_field_decay_is_peters(e, y):
    p = 1e4
    p_rate, e_rate, y_rate = Spacetime(0.9, 0.2, 0.2).decay(p, e, y)
    assert p_rate == pytest.approx(-64 / 5 / p**3 * (1 - e * e) ** 1.5 * (1 + 7 / 8 * e * e), rel=2e-3, abs=0)
    assert e_rate == pytest.approx(-304 / 15 * e / p**4 * (1 - e * e) ** 1.5 * (1 + 121 / 304 * e * e), rel=2e-3, abs=0)
    assert abs(y_rate) < 1e-5 * abs(p_rate / p)


@pytest.mark.parametrize(("e0", "y0"), [(0.05, 0.9), (0.4, -0.7), (0.7, 0.3)])
def test_the_decay_is_close_to_aaks(e0, y0):
    light = source(mass_msun=1e5, e0=e0, y0=y0)
    aak = aak_inspiral(light, YEAR_S)
    track = evolve(Spacetime(0.9, 0, 0), (15, e0, y0), 1e-4, 1e9)
    assert track.times[-1] * 1e5 * SUN_MASS_S == pytest.approx(aak.knots_s[-1], rel=0.1)
    halfway = aak.state(aak.knots_s[-1:] / 2)
    e, y = (np.interp(track.times[-1] / 2, track.times, element) for element in track.elements[1:])
    assert e0 - e == pytest.approx(e0 - halfway.eccentricity[0], rel=0.15)
    assert y0 - y == pytest.approx(y0 - halfway.cos_inclination[0], rel=0.3)


@pytest.mark.parametrize(("y0", "theta_k"), [(0.7, 0.6), (-0.5, 2.5), (0.1, 1.5)])
def test_the_weak_field_strain_is_fews(y0, theta_k):
    wide = source(mass_msun=1e4, compact_mass_msun=0.1, p0=1000, e0=0.4, y0=y0, theta_k=theta_k)
    strain = krz_strain(wide, 1e5, 0, 0)
    angles = wide.theta_s, wide.phi_s, wide.theta_k, wide.phi_k
    stock = few.waveform.Pn5AAKWaveform(inspiral_kwargs={"func": MendedPN5}, force_backend="cpu")
    expected = stock(1e4, 0.1, 0.9, 1000.0, 0.4, y0, 1.0, *angles, dt=strain.cadence_s, T=1e5 / YEAR_S).conj()
    expected *= to_ecliptic(wide)
    assert np.linalg.norm(strain.values[: len(expected)] - expected) < 0.02 * np.linalg.norm(expected)


def test_a_still_hole_plunges_at_its_separatrix():
    track = evolve(Spacetime(0, 0, 0), (10, 0.5, 0.3), 1e-4, 1e9)
    p, e, y = track.elements[:, -1]
    assert track.plunges
    assert 0 < p - 6 - 2 * e < 0.1
    assert y == pytest.approx(0.3)


@pytest.mark.parametrize("y0", [1.0, -1.0])
def test_a_circular_orbit_seen_along_its_axis(y0):
    circle = source(spin=0, e0=0, y0=y0, theta_k=1.0, phi_k=2.0, compact_mass_msun=1e-6, distance_gpc=2)
    strain = krz_strain(circle, 1e5, 0, 0)
    amplitude = 4 / 15 * 1e-6 * SUN_MASS_S / (2 * GPC_S)
    frequency_hz = 15**-1.5 / (np.pi * 1e6 * SUN_MASS_S)
    np.testing.assert_allclose(np.abs(strain.values), amplitude, rtol=1e-3)
    turn = np.angle(strain.values[1:] / strain.values[:-1])
    np.testing.assert_allclose(turn, -y0 * 2 * np.pi * frequency_hz * strain.cadence_s, rtol=1e-8)
    assert frequency_hz < strain.top_frequency_hz < 1.2 * frequency_hz


@pytest.mark.parametrize(("e0", "y0"), [(0.02, 0.0), (0.3, -0.5), (0.8, 0.9)])
def test_a_heavy_holes_strain_has_converged_and_is_smooth(monkeypatch, e0, y0):
    heavy = source(mass_msun=1e8, e0=e0, y0=y0)
    strain = krz_strain(heavy, YEAR_S, 0.2, 0)
    monkeypatch.setattr(forms, "_CYCLES_PER_SAMPLE", forms._CYCLES_PER_SAMPLE / 8)
    fine = krz_strain(heavy, YEAR_S, 0.2, 0).values
    assert mismatch(strain.values[: len(fine[::8])], fine[::8]) < 1e-5

    frequency_hz = np.abs(np.fft.fftfreq(len(fine), strain.cadence_s / 8))
    detected = np.abs(np.fft.fft(fine * np.kaiser(len(fine), 30))) ** 2 * frequency_hz**6
    assert detected[frequency_hz > strain.top_frequency_hz].sum() < 1e-4 * detected.sum()
    assert detected[frequency_hz > 0.7 * strain.top_frequency_hz].sum() > 1e-6 * detected.sum()


def test_a_plunge_fades_out():
    strain = krz_strain(source(mass_msun=1e5, compact_mass_msun=100, p0=9, e0=0.2), YEAR_S, 0.2, 0)
    size = np.abs(strain.values)
    assert len(size) * strain.cadence_s < 0.1 * YEAR_S
    assert size[-1] == 0
    assert size[-2] < 1e-2 * size.max()
    assert size[-200:].max() > 0.5 * size.max()


@pytest.mark.parametrize("seed", range(20))
def test_any_source_gives_a_finite_strain(seed):
    rng = np.random.default_rng(seed)
    mass_msun = 10 ** rng.uniform(5, 8)
    drawn = source(
        mass_msun=mass_msun,
        compact_mass_msun=mass_msun / 100,  # a short life, which ends in a plunge
        spin=rng.choice([0, 0.99, rng.uniform(0, 0.99)]),
        p0=rng.uniform(15, 25),
        e0=rng.choice([0, 0.8, rng.uniform(0, 0.8)]),
        y0=rng.choice([-1, 0, 1, rng.uniform(-1, 1)]),
        theta_k=rng.choice([0, np.pi, 1]),
    )
    strain = krz_strain(drawn, YEAR_S, *rng.uniform(-0.3, 0.3, 2))
    scale = drawn.compact_mass_msun * SUN_MASS_S / GPC_S
    assert 0.01 * scale < np.abs(strain.values).max() < 3 * scale
    assert strain.top_frequency_hz * strain.cadence_s <= 0.35 + 1e-12


@pytest.mark.parametrize("changes", [{"p0": 1.1}, {"p0": 3.0}, {"p0": 9.0, "y0": -1.0}])
def test_an_unstable_start_is_refused(changes):
    with pytest.raises(SourceError, match="not a stable orbit"):
        krz_strain(source(**changes), YEAR_S, 0.2, 0)


def test_a_strain_too_long_to_hold_is_refused():
    with pytest.raises(SourceError, match="samples"):
        krz_strain(source(mass_msun=1e3, compact_mass_msun=1e-6), YEAR_S, 0, 0)
