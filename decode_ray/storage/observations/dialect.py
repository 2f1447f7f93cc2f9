"""Work out from a text file's first lines how its table is written."""

import csv
import re
from dataclasses import dataclass

from decode_ray.errors import UserError
from decode_ray.storage.observations.names import UNIT, is_single_link, listing, positional_names, role

SEPARATORS = ";\t|, "  # the comma comes late because it may be a decimal mark; the space stands for any run of blanks
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None")
COMMENT = r"#(?!N/A)[^\r\n]*"


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal_mark: str
    names: list[str]
    unnamed: bool
    preamble_lines: int


def split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def sniff(lines: list[str]) -> Dialect:
    first, separator, cells = _first_row(lines)
    width, filled = len(cells), len(cells) - (cells[-1] == "")
    body = [split(re.sub(COMMENT, "", line), separator) for line in lines[first : first + 100]]
    numbers = "".join(cell for row in body for cell in row if is_number(cell))
    mark = "," if "," in numbers and "." not in numbers else "."
    if names := _header(lines[:first], separator, width, filled):
        return Dialect(separator, mark, names, False, first)
    # pandas heads columns that have no names with 0, 1, 2, after a blank for its index.
    index = [""] * (cells[0] == "")
    if cells == [*index, *map(str, range(width - len(index)))]:
        return Dialect(separator, mark, index + positional_names(width - len(index)), True, first + 1)
    # Blank cells at the start may be a gap; a last column that is blank throughout is a trailing separator.
    spare = [""] * (filled < width and not any(row[-1] for row in body if row))
    return Dialect(separator, mark, positional_names(width - len(spare)) + spare, True, first)


def _first_row(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that is mostly numbers, with its separator and cells."""
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            cells = split(re.sub(COMMENT, "", line), separator)
            numbers = sum(map(is_number, cells))
            blanks = sum(cell in MISSING for cell in cells)
            if separator == "\t" and (" " in "".join(cells) and all(map(is_number, line.split()))):
                continue  # tabs and spaces mixed
            below_header = number > 0 and _is_header(_header_cells(lines[number - 1], separator))
            # A line of prose may hold numbers too, so a row with words in it counts only beneath a header.
            if (
                len(cells) > 1
                and numbers
                and (below_header or (numbers + blanks == len(cells) and _leads(cells, lines[number + 1 :], separator)))
            ):
                return number, separator, cells
    if all(_is_header(_header_cells(line, ",")) or not re.sub(COMMENT, "", line).strip() for line in lines):
        raise UserError("empty: it holds no samples")
    raise UserError("no table found: expected HDF5, npy, npz, Parquet, or text rows of t, A, E or t, X, Y, Z")


def _leads(cells: list[str], following: list[str], separator: str) -> bool:
    """False for a line such as "2035,," that stands above the header."""
    return not any(_is_header(_header_cells(line, separator)) and not line.startswith("#") for line in following[:3])


def _header_cells(line: str, separator: str) -> list[str]:
    """np.savetxt's header is free text, so its separator need not be that of the rows."""
    line = re.sub(r"^\s*[#%]+\s*|^[^,;\t|]*:", "", re.sub(r"^\s*[#%]+ *", "", line, count=1), count=1)
    line = re.sub(UNIT, lambda unit: "[" + re.sub(r"\W+", "-", unit[1]) + "]", line)
    return split(line, next(mark for mark in (separator.strip(" ") or ",") + SEPARATORS if mark in line + " "))


def _is_header(cells: list[str]) -> bool:
    known = sum(bool(role(cell)) or (is_single_link(cell) and not is_number(cell)) for cell in cells)
    return known > 1 and 2 * known >= len([cell for cell in cells if cell]) - 2


def _header(preamble: list[str], separator: str, width: int, filled: int) -> list[str] | None:
    candidates = [(line, _header_cells(line, separator)) for line in reversed(preamble) if line.strip(SEPARATORS)]
    headers = [cells for _, cells in candidates if _is_header(cells)]
    for cells in headers:
        while len(cells) > width and not cells[-1]:
            cells.pop()
        if len(cells) == width:
            return cells
        if len(cells) == width - 1 and any(role(cell) == "t" for cell in cells):
            return [*cells, ""] if filled < width else ["", *cells]  # a trailing separator, or an unnamed index
    for cells in headers:
        if 2 * sum(map(bool, map(role, cells))) > len(cells):
            raise UserError(f"the header names {len(cells)} columns ({listing(cells)}), but the first row has {width}")
    # Names that are not understood must not be overruled by the columns' order.
    for line, cells in candidates:
        if len(cells) == width and (
            role(cells[0]) == "t" or (not line.lstrip().startswith(("#", "%")) and all(cells[1:]))
        ):
            return cells
    return None
