"""`--waveform few:MODEL`. Only the kludge can run here: FEW's other models need its data files."""

from dataclasses import replace

import pytest

import decode_ray
from decode_ray.config.physics import Simulation, Source
from decode_ray.errors import UserError
from decode_ray.physics.agreement import compare
from decode_ray.physics.engines import make_engine
from decode_ray.physics.few_import import few

SHORT = Simulation().changed({"sampling.duration_years": 0.01})
SOURCE = Source(mass_msun=1e6, spin=0.7, p0=16, e0=0.4, y0=0.5, theta_s=1, phi_s=2, theta_k=2, phi_k=1).changed(
    {"phi_phi0": 2.0, "phi_theta0": -0.7, "phi_r0": 9.0}
)


@pytest.mark.parametrize("engine", ["fast", "reference"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"y0": -0.5},
        {"y0": 1, "e0": 0},
        {"mass_msun": 1e5, "e0": 0.7},
        {"p0": 5.7, "e0": 0.1, "compact_mass_msun": 100},
    ],
    ids=["prograde", "retrograde", "circular", "past the Nyquist frequency", "plunging"],
)
def test_fews_kludge_by_name_is_the_default_family(engine, changes):
    source = SOURCE.changed(changes)
    theirs = make_engine(SHORT.changed({"waveform.family": "few:Pn5AAKWaveform", "engine": engine}))(source)
    ours = make_engine(SHORT)(source)
    with_their_taper = replace(ours, top_frequency_hz=theirs.top_frequency_hz)
    assert compare(theirs, with_their_taper, source, SHORT.instrument).within_bounds
    assert theirs.plunge_s == pytest.approx(ours.plunge_s, abs=1)
    assert (ours.plunge_s < SHORT.sampling.duration_s) == ("p0" in changes)


def test_a_model_without_its_files_is_refused_before_any_work(tmp_path):
    files = few.get_file_manager()
    if files.try_get_local_file("KerrEccEqFluxData.h5"):
        pytest.skip("FEW's data files are installed")
    before = files.options.on_missing_file
    settings = decode_ray.load_settings("paper", {"waveform.family": "few:FastKerrEccentricEquatorialFlux"})
    with pytest.raises(UserError, match=r"KerrEccEqFluxData\.h5.*FEW_FILE_EXTRA_PATHS"):
        decode_ray.generate(tmp_path / "data", settings)
    assert (list(tmp_path.iterdir()), files.options.on_missing_file) == ([], before)


@pytest.mark.parametrize(
    ("family", "message"), [("few", "few:MODEL"), ("aak:x", "few:MODEL"), ("few:Kerr", "models are .*Pn5AAKWaveform")]
)
def test_a_wrong_name_lists_the_right_ones(family, message):
    with pytest.raises(UserError, match=message):
        decode_ray.observe(SOURCE, settings=decode_ray.load_settings(changes={"waveform.family": family}))
