import asyncio

import dspy
import pytest

import cotkit
from cotkit.programs import EmbeddingSTS, StandardSTS, ZeroShotCoTSTS
from tests.fake_vllm import Says

SAME = {"sentence1": "A dog runs on the beach.", "sentence2": "A dog runs on the beach."}
UNRELATED = {"sentence1": "A dog runs on the beach.", "sentence2": "Interest rates fell sharply."}

REPLIES = {
    "the mean is computed in code": ("Theme: 4\nObjects: 3\nActivities: 2\nOther: 1\nAverage: 4", 2.5),
    "a factor left out counts 0": ("Theme: 4\nObjects: 4\nActivities: 4\nOther: N/A", 3),
    "out of range": ("Theme: 7\nObjects: 3\nActivities: 2\nOther: 1", None),
    "no scores": ("They are quite alike.", None),
    "cut off before the last factor": (Says("Theme: 4\nObjects: 4", "length"), None),
}


@pytest.mark.parametrize(("reply", "score"), REPLIES.values(), ids=REPLIES)
def test_cot_sts_scores_from_one_request(server, lm, reply, score):
    server.reply = lambda body: reply
    assert cotkit.CoTSTS()(**SAME).score == score
    assert len(server.requests) == 1
    assert "regex" in server.requests[0]["structured_outputs"]


def test_own_factors_and_weights(server, lm):
    server.reply = lambda body: "Theme: 4\nTone: 0"
    scorer = cotkit.CoTSTS({"theme": None, "tone": "How alike is their tone?"}, {"theme": 3})
    prediction = scorer(**SAME)
    assert (prediction.factors, prediction.score) == ({"theme": 4, "tone": 0}, 3)
    assert "How alike is their tone?" in str(server.requests)
    assert "Objects" not in str(server.requests)


BAD = {
    "misspelt factor": ({"factors": ["them"]}, "Did you mean 'theme'"),
    "no factors": ({"factors": []}, "No factors"),
    "weight of a dropped factor": ({"factors": ["theme"], "weights": {"other": 1}}, "Unknown factor 'other'"),
    "negative weight": ({"weights": {"theme": -1}}, "at least 0"),
}


@pytest.mark.parametrize(("settings", "message"), BAD.values(), ids=BAD)
def test_bad_settings(settings, message):
    with pytest.raises(cotkit.Error, match=message):
        cotkit.CoTSTS(**settings)


@pytest.mark.parametrize(("flow", "requests"), [(StandardSTS, 1), (ZeroShotCoTSTS, 2)])
def test_the_papers_other_flows(server, lm, flow, requests):
    assert flow()(**SAME).score == 4
    assert len(server.requests) == requests


def test_soft_asks_for_one_token_a_factor_after_the_sentences(server, lm):
    assert set(cotkit.SoftSTS()(**UNRELATED).factors) == {"theme", "objects", "activities", "other"}
    assert [body.get("max_tokens") or body["max_completion_tokens"] for body in server.requests] == [1] * 4
    shared = {str(body["messages"]).partition(UNRELATED["sentence2"])[0] for body in server.requests}
    assert len(shared) == 1


def soft_score(server, top):
    server.reply = lambda body: Says("x", top=top)
    with dspy.context(lm=cotkit.connect(url=server.url, cache=False)):
        return cotkit.SoftSTS(["theme"])(**SAME).score


def test_soft_adds_up_the_spellings_of_a_word(server):
    spelt = soft_score(server, {"Yes": 0.2, " yes": 0.2, "YES": 0.1, "No": 0.25})
    assert spelt == pytest.approx(soft_score(server, {"Yes": 0.5, "No": 0.25}))


def test_soft_with_a_word_missing_from_the_list(server):
    assert soft_score(server, {"Yes": 0.99, "Sure": 0.001}) > 3.9
    assert soft_score(server, {"Maybe": 0.9}) is None


def test_missing_logprobs_are_an_error_and_not_zeros(server, lm):
    server.reply = lambda body: "Yes"
    with pytest.raises(cotkit.Error, match="no log-probabilities"):
        cotkit.SoftSTS()(**SAME)


@pytest.mark.parametrize("scorer", [cotkit.SoftSTS, cotkit.FusedSTS, EmbeddingSTS])
def test_scores_span_the_scale(lm, scorer):
    assert 3.8 < scorer()(**SAME).score <= 4
    assert 0 <= asyncio.run(scorer().acall(**UNRELATED)).score < 0.4


def test_settings_survive_saving():
    scorer = cotkit.FusedSTS({"tone": "Is the tone the same?"}, {"embedding": 2})
    scorer.save("scorer.json")
    loaded = cotkit.load("scorer.json")
    assert (loaded.weights, loaded.prompt(**SAME)) == (scorer.weights, scorer.prompt(**SAME))
