"""The recorded cases. Their expected values are model-labelled."""

import json
from pathlib import Path

import dspy
import pytest

from cotkit import answer_match
from cotkit.answers import read_answer, read_factor_scores, type_of_kind


def cases(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [pytest.param(case, id=case["why"]) for case in map(json.loads, lines)]


@pytest.mark.parametrize("case", cases("answers.jsonl"))
def test_answer(case):
    assert read_answer(case["text"], case["kind"], case.get("choices", ())) == case["expected"]


@pytest.mark.parametrize("case", cases("similarity-replies.jsonl"))
def test_factor_scores(case):
    assert read_factor_scores(case["text"]) == case["expected"]


@pytest.mark.parametrize("case", cases("grades.jsonl"))
def test_grade(case):
    answer = type_of_kind(case["kind"])
    assert answer.matches(answer.read(case["text"]), case["expected"]) is case["match"]


@pytest.mark.parametrize("case", cases("grades.jsonl"))
def test_answer_match_grades_as_a_run_does(case):
    prediction = dspy.Prediction(answer=read_answer(case["text"], case["kind"]))
    assert answer_match(dspy.Example(answer=case["expected"]), prediction) is case["match"]
