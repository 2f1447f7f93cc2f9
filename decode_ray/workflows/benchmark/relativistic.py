"""The kerr waveform, on sources that plunge."""

import itertools
from collections.abc import Iterator

import numpy as np

from decode_ray.compute.device import get_device
from decode_ray.compute.memory import keep_freed_memory
from decode_ray.config.physics import YEAR_S, Source
from decode_ray.config.settings import Settings
from decode_ray.physics.engines import make_engine
from decode_ray.physics.populations import draw_member
from decode_ray.physics.waveforms.kerr import trajectory
from decode_ray.workflows.benchmark.generation import peak_gb, stock
from decode_ray.workflows.benchmark.harness import Bench, Row, alone, mean_seconds


def plunging_sources(settings: Settings, count: int) -> list[Source]:
    """Draws from the population `plunging` that are in the waveform's range for some of the record."""
    rng, recipe = np.random.default_rng(settings.seed), settings.recipe
    drawn = (draw_member(recipe, rng, "test", None).source(recipe) for _ in itertools.count())
    heard = (source for source in drawn if source.start_years < 0.8 * settings.sampling.duration_years)
    return list(itertools.islice(heard, count))


def _measure(settings: Settings, device: str, count: int) -> tuple[float, float, float]:
    """The mean seconds of a signal and of a whole trajectory, and the process's peak memory."""
    keep_freed_memory()  # as an actor does
    engine, drawn = make_engine(settings.simulation, get_device(device)), plunging_sources(settings, count + 4)
    for source in drawn[:4]:
        engine(source).series()
    signal_s = mean_seconds(lambda source: float(engine(source).series()[0, -1]), drawn[4:])
    return signal_s, mean_seconds(lambda source: trajectory(source, 100 * YEAR_S), drawn), peak_gb()


def kerr(bench: Bench) -> Iterator[Row]:
    settings, on_cpu = (
        bench.settings().changed({"population": "plunging", "waveform.family": "kerr"}),
        bench.device == "cpu",
    )
    signal_s, trajectory_s, _ = alone(_measure, settings, bench.device, bench.size(300, 4))
    if not on_cpu:
        yield bench.row("one relativistic signal", 1e3 * signal_s, "ms", target="45 ms")
        return
    baseline_ms = 1e3 * stock(bench)[0]
    yield bench.row("one relativistic signal, one core", 1e3 * signal_s, "ms", baseline_ms, "150 ms, toward 45; 60×")
    yield bench.row("its trajectory, to the plunge", 1e3 * trajectory_s, "ms", target="1 ms")
    for years in () if bench.quick else (0.25, 4):
        signal_s, _, most_gb = alone(_measure, settings.changed({"sampling.duration_years": years}), "cpu", 100)
        yield bench.row(f"a relativistic signal of {years:g} years", 1e3 * signal_s, "ms", target="linear")
        yield bench.row(f"peak memory at {years:g} years", most_gb, "GB", target="1.5 GB")
