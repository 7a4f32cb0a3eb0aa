"""The method `extract` in a run, and the trial after which `auto` takes it."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

import cotkit
from cotkit.experiments.dry_run import make_dry_run
from cotkit.records import RunFolder
from tests.experiments.untracked import shorten
from tests.programs.quoting_model import is_copying, quoting
from tests.programs.replies import asks_if_present

ROWS = [
    {"message": f"Ann{n} would like {n + 2} chairs at 7 each, as the old ones are worn."} for n in range(10)
]
NAME = "message -> name: str | None"


@pytest.fixture(autouse=True)
def untracked(monkeypatch):
    shorten(monkeypatch.setattr)


def model(lines):
    """Copy the name for `Extract`, and end the reasoning of `CoT` with `lines`. Rows take several in turn."""

    def reply(body):
        if is_copying(body) or asks_if_present(body):
            return quoting(lambda row: {"name": row.split()[0]})(body)
        n = int(re.findall(r"Ann(\d+)", str(body["messages"]))[-1])
        own = lines[n % len(lines)] if isinstance(lines, tuple) else lines
        return "Hm.\n" + own.format(name=f"Ann{n}", count=n + 2, total=7 * (n + 2), row=ROWS[n]["message"])

    return reply


def spec(server, signature, **settings):
    return {"tasks": [{"name": ROWS, "signature": signature}], "url": server.url, "out": "run"} | settings


# More outputs, what CoT gives, and the method.
TRIALS = {
    "copied": (", count: int", "name: {name}\ncount: {count}", "extract"),
    "a list, and a verdict": (
        ", ns: list[int], ok: bool",
        "name: {name}\nns: [{count}, 7]\nok: no",
        "extract",
    ),
    "a computed total": (
        ", count: int, total: int",
        "name: {name}\ncount: {count}\ntotal: {total}",
        "zero-shot",
    ),
    "a total for which the price is often copied": (
        ", total: int",
        ("name: {name}\ntotal: {total}", "name: {name}\ntotal: 7"),
        "zero-shot",
    ),
    "a count that is often made up": (
        ", count: int",
        ("name: {name}\ncount: 1000", "name: {name}\ncount: {count}"),
        "extract",
    ),
    "a summary": (", summary", "name: {name}\nsummary: New seats are wanted", "zero-shot"),
    "a summary that is the row": (", summary", "name: {name}\nsummary: {row}", "zero-shot"),
    "nothing to go by": ("", "name: The name is not given.", "zero-shot"),
}


@pytest.mark.parametrize(("outputs", "lines", "method"), TRIALS.values(), ids=TRIALS)
def test_auto_takes_extract_where_the_outputs_are_copied(server, outputs, lines, method):
    server.reply = model(lines) if outputs else quoting("Hm.", stated=0.1)
    [result] = cotkit.run(spec(server, NAME + outputs, limit=1, pool_size=2))
    assert result.method == result.cell.auto.method == method


def test_a_dry_run_asks_nothing_and_a_folder_keeps_the_trials_choice(server, capsys):
    server.reply = model("name: {name}")
    given = spec(server, NAME, cache=False, layout="turns")
    make_dry_run(cotkit.Spec(**given))
    assert "extract if a trial shows" in capsys.readouterr().err and not server.requests
    cotkit.run(given)
    asked, _ = len(server.requests), capsys.readouterr()
    assert ([result.method for result in cotkit.run(given)], len(server.requests)) == (["extract"], asked)
    assert "would take" not in capsys.readouterr().err


def test_a_run_records_demos_and_spans_and_shows_no_gold(server):
    server.reply = model("")
    rows = [row | {"name": "SECRET"} for row in ROWS]
    cotkit.run(spec(server, NAME, methods=["extract"], k=2, tasks=[{"name": rows, "signature": NAME}]))
    folder = RunFolder.open(Path("run"))
    [cell] = folder.manifest.cells
    first = folder.rows(cell).by_id()[0]
    [span] = first["spans"]["name"]
    assert (span["input"], span["start"], span["end"]) == ("message", 0, 4)
    assert span["confidence"] == first["confidences"]["name"] == first["confidence"]
    [demos] = Path("run").rglob("demos.json")
    assert len(json.loads(demos.read_text())["demos"]) == 2 and "SECRET" not in str(server.requests)


def test_the_example(server, no_global_model, monkeypatch, capsys):
    def said(row):
        return {
            "number": "".join(re.findall(r"[A-Z8]+-\d{3,}", row)),
            "lines": [{"product": "reams", "quantity": 6}],
        }

    server.reply = quoting(said)
    monkeypatch.setattr(sys, "argv", ["example", server.url])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "invoices_to_table.py"))
    printed = capsys.readouterr().out
    assert "NT-2291" in printed and "[Line(product='reams', quantity=6)] ['reams', 'six']" in printed
