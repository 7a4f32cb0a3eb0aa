import socket

import dspy
import pytest

import cotkit
from cotkit.errors import ContextError
from cotkit.models import metered
from tests.fake_vllm import DROP, RECORDED, Refuses, solver

KEY = "sk-very-secret-0123"


def ask(lm, question="Add 2 and 3.", **options):
    with dspy.context(lm=lm):
        return cotkit.CoT("number", **options)(question=question).answer


def test_the_name_and_context_come_from_the_server(serve):
    lm = cotkit.connect(url=serve(models=["org/only"], context=777).url.removesuffix("/v1"))
    assert (lm.source.name, lm.backend.context_length, ask(lm)) == ("org/only", 777, 5)


def test_sampling_is_always_sent_and_a_seed_is_not(server, lm):
    ask(lm)
    [body] = server.requests
    assert (body["temperature"], body.get("max_tokens") or body["max_completion_tokens"]) == (0, 512)
    assert "seed" not in body


def test_the_thinking_switch_reaches_the_chat_template(server):
    ask(cotkit.connect(url=server.url, thinking=False))
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


def closed_port():
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        return own.getsockname()[1]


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


@pytest.mark.parametrize("fault", [Refuses(429), Refuses(503), DROP], ids=["429", "503", "dropped"])
def test_a_passing_fault_is_retried_and_counted_once(serve, fault):
    server = serve(lambda body: fault if len(server.requests) == 1 else solver(body))
    with metered() as cost:
        assert ask(cotkit.connect(url=server.url)) == 5
    assert (len(server.requests), cost.requests) == (2, 1)


def test_a_bad_request_is_not_retried(serve):
    server = serve(lambda body: Refuses(400, RECORDED["bad temperature"]["response"]["error"]["message"]))
    with pytest.raises(cotkit.RequestError, match="temperature must be"):
        ask(cotkit.connect(url=server.url))
    assert len(server.requests) == 1


def test_an_overflow_gives_the_sizes_and_the_remedy(serve):
    with pytest.raises(ContextError, match=r"4096 tokens.*fewer demos"):
        ask(cotkit.connect(url=serve(context=3).url))


@pytest.mark.parametrize("status", [400, 503])
def test_an_echoed_key_is_hidden(serve, monkeypatch, status):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    server = serve(lambda body: Refuses(status, f"Who is {KEY}?"), key=KEY)
    with pytest.raises(cotkit.Error, match=r"Who is \[key\]"):
        ask(cotkit.connect(url=server.url, num_retries=0))


# What differs in the second call, and whether it must reach the server.
CACHE = {
    "nothing": ({}, False),
    "the timeout": ({"timeout": 5}, False),
    "the temperature": ({"temperature": 0.5}, True),
    "the token limit": ({"max_tokens": 99}, True),
    "thinking": ({"thinking": False}, True),
    "the model": ({"model": "b"}, True),
    "the cache is off": ({"cache": False}, True),
}


@pytest.mark.parametrize(("change", "sent"), CACHE.values(), ids=CACHE)
def test_what_the_cache_tells_apart(serve, change, sent):
    server = serve(models=["a", "b"])
    ask(cotkit.connect("a", url=server.url))
    ask(cotkit.connect(**{"model": "a", "url": server.url} | change))
    assert len(server.requests) == 1 + sent


def test_two_servers_of_one_name_do_not_share_replies(serve):
    answers = [ask(cotkit.connect(url=serve(lambda body, n=n: f"Answer: {n}").url)) for n in (1, 2)]
    assert answers == [1, 2]
