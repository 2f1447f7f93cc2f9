import numpy as np
import pytest

import decode_ray
from decode_ray.errors import UserError

SOURCE = {
    "mass_msun": 1e6,
    "spin": 0.5,
    "p0": 40,
    "e0": 0.2,
    "x0": 0.7,
    "theta_s": 1,
    "phi_s": 2,
    "theta_k": 2,
    "phi_k": 1,
}


@pytest.mark.pybhpt
@pytest.mark.long
def test_tables_are_built_checked_refined_and_used(cluster, tmp_path):
    rough = {"tolerance": 0.1, "most_modes": 2, "checks": 1, "inspirals": 0}
    decode_ray.tabulate(tmp_path, nodes=8, **rough)
    made = {file: file.stat().st_mtime_ns for file in tmp_path.glob("solutions-*/*")}
    result = decode_ray.tabulate(tmp_path, nodes=10, **rough)
    assert (len(made), result["nodes"], result["failed"]) == (9, 10, [])
    assert made.items() < {file: file.stat().st_mtime_ns for file in tmp_path.glob("solutions-*/*")}.items()
    assert result["regions"][0]["flux_median"] < 0.5

    settings = decode_ray.load_settings(changes={"waveform.family": "kerr", "sampling.duration_years": 0.01})
    own = settings.changed({"waveform.kerr_tables": result["tables"]})
    ours, shipped = (decode_ray.observe(SOURCE, no_noise=True, settings=one).snr for one in (own, settings))
    assert ours != shipped
    np.testing.assert_allclose(ours, shipped, rtol=0.2)


@pytest.mark.pybhpt
def test_another_file_is_not_replaced(tmp_path):
    np.savez(tmp_path / "tables.npz", mine=[1])
    with pytest.raises(UserError, match="was not written by this command"):
        decode_ray.tabulate(tmp_path)
