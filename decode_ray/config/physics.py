"""Settings of the sources and the instrument. The defaults are Tables 1 and 2 of the paper."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from decode_ray.config import parts
from decode_ray.config.base import Frozen, setting

YEAR_S = 31558149.763545595  # lisaconstants.ASTRONOMICAL_YEAR, whose import would slow --help by half a second
DAY_S = 86400.0
MOST_SAMPLES = 2**25
LONGEST_YEARS = 8
SHORTEST_YEARS = 0.01
MOST_ECCENTRICITY, WIDEST_ORBIT = 0.95, 1e4


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"the low bound {bounds[0]} is above the high bound {bounds[1]}")
    return bounds


type Bounds[T] = Annotated[tuple[T, T], AfterValidator(_ordered)]
Positive = Annotated[float, Field(gt=0)]
Spin = Annotated[float, Field(ge=0, lt=1)]
Eccentricity = Annotated[float, Field(ge=0, le=MOST_ECCENTRICITY)]
Cosine = Annotated[float, Field(ge=-1, le=1)]
Polar = Annotated[float, Field(ge=0, le=math.pi)]
SemiLatusRectum = Annotated[float, Field(gt=1, le=WIDEST_ORBIT)]


class Source(Frozen):
    """One inspiral at t = 0. The keys mean what they mean to FEW's `Pn5AAKWaveform`.

    Attributes:
        mass_msun: The black hole's redshifted mass, in solar masses.
        spin: Its dimensionless spin.
        p0: The orbit's semi-latus rectum, in units of the black hole's mass.
        e0: Its eccentricity.
        y0: The cosine of its inclination, L_z / √(L_z² + Q). It is negative for a retrograde orbit.
        theta_s: The source's ecliptic colatitude, in radians, as all angles are.
        phi_s: Its ecliptic longitude.
        theta_k: The ecliptic colatitude of the black hole's spin.
        phi_k: The ecliptic longitude of that spin.
        compact_mass_msun: The companion's redshifted mass, in solar masses.
        distance_gpc: The luminosity distance, in gigaparsecs.
        phi_phi0: The azimuthal phase.
        phi_theta0: The polar phase.
        phi_r0: The radial phase, or mean anomaly.
        start_years: For the kerr waveform, a later time at which the source has this orbit and these phases. It fades
            in there, and is silent before.
    """

    mass_msun: float = Field(ge=1e3, le=1e10)
    spin: Spin
    p0: SemiLatusRectum
    e0: Eccentricity
    y0: Cosine
    theta_s: Polar
    phi_s: float
    theta_k: Polar
    phi_k: float
    compact_mass_msun: Positive = 10.0
    distance_gpc: Positive = 1.0
    phi_phi0: float = 0.0
    phi_theta0: float = 0.0
    phi_r0: float = 0.0
    start_years: float = Field(0.0, ge=0)

    @model_validator(mode="after")
    def _lighter_companion(self) -> Self:
        if self.compact_mass_msun > self.mass_msun:
            raise ValueError("compact_mass_msun is above mass_msun")
        return self


class Plunge(Frozen):
    """The end of an inspiral, which may stand in place of a source's `p0`, `e0` and `y0`.

    Attributes:
        plunge_years: The time from t = 0 to the plunge.
        e_plunge: The eccentricity then.
        x_plunge: The cosine of the inclination then, as FEW's xI. It is negative for a retrograde orbit.
    """

    plunge_years: float = Field(gt=0, le=1e4)
    e_plunge: Eccentricity
    x_plunge: Cosine


class Prior(Frozen):
    """Each parameter is uniform between its bounds. Equal bounds fix it."""

    log10_mass_msun: Bounds[Annotated[float, Field(ge=3, le=10)]] = setting(
        (5.0, 8.0), "log10 of the black hole's mass"
    )
    spin: Bounds[Spin] = setting((1e-3, 0.99), "the black hole's spin")
    p0: Bounds[SemiLatusRectum] = setting((15.0, 25.0), "initial semi-latus rectum, in units of the black hole's mass")
    e0: Bounds[Eccentricity] = setting((1e-3, 0.8), "initial eccentricity")
    y0: Bounds[Cosine] = setting((-1.0, 1.0), "initial cosine of the inclination")
    theta_s: Bounds[Polar] = setting((0.0, math.pi), "ecliptic colatitude of the source")
    phi_s: Bounds[float] = setting((0.0, 2 * math.pi), "ecliptic longitude of the source")
    theta_k: Bounds[Polar] = setting((0.0, math.pi), "ecliptic colatitude of the spin")
    phi_k: Bounds[float] = setting((0.0, 2 * math.pi), "ecliptic longitude of the spin")
    compact_mass_msun: Bounds[Annotated[float, Field(gt=0, le=1e3)]] = setting((10.0, 10.0), "the companion's mass")
    phi_phi0: Bounds[float] = setting((0.0, 0.0), "initial azimuthal phase")
    phi_theta0: Bounds[float] = setting((0.0, 0.0), "initial polar phase")
    phi_r0: Bounds[float] = setting((0.0, 0.0), "initial radial phase")


class Sampling(Frozen):
    """The length and the cadence of a record."""

    duration_years: float = setting(1.0, "length of an observation", ge=SHORTEST_YEARS, le=LONGEST_YEARS)
    cadence_s: float = setting(15.0, "time between samples", ge=1, le=60)

    @property
    def samples(self) -> int:
        """The duration rounded down, by under 1/64, to a length that halves many times: 2^21 for a year at 15 s."""
        exact = int(self.duration_years * YEAR_S / self.cadence_s)
        dropped_bits = exact.bit_length() - 7
        return exact >> dropped_bits << dropped_bits

    @property
    def duration_s(self) -> float:
        return self.samples * self.cadence_s

    @property
    def nyquist_hz(self) -> float:
        return 0.5 / self.cadence_s

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.samples > MOST_SAMPLES:
            raise ValueError(f"duration_years / cadence_s gives {self.samples} samples; the limit is {MOST_SAMPLES}")
        return self


BUILT_IN_ORBITS = ("equal-arm", "keplerian", "esa-trailing")


def _design(name: object) -> dict[str, float]:
    return parts.load(parts.INSTRUMENTS, str(name)).DESIGN if name in parts.names(parts.INSTRUMENTS) else {}


class Instrument(Frozen):
    """The constellation, its noise and its TDI generation."""

    name: Annotated[str, parts.one_of(parts.INSTRUMENTS)] = setting(
        "lisa", f"{parts.choices(parts.INSTRUMENTS)}; it sets the arm length and noise levels that are not given"
    )
    arm_length_m: float = setting(_design("lisa")["arm_length_m"], "mean arm length", ge=1e8, le=5e9)
    oms_noise_m: Positive = setting(_design("lisa")["oms_noise_m"], "optical metrology noise, per root hertz")
    acceleration_noise_m_s2: Positive = setting(
        _design("lisa")["acceleration_noise_m_s2"], "test-mass acceleration noise, per root hertz"
    )
    orbit: str = setting("equal-arm", f"{', '.join(BUILT_IN_ORBITS)}, or the path of a lisaorbits file")
    tdi: Annotated[Literal["1.5", "2.0"], BeforeValidator(lambda v: "2.0" if str(v) == "2" else str(v))] = setting(
        "1.5", "TDI generation"
    )
    confusion: bool = setting(False, "add the noise of unresolved Galactic binaries")
    confusion_years: Positive = setting(1.0, "how long those binaries have been observed and subtracted for")
    noise_file: str | None = setting(None, "a table of frequency and PSD, in place of the design's noise")
    noise_kind: Literal["tdi", "strain"] = setting(
        "tdi", "whether that PSD is of TDI A in fractional frequency, or is the sky-averaged strain sensitivity"
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_design(cls, values: Any) -> Any:
        return _design(values.get("name")) | values if isinstance(values, dict) else values

    def _kept(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Another name brings its own design, in place of the values that were this one's."""
        design = _design(self.name) if "name" in changes else {}
        return {key: value for key, value in super()._kept(changes).items() if value != design.get(key)}


