"""Knows what each actor is doing, so that a hung one can be ended and a crash traced to its source."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import ray

from decode_ray.distributed.capacity import on_node

_QUIET_S = 0.1  # within which an actor does not repeat itself


class Activity(NamedTuple):
    node_id: str
    pid: int
    task: Any
    deadline_s: float | None  # None while the actor waits for work


@ray.remote
class Ledger:
    def __init__(self) -> None:
        self._actors: dict[str, Activity] = {}
        self._last_news_s = time.monotonic()

    def note(self, actor_id: str, activity: Activity) -> None:
        self._last_news_s = time.monotonic()
        allowed_s = activity.deadline_s
        self._actors[actor_id] = activity._replace(deadline_s=allowed_s and self._last_news_s + allowed_s)

    def task_of(self, actor_id: str) -> Any:
        return self._actors[actor_id].task if actor_id in self._actors else None

    def overdue(self, silence_s: float) -> list[Activity]:
        """The actors past their deadline. If all seem idle for `silence_s`, one hung before it could start: all."""
        now_s, everyone = time.monotonic(), list(self._actors.values())
        if all(actor.deadline_s is None for actor in everyone) and now_s - self._last_news_s > silence_s:
            return everyone
        return [actor for actor in everyone if actor.deadline_s and actor.deadline_s < now_s]


class Reporter:
    """An actor's end of the ledger."""

    def __init__(self, ledger: Any) -> None:
        context = ray.get_runtime_context()
        self._ledger, self._actor_id, self._node_id = ledger, context.get_actor_id(), context.get_node_id()
        self._said: tuple[Any, float | None] | None = None
        self._said_s = 0.0

    def __call__(self, task: Any, allowed_s: float | None) -> None:
        if (task, allowed_s) == self._said and time.monotonic() - self._said_s < _QUIET_S:
            return
        self._said, self._said_s = (task, allowed_s), time.monotonic()
        noted = self._ledger.note.remote(self._actor_id, Activity(self._node_id, os.getpid(), task, allowed_s))
        if task is not None:  # it must be on record before the task can crash the process
            ray.get(noted)


@ray.remote(max_retries=0)
def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def watching(silence_s: float) -> Iterator[Any]:
    """A new ledger, whose overdue actors are killed for as long as the context lasts."""
    ledger = Ledger.options(**on_node(ray.get_runtime_context().get_node_id())).remote()  # type: ignore[attr-defined]
    done = threading.Event()

    def watch() -> None:
        killed: set[tuple[str, int]] = set()
        with contextlib.suppress(ray.exceptions.RayError):
            while not done.wait(1):
                for node_id, pid in {actor[:2] for actor in ray.get(ledger.overdue.remote(silence_s))} - killed:
                    killed.add((node_id, pid))
                    _kill.options(**on_node(node_id)).remote(pid)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield ledger
    finally:
        done.set()
        watcher.join(5)
        ray.kill(ledger)
