"""The relativistic waveform, against pybhpt, the kludge and its own symmetries."""

import hashlib
import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decode_ray.compute.device import CPU
from decode_ray.config.physics import YEAR_S, Simulation
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.constants import GPC_S, SUN_MASS_S
from decode_ray.physics.engines import make_engine
from decode_ray.physics.frames import spin_frame
from decode_ray.physics.kerr import tables
from decode_ray.physics.kerr.building.checking import errors
from decode_ray.physics.kerr.building.teukolsky import solve
from decode_ray.physics.sources import parse_source
from decode_ray.physics.strain.sampling import sample_strain
from decode_ray.physics.strain.timing import Grid
from decode_ray.physics.waveforms import make_waveform
from decode_ray.storage.provenance import PHYSICS_VERSION

KERR = Simulation().changed({"waveform.family": "kerr", "sampling.duration_years": 0.01})
BODIES = {"mass_msun": 1e6, "spin": 0.9, "theta_s": 1, "phi_s": 2, "theta_k": 0.7, "phi_k": 4}
PHASES = {"phi_phi0": 0.3, "phi_theta0": 1.1, "phi_r0": 2}
ORBIT = {"p0": 10, "e0": 0.3, "x0": 0.5}
GRID = Grid(0, 5, 6000)


def source_with(changes):
    return parse_source(BODIES | PHASES | ORBIT | changes)


def strain(source, simulation=KERR, grid=GRID):
    (plus, cross), unit = sample_strain(make_waveform(source, simulation), source, grid, CPU)
    return (plus + 1j * cross.astype(float)) * unit


def difference(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize("orbit", [(0.95, 3.4, 0.15, 0.85), (0.7, 14.0, 0.45, -0.6), (0.99, 4.0, 0.6, 1.0)], ids=str)
@pytest.mark.pybhpt
def test_fluxes_and_amplitudes_are_pybhpts_off_the_nodes(orbit):
    found = errors(tables.load_tables(), solve(orbit, 1e-3, 2), theta=1.1)
    assert found.flux < 2e-4
    assert found.mismatch < 1e-3


@pytest.mark.parametrize("x", [0.8, -0.8])
@pytest.mark.pybhpt
def test_the_strain_is_the_sum_of_pybhpts_own_spheroidal_modes(x):
    from pybhpt.geo import KerrGeodesic
    from pybhpt.swsh import SpinWeightedHarmonic
    from pybhpt.teuk import TeukolskyMode

    """This uses none of the project's projections, rotations or mirror images."""
    a, p, e, sense = 0.9, 11.0, 0.1, round(math.copysign(1, x))
    at_the_apex = {"phi_r0": 0, "phi_theta0": math.pi / 2, "phi_phi0": math.pi * (x < 0)}
    source = source_with({"compact_mass_msun": 1e-3, "p0": p, "e0": e, "x0": x} | at_the_apex)
    direction = spin_frame(source)[2]
    theta, phi = math.acos(direction[2]), math.atan2(direction[1], direction[0])
    path, times = KerrGeodesic(a, p, e, x, 64), GRID.times_s(np.arange(GRID.samples)) / (1e6 * SUN_MASS_S)
    expected = np.zeros(GRID.samples, complex)
    for degree in (2, 3, 4):
        for m, k, n in itertools.product(range(-degree, degree + 1), range(-degree, degree + 1), range(-2, 3)):
            if abs(frequency := path.mode_frequency(m, k - sense * m, n)) > 1e-3:
                mode = TeukolskyMode(-2, degree, m, k - sense * m, n, path, auto_solve=False)
                mode.solve(path, nsamples=64)
                shape = SpinWeightedHarmonic(-2, degree, m, a * frequency, np.array([theta])).solutions[0]
                expected += 2 * mode.amplitude("Up") / frequency**2 * shape * np.exp(1j * (m * phi - frequency * times))
    ours, expected = strain(source), expected.conj() * 1e-3 * SUN_MASS_S / GPC_S
    turn = np.vdot(expected, ours)  # to the ecliptic, which the comparison with the kludge checks
    assert difference(ours, expected * turn / abs(turn)) < 0.04


@pytest.mark.parametrize(("e", "x"), [(0.3, 0.5), (0.3, -0.4), (0, 0.9), (0.5, -1)])
def test_in_the_weak_field_it_is_the_kludge_with_no_fitted_phase_or_sign(e, x):
    source = source_with({"mass_msun": 1e3, "compact_mass_msun": 0.01, "p0": 9000, "e0": e, "x0": x})
    grid = Grid(0, 100, 1000)
    ours, kludge = strain(source, grid=grid), strain(source, KERR.changed({"waveform.family": "aak"}), grid)
    assert np.vdot(kludge, ours) / np.vdot(kludge, kludge) == pytest.approx(1, abs=0.012)
    assert difference(ours, kludge) < 0.03  # the octupole, which the kludge lacks, and the harmonics that are left out


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"x0": 1e-8}, {"x0": -1e-8}),
        ({"x0": 1}, {"x0": 1 - 1e-8}),
        ({"x0": -1}, {"x0": -1 + 1e-8}),
        ({"e0": 0}, {"e0": 1e-4}),
    ],
    ids=str,
)
def test_the_strain_is_continuous(one, other):
    assert difference(strain(source_with(one)), strain(source_with(other))) < 1e-3


