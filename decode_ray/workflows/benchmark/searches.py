"""The inspiral search, and the fits that follow it, on sources that plunge."""

from collections.abc import Iterator

import numpy as np

from decode_ray.compute.device import get_device
from decode_ray.compute.memory import keep_freed_memory
from decode_ray.config.physics import Source
from decode_ray.config.settings import Settings
from decode_ray.simulation.observation import Observation, observe
from decode_ray.storage.folder import Folder
from decode_ray.storage.observations.writer import write_observation
from decode_ray.workflows.benchmark.harness import CORES, Bench, Row, alone, command, mean_seconds
from decode_ray.workflows.benchmark.relativistic import plunging_sources

_SNR = 60


def _settings(bench: Bench) -> Settings:
    """For sources that plunge within the record."""
    years = 0.25 if bench.quick else 1
    laws = {"plunge_years": f"uniform 0.2 {0.99 * years}"}
    return Settings().changed(
        {"population": "plunging", "laws": laws, "seed": bench.seed, "sampling.duration_years": years}
    )


def _observations(settings: Settings, count: int) -> Iterator[Observation]:
    for seed, source in enumerate(plunging_sources(settings, count)):
        yield observe(source, _SNR, settings=settings.changed({"seed": seed}))


def _search_seconds(settings: Settings, device: str, count: int) -> float:
    from decode_ray.conditioning import condition
    from decode_ray.features.inspirals import search_inspirals

    keep_freed_memory()
    xp, sampling = get_device(device).xp, settings.sampling
    first, *whites = (condition(one.record, 0, sampling, True).white for one in _observations(settings, count + 1))
    search_inspirals(xp.asarray(first), sampling)
    return mean_seconds(lambda white: search_inspirals(xp.asarray(white), sampling), whites)


def search(bench: Bench) -> Iterator[Row]:
    seconds = alone(_search_seconds, _settings(bench), "cpu", count := bench.size(8, 1))
    if bench.device == "cpu":
        yield bench.row("the inspiral search of a year, one core", seconds, "s", target="4 s, with the conditioning")
    else:
        on_gpu = alone(_search_seconds, _settings(bench), "gpu", count)
        yield bench.row("the inspiral search of a year, against one core", on_gpu, "s", seconds)


def _likelihood_seconds(settings: Settings, count: int) -> tuple[float, float]:
    """Of one call, and of the same by the whole signal and the plain inner product."""
    from decode_ray.inference.likelihood import inner_product, likelihood_near
    from decode_ray.inference.observed import Observed
    from decode_ray.inference.parameters import BOX

    keep_freed_memory()
    rng, times_s = np.random.default_rng(0), []
    for one in _observations(settings, count):
        likelihood, observed = (
            likelihood_near(one.record, one.sources[0]),
            Observed.of(one.record, settings.simulation, 1),
        )
        nearby = likelihood.start + 1e-7 * BOX.widths * rng.standard_normal((200, len(BOX.widths)))

        def plain(source: Source, observed: Observed = observed) -> float:
            signal = observed.whitened(observed.signal(source))
            return inner_product(signal, observed.window.white - signal / 2)

        likelihood(likelihood.start)
        times_s.append(
            (mean_seconds(likelihood, nearby), mean_seconds(plain, list(map(likelihood.source, nearby[:3]))))
        )
    fast_s, plain_s = np.mean(times_s, axis=0).tolist()
    return fast_s, plain_s


def estimate(bench: Bench) -> Iterator[Row]:
    fast_s, plain_s = alone(_likelihood_seconds, _settings(bench), bench.size(12, 1))
    yield bench.row("a likelihood, against the plain inner product", 1e3 * fast_s, "ms", 1e3 * plain_s, "1 ms")
    folder = Folder.at(bench.scratch)
    seconds: dict[int, list[float]] = {cores: [] for cores in (1, CORES)}
    for number, one in enumerate(_observations(_settings(bench), bench.size(3, 1))):
        write_observation(folder, name := f"source-{number}.h5", one.record, {})
        for cores, taken in seconds.items():
            taken.append(
                command(bench, "estimate", folder / name, "--out", folder / f"{name}-{cores}", cores=cores).seconds
            )
    one_s, all_s = (float(np.median(seconds[cores])) for cores in (1, CORES))
    yield bench.row(
        f"estimate at an SNR of {_SNR}, with start-up and the page, one core", one_s, "s", target="180 s, toward 60"
    )
    yield bench.row(f"the same on {CORES} cores, against one", all_s, "s", one_s)
