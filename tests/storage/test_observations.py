"""Every layout gives the same record, and every unusable file a reason."""

import subprocess
import sys
from contextlib import suppress

import h5py
import numpy as np
import pytest

from decode_ray.errors import UserError
from decode_ray.storage.observations import read_observation, record_from_columns
from decode_ray.tabular.files import MAX_TEXT_BYTES
from decode_ray.tabular.table import CHUNK_ROWS, MAX_ROWS
from tests.storage.observation_files import LASER_HZ, LAYOUTS, to_ae, write_hdf5, write_mojito, write_observation

TIMES = 15.0 * np.arange(300)
XYZ = 1e-21 * np.random.default_rng(0).normal(size=(3, 300))
AE = A, E = to_ae(XYZ)


def assert_same(channels, expected):
    np.testing.assert_allclose(channels, expected, rtol=0, atol=1e-34)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [AE, XYZ], ids=["AE", "XYZ"])
def test_layouts_are_known_by_content(tmp_path, layout, channels):
    channels, expected = channels.copy(), AE.copy()
    channels[1, 100:110] = expected[:, 100:110] = np.nan
    record = read_observation(write_observation(tmp_path / "misnamed.csv", layout, 2e9 + TIMES, channels))
    assert (record.start_s, record.cadence_s, record.channels.dtype) == (2e9, 15.0, np.float64)
    assert_same(record.channels, expected)


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout != "text-headerless"])
def test_files_of_several_chunks_match_columns(tmp_path, layout):
    times = 2.5 * np.arange(CHUNK_ROWS + 5000)
    a, e = channels = 1e-21 * np.random.default_rng(1).normal(size=(2, times.size))
    record = read_observation(write_observation(tmp_path / "long", layout, times, channels))
    assert_same(record.channels, record_from_columns({"T": times, "a": a, "e": e}).channels)


def test_the_wanted_cadence_passes_through_exactly_and_the_input_is_untouched():
    a = np.where(np.arange(300) == 7, np.nan, A)
    e = E.copy()
    record = record_from_columns({"T": XYZ[0], "A": a, "E": e, "t": TIMES})
    np.testing.assert_array_equal(record.channels, [a, np.where(np.isnan(a), np.nan, E)])
    np.testing.assert_array_equal(e, E)


def test_masks_and_flags_are_gaps():
    rows = np.arange(300)
    record = record_from_columns({"t": TIMES, "A": np.ma.array(A, mask=rows == 3), "E": E, "flags": rows == 9})
    np.testing.assert_array_equal(record.channels, np.where(np.isin(rows, [3, 9]), np.nan, AE))


def test_mojito_datasets_left_unwritten_are_ignored(tmp_path):
    x, y, z = XYZ * LASER_HZ
    assert_same(read_observation(write_mojito(tmp_path / "xyz", 0.0, 15.0, x2=x, y2=y, z2=z)).channels, AE)
    with pytest.raises(UserError, match="pytdi"):
        read_observation(write_mojito(tmp_path / "links", 0.0, 15.0, eta_12=x))


