import itertools

import numpy as np
import pytest
import torch

from decode_ray.config.settings import Network, Training
from decode_ray.detection.loaders import Resident, Streamed
from decode_ray.detection.networks.tcn import TCN
from decode_ray.detection.training import Progress, fit

CPU = torch.device("cpu")


def blocks(rows, seed):
    labels = np.arange(rows) % 2
    x = (np.random.default_rng(seed).standard_normal((rows, 2, 16)) + labels[:, None, None]).astype(np.float32)
    return lambda _: (
        {"x": x[k : k + 7], "label": labels[k : k + 7], "index": np.arange(rows)[k : k + 7]} for k in range(0, rows, 7)
    )


def run(progress, epochs=None, checkpoint=None, precision="fp32"):
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum", blocks=3, hidden_size=8), (2, 16))
    settings = Training(epochs=6, batch_size=16, learning_rate=0.01, precision=precision)
    loaders = Resident(blocks(200, 0), "x", CPU), Resident(blocks(33, 1), "x", CPU)
    return list(itertools.islice(fit(network, settings, loaders[0], 200, loaders[1], progress, checkpoint), epochs))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_resumed_run_is_the_unbroken_run(precision):
    whole, saved = Progress(), []
    run(whole, precision=precision)
    run(Progress(), 1, lambda progress: saved.append(progress.to_bytes()), precision)
    resumed = Progress.from_bytes(saved[0])
    assert [record["epoch"] for record in run(resumed, precision=precision)] == [2, 3, 4, 5, 6]
    for name in ("train_loss", "learning_rate", "validation_loss"):
        assert [record[name] for record in resumed.history] == [record[name] for record in whole.history]
    torch.testing.assert_close(resumed.under("best."), whole.under("best."), rtol=0, atol=0)


def test_the_best_epochs_weights_are_kept_and_every_validation_row_counts():
    progress = Progress()
    history = run(progress)
    assert {record["validation_rows"] for record in history} == {33}
    assert progress.best["objective"] == max(record["objective"] for record in history) > 0.9
    network = TCN(Network(input="spectrum", blocks=3, hidden_size=8), (2, 16)).eval()
    network.load_state_dict(progress.under("best."))
    features, labels = map(torch.cat, zip(*Resident(blocks(33, 1), "x", CPU).in_order(), strict=True))
    loss = torch.nn.functional.cross_entropy(network(features), labels).item()
    assert loss == pytest.approx(progress.best["validation_loss"], rel=1e-3)


@pytest.mark.parametrize("kind", [Resident, Streamed])
@pytest.mark.parametrize("rows", [64, 100, 2500])
def test_a_feed_gives_whole_batches_of_distinct_rows(kind, rows):
    batches = list(kind(blocks(rows, 0), "x", CPU).shuffled(32, seed=1))
    assert [len(labels) for _, labels in batches] == [32] * (rows // 32)
    features, labels = map(torch.cat, zip(*batches, strict=True))
    assert len(features[:, 0].unique(dim=0)) == len(features)
    assert ((features.mean(dim=(1, 2)) > 0.5) == labels).float().mean() > 0.95
