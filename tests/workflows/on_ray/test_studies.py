import json

import pytest

import decode_ray
from decode_ray.distributed.connection import connected
from decode_ray.errors import UserError


@pytest.mark.long
def test_the_quick_reproduction_has_every_figure_and_resumes(cluster, tmp_path):
    result = decode_ray.reproduce(tmp_path, quick=True)
    page = (tmp_path / "report.html").read_text()
    assert all(
        text in page
        for text in ("96.3 %", "Fig. 1", "Fig. 3", "Fig. 4", "Fig. 5", "KRZ", "Taiji", "more training data")
    )
    assert page.count("data:image/png") == 7
    figures = json.loads((tmp_path / "results.json").read_text())
    assert {(len(rows), rows["SNR 50–120"]["noise"]) for rows in figures.values()} == {(15, 200)}
    made = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.safetensors")}
    assert decode_ray.reproduce(tmp_path, quick=True) == result
    assert made == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.safetensors")}


@pytest.mark.long
def test_the_papers_prior_trains_on_tracks_and_its_studies_run(cluster, tmp_path):
    changes = {
        "sampling.duration_years": 0.02,
        "prior": {"log10_mass_msun": (5, 5.1), "p0": (15, 16)},  # only these drift enough in a week not to be lines
        "counts": {"train": 160, "validation": 40, "test": 0},
        "network": {"blocks": 6, "hidden_size": 16},
        "training": {"epochs": 4, "batch_size": 16, "learning_rate": 0.005, "calibration_records": 0},
        "resources.audit_signals": 0,
    }
    settings = decode_ray.load_settings(None, changes)
    with connected(settings.resources):
        decode_ray.generate(tmp_path / "data", settings)
        model = decode_ray.train(tmp_path / "data", tmp_path / "model", settings=settings)["model"]
        (tmp_path / "model/calibration.safetensors").write_bytes(b"cut")
        with pytest.raises(UserError, match="run decode-ray calibrate"):
            decode_ray.inspect(model)
        assert decode_ray.calibrate(model, records=30)["records"] == 30
        table = decode_ray.robustness(model, records=2, signals=2, fpr=0.1, out=tmp_path / "kept")
        how = {"cases": ["ideal", "rise", "correlated"], "out": tmp_path / "kept"}
        more = decode_ray.robustness(model, records=60, signals=2, fpr=0.25, **how)
        rates = decode_ray.sensitivity(tmp_path / "study", model, signals=10, records=100)["tpr_at_1_percent_fpr"]
    assert decode_ray.inspect(model)["card"]["network"]["input"] == "tracks"
    assert (len(table), table[0]["tpr"]["value"]) == (18, 1)
    assert [(row["no_verdict"], 0 < row["false_alarms"]["value"] < 0.4) for row in more] == [(0, True)] * 3
    assert decode_ray.robustness(model, records=60, signals=2, fpr=0.25, **how) == more
    assert rates["This model"]["SNR 50–120"] == rates["Loudest track"]["SNR 50–120"] == 1
