import json

import numpy as np
import pytest

from cotkit.errors import InputError
from cotkit.programs.probe import Probe, text_terms

PROBE = Probe(
    labels=("refund", ""),
    embedder="some/embedder",
    weights=np.array([[1.0, 0.0, 2.0], [0.0, -1.0, 1 / 3]]),
    bias=np.array([0.5, -0.5]),
    terms={"money back": np.array([4.0, -4.0]), " money": np.array([2.0, 0.0])},
    corrections=np.array([[-2.0, 2.0], [0.0, 0.0], [1.0, 0.0]]),
)

TERMS = {
    "case is folded and a repeat counts once": ("No no", ["no", " no", "no no"]),
    "a character is a word where there are no spaces": (
        "返金ok",
        ["返", "金", "ok", " 返", "返 金", "金 ok"],
    ),
    "no words": (" \n", []),
}

DAMAGE = {
    "no labels": {"labels": None},
    "a label too many": {"labels": ["a", "b", "c"]},
    "rows of two lengths": {"weights": ["1 2 3", "1 2"]},
    "corrections for one label": {"corrections": ["1 2"]},
    "no rows": {"weights": []},
    "words for numbers": {"bias": "one two"},
    "not a number": {"bias": "nan 1"},
    "a term with one weight": {"terms": {"money": "1"}},
}


@pytest.mark.parametrize(("text", "expected"), TERMS.values(), ids=TERMS)
def test_text_terms(text, expected):
    assert text_terms(text) == expected


@pytest.mark.parametrize(
    "probe", [PROBE, Probe.load(json.loads(json.dumps(PROBE.dump())))], ids=["new", "loaded"]
)
def test_logits_add_the_embedding_and_the_terms(probe):
    logits = probe.logits(["Money back", "hello", ""], np.eye(3))
    assert logits == pytest.approx(np.array([[4.5, -2.5], [0.5, -1.5], [2.5, -1 / 6]]), abs=1e-4)
    assert probe.correction(np.array([[0.75, 0.25]])).tolist() == [[-0.5, 1.5]]


@pytest.mark.parametrize("change", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_probe_is_refused(change):
    with pytest.raises(InputError, match="damaged"):
        Probe.load(PROBE.dump() | change)


def test_vectors_of_another_embedder_are_refused():
    with pytest.raises(InputError, match=r"3 numbers.*now gives 4"):
        PROBE.logits(["a"], np.ones((1, 4)))
