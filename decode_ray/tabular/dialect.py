"""Work out from a text file's first lines how its table is written."""

import csv
import re
from dataclasses import dataclass

from decode_ray.errors import UserError
from decode_ray.tabular.names import UNIT, Vocabulary, listing

SEPARATORS = ";\t|, "  # the comma comes late because it may be a decimal mark; the space stands for any run of blanks
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING = ("", "NA", "N/A", "n/a", "NULL", "null", "None", *_SPREADSHEET_ERRORS)
COMMENT = rf"#(?!{'|'.join(re.escape(error[1:]) for error in _SPREADSHEET_ERRORS)})[^\r\n]*"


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


def sniff(lines: list[str], words: Vocabulary) -> Dialect:
    first, separator, cells = _first_row(lines, words)
    width = len(cells)
    body = [split(re.sub(COMMENT, "", line), separator) for line in lines[first : first + 100]]
    numbers = "".join(cell for row in body for cell in row if is_number(cell))
    mark = "," if "," in numbers and "." not in numbers else "."
    # A blank last cell is a trailing separator, unless the cell before it is blank too, as in a gap.
    endings = [row[-2:] for row in body if len(row) == width]
    trailing = any(ending[0] for ending in endings) and not any(ending[-1] for ending in endings)
    if names := _header(lines[:first], separator, width, trailing, words):
        return Dialect(separator, mark, names, False, first)
    # pandas heads columns that have no names with 0, 1, 2, after a blank for its index.
    index = [""] * (cells[0] == "")
    if cells == [*index, *map(str, range(width - len(index)))]:
        return Dialect(separator, mark, index + words.positional(width - len(index)), True, first + 1)
    return Dialect(separator, mark, words.positional(width - trailing) + [""] * trailing, True, first)


def _first_row(lines: list[str], words: Vocabulary) -> tuple[int, str, list[str]]:
    """The first line that is mostly numbers, with its separator and cells."""
    for number, line in enumerate(lines):
        splits = [(separator, split(re.sub(COMMENT, "", line), separator)) for separator in SEPARATORS]
        separator, cells = max(splits, key=lambda pair: _count_values(pair[1]))
        if not any(map(is_number, cells)):
            continue
        above = _header_cells(lines[number - 1], separator) if number else []
        # A line of prose may hold numbers too, so a row with words in it counts only beneath a header.
        if _is_header(above, words) and "t" in map(words.role, above):
            return number, separator, cells
        if 1 < len(cells) == _count_values(cells) and _leads(lines[number + 1 :], separator, words):
            return number, separator, cells
    if all(_is_header(_header_cells(line, ","), words) or not re.sub(COMMENT, "", line).strip() for line in lines):
        raise UserError("empty: it holds no samples")
    raise UserError(f"no table found: expected {words.expected}")


def _count_values(cells: list[str]) -> int:
    return sum(is_number(cell) or cell in MISSING for cell in cells)


def _leads(following: list[str], separator: str, words: Vocabulary) -> bool:
    """False for a line such as "2035,," that stands above the header."""
    return not any(_is_header(_header_cells(line, separator), words) for line in following[:3] if line[:1] != "#")


def _header_cells(line: str, separator: str) -> list[str]:
    """np.savetxt's header is free text, so its separator need not be that of the rows."""
    line = re.sub(r"^\s*[#%]+\s*|^[^,;\t|]*:", "", re.sub(r"^\s*[#%]+ *", "", line, count=1), count=1)
    line = re.sub(UNIT, lambda unit: "[" + re.sub(r"\W+", "-", unit[1]) + "]", line)
    return split(line, next(mark for mark in (separator.strip(" ") or ",") + SEPARATORS if mark in line + " "))


def _is_header(cells: list[str], words: Vocabulary) -> bool:
    known = sum(bool(words.role(cell)) or (words.also_known(cell) and not is_number(cell)) for cell in cells)
    return known > 1 and 2 * known >= len([cell for cell in cells if cell]) - 2


def _header(preamble: list[str], separator: str, width: int, trailing: bool, words: Vocabulary) -> list[str] | None:
    candidates = [(line, _header_cells(line, separator)) for line in reversed(preamble) if line.strip(SEPARATORS)]
    headers = [cells for _, cells in candidates if _is_header(cells, words)]
    for cells in headers:
        while len(cells) > width and not cells[-1]:
            cells.pop()
        if len(cells) == width:
            return cells
        if len(cells) == width - 1 and any(words.role(cell) == "t" for cell in cells):
            return [*cells, ""] if trailing else ["", *cells]  # R and pandas may leave the index unnamed
    for cells in headers:
        if 2 * sum(map(bool, map(words.role, cells))) > len(cells):
            raise UserError(f"the header names {len(cells)} columns ({listing(cells)}), but the first row has {width}")
    # Names that are not understood must not be overruled by the columns' order.
    for line, cells in candidates:
        if len(cells) == width and (
            words.role(cells[0]) == "t" or (not line.lstrip().startswith(("#", "%")) and all(cells[1:]))
        ):
            return cells
    return None
