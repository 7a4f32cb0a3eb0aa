"""Figures are kept for as long as they are true."""

from dataclasses import replace

import pytest

from cotkit.records.reviews import Findings
from cotkit.report import canvas, read_results, write_report
from tests.report.runs import add, unlabelled

FOUND = Findings(
    checked=1,
    accuracy=1,
    low=0.1,
    high=1,
    wanted=0.9,
    right=1,
    blank=0,
    rows=3,
    unanswered=0,
    has_confidence=False,
)


def reworded(folder):
    folder.rows(folder.manifest.cells[0]).rewrite(lambda row: row | {"rationale": "So."})


CHANGES = {
    "nothing": (lambda folder: None, False),
    "the replies, with the same scores": (reworded, True),
    "a figure is deleted": (lambda folder: (folder.path / "figures/answers.png").unlink(), True),
    "a figure is edited": (lambda folder: (folder.path / "figures/answers.png").write_text("mine"), True),
    "the index is damaged": (
        lambda folder: (folder.path / ".figures.json").write_text('{"figures": 1}'),
        True,
    ),
}


@pytest.mark.parametrize(("change", "drawn_again"), CHANGES.values(), ids=CHANGES)
def test_a_review_draws_only_what_has_changed(tmp_path, monkeypatch, change, drawn_again):
    drawn = []

    def chart(axes, name, *words):
        drawn.append(name)
        return canvas.Chart(name, *words, png=name.encode())

    monkeypatch.setattr(canvas, "chart", chart)
    folder = add(tmp_path, {"a": unlabelled(3)})
    write_report(folder, read_results(folder))
    change(folder)
    reviewed = [replace(result, review=FOUND) for result in read_results(folder)]
    page = write_report(folder, reviewed).read_text()
    assert drawn == ["answers", "reply-lengths"] * (1 + drawn_again)
    (tmp_path / ".figures.json").unlink()
    assert write_report(folder, reviewed).read_text() == page
