"""The best that a sum of powers along tracks can do, if it is told where the tracks are.

The noise-free signal is heterodyned by each harmonic's true phase, Doppler shift included, and summed in segments.
The power of k harmonics in N segments of A and E is then χ² with 4 N k degrees of freedom, and its non-centrality is
their part of SNR². No noise is simulated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.fft
from scipy.interpolate import CubicSpline
from scipy.stats import chi2, ncx2

from decode_ray.compute.device import CPU
from decode_ray.config.physics import Prior, Simulation, Source
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.engines.fast import FastEngine
from decode_ray.physics.harmonics import Harmonics
from decode_ray.physics.orbits import load_orbits
from decode_ray.physics.prior import draw_source
from decode_ray.physics.response import Response
from decode_ray.physics.strain.forms import MARGIN_S, Inspiral
from decode_ray.physics.strain.singularities import regular
from decode_ray.physics.waveforms import make_waveform

_SIDEBANDS = np.arange(-2, 3)
_PHASE_KNOTS = 4096
_SNR_STEPS = 35


@dataclass(frozen=True)
class Ceiling:
    """For one range of mass. The rates are true-positive rates, one for each number of trials asked for."""

    log10_mass_msun: tuple[float, float]
    strongest_share: float  # of SNR² in the strongest track: the median over sources
    one_track: tuple[float, ...]
    all_tracks: tuple[float, ...]


class TrackShares:
    """Splits a source's SNR² among its tracks, f = n f_r + 2 f_γ + m f_α."""

    def __init__(self, simulation: Simulation, segments: int) -> None:
        self._simulation, self._segments, self._engine = simulation, segments, FastEngine(simulation, CPU)
        duration_s = simulation.sampling.duration_s
        orbits = load_orbits(simulation.instrument, duration_s + MARGIN_S)
        self._response = Response(orbits, simulation.instrument.tdi, duration_s)

    def __call__(self, source: Source) -> np.ndarray:
        """The share that each track's segments recover, largest first. The segments divide the source's life."""
        source, sampling = regular(source), self._simulation.sampling
        inspiral = make_waveform(source, self._simulation)
        if not isinstance(inspiral, Inspiral):
            raise UserError("the ceiling needs the orbit's phases, which only the aak and ak waveforms give")
        white = self._engine.respond(inspiral, source).whitened(self._simulation.instrument)
        series = scipy.fft.irfft(white.spectrum, sampling.samples // white.decimation)
        cadence_s, end_s = sampling.cadence_s * white.decimation, min(inspiral.knots_s[-1], sampling.duration_s)
        length = max(1, int(end_s / cadence_s) // self._segments)

        knots_s = np.linspace(0, end_s, _PHASE_KNOTS)
        orbit = inspiral.state(np.clip(knots_s - self._response.centre_delay(source)(knots_s), 0, inspiral.knots_s[-1]))
        times_s = np.arange(self._segments * length).reshape(-1, length) * cadence_s
        phases = (CubicSpline(knots_s, phase)(times_s) % (2 * np.pi) for phase in orbit.phases)
        radial, pericentre, precession = (np.exp(-1j * phase.astype(np.float32)) for phase in phases)
        sidebands = np.stack([precession**m for m in _SIDEBANDS.tolist()], axis=-1)
        turned = series[:, : times_s.size].reshape(2, -1, length).swapaxes(0, 1) * pericentre[:, None] ** 2

        # Sidebands that a segment cannot tell apart are one track.
        turns = np.mean(abs(orbit.rates[2])) * length * cadence_s / (2 * np.pi)
        apart = math.ceil(1 / max(turns, 1 / len(_SIDEBANDS)))
        powers = []
        for _ in range(inspiral.harmonics):
            turned *= radial[:, None]
            power = np.sum(abs(turned @ sidebands) ** 2, axis=(0, 1), dtype=np.float64)
            powers.append(power[power.argmax() % apart :: apart])
        return np.sort(np.concatenate(powers))[::-1] * 2 / length / np.sum(series**2, dtype=np.float64)


def detection_rate(shares: np.ndarray, segments: int, snr: tuple[float, float], false_rate: float) -> float:
    """The chance of detection, for an SNR uniform in `snr`, from the best number of the strongest tracks."""
    freedom = 4 * segments * np.arange(1, len(shares) + 1)
    snrs = snr[0] + (snr[1] - snr[0]) * (np.arange(_SNR_STEPS)[:, None] + 0.5) / _SNR_STEPS
    return float(ncx2.sf(chi2.isf(false_rate, freedom), freedom, snrs**2 * np.cumsum(shares)).max(axis=1).mean())


def ceiling(
    simulation: Simulation | None = None,
    prior: Prior | None = None,
    log10_mass_edges: Sequence[float] = (5.0, 5.3, 5.6, 6.0, 7.0, 8.0),
    snr: tuple[float, float] = (25.0, 60.0),
    fpr: float = 0.01,
    trials: Sequence[float] = (1.0, 1e12),
    segments: int = 32,
    sources: int = 24,
    seed: int = 0,
) -> list[Ceiling]:
    """The ceiling in each range of mass, from `sources` draws in each. The defaults take under a minute.

    One trial is a search that knows the tracks. A blind search must share `fpr` among all the tracks that it tries.
    """
    shares_of, rng = TrackShares(simulation or Simulation(), segments), np.random.default_rng(seed)
    rows = []
    for bounds in pairwise(log10_mass_edges):
        narrowed, shares = (prior or Prior()).model_copy(update={"log10_mass_msun": bounds}), []
        for _ in range(sources):
            try:
                shares.append(shares_of(draw_source(narrowed, rng)))
            except SourceError:
                continue
        if not shares:
            raise UserError(f"no source with a log10 mass between {bounds[0]} and {bounds[1]} has a waveform")
        one, every = (
            tuple(float(np.mean([detection_rate(s[:most], segments, snr, fpr / n) for s in shares])) for n in trials)
            for most in (1, None)
        )
        rows.append(Ceiling(bounds, float(np.median([s[0] for s in shares])), one, every))
    return rows


def population_ceiling(sources: Sequence[Harmonics], snr: tuple[float, float]) -> list[dict[str, float]]:
    """The share of the sources that a search finds, if it needs so much SNR² in one track or in the loudest three."""
    if not sources:
        return []
    shares = np.array([(one.shares[0].sum(), one.shares[:3].sum()) for one in sources])
    powers = np.linspace(*snr, _SNR_STEPS)[:, None, None] ** 2 * shares
    return [
        {"needed_snr_squared": needed}
        | dict(zip(("one_track", "three_tracks"), (powers > needed).mean(axis=(0, 1)).tolist(), strict=True))
        for needed in (80, 100, 120, 150, 200)
    ]
