"""A fit in the terms that users know: a source's keys, under our names and FEW's."""

import math
from typing import Any

import numpy as np

from decode_ray.config.physics import YEAR_S
from decode_ray.inference.fitting import Fit
from decode_ray.inference.inspiral import COSINE, ECCENTRICITY, PLUNGE
from decode_ray.inference.parameters import NAMES, POLARISATION
from decode_ray.inference.sources import Estimated
from decode_ray.physics.inclination import x_of_y

_FEW_NAMES = {
    "m1": "mass_msun",
    "m2": "compact_mass_msun",
    "a": "spin",
    "xI0": "x0",
    "dist": "distance_gpc",
    "qS": "theta_s",
    "phiS": "phi_s",
    "qK": "theta_k",
    "phiK": "phi_k",
    "Phi_phi0": "phi_phi0",
    "Phi_theta0": "phi_theta0",
    "Phi_r0": "phi_r0",
}
_INTERVALS = ("mass_msun", "compact_mass_msun", "spin", "p0", "e0", "x0", "e_plunge", "x_plunge", "distance_gpc")


def sample_columns(fit: Fit) -> dict[str, np.ndarray]:
    """A spin that is turned half round the line of sight gives the same signal, so every other sample has that one."""
    assert fit.posterior is not None
    samples = fit.posterior.samples.copy()
    samples[1::2, POLARISATION] += math.pi
    sources = [fit.source(values) for values in samples]
    columns = {name: np.array([getattr(source, name) for source in sources]) for name in type(sources[0]).model_fields}
    columns["x0"] = np.array([x_of_y(source.spin, source.p0, source.e0, source.y0) for source in sources])
    columns |= {"plunge_years": samples[:, PLUNGE] / YEAR_S, "e_plunge": samples[:, ECCENTRICITY]}
    columns |= {"x_plunge": samples[:, COSINE], "log_likelihood": fit.posterior.log_likelihoods}
    return columns | {theirs: columns[ours] for theirs, ours in _FEW_NAMES.items()}


def summary(one: Estimated, columns: dict[str, np.ndarray] | None) -> dict[str, Any]:
    """`columns` are its samples', if it has any. `plunge_s` is on the record's own clock."""
    fit, start_s, source = one.fit, one.candidate.start_s, one.source
    plunges_s: np.ndarray | None
    if fit.posterior is not None and columns is not None:
        plunges_s = np.quantile(fit.posterior.samples[:, PLUNGE], [0.05, 0.5, 0.95])
        ranges = {name: np.quantile(columns[name], [0.05, 0.95]).tolist() for name in _INTERVALS}
    else:
        plunges_s, (mass, compact_mass) = fit.ranges[:, 2], np.exp(fit.ranges[::2, :2]).T.tolist()
        ranges = {"mass_msun": mass, "compact_mass_msun": compact_mass}
        if not fit.is_labelled:
            plunge = one.candidate.finding.plunge
            plunges_s = plunge.time_s + plunge.error_s * np.array([-3, 0, 3]) if plunge else None
    result = {
        "snr": one.snr,
        "converged": fit.converged,
        "reason": None
        if fit.converged
        else (fit.fault or "sampling failed")
        if fit.is_finished
        else "the time limit came first",
        "false_alarm_probability": one.candidate.false_alarm_probability,
        "plunge_s": None if plunges_s is None else start_s + float(plunges_s[1]),
        "source": source and source.model_dump(),
        "ranges": ranges | ({} if plunges_s is None else {"plunge_s": (start_s + plunges_s[::2]).tolist()}),
        "log_likelihood": fit.solutions[0].log_likelihood if source else None,
        "residual_sigmas": float(fit.solutions[0].residuals.sigmas) if source else None,
        "rivals": [
            {"source": fit.source(rival.values).model_dump(), "log_likelihood": rival.log_likelihood, "snr": rival.snr}
            for rival in fit.solutions[1:]
        ],
    }
    if fit.posterior is None:
        return result | {"covariance": None, "effective_samples": None}
    spread = {"names": list(NAMES), "reference_s": fit.reference_s, "mean": fit.posterior.samples.mean(axis=0).tolist()}
    spread["matrix"] = np.cov(fit.posterior.samples.T).tolist()
    return result | {"covariance": spread, "effective_samples": round(fit.posterior.effective)}
