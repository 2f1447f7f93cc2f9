"""The parser. A command's parameters are its flags, and so is each of its settings, under its dotted name."""

import argparse
import ast
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from decode_ray import COMMANDS
from decode_ray.cli.commands import Command, Parameter, read_command
from decode_ray.config.physics import Simulation
from decode_ray.config.reading import NUMBER, scalar
from decode_ray.config.settings import Recipe, Settings, presets
from decode_ray.errors import UserError

SETTING = "setting:"
_GROUPS = {"simulation": tuple(Simulation.model_fields), "recipe": tuple(Recipe.model_fields)}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


class _Once(argparse.Action):
    """A flag that names one thing. Given twice, argparse would drop the first without a word."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if self.dest in namespace:
            parser.error(f"{option_string} is given twice")
        setattr(namespace, self.dest, values)


class _Pairs(argparse.Action):
    """NAME=VALUE words, gathered into a mapping. Where the values are choices, commas part them."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        pairs = getattr(namespace, self.dest, {})
        for name, equals, text in (word.partition("=") for word in values):
            if not (equals and name.isidentifier()) or name in pairs:
                parser.error(f"{option_string} takes NAME=VALUE, once for each name, not {name}{equals}{text}")
            pairs[name] = [scalar(part) for part in text.split(",")] if self.const else scalar(text)
        setattr(namespace, self.dest, pairs)


def _scalar(text: str) -> Any:
    return scalar(text.strip())


def _typed(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not isinstance(value := _scalar(text), int | float) or (kind is int and value % 1 != 0):
            raise argparse.ArgumentTypeError(f"{text.strip()!r} is not a {'whole ' * (kind is int)}number")
        return kind(value)

    return number


def _help(text: str, default: object) -> str:
    plain = " ".join(text.replace("`", "").replace("%", "%%").split())
    return plain if default in (None, "", {}) else f"{plain} (default: {default})"


def _add_parameter(parser: argparse.ArgumentParser, parameter: Parameter, is_positional: bool) -> str:
    """Add its flag, by its annotation. Returns how the usage line shows it, if it must be given."""
    kinds, metavar = set(re.findall(r"\w+", parameter.annotation)), parameter.name.upper()
    default = parameter.default and ast.literal_eval(parameter.default)
    how: dict[str, Any] = {"metavar": metavar, "help": _help(parameter.help, default or None)}
    if kinds == {"bool"}:
        how = {"action": "store_true", "help": how["help"]}
    elif "bool" in kinds:
        how |= {"nargs": "?", "const": True, "metavar": "FILE"}
    elif kinds & {"int", "float"}:
        how |= {"type": _typed(int), "metavar": "N"} if "int" in kinds else {"type": _typed(float), "metavar": "X"}
    else:
        how |= {"nargs": "+", "action": "extend"} if "Sequence" in kinds else {"action": _Once}
    if is_positional:
        parser.add_argument(parameter.name, **how)
        return metavar
    parser.add_argument(flag := f"--{parameter.name.replace('_', '-')}", required=parameter.default is None, **how)
    return f"{flag} {metavar}" if parameter.default is None else ""


def _leaves(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _leaves(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def _reading(field: FieldInfo) -> dict[str, Any]:
    """How a setting's words are read, by its type."""
    if isinstance(field.default, dict):
        return {"action": _Pairs, "nargs": "+", "metavar": "NAME=X", "const": "tuple" in str(field.annotation)}
    is_list = isinstance(field.default, tuple) or "Bounds" in str(field.annotation)
    is_text = field.annotation in (str, str | None)
    return {"nargs": "+" if is_list else None, "type": str if is_text else _scalar, "metavar": "X"}


def _add_settings(parser: argparse.ArgumentParser, command: Command) -> None:
    common, rest = parser.add_argument_group("common settings"), parser.add_argument_group("further settings")
    text = _help(f"YAML, or one of {', '.join(presets())}", command.preset)
    common.add_argument("--config", action=_Once, metavar="FILE|PRESET", help=text)
    sections = {name for section in command.sections for name in _GROUPS.get(section, [section])}
    taken = {f"--{parameter.name}" for parameter in command.parameters}
    for path, field in _leaves(Settings):
        if path.split(".")[0] not in sections:
            continue
        short = typing.cast(dict[str, str], field.json_schema_extra or {}).get("flag")
        if path == "seed" and "training" in sections:  # one --seed serves the rows and the weights
            continue
        flag = short if short and short not in taken else f"--{path}"
        taken.add(flag)
        shown = " ".join(f"{value:g}" for value in field.default) if isinstance(field.default, tuple) else field.default
        (common if flag == short else rest).add_argument(
            *dict.fromkeys([flag, f"--{path}"]),
            dest=SETTING + path,
            help=_help(str(field.description), None if command.preset else shown),
            **_reading(field),
        )


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """Only what was given, so that each default is written once: in the settings, or in the command's function."""
    options: dict[str, Any] = {"argument_default": argparse.SUPPRESS, "allow_abbrev": False}
    description = "Simulate and detect extreme-mass-ratio inspirals in LISA data."
    parser = _Parser("decode-ray", description=description, **options)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    typed = {function.replace("_", "-"): function for function in COMMANDS}
    for name in [word for word in arguments[:1] if word in typed] or typed:
        command = read_command(typed[name])
        summary = _help(command.help, None)
        sub = commands.add_parser(
            name, prog=f"decode-ray {name}", help=summary.split(". ")[0].rstrip("."), description=summary, **options
        )
        needed = [_add_parameter(sub, one, one.name == command.positional) for one in command.parameters]
        sub.usage = " ".join(["%(prog)s", *filter(None, needed), "[options]"])
        sub.add_argument("--json", action="store_true", help="Print the result as JSON.")
        if command.sections:
            _add_settings(sub, command)
    # argparse takes -1e-1 for a flag, unless a blank hides its sign.
    words = [f" {word}" if word[:1] == "-" and NUMBER.match(word) else word for word in arguments]
    given = vars(parser.parse_args(words))
    return given | {"command": typed[given["command"]]}
