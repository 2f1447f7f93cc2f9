"""`train`: fit one network, calibrate it, and log it."""

from pathlib import Path
from typing import Any

from decode_ray.config.base import Frozen
from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Counts, Resources, Settings
from decode_ray.config.user_code import Files
from decode_ray.console import progress
from decode_ray.detection.card import Card
from decode_ray.detection.networks import family_of
from decode_ray.distributed.capacity import Capacity, check_visible
from decode_ray.distributed.connection import connected
from decode_ray.distributed.job import CHECKPOINT, Job, make_card, model_files
from decode_ray.distributed.records import extend_calibration
from decode_ray.distributed.trainer import run_on_workers
from decode_ray.errors import UserError
from decode_ray.storage.attachments import checksum, described
from decode_ray.storage.dataset import MANIFEST, Dataset
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked
from decode_ray.storage.model import DESCRIPTION, read_description
from decode_ray.storage.planned import Planned
from decode_ray.storage.provenance import check_format, stamp
from decode_ray.tracking.publishing import check_name, publish, training_run
from decode_ray.tracking.runs import Tracker
from decode_ray.workflows.generate import check_inputs, write_dataset

SECTIONS = ("network", "training", "resources", "recipe", "counts")
RESUMES = True

_VALIDATION = "validation-data"


def training_data(data: str | Path | None, out: str | Path | None, settings: Settings) -> tuple[Dataset, Folder]:
    """The stored dataset, or else the plan of the rows that the run is to make. Then the run's own folder."""
    if out is None:
        raise UserError("--out is needed: the folder for the model")
    if data is not None:
        return Dataset.open(data), Folder.at(out)
    check_inputs((settings := settings.for_drawing()).recipe)
    return Planned.of(Folder.at(out) / _VALIDATION, settings.recipe, settings.counts), Folder.at(out)


def prepare(dataset: Dataset, settings: Settings, trust_code: bool) -> tuple[Card, Files]:
    """The model's card and files, checked before any work by building its network once."""
    card = make_card(dataset, settings)
    code = dataset.recipe.features.custom
    # Calibrating computes the features of new records. The dataset chose that code, unless these settings name it too.
    if card.network.input == "custom" and not (trust_code or code == settings.features.custom):
        raise UserError(f"training on {dataset.folder} runs its code {code}: if you trust it, pass --trust-code")
    files = model_files(dataset, card)
    family_of(card.network).build(card.network, card.shape, files)
    return card, files


def check_same(out: Folder, name: str, terms: Frozen, files: Files) -> None:
    """Refuse `out` unless it is empty, or its file `name` shows that it was begun on the same terms."""
    if out.has(name):
        document = check_format(out.read_json(name), out / name)
        earlier, checksums = type(terms).parse(document.get("terms"), f"{out / name}:"), document.get("files", {})
        differences = earlier.differences(terms, "the folder", "this run")
        differences += [
            f"{file} has changed" for file, text in files if checksums.get(file) not in (None, checksum(text))
        ]
        if differences:
            raise UserError(
                f"{out} holds a run with other settings; choose another --out. {'; '.join(differences[:6])}"
            )
    elif out.sizes():
        raise UserError(f"{out} is not empty, and was not made by this command: choose another --out")


def begin(out: Folder, name: str, terms: Frozen, files: Files, dataset: Dataset, resources: Resources) -> Dataset:
    """Mark the folder as this run's. Gives the stored rows: of a planned dataset, those of its validation split."""
    if not isinstance(dataset, Planned):
        check_visible(dataset.folder, MANIFEST)
    check_visible(out)
    out.sweep()
    if not out.has(name):
        out.write_json(name, stamp() | {"terms": terms.model_dump(mode="json")} | described([], files))
    if not isinstance(dataset, Planned):
        return dataset
    counts = Counts(train=0, validation=dataset.rows("validation"), test=0)
    return write_dataset(dataset.folder, dataset.recipe, counts, resources.changed({"workers": None}))[0]


@own_environment()
def train(
    data: str | Path | None = None,
    out: str | Path | None = None,
    register: str | None = None,
    settings: Settings | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Train a network, and calibrate it. Run again after a fault, it goes on from the last checkpoint.

    Args:
        data: The dataset. Without one, each epoch has `counts.train` fresh rows, which are made while it trains.
        out: The model's folder, which must be given.
        register: A name under which to register the model in MLflow.
        settings: The network, the training and the resources. Without `data`, also the recipe and the counts.
        trust_code: Let the dataset's feature function run, and the code of a champion that must be scored again.

    Returns:
        The `model`, its MLflow `run_id`, and the best epoch's `objective`.
    """
    settings = settings or Settings()
    check_name(register)
    dataset, folder = training_data(data, out, settings)
    card, files = prepare(dataset, settings, trust_code)
    resources = settings.resources
    with locked(folder := Folder.for_output(folder)):
        check_same(folder, "run.json", card, files)
        tracker = Tracker()
        with connected(resources):
            capacity = Capacity.now(resources)
            workers = resources.workers or capacity.gpus or 1
            capacity.check(workers, "--workers", whole_gpus=True)
            if workers > card.train_rows:
                raise UserError(f"--workers is {workers}, but there are only {card.train_rows} training rows")
            capacity.check_gpus("torch")
            dataset = begin(folder, "run.json", card, files, dataset, resources)
            job = Job.planned(dataset, folder, card, files, resources, capacity, workers, "run.json")
            with training_run(tracker, folder, card.model_dump(mode="json")).running() as run:
                run.tag("decode_ray.data", dataset.folder)
                if not folder.has(DESCRIPTION):
                    with progress("Training", card.training.epochs) as show:
                        for record in run_on_workers(job, workers, capacity.gpus > 0):
                            run.log_curves([record])
                            show(int(record["epoch"]))
                folder.remove_tree(CHECKPOINT)
                extend_calibration(
                    folder, card.training.calibration_records, resources.changed({"workers": None}), True
                )
                notes = read_description(folder)["notes"]
                run.log_curves(notes["history"])
                result = {
                    "model": str(folder),
                    "run_id": run.id,
                    "best_epoch": notes["epoch"],
                    "objective": notes["objective"],
                }
                return result | publish(run, folder, register, trust_code)
