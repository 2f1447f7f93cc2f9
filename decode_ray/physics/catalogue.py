"""A user's list of sources, with our names, FEW's, or the layout of Babak et al. (2017)."""

import difflib
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from decode_ray.config.laws import KEYS
from decode_ray.config.physics import YEAR_S
from decode_ray.errors import UserError
from decode_ray.physics.constants import GPC_S, SUN_MASS_S
from decode_ray.physics.sources import our_name
from decode_ray.tabular.listings import read_listing

DIRECTIONS = ("theta_s", "phi_s", "theta_k", "phi_k")
_PLUNGE = ("plunge_years", "e_plunge", "x_plunge")
_BABAK = (
    "tplunge",
    "logmu",
    "logm",
    "eplunge",
    "coslambda",
    "smbhspin",
    "zeta",
    "costhetasky",
    "phisky",
    "costhetaspin",
    "phispin",
    "phiplunge",
    "gamplunge",
    "alpplunge",
)


def _numbers(name: str, column: pa.ChunkedArray) -> np.ndarray:
    """NaN where a cell is empty."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())
    values = np.full(len(column), np.nan)
    for row, cell in enumerate(column.to_pylist()):
        try:
            values[row] = math.nan if cell is None else float(str(cell).replace(",", "."))
        except ValueError:
            raise UserError(f"row {row + 1}, column {name}: {str(cell)[:40]!r} is not a number") from None
    return values


def _from_babak(table: pa.Table) -> dict[str, np.ndarray]:
    """Its masses are redshifted and in seconds. Its three phases, which are at the plunge, are taken for t = 0."""
    names = {name.strip().lower(): name for name in table.column_names}
    for name in _BABAK:
        if name not in names:
            raise UserError(f"it has the layout of Babak et al., but no column {name}")
    given = {name: _numbers(names[name], table[names[name]]) for name in _BABAK}
    for name, values in given.items():
        for row in np.flatnonzero(~np.isfinite(values) | (abs(values) > 1) & name.startswith("cos"))[:1]:
            raise UserError(f"row {row + 1}, column {names[name]}: it cannot be {values[row]:g}")
    polar = given["phiplunge"] + given["gamplunge"]
    with np.errstate(all="ignore"):  # an absurd row is listed when its turn comes
        return {
            "mass_msun": np.exp(given["logm"]) / SUN_MASS_S,
            "compact_mass_msun": np.exp(given["logmu"]) / SUN_MASS_S,
            "distance_gpc": np.exp(given["logmu"]) / given["zeta"] / GPC_S,
            "spin": given["smbhspin"],
            "plunge_years": given["tplunge"] / YEAR_S,
            "e_plunge": given["eplunge"],
            "x_plunge": given["coslambda"],
            "theta_s": np.arccos(given["costhetasky"]),
            "phi_s": given["phisky"],
            "theta_k": np.arccos(given["costhetaspin"]),
            "phi_k": given["phispin"],
            "phi_r0": given["phiplunge"],
            "phi_theta0": polar,
            "phi_phi0": polar + given["alpplunge"],
        }


@dataclass(frozen=True, eq=False)
class Catalogue:
    name: str
    keys: dict[str, np.ndarray]  # by our names, with NaN where a row does not give one
    extras: pa.Table  # the columns that are carried through
    allows_gaps: bool  # a JSON object may leave out an optional key, but a table's empty cell is more likely a mistake

    def __len__(self) -> int:
        return len(next(iter(self.keys.values())))

    @property
    def lacks_directions(self) -> bool:
        return not self.keys.keys() & DIRECTIONS

    def row(self, number: int) -> dict[str, float]:
        """Its keys. Where it gives both the start and the plunge, or both x0 and y0, the first of each is used."""
        keys = {name: float(column[number]) for name, column in self.keys.items() if not math.isnan(column[number])}
        unused = (*_PLUNGE, *["y0"] * ("x0" in keys)) if "p0" in keys else ()
        return {name: value for name, value in keys.items() if name not in unused}

    def check(self, laws: Mapping[str, object]) -> None:
        """Name the first cell that a row needs and lacks. The `laws` stand in for the columns that they name."""

        def has(*names: str) -> np.ndarray:
            found = [~np.isnan(self.keys[name]) for name in names if name in self.keys]
            return np.any([np.full(len(self), bool(laws.keys() & names)), *found], axis=0)

        by_start = has("p0") | ~has("e_plunge", "x_plunge")
        needs = {"mass_msun": has("mass_msun", "source_mass_msun"), "spin": has("spin")}
        needs |= {name: has(name) | ~by_start for name in ("p0", "e0")} | {"x0 or y0": has("x0", "y0") | ~by_start}
        needs |= {name: has(name) | by_start for name in _PLUNGE}
        needs |= {name: has(name) for name in DIRECTIONS if not self.lacks_directions}
        for names in (("compact_mass_msun", "source_compact_mass_msun"), ("distance_gpc", "redshift")):
            if self.keys.keys() & names and not self.allows_gaps:
                needs[names[0]] = has(*names)
        for name, given in needs.items():
            if not given.all():
                raise UserError(f"{self.name}: row {given.argmin() + 1}, column {name}: it has no value")

    def carried(self, rows: Sequence[int | None], taken: Sequence[str]) -> pa.Table:
        """The extra columns of these rows. One whose name is `taken` gets catalogue_ before it."""
        if not self.extras.num_columns:
            return self.extras
        names = [f"catalogue_{name}" if name in taken else name for name in self.extras.column_names]
        return self.extras.take(pa.array(rows, pa.int64())).rename_columns(names)


def _catalogue(name: str, table: pa.Table, kind: str) -> Catalogue:
    if {"logmu", "tplunge"} <= {column.strip().lower() for column in table.column_names}:
        return Catalogue(name, _from_babak(table), table, False)
    keys: dict[str, np.ndarray] = {}
    for column in table.column_names:
        if (key := our_name(column)) in KEYS:
            values, earlier = _numbers(column, table[column]), keys.get(key, np.full(len(table), np.nan))
            for row in np.flatnonzero(~np.isnan(values) & ~np.isnan(earlier))[:1]:
                raise UserError(f"row {row + 1}, column {column}: another column gives {key} too: keep one")
            keys[key] = np.where(np.isnan(values), earlier, values)
    if not keys:
        raise UserError("it has no column that describes a source, such as mass_msun")
    reported = ("snr", "redshift", *(_PLUNGE if "p0" in keys else ()))
    extras = [column for column in table.column_names if our_name(column) not in KEYS or our_name(column) in reported]
    # A misspelt optional key would otherwise be carried through, and its default used without a word.
    absent = [
        key
        for key in ("compact_mass_msun", "distance_gpc", "redshift", "phi_phi0", "phi_theta0", "phi_r0")
        if key not in keys
    ]
    for column in extras:
        plain = our_name(column)
        stems = [key for key in absent if plain in (key.removesuffix("_msun"), key.removesuffix("_gpc"))]
        for meant in stems or difflib.get_close_matches(plain, absent, 1, 0.85):
            if plain not in KEYS:
                raise UserError(
                    f"column {column} is an unknown key: call it {meant} if it is that, or else by a less similar name"
                )
    return Catalogue(name, keys, table.select(extras), kind == "JSON")


@functools.lru_cache(maxsize=2)
def _read(name: str, path: Path, _modified_ns: int) -> Catalogue:
    return _catalogue(name, *read_listing(path, lambda column: our_name(column) in (*KEYS, *_BABAK)))


def read_catalogue(file: str | Path) -> Catalogue:
    """A catalogue in CSV or other text, Parquet, HDF5 or JSON."""
    path = Path(file).expanduser().absolute()
    try:
        return _read(str(file), path, path.stat().st_mtime_ns if path.exists() else 0)
    except UserError as error:
        raise UserError(f"{file}: {error}") from None
