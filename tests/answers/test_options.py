import pytest

from cotkit.answers import listed_choices, with_choices
from cotkit.errors import InputError
from tests.answers.tables import each

LISTS = {
    "inline": "Which? (A) iron (B) red oak (C) 3.5",
    "after a heading": "Which? Answer Choices: (A) iron (B) red oak (C) 3.5",
    "lines": "Which?\nA. iron\nB. red oak\nC. 3.5",
    "bullets": "Which?\n- A) iron\n- B) red oak\n- C) 3.5",
    "lower case": "Which? a) iron, b) red oak, c) 3.5",
    "square brackets": "Which? [A] iron [B] red oak [C] 3.5",
    "instruction after": "Which?\nA: iron\nB: red oak\nC: 3.5\nGive one letter.",
    "letter in the stem": "Which is like (A) above? (A) iron (B) red oak (C) 3.5",
}

NO_LISTS = {
    "plain": "What is 2 + 2?",
    "one option": "Is (A) right?",
    "parts of a problem": "A car drives. (a) How far? (b) How long?",
    "functions": "Find P(A) and P(B).",
    "named trains": "Train A leaves before train B. When do they meet?",
    "cited": "Compare (A) and (B) in the figure.",
    "named in sentences": "Tom walks from A. Ann walks from B. When do they meet?",
}


@each("question", LISTS)
def test_listed(question):
    assert listed_choices(question) == ("iron", "red oak", "3.5")


@each("question", NO_LISTS)
def test_not_listed(question):
    assert listed_choices(question) == ()


def test_an_option_may_cite_others():
    choices = ("iron", "tin", "both (A) and (B)", "neither")
    assert listed_choices(with_choices("Which?", choices)) == choices


def test_no_options_leave_the_question_alone():
    assert with_choices("Which?", []) == "Which?"


def test_more_options_than_letters():
    with pytest.raises(InputError, match="27 options"):
        with_choices("Which?", ["x"] * 27)


def test_options_under_a_heading_may_be_questions():
    assert listed_choices("Which is rude?\nOptions:\n(A) May I?\n(B) What?") == ("May I?", "What?")
