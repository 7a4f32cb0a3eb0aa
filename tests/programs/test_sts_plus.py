import asyncio
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import cotkit
from cotkit.models import DEFAULT_EMBEDDER
from cotkit.models.encoders import DEFAULT_CROSS_ENCODER, DEFAULT_ENTAILER
from cotkit.programs import EmbeddingSTS, requests_of
from cotkit.programs.sts_plus import SAME_MEANING, STSPlus

SAFE = "The drug is safe during pregnancy."
PAIRS = {
    "a paraphrase": (SAFE, "Pregnant women can take the drug safely.", True),
    "the same text": (SAFE, SAFE, True),
    "a negation": (SAFE, "The drug is not safe during pregnancy.", False),
    "another number": ("The dose is 40 mg.", "The dose is 400 mg.", False),
    "roles swapped": ("Acme acquired Globex.", "Globex acquired Acme.", False),
    "another subject": (SAFE, "Rates fell.", False),
    "nothing": (SAFE, "", False),
}
TEXTS = [row[:2] for row in PAIRS.values()]


@pytest.fixture(scope="module")
def scores():
    return dict(zip(PAIRS, STSPlus().scores(TEXTS), strict=True))


@pytest.mark.parametrize("case", PAIRS)
def test_only_what_means_the_same_reaches_the_threshold(scores, case):
    assert 0 <= scores[case] <= 4
    assert (scores[case] >= SAME_MEANING) == PAIRS[case][2]


def test_a_score_is_the_same_swapped_alone_and_from_many_threads(scores):
    scorer = STSPlus()
    with ThreadPoolExecutor(4) as threads:
        alone = list(threads.map(lambda pair: scorer(pair[1], pair[0]).score, TEXTS))
    assert alone == pytest.approx(list(scores.values()), abs=1e-3)
    assert asyncio.run(scorer.acall(sentence1=SAFE, sentence2=SAFE)).score == 4


ENDINGS = {
    "reworded": ("The budget was approved.", "They approved the budget.", True),
    "negated": ("The budget was approved.", "The budget was not approved.", False),
    "more on another subject": ("", "Wolves hunt deer in the snowy forest. " * 200, False),
}


@pytest.mark.parametrize(("one", "other", "same"), ENDINGS.values(), ids=ENDINGS)
def test_the_end_of_a_long_text_counts(one, other, same):
    opening = "The committee met again on Tuesday and went over the accounts. " * 60
    assert (STSPlus()(opening + one, opening + other).score >= SAME_MEANING) == same


@pytest.mark.parametrize("scorer", [STSPlus(), EmbeddingSTS()], ids=["sts-plus", "embedding"])
def test_a_pair_that_cannot_be_read_spoils_no_batch(scorer):
    unread = ("It came 😍", "It came 🤬")
    none, some = scorer.scores([unread, (SAFE, SAFE)])
    assert math.isnan(none)
    assert (some, scorer.scores([])) == (pytest.approx(4), [])
    with pytest.raises(cotkit.RequestError, match="cannot read '😍"):
        scorer(*unread)


def test_the_language_model_explains_and_leaves_the_score_alone(scores, lm):
    scorer = STSPlus(explain=True)
    explained = scorer(*PAIRS["a negation"][:2])
    assert list(explained.factors) == ["theme", "objects", "activities", "other"]
    assert f"theme {explained.factors['theme']:.1f}" in explained.explanation
    assert explained.score == pytest.approx(scores["a negation"], abs=1e-3)
    assert (requests_of(scorer), STSPlus().predictors()) == ((4, 4), [])


def test_a_calibrated_scorer_saves_and_pickles_without_weights():
    trainset = [{"sentence1": a, "sentence2": b, "score": 100 * same} for a, b, same in PAIRS.values()]
    fitted = cotkit.Calibrate().compile(STSPlus(), trainset=trainset)
    fitted.save("scorer.json")
    pickled = pickle.dumps(fitted)
    assert len(pickled) < 5000
    for loaded in (cotkit.load("scorer.json"), pickle.loads(pickled)):
        assert loaded.calibration == fitted.calibration
        assert 80 < loaded(SAFE, SAFE).score <= 100


FAULTS = {
    "an embedder as the cross-encoder": ({"cross_encoder": DEFAULT_EMBEDDER}, TEXTS[:1], "no head"),
    "an entailer as the cross-encoder": ({"cross_encoder": DEFAULT_ENTAILER}, TEXTS[:1], "3 labels"),
    "a cross-encoder as the entailer": ({"entailer": DEFAULT_CROSS_ENCODER}, TEXTS[:1], "needs entailment"),
    "an empty folder": ({"entailer": "."}, TEXTS[:1], "Cannot use"),
    "a missing text": ({}, [(SAFE, None)], "two texts"),
    "texts, not pairs": ({}, ["ab", "cd"], "two texts"),
}


@pytest.mark.parametrize(("encoders", "pairs", "message"), FAULTS.values(), ids=FAULTS)
def test_what_cannot_be_scored(encoders, pairs, message):
    with pytest.raises(cotkit.InputError, match=message):
        STSPlus(**encoders).scores(pairs)
