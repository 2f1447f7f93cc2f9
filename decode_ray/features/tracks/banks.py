"""Which chirps are searched for, and how long each is followed coherently."""

import math
from dataclasses import dataclass, replace

from decode_ray.config.physics import Sampling
from decode_ray.features.record import CLEAN_BAND

_YEAR_S = 2**21 * 15.0
_FEWEST_HOPS = 4


@dataclass(frozen=True)
class Bank:
    """Tracks of `span` hops, whose middle lies in `band_hz` and whose mean drift lies in `drift_hz_s`.

    Power is measured in segments two hops long, one every hop. The faster a chirp, the more shapes it can take, and
    so the shorter are the segments and tracks that can be afforded.
    """

    hop_s: float
    span: int
    band_hz: tuple[float, float]
    drift_hz_s: tuple[float, float]
    candidates: int  # how many tracks are followed up

    @property
    def lane_hz(self) -> float:
        """The step of the frequency grid: two thirds of a segment's Fourier bin."""
        return 1 / (3 * self.hop_s)


def _bank(hops: int, span: int, band_mhz: tuple[float, float], bins: tuple[float, float], candidates: int) -> Bank:
    """A bank with `hops` hops in a year, and drifts in Fourier bins of a year, per year."""
    band_hz, drift_hz_s = (band_mhz[0] / 1e3, band_mhz[1] / 1e3), (bins[0] / _YEAR_S**2, bins[1] / _YEAR_S**2)
    return Bank(_YEAR_S / hops, span, band_hz, drift_hz_s, candidates)


# Each band holds the strongest harmonics of the prior's sources that drift at that rate.
BANKS = (
    _bank(4, 4, (0.0, 0.6), (0, 16), 24),
    _bank(8, 8, (0.0, 1.6), (0, 300), 48),
    _bank(16, 16, (0.4, 3.2), (200, 3e3), 96),
    _bank(32, 32, (1.2, 4.8), (2.8e3, 1.6e4), 128),
    _bank(64, 64, (2.0, 6.2), (1.5e4, 4.5e4), 128),
    _bank(128, 64, (2.6, 8.0), (4e4, 1.3e5), 96),
    _bank(256, 64, (3.4, 10.5), (1.2e5, 4e5), 96),
    _bank(512, 64, (4.4, 14.0), (3.6e5, 1.2e6), 96),
    _bank(1024, 32, (5.5, 20.0), (1.1e6, 7e6), 64),
)


def banks_for(sampling: Sampling) -> list[Bank]:
    """`BANKS`, with a power of two of hops in the record, and bands that end below the anti-alias filter."""
    top_hz = CLEAN_BAND * sampling.nyquist_hz
    share = min(1.0, sampling.duration_s / _YEAR_S)
    fitted = []
    for bank in BANKS:
        hops = max(_FEWEST_HOPS, 2 ** math.ceil(math.log2(sampling.duration_s / bank.hop_s) - 0.2))
        band_hz = min(bank.band_hz[0], top_hz / 2), min(bank.band_hz[1], top_hz)
        candidates = max(4, round(bank.candidates * share))
        hop_s, span = sampling.duration_s / hops, min(bank.span, hops)
        fitted.append(replace(bank, hop_s=hop_s, span=span, band_hz=band_hz, candidates=candidates))
    return fitted
