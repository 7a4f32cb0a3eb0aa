"""Batching, sharing, queueing and guessing must not change what the model says."""

import threading

import pytest
from transformers import AutoConfig

from cotkit.models import threads
from cotkit.models.embedded import runners
from tests.models.embedded.helpers import DEMOS, QUESTIONS, SMALL, ask, generated, together

# Two sets of demos with a common start, prompts with none, and one that takes several passes.
MIXED = [
    *(ask(*DEMOS, question, max_tokens=8 + 3 * i, logprobs=0) for i, question in enumerate(QUESTIONS)),
    *(ask(*DEMOS[:4], question, logprobs=0) for question in QUESTIONS[2:]),
    ask(QUESTIONS[3], max_tokens=40, logprobs=0),
    ask(*DEMOS[::-1] * 3, QUESTIONS[0], logprobs=0),
]

MODELS = {
    **{name: (name, {}, True) for name in runners.ARCHITECTURES},
    "mistral": ("mistral", {"sliding_window": None}, True),
    "a key head for each query head": ("llama", {"num_key_value_heads": 4}, True),
    "sliding window": ("mistral", {"sliding_window": 16}, False),
    "dynamic rotation": ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, False),
    "learned positions": ("gpt2", {}, False),
}


def assert_equal(responses, expected):
    for response, (text, count, logprobs) in zip(responses, expected, strict=True):
        assert (response.text, response.usage.output_tokens) == (text, count)
        assert [token.logprob for token in response.logprobs] == pytest.approx(logprobs, abs=2e-3)


@pytest.mark.parametrize(("architecture", "changes", "fast"), MODELS.values(), ids=MODELS)
def test_random_models_equal_generate(tiny, start, architecture, changes, fast):
    model = tiny(architecture, **changes)
    requests = MIXED if fast else MIXED[-3:]
    assert runners.can_batch(AutoConfig.from_pretrained(model)) == fast
    assert_equal(together(start(model), requests), generated(model, requests))


def test_a_pass_that_two_threads_share_equals_generate(tiny, start, monkeypatch):
    monkeypatch.setattr(threads, "_default_threads", lambda: 2)
    monkeypatch.setattr(threads, "busy_cores", lambda: 1000)
    forward, ran_on = runners.BatchRunner._forward, set()

    def watched(*arguments):
        ran_on.add(threading.current_thread().name)
        return forward(*arguments)

    monkeypatch.setattr(runners.BatchRunner, "_forward", watched)
    assert_equal(together(start(tiny()), MIXED), generated(tiny(), MIXED))
    assert len(ran_on - {"cotkit-model"}) > 1


def test_a_trained_model_equals_generate(small):
    # Its replies copy the question, so guessed tokens are both kept and refused.
    requests = [ask(*DEMOS, question, max_tokens=24, logprobs=0) for question in QUESTIONS[1:4]]
    assert_equal(together(small, requests), generated(SMALL, requests))


def first_chances(engine):
    requests = [ask(*DEMOS, question, max_tokens=1, logprobs=0) for question in QUESTIONS[1:4]]
    return [response.logprobs[0].logprob for response in together(engine, requests)]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_trained_model_in_16_bits_gives_nearly_the_chances_of_32(small, start, dtype):
    assert first_chances(start(SMALL, dtype=dtype)) == pytest.approx(first_chances(small), abs=0.15)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_random_model_in_16_bits_gives_nearly_the_chances_of_32(tiny, start, dtype):
    assert first_chances(start(tiny(), dtype=dtype)) == pytest.approx(first_chances(start(tiny())), abs=0.15)


@pytest.mark.parametrize("tokens", [128, 320], ids=["room for one", "room for a few"])
def test_a_full_cache_queues_requests(tiny, start, tokens):
    engine = start(tiny(), cache_bytes=tokens * 512)
    requests = [ask(f"{n} is my number.", max_tokens=85, logprobs=0) for n in range(5)]
    assert engine.context_length == tokens
    assert_equal(together(engine, requests), generated(tiny(), requests))
