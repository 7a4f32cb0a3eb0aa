"""`review --interactive`, through a real pseudo-terminal."""

import io
import os
import sys
from pathlib import Path
from typing import Literal

import pexpect
import pytest

from cotkit.answers import answer_type
from cotkit.records import RunFolder
from cotkit.records.marks import read_marks
from cotkit.review.marking import Marking
from cotkit.review.review import review
from tests.report import runs

RUN = Path("run")
KEYS = r"\[q\] quit"
INTENTS = ["card_arrival", "card_linking", "lost_or_stolen_card", *(f"intent_{at}" for at in range(74))]
HOSTILE = "\x1b]0;title\x07\x1b[2J<b>[red]bold[/red]</b> {0}\nanswer: forged"


@pytest.fixture
def terminal():
    """Return a function that starts the command. It is ended before it opens MLflow, which is slow."""
    started = []

    def start(*options):
        command = ["-m", "cotkit", "review", "run", "--interactive", *options]
        environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "NO_COLOR": "1"}
        child = pexpect.spawn(sys.executable, command, env=environment, encoding="utf-8", timeout=120)
        child.setwinsize(40, 160)
        child.logfile_read = io.StringIO()
        started.append(child)
        return child

    yield start
    for child in started:
        child.close(force=True)


def press(child, keys, then):
    child.send(keys)
    child.expect(then)


def checks(ids):
    folder = RunFolder.open(RUN)
    [cell] = folder.manifest.cells
    marks, rows = read_marks(folder, cell), folder.rows(cell).by_id()
    return [marks.check(rows[at]) for at in ids]


def drawn(rows, **cell):
    folder = runs.add(RUN, {"m": rows}, **cell)
    return Marking(folder, folder.manifest.cells[0]).draw()


def test_labels_are_marked_by_keys_and_letters_and_a_kill_loses_none(terminal):
    likeliest = {"card_arrival": 0.6, "intent_5": 0.3}
    rows = runs.labelled([None] * 9, ["card_arrival"] * 9, probabilities=likeliest)
    ids = drawn([row | {"question": f"{row['id']} {HOSTILE}"} for row in rows], **runs.label_cell(INTENTS))
    child = terminal()
    child.expect(KEYS)
    press(child, "x\rY", "2 of 9")
    assert checks(ids[:2]) == [(True, {"answer": "card_arrival"}), None]
    press(child, "2", "3 of 9")
    press(child, "n", "The right answer")
    press(child, "card\r", "Type more")
    press(child, " sto\r", "4 of 9")
    press(child, "n\r", "5 of 9")
    press(child, "s", "6 of 9")
    press(child, "y", "7 of 9")
    press(child, "u", "6 of 9")
    assert checks(ids[5:6]) == [None]
    press(child, "nintent 7\r", "7 of 9")
    press(child, "n", "The right answer")
    child.close(force=True)

    labels = [check and check.outputs and check.outputs["answer"] for check in checks(ids)]
    assert labels == ["card_arrival", "intent_5", "lost_or_stolen_card", None, None, "intent_7", *[None] * 3]
    done = review(RunFolder.open(RUN))
    assert (done.checked, done.right, done.added) == (6, 1, 3)
    shown = child.logfile_read.getvalue()
    assert r"\x1b]0;title\x07\x1b[2J<b>[red]bold[/red]</b> {0}" in shown
    assert ("\x1b]0;" in shown, "\x1b[2J" in shown, "\nanswer: forged" in shown) == (False, False, False)


def test_typed_values_and_free_text_are_checked_and_quitting_gives_the_verdict(terminal):
    spans = {"spans": {"guests": [runs.span("Message", "sage")]}}
    rows = [runs.booking(at, {"name": "Ann", "guests": 2}) | spans for at in range(2)]
    ids = drawn(rows, **runs.cell_of(runs.BOOKING))
    child = terminal()
    child.expect(r"Mes\x1b\[[\d;]*7msage\x1b\[0m \d")
    child.expect(KEYS)
    press(child, "nQuincy Young\r", "The right guests")
    press(child, "many\r", "Give the guests as")
    press(child, "\x153\r", "2 of 2")
    press(child, "n\rnull\r", "That was the last")
    press(child, "q", "0.0% of the 2 rows are right")
    assert checks(ids) == [
        (False, {"name": "Quincy Young", "guests": 3}),
        (False, {"name": "Ann", "guests": None}),
    ]


# The type and the answer; then the keys for each row, with the right answer that they give.
KINDS = {
    "none": (
        Literal["bill", "nonsense"] | None,
        "bill",
        {"0": None, "2": "nonsense", "nnone\r": None, "nnon\r": "nonsense"},
    ),
    "several": (
        list[Literal[("bill, late", "post", *INTENTS)]],
        ["post"],
        {
            "y": ["post"],
            "2y": ["post", "intent_5"],
            "312y": ["card_arrival", "intent_5"],
            "0": [],
            "1y": [],
            "nsto, bill, late;li ca\r": ["lost_or_stolen_card", "bill, late", "card_linking"],
            "nnone\r": [],
        },
    ),
}


@pytest.mark.parametrize(("annotation", "answer", "marks"), KINDS.values(), ids=KINDS)
def test_no_label_and_several_are_marked(terminal, annotation, answer, marks):
    types, chances = {"tags": answer_type(annotation)}, {"card_arrival": 0.2, "intent_5": 0.3, "": 0.1}
    rows = [runs.booking(at, {"tags": answer}, types=types) for at in range(len(marks))]
    ids = drawn([row | {"probabilities": chances} for row in rows], **runs.cell_of(types))
    child = terminal()
    for number, keys in enumerate(marks, 1):
        child.expect(f"(?s){number} of {len(marks)}.*{KEYS}")
        child.send(keys)
    child.expect("That was the last")
    assert checks(ids) == [(right == answer, {"tags": right}) for right in marks.values()]


def test_with_no_terminal_it_says_so_and_draws_nothing(cli):
    runs.add(RUN, {"m": runs.unlabelled(3)})
    done = cli("review run --interactive")
    assert (done.status, "needs a terminal" in done.err, list(RUN.rglob("review*"))) == (2, True, [])
