"""`evaluate`: a model's detection rates on a dataset, and their report."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from decode_ray.commands.models import Model, opened
from decode_ray.config.settings import SPLITS, Resources, Settings
from decode_ray.console import progress, say
from decode_ray.detection.detector import Detector
from decode_ray.errors import UserError
from decode_ray.evaluation.efficiency import SOURCE_COLUMNS, Scored
from decode_ray.evaluation.rates import summarise
from decode_ray.pipelines.capacity import Capacity, check_visible
from decode_ray.pipelines.connection import connected, has_cluster
from decode_ray.pipelines.pool import stream
from decode_ray.reporting.page import Section, render, settings_table
from decode_ray.reporting.performance import performance_sections
from decode_ray.storage.dataset import MANIFEST, Dataset
from decode_ray.storage.detectors import load_detector, pack, unpack
from decode_ray.storage.folder import Folder
from decode_ray.storage.shards import Shard, as_arrays, read_shard
from decode_ray.tracking.runs import Tracker

_TITLE = "Detection performance"


class _Scorer:
    def __init__(self, packed: Any, folder: Folder, on_gpu: bool) -> None:
        self._detector, self._folder = unpack(packed, "cuda" if on_gpu else "cpu"), folder

    def __call__(self, shard: Shard) -> dict[str, np.ndarray]:
        column = self._detector.card.network.column
        rows = as_arrays(read_shard(self._folder, shard, ["index", "label", *SOURCE_COLUMNS, column]))
        return {"score": self._detector.score(rows.pop(column))} | {
            name: values.copy() for name, values in rows.items()
        }


def _gather(parts: Iterable[dict[str, np.ndarray]], total: int) -> Scored:
    kept, done = [], 0
    with progress("Scoring", total) as show:
        for part in parts:
            kept.append(part)
            show(done := done + len(part["score"]))
    kept.sort(key=lambda part: part["index"][0])
    return Scored.of({name: np.concatenate([part[name] for part in kept]) for name in kept[0]})


def score_split(detector: Detector, dataset: Dataset, split: str, resources: Resources) -> Scored:
    """Score a shard at a time: on a cluster's actors, or else here, which is quicker than starting Ray."""
    if faults := detector.card.mismatches(dataset.recipe):
        raise UserError(f"the model and the dataset have different preprocessing: {'; '.join(faults)}")
    shards, rows = dataset.shards(split), dataset.rows(split)
    if not has_cluster():
        if (resources.gpus or 0) > torch.cuda.device_count():
            raise UserError(f"--gpus is {resources.gpus}, but this machine has {torch.cuda.device_count()}")
        on_gpu = torch.cuda.is_available() and resources.gpus != 0
        return _gather(map(_Scorer(pack(detector), dataset.folder, on_gpu), shards), rows)
    with connected(resources):
        capacity = Capacity.now(resources)
        workers = resources.workers or capacity.gpus or min(capacity.cpus, 1 + rows // 2000)
        capacity.check(workers, "--workers", whole_gpus=True)
        check_visible(dataset.folder, MANIFEST)
        factory = functools.partial(_Scorer, pack(detector), dataset.folder, capacity.gpus > 0)
        return _gather((part for _, part in stream(factory, shards, workers, min(capacity.gpus, 1))), rows)


def evaluate(
    model: Model, data: str | Path, out: str | Path, split: str = "test", settings: Settings | None = None
) -> dict[str, Any]:
    """Write `report.html` and `metrics.json` to `out`."""
    if split not in SPLITS:
        raise UserError(f"--split must be one of {', '.join(SPLITS)}")
    dataset = Dataset.open(data)
    dataset.require_both_classes(split)
    with opened(model) as source:
        detector = load_detector(source)
    folder, tracker = Folder.for_output(out), Tracker()
    folder.check_replaceable("report.html", f"<title>{_TITLE}</title>")
    folder.check_replaceable("metrics.json", '"tpr_at_fpr"')
    scored = score_split(detector, dataset, split, (settings or Settings()).resources)
    cautions = detector.card.cautions(dataset.recipe, split, dataset.rows(split))
    result: dict[str, Any] = summarise(scored.signals, scored.noise) | {"warnings": cautions}
    for caution in cautions:
        say(f"warning: {caution}")
    subject = {
        "model": str(model),
        "data": str(dataset.folder),
        "split": split,
        "data_identity": dataset.identity(split),
    }
    page = render(
        _TITLE,
        [
            *(Section("Warning", caution) for caution in cautions),
            *performance_sections(scored),
            Section("What was evaluated", table=settings_table(subject | dataset.recipe.flat())),
            Section("How the model was made", table=settings_table(detector.card.flat())),
        ],
    )
    folder.write("report.html", page.encode())
    folder.write_json("metrics.json", subject | result)
    key = [folder.uri, subject, detector.card.flat()]
    with tracker.start(f"evaluate {Path(folder.uri).name}", key, subject | dataset.recipe.flat()).running() as run:
        run.log_metrics(
            {"auc": result["auc"]} | {f"tpr_at_fpr_{fpr}": tpr for fpr, tpr in result["tpr_at_fpr"].items()}
        )
        run.log_text(page, "report.html")
    return result | {"report": str(folder / "report.html"), "run_id": run.id}
