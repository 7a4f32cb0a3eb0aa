"""Multiplying in 8 bits must stay close to float32, or be refused."""

import math
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig

import cotkit
from cotkit.models.embedded import kernels, precision, runners
from cotkit.models.embedded.precision import choose_dtype
from tests.models.embedded.helpers import DEMOS, QUESTIONS, SMALL, ask

needs_avx2 = pytest.mark.skipif(not kernels.supports_int8(torch.device("cpu")), reason="this CPU has no AVX2")


def layer(width):
    torch.manual_seed(0)
    return torch.nn.Linear(width, 48).requires_grad_(False)


def errors(linear, rows):
    exact = linear(rows)
    return (kernels.Int8Linear(linear)(rows) - exact).norm(dim=-1) / exact.norm(dim=-1)


@needs_avx2
@pytest.mark.parametrize("width", [256, 96, 33])
def test_rows_of_any_size_in_one_batch_are_close(width):
    linear = layer(width)
    rows = torch.randn(1, 4, width) * torch.tensor([0, 1e-3, 1, 1e6])[:, None]
    assert errors(linear, rows).max() < 0.02


@needs_avx2
@pytest.mark.parametrize("kernel", [kernels.fbgemm_kernel, kernels.onednn_kernel])
@pytest.mark.parametrize("count", [1, 40])
def test_the_largest_sums_do_not_overflow_in_either_kernel(kernel, count):
    torch.manual_seed(0)
    # The rotation is its own inverse, so these come out as equal neighbours and as opposite ones.
    signs = torch.cat([torch.ones(8, 256), -torch.ones(8, 256), torch.randn(32, 256).sign()])
    weight, steps = kernels._rounded(kernels._rotated(signs))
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
@pytest.mark.parametrize("architecture", runners.ARCHITECTURES)
def test_every_architecture_loads_in_parts_and_stays_close(tiny, start, monkeypatch, architecture):
    monkeypatch.setattr(kernels, "_MAPPED_BYTES", 2**16)
    folder = tiny(architecture, sliding_window=None, initializer_range=0.1, num_hidden_layers=2)
    rounded, exact = (
        [top.logprob for top in start(folder, dtype=dtype).complete(ask("Hi", logprobs=5)).logprobs[0].top]
        for dtype in ("int8", "float32")
    )
    assert rounded == pytest.approx(exact, abs=0.1)


@pytest.fixture
def connect(tiny, monkeypatch):
    """Return a function that connects to a model with some activations scaled up, and their weights down."""
    monkeypatch.setattr(precision, "_NARROWEST_FOR_INT8", 0)
    models = []

    def connected(outliers, **options):
        folder = f"outliers-{outliers}"
        if not models:
            shutil.copytree(tiny(num_hidden_layers=1, initializer_range=0.3), folder)
            weights = load_file(f"{folder}/model.safetensors")
            weights["model.norm.weight"][:3] *= outliers
            weights["lm_head.weight"][:, :3] /= outliers
            save_file(weights, f"{folder}/model.safetensors", metadata={"format": "pt"})
        models.append(cotkit.connect(folder, device="cpu", max_tokens=8, **options))
        return models[-1]

    yield connected
    for lm in models:
        lm.backend.close()


@needs_avx2
@pytest.mark.parametrize("outliers", [1, 100])
@pytest.mark.parametrize("cache", [True, False])
def test_auto_keeps_int8_only_for_a_model_that_does_well_in_it(connect, caplog, outliers, cache):
    lm = connect(outliers, cache=cache)
    reply, dtype = lm("Hi"), lm.identity()["precision"]
    assert (dtype == "int8", "int8" in caplog.text) == (outliers == 1, False)
    assert f" in {dtype}," in lm.backend.weights
    assert reply == connect(outliers, dtype=dtype, cache=False)("Hi")


@needs_avx2
def test_the_precision_is_settled_before_it_is_recorded_and_is_measured_once(connect, monkeypatch):
    first = connect(100).identity()
    monkeypatch.setattr(kernels, "quantized", None)
    again = connect(100, cache=False)
    assert (again.identity(), bool(again("Hi"))) == (first, True)
    assert first["precision"] != "int8"


@needs_avx2
def test_int8_that_was_asked_for_is_kept_with_a_warning_and_its_own_replies(connect, caplog):
    exact = connect(100)("Hi")
    lm = connect(100, dtype="int8")
    assert lm("Hi") != exact
    assert (lm.identity()["precision"], "loses much in int8" in caplog.text) == ("int8", True)


GPUS = {
    "Gemma on MPS": ("gemma3", "bfloat16", "mps", "bfloat16"),
    "Gemma on a T4": ("gemma2", "bfloat16", "cuda", "float32"),
    "Gemma, saved in float16": ("gemma3_text", "float16", "cuda", "float32"),
    "another that may need the range": ("glm4", "bfloat16", "cuda", "float32"),
    "one that was trained in float16": ("gpt_neox", "float16", "cuda", "float16"),
    "Llama on a T4": ("llama", "bfloat16", "cuda", "float16"),
    "Llama on MPS": ("llama", "bfloat16", "mps", "float16"),
}


@pytest.mark.parametrize(("architecture", "saved", "device", "expected"), GPUS.values(), ids=GPUS)
def test_float16_is_taken_only_where_it_has_the_range(monkeypatch, architecture, saved, device, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    assert choose_dtype("auto", device, AutoConfig.for_model(architecture, dtype=saved)) == expected
