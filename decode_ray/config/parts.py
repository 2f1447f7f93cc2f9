"""Parts that are chosen by name. Each is one module of its kind's package, and is imported when it is first used."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import AfterValidator

WAVEFORMS, INSTRUMENTS, POPULATIONS = "physics.waveforms", "physics.instruments", "physics.populations"
FEATURE_SETS, NETWORKS = "features.sets", "detection.networks"


@functools.cache
def names(kind: str) -> tuple[str, ...]:
    """The parts of one kind, found without importing any."""
    folder = Path(__file__).parent.parent.joinpath(*kind.split("."))
    return tuple(module.name for module in pkgutil.iter_modules([str(folder)]) if not module.name.startswith("_"))


def load(kind: str, name: str) -> Any:
    return importlib.import_module(f"decode_ray.{kind}.{name}")


def _checker(kind: str, others: tuple[str, ...]) -> Callable[[str], str]:
    def check(name: str) -> str:
        if name not in (*others, *names(kind)):
            raise ValueError(f"{name!r} is not one of {', '.join((*others, *names(kind)))}")
        return name

    return check


def one_of(kind: str, *others: str) -> AfterValidator:
    """For a setting that names a part of this kind, or is one of the `others`."""
    return AfterValidator(_checker(kind, others))


def choices(kind: str) -> str:
    return ", ".join(names(kind))
