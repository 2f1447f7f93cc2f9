"""Small tables of one thing a row, whose columns may hold text as well as numbers: text, Parquet, HDF5 or JSON."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from decode_ray.config.reading import without_repeats
from decode_ray.errors import UserError
from decode_ray.tabular.dialect import MISSING, SEPARATORS, split
from decode_ray.tabular.files import datasets_in, recognise
from decode_ray.tabular.table import damage_reported

MOST_BYTES, MOST_ROWS = 10**9, 10**6
_HEADER_LINES = 500

type Columns = list[tuple[str, list[Any] | pa.ChunkedArray]]


def _of_text(text: str, is_known: Callable[[str], bool]) -> Columns:
    """The header is the first line, even a comment, with three known names. Empty rows and comments are passed over."""
    lines = text.splitlines()
    for number, line in enumerate(lines[:_HEADER_LINES]):
        ways = [(split(line.lstrip("#% "), separator), separator) for separator in SEPARATORS]
        names, separator = max(ways, key=lambda way: sum(map(is_known, way[0])))
        if sum(map(is_known, names)) >= 3 and 3 * sum(map(is_known, names)) >= len(names) * line.startswith(("#", "%")):
            body = lines[number + 1 :]
            break
    else:
        raise UserError("no header found: it needs a line of names, such as mass_msun, spin, p0, e0 and x0")
    rows = [split(line, separator) for line in body if line.strip(SEPARATORS) and not line.startswith(("#", "%"))]
    width = max((place + 1 for place, name in enumerate(names) if name), default=0)
    for number, cells in enumerate(rows, start=1):
        if len(cells) < width:
            raise UserError(f"row {number}, column {names[len(cells)]}: the row ends before it")
        if any(cells[width:]):
            raise UserError(f"row {number} has {len(cells)} cells, but the header ends at column {names[width - 1]}")
    columns = (
        (name or f"column {place + 1}", [cells[place] for cells in rows]) for place, name in enumerate(names[:width])
    )
    return [(name, _typed(cells)) for name, cells in columns]


def _typed(cells: list[str]) -> list[Any]:
    """Numbers, if every cell is one. An identifier such as 007 stays text."""
    given = [None if cell in MISSING else cell for cell in cells]
    if any(re.fullmatch(r"0\d+|.*_.*", cell) for cell in given if cell):
        return given
    for kind in (int, float):
        try:
            return [cell and kind(cell.replace(",", ".")) for cell in given]
        except ValueError:
            continue
    return given


def _of_json(values: Any) -> Columns:
    """A list of objects, one object of lists, or what `simulate` prints."""
    if isinstance(values, dict):
        if isinstance(values.get("sources"), list):
            return _of_json(values["sources"])
        is_by_column = all(isinstance(column, list) for column in values.values())
        return list(values.items()) if is_by_column else _of_json([values])
    for number, row in enumerate(values if isinstance(values, list) else [values], start=1):
        if not isinstance(row, dict):
            raise UserError(f"row {number} must be an object of keys and numbers, such as mass_msun and spin")
    return [(name, [row.get(name) for row in values]) for name in dict.fromkeys(key for row in values for key in row)]


def _of_hdf5(path: Path) -> Columns:
    """One compound dataset, or one dataset for each column."""
    with h5py.File(path, "r") as file:
        datasets = {name: dataset for name, dataset in datasets_in(file).items() if dataset.ndim == 1}
        if (longest := max(map(len, datasets.values()), default=0)) > MOST_ROWS:
            raise UserError(f"too long: {longest:,} rows, and the limit is {MOST_ROWS:,}")
        arrays = [(name.rpartition("/")[2], dataset[:]) for name, dataset in datasets.items()]
    columns = [
        (field or name, array[field] if field else array)
        for name, array in arrays
        for field in array.dtype.names or [""]
    ]
    return [
        (name, np.char.decode(list(array)).tolist() if array.dtype.kind in "SO" else array.tolist())
        for name, array in columns
    ]


def _array(values: list[Any] | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.ChunkedArray):
        return values
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # of mixed types
        return pa.array([value if value is None or isinstance(value, str) else json.dumps(value) for value in values])


def read_listing(path: Path, is_known: Callable[[str], bool]) -> tuple[pa.Table, str]:
    """The table, and its format. `is_known` tells a text file's header from its title."""
    kind = recognise(path)
    if path.stat().st_size > MOST_BYTES or kind in ("npy", "npz"):
        raise UserError(f"it must be CSV, Parquet, HDF5 or JSON, of up to {MOST_BYTES / 1e9:g} GB")
    with damage_reported(kind):
        if kind == "Parquet":
            table = pq.read_table(path)
            columns: Columns = list(zip(table.column_names, table.columns, strict=True))
        elif kind == "HDF5":
            columns = _of_hdf5(path)
        elif (text := path.read_text("utf-8-sig")).lstrip()[:1] in "[{" or path.suffix.lower() == ".json":
            try:
                kind, columns = "JSON", _of_json(json.loads(text, object_pairs_hook=without_repeats))
            except ValueError as error:
                raise UserError(f"it is not JSON: {error}") from None
        else:
            columns = _of_text(text, is_known)
    if not (rows := max((len(values) for _, values in columns), default=0)):
        raise UserError("it is an empty list")
    if rows > MOST_ROWS:
        raise UserError(f"too long: {rows:,} rows, and the limit is {MOST_ROWS:,}")
    for name, values in columns:
        if len(values) != rows:
            raise UserError(f"column {name} has {len(values):,} rows, and others have {rows:,}")
    return pa.table({name: _array(values) for name, values in without_repeats(columns).items()}), kind
