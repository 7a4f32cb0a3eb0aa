import pytest

from cotkit.answers import is_guess, listed_choices, read_answer, with_choices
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


ROOMS = ["cellar", "attic", "kitchen", "garage", "porch"]
COLOURS = ["red", "orange", "yellow", "green", "blue", "violet", "brown", "black", "white", "grey"]
TIMES = ["12 minutes", "18 minutes", "24 minutes", "30 minutes", "none of these"]
LISTING = "A) cellar\nB) attic\nC) kitchen\nD) garage\nE) porch\n"

AMONG_ROOMS = {
    "bare letter": ("C", "C"),
    "bare lower case": ("c.", "C"),
    "bare bold": ("**D**", "D"),
    "letter and text": ("B. attic", "B"),
    "square brackets": ("Answer: [E]", "E"),
    "option": ("The correct option is D.", "D"),
    "the answer is option": ("The answer is option b.", "B"),
    "cue": ("Therefore, among A through E, the answer is C.", "C"),
    "cue and text": ("Therefore, among A through E, the answer is the porch.", "E"),
    "box with brackets": (r"\boxed{\textbf{(C)}}", "C"),
    "mathematics": ("The answer is $B$.", "B"),
    "full-width": ("答案是（Ｂ）", "B"),
    "JSON": ('{"answer": "d", "why": "A is wrong"}', "D"),
    "fields": ("[[ ## answer ## ]]\nA\n\n[[ ## completed ## ]]", "A"),
    "next line": ("The answer is:\n\n(D) garage", "D"),
    "lower-case a": ("the answer is a.", "A"),
    "article a": ("The answer is a kitchen.", "C"),
    "article A opens": ("A garage is where cars go.", "D"),
    "article A and no option": ("A good question, and a hard one.", None),
    "article after the label": ("Answer: A kitchen", "C"),
    "A with a comma": ("The answer is A, the cellar.", "A"),
    "A with its text": ("Answer: A cellar", "A"),
    "I choose": ("I would go with B here.", "B"),
    "I choose A": ("I would pick A over the rest.", "A"),
    "is correct": ("Option C is correct, while B is too cold.", "C"),
    "is the best": ("(B) is the best answer.", "B"),
    "text in capitals": ("The answer is **Kitchen**.", "C"),
    "text in a box": (r"\boxed{\text{attic}}", "B"),
    "text in the plural": ("Cars are kept in garages.", "D"),
    "letter outweighs text": ("The answer is (B) kitchen.", "B"),
    "rejected after": ("The answer is B, not A.", "B"),
    "rejected first": ("The answer is not A but C.", "C"),
    "rejected text": ("It is not the attic but the cellar.", "A"),
    "only rejected": ("The answer is not (B).", None),
    "opens by rejecting": ("(A) is wrong, so it must be (C).", "C"),
    "cut off": ("The attic is dry, and next we look at the", None),
    "elimination": ("A and B are wrong, which leaves D.", "D"),
    "rejections follow an opening": ("C. The attic (B) is too dusty.", "C"),
    "rejections follow a choice": ("I choose (C). Option (A) is for wine.", "C"),
    "listing after": ("The answer is (B).\n" + LISTING, "B"),
    "listing alone": (LISTING, None),
    "listing in one line": ("(A) cellar (B) attic (C) kitchen (D) garage (E) porch", None),
    "listing with a verdict": ("A) cellar: incorrect\nB) attic: correct\nC) kitchen: incorrect", "B"),
    "correction without a mark": ("The answer is A. No wait, it's D.", "D"),
    "correction with actually": ("The answer is (A). Actually, (C) fits better.", "C"),
    "single quotes": ("The correct answer is 'A'.", "A"),
    "closed thought": ("<think>The answer is (A).</think>\n(E)", "E"),
    "run-on": ("(B)\n\nQ: Where do cars go?\nA: (D)", "B"),
    "answer prefix": ("A: It must be the kitchen.", "C"),
    "hedge": ("The answer is A or B.", None),
    "hedge in brackets": ("It could be (B) or (C).", None),
    "hedge in text": ("The answer is the attic or the porch.", None),
    "no such letter": ("The answer is (G).", None),
    "no option fits": ("None of the options is right.", None),
    "other text": ("The answer is bathroom.", None),
    "word that opens with a letter": ("The answer is Definitely unclear.", None),
    "refusal that names options": ("I cannot decide between the attic and the porch.", None),
    "refusal that names one": ("I cannot tell whether it is the attic.", None),
    "empty": ("", None),
}

AMONG_OTHERS = {
    "I think": ("Answer: I think it is F.", COLOURS, "F"),
    "I'm": ("I'm sure that the answer is (H).", COLOURS, "H"),
    "I in brackets": ("I pick (I).", COLOURS, "I"),
    "I with a reason": ("The answer is I because snow is pale.", COLOURS, "I"),
    "I refuse": ("Answer: I don't know.", COLOURS, None),
    "i.e.": ("The answer is, i.e., green.", COLOURS, "D"),
    "text inside a word": ("I am bored and tired.", COLOURS, None),
    "shorter text": ("The answer is sea.", ["sea lion", "seal", "sea"], "C"),
    "longer word": ("It is a seal.", ["sea", "seal"], "B"),
    "value": ("The answer is 24.", TIMES, "C"),
    "value in a box": (r"\boxed{18}", TIMES, "B"),
    "value of no option": ("The answer is 2.", TIMES, None),
    "value inside another": ("So it takes 112 minutes.", TIMES, None),
    "none of these is an option": ("None of the options matches.", TIMES, "E"),
    "refusal is an option": ("It cannot be determined.", ["5", "cannot be determined"], "B"),
    "letter in an option": ("The answer is vitamin C.", ["vitamin C", "iron", "zinc"], "A"),
    "letter as a unit": ("Water boils at 100 °C.", ["hot", "cold", "warm"], None),
    "date": ("So it is 05/01/2021.", ["05/01/2020", "05/01/2021"], "B"),
    "no options given": ("The answer is (G).", [], "G"),
}


@each(("reply", "expected"), AMONG_ROOMS)
def test_choice(reply, expected):
    assert read_answer(reply, "choice", ROOMS) == expected


@each(("reply", "choices", "expected"), AMONG_OTHERS)
def test_choice_depends_on_the_options(reply, choices, expected):
    assert read_answer(reply, "choice", choices) == expected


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
