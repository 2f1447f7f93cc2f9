"""Waveform families: from a source to its two polarisations."""

from dataclasses import replace

from decode_ray.config.physics import Simulation, Source
from decode_ray.physics.frames import to_ecliptic
from decode_ray.physics.waveforms.forms import Inspiral, SampledStrain

MARGIN_S = 25_000.0  # past the record's end: the Doppler delay, and what lisa-on-gpu leaves empty


def make_waveform(source: Source, simulation: Simulation) -> Inspiral | SampledStrain:
    """The waveform of the chosen family. Each family is imported on first use, since each compiles code."""
    settings, duration_s = simulation.waveform, simulation.sampling.duration_s + MARGIN_S
    if settings.family == "aak":
        from decode_ray.physics.waveforms.aak import aak_inspiral

        return aak_inspiral(source, duration_s)
    if settings.family == "ak":
        from decode_ray.physics.waveforms.ak import ak_inspiral

        return ak_inspiral(source, duration_s)
    if settings.family == "krz":
        from decode_ray.physics.waveforms.krz import krz_strain

        return krz_strain(source, duration_s, settings.krz_delta1, settings.krz_delta2)
    from decode_ray.physics.waveforms.custom import custom_strain

    strain = custom_strain(str(settings.custom), source, duration_s, simulation.sampling.cadence_s)
    return replace(strain, values=strain.values * to_ecliptic(source)) if settings.custom_axes == "spin" else strain
