"""`campaign`: how many of a population's sources `detect` finds."""

import contextlib
import math
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.config.environment import own_environment
from decode_ray.config.physics import Simulation
from decode_ray.config.settings import Recipe, Settings
from decode_ray.detection.candidates import covering
from decode_ray.detection.detector import Detector
from decode_ray.detection.scan import check_resolution
from decode_ray.distributed.campaigns import identity_of, run_studies
from decode_ray.distributed.connection import connected
from decode_ray.distributed.mission import run_mission
from decode_ray.distributed.trials import FAILED, FAINT, INJECTED, Row, Study, is_detected
from decode_ray.errors import UserError
from decode_ray.evaluation.census import horizons, number_detected
from decode_ray.evaluation.matching import LEAST_TRACK_SNR
from decode_ray.evaluation.rates import proportion
from decode_ray.evaluation.recovery import recovery
from decode_ray.evaluation.selection import fit_selection
from decode_ray.features.sets import SEARCHES
from decode_ray.physics.catalogue import read_catalogue
from decode_ray.physics.cosmology import redshift_at
from decode_ray.reporting.campaign import campaign_sections
from decode_ray.reporting.estimates import recovery_sections
from decode_ray.reporting.page import render
from decode_ray.simulation.record import Record
from decode_ray.simulation.scenarios import OWN
from decode_ray.storage.campaign import MARK, TABLE, as_table, write_table
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked
from decode_ray.storage.observations.writer import check_replaceable, write_observation
from decode_ray.workflows.generate import check_sources
from decode_ray.workflows.models import Model, check_lists_candidates, load_model
from decode_ray.workflows.selection import injected

SECTIONS = (
    "simulation",
    "population",
    "laws",
    "prior",
    "snr",
    "distances",
    "snr_cut",
    "cosmology",
    "seed",
    "disturbances",
    "resources",
)
COLUMNS = ("horizons", "parameters", "failures")
RESUMES = True

_DRAWS, _MOST = 200, 10**6
_TITLE, _REPORT, _MISSION = "Campaign on ", "report.html", "mission.h5"


def _check_model(detector: Detector, recipe: Recipe, fpr: float, mission: bool) -> None:
    sampling = detector.card.recipe.sampling
    if recipe.sampling.cadence_s != sampling.cadence_s:
        raise UserError(
            f"sampling.cadence_s is {recipe.sampling.cadence_s:g}, but the model reads {sampling.cadence_s:g}"
        )
    if mission and detector.card.network.input not in SEARCHES:
        raise UserError("--mission tells sources apart by their tracks, and this model gives none")
    unbroken = Record(np.broadcast_to(0.0, (2, recipe.sampling.samples)), sampling.cadence_s)
    try:
        windows = covering(detector, unbroken).windows
    except UserError as error:
        raise UserError(f"sampling.duration_years: {error}") from None
    check_resolution(detector, fpr, windows)


def _with_verdicts(rows: list[Row], detector: Detector, fpr: float, cosmology: str) -> list[Row]:
    has_tracks = detector.card.network.input in SEARCHES
    distances = [row.get("distance_gpc", math.nan) if row["status"] != FAILED else math.nan for row in rows]
    judged = []
    for row, redshift in zip(rows, redshift_at(distances, cosmology).tolist(), strict=True):
        detected = is_detected(detector, row, fpr)
        verdict: Row = {
            "detected": detected,
            "found": detected and (not has_tracks or row["track_snr"] >= LEAST_TRACK_SNR),
        }
        verdict["doubled"] = is_detected(detector, row | {"score": row.get("second_score")}, fpr)
        if row.get("score") is not None:
            verdict["false_alarm_probability"] = detector.false_alarm_probability(row["score"], row["windows"])
        judged.append(row | verdict | ({} if math.isnan(redshift) else {"redshift": redshift}))
    return judged


def _seen_as(row: Row, detector: Detector, fpr: float) -> str:
    """What `detect` says that the record holds."""
    if row["score"] is None:
        return "no verdict"
    if is_detected(detector, row, fpr):
        return "EMRI"
    return row["other_kind"] if is_detected(detector, row | {"score": row.get("other_score")}, fpr) else "nothing"


def _counts(rows: list[Row], alarms: list[bool], total: float) -> dict[str, Any]:
    tried = [row for row in rows if row["status"] == INJECTED]
    found, failed = (
        sum(row["found"] for row in rows),
        [pair for pair in enumerate(rows, 1) if pair[1]["status"] == FAILED],
    )
    return {
        "sources": len(rows),
        "below_snr_cut": sum(row["status"] == FAINT for row in rows),
        "injected": len(tried),
        "no_verdict": sum(row["score"] is None for row in tried),
        "found": found,
        "doubled": sum(row["doubled"] for row in rows),
        "detected_fraction": proportion(found, len(tried))._asdict() if tried else None,
        "number_detected": dict(
            zip(("expected", "low", "high"), number_detected(found, len(rows), total), strict=True)
        ),
        "noise_records": len(alarms),
        "false_alarms": proportion(sum(alarms), len(alarms))._asdict() if alarms else None,
        "failures": [{"row": row.get("catalogue_row", number), "reason": row["reason"]} for number, row in failed],
    }


