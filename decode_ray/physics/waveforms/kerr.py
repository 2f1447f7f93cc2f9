"""The adiabatic Teukolsky waveform of an eccentric, inclined inspiral into a spinning black hole."""

import math
from dataclasses import replace

import numpy as np

from decode_ray.config.physics import DAY_S, YEAR_S, Plunge, Simulation, Source
from decode_ray.errors import SourceError
from decode_ray.physics.constants import GPC_S, SUN_MASS_S
from decode_ray.physics.inclination import x_of_y, y_of_x
from decode_ray.physics.kerr.amplitudes import Harmonics, harmonics, seen_from
from decode_ray.physics.kerr.coordinates import MOST_ECCENTRICITY
from decode_ray.physics.kerr.radial_cycle import radial_cycle, radial_rates
from decode_ray.physics.kerr.tables import Tables, load_tables
from decode_ray.physics.kerr.trajectory import Trajectory, check_shape, evolve, plunge_p
from decode_ray.physics.kerr.view import view_of
from decode_ray.physics.strain.forms import ModeSum, fade_s
from decode_ray.physics.waveforms import Orbit

STARTS_LATE = True

_INTERPOLATION_ERROR = 2e-5  # as a share of the signal's power


def _tables(simulation: Simulation) -> Tables:
    return load_tables(simulation.waveform.kerr_tables, simulation.waveform.kerr_flux_error)


def check(simulation: Simulation) -> None:
    _tables(simulation)


def trajectory(source: Source, duration_s: float, tables: Tables | None = None) -> Trajectory:
    """The source's orbit from its start, for `duration_s` or to the plunge."""
    check_shape(source.spin, source.e0)
    x = x_of_y(source.spin, source.p0, source.e0, source.y0)
    masses = source.mass_msun, source.compact_mass_msun
    path = evolve(*masses, source.spin, source.p0, source.e0, x, duration_s, tables)
    path.check_range()
    return path


