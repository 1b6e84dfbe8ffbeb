"""Faster linear layers for inference on a CPU, with their weights laid out once for oneDNN.

PyTorch's own product rearranges the weights at every call, which is about half the time of a live update.
The two operators that avoid this are private to PyTorch, so each layer is tried before it is used.
Where they are missing, fail or give another result, the ordinary layers stay and only speed is lost.
"""

import torch
from torch import Tensor, nn

from tracekit.errors import one_line
from tracekit.util.progress import log

USUAL_TOKENS = 4  # A hint for the layout. Any number of tokens works.
TOLERANCE = 1e-3  # Of the largest output. Another order of summation stays far below it.


class PrepackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), USUAL_TOKENS)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


@torch.no_grad()
def _checked_replacement(linear: nn.Linear) -> PrepackedLinear:
    """The layer in prepacked form. Raises unless both give the same output for a trial input."""
    packed = PrepackedLinear(linear)
    trial = torch.linspace(-1, 1, linear.in_features, dtype=linear.weight.dtype)[None, None]
    expected, found = linear(trial), packed(trial)
    if found.shape != expected.shape or not (found - expected).abs().max() <= TOLERANCE * expected.abs().max():
        raise ValueError("the prepacked layer gives another result")
    return packed


def prepack(body: nn.Module) -> None:
    """Replace a CPU model's linear layers in place. Afterwards the model can be neither trained nor exported."""
    if not torch.backends.mkldnn.is_available() or next(body.parameters()).device.type != "cpu":
        return
    try:
        for parent in list(body.modules()):
            for name, child in parent.named_children():
                if type(child) is nn.Linear:
                    setattr(parent, name, _checked_replacement(child))
    except Exception as error:
        log.debug("The model keeps PyTorch's ordinary linear layers (%s).", one_line(error))
