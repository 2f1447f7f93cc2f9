"""The commands, read from their functions' source. Importing them would take seconds, and `--help` must not."""

import ast
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docstring_parser.google

_WORKFLOWS = Path(__file__).parent.parent / "workflows"
_CONSTANTS = ("SECTIONS", "PRESET", "POSITIONAL", "COLUMNS", "RESUMES")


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
    module = ast.parse(path.read_text("utf-8")).body
    function = next(node for node in module if isinstance(node, ast.FunctionDef) and node.name == name)
    docstring = docstring_parser.google.parse(ast.get_docstring(function))
    helps = {one.arg_name: str(one.description) for one in docstring.params}
    arguments, defaults = function.args.args, [ast.unparse(value) for value in function.args.defaults]
    parameters = tuple(
        Parameter(one.arg, ast.unparse(one.annotation), default, helps[one.arg])
        for one, default in zip(arguments, [None] * (len(arguments) - len(defaults)) + defaults, strict=True)
        if one.annotation and one.arg != "settings"
    )
    assigned = {ast.unparse(node.targets[0]): node.value for node in module if isinstance(node, ast.Assign)}
    constants: dict[str, Any] = {key.lower(): ast.literal_eval(assigned[key]) for key in _CONSTANTS if key in assigned}
    return Command(str(docstring.description), parameters, **constants)
