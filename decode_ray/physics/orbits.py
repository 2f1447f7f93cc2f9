"""Where the three spacecraft are, in ecliptic coordinates."""

import functools
import importlib.util
import warnings
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

from decode_ray.config.physics import BUILT_IN_ORBITS, DAY_S, Instrument
from decode_ray.errors import UserError
from decode_ray.physics.constants import C_M_S, OBLIQUITY_DEG
from decode_ray.physics.instruments import design_of

LINKS = (12, 23, 31, 13, 32, 21)  # receiver, then emitter
_LISATOOLS_FILES = {"equal-arm": "equalarmlength-orbits.h5", "esa-trailing": "esa-trailing-orbits.h5"}


@dataclass(frozen=True, eq=False)
class Orbits:
    """An even table that starts at t = 0."""

    step_s: float
    positions_m: np.ndarray  # (times, 3 spacecraft, 3)
    travel_times_s: np.ndarray  # (times, 6 links), by the time of reception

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
    return Orbits(orbits.step_s, orbits.positions_m[:kept], orbits.travel_times_s[:kept])