def test_without_spin_its_direction_means_nothing():
    """An orbit that is inclined by 0.6 radians is an equatorial one about an axis that is turned that far."""
    still = {"spin": 0, "phi_k": 1}
    inclined = source_with(still | {"theta_k": 1.5, "x0": math.cos(0.6), "phi_phi0": math.pi + 0.4, "phi_theta0": 0.4})
    flat = source_with(still | {"theta_k": 2.1, "x0": 1, "phi_phi0": math.pi + 0.4, "phi_theta0": 0.4})
    assert difference(strain(inclined), strain(flat)) < 0.04


@given(a=st.floats(0, 0.998), e=st.just(0) | st.floats(1e-3, 0.6), x=st.sampled_from([-1, 0, 1]) | st.floats(-1, 1))
def test_a_source_that_is_given_at_its_plunge_plunges_then_and_falls_silent(a, e, x):
    plunge = {"spin": a, "plunge_years": 0.005, "e_plunge": e, "x_plunge": x}
    signal = make_engine(KERR)(parse_source(BODIES | plunge, simulation=KERR))
    channels = abs(signal.channels())
    assert signal.plunge_s == pytest.approx(0.005 * YEAR_S, abs=1)
    assert channels[:, -5000:].max() < 1e-5 * channels.max() < np.inf


def test_a_plunge_whose_past_lies_outside_the_range_fades_in_where_it_enters_it():
    quick = {"mass_msun": 4e5, "compact_mass_msun": 2000, "plunge_years": 0.09, "e_plunge": 0.4, "x_plunge": 0.7}
    month = KERR.changed({"sampling.duration_years": 0.1})
    source = parse_source(BODIES | quick, simulation=month)
    assert source.e0 == pytest.approx(0.8, abs=1e-8)
    signal, first = make_engine(month)(source), round(source.start_years * YEAR_S / 15)
    channels = abs(signal.channels())
    assert signal.plunge_s == pytest.approx(0.09 * YEAR_S, abs=1)
    assert channels[:, : first - 100].max() == 0 < channels[:, first + 100 : first + 2000].max()
    with pytest.raises(SourceError, match=r"within the kerr waveform's range only after 0\.08"):
        make_waveform(source, KERR)
    with pytest.raises(SourceError, match="start_years must be 0"):
        make_waveform(source, Simulation())


@pytest.mark.parametrize(
    ("content", "message"), [(None, "cannot read"), (b"", "is damaged"), (b"PK\3\4", "is damaged")]
)
def test_a_users_tables_that_cannot_serve_are_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "mine.npz").write_bytes(content)
    with pytest.raises(UserError, match=message):
        make_waveform(source_with({}), KERR.changed({"waveform.kerr_tables": str(tmp_path / "mine.npz")}))


def test_other_shipped_tables_are_another_physics_version():
    """Otherwise a dataset could be grown with signals unlike those that it has."""
    content = Path(tables.__file__).with_name(tables.FILE).read_bytes()
    assert (PHYSICS_VERSION, hashlib.sha256(content).hexdigest()[:16]) == (2, "eceb47bd467e45ff")
    assert len(content) < 15e6
