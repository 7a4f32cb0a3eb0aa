from cotkit.answers import split_thought, trim_run_on
from tests.answers.tables import each

THOUGHTS = {
    "none": (" Five. ", "", "Five."),
    "closed": ("<think>\nFour?\n</think>\n\nFive.", "Four?", "Five."),
    "opened by the template": ("Four?</think>Five.", "Four?", "Five."),
    "never closed": ("<think>Four?", "Four?", ""),
    "empty": ("<think></think>Five.", "", "Five."),
    "two": ("<think>Three?</think><think>Four?</think>Five.", "Three?\nFour?", "Five."),
    "other tags": ("[THINK]Four?[/THINK]Five.", "Four?", "Five."),
    "the word alone": ("I think five.", "", "I think five."),
}

RUN_ONS = {
    "Q": ("She has 4.", "\n\nQ: How many has he?"),
    "same line": ("She has 4.", " Q: How many has he?"),
    "bold": ("The answer is 4.", "\n\n**Question 2:** How many has he?"),
    "problem": ("2 + 2 = 4", "\nProblem: Add 3 and 3."),
    "user": ("She has 4.", "\nUser: Thanks"),
    "stop token": ("She has 4.", "<|endoftext|>Once upon a time"),
    "after an echo": ("Q: How many?\nA: She has 4.", "\nQ: And he?"),
}

WHOLE = {
    "opening echo": "\nQ: How many?\nA: 4",
    "restated task": "Let us begin.\nQuestion: How many are left?\nThere are 4.",
    "introduced": "We are asked:\nQ: How many?\nThere are 4.",
    "inside a word": "See the FAQ: there are 4.",
    "a point named Q": "The point Q: (3, 4) is 5 away.",
}


@each(("reply", "thought", "final"), THOUGHTS)
def test_split_thought(reply, thought, final):
    assert split_thought(reply) == (thought, final)


@each(("reply", "run_on"), RUN_ONS)
def test_run_on_is_cut(reply, run_on):
    assert trim_run_on(reply + run_on) == reply


@each("reply", WHOLE)
def test_own_words_are_kept(reply):
    assert trim_run_on(reply) == reply
