"""The demos of `Extract`: its own sure rows, or marked ones."""

import re

import dspy
import pytest

import cotkit
from cotkit.programs.extract import Extract
from cotkit.selectors.extract_plus import ExtractPlus, with_marks
from tests.fake_vllm import asked
from tests.programs.quoting_model import quoting, row_in

SIGNATURE = "message -> name: str | None, city: str | None"
NAMED = [f"I am Ann{n}." for n in range(12)]
EMPTY = [f"Thanks {n} times." for n in range(12)]
DOUBTFUL, NESTED, RARE = "Perhaps Ann99.", "I am Ann98 Leeds.", "We are in Leeds."


def said(row):
    name = re.search(r"Ann\d+( Leeds)?", row)
    return {"name": name and name[0], "city": "Leeds" if "Leeds" in row else None}


def model(body):
    row, field = row_in(body), asked(body).split()[-1].rstrip("?")
    stated = 0.65 if row == DOUBTFUL else 0.98 if said(row).get(field) else 0.02
    return quoting(said, stated)(body)


@pytest.fixture
def compiled(server, lm):
    server.reply = model
    return ExtractPlus(k=6).compile(Extract(SIGNATURE), trainset=[*NAMED, *EMPTY, DOUBTFUL, NESTED, RARE])


def messages(program):
    return {demo["message"] for demo in program.demos}


def test_sure_rows_of_each_output_and_of_none(compiled):
    shown = messages(compiled)
    assert len(shown) == 6 and RARE in shown and not shown & {DOUBTFUL, NESTED}
    assert len(shown & {*NAMED}) >= 2 and len(shown & {*EMPTY}) >= 2
    assert {each["pattern"] for each in cotkit.explain(compiled)} == {"name", "city", "states nothing"}


def test_rows_that_state_nothing_are_no_demos_alone(server, lm):
    server.reply = model
    assert ExtractPlus().compile(Extract(SIGNATURE), trainset=EMPTY).demos == []


def test_it_needs_an_extract():
    with pytest.raises(cotkit.InputError, match=r"Use cotkit\.Extract"):
        ExtractPlus().compile(cotkit.CoT(SIGNATURE), trainset=NAMED)


def test_a_mark_replaces_its_own_demo_of_that_row(compiled, server):
    before = len(server.requests)
    marks = [{"message": RARE, "name": "leeds", "city": None}, {"message": "Hi.", "name": "Bo", "city": None}]
    taught = with_marks(compiled, marks)
    assert messages(taught) == messages(compiled) and len(server.requests) == before
    assert '{"name": "Leeds", "city": null}' in taught.prompt("Hello.")
    assert '{"name": null, "city": "Leeds"}' in compiled.prompt("Hello.")


def test_of_many_marks_the_rare_output_is_kept(compiled):
    marks = [dspy.Example(message=f"It is Bo{n}.", name=f"Bo{n}", city=None) for n in range(100)]
    shown = messages(with_marks(compiled, [*marks, dspy.Example(message="In York.", name=None, city="York")]))
    assert len(shown) == 40 and "In York." in shown and not shown & messages(compiled)
