"""`cotkit.match` with the real embedder, and a scorer whose verdicts the test knows."""

import math

import dspy
import numpy as np
import pandas as pd
import pytest

import cotkit
from cotkit.matching import WorkCache, candidates, duplicates
from cotkit.matching.matcher import differ_in_model_number


class Gap:
    """Scores "item 3" against "item 5" as 4 less the gap between their numbers."""

    def __init__(self):
        self.asked = []

    def scores(self, pairs):
        self.asked += pairs
        return [4 - abs(float(first.split()[1]) - float(second.split()[1])) for first, second in pairs]


def items(*numbers):
    return [None if number is None else f"item {number}" for number in numbers]


PAIRS = {
    "best first, and a row with no match": (items(1, 50), items(2, 9, 1), {}, [(0, 2), (0, 0)]),
    "top": (items(1), items(2, 1, 1.5), {"top": 2}, [(0, 1), (0, 2)]),
    "a top above the usual candidates": (items(1), items(*range(8)), {"top": 8, "threshold": -9}, 8),
    "threshold": (items(1), items(3, 4), {"threshold": 2}, [(0, 0)]),
    "empty rows count": (items(None, 1), ["", " ", "item 1"], {}, [(1, 2)]),
    "copies on both sides": (items(1, 1), items(1, 1, 1), {"top": 1}, [(0, 0), (1, 0)]),
    "an empty right is no self-match": (items(1, 1), [], {}, []),
    "an empty left": ([], items(1), {}, []),
    "one row alone": (items(1), None, {}, []),
    "alone, each pair once": (items(1, 9, 1.5, 1), None, {}, [(0, 3), (0, 2), (2, 3)]),
    "alone, no matched row is left out": (items(2, 2.9, 1.5), None, {"top": 1}, [(0, 2), (0, 1)]),
    "no score is no match": (items("nan"), items(1), {"threshold": -math.inf}, []),
}


@pytest.mark.parametrize(("left", "right", "settings", "expected"), PAIRS.values(), ids=PAIRS)
def test_pairs(left, right, settings, expected):
    found = [pair[:2] for pair in cotkit.match(left, right, scorer=Gap(), **{"threshold": 3} | settings)]
    assert (len(found) if isinstance(expected, int) else found) == expected


GROUPS = {
    "a chain is cut where it leaves the first": (items(1, 2, 3, 4), [[0, 1], [2, 3]]),
    "the end of a chain is alone": (items(1, 2, 3), [[0, 1]]),
    "copies go with their text": (items(1, None, 9, 2, 1, 9, 20), [[0, 3, 4], [2, 5]]),
    "more members than candidates": (items(*(1 + n / 100 for n in range(12))), [list(range(12))]),
}


@pytest.mark.parametrize(("rows", "expected"), GROUPS.values(), ids=GROUPS)
def test_groups(rows, expected):
    assert duplicates(rows, scorer=Gap(), threshold=3) == expected


def test_copies_cost_one_score_and_a_few_pairs_each():
    scorer, rows = Gap(), items(1, 2) * 5000
    pairs = cotkit.match(rows, scorer=scorer, threshold=3, top=2)
    assert len(scorer.asked) == 3
    assert len(rows) <= len(set(pairs)) == len(pairs) <= 2 * len(rows)
    assert duplicates(rows, scorer=scorer, threshold=3) == [list(range(len(rows)))]


ROWS = items(9, None, 1)
SOURCES = {
    "generator": (lambda: iter(ROWS), {}),
    "array": (lambda: np.array([row or "" for row in ROWS]), {}),
    "Series, by position": (lambda: pd.Series(ROWS, index=[7, 8, 9]), {}),
    "DataFrame": (lambda: pd.DataFrame({"id": ["a", None, "c"], "body": ROWS}), {}),
    "a usual name": (lambda: [{"note": "a long note of many words", "Text": row} for row in ROWS], {}),
    "a path": (lambda: [{"ticket": {"body": row}} for row in ROWS], {"input": "ticket.body"}),
    "two columns": (lambda: [{"a": "item", "b": n} for n in (9, 7, 1)], {"input": ["a", "b"]}),
}


