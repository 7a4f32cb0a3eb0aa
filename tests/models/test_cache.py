import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from dspy.lm15 import Config, Message, Request, TokenLogprob

import cotkit
from cotkit.files import cache_dir
from cotkit.models.cache import ReplyCache
from cotkit.models.lm import LMCall
from tests.fake_vllm import Says
from tests.models.asking import ask

# What differs in the second call, and whether it must reach the server.
CHANGES = {
    "nothing": ({}, False),
    "the timeout": ({"timeout": 5}, False),
    "the temperature": ({"temperature": 0.5}, True),
    "the token limit": ({"max_tokens": 99}, True),
    "top_k": ({"top_k": 5}, True),
    "thinking": ({"thinking": False}, True),
    "the model": ({"model": "b"}, True),
    "the cache is off": ({"cache": False}, True),
}


@pytest.mark.parametrize(("change", "sent"), CHANGES.values(), ids=CHANGES)
def test_what_the_cache_tells_apart(serve, change, sent):
    server = serve(models=["a", "b"])
    ask(cotkit.connect("a", url=server.url))
    ask(cotkit.connect(**{"model": "a", "url": server.url} | change))
    assert len(server.requests) == 1 + sent


def test_two_servers_of_one_name_do_not_share_replies(serve):
    answers = [ask(cotkit.connect(url=serve(lambda body, n=n: f"Answer: {n}").url)) for n in (1, 2)]
    assert answers == [1, 2]


def test_a_reply_comes_back_whole(server, lm):
    server.reply = lambda body: Says("Yes", reasoning="Hm.", top={"Yes": 0.5, "No": 0.25})
    request = Request(lm.model, (Message.user("Well?"),), config=Config(temperature=0, logprobs=2))
    fresh, kept = ((reply.message, reply.logprobs, reply.usage) for reply in [lm(request), lm(request)])
    assert (kept, len(server.requests)) == (fresh, 1)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_scored_reply_is_the_same_fresh_and_kept(server, lm, streamed):
    server.reply = lambda body: Says("It is 5.", chance=0.5)
    request = Request(lm.model, (Message.user("Well?"),), config=Config(temperature=0))
    on_chunk = [].append if streamed else None
    replies = [lm.engine.session.complete(request, LMCall(True, None, 0, True), on_chunk) for _ in range(2)]
    tokens = tuple(TokenLogprob(token, -0.693) for token in ("It", " is", " 5."))
    assert ([reply.logprobs for reply in replies], len(server.requests)) == ([tokens, tokens], 1)


def test_a_cache_of_the_first_version_serves_the_first_weights_that_are_seen(server, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "stored/v1/cache", cache_dir(), dirs_exist_ok=True)
    # The sample was kept for an address that a test cannot choose.
    kept_for = SimpleNamespace(url="http://localhost:8000/v1", weights="org/fake")
    monkeypatch.setattr("cotkit.models.lm.ReplyCache", lambda _: ReplyCache(kept_for))

    lm = cotkit.connect(url=server.url)
    kept = [{"text": "Kept.", "reasoning_content": "Hm."}]
    assert lm("Greedy.") == lm("Sampled.", temperature=0.7, rollout_id=3, stop=["Q:"]) == kept
    [scored] = lm("Scored.", logprobs=True, top_logprobs=2, max_tokens=1)
    assert scored["logprobs"]["content"][0]["top_logprobs"][1]["logprob"] == math.log(0.25)
    config = Config(temperature=0, extensions={"continue_final_message": True})
    turns = (Message.user("Continued."), Message.assistant("It is"))
    assert lm(Request(lm.model, turns, "Be brief.", config=config), scored=True).text == "Kept."
    assert server.requests == []

    server.weights = "second"
    assert cotkit.connect(url=server.url)("Greedy.") != kept
