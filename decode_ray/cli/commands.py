"""The commands, read from their functions' source. Importing them would take seconds, and `--help` must not."""

import ast
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import griffe

_WORKFLOWS = Path(__file__).parent.parent / "workflows"


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str
    default: str | None  # as it is written; None for a parameter that must be given
    help: str


@dataclass(frozen=True)
class Command:
    """What `decode_ray.workflows` says of one command."""

    help: str
    parameters: tuple[Parameter, ...]  # but for `settings`
    sections: tuple[str, ...] = ()
    preset: str | None = None
    positional: str | None = None
    columns: tuple[str, ...] = ()
    resumes: bool = False


@functools.cache
def read_command(name: str) -> Command:
    path = _WORKFLOWS / name / "__init__.py" if (_WORKFLOWS / name).is_dir() else _WORKFLOWS / f"{name}.py"
    module = griffe.visit(name, path, path.read_text("utf-8"))
    function = module[name]
    summary, *sections = function.docstring.parse("google", warnings=False)
    helps = {one.name: one.description for section in sections if section.kind == "parameters" for one in section.value}
    parameters = tuple(
        Parameter(one.name, str(one.annotation), one.default and str(one.default), helps[one.name])
        for one in function.parameters
        if one.name != "settings"
    )
    constants: dict[str, Any] = {
        key.lower(): ast.literal_eval(str(module[key].value))
        for key in ("SECTIONS", "PRESET", "POSITIONAL", "COLUMNS", "RESUMES")
        if key in module.members
    }
    return Command(summary.value, parameters, **constants)
