"""The command line: parse the flags, call one function, print."""

import contextlib
import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import decode_ray
from decode_ray.cli.commands import COMMANDS
from decode_ray.cli.output import show
from decode_ray.cli.parser import SETTING, parse
from decode_ray.compute.memory import keep_freed_memory
from decode_ray.config.settings import load_settings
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


def _run(arguments: Sequence[str]) -> int:
    given = parse(arguments)
    name, as_json = given.pop("command"), given.pop("json", False)
    command = COMMANDS[name]
    if command.settings:
        changes = {key.removeprefix(SETTING): given.pop(key) for key in list(given) if key.startswith(SETTING)}
        given["settings"] = load_settings(given.pop("config", command.preset), changes)
    keep_freed_memory()
    with _guarded_stdout() as stdout:
        result: Any = getattr(decode_ray, name)(**given)
        if as_json:
            print(json.dumps(result, indent=2, allow_nan=False), file=stdout)
        else:
            show(result, command.columns, stdout)
    rows = result if isinstance(result, list) else []
    for row in rows:
        if "error" in row:
            say(f"error: {row['file']}: {row['error']}")
    return 2 if any("error" in row for row in rows) else int(any(row.get("within_bounds") is False for row in rows))


def main(arguments: Sequence[str] | None = None) -> int:
    signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # so that a batch system's signal cleans up as Ctrl-C does
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except (UserError, RunError) as error:
        say(f"error: {error}")
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        say("Interrupted. What was finished is kept, and the same command goes on from there.")
        return 130
