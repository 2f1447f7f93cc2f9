"""Parquet, a batch of rows at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq

from decode_ray.tabular.arrow import to_numpy
from decode_ray.tabular.names import Vocabulary
from decode_ray.tabular.table import CHUNK_ROWS, Chunks, Table, check_rows


def open_parquet(path: Path, stack: ExitStack, words: Vocabulary) -> Table:
    # Without a buffer size, a whole row group is loaded at once, and a file may be a single group.
    file = stack.enter_context(
        pq.ParquetFile(stack.enter_context(path.open("rb")), buffer_size=2**20, pre_buffer=False)
    )
    names = file.schema_arrow.names

    def read(columns: Sequence[int]) -> Chunks:
        wanted = [names[column] for column in columns]
        for batch in file.iter_batches(CHUNK_ROWS, columns=wanted, use_threads=False):
            yield [to_numpy(batch[name]) for name in wanted]

    check_rows(file.metadata.num_rows)
    return Table("Parquet", names, read, file.metadata.num_rows)
