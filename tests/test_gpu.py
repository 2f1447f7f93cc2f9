"""The same code on a GPU. These are skipped where there is none."""

import copy

import numpy as np
import pytest
import torch

import decode_ray
from decode_ray.compute.device import CPU, get_device
from decode_ray.config.physics import Simulation
from decode_ray.config.settings import Network, Training
from decode_ray.detection.networks.tcn import TCN
from decode_ray.detection.step import Step
from decode_ray.distributed.connection import connected
from decode_ray.features.samples import SampleMaker
from decode_ray.physics.agreement import compare
from decode_ray.physics.engines import make_engine
from decode_ray.storage.dataset import Dataset
from decode_ray.workflows.verify import hard_sources

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("family", ["aak", "kerr", "krz"])
def test_rows_are_those_of_the_cpu(family):
    recipe = decode_ray.load_settings("paper", {"waveform.family": family, "sampling.duration_years": 0.25}).recipe
    makers = SampleMaker(recipe, CPU), SampleMaker(recipe, get_device("gpu"))
    for index in range(12):
        on_cpu, on_gpu = (maker.row("train", index)[0] for maker in makers)
        np.testing.assert_allclose(on_gpu["spectrum_2048"], on_cpu["spectrum_2048"], rtol=2e-4)
        assert on_gpu["relative_amplitude"] == pytest.approx(on_cpu["relative_amplitude"], rel=1e-3)


def test_a_batch_gives_the_rows_that_are_made_one_by_one():
    maker = SampleMaker(decode_ray.load_settings("paper").recipe, get_device("gpu"))
    assert maker.batch_rows == 16
    np.testing.assert_equal(list(maker.rows("train", range(40))), [maker.row("train", index) for index in range(40)])


@pytest.mark.parametrize(("family", "generation"), [("aak", "1.5"), ("aak", "2.0"), ("kerr", "1.5")])
def test_engines_agree_on_the_hard_sources(family, generation):
    simulation = Simulation().changed({"waveform.family": family, "instrument.tdi": generation})
    fast, reference = (make_engine(simulation.changed({"engine": e}), get_device("gpu")) for e in ("fast", "reference"))
    for why, source in hard_sources().items():
        signals = fast(source), reference(source)
        assert all(np.isfinite(signal.unit) for signal in signals), why
        agreement = compare(*signals, source, simulation.instrument)
        assert agreement.within_bounds, (why, agreement)


def test_a_sum_of_modes_is_the_same_to_the_last_bit_every_time():
    engine = make_engine(Simulation().changed({"waveform.family": "kerr"}), get_device("gpu"))
    first, second = (engine(hard_sources()["an early plunge"]).channels() for _ in range(2))
    assert first.any()
    np.testing.assert_array_equal(first, second)


def test_the_inspiral_search_finds_what_the_cpu_finds():
    recipe = decode_ray.load_settings("shipped", {"snr": (50, 60)}).recipe
    on_cpu, on_gpu = (
        SampleMaker(recipe, device).row("train", 0)[0]["inspirals"] for device in (CPU, get_device("gpu"))
    )
    assert on_gpu[0, 0] == pytest.approx(on_cpu[0, 0], rel=0.2)
    assert on_cpu[0, 0] > 20


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_graph_replays_and_nccl_learn_as_plain_steps_do(precision):
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum", blocks=5, hidden_size=16, dropout=0), (2, 64)).cuda()
    labels = torch.arange(32, device="cuda") % 2
    batches = torch.randn(60, 32, 2, 64, device="cuda") + labels[:, None, None]
    settings = Training(precision=precision, noise_mixing=0, learning_rate=3e-3)
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        steps = [Step(copy.deepcopy(network), settings, distributed) for distributed in (False, True)]
        graphed, plain = ([float(step(batch, labels)) for batch in batches] for step in steps)
    finally:
        torch.distributed.destroy_process_group()
    np.testing.assert_allclose(graphed[:10], plain[:10], atol=0.02)
    assert max(graphed[-1], plain[-1]) < 0.2 * graphed[0]


def test_actors_share_the_card_then_training_and_a_sweep_use_it(tmp_path):
    settings = decode_ray.load_settings(
        "paper",
        {
            "counts": {"train": 256, "validation": 64, "test": 0},
            "snr": (200, 400),
            "sampling.duration_years": 0.05,
            "training": {"epochs": 4, "calibration_records": 0},
            "search.trials": 3,
        },
    )
    pool = settings.changed({"resources.workers": 3})
    with connected(settings.resources):
        for engine in ("fast", "reference"):
            decode_ray.generate(tmp_path / engine, pool.changed({"engine": engine}))
        trained = decode_ray.train(tmp_path / "fast", tmp_path / "model", settings=settings)
        sweep = decode_ray.tune(tmp_path / "fast", tmp_path / "sweep", settings=settings)
    fast, reference = (Dataset.open(tmp_path / engine) for engine in ("fast", "reference"))
    assert fast.manifest["devices"] == reference.manifest["devices"] == ["gpu"]
    ours, theirs = (next(data.batches("train", ["spectrum_1024"]))["spectrum_1024"] for data in (fast, reference))
    np.testing.assert_allclose(ours, theirs, rtol=0.02)
    for result in (trained, sweep):
        assert decode_ray.inspect(result["model"])["notes"]["device"] == torch.cuda.get_device_name()
