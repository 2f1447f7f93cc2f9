import numpy as np
import pytest
from scipy import stats

from decode_ray.evaluation.recovery import recovery
from decode_ray.reporting.estimates import recovery_sections
from decode_ray.reporting.page import render


def rows(width):
    """Posteriors of this width, about estimates whose errors are standard normal."""
    fitted = {"snr": 60, "found": True, "converged": True, "overlap": 0.99, "ranges_hold": True}
    errors = np.random.default_rng(0).standard_normal(400)
    return [fitted | {"error_spin": error, "rank_spin": stats.norm.cdf(-error / width)} for error in errors]


def test_honest_posteriors_pass_and_narrow_ones_do_not():
    (honest,), (narrow,) = (recovery(rows(width))["parameters"] for width in (1, 0.5))
    assert (honest["within_90"], honest["median_error"]) == pytest.approx((0.9, 0.674), abs=0.04)
    assert narrow["within_90"] == pytest.approx(0.59, abs=0.05)
    assert narrow["uniform_p"] < 1e-6 < 0.01 < honest["uniform_p"]


def test_a_missed_source_and_a_wrong_fit_both_count_against_it():
    wrong = {"snr": 30, "found": True, "converged": True, "overlap": 0.5, "ranges_hold": False}
    result = recovery(some := [*rows(1)[:2], wrong, {"snr": 20, "found": False}])
    assert (result["recovered_fraction"]["value"], result["converged"], result["converged_wrongly"]) == (0.5, 3, 1)
    assert "50.0 %" in render("", recovery_sections(result, some))
