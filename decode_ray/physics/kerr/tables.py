"""The fitted Chebyshev series of the fluxes and the amplitudes, and the file that holds them."""

import functools
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from decode_ray.compute.caching import vectorised
from decode_ray.compute.kernels import f32
from decode_ray.errors import UserError
from decode_ray.physics.kerr.coordinates import amplitude_coordinates, spin_coordinate
from decode_ray.physics.kerr.fluxes import Series

FILE = "tables.npz"
FORMAT = 1


def polynomials(coordinates: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """For each row of coordinates, the products of their Chebyshev polynomials of each row of degrees."""
    values = chebvander(coordinates, int(degrees.max()))
    return np.asarray(np.prod([values[:, axis, some] for axis, some in enumerate(degrees.T)], axis=0))


def amplitude_polynomials(orbits: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """`polynomials` for rows of (a, p, e, x)."""
    coordinates = [(spin_coordinate(orbit[0]), *amplitude_coordinates(*orbit)) for orbit in orbits.tolist()]
    return polynomials(np.array(coordinates), degrees)


def tail_phases(orbits: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """(orbit, term): roughly how far scattering off the curvature turns each term. The series hold only the rest."""
    cubed_speed = ((1 + orbits[:, 2]) / orbits[:, 1]) ** 1.5
    return np.exp(2.5j * np.outer(cubed_speed, np.arange(terms[:, 2].max() + 1))).astype(np.complex64)[:, terms[:, 2]]


def orders(terms: np.ndarray) -> np.ndarray:
    """The powers of the speed, the eccentricity and the tilted spin with which each term (l, m′, k, j) vanishes."""
    degree, m, k, j = terms.T
    return np.column_stack([degree - 2, np.minimum(abs(j), 2), np.minimum(abs(m - k), 2)])


def order_factors(orbits: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """(orbit, n): those powers. Taking them out makes the limits exact, and faint terms as precise as loud ones."""
    a, p, e, x = orbits.T
    tilted = a * np.sqrt(np.maximum(1 - x * x, 0))
    tables = np.array([(p / (1 + e)) ** -0.5, e, tilted])[..., None] ** np.arange(powers.max() + 1)
    return np.asarray(tables[0][:, powers[:, 0]] * tables[1][:, powers[:, 1]] * tables[2][:, powers[:, 2]])


@vectorised
def _weighted_rows(weights: np.ndarray, series: np.ndarray) -> np.ndarray:
    """`weights @ series` for a few rows of weights. BLAS would spend most of its time copying the series."""
    totals = np.zeros((len(weights), series.shape[1]), np.float32)
    last = len(series) - 1
    for row in range(0, len(series), 4):
        one, two = series[row], series[min(row + 1, last)]
        three, four = series[min(row + 2, last)], series[min(row + 3, last)]
        for which in range(len(weights)):
            shares, total = np.zeros(4, np.float32), totals[which]
            shares[: min(4, last + 1 - row)] = weights[which, row : row + 4]
            a, b, c, d = shares
            for i in range(len(total)):
                total[i] += a * f32(one[i]) + b * f32(two[i]) + c * f32(three[i]) + d * f32(four[i])
    return totals


@dataclass(frozen=True, eq=False)
class Tables:
    flux_degrees: np.ndarray  # (n, 4) uint8: in `flux_coordinates`
    fluxes: np.ndarray  # (degree in spin, n, 3): the series of the three functions of `kerr.fluxes`
    terms: np.ndarray  # (term, 4): l, m′, k ≥ 0 and j, as `amplitudes` defines them
    degrees: np.ndarray  # (polynomial, 4): of the amplitudes' series, in the four coordinates
    amplitudes: np.ndarray  # (polynomial, term, 2) int16: the series of p C, over `order_factors` and `tail_phases`
    units: np.ndarray  # (term,) of `amplitudes`
    notes: dict[str, Any]  # how the tables were made

    def flux_series(self, a: float) -> Series:
        """The series in the four coordinates that change in an inspiral."""
        weights = np.cos(np.arange(len(self.fluxes)) * np.arccos(spin_coordinate(a)))
        return self.flux_degrees, (weights @ self.fluxes.reshape(len(weights), -1)).reshape(-1, 3)

    @functools.cached_property
    def _orders(self) -> np.ndarray:
        return orders(self.terms)

    def multipoles(self, orbits: np.ndarray) -> np.ndarray:
        """(orbit, term): C, for each orbit (a, p, e, x)."""
        weights = amplitude_polynomials(orbits, self.degrees).astype(np.float32, "C")
        values = _weighted_rows(weights, self.amplitudes.reshape(len(self.degrees), -1))
        factors = order_factors(orbits, self._orders) * self.units / orbits[:, 1:2]
        return np.asarray(values.view(np.complex64) * factors.astype(np.float32) * tail_phases(orbits, self.terms))

    def to_bytes(self) -> bytes:
        arrays = vars(self) | {"notes": json.dumps(self.notes | {"format": FORMAT})}
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **{name: arrays[name] for name in _FIELDS})
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, origin: object = "the file") -> "Tables":
        try:
            with np.load(io.BytesIO(content)) as file:
                notes = json.loads(str(file["notes"]))
                if notes["format"] != FORMAT:
                    raise UserError(f"{origin} has format {notes['format']}, not {FORMAT}: run tabulate again")
                return cls(**{name: file[name] for name in _FIELDS} | {"notes": notes})
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
            raise UserError(f"{origin} is damaged, or is not the {FILE} that tabulate writes") from None


_FIELDS = [field.name for field in fields(Tables)]


@functools.lru_cache(maxsize=2)
def _read(path: Path, modified_ns: int, flux_error: float) -> Tables:
    tables = Tables.from_bytes(path.read_bytes(), path)
    fluxes = tables.fluxes.copy()
    fluxes[0, ~tables.flux_degrees.any(axis=1), ::2] += 6 * flux_error  # those two series are r times a logarithm
    return replace(tables, fluxes=fluxes)


def load_tables(path: str | None = None, flux_error: float = 0.0) -> Tables:
    """The tables in this file, or else those that ship in the package. `flux_error` is the waveform's setting."""
    file = Path(path).expanduser().absolute() if path else Path(__file__).with_name(FILE)
    try:
        return _read(file, file.stat().st_mtime_ns, flux_error)
    except OSError as error:
        raise UserError(f"waveform.kerr_tables: cannot read {file}: {error.strerror}") from None
