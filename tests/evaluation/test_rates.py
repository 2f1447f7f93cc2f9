import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from decode_ray.evaluation.efficiency import efficiency
from decode_ray.evaluation.objective import low_fpr_tpr
from decode_ray.evaluation.rates import auc, summarise, threshold, tpr_at

SCORES = st.lists(st.integers(-5, 5), min_size=1, max_size=40).map(lambda values: np.array(values, float))


@given(SCORES, SCORES)
def test_auc_is_scikit_learns_with_ties(signals, noise):
    area = auc(signals, noise)
    assert area.value == pytest.approx(roc_auc_score([1] * len(signals) + [0] * len(noise), [*signals, *noise]))
    assert 0 <= area.low <= area.value <= area.high <= 1
    assert area.low < area.high


def test_intervals_cover_the_closed_form_and_the_threshold_keeps_its_rate():
    rng, shift = np.random.default_rng(0), 2.5
    true_tpr, true_auc = stats.norm.sf(stats.norm.isf(0.01) - shift), stats.norm.cdf(shift / np.sqrt(2))
    draws = [(rng.normal(shift, 1, 300), rng.normal(0, 1, 500)) for _ in range(300)]
    rates, areas = [tpr_at(*draw, 0.01) for draw in draws], [auc(*draw) for draw in draws]
    assert 0.92 < np.mean([rate.low <= true_tpr <= rate.high for rate in rates]) < 0.995
    assert 0.92 < np.mean([area.low <= true_auc <= area.high for area in areas]) < 0.99
    assert np.mean([stats.norm.sf(threshold(noise, 0.01)) for _, noise in draws]) == pytest.approx(0.01, abs=7e-4)
    assert np.std([low_fpr_tpr(*draw) for draw in draws]) < 0.7 * np.std([rate.value for rate in rates])


def test_no_rate_is_given_that_the_noise_cannot_resolve():
    rates = summarise(np.full(10, 200.0), np.arange(99.0))["tpr_at_fpr"]
    assert rates == {"0.1": 1.0, "0.01": None, "0.001": None}


def test_a_constant_score_detects_nothing():
    assert tpr_at(np.zeros(50), np.zeros(500), 0.01).value == low_fpr_tpr(np.zeros(50), np.zeros(500)) == 0


def test_efficiency_follows_a_step():
    snr = np.linspace(0, 100, 1000)
    assert [rate.value for _, rate in efficiency(snr, snr > 50)] == [0] * 5 + [1] * 5
    assert [rate.value for _, rate in efficiency(np.full(9, 70.0), np.ones(9, bool))] == [1]
