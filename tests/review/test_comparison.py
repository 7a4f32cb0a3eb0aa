import json
from pathlib import Path

import pytest

from tests.report import runs
from tests.review.marking_sheets import lines_of, mark, save


def folders(a, b, **cell):
    runs.add(Path("a"), {"zero-shot": a})
    runs.add(Path("b"), {"pa-cot": b}, model="other", **cell)


def wrong_at(wrong, n=100):
    return [runs.question(at, at not in wrong) for at in range(n)]


def bare(rows):
    return [{name: each for name, each in row.items() if name not in ("gold", "correct")} for row in rows]


def reversed_file(rows):
    return [row | {"id": at} for at, row in enumerate(rows[::-1])]


def test_rows_are_paired_by_their_content(cli):
    folders(wrong_at({0, 1}), reversed_file(wrong_at(range(1, 21))))
    found = cli("compare a b --json").json
    assert (found["score_a"], found["score_b"], found["difference"]) == (0.98, 0.8, -0.18)
    assert (found["gained"], found["lost"], found["verdict"], found["sheet"]) == (1, 19, "worse", None)
    assert found["gained_rows"] == [
        {"id_a": 0, "id_b": 99, "inputs": {"question": "What is 0 plus 2?"}, "a": 3, "b": 2}
    ]
    assert "B is worse than A: -18.0 points" in cli("compare a b").out


RIGHT, PAIRS = wrong_at(()), runs.pairs(40, 0.2)
REPEATED = [runs.question(at, True, question="Pick one.") for at in range(20)]
GATES = {
    "worse": (RIGHT, wrong_at(range(10)), 3, ""),
    "better": (wrong_at(range(10)), RIGHT, 0, ""),
    "within noise": (wrong_at({0, 1}), wrong_at({2, 3, 4}), 0, ""),
    "golds on one side": (RIGHT, bare(wrong_at(range(10))), 3, ""),
    "failed rows are wrong": (RIGHT, [*map(runs.failed, range(10)), *RIGHT[10:]], 3, "no answer to 10 rows"),
    "a mended gold is no loss": ([row | {"gold": 0} for row in RIGHT], RIGHT, 0, "different golds for 100"),
    "equal inputs": (REPEATED, reversed_file(REPEATED), 0, ""),
    "no golds, and one spelling of another": (
        bare(RIGHT),
        [r | {"answer": f"{r['answer']}.0"} for r in bare(RIGHT)],
        0,
        "",
    ),
    "no golds, and no marks": (bare(RIGHT), bare(wrong_at({1})), 2, "Cannot tell whether B is worse"),
    "a few golds": ([*RIGHT[:3], *bare(RIGHT[3:])], bare(wrong_at(range(3, 50))), 2, "mark each row"),
    "too few rows": (RIGHT[:4], wrong_at(range(4), 4), 2, "4 rows can never show"),
    "a few rows more": (RIGHT[:90], RIGHT, 0, "10 rows that only B has"),
    "most rows gone": (RIGHT, RIGHT[:20], 2, "only 20 of A's 100"),
    "other rows": (RIGHT, [row | {"question": "Why?"} for row in RIGHT], 2, "on different rows"),
    "another task": (RIGHT, PAIRS, 2, "the same task"),
    "a lower correlation": (PAIRS, runs.pairs(40, 3), 3, ""),
    "the same correlation": (PAIRS, PAIRS, 0, ""),
    "no correlation": (PAIRS, runs.constant(PAIRS), 2, "every prediction is 3"),
    "scores gone": (PAIRS, [*map(runs.unanswered, PAIRS[:20]), *PAIRS[20:]], 2, "a score for 20 pairs"),
}


@pytest.mark.parametrize(("a", "b", "status", "said"), GATES.values(), ids=GATES)
def test_the_gate(cli, a, b, status, said):
    folders(a, b)
    done = cli("compare a b --fail-if-worse")
    assert (done.status, said in done.err) == (status, True), done.err


def test_an_unfinished_run_does_not_pass(cli):
    folders(RIGHT, RIGHT[:80], n=100)
    done = cli("compare a b --fail-if-worse --json")
    assert (done.status, "unfinished" in json.loads(done.out)["undecided"]) == (2, True)


def test_a_sheet_of_the_disagreements_gives_the_verdict(cli):
    folders(bare(wrong_at({0, 1})), bare(wrong_at(range(1, 21))))
    found = cli("compare a b --json").json
    sheet = Path(found["sheet"])
    assert (found["disagreements"], found["verdict"], len(lines_of(sheet))) == (20, None, 20)
    assert list(lines_of(sheet)[0]) == ["ref", "question", "A: answer", "B: answer", "right", "correction"]

    mark(sheet, lambda at: "a" if at == 2 else "")
    assert cli("compare a b --fail-if-worse").status == 2
    mark(sheet, lambda at: {"right": "", "correction": at + 2} if at < 5 else "Neither" if at == 5 else "A")
    marked, found = sheet.read_bytes(), cli("compare a b --json").json
    assert (found["gained"], found["lost"], found["difference"]) == (1, 18, -0.17)
    assert (cli("compare a b --fail-if-worse").status, sheet.read_bytes()) == (3, marked)

    mark(sheet, lambda at: "y")
    assert "Write A, B, both or neither" in cli("compare a b").err


def test_the_first_marks_speak_for_all_the_disagreements(cli):
    folders(bare(wrong_at((), 400)), bare(wrong_at(range(200), 400)))
    sheet = Path(cli("compare a b --json").json["sheet"])
    save(sheet, [line | {"right": "A" * (at < 20)} for at, line in enumerate(lines_of(sheet))])
    found = cli("compare a b --json").json
    assert (found["judged"], found["difference"], found["verdict"]) == (20, -0.5, "worse")


def test_cells_are_matched_or_named(cli):
    runs.add(Path("a"), {"zero-shot": RIGHT, "pa-cot": wrong_at(range(30))})
    runs.add(Path("b"), {"pa-cot": RIGHT})
    assert cli("compare a b --json").json["gained"] == 30
    assert "--cell-a takes one of: zero-shot; pa-cot" in cli("compare a a").err
    assert cli("compare a a --cell-a zero-shot --json").json["lost"] == 30


def test_a_comparison_that_the_exact_test_leaves_open_passes_as_unproven(cli):
    runs.add(Path("a"), {"a": [runs.question(at, at != 0) for at in range(21)]})
    runs.add(Path("b"), {"b": [runs.question(at, not 1 <= at <= 7) for at in range(21)]})
    done = cli("compare a b --fail-if-worse")
    assert (done.status, "unproven" in done.out, "-50.8 to -1.3" in " ".join(done.out.split())) == (
        0,
        True,
        True,
    )
