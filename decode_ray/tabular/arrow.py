"""Arrow columns as NumPy arrays."""

import numpy as np
import pyarrow as pa


def to_numpy(column: pa.Array) -> np.ndarray:
    """Nulls become NaN. pyarrow's own conversion imports pandas, which takes longer than reading a year of data."""
    if column.type != pa.float64() or not len(column):
        return column.to_numpy(zero_copy_only=False)
    validity, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data, np.float64, rows.stop)[rows]
    if not column.null_count:
        return values
    return np.where(np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows], values, np.nan)
