"""Start-up, and `detect`."""

from collections.abc import Iterator

import h5py
import numpy as np

from decode_ray.config.physics import YEAR_S, Instrument
from decode_ray.physics.noise import coloured, noise_psd
from decode_ray.workflows.benchmark.harness import Bench, Row, command
from decode_ray.workflows.benchmark.stock import sources


def _simulate(bench: Bench) -> float:
    source = bench.scratch / "source.json"
    source.write_text(sources(bench.settings(), 1)[0].model_dump_json())
    return command(bench, "simulate", "--out", bench.scratch / "year.h5", "--source", source, "--snr", 60).seconds


def startup(bench: Bench) -> Iterator[Row]:
    yield bench.row("--help", command(bench, "generate", "--help").seconds, "s", target="1 s")
    yield bench.row(
        "a bad flag", command(bench, "generate", "--out", "x", "--train", -1, expect=2).seconds, "s", target="1 s"
    )
    _simulate(bench)
    yield bench.row("simulate, with warm caches", _simulate(bench), "s", target="5 s")


def _write_fine_record(bench: Bench, years: float) -> None:
    """Second-generation noise at 2.5 s, laid out as Mojito's."""
    cadence_s, samples = 2.5, 2**20 * round(years * YEAR_S / 2.5 / 2**20)
    psd = noise_psd(np.fft.rfftfreq(samples, cadence_s)[1:], Instrument(tdi="2.0"))
    rng = np.random.default_rng(bench.seed)
    with h5py.File(bench.scratch / "fine.h5", "w") as file:
        file.attrs["laser_frequency"] = 2.816e14
        file.create_group("tdis/sampling").attrs.update({"t0": 0.0, "dt": cadence_s, "size": samples})
        for name in ("A2", "E2"):
            file[f"tdis/{name}"] = 2.816e14 * coloured(rng.standard_normal(samples), psd, cadence_s)


def detect(bench: Bench) -> Iterator[Row]:
    _simulate(bench)
    year, more = bench.scratch / "year.h5", bench.size(4, 1)
    _, one, many = (command(bench, "detect", *[year] * count, cores=1).seconds for count in (1, 1, 1 + more))
    each_s = (many - one) / more
    yield bench.row("detect: a year at 15 s, one core", each_s, "s", target="4 s")
    yield bench.row("detect: start-up", one - each_s, "s", target="5 s")
    every = command(bench, "detect", *[year] * (1 + more)).seconds - command(bench, "detect", year).seconds
    yield bench.row("detect: a year at 15 s, every core", every / more, "s")
    peak_gb = command(bench, "detect", year, cores=1, weigh=True).peak_gb
    yield bench.row("detect: memory for a year", peak_gb, "GB", target="1.5 GB")
    _write_fine_record(bench, years := 0.3 if bench.quick else 2)
    run = command(bench, "detect", bench.scratch / "fine.h5", cores=1, weigh=True)
    yield bench.row(f"detect: {years} years at 2.5 s, with start-up", run.seconds, "s", target="20 s")
    yield bench.row("detect: its memory", run.peak_gb, "GB", target="3 GB")
