"""Servers other than vLLM get requests that they document, and answer in shapes of their own."""

import math
import sqlite3

import dspy
import pytest
from dspy.lm15 import Config, Message, Request

import cotkit
from cotkit.files import cache_dir
from cotkit.models import server as server_module
from cotkit.models.dialects import as_grammar
from tests.fake_vllm import Raw, Refuses, Says, solver
from tests.models.asking import KEY, ask

OPENAI_FIELDS = {"model", "messages", "temperature", "max_tokens", "logprobs", "top_logprobs", "stop"}
VLLM_CARD = dict.fromkeys(["root", "parent", "max_model_len"])


def completion(message, finish="stop", **choice):
    usage = {"prompt_tokens": 20, "completion_tokens": 9, "total_tokens": 29}
    choices = [{"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish} | choice]
    return Raw(
        {"id": "c1", "object": "chat.completion", "model": "org/fake", "choices": choices, "usage": usage}
    )


SAID = "The answer is 5."
SHAPES = {
    "Ollama": ({"owned_by": "library"}, completion({"content": SAID, "reasoning": "Hm."})),
    "SGLang": (
        {"owned_by": "sglang", "root": "org/fake", "max_model_len": 4096},
        completion(
            {"content": SAID, "reasoning_content": "Hm.", "tool_calls": None}, logprobs=None, matched_stop=2
        ),
    ),
    "OpenAI": (
        {"owned_by": "system"},
        completion(
            {"content": f"<think>Hm.</think>{SAID}", "refusal": None, "annotations": []}, logprobs=None
        ),
    ),
}


@pytest.mark.parametrize(("card", "reply"), SHAPES.values(), ids=SHAPES)
def test_a_server_gets_openais_fields_alone(serve, card, reply):
    server = serve(lambda body: reply)
    server.cards["org/fake"] = VLLM_CARD | card
    with dspy.context(lm=cotkit.connect(url=server.url)):
        prediction = cotkit.CoT("number", always_ask=True)("Add 2 and 3.")
    assert (prediction.answer, prediction.thought) == (5, "Hm.")
    for body in server.requests + server.probes:
        assert (body.keys() - OPENAI_FIELDS, body["messages"][-1]["role"]) == (set(), "user")


OLLAMA_NAMES = {"qwen3": "qwen3:latest", "Qwen3:8B": "qwen3:8b", "phi": "phi"}


@pytest.mark.parametrize(("given", "served"), OLLAMA_NAMES.items())
def test_a_name_is_found_as_ollama_finds_it(serve, given, served):
    server = serve(models=("qwen3:8b", "qwen3:latest", "phi:latest", "phi"), owner="library")
    assert (ask(cotkit.connect(given, url=server.url)), server.requests[0]["model"]) == (5, served)


def reasoning_model(body):
    """Refuse as OpenAI's reasoning models do, one fault at a time."""
    if "max_tokens" in body:
        return Refuses(
            400,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
    if body.get("temperature", 1) != 1:
        return Refuses(
            400,
            "Unsupported value: 'temperature' does not support 0 with this model. "
            "Only the default (1) value is supported.",
        )
    if body.get("logprobs"):
        return Refuses(403, "You are not allowed to request logprobs from this model")
    if body["max_completion_tokens"] < 100:
        return Refuses(
            400, "Could not finish the message because max_tokens or model output limit was reached."
        )
    return "Yes" if "Yes or No" in str(body) else solver(body)


def test_a_reasoning_model_of_openai_is_learnt_once(serve, caplog):
    server = serve(reasoning_model, owner="system")
    server.probe_reply = reasoning_model
    lm = cotkit.connect(url=server.url, max_tokens=900)
    assert ask(lm) == 5
    server.requests.clear()
    assert ask(lm, "Add 2 and 4.") == 6
    assert [body["max_completion_tokens"] for body in server.requests] == [900]
    assert caplog.text.count("takes no temperature") == 1


def test_a_reasoning_model_classifies_in_words_and_may_be_cut_off(serve):
    server = serve(reasoning_model, owner="system")
    server.probe_reply = reasoning_model
    with dspy.context(lm=cotkit.connect(url=server.url)):
        labelled = cotkit.Classify("text -> spam: bool")("Win a prize.")
        assert (labelled.spam, labelled.probabilities) == (True, None)
        assert cotkit.CoT(max_tokens=20)("Add 2 and 3.").cut_off


def test_openais_own_host_gets_the_new_name_at_once(server, monkeypatch):
    monkeypatch.setattr(server_module, "variable_for", lambda *_: "OPENAI_API_KEY")
    ask(cotkit.connect(url=server.url))
    assert all("max_tokens" not in body for body in server.requests + server.probes)


def test_a_key_can_come_from_a_variable_of_its_own(serve, monkeypatch):
    server = serve(key=KEY)
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    with pytest.raises(cotkit.ModelError, match="Set TEACHER_API_KEY"):
        cotkit.connect(url=server.url, key_variable="TEACHER_API_KEY")
    with pytest.raises(cotkit.InputError) as refused:
        cotkit.connect(url=server.url, key_variable=KEY)
    assert KEY not in str(refused.value)
    monkeypatch.setenv("TEACHER_API_KEY", KEY)
    assert ask(cotkit.connect(url=server.url, key_variable="TEACHER_API_KEY")) == 5


def scored(lm, question, **config):
    request = Request(lm.model, (Message.user(question),), config=Config(temperature=0, **config))
    return lm(request, scored=True)


def test_a_replys_own_logprobs_are_kept_small_and_come_back_the_same(server, lm):
    server.reply = lambda body: Says("word " * 199 + "end", chance=0.7)
    fresh, kept = scored(lm, "Go."), scored(lm, "Go.")
    assert (fresh.logprobs, len(server.requests)) == (kept.logprobs, 1)
    assert [each.logprob for each in kept.logprobs] == [round(math.log(0.7), 3)] * 200
    [[size]] = sqlite3.connect(cache_dir() / "replies-v1.sqlite").execute("SELECT length(reply) FROM replies")
    assert size < 4 * len(kept.text)


NO_LOGPROBS = {
    "left out": Says("Yes", chance=None),
    "refused": Refuses(400, "logprobs is not supported"),
    "refused in other words": Refuses(422, "Extra inputs are not permitted"),
    "not implemented": Refuses(501, "logprobs are not implemented"),
    "a crash": Refuses(500, "logprobs is not supported for models created with logits_all=False"),
}


@pytest.mark.parametrize("top", [None, 20])
@pytest.mark.parametrize("reply", NO_LOGPROBS.values(), ids=NO_LOGPROBS)
def test_a_server_with_no_logprobs_still_answers(server, lm, reply, top):
    server.reply = server.probe_reply = lambda body: reply if body.get("logprobs") else "Yes"
    first = scored(lm, "One?", logprobs=top)
    server.requests.clear()
    assert (first.text, first.logprobs, scored(lm, "Two?", logprobs=top).text) == ("Yes", None, "Yes")
    assert (len(server.requests), lm.gives_logprobs) == (1, not top)


def test_logprobs_that_a_user_asks_for_are_not_dropped(server, lm):
    server.reply = lambda body: NO_LOGPROBS["refused"] if body.get("logprobs") else "Yes"
    scored(lm, "One?")
    with pytest.raises(cotkit.RequestError, match="not supported"):
        lm("Two?", logprobs=True)


@pytest.mark.parametrize("echoes", [False, True])
def test_llama_cpp_continues_a_message_within_a_grammar(serve, echoes):
    def reply(body):
        last = body["messages"][-1]
        return "Hm." if last["role"] == "user" else last["content"] * echoes + " blue"

    server = serve(reply)
    server.cards["org/fake"] = VLLM_CARD | {"owned_by": "llamacpp", "meta": {"n_ctx": 777}}
    with dspy.context(lm=(lm := cotkit.connect(url=server.url))):
        prediction = cotkit.CoT("item -> colour: Literal['red', 'blue']")("The sky, not red.")
    assert (prediction.colour, prediction.reply[-6:], lm.backend.context_length) == ("blue", ": blue", 777)
    cue = server.requests[-1]
    assert ('" blue"' in cue["grammar"], "structured_outputs" in cue, cue["top_logprobs"]) == (True, False, 1)


GRAMMARS = {
    "a number": (r" -?[$€£]?[0-9][^\n]*\n?", r'" " "-" ? [$€£] ? [0-9] [^\n] * "\n" ?'),
    "lines": ('A": [0-4]\nB{2}', r'"A" "\"" ":" " " [0-4] "\n" "B" {2}'),
    "a class of Python's": (r"\d+", None),
    "any character": ("a.b", None),
    "a lazy repeat": ("a+?", None),
    "a look ahead": ("(?=a)", None),
}


@pytest.mark.parametrize(("regex", "rule"), GRAMMARS.values(), ids=GRAMMARS)
def test_a_pattern_becomes_a_grammar_or_is_refused(regex, rule):
    assert as_grammar({"regex": regex}) == (rule and f"root ::= {rule}")
