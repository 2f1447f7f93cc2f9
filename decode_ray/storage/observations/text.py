"""CSV and whitespace-separated text."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np

from decode_ray.errors import UserError
from decode_ray.storage.observations.limits import MAX_TEXT_BYTES
from decode_ray.storage.observations.names import VOCABULARY, find_channels, find_time
from decode_ray.storage.observations.table import Chunks, Table
from decode_ray.tabular.text import read_columns, read_dialect

_KEEP_BYTES = 2**29  # a smaller file is parsed once and kept for the second pass


def open_text(path: Path, stack: ExitStack) -> Table:
    size = path.stat().st_size
    if size > MAX_TEXT_BYTES:
        raise UserError(f"too long: {size / 1e9:.0f} GB of text, and the limit is {MAX_TEXT_BYTES / 1e9:.0f} GB")
    dialect = read_dialect(path, VOCABULARY)
    used = [*find_channels(dialect.names).values(), find_time(dialect.names)]

    @cache
    def kept() -> list[list[np.ndarray]]:
        return list(read_columns(path, dialect, used))

    def read(columns: Sequence[int]) -> Chunks:
        if size > _KEEP_BYTES:
            return read_columns(path, dialect, columns)
        return ([chunk[used.index(column)] for column in columns] for chunk in kept())

    return Table("text", dialect.names, read, None, unnamed=dialect.unnamed)
