"""What programs need of a model, on the embedded one and, with COTKIT_TEST_URL set, on a real server."""

import os
from concurrent.futures import ThreadPoolExecutor

import dspy
import pytest
from dspy.lm15 import Config, Message, Request

import cotkit
from cotkit.errors import ContextError
from cotkit.models import metered
from tests.models.embedded.helpers import SMALL

URL = os.environ.get("COTKIT_TEST_URL")
KEY = os.environ.get("VLLM_API_KEY", "")
PAIR = {"sentence1": "A dog runs.", "sentence2": "A puppy plays."}


@pytest.fixture(scope="module", params=["embedded", "served"])
def model(request):
    if request.param == "served" and not URL:
        pytest.skip("set COTKIT_TEST_URL to the address of vLLM or llama.cpp")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_API_KEY", KEY)
        where = {"url": URL} if request.param == "served" else {"model": SMALL}
        lm = cotkit.connect(**where, cache=False, max_tokens=24)
    yield lm
    lm.backend.close()


@pytest.fixture(autouse=True)
def configured(model):
    with dspy.context(lm=model):
        yield


def request(lm, *turns, **config):
    messages = [(Message.user, Message.assistant)[at % 2](text) for at, text in enumerate(turns)]
    return Request(lm.model, messages, config=Config(**{"temperature": 0, "max_tokens": 8} | config))


def test_finish_reasons_and_token_counts(model):
    long = request(model, "Write a long story about a fox.", max_tokens=5)
    reply = model(long)
    assert (reply.finish_reason, reply.usage.output_tokens) == ("length", 5)
    assert reply.usage.input_tokens == model.backend.count_tokens(long)
    assert model(request(model, "Say hello.", max_tokens=60)).finish_reason == "stop"


def test_a_stop_string_ends_the_reply_and_is_left_out(model):
    whole = model(request(model, "Write a long story about a fox.")).text
    stopped = model(request(model, "Write a long story about a fox.", stop=(" ",)))
    assert (stopped.text, stopped.finish_reason) == (whole.partition(" ")[0], "stop")


def test_logprobs(model):
    [token] = model(request(model, "Is water wet? Answer Yes or No.", max_tokens=1, logprobs=20)).logprobs
    chances = [top.logprob for top in token.top]
    assert (len(chances), chances) == (20, sorted(chances, reverse=True))
    assert token.logprob == chances[0] < 0


def test_a_message_is_continued(model):
    continued = {"continue_final_message": True, "add_generation_prompt": False}
    reply = model(
        request(model, "What is the capital of France?", "The capital of France is", extensions=continued)
    )
    assert reply.text.startswith(" Paris")


def test_a_prompt_that_is_too_long_fails_alone(model):
    requests = [request(model, "word " * model.backend.context_length), request(model, "Hello.")]
    with ThreadPoolExecutor(2) as threads:
        too_long, fine = [threads.submit(model, each) for each in requests]
    assert isinstance(too_long.exception(), ContextError)
    assert fine.result().text


def test_samples_differ(model):
    sampled = request(model, "Write a long story about a fox.", temperature=1.5)
    assert len({model(sampled).text for _ in range(3)}) > 1


def test_cot_tells_a_cut_off_reply(model):
    prediction = cotkit.CoT("number", max_tokens=4)(
        question="Ann has 3 bags of 12 pens, and loses 5. How many are left?"
    )
    assert (prediction.cut_off, prediction.answer, bool(prediction.rationale)) == (True, None, True)


def test_a_stream_is_the_same_reply_in_pieces(model):
    solver, question = cotkit.CoT("number", max_tokens=6), "Ann has 3 bags of 12 pens. How many pens?"
    listeners = [dspy.streaming.StreamListener("rationale")]
    *chunks, prediction = dspy.streamify(solver, stream_listeners=listeners, async_streaming=False)(question)
    assert (
        "".join(each.chunk for each in chunks).strip() == prediction.rationale == solver(question).rationale
    )
    assert len(chunks) > 3 and prediction.confidence is not None


def test_cot_follows_its_demos(model):
    solver = cotkit.CoT("number", max_tokens=40)
    solver.demos = [
        dspy.Example(question=f"What is {n} + 1?", rationale=f"{n} + 1 = {n + 1}.", answer=n + 1)
        for n in (4, 7, 5)
    ]
    assert solver(question="What is 2 + 1?").answer == 3


def test_a_label_and_a_verdict_are_always_of_their_types(model):
    program = cotkit.CoT("ticket -> desk: Literal['zx-1', 'zx-2'], urgent: bool", max_tokens=8)
    prediction = program(ticket="My lamp is broken.")
    assert (prediction.desk in ("zx-1", "zx-2"), type(prediction.urgent)) == (True, bool)


# Some start alike, one starts another, and there are more than a server lists.
LABELS = ["card", "card lost", "card stolen", "refund", *(f"desk {number}" for number in range(1, 22))]


def test_a_classifier_gives_the_probabilities_of_the_exact_model(model):
    if model.backend.name != SMALL:
        pytest.skip(f"serve {SMALL} to compare with it")
    exact = cotkit.connect(SMALL, dtype="float32")
    classify = cotkit.Classify("message -> topic")
    given = classify(message="I lost my card.", choices=LABELS).probabilities
    with dspy.context(lm=exact):
        expected = classify(message="I lost my card.", choices=LABELS).probabilities
    exact.backend.close()
    assert sum(given[label] for label in LABELS) == pytest.approx(1)
    assert given == pytest.approx(expected, abs=0.1)


def test_soft_similarity_takes_four_tokens(model):
    with metered() as cost:
        assert 0 < cotkit.SoftSTS()(**PAIR).score < 4
    assert (cost.requests, cost.completion_tokens) == (4, 4)


def test_structured_output_makes_every_reply_usable(model):
    if not model.backend.url:
        pytest.skip("the paper's method is held to a pattern on a server alone")
    assert None not in cotkit.CoTSTS(max_tokens=40)(**PAIR).factors.values()
