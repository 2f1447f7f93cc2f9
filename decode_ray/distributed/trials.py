"""What one actor of a campaign does: simulate a record, and put it through what `detect` does."""

import functools
import math
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from decode_ray.compute.device import get_device
from decode_ray.config.physics import Source
from decode_ray.config.settings import Recipe
from decode_ray.config.user_code import Files
from decode_ray.errors import NoVerdictError, SourceError
from decode_ray.evaluation.efficiency import SOURCE_COLUMNS
from decode_ray.evaluation.matching import snr_on_track
from decode_ray.features.samples import SampleMaker
from decode_ray.physics.populations import Member
from decode_ray.physics.signal import Signal, WhitenedSignal
from decode_ray.simulation.injection import Injection
from decode_ray.simulation.observation import plunge_years
from decode_ray.simulation.record import Record
from decode_ray.simulation.scenarios import injector_for, scenario_recipe, with_source

if TYPE_CHECKING:
    from decode_ray.detection.detector import Detector
    from decode_ray.storage.detectors import Packed

type Row = dict[str, Any]
type Task = tuple[str, bool, tuple[int, ...]]  # a study's name, whether its records hold a source, and their indices

INJECTED, FAINT, FAILED = "injected", "below the SNR cut", "not simulated"

COMPARED_TRACKS, PATH_POINTS = 3, 257  # of a candidate's loudest tracks, to tell whose they are


class Study(NamedTuple):
    """So many records with one source each, and so many of noise alone."""

    recipe: Recipe
    scenario: str | None  # of the noise. None takes the rows of the recipe's test split, which are quicker to make.
    signals: int
    records: int
    redraws: bool = True  # whether another source takes the place of one that cannot be simulated, or is too faint
    files: Files | None = (
        None  # the banks and the code of a dataset's features; by default, those that the recipe names
    )
    estimate_fpr: float | None = None  # at which each source's candidates are fitted too


def is_detected(detector: "Detector", row: Row, fpr: float) -> bool:
    return row.get("score") is not None and detector.false_alarm_probability(row["score"], row["windows"]) <= fpr


def listed(member: Member, status: str, reason: str | None = None) -> Row:
    """What is known of a source before it is simulated."""
    keys = {name: value for name, value in member.keys.items() if math.isfinite(value) and name != "snr"}
    return (
        keys | {"status": status, "reason": reason} | ({} if member.row is None else {"catalogue_row": member.row + 1})
    )


def described(injection: Injection, signal: Signal, snr: float, snr_cut: float) -> Row:
    """A source's row, when it was added as this signal."""
    row = {"plunge_years": plunge_years(signal)} | listed(injection.member, INJECTED if snr >= snr_cut else FAINT)
    row.pop("redshift", None)  # the distance may have changed
    return row | injection.columns(snr, signal.unit / injection.signal.unit)


def source_in(row: Row) -> Source:
    return Source(**{name: row[name] for name in Source.model_fields})


class Judged(NamedTuple):
    verdict: Row  # on the whole record
    candidates: list[tuple[float, list[tuple[np.ndarray, np.ndarray]]]]  # each one's score, and its loudest tracks


def judged(detector: "Detector", record: Record, device: Any) -> Judged:
    """A model that lists no candidates has one, with all its tracks. Each track is its times and its frequencies."""
    from decode_ray.detection.scan import scan

    started_s = time.process_time()
    try:
        verdict = scan(detector, record, 1.0, device)
    except NoVerdictError as error:
        return Judged({"score": None, "reason": str(error)}, [])
    row: Row = {"score": verdict.score, "windows": verdict.windows, "core_seconds": time.process_time() - started_s}
    found = [(one.score, one.start_s, one.finding.tracks[:COMPARED_TRACKS]) for one in verdict.candidates]
    if found:
        row["statistic"] = max(one.finding.statistic for one in verdict.candidates)
    if verdict.other_sources:
        row |= {
            "other_kind": verdict.other_sources[0].finding.kind.value,
            "other_score": verdict.other_sources[0].score,
        }
    return Judged(
        row | ({"second_score": found[1][0]} if len(found) > 1 else {}),
        [
            (score, [(start_s + times_s, hz) for times_s, hz in (track.path(PATH_POINTS) for track in tracks)])
            for score, start_s, tracks in found or [(verdict.score, verdict.loudest.start_s, tuple(verdict.tracks))]
        ],
    )


def track_snr(signal: WhitenedSignal, paths: list[tuple[np.ndarray, np.ndarray]], start_s: float = 0.0) -> float:
    """The greatest share of the signal's SNR on any of these tracks, when it starts at `start_s`."""
    return max((snr_on_track(signal, times_s - start_s, hz) for times_s, hz in paths), default=0.0) / signal.snr


class Trials:
    def __init__(self, studies: Mapping[str, Study], judges: "Packed | set[str]", on_gpu: bool) -> None:
        """`judges` is a model, or else the columns of features that the driver is to score."""
        self._studies, self._device = studies, get_device("gpu" if on_gpu else "cpu")
        self._maker = functools.lru_cache(maxsize=1)(
            lambda name: SampleMaker(studies[name].recipe, self._device, files=studies[name].files)
        )
        if isinstance(judges, set):
            self._columns = [*SOURCE_COLUMNS, *judges]
        else:
            from decode_ray.storage.detectors import unpack  # which imports torch

            self._detector = unpack(judges)

    def _with_source(self, study: Study, scenario: str, index: int) -> Row:
        injector = injector_for(scenario_recipe(study.recipe, scenario).model_dump_json(), self._device)
        member = injector.member("test", index)
        try:
            injection = (
                injector.injection("test", index) if study.redraws else injector.simulated(member, "test", index)
            )
            record, signal, snr, start_s = with_source(study.recipe, scenario, index, injection)
        except SourceError as error:
            return listed(member, FAILED, str(error)) | {"score": None}
        assert signal is not None
        row = described(injection, signal, snr, 0 if study.redraws else study.recipe.snr_cut)
        if row["status"] == FAINT:
            return row | {"score": None}
        verdict, candidates = judged(self._detector, whole := record(), self._device)
        row |= verdict | {
            "track_snr": snr * track_snr(injection.whitened, candidates[0][1] if candidates else [], start_s)
        }
        if study.estimate_fpr and is_detected(self._detector, row, study.estimate_fpr):
            from decode_ray.inference.comparison import compared
            from decode_ray.inference.sources import fit_sources

            started_s, compare = time.process_time(), functools.partial(compared, source=source_in(row), signal=signal)
            fits = fit_sources(self._detector, whole, study.recipe.simulation, study.estimate_fpr, compare, 1.0)[0]
            row |= fits[0] | {"estimate_seconds": time.process_time() - started_s} if fits else {}
        return row

    def _row(self, name: str, with_signal: bool, index: int) -> Row:
        study = self._studies[name]
        if study.scenario is None:
            row = self._maker(name).row("test", index)[0]
            return {column: row.get(column) for column in self._columns}
        if with_signal:
            return self._with_source(study, study.scenario, index)
        return judged(
            self._detector, with_source(study.recipe, study.scenario, index, None).record(), self._device
        ).verdict

    def __call__(self, task: Task) -> Sequence[Row]:
        return [self._row(*task[:2], index) for index in task[2]]
