"""`evaluate`: the detection rates of one model or several on a dataset, and their report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import SPLITS, Settings
from decode_ray.console import say
from decode_ray.distributed.scoring import score_split
from decode_ray.errors import UserError
from decode_ray.evaluation.efficiency import SOURCE_COLUMNS, Scored
from decode_ray.evaluation.rates import summarise
from decode_ray.reporting.page import Section, render, settings_table
from decode_ray.reporting.performance import performance_sections
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.folder import Folder
from decode_ray.storage.shards import as_arrays
from decode_ray.tracking.runs import Tracker
from decode_ray.workflows.models import Model, load_model

SECTIONS = ("resources",)
_TITLE, _SCORES_MARK = "Detection performance", "Scored by decode-ray evaluate"


def _write_scores(folder: Folder, tables: dict[str, pa.Table]) -> None:
    named = [table.append_column("model", pa.repeat(name, len(table))) for name, table in tables.items()]
    pq.write_table(
        pa.concat_tables(named).replace_schema_metadata({"about": _SCORES_MARK}), sink := pa.BufferOutputStream()
    )
    folder.write("scores.parquet", sink.getvalue())


@own_environment()
def evaluate(
    model: Model | Sequence[Model],
    data: str | Path,
    out: str | Path,
    split: str = "test",
    settings: Settings | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Measure a model's detection rates, and write a report. Several models are compared on the same rows.

    Args:
        model: A model folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION`, `pretrained:paper` or `pretrained:default`.
        data: The dataset.
        out: The folder for `report.html`, `metrics.json` and `scores.parquet`.
        split: The split to score.
        settings: The resources.
        trust_code: Let the models run the code that they name.

    Returns:
        The first model's `auc`, `tpr_at_fpr` and `warnings`, and the same for each of the `models`.
    """
    if split not in SPLITS:
        raise UserError(f"--split must be one of {', '.join(SPLITS)}")
    dataset = Dataset.open(data)
    dataset.require_both_classes(split)
    models = [model] if isinstance(model, str | Path | Folder) else model
    detectors = {str(one): load_model(one, trust_code) for one in models}
    if not detectors:
        raise UserError("--model names no model")
    for name, detector in detectors.items():
        if faults := detector.card.mismatches(detector.files, dataset.recipe, dataset.feature_versions):
            raise UserError(f"{name} and the dataset have different preprocessing: {'; '.join(faults)}")
    folder, tracker = Folder.for_output(out), Tracker()
    marks = {"report.html": f"<title>{_TITLE}</title>", "metrics.json": '"tpr_at_fpr"', "scores.parquet": _SCORES_MARK}
    for file, mark in marks.items():
        folder.check_replaceable(file, mark)

    resources = (settings or Settings()).resources
    tables = {name: score_split(detector, dataset, split, resources) for name, detector in detectors.items()}
    scored = {
        name: Scored.of(as_arrays(table.select(["score", "label", *SOURCE_COLUMNS]))) for name, table in tables.items()
    }
    results: list[dict[str, Any]] = []
    warnings = []
    for name, detector in detectors.items():
        cautions = detector.card.cautions(dataset.recipe, split, dataset.rows(split))
        results.append({"model": name} | summarise(scored[name].signals, scored[name].noise) | {"warnings": cautions})
        for caution in cautions:
            say(f"warning: {name}: {caution}")
            warnings.append(Section("Warning", f"{name}: {caution}"))
    result = results[0] | {"models": results}
    subject = {
        "model": ", ".join(detectors),
        "data": str(dataset.folder),
        "split": split,
        "data_identity": dataset.identity(split),
    }
    cards = {name: detector.card.flat() for name, detector in detectors.items()}
    page = render(
        _TITLE,
        [
            *warnings,
            *performance_sections(scored),
            Section("What was evaluated", table=settings_table(subject | dataset.recipe.flat())),
            *(Section(f"How {name} was made", table=settings_table(card)) for name, card in cards.items()),
        ],
    )
    folder.write("report.html", page.encode())
    folder.write_json("metrics.json", subject | result)
    _write_scores(folder, tables)
    key = [folder.uri, subject, *cards.values()]
    with tracker.start(f"evaluate {Path(folder.uri).name}", key, subject | dataset.recipe.flat()).running() as run:
        for number, one in enumerate(results, start=1):
            metrics = {"auc": one["auc"]} | {f"tpr_at_fpr_{fpr}": tpr for fpr, tpr in one["tpr_at_fpr"].items()}
            run.log_metrics(
                {(f"model_{number}/" if number > 1 else "") + name: value for name, value in metrics.items()}
            )
        run.log_text(page, "report.html")
    return result | {"report": str(folder / "report.html"), "scores": str(folder / "scores.parquet"), "run_id": run.id}
