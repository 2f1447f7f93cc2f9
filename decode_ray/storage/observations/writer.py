"""A simulated observation, as an HDF5 file with the truth beside the data."""

import io
import json
from typing import Any

import h5py
import numpy as np

from decode_ray.errors import UserError
from decode_ray.simulation.record import Record
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import PHYSICS_VERSION, stamp


def _is_ours(folder: Folder, name: str) -> bool:
    try:
        with folder.filesystem.open_input_file(folder.path(name)) as stream:
            return stream.size() == 0 or "decode_ray" in h5py.File(stream).attrs
    except OSError:
        return False


def check_replaceable(folder: Folder, name: str) -> None:
    if folder.has(name) and not _is_ours(folder, name):
        raise UserError(f"{folder / name} exists and was not written by simulate: choose another --out")


def write_observation(folder: Folder, name: str, record: Record, truth: dict[str, Any]) -> None:
    with h5py.File(content := io.BytesIO(), "w") as file:
        times_s = record.start_s + np.arange(record.channels.shape[1]) * record.cadence_s
        file["obs/tdi"] = np.rec.fromarrays([times_s, *record.channels], names="t,A,E")
        file.attrs["decode_ray"] = json.dumps(stamp() | {"physics_version": PHYSICS_VERSION} | truth)
    folder.write(name, content.getbuffer())
