import json

import h5py
import numpy as np
import pytest

import decode_ray
from decode_ray.config.physics import Instrument
from decode_ray.errors import UserError
from decode_ray.physics.noise import noise_psd

SOURCE = {
    "mass_msun": 1e6,
    "spin": 0.5,
    "p0": 18,
    "e0": 0.3,
    "y0": -0.5,
    "theta_s": 1,
    "phi_s": 2,
    "theta_k": 2,
    "phi_k": 2,
}


def read(path):
    with h5py.File(path) as file:
        table = file["obs/tdi"][:]
    assert table.dtype.names == ("t", "A", "E")
    np.testing.assert_array_equal(table["t"], 15 * np.arange(2**21))
    return np.array([table["A"], table["E"]])


def weighted_power(channels):
    frequency_hz = np.fft.rfftfreq(2**21, 15)[1:]
    return 4 * 15 / 2**21 * abs(np.fft.rfft(channels)[:, 1:]) ** 2 / noise_psd(frequency_hz, Instrument())


def test_an_observation_is_its_signal_at_its_snr_plus_its_seeds_noise(tmp_path):
    source = tmp_path / "source.json"
    source.write_text(json.dumps(SOURCE), "utf-8-sig")
    natural = decode_ray.simulate(tmp_path / "signal.h5", source, no_noise=True)
    assert np.sqrt(weighted_power(read(tmp_path / "signal.h5")).sum()) == pytest.approx(natural["snr"], rel=3e-3)
    scaled = decode_ray.simulate(tmp_path / "both.h5", source, snr=2 * natural["snr"], plot=True)
    assert scaled["source"]["distance_gpc"] == pytest.approx(0.5)
    assert (tmp_path / "both.png").read_bytes().startswith(b"\x89PNG")
    assert decode_ray.simulate(tmp_path / "noise.h5")["snr"] == 0
    signal, both, noise = (read(tmp_path / f"{name}.h5") for name in ("signal", "both", "noise"))
    np.testing.assert_allclose(both - noise, 2 * signal, atol=1e-6 * abs(signal).max())
    assert weighted_power(noise).mean() == pytest.approx(2, rel=5e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(SOURCE | {"p0": 4}), "last stable orbit"),
        (json.dumps(SOURCE | {"spin": 1.2}), "spin"),
        (json.dumps(SOURCE | {"mass": 1}), "mass: unknown key"),
        ("{'a': 1}", "not JSON"),
    ],
)
def test_a_bad_source_is_named_and_nothing_is_written(tmp_path, text, message):
    (tmp_path / "source.json").write_text(text)
    with pytest.raises(UserError, match=message):
        decode_ray.simulate(tmp_path / "out.h5", tmp_path / "source.json")
    assert not (tmp_path / "out.h5").exists()


def test_someone_elses_file_is_not_overwritten(tmp_path):
    with h5py.File(tmp_path / "real.h5", "w") as file:
        file["obs/tdi"] = [1]
    with pytest.raises(UserError, match="was not written by simulate"):
        decode_ray.simulate(tmp_path / "real.h5")
