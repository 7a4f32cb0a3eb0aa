"""Linear layers that multiply in 8-bit integers: much faster on an x86 CPU, half the size, and not exact."""

import math
import mmap
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import chain

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from cotkit.models.embedded.kernels import fbgemm_kernel, onednn_kernel
from cotkit.models.threads import map_on_cores

_LARGEST = 127
_ROTATED_COLUMNS = 64
_MAPPED_BYTES = 2**28
_ROWS_AT_ONCE = 128
_ROWS_TO_WIDEN = 1024


def supported(device: torch.device) -> bool:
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

    A few activations are far larger than the rest, and would leave them no steps. The rotation spreads
    them over their neighbours. Weights and inputs are rotated alike, so their product stays the same.
    """
    columns = math.gcd(rows.shape[-1], _ROTATED_COLUMNS)
    return (rows.reshape(-1, columns) @ _hadamard(columns)).view(rows.shape)


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
