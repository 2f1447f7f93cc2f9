"""HDF5: the challenges' layouts, or else the file's only table."""

import re
from collections.abc import Sequence
from dataclasses import replace

import h5py
import numpy as np

from decode_ray.errors import UserError
from decode_ray.storage.observations.joined import added, chained
from decode_ray.storage.observations.names import VOCABULARY, refuse_single_links, role
from decode_ray.storage.observations.timegrid import Grid
from decode_ray.tabular.names import listing
from decode_ray.tabular.table import Table, table_of_array, table_of_columns

_KNOWN = ("obs/tdi", "H5LISA/PreProcess/TDIdata", "TDIdata")
_SEGMENT = re.compile(r"(.*/)?segment_?\d+", re.IGNORECASE)


def find_observation(file: h5py.File, streams: Sequence[str]) -> Table:
    if streams:
        return _sum_of_streams(file, streams)
    if "tdis/sampling" in file:
        return _mojito(file)
    if known := [name for name in _KNOWN if name in file]:
        return _table(file, known[0])
    names = _tables(file)
    if len(names) == 1 and not _SEGMENT.fullmatch(names[0]):
        return _table(file, names[0])
    if all(map(_SEGMENT.fullmatch, names)):
        return chained([_table(file, name) for name in names], f"HDF5, {len(names)} segments", _tapered_share(file))
    raise UserError(
        f"several tables could be the observation: {', '.join(names)}. "
        "Name the one meant, or all that are to be added up, with --streams"
    )


def _table(file: h5py.File, name: str) -> Table:
    """A group or an array. If its columns have names but none is the time, that is taken from the file's root."""
    node, layout = file[name], f"HDF5 {name}"
    times = {key: values for key, values in _datasets(file).items() if role(key) == "t"}
    if isinstance(node, h5py.Group):
        columns = _datasets(node)
    elif node.dtype.names and times and "t" not in _roles(node):
        columns = {field: _Field(node, field) for field in node.dtype.names}
    else:
        return table_of_array(node, layout, VOCABULARY)
    has_time = any(role(key) == "t" and key != "T" for key in columns)  # beside a time at the root, T is a channel
    return table_of_columns(columns if has_time else columns | times, layout, VOCABULARY)


class _Field:
    """One column of a compound dataset."""

    def __init__(self, dataset: h5py.Dataset, name: str) -> None:
        self.shape, self._values = dataset.shape, dataset.fields(name)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._values[rows]


def _sum_of_streams(file: h5py.File, streams: Sequence[str]) -> Table:
    present, names = _tables(file), [name.strip("/") for name in streams]
    for name in names:
        if name not in present:
            raise UserError(f"--streams {name}: the file's streams are {', '.join(present)}")
        if names.count(name) > 1:
            raise UserError(f"--streams {name} is named twice")
    return added([_table(file, name) for name in names], f"HDF5 {' + '.join(names)}")


def _tapered_share(file: h5py.File) -> float:
    """How much of each end of a segment mojito-processor has faded, by its own record of the window."""
    window = dict(file["pipeline_params/window"].attrs) if "pipeline_params/window" in file else {}
    if not window:
        return 0.0
    kind = window.get("window", "tukey")
    if kind not in ("tukey", "planck"):
        raise UserError(f"each segment was multiplied by a {kind} window: process the data again with a tukey window")
    return float(window.get("alpha", 0.025)) / 2 if kind == "tukey" else float(window.get("alpha", 0.05))


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    return {name: node for name, node in group.items() if isinstance(node, h5py.Dataset)}


def _tables(file: h5py.File) -> list[str]:
    """The names of all that could be the observation."""
    names: list[str] = []
    file.visit(names.append)
    if not names:
        raise UserError("empty: it holds no datasets")
    roles = {name: _roles(file[name]) for name in ["/", *names]}
    tables = [name for name, found in roles.items() if len(found - {"t"}) > 1]
    if not tables:
        # One letter proves nothing: lisagwresponse calls its links y, and lisaorbits its positions x.
        refuse_single_links(names)
        tables = [name for name, found in roles.items() if len(found) > 1 or _is_unnamed_table(file[name])]
    if not tables:
        raise UserError(f"no TDI channels found among {listing(names)}")
    return tables


def _roles(node: h5py.HLObject) -> set[str | None]:
    columns = _datasets(node) if isinstance(node, h5py.Group) else node.dtype.names or ()
    return {role(column) for column in columns} - {None, "flags"}


def _is_unnamed_table(node: h5py.HLObject) -> bool:
    """Other products nest arrays with a column per spacecraft, so a nested one must have TDI in its name."""
    if not isinstance(node, h5py.Dataset) or node.ndim != 2 or min(node.shape) not in (3, 4):
        return False
    return node.parent.name == "/" or "tdi" in node.name.lower()


def _mojito(file: h5py.File) -> Table:
    # The mojito writer creates every dataset, and leaves those that it was not given unwritten.
    written = {
        name: node for name, node in _datasets(file["tdis"]).items() if node.is_virtual or node.id.get_storage_size()
    }
    columns = {name: node for name, node in written.items() if role(name)}
    if not any(role(name) != "flags" for name in columns):
        refuse_single_links(written)
        columns = _datasets(file["tdis"])
    table = table_of_columns(columns, "Mojito L1", VOCABULARY)
    sampling = file["tdis/sampling"].attrs
    if missing := [key for key in ("t0", "dt", "size") if not np.isfinite(sampling.get(key, np.nan))]:
        raise UserError(f"tdis/sampling has no usable {listing(missing)}")
    grid = Grid(float(sampling["t0"]), float(sampling["dt"]), int(sampling["size"]))
    if grid.size != table.rows:
        raise UserError(
            f"truncated or damaged: tdis/sampling counts {grid.size:,} samples, but there are {table.rows:,}"
        )
    laser_hz = float(file.attrs.get("laser_frequency", 1.0))
    if not 0 < laser_hz < np.inf:
        raise UserError(f"laser_frequency is {laser_hz:g}, which is not a frequency")
    return replace(table, sampling=(grid.start_s, grid.step_s), scale=1 / laser_hz)
