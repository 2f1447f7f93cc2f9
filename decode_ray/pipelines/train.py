"""`train`: fit one network, calibrate it, and log it."""

from pathlib import Path
from typing import Any

from decode_ray.commands.register import check_name, publish, training_run
from decode_ray.config.base import Frozen
from decode_ray.config.settings import Settings
from decode_ray.console import progress
from decode_ray.errors import UserError
from decode_ray.pipelines.calibrate import extend_calibration
from decode_ray.pipelines.capacity import Capacity, check_visible
from decode_ray.pipelines.connection import connected
from decode_ray.pipelines.job import CHECKPOINT, Job, make_card
from decode_ray.pipelines.workers import run_on_workers
from decode_ray.storage.dataset import MANIFEST, Dataset
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked
from decode_ray.storage.model import DESCRIPTION, read_description
from decode_ray.storage.provenance import check_format, stamp
from decode_ray.tracking.runs import Tracker


def check_same(out: Folder, name: str, terms: Frozen) -> None:
    """Refuse `out` unless it is empty, or its file `name` shows that it was begun on the same terms."""
    if out.has(name):
        earlier = type(terms).parse(check_format(out.read_json(name), out / name).get("terms"), f"{out / name}:")
        if differences := earlier.differences(terms, "the folder", "this run"):
            raise UserError(
                f"{out} holds a run with other settings; choose another --out. {'; '.join(differences[:6])}"
            )
    elif out.sizes():
        raise UserError(f"{out} is not empty, and was not made by this command: choose another --out")


def begin(out: Folder, name: str, terms: Frozen, dataset: Dataset) -> None:
    check_visible(dataset.folder, MANIFEST)
    check_visible(out)
    out.sweep()
    if not out.has(name):
        out.write_json(name, stamp() | {"terms": terms.model_dump(mode="json")})


def train(
    data: str | Path, out: str | Path, register: str | None = None, settings: Settings | None = None
) -> dict[str, Any]:
    """Write a model to the folder `out`. Run again after a fault, it goes on from the last checkpoint."""
    settings = settings or Settings()
    check_name(register)
    dataset = Dataset.open(data)
    card, resources = make_card(dataset, settings), settings.resources
    with locked(folder := Folder.for_output(out)):
        check_same(folder, "run.json", card)
        tracker = Tracker()
        with connected(resources):
            capacity = Capacity.now(resources)
            workers = resources.workers or capacity.gpus or 1
            capacity.check(workers, "--workers", whole_gpus=True)
            if workers > card.train_rows:
                raise UserError(f"--workers is {workers}, but there are only {card.train_rows} training rows")
            begin(folder, "run.json", card, dataset)
            job = Job(dataset, folder, card, resources.resident_mb, capacity.threads(workers), (folder, "run.json"))
            with training_run(tracker, folder, card.model_dump(mode="json")).running() as run:
                run.tag("decode_ray.data", dataset.folder)
                if not folder.has(DESCRIPTION):
                    with progress("Training", card.training.epochs) as show:
                        for record in run_on_workers(job, workers, capacity.gpus > 0):
                            run.log_curves([record])
                            show(int(record["epoch"]))
                folder.remove_tree(CHECKPOINT)
                extend_calibration(folder, card.training.calibration_records, resources.changed({"workers": None}))
                notes = read_description(folder)["notes"]
                run.log_curves(notes["history"])
                result = {
                    "model": str(folder),
                    "run_id": run.id,
                    "best_epoch": notes["epoch"],
                    "objective": notes["objective"],
                }
                return result | publish(run, folder, register)
