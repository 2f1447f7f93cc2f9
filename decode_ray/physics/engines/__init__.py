"""Two ways from a source to its TDI signal."""

from collections.abc import Callable

from decode_ray.compute.device import CPU, Device
from decode_ray.config.physics import Simulation, Source
from decode_ray.physics.signal import Signal

type Engine = Callable[[Source], Signal]


def make_engine(simulation: Simulation, device: Device = CPU) -> Engine:
    """A function from a `Source` to its `Signal`, which raises `SourceError` for a source that has no waveform.

    Args:
        simulation: The sampling, the instrument, the waveform family and the engine.
        device: Where the signal is made and kept.
    """
    if simulation.engine == "reference":
        from decode_ray.physics.engines.reference import ReferenceEngine

        return ReferenceEngine(simulation, device)
    from decode_ray.physics.engines.fast import FastEngine

    return FastEngine(simulation, device)
