"""`simulate` with a catalogue, with other sources, and onto a user's observation."""

import json
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest

import decode_ray
from decode_ray.compute.device import CPU
from decode_ray.config.physics import Instrument
from decode_ray.errors import UserError
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.noise import noise_psd
from decode_ray.physics.strain.modes import sum_modes
from decode_ray.physics.strain.timing import Grid
from decode_ray.simulation.chirps import chirp, time_to_merger_s
from decode_ray.simulation.own_noise import LASER_HZ

SOURCE = {
    "mass_msun": 1e6,
    "spin": 0.5,
    "p0": 12,
    "e0": 0.3,
    "y0": 0.5,
    "theta_s": 1,
    "phi_s": 2,
    "theta_k": 2,
    "phi_k": 2,
}
SHORT = decode_ray.load_settings(None, {"sampling.duration_years": 0.01, "waveform.family": "kerr"})


def read(path):
    with h5py.File(path) as file:
        table, truth = file["obs/tdi"][:], json.loads(file.attrs["decode_ray"])
    return table["t"], np.array([table["A"], table["E"]]), truth


def test_a_catalogue_is_added_up_with_its_own_columns_and_its_failures_in_place(tmp_path):
    rows = [
        SOURCE | {"snr": 30, "host": "M32"},
        SOURCE | {"p0": 3, "snr": 9},
        SOURCE | {"p0": 14, "snr": 40, "host": "=1"},
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "rows.csv", index=False)
    result = decode_ray.simulate(tmp_path / "out.h5", tmp_path / "rows.csv", no_noise=True, settings=SHORT)
    _, channels, truth = read(tmp_path / "out.h5")
    first, second, third = result["sources"]
    assert (first["snr"], first["host"], third["host"], result["failures"]) == (30, "M32", "=1", 1)
    assert "last stable orbit" in second["error"]
    assert (truth["sources"], result["snr"]) == (result["sources"], pytest.approx(50, rel=0.02))
    apart = [decode_ray.observe(SOURCE | {"p0": p0}, snr, True, SHORT).signal for p0, snr in ((12, 30), (14, 40))]
    np.testing.assert_allclose(channels, sum(apart), atol=1e-6 * abs(channels).max())


def test_many_sources_take_no_more_memory_than_a_few():
    def peak(count):
        tracemalloc.start()
        decode_ray.observe([SOURCE] * count, settings=SHORT)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)  # which loads the tables
    assert peak(40) < 1.1 * peak(4)


@pytest.mark.parametrize(("tdi", "unit", "level"), [("1.5", 1, 1), ("2.0", LASER_HZ, 2), ("2.0", 1e20, 1)])
def test_a_source_is_added_on_a_records_own_clock_and_in_its_own_unit(tmp_path, tdi, unit, level):
    made = SHORT.changed(
        {"sampling": {"duration_years": 0.05, "cadence_s": 10}, "instrument.tdi": tdi, "disturbances.gaps": 0.1}
    )
    noise = decode_ray.observe(settings=made).record.channels[:, :150_001] * unit * level
    times_s = 9.8e7 + 10.0 * np.arange(150_001)
    np.savez(tmp_path / "own.npz", t=times_s, A=noise[0], E=noise[1])
    kerr = decode_ray.load_settings(None, {"waveform.family": "kerr"})
    result = decode_ray.simulate(
        tmp_path / "out.h5", SOURCE, 50, plot=tdi == "1.5", settings=kerr, onto=tmp_path / "own.npz"
    )
    times, channels, _ = read(tmp_path / "out.h5")
    np.testing.assert_array_equal(times, times_s)
    np.testing.assert_array_equal(np.isnan(channels), np.isnan(noise))
    assert (result["tdi"], result["unit"]) == (tdi, pytest.approx(unit, rel=0.03))
    signal = decode_ray.observe(result["source"], no_noise=True, settings=made).signal[:, :150_001] * result["unit"]
    kept = ~np.isnan(noise)
    np.testing.assert_allclose((channels - noise)[kept], signal[kept], atol=0.03 * abs(signal).max())
    white = np.fft.irfft(
        np.fft.rfft(signal * np.hanning(150_001) ** 0.02)[:, 1:]
        / np.sqrt(noise_psd(np.arange(1, 75_001) / 1.5e6, made.instrument))
    )
    assert np.sqrt(20 * np.sum(white[:, : kept.shape[1] - 3] ** 2 * kept[:, 3:])) / unit / level == pytest.approx(
        50, rel=0.05
    )


def test_a_record_that_is_no_tdi_or_is_the_output_is_refused(tmp_path):
    white = np.random.default_rng(0).normal(size=(2, 40_000))
    np.savez(tmp_path / "own.npz", t=15.0 * np.arange(40_000), A=white[0].cumsum(), E=white[1].cumsum())
    with pytest.raises(UserError, match="give --unit"):
        decode_ray.simulate(tmp_path / "out.h5", SOURCE, onto=tmp_path / "own.npz")
    decode_ray.simulate(tmp_path / "out.h5", settings=SHORT)
    with pytest.raises(UserError, match="the same file"):
        decode_ray.simulate(tmp_path / "out.h5", SOURCE, onto=tmp_path / "out.h5")


def test_a_chirp_rises_as_the_quadrupole_formula_has_it():
    mass_s = 30 * SUN_MASS_S
    assert time_to_merger_s(1.21 * SUN_MASS_S, 10) == pytest.approx(17 * 60, rel=0.02)  # two neutron stars
    waveform = chirp(1e4 * mass_s, 3e5, 4e-3, 1e6, tilt=1, phase=0)
    plus, cross = sum_modes(waveform, grid := Grid(0, 10, 29_000), None, CPU)
    frequency_hz = np.gradient(np.unwrap(np.angle(plus + 1j * cross.astype(float)))) / (20 * np.pi)
    left_s = [time_to_merger_s(1e4 * mass_s, f) for f in frequency_hz[::1000]]
    np.testing.assert_allclose(left_s, 3e5 - grid.times_s(np.arange(29_000))[::1000], rtol=5e-3)


@pytest.mark.parametrize(("kind", "least"), [("massive_binaries", 10), ("stellar_binaries", 5)])
def test_other_binaries_are_added_at_their_snr(kind, least):
    quiet, loud = (
        decode_ray.observe(settings=SHORT.changed({f"disturbances.{kind}": n})).record.channels for n in (0, 1)
    )
    spectrum = np.fft.rfft((loud - quiet) * np.hanning(quiet.shape[1]) ** 0.05)[:, 1:]
    psd = noise_psd(np.fft.rfftfreq(quiet.shape[1], 15)[1:], Instrument())
    assert 0.9 * least < np.sqrt(4 * 15 / quiet.shape[1] * np.sum(abs(spectrum) ** 2 / psd)) < 110 * least


def test_one_source_has_its_own_snr_only_if_it_has_no_distance():
    natural = decode_ray.observe(SOURCE, settings=SHORT).snr
    assert decode_ray.observe(SOURCE | {"SNR": 33}, settings=SHORT).snr == 33
    assert decode_ray.observe(SOURCE | {"snr": 33, "dist": 2}, settings=SHORT).snr == pytest.approx(natural / 2)
