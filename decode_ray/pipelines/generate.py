"""`generate`: make, resume, grow or repair a dataset."""

import collections
import functools
import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

from decode_ray.compute.device import has_cupy
from decode_ray.config.physics import YEAR_S
from decode_ray.config.settings import Recipe, Resources, Settings
from decode_ray.console import progress, say
from decode_ray.errors import RunError
from decode_ray.features.samples import Draw, has_signal, sample_id
from decode_ray.physics.orbits import load_orbits
from decode_ray.physics.prior import check_prior
from decode_ray.physics.waveforms import MARGIN_S
from decode_ray.pipelines.capacity import actor_pool, check_visible, shrunk
from decode_ray.pipelines.connection import connected
from decode_ray.pipelines.failures import explained, root_cause
from decode_ray.pipelines.generator import Audit, Generator
from decode_ray.pipelines.pool import stream
from decode_ray.pipelines.watchdog import watching
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.draft import Draft, input_files
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked
from decode_ray.storage.shards import Shard

_SMALLEST_SHARD, _LARGEST_SHARD = 8, 128
_DEATHS_PER_SOURCE = 2
_FRUITLESS_ROUNDS = 6
_LISTING_LAG_S = 70


def check_inputs(recipe: Recipe) -> None:
    if recipe.signal_fraction:
        check_prior(recipe.prior, recipe.simulation)
    load_orbits(recipe.instrument, recipe.sampling.duration_s + MARGIN_S)
    if recipe.waveform.custom is not None:
        from decode_ray.physics.waveforms.custom import check_custom

        check_custom(recipe.waveform.custom)


def _shards(gaps: list[Shard], workers: int) -> Iterator[Shard]:
    """Small at the start, so that something is saved soon, and at the end, so that the actors finish together."""
    left, made = sum(gap.rows for gap in gaps), 0
    for split, start, stop in gaps:
        while start < stop:
            rows = min(max(left // (4 * workers) * (made >= workers), _SMALLEST_SHARD), _LARGEST_SHARD, stop - start)
            yield Shard(split, start, start + rows)
            start, left, made = start + rows, left - rows, made + 1


def _audits(draft: Draft, count: int) -> list[Audit]:
    """The first signals that no manifest vouches for yet."""
    new = (Audit(split, row) for split, rows in draft.counts for row in range(getattr(draft.finished, split), rows))
    signals = (audit for audit in new if has_signal(audit.row, draft.recipe))
    return list(
        itertools.islice(signals, count if draft.recipe.engine == "fast" and draft.recipe.signal_fraction else 0)
    )


def _fill(draft: Draft, resources: Resources) -> list[dict[str, Any]]:
    """Write every missing shard, and return the audits. When an actor or a node dies, start again on what is left."""
    total, sampling = sum(rows for _, rows in draft.counts), draft.recipe.sampling
    timeout_s = resources.sample_timeout_s * max(1, sampling.samples * 15 / YEAR_S)
    audited: dict[str, dict[str, Any]] = {}
    deaths: collections.Counter[Draw] = collections.Counter()
    fruitless = 0
    with progress("Generating", total) as show:
        while True:
            gaps = list(draft.gaps())
            audits = [audit for audit in _audits(draft, resources.audit_signals) if sample_id(*audit) not in audited]
            if not gaps and not audits:
                return list(audited.values())
            done = total - sum(gap.rows for gap in gaps)
            workers, gpu_share = actor_pool(resources, has_cupy())
            shards = list(_shards(gaps, workers))
            fatal = {draw for draw, count in deaths.items() if count >= _DEATHS_PER_SOURCE}
            with watching(silence_s=timeout_s + 30) as ledger:
                factory = functools.partial(
                    Generator, draft.folder, draft.recipe, gpu_share > 0, fatal, ledger, timeout_s
                )
                try:
                    for _, result in stream(
                        factory, [*shards[:workers], *audits, *shards[workers:]], workers, gpu_share
                    ):
                        fruitless = 0
                        if isinstance(result, int):
                            show(done := done + result)
                        else:
                            audited[result["sample_id"]] = _passed(result)
                except ray.exceptions.RayError as error:
                    if (fruitless := fruitless + 1) >= _FRUITLESS_ROUNDS:
                        raise explained(error, "generation") from error
                    if draw := ray.get(ledger.task_of.remote(getattr(error, "actor_id", None))):
                        deaths[draw] += 1
                    say(f"An actor failed, so the pool starts again on what is missing: {root_cause(error)}")
                    resources = shrunk(resources)
                else:
                    _await_shards(draft)


def _await_shards(draft: Draft) -> None:
    """Every shard was reported as written. A network disk may take a minute to show them; another disk never will."""
    deadline_s = time.monotonic() + _LISTING_LAG_S
    while (gap := next(draft.gaps(), None)) is not None:
        if time.monotonic() > deadline_s:
            raise RunError(
                f"the workers wrote {gap.name}, but it is not in {draft.folder}: use a folder that all share"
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


def generate(out: str | Path, settings: Settings | None = None) -> dict[str, Any]:
    started_s, settings = time.perf_counter(), settings or Settings()
    check_inputs(settings.recipe)
    with locked(folder := Folder.for_output(out)):
        draft = Draft(folder, settings.recipe, settings.counts)
        new_rows = 0
        if not draft.is_finished():
            with connected(settings.resources):
                actor_pool(settings.resources.changed({"workers": settings.resources.workers or 1}), has_cupy())
                check_visible(folder)
                for file in input_files(draft.recipe).values():
                    check_visible(Folder.at(file.parent), file.name)
                for name in draft.begin():
                    say(f"{name} was damaged, and will be made again")
                new_rows = sum(gap.rows for gap in draft.gaps())
                draft.finish(_fill(draft, settings.resources))
    manifest = Dataset.open(folder).manifest
    return {
        "data": str(folder),
        "samples": sum(manifest["counts"].values()),
        "new_samples": new_rows,
        "seconds": time.perf_counter() - started_s,
        "counts": manifest["counts"],
        "failures": len(manifest["failures"]),
        "worst_audit_mismatch": max((audit["mismatch"] for audit in manifest["audits"]), default=None),
    }
