"""Linear layers whose weights are laid out once for the CPU's kernels, and not in every product.

`pack` keeps a model's type. `quantized` makes it 8 bits: much faster on x86, half the size, and not exact.

Every private operator of torch that cotkit calls is here. They are those that `torch.compile` and torch's
quantized modules use. The public `MkldnnLinear` only converts a weight, and does not lay it out, and the
public 8-bit layers give all rows of a batch one scale.
"""

import math
import mmap
import warnings
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import chain

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from cotkit.models.threads import map_on_cores

_BITS_THAT_FLOAT16_LACKS = 2**13 - 1
_UNSIGNED_ZERO = 128  # The CPU multiplies unsigned bytes by signed ones.
_LARGEST = 127
_ROTATED_COLUMNS = 64
_MAPPED_BYTES = 2**28
_ROWS_AT_ONCE = 128
_ROWS_TO_WIDEN = 1024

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


def supports_int8(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


def quantized(read: Callable[[], PreTrainedModel]) -> PreTrainedModel:
    """Return the model that `read` maps from its files, with 8-bit layers and float32 between them.

    What has been read from a map stays in memory until the whole map goes, so each part gets a fresh one.
    """
    model = read()
    for names in _parts(model):
        # Packing a layer keeps only one core busy, so the cores take a layer each.
        converted = map_on_cores(Int8Linear, list(map(read().get_submodule, names)))
        for name, linear in zip(names, converted, strict=True):
            model.set_submodule(name, linear)
    return _with_float32_between(model)


def float32_reference(model: PreTrainedModel) -> PreTrainedModel:
    """Return a mapped model that computes in float32, slowly, and takes no more memory than its files."""
    for name in chain.from_iterable(_parts(model)):
        model.set_submodule(name, _WidenedLinear(model.get_submodule(name)))
    return _with_float32_between(model)


def _with_float32_between(model: PreTrainedModel) -> PreTrainedModel:
    embedding = model.get_input_embeddings()
    embedding.register_forward_hook(lambda _module, _tokens, rows: rows.float())
    for parameter in model.parameters():
        kind = parameter.dtype if parameter is embedding.weight else torch.float32
        parameter.data = parameter.data.to(kind, copy=True)
    return model


def _parts(model: nn.Module) -> list[list[str]]:
    """Group the linear layers' names. The largest go first, while there is room to convert them."""
    sizes = {name: each.weight.nbytes for name, each in model.named_modules() if type(each) is nn.Linear}
    parts: list[list[str]] = []
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        if not parts or sum(map(sizes.__getitem__, [*parts[-1], name])) > _MAPPED_BYTES:
            parts.append([])
        parts[-1].append(name)
    return parts


class _WidenedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = linear.weight.detach()
        self._bias = 0 if linear.bias is None else linear.bias.detach().float()

    def forward(self, rows: Tensor) -> Tensor:
        products = [rows @ part.float().T for part in self._weight.split(_ROWS_TO_WIDEN)]
        return torch.cat(products, -1) + self._bias


class Int8Linear(nn.Module):
    """Stands in for `nn.Linear`. Each row has its own scale, so a large one does not drown its batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # Taken from the heap, this would leave a hole as large as the layer beside each packed one.
        weight = torch.frombuffer(mmap.mmap(-1, linear.weight.numel()), dtype=torch.int8).view_as(
            linear.weight
        )
        steps = torch.empty(linear.out_features)
        for first in range(0, linear.out_features, _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            weight[rows], steps[rows] = _rounded(linear.weight[rows])
        features = torch.cpu.get_capabilities()
        kernel = onednn_kernel if features.get("avx512_vnni") or features.get("avx_vnni") else fbgemm_kernel
        self._multiply = kernel(weight, steps)
        self._bias = None if linear.bias is None else linear.bias.to(torch.float32, copy=True)

    def forward(self, rows: Tensor) -> Tensor:
        scaled, steps = _in_steps(rows)
        product = self._multiply(scaled).mul_(steps)
        return product if self._bias is None else product.add_(self._bias)


# Queries, keys and values are made from one tensor, as are both halves of a gate. Two passes may run at once.
@lru_cache(maxsize=2)
def _in_steps(rows: Tensor) -> tuple[Tensor, Tensor]:
    rotated = _rotated(rows)
    steps = _step(rotated.abs())
    return rotated.div_(steps), steps


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights in whole steps, and the size of each row's step.

    AVX2 adds the products of two neighbours in 16 bits. Seven-bit weights would keep that from overflowing,
    but it is enough that the two together fit in eight, which leaves the steps a third finer.
    """
    rotated = _rotated(weight.float())
    paired = nn.functional.pad(rotated, (0, rotated.shape[1] % 2))
    steps = torch.maximum(_step(rotated.abs()), _step((paired[:, ::2] + paired[:, 1::2]).abs_()))
    return rotated.div_(steps).round_().to(torch.int8), steps.flatten()


def _step(sizes: Tensor) -> Tensor:
    return sizes.amax(-1, keepdim=True).clamp_(min=1e-30).div_(_LARGEST)


def _rotated(rows: Tensor) -> Tensor:
    """Rotate each run of columns.

    A few activations are far larger than the rest, and would drown them in 8 bits. The rotation spreads
    them over their neighbours. Weights and inputs are rotated alike, so their product stays the same.
    """
    columns = math.gcd(rows.shape[-1], _ROTATED_COLUMNS)
    return (rows.reshape(-1, columns) @ _hadamard(columns)).view(rows.shape)


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))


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
