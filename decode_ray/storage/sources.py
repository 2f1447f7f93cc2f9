"""Files of sources."""

import json
from pathlib import Path

from decode_ray.config.physics import Simulation, Source
from decode_ray.config.reading import without_repeats
from decode_ray.errors import UserError
from decode_ray.physics.sources import parse_source


def read_sources(path: str | Path, simulation: Simulation) -> list[Source]:
    """The sources in a JSON file, which holds one or a list of them, as they are at t = 0."""
    try:
        values = json.loads(Path(path).expanduser().read_bytes(), object_pairs_hook=without_repeats)
    except OSError as error:
        raise UserError(f"cannot read --source {path}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"--source {path} is not JSON: {error}") from None
    except UserError as error:
        raise UserError(f"--source {path}: {error}") from None
    if not isinstance(values, list):
        return [parse_source(values, f"{path}:", simulation)]
    if not values:
        raise UserError(f"--source {path} is an empty list")
    return [parse_source(one, f"{path}, source {number}:", simulation) for number, one in enumerate(values, start=1)]
