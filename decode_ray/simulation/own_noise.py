"""The noise of an observation that the user has, as far as a source that is added to it needs: its unit and level."""

import math

import numpy as np
import scipy.fft
import scipy.signal

from decode_ray.compute.device import to_host
from decode_ray.config.physics import YEAR_S, Instrument, Sampling
from decode_ray.errors import UserError
from decode_ray.physics.noise import noise_psd
from decode_ray.physics.signal import Signal
from decode_ray.simulation.record import Record

LASER_HZ = 2.816e14
_SEGMENT_S = 6e4
_BAND_HZ = 5e-4, 2e-2  # in which the record is held against the design
_MOST_SCATTER = 0.8  # of the logarithm of that ratio, which the wrong generation of TDI well exceeds


def check_unit(unit: float | None) -> None:
    if unit is not None and not 0 < unit < math.inf:
        raise UserError(f"--unit must be a positive number, not {unit}")


def sampling_of(record: Record) -> Sampling:
    """The shortest that holds the whole record."""
    samples = record.channels.shape[1]
    step = 2 ** max(samples.bit_length() - 7, 0)  # a simulation's length is rounded down to a multiple of this
    years = (-(-samples // step) * step + 0.5) * record.cadence_s / YEAR_S
    return Sampling.parse({"duration_years": years, "cadence_s": record.cadence_s}, "its")


class OwnNoise:
    """A record's spectrum, as the median of its unbroken stretches.

    Attributes:
        instrument: The given one, in the generation of TDI that fits the record, unless one was named.
        unit: The record's value for a fractional frequency of 1.
    """

    def __init__(self, record: Record, instrument: Instrument, unit: float | None) -> None:
        self._record, self._kept = record, ~np.isnan(record.channels[0])
        length = min(2 ** round(np.log2(_SEGMENT_S / record.cadence_s)), len(self._kept) // 8)
        stretches = np.lib.stride_tricks.sliding_window_view(record.channels, length, axis=1)[:, ::length]
        stretches = stretches[:, ~np.isnan(stretches[0]).any(axis=1)]
        if not stretches.shape[1]:
            raise UserError(
                f"it has no {length * record.cadence_s / 3600:.0f} hours without a gap to measure its noise in"
            )
        frequency_hz, power = scipy.signal.periodogram(
            stretches, 1 / record.cadence_s, "blackmanharris", detrend="linear"
        )
        mean = power.mean(axis=0)  # of A and E, and so a gamma variable whose median is 0.839 of its mean
        self._frequency_hz, psd = frequency_hz[4:-1], np.median(mean, axis=0)[4:-1] / 0.839 + 1e-300

        generations = [instrument.tdi] if "tdi" in instrument.model_fields_set else ["1.5", "2.0"]
        in_band = (self._frequency_hz > _BAND_HZ[0]) & (self._frequency_hz < min(_BAND_HZ[1], 0.35 / record.cadence_s))
        edges = np.unique(np.geomspace(in_band.argmax(), np.flatnonzero(in_band)[-1], 12).astype(int))
        fits = []
        for guess in (instrument.changed({"tdi": tdi, "confusion": on}) for tdi in generations for on in (False, True)):
            ratio = np.log(psd / noise_psd(self._frequency_hz, guess))
            levels = [np.median(band) for band in np.split(ratio, edges)[1:-1]]
            fits.append((float(np.std(levels)), float(np.exp(np.median(levels) / 2)), guess.tdi))
        scatter, level, tdi = min(fits)
        self.instrument = instrument.changed({"tdi": tdi})
        if unit is None:
            # Within a factor of ten, the record is in a usual unit and its noise is merely not the design's.
            unit = next((usual for usual in (1.0, LASER_HZ) if 0.1 < level / usual < 10), level)
            if scatter > _MOST_SCATTER:
                raise UserError(
                    f"its spectrum is not that of TDI {' or '.join(generations)} of {instrument.name} in frequency, "
                    "so its unit cannot be told: check instrument.name and instrument.tdi, or give --unit"
                )
        self.unit = unit
        ratio = noise_psd(self._frequency_hz, self.instrument) * unit**2 / psd
        self._gain = np.sqrt(scipy.signal.medfilt(ratio, 9))

    def snr(self, signal: Signal) -> float:
        """The signal's SNR in this noise and outside its gaps."""
        whitened, sampling = signal.whitened(self.instrument), signal.sampling
        spectrum = to_host(whitened.spectrum).astype(complex)
        spectrum *= np.interp(np.arange(spectrum.shape[1]) / sampling.duration_s, self._frequency_hz, self._gain)
        power = (scipy.fft.irfft(spectrum, sampling.samples // whitened.decimation) ** 2).sum(axis=0)
        weight = np.pad(self._kept, (0, sampling.samples - len(self._kept))).reshape(len(power), -1).mean(axis=1)
        return float(np.sqrt(power @ weight / whitened.decimation) * whitened.unit)

    def record(self, signals: np.ndarray | None = None) -> Record:
        """A copy of the record with `signals` added, which are in its own unit."""
        channels = self._record.channels + (0 if signals is None else signals)
        return Record(channels, self._record.cadence_s, self._record.start_s, self._record.layout)
