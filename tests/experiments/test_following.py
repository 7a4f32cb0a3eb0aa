"""The same command on a table that has changed asks only for what is new, and mixes nothing up."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import cotkit
from cotkit.records import RowLog, RunFolder, row_key
from cotkit.report import read_results
from tests.experiments.reading_runs import answers_in, read_csv, rows_of
from tests.fake_vllm import Refuses, Says, asked, solver
from tests.questions import sums, write_csv

ROWS = sums(30)
FIRST = ROWS[:12]


def texts(rows):
    return [row["question"] for row in rows]


@pytest.fixture
def run(server):
    """Return a function that runs on these rows, after which `server.questions` has what that asked."""

    def run(rows, methods="zero-shot", name="sums.csv", **settings):
        server.requests.clear()
        task = write_csv(name, rows) if isinstance(rows, list) else rows
        spec = {"tasks": [task], "methods": methods, "url": server.url, "cache": False, "out": "run"}
        spec["concurrency"] = 2
        return cotkit.run({key: each for key, each in (spec | settings).items() if each is not None})

    return run


def edited(rows, at, **cells):
    return [row | cells if place == at else row for place, row in enumerate(rows)]


# The rows after `FIRST`; then those that are asked, how many are right, and what the user is told.
CHANGES = {
    "appended": (ROWS[:15], ROWS[12:15], 15, "3 rows added or edited. Kept 12 answers"),
    "inserted": ([ROWS[20], *FIRST], [ROWS[20]], 13, "1 row added"),
    "removed": (FIRST[3:], [], 9, "3 rows removed or edited. Kept 9 answers"),
    "sorted": (FIRST[::-1], [], 12, "the same rows are asked"),
    "edited": (edited(FIRST, 4, **ROWS[20]), [ROWS[20]], 12, "1 row added or edited, 1 row removed"),
    "copied": ([FIRST[5], *FIRST], [], 13, "Kept 13 answers"),
    "a gold edited": (edited(FIRST, 4, answer=0), [], 11, "1 row with another gold"),
    "all replaced": (ROWS[12:14], ROWS[12:14], 2, "Kept 0 answers"),
}


@pytest.mark.parametrize(("rows", "new", "right", "said"), CHANGES.values(), ids=CHANGES)
def test_only_new_rows_are_asked_with_the_same_demos(run, server, capsys, rows, new, right, said):
    run(FIRST, "random", k=3, pool_size=4)
    demos = server.requests[-1]["messages"][:-1]
    [result] = run(rows, "random", k=3, pool_size=4)
    assert sorted(server.questions) == sorted(texts(new))
    assert all(body["messages"][:-1] == demos for body in server.requests)
    assert (result.n, result.score, result.requests) == (len(rows), right / len(rows), len({*texts(rows)}))
    assert texts(rows_of("random")) == texts(answers_in()) == texts(rows)
    assert sum(row["correct"] for row in rows_of("random")) == right
    assert said in capsys.readouterr().err

    [result] = run(FIRST, "random", k=3, pool_size=4)
    assert (server.questions, result.score, result.requests) == ([], 1, 12)


def unlabelled(rows):
    return [{"question": row["question"]} for row in rows]


# The first rows and the next; then the kind that stays, and the score.
GOLDS = {
    "added": (unlabelled(FIRST), edited(FIRST, 0, answer=0), "any", 11 / 12),
    "removed": (FIRST, unlabelled(FIRST), "number", None),
    "one that is no number": (FIRST, edited(FIRST, 0, answer="2√3"), "number", 11 / 12),
}


@pytest.mark.parametrize(("first", "then", "kind", "score"), GOLDS.values(), ids=GOLDS)
def test_golds_change_the_grades_and_not_the_question(run, server, first, then, kind, score):
    run(first)
    for _ in range(2):
        [result] = run(then)
        assert (server.questions, result.cell.kind, result.score) == ([], kind, score)


def test_demos_are_graded_by_the_golds_that_came(run):
    run(unlabelled(FIRST), "random", k=2, pool_size=4)
    [result] = run(FIRST, "random", k=2, pool_size=4)
    assert [(demo.correct, demo.scored) for demo in result.compilation.demos] == [(True, True)] * 2


def test_a_new_gold_is_judged_by_meaning_again(run, server, monkeypatch):
    monkeypatch.setattr("cotkit.experiments.runner.load_encoders", lambda names: None)
    monkeypatch.setattr(
        cotkit.SimilarityMetric, "__call__", lambda _, gold, *__, **___: "city" in gold.answer
    )
    server.reply = lambda body: "The answer is Paris."
    rows = [{"question": "Where?", "answer": "the city of light"}]
    assert run(rows, grade="meaning")[0].score == 1
    assert run(edited(rows, 0, answer="Lyon"), grade="meaning")[0].score == 0
    assert (run(rows, grade="meaning")[0].score, server.questions) == (1, [])


TEAMS = {"choices": "teams.txt", "instruction": "Route it."}
TICKETS = [{"text": f"Ticket {at}"} for at in range(20)]


def routing(body):
    return Says(" bills", "length", top={" bills": 0.9, " bugs": 0.1})


REFUSED = {
    "the instruction": ({"instruction": "Sort it."}, "bills\nbugs", "instruction was"),
    "a label": ({}, "bills\nbugs\nsales", "output answer changed"),
    "a label's description": ({}, "bills: about money\nbugs: faults", "the labels changed"),
    "the limit": ({"limit": 3}, "bills\nbugs", "rows was 8, now 3"),
}


def as_format_2(folder):
    stored = json.loads((file := Path(folder, "run.json")).read_text())
    for cell in stored["cells"]:
        del cell["origin"]
    file.write_text(json.dumps(stored | {"format": 2}))


@pytest.mark.parametrize("format_2", [False, True], ids=["format 3", "format 2"])
@pytest.mark.parametrize(("settings", "labels", "said"), REFUSED.values(), ids=REFUSED)
def test_any_other_change_is_still_refused(run, server, settings, labels, said, format_2):
    server.reply = routing
    Path("teams.txt").write_text("bills\nbugs")
    run(TICKETS[:6], "classify", **TEAMS)
    if format_2:
        as_format_2("run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*.json*")}
    Path("teams.txt").write_text(labels)
    with pytest.raises(cotkit.InputError, match=said):
        run(TICKETS[:8], "classify", **TEAMS | settings)
    assert before == {path: path.read_bytes() for path in Path("run").rglob("*.json*")}


def test_described_labels_of_format_2_carry_on(run, server):
    server.reply = routing
    Path("teams.txt").write_text("bills: about money\nbugs: faults")
    run(TICKETS[:6], "classify", **TEAMS)
    as_format_2("run")
    assert (run(TICKETS[:8], "classify", **TEAMS)[0].n, len(server.requests)) == (8, 2)


def test_other_weights_are_refused_on_a_grown_file(run, server):
    run(FIRST)
    server.weights = "second"
    with pytest.raises(cotkit.InputError, match="before a change"):
        run(ROWS)
    assert len(rows_of("zero-shot")) == 12


def test_other_methods_keep_their_answers_and_their_pairing(run, server, capsys):
    server.reply = lambda body: "The answer is 0." if asked(body) == FIRST[0]["question"] else solver(body)
    run(FIRST, ["zero-shot", "random"], k=2, pool_size=4)
    [result] = run(FIRST[::-1], "random", k=2, pool_size=4)
    assert (result.baseline, result.difference.n, result.difference.p) == ("zero-shot", 12, 1)
    assert [rows_of(method)[-1]["correct"] for method in ("zero-shot", "random")] == [False, False]
    assert texts(rows_of("zero-shot")) == texts(FIRST[::-1])

    run(ROWS[:14], "random", k=2, pool_size=4)
    assert "zero-shot (org/fake, seed 0) keeps its answers, and lacks 2 rows" in capsys.readouterr().err
    assert [each.method for each in read_results(RunFolder.open(Path("run")))] == ["random"]
    assert (run(ROWS[:14])[0].n, sorted(server.questions)) == (14, sorted(texts(ROWS[12:14])))


def test_a_sample_takes_in_only_new_rows(run, server):
    run(ROWS[:20], limit=10)
    run(ROWS, limit=10)
    assert set(server.questions) <= set(texts(ROWS[20:])) and server.questions
    run(ROWS, limit=10, out="fresh")
    assert texts(rows_of("zero-shot")) == texts(rows_of("zero-shot", "fresh"))


def test_a_row_whose_label_taught_is_never_scored(run):
    settings = {"limit": 6, "labels": True, "k": 2, "pool_size": 4, "held_out": 0}
    run(ROWS, "pa-cot-plus", **settings)
    [pool] = Path("run/pools").iterdir()
    taught, scored = set(texts(RowLog(pool))), texts(rows_of("pa-cot-plus"))
    for _ in range(2):
        [result] = run([row for row in ROWS if row["question"] not in scored[:3]], "pa-cot-plus", **settings)
        assert (result.n, taught & set(texts(rows_of("pa-cot-plus")))) == (6, set())


def test_a_half_drawn_pool_follows_its_questions(run, server):
    server.reply = lambda body: Refuses(400) if server.requests.index(body) > 3 else solver(body)
    settings = {"k": 2, "pool_size": 12, "concurrency": 1}
    with pytest.raises(cotkit.ModelError):
        run(FIRST, "random", **settings)
    server.reply, drawn = solver, server.questions[:4]
    [result] = run([row for row in FIRST if row["question"] != drawn[0]], "random", **settings)
    assert len(server.requests) == 8 + 11
    assert [demo.correct for demo in result.compilation.demos] == [True, True]
    [pool] = Path("run/pools").iterdir()
    right = {row["question"]: row["answer"] for row in FIRST if row["question"] != drawn[0]}
    assert {row["question"]: row["answer"] for row in RowLog(pool)} == right


def test_worked_rows_stay_the_demos(run, server):
    worked = [row | {"rationale": f"It is {row['answer']}."} for row in ROWS]
    run(worked[:6], "manual", k=2)
    demos = server.requests[-1]["messages"][:-1]
    for rows, new in [(worked[3:], 24), (worked[3:], 0)]:
        run(rows, "manual", k=2)
        assert [body["messages"][:-1] for body in server.requests] == [demos] * new
    with pytest.raises(cotkit.InputError, match="k was 2, now 3"):
        run(worked[3:], "manual", k=3)


def test_auto_keeps_its_choice(run, server, capsys):
    run(FIRST, None)
    [result] = run(ROWS, None)
    assert (result.method, len(server.requests)) == ("zero-shot", 18)
    assert "In a new folder, auto would take pa-cot-plus" in capsys.readouterr().err


def test_a_sheet_from_before_a_change_is_marked_after_it(cli, run):
    run(unlabelled(FIRST))
    cli("review run --rows 6")
    drawn = read_csv(Path("run/review.csv"))
    run(unlabelled([row for row in ROWS[13::-1] if row["question"] != drawn[0]["question"]]))
    write_csv("run/review.csv", [line | {"right": "n", "correction": "0"} for line in drawn])
    run(unlabelled(ROWS[:14]))
    assert cli("review run").status == 0
    marked = [row["question"] for row in read_csv(Path("run/answers.csv")) if row["source"] == "mark"]
    assert sorted(marked) == sorted(texts(drawn))


def test_an_edited_answers_file_is_kept_beside_the_new_one(run):
    [path] = run(FIRST).answers
    path.write_text(mine := "question,answer\nmine,1\n")
    [latest] = run(edited(FIRST, 0, answer=0)).answers
    assert (path.read_text(), latest.name, read_csv(latest)[0]["answer"]) == (mine, "answers-2.csv", "0")


def test_removed_answers_are_not_mixed_with_those_of_other_settings(run, server):
    run(FIRST)
    server.reply = lambda body: Refuses(400)
    run(ROWS[12:14])
    with pytest.raises(cotkit.InputError, match="temperature was"):
        run(ROWS[12:14], temperature=0.5)


class KilledError(BaseException):
    pass


def test_a_kill_at_any_step_of_the_change_loses_and_mismatches_nothing(run, server, monkeypatch):
    methods, changed = ["zero-shot", "direct"], FIRST[:1:-1]
    run(FIRST, methods)
    shutil.copytree("run", "before")
    replace, states = Path.replace, set()
    for step in range(8):
        steps = iter(range(step + 1))

        def killing(path, target, steps=steps):
            if next(steps, None) is None:
                raise KilledError
            return replace(path, target)

        shutil.rmtree("run")
        shutil.copytree("before", "run")
        with monkeypatch.context() as patch, pytest.raises(KilledError):
            patch.setattr(Path, "replace", killing)
            run(changed, methods)
        folder = RunFolder.open(Path("run"))
        one, other = (
            {row["id"]: row_key(row) for row in folder.rows(cell)} for cell in folder.manifest.cells
        )
        assert one == other and {cell.n for cell in folder.manifest.cells} == {len(one)}
        states.add(len(one))
        rows = FIRST if step % 2 else changed
        results = run(rows, methods)
        assert (server.questions, [each.score for each in results], texts(rows_of("direct"))) == (
            [],
            [1, 1],
            texts(rows),
        )
        assert not list(Path("run").glob("cells/*/.*"))
    assert states == {12, 10}


# The tables in turn, each with the name of its file; then the folder that each gets, and the rows asked.
UNNAMED = {
    "a file grows twice": (
        [("a/t.csv", FIRST), ("a/t.csv", ROWS[:14]), ("a/t.csv", ROWS[2:])],
        [0, 0, 0],
        30,
    ),
    "a file shrinks": ([("a/t.csv", FIRST), ("a/t.csv", FIRST[:2])], [0, 0], 12),
    "a file is replaced": (
        [("a/t.csv", FIRST), ("a/t.csv", ROWS[12:]), ("a/t.csv", ROWS[:13])],
        [0, 1, 0],
        31,
    ),
    "two files of one name": (
        [("a/t.csv", FIRST), ("b/t.csv", ROWS[:14]), ("a/t.csv", ROWS[:13])],
        [0, 1, 0],
        27,
    ),
    "a copy of the file as it began": (
        [("a/t.csv", FIRST), ("a/t.csv", ROWS[:14]), ("b/t.csv", FIRST), ("b/t.csv", ROWS[:13])],
        [0, 0, 1, 1],
        27,
    ),
    "two frames grow": (
        [(None, FIRST), (None, ROWS[12:20]), (None, ROWS[:13]), (None, ROWS[12:])],
        [0, 1, 0, 1],
        31,
    ),
    "two frames with copies of one row": (
        [(None, [*FIRST[:3], *[ROWS[29]] * 4]), (None, [*ROWS[12:15], ROWS[29]])],
        [0, 1],
        11,
    ),
    "the head of a frame": ([(None, FIRST), (None, FIRST[:2]), (None, ROWS[:13])], [0, 1, 0], 15),
}


@pytest.mark.parametrize(("tables", "folders", "asks"), UNNAMED.values(), ids=UNNAMED)
def test_with_no_folder_named_a_table_finds_its_own(run, server, tables, folders, asks):
    found, requests = [], 0
    for name, rows in tables:
        if name:
            Path(name).parent.mkdir(exist_ok=True)
        found.append(run(rows if name else pd.DataFrame(rows), name=name, out=None).folder)
        requests += len(server.requests)
    assert ([list(dict.fromkeys(found)).index(each) for each in found], requests) == (folders, asks)


def test_with_no_folder_named_other_labels_or_settings_get_their_own(run, server):
    server.reply = routing
    variants = [
        {"choices": "bills,bugs"},
        {"choices": "bills,bugs,sales"},
        {"choices": "bills,bugs", "limit": 3},
    ]
    first, again = (
        [run(TICKETS[:rows], "classify", out=None, **each).folder for each in variants] for rows in (6, 8)
    )
    assert (len(set(first)), again) == (3, first)
