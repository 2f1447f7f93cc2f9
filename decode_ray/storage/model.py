"""A model folder: `model.json`, the weights, the calibration, and the banks or code that go with them."""

import contextlib
import hashlib
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from decode_ray.config.user_code import Files
from decode_ray.errors import UserError
from decode_ray.storage.attachments import described, names_in, write_files
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import check_format, stamp

DESCRIPTION, WEIGHTS, CALIBRATION = "model.json", "weights.safetensors", "calibration.safetensors"


def model_folder(model: str | Path | Folder) -> Folder:
    """The folder of a path, an s3:// URI or a `pretrained:` name."""
    if str(model).startswith("pretrained:"):
        shipped = resources.files("decode_ray") / "pretrained"
        names = sorted(entry.name for entry in shipped.iterdir() if entry.is_dir())
        if (name := str(model).removeprefix("pretrained:")) not in names:
            raise UserError(f"{model} does not exist: the pretrained models are {', '.join(names)}")
        return Folder.at(str(shipped / name))
    folder = Folder.at(model)
    if not folder.has(DESCRIPTION):
        raise UserError(f"{model} is not a finished model: it has no {DESCRIPTION}")
    return folder


def read_description(folder: Folder) -> dict[str, Any]:
    return check_format(folder.read_json(DESCRIPTION), folder / DESCRIPTION)


def read_background(folder: Folder, to_mend: bool = False) -> np.ndarray:
    """The noise scores. A caller that is `to_mend` them gets none where they are damaged or missing."""
    with contextlib.suppress(safetensors.SafetensorError, KeyError):
        if folder.has(CALIBRATION):
            return safetensors.numpy.load(folder.read(CALIBRATION))["scores"]
    if not to_mend:
        raise UserError(f"{folder / CALIBRATION} is damaged or missing: run decode-ray calibrate to make it again")
    return np.empty(0, np.float32)


def write_background(folder: Folder, scores: np.ndarray) -> None:
    folder.write(CALIBRATION, safetensors.numpy.save({"scores": np.asarray(scores, np.float32)}))


def read_weights(folder: Folder, description: dict[str, Any]) -> dict[str, np.ndarray]:
    content = folder.read(WEIGHTS)
    if hashlib.sha256(content).hexdigest() != description.get("weights_sha256"):
        raise UserError(f"{folder / WEIGHTS} is truncated or altered: its checksum is not the one in {DESCRIPTION}")
    return safetensors.numpy.load(content)


def write_model(
    folder: Folder, card: dict[str, Any], notes: dict[str, Any], weights: dict[str, np.ndarray], files: Files = ()
) -> None:
    """Write a model that is not yet calibrated. The description goes last, and marks the folder as whole."""
    content = safetensors.numpy.save(weights)
    folder.write(WEIGHTS, content)
    write_background(folder, np.empty(0))
    checksum = hashlib.sha256(content).hexdigest()
    write_files(folder, files)
    stored = {"card": card, "notes": notes, "weights_sha256": checksum} | described([card["network"]["input"]], files)
    folder.write_json(DESCRIPTION, stamp() | stored)


def model_files(folder: Folder) -> list[str]:
    """The names of a model's files, the description last."""
    return [WEIGHTS, CALIBRATION, *names_in(read_description(folder), folder), DESCRIPTION]


def copy_model(source: Folder, target: Folder) -> None:
    target.remove(DESCRIPTION)
    for name in model_files(source):
        target.write(name, source.read(name))


def holds_same_weights(folder: Folder, other: Folder) -> bool:
    return read_description(folder)["weights_sha256"] == read_description(other)["weights_sha256"]


def copy_to_extend(source: Folder, target: Folder) -> None:
    """Copy a model into an empty folder. A copy that is there already is kept, with its calibration."""
    if target.has(DESCRIPTION) and holds_same_weights(source, target):
        return
    # An interrupted copy has no description yet, and its other files are the source's.
    for name in target.sizes():
        if name not in model_files(source) or target.read(name) != source.read(name):
            raise UserError(f"{target} is not empty, and does not hold this model: choose another --out")
    copy_model(source, target)
