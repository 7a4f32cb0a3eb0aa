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
}

REPLIES = {
    "marked numbers": (["The answer is $12.", r"\boxed{3}"], "number"),
    "unmarked number": (["So she has 7 pens."], "number"),
    "verdicts over numbers": (["It was flipped 3 times. The answer is no."], "yes_no"),
    "word after numbers": (["There are 2 words. The answer is ek."], "text"),
    "date": (["The answer is 05/01/2021."], "text"),
    "year in a sentence": (["Austen wrote it in 1813."], "text"),
    "name with a number": (["The answer is Apollo 11."], "text"),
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
