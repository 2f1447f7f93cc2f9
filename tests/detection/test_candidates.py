from dataclasses import replace

import numpy as np
import pytest
import torch

import decode_ray
from decode_ray.config.physics import YEAR_S
from decode_ray.detection.candidates import covering
from decode_ray.errors import UserError
from decode_ray.features.inspirals.candidates import empty_features


@pytest.fixture(scope="module")
def model():
    return decode_ray.load_model()


@pytest.mark.parametrize("scale", [0.7, 1.0, 1.5])
def test_the_limit_on_the_tail_is_above_the_truth_nine_times_in_ten(model, scale):
    levels = scale * np.log([1e2, 1e4, 1e6])
    limits = np.array(
        [
            [replace(model, background=background).false_alarm_probability(level) for level in levels]
            for background in np.random.default_rng(0).exponential(scale, (200, 700))
        ]
    )
    assert ((limits > np.exp(-levels / scale)).mean(axis=0) > 0.88).all()
    assert np.median(limits[:, 0]) < 0.03


def test_the_ranking_does_not_saturate(model):
    scores = model.score(np.array([empty_features(statistic) for statistic in (5, 20, 100, 400, 1e5)]))
    probabilities = [model.false_alarm_probability(score, 4) for score in scores]
    assert (np.diff(scores) > 10).all()
    assert (np.diff(probabilities) < 0).all()
    assert probabilities[-1] > 0


def test_no_weights_move_a_score_far_from_the_searchs_statistic():
    model, rng = decode_ray.load_model(), np.random.default_rng(0)
    with torch.no_grad():
        model.network.head.weight.copy_(torch.tensor(100 * rng.standard_normal(model.network.head.weight.shape)))
    features = 5 * rng.standard_normal((50, *model.network.shape), np.float32)
    assert 1 < abs(model.score(features) - features[:, 0, 0]).max() < 2.001


@pytest.mark.parametrize(("years", "starts", "windows"), [(0.3, 1, 1), (1, 1, 1), (1.37, 1, 2), (4, 1, 4), (11, 2, 11)])
def test_a_record_of_up_to_eight_years_is_searched_whole(model, years, starts, windows):
    record = decode_ray.Record(np.broadcast_to(0.0, (2, samples := int(years * YEAR_S / 15))), 15)
    cover = covering(model, record)
    assert (len(cover.starts), cover.windows) == (starts, windows)
    assert cover.starts[-1] + cover.preprocessing.sampling.samples > 0.995 * samples


def test_a_deeper_search_is_given_more_room_for_false_alarms(model):
    shallow, deep = (model.at_depth(depth).false_alarm_probability(5) for depth in (0.1, 10))
    assert shallow == model.false_alarm_probability(5) < deep
    with pytest.raises(UserError, match="--depth must be"):
        model.at_depth(0)
    with pytest.raises(UserError, match="this model reads tracks"):
        decode_ray.load_model("pretrained:tracks").at_depth(2)
