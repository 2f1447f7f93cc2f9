"""MLflow runs that never take the work down with them."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunStatus

from decode_ray.console import say
from decode_ray.errors import RunError, UserError
from decode_ray.storage.dataset import digest
from decode_ray.tracking.store import cause, experiment_id, open_store

_KEY, _PARENT = "decode_ray.key", "mlflow.parentRunId"


class Tracker:
    """A store. It must answer at the start; if it goes away later, the rest is skipped with one warning."""

    def __init__(self) -> None:
        self.client = open_store()
        self.experiment = experiment_id(self.client)
        self.failure: str | None = None

    def attempt[T](self, action: Callable[[], T]) -> T | None:
        if self.failure is None:
            try:
                return action()
            except (UserError, RunError):
                raise
            except Exception as error:  # each kind of artifact store, such as S3, has errors of its own
                self.failure = cause(error)
                say(f"MLflow has stopped answering, so nothing more is logged: {self.failure}")
        return None

    def start(self, name: str, key: object, params: Mapping[str, Any], parent: "Run | None" = None) -> "Run":
        """The run of this `key`: the one that an interrupted command left, if there is one, or else a new one."""

        def find_or_create() -> tuple[str, int]:
            tags = {_KEY: digest(key)} | ({_PARENT: parent.id} if parent and parent.id else {})
            found = self.client.search_runs([self.experiment], f"tags.`{_KEY}` = '{tags[_KEY]}'", max_results=1)
            run = found[0] if found else self.client.create_run(self.experiment, tags=tags, run_name=name)
            new = [Param(param, str(value)) for param, value in params.items() if param not in run.data.params]
            self.client.log_batch(run.info.run_id, params=new)
            self.client.update_run(run.info.run_id, RunStatus.to_string(RunStatus.RUNNING))
            return run.info.run_id, int(run.data.metrics.get("epoch", 0))

        return Run(self, *(self.attempt(find_or_create) or (None, 0)))


@dataclass
class Run:
    tracker: Tracker
    id: str | None
    epochs_logged: int

    def _do(self, method: str, *arguments: Any, **options: Any) -> None:
        self.tracker.attempt(lambda: getattr(self.tracker.client, method)(self.id, *arguments, **options))

    def log_metrics(self, *records: Mapping[str, float | None]) -> None:
        now_ms = int(1000 * time.time())
        metrics = [
            Metric(name, value, now_ms, int(record.get("epoch") or 0))
            for record in records
            for name, value in record.items()
            if value is not None
        ]
        self._do("log_batch", metrics=metrics)

    def log_curves(self, history: Sequence[Mapping[str, float]]) -> None:
        """Log the epochs that are not there yet."""
        if new := [record for record in history if record["epoch"] > self.epochs_logged]:
            self.log_metrics(*new)
            self.epochs_logged = int(new[-1]["epoch"])

    def log_text(self, text: str, name: str) -> None:
        self._do("log_text", text, name)

    def log_folder(self, path: Path, name: str) -> None:
        self._do("log_artifacts", str(path), name)

    def tag(self, name: str, value: object) -> None:
        self._do("set_tag", name, str(value))

    def end(self, status: str = "FINISHED") -> None:
        self._do("set_terminated", status)

    def end_children(self) -> None:
        """Mark as killed the children that are still running."""
        query = f"tags.`{_PARENT}` = '{self.id}' and attributes.status = 'RUNNING'"
        client = self.tracker.client
        for child in self.tracker.attempt(lambda: client.search_runs([self.tracker.experiment], query)) or []:
            Run(self.tracker, child.info.run_id, 0).end("KILLED")

    @contextlib.contextmanager
    def running(self) -> Iterator["Run"]:
        status = "KILLED"
        try:
            yield self
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            self.end_children()
            self.end(status)
