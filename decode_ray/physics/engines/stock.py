"""FEW and lisa-on-gpu, called as their authors intend."""

import functools
import importlib
import math
import warnings
from typing import Any

import numpy as np

from decode_ray.compute.device import Array, Device, to_host
from decode_ray.config.physics import YEAR_S, Instrument, Source
from decode_ray.physics.few_import import few
from decode_ray.physics.frames import to_ecliptic
from decode_ray.physics.orbits import Orbits
from decode_ray.physics.signal import EMPTY_START_S

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import fastlisaresponse
    import lisatools.detector


def _backend(library: Any, device: Device, prefix: str = "") -> str:
    """The library's GPU build where it has one that loads, and its CPU build otherwise."""
    if not device.is_gpu:
        return "cpu"
    # Without a CUDA toolkit, the libraries that those builds link to are the ones that torch brings, and loads.
    importlib.import_module("torch")
    return next((build for build in ("cuda13x", "cuda12x") if _loads(library, prefix + build)), "cpu")


def _loads(library: Any, backend: str) -> bool:
    try:
        return bool(library.has_backend(backend))
    except Exception:  # it has never heard of that build, or cannot find a library that the build needs
        return False


class _TabulatedOrbits(lisatools.detector.Orbits):
    """Our table in the place of lisatools' file. The response uses neither velocities nor link directions."""

    t_base = x_base = ltt_base = v_base = n_base = np.empty(0)
    filename = ""

    def __init__(self, orbits: Orbits, arm_length_m: float, backend: str) -> None:
        self.t_base, self.size_base = orbits.times_s, len(orbits.times_s)
        self.x_base, self.ltt_base = orbits.positions_m, orbits.travel_times_s
        self.v_base, self.n_base = np.zeros_like(self.x_base), np.zeros((self.size_base, 6, 3))
        super().__init__("", armlength=float(arm_length_m), force_backend=backend)

    def _setup(self) -> None:
        """There is no file to read."""


def _sum_off_circular(sum_harmonics: Any, *arguments: Any, **options: Any) -> None:
    """CUDA's Bessel functions give NaN at an argument of exactly 0, so the eccentricity is moved just above."""
    eccentricity = arguments[-1][:, 1, 0]
    eccentricity[eccentricity == 0] = 1e-7
    sum_harmonics(*arguments, **options)


class StockWaveform:
    """FEW's `Pn5AAKWaveform`, with the given equations of motion."""

    def __init__(self, device: Device, equations: type = few.trajectory.ode.PN5) -> None:
        self._generator = few.waveform.Pn5AAKWaveform(
            inspiral_kwargs={"func": equations}, sum_kwargs={"pad_output": True}, force_backend=_backend(few, device)
        )
        summation = self._generator.create_waveform
        summation.sum = functools.partial(_sum_off_circular, summation.sum)
        self.integrator = self._generator.inspiral_generator.inspiral_generator

    def __call__(self, source: Source, cadence_s: float, samples: int) -> Array:
        """h₊ + i h×, turned into the ecliptic frame as `GenerateEMRIWaveform` turns it."""
        orbit = source.mass_msun, source.compact_mass_msun, source.spin, source.p0, source.e0, source.y0
        angles = source.theta_s, source.phi_s, source.theta_k, source.phi_k
        phases = {"Phi_phi0": source.phi_phi0, "Phi_theta0": source.phi_theta0, "Phi_r0": source.phi_r0}
        strain = self._generator(
            *orbit, source.distance_gpc, *angles, **phases, dt=cadence_s, T=(samples + 1) * cadence_s / YEAR_S
        )
        self._generator.create_waveform.waveform = None  # FEW would hold on to it until the next call
        strain.imag *= -1
        strain *= to_ecliptic(source)
        return strain[:samples]


class StockResponse:
    """lisa-on-gpu's `pyResponseTDI`, for strains of one length. It leaves `EMPTY_START_S` of each end empty."""

    def __init__(self, orbits: Orbits, instrument: Instrument, cadence_s: float, samples: int, device: Device) -> None:
        self._backend = _backend(fastlisaresponse, device, "fastlisaresponse_")
        self._response = fastlisaresponse.pyResponseTDI(
            1 / cadence_s,
            samples,
            tdi="1st generation" if instrument.tdi == "1.5" else "2nd generation",
            orbits=_TabulatedOrbits(orbits, instrument.arm_length_m, self._backend),
            tdi_chan="XYZ",
            force_backend=self._backend,
        )

    def __call__(self, strain: Array, source: Source) -> Array:
        """X, Y and Z, (3, samples) float64."""
        response = self._response
        strain = to_host(strain) if self._backend == "cpu" else strain
        response.get_projections(strain, source.phi_s, math.pi / 2 - source.theta_s, t0=EMPTY_START_S)
        response.get_tdi_delays()
        channels = response.XYZ
        response.y_gw_flat = response.delayed_links_flat = None  # nine series that it would hold on to
        return channels
