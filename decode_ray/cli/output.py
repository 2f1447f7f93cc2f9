"""A command's result, for a person to read."""

from typing import Any, TextIO

from rich.console import Console
from rich.table import Table

from decode_ray.config.base import flatten


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, dict) and set(value) == {"value", "low", "high"}:
        return "{value:.1%} ({low:.1%}–{high:.1%})".format(**value)
    if isinstance(value, list) and value and isinstance(value[0], str):
        return "; ".join(value)
    if isinstance(value, list | tuple):
        return str(len(value)) if not value or isinstance(value[0], dict | list) else " ".join(map(_cell, value))
    return "-" if value is None else str(value)


def _table(rows: list[dict[str, Any]], columns: tuple[str, ...]) -> Table:
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(name.replace("_", " "), overflow="fold")
    for row in rows:
        table.add_row(*(_cell(row.get(name)) for name in columns))
    return table


def _brief(candidate: dict[str, Any]) -> dict[str, Any]:
    """Of an estimate: its source if it converged, and else the ranges of its masses."""
    known = candidate["source"] if candidate["converged"] else candidate["ranges"]
    keys = {name: known.get(name) for name in ("mass_msun", "compact_mass_msun", "spin", "e0", "y0", "distance_gpc")}
    first, last = (
        {name: candidate[name] for name in names} for names in (("snr", "converged"), ("plunge_s", "rivals", "reason"))
    )
    return first | keys | last


def shown(result: dict[str, Any] | list[dict[str, Any]], columns: tuple[str, ...], file: TextIO) -> str:
    """The text to write to `file`, as wide as it is if it is a terminal."""
    console = Console(file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else 400)
    with console.capture() as captured:
        if isinstance(result, dict):
            models = result.get("models", ())
            for name, value in flatten(
                {key: value for key, value in result.items() if key not in ("models", *columns)}
            ):
                console.print(f"{name}: {_cell(value)}", soft_wrap=True)
            for rows in filter(None, map(result.get, columns)):
                rows = [_brief(row) for row in rows] if "converged" in rows[0] else rows
                console.print("", _table(rows, tuple(rows[0])))
            if len(models) > 1:
                rows = [dict(flatten(one)) for one in models]
                console.print(
                    "", _table(rows, ("model", "auc", "tpr_at_fpr.0.1", "tpr_at_fpr.0.01", "tpr_at_fpr.0.001"))
                )
        else:
            console.print(_table(result, columns))
            for row in result:
                for key, title in (("candidates", "EMRI candidates"), ("other_sources", "Other sources")):
                    if sources := [one | {"could_be": one["could_be"] or None} for one in row.get(key, ())]:
                        console.print(f"\n{title} in {row['file']}:", _table(sources, tuple(sources[0])))
                if row.get("detected") and not row["candidates"] and (tracks := row["tracks"]):
                    console.print(f"\nThe strongest tracks in {row['file']}:", _table(tracks, tuple(tracks[0])))
    return captured.get()
