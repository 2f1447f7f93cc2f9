"""Files that keep the time apart from the channels, or the record in several parts."""

import h5py
import numpy as np
import pytest

from decode_ray.errors import UserError
from decode_ray.storage.observations import read_observation
from tests.storage.observation_files import to_ae, write_hdf5

ROWS = 70_000
TIMES = 1e6 + 15.0 * np.arange(ROWS)
NOISE, EMRI, BINARY = np.random.default_rng(0).standard_normal((3, 3, ROWS))


def group(name, values, columns="XYZ"):
    return {f"{name}/{column}": row for column, row in zip(columns, values, strict=True)}


def test_taijis_second_challenge(tmp_path):
    record = read_observation(write_hdf5(tmp_path / "a", {"time": TIMES} | group("XYZ", NOISE, ["X2", "Y2", "Z2"])))
    assert record.start_s == 1e6
    np.testing.assert_allclose(record.channels, to_ae(NOISE), atol=1e-12)


def test_yorshs_streams_are_listed_and_those_named_are_added(tmp_path):
    streams = group("inst_noise", NOISE) | group("emri1", EMRI) | {"sobhb1": np.rec.fromarrays(BINARY, names="X,Y,Z")}
    file = write_hdf5(tmp_path / "yorsh", {"t": TIMES} | streams)
    for names, expected in ((["emri1", "inst_noise"], EMRI + NOISE), (["sobhb1"], BINARY)):
        np.testing.assert_allclose(read_observation(file, streams=names).channels, to_ae(expected), atol=1e-12)
    for names in ([], ["emri2"]):
        with pytest.raises(UserError, match="emri1, inst_noise, sobhb1") as refusal:
            read_observation(file, streams=names)
        assert "--streams" in str(refusal.value)
    with pytest.raises(UserError, match="named twice"):
        read_observation(file, streams=["emri1", "emri1"])


@pytest.mark.parametrize(("window", "lost"), [({}, 0), ({"window": "tukey", "alpha": 0.02}, 50)])
def test_weekly_segments_follow_on_in_time(tmp_path, window, lost):
    parts, expected = {}, to_ae(NOISE)
    for number in range(14):
        rows = np.s_[5000 * number : 5000 * (number + 1)]
        if number != 4:
            parts |= group(f"processed/segment{number}", [TIMES[rows], *NOISE[:, rows]], "tXYZ")
        segment = expected[:, rows]
        segment[:, :lost] = segment[:, 5000 - lost * (number != 4) - 5000 * (number == 4) :] = np.nan
    with h5py.File(write_hdf5(tmp_path / "weeks", parts), "a") as file:
        file.create_group("pipeline_params/window").attrs.update(window)
    np.testing.assert_allclose(read_observation(tmp_path / "weeks").channels, expected, atol=1e-12)
