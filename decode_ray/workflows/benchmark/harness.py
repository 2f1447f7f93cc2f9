"""What every part of the benchmark shares."""

import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from decode_ray.config.settings import Settings, load_settings
from decode_ray.errors import RunError

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

type Row = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    quick: bool
    device: str
    seed: int
    scratch: Path

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    @property
    def years(self) -> float:
        return 1 / 64 if self.quick else 1.0

    def settings(self, preset: str | None = "paper") -> Settings:
        return load_settings(preset, {"seed": self.seed, "sampling.duration_years": self.years})

    def generate(self, name: str, rows: int, *flags: object) -> list[object]:
        """The arguments of `generate` for the paper's recipe."""
        counts = ["--train", rows, "--validation", 0, "--test", 0]
        recipe = ["--config", "paper", "--seed", self.seed, "--sampling.duration_years", self.years]
        return ["generate", "--out", self.scratch / name, *recipe, *counts, *self.hardware, *flags]

    @property
    def hardware(self) -> list[object]:
        return ["--gpus", int(self.device == "gpu")]

    def row(self, work: str, value: float, unit: str, baseline: float | None = None, target: str = "") -> Row:
        """`ratio` is the baseline over the value, and both are costs."""
        ratio = None if baseline is None else baseline / value
        measured = {"value": value, "baseline": baseline, "unit": unit, "ratio": ratio}
        return {"work": work, "device": self.device} | measured | {"target": target}


@contextlib.contextmanager
def processes(count: int) -> Iterator[ProcessPoolExecutor]:
    """Fresh processes of one thread each."""
    with (
        mock.patch.dict(os.environ, _ONE_THREAD),
        ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool,
    ):
        yield pool


def alone[T](function: Callable[..., T], *arguments: Any) -> T:
    with processes(1) as pool:
        return pool.submit(function, *arguments).result()


def mean_seconds(action: Callable[[Any], object], inputs: Any) -> float:
    started_s = time.perf_counter()
    for value in inputs:
        action(value)
    return (time.perf_counter() - started_s) / len(inputs)


@dataclass(frozen=True)
class Finished:
    started_at: float
    seconds: float
    result: Any
    peak_gb: float


def _private_bytes(process: psutil.Process) -> int:
    """Of a process and its children, without the files and the object store that they map."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                memory = member.memory_info()
                total += memory.rss - getattr(memory, "shared", 0)
    return total


def command(bench: Bench, *arguments: object, cores: int = CORES, expect: int = 0, weigh: bool = False) -> Finished:
    """Run the command line as a user would, on the first `cores` cores."""
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{bench.scratch}/mlflow.db"}
    environment.pop("RAY_ADDRESS", None)
    out, log = bench.scratch / "stdout", bench.scratch / "stderr"
    started_at, peak = time.time(), 0
    with out.open("w") as stdout, log.open("w") as stderr:
        words = [sys.executable, "-m", "decode_ray", *map(str, arguments), "--json"]
        process = psutil.Popen(words, stdout=stdout, stderr=stderr, stdin=subprocess.DEVNULL, env=environment)
        if cores < CORES:
            process.cpu_affinity(process.cpu_affinity()[:cores])
        while weigh and process.poll() is None:
            peak = max(peak, _private_bytes(process))
            time.sleep(0.1)
        if (status := process.wait()) not in (expect, None):
            raise RunError(f"decode-ray {arguments[0]} exited {status}: {log.read_text()[-2000:]}")
    seconds, text = time.time() - started_at, out.read_text()
    return Finished(started_at, seconds, json.loads(text) if text[:1] in ("{", "[") else None, peak / 1e9)
