"""h₊ and h× refer to the ecliptic, and start at FEW's phases, in every family."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from decode_ray.compute.device import CPU
from decode_ray.config.physics import YEAR_S, Simulation, Source
from decode_ray.physics.agreement import compare
from decode_ray.physics.engines import make_engine
from decode_ray.physics.few_import import few
from decode_ray.physics.strain.sampling import sample_strain
from decode_ray.physics.strain.timing import Grid
from decode_ray.physics.waveforms import make_waveform

SHORT = Simulation().changed({"sampling.duration_years": 0.01})
MANUAL = Source(mass_msun=1e6, spin=0.7, p0=16, e0=0.4, y0=0.5, theta_s=1, phi_s=2, theta_k=2, phi_k=1)
PHASES = {"phi_phi0": 2.0, "phi_theta0": -0.7, "phi_r0": 9.0}
SAMPLES = 4000


def strain(source, family="aak"):
    waveform = make_waveform(source, SHORT.changed({"waveform.family": family}))
    (plus, cross), unit = sample_strain(waveform, source, Grid(0, 15, SAMPLES), CPU)
    return (plus + 1j * cross).astype(complex) * unit


def fews_strain(source, samples=SAMPLES, cadence_s=15):
    """FEW's entry point, untouched. It hands its inclination to the kludge as Y, whatever its documents say."""
    s = source
    orbit = s.mass_msun, s.compact_mass_msun, s.spin, s.p0, s.e0, s.y0, s.distance_gpc
    angles = s.theta_s, s.phi_s, s.theta_k, s.phi_k, s.phi_phi0, s.phi_theta0, s.phi_r0
    generator = few.waveform.GenerateEMRIWaveform("Pn5AAKWaveform", force_backend="cpu")
    return generator(*orbit, *angles, dt=cadence_s, T=(samples + 1) * cadence_s / YEAR_S)[:samples].conj()


def difference(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize(
    "changes", [{}, PHASES, {"y0": 1} | PHASES, {"theta_s": 2.5, "phi_k": 5}, {"phi_k": 2}], ids=str
)
def test_both_engines_give_the_signal_of_fews_entry_point(changes, tmp_path):
    source = MANUAL.changed(changes)
    assert difference(strain(source), fews_strain(source)) < 1e-3
    theirs = fews_strain(source, 70_000, 5)
    np.save(tmp_path / "few.npy", [5 * np.arange(len(theirs)), theirs.real, theirs.imag])
    from_file = SHORT.changed({"waveform": {"family": "custom", "custom": str(tmp_path / "few.npy")}})
    expected = make_engine(from_file)(source)
    for engine in ("fast", "reference"):
        signal = make_engine(SHORT.changed({"engine": engine}))(source)
        assert compare(signal, expected, source, SHORT.instrument).within_bounds


@pytest.mark.parametrize("family", ["ak", "krz"])
@pytest.mark.parametrize("y0", [0.6, 1])
def test_the_other_families_start_as_few_does_in_the_weak_field(family, y0):
    wide = MANUAL.changed({"mass_msun": 1e4, "compact_mass_msun": 0.1, "p0": 1000, "y0": y0}, PHASES)
    assert difference(strain(wide, family)[:600], fews_strain(wide)[:600]) < 0.05


def direction(theta, phi):
    return np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])


def turned(source, angle):
    """The whole system, turned right-handedly about the direction in which its wave travels."""
    rotation = Rotation.from_rotvec(-angle * direction(source.theta_s, source.phi_s))
    spin = direction(source.theta_k, source.phi_k)
    new_spin = rotation.apply(spin)
    changes = {"theta_k": np.arccos(new_spin[2]), "phi_k": np.arctan2(new_spin[1], new_spin[0])}
    if source.y0 < 1:  # the nodes are measured from the ecliptic, which does not turn with the system
        node, origin = rotation.apply(np.cross(spin, [0, 0, 1])), np.cross(new_spin, [0, 0, 1])
        changes["phi_phi0"] = source.phi_phi0 + np.arctan2(np.cross(origin, node) @ new_spin, origin @ node)
    return source.changed(changes)


@pytest.mark.parametrize("family", ["aak", "ak", "krz"])
@given(angle=st.floats(0.1, 6), y0=st.sampled_from([-0.8, 0.3, 1]), theta_s=st.floats(0.1, 3))
def test_turning_the_system_about_the_line_of_sight_turns_the_wave_twice_as_far(family, angle, y0, theta_s):
    source = MANUAL.changed({"y0": y0, "theta_s": theta_s}, PHASES)
    assert difference(strain(turned(source, angle), family), np.exp(2j * angle) * strain(source, family)) < 1e-3


def test_a_custom_strain_on_the_spins_axes_turns_with_the_spin(tmp_path):
    times_s = 15.0 * np.arange(SAMPLES)
    np.save(tmp_path / "h.npy", [times_s, np.cos(times_s / 100), 0.3 * np.sin(times_s / 100)])
    custom = {"family": "custom", "custom": str(tmp_path / "h.npy"), "custom_axes": "spin"}
    simulation = SHORT.changed({"waveform": custom})
    before, after = (make_waveform(source, simulation).values for source in (MANUAL, turned(MANUAL, 0.4)))
    assert difference(after, np.exp(0.8j) * before) < 1e-9
