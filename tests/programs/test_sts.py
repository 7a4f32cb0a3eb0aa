import asyncio

import dspy
import pytest

import cotkit
from cotkit.programs import EmbeddingSTS, StandardSTS, ZeroShotCoTSTS
from tests.fake_vllm import Says
from tests.programs.replies import token_limit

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
    assert [*map(token_limit, server.requests)] == [1] * 4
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


def test_soft_gives_no_score_when_the_model_would_say_something_else(server, caplog):
    assert soft_score(server, {"Okay": 0.99, "Yes": 4e-7, "No": 2e-7}) is None
    assert "starts with 'Okay'" in caplog.text


def test_soft_asks_for_as_many_top_logprobs_as_it_is_told(server, lm):
    cotkit.SoftSTS(["theme"], top_logprobs=5)(**SAME)
    assert server.requests[0]["top_logprobs"] == 5


def test_the_template_gets_the_options_of_the_model_and_of_the_program(server):
    with dspy.context(lm=cotkit.connect(url=server.url, chat_template_kwargs={"date": "today"})):
        cotkit.SoftSTS(["theme"], chat_template_kwargs={"tone": "dry"})(**SAME)
    sent = server.requests[0]["chat_template_kwargs"]
    assert sent == {"date": "today", "tone": "dry", "enable_thinking": False}


CONSTRAINED = {
    "factors": (cotkit.CoTSTS, Says(None, reasoning="Theme: 4\nObjects: 4\nActivities: 2\nOther: 2"), 3),
    "one score": (StandardSTS, Says(None, reasoning="3"), 3),
    "a real thought, cut off": (StandardSTS, Says(None, "length", reasoning="3"), None),
}


@pytest.mark.parametrize(("flow", "reply", "score"), CONSTRAINED.values(), ids=CONSTRAINED)
def test_constrained_output_that_is_filed_as_thought(server, lm, flow, reply, score):
    server.reply = lambda body: reply
    assert flow()(**SAME).score == score


def test_all_of_a_long_text_counts():
    opening = "The committee met again on Tuesday to talk about the budget. " * 30
    endings = ["Wolves hunt deer in the snowy forest. " * 90, "Interest rates fell sharply in June. " * 90]
    assert EmbeddingSTS()(*(opening + ending for ending in endings)).score < 3


@pytest.mark.parametrize("scorer", [cotkit.FusedSTS, EmbeddingSTS])
def test_texts_that_the_embedder_cannot_tell_apart_are_not_called_the_same(lm, scorer):
    with pytest.raises(cotkit.RequestError, match="embedder"):
        scorer()(sentence1="The parcel arrived 😍", sentence2="The parcel arrived 🤬")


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
