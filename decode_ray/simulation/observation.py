"""One observation in memory: any number of sources, added to noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decode_ray.compute.device import get_device, to_host
from decode_ray.compute.resampling import upsample
from decode_ray.config.environment import own_environment
from decode_ray.config.physics import YEAR_S, Source
from decode_ray.config.settings import Settings
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.engines import make_engine
from decode_ray.physics.signal import Signal
from decode_ray.physics.sources import parse_source
from decode_ray.simulation.noise import Noise
from decode_ray.simulation.record import Record


@dataclass(frozen=True)
class Observation:
    """A simulated record, and the truth behind it.

    Attributes:
        record: What the instrument gives, in fractional frequency.
        signal: The sources' part of it, as a (2, samples) array. None if there are none.
        snr: The SNR of all the sources together, in this record's noise.
        sources: Each source's keys, with the `distance_gpc` that it was put at, its `snr`, and its `plunge_years`,
            which is None if it outlasts the record.
    """

    record: Record
    signal: np.ndarray | None
    snr: float
    sources: list[dict[str, Any]]


def _added(total: Signal | None, signal: Signal) -> Signal:
    """The sum, at the finer of the two rates."""
    if total is None:
        return signal
    unit, decimation = max(total.unit, signal.unit), min(total.decimation, signal.decimation)
    first, second = (
        upsample(s.values, s.decimation // decimation) * np.float32(s.unit / unit) for s in (total, signal)
    )
    return Signal(first + second, unit, max(total.top_frequency_hz, signal.top_frequency_hz), signal.sampling)


@own_environment()
def observe(
    sources: Source | Mapping[str, Any] | Sequence[Source | Mapping[str, Any]] = (),
    snr: float | None = None,
    no_noise: bool = False,
    settings: Settings | None = None,
) -> Observation:
    """Simulate one observation in memory, as `simulate` does for a file.

    Args:
        sources: A `Source` or a mapping of its keys, or a list of those. Without any, the record is noise alone.
        snr: The SNR that each source is to have, which sets its distance.
        no_noise: Whether to leave the noise and the disturbances out.
        settings: Those of the sampling, the instrument, the waveform, the engine, the disturbances and the seed.
    """
    settings = settings or Settings()
    given = sources if isinstance(sources, Sequence) else [sources]
    parsed = [one if isinstance(one, Source) else parse_source(one, "source", settings.simulation) for one in given]
    if not parsed and (no_noise or snr is not None):
        raise UserError("--snr and --no-noise need a --source")
    if snr is not None and not 0 < snr < 1e12:
        raise UserError(f"--snr must be a positive number, not {snr}")
    noise = Noise(settings.simulation, settings.disturbances, np.random.default_rng(settings.seed))
    if not parsed:
        return Observation(noise.record(), None, 0.0, [])

    # One signal takes less time on a CPU than a GPU takes to start, unless FEW and lisa-on-gpu make it.
    engine = make_engine(settings.simulation, get_device("auto" if settings.engine == "reference" else "cpu"))
    channels, total = np.zeros((2, settings.sampling.samples)), None
    rows: list[dict[str, Any]] = []
    for number, source in enumerate(parsed, start=1):
        try:
            natural = engine(source)
            signal = natural if snr is None else noise.at_snr(natural, snr)
            placed = {"distance_gpc": source.distance_gpc * natural.unit / signal.unit, "snr": snr or noise.snr(signal)}
        except SourceError as error:
            raise (SourceError(f"source {number}: {error}") if len(parsed) > 1 else error) from None
        plunge_years = signal.plunge_s / YEAR_S if signal.plunge_s < settings.sampling.duration_s else None
        rows.append(source.model_dump() | placed | {"plunge_years": plunge_years})
        channels += signal.channels()
        total = _added(total, replace(signal, values=to_host(signal.values)).tapered() if len(parsed) > 1 else signal)
    record = Record(channels, settings.sampling.cadence_s) if no_noise else noise.record(channels)
    return Observation(record, channels, rows[0]["snr"] if total is None or len(rows) == 1 else noise.snr(total), rows)
