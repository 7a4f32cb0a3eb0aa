"""Holding weights in 16 bits must lose nothing."""

import pytest
import torch

from cotkit.models.embedded.kernels import NarrowLinear

pytestmark = pytest.mark.skipif(not NarrowLinear.fits(torch.zeros(1)), reason="this CPU has no FBGEMM")


def layer(size, saved_as):
    torch.manual_seed(0)
    linear = torch.nn.Linear(64, 48).requires_grad_(False)
    linear.weight.copy_((torch.randn(48, 64) ** 3 * size).to(saved_as))
    return linear


@pytest.mark.parametrize(
    ("size", "saved_as"),
    [
        (0, torch.bfloat16),
        (1e-7, torch.bfloat16),
        (1, torch.bfloat16),
        (1e6, torch.bfloat16),
        (1, torch.half),
    ],
)
def test_weights_of_any_size_come_back(size, saved_as):
    linear = layer(size, saved_as)
    assert NarrowLinear.fits(linear.weight)
    rows = torch.eye(64)
    torch.testing.assert_close(NarrowLinear(linear)(rows), linear(rows), rtol=1e-7, atol=size * 1e-9)


def test_weights_that_were_saved_in_32_bits_stay_so():
    assert not NarrowLinear.fits(layer(1, torch.float32).weight)