_FAMILIES = ", ".join("few:MODEL" if name == "few" else name for name in parts.names(parts.WAVEFORMS))


def _family(text: str) -> str:
    name, colon, model = text.partition(":")
    if name not in parts.names(parts.WAVEFORMS) or not (model.isidentifier() if name == "few" else not colon):
        raise ValueError(f"{text!r} is not one of {_FAMILIES}")
    return text


class Waveform(Frozen):
    family: Annotated[str, AfterValidator(_family)] = setting("aak", f"waveform family: {_FAMILIES}", flag="--waveform")
    krz_delta1: float = setting(0.0, "the KRZ metric's deformation of g_tt", ge=-1, le=1)
    krz_delta2: float = setting(0.0, "the KRZ metric's deformation of frame dragging", ge=-1, le=1)
    kerr_tables: str | None = setting(None, "a file that tabulate wrote, in place of the kerr family's own tables")
    kerr_flux_error: float = setting(
        0.0, "the share by which its fluxes are made wrong at a radius of 6 M. It falls as 1 / r.", ge=-0.1, le=0.1
    )
    custom: str | None = setting(None, "a file of t, h+ and hx, or a function as module:name or FILE.py:name")
    custom_axes: Literal["ecliptic", "spin"] = setting("ecliptic", "the axes that a custom h+ and hx refer to")

    @property
    def few_model(self) -> str:
        return self.family.partition(":")[2]

    @model_validator(mode="after")
    def _options_fit_family(self) -> Self:
        if (self.family == "custom") != (self.custom is not None):
            raise ValueError("family 'custom' and the setting 'custom' go together")
        if self.family != "custom" and self.custom_axes != "ecliptic":
            raise ValueError("custom_axes needs family 'custom'")
        if self.family != "kerr" and (self.kerr_tables or self.kerr_flux_error):
            raise ValueError("kerr_tables needs family 'kerr', and so does kerr_flux_error")
        if self.family != "krz" and (self.krz_delta1 or self.krz_delta2):
            raise ValueError("krz_delta1 and krz_delta2 need family 'krz'")
        return self


class Simulation(Frozen):
    """All that turns a source into a signal."""

    sampling: Sampling = Sampling()
    instrument: Instrument = Instrument()
    waveform: Waveform = Waveform()
    engine: Literal["fast", "reference"] = setting("fast", "signal engine", flag="--engine")
