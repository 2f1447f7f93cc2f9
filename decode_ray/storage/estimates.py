"""The folder that `estimate` writes."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from decode_ray.errors import UserError
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import PHYSICS_VERSION, check_format, stamp

DESCRIPTION, RESIDUAL, REPORT, STEPS = "estimate.json", "residual.h5", "report.html", "steps"
_OURS = re.compile(rf"{RESIDUAL}|{REPORT}|(source|samples)-\d+\.(json|parquet)|{STEPS}/.*")


def describe(folder: Folder, terms: dict[str, Any], result: dict[str, Any]) -> None:
    folder.write_json(DESCRIPTION, stamp() | {"physics_version": PHYSICS_VERSION, "terms": terms} | result)


def begin(folder: Folder, terms: dict[str, Any]) -> None:
    """Refuse a folder in which this run would replace anything but its own earlier results."""
    if folder.has(DESCRIPTION):
        earlier = check_format(folder.read_json(DESCRIPTION), folder / DESCRIPTION).get("terms", {})
        if other := [name for name, value in terms.items() if earlier.get(name) != value]:
            raise UserError(f"{folder} holds an estimate with another {other[0]}: choose another --out")
        return
    if theirs := next(filter(_OURS.fullmatch, folder.sizes()), None):
        raise UserError(f"{folder / theirs} exists and was not written by this command: choose another --out")
    describe(folder, terms, {"finished": False})


def write_candidate(
    folder: Folder,
    number: int,
    source: dict[str, float] | None,
    columns: dict[str, np.ndarray] | None,
    terms: dict[str, Any],
) -> dict[str, str | None]:
    """Its two files, or None for one that it lacks. Any that an unfinished run left under this number is removed."""
    names = f"source-{number}.json", f"samples-{number}.parquet"
    for name in names:
        folder.remove(name)
    if source:
        folder.write_json(names[0], source)
    if columns:
        table = pa.table(columns).replace_schema_metadata({"decode_ray": json.dumps(stamp() | {"terms": terms})})
        pq.write_table(table, sink := pa.BufferOutputStream())
        folder.write(names[1], sink.getvalue())
    return {
        "source_file": str(folder / names[0]) if source else None,
        "samples": str(folder / names[1]) if columns else None,
    }


def remove_candidates_from(folder: Folder, number: int) -> None:
    """An unfinished run lists candidates that may turn out to be parts of others."""
    for name in folder.sizes():
        if (match := re.fullmatch(r"source-(\d+)\.json|samples-(\d+)\.parquet", name)) and int(
            match[1] or match[2]
        ) >= number:
            folder.remove(name)
