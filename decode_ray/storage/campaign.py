"""A campaign's table of found and missed sources, which holds the settings that made it."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from decode_ray.config.physics import Source
from decode_ray.config.settings import Recipe
from decode_ray.errors import UserError
from decode_ray.evaluation import recovery
from decode_ray.physics.catalogue import read_catalogue
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import PHYSICS_VERSION, check_format, stamp

TABLE, MARK = "sources.parquet", "decode_ray_campaign"
_NUMBERS = (
    *Source.model_fields,
    "redshift",
    "plunge_years",
    "snr",
    "score",
    "false_alarm_probability",
    "track_snr",
    "statistic",
    "core_seconds",
)
_COLUMNS = [
    ("found", pa.bool_()),
    ("detected", pa.bool_()),
    ("doubled", pa.bool_()),
    ("status", pa.string()),
    ("reason", pa.string()),
    *((name, pa.float64()) for name in _NUMBERS),
]


def as_table(rows: Sequence[dict[str, Any]], recipe: Recipe, notes: dict[str, Any]) -> pa.Table:
    at_plunge = [(name, pa.float64()) for name in ("e_plunge", "x_plunge") if any(name in row for row in rows)]
    listed = [("catalogue_row", pa.int64())] if recipe.catalogue else []
    fitted = [(name, pa.bool_()) for name in recovery.FLAGS] + [(name, pa.float64()) for name in recovery.NUMBERS]
    fitted *= any("overlap" in row for row in rows)
    table = pa.Table.from_pylist(rows, pa.schema(listed + _COLUMNS + at_plunge + fitted))
    if recipe.catalogue:
        carried = read_catalogue(recipe.catalogue).carried(
            [row["catalogue_row"] - 1 for row in rows], table.column_names
        )
        table = pa.table(table.columns + carried.columns, table.column_names + carried.column_names)
    document = stamp() | {"physics_version": PHYSICS_VERSION, "settings": recipe.model_dump(mode="json")} | notes
    return table.replace_schema_metadata({MARK: json.dumps(document)})


def write_table(folder: Folder, table: pa.Table) -> None:
    pq.write_table(table, sink := pa.BufferOutputStream())
    folder.write(TABLE, sink.getvalue())


def read_table(folder: Folder) -> tuple[pa.Table, Recipe]:
    try:
        table = pq.read_table(pa.BufferReader(folder.read(TABLE)))
        document = json.loads(table.schema.metadata[MARK.encode()])
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{folder / TABLE} is damaged, or was not written by campaign") from None
    return table, Recipe.parse(check_format(document, folder / TABLE)["settings"], f"{folder / TABLE}: settings")
