"""One table from several: streams that add up, or segments that follow on in time."""

from collections.abc import Sequence

import numpy as np

from decode_ray.errors import UserError
from decode_ray.storage.observations.names import find_channels, find_time
from decode_ray.tabular.table import Chunks, Table, check_rows


def _columns(tables: Sequence[Table]) -> tuple[list[str], list[list[int]]]:
    """The roles that the tables have in common, the time first, and where each table keeps them."""
    found = [{"t": find_time(table.names)} | find_channels(table.names) for table in tables]
    for table, columns in zip(tables, found, strict=True):
        if list(columns) != list(found[0]):
            raise UserError(
                f"{tables[0].layout} holds {', '.join(found[0])}, but {table.layout} holds {', '.join(columns)}"
            )
    return list(found[0]), [list(columns.values()) for columns in found]


def added(tables: Sequence[Table], layout: str) -> Table:
    """The sum of streams that have the same times. A gap in any of them is a gap in the sum."""
    names, places = _columns(tables)
    if other := next((table for table in tables if table.rows != tables[0].rows), None):
        raise UserError(f"lengths differ: {other.layout} has {other.rows:,} rows, and {tables[0].layout} does not")

    def read(columns: Sequence[int]) -> Chunks:
        streams = (table.chunks([place[k] for k in columns]) for table, place in zip(tables, places, strict=True))
        for chunks in zip(*streams, strict=True):
            parts = dict(zip(columns, zip(*chunks, strict=True), strict=True))
            if any(not np.array_equal(times, parts[0][0], equal_nan=True) for times in parts.get(0, ())):
                raise UserError("the streams have different times, and cannot be added")
            yield [np.sum(values, axis=0) if column else values[0] for column, values in parts.items()]

    return Table(layout, names, read, tables[0].rows)


def chained(tables: Sequence[Table], layout: str, tapered: float = 0.0) -> Table:
    """Segments end to end, in the order of their times. The share `tapered` of each, at each end, becomes a gap."""
    names, places = _columns(tables)
    starts = [next(table.chunks(place[:1]), [[np.inf]])[0][0] for table, place in zip(tables, places, strict=True)]
    check_rows(rows := sum(table.rows or 0 for table in tables))

    def read(columns: Sequence[int]) -> Chunks:
        for k in np.argsort(starts):
            done, length = 0, tables[k].rows or 0
            for chunk in tables[k].chunks([places[k][column] for column in columns]):
                row, done = done + np.arange(len(chunk[0])), done + len(chunk[0])
                is_tapered = np.minimum(row, length - 1 - row) < tapered * length
                yield [np.where(is_tapered, np.nan, v) if c else v for c, v in zip(columns, chunk, strict=True)]

    return Table(layout, names, read, rows)
