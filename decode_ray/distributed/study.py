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

from decode_ray.config.settings import Option, Range, Search
from decode_ray.detection.card import Card
from decode_ray.detection.networks import family_of
from decode_ray.errors import UserError
from decode_ray.storage.folder import Folder

STUDY = "study.db"
_STATES = {TrialState.COMPLETE: "finished", TrialState.PRUNED: "stopped", TrialState.FAIL: "failed"}
# Wide enough for any setting, so that the first trial may lie outside the space, and the space may change.
_RECORDED: dict[str, BaseDistribution] = {
    "blocks": IntDistribution(1, 16),
    "kernel_size": IntDistribution(2, 15),
    "hidden_size": IntDistribution(1, 1024, log=True),
    "grid_length": IntDistribution(256, 8192, log=True),
    "learning_rate": FloatDistribution(1e-12, 1, log=True),
    "dropout": FloatDistribution(0, 1),
}


def with_params(card: Card, params: dict[str, Any]) -> Card:
    return card.changed(
        {f"{'training' if name == 'learning_rate' else 'network'}.{name}": v for name, v in params.items()}
    )


def _distribution(choices: Range | tuple[Option, ...]) -> BaseDistribution:
    if not isinstance(choices, Range):
        return CategoricalDistribution(choices)
    if isinstance(choices.low, int) and isinstance(choices.high, int):
        return IntDistribution(choices.low, choices.high, log=choices.log)
    return FloatDistribution(choices.low, choices.high, log=choices.log)


def first_choice(choices: Range | tuple[Option, ...]) -> Option:
    return choices.low if isinstance(choices, Range) else choices[0]


def _params(trial: optuna.trial.FrozenTrial | optuna.Trial) -> dict[str, Any]:
    """A custom network's options are kept as attributes, since Optuna lets no parameter's choices change."""
    return trial.params | trial.user_attrs


class Space:
    """The networks that a sweep may try: those of the settings that can serve their input."""

    def __init__(self, card: Card, search: Search) -> None:
        self._card, space, network = card, search.space, card.network
        own: dict[str, BaseDistribution | None] = {
            "blocks": IntDistribution(*space.blocks),
            "kernel_size": CategoricalDistribution(space.kernel_size),
            "hidden_size": CategoricalDistribution(space.hidden_size),
            "dropout": space.dropout and FloatDistribution(*space.dropout),
        }
        every = {name: own[name] for name in family_of(network).SEARCHED if name != "dropout"} | {
            "grid_length": CategoricalDistribution(space.grid_length) if network.input == "spectrum" else None,
            "learning_rate": space.learning_rate and FloatDistribution(*space.learning_rate, log=True),
            "dropout": own["dropout"] if "dropout" in family_of(network).SEARCHED else None,
        }
        self.distributions = {name: distribution for name, distribution in every.items() if distribution}
        given = network.model_dump() | card.training.model_dump()
        self.first = {name: given[name] for name in self.distributions}
        for name, choices in space.options.items():
            self.distributions[f"options.{name}"] = _distribution(choices)
            self.first[f"options.{name}"] = network.options.get(name, first_choice(choices))
        widest = {
            "blocks": space.blocks[1],
            "kernel_size": max(space.kernel_size),
            "grid_length": min(space.grid_length),
        }
        if fault := self._fault(self.first | {name: widest[name] for name in widest.keys() & self.first.keys()}):
            raise UserError(f"search.space: no network in it can serve its input. In the widest, {fault}")

    def _fault(self, params: dict[str, Any]) -> str | None:
        card = with_params(self._card, params)
        return family_of(card.network).fault(card.network, card.shape)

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
                        optuna.create_trial(params=_params(trial), distributions=self.distributions, value=value)
                    )
        tried = [_params(trial) for trial in trials]
        attempt = 0
        while True:
            if (attempt := attempt + 1) == 20:
                scout.sampler = optuna.samplers.RandomSampler(seed)
            params = scout.ask(self.distributions).params
            if not self._fault(params) and (params not in tried or attempt > 300):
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
            own = {name: value for name, value in params.items() if name in _RECORDED}
            self._study.enqueue_trial(own, {name: value for name, value in params.items() if name not in own})
            trial = self._study.ask({name: _RECORDED[name] for name in own})
            self._open[trial.number] = trial
            self._save()
        return trial.number, _params(trial)

    def report(self, number: int, epoch: int, objective: float, may_stop: bool) -> bool:
        """Record an epoch, and say whether ASHA stops the trial here. Trials are compared by their best so far."""
        trial = self._open[number]
        trial.report(max([objective, *self._study.trials[number].intermediate_values.values()]), epoch)
        return may_stop and trial.should_prune()

    def best_of(self, number: int) -> float:
        return max(self._study.trials[number].intermediate_values.values())

    def close(self, number: int, state: str, objective: float | None = None) -> None:
        self._study.tell(self._open.pop(number), objective, next(key for key, name in _STATES.items() if name == state))
        self._save()

    def trials(self) -> list[dict[str, Any]]:
        return [
            {
                "number": trial.number,
                "state": _STATES.get(trial.state, "interrupted"),
                "params": _params(trial),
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
                options = {name: self._space.distributions.get(name) for name in trial.user_attrs}
                with contextlib.suppress(ValueError, AttributeError):  # one of its options lies outside the space
                    distributions: dict[str, Any] = trial.distributions | options
                    scored.add_trial(
                        optuna.create_trial(params=_params(trial), distributions=distributions, value=trial.value)
                    )
        if len({trial.value for trial in scored.trials}) < 2 or not self._space.distributions:
            return {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            evaluator = optuna.importance.MeanDecreaseImpurityImportanceEvaluator(seed=0)
            return {
                name: float(share)
                for name, share in optuna.importance.get_param_importances(scored, evaluator=evaluator).items()
            }
