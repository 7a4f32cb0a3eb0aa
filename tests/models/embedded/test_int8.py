"""Multiplying in 8 bits must stay close to float32, or be refused."""

import math

import pytest
import torch
from transformers import AutoConfig

import cotkit
from cotkit.models.embedded import batching, int8
from cotkit.models.embedded.precision import choose_dtype
from tests.models.embedded.helpers import DEMOS, QUESTIONS, SMALL, ask

needs_avx2 = pytest.mark.skipif(not int8.supported(torch.device("cpu")), reason="this CPU has no AVX2")


def layer(width):
    torch.manual_seed(0)
    return torch.nn.Linear(width, 48).requires_grad_(False)


def errors(linear, rows):
    exact = linear(rows)
    return (int8.Int8Linear(linear)(rows) - exact).norm(dim=-1) / exact.norm(dim=-1)


@needs_avx2
@pytest.mark.parametrize("width", [256, 96, 33])
def test_rows_of_any_size_in_one_batch_are_close(width):
    linear = layer(width)
    rows = torch.randn(1, 4, width) * torch.tensor([0, 1e-3, 1, 1e6])[:, None]
    assert errors(linear, rows).max() < 0.02


@needs_avx2
@pytest.mark.parametrize("kernel", [int8.fbgemm_kernel, int8.onednn_kernel])
@pytest.mark.parametrize("count", [1, 40])
def test_the_largest_sums_do_not_overflow_in_either_kernel(kernel, count):
    torch.manual_seed(0)
    # The rotation is its own inverse, so these come out as equal neighbours and as opposite ones.
    signs = torch.cat([torch.ones(8, 256), -torch.ones(8, 256), torch.randn(32, 256).sign()])
    weight, steps = int8._rounded(int8._mixed(signs))
    rows = torch.full((count, 256), 127.0)
    exact = rows @ weight.float().T * steps
    assert kernel(weight, steps)(rows).flatten().tolist() == pytest.approx(exact.flatten().tolist(), rel=1e-6)


@needs_avx2
def test_one_huge_activation_does_not_drown_the_rest():
    linear = layer(256)
    linear.weight[:, 7] = 0
    rows = torch.randn(8, 256)
    rows[:, 7] = 60
    # With no rotation, a step of 60 / 127 would give an error of 0.13.
    assert errors(linear, rows).mean() < 0.05


@needs_avx2
def test_a_trained_model_gives_nearly_the_chances_of_float32(small, start):
    requests = [ask(*DEMOS, question, max_tokens=1, logprobs=0) for question in QUESTIONS]
    rounded, exact = (
        # One at a time, as rounding differs with the batch that the threads happen to form.
        [math.exp(engine.complete(request).logprobs[0].logprob) for request in requests]
        for engine in (start(SMALL, dtype="int8"), small)
    )
    assert rounded == pytest.approx(exact, abs=0.1)
    assert rounded != pytest.approx(exact, abs=1e-3)


@needs_avx2
def test_a_model_off_the_fast_path_is_refused(tiny):
    with pytest.raises(cotkit.InputError, match="int8 is for Llama"):
        cotkit.connect(tiny("gpt2"), dtype="int8")


@needs_avx2
def test_it_takes_the_cpu_on_a_machine_with_a_gpu(tiny, start, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert start(tiny(), dtype="int8").device == "cpu"


def test_a_cpu_with_no_kernel_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"neon": True})
    with pytest.raises(cotkit.InputError, match="needs an x86 CPU with AVX2"):
        cotkit.connect(tiny(), dtype="int8")


@pytest.mark.parametrize(
    ("architecture", "settings", "features", "expected"),
    [
        ("llama", {"hidden_size": 2048}, ["avx2"], "int8"),
        ("llama", {"hidden_size": 2048}, ["avx2", "avx512_vnni", "amx_bf16"], "int8"),
        ("llama", {"hidden_size": 2048}, ["neon"], "float32"),
        ("llama", {"hidden_size": 960}, ["avx2"], "float32"),
        ("llama", {"hidden_size": 960}, ["avx2", "amx_bf16"], "bfloat16"),
        ("llama", {"hidden_size": 2048, "quantization_config": {"bits": 4}}, ["avx2"], "float32"),
        ("gpt2", {"n_embd": 1600}, ["avx2"], "float32"),
    ],
)
def test_it_is_the_default_for_a_large_model_on_x86(monkeypatch, architecture, settings, features, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    assert choose_dtype("auto", "cpu", AutoConfig.for_model(architecture, **settings)) == expected


@needs_avx2
@pytest.mark.parametrize("architecture", batching.ARCHITECTURES)
def test_every_architecture_loads_in_parts_and_stays_close(tiny, start, monkeypatch, architecture):
    monkeypatch.setattr(int8, "_MAPPED_BYTES", 2**16)
    folder = tiny(architecture, sliding_window=None, initializer_range=0.1, num_hidden_layers=2)
    rounded, exact = (
        [top.logprob for top in start(folder, dtype=dtype).complete(ask("Hi", logprobs=5)).logprobs[0].top]
        for dtype in ("int8", "float32")
    )
    assert rounded == pytest.approx(exact, abs=0.1)
