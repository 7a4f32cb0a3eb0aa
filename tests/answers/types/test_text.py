import pytest

from cotkit.answers import read_answer
from tests.answers.tables import each

CASES = {
    "bare": ("Lisbon", "Lisbon"),
    "bare with a full stop": ("Lisbon.\n", "Lisbon"),
    "single quotes": ("The answer is 'nkey'.", "nkey"),
    "curly quotes": ("The answer is “blue whale.”", "blue whale"),
    "backticks": ("The answer is `abc`.", "abc"),
    "italics": ("The answer is *Hamlet*.", "Hamlet"),
    "bold sentence": ("**The answer is Oslo.**", "Oslo"),
    "bold label only": ("**Final Answer:** Oslo", "Oslo"),
    "bold label, colon outside": ("**Answer**: Oslo", "Oslo"),
    "bold and quotes": ('Answer: **"yrs"**', "yrs"),
    "box in dollars": (r"The answer is $\boxed{\text{New York}}$.", "New York"),
    "plain box": (r"\boxed{olleh}", "olleh"),
    "next line": ("The answer is:\n\nmaple", "maple"),
    "hashes": ("The letters are o and k.\n#### ok", "ok"),
    "fields": ("[[ ## answer ## ]]\nred fox\n\n[[ ## completed ## ]]", "red fox"),
    "tags": ("<answer>red fox</answer>", "red fox"),
    "JSON": ('{"answer": "red fox", "why": "fur"}', "red fox"),
    "sentence after": ("The answer is Paris. It lies on the Seine.", "Paris"),
    "reason after": ("The answer is iron, because it rusts.", "iron"),
    "apostrophe": ("The answer is O'Brien's dog.", "O'Brien's dog"),
    "initial": ("The answer is John F. Kennedy.", "John F. Kennedy"),
    "several initials": ("The answer is J. R. R. Tolkien.", "J. R. R. Tolkien"),
    "letter that is no initial": ("The answer is vitamin C. It is in fruit.", "vitamin C"),
    "abbreviation": ("The answer is St. Louis.", "St. Louis"),
    "own full stop": ("The answer is Washington, D.C.", "Washington, D.C."),
    "inner point": ("The answer is Node.js.", "Node.js"),
    "leading zeros": ("The answer is 007.", "007"),
    "date": ("The answer is 05/01/2021.", "05/01/2021"),
    "underscore": ("The answer is snake_case.", "snake_case"),
    "other script": ("答案是北京。", "北京"),
    "correction": ("The answer is cat. No, reversed the answer is tac.", "tac"),
    "closing tag only": ("The answer is gas?\n</think>\nsteam", "steam"),
    "quoted at the end": ('The letters are a and b. Together they give "ab".', "ab"),
    "last line": ("Take each last letter and join them.\n\nerp", "erp"),
    "reasoning only": ("First take the letters. Then join them all.", None),
    "open thought": ("<think>The answer is cat", None),
    "cut off after the mark": ("The answer is", None),
    "cut off after the label": ("Answer:", None),
    "empty box": (r"\boxed{}", None),
    "refusal": ("I'm sorry, but I cannot answer that.", None),
    "unknown": ("The answer is unknown.", None),
}


@each(("reply", "expected"), CASES)
def test_text(reply, expected):
    assert read_answer(reply, "text") == expected


SYMBOLS = [
    ") ]",
    "} >",
    "> ) ]",
    "]",
    ">",
    "< >",
    "%",
    "+",
    "==",
    "<=",
    "&&",
    "#",
    "@",
    "//",
    "∅",
    "→",
    ":)",
    "👍",
]
FORMULAS = [
    *[r"\begin{bmatrix} 1 & 2 \\ 3 & 4 \end{bmatrix}", r"\begin{cases} 1 \\[2pt] 0 \end{cases}", "n!", "5!"],
    *[r"\{1, 2\}", r"\left\{ x \right.", "(n-1)! + 1", "z^*", "a_1 + a_2", "f'(x)", "[2, 5)", "|x|"],
    *[r"\frac{1}{2}\,x", "a*b", r"1, 2, \ldots", r"\begin{pmatrix}1\\(a)\end{pmatrix}", "x > 3"],
]
LITERAL = {
    "The answer is *.": "*",
    "The answer is $.": "$",
    "The answer is -.": "-",
    'The answer is ";".': ";",
    "The answer is `__init__`.": "__init__",
    r"\boxed{\%}": "%",
    r"\boxed{\} ]}": "} ]",
    "Answer:\n```\n) ]\n```": ") ]",
    "The answer is ) ], because two are open.": ") ]",
    "**The answer is ] }.**": "] }",
    "#### ) )": ") )",
    ") ]": ") ]",
    "Final answer: *": "*",
    "The answer is `**`.": "**",
    "The answer is x**2.": "x**2",
    "Answer: →\nOslo": "Oslo",
    r"\boxed{5 \text{ cm}}": "5 cm",
    "The answer is >5.": ">5",
    "Answer:\n> Oslo": "Oslo",
    "The answer is Oslo!": "Oslo",
    "The answer is Jan. 5, 2020.": "Jan. 5, 2020",
    "The answer is 10:30 a.m. on Monday.": "10:30 a.m. on Monday",
    "The answer is 4:20 p.m.": "4:20 p.m.",
    "The answer is ...": None,
    "The answer is ___.": None,
    "The answer is $": None,
    "**Answer:**": None,
    "The answer is:\n\\[": None,
    "The answer is <your answer>.": None,
    "...": None,
}


@pytest.mark.parametrize("symbols", SYMBOLS)
def test_symbols_are_an_answer(symbols):
    marks = ["So the answer is {}.", "Final answer: {}", "**Answer:** {}", "Answer: **{}**", "Answer: `{}`"]
    assert {read_answer(mark.format(symbols), "text") for mark in marks} == {symbols}


@pytest.mark.parametrize("formula", FORMULAS)
def test_latex_survives(formula):
    marks = ["$\\boxed{{{}}}$.", "The answer is ${}$.", "Answer: \\({}\\)", "The answer is:\n\\[\n{}\n\\]"]
    assert {read_answer(mark.format(formula), "text") for mark in marks} == {formula}


@pytest.mark.parametrize(("reply", "expected"), LITERAL.items())
def test_marks_that_belong_to_the_answer_and_marks_that_do_not(reply, expected):
    assert read_answer(reply, "text") == expected
