"""From a file or from columns to a Record: one pass over the times, then one over the channels."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from decode_ray.errors import UserError
from decode_ray.simulation.record import Record
from decode_ray.storage.observations.channels import stream_channels
from decode_ray.storage.observations.hdf5 import find_observation
from decode_ray.storage.observations.limits import check_sampling
from decode_ray.storage.observations.names import VOCABULARY, find_channels, find_time
from decode_ray.storage.observations.resample import resample
from decode_ray.storage.observations.timegrid import Grid, fit_grid
from decode_ray.tabular.files import open_table, recognise
from decode_ray.tabular.table import Table, table_of_columns

_COARSEST_S = 60.0


def read_observation(path: str | Path, cadence_s: float | None = 15.0, streams: Sequence[str] = ()) -> Record:
    """Read TDI A and E from a file. One that cannot be used raises `UserError`, which names the cause but not the path.

    Args:
        path: HDF5, npy, npz, Parquet or text, whatever it is called.
        cadence_s: The time between the record's samples. A finer file is filtered and resampled. None keeps the file's.
        streams: The groups to add up, in an HDF5 file that keeps each source and each noise apart.
    """
    path, streams = Path(path).expanduser(), [streams] if isinstance(streams, str) else streams
    if streams and (kind := recognise(path)) != "HDF5":
        raise UserError(f"--streams names groups of an HDF5 file, and this is {kind}")
    with ExitStack() as stack:
        table = open_table(path, stack, VOCABULARY, functools.partial(find_observation, streams=streams))
        return _record(table, cadence_s)


def record_from_columns(columns: Mapping[str, np.ndarray], cadence_s: float = 15.0) -> Record:
    """As `read_observation`, for columns in memory.

    Args:
        columns: Arrays of one length: `t` in seconds, with `A` and `E` or with `X`, `Y` and `Z`, in any letter case.
        cadence_s: The time between the record's samples.
    """
    arrays = {}
    for name, values in columns.items():
        try:
            arrays[str(name)] = np.asanyarray(values)
        except ValueError:
            raise UserError(f"column {name!r} does not hold one number per time") from None
    return _record(table_of_columns(arrays, "columns", VOCABULARY), cadence_s)


def _record(table: Table, wanted_s: float | None) -> Record:
    cadence_s = _COARSEST_S if wanted_s is None else wanted_s
    if not 0 < cadence_s < np.inf:
        raise UserError(f"cadence_s must be positive, not {cadence_s}")
    columns = find_channels(table.names)
    if table.unnamed:
        _refuse_index(table, next(iter(columns.values())))
    with np.errstate(over="ignore", invalid="ignore"):  # absurd times overflow on their way to being refused
        if table.sampling is not None:
            grid = Grid(*table.sampling, table.rows or 0)
        else:
            columns["t"] = find_time(table.names)
            grid = fit_grid((times for (times,) in table.chunks([columns["t"]])), table.rows, cadence_s)
        check_sampling(grid.step_s, grid.size, cadence_s)
        cadence_s = wanted_s or grid.step_s
        channels = resample(stream_channels(table, columns, grid), grid.size, cadence_s / grid.step_s)
    return Record(channels, float(cadence_s), grid.start_s, table.layout)


def _refuse_index(table: Table, second_column: int) -> None:
    """Unnamed columns of row number, t, A and E would pass for t, X, Y and Z sampled every second."""
    for first, second in table.chunks([second_column - 1, second_column]):
        if len(first) > 2 and (np.diff(first) == 1).all() and (np.diff(second) > 0.005).all():
            raise UserError("the first unnamed column counts rows and the second holds times; name the columns")
        break
