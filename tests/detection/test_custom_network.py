import pytest
import torch

from decode_ray.config.settings import Network
from decode_ray.detection.networks import family_of
from decode_ray.errors import UserError


def build(tmp_path, signature, body, **options):
    (tmp_path / "net.py").write_text(f"from torch import nn\ndef make({signature}):\n    return {body}\n")
    settings = Network(custom=f"{tmp_path}/net.py:make", options=options, input="spectrum")
    return family_of(settings).build(settings, (2, 8), family_of(settings).current_files(settings))


@pytest.mark.parametrize(
    ("signature", "inputs"),
    [("channels, length, width", "channels * length"), ("shape, width=1", "shape[0] * shape[1]")],
)
def test_a_function_gets_the_inputs_shape_and_its_options(tmp_path, signature, inputs):
    body = f"nn.Sequential(nn.Flatten(), nn.Linear({inputs}, width), nn.LazyLinear(1))"
    network, features = build(tmp_path, signature, body, width=3), torch.randn(5, 2, 8)
    torch.testing.assert_close(network.score(features), network.module(network.standardised(features))[:, 0])
    assert network.multiplications() == 16 * 3 + 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("3", "must return a torch module"),
        ("nn.Linear(8, 1)", r"one logit a row.*\(3, 2, 1\)"),
        ("nn.Linear(5, 1)", "raised RuntimeError"),
        ("1 / 0", "raised ZeroDivisionError"),
        ("nn.Sequential(nn.Flatten(), nn.AdaptiveAvgPool1d(1))", "no parameters"),
    ],
)
def test_a_bad_network_is_refused_with_its_cause(tmp_path, body, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, "channels, length", body)
