"""Multiplying in 8 bits must stay close to float32, or be refused."""

import pytest
import torch

import cotkit
from cotkit.models.embedded import int8
from tests.models.embedded.helpers import DEMOS, QUESTIONS, SMALL, ask, together

needs_vnni = pytest.mark.skipif(not int8.supported(torch.device("cpu")), reason="this CPU has no VNNI")


def layer(width):
    torch.manual_seed(0)
    return torch.nn.Linear(width, 48).requires_grad_(False)


def errors(linear, rows):
    exact = linear(rows)
    return (int8.Int8Linear(linear)(rows) - exact).norm(dim=-1) / exact.norm(dim=-1)


@needs_vnni
@pytest.mark.parametrize("width", [256, 96, 33])
def test_rows_of_any_size_in_one_batch_are_close(width):
    linear = layer(width)
    rows = torch.randn(1, 4, width) * torch.tensor([0, 1e-3, 1, 1e6])[:, None]
    assert errors(linear, rows).max() < 0.02


@needs_vnni
def test_one_huge_activation_does_not_drown_the_rest():
    linear = layer(256)
    linear.weight[:, 7] = 0
    rows = torch.randn(8, 256)
    rows[:, 7] = 60
    # With no rotation, a step of 60 / 127 would give an error of 0.13.
    assert errors(linear, rows).mean() < 0.04


@needs_vnni
def test_a_trained_model_gives_nearly_the_chances_of_float32(small, start):
    requests = [ask(*DEMOS, question, max_tokens=1, logprobs=0) for question in QUESTIONS]
    rounded, exact = (
        [response.logprobs[0].logprob for response in together(engine, requests)]
        for engine in (start(SMALL, dtype="int8"), small)
    )
    assert rounded == pytest.approx(exact, abs=0.25)
    assert rounded != pytest.approx(exact, abs=1e-3)


@needs_vnni
def test_a_model_off_the_fast_path_is_refused(tiny):
    with pytest.raises(cotkit.InputError, match="int8 is for Llama"):
        cotkit.connect(tiny("gpt2"), dtype="int8")


def test_a_cpu_that_would_give_wrong_sums_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with pytest.raises(cotkit.InputError, match="needs an x86 CPU with VNNI"):
        cotkit.connect(tiny(), dtype="int8")
