"""One self-contained HTML page, of sections that hold text, a table and figures."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, NullFormatter

from decode_ray.storage.provenance import PICTURE_MARK

BLUE, RED = "#0072B2", "#D55E00"
# Okabe and Ito's colours, each with its own dashes and marker so that a page printed in grey still reads.
STYLES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes, "marker": marker, "markersize": 4}
    for colour, dashes, marker in zip(
        [BLUE, RED, "#009E73", "#CC79A7", "#000000", "#E69F00"], ["-", "--", "-.", ":"] * 2, "os^Dvx", strict=False
    )
]


@dataclass(frozen=True)
class Section:
    heading: str
    text: str = ""
    table: Sequence[Mapping[str, object]] = ()
    figures: Sequence[Figure] = ()


def canvas(columns: int = 1, rows: int = 1, height: float = 3.6, **options: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(6 if columns == 1 else 10, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).ravel())
    for panel in axes:
        panel.grid(alpha=0.25)
    return figure, axes


def logarithmic_x(panel: Any) -> None:
    """A logarithmic axis with a few plain labels. Call it once the data are drawn, since it reads the axis's limits.

    Over a decade or less, matplotlib's own labels would run into each other.
    """
    panel.set_xscale("log")
    low, high = panel.get_xlim()
    decades = math.log10(high / low)
    inside = [float(f"{low * (high / low) ** part:.{2 if decades > 0.3 else 3}g}") for part in (0.15, 0.5, 0.85)]
    locator = LogLocator(subs=(1,) if decades > 1.7 else (1, 2, 5)) if decades > 0.7 else FixedLocator(inside)
    panel.xaxis.set(major_locator=locator, major_formatter=FuncFormatter(_plain), minor_formatter=NullFormatter())


def _plain(value: float, _position: object) -> str:
    if 1e-3 <= value < 1e4:
        return f"{value:g}"
    digits, _, power = f"{value:.2e}".partition("e")
    return f"$10^{{{int(power)}}}$" if digits == "1.00" else rf"${float(digits):g} \times 10^{{{int(power)}}}$"


def label_of(text: str) -> str:
    """A user's text, such as a model's path, as a legend will show it: not too long, and not read as mathematics."""
    return " " + (text if len(text) <= 48 else f"{text[:15]}…{text[-32:]}").replace("$", r"\$")


def picture(figure: Figure, kind: str = "png") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=110, metadata={"Creator": PICTURE_MARK})
    return buffer.getvalue()


def settings_table(values: Mapping[str, object]) -> list[dict[str, object]]:
    return [{"Setting": name, "Value": value} for name, value in values.items()]


def render(title: str, sections: Sequence[Section]) -> str:
    source = (resources.files(__package__) / "page.html.j2").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    return template.render(title=title, sections=sections, encode=lambda f: base64.b64encode(picture(f)).decode())
