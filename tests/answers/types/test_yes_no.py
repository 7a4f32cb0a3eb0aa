import pytest

from cotkit.answers import read_answer, truth
from tests.answers.tables import each

CASES = {
    "bare": ("no", "no"),
    "exclaimed": ("YES!", "yes"),
    "bold opening": ("**No** - ice floats.", "no"),
    "opening without a comma": ("Yes it can.", "yes"),
    "opening on its own line": ("No\nPenguins cannot fly.", "no"),
    "quoted": ('The answer is "No".', "no"),
    "box": (r"\boxed{\text{Yes}}", "yes"),
    "cue": ("Therefore, the answer (Yes or No) is No.", "no"),
    "label that echoes both": ("Answer (yes/no): yes", "yes"),
    "both echoed, then one": ("Is it yes or no? No.", "no"),
    "JSON boolean": ('{"answer": false}', "no"),
    "true": ("The answer is True.", "yes"),
    "fields": ("[[ ## answer ## ]]\nyes\n\n[[ ## completed ## ]]", "yes"),
    "concluding": ("It was flipped twice. So yes, it is heads up.", "yes"),
    "last word": ("Can a pig fly? It has no wings. No.", "no"),
    "determiner opens": ("No mammal has gills, so the answer is yes.", "yes"),
    "no one": ("No one flipped it. Yes, it is heads up.", "yes"),
    "no doubt": ("There is no doubt about it: yes.", "yes"),
    "qualified": ("The answer is no in this case.", "no"),
    "reconsidered": ("Yes, at first glance. But on reflection, no.", "no"),
    "no longer": ("The answer is no longer clear.", None),
    "determiner alone": ("There is no evidence either way.", None),
    "hyphenated": ("No-one can say.", None),
    "inside words": ("Nobody noticed her eyes.", None),
    "later yes in an explanation": ("No. Some would say yes, but they are wrong.", "no"),
    "yes after the mark": ("The answer is no, although yes is tempting.", "no"),
    "rejected first": ("The answer is not yes, but no.", "no"),
    "correction without a mark": ("Yes. Wait, no, it was flipped again.", "no"),
    "correction after a mark": ("The answer is yes. Actually, no.", "no"),
    "retraction that is not a verdict": ("The answer is no. Wait, no, I miscounted. Yes.", "yes"),
    "run-on": ("The answer is no.\n\nQ: Is ice cold?\nA: The answer is yes.", "no"),
    "open thought": ("<think>The answer is yes, unless", None),
    "both": ("The answer is yes and no.", None),
    "both in two clauses": ("Maybe yes, maybe no.", None),
    "depends": ("Answer: it depends.", None),
    "supposed": ("The answer is yes. If the answer is no, it broke.", "yes"),
    "statement only": ("The coin is tails up.", None),
    "empty": ("", None),
}


@each(("reply", "expected"), CASES)
def test_yes_no(reply, expected):
    assert read_answer(reply, "yes_no") == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["yes", "Y", "TRUE", "t", "1", " Yes. ", "WAHR", "VRAI", "VERO", "ИСТИНА", True, 1, 1.0], True),
        (["no", "N", "False", "f", "0", "No.", "FALSCH", "FAUX", "FALSO", "FAŁSZ", False, 0, 0.0], False),
        (["", "maybe", "yes or no", "2", "10", "0.5", "n/a", None], None),
    ],
)
def test_truth(words, expected):
    assert [word for word in words if truth(word) is not expected] == []
