"""Format versions, and the versions of the code behind a result."""

import datetime
import functools
import platform
from importlib import metadata
from typing import Any

from decode_ray.errors import UserError

FORMAT_VERSION = 1
# Raised whenever a recipe comes to give other rows. Version 1, which no file states, left h₊ and h× on the spin's axes.
PHYSICS_VERSION = 2
PICTURE_MARK = "Drawn by decode-ray"  # in each picture's metadata, so that only our own are ever replaced
_PACKAGES = ["decode-ray", "fastemriwaveforms", "fastlisaresponse", "lisaanalysistools", "lisaorbits"]
_PACKAGES += ["numba", "numpy", "pyarrow", "ray", "scipy", "torch"]


@functools.cache
def library_versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES}
    return {"python": platform.python_version()} | {name: dist.version for name, dist in found.items() if dist}


def stamp() -> dict[str, Any]:
    created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    return {"format_version": FORMAT_VERSION, "created": created, "versions": library_versions()}


def check_format(document: dict[str, Any], where: object) -> dict[str, Any]:
    version = document.get("format_version")
    if not isinstance(version, int):
        raise UserError(f"{where} was not written by decode-ray: it has no format_version")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{where} has format version {version}, newer than the {FORMAT_VERSION} that this release reads: "
            "upgrade decode-ray"
        )
    return document
