"""Linear layers that multiply in 8-bit integers: much faster on a CPU, and not exact."""

import math
from functools import cache

import torch
from torch import Tensor, nn

_LARGEST = 127
_UNSIGNED_ZERO = 128  # VNNI multiplies unsigned bytes by signed ones.
_MIXED_COLUMNS = 64


def supported(device: torch.device) -> bool:
    """Return whether the device has VNNI. Without it oneDNN's sums saturate, and come out wrong."""
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_vnni") or features.get("avx_vnni"))


def quantize(model: nn.Module) -> None:
    """Replace the linear layers of a float32 model."""
    for name in [name for name, module in model.named_modules() if type(module) is nn.Linear]:
        model.set_submodule(name, Int8Linear(model.get_submodule(name)))


class Int8Linear(nn.Module):
    """Stands in for `nn.Linear`. Each row has its own scale, so a large one does not drown its batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scales = _rounded(linear.weight)
        self._weight = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), [64, linear.in_features])
        self._scales = scales.flatten()
        self._zeros = torch.zeros(linear.out_features, dtype=torch.int64)
        self._bias = linear.bias

    def forward(self, rows: Tensor) -> Tensor:
        integers, scales = _rounded(rows)
        product = torch.ops.onednn.qlinear_pointwise(
            qx=integers.add_(_UNSIGNED_ZERO).to(torch.uint8),
            x_scale=1.0,
            x_zero_point=_UNSIGNED_ZERO,
            qw=self._weight,
            w_scale=self._scales,
            w_zero_point=self._zeros,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        ).mul_(scales)
        return product if self._bias is None else product.add_(self._bias)


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows, rotated and rounded to whole steps, and the size of each row's step.

    A few activations are far larger than the rest, and would leave them no steps. The rotation spreads
    them over their neighbours. Weights and inputs are rotated alike, so their product stays the same.
    """
    columns = math.gcd(rows.shape[-1], _MIXED_COLUMNS)
    mixed = (rows.reshape(-1, columns) @ _hadamard(columns)).view(rows.shape)
    scales = mixed.abs().amax(-1, keepdim=True).clamp_(min=1e-30).div_(_LARGEST)
    return mixed.div_(scales).round_(), scales


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
