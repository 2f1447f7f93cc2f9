"""The fast engine: our own summation and response, at the lowest rate that holds the signal."""

from decode_ray.compute.device import Device
from decode_ray.compute.resampling import PASSBAND
from decode_ray.config.physics import Simulation, Source
from decode_ray.physics.orbits import load_orbits
from decode_ray.physics.response import Response
from decode_ray.physics.signal import Signal, band_limit_hz, decimation_for
from decode_ray.physics.strain.forms import MARGIN_S, Strain
from decode_ray.physics.strain.sampling import sample_strain
from decode_ray.physics.strain.singularities import regular
from decode_ray.physics.strain.timing import Grid
from decode_ray.physics.waveforms import make_waveform


class FastEngine:
    def __init__(self, simulation: Simulation, device: Device) -> None:
        self._simulation, self._device = simulation, device
        duration_s = simulation.sampling.duration_s
        orbits = load_orbits(simulation.instrument, duration_s + MARGIN_S)
        self.response = Response(orbits, simulation.instrument.tdi, duration_s)

    def __call__(self, source: Source) -> Signal:
        source = regular(source)
        return self.respond(make_waveform(source, self._simulation), source)

    def respond(self, waveform: Strain, source: Source) -> Signal:
        """The signal of any waveform that arrives from the source's direction."""
        sampling = self._simulation.sampling
        top_hz = band_limit_hz(waveform.top_frequency_hz, sampling, self.response.period_s)
        decimation = decimation_for(top_hz, sampling)
        cadence_s = sampling.cadence_s * decimation
        wide = top_hz * cadence_s > PASSBAND
        before, after = self.response.padding(cadence_s, wide)
        samples = before + sampling.samples // decimation + after
        grid = Grid(-before * cadence_s, cadence_s, samples, self.response.centre_delay(source))
        strain, unit = sample_strain(waveform, source, grid, self._device)
        tdi, gain = self.response.apply(strain, source, cadence_s, wide, self._device)
        return Signal(tdi, unit * gain, top_hz, sampling, waveform.plunge_s)
