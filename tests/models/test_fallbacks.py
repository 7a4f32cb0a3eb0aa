"""A server's limits are learnt from its refusals."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from dspy.lm15 import Config, Message, Request

import cotkit
from cotkit.models import PrefillError
from tests.fake_vllm import RECORDED, Refuses, Says, asked, solver

TOO_MANY = (
    RECORDED["too many logprobs"]["response"]["error"]["message"].replace("20", "5").replace("21", "20"),
    "Invalid 'top_logprobs': integer above maximum value. Expected a value <= 5, but got 20 instead.",
    "top_logprobs must be between 0 and 5.",
)


@pytest.mark.parametrize(
    ("options", "message", "sent"),
    [*(({}, message, [20, 5, 5]) for message in TOO_MANY), ({"top_logprobs": 5}, "No.", [5, 5])],
)
def test_a_server_that_lists_five_logprobs(serve, options, message, sent):
    server = serve(
        lambda body: Refuses(400, message) if body["top_logprobs"] > 5 else Says("A", top={"A": 1})
    )
    lm = cotkit.connect(url=server.url, **options)
    for question in ("One?", "Two?"):
        lm(question, logprobs=True, top_logprobs=20)
    assert [body["top_logprobs"] for body in server.requests] == sent


@pytest.mark.parametrize(
    "refusal",
    [
        Refuses(400, "System role not supported"),
        Refuses(500, "System role not supported"),
        Refuses(400, "Conversation roles must alternate user/assistant/user/assistant/..."),
    ],
    ids=str,
)
def test_a_template_with_no_system_role_gets_it_in_the_first_turn(server, lm, refusal):
    server.reply = lambda body: refusal if body["messages"][0]["role"] == "system" else solver(body)
    for question in ("One?", "Two?"):
        lm(Request(lm.model, (Message.user(question),), "Be brief."))
    assert [body["messages"] for body in server.requests[1:]] == [
        [{"role": "user", "content": f"Be brief.\n\n{question}"}] for question in ("One?", "Two?")
    ]


def test_threads_share_one_check_that_the_system_message_is_kept(server, lm):
    counted = []

    def count_slowly(body):
        if asked(body) == "Hello.":
            counted.append(body)
            time.sleep(0.1)
        return len(body["messages"])

    server.counted = count_slowly
    with ThreadPoolExecutor(8) as threads:
        list(
            threads.map(
                partial(lm, cache=False), [Request(lm.model, (Message.user("Hi."),), "Be brief.")] * 8
            )
        )
    assert (len(server.requests), len(counted)) == (8, 2)


def test_a_refusal_to_continue_is_remembered(server, lm):
    server.reply = lambda body: Refuses(400, "This renderer does not support continue_final_message")
    turns = (Message.user("Add 2 and 3."), Message.assistant("It is"))
    for _ in range(2):
        with pytest.raises(PrefillError):
            lm(Request(lm.model, turns, config=Config(extensions={"continue_final_message": True})))
    assert len(server.requests) == 1
