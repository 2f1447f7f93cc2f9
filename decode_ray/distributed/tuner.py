"""Runs a study's trials on Ray Tune."""

import contextlib
import dataclasses
import uuid
from collections.abc import Callable, Generator
from typing import Any

import ray.tune
import torch
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from decode_ray.compute.memory import keep_freed_memory
from decode_ray.distributed.fresh import trainer_needs
from decode_ray.distributed.job import CHECKPOINT, Job
from decode_ray.distributed.study import Study, with_params
from decode_ray.distributed.trainer import run_on_workers
from decode_ray.storage.model import DESCRIPTION
from decode_ray.tracking.publishing import training_run
from decode_ray.tracking.runs import Run

_RESTARTS = 2


def trial_job(base: Job, number: int, params: dict[str, Any]) -> Job:
    return dataclasses.replace(base, out=base.out / f"trials/{number}", card=with_params(base.card, params))


def _trial(config: dict[str, Any], base: Job, workers: int, on_gpus: bool) -> None:
    keep_freed_memory()
    job = trial_job(base, config["number"], config["params"])
    if job.out.has(DESCRIPTION):
        records: Generator[dict[str, Any]] = (record for record in job.history())
    else:
        records = (
            run_on_workers(job, workers, on_gpus)
            if workers > 1
            else job.run(torch.device("cuda" if on_gpus else "cpu"))
        )
    with contextlib.closing(records):  # a trial that is stopped must end its generators
        for record in records:
            ray.tune.report(record)


class _Coordinator:
    """Between Ray Tune, the study and MLflow. It lives in the driver, so trials need no access to either store."""

    def __init__(self, study: Study, base: Job, parent: Run, finished: Callable[[], None]) -> None:
        self._study, self._base, self._parent, self._finished = study, base, parent, finished
        self._open: dict[str, tuple[int, Job, Run]] = {}
        self._stopped: set[str] = set()

    def start(self, trial_id: str) -> dict[str, Any]:
        number, params = self._study.next()
        job = trial_job(self._base, number, params)
        run = training_run(self._parent.tracker, job.out, job.card.model_dump(mode="json"), self._parent)
        run.log_curves(history := job.history())
        for record in history:  # the study is saved less often than a trial is
            self._study.report(number, int(record["epoch"]), record["objective"], may_stop=False)
        self._open[trial_id] = number, job, run
        return {"number": number, "params": params}

    def hear(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Whether the trial goes on."""
        number, job, run = self._open[trial_id]
        names = ("epoch", "objective", "train_loss", "validation_loss", "learning_rate", "seconds")
        run.log_curves([{name: result[name] for name in names}])
        if self._study.report(number, result["epoch"], result["objective"], result["epoch"] < job.card.training.epochs):
            self._stopped.add(trial_id)
        return trial_id not in self._stopped

    def end(self, trial_id: str, has_failed: bool) -> None:
        """By Ray Tune's word, since a network disk may not show a trial's model for a minute."""
        number, job, run = self._open.pop(trial_id)
        state = "stopped" if trial_id in self._stopped else "failed" if has_failed else "finished"
        objective = self._study.best_of(number) if state == "finished" else None
        run.tag("decode_ray.state", state)
        run.end("FAILED" if state == "failed" else "FINISHED")
        self._study.close(number, state, objective)
        job.out.remove_tree(CHECKPOINT)
        self._finished()


class _Stateless:
    """Ray Tune pickles its searcher and scheduler to resume from. The study does that job here."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        with open(checkpoint_path, "wb"):
            pass


class _StudySearcher(_Stateless, Searcher):
    def __init__(self, coordinator: _Coordinator) -> None:
        super().__init__(metric="objective", mode="max")
        self._coordinator = coordinator

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return self._coordinator.start(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self._coordinator.end(trial_id, error)


class _StudyScheduler(_Stateless, FIFOScheduler):
    def __init__(self, coordinator: _Coordinator) -> None:
        super().__init__()
        self._coordinator = coordinator

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return TrialScheduler.CONTINUE if self._coordinator.hear(trial.trial_id, result) else TrialScheduler.STOP


def run_trials(
    study: Study, base: Job, parent: Run, at_once: int, workers: int, gpu_share: float, finished: Callable[[], None]
) -> list[BaseException]:
    """Run the study's remaining trials, `at_once` at a time, and return the errors of those that failed."""
    coordinator = _Coordinator(study, base, parent, finished)
    trainable = ray.tune.with_parameters(_trial, base=base, workers=workers, on_gpus=gpu_share > 0)
    # A trial with workers of its own only waits for them. Its process is not reused, so that stopping it ends them.
    needs = {"CPU": 0.01} if workers > 1 else {"CPU": base.threads, "GPU": gpu_share}
    if base.generators and workers == 1:
        needs = trainer_needs(gpu_share)
    tuner = ray.tune.Tuner(
        ray.tune.with_resources(trainable, ray.tune.PlacementGroupFactory([needs])),
        tune_config=ray.tune.TuneConfig(
            search_alg=_StudySearcher(coordinator),
            scheduler=_StudyScheduler(coordinator),
            num_samples=study.remaining,
            max_concurrent_trials=at_once,
            reuse_actors=workers == 1,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=ray.tune.RunConfig(
            name=f"ray-{uuid.uuid4().hex[:8]}",
            storage_path=base.out.path(CHECKPOINT),
            storage_filesystem=base.out.filesystem,
            failure_config=ray.tune.FailureConfig(max_failures=_RESTARTS),
            verbose=0,
        ),
    )
    return list(tuner.fit().errors)
