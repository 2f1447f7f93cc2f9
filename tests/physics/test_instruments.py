"""TianQin, the foreground, and noise from a user's file."""

import numpy as np
import pytest

from decode_ray.config.physics import DAY_S, Instrument
from decode_ray.errors import UserError
from decode_ray.physics.constants import C_M_S
from decode_ray.physics.noise import confusion_psd, mean_response, noise_psd
from decode_ray.physics.orbits import load_orbits

F = np.geomspace(2e-5, 0.1, 3000)
COARSE = np.geomspace(1e-4, 0.05, 60)


def test_tianqin_turns_in_3_64_days_about_a_fixed_normal():
    orbits = load_orbits(Instrument(name="tianqin"), 3e7)
    first, second = (orbits.positions_m[:, craft] - orbits.positions_m[:, 0] for craft in (1, 2))
    normals = np.cross(first, second) / np.linalg.norm(np.cross(first, second), axis=1, keepdims=True)
    assert orbits.period_s / DAY_S == pytest.approx(3.64, abs=0.003)
    np.testing.assert_allclose(np.degrees(np.arctan2(normals[:, 1], normals[:, 0])), 120.5, atol=1e-6)
    np.testing.assert_allclose(np.degrees(np.arcsin(normals[:, 2])), -4.7, atol=1e-6)
    np.testing.assert_allclose(orbits.travel_times_s * C_M_S, np.sqrt(3) * 1e8, rtol=1.2e-4)
    with pytest.raises(UserError, match="TianQin's is equal-arm"):
        load_orbits(Instrument(name="tianqin", orbit="keplerian"), 3e7)


def test_tianqins_sensitivity_is_that_of_two_michelsons_of_60_degrees():
    """At low frequency that is 10/3 [S_x + 4 S_a (1 + 0.1 mHz / f) / (2πf)⁴] / L²."""
    f, tianqin = np.geomspace(1e-4, 2e-2, 20), Instrument(name="tianqin")
    expected = 10 / 3 * (1e-24 + 4e-30 * (1 + 1e-4 / f) / (2 * np.pi * f) ** 4) / 3e16
    np.testing.assert_allclose(noise_psd(f, tianqin) / mean_response(f, tianqin), expected, rtol=0.01)


def test_the_foreground_falls_as_more_binaries_are_resolved():
    levels = [
        confusion_psd(np.array([2e-3]), Instrument(confusion_years=years))[0] for years in (0.1, 0.5, 1, 1.5, 2, 4, 8)
    ]
    assert levels[0] == levels[1] > levels[3] > levels[4] > levels[5] == levels[6]
    assert levels[2] > levels[3]


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        ("tdi", {}),
        ("tdi", {"delimiter": ";", "header": "Frequency [Hz];PSD", "comments": ""}),
        ("strain", {"header": "f Sn"}),
    ],
)
def test_a_table_of_noise_takes_the_place_of_the_design(tmp_path, kind, how):
    truth = Instrument(oms_noise_m=8e-12, acceleration_noise_m_s2=6e-15)
    table = noise_psd(COARSE, truth) / (mean_response(COARSE, truth) if kind == "strain" else 1)
    np.savetxt(tmp_path / "psd.txt", np.column_stack([COARSE, table])[::-1], **how)
    ours = noise_psd(F, Instrument(noise_file=str(tmp_path / "psd.txt"), noise_kind=kind))
    np.testing.assert_allclose(ours[F < 0.05], noise_psd(F, truth)[F < 0.05], rtol=0.03)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.sqrt(noise_psd(COARSE, Instrument())), "not its square root"),
        (noise_psd(COARSE, Instrument()) / mean_response(COARSE, Instrument()), "check instrument.noise_kind"),
        (noise_psd(COARSE, Instrument()) * (np.arange(60) != 4), "row 5: its PSD is 0"),
    ],
)
def test_a_table_that_is_something_else_is_refused(tmp_path, table, message):
    np.savetxt(tmp_path / "psd.txt", np.column_stack([COARSE, table]))
    with pytest.raises(UserError, match=message):
        noise_psd(F, Instrument(noise_file=str(tmp_path / "psd.txt")))
