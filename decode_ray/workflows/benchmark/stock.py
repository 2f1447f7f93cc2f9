"""The baseline: samples made with the stock libraries, used plainly."""

import time

import numpy as np

from decode_ray.compute.device import Array, get_device, to_host
from decode_ray.config.physics import Source
from decode_ray.config.settings import GRID_LENGTHS, Settings
from decode_ray.features.sets.spectrum import log_grid_hz
from decode_ray.physics.engines.stock import StockResponse, StockWaveform
from decode_ray.physics.noise import noise_psd
from decode_ray.physics.orbits import load_orbits
from decode_ray.physics.prior import draw_source
from decode_ray.physics.response import AE_FROM_XYZ


def sources(settings: Settings, count: int) -> list[Source]:
    """Draws from the prior. The few nearly polar ones are left out, since stock FEW stalls on them."""
    rng = np.random.default_rng(settings.seed)
    return [source for source in (draw_source(settings.prior, rng) for _ in range(2 * count)) if abs(source.y0) > 0.02][
        :count
    ]


class Stock:
    def __init__(self, settings: Settings, device: str) -> None:
        self._settings, self._device = settings, get_device(device)
        sampling, instrument = settings.sampling, settings.instrument
        orbits = load_orbits(instrument, sampling.duration_s)
        self._waveform = StockWaveform(self._device)
        self._response = StockResponse(orbits, instrument, sampling.cadence_s, sampling.samples, self._device)
        psd = noise_psd(np.fft.rfftfreq(sampling.samples, sampling.cadence_s)[1:], instrument)
        self._gain = self._device.xp.asarray(np.append(0, np.sqrt(2 * sampling.cadence_s / psd)))
        self._rng = self._device.xp.random.default_rng(0)
        self._waveform(sources(settings, 1)[0], sampling.cadence_s, 1000)  # compiles

    def signal(self, source: Source) -> Array:
        sampling, xp = self._settings.sampling, self._device.xp
        strain = self._waveform(source, sampling.cadence_s, sampling.samples)
        return xp.asarray(AE_FROM_XYZ) @ xp.asarray(self._response(strain, source))

    def features(self, signal: Array | None) -> list[np.ndarray]:
        """Whiten and scale the signal, add white noise, and take the Welch spectrum on each grid."""
        if self._device.is_gpu:
            from cupyx.scipy.signal import welch
        else:
            from scipy.signal import welch
        settings, xp = self._settings, self._device.xp
        data = self._rng.standard_normal((2, settings.sampling.samples))
        if signal is not None:
            white = xp.fft.irfft(xp.fft.rfft(signal) * self._gain)
            data += white * (80 / xp.linalg.norm(white))
        frequency_hz, psd = map(
            to_host, welch(data, 1 / settings.sampling.cadence_s, nperseg=settings.features.welch_segment)
        )
        grids = (log_grid_hz(length, settings.features, settings.sampling) for length in GRID_LENGTHS)
        return [np.interp(grid, frequency_hz, channel) for grid in grids for channel in psd]


def stock_seconds(settings: Settings, count: int) -> tuple[float, float]:
    """The mean time, on one core, of a signal and of a sample: half of the samples hold one."""
    stock, marks = Stock(settings, "cpu"), []
    stock.features(None)
    for source in sources(settings, count):
        started_s = time.perf_counter()
        signal = stock.signal(source)
        made_s = time.perf_counter()
        stock.features(signal), stock.features(None)
        marks.append((made_s - started_s, (time.perf_counter() - started_s) / 2))
    signal_s, sample_s = np.mean(marks, axis=0)
    return float(signal_s), float(sample_s)


def stock_rates_on_gpu(settings: Settings, barrier: object, turns: list[bool], seconds: float) -> list[float]:
    """This process's samples a second in each turn. It sits out those that are False."""
    stock, drawn, rates = Stock(settings, "gpu"), sources(settings, 1000), []
    stock.features(stock.signal(drawn.pop()))
    for works in turns:
        barrier.wait(300)  # type: ignore[attr-defined]
        started_s, made = time.perf_counter(), 0
        while works and time.perf_counter() - started_s < seconds:
            stock.features(stock.signal(drawn.pop())), stock.features(None)
            made += 2
        rates.append(made / (time.perf_counter() - started_s))
    return rates
