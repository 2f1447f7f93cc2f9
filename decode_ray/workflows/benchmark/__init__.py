"""`benchmark`: each kind of work beside its baseline, in one run, on fresh draws from the whole prior."""

import importlib
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path

from decode_ray.compute.device import gpu_available
from decode_ray.config.environment import own_environment
from decode_ray.console import say
from decode_ray.errors import UserError
from decode_ray.workflows.benchmark.harness import Bench, Row

COLUMNS = ("work", "device", "value", "baseline", "unit", "ratio", "target")

_MODULES = {
    "generation": ("signal", "generate", "scaling", "actor", "duration", "features"),
    "relativistic": ("kerr", "campaign"),
    "searches": ("search", "estimate"),
    "networks": ("step", "inference", "epoch", "fresh", "sweep", "memory"),
    "commands": ("startup", "detect"),
}
_ALSO_ON_GPU = ("generate", "actor", "features", "kerr", "search", "step", "inference", "epoch")
PARTS = {name: module for module, names in _MODULES.items() for name in names}
PARTS |= {f"gpu-{name}": PARTS[name] for name in _ALSO_ON_GPU}


@own_environment()
def benchmark(only: Sequence[str] = (), quick: bool = False) -> list[Row]:
    """Time each kind of work beside its baseline.

    Args:
        only: The parts to run. By default, all that this machine can.
        quick: Use small inputs: a check that it runs, and no measurement.

    Returns:
        For each row, its `value`, its `baseline` and their `ratio`.
    """
    possible = [part for part in PARTS if gpu_available() or not part.startswith("gpu-")]
    if wrong := [part for part in only if part not in possible]:
        raise UserError(f"--only {wrong[0]}: the parts that this machine can run are {', '.join(possible)}")
    seed, rows = secrets.randbelow(2**31), []
    with tempfile.TemporaryDirectory() as scratch:
        for part in only or possible:
            device = "gpu" if part.startswith("gpu-") else "cpu"
            (folder := Path(scratch, device)).mkdir(exist_ok=True)
            measure = getattr(importlib.import_module(f"{__name__}.{PARTS[part]}"), part.removeprefix("gpu-"))
            for row in measure(Bench(quick, device, seed, folder)):
                against = "" if row["baseline"] is None else f", against {row['baseline']:.4g}"
                say(f"{part}: {row['work']}: {row['value']:.4g} {row['unit']}{against}")
                rows.append({"part": part} | row | {"seed": seed})
    return rows
