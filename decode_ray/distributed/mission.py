"""A whole population in one record: summed on the pool of actors, searched once, and matched to the tracks."""

import functools
import itertools
import json
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.numpy

from decode_ray.compute.device import get_device
from decode_ray.config.settings import Recipe, Resources
from decode_ray.console import progress
from decode_ray.detection.detector import Detector
from decode_ray.distributed.campaigns import identity_of, key_of
from decode_ray.distributed.capacity import check_inputs_visible
from decode_ray.distributed.connection import connected
from decode_ray.distributed.fits import runners
from decode_ray.distributed.pool import persist
from decode_ray.distributed.trials import (
    COMPARED_TRACKS,
    FAILED,
    INJECTED,
    PATH_POINTS,
    Judged,
    Row,
    described,
    judged,
    listed,
    source_in,
    track_snr,
)
from decode_ray.errors import SourceError
from decode_ray.evaluation.matching import LEAST_TRACK_SNR
from decode_ray.inference.comparison import compared, overlap
from decode_ray.inference.sources import Estimated, fit_sources
from decode_ray.simulation.injection import Injector
from decode_ray.simulation.noise import Noise
from decode_ray.simulation.record import Record
from decode_ray.storage.folder import Folder

_SOURCES_PER_TASK = 25
_SAVE_EVERY_S = 20.0
_LEAST_OVERLAP = 0.3


def _noise(recipe: Recipe) -> Noise:
    return Noise(recipe.simulation, recipe.disturbances, np.random.default_rng(recipe.seed))


class _Adder:
    def __init__(self, recipe: Recipe, on_gpu: bool) -> None:
        self._recipe, self._noise = recipe, _noise(recipe)
        self._injector = Injector(recipe, get_device("gpu" if on_gpu else "cpu"))

    def __call__(self, indices: Sequence[int]) -> tuple[list[Row], np.ndarray]:
        """Each source's row, and the sum of their A and E."""
        rows, channels = [], np.zeros((2, self._recipe.sampling.samples))
        for index in indices:
            member = self._injector.member("test", index)
            try:
                injection = self._injector.simulated(member, "test", index)
                signal, snr = injection.placed(self._noise)
            except SourceError as error:
                rows.append(listed(member, FAILED, str(error)))
                continue
            rows.append(described(injection, signal, snr, self._recipe.snr_cut))
            if rows[-1]["status"] == INJECTED:
                channels += signal.channels()
        return rows, channels


def _summed(recipe: Recipe, count: int, folder: Folder, resources: Resources) -> tuple[list[Row], np.ndarray]:
    """The running sum is saved with the rows that are in it, in one file, so the two always agree."""
    file, saved_s = f"{key_of(recipe, count)}.safetensors", time.monotonic()
    rows: dict[int, Row] = {}
    channels = np.zeros((2, recipe.sampling.samples))
    if folder.has(file):
        stored = safetensors.numpy.load(folder.read(file))
        rows, channels = (
            {int(i): row for i, row in json.loads(stored["rows"].tobytes()).items()},
            stored["channels"].copy(),
        )

    def save() -> None:
        text = np.frombuffer(json.dumps(rows).encode(), np.uint8)
        folder.write(file, safetensors.numpy.save({"rows": text, "channels": channels}))

    if tasks := list(itertools.batched((index for index in range(count) if index not in rows), _SOURCES_PER_TASK)):
        with connected(resources), progress("Adding sources", count) as show:
            check_inputs_visible(recipe)
            for indices, (new, part) in persist(
                functools.partial(_Adder, recipe), tasks, resources, samples=channels.shape[1]
            ):
                channels += part
                rows |= dict(zip(indices, new, strict=True))
                if len(rows) == count or time.monotonic() > saved_s + _SAVE_EVERY_S:
                    save()
                    saved_s = time.monotonic()
                show(len(rows))
    return [rows[index] for index in range(count)], channels


