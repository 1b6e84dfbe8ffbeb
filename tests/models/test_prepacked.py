import pytest
import torch
from torch import nn

from tracekit.models.prepacked import PrepackedLinear, prepack

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs PyTorch with oneDNN")


def count_prepacked_layers():
    """Prepack a small network, check that its output is unchanged, and count the layers that were replaced."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(48, 96), nn.GELU(), nn.Linear(96, 48, bias=False)).requires_grad_(False)
    states = torch.randn(2, 7, 48)
    expected = network(states)
    prepack(network)
    torch.testing.assert_close(network(states), expected)
    return sum(isinstance(layer, PrepackedLinear) for layer in network)


def test_the_installed_torch_has_working_operators():
    assert count_prepacked_layers() == 2


def test_missing_operators_cost_only_speed(monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", torch.ops.no_such_namespace)
    assert count_prepacked_layers() == 0


def unsupported(*_):
    raise RuntimeError("could not create a primitive descriptor")


@pytest.mark.parametrize(
    ("operator", "replacement"),
    [
        ("_reorder_linear_weight", unsupported),
        ("_linear_pointwise", unsupported),
        ("_linear_pointwise", lambda x, weight: x),
        ("_linear_pointwise", lambda x, weight, *_: x.new_zeros(*x.shape[:-1], 96)),
    ],
    ids=["packing fails", "the product fails", "other arguments", "a wrong result"],
)
def test_broken_operators_cost_only_speed(monkeypatch, operator, replacement):
    monkeypatch.setattr(torch.ops.mkldnn, operator, replacement)
    assert count_prepacked_layers() == 0
