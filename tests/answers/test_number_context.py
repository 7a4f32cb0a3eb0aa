import pytest

from cotkit.answers import read_answer

# Each is read after "The answer is", after "Answer:" and in a box.
BOUNDS = [
    *["<60", "> 5", ">=12", "≤ 7", "≥3", "⩾ 3", "x > 4", "n <= 9", "x != 2", "2 < x < 5", "7 < x", "50+"],
    *[r"$x \geq 3$", r"\leq 10", r"x \neq 0", r"\lt 4", r"0 \le t \le 1", r"\text{at least } 6", "&lt;8"],
    *[
        "less than 8",
        "at least 12",
        "at most $40",
        "no more than 9",
        "fewer than ten",
        "over 100",
        "under 5%",
    ],
    *["up to 30", "just below 2.5", "greater than or equal to 4", "5 or more", "18 or over", "12 at most"],
    *["20 years or less", "in excess of 70", "above -3", "more than 25 apples", "10 or more pens"],
    *["a minimum of 5", "any value above 7"],
]
SEVERAL = [
    *["(2, 6)", "(2,6)", "[1, 4)", r"\left(-1, 3\right)", r"(-\infty, 3]", r"[2, \infty)", "(100,200)"],
    *[r"\{1, 2, 3\}", "1,2,3", "-3, 5", "2 and 7", "4; 9", "x = 2, y = 3", "x = 1 or x = 4", "(x, 3)"],
    *[r"\left(\frac{1}{2}, 3\right)", r"(3, \frac{\pi}{2})", r"\pm 3", "±2", r"1 \pm \sqrt{2}", "+/-4"],
    *["10–12", "10 to 12", "from 3 to 5", "3~5", "3 cm and 5 cm", r"2 \text{ or } 3", "x_1 = 2, x_2 = 5"],
    *[r"\begin{pmatrix} 4 \\ 9 \end{pmatrix}", r"\langle 1, 2 \rangle", "3, 3", "1.5, 2.5", "[0, 100]"],
    *[r"2, \sqrt{3}", "5 (or 6)", "5, possibly 6"],
]
FORMULAS = ["x + 1", "3k+1", r"\log 2", "3.11.2", "n/2", "1 - x", "2 + 3i"]
VALUES = {
    "(12)": 12,
    "(1,000)": 1000,
    "<60>": 60,
    "-> 8": 8,
    "=> 8": 8,
    "5 more than Tom": 5,
    "~60": 60,
    "12, 3 more than Tom": 12,
    "30, which is more than 25": 30,
    "40 over 5 days": 40,
    "x = -2": -2,
    "2{,}5": 2.5,
    "1,250": 1250,
    "9<br>": 9,
    "0.5, or more precisely half": 0.5,
    "7 (3, as before)": 7,
}
SENTENCES = {
    "So there are more than 25 pupils.": None,
    "It takes at least 3 hours.": None,
    "So the point is (2, 6).": None,
    "The roots are -3 and 5.": None,
    "Therefore x = 2 or x = 3.": None,
    "The answer is less than 60, since 5 * 13 = 65.": None,
    "The answer is at least 12. We have 3 boxes.": None,
    r"\boxed{-3,5}": None,
    r"\boxed{5!}": None,
    r"The roots are $\boxed{-3}$ and $\boxed{5}$.": None,
    '{"answer": [2, 6]}': None,
    "<result>12</result>": 12,
    "So she needs at least 7 buses.": 7,
    "That adds up to 25.": 25,
    "The answer is at least 6.4, so we take 7.": 7,
    "The answer must be less than 60. So it is 7 * 8 = 56.": 56,
    "Since 30 > 25, she keeps 30.": 30,
    "In 2020, 15 people came.": 15,
    "The sum of 3 and 5 is 8.": 8,
    "Answer:\n> 42": 42,
    "The answer is 5!": 5,
}
HEDGES = [
    *[
        "A/C",
        "A / C",
        "(A)/(C)",
        "b/d",
        "A, C",
        "A & C",
        "B and D",
        "A and/or B",
        "AC",
        "A-C",
        "A; B",
        "[A, C]",
    ],
    *["copper/zinc", "copper or zinc", "a or c", "A|B", "N/A", "A) copper / C) tin", "B (zinc)/C"],
]


def read_in_each_mark(words, kind, choices=()):
    marks = ("The answer is {}.", "**Answer:** {}", "So $\\boxed{{{}}}$.")
    return [read_answer(mark.format(words), kind, choices) for mark in marks]


@pytest.mark.parametrize("words", BOUNDS + SEVERAL + FORMULAS)
def test_a_bound_or_a_part_is_no_value(words):
    assert read_in_each_mark(words, "number") == [None] * 3


@pytest.mark.parametrize(("words", "value"), VALUES.items())
def test_a_value_that_looks_like_one(words, value):
    assert read_in_each_mark(words, "number") == [value] * 3


@pytest.mark.parametrize(("reply", "expected"), SENTENCES.items())
def test_sentences(reply, expected):
    assert read_answer(reply, "number") == expected


@pytest.mark.parametrize("words", HEDGES)
def test_several_options_are_no_choice(words):
    assert read_in_each_mark(words, "choice", ["copper", "zinc", "tin", "lead"]) == [None] * 3