def _verdicts(recipe: Recipe, rows: list[Row], found: Judged, has_candidates: bool) -> dict[int, Row]:
    """Each candidate is that of the source which has the most SNR on its tracks. The loudest sources are tried first.

    A source gets the score of its best candidate, and the `second_score` of another if it is listed twice.
    """
    claims = found.candidates
    if not has_candidates:
        claims = [(score, [path]) for score, paths in claims for path in paths]
    injector, best = Injector(recipe), [(LEAST_TRACK_SNR, -1)] * len(claims)
    for snr, index in sorted(
        ((row["snr"], i) for i, row in enumerate(rows) if row["status"] == INJECTED), reverse=True
    ):
        if all(snr <= held for held, _ in best):
            break
        signal = injector.simulated(injector.member("test", index), "test", index).whitened
        best = list(map(max, best, [(snr * track_snr(signal, paths), index) for _, paths in claims]))
    verdicts: dict[int, Row] = {}
    for (score, _), (held, index) in zip(claims, best, strict=True):
        if index not in verdicts:
            verdicts[index] = {"score": score, "track_snr": held}
        elif has_candidates:
            verdicts[index].setdefault("second_score", score)
    return verdicts


def _estimates(
    recipe: Recipe, rows: list[Row], record: Record, detector: Detector, fpr: float, runner_for: Any
) -> dict[int, Row]:
    """Each is that of the source whose signal it overlaps most, or else of the one with most SNR on its tracks."""
    injector, noise = Injector(recipe), _noise(recipe)

    def claim(one: Estimated) -> tuple[tuple[float, float], int, Row]:
        best: tuple[tuple[float, float], int, Row] = (_LEAST_OVERLAP, LEAST_TRACK_SNR), -1, {}
        tracks = one.candidate.finding.tracks
        paths = [track.path(PATH_POINTS) for track in tracks[:COMPARED_TRACKS]]
        least_snr = max(LEAST_TRACK_SNR, tracks[0].snr / 2)
        for index in (index for index, row in enumerate(rows) if row["status"] == INJECTED and row["snr"] > least_snr):
            injection = injector.simulated(injector.member("test", index), "test", index)
            if (held := rows[index]["snr"] * track_snr(injection.whitened, paths)) > LEAST_TRACK_SNR:
                signal = injection.placed(noise)[0]
                if (merit := (max(overlap(one, signal), _LEAST_OVERLAP), held)) > best[0]:
                    best = merit, index, compared(one, source_in(rows[index]), signal)
        return best

    claims = fit_sources(detector, record, recipe.simulation, fpr, claim, 1.0, runner_for)[0]
    return {index: row for _, index, row in sorted(claims, key=lambda claim: claim[0])}


def run_mission(
    recipe: Recipe, count: int, detector: Detector, out: Folder, resources: Resources, estimate_fpr: float | None = None
) -> tuple[list[Row], Record]:
    """Each source's row, with the verdict on it, and that record."""
    rows, channels = _summed(recipe, count, folder := out / "outcomes", resources)
    record = _noise(recipe).record(channels)
    if not folder.has(file := f"{key_of(recipe, count, identity_of(detector))}.json"):
        found = judged(detector, record, get_device("cpu"))
        owners = _verdicts(recipe, rows, found, detector.card.network.input == "inspirals")
        verdict = {key: value for key, value in found.verdict.items() if key in ("score", "windows", "reason")}
        folder.write_json(file, {"verdict": verdict | {"track_snr": 0.0}, "sources": owners})
    stored = folder.read_json(file)
    if estimate_fpr and stored["verdict"]["score"] is not None:
        with runners(folder / key_of(recipe, count, identity_of(detector), "fits"), resources) as runner_for:
            estimates = _estimates(recipe, rows, record, detector, estimate_fpr, runner_for)
        rows = [row | estimates.get(index, {}) for index, row in enumerate(rows)]
    return [
        row | (stored["verdict"] | stored["sources"].get(str(index), {}) if row["status"] == INJECTED else {})
        for index, row in enumerate(rows)
    ], record
