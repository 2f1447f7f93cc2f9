"""The chance that a source is found, fitted to a campaign's injections."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import PolynomialFeatures

type Columns = Mapping[str, np.ndarray]

_FOLDS = 5
_SCALES = np.geomspace(0.17, 5.5, 7)  # of the parameters: the greater it is, the less their penalty counts
_FREE_SNR = 30.0  # its logarithm is scaled up by this, so that the penalty leaves its slope nearly free


def _shape(sources: Columns, duration_years: float) -> np.ndarray:
    plunge = np.fmin(sources["plunge_years"] / duration_years, 1)  # NaN is after the record too
    masses = np.log(sources["mass_msun"]), np.log(sources["compact_mass_msun"])
    return np.column_stack([*masses, sources["spin"], sources["e0"], sources["y0"], plunge])


@dataclass(frozen=True)
class Selection:
    """A logistic function of ln SNR, shifted by a quadratic in both masses, spin, eccentricity, inclination and plunge.

    The quadratic is penalised as much as cross-validation asks, so a small campaign gives a function of SNR alone.
    Outside the injections' range, each of its six parameters counts as if it were at the edge.
    """

    duration_years: float
    bounds: np.ndarray  # (2, 6)
    weights: np.ndarray
    offset: float

    def _design(self, sources: Columns) -> np.ndarray:
        low, high = self.bounds
        shape = (2 * _shape(sources, self.duration_years).clip(low, high) - low - high) / np.maximum(high - low, 1e-9)
        snr = _FREE_SNR * np.log(np.maximum(sources["snr"], 1e-3) / 30)
        return np.column_stack([snr, PolynomialFeatures(2, include_bias=False).fit_transform(shape)])

    def __call__(self, sources: Columns) -> np.ndarray:
        return np.asarray(expit(self._design(sources) @ self.weights + self.offset))

    def half_snr(self, sources: Columns) -> np.ndarray:
        """The SNR at which each of these sources would be found half of the time. NaN if the campaign cannot tell."""
        if self.weights[0] <= 0:
            return np.full(len(sources["snr"]), np.nan)
        shift = self._design(sources)[:, 1:] @ self.weights[1:] + self.offset
        return np.asarray(30 * np.exp(np.clip(-shift / (_FREE_SNR * self.weights[0]), -20, 20)))


def fit_selection(sources: Columns, found: np.ndarray, duration_years: float) -> Selection:
    shape = _shape(sources, duration_years)
    flat = Selection(duration_years, np.array([shape.min(axis=0), shape.max(axis=0)]), np.zeros(1), 0.0)
    design, fewest = flat._design(sources), min(found.sum(), (~found).sum())
    if not fewest:
        return Selection(
            duration_years, flat.bounds, np.zeros(design.shape[1]), logit((found.sum() + 0.5) / (len(found) + 1))
        )
    model, scale = LogisticRegression(solver="newton-cholesky"), _SCALES[0]
    if fewest >= _FOLDS:
        how = {"cv": StratifiedKFold(_FOLDS, shuffle=True, random_state=0), "method": "predict_proba"}
        scale = min(_SCALES, key=lambda one: log_loss(found, cross_val_predict(model, one * design, found, **how)))
    model.fit(scale * design, found)
    return Selection(duration_years, flat.bounds, scale * model.coef_[0], float(model.intercept_[0]))
