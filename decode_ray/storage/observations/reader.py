"""From a file or from columns to a Record: one pass over the times, then one over the channels."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from decode_ray.errors import UserError
from decode_ray.features.record import Record
from decode_ray.storage.observations.channels import stream_channels
from decode_ray.storage.observations.hdf5 import open_hdf5
from decode_ray.storage.observations.limits import check_sampling
from decode_ray.storage.observations.names import find_channels, find_time
from decode_ray.storage.observations.npy import open_npy, open_npz
from decode_ray.storage.observations.parquet import open_parquet
from decode_ray.storage.observations.resample import resample
from decode_ray.storage.observations.table import Table, damage_reported, table_of_columns
from decode_ray.storage.observations.text import open_text
from decode_ray.storage.observations.timegrid import fit_grid

type Opener = Callable[[Path, ExitStack], Table]

_SIGNATURES: dict[bytes, tuple[str, Opener]] = {
    b"\x89HDF": ("HDF5", open_hdf5),
    b"\x93NUM": ("npy", open_npy),
    b"PK\x03\x04": ("npz", open_npz),
    b"PAR1": ("Parquet", open_parquet),
}


def read_observation(path: str | Path, cadence_s: float = 15.0, streams: Sequence[str] = ()) -> Record:
    """Read TDI A and E at `cadence_s` from HDF5, npy, npz, Parquet or text, whatever the file is called.

    `streams` names the groups to add up, in an HDF5 file that keeps each source and each noise apart.
    A file that cannot be used raises UserError, whose message names the cause but not the path.
    """
    path = Path(path).expanduser()
    kind, opener = _recognise(path)
    if streams:
        if kind != "HDF5":
            raise UserError(f"--streams names groups of an HDF5 file, and this is {kind}")
        opener = functools.partial(open_hdf5, streams=[streams] if isinstance(streams, str) else streams)
    with ExitStack() as stack:
        with damage_reported(kind):
            table = opener(path, stack)
        return _record(table, cadence_s)


def record_from_columns(columns: Mapping[str, np.ndarray], cadence_s: float = 15.0) -> Record:
    """As `read_observation`, for columns in memory: t with A and E, or with X, Y and Z, in any letter case."""
    arrays = {}
    for name, values in columns.items():
        try:
            arrays[str(name)] = np.asanyarray(values)
        except ValueError:
            raise UserError(f"column {name!r} does not hold one number per time") from None
    return _record(table_of_columns(arrays, "columns"), cadence_s)


def _recognise(path: Path) -> tuple[str, Opener]:
    try:
        if path.is_dir():
            raise UserError("a folder, not a file")
        if not path.is_file():
            raise UserError("a pipe or device, not a file" if path.exists() else "no such file")
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise UserError(f"cannot be opened: {error.strerror}") from error
    if not signature:
        raise UserError("the file is empty")
    # HDF5 may begin with a block of the writer's own, as MATLAB's does.
    return _SIGNATURES.get(signature) or (("HDF5", open_hdf5) if h5py.is_hdf5(path) else ("text", open_text))


def _record(table: Table, cadence_s: float) -> Record:
    if not 0 < cadence_s < np.inf:
        raise UserError(f"cadence_s must be positive, not {cadence_s}")
    columns = find_channels(table.names)
    if table.unnamed:
        _refuse_index(table, next(iter(columns.values())))
    with np.errstate(over="ignore", invalid="ignore"):  # absurd times overflow on their way to being refused
        if (grid := table.grid) is None:
            columns["t"] = find_time(table.names)
            grid = fit_grid((times for (times,) in table.chunks([columns["t"]])), table.rows, cadence_s)
        check_sampling(grid.step_s, grid.size, cadence_s)
        channels = resample(stream_channels(table, columns, grid), grid.size, cadence_s / grid.step_s)
    return Record(channels, float(cadence_s), grid.start_s, table.layout)


def _refuse_index(table: Table, second_column: int) -> None:
    """Unnamed columns of row number, t, A and E would pass for t, X, Y and Z sampled every second."""
    for first, second in table.chunks([second_column - 1, second_column]):
        if len(first) > 2 and (np.diff(first) == 1).all() and (np.diff(second) > 0.005).all():
            raise UserError("the first unnamed column counts rows and the second holds times; name the columns")
        break
