"""An output that is absent is an answer, and one that is unread is none."""

from pathlib import Path

from cotkit.report import read_results, write_report
from cotkit.report.charts import reply_stats
from tests.report import runs

CELL = runs.cell_of(runs.BOOKING)
NOBODY = {"name": None, "guests": None}


def test_golds_that_are_absent_judge_a_comparison(cli):
    runs.add(Path("a"), {"m": [runs.booking(at, NOBODY, NOBODY) for at in range(10)]}, **CELL)
    b = [runs.booking(at, {"name": None} | ({"guests": 2} if at % 2 else {})) for at in range(10)]
    runs.add(Path("b"), {"m": b}, **CELL)
    found = cli("compare a b --json").json
    assert (found["score_a"], found["score_b"], found["verdict"], found["notes"]) == (1, 0, "worse", [])
    assert [row.get("unread") for row in found["lost_rows"][:2]] == [{"b": ["guests"]}, None]
    said = " ".join(cli("compare a b").out.split())
    assert "A: name: null; guests: null B: name: null; guests: no answer" in said


def test_the_page_tells_absent_from_unread(undrawn):
    rows = {"a": [runs.booking(0, NOBODY)], "b": [runs.booking(0, {"name": None})]}
    folder = runs.add(Path("run"), rows, **CELL)
    results = read_results(folder)
    page = write_report(folder, results).read_text(encoding="utf-8")
    for words in ("name: null; guests: null", "name: null; guests: no answer", "1 answered differently"):
        assert words in page
    assert reply_stats(folder, results[1:]).answers == {"name: null": 1}