@pytest.mark.parametrize(("source", "options"), SOURCES.values(), ids=SOURCES)
def test_sources(source, options):
    assert cotkit.match(source(), items(1), scorer=Gap(), **options) == [(2, 0, 4)]


def test_a_scorer_of_one_pair_at_a_time():
    def scorer(sentence1, sentence2):
        return dspy.Prediction(score=0.9 if sentence2 == "item 2" else None)

    assert cotkit.match(items(1), items(1, 2), scorer=scorer, threshold=0.5) == [(0, 1, 0.9)]


def test_other_models_and_empty_cells_do_not_match():
    rows = [
        "Ink 305 black",
        "NULL",
        "Ink 305XL black",
        "NULL",
        "305 XL black ink",
        "-",
        "-",
        "(blank)",
        "None",
    ]
    assert duplicates(rows) == [[2, 4]]
    assert cotkit.match(rows[:2], rows[2:4], threshold=0) == [(0, 0, 2.4)]


MODELS = {
    "letters after the number": ("Ink 305", "Ink 305XL", True),
    "more letters": ("Toner 26X", "Toner 26XL", True),
    "a size apart": ("Ink 305 black", "Ink 305 XL black", True),
    "an edition": ("iPhone 13 Pro case", "iPhone 13 Pro Max case", True),
    "a plus": ("Galaxy S21", "Galaxy S21+", True),
    "the next word's letter": ("Pixel 7 adapter", "Pixel 7a adapter", True),
    "an s": ("iPhone 6 screen", "iPhone 6s screen", True),
    "other editions": ("Galaxy S21 cover", "Galaxy S21 FE cover", True),
    "seconds": ("It hangs for 30s", "It hangs for 30 seconds", False),
    "a mark": ("EOS R6", "EOS R6 Mark II", True),
    "sizes": ("Shirt XL", "Shirt XXL", True),
    "spacing": ("WH-1000XM4", "wh 1000 xm4", False),
    "order": ("Ink 305XL", "XL ink 305", False),
    "a plus in words": ("Galaxy S21 Plus", "Galaxy S21+", False),
    "a unit": ("12V battery, 5kg", "12 volt battery of 5 kilos", False),
    "an ordinal": ("Due on 1st March at 2pm", "Due on March 1 at 2", False),
    "an apostrophe": ("It's the XL shirt", "It's the big shirt", False),
    "one number alone": ("My iPhone 13 Pro is dead", "My phone is dead", False),
}


@pytest.mark.parametrize(("first", "second", "differ"), MODELS.values(), ids=MODELS)
def test_what_names_another_model(first, second, differ):
    assert differ_in_model_number(first, second) == differ_in_model_number(second, first) == differ


FAULTS = {
    "a bare text": ({"left": "Can I pay?"}, "put texts in a list"),
    "numbers": ({"left": [1, 2]}, "is not a row"),
    "no words": ({"left": [{"a": 1, "b": 2}]}, "No column .* holds words"),
    "no such column": ({"input": "body"}, "no column 'body'"),
    "no right": ({"right_input": "body"}, "no second file"),
    "top": ({"top": 0}, "at least 1"),
    "a percentage": ({"threshold": 80}, "from 0 to 4"),
    "a method's name": ({"scorer": "sts-plus"}, "is no program"),
}


@pytest.mark.parametrize(("arguments", "message"), FAULTS.values(), ids=FAULTS)
def test_faults(arguments, message):
    with pytest.raises(cotkit.InputError, match=message):
        cotkit.match(**{"left": items(1, 2)} | arguments)


def test_the_search_is_exact_across_parts_and_blocks(monkeypatch):
    monkeypatch.setattr(candidates, "_TEXTS_A_PART", 16)
    monkeypatch.setattr(candidates, "_PRODUCTS_A_BLOCK", 200)
    queries, corpus = np.random.default_rng(0).standard_normal((2, 40, 8), dtype=np.float32)
    found = candidates.nearest(queries, corpus, 3, WorkCache())
    assert found["text"].tolist() == np.argsort(-queries @ corpus.T)[:, :3].tolist()
