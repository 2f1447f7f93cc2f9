import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from decode_ray.config.settings import Network, receptive_field
from decode_ray.detection.network import TCN, Block
from decode_ray.detection.step import remixed, working_precision


def assert_forms_agree(network, features):
    results = []
    for dense in (False, True):
        network.zero_grad()
        logits = network(features, dense)
        logits.square().sum().backward()
        results.append([logits, *(parameter.grad.clone() for parameter in network.parameters())])
    torch.testing.assert_close(*results, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("length", [1024, 2048, 4096])
def test_the_papers_network_strided_is_the_dense_one(length):
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum"), (2, length)).double().eval()
    assert sum(parameter.numel() for parameter in network.parameters()) == 940_418
    assert_forms_agree(network, torch.randn(1, 2, length, dtype=torch.float64))


@given(st.integers(1, 7), st.integers(2, 7), st.integers(1, 200), st.sampled_from(["spectrum", "tracks"]))
def test_any_shape_strided_is_the_dense_one(blocks, kernel_size, length, kind):
    torch.manual_seed(0)
    network = TCN(Network(input=kind, blocks=blocks, kernel_size=kernel_size, hidden_size=5), (3, length))
    assert_forms_agree(network.double().eval(), torch.randn(2, 3, length, dtype=torch.float64))


@pytest.mark.parametrize("kernel_size", [2, 3, 7])
def test_bf16_gradients_are_right_down_to_one_position(kernel_size):
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum", blocks=7, kernel_size=kernel_size, hidden_size=32), (2, 16)).eval()
    features, gradients = torch.randn(64, 2, 16), []
    for reduced in (True, False):
        network.zero_grad()
        with torch.autocast("cpu", enabled=reduced):
            network.score(features).sum().backward()
        gradients.append(torch.cat([parameter.grad.ravel() for parameter in network.parameters()]))
    assert (gradients[0] - gradients[1]).norm() < 0.1 * gradients[1].norm()


def test_the_receptive_field_is_what_the_last_column_sees():
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum", blocks=3, hidden_size=32), (2, 64)).eval()
    features = torch.randn(16, 2, 64, requires_grad=True)
    network.score(features).sum().backward()
    assert (features.grad.abs().sum(dim=(0, 1)) > 0).sum() == receptive_field(3, 3)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    values = Block(2, Network(dropout=0.3))._activate(torch.ones(7, 301, 129))
    assert (values == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert values.mean() == pytest.approx(1, abs=0.01)


def test_remixed_noise_is_noise_and_holds_no_signal():
    torch.manual_seed(0)
    labels = torch.arange(2000) % 2
    mixed = remixed(1 + torch.randn(2000, 2, 16) + 50 * labels[:, None, None], labels, torch.ones(2, 16), 0.9)
    assert mixed[labels == 0].mean() == pytest.approx(1, abs=0.03)
    assert mixed[labels == 0].std() == pytest.approx(1, abs=0.03)
    assert mixed[labels == 1].mean(dim=(1, 2)).min() > 14


@pytest.mark.parametrize(("capability", "dtype"), [((7, 0), torch.float16), ((9, 0), torch.bfloat16)])
def test_precision_suits_the_card(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert working_precision("auto", torch.device("cuda")) == dtype
