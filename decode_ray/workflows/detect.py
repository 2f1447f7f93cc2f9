"""`detect`: a verdict on each of an analyst's files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.detection.candidates import covering
from decode_ray.detection.detector import Detector
from decode_ray.detection.scan import Verdict, check_fpr, check_resolution, scan
from decode_ray.errors import RunError, UserError
from decode_ray.simulation.record import Record
from decode_ray.storage.folder import Folder
from decode_ray.storage.observations import read_observation
from decode_ray.workflows.models import Model, load_model

POSITIONAL = "files"
COLUMNS = ("file", "score", "false_alarm_probability", "detected", "candidates", "other_sources", "lines")


def _page(file: str, detector: Detector, record: Record, verdict: Verdict) -> str:
    from decode_ray.detection.attribution import influence
    from decode_ray.reporting.page import render
    from decode_ray.reporting.verdict import verdict_sections

    sampling = covering(detector, record).preprocessing.sampling
    first = round((verdict.loudest.start_s - record.start_s) / record.cadence_s)
    channels = record.channels[:, first : first + sampling.samples]
    return render(file, verdict_sections(verdict, channels, sampling, influence(detector, verdict.features)))


@own_environment()
def detect(
    files: Sequence[str | Path] | str | Path,
    model: Model = "pretrained:default",
    fpr: float = 0.01,
    report: str | Path | None = None,
    streams: Sequence[str] = (),
    trust_code: bool = False,
    depth: float | None = None,
) -> list[dict[str, Any]]:
    """Score TDI files.

    Args:
        files: Files of A and E or of X, Y and Z, against time in seconds.
        model: A model folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION`, `pretrained:paper` or `pretrained:default`.
        fpr: The false-alarm probability, for a whole file, at which to call it a detection.
        report: A folder in which to write a page on each file.
        streams: The groups to add up, in a file that keeps each source and each noise apart, as Yorsh's do.
        trust_code: Let the model run the code that it names.
        depth: How much the search spends, from 0.01 to 16 times its default. By default, as in the model's training.

    Returns:
        For each file in order, its `score`, its `false_alarm_probability`, whether it is `detected`, its `tracks`, its
        EMRI `candidates` and its `other_sources`. A file that cannot be used has an `error`, and None for the first
        three. A page that cannot be written leaves a `report_error` beside the score.
    """
    check_fpr(fpr)
    detector = load_model(model, trust_code).at_depth(depth)
    check_resolution(detector, fpr)
    pages = None if report is None else Folder.for_output(report)
    results: list[dict[str, Any]] = []
    names: set[str] = set()
    for file in map(str, [files] if isinstance(files, str | Path) else files):
        try:
            record = read_observation(file, detector.card.recipe.sampling.cadence_s, streams)
            verdict = scan(detector, record, fpr)
        except UserError as error:
            unscored = dict.fromkeys(("score", "false_alarm_probability", "detected"))
            results.append({"file": file} | unscored | {"error": str(error)})
            continue
        results.append({"file": file} | verdict.summary() | {"layout": record.layout})
        if pages is not None:
            name = Path(file).name if Path(file).name not in names else f"{Path(file).name}-{len(results)}"
            names.add(name)
            try:
                pages.check_replaceable(f"{name}.html", "<h2>Spectrum and gaps</h2>", "--report")
                pages.write(f"{name}.html", _page(file, detector, record, verdict).encode(errors="replace"))
                results[-1]["report"] = str(pages / f"{name}.html")
            except (UserError, RunError) as error:
                results[-1]["report_error"] = str(error)
    return results
