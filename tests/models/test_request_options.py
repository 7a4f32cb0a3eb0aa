"""An option is applied or refused."""

import dspy
import pytest

import cotkit
from tests.fake_vllm import tagged
from tests.models.asking import ask

VLLM_SAMPLING = {
    "temperature": 0,
    "max_tokens": 512,
    "top_p": 1,
    "top_k": -1,
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}
SENT = {
    "vLLM is left nothing to fill": ("vllm", {}, VLLM_SAMPLING),
    "vLLM's own fields": ("vllm", {"top_k": 5, "min_p": 0.1}, VLLM_SAMPLING | {"top_k": 5, "min_p": 0.1}),
    "thinking": (
        "vllm",
        {"thinking": False},
        VLLM_SAMPLING | {"chat_template_kwargs": {"enable_thinking": False}},
    ),
    "a seed": ("vllm", {"seed": 7}, VLLM_SAMPLING | {"seed": 7}),
    "another server": ("other", {"top_p": 0.9}, {"temperature": 0, "max_tokens": 512, "top_p": 0.9}),
    "its own fields": (
        "other",
        {"extra_body": {"top_k": 5}},
        {"temperature": 0, "max_tokens": 512, "top_k": 5},
    ),
}


@pytest.mark.parametrize(("owner", "options", "expected"), SENT.values(), ids=SENT)
def test_what_is_sent(serve, owner, options, expected):
    server = serve(owner=owner)
    ask(cotkit.connect(url=server.url, **options))
    [body] = server.requests
    assert {name: body[name] for name in body.keys() - {"model", "messages", "logprobs"}} == expected


def test_probes_hold_none_of_vllms_fields_elsewhere(serve):
    server = serve(owner="other")
    cotkit.connect(url=server.url).identity()
    assert {name for body in server.probes for name in body} == {
        "model",
        "messages",
        "temperature",
        "max_tokens",
    }


REFUSED = {
    "misspelt": ("vllm", {"repetition_penality": 2}, "Did you mean 'repetition_penalty'"),
    "withdrawn from vLLM": ("vllm", {"guided_regex": "a"}, "Unknown option 'guided_regex'"),
    "a bad value": ("vllm", {"top_p": "high"}, "top_p"),
    "dtype": ("vllm", {"dtype": "float32"}, "for the embedded model"),
    "device": ("vllm", {"device": "cpu"}, "for the embedded model"),
    "thinking elsewhere": ("other", {"thinking": False}, "not vLLM, and may ignore `thinking`"),
    "top_k elsewhere": ("other", {"top_k": 5}, "extra_body"),
}


@pytest.mark.parametrize(("owner", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_refused(serve, owner, options, message):
    with pytest.raises(cotkit.InputError, match=message):
        cotkit.connect(url=serve(owner=owner).url, **options)


def test_any_programs_misspelt_option_is_refused(lm):
    with pytest.raises(cotkit.InputError, match="Did you mean 'top_k'"):
        dspy.Predict("question -> answer", topk=5)(question="Why?")


SAMPLERS = {
    "the LM's n": lambda lm: lm("Add 2 and 3.", n=3),
    "CoT's n": lambda lm: cotkit.CoT("number", n=3)(question="Add 2 and 3."),
    "Predict's n": lambda lm: dspy.Predict("question -> answer", n=3)(question="Add 2 and 3."),
    "rollouts": lambda lm: [lm("Add 2 and 3.", rollout_id=rollout) for rollout in (None, 0, 1)],
}


@pytest.mark.parametrize("sample", SAMPLERS.values(), ids=SAMPLERS)
def test_each_sample_has_a_seed_of_its_own_that_repeats(serve, sample):
    server = serve(tagged)
    with dspy.context(lm=(lm := cotkit.connect(url=server.url, seed=7, temperature=0.7, cache=False))):
        sample(lm), sample(lm)
    seeds = [body["seed"] for body in server.requests]
    assert (len(set(seeds)), seeds[:3]) == (3, seeds[3:])
