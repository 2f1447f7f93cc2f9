"""Which chirps are searched for, how long each is followed coherently, and how many are followed up."""

import math
from dataclasses import dataclass, replace

from decode_ray.config.physics import Sampling
from decode_ray.features.record import CLEAN_BAND

YEAR_S = 2**21 * 15.0  # the default record, for which the banks are tuned
_FEWEST_HOPS = 4


@dataclass(frozen=True)
class Stage:
    """One step of a track's follow-up in phase."""

    coherence: int  # segments are this many times longer than the bank's
    before: float  # how far the track is extended each way, in spans
    after: float
    trials: int
    gate: float = 0.0  # the evidence that a track needs to go on
    handicap: float = 0.0  # how much more evidence noise reaches here than at the first stage


@dataclass(frozen=True)
class Bank:
    """Tracks of `span` hops, whose mean frequency lies in `band_hz` and whose mean drift lies in `drift_hz_s`.

    Power is measured in segments two hops long, one every hop. The faster a chirp, the more shapes it can take, and
    so the shorter are the segments and tracks that can be afforded. Beyond the middle figure of `drift_hz_s` only
    the shapes of eccentric orbits are tried: the others are louder, and are left to the next bank.
    """

    hop_s: float
    span: int
    band_hz: tuple[float, float]
    drift_hz_s: tuple[float, float, float]
    braking_spread: float  # of κ = f f̈ / ḟ² above its least value, among faint tracks
    highest_harmonic: int  # that such a track is likely to be
    most_precession: float  # twice the precession frequency over the radial one: it grows towards the plunge
    stages: tuple[Stage, ...]
    followed: tuple[int, int, int]  # how many tracks are refined, searched for combs, and followed as chords
    noise_peaks: tuple[float, ...]  # noise's likeliest best evidence at each rung, less the log of the templates

    @property
    def lane_hz(self) -> float:
        """The step of the frequency grid: two thirds of a segment's Fourier bin."""
        return 1 / (3 * self.hop_s)


def _bank(
    hops: int,
    span: int,
    band_mhz: tuple[float, float],
    drift_bins: tuple[float, float, float],
    orbits: tuple[float, int, float],
    stages: tuple[Stage, ...],
    followed: tuple[int, int, int],
    noise_peaks: tuple[float, ...],
) -> Bank:
    """A bank with `hops` hops in a year, and drifts in Fourier bins of a year, per year."""
    slowest, wide, fastest = (bins / YEAR_S**2 for bins in drift_bins)
    band_hz = band_mhz[0] / 1e3, band_mhz[1] / 1e3
    return Bank(YEAR_S / hops, span, band_hz, (slowest, wide, fastest), *orbits, stages, followed, noise_peaks)


_YEARLY = (Stage(2, 0, 0, 256),)
_SLOW = (Stage(2, 0, 0, 256, 16.5), Stage(4, 0, 0, 512, 0, 3.2))
_STEADY = (Stage(2, 0, 0, 256, 17), Stage(4, 0, 0, 1024, 21, 3.4), Stage(8, 0, 0, 512, 0, 5.6))
_FAST = (
    Stage(2, 0, 0, 256, 17),
    Stage(4, 0.125, 0.125, 1024, 20, 3.4),
    Stage(4, 0.5, 0.25, 512, 22, 5),
    Stage(4, 1, 0.5, 512, 0, 6.4),
)

# Each band holds the strongest harmonics of the default prior's sources that drift at that rate. Several banks start
# from no drift, which costs little and leaves no steady line out. The noise peaks are fitted to 400 records.
BANKS = (
    _bank(4, 4, (0.0, 0.7), (0, 40, 40), (0.3, 23, 0.9), _YEARLY, (48, 24, 4), (-2.5, 0.4, 7.0, 10.3)),
    _bank(8, 8, (0.0, 1.9), (0, 300, 700), (0.3, 23, 0.9), _YEARLY, (100, 40, 4), (-2.5, 4.2, 10.9, 16.5)),
    _bank(16, 16, (0.45, 3.4), (0, 3e3, 6e3), (0.25, 22, 0.9), _SLOW, (300, 48, 4), (-2.9, 5.5, 13.0, 19.9)),
    _bank(32, 32, (1.2, 4.8), (2.8e3, 1.2e4, 2.6e4), (0.3, 19, 0.9), _SLOW, (450, 48, 4), (-3.1, 6.0, 13.7, 20.9)),
    _bank(64, 64, (1.9, 6.2), (0, 3e4, 7e4), (0.3, 14, 0.95), _STEADY, (400, 20, 3), (-3.0, 5.8, 13.0, 19.9)),
    _bank(128, 64, (2.6, 8.0), (2.9e4, 1e5, 1.9e5), (0.45, 11, 1.0), _FAST, (400, 20, 3), (-3.2, 5.7, 12.6, 18.7)),
    _bank(256, 64, (3.6, 10.5), (0, 3.4e5, 5.5e5), (0.8, 8, 1.15), _FAST, (300, 12, 3), (-3.5, 6.3, 12.8, 18.9)),
    _bank(512, 64, (5.0, 14.0), (3.2e5, 1.2e6, 1.5e6), (2.0, 5, 1.4), _FAST, (250, 8, 2), (-3.4, 5.9, 11.4, 18.1)),
    _bank(1024, 32, (7.0, 18.0), (0, 5.5e6, 5.5e6), (3.0, 4, 1.6), _FAST, (250, 8, 2), (-3.1, 7.4, 11.9, 18.7)),
)


def banks_for(sampling: Sampling) -> list[Bank]:
    """`BANKS`, with a power of two of hops in the record, and bands that end below the anti-alias filter."""
    top_hz = CLEAN_BAND * sampling.nyquist_hz
    share = min(1.0, sampling.duration_s / YEAR_S)
    fitted = []
    for bank in BANKS:
        hops = max(_FEWEST_HOPS, 2 ** math.ceil(math.log2(sampling.duration_s / bank.hop_s) - 0.2))
        band_hz = min(bank.band_hz[0], top_hz / 2), min(bank.band_hz[1], top_hz)
        refined, combed, chords = (max(2, round(count * share)) for count in bank.followed)
        hop_s, span = sampling.duration_s / hops, min(bank.span, hops)
        fitted.append(replace(bank, hop_s=hop_s, span=span, band_hz=band_hz, followed=(refined, combed, chords)))
    return fitted
