import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotkit.selectors import count_steps, find_vocabulary, operators
from cotkit.selectors.patterns import keywords
from tests.shared import shared

STEPS = {
    "sentences": ("Add them. That is 5. Done", 3),
    "lines": ("Add them\r\nThat is 5", 2),
    "a decimal point": ("It costs 2.50 each.", 1),
    "blank lines": ("One.\n\n\nTwo.\n", 2),
    "list numbers": ("1. Add.\n2. Halve.\n**3.** Stop.", 3),
    "a rule": ("One.\n---\nTwo.", 2),
    "nothing": ("", 0),
}


@pytest.mark.parametrize(("rationale", "steps"), STEPS.values(), ids=STEPS)
def test_count_steps(rationale, steps):
    assert count_steps(rationale) == steps


OPERATORS = {
    "in order, with repeats": ("2 + 3 = 5, 5 * 2 + 1", "+ * +"),
    "no spaces": ("2+3*4/2-1", "+ * / -"),
    "x between numbers": ("3 x 4 and 3x4", "* *"),
    "x after a unit": ("3 boxes x $4", "*"),
    "x in a word": ("Six boxes next to Max", ""),
    "x as a variable": ("Let x be the cost, so x = 4", ""),
    "signs": ("6 × 2 ÷ 3 − 1", "* / -"),
    "LaTeX": (r"6 \times 2 \div \frac{1}{2}", "* / /"),
    "a hyphen": ("A well-known 5-year plan", ""),
    "a range": ("It takes 3-4 days", ""),
    "a negative number": ("It is -5 outside", ""),
    "bullets": ("- one\n* two\n+ three", ""),
    "bold": ("**Total**: 5, **2** more", ""),
    "a date": ("On 05/01/2021 and 2021-05-01", ""),
    "units and alternatives": ("60 km/h and/or more", ""),
    "subtraction after a unit": ("14 jars - 6 jars", "-"),
    "percent and comparisons": ("20% of 5 < 3 and 4 > 2", "% < >"),
    "arrows and tags": ("a -> 5 <b>6</b>", ""),
}


@pytest.mark.parametrize(("rationale", "expected"), OPERATORS.values(), ids=OPERATORS)
def test_operators(rationale, expected):
    assert operators(rationale) == expected.split()


KEYWORDS = {
    "case and inflection": (["swap", "trade", "switch"], "SWAPPING, traded, Switches", "swap trade switch"),
    "not inside a word": (["day", "yesterday"], "Yesterday, today and Monday", "yesterday"),
    "a phrase": (["heads up"], "It is heads-up, then Heads  up", "heads up heads up"),
    "a plural's singular": (["swaps"], "They swap and swapped", "swaps swaps"),
    "signs are not patterns": (["(", "c++"], "c++ (", "c++ ("),
    "a script with no spaces": (["交换"], "他们交换了球", "交换"),
    "no keywords": ([], "anything", ""),
}


@pytest.mark.parametrize(("vocabulary", "rationale", "expected"), KEYWORDS.values(), ids=KEYWORDS)
def test_keywords(vocabulary, rationale, expected):
    assert " ".join(keywords(vocabulary)(rationale)) == expected


@given(st.lists(st.tuples(st.integers(0, 9999), st.sampled_from("+-*/"), st.integers(0, 9999)), max_size=8))
def test_a_pattern_ignores_the_list_style(sums):
    steps = [f"Now {left} {sign} {right} gives more" for left, sign, right in sums]
    for rationale in (
        ". ".join(steps),
        "\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)),
        "".join(f"- {step}\n\n" for step in steps),
    ):
        assert (count_steps(rationale), operators(rationale)) == (len(sums), [sign for _, sign, _ in sums])


FOUND = {"coin": {"head", "tails"}, "date": {"day", "week", "month", "year"}, "tracking": {"swap", "trade"}}


@pytest.mark.parametrize("task", FOUND)
def test_the_vocabulary_of_real_rationales_has_the_papers_words(task):
    lines = shared(f"data/transcripts/gpt3.{task}.jsonl").read_text(encoding="utf-8").splitlines()
    assert set(find_vocabulary([json.loads(line)["rationale"] for line in lines])) >= FOUND[task]


@pytest.mark.parametrize("rationales", [["42", "7"], ["The answer is yes."], ["same words", "same words"]])
def test_nothing_to_tell_apart_gives_no_vocabulary(rationales):
    assert find_vocabulary(rationales) == []
