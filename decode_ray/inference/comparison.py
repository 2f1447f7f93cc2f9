"""An estimate beside the source that was injected."""

import contextlib
import math
from typing import Any

import numpy as np

from decode_ray.config.physics import Source
from decode_ray.errors import SourceError
from decode_ray.evaluation.recovery import COMPARED
from decode_ray.inference.inspiral import COMPACT_MASS, MASS, PLUNGE
from decode_ray.inference.likelihood import inner_product
from decode_ray.inference.parameters import NAMES, unwrapped, values_of
from decode_ray.inference.sources import Estimated
from decode_ray.physics.signal import Signal


def overlap(one: Estimated, signal: Signal) -> float:
    """That of its own signal with this one, as they are, in the record's fitted noise. It is 0 if it has no source."""
    observed = one.fit.observed
    if (source := one.source) is None:
        return 0.0
    ours, theirs = observed.whitened(observed.signal(source)), observed.whitened(signal.channels())
    return inner_product(ours, theirs) / math.sqrt(inner_product(ours, ours) * inner_product(theirs, theirs) + 1e-300)


def compared(one: Estimated, source: Source, signal: Signal) -> dict[str, Any]:
    """The columns that `evaluation.recovery` reads."""
    fit, masses = one.fit, np.log([source.mass_msun, source.compact_mass_msun])
    low, _, high = fit.ranges[:, [MASS, COMPACT_MASS]]
    row: dict[str, Any] = {
        "converged": fit.converged,
        "overlap": overlap(one, signal),
        "rivals": len(fit.solutions[1:]),
    }
    row |= {"ranges_hold": bool(((low <= masses) & (masses <= high)).all()), "fit_statistic": fit.statistic}
    if not fit.solutions:
        return row
    with contextlib.suppress(SourceError):  # it has no plunge to compare
        truth = unwrapped(values_of(source, fit.reference_s, fit.observed.tables), best := fit.solutions[0].values)
        truth[PLUNGE] = signal.plunge_s if signal.plunge_s < math.inf else truth[PLUNGE]
        for name, place in ((name, NAMES.index(name)) for name in COMPARED):
            row[f"error_{name}"] = float(best[place] - truth[place])
            if fit.posterior is not None:
                row[f"rank_{name}"] = float(np.mean(fit.posterior.samples[:, place] < truth[place]))
    return row
