"""`tune`: search the network's shape, and keep the winner."""

from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings
from decode_ray.console import progress, say
from decode_ray.distributed.capacity import Capacity, gpu_share
from decode_ray.distributed.connection import connected
from decode_ray.distributed.failures import explained, root_cause
from decode_ray.distributed.job import CHECKPOINT, Job
from decode_ray.distributed.records import extend_calibration
from decode_ray.distributed.study import Space, Study, first_choice
from decode_ray.distributed.tuner import run_trials, trial_job
from decode_ray.errors import RunError
from decode_ray.reporting.page import Section, render, settings_table
from decode_ray.reporting.sweep import sweep_sections
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked
from decode_ray.storage.model import (
    DESCRIPTION,
    copy_model,
    holds_same_weights,
    read_background,
    read_description,
    write_background,
)
from decode_ray.tracking.publishing import check_name, publish
from decode_ray.tracking.runs import Run, Tracker
from decode_ray.workflows.train import begin, check_same, prepare, training_data

SECTIONS = ("network", "training", "search", "resources", "recipe", "counts")
RESUMES = True


def _sweep(study: Study, base: Job, parent: Run, settings: Settings, at_once: int, share: float) -> None:
    workers = settings.search.workers_per_trial
    with progress("Trials", max(settings.search.trials, len(study.trials()))) as show:

        def finished() -> None:
            show(sum(trial["state"] != "interrupted" for trial in study.trials()))

        errors = run_trials(study, base, parent, at_once, workers, share, finished)
    base.out.remove_tree(CHECKPOINT)
    if errors and not any(trial["state"] == "finished" for trial in study.trials()):
        raise explained(errors[0], "every trial")
    for cause in {root_cause(error) for error in errors}:
        say(f"A trial failed: {cause}")


def _keep_calibration(out: Folder, trials: list[dict[str, Any]]) -> int:
    """Give an earlier winner what `calibrate` added to its copy in `out`, and return the most records that any has."""
    models = [out / f"trials/{trial['number']}" for trial in trials if trial["state"] == "finished"]
    added = read_background(out, to_mend=True)
    for model in models:
        if out.has(DESCRIPTION) and holds_same_weights(model, out) and len(added) > len(read_background(model, True)):
            write_background(model, added)
    return max(len(read_background(model, to_mend=True)) for model in models)


def _conclude(study: Study, base: Job, parent: Run, settings: Settings) -> dict[str, Any]:
    """Calibrate the winner, copy it to the top of the sweep's folder, and write the report."""
    out, trials = base.out, study.trials()
    for trial in trials:
        if trial["state"] == "finished":
            (out / f"trials/{trial['number']}").wait_for(DESCRIPTION)
        if trial["state"] != "failed":
            trial["multiplications"] = trial_job(base, trial["number"], trial["params"]).build().multiplications()

    def merit(trial: dict[str, Any]) -> tuple[float, float]:
        return trial["objective"], -read_description(out / f"trials/{trial['number']}")["notes"]["validation_loss"]

    best = max((trial for trial in trials if trial["state"] == "finished"), key=merit, default=None)
    if best is None:
        raise RunError(f"no trial in {out} finished: raise --trials, or choose another --out")
    winner = out / f"trials/{best['number']}"
    records = max(base.card.training.calibration_records, _keep_calibration(out, trials))
    extend_calibration(winner, records, settings.resources.changed({"workers": None}), True)
    copy_model(winner, out)
    importances = study.importances()
    terms = Section("Settings", table=settings_table(base.card.flat() | settings.search.flat()))
    page = render(f"Sweep {out}", [*sweep_sections(trials, best["number"], importances), terms])
    out.write("report.html", page.encode())
    parent.log_text(page, "report.html")
    parent.log_metrics({"objective": best["objective"], "trials": len(trials)})
    parent.tag("decode_ray.best", best)
    return {
        "model": str(out),
        "run_id": parent.id,
        "report": str(out / "report.html"),
        "best": best,
        "trials": trials,
        "importances": importances,
    }


@own_environment()
def tune(
    data: str | Path | None = None,
    out: str | Path | None = None,
    register: str | None = None,
    settings: Settings | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Search the network's shape. Run again, it resumes the sweep or extends it.

    Args:
        data: The dataset. Without one, each epoch has `counts.train` fresh rows, which are the same in every trial.
        out: The sweep's folder, which is then also the winner's model folder. It must be given.
        register: A name under which to register the model in MLflow.
        settings: The first network, the training, the search and the resources. Without `data`, also the recipe and
            the counts.
        trust_code: Let the dataset's feature function run, and the code of a champion that must be scored again.

    Returns:
        The `model`, the `best` trial, all the `trials`, and the `report`.
    """
    settings = settings or Settings()
    check_name(register)
    dataset, folder = training_data(data, out, settings)
    search, resources = settings.search, settings.resources
    first = {name: first_choice(choices) for name, choices in search.space.options.items()} | settings.network.options
    card, files = prepare(dataset, settings.changed({"network.options": first}), trust_code)
    space = Space(card, search)
    terms = card.model_copy(update={"network": card.network.model_copy(update={"options": settings.network.options})})
    with locked(folder := Folder.for_output(folder)):
        check_same(folder, "sweep.json", terms, files)
        folder.check_replaceable("report.html", "<title>Sweep ")
        tracker = Tracker()
        with connected(resources):
            capacity, each = Capacity.now(resources), search.workers_per_trial
            capacity.check(each, "search.workers_per_trial", whole_gpus=True)
            workers = resources.workers or max(each, capacity.gpus or capacity.cpus)
            capacity.check(workers, "--workers", whole_gpus=each > 1)
            capacity.check_gpus("torch")
            dataset = begin(folder, "sweep.json", terms, files, dataset, resources)
            run = tracker.start(f"tune {Path(folder.uri).name}", [folder.uri, terms.flat(), "sweep"], terms.flat())
            with run.running(), Study.open(folder, space, search, card.training.seed) as study:
                at_once = max(1, min(workers // each, study.remaining))
                base = Job.planned(dataset, folder, card, files, resources, capacity, at_once * each, "sweep.json")
                if study.remaining:
                    _sweep(study, base, run, settings, at_once, gpu_share(at_once, capacity.gpus))
                return _conclude(study, base, run, settings) | publish(run, folder, register, trust_code)
