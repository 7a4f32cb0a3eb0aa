"""Engines on real and tiny random-weight models, all closed after each test."""

import gc

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from cotkit.models.embedded import EmbeddedEngine, paged_attention
from tests.models.embedded.helpers import SMALL

SHAPE = {
    "vocab_size": 49152,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 2,
    # With the usual small weights attention is nearly uniform, and a wrong mask would go unseen.
    "initializer_range": 0.3,
}


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMALL)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, tokenizer):
    """Return a function that saves a random model of an architecture, and gives its folder."""
    saved = {}

    def save(architecture="llama", **changes):
        key = repr((architecture, changes))
        if key not in saved:
            saved[key] = str(tmp_path_factory.mktemp(architecture))
            torch.manual_seed(0)
            config = AutoConfig.for_model(architecture, **SHAPE | changes)
            AutoModelForCausalLM.from_config(config).save_pretrained(saved[key])
            tokenizer.save_pretrained(saved[key])
        return saved[key]

    return save


@pytest.fixture
def start(monkeypatch):
    """Return a function that makes an engine, in float32 unless told otherwise."""
    engines = []

    def make(model, cache_bytes=None, **options):
        if cache_bytes:
            monkeypatch.setattr(paged_attention, "_MOST_NUMBERS", cache_bytes // torch.float32.itemsize)
        engines.append(EmbeddedEngine(model, **{"dtype": "float32"} | options))
        return engines[-1]

    yield make
    for engine in engines:
        engine.close()


@pytest.fixture(scope="session")
def small():
    """A trained model, loaded once."""
    engine = EmbeddedEngine(SMALL, dtype="float32")
    yield engine
    engine.close()


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Closing an engine collects garbage, which takes a second among all that other tests have imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Tiny models gain nothing from threads, and on a busy machine threads wait on each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
