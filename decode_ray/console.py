"""Messages and progress, always on standard error."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_LOG_EVERY_S = 10


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextlib.contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how much is done so far. A log file gets a line every few seconds, not a bar."""
    if console.is_terminal:
        from rich.progress import MofNCompleteColumn, Progress

        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bar:
            task = bar.add_task(label, total=total)
            yield lambda done: bar.update(task, completed=done)
        return
    last_s, last_done = -float("inf"), -1

    def log(done: int) -> None:
        nonlocal last_s, last_done
        if done != last_done and (done == total or time.monotonic() - last_s > _LOG_EVERY_S):
            say(f"{label}: {done}/{total}")
            last_s, last_done = time.monotonic(), done

    yield log
