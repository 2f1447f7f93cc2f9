"""`estimate`: the parameters of each source in an analyst's file."""

import hashlib
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings
from decode_ray.console import say
from decode_ray.detection.scan import check_fpr, check_resolution
from decode_ray.distributed.campaigns import identity_of, key_of
from decode_ray.distributed.fits import runners
from decode_ray.errors import UserError
from decode_ray.inference.sources import Estimated, fit_sources
from decode_ray.inference.summary import sample_columns, summary
from decode_ray.reporting.estimates import estimate_sections, fit_figures
from decode_ray.reporting.page import Section, render, settings_table
from decode_ray.simulation.own_noise import check_unit
from decode_ray.storage import estimates
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked
from decode_ray.storage.observations import read_observation
from decode_ray.storage.observations.writer import write_observation
from decode_ray.workflows.models import Model, check_lists_candidates, load_model

SECTIONS = ("instrument", "resources")
POSITIONAL = "file"
COLUMNS = ("candidates",)
RESUMES = True


class _Described(NamedTuple):
    row: dict[str, Any]
    samples: dict[str, np.ndarray] | None
    figures: list[Any]
    is_finished: bool
    how: dict[str, Any]


def _described(one: Estimated) -> _Described:
    samples, observed = sample_columns(one.fit) if one.fit.converged else None, one.fit.observed
    how = {"unit": observed.unit, "tdi": observed.simulation.instrument.tdi}
    return _Described(summary(one, samples), samples, fit_figures(one), one.fit.is_finished, how)


@own_environment()
def estimate(
    file: str | Path,
    out: str | Path,
    model: Model = "pretrained:default",
    fpr: float = 0.01,
    time_limit: float | None = None,
    unit: float | None = None,
    streams: Sequence[str] = (),
    settings: Settings | None = None,
    trust_code: bool = False,
    depth: float | None = None,
) -> dict[str, Any]:
    """Measure the parameters of each EMRI in a TDI file.

    Args:
        file: A file of A and E or of X, Y and Z, of up to eight years. Its first sample is t = 0 of the sources.
        out: The folder for each source's file and samples, `residual.h5` and `report.html`. Run again, it resumes.
        model: The one that finds the candidates: a model folder, an MLflow URI or `pretrained:default`.
        fpr: The false-alarm probability, for the whole file, at which a candidate is fitted.
        time_limit: Seconds after which no further step begins. What is known by then is written.
        unit: The file's value for a fractional frequency of 1. By default that is told from its noise.
        streams: The groups to add up, in a file that keeps each source and each noise apart.
        settings: The instrument, whose orbit the record begins with, and the resources.
        trust_code: Let the model run the code that it names.
        depth: How much the search for candidates spends, from 0.01 to 16 times its default.

    Returns:
        The `candidates`, loudest first, and whether the work is `finished`. Each has its `snr`, whether it has
        `converged`, its `source`, `ranges` and `rivals`, and if it converged, its `covariance` and a file of `samples`.
    """
    started_s, settings = time.monotonic(), settings or Settings()
    if time_limit is not None and not time_limit > 0:
        raise UserError(f"--time-limit must be a positive number of seconds, not {time_limit}")
    check_fpr(fpr)
    check_unit(unit)
    detector = load_model(model, trust_code).at_depth(depth)
    check_lists_candidates(detector, "estimate")
    check_resolution(detector, fpr)
    try:
        record = read_observation(file, detector.card.recipe.sampling.cadence_s, streams)
    except UserError as error:
        raise UserError(f"{file}: {error}") from None
    terms: dict[str, Any] = {
        "file": hashlib.sha256(np.ascontiguousarray(record.channels)).hexdigest(),
        "model": identity_of(detector),
    }
    terms |= {"instrument": settings.instrument.model_dump(exclude_unset=True), "unit": unit}
    with locked(folder := Folder.for_output(out)):
        estimates.begin(folder, terms)
        steps = folder / estimates.STEPS / key_of(settings.recipe, terms)
        with runners(steps, settings.resources, started_s + (time_limit or math.inf)) as runner_for:
            try:
                found, residual = fit_sources(detector, record, settings.simulation, fpr, _described, unit, runner_for)
            except UserError as error:
                raise UserError(f"{file}: {error}") from None
        rows = [
            one.row | estimates.write_candidate(folder, number, one.row["source"], one.samples, terms)
            for number, one in enumerate(found, start=1)
        ]
        estimates.remove_candidates_from(folder, len(rows) + 1)
        how = {"file": str(file), "model": str(model), "fpr": fpr, "start_s": record.start_s}
        how |= found[0].how if found else {}
        subtracted = [row["source"] for row in rows if row["converged"]]
        write_observation(folder, estimates.RESIDUAL, residual, how | {"subtracted": subtracted})
        sections = estimate_sections([one.figures for one in found], rows)
        sections.append(Section("Settings", table=settings_table(how)))
        folder.write(estimates.REPORT, render(f"Sources in {file}", sections).encode(errors="replace"))
        result = how | {"finished": all(one.is_finished for one in found), "candidates": rows}
        result |= {"residual": str(folder / estimates.RESIDUAL), "report": str(folder / estimates.REPORT)}
        estimates.describe(folder, terms, result)
    if not result["finished"]:
        say("The time limit came before the end. The same command goes on from here.")
    return result | {"seconds": time.monotonic() - started_s}
