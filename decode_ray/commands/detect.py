"""`detect`: a verdict on each of an analyst's files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decode_ray.commands.models import Model, opened
from decode_ray.detection.detector import Detector
from decode_ray.detection.scan import Verdict, check_resolution, scan
from decode_ray.errors import RunError, UserError
from decode_ray.features.record import Record
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.observations import read_observation


def _page(file: str, detector: Detector, record: Record, verdict: Verdict) -> str:
    from decode_ray.detection.attribution import influence
    from decode_ray.reporting.page import render
    from decode_ray.reporting.verdict import verdict_sections

    sampling = detector.card.recipe.sampling
    first = round((verdict.loudest.start_s - record.start_s) / record.cadence_s)
    channels = record.channels[:, first : first + sampling.samples]
    return render(file, verdict_sections(verdict, channels, sampling, influence(detector, verdict.features)))


def detect(
    files: Sequence[str | Path] | str | Path,
    model: Model = "pretrained:default",
    fpr: float = 0.01,
    report: str | Path | None = None,
    streams: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """One result a file, in order. That of a file that cannot be used has an `error`, and None for its score.

    A page that cannot be written leaves a `report_error` beside the score.
    """
    if not 0 < fpr < 1:
        raise UserError(f"--fpr must lie between 0 and 1, not {fpr}")
    with opened(model) as folder:
        detector = load_detector(folder)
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
