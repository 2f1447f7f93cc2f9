"""A sweep's Optuna study: the one record of its trials, from which an interrupted sweep goes on."""

import contextlib
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from decode_ray.config.settings import Search
from decode_ray.detection.detector import Card
from decode_ray.errors import UserError
from decode_ray.storage.folder import Folder

STUDY = "study.db"
_STATES = {TrialState.COMPLETE: "finished", TrialState.PRUNED: "stopped", TrialState.FAIL: "failed"}
# Wide enough for any setting, so that the first trial may lie outside the space, and the space may change.
_RECORDED: dict[str, BaseDistribution] = {
    "blocks": IntDistribution(1, 16),
    "kernel_size": IntDistribution(2, 15),
    "hidden_size": IntDistribution(1, 1024, log=True),
    "grid_length": IntDistribution(1024, 4096, log=True),
    "learning_rate": FloatDistribution(1e-12, 1, log=True),
    "dropout": FloatDistribution(0, 1),
}


def with_params(card: Card, params: dict[str, Any]) -> Card:
    return card.changed(
        {f"{'training' if name == 'learning_rate' else 'network'}.{name}": v for name, v in params.items()}
    )


class Space:
    """The networks that a sweep may try: those of the settings that see their whole input."""

    def __init__(self, card: Card, search: Search) -> None:
        space, self._tracks_length = search.space, card.shape[1] if card.network.input == "tracks" else None
        self._shapes = set(space.shapes((self._tracks_length,) if self._tracks_length else space.grid_length))
        if not self._shapes:
            raise UserError("search.space: no network in it has a receptive field that covers its input")
        self.distributions: dict[str, BaseDistribution] = {
            "blocks": IntDistribution(*space.blocks),
            "kernel_size": CategoricalDistribution(space.kernel_size),
            "hidden_size": CategoricalDistribution(space.hidden_size),
        }
        if not self._tracks_length:
            self.distributions["grid_length"] = CategoricalDistribution(space.grid_length)
        if space.learning_rate:
            self.distributions["learning_rate"] = FloatDistribution(*space.learning_rate, log=True)
        if space.dropout:
            self.distributions["dropout"] = FloatDistribution(*space.dropout)
        given = card.network.model_dump() | card.training.model_dump()
        self.first = {name: given[name] for name in self.distributions}

    def _allows(self, params: dict[str, Any]) -> bool:
        return (self._tracks_length or params["grid_length"], params["kernel_size"], params["blocks"]) in self._shapes

    def propose(self, trials: list[optuna.trial.FrozenTrial], seed: int) -> dict[str, Any]:
        """TPE's next choice that is allowed, and untried if any is. Its rejected ideas cost no trial."""
        scout = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=seed)
        )
        for trial in trials:
            if trial.intermediate_values and trial.state.is_finished():
                with contextlib.suppress(ValueError):  # it lies outside the space
                    value = max(trial.intermediate_values.values())
                    scout.add_trial(
                        optuna.create_trial(params=trial.params, distributions=self.distributions, value=value)
                    )
        tried = [trial.params for trial in trials]
        attempt = 0
        while True:
            if (attempt := attempt + 1) == 20:
                scout.sampler = optuna.samplers.RandomSampler(seed)
            params = scout.ask(self.distributions).params
            if self._allows(params) and (params not in tried or attempt > 300):
                return params


class Study:
    """Works on a local copy of the database, since SQLite is safe neither in S3 nor on a network disk."""

    def __init__(self, out: Folder, file: Path, space: Space, search: Search, seed: int) -> None:
        self._out, self._file, self._space, self._seed = out, file, space, seed
        if out.has(STUDY):
            file.write_bytes(out.read(STUDY))
        asha = optuna.pruners.SuccessiveHalvingPruner(search.grace_epochs, search.reduction_factor)
        self._study = optuna.create_study(
            storage=f"sqlite:///{quote(str(file))}",
            study_name="decode-ray",
            direction="maximize",
            pruner=asha,
            load_if_exists=True,
        )
        running = self._study.get_trials(states=[TrialState.RUNNING])
        self._open = {trial.number: optuna.Trial(self._study, trial._trial_id) for trial in running}
        self._interrupted = sorted(self._open)
        self.remaining = len(running) + max(0, search.trials - len(self._study.trials))

    @classmethod
    @contextlib.contextmanager
    def open(cls, out: Folder, space: Space, search: Search, seed: int) -> Iterator["Study"]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The reported value is ignored")  # a resumed trial repeats an epoch
            yield cls(out, Path(scratch, STUDY), space, search, seed)

    def _save(self) -> None:
        self._out.write(STUDY, self._file.read_bytes())

    def next(self) -> tuple[int, dict[str, Any]]:
        """The number and parameters of a trial that was interrupted, or else of a new one."""
        if self._interrupted:
            trial = self._open[self._interrupted.pop(0)]
        else:
            trials = self._study.trials
            params = self._space.propose(trials, self._seed + len(trials)) if trials else self._space.first
            self._study.enqueue_trial(params)
            trial = self._study.ask({name: _RECORDED[name] for name in params})
            self._open[trial.number] = trial
            self._save()
        return trial.number, trial.params

    def report(self, number: int, epoch: int, objective: float, may_stop: bool) -> bool:
        """Record an epoch, and say whether ASHA stops the trial here. Trials are compared by their best so far."""
        trial = self._open[number]
        trial.report(max([objective, *self._study.trials[number].intermediate_values.values()]), epoch)
        return may_stop and trial.should_prune()

    def close(self, number: int, state: str, objective: float | None = None) -> None:
        self._study.tell(self._open.pop(number), objective, next(key for key, name in _STATES.items() if name == state))
        self._save()

    def trials(self) -> list[dict[str, Any]]:
        return [
            {
                "number": trial.number,
                "state": _STATES.get(trial.state, "interrupted"),
                "params": trial.params,
                "epochs": trial.last_step or 0,
                "objective": trial.value,
            }
            for trial in self._study.trials
        ]

    def importances(self) -> dict[str, float]:
        """Stopped trials count too, at the value that they reached."""
        scored = optuna.create_study(direction="maximize")
        for trial in self._study.trials:
            if trial.value is not None:
                scored.add_trial(
                    optuna.create_trial(params=trial.params, distributions=trial.distributions, value=trial.value)
                )
        if len({trial.value for trial in scored.trials}) < 2:
            return {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            evaluator = optuna.importance.MeanDecreaseImpurityImportanceEvaluator(seed=0)
            return {
                name: float(share)
                for name, share in optuna.importance.get_param_importances(scored, evaluator=evaluator).items()
            }
