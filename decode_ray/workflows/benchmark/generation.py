"""Signals, samples and datasets."""

import functools
import multiprocessing
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import pynvml

from decode_ray.compute.device import get_device
from decode_ray.compute.memory import keep_freed_memory
from decode_ray.config.settings import Settings
from decode_ray.features.samples import SampleMaker
from decode_ray.physics.engines import make_engine
from decode_ray.storage.shards import Shard
from decode_ray.workflows.benchmark.harness import CORES, Bench, Row, alone, command, mean_seconds, processes
from decode_ray.workflows.benchmark.stock import sources, stock_rates_on_gpu, stock_seconds


@functools.cache
def stock(bench: Bench) -> tuple[float, float]:
    """The seconds of a signal and of a sample with the stock libraries."""
    return alone(stock_seconds, bench.settings(), bench.size(12, 2))


def _fast_seconds(settings: Settings, count: int) -> float:
    engine, drawn = make_engine(settings.simulation), sources(settings, count + 1)
    engine(drawn.pop()).series()
    return mean_seconds(lambda source: engine(source).series(), drawn)


def signal(bench: Bench) -> Iterator[Row]:
    seconds = alone(_fast_seconds, bench.settings(), bench.size(500, 10))
    yield bench.row("one signal, one core", 1e3 * seconds, "ms", 1e3 * stock(bench)[0], "300×")


def _shards(bench: Bench, name: str) -> tuple[np.ndarray, np.ndarray]:
    """When each shard was written, in order, and the rows that there were by then."""
    files = sorted((bench.scratch / name).glob("train/*.parquet"), key=os.path.getmtime)
    shards = filter(None, (Shard.named(f"train/{file.name}") for file in files))
    return np.array([file.stat().st_mtime for file in files]), np.cumsum([shard.rows for shard in shards])


def _stock_rate_on_gpu(bench: Bench) -> float:
    """Samples a second, at the best number of processes."""
    counts = [count for count in (1, 2, 4, 8) if count <= CORES]
    with multiprocessing.get_context("spawn").Manager() as manager, processes(counts[-1]) as pool:
        barrier, settings = manager.Barrier(counts[-1]), bench.settings()
        futures = [
            pool.submit(
                stock_rates_on_gpu,
                settings.changed({"seed": bench.seed + rank}),
                barrier,
                [rank < n for n in counts],
                3,
            )
            for rank in range(counts[-1])
        ]
        return float(np.sum([future.result() for future in futures], axis=0).max())


def generate(bench: Bench) -> Iterator[Row]:
    rows = bench.size(6000 if bench.device == "cpu" else 30_000, 64)
    run = command(bench, *bench.generate("all", rows))
    written_at, done = _shards(bench, "all")
    if bench.device == "cpu":
        work = f"a sample of {rows} through generate, per core, with start-up and audit"
        yield bench.row(work, 1e3 * run.seconds * CORES / rows, "ms", 1e3 * stock(bench)[1], "50×, toward 100×")
    else:
        baseline_ms, settled = 1e3 / _stock_rate_on_gpu(bench), np.searchsorted(done, rows // 5)
        steady_s = (written_at[-1] - written_at[settled]) / (rows - done[settled])
        yield bench.row("a sample through generate, once running", 1e3 * steady_s, "ms", baseline_ms, "20×")
        yield bench.row(f"a sample of {rows}, with start-up and audit", 1e3 * run.seconds / rows, "ms", baseline_ms)
    yield bench.row("first shard", written_at[0] - run.started_at, "s", target="20 s")


def scaling(bench: Bench) -> Iterator[Row]:
    rows = bench.size(6000, 64)
    one, two = (
        command(bench, *bench.generate(f"on {n}", rows, "--workers", n), cores=n).seconds for n in (1, min(2, CORES))
    )
    yield bench.row(f"{rows} samples on two cores, against one", two, "s", one, "1.8×")


def _memory_gb(on_gpu: bool) -> float:
    if not on_gpu:
        return psutil.Process().memory_info().rss / 1e9
    pynvml.nvmlInit()
    cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    users = (user for card in cards for user in pynvml.nvmlDeviceGetComputeRunningProcesses(card))
    if ours := sum(user.usedGpuMemory or 0 for user in users if user.pid == os.getpid()):
        return float(ours / 1e9)
    free, total = get_device("gpu").xp.cuda.runtime.memGetInfo()  # in a container, NVML lists the host's process ids
    return float((total - free) / 1e9)


def peak_gb() -> float:
    """Linux's own figure, since `ru_maxrss` starts from that of the parent process."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def make_rows(
    settings: Settings, device: str, counts: list[int], columns: list[str] | None = None
) -> list[tuple[float, float, float]]:
    """After each count of further rows: their mean time, the memory now, and the process's peak."""
    keep_freed_memory()  # as an actor does
    maker, made, marks = SampleMaker(settings.recipe, get_device(device), columns=columns), 0, []
    for count in counts:
        rows = maker.rows("test", range(made, made := made + count))
        seconds = mean_seconds(next, [rows] * count)
        marks.append((seconds, _memory_gb(device == "gpu"), peak_gb()))
    return marks


def actor(bench: Bench) -> Iterator[Row]:
    counts = [bench.size(500, 4), bench.size(9500, 8)]
    early, late = alone(make_rows, bench.settings(), bench.device, counts)
    work = f"an actor's memory after {sum(counts)} samples, against after {counts[0]}"
    yield bench.row(work, late[1], "GB", early[1], "2 GB" if bench.device == "gpu" else "1.5 GB")


def duration(bench: Bench) -> Iterator[Row]:
    for factor in (0.25, 1, 4):
        settings = bench.settings().changed({"sampling.duration_years": max(0.01, factor * bench.years)})
        _, (seconds, _, most_gb) = alone(make_rows, settings, bench.device, [4, bench.size(300, 8)])
        yield bench.row(f"a sample of {settings.sampling.duration_years:g} years", 1e3 * seconds, "ms", target="linear")
        yield bench.row(f"peak memory at {settings.sampling.duration_years:g} years", most_gb, "GB", target="linear")


def features(bench: Bench) -> Iterator[Row]:
    counts = [4, bench.size(40 if bench.device == "cpu" else 200, 4)]
    paper, tracks = (alone(make_rows, bench.settings(preset), bench.device, counts)[1] for preset in ("paper", None))
    on_gpu = bench.device == "gpu"
    yield bench.row(
        "track features of a sample", 1e3 * (tracks[0] - paper[0]), "ms", target="10 ms" if on_gpu else "500 ms"
    )
    yield bench.row(
        "an actor's memory with them", tracks[1 if on_gpu else 2], "GB", target="2 GB" if on_gpu else "1.5 GB"
    )
