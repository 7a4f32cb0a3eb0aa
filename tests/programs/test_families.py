"""Labels, scores and cues are read rightly behind the chat template of each family."""

import asyncio
from contextlib import ExitStack
from typing import Literal

import dspy
import pytest

import cotkit
from cotkit.programs import Direct
from tests.fake_vllm import Says
from tests.programs.families import FAMILIES, FamilyServer
from tests.programs.test_classify import among, routing
from tests.programs.test_dspy_tools import QUESTION, streamed

every_family = pytest.mark.parametrize("family", FAMILIES)
PAIR = {"sentence1": "A dog runs.", "sentence2": "A dog naps."}


@pytest.fixture
def model():
    with ExitStack() as contexts:

        def start(family, mind, stray="Hm", **options):
            server = contexts.enter_context(FamilyServer(FAMILIES[family], mind, stray))
            contexts.enter_context(dspy.context(lm=cotkit.connect(url=server.url, num_retries=0, **options)))
            return server

        yield start


def labeller(after_the_cue, afresh):
    """Return a mind that knows its labels only if the prompt lists them."""

    def mind(prompt, begun):
        if "one of these labels" not in prompt:
            return {" Which labels?": 1}
        if not begun:
            return afresh
        start = begun.partition(":")[2]
        return {
            text[len(start) :]: chance for text, chance in after_the_cue.items() if text.startswith(start)
        }

    return mind


NUMBERS = tuple(range(1, 13))
# The labels, the replies after the cue and afresh, a label listed beside a thought, and the right one.
LABELLED = {
    "words": (("billing", "sales"), {" billing": 0.9, " sales": 0.1}, {"billing": 1}, "sales", "billing"),
    "a thought opens as a label does": (("web", "post"), {" post": 1}, {"post": 1}, "Hm", "post"),
    "numbers": (NUMBERS, {" 12": 0.6, " 1": 0.1, " 7": 0.3}, {"12": 0.6, "1": 0.1, "7": 0.3}, "3", 12),
    "the space is not the likeliest token": (
        NUMBERS, {" Grade": 0.54, " 11": 0.4, " 2": 0.05, "3": 0.01}, {"11": 0.9, "2": 0.1}, "3", 11
    ),
    "a space inside": (
        ("tier 1", "tier 2", "none"),
        {" tier.": 0.4, " tier 2": 0.35, " none": 0.25},
        {"tier 2": 0.6, "none": 0.4},
        "none",
        "tier 2",
    ),
    "the cue comes again": (("red", "blue"), {" red": 1}, {"Label: red": 0.99, "blue": 0.01}, "blue", "red"),
    "tiny shares": (("red", "blue"), {" Well, red.": 0.99, " blue": 0.01}, {"Well, red.": 1}, "blue", "red"),
}  # fmt: skip


@every_family
@pytest.mark.parametrize(("labels", "cued", "afresh", "stray", "right"), LABELLED.values(), ids=LABELLED)
def test_the_label_is_the_models_own(model, family, labels, cued, afresh, stray, right):
    model(family, labeller(cued, afresh), stray)
    assert among(*labels)("Hello.").label == right


@pytest.mark.parametrize("family", ["Qwen 3 on Ollama", "R1 on SGLang", "gpt-oss thinks, whatever was begun"])
def test_a_thought_that_is_cut_off_leaves_no_label(model, family):
    model(family, labeller({}, {"billing": 1}), "sales", max_tokens=30)
    prediction = among("billing", "sales")("Hello.")
    assert (prediction.label, prediction.confidence, prediction.cut_off) == (None, None, True)


def test_with_room_to_think_the_chances_are_those_after_the_thought(model):
    model("Qwen 3 on Ollama", labeller({}, {"red": 0.8, "blue": 0.2}), "blue")
    prediction = cotkit.Classify(routing(Literal["red", "blue"]), max_tokens=300)("Hello.")
    assert prediction.probabilities == pytest.approx({"red": 0.8, "blue": 0.2})


