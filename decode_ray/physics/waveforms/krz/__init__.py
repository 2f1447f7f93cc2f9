"""A numerical kludge in the Konoplya-Rezzolla-Zhidenko metric: geodesics, adiabatic decay, the quadrupole formula."""

import math

import numpy as np
from scipy import fft, optimize, special
from scipy.interpolate import CubicSpline

from decode_ray.config.physics import YEAR_S, Plunge, Simulation, Source
from decode_ray.errors import SourceError
from decode_ray.physics.constants import GPC_S, SUN_MASS_S
from decode_ray.physics.frames import polarisation_vector
from decode_ray.physics.inclination import last_orbit
from decode_ray.physics.strain.forms import SampledStrain, cadence_for, check_shrinks, initial_angles
from decode_ray.physics.waveforms import Orbit
from decode_ray.physics.waveforms.krz.motion import REACH, angle_rates, orbit_table, radiate
from decode_ray.physics.waveforms.krz.orbit import Spacetime, evolve

LOST_POWER = 1e-6  # the share of the detected power that may lie above the top frequency
KNEE_HZ = 3e-3  # below this, the detector's sensitivity to strain falls as fast as f³
PROBE_PERIODS = 24


def krz_strain(source: Source, duration_s: float, delta1: float, delta2: float) -> SampledStrain:
    """The strain up to `duration_s` or the plunge. `delta1` deforms g_tt, and `delta2` the dragging of frames."""
    mass_s = source.mass_msun * SUN_MASS_S
    spacetime = Spacetime(source.spin, delta1, delta2)
    start = (source.p0, source.e0, source.y0)
    mass_ratio = source.compact_mass_msun / source.mass_msun
    # The second difference looks ahead, by steps that are each under a third of a period of a circular orbit.
    duration = duration_s / mass_s
    track = evolve(spacetime, start, mass_ratio, duration + REACH * 2 * source.p0**1.5)
    check_shrinks(track.elements[0])
    with np.errstate(all="ignore"):
        table = _finite(orbit_table(spacetime, track.elements))
    view = polarisation_vector(source)

    probes = np.linspace(0, len(table) - 1, 4 if track.plunges else 2).astype(int)
    top = max(_top_frequency(spacetime, table[index], view, KNEE_HZ * mass_s) for index in probes)
    end = track.times[-1]
    fade = min(end, math.tau / _mean_rates(spacetime, table[-1])[1])
    if track.plunges:
        top += 2 / max(fade, 1 / top)  # the fade's own bandwidth
    cadence_s = cadence_for(top / mass_s, min(duration, end) * mass_s, "KRZ")
    step = cadence_s / mass_s
    samples = math.ceil(min(duration, end) / step) + 1

    spline = np.ascontiguousarray(CubicSpline(track.times, table).c.transpose(1, 0, 2))
    values = _finite(radiate(spacetime, track.times, spline, view, step, samples, _starting_angles(source)))
    values *= source.compact_mass_msun * SUN_MASS_S / (source.distance_gpc * GPC_S)
    if track.plunges:
        first = int((end - fade) / step)
        left = np.clip((end - step * np.arange(first, samples)) / fade, 1e-9, 1 - 1e-9)
        values[first:] *= special.expit(1 / (1 - left) - 1 / left)  # a Planck taper
    return SampledStrain(values, cadence_s, top / mass_s, float(end * mass_s) if track.plunges else math.inf)


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise SourceError("the orbit leaves the bound geodesics of this KRZ metric")
    return values


def _starting_angles(source: Source) -> tuple[float, float, float]:
    """ψ, χ and α at t = 0. FEW's radial phase is a mean anomaly, which Kepler's equation turns into ψ."""
    mean, pericentre, node = initial_angles(source)
    e, mean = source.e0, math.remainder(mean, math.tau)
    eccentric = optimize.brentq(lambda angle: angle - e * math.sin(angle) - mean, -4, 4, xtol=1e-15)
    psi = 2 * math.atan2(math.sqrt(1 + e) * math.sin(eccentric / 2), math.sqrt(1 - e) * math.cos(eccentric / 2))
    return psi, math.remainder(psi + pericentre, math.tau), math.remainder(node, math.tau)


def _mean_rates(spacetime: Spacetime, orbit: np.ndarray) -> np.ndarray:
    """Rough time averages of the rates of ψ, χ and α."""
    anomalies = np.linspace(0, math.tau, 64, endpoint=False)
    rates = np.array([angle_rates(spacetime.spin, spacetime.metric, orbit, psi, math.pi / 4) for psi in anomalies])
    return _finite(np.average(rates, axis=0, weights=1 / rates[:, 0]))


def _top_frequency(spacetime: Spacetime, orbit: np.ndarray, view: np.ndarray, knee: float) -> float:
    """Where one geodesic's harmonics stop mattering to the detector, read from a finely sampled stretch of it."""
    _, polar_rate, node_rate = angle_rates(spacetime.spin, spacetime.metric, orbit, 0.0, 0.0)
    step = 0.1 / (polar_rate + abs(node_rate))
    samples = fft.next_fast_len(int(PROBE_PERIODS * math.tau / _mean_rates(spacetime, orbit)[0] / step))
    constant = np.zeros((1, 4, len(orbit)))
    constant[0, 3] = orbit
    strain = _finite(radiate(spacetime, np.array([0.0, 1.0]), constant, view, step, samples))
    window = np.exp(-0.5 * np.linspace(-7, 7, samples) ** 2)
    frequencies = np.abs(fft.fftfreq(samples, step))
    power = np.abs(fft.fft(window * strain)) ** 2 * np.minimum(frequencies / knee, 1) ** 6
    return float(np.quantile(frequencies, 1 - LOST_POWER, weights=power, method="inverted_cdf"))


def waveform(source: Source, duration_s: float, simulation: Simulation) -> SampledStrain:
    return krz_strain(source, duration_s, simulation.waveform.krz_delta1, simulation.waveform.krz_delta2)


def start(source: Source, plunge: Plunge, simulation: Simulation) -> Orbit:
    spacetime = Spacetime(source.spin, simulation.waveform.krz_delta1, simulation.waveform.krz_delta2)
    e = plunge.e_plunge
    p, y = last_orbit(source.spin, e, plunge.x_plunge, lambda y: spacetime.last_stable_p(e, y))
    duration = plunge.plunge_years * YEAR_S / (source.mass_msun * SUN_MASS_S)
    track = evolve(spacetime, (p, e, y), -source.compact_mass_msun / source.mass_msun, duration)
    check_shrinks(track.elements[0, ::-1])
    if track.plunges:
        raise SourceError("followed back from this plunge, the orbit leaves the stable ones of this KRZ metric")
    p, e, y = track.elements[:, -1]
    return p, e, y
