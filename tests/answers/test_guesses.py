import pytest

from cotkit.answers import is_guess

# A rationale that picks B, the text of that option, and whether it is a guess.
CASES = [
    ("So it is 905. The answer is (B) 905.", "905", False),
    ("So it is 950. The answer is (B) 905.", "905", True),
    ("So it is 950. The answer is B) 905.", "905", True),
    ("So it is 950. The answer is B.", "905", True),
    ("So it is 950. The answer is **(B) $905**.", "$905", True),
    ("(B) 905 looks right. So it is (B) 905.", "905", True),
    ("13500 - 2700 = 10800, so (B) 10,800 dentists.", "10,800 dentists", False),
    (r"The chance is \frac{1}{2}, so (B) 0.5.", "0.5", False),
    ("It comes to $10,000,000, so (B) 10 million.", "10 million", False),
    ("It comes to 5, so (B) -5.", "-5", True),
    ("It comes to 6, so (B) 7.", 7, True),
    ("It comes to 6, so (B) None of these.", "None of these", False),
    ("It comes to 6, so (B) 2 and 3.", "2 and 3", False),
    ("It is the day after, so (B) 05/01/2021.", "05/01/2021", False),
]


@pytest.mark.parametrize(("rationale", "option", "guess"), CASES)
def test_an_option_that_is_one_number_must_be_in_the_working(rationale, option, guess):
    assert is_guess(rationale, "B", ["1", option]) is guess


@pytest.mark.parametrize(
    ("answer", "choices"), [(None, ["1", "2"]), ("C", ["1", "2"]), (2, ["1", "2"]), ("A", ())]
)
def test_an_answer_that_is_no_option_is_no_guess(answer, choices):
    assert not is_guess("It comes to 6.", answer, choices)
