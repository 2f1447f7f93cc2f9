"""A source's loudest harmonics, as tracks in time and frequency, without simulating its signal."""

from typing import NamedTuple

import numpy as np

from decode_ray.config.physics import DAY_S, LONGEST_YEARS, YEAR_S, Simulation, Source
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.noise import mean_response, noise_psd
from decode_ray.physics.strain.forms import ModeSum
from decode_ray.physics.strain.singularities import regular
from decode_ray.physics.waveforms import make_waveform

_STENCIL = np.arange(-3, 4)
# What takes the phases at the stencil's points to their first four derivatives.
_DERIVATIVES = np.linalg.inv(np.vander(_STENCIL, increasing=True))[1:5] * np.array([[1], [2], [6], [24]])
_LOWEST_HZ = 1e-6


class Harmonics(NamedTuple):
    """Loudest first. They are as seen from the barycentre, by an antenna that is averaged over the sky."""

    times_s: np.ndarray  # (time,) the middles of equal parts of the source's life within the record
    motion: np.ndarray  # (4, harmonic, time): the frequency in hertz, and its first three derivatives
    shares: np.ndarray  # (harmonic, time) of the source's SNR²
    plunge_s: float  # infinite if that is over eight years from t = 0


def loudest_harmonics(source: Source, simulation: Simulation, count: int, times: int = 64) -> Harmonics:
    """The `count` harmonics that hold most of the source's SNR², at so many `times`."""
    sampling, longer = simulation.sampling, simulation.changed({"sampling.duration_years": LONGEST_YEARS})
    if (start_s := source.start_years * YEAR_S) > sampling.duration_s - DAY_S:
        raise SourceError("this source starts after the record")
    modes = make_waveform(regular(source), longer)
    if not isinstance(modes, ModeSum):
        raise UserError(f"the {simulation.waveform.family} waveform does not list its harmonics: use --waveform kerr")
    part_s = (min(modes.knots_s[-1], sampling.duration_s) - start_s) / times
    times_s, step_s = start_s + part_s * (np.arange(times) + 0.5), part_s / 8
    turns = modes.phases((times_s[:, None] + step_s * _STENCIL).ravel()).reshape(3, times, -1) / (2 * np.pi)
    rates = np.einsum("ds,ats->dat", _DERIVATIVES / step_s ** np.arange(1, 5)[:, None], turns - turns[..., 3:4])

    knot = np.searchsorted(modes.knots_s, times_s) - 1
    along = ((times_s - modes.knots_s[knot]) / np.diff(modes.knots_s)[knot])[:, None].astype(np.float32)
    power = abs(modes.amplitudes[knot] * (1 - along) + modes.amplitudes[knot + 1] * along).T ** 2
    frequencies_hz, grid_hz = modes.numbers @ rates[0], np.geomspace(_LOWEST_HZ, 0.8 * sampling.nyquist_hz, 400)
    audibility = mean_response(grid_hz, simulation.instrument) / noise_psd(grid_hz, simulation.instrument)
    power = power * np.interp(abs(frequencies_hz), grid_hz, audibility, 0, 0)
    if not power.any():
        raise SourceError("none of this source's harmonics lies in the band")

    # A mode and its mirror image, of negative frequency, are one track.
    signs = np.where(frequencies_hz[:, times // 2] < 0, -1, 1)
    numbers, track = np.unique(modes.numbers * signs[:, None], axis=0, return_inverse=True)
    shares = np.zeros((len(numbers), times))
    np.add.at(shares, track, power / power.sum())
    loudest = np.argsort(-shares.sum(axis=1), kind="stable")[:count]
    return Harmonics(times_s, numbers[loudest] @ rates, shares[loudest], modes.plunge_s)
