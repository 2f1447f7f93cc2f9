import json
from pathlib import Path

import numpy as np
import pytest

import decode_ray
from decode_ray.distributed.connection import connected
from decode_ray.errors import UserError


@pytest.mark.long
def test_a_user_fits_a_bank_trains_with_it_and_the_model_keeps_it(cluster, tmp_path, capfd):
    changes = {
        "sampling": {"duration_years": 0.05, "cadence_s": 30},
        "laws": {"mass_msun": "log-uniform 8e5 1e6", "plunge_years": "uniform 0.06 0.1", "e_plunge": "uniform 0 0.02"},
        "snr": (40, 60),
        "features.tracks": False,
        "features.inspirals": True,
        "counts": {"train": 24, "validation": 8, "test": 0},
        "network": {"blocks": 2, "hidden_size": 8},
        "training": {"epochs": 2, "batch_size": 8, "calibration_records": 30},
        "resources.audit_signals": 0,
    }
    settings = decode_ray.load_settings(None, changes)
    with connected(settings.resources):
        fitted = decode_ray.fit_bank(tmp_path / "bank", sources=20, paper_share=0, settings=settings)
        decode_ray.generate(tmp_path / "data", settings.changed({"features.bank": fitted["bank"]}))
        model = decode_ray.train(tmp_path / "data", tmp_path / "model", settings=settings)["model"]
    assert "This should take about a minute" in capfd.readouterr().err
    text = Path(fitted["bank"]).read_text()
    chirps = np.concatenate([resolution["chirps"] for resolution in json.loads(text)["resolutions"]])
    assert chirps[:, 3].sum() == pytest.approx(1, abs=0.02)  # these sources last the whole record
    assert 2e-3 < np.average(chirps[:, 4], weights=chirps[:, 3]) < 8e-3
    assert fitted["ceiling"][0]["one_track"] > 0.95

    Path(fitted["bank"]).unlink()
    detector = decode_ray.load_model(model)
    assert (detector.files, detector.card.recipe.population) == ((("bank.json", text),), "plunging")
    source = {"mass_msun": 9e5, "compact_mass_msun": 30, "spin": 0.5, "plunge_years": 0.08, "e_plunge": 0.01}
    source |= {"x_plunge": 0.9, "theta_s": 1, "phi_s": 2, "theta_k": 2, "phi_k": 1}
    record = decode_ray.observe(source, 40, settings=settings.for_drawing()).record
    assert len(decode_ray.scan(detector, record, fpr=0.1).candidates) == 1


def test_a_bank_replaces_no_file_of_the_users(tmp_path):
    (tmp_path / "bank.json").write_text("my accounts")
    with pytest.raises(UserError, match=r"bank\.json"):
        decode_ray.fit_bank(tmp_path)
    assert (tmp_path / "bank.json").read_text() == "my accounts"
