import json

import numpy as np
import pandas as pd
import pytest

import decode_ray
from decode_ray.errors import UserError
from tests.running import rows, start, when

SOURCE = {"m1": 1e6, "m2": 10, "a": 0.5, "p0": 15, "e0": 0.2, "x0": 0.6, "qS": 1, "phiS": 2, "qK": 2, "phiK": 1}
ROWS = [
    SOURCE | {"dist": 0.025, "name": "<b>near</b>"},
    SOURCE | {"dist": 0.5, "m1": 7e5, "name": "faint"},
    SOURCE | {"dist": 1, "p0": 3, "name": "plunged"},
    SOURCE | {"dist": 50, "name": "far"},
]
QUARTER = {"sampling.duration_years": 0.26, "snr_cut": 1}


@pytest.fixture
def catalogue(tmp_path):
    pd.DataFrame(ROWS).to_csv(tmp_path / "rows.csv", index=False)
    return str(tmp_path / "rows.csv")


@pytest.mark.long
def test_a_killed_campaign_resumes_and_accounts_for_every_row(cluster, catalogue, tmp_path):
    flags = [word for name, value in QUARTER.items() for word in (f"--{name}", value)]
    process = start("campaign", "--population", catalogue, "--out", tmp_path / "out", "--records", 400, *flags)
    when(process, lambda: any((tmp_path / "out").glob("outcomes/*/*.json")))
    process.kill()
    process.wait()
    kept = {file: file.read_bytes() for file in (tmp_path / "out").glob("outcomes/*/*.json")}
    settings = decode_ray.load_settings(None, QUARTER | {"population": catalogue})
    result = decode_ray.campaign(tmp_path / "out", records=4, total=400, settings=settings)
    parts = {file: file.read_bytes() for file in (tmp_path / "out").glob("outcomes/*/*.json")}
    assert kept.items() <= parts.items()
    assert sum(len(json.loads(part)) for part in parts.values()) in (8, 12)  # nothing was done twice

    table = pd.read_parquet(result["table"])
    assert list(table.status) == ["injected", "injected", "not simulated", "below the SNR cut"]
    assert (list(table.found), list(table.name)) == ([True, False, False, False], [row["name"] for row in ROWS])
    assert (result["injected"], result["found"], result["number_detected"]["expected"]) == (2, 1, 100)
    assert (result["failures"][0]["row"], result["false_alarms"]["value"]) == (3, 0)
    assert table.snr[0] == pytest.approx(decode_ray.observe(SOURCE | {"dist": 0.025}, settings=settings).snr)
    assert 0.3 * table.snr[0] < table.track_snr[0] < table.snr[0]
    assert all(
        text in (tmp_path / "out/report.html").read_text() for text in ("last stable orbit", "Detected fraction")
    )

    chance = decode_ray.selection_function(tmp_path / "out")
    np.testing.assert_allclose(chance(table[:2]), [1, 0], atol=0.1)
    np.testing.assert_allclose(chance(SOURCE | {"dist": [0.025, 0.5, 50]}), [1, 0, 0], atol=0.1)


def test_a_mission_holds_all_the_sources_and_its_tracks_tell_which_was_found(cluster, catalogue, tmp_path):
    settings = decode_ray.load_settings(None, QUARTER | {"population": catalogue})
    result = decode_ray.campaign(tmp_path, records=0, mission=True, settings=settings)
    table = pd.read_parquet(result["table"])
    assert (list(table.detected), list(table.found)) == ([True, True, False, False], [True, False, False, False])
    assert decode_ray.detect(result["record"])[0]["score"] == pytest.approx(table.score[0], abs=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("mission", [False, True])
def test_a_campaign_compares_each_estimate_with_its_source(cluster, tmp_path, mission):
    source = {"mass_msun": 9e5, "compact_mass_msun": 30, "spin": 0.7, "plunge_years": 0.22, "e_plunge": 0.1}
    source |= {"x_plunge": -0.4, "theta_s": 0.8, "phi_s": 4, "theta_k": 2, "phi_k": 1}
    pd.DataFrame([source | {"snr": 3, "spin": 0.2}, source | {"snr": 70}]).to_csv(tmp_path / "two.csv", index=False)
    settings = decode_ray.load_settings(None, QUARTER | {"population": str(tmp_path / "two.csv"), "seed": 1})
    result = decode_ray.campaign(tmp_path, records=0, mission=mission, settings=settings, depth=0.1, estimate=True)
    assert [result[key] for key in ("injected", "recovered", "converged", "converged_wrongly")] == [2, 1, 1, 0]
    faint, loud = pd.read_parquet(result["table"]).itertuples()
    assert (np.isnan(faint.overlap), loud.overlap > 0.99, abs(loud.error_spin) < 0.01) == (True, True, True)
    assert "P–P plot" in (tmp_path / "report.html").read_text()


def test_a_dataset_from_a_catalogue_carries_its_columns_and_lists_its_failures(cluster, catalogue, tmp_path, settings):
    changes = {"population": catalogue, "distances": "auto", "counts": {"train": 8, "validation": 0, "test": 0}}
    result = decode_ray.generate(tmp_path / "data", settings.changed(changes, {"resources.audit_signals": 1}))
    table = rows(tmp_path / "data", "train").to_pandas()
    assert list(table.name[[0, 2, 6]]) == ["<b>near</b>", "faint", "far"]
    assert (table.distance_gpc[0], table.name.isna()[1], result["failures"] > 0) == (pytest.approx(0.025), True, True)
    assert result["worst_audit_mismatch"] < 1e-6


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"sampling.cadence_s": 10}, {}, "the model reads 15"),
        ({"sampling.duration_years": 0.1}, {}, "duration_years: too short"),
        ({}, {"mission": True, "model": "pretrained:paper"}, "this model gives none"),
        ({"population": "absent.csv"}, {}, "absent.csv: no such file"),
        ({}, {"sources": 0}, "--sources be 1 to"),
    ],
)
def test_a_campaign_that_cannot_run_is_refused_before_any_work(tmp_path, changes, options, message):
    with pytest.raises(UserError, match=message):
        decode_ray.campaign(tmp_path / "out", settings=decode_ray.load_settings(None, changes), **options)
    assert not (tmp_path / "out").exists()
