"""The kerr waveform and a campaign, on sources that plunge."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np

from decode_ray.compute.device import get_device
from decode_ray.compute.memory import keep_freed_memory
from decode_ray.config.physics import YEAR_S, Source
from decode_ray.config.settings import Settings
from decode_ray.errors import SourceError
from decode_ray.physics.engines import make_engine
from decode_ray.physics.populations import draw_member
from decode_ray.physics.waveforms.kerr import trajectory
from decode_ray.simulation.injection import Injector
from decode_ray.simulation.noise import Noise
from decode_ray.workflows.benchmark.generation import peak_gb, stock
from decode_ray.workflows.benchmark.harness import Bench, Row, alone, command, mean_seconds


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


def _bare_seconds(settings: Settings, warm_up: int, count: int) -> float:
    """To simulate one of a campaign's sources in its noise and to scan the record, with nothing around that."""
    from decode_ray.detection.scan import scan
    from decode_ray.workflows.models import load_model

    keep_freed_memory()
    injector, detector = Injector(settings.recipe.changed({"signal_fraction": 1})), load_model("pretrained:default")

    def one(index: int) -> None:
        with contextlib.suppress(SourceError):
            injection = injector.simulated(injector.member("test", index), "test", index)
            noise = Noise(settings.simulation, settings.disturbances, np.random.default_rng(index))
            scan(detector, noise.record(injection.placed(noise)[0].channels()))

    mean_seconds(one, range(warm_up))
    return mean_seconds(one, range(warm_up, warm_up + count))


def campaign(bench: Bench) -> Iterator[Row]:
    warm_up, count, years = 4, bench.size(48, 4), 0.25 if bench.quick else 1
    settings = Settings().changed({"population": "plunging", "seed": bench.seed, "sampling.duration_years": years})
    flags = ["--population", "plunging", "--seed", bench.seed, "--sampling.duration_years", years, "--records", 0]
    few, many = (
        command(
            bench,
            "campaign",
            "--out",
            bench.scratch / f"of {n}",
            "--sources",
            n,
            "--workers",
            1,
            *flags,
            *bench.hardware,
        ).seconds
        for n in (warm_up, warm_up + count)
    )
    bare_s = alone(_bare_seconds, settings, warm_up, count)
    yield bench.row(
        "a source through campaign, against simulating and scanning it",
        (many - few) / count,
        "s",
        bare_s,
        "1.1 times as long",
    )
    yield bench.row("a campaign's start-up and report", few - warm_up * bare_s, "s")
