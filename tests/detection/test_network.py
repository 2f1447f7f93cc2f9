import copy
from collections import defaultdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from decode_ray.config.settings import Network, Training, receptive_field
from decode_ray.detection.networks.tcn import TCN
from decode_ray.detection.step import Step, autocast, remixed, working_precision


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


def assert_forms_agree(network, features):
    """The dense form runs on the CPU. On a GPU the two forms' logits differed by 3e-8, in double precision."""
    results = []
    for dense, one in ((False, network), (True, copy.deepcopy(network).cpu())):
        logits = one(features.to(one.mean.device), dense)
        logits.square().sum().backward()
        results.append([logits.cpu(), *(parameter.grad.cpu() for parameter in one.parameters())])
    torch.testing.assert_close(*results, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("length", [1024, 2048, 4096])
def test_the_papers_network_strided_is_the_dense_one(device, length):
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum"), (2, length)).to(device, torch.float64).eval()
    assert sum(parameter.numel() for parameter in network.parameters()) == 940_418
    assert_forms_agree(network, torch.randn(1, 2, length, dtype=torch.float64, device=device))


@given(st.integers(1, 7), st.integers(2, 7), st.integers(1, 200), st.sampled_from(["spectrum", "tracks"]))
def test_any_shape_strided_is_the_dense_one(blocks, kernel_size, length, kind):
    torch.manual_seed(0)
    network = TCN(Network(input=kind, blocks=blocks, kernel_size=kernel_size, hidden_size=5), (3, length))
    assert_forms_agree(network.double().eval(), torch.randn(2, 3, length, dtype=torch.float64))


@given(st.integers(1, 7), st.integers(2, 7), st.integers(1, 200))
def test_gradients_by_matrix_products_are_those_of_the_dense_form(blocks, kernel_size, length):
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum", blocks=blocks, kernel_size=kernel_size, hidden_size=5), (3, length))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("decode_ray.detection.filters._has_slow_gradient", lambda *_: True)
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


@pytest.mark.parametrize("length", [1, 301])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_drops_its_share_and_keeps_the_mean(device, length, dtype):
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum", blocks=1, hidden_size=129, dropout=0.3), (2, length)).to(device)
    x = torch.randn(3001 // length, length, 2, device=device)
    with autocast(device, dtype):
        dropped, whole = (network.train(mode).filters()[0](x, length).float() for mode in (True, False))
    assert (dropped[whole > 0] == 0).float().mean().item() == pytest.approx(0.3, abs=0.005)
    assert (dropped.sum() / whole.sum()).item() == pytest.approx(1, abs=0.01)


def test_gradients_through_dropout_are_those_of_finite_differences(device):
    torch.manual_seed(0)
    network = TCN(Network(input="spectrum", blocks=5, hidden_size=6, dropout=0.3), (2, 13)).to(device, torch.float64)
    features, parameters = torch.randn(8, 2, 13).to(device, torch.float64), dict(network.named_parameters())

    def logits(features, *values):
        torch.manual_seed(1)
        return torch.func.functional_call(network, dict(zip(parameters, values, strict=True)), features)

    inputs = features.requires_grad_(), *parameters.values()
    assert torch.autograd.gradcheck(logits, inputs, fast_mode=True, nondet_tol=1e-12)


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.arguments = defaultdict(list)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.arguments[function.overloadpacket.__name__].append(args)
        return function(*args, **kwargs or {})


def test_a_step_transposes_no_activation_and_prepares_its_weights_together():
    calls = {blocks: Calls() for blocks in (2, 6)}
    for blocks, recorder in calls.items():
        network = TCN(Network(input="spectrum", blocks=blocks, hidden_size=8), (2, 128))
        with recorder:
            Step(network, Training(precision="bf16"))(torch.randn(4, 2, 128), torch.arange(4) % 2)
    backward = calls[6].arguments["convolution_backward"]
    assert len(backward) == 12
    assert all(tensor.is_contiguous(memory_format=torch.channels_last) for each in backward for tensor in each[:3])
    for name in ("_to_copy", "clone", "linalg_vector_norm"):
        assert len(calls[6].arguments[name]) == len(calls[2].arguments[name]) > 0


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
