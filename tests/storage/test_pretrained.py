"""The shipped models. Two of them are also the stored examples of format version 1, which every release must open."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import decode_ray
from decode_ray.errors import UserError
from decode_ray.features.inspirals.bank import shipped_bank
from decode_ray.features.samples import SampleMaker
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.model import model_folder


@pytest.mark.parametrize(("name", "snr", "rows"), [("paper", (50, 120), 160), ("tracks", (25, 60), 20)])
@pytest.mark.slow
def test_a_shipped_model_is_small_and_holds_its_threshold_on_fresh_rows(name, snr, rows):
    folder = model_folder(f"pretrained:{name}")
    detector = load_detector(folder)
    assert sum(folder.sizes().values()) < 5e6
    assert len(detector.background) >= 1000
    maker = SampleMaker(detector.card.recipe.changed({"seed": 424242, "snr": snr}))
    scores = detector.score(
        np.array([maker.row("test", index)[0][detector.card.network.column] for index in range(rows)])
    )
    passed = scores > detector.notes["measured"]["threshold_at_1_percent_fpr"]
    assert passed[::2].mean() >= 0.9
    assert passed[1::2].mean() <= 0.05


@pytest.mark.slow
def test_the_default_model_has_the_shipped_bank_and_finds_fresh_plunging_sources():
    detector = decode_ray.load_model()
    assert (detector.files, len(detector.background) >= 500) == ((("bank.json", shipped_bank()),), True)
    maker = SampleMaker(detector.card.recipe.changed({"seed": 424242, "snr": (40, 60)}))
    scores = detector.score(np.array([maker.row("test", index)[0]["inspirals"] for index in range(4)]))
    assert [detector.false_alarm_probability(score) <= 0.01 for score in scores] == [True, False] * 2


def test_a_damaged_or_newer_model_is_refused(tmp_path):
    copy = Path(shutil.copytree(model_folder("pretrained:default").uri, tmp_path / "model"))
    weights, description = copy / "weights.safetensors", copy / "model.json"
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(UserError, match="truncated or altered"):
        decode_ray.inspect(copy)
    description.write_text(description.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(UserError, match="newer"):
        decode_ray.inspect(copy)
