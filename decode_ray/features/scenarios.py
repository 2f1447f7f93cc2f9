"""Simulated records, ideal and disturbed, for calibrating a detector and for checking that calibration."""

import functools

import numpy as np

from decode_ray.compute.device import CPU
from decode_ray.compute.normals import white_noise
from decode_ray.config.settings import Recipe
from decode_ray.features.record import Record
from decode_ray.features.samples import SampleMaker
from decode_ray.physics import disturbances
from decode_ray.physics.noise import coloured, confusion_psd, instrument_noise

SCENARIOS = {
    "ideal": "ideal noise",
    "levels": "noise levels from half to twice the design",
    "confusion": "confusion noise that swings over the year",
    "gaps": "15 % of the time lost to gaps",
    "tdi2": "second-generation TDI",
    "glitches": "five glitches of SNR 20 to 2,000",
    "binaries": "50 binaries of SNR 7 to 200",
    "short": "a quarter of the model's duration",
}


@functools.lru_cache(maxsize=2)
def _maker(recipe: Recipe) -> SampleMaker:
    return SampleMaker(recipe)


def scenario_record(recipe: Recipe, scenario: str, index: int, with_signal: bool) -> Record:
    """Record `index`. Its source is the same in every scenario, and has its SNR in what remains of the record."""
    sampling, instrument = recipe.sampling, recipe.instrument
    rng = np.random.default_rng([recipe.seed, list(SCENARIOS).index(scenario), index, with_signal])
    if scenario == "levels":
        levels = {name: getattr(instrument, name) for name in ("oms_noise_m", "acceleration_noise_m_s2")}
        instrument = instrument.changed({name: level * 2 ** rng.uniform(-1, 1) for name, level in levels.items()})
    elif scenario in ("tdi2", "confusion"):
        instrument = instrument.changed({"tdi": "2.0"} if scenario == "tdi2" else {"confusion": False})
    channels = instrument_noise(white_noise(rng, sampling.samples, CPU), sampling, instrument)

    lost = np.zeros(sampling.samples, bool)
    if scenario == "confusion":
        psd = confusion_psd(np.fft.rfftfreq(sampling.samples, sampling.cadence_s)[1:], instrument)
        foreground = coloured(white_noise(rng, sampling.samples, CPU), psd, sampling.cadence_s)
        channels += foreground * disturbances.foreground_swing(sampling, rng)
        instrument = instrument.changed({"confusion": True})
    elif scenario == "gaps":
        lost = disturbances.gap_mask(sampling, 0.15, rng)
    elif scenario == "glitches":
        channels += disturbances.glitch_series(sampling, instrument, 20 * 100 ** rng.random(5), rng)
    elif scenario == "binaries":
        frequencies_hz, snrs = 4e-4 * 25 ** rng.random(50), 7 * (200 / 7) ** rng.random(50)
        channels += disturbances.binary_series(recipe.simulation, frequencies_hz, snrs, rng)
    elif scenario == "short":
        lost[sampling.samples // 4 :] = True

    if with_signal:
        injection = _maker(recipe.changed({"instrument.tdi": instrument.tdi})).injection("test", index)
        whitened = injection.signal.whitened(instrument)
        remaining = np.linalg.norm(whitened.series(1.0)[:, ~lost]) if lost.any() else 1.0
        channels += injection.signal.series() * np.float64(
            injection.signal.unit * injection.snr / whitened.snr / remaining
        )
    channels[:, lost] = np.nan
    return Record(channels[:, : sampling.samples // 4] if scenario == "short" else channels, sampling.cadence_s)
