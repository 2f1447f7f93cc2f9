import time

import pytest

import decode_ray
from decode_ray.workflows.benchmark import harness, networks


@pytest.mark.slow
def test_the_benchmark_measures_each_row_beside_its_baseline():
    rows = decode_ray.benchmark(["signal", "actor", "step", "inference", "kerr"], quick=True)
    assert [row["part"] for row in rows] == ["signal", "actor", "step", "step", "step", "inference", "kerr", "kerr"]
    assert [row["unit"] for row in rows] == ["ms", "GB", "ms", "ms", "ms", "s", "ms", "ms"]
    assert 0.1 < rows[1]["value"] < 1.5  # an actor's memory, which does not depend on the machine's speed


def test_a_timing_is_the_mean_of_the_repeats_without_the_warm_up(monkeypatch):
    clock, costs = [0.0], iter([100, 100, 1, 2, 6, 4, 8])
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def work(*_):
        clock[0] += next(costs)

    assert networks._seconds(work, warm_up=2, repeats=3) == 3
    assert harness.mean_seconds(work, "ab") == 6


def test_the_baseline_of_inference_is_the_dense_network_on_the_same_rows(monkeypatch, tmp_path):
    clock, scored = [0.0], []
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def score(network, features, dense):
        clock[0] += len(features) * (7 if dense else 2)
        scored.append((dense, len(features)))

    monkeypatch.setattr(networks, "score_in_batches", score)
    (row,) = networks.inference(harness.Bench(True, "cpu", 0, tmp_path))
    assert scored[1::2] == [(False, 32), (True, 32)]
    assert (row["value"], row["baseline"], row["ratio"]) == (64, 224, 3.5)
