"""The forms in which a waveform family hands its result to an engine."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decode_ray.config.physics import Source
from decode_ray.errors import SourceError

MARGIN_S = 25_000.0  # past the record's end: the Doppler delay, and what lisa-on-gpu leaves empty
_CYCLES_PER_SAMPLE = 0.35  # at the top frequency of a sampled strain, which interpolation can then still follow
_MOST_SAMPLES = 2**26  # 1 GiB
_SHORTEST_FADE_S = 600.0  # a quicker one would leak harmonics from above the Nyquist frequency into the band


@dataclass(frozen=True)
class OrbitState:
    """A precessing Keplerian ellipse at n times, in the variables of Barack and Cutler (2004)."""

    eccentricity: np.ndarray  # (n,)
    cos_inclination: np.ndarray  # (n,) the cosine of λ, the angle between the orbit's and the black hole's spin
    amplitude: np.ndarray  # (n,) the strain scale (2π ν M)^(2/3) μ / D
    phases: np.ndarray  # (3, n) the mean anomaly Φ, the pericentre angle γ̃ and the precession angle α, in radians
    rates: np.ndarray  # (3, n) their time derivatives, in radians a second


@dataclass(frozen=True)
class Inspiral:
    """A slowly changing orbit, whose waveform is a sum over `harmonics` harmonics of the mean anomaly."""

    knots_s: np.ndarray  # the integrator's own steps, from 0 to the plunge or the end: dense where the orbit changes
    state: Callable[[np.ndarray], OrbitState]  # at any times between the first and last knot
    harmonics: int
    plunges: bool

    @property
    def plunge_s(self) -> float:
        return float(self.knots_s[-1]) if self.plunges else math.inf

    @property
    def fading_s(self) -> float:
        return fade_s(2 * np.pi / self.state(self.knots_s[-1:]).rates.sum())

    @property
    def top_frequency_hz(self) -> float:
        """The highest frequency that the last harmonic reaches."""
        radial, pericentre, precession = self.state(self.knots_s).rates
        return float(np.max(self.harmonics * radial + 2 * abs(pericentre) + 2 * abs(precession)) / (2 * np.pi))


@dataclass(frozen=True)
class ModeSum:
    """h₊ + i h× = unit Σ A(t) exp[i numbers · Φ(t)], at the Solar System's barycentre and in the ecliptic frame.

    Each amplitude A is linear in time between two knots. The modes may have either sign of frequency.
    """

    knots_s: np.ndarray  # (knot,) from 0 to the plunge or the end
    phases: Callable[[np.ndarray], np.ndarray]  # Φ in radians, (3, n), at any times, even a little past either end
    numbers: np.ndarray  # (mode, 3) integers
    amplitudes: np.ndarray  # (knot, mode) complex64. A mode costs nothing where it is 0.
    unit: float
    fading_s: float = 0.0  # how long it takes to fade before its last knot, if it plunges there

    @property
    def plunges(self) -> bool:
        return self.fading_s > 0

    @property
    def plunge_s(self) -> float:
        return float(self.knots_s[-1]) if self.plunges else math.inf

    @functools.cached_property
    def frequencies_hz(self) -> np.ndarray:
        """(knot, mode) float32."""
        step_s = np.maximum(np.gradient(self.knots_s) / 1000, 1e-3)
        rates = (self.phases(self.knots_s + step_s) - self.phases(self.knots_s - step_s)) / (4 * np.pi * step_s)
        return np.asarray(rates.T.astype(np.float32) @ self.numbers.T.astype(np.float32))

    @property
    def top_frequency_hz(self) -> float:
        sounds = self.amplitudes != 0
        between = (sounds[:-1] | sounds[1:]) * np.maximum(abs(self.frequencies_hz[:-1]), abs(self.frequencies_hz[1:]))
        return float(between.max())


@dataclass(frozen=True)
class SampledStrain:
    """h₊ + i h× at the Solar System's barycentre and in the ecliptic frame, evenly sampled from t = 0.

    It is zero after its last sample, and holds no power above `top_frequency_hz`, which is at most the Nyquist
    frequency of `cadence_s`.
    """

    values: np.ndarray  # complex128
    cadence_s: float
    top_frequency_hz: float
    plunge_s: float = math.inf


type Strain = Inspiral | ModeSum | SampledStrain


def cadence_for(top_frequency_hz: float, duration_s: float, family: str) -> float:
    """The cadence at which a family is to sample a strain that reaches this frequency."""
    cadence_s = _CYCLES_PER_SAMPLE / top_frequency_hz
    if (samples := math.ceil(duration_s / cadence_s) + 1) > _MOST_SAMPLES:
        raise SourceError(
            f"the {family} waveform needs {samples} samples, {cadence_s:.2g} s apart: over {_MOST_SAMPLES}"
        )
    return cadence_s


def fade_s(last_period_s: float) -> float:
    """How long a plunging waveform takes to fade: its last orbit, since a sudden stop would be a glitch."""
    return max(last_period_s, _SHORTEST_FADE_S)


def harmonic_count(source: Source) -> int:
    """As many harmonics as FEW sums."""
    return max(4, int(30 * source.e0))


def initial_angles(source: Source) -> np.ndarray:
    """The angles of `OrbitState.phases` at t = 0, from FEW's three initial phases."""
    return np.array([source.phi_r0, source.phi_theta0 - source.phi_r0, source.phi_phi0 - source.phi_theta0])


def check_shrinks(p: np.ndarray) -> None:
    """Refuse a trajectory whose semi-latus rectum grows: radiation cannot do that, but a diverging series can."""
    growing = np.flatnonzero(p > np.minimum.accumulate(p) * (1 + 1e-9))
    if len(growing):
        raise SourceError(
            f"the orbit spirals outward from p = {p[: growing[0]].min():.4g}, where this waveform's post-Newtonian "
            "fluxes no longer hold: start it farther out, or shorten the observation"
        )
