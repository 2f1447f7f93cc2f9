"""Files of sources."""

import json
from pathlib import Path
from typing import Any

from decode_ray.config.physics import Source
from decode_ray.config.reading import without_repeats
from decode_ray.config.settings import Recipe
from decode_ray.errors import UserError
from decode_ray.physics.populations import Member, checked_catalogue, listed_member, typed_source

_REPORTED = (*Source.model_fields, "snr", "plunge_years", "error")
_MOST_SINGLE_BYTES = 2**16


def _single(path: Path) -> dict[str, Any] | None:
    """The keys in a file that is one JSON object of them."""
    try:
        with path.open("rb") as file:
            values = json.loads(file.read(_MOST_SINGLE_BYTES), object_pairs_hook=without_repeats)
    except ValueError:
        return None
    return values if isinstance(values, dict) and not any(isinstance(one, list) for one in values.values()) else None


def read_sources(path: str | Path, recipe: Recipe) -> list[tuple[Source | Member, dict[str, Any]]]:
    """The one source in a JSON file, or the rows of a catalogue, each with the columns that it carries through."""
    try:
        single = _single(Path(path).expanduser())
    except OSError as error:
        raise UserError(f"cannot read --source {path}: {error.strerror}") from None
    except UserError as error:
        raise UserError(f"--source {path}: {error}") from None
    if single is not None:
        return [(typed_source(single, f"{path}:", recipe), {})]
    catalogue = checked_catalogue(str(path), recipe)
    rows = range(len(catalogue))
    carried = catalogue.carried(rows, _REPORTED).to_pylist() or [{}] * len(rows)
    plain = json.loads(json.dumps(carried, default=str), parse_constant=lambda _: None)  # JSON has no NaN
    return [(listed_member(catalogue, row, recipe), extras) for row, extras in zip(rows, plain, strict=True)]
