"""Where the three spacecraft are, in ecliptic coordinates."""

import functools
import importlib.util
import warnings
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

from decode_ray.config.physics import BUILT_IN_ORBITS, DAY_S, YEAR_S, Instrument
from decode_ray.errors import UserError
from decode_ray.physics.constants import AU_M, C_M_S, OBLIQUITY_DEG
from decode_ray.physics.frames import wave_axes
from decode_ray.physics.instruments import design_of

LINKS = (12, 23, 31, 13, 32, 21)  # receiver, then emitter
_GM_EARTH = 3.986004418e14  # m³/s²
_EARTH_LEAD = np.radians(20)  # on LISA
_LISATOOLS_FILES = {"equal-arm": "equalarmlength-orbits.h5", "esa-trailing": "esa-trailing-orbits.h5"}


@dataclass(frozen=True, eq=False)
class Orbits:
    """An even table that starts at t = 0."""

    step_s: float
    positions_m: np.ndarray  # (times, 3 spacecraft, 3)
    travel_times_s: np.ndarray  # (times, 6 links), by the time of reception
    period_s: float = YEAR_S  # in which the triangle turns once

    @property
    def times_s(self) -> np.ndarray:
        return np.arange(len(self.positions_m)) * self.step_s


def _ecliptic(positions_m: np.ndarray) -> np.ndarray:
    """lisaorbits writes equatorial coordinates from version 3 on. The plane of the orbit shows which these are."""
    normal = np.cross(positions_m[0].mean(axis=0), positions_m[1].mean(axis=0))
    if abs(normal[2]) > np.cos(np.radians(OBLIQUITY_DEG / 2)) * np.linalg.norm(normal):
        return positions_m
    return positions_m @ Rotation.from_euler("x", OBLIQUITY_DEG, degrees=True).as_matrix()


def _read(path: Path) -> Orbits:
    try:
        with h5py.File(path) as file:
            return Orbits(float(file.attrs["dt"]), _ecliptic(file["tcb/x"][:]), file["tcb/ltt"][:])
    except (OSError, KeyError, IndexError) as error:
        raise UserError(
            f"instrument.orbit: {path} is neither a built-in orbit nor a lisaorbits file of version 2 or later"
        ) from error


def heliocentric(instrument: Instrument, duration_s: float, lead: float) -> Orbits:
    """A triangle that cartwheels round the Sun, `lead` radians ahead of LISA."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import lisaorbits

    model = lisaorbits.KeplerianOrbits if instrument.orbit == "keplerian" else lisaorbits.EqualArmlengthOrbits
    orbits = model(L=instrument.arm_length_m, m_init1=lead)
    times_s = np.arange(duration_s // DAY_S + 10) * DAY_S
    return Orbits(DAY_S, _ecliptic(orbits.compute_position(times_s)), orbits.compute_ltt(times_s, LINKS))


def geocentric(instrument: Instrument, duration_s: float, theta: float, phi: float) -> Orbits:
    """A triangle on a circle about the Earth, whose normal has this ecliptic colatitude and longitude."""
    radius_m, (u, v, _) = instrument.arm_length_m / np.sqrt(3), wave_axes(theta, phi)
    period_s = 2 * np.pi * np.sqrt(radius_m**3 / _GM_EARTH)
    times_s = np.arange(duration_s // (period_s / 96) + 10) * (period_s / 96)

    def position_m(craft: int, at_s: np.ndarray) -> np.ndarray:
        year, turn = 2 * np.pi * at_s / YEAR_S + _EARTH_LEAD, 2 * np.pi * (at_s / period_s + (craft - 1) / 3)
        earth = AU_M * np.column_stack([np.cos(year), np.sin(year), 0 * year])
        return np.asarray(earth + radius_m * (np.outer(np.cos(turn), u) - np.outer(np.sin(turn), v)))

    positions_m, travel_s = np.stack([position_m(craft, times_s) for craft in (1, 2, 3)], axis=1), []
    for receiver, emitter in (divmod(link, 10) for link in LINKS):
        lag_s = 0 * times_s
        for _ in range(3):  # each round gains four digits
            lag_s = np.linalg.norm(positions_m[:, receiver - 1] - position_m(emitter, times_s - lag_s), axis=1) / C_M_S
        travel_s.append(lag_s)
    return Orbits(period_s / 96, positions_m, np.column_stack(travel_s), period_s)


def shipped(instrument: Instrument, duration_s: float) -> Orbits:
    """The orbit that `instrument.orbit` names among lisatools' files."""
    lisatools = importlib.util.find_spec("lisatools")  # found, not imported: that takes a second
    assert lisatools is not None
    folder = Path(str(lisatools.origin)).parent / "orbit_files"
    return _from_file(folder / _LISATOOLS_FILES[instrument.orbit], instrument, duration_s)


@functools.lru_cache(maxsize=8)
def load_orbits(instrument: Instrument, duration_s: float) -> Orbits:
    """The instrument's orbits, for at least `duration_s`."""
    if instrument.orbit in BUILT_IN_ORBITS:
        return design_of(instrument).orbits(instrument, duration_s)
    return _from_file(Path(instrument.orbit).expanduser(), instrument, duration_s)


def _from_file(path: Path, instrument: Instrument, duration_s: float) -> Orbits:
    """Checked to last for `duration_s`, and to have the arms that the instrument's noise assumes."""
    orbits = _read(path)
    if orbits.times_s[-1] < duration_s:
        raise UserError(
            f"instrument.orbit: {instrument.orbit} covers {orbits.times_s[-1] / DAY_S:.1f} days, "
            f"but the observation needs {duration_s / DAY_S:.1f}"
        )
    arm_length_m = orbits.travel_times_s.mean() * C_M_S
    if abs(arm_length_m / instrument.arm_length_m - 1) > 0.02:
        raise UserError(
            f"instrument.orbit: {instrument.orbit} has arms of {arm_length_m:.3g} m, "
            f"but instrument.arm_length_m is {instrument.arm_length_m:.3g}"
        )
    kept = int(duration_s / orbits.step_s) + 10
    arms = np.diff(orbits.positions_m[:2, :2], axis=1)[:, 0]
    turned = np.arctan2(np.linalg.norm(np.cross(*arms)), arms[0] @ arms[1])
    period_s = 2 * np.pi * orbits.step_s / max(turned, 1e-12)
    is_quick = period_s < YEAR_S / 4  # as a geocentric triangle is
    return Orbits(
        orbits.step_s, orbits.positions_m[:kept], orbits.travel_times_s[:kept], period_s if is_quick else YEAR_S
    )
