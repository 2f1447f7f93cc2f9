"""Turn a table's rows into a stream of A and E on the whole time grid, with NaN in the gaps."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from decode_ray.errors import UserError
from decode_ray.storage.observations.timegrid import Grid
from decode_ray.tabular.table import CHUNK_ROWS, Table

ZERO_RUN = 8  # samples. Noise is never exactly zero for this long.

type Stream = Iterator[np.ndarray]  # consecutive pieces of shape (2, samples)


class _Survey:
    """Looks for proof that each channel varies and is no copy of another, and rests once it has it."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.first: np.ndarray | None = None
        self.has_data = False
        self.constant = list(range(len(names)))
        self.identical = list(combinations(range(len(names)), 2))

    def see(self, values: np.ndarray) -> None:
        if not (self.constant or self.identical):
            return
        valid = ~np.isnan(values).any(axis=0)
        self.has_data |= bool(valid.any())
        values = values[:, valid & values.any(axis=0)]
        if values.size:
            self.first = values[:, 0] if self.first is None else self.first
            self.constant = [i for i in self.constant if (values[i] == self.first[i]).all()]
            self.identical = [(i, j) for i, j in self.identical if (values[i] == values[j]).all()]

    def conclude(self) -> None:
        if self.first is None:
            raise UserError("the channels are all zeros" if self.has_data else "all gaps: no sample is usable")
        for i in self.constant:
            raise UserError(f"channel {self.names[i]} is {'constant' if self.first[i] else 'all zeros'}")
        for i, j in self.identical:
            raise UserError(f"channels {self.names[i]} and {self.names[j]} are identical")


def stream_channels(table: Table, columns: dict[str, int], grid: Grid) -> Stream:
    """`columns` gives the table's column for each channel, and for t and flags where it has them."""
    return _zero_runs_as_gaps(_on_grid(table, columns, grid))


def _on_grid(table: Table, columns: dict[str, int], grid: Grid) -> Stream:
    survey = _Survey([key for key in columns if key not in ("t", "flags")])
    last = -1
    for arrays in table.chunks(list(columns.values())):
        chunk = dict(zip(columns, arrays, strict=True))
        values = np.stack([chunk[name] for name in survey.names])
        if "flags" in chunk:
            values[:, np.abs(chunk["flags"]) > 0] = np.nan
        if (infinite := np.isinf(values)).any():
            raise UserError(f"channel {survey.names[infinite.any(axis=1).argmax()]} holds infinite values")
        times = chunk.get("t")
        if times is not None and (untimed := np.isnan(times)).any():
            times, values = times[~untimed], values[:, ~untimed]
        survey.see(values)
        pair = _a_and_e(values, table.scale)
        if times is None:
            yield pair
        elif times.size:
            index = grid.locate(times, last)
            yield from _spread(pair, index, last + 1)
            last = int(index[-1])
    survey.conclude()


def _a_and_e(values: np.ndarray, scale: float) -> np.ndarray:
    if len(values) == 3:
        x, y, z = values
        values = np.stack([(z - x) / np.sqrt(2), (x - 2 * y + z) / np.sqrt(6)])
    if (missing := np.isnan(values)).any():
        values[:, missing.any(axis=0)] = np.nan
    return values if scale == 1 else values * scale


def _spread(pair: np.ndarray, index: np.ndarray, start: int) -> Stream:
    """The grid from `start` to the last index, in pieces because the missing rows may be many."""
    stop = int(index[-1]) + 1
    if stop - start == index.size:
        yield pair
        return
    for low in range(start, stop, CHUNK_ROWS):
        piece = np.full((2, min(CHUNK_ROWS, stop - low)), np.nan)
        rows = slice(*np.searchsorted(index, [low, low + CHUNK_ROWS]))
        piece[:, index[rows] - low] = pair[:, rows]
        yield piece


def _zero_runs_as_gaps(stream: Stream) -> Stream:
    held = 0  # zeros at the end of the last piece, whose run may go on
    for piece in stream:
        if held:
            piece, held = np.concatenate([np.zeros((2, held)), piece], axis=1), 0
        if (zero := (piece[0] == 0) & (piece[1] == 0)).any():
            edges = np.flatnonzero(np.diff(zero, prepend=False, append=False))
            lengths = edges[1::2] - edges[::2]
            piece[:, np.flatnonzero(zero)[np.repeat(lengths >= ZERO_RUN, lengths)]] = np.nan
            held = min(lengths[-1], ZERO_RUN) if zero[-1] else 0
        yield piece[:, : piece.shape[1] - held]
    yield np.full((2, held), np.nan if held == ZERO_RUN else 0.0)
