"""The command line: parse the flags, call one function, print."""

import atexit
import contextlib
import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TextIO

import decode_ray
from decode_ray.cli.commands import read_command
from decode_ray.cli.parser import SETTING, parse
from decode_ray.compute.memory import keep_freed_memory
from decode_ray.config.environment import set_defaults
from decode_ray.config.settings import Recipe, load_settings
from decode_ray.console import say
from decode_ray.errors import RunError, UserError


@contextlib.contextmanager
def _guarded_stdout() -> Iterator[TextIO]:
    """The real standard output. Meanwhile, whatever libraries and their subprocesses print goes to standard error."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", errors="backslashreplace") as real:
        os.dup2(2, 1)
        try:
            yield real
        finally:
            sys.stdout.flush()
            os.dup2(real.fileno(), 1)


def _status(result: Any) -> int:
    """Name what went wrong in a result's rows, and give the exit code."""
    rows = result if isinstance(result, list) else []
    for row in rows:
        for key in row.keys() & {"error", "report_error"}:
            say(f"error: {row['file']}: {row[key]}")
    if any("error" in row for row in rows):
        return 2
    return int(any("report_error" in row or row.get("within_bounds") is False for row in rows))


def _for_its_rows(changes: dict[str, Any], is_stored: bool) -> dict[str, Any]:
    """The flags of a command that trains on a stored dataset, or else on rows that it makes."""
    if not is_stored:
        return changes | ({"seed": changes["training.seed"]} if "training.seed" in changes else {})
    if path := next((path for path in changes if path.split(".")[0] in (*Recipe.model_fields, "counts")), None):
        raise UserError(
            f"{path} belongs to rows that are made while training, and --data has its own: drop one of the two"
        )
    return changes


def _run(given: dict[str, Any]) -> int:
    from decode_ray.cli.output import shown  # which --help has no need to wait for

    name, as_json = given.pop("command"), given.pop("json", False)
    command = read_command(name)
    if command.sections:
        changes = {key.removeprefix(SETTING): given.pop(key) for key in list(given) if key.startswith(SETTING)}
        if "data" in (parameter.name for parameter in command.parameters) and "recipe" in command.sections:
            changes = _for_its_rows(changes, "data" in given)
        given["settings"] = load_settings(given.pop("config", command.preset), changes)
    keep_freed_memory()
    set_defaults()
    with _guarded_stdout() as stdout:
        result: Any = getattr(decode_ray, name)(**given)
        stdout.write(
            json.dumps(result, indent=2, allow_nan=False) + "\n" if as_json else shown(result, command.columns, stdout)
        )
    return _status(result)


def _interrupt(number: int, frame: object) -> None:
    """A batch system's signal cleans up as Ctrl-C does. It may be sent again, which must not cut that short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def main(arguments: Sequence[str] | None = None) -> int:
    earlier, resumes = signal.signal(signal.SIGTERM, _interrupt), False
    try:
        given = parse(sys.argv[1:] if arguments is None else arguments)
        resumes = read_command(given["command"]).resumes and (given["command"] != "robustness" or "out" in given)
        return _run(given)
    except (UserError, RunError) as error:
        say(f"error: {error}")
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        say("Interrupted." + " What was finished is kept, and the same command goes on from there." * resumes)
        return 130
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    finally:
        if signal.getsignal(signal.SIGTERM) is _interrupt:
            signal.signal(signal.SIGTERM, earlier)


def run(arguments: Sequence[str] | None = None) -> NoReturn:
    """`main`, as a whole process. It ends after Python's exit handlers, but before the native libraries' destructors.

    Those race with Ray's threads, which may still be logging, and can turn a finished run into a segmentation fault.
    """
    status: int | None = None

    @atexit.register  # before any library's, and so called after them
    def leave() -> None:
        if status is not None:
            sys.stderr.flush()
            os._exit(status)

    status = main(arguments)
    sys.stdout.flush()
    sys.exit(status)
