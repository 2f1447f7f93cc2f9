"""CSV and whitespace-separated text, parsed by pyarrow a block at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from decode_ray.errors import UserError
from decode_ray.tabular.arrow import to_numpy
from decode_ray.tabular.dialect import COMMENT, MISSING, SEPARATORS, Dialect, is_number, sniff, split
from decode_ray.tabular.names import Vocabulary

_HEAD_BYTES = 2**16
_TAIL_BYTES = 2**12
_BLOCK_BYTES = 2**22


def read_dialect(path: Path, words: Vocabulary) -> Dialect:
    """How the file is written. One that ends part of the way through a row is refused."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        tail = file.read()
    if b"\0" in head:
        raise UserError(f"unknown format: expected {words.expected}, uncompressed")
    dialect = sniff(_decoded(head), words)
    _check_ending(_decoded(tail)[1:], tail.endswith((b"\n", b"\r")), dialect)
    return dialect


def read_columns(path: Path, dialect: Dialect, columns: Sequence[int]) -> Iterator[list[np.ndarray]]:
    """Some rows at a time. An empty cell is NaN."""
    for block in _blocks(path, dialect):
        for batch in _parse(block, dialect, columns).to_batches():
            yield [to_numpy(batch[str(column)]) for column in columns]


def _decoded(data: bytes) -> list[str]:
    return [line.decode("utf-8-sig", errors="replace") for line in data.splitlines()]


def _check_ending(lines: list[str], terminated: bool, dialect: Dialect) -> None:
    """Many writers omit the last newline, so the last row is held against those before it."""
    if terminated or not lines or "#" in lines[-1] or not lines[-1].strip(SEPARATORS):
        return
    *before, last = [split(line, dialect.separator) for line in lines]
    endings = [row[-1] for row in before if len(row) == len(dialect.names)]
    cut = len(last) < len(dialect.names) and any(map(is_number, last))
    if not cut and endings and all(map(is_number, endings)):
        # 1.5e-21 cut to 1.5e-2 or 1.5 is still a number, and a huge one.
        short = _exponent_length(last[-1]) < min(map(_exponent_length, endings)) and bool(re.search("[1-9]", last[-1]))
        cut = short or not is_number(last[-1])
    if cut:
        raise UserError(f"truncated: the last row is cut short: {lines[-1][:80]!r}")


def _exponent_length(cell: str) -> float:
    """Zeros and NaN say nothing of how a column's exponents are written."""
    return len(cell.lower().partition("e")[2]) if re.search("[1-9]", cell) else float("inf")


def _blocks(path: Path, dialect: Dialect) -> Iterator[bytes]:
    with path.open("rb") as file:
        preamble = file.read(_HEAD_BYTES).splitlines(keepends=True)[: dialect.preamble_lines]
        file.seek(sum(map(len, preamble)))
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline()


def _parse(block: bytes, dialect: Dialect, columns: Sequence[int]) -> pa.Table:
    if b"#" in block:
        block = re.sub(COMMENT.encode(), b"", block)
    # Tidying takes longer than parsing, so it is kept for the blocks that need it.
    if dialect.separator != " " or _is_single_spaced(block):
        with suppress(pa.ArrowInvalid):
            return _read_csv(block, dialect, columns)
    lines = (line for line in block.splitlines() if line.strip(SEPARATORS.encode()))
    if dialect.separator == " ":
        lines = (b" ".join(line.split()) for line in lines)
    try:
        return _read_csv(b"\n".join(lines) + b"\n", dialect, columns)
    except pa.ArrowInvalid as error:
        # pyarrow counts rows from the start of the block, which would mislead.
        detail = re.sub(r"In CSV column #\d+: |Row #\d+: |CSV \w+ error( to double)?: ", "", str(error))
        raise UserError(f"a row cannot be read: {detail[:140]}") from error


def _is_single_spaced(block: bytes) -> bool:
    """pyarrow splits on one character, so it would take a second blank for an empty cell."""
    blank = np.frombuffer(block.replace(b"\r", b""), np.uint8) <= ord(" ")
    return b"\t" not in block and not (blank[:1].any() or (blank[1:] & blank[:-1]).any())


def _read_csv(block: bytes, dialect: Dialect, columns: Sequence[int]) -> pa.Table:
    wanted = [str(column) for column in columns]
    return csv.read_csv(
        pa.py_buffer(block),
        csv.ReadOptions(column_names=[str(i) for i in range(len(dialect.names))], use_threads=False),
        csv.ParseOptions(delimiter=dialect.separator),
        csv.ConvertOptions(
            include_columns=wanted,
            column_types=dict.fromkeys(wanted, pa.float64()),
            null_values=[*MISSING, *(f" {word}" for word in MISSING)],
            decimal_point=dialect.decimal_mark,
        ),
    )
