"""Detection rates, with 95 % intervals, from the scores of signals and of noise."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.metrics import roc_curve

FPRS = (0.1, 0.01, 0.001)
_DRAWS = 4000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def percent(self) -> str:
        return f"{100 * self.value:.1f} % ({100 * self.low:.1f}–{100 * self.high:.1f})"


def proportion(found: int, tried: int) -> Estimate:
    """With Wilson's interval."""
    interval = stats.binomtest(found, tried).proportion_ci(method="wilson")
    return Estimate(found / tried, float(interval.low), float(interval.high))


def _rank(noise_count: int, fpr: float) -> int:
    """Fresh noise beats the k-th loudest of n records with probability k / (n + 1). 0 means too few records."""
    return math.floor(fpr * (noise_count + 1) + 1e-9)


def threshold(noise: np.ndarray, fpr: float) -> float | None:
    """The score to exceed, from noise alone; None if the noise cannot resolve `fpr`."""
    rank = _rank(len(noise), fpr)
    return float(np.sort(noise)[-rank]) if rank and len(noise) * fpr >= 1 else None


def tpr_at(signals: np.ndarray, noise: np.ndarray, fpr: float) -> Estimate | None:
    """The interval holds the uncertainty of the threshold as well as that of the count of signals."""
    level = threshold(noise, fpr)
    if level is None:
        return None
    rng = np.random.default_rng(0)
    loudest = np.concatenate([[np.inf], np.sort(noise)[::-1], [-np.inf]])
    # The true threshold lies below a binomial number of the records, and above the rest.
    levels = loudest[rng.binomial(len(noise), fpr, _DRAWS) + rng.integers(2, size=_DRAWS)]
    missed = np.searchsorted(np.sort(signals), levels, side="right")
    low, high = np.quantile(rng.beta(len(signals) - missed + 0.5, missed + 0.5), [0.025, 0.975])
    value = float(np.mean(signals > level))
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def auc(signals: np.ndarray, noise: np.ndarray) -> Estimate:
    """With DeLong's interval, taken on the logit scale."""
    ranks = stats.rankdata(np.concatenate([signals, noise]))
    beaten = (ranks[: len(signals)] - stats.rankdata(signals)) / len(noise)
    beating = (ranks[len(signals) :] - stats.rankdata(noise)) / len(signals)
    value, error = float(beaten.mean()), math.sqrt(beaten.var() / len(signals) + beating.var() / len(noise))
    if error < 1e-12:  # nothing varies, and only the sample's size bounds the answer
        slack = 1 - 0.025 ** (1 / min(len(signals), len(noise)))
        return Estimate(value, max(0.0, value - slack), min(1.0, value + slack))
    spread = math.exp(min(1.96 * error / (value * (1 - value)), 50))
    return Estimate(value, *(1 / (1 + (1 / value - 1) * factor) for factor in (spread, 1 / spread)))


def roc(signals: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """FPR and TPR, from the lowest FPR that the noise resolves."""
    labels = np.repeat([1, 0], [len(signals), len(noise)])
    fpr, tpr, _ = roc_curve(labels, np.concatenate([signals, noise]), drop_intermediate=False)
    return fpr[fpr > 0], tpr[fpr > 0]


def summarise(signals: np.ndarray, noise: np.ndarray) -> dict[str, Any]:
    area, rates = auc(signals, noise), {str(fpr): tpr_at(signals, noise, fpr) for fpr in FPRS}
    return {
        "signals": len(signals),
        "noise": len(noise),
        "auc": area.value,
        "auc_interval": [area.low, area.high],
        "tpr_at_fpr": {fpr: rate and rate.value for fpr, rate in rates.items()},
        "tpr_intervals": {fpr: rate and [rate.low, rate.high] for fpr, rate in rates.items()},
    }