def _orbits(path: Trajectory, spin: float, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    times_s, (p, e, x) = path.along(steps)
    return times_s, np.column_stack([np.full_like(p, spin), p, e, x.clip(-1, 1)])


def _knots(path: Trajectory, spin: float) -> np.ndarray:
    """The steps between which the amplitudes are nearly linear in time, with the error spread evenly among them."""
    steps = np.linspace(0, path.length, math.ceil(path.length) + 2)
    times_s, orbits = _orbits(path, spin, steps)
    # A harmonic's amplitude turns over as the orbit's lead on its mean motion changes by a radian or so.
    lead = [abs(radial_cycle(a, p, e, x, 16)[:2]).sum(axis=0).max() for a, p, e, x in orbits.tolist()]
    change = 3 * abs(np.diff(lead)) + 2 * abs(np.diff(np.log(orbits[:, 1]))) + 2 * abs(np.diff(np.arccos(orbits[:, 3])))
    measure = np.append(0, np.cumsum((change + 1e-9) ** 0.8 * (abs(np.diff(times_s)) / path.end_s + 1e-3) ** 0.2))
    count = math.ceil((measure[-1] ** 5 / 120 / _INTERPOLATION_ERROR) ** 0.25)
    return np.interp(np.linspace(0, measure[-1], count + 1), measure, steps)


def _seen(tables: Tables, path: Trajectory, spin: float, theta: float, steps: np.ndarray) -> np.ndarray:
    """`seen_from` at these steps. It changes so slowly that it is worked out at a few, and interpolated."""
    nodes = -np.cos(np.linspace(0, np.pi, 3 + math.ceil(path.length / 3)))
    if len(nodes) >= len(steps):
        return seen_from(tables, _orbits(path, spin, steps)[1], theta)
    seen = seen_from(tables, _orbits(path, spin, (nodes + 1) / 2 * path.length)[1], theta)
    at_nodes, wanted = (
        np.polynomial.chebyshev.chebvander(u, len(nodes) - 1) for u in (nodes, 2 * steps / path.length - 1)
    )
    weights = (wanted @ np.linalg.inv(at_nodes)).astype(np.float32)
    return (weights @ seen.reshape(len(nodes), -1).view(np.float32)).view(np.complex64).reshape(-1, *seen.shape[1:])


def _joined(snapshots: list[Harmonics]) -> tuple[np.ndarray, np.ndarray]:
    """Every harmonic that any snapshot has, and (snapshot, harmonic) amplitudes that are 0 where it has not."""
    numbers = np.concatenate([snapshot.numbers for snapshot in snapshots]).T.copy()
    lowest = numbers.min(axis=1, keepdims=True)
    shape = tuple(numbers.max(axis=1) - lowest[:, 0] + 1)
    keys = np.ravel_multi_index(tuple(numbers - lowest), shape)
    columns = np.zeros(math.prod(shape), np.int32)
    columns[keys] = 1
    present = np.flatnonzero(columns)
    columns[present] = np.arange(len(present))
    amplitudes = np.zeros((len(snapshots), len(present)), np.complex64)
    rows = np.repeat(np.arange(len(snapshots)), [len(snapshot.amplitudes) for snapshot in snapshots])
    amplitudes[rows, columns[keys]] = np.concatenate([snapshot.amplitudes for snapshot in snapshots])
    return (np.array(np.unravel_index(present, shape)) + lowest).T, amplitudes


def _delayed(modes: ModeSum, start_s: float) -> ModeSum:
    """Silent until `start_s`, and then fading in over a day."""
    ramp_s, (first, second) = min(DAY_S, modes.knots_s[1] / 2), modes.amplitudes[:2]
    knots_s = np.concatenate([[0], start_s + np.array([0, ramp_s, *modes.knots_s[1:]])])
    opening = [0 * first, 0 * first, first + np.float32(ramp_s / modes.knots_s[1]) * (second - first)]
    amplitudes = np.vstack([*opening, modes.amplitudes[1:]])
    return replace(
        modes, knots_s=knots_s, phases=lambda times_s: modes.phases(times_s - start_s), amplitudes=amplitudes
    )


def waveform(source: Source, duration_s: float, simulation: Simulation) -> ModeSum:
    tables, start_s = _tables(simulation), source.start_years * YEAR_S
    if start_s > simulation.sampling.duration_s - DAY_S:
        raise SourceError(f"it comes within the kerr waveform's range only after {source.start_years:.3g} years")
    path, total_msun = trajectory(source, duration_s - start_s, tables), source.mass_msun + source.compact_mass_msun
    theta, polarisation, initial = view_of(source)
    steps = _knots(path, source.spin)
    knots_s, orbits = _orbits(path, source.spin, steps)
    knots_s[-1] = path.end_s
    seen = _seen(tables, path, source.spin, theta, steps)
    numbers, amplitudes = _joined([harmonics(*one, total_msun * SUN_MASS_S) for one in zip(seen, orbits, strict=True)])
    amplitudes = amplitudes.conj() * np.exp(1j * (2 * polarisation + numbers @ initial)).astype(np.complex64)
    unit = source.mass_msun * source.compact_mass_msun / total_msun * SUN_MASS_S / (source.distance_gpc * GPC_S)
    last_period_s = math.tau * total_msun * SUN_MASS_S / radial_rates(*orbits[-1])[0, 1]
    fading_s = fade_s(last_period_s) if path.plunges else 0.0
    modes = ModeSum(knots_s, path.phases, numbers, amplitudes, unit, fading_s)
    return _delayed(modes, start_s) if start_s else modes


def start(source: Source, plunge: Plunge, simulation: Simulation) -> Orbit:
    """Followed backwards, a fast inspiral leaves the range of eccentricity. It then starts where it enters it."""
    spin, e, x = source.spin, plunge.e_plunge, plunge.x_plunge
    check_shape(spin, e)
    masses, tables = (source.mass_msun, source.compact_mass_msun), _tables(simulation)
    path = evolve(*masses, spin, plunge_p(spin, e, x), e, x, -plunge.plunge_years * YEAR_S, tables)
    p, e, x = path.orbit(np.array([path.end_s]))[:, 0].tolist()
    e, start_years = min(e, MOST_ECCENTRICITY), (plunge.plunge_years + path.end_s / YEAR_S) * path.leaves_range
    return p, e, y_of_x(spin, p, e, min(max(x, -1), 1)), start_years
