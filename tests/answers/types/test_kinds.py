import pytest

from cotkit.answers import KINDS, kind_of_replies, read_answer, read_continuation, read_marked_answer
from cotkit.errors import InputError
from tests.answers.tables import each

METALS = ["copper", "iron", "zinc"]

MARKED = {
    "phrase": ("So the answer is 12 eggs.", "number", 12),
    "label": ("Answer: iron", "choice", "B"),
    "hashes": ("#### no", "yes_no", "no"),
    "last number": ("So she has 12 eggs.", "number", None),
    "opening verdict": ("Yes, it is.", "yes_no", None),
    "label that heads the working": ("Answer: Take the 3 bags. Each holds 4.", "number", None),
    "clause with several numbers": ("The answer is that 2 pears cost more than 3 figs.", "number", None),
    "mark of another kind": ("The answer is that it shows heads.", "yes_no", None),
    "taken back": ("The answer is 12. No wait, there are 13.", "number", None),
    "only in the thought": ("<think>The answer is 12.</think>She has 12.", "number", None),
}

CONTINUATIONS = {
    "number": (" 42.", "number", 42),
    "colon": (":\n\n1,792 grams of the 6310", "number", 1792),
    "equation": (" 6 * 7 = 42.", "number", 42),
    "worked out again": (":\n\n3 x 4 = 12\n2 x 5 = 10\n\nThe total is $22.", "number", 22),
    "equation, then a remark": (" 6 * 7 = 42.\nThe first row has 6.", "number", 42),
    "sentence": (" Tom has 9 pens.", "number", 9),
    "fresh start": ("Sure! With 3 bags, the answer is 12.", "number", 12),
    "run-on": (" 7.\n\nQ: What is 1 + 1? A: The answer is 2.", "number", 7),
    "number only in what follows": (" not clear. She had 3 bags.", "number", None),
    "letter": (" (C) zinc.", "choice", "C"),
    "option text": (" iron.", "choice", "B"),
    "verdict": (" No, it is not.", "yes_no", "no"),
    "text": (' "erp". The letters are e, r and p.', "text", "erp"),
    "empty": ("", "text", None),
    "afresh": ("The shelf starts with 14 jars. 6 are sold. 8 are left.", "number", 8),
    "afresh, in paragraphs": (" The shelf has 14 jars.\n\nSix go.\n\nSo it has 8.", "number", 8),
    "afresh, with a number first": ("14 jars are on the shelf. 6 are sold. 8 remain.", "number", 8),
    "afresh, in a list": ("1. Start with 14.\n2. Take 6, so 8 are left.", "number", 8),
    "afresh, with a sum first": ("She has 2 * 7 = 14 jars. She sells 6. The answer is 8.", "number", 8),
    "afresh, and cut off": ("The shelf starts with 14 jars. Then 6 of", "number", None),
    "afresh, and cut off in a result": ("The shelf starts with 14 jars. 14 + 111 = 12", "number", None),
    "afresh, with no conclusion": ("The shelf starts with 14 jars. 6 are sold.", "number", None),
    "afresh, and cut off before a number": ("The shelf starts with 14 jars. Then the sh", "number", None),
    "afresh, in words": ("The shelf starts with 14 jars. Six go. It holds eight.", "number", None),
    "afresh, as text": ("The shelf starts with 14 jars. 6 go. 8 are left.", "text", None),
    "sentence, then a courtesy": ("Tom has 9 pens. I hope this helps!", "number", 9),
    "afresh, with options": ("Copper is a poor fit here. So it is zinc.", "choice", "C"),
    "afresh, with a verdict": ("The coin starts heads up. It is flipped. So no.", "yes_no", "no"),
    "afresh, with text": ("Sure! It lies in Peru. The answer is Lima.", "text", "Lima"),
    "a value, then its working": ("8 jars. The shelf starts with 14, and 6 go.", "number", 8),
}

REPLIES = {
    "marked numbers": (["The answer is $12.", r"\boxed{3}"], "number"),
    "unmarked number": (["So she has 7 pens."], "number"),
    "verdicts over numbers": (["It was flipped 3 times. The answer is no."], "yes_no"),
    "word after numbers": (["There are 2 words. The answer is ek."], "text"),
    "date": (["The answer is 05/01/2021."], "text"),
    "year in a sentence": (["Austen wrote it in 1813."], "text"),
    "name with a number": (["The answer is Apollo 11."], "text"),
    "unmarked name": (["The first to land was Apollo 11."], "text"),
    "a count after a name": (["So she gives Tom 12 apples."], "number"),
    "a sentence after the label": (["Answer: Tom has 9."], "number"),
    "majority": (["The answer is 1.", "The answer is 2.", "The answer is Rome."], "number"),
    "tie": (["The answer is 1.", "The answer is yes."], "text"),
    "empty replies have no vote": (["", "<think>Hm", "The answer is 1."], "number"),
    "no replies": ([], "text"),
}


@each(("reply", "kind", "expected"), MARKED)
def test_read_marked_answer(reply, kind, expected):
    assert read_marked_answer(reply, kind, METALS) == expected


@each(("reply", "kind", "expected"), CONTINUATIONS)
def test_read_continuation(reply, kind, expected):
    assert read_continuation(reply, kind, METALS) == expected


@each(("replies", "expected"), REPLIES)
def test_kind_of_replies(replies, expected):
    assert kind_of_replies(iter(replies)) == expected


@pytest.mark.parametrize("read", [read_answer, read_marked_answer, read_continuation])
def test_unknown_kind_lists_the_kinds(read):
    with pytest.raises(InputError, match=", ".join(KINDS)):
        read("", "integer")


NAMES = [
    *["Apollo 11", "Route 66", "Boeing 747", "1984 by Orwell", "7-Eleven", "B12", "vitamin B12", "COVID-19"],
    *["12 Angry Men", "2001: A Space Odyssey", "iPhone 15", "route 66", "221B Baker Street", "3M", "007"],
    *["One Direction", "the Apollo 11 mission", "14 March 2019", "the 1980s", "4:20", "5 pm", "Catch-22"],
]
QUANTITIES = [
    *[
        "12 apples",
        "x = 12",
        "$12",
        "12",
        "1984",
        "about 12",
        "About 12",
        "12%",
        "20 degrees Celsius",
        "5 GB",
    ],
    *["twelve", "3/4", "15km", "12 Pokemon cards", "3 * 4 = 12", "USD 300", "30 N", "18 dollars for Janet"],
]
CUES = ["Let's think step by step.", "A: Let’s think step by step:", "**Let us think step-by-step**"]


@pytest.mark.parametrize("words", NAMES + QUANTITIES)
def test_a_name_with_a_number_is_text(words):
    marks = ["Yes, 3 + 4 = 7. The answer is {}.", "Answer: **{}**", "\\boxed{{\\text{{{}}}}}"]
    kinds = {kind_of_replies([mark.format(words)]) for mark in marks}
    assert kinds == {"text" if words in NAMES else "number"}


@pytest.mark.parametrize("cue", CUES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_cue_alone_is_no_answer(cue, kind):
    replies = [cue, f"{cue} {cue}", f"Q: Tom has 3 iron bars. Is that so?\n{cue}"]
    assert {read(reply, kind, METALS) for read in (read_answer, read_continuation) for reply in replies} == {
        None
    }
    assert read_answer(f"The answer is {cue.removeprefix('A: ')}", kind, METALS) is None