@pytest.mark.parametrize("opening", ["<think>", "Okay"])
def test_a_large_share_of_a_thoughts_first_token_is_no_evidence_either(serve, opening):
    thinking = Says(opening, "length", top={opening: 0.7, "sales": 0.3})
    server = serve(lambda body: thinking if body.get("top_logprobs") else "billing", owner="sglang")
    with dspy.context(lm=cotkit.connect(url=server.url)):
        assert among("billing", "sales")("Hello.").label == "billing"


@every_family
@pytest.mark.parametrize(("word", "other", "score"), [("Yes", "No", 4), ("No", "Yes", 0)])
def test_a_soft_score_is_the_models_own(model, family, word, other, score):
    model(family, lambda prompt, begun: {word if "Yes or No" in prompt else "Why?": 1}, other)
    assert cotkit.SoftSTS(["theme"])(**PAIR).score == pytest.approx(score, abs=0.01)


def answerer(prompt, begun):
    """Give each value only at its cue, whether that is in the model's own turn or ends the user's."""
    cue = (begun or prompt.rpartition("<|end|>")[0]).rpartition("\n")[2]
    values = {"count": "12", "colour": "blue", "answer": "12."}
    said = next((value for name, value in values.items() if name in cue), "There are two boxes of six.")
    return {" " * bool(begun) + said: 1}


SIGNATURES = {
    "bare": (None, {"answer": 12}),
    "typed": ("text -> count: int, colour: Literal['red', 'blue']", {"count": 12, "colour": "blue"}),
}


@every_family
@pytest.mark.parametrize("program", [cotkit.CoT, Direct])
@pytest.mark.parametrize(("signature", "expected"), SIGNATURES.values(), ids=SIGNATURES)
def test_a_cue_gets_its_value(model, family, program, signature, expected):
    model(family, answerer)
    prediction = program(signature)("How many eggs are there?")
    assert {name: prediction[name] for name in expected} == expected


def test_what_was_refused_is_not_sent_again(model):
    server = model("neither", lambda prompt, begun: {" Who knows?": 1})
    program = among("red", "blue")
    program("The first row.")
    server.requests.clear()
    server.probes.clear()
    asyncio.run(program.acall("The second row."))
    assert not any(body.keys() & server.family.refuses for body in server.requests)
    assert server.requests and not server.probes


OWN_OPTIONS = {
    "of the model": ({"thinking": False}, {}, "Mistral tokenizers.* Leave out `thinking`"),
    "of the program": ({}, {"chat_template_kwargs": {"tone": "dry"}}, "Mistral tokenizers"),
    "a constraint": ({}, {"structured_outputs": {"choice": [" red"]}}, "grammar"),
}


@pytest.mark.parametrize(("of_model", "of_program", "message"), OWN_OPTIONS.values(), ids=OWN_OPTIONS)
def test_a_users_own_option_is_refused_though_ours_was_left_out(model, of_model, of_program, message):
    server = model("neither", lambda prompt, begun: {" red": 1})
    assert among("red", "blue")("Hello.").label == "red"
    lm = cotkit.connect(url=server.url, **of_model)
    with dspy.context(lm=lm), pytest.raises(cotkit.RequestError, match=message):
        cotkit.Classify(routing(Literal["red", "blue"]), **of_program)("Hello.")


def test_a_model_that_is_told_to_think_is_not_stopped(model):
    server = model("Qwen 3.5 trims, and opens a thought", lambda prompt, begun: {"Yes": 1}, thinking=True)
    assert cotkit.SoftSTS(["theme"])(**PAIR).score == 4
    assert all(body["chat_template_kwargs"] == {"enable_thinking": True} for body in server.requests)


def test_a_thinking_model_is_as_sure_streamed(server):
    server.reply = lambda body: Says("The answer is 5.", reasoning="Hm, 2 and 3.", scores_reasoning=True)
    with dspy.context(lm=cotkit.connect(url=server.url, cache=False)):
        assert streamed(cotkit.CoT())[1].toDict() == cotkit.CoT()(QUESTION).toDict()


@every_family
def test_a_no_rules_out_an_invented_value(model, family):
    model(family, lambda prompt, begun: {"No" if "enough to work it out" in prompt else " John": 1})
    assert Direct("message -> name: str | None")("A table for 7.").name is None
