"""What is a result, and what is a failure."""

import asyncio

import dspy
import pytest

import cotkit
from cotkit.errors import ContextError, OutageError
from cotkit.models import metered
from cotkit.models.client import PROBE_TOKENS
from cotkit.models.retries import MAX_WAIT_SECONDS
from tests.fake_vllm import DROP, Raw, Refuses, Says, solver, tagged
from tests.models.asking import ask

HALF = "The answer is 12"
FAULTS = {
    "429": Refuses(429),
    "503": Refuses(503),
    "dropped": DROP,
    **{
        str(reason): Says(HALF, reason) for reason in ("abort", "error", "content_filter", "unheard_of", None)
    },
    "cut off by the server": Says(HALF, "length"),
    "still loading": Raw({"detail": "model is loading"}),
    "an empty object": Raw({}),
    "a list": Raw([1]),
    "a page": Raw(b"<html>Please wait</html>"),
    "an error in a 200": Raw({"error": {"message": "The engine died."}}),
    "no choices": Raw({"choices": []}),
    "no message": Raw({"choices": [{"finish_reason": "stop"}]}),
    "content of another type": Raw({"choices": [{"finish_reason": "stop", "message": {"content": 12}}]}),
    "usage of another type": Raw({"choices": [{"message": {"content": HALF}}], "usage": "lots"}),
}


@pytest.fixture
def server(serve):
    """A server whose counts of tokens are seen to be exact."""
    server = serve()
    server.probe_reply = lambda body: Says("One two", "length", tokens=PROBE_TOKENS)
    return server


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_fault_is_retried_and_never_cached(server, fault):
    lm = cotkit.connect(url=server.url, num_retries=1)
    server.reply = lambda body: fault if len(server.requests) <= 3 else solver(body)
    with pytest.raises(OutageError, match="failed 2 times"):
        ask(lm)
    with metered() as cost:
        assert ask(lm) == 5
    assert (len(server.requests), cost.requests, cost.cached_requests, lm.copy().outages) == (4, 1, 0, 1)


def test_the_rule_holds_for_any_program(server, lm):
    program = dspy.Predict("question -> answer")
    server.reply = lambda body: Says(tagged(body), "abort")
    with pytest.raises(OutageError, match="abort"):
        program(question="Add 2 and 3.")
    with pytest.raises(OutageError, match="abort"):
        asyncio.run(program.acall(question="Add 2 and 3."))


def test_our_own_limit_gives_a_result(server, lm):
    server.reply = lambda body: Says(HALF, "length", tokens=512)
    assert lm("Add.") == [HALF]


def test_a_low_count_means_nothing_on_a_server_that_estimates(serve):
    assert cotkit.connect(url=serve(lambda body: Says(HALF, "length")).url)("Add.") == [HALF]


def test_a_reply_that_fills_the_context_is_no_result(serve):
    server = serve(lambda body: Says(HALF, "length", tokens=99), context=100)
    with pytest.raises(ContextError, match="filled the model's context"):
        cotkit.connect(url=server.url)("Add.")
    assert len(server.requests) == 1


@pytest.mark.parametrize(("asked", "waited"), [("3", 3), ("86400", MAX_WAIT_SECONDS)])
def test_a_wait_is_capped_and_said(server, waits, caplog, asked, waited):
    busy = Refuses(429, headers={"Retry-After": asked})
    server.reply = lambda body: solver(body) if waits else busy
    assert (ask(cotkit.connect(url=server.url)), waits) == (5, [waited])
    assert f"Waiting {waited} s" in caplog.text


THOUGHT = "maybe the answer is 90. Hmm"
TEMPLATES = {
    "it opens a thought": (["assistant", "Ċ", "<think>", "Ċ"], THOUGHT, None),
    "the reply closes it": (["assistant", "<think>"], f"{THOUGHT}</think>75", f"{THOUGHT}</think>75"),
    "it closes the thought itself": (["<think>", "ĊĊ", "</think>", "ĊĊ"], THOUGHT, THOUGHT),
    "it has none": (["assistant", "Ċ"], THOUGHT, THOUGHT),
}


@pytest.mark.parametrize(("ending", "said", "text"), TEMPLATES.values(), ids=TEMPLATES)
def test_a_reply_cut_off_in_a_thought_is_marked_as_thought(server, lm, ending, said, text):
    server.prompt_ending, server.reply = ending, lambda body: Says(said, "length", tokens=512)
    expected = [text or {"text": None, "reasoning_content": said}]
    assert [lm("Add."), lm("Add.")] == [expected, expected]
