from contextlib import nullcontext

import pytest
from dspy.lm15 import Message, Request

import cotkit
from cotkit.errors import ContextError, OutageError
from tests.fake_vllm import RECORDED, Refuses
from tests.models.asking import KEY, ask, closed_port


def test_the_name_and_context_come_from_the_server(serve):
    lm = cotkit.connect(url=serve(models=["org/only"], context=777).url.removesuffix("/v1"))
    assert (lm.backend.name, lm.backend.context_length, ask(lm)) == ("org/only", 777, 5)


def test_an_adapter_has_its_parents_context(serve):
    server = serve(models=["base", "tuned"], context=777)
    server.cards["tuned"] = {"parent": "base", "max_model_len": None}
    assert cotkit.connect("tuned", url=server.url).backend.context_length == 777


REFUSED = {
    "nothing listens": (
        lambda serve: {"url": f"http://127.0.0.1:{closed_port()}/v1"},
        "Cannot reach.*cotkit serve",
    ),
    "wrong path": (lambda serve: {"url": serve().url + "x"}, "/v1x answered HTTP 404"),
    "wrong model": (lambda serve: {"url": serve().url, "model": "org/fak"}, "Did you mean 'org/fake'"),
    "several models": (lambda serve: {"url": serve(models=["a", "b"]).url}, "serves a, b"),
    "no key": (lambda serve: {"url": serve(key=KEY).url}, "Set VLLM_API_KEY"),
    "no scheme": (lambda serve: {"url": serve().url.removeprefix("http://")}, "Write it like"),
    "a key in the address": (
        lambda serve: {"url": serve().url.replace("//", f"//me:{KEY}@")},
        "put the key in",
    ),
}


@pytest.mark.parametrize(("arguments", "message"), REFUSED.values(), ids=REFUSED)
def test_connect_names_the_cause(serve, arguments, message):
    with pytest.raises(cotkit.Error, match=message) as refused:
        cotkit.connect(**arguments(serve))
    assert KEY not in str(refused.value)


def test_a_bad_request_is_not_retried(serve):
    server = serve(lambda body: Refuses(400, RECORDED["bad temperature"]["response"]["error"]["message"]))
    with pytest.raises(cotkit.RequestError, match="temperature must be"):
        ask(cotkit.connect(url=server.url))
    assert len(server.requests) == 1


def test_an_overflow_gives_the_sizes_and_the_remedy(serve):
    with pytest.raises(ContextError, match=r"4096 tokens.*fewer demos"):
        ask(cotkit.connect(url=serve(context=3).url))


def test_a_count_of_tokens_is_not_given_up_in_an_outage(server, lm):
    request = Request(lm.model, (Message.user("Two words."),))
    assert lm.count_tokens(request) == 2
    server.down = True
    with pytest.raises(OutageError):
        lm.count_tokens(request)


def dropping(context):
    """Count as Ollama does, once it has dropped the earliest messages to fit."""

    def counted(body):
        sizes = [len(message["content"].split()) for message in body["messages"]]
        return max(total for start in range(len(sizes)) if (total := sum(sizes[start:])) <= context)

    return counted


COUNTS = {
    "the prompt fits": (dropping(2000), False),
    "it fits to the token": (dropping(900), False),
    "one message is dropped": (dropping(899), True),
    "most are dropped": (dropping(150), True),
    "the count is always the same": (lambda body: 10, False),
}


@pytest.mark.parametrize(("counted", "refused"), COUNTS.values(), ids=COUNTS)
def test_a_prompt_whose_start_is_dropped_is_refused(serve, counted, refused):
    server = serve(lambda body: "Done.", context=None, owner="library")
    server.counted = counted
    lm = cotkit.connect(url=server.url)
    turns = [(Message.user, Message.assistant)[at % 2]("word " * 100) for at in range(9)]
    with pytest.raises(ContextError, match="dropped its start") if refused else nullcontext():
        assert lm(Request(lm.model, tuple(turns))).text == "Done."