def test_links_are_refused_and_their_tdi_is_read(tmp_path):
    from lisagwresponse import GalacticBinary
    from lisaorbits import EqualArmlengthOrbits
    from pytdi import Data, michelson

    orbits, links = str(tmp_path / "orbits.h5"), str(tmp_path / "links.h5")
    EqualArmlengthOrbits().write(orbits, t0=0.0, size=20)
    GalacticBinary(A=1e-21, f=3e-3, orbits=orbits, ra=1.0, dec=0.3).write(links, dt=5.0, size=900, t0=2e5)
    with pytest.raises(UserError, match=r"not TDI.*pytdi"):
        read_observation(links)
    with pytest.raises(UserError, match=r"channel . is missing"):
        read_observation(orbits)

    data = Data.from_gws(links, orbits)
    xyz = np.array([tdi.build(**data.args)(data.measurements) for tdi in (michelson.X2, michelson.Y2, michelson.Z2)])
    xyz = xyz[:, 150:750]
    record = read_observation(write_observation(tmp_path / "tdi", "mojito", 5.0 * np.arange(600), xyz))
    expected = to_ae(xyz)[:, ::3]
    np.testing.assert_allclose(record.channels[:, 30:-30], expected[:, 30:-30], atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"E": None}, "channel E is missing"),
        ({"A": None, "E": None, "X": A, "Z": E}, "channel Y is missing"),
        ({"A": None, "E": None, "eta_12": A}, "pytdi"),
        ({"t": None}, "no time column"),
        ({"A2": E}, "more than one column could be A"),
        ({"E": E[1:]}, "lengths differ"),
        ({"E": AE}, "shape"),
        ({"E": E + 0j}, "complex"),
        ({"E": np.full(300, "x")}, "does not hold numbers"),
        ({"t": TIMES[:0], "A": A[:0], "E": E[:0]}, "empty"),
        ({"t": TIMES[::-1]}, "backward"),
        ({"t": TIMES // 30}, "repeated"),
        ({"t": TIMES + 3 * (TIMES == 600)}, "uneven times: t = 603"),
        ({"t": TIMES + 7 * (TIMES > 600)}, "uneven"),
        ({"t": TIMES + np.random.default_rng(2).uniform(-1, 1, 300)}, "uneven"),
        ({"t": np.where(TIMES > 2000, 1000 + TIMES / 2, TIMES)}, "uneven"),
        ({"t": TIMES * 2}, "too coarse: one sample every 30 s"),
        ({"t": TIMES * 1000}, "in seconds"),
        ({"t": 60000 + TIMES / 86400}, "not in seconds"),
        ({"t": None, "t [min]": TIMES / 60}, "not in seconds"),
        ({"t": TIMES.astype("datetime64[s]")}, "numbers of seconds"),
        ({"t": TIMES + 1.5e9 * (TIMES > 600)}, "too long"),
        ({"A": 0 * A, "E": 0 * E}, "all zeros"),
        ({"E": 0 * E + 1}, "E is constant"),
        ({"A": A * np.nan}, "all gaps"),
        ({"E": np.where(TIMES == 90, np.inf, E)}, "E holds infinite"),
        ({"E": A}, "A and E are identical"),
    ],
)
def test_unusable_columns(change, message):
    columns = {name: values for name, values in ({"t": TIMES, "A": A, "E": E} | change).items() if values is not None}
    with pytest.raises(UserError, match=message):
        record_from_columns(columns)


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({}, "empty"),
        ({"sci_carrier_fluctuations": XYZ.T, "mprs": A}, "pytdi"),
        ({"sci_c/12": A, "time/1": TIMES}, "pytdi"),
        ({"one": XYZ, "two": XYZ}, "several tables"),
        ({"obs/tdi": A}, "shape"),
        ({"TDIdata": np.stack([np.arange(300), TIMES, A, E])}, "counts rows"),
    ],
)
def test_unusable_hdf5(tmp_path, datasets, message):
    with pytest.raises(UserError, match=message):
        read_observation(write_hdf5(tmp_path / "file", datasets))


def test_things_that_are_not_observations(tmp_path):
    (tmp_path / "blank").touch()
    (tmp_path / "image").write_bytes(b"\x89PNG\0\0")
    np.save(tmp_path / "dict.npy", {"t": TIMES})
    np.savez(tmp_path / "objects.npz", t=TIMES.astype(object), A=A, E=E)
    reasons = {"": "folder", "absent": "no such file", "blank": "empty", "image": "unknown format"}
    for name, message in (reasons | {"dict.npy": "pickled", "objects.npz": "pickled"}).items():
        with pytest.raises(UserError, match=message):
            read_observation(tmp_path / name)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_truncated_files(tmp_path, layout):
    path = write_observation(tmp_path / "file", layout, TIMES, AE)
    whole = path.read_bytes()
    for lost in (2, 5, 30):
        path.write_bytes(whole[:-lost])
        with pytest.raises(UserError, match="truncated") as raised:
            read_observation(path)
        assert str(tmp_path) not in str(raised.value)


@pytest.mark.parametrize("layout", ["simulate", "npy", "npz", "npz-compressed", "parquet", "csv", "savetxt"])
def test_damage_raises_nothing_but_user_errors(tmp_path, layout):
    path = write_observation(tmp_path / "file", layout, TIMES[:20], AE[:, :20])
    whole, rng, read = np.fromfile(path, np.uint8), np.random.default_rng(3), 0
    for _ in range(40):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=4)] = rng.integers(256, size=4)
        damaged.tofile(path)
        with suppress(UserError):
            read += read_observation(path).cadence_s == 15
    assert read < 40


def test_size_limits_need_no_reading(tmp_path):
    path = tmp_path / "sparse"
    for rows, message in [(MAX_ROWS + 1, "too long: 640,000,001 samples"), (30_000_000, "too long: 14.26 years")]:
        with h5py.File(path, "w") as file:
            table = file.create_dataset("TDIdata", (4, rows), "f8", chunks=(1, CHUNK_ROWS))
            table[0, :CHUNK_ROWS] = 15.0 * np.arange(CHUNK_ROWS)
        with pytest.raises(UserError, match=message):
            read_observation(path)
    with path.open("wb") as file:
        file.write(b"t,A,E\n" * 1000)
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(UserError, match="too long: 64 GB"):
        read_observation(path)
    path.unlink()


def test_import_leaves_slow_libraries_alone():
    code = "import sys, decode_ray.storage.observations; print({'scipy', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
