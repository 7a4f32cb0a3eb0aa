"""Linear layers whose weights are laid out once for oneDNN, which otherwise does so in every product."""

import torch
from torch import Tensor, nn


class PackedLinear(nn.Module):
    """Stands in for `nn.Linear` on the CPU, through the operators that `torch.compile` uses for this."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight, 64)
        self._bias = None if linear.bias is None else linear.bias.clone()

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, "none", [], "")


def pack(model: nn.Module) -> None:
    """Replace the model's linear layers, if oneDNN runs its dtype on its device."""
    if model.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return
    has_bfloat16 = model.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if not (has_bfloat16 or model.dtype == torch.float32):
        return
    for name in [name for name, module in model.named_modules() if type(module) is nn.Linear]:
        model.set_submodule(name, PackedLinear(model.get_submodule(name)))
    # Any weight left in the checkpoint's memory map would keep the whole file resident.
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
