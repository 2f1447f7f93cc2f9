"""`version_1` is a dataset as format version 1 stores it. Every release must open it, and be able to grow it."""

from pathlib import Path

import numpy as np
import pytest

from decode_ray.features.samples import SampleMaker
from decode_ray.storage.dataset import Dataset


def test_a_stored_dataset_opens_whole_and_its_recipe_still_gives_its_rows():
    dataset = Dataset.open(Path(__file__).parent / "version_1")
    expected = SampleMaker(dataset.recipe).row("test", 0)[0]
    (rows,) = dataset.batches("test", list(expected))
    assert (rows["label"].tolist(), rows["tracks"].shape) == ([1, 0], (2, 14, 128))
    for name in ("mass_msun", "snr", "distance_gpc", "relative_amplitude"):
        assert rows[name][0] == pytest.approx(expected[name], rel=1e-4)
    np.testing.assert_allclose(rows["spectrum_4096"][0], expected["spectrum_4096"], rtol=1e-4)
