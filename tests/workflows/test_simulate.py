import json

import h5py
import numpy as np
import pytest

import decode_ray
from decode_ray.cli import main
from decode_ray.config.physics import Instrument, Source
from decode_ray.errors import UserError
from decode_ray.physics.noise import noise_psd
from decode_ray.physics.sources import parse_source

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
SHORT = decode_ray.load_settings(None, {"sampling.duration_years": 0.01})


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
        (json.dumps(SOURCE | {"mass_msun": 1e7, "spin": 0.998, "p0": 2.12, "e0": 0.425, "y0": 1}), "spirals outward"),
        (json.dumps(SOURCE | {"m1": 1e6}), "both give mass_msun"),
        (json.dumps(SOURCE | {"x0": 0.5}), "both give y0"),
        (json.dumps(SOURCE)[:-1] + ', "spin": 0.1}', "spin is given twice"),
        (json.dumps([SOURCE | {"p0": 4}] * 2), "none of the 2 sources can be simulated"),
        (json.dumps([SOURCE, SOURCE | {"p0": "far"}]), "row 2, column p0"),
    ],
)
def test_a_bad_source_is_named_and_nothing_is_written(tmp_path, text, message):
    (tmp_path / "source.json").write_text(text)
    with pytest.raises(UserError, match=message):
        decode_ray.simulate(tmp_path / "out.h5", tmp_path / "source.json")
    assert not (tmp_path / "out.h5").exists()


def test_someone_elses_file_is_not_overwritten(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with h5py.File(tmp_path / "real.h5", "w") as file:
        file["obs/tdi"] = [1]
    (tmp_path / "new.png").write_bytes(b"my picture")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for out, plot in ((tmp_path / "real.h5", None), ("~/real.h5", None), ("~/new.h5", True), ("~/b.h5", "~/new.png")):
        with pytest.raises(UserError, match="was not written by"):
            decode_ray.simulate(out, plot=plot, settings=SHORT)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_its_own_files_are_replaced(tmp_path, kind):
    for snr in (10, 20):
        decode_ray.simulate(tmp_path / "out.h5", SOURCE, snr, plot=tmp_path / f"out.{kind}", settings=SHORT)
    with h5py.File(tmp_path / "out.h5") as file:
        assert json.loads(file.attrs["decode_ray"])["snr"] == 20


def test_several_sources_add_up(tmp_path, capfd):
    plunging = SOURCE | {"mass_msun": 1e5, "p0": 14}
    (tmp_path / "one.json").write_text(json.dumps(SOURCE))
    (tmp_path / "two.json").write_text(json.dumps([plunging, SOURCE]))
    sources = ["--source", tmp_path / "one.json", "--source", tmp_path / "two.json"]
    assert main(list(map(str, ["simulate", "--out", tmp_path / "all.h5", *sources, "--no-noise", "--json"]))) == 0
    result = json.loads(capfd.readouterr().out)
    slow, fast = (decode_ray.simulate(tmp_path / f"{k}.h5", s, no_noise=True) for k, s in enumerate([SOURCE, plunging]))
    expected = 2 * read(tmp_path / "0.h5") + read(tmp_path / "1.h5")
    np.testing.assert_allclose(read(tmp_path / "all.h5"), expected, atol=1e-9 * abs(expected).max())
    assert [source["snr"] for source in result["sources"]] == [slow["snr"], fast["snr"], slow["snr"]]
    assert result["snr"] == pytest.approx(np.hypot(2 * slow["snr"], fast["snr"]), rel=1e-3)
    assert result["sources"][0]["plunge_years"] is None
    last_s = 15 * np.flatnonzero(read(tmp_path / "1.h5")[0])[-1]
    assert result["sources"][1]["plunge_years"] * 31558149.76 == pytest.approx(last_s, abs=1500)
    assert parse_source(result["sources"][1]) == Source(**plunging)


def test_a_source_may_be_typed_as_few_takes_it():
    few = {"m1": 1e6, "m2": 20, "a": 0.5, "p0": 18, "e0": 0.3, "Y0": -0.5, "dist": 2, "qS": 1, "phiS": 2, "qK": 2}
    few |= {"phiK": 2, "Phi_phi0": 1, "Phi_theta0": 2, "Phi_r0": 3}
    ours = SOURCE | {"compact_mass_msun": 20, "distance_gpc": 2, "phi_phi0": 1, "phi_theta0": 2, "phi_r0": 3}
    assert parse_source(few) == parse_source(few | {"a": -0.5, "Y0": 0.5}) == Source(**ours)


@pytest.mark.parametrize("x0", [-1, -0.6, 0, 0.3, 1])
def test_x0_is_the_cosine_of_the_greatest_latitude(x0):
    """Y = L / √(L² + Q), and Q = z² [a² (1 − E²) + L² / (1 − z²)] at the turning point z² = 1 − x²."""
    from decode_ray.physics.waveforms.krz.orbit import Spacetime

    values = {key: value for key, value in SOURCE.items() if key != "y0"} | {"spin": 0.95, "p0": 11, "xI0": x0}
    y = parse_source(values).y0
    (energy,), (total,), _ = Spacetime(0.95, 0, 0).geodesics(np.array([11.0]), np.array([0.09]), np.array([y]))
    carter, axial = (1 - y**2) * total**2, y * total
    assert x0**2 * carter == pytest.approx((1 - x0**2) * (x0**2 * 0.95**2 * (1 - energy**2) + axial**2), abs=1e-7)
    assert np.sign(y) == np.sign(x0)
