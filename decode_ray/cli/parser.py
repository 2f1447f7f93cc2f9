"""The parser. Every setting is a flag under its dotted name, and the common ones have a short flag too."""

import argparse
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from decode_ray.cli.commands import COMMANDS, Command
from decode_ray.config.reading import NUMBER, scalar
from decode_ray.config.settings import Settings, presets
from decode_ray.errors import UserError

SETTING = "setting:"
_TEXT = ("instrument.orbit", "waveform.custom")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


def _leaves(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _leaves(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


class _Once(argparse.Action):
    """A flag that names one thing. Given twice, argparse would drop the first without a word."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if self.dest in namespace:
            parser.error(f"{option_string} is given twice")
        setattr(namespace, self.dest, values)


def _scalar(text: str) -> Any:
    return scalar(text.strip())


def _typed(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not isinstance(value := _scalar(text), int | kind):
            raise argparse.ArgumentTypeError(f"{text.strip()!r} is not a {'whole ' * (kind is int)}number")
        return kind(value)

    return number


def _completed(how: dict[str, Any]) -> dict[str, Any]:
    if "type" in how:
        return how | {"type": _typed(how["type"])}
    return {"action": "extend" if how.get("nargs") == "+" else _Once} | how


def _add_settings(parser: argparse.ArgumentParser, command: Command) -> None:
    common, rest = parser.add_argument_group("common settings"), parser.add_argument_group("further settings")
    default = f" (default: {command.preset})" if command.preset else ""
    text = f"YAML, or one of {', '.join(presets())}{default}"
    common.add_argument("--config", action=_Once, metavar="FILE|PRESET", help=text)
    taken = set(command.flags)
    for path, field in _leaves(Settings):
        if path.split(".")[0] not in command.settings:
            continue
        short = typing.cast(dict[str, str], field.json_schema_extra or {}).get("flag")
        flag = short if short and short not in taken else f"--{path}"
        taken.add(flag)
        is_list = isinstance(field.default, tuple) or "Bounds" in str(field.annotation)
        shown = " ".join(f"{value:g}" for value in field.default) if isinstance(field.default, tuple) else field.default
        (common if flag == short else rest).add_argument(
            *dict.fromkeys([flag, f"--{path}"]),
            dest=SETTING + path,
            nargs="+" if is_list else None,
            type=str if path in _TEXT else _scalar,
            metavar="X",
            help=f"{field.description}{'' if shown is None or command.preset else f' (default: {shown})'}",
        )


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """Only what was given, so that each default is written once: in the settings, or in the command's function."""
    options: dict[str, Any] = {"argument_default": argparse.SUPPRESS, "allow_abbrev": False}
    parser = _Parser(
        "decode-ray", description="Simulate and detect extreme-mass-ratio inspirals in LISA data.", **options
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        usage = " ".join(
            f"{flag} {how['metavar']}" if flag[0] == "-" else how["metavar"]
            for flag, how in command.flags.items()
            if how.get("required") or flag[0] != "-"
        )
        sub = commands.add_parser(
            name,
            prog=f"decode-ray {name}",
            usage=f"%(prog)s {usage} [options]",
            help=command.help,
            description=command.help,
            **options,
        )
        for flag, how in command.flags.items():
            sub.add_argument(flag, **_completed(how))
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        if command.settings:
            _add_settings(sub, command)
    # argparse takes -1e-1 for a flag, unless a blank hides its sign.
    return vars(
        parser.parse_args([f" {word}" if word[:1] == "-" and NUMBER.match(word) else word for word in arguments])
    )
