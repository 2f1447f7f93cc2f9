"""Fills a dataset's missing shards on the pool of actors."""

import collections
import functools
import itertools
import math
import time
from collections.abc import Iterator
from typing import Any

import ray

from decode_ray.config.physics import YEAR_S
from decode_ray.config.settings import Recipe, Resources
from decode_ray.console import progress, say
from decode_ray.distributed.generator import Audit, Generator
from decode_ray.distributed.pool import restarting, stream
from decode_ray.distributed.watchdog import watching
from decode_ray.errors import RunError
from decode_ray.features.samples import has_signal
from decode_ray.simulation.injection import Draw, sample_id
from decode_ray.storage.dataset_writer import DatasetWriter
from decode_ray.storage.folder import LISTING_LAG_S
from decode_ray.storage.shards import Shard

_SMALLEST_SHARD, _LARGEST_SHARD = 8, 128
_DEATHS_PER_SOURCE = 2
_START_UP_S = 20


def _shards(gaps: list[Shard], workers: int) -> Iterator[Shard]:
    """Small at the start, so that something is saved soon, and at the end, so that the actors finish together."""
    left, made = sum(gap.rows for gap in gaps), 0
    for split, start, stop in gaps:
        while start < stop:
            rows = min(max(left // (4 * workers) * (made >= workers), _SMALLEST_SHARD), _LARGEST_SHARD, stop - start)
            yield Shard(split, start, start + rows)
            start, left, made = start + rows, left - rows, made + 1


def _audits(writer: DatasetWriter, count: int) -> list[Audit]:
    """The first signals that no manifest vouches for yet."""
    new = (Audit(split, row) for split, rows in writer.counts for row in range(getattr(writer.finished, split), rows))
    signals = (audit for audit in new if has_signal(audit.row, writer.recipe))
    return list(
        itertools.islice(signals, count if writer.recipe.engine == "fast" and writer.recipe.signal_fraction else 0)
    )


def expected_s(recipe: Recipe, rows: int) -> float:
    """The time of one core of a 2.8 GHz Xeon, from the benchmark's figures for a year at 15 s."""
    features, signal_s = recipe.features, 0.012 if recipe.waveform.family == "aak" else 0.07
    signal_s = 10 if recipe.engine == "reference" else signal_s
    row_s = 0.025 + recipe.signal_fraction * signal_s + 0.5 * (not recipe.has_ideal_noise)
    row_s += 0.6 * features.tracks + (1.1 + 2.1 * features.depth) * features.inspirals
    return rows * row_s * recipe.sampling.samples * 15 / YEAR_S


def _duration(seconds: float) -> str:
    minutes = math.ceil((seconds + _START_UP_S) / 60)
    return "a minute" if minutes == 1 else f"{minutes} minutes" if minutes < 120 else f"{minutes / 60:.1f} hours"


def fill(writer: DatasetWriter, resources: Resources) -> list[dict[str, Any]]:
    """Write every missing shard, and return the audits. A source that kills its actor twice is given up."""
    total, sampling = sum(rows for _, rows in writer.counts), writer.recipe.sampling
    timeout_s = resources.sample_timeout_s * max(1, sampling.samples * 15 / YEAR_S)
    audited: dict[str, dict[str, Any]] = {}
    deaths: collections.Counter[Draw] = collections.Counter()
    has_failed = False  # until then the actors do not wait to put each source on record

    def attempt(workers: int, gpu_share: float) -> Iterator[int]:
        """Yields the number of rows that there are, after each task."""
        nonlocal has_failed
        gaps = list(writer.gaps())
        audits = [audit for audit in _audits(writer, resources.audit_signals) if sample_id(*audit) not in audited]
        shards, done = list(_shards(gaps, workers)), total - sum(gap.rows for gap in gaps)
        if not (tasks := [*shards[:workers], *audits, *shards[workers:]]):
            return
        expected = _duration(expected_s(writer.recipe, total - done) / workers)
        say(f"This should take {'less than' if gpu_share else 'about'} {expected}, with {workers} workers")
        fatal = {draw for draw, count in deaths.items() if count >= _DEATHS_PER_SOURCE}
        with watching(silence_s=timeout_s + 30) as ledger:
            terms = writer.folder, writer.recipe, writer.files, gpu_share > 0, fatal, ledger, timeout_s, has_failed
            try:
                for _, result in stream(functools.partial(Generator, *terms), tasks, workers, gpu_share):
                    if isinstance(result, int):
                        done += result
                    else:
                        audited[result["sample_id"]] = _passed(result)
                    yield done
            except ray.exceptions.RayError as error:
                has_failed = True
                if draw := ray.get(ledger.task_of.remote(getattr(error, "actor_id", None))):
                    deaths[draw] += 1
                raise

    with progress("Generating", total) as show:
        for done in restarting(attempt, resources, "generation", sampling.samples):
            show(done)
    _await_shards(writer)
    return list(audited.values())


def _await_shards(writer: DatasetWriter) -> None:
    """Every shard was reported as written. A network disk may take a minute to show them; another disk never will."""
    deadline_s = time.monotonic() + LISTING_LAG_S
    while (gap := next(writer.gaps(), None)) is not None:
        if time.monotonic() > deadline_s:
            raise RunError(
                f"the workers wrote {gap.name}, but it is not in {writer.folder}: use a folder that all share"
            )
        time.sleep(1)


def _passed(audit: dict[str, Any]) -> dict[str, Any]:
    if not audit["within_bounds"]:
        raise RunError(
            f"the audit of {audit['sample_id']} failed, so the dataset is left unfinished: "
            f"the fast engine differs from FEW and lisa-on-gpu by a mismatch of {audit['mismatch']:.2g}, "
            f"and by {audit['amplitude_error']:.2%} in amplitude"
        )
    return audit
