"""A user's own function, named as `module:name` or `FILE.py:name`."""

import functools
import hashlib
import importlib
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from decode_ray.errors import UserError

type Files = tuple[tuple[str, str], ...]  # the name and text of each file that travels with a dataset or a model


def names_function(spec: str) -> bool:
    return ":" in spec and spec.rpartition(":")[2].isidentifier() and not Path(spec).expanduser().is_file()


def source_of(spec: str, what: str) -> str | None:
    """The text of the file that `spec` names. None if it names a module, which must be installed wherever it runs."""
    if not names_function(spec):
        raise UserError(f"{what} {spec}: name a function, as FILE.py:name or module:name")
    if not (where := spec.rpartition(":")[0]).endswith(".py"):
        return None
    try:
        return Path(where).expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UserError(f"{what}: cannot import {where}: {error}") from None


@functools.cache
def function_of(spec: str, what: str, source: str | None = None) -> Callable[..., Any]:
    """Import the function, which runs its file. `source` is that file's text, if it is not to be read from the disk."""
    where, _, name = spec.rpartition(":")
    source = source_of(spec, what) if source is None else source
    try:
        if source is None:
            module = importlib.import_module(where)
        else:
            key = f"decode_ray_custom_{hashlib.sha256(source.encode()).hexdigest()[:12]}"
            module = sys.modules[key] = types.ModuleType(key)
            module.__file__ = str(Path(where).expanduser())
            exec(compile(source, module.__file__, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise UserError(f"{what}: cannot import {where}: {type(error).__name__}: {error}") from error
    if not callable(function := getattr(module, name, None)):
        raise UserError(f"{what}: {where} has no function {name}")
    return function


def called(spec: str, what: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """What the user's function returns. An error in it is the user's to mend, and is named as such."""
    try:
        return function(*arguments, **options)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{what} {spec} raised {type(error).__name__}: {error}") from error
