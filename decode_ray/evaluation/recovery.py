"""How often a campaign's sources are recovered, how well, and whether their posteriors are as wide as their errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from decode_ray.evaluation.rates import proportion

RECOVERED, WRONG = 0.97, 0.9  # overlaps of the estimate's signal with the injected one
COMPARED = (
    "log_mass",
    "log_compact_mass",
    "spin",
    "e_plunge",
    "x_plunge",
    "plunge_s",
    "theta_s",
    "phi_s",
    "view",
    "log_distance",
)
FLAGS = ("converged", "ranges_hold")
NUMBERS = (
    "overlap",
    "rivals",
    "fit_statistic",
    "estimate_seconds",
    *(f"{kind}_{name}" for kind in ("error", "rank") for name in COMPARED),
)

type Rows = Sequence[Mapping[str, Any]]


def is_recovered(row: Mapping[str, Any]) -> bool:
    return bool(row.get("overlap", 0) >= RECOVERED)


def ranks(rows: Rows, name: str) -> np.ndarray:
    """The share of each recovered source's posterior that lies below the truth."""
    return np.array([row[f"rank_{name}"] for row in rows if is_recovered(row) and f"rank_{name}" in row])


def _share(flags: Sequence[bool]) -> dict[str, float] | None:
    return proportion(sum(flags), len(flags))._asdict() if flags else None


def _parameter(rows: Rows, name: str) -> dict[str, Any]:
    errors, own = np.array([row[f"error_{name}"] for row in rows if f"error_{name}" in row]), ranks(rows, name)
    middle, wide = np.quantile(abs(errors), [0.5, 0.9]).tolist()
    return {"parameter": name, "median_error": middle, "error_90": wide, "median_bias": float(np.median(errors))} | {
        "within_90": float(np.mean(abs(own - 0.5) <= 0.45)) if len(own) else None,
        "uniform_p": float(stats.kstest(own, "uniform").pvalue) if len(own) else None,
    }


def recovery(rows: Rows) -> dict[str, Any]:
    """Of the injected sources' rows. One that gave no candidate has no `overlap`, and is not recovered."""
    fitted = [row for row in rows if "overlap" in row]
    converged, recovered = [row for row in fitted if row["converged"]], [row for row in fitted if is_recovered(row)]
    seconds = [row["estimate_seconds"] for row in fitted if "estimate_seconds" in row]
    return {
        "recovered": len(recovered),
        "recovered_fraction": _share([is_recovered(row) for row in rows]),
        "converged": len(converged),
        "converged_wrongly": sum(row["overlap"] < WRONG for row in converged),
        "ranges_hold": _share([row["ranges_hold"] for row in fitted]),
        "ranges_hold_unconverged": _share([row["ranges_hold"] for row in fitted if not row["converged"]]),
        "median_estimate_seconds": float(np.median(seconds)) if seconds else None,
        "parameters": [
            _parameter(recovered, name) for name in COMPARED if any(f"error_{name}" in row for row in recovered)
        ],
    }
