"""The Parquet files of a dataset. Each holds one range of indices of one split, and says which in its name."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from decode_ray.config.physics import Source
from decode_ray.errors import UserError
from decode_ray.physics.catalogue import Catalogue
from decode_ray.storage.folder import Folder

_NAME = re.compile(r"(train|validation|test)/part-(\d{9})-(\d{9})\.parquet")
_NOTES = b"decode_ray"
SCALARS = pa.schema(
    [
        ("sample_id", pa.string()),
        ("index", pa.int64()),
        ("label", pa.int8()),
        *((name, pa.float64()) for name in ("snr", "relative_amplitude", *Source.model_fields)),
    ]
)


class Shard(NamedTuple):
    split: str
    start: int
    stop: int

    @classmethod
    def named(cls, name: str) -> "Shard | None":
        match = _NAME.fullmatch(name)
        return cls(match[1], int(match[2]), int(match[3])) if match else None

    @property
    def name(self) -> str:
        return f"{self.split}/part-{self.start:09d}-{self.stop:09d}.parquet"

    @property
    def rows(self) -> int:
        return self.stop - self.start


def as_tensors(values: np.ndarray) -> pa.Array:
    return pa.FixedShapeTensorArray.from_numpy_ndarray(values)


def as_table(rows: Sequence[dict[str, Any]], catalogue: Catalogue | None = None) -> pa.Table:
    """The rows, with their `catalogue`'s extra columns."""
    batch = pa.RecordBatch.from_pylist(rows, SCALARS)
    for name, value in rows[0].items():
        if isinstance(value, np.ndarray):
            batch = batch.append_column(name, as_tensors(np.stack([row[name] for row in rows])))
    table = pa.table(batch)
    if catalogue is None:
        return table
    numbers = [row.get("catalogue_row") for row in rows]
    table = table.append_column("catalogue_row", pa.array(numbers, pa.int64()))
    carried = catalogue.carried([number and number - 1 for number in numbers], table.column_names)
    return pa.table(table.columns + carried.columns, table.column_names + carried.column_names)


def write_shard(folder: Folder, shard: Shard, table: pa.Table, notes: dict[str, Any]) -> None:
    """`notes` go in the footer, where a resumed run finds them."""
    sink = pa.BufferOutputStream()
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    with pq.ParquetWriter(sink, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_NOTES: json.dumps(notes)})
    folder.write(shard.name, sink.getvalue())


def _damaged(folder: Folder, shard: Shard, cause: object) -> UserError:
    return UserError(f"{folder / shard.name} is damaged ({cause}): delete it, and run generate again to rebuild it")


def read_notes(folder: Folder, shard: Shard) -> dict[str, Any]:
    try:
        footer = pq.read_metadata(folder.path(shard.name), filesystem=folder.filesystem)
        return dict(json.loads(footer.metadata[_NOTES]))
    except (OSError, KeyError, pa.ArrowException) as error:
        raise _damaged(folder, shard, error) from None


def as_arrays(table: pa.Table) -> dict[str, np.ndarray]:
    """Each column as a NumPy array: (rows, channels, length) for features, and NaN for a null."""
    arrays = {}
    for name in table.column_names:
        column = table[name].combine_chunks()
        is_tensor = isinstance(column, pa.FixedShapeTensorArray)
        arrays[name] = column.to_numpy_ndarray() if is_tensor else column.to_numpy(zero_copy_only=False)
    return arrays


def read_shard(folder: Folder, shard: Shard, columns: Sequence[str]) -> pa.Table:
    """Those of `columns` that the shard has."""
    try:
        with pq.ParquetFile(
            folder.path(shard.name), filesystem=folder.filesystem, page_checksum_verification=True
        ) as f:
            return f.read(list(columns), use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise _damaged(folder, shard, error) from None