@own_environment()
def campaign(
    out: str | Path,
    sources: int | None = None,
    records: int = 100,
    mission: bool = False,
    model: Model = "pretrained:default",
    fpr: float = 0.01,
    total: float | None = None,
    settings: Settings | None = None,
    trust_code: bool = False,
    depth: float | None = None,
    estimate: bool = False,
) -> dict[str, Any]:
    """Inject a population, and count the sources that detect finds.

    Args:
        out: The folder for `sources.parquet` and `report.html`. Run again, it resumes, or adds to what is there.
        sources: How many to take. By default, every row of a catalogue once, or else 200.
        records: Records of noise alone, on which to count false alarms.
        mission: Put all the sources in one record, `mission.h5`, and not each in its own noise.
        model: A model folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION`, `pretrained:paper` or `pretrained:default`.
        fpr: The false-alarm probability, for a whole record, at which to detect.
        total: How many such sources the Universe has, for the number detected. By default, a catalogue's rows.
        settings: The population, the waveform, the instrument, the disturbances, the seed and the resources.
        trust_code: Let the model run the code that it names.
        depth: How much the search spends, from 0.01 to 16 times its default. By default, as in the model's training.
        estimate: Also fit each source that is detected, as `estimate` does, and compare the result with the truth.

    Returns:
        How many sources were `injected` and `found`, the `table`, the `report`, the `number_detected` and the
        `false_alarms` with 95 % intervals, the `horizons` by mass, and the `failures` that could not be simulated.
        With `estimate`, also how many were `recovered` and `converged`, and the errors in their `parameters`.
    """
    started_s, settings = time.perf_counter(), (settings or Settings()).for_drawing()
    if not (0 < fpr < 1 and 0 <= records <= _MOST and 1 <= (1 if sources is None else sources) <= _MOST):
        raise UserError(f"--fpr must lie between 0 and 1, --sources be 1 to {_MOST:,}, and --records 0 to that")
    if total is not None and not 0 < total < math.inf:
        raise UserError(f"--total must be a positive number, not {total}")
    recipe = settings.recipe.changed({"signal_fraction": 1, "split_catalogue": False, "noise": "auto"})
    check_sources(recipe)
    listed = len(read_catalogue(recipe.catalogue)) if recipe.catalogue else None
    count, detector = sources or listed or _DRAWS, load_model(model, trust_code).at_depth(depth)
    _check_model(detector, recipe, fpr, mission)
    if estimate_fpr := fpr if estimate else None:
        check_lists_candidates(detector, "--estimate")
    with locked(folder := Folder.for_output(out)):
        folder.check_replaceable(_REPORT, f"<title>{_TITLE}")
        folder.check_replaceable(TABLE, MARK)
        study = Study(recipe, OWN, 0 if mission else count, records, redraws=False, estimate_fpr=estimate_fpr)
        if mission:
            check_replaceable(folder, _MISSION)
        with connected(settings.resources) if mission else contextlib.nullcontext():  # one Ray for both parts
            rows, noise = run_studies({"": study}, detector, folder, settings.resources)[""]
            if mission:
                rows, record = run_mission(recipe, count, detector, folder, settings.resources, estimate_fpr)
        rows = _with_verdicts(rows, detector, fpr, recipe.cosmology)
        how = {"model": str(model), "weights": identity_of(detector), "fpr": fpr, "mission": mission, "depth": depth}
        write_table(folder, table := as_table(rows, recipe, how))
        result: dict[str, Any] = {"table": str(folder / TABLE), "report": str(folder / _REPORT), "fpr": fpr}
        if mission:
            write_observation(folder, _MISSION, record, {"settings": recipe.model_dump(mode="json"), "sources": rows})
            result["record"] = str(folder / _MISSION)

        total = total or listed or count
        result |= _counts(rows, [is_detected(detector, row, fpr) for row in noise], total)
        result["seen_as"] = {
            name: dict(Counter(_seen_as(row, detector, fpr) for row in part))
            for name, part in (("sources", [row for row in rows if row["status"] == INJECTED]), ("noise", noise))
        }
        columns, found = injected(table)
        selection = fit_selection(columns, found, recipe.sampling.duration_years) if len(found) else None
        result["horizons"] = horizons(columns, selection, recipe.cosmology) if selection else []
        shown = {
            key: value
            for key, value in recipe.flat().items()
            if key.split(".")[0] in (*SECTIONS, *Simulation.model_fields)
        }
        sections = campaign_sections(result, total, columns, found, how | shown)
        if estimate:
            result |= recovery(tried := [row for row in rows if row["status"] == INJECTED])
            sections[1:1] = recovery_sections(result, tried)
        folder.write(_REPORT, render(f"{_TITLE}{recipe.population}", sections).encode(errors="replace"))
    return result | {"seconds": time.perf_counter() - started_s}
