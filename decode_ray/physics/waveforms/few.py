"""Any of FEW's own models, named as `few:MODEL`, through its `GenerateEMRIWaveform`."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from decode_ray.config.physics import YEAR_S, Plunge, Simulation, Source
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.few_import import few
from decode_ray.physics.few_orbits import MendedPN5, followed_back, integrating
from decode_ray.physics.strain.forms import SampledStrain, cadence_for, check_shrinks, fade_s
from decode_ray.physics.strain.singularities import LEAST_SPIN
from decode_ray.physics.waveforms import Orbit
from decode_ray.physics.windows import smoothstep

_KLUDGE = "Pn5AAKWaveform"
_HARMONICS = 10  # of the angular frequency at pericentre: FEW's modes end at l = 10


@contextlib.contextmanager
def _local_files_only(name: str) -> Iterator[None]:
    """FEW would otherwise fetch gigabytes, on every worker at once."""
    options = few.get_file_manager().options
    try:
        with mock.patch.object(options, "on_missing_file", few.files.manager.FileMissingAction.FAIL):
            yield
    except few.utils.exceptions.FileManagerException as error:
        raise UserError(
            f"waveform few:{name} needs FEW's data files, and none is downloaded for it: {error} "
            f"Fetch them with FEW's few_files command into {options.download_path}, "
            "or name their folder in FEW_FILE_EXTRA_PATHS"
        ) from None


@functools.cache
def _generator(name: str) -> Any:
    models = [model for model in few.waveform.__all__ if model != "GenerateEMRIWaveform"]
    if name not in models:
        raise UserError(f"waveform few:{name}: FEW's models are {', '.join(models)}")
    options = {"inspiral_kwargs": {"func": MendedPN5}} if name == _KLUDGE else {}
    with _local_files_only(name):
        return few.waveform.GenerateEMRIWaveform(name, force_backend="cpu", **options)


def check(simulation: Simulation) -> None:
    _generator(simulation.waveform.few_model)


def _within_model(name: str, spin: float, e: float, cosine: float) -> tuple[float, float]:
    """The spin and inclination to hand over. FEW would drop, without a word, what its model has no use for."""
    equations = _generator(name).waveform_generator.inspiral_generator.func
    has_spin, is_flat = equations.background != "Schwarzschild", abs(cosine) > 1 - 1e-8
    if not has_spin and spin > LEAST_SPIN:
        raise SourceError(f"few:{name} has no spin, so it must be 0, not {spin:g}")
    if equations.equatorial and not is_flat:
        raise SourceError(f"few:{name} is equatorial, so the inclination's cosine must be 1 or -1, not {cosine:g}")
    if equations.circular and e:
        raise SourceError(f"few:{name} is circular, so the eccentricity must be 0, not {e:g}")
    return spin * has_spin, math.copysign(1, cosine) if equations.equatorial else cosine


def _angles(name: str, source: Source) -> tuple[float, ...]:
    """The sky, the spin's direction and the three phases, as `GenerateEMRIWaveform` needs them.

    For a retrograde orbit it turns the spin around. That is right for the relativistic models, which take a negative
    spin. The kludge makes the spin positive again and does not turn it back, so it is given the opposite direction.
    """
    theta_k, phi_k, phi_phi0 = source.theta_k, source.phi_k, source.phi_phi0
    if name == _KLUDGE and source.y0 < 0:
        theta_k, phi_k, phi_phi0 = math.pi - theta_k, phi_k - math.pi, phi_phi0 - math.pi
    return source.theta_s, source.phi_s, theta_k, phi_k, phi_phi0, source.phi_theta0, source.phi_r0


def waveform(source: Source, duration_s: float, simulation: Simulation) -> SampledStrain:
    generator = _generator(name := simulation.waveform.few_model)
    trajectory = generator.waveform_generator.inspiral_generator
    spin, cosine = _within_model(name, source.spin, source.e0, source.y0)
    orbit = source.mass_msun, source.compact_mass_msun, spin, source.p0, source.e0, cosine
    further = [0.0] * len(trajectory.func.required_add_args)  # the companion's spin, in the model that has one
    with _local_files_only(name), integrating(trajectory.inspiral_generator):
        times_s, p, e = trajectory(*orbit, *further, T=duration_s / YEAR_S)[:3]
    check_shrinks(p)
    radian_s = source.mass_msun * SUN_MASS_S * p**1.5
    top_hz = _HARMONICS * float(np.max((1 + e) ** 2 / radian_s)) / math.tau
    end_s, cadence_s = float(times_s[-1]), cadence_for(top_hz, float(times_s[-1]), f"few:{name}")
    with _local_files_only(name), integrating(trajectory.inspiral_generator):
        how = {"dt": cadence_s, "T": (duration_s + cadence_s) / YEAR_S}
        values = generator(*orbit, source.distance_gpc, *_angles(name, source), *further, **how).conj()
    generator.waveform_generator.create_waveform.waveform = None  # FEW would hold on to it until the next call
    if end_s > duration_s * (1 - 1e-9):
        return SampledStrain(values, cadence_s, top_hz)
    fading_s = fade_s(math.tau * radian_s[-1] / (1 - e[-1] ** 2) ** 1.5)
    first = max(0, int((end_s - fading_s) / cadence_s))
    values[first:] *= smoothstep((end_s - cadence_s * np.arange(first, len(values))) / fading_s)
    return SampledStrain(values, cadence_s, top_hz, end_s)


def start(source: Source, plunge: Plunge, simulation: Simulation) -> Orbit:
    trajectory = _generator(name := simulation.waveform.few_model).waveform_generator.inspiral_generator
    if trajectory.func.required_add_args:
        raise UserError(f"few:{name} changes the black hole as it goes, so give p0, e0 and x0, not the plunge")
    spin, cosine = _within_model(name, source.spin, plunge.e_plunge, plunge.x_plunge)
    with _local_files_only(name):
        last = source.changed({"spin": spin}), plunge.changed({"x_plunge": cosine})
        return followed_back(trajectory.inspiral_generator, *last)
