"""HDF5: the challenges' layouts, or else the file's only table."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from decode_ray.errors import UserError
from decode_ray.storage.observations.names import refuse_single_links, role
from decode_ray.storage.observations.table import Table, table_of_array, table_of_columns
from decode_ray.storage.observations.timegrid import Grid
from decode_ray.tabular.names import listing

_KNOWN = ("obs/tdi", "H5LISA/PreProcess/TDIdata", "TDIdata")


def open_hdf5(path: Path, stack: ExitStack) -> Table:
    file = stack.enter_context(h5py.File(path, "r"))
    if "tdis/sampling" in file:
        return _mojito(file)
    name = next((name for name in _KNOWN if name in file), None) or _only_table(file)
    node, layout = file[name], f"HDF5 {name}"
    return table_of_array(node, layout) if isinstance(node, h5py.Dataset) else table_of_columns(_datasets(node), layout)


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    return {name: node for name, node in group.items() if isinstance(node, h5py.Dataset)}


def _only_table(file: h5py.File) -> str:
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
    if len(tables) > 1:
        raise UserError(f"several tables could be the observation: {listing(tables)}; save the one meant as obs/tdi")
    if not tables:
        raise UserError(f"no TDI channels found among {listing(names)}")
    return tables[0]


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
    table = table_of_columns(columns, "Mojito L1")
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
    return replace(table, grid=grid, scale=1 / laser_hz)
