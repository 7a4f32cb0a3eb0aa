"""Each guide is a whole job: its commands and its code run in order, as a reader would follow them."""

import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import cotkit
from cotkit.records import RunFolder
from tests.experiments.untracked import shorten
from tests.fake_vllm import solver
from tests.programs.label_model import LabelModel
from tests.programs.quoting_model import quoting

ROOT = Path(__file__).parents[1]
# A block, and the name of the file that the line before it says to save it as.
STEP = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(sh|python|toml)\n(.*?)```", re.DOTALL)


@pytest.fixture
def follow(cli, server, no_global_model, monkeypatch):
    """Return a function that follows a guide, and returns its variables and its commands' output."""
    monkeypatch.setattr(cotkit, "connect", partial(cotkit.connect, url=server.url), raising=False)
    shorten(monkeypatch.setattr)
    shutil.copytree(ROOT / "examples", "examples")

    def command(line):
        _cotkit, name, *arguments = shlex.split(line)
        outcome = cli(name, *arguments, *(["--url", server.url] if name in ("run", "select") else []))
        assert outcome.status == 0, f"{line}\n{outcome.err}"
        return outcome.out

    def run(guide, after_each_command=lambda: None):
        names, printed = {}, []
        page = (ROOT / "docs/guides" / guide).read_text(encoding="utf-8")
        for file, language, text in STEP.findall(page):
            if file:
                Path(file).write_text(text)
            elif language == "python":
                exec(text, names)
            else:
                for line in text.replace("\\\n", "").splitlines():
                    printed.append(command(line))
                    after_each_command()
        return names, printed

    return run


def test_reasoning(follow, server):
    server.reply = solver
    names, _ = follow("reasoning.md")
    assert len(names["restored"].solve.demos) == 4
    assert pd.read_csv("solved/answers.csv", sep=";").status.eq("answered").sum() == 12


def mark_every_row_right():
    for path in filter(Path.exists, map(Path, ["routed/review.csv", "routed/improve.csv"])):
        sheet = pd.read_csv(path, dtype=str)
        if sheet.right.isna().any():
            sheet.assign(right="y").to_csv(path, index=False)


def test_labelling(follow, server):
    server.reply = LabelModel({" billing": 0.7, " shipping": 0.2, " sales": 0.1})
    names, _ = follow("labelling.md", mark_every_row_right)
    assert pd.read_csv("routed/answers.csv").source.eq("mark").sum() == 10 + 5 + 5
    assert names["labelled"].source.eq("mark").sum() == 10


def test_extracting(follow, server):
    server.reply = quoting({"supplier": "Birch Paper Co", "due": "2 June 2025", "total": "27.00"})
    names, _ = follow("extracting.md")
    assert (names["invoice"].total, names["table"].supplier[0]) == (27, "Northwind Tools")
    assert len(pd.read_json("invoices-short/answers.jsonl", lines=True)) == 7


def test_comparing(follow, server):
    server.reply = solver
    _, printed = follow("comparing.md")
    assert all(method in printed[-1] for method in ("pa-cot", "Shortest"))
    cells = RunFolder.open(Path("cotkit-runs/pa-cot-main")).manifest.cells
    assert [cell.method for cell in cells] == ["auto-cot", "pa-cot", "Shortest"]
