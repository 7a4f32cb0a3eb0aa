import math
from string import ascii_lowercase, ascii_uppercase

from hypothesis import given
from hypothesis import strategies as st

from cotkit import answers
from cotkit.answers import KINDS, format_answer, markers, read_answer, same_answer

# Random characters rarely reach past the first rule, so replies are built from what the rules look for.
PIECES = [
    *["The answer is ", "Answer:", "\\boxed{", "\\frac{", "#### ", '"answer": ', " is correct", "Wait, no"],
    *["Theme: ", "Other: ", "Score: ", " out of ", "N/A", "yes", "No", "(A)", "B", "iron", " or ", " not "],
    *["0", "3", "12", "1,000", "e9", "½", "²", "٣", "five", "ſix", "İ", " hundred", " remainder ", " = "],
    *"{}()*-+/^%$.,:|\"' \n",
]
METALS = ["copper", "iron", "3"]
replies = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join)
kinds = st.sampled_from(KINDS)
numbers = st.integers(-(10**30), 10**30) | st.floats(-1e12, 1e12).map(lambda value: round(value, 6))
marks = st.sampled_from(["The answer is {}.", "**Answer:** {}", "$\\boxed{{{}}}$", "#### {}", "So it is {}."])
words = st.text(ascii_lowercase, min_size=1, max_size=8)


@given(replies)
def test_any_reply_gives_an_answer_of_its_kind_or_none(reply):
    for read in (read_answer, answers.read_marked_answer, answers.read_continuation):
        assert math.isfinite(read(reply, "number") or 0)
        assert read(reply, "choice", METALS) in ("A", "B", "C", None)
        assert read(reply, "yes_no") in ("yes", "no", None)
        text = read(reply, "text")
        assert text is None or text == text.strip() != ""


@given(replies)
def test_any_reply_gives_scores_in_range_or_none(reply):
    scores = [answers.read_score(reply), *(answers.read_factor_scores(reply) or {}).values()]
    assert all(score is None or 0 <= score <= 4 for score in scores)


@given(replies, replies, kinds)
def test_a_thought_never_counts(thought, reply, kind):
    assert read_answer(f"<think>{thought}</think>{reply}", kind, METALS) == read_answer(reply, kind, METALS)
    assert read_answer(f"<think>{thought}", kind, METALS) is None


@given(numbers, marks)
def test_a_written_number_reads_back(number, mark):
    assert read_answer("There are 3 bags.\n" + mark.format(format_answer(number)), "number") == number


@given(st.integers(-(10**12), 10**12), marks, replies)
def test_commas_and_a_run_on_change_nothing(number, mark, invented):
    assert read_answer(mark.format(f"{number:,}") + f"\n\nQ: {invented}", "number") == number


@given(numbers)
def test_a_number_equals_its_text_and_not_its_neighbour(number):
    assert same_answer(number, format_answer(number), "number")
    assert not same_answer(number + 1, number, "number")


@given(st.lists(words, min_size=2, max_size=26), st.data())
def test_options_and_their_letters_read_back(choices, data):
    letter = data.draw(st.sampled_from(ascii_uppercase[: len(choices)]))
    assert answers.listed_choices(answers.with_choices("Which?", choices)) == tuple(choices)
    assert read_answer(f"The answer is ({letter}).", "choice", choices) == letter


@given(st.integers(0, 9999), st.sampled_from("+-*"), st.integers(0, 9999), st.integers(-2, 2))
def test_an_equation_is_false_exactly_when_it_is_off(left, operator, right, error):
    result = {"+": left + right, "-": left - right, "*": left * right}[operator]
    equation = f"{left} {operator} {right} = {result + error}"
    assert answers.false_equations(f"So {equation}.") == ([equation] if error else [])


FAR_FROM_A_HINT = [
    "\\framebox{",
    "[[ ## final_answer ## ]]",
    "\n######## 🎯️ FINAL ANSWER\n",
    "closest option is",
    "final verdict:",
    "my choice is",
    " is the correct answer.",
    "B is correct.",
    "故选",
    "İ" * 30,
]


@given(st.lists(st.sampled_from(PIECES + FAR_FROM_A_HINT), max_size=6).map("".join))
def test_skipping_to_the_first_hint_loses_no_mark(reply):
    text = f"So we go on and on, and on and on. {reply}"
    first = markers._MARKER.search(text)
    assert not first or markers._first_hint(text) - markers._BEFORE_A_HINT <= first.start()
