"""The bundled problems and pairs."""

import ast
import json
import operator
from fractions import Fraction
from importlib.resources import files

import pytest

from cotkit.data import TASKS, load_task

OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def bundled(name):
    text = (files("cotkit.data") / "samples" / f"{name}.jsonl").read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()]


PROBLEMS = bundled("sample")
TREES = [ast.parse(problem["expression"], mode="eval").body for problem in PROBLEMS]


def value(node):
    if isinstance(node, ast.BinOp):
        return OPERATIONS[type(node.op)](value(node.left), value(node.right))
    return Fraction(str(node.value))


def operations(tree):
    return [type(node.op) for node in ast.walk(tree) if isinstance(node, ast.BinOp)]


@pytest.fixture(scope="module")
def sample():
    return load_task("sample")


@pytest.mark.parametrize("position", range(len(PROBLEMS)))
def test_answer_follows_from_its_expression(sample, position):
    assert Fraction(str(sample.examples[position].answer)) == value(TREES[position])


def test_problems_take_one_to_five_steps_and_all_four_operations():
    assert {len(operations(tree)) for tree in TREES} == {1, 2, 3, 4, 5}
    assert {each for tree in TREES for each in operations(tree)} == set(OPERATIONS)


def test_problems_differ_and_show_the_model_only_the_question(sample):
    assert len({example.question for example in sample.examples}) == TASKS["sample"].rows == 100
    assert {tuple(example.inputs().keys()) for example in sample.examples} == {("question",)}


def test_pairs_span_their_scale():
    task = load_task("sample-pairs")
    scores = [example.score for example in task.examples]
    assert (task.kind, len(scores)) == ("similarity", TASKS["sample-pairs"].rows)
    assert (min(scores), max(scores)) == task.scale == (0, 4)
    assert set(task.examples[0].inputs().keys()) == {"sentence1", "sentence2"}


def test_pairs_are_marked_model_labelled():
    assert {pair["labels"] for pair in bundled("sample-pairs")} == {"model-labelled"}
    assert "model-labelled" in TASKS["sample-pairs"].credit
