"""Linear layers whose weights are laid out once for the CPU's kernels, and not in every product.

Every private operator of torch that cotkit calls is here. They are those that `torch.compile` and torch's
quantized modules use. The public `MkldnnLinear` only converts a weight, and does not lay it out, and the
public 8-bit layers give all rows of a batch one scale.
"""

import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

_BITS_THAT_FLOAT16_LACKS = 2**13 - 1
_UNSIGNED_ZERO = 128  # The CPU multiplies unsigned bytes by signed ones.

Kernel = Callable[[Tensor], Tensor]


def product_type(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """Return the type to multiply in. Emulating 16 bits is many times slower than float32."""
    if device.type != "cpu":
        return dtype
    features = torch.cpu.get_capabilities()
    native = dtype == torch.bfloat16 and (features.get("avx512_bf16") or features.get("amx_bf16"))
    return dtype if native else torch.float32


def pack(model: nn.Module) -> None:
    """Replace the model's linear layers, if it is on a CPU that has a faster kernel for them."""
    if model.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return
    # The checkpoint's memory map is freed only as a whole, so leave it before packing needs room.
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
    product = product_type(model.dtype, model.device)
    for name in [name for name, module in model.named_modules() if type(module) is nn.Linear]:
        linear = model.get_submodule(name)
        if product == torch.float32 and NarrowLinear.fits(linear.weight):
            model.set_submodule(name, NarrowLinear(linear))
        elif product == linear.weight.dtype:
            model.set_submodule(name, PackedLinear(linear))


class PackedLinear(nn.Module):
    """Stands in for `nn.Linear`, through oneDNN."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight, 64)
        self._bias = linear.bias

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, "none", [], "")


class NarrowLinear(nn.Module):
    """Computes in float32 from weights that are held in the 16 bits they were saved in, through FBGEMM.

    A small batch waits on memory, so half the bytes take about half the time.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # A power of two moves the weights to the top of float16's narrow range, and rounds none.
        low, high = linear.weight.aminmax()
        self._scale = 2.0 ** (15 - math.frexp(max(-low.item(), high.item(), 2.0**-30))[1])
        bias = None if linear.bias is None else linear.bias.float() * self._scale
        scaled = linear.weight.to(torch.float32, copy=True).mul_(self._scale)
        self._packed = torch.ops.quantized.linear_prepack_fp16(scaled, bias)

    def forward(self, rows: Tensor) -> Tensor:
        scaled = torch.ops.quantized.linear_dynamic_fp16(rows.float(), self._packed)
        return scaled.div_(self._scale).to(rows.dtype)

    @staticmethod
    def fits(weight: Tensor) -> bool:
        if torch.backends.quantized.engine not in ("x86", "fbgemm"):
            return False
        return (
            weight.itemsize == 2 or not (weight.view(torch.int32) & _BITS_THAT_FLOAT16_LACKS).count_nonzero()
        )


def onednn_kernel(weight: Tensor, steps: Tensor) -> Kernel:
    """Multiply in 8 bits with VNNI or AMX. Without, it is several times slower than FBGEMM on a few rows."""
    packed = torch.ops.onednn.qlinear_prepack(weight, [64, weight.shape[1]])
    zeros = torch.zeros(len(weight), dtype=torch.int64)
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        qx=rows.round().add_(_UNSIGNED_ZERO).to(torch.uint8),
        x_scale=1.0,
        x_zero_point=_UNSIGNED_ZERO,
        qw=packed,
        w_scale=steps,
        w_zero_point=zeros,
        bias=None,
        output_scale=1.0,
        output_zero_point=0,
        output_dtype=torch.float32,
        post_op_name="none",
        post_op_args=[],
        post_op_algorithm="",
    )


def fbgemm_kernel(weight: Tensor, steps: Tensor) -> Kernel:
    """Multiply in 8 bits with AVX2. It needs the quantized tensors that torch means to drop: see our pin."""
    warnings.filterwarnings(
        "ignore", "torch.quantize_per_tensor, torch.quantize_per_channel", module=__name__
    )
    zeros = torch.zeros(len(weight), dtype=torch.int64)
    scaled = torch.quantize_per_channel(steps[:, None], steps, zeros, 0, torch.qint8)
    scaled.set_(weight.untyped_storage(), 0, weight.shape, weight.stride())
    packed = torch.ops.quantized.linear_prepack(scaled)
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
    return lambda rows: multiply(rows, 1.0, _UNSIGNED_ZERO, packed)
