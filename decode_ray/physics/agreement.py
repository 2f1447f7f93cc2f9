"""How far two signals of one source differ."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from decode_ray.compute.device import to_host
from decode_ray.config.physics import Instrument, Source
from decode_ray.physics.signal import Signal

COMPARED_BAND = 0.75  # of the Nyquist frequency: 25 mHz at 15 s
AMPLITUDE_BOUND = 0.005


@dataclass(frozen=True)
class Agreement:
    mismatch: float  # one minus the noise-weighted overlap, with no fitting of time or phase
    amplitude_error: float
    mismatch_bound: float

    @property
    def within_bounds(self) -> bool:
        return self.mismatch <= self.mismatch_bound and abs(self.amplitude_error) <= AMPLITUDE_BOUND


def compare(signal: Signal, reference: Signal, source: Source, instrument: Instrument) -> Agreement:
    pair = signal.whitened(instrument), reference.whitened(instrument)
    bins = min(int(COMPARED_BAND * signal.sampling.samples / 2), *(side.spectrum.shape[1] for side in pair))
    ours, theirs = (to_host(side.spectrum[:, :bins]).astype(np.complex128) * side.unit for side in pair)
    our_norm, their_norm = (math.sqrt(np.vdot(side, side).real) for side in (ours, theirs))
    overlap = float(np.vdot(ours, theirs).real) / (our_norm * their_norm)
    return Agreement(1 - overlap, our_norm / their_norm - 1, 1e-3 if source.mass_msun > 3e7 else 1e-4)


def share_above_last_harmonic(signal: Signal, instrument: Instrument) -> float:
    """The share of SNR² that the full-rate series, as `simulate` writes it, has where the source has nothing."""
    series = dataclasses.replace(signal, values=signal.series())
    power = to_host(series.whitened(instrument, whole_band=True).power).astype(float)
    return float(power[:, math.ceil(signal.top_frequency_hz * signal.sampling.duration_s) :].sum() / power.sum())
