"""Which column plays which role."""

import re

import pytest

from cotkit.errors import InputError
from tests.data.helpers import fields

QUESTION = {"question": "Why?", "answer": 4}
PAIR = {"sentence1": "It rains.", "sentence2": "It pours.", "score": 3.5}
SENTENCES = "It rains.,It pours."

FOUND = {
    "any letter case": ("PROBLEM,Label\nWhy?,4", {}, QUESTION),
    "padded and punctuated": ("Question Text ,final_answer\nWhy?,4", {}, QUESTION),
    "input and target": ("target,id,input\n4,1,Why?", {}, QUESTION),
    "Q and A": ("Q,A\nWhy?,4", {}, QUESTION),
    "the likelier of two names": ("text,question,solution,answer\nx,Why?,y,4", {}, QUESTION),
    "named": ("Frage;Lösung\nWhy?;4", {"question": "Frage", "Answer": "lösung"}, QUESTION),
    "named over usual": ("question,answer,key\nWhy?,3,4", {"answer": "key"}, QUESTION),
    "a named column has one role": ("label,target\nWhy?,4", {"question": "label"}, QUESTION),
    "named among twins": ("question,answer,Answer\nWhy?,3,4", {"answer": "Answer"}, QUESTION),
    "rationale": ("question,answer,Rationale\nWhy?,4,So.", {}, QUESTION | {"rationale": "So."}),
    "pairs": (f"sentence1,sentence2,score\n{SENTENCES},3.5", {}, PAIR),
    "pairs as in SICK": (f"sentence_A,sentence_B,relatedness_score\n{SENTENCES},3.5", {}, PAIR),
    "pairs with a decimal comma": ("text 1;text 2;label\nIt rains.;It pours.;3,5", {}, PAIR),
    "pairs named": (f"x,y,z\n{SENTENCES},3.5", {"sentence1": "x", "sentence2": "y", "score": "z"}, PAIR),
    "pairs without scores": (f"s1,s2\n{SENTENCES}", {}, {"sentence1": "It rains.", "sentence2": "It pours."}),
    "annotators": (f"s1,s2,rater 1,rater 2\n{SENTENCES},3,4", {}, PAIR | {"annotators": [3, 4]}),
    "an annotator skipped a row": (f"s1,s2,annotator_a,annotator_b\n{SENTENCES},,3.5", {}, PAIR),
}


@pytest.mark.parametrize(("content", "columns", "expected"), FOUND.values(), ids=FOUND)
def test_columns_are_found(load, content, columns, expected):
    assert fields(load("q.csv", content, columns=columns)) == [expected]


NOT_FOUND = {
    "unusual names": (
        "Frage,Antwort\nWhy?,4",
        {},
        "are 'Frage', 'Antwort'. Name one with --column question=",
    ),
    "named but absent": ("question,key\nWhy?,4", {"answer": "gold"}, "q.csv has no column 'gold'"),
    "unknown role": ("question\nWhy?", {"anwser": "x"}, "Did you mean 'answer'?"),
    "twins": ("question,answer,Answer\nWhy?,3,4", {}, "could be the answer: 'answer', 'Answer'"),
    "first of a pair alone": ("sentence1,score\nIt rains.,3", {}, "has no sentence2 column"),
    "second of a pair alone": ("sentence2,score\nIt rains.,3", {}, "has no sentence1 column"),
    "score is a word": (
        f"s1,s2,score\n{SENTENCES},high",
        {},
        "row 2, column 'score': 'high' is not a number",
    ),
}


@pytest.mark.parametrize(("content", "columns", "message"), NOT_FOUND.values(), ids=NOT_FOUND)
def test_a_doubt_about_columns_is_an_error(load, content, columns, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load("q.csv", content, columns=columns)
