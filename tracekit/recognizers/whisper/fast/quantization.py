"""Int8 matrix products with one scale for the whole input, which are over twice as fast as those with one per block.

One scale is too coarse if a few input channels are much larger than the rest, as they are in Whisper. After a layer
norm that can be mended for free: the norm shrinks those channels, and the matrix grows by as much (SmoothQuant).
The other products have outliers in single positions, so they keep a scale for each block.
"""

from typing import Any

import torch
from torch import Tensor, nn

from tracekit.recognizers.whisper.fast.calibration import calibration_passes
from tracekit.recognizers.whisper.fast.network import Projection

RESCORED = 8  # How many of the likeliest tokens get exact logits.
SMALLEST_PEAK = 0.1  # A channel that was quieter than this in calibration may not be so in other speech.


def measure_peaks(whisper: Any, tokens: Tensor) -> dict[nn.Module, Tensor]:
    """The largest magnitude in each output channel of each of Whisper's layer norms, on the calibration speech."""
    peaks: dict[nn.Module, Tensor] = {}

    def note(norm: nn.Module, _: object, output: Tensor) -> None:
        peak = output[0].abs().amax(dim=0).clamp(min=SMALLEST_PEAK)
        peaks[norm] = torch.maximum(peaks.get(norm, peak), peak)

    hooks = [module.register_forward_hook(note) for module in whisper.modules() if isinstance(module, nn.LayerNorm)]
    for _ in calibration_passes(whisper, tokens, every=5):
        pass
    for hook in hooks:
        hook.remove()
    return peaks


class Int8Linear(nn.Module):
    """A linear layer with a scale for each output. It runs only under ONNX Runtime, after export."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        # x86 processors without VNNI add the products of two neighbouring weights in 16 bits, which must not overflow.
        pairs = weight.unflatten(1, (-1, 2)).sum(dim=-1)
        scales = torch.cat([weight, pairs], dim=1).abs().amax(dim=1).clamp(min=1e-12) / 127
        self.weight = nn.Buffer((weight.T / scales).round().to(torch.int8).contiguous())
        self.scales, self.bias = nn.Buffer(scales), bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (x, self.weight, self.scales, None, self.bias),
            dtype=x.dtype,
            shape=(*x.shape[:-1], len(self.scales)),
            version=1,
        )


class RescoredLinear(Int8Linear):
    """For logits: the largest are computed again in float32, because rounding would tip every close call."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight, bias)
        self.exact = nn.Buffer(weight)

    def forward(self, x: Tensor) -> Tensor:
        logits = super().forward(x)
        best = logits.topk(RESCORED).indices
        exact = (nn.functional.embedding(best, self.exact) * x[..., None, :]).sum(dim=-1) + self.bias[best]
        return logits.scatter(-1, best, exact)


def quantize_projections(part: nn.Module, peaks: dict[nn.Module, Tensor], kind: type[Int8Linear]) -> None:
    """Make each of the part's projections an int8 one of that kind, given the peaks from `measure_peaks`."""
    for projection in [module for module in part.modules() if isinstance(module, Projection)]:
        norm, weight = projection.norm, projection.linear.weight
        shift = (peaks[norm] / weight.abs().amax(dim=0).clamp(min=1e-6)).sqrt()
        norm.weight.div_(shift)
        norm.bias.div_(shift)
        projection.linear = kind(weight * shift, projection.linear.bias)
