"""`improve`, from the command line and from Python."""

import json
import re
import shutil
from itertools import product
from pathlib import Path

import dspy
import pandas as pd
import pytest

import cotkit
from cotkit.errors import InputError
from cotkit.records import RunFolder
from cotkit.review import terminal
from tests.experiments.routing import TEAMS, router
from tests.fake_vllm import Refuses, asked, solver
from tests.programs.label_model import LabelModel
from tests.programs.quoting_model import quoting
from tests.review.marking_sheets import lines_of, mark, row_of

# The model sends every parcel to sales.
WISHES = {
    "billing": "Refund my payment for the",
    "sales": "Send me a price quote for the",
    "shipping": "My parcel is late, with the",
}
THINGS = ["lamp", "desk", "chair", "kettle", "sofa", "mirror", "clock"]
GOLD = {
    f"{wish} {colour} {thing}.": team
    for thing, colour, (team, wish) in product(THINGS, ("red", "blue", "old", "new"), WISHES.items())
}
TEXTS = list(GOLD)
FIRST = 66  # The file's rows, until it grows.
RUN = Path("run")


def write(texts):
    pd.DataFrame({"text": texts}).to_csv("in.csv", index=False)


def final():
    return pd.read_csv(RUN / "answers.csv", keep_default_na=False)


def correct(sheet, right=lambda at: GOLD[TEXTS[at]]):
    """Return the ids of the sheet's rows, once each has its right answer."""
    mark(RUN / sheet, lambda at: {"correction": right(at)})
    return {row_of(line) for line in lines_of(RUN / sheet)}


def methods():
    return [cell.method for cell in RunFolder.open(RUN).manifest.cells]


@pytest.fixture
def run(cli, server):
    server.reply = router
    write(TEXTS[:FIRST])
    options = f"--choices {','.join(TEAMS)} --url {server.url} --no-cache --out run"
    return lambda more="--method classify": cli(f"run in.csv {more} {options}")


@pytest.fixture
def reviewed(run, cli):
    """The ids of the rows that are marked in review.csv."""
    run()
    cli("review run --rows 18")
    return correct("review.csv")


def test_marks_teach_and_a_review_draws_fresh_rows(reviewed, cli, server):
    marked, asked_before = (RUN / "review.csv").read_bytes(), len(server.requests)
    found = cli("improve run --rows 6 --json").json
    wrong = sum(GOLD[TEXTS[at]] == "shipping" for at in reviewed)
    assert (found["marks"], found["checked"], found["before"]) == (18, 18, pytest.approx(1 - wrong / 18))
    assert found["before_low"] < found["before"] < found["after"] <= found["after_high"]
    assert (final().answer.tolist(), len(server.requests)) == ([*GOLD.values()][:FIRST], asked_before)
    assert final().source.value_counts().to_dict() == {"model": FIRST - 18, "mark": 18}
    assert list(lines_of(RUN / "improve.csv")[0]) == ["ref", "question", "answer", "right", "correction"]

    chosen = correct("improve.csv")
    done = cli("review run --rows 12 --json").json
    fresh = correct("review.csv")
    assert (done["checked"], done["rows"], len(chosen | fresh | reviewed)) == (0, FIRST - 24, 36)
    done = cli("review run --json").json
    assert (done["checked"], done["rows"], done["method"]) == (12, FIRST - 24, "classify-round-1")
    assert marked in [path.read_bytes() for path in RUN.glob("review-*.csv")]

    found = cli("improve run --json").json
    assert (found["round"], found["marks"], found["checked"], found["to_mark"]) == (2, 36, 30, FIRST - 36)
    assert (len([*RUN.glob("improve*.csv")]), cli("review run --json").json["checked"]) == (2, 0)
    assert cli("review run --cell classify --json").json["checked"] == 18
    assert "no new round" in cli("improve run").err
    assert methods() == ["classify", "classify-round-1", "classify-round-2"]


def test_what_was_learned_serves_a_grown_file_and_another(reviewed, run, cli, server):
    program = cli("improve run --json").json["program"]
    write(TEXTS[::-1])
    asked_before = len(server.requests)
    assert "lacks" not in run().err
    assert len(server.requests) - asked_before == len(TEXTS) - FIRST
    assert final().answer.tolist() == [*GOLD.values()][::-1]
    unmarked = final().query("source == 'model'")

    assert cli(f"run in.csv --program {program} --url {server.url} --out other").status == 0
    other = pd.read_csv("other/answers.csv").loc[unmarked.index]
    assert other.answer.tolist() == unmarked.answer.tolist()
    assert other.confidence.tolist() == pytest.approx(unmarked.confidence.tolist(), abs=0.01)
    assert cli("compare run other --json").json["paired"] == len(TEXTS) - 18


def test_a_renamed_sheet_is_still_read_and_so_is_one_saved_over_the_new(reviewed, cli):
    shutil.copy(RUN / "review.csv", "open.csv")
    cli("improve run")
    [renamed] = RUN.glob("review-*.csv")
    cleared = min(reviewed)
    mark(renamed, lambda at: {"correction": ""} if at == cleared else {})
    assert cotkit.Run(RUN).table.source[cleared] == "model"

    shutil.copy("open.csv", RUN / "review.csv")
    done = cli("review run --rows 5 --json").json
    assert (done["checked"], done["added"], done["rows"]) == (0, 5, FIRST - 18)


def test_from_python(server):
    server.reply = router
    tickets = pd.DataFrame({"text": TEXTS}, index=[f"T-{at}" for at in range(len(TEXTS))])

    def apply():
        return cotkit.apply(tickets, choices=TEAMS, method="classify", url=server.url, out="run")

    def with_golds(frame):
        return frame.assign(answer=frame.text.map(GOLD))

    run = apply()
    assert len(run.to_improve(3)) == 3
    run.mark(with_golds(run.to_review(15)))
    earlier = run.table
    assert run.improve() is run
    assert run.table.answer.tolist() == apply().table.answer.tolist() == [*GOLD.values()]
    with pytest.raises(InputError, match="from before the last improve"):
        run.mark(earlier)

    run.mark(with_golds(run.to_improve(10)))
    assert (run.table.source == "mark").sum() == 25
    fresh = run.improve().to_review(10)
    assert set(run.table.source[fresh.index]) == {"model"}
    run.mark(with_golds(fresh))
    assert (run.review().checked, run.review().rows) == (10, len(TEXTS) - 25)


def test_in_the_terminal_it_learns_as_the_user_marks(run, cli, monkeypatch):
    run()
    cotkit.Run(RUN).mark({0: "billing"})
    shown = []

    def press_the_right_label(self, keys, opening="", digits=()):
        return str(TEAMS.index(GOLD[shown[-1]["question"]]) + 1) if digits else "q"

    def mark_one(self, row, *others, real=terminal._Terminal.mark):
        shown.append(row)
        return real(self, row, *others)

    monkeypatch.setattr(terminal, "check_terminal", lambda: None)
    monkeypatch.setattr(terminal._Terminal, "read_key", press_the_right_label)
    monkeypatch.setattr(terminal._Terminal, "mark", mark_one)
    found = cli("improve run --interactive --rows 20 --json").json
    assert (found["round"], found["marks"], found["before"]) == (1, 21, None)
    # The model never says so, and the guesses that are shown have learned it.
    assert "shipping" in [row["answer"] for row in shown]
    assert final().answer.tolist() == [*GOLD.values()][:FIRST]


def says(chances):
    """Return a model that gives these chances for the text of the last turn."""

    def of_the_row(body):
        return chances([each["content"] for each in body["messages"] if each["role"] == "user"][-1])

    return LabelModel(of_the_row)


class Own(dspy.Module):
    def __init__(self):
        self.step = cotkit.Classify(dspy.Signature(f"question -> answer: Literal{TEAMS}"))

    def forward(self, question):
        return self.step(question=question)


UNSURE = says(lambda _: {" billing": 0.2, " sales": 0.4, " Yes": 0.25, " No": 0.15})
TAGS = {"billing": ["billing"], "sales": ["sales", "shipping"], "shipping": []}
# The options, the model, and the right answer for each team's tickets.
KINDS = {
    "reasoned, with no probabilities": (
        {"choices": TEAMS, "method": "zero-shot"},
        lambda body: "It asks for a price. The answer is sales.",
        {team: team for team in TEAMS},
    ),
    "codes that say nothing": (
        {"choices": ["Q7", "Z2", "K9"]},
        says(lambda _: {" Q7": 0.5, " Z2": 0.3, " K9": 0.2}),
        dict(zip(TEAMS, ["K9", "Q7", "Z2"], strict=True)),
    ),
    "true or false": (
        {"signature": "text -> answer: bool"},
        says(lambda _: {" Yes": 0.6, " No": 0.4}),
        {"billing": True, "sales": False, "shipping": False},
    ),
    "none of them": (
        {"choices": TEAMS[:2], "allow_none": True},
        UNSURE,
        {"billing": "billing", "sales": "sales", "shipping": None},
    ),
    "several": ({"choices": TEAMS, "multiple": True}, UNSURE, TAGS),
    "a cascade on a budget": (
        {"choices": TEAMS, "method": "classify-cascade", "budget": 20},
        router,
        {team: team for team in TEAMS},
    ),
    "a module of the user's": (
        {"choices": TEAMS, "program": Own, "method": []},
        router,
        {team: team for team in TEAMS},
    ),
}


@pytest.mark.parametrize(("options", "reply", "right"), KINDS.values(), ids=KINDS)
def test_every_kind_of_label_is_learned_from_a_sheet(server, cli, options, reply, right):
    def apply(texts):
        write(texts)
        return cotkit.apply("in.csv", **{"method": "classify"} | options, url=server.url, out="run")

    server.reply = reply
    answers = [right[team] for team in GOLD.values()]
    apply(TEXTS[:FIRST])
    cli("review run --rows 30")
    correct("review.csv", lambda at: re.sub(r"[][']", "", str(answers[at])) or "none")
    found = cli("improve run --json").json
    assert (found["adopted"], found["marks"], found["after"] > 0.9) == (True, 30, True)
    table = apply(TEXTS).table
    assert table.answer.astype(object).where(table.answer.notna(), None).tolist() == answers
    assert set(table.status) == {"answered"}


# The options; then for each of four rows, the right answer and how the user gives it.
NONE_AND_SEVERAL = {
    "none": (
        {"allow_none": True},
        [(None, None), (None, "none"), ("sales", "sales"), ("billing", "Billing")],
    ),
    "several": (
        {"multiple": True},
        [([], []), ([], "none"), (["sales"], "sales"), (["billing", "sales"], ("billing", "sales"))],
    ),
    "several numbers": (
        {"multiple": True, "choices": [1, 2]},
        [([], []), ([2], [2]), ([1], 1), ([1, 2], "1, 2")],
    ),
}


@pytest.mark.parametrize(("options", "marks"), NONE_AND_SEVERAL.values(), ids=NONE_AND_SEVERAL)
def test_none_and_several_are_marked_from_python(server, options, marks):
    server.reply = UNSURE
    options = {"choices": TEAMS, "method": "classify"} | options
    run = cotkit.apply(TEXTS[:8], **options, url=server.url, out="run")
    run.mark({at: given for at, (_, given) in enumerate(marks)})
    run.mark(run.to_review(8))
    table = run.table
    answers = table.answer.astype(object).where(table.answer.notna(), None)
    assert (answers[:4].tolist(), set(table.source)) == ([right for right, _ in marks], {"mark"})
    assert run.review().checked == 8


@pytest.mark.parametrize(
    ("labels", "unknown"), [(TEAMS[:2], False), (TEAMS, True)], ids=["of two", "of three"]
)
def test_a_bare_n_gives_the_other_label_or_is_allowed_for(server, cli, labels, unknown):
    server.reply = says(lambda text: {" sales": 0.6, " billing": 0.4})
    texts = [text for text in TEXTS if GOLD[text] in labels]
    run = cotkit.apply(texts, choices=labels, method="classify", url=server.url, out="run")
    cli("review run --rows 24")
    mark(RUN / "review.csv", lambda at: "y" if GOLD[texts[at]] == "sales" else "n")
    if unknown:
        run.mark({at: GOLD[texts[at]] for at in range(9)})
    found = cli("improve run --json").json
    assert (found["adopted"], found["unknown"] > 0, found["after"] > found["before"]) == (True, unknown, True)
    assert unknown or found["after"] == 1


def test_marks_that_cannot_be_learned_show_no_gain_even_with_copies(server, cli):
    server.reply = router
    noise = {text: TEAMS[hash_of(text) % 3] for text in TEXTS}
    run = cotkit.apply(TEXTS * 2, choices=TEAMS, method="classify", url=server.url, out="run")
    drawn = run.to_review(80)
    run.mark(drawn.assign(answer=drawn.iloc[:, 0].map(noise)))
    assert cli("improve run --json").json["after"] < 0.6


def hash_of(text):
    return int(cotkit.files.digest(text), 16)


SUMS = [f"Ann has {at} pens and gets 3 more. How many?" for at in range(10, 50)]


def total(at):
    return int(re.findall(r"\d+", SUMS[at])[0]) + 3


def slips(mends):
    """Return a model that is one off on odd numbers, unless `mends` its prompt."""

    def reply(body):
        number, text = int(re.findall(r"\d+", asked(body))[0]), str(body["messages"][:-1])
        answer = number + 3 + mends(number, text)
        return f"We add {number} and 3. The answer is {answer}."

    return reply


@pytest.fixture
def sums(cli, server):
    def run(rows=30, method="zero-shot"):
        write(SUMS[:rows])
        done = cli(f"run in.csv --kind number --method {method} --url {server.url} --no-cache --out run")
        assert done.status == 0, done.err

    return run


def test_marks_become_demos_that_never_score_themselves(sums, cli, server):
    server.reply = slips(lambda number, demos: number % 2 and "The answer is" not in demos)
    sums()
    cli("review run --rows 20")
    correct("review.csv", total)
    Path("in.csv").unlink()
    server.requests.clear()
    done = cli("improve run --rows 4 --json")
    assert (done.json["before"] < 0.8, done.json["after"], done.json["to_mark"]) == (True, 1, 4)
    assert (len(server.requests), "30 rows again takes 30 to 60 requests" in done.err) == (30, True)
    assert [body for body in server.requests if asked(body) in str(body["messages"][:-1])] == []
    sums(rows=40)
    assert final().answer.tolist() == list(map(total, range(40)))


PICKS = [{"question": text, "choices": [f"{at} pens", "none"]} for at, text in enumerate(SUMS)]
BOOKINGS = [f"A table for Guest{at}, please." for at in range(40)]
# The rows, the options, the model, and the right answer to a row.
PROGRAMS = {
    "with no reasoning": (SUMS, {"kind": "number", "method": "direct"}, solver, total),
    "a vote": (SUMS, {"kind": "number", "method": "self-consistency", "samples": 2}, solver, total),
    "a row's own options": (
        PICKS,
        {"method": "classify"},
        says(lambda _: {" A": 0.6, " B": 0.4}),
        lambda at: "AB"[at % 2],
    ),
    "an extraction": (
        BOOKINGS,
        {"signature": "message -> name: str | None", "method": "extract"},
        quoting(lambda text: {"name": re.findall(r"Guest\d+", text)[0]}),
        "Guest{}".format,
    ),
}


@pytest.mark.parametrize(("rows", "options", "reply", "right"), PROGRAMS.values(), ids=PROGRAMS)
def test_every_program_takes_marks_as_demos(lm, server, rows, options, reply, right):
    server.reply = reply
    run = cotkit.apply(rows[:10], **options, out="run")
    run.mark({at: right(at) for at in range(4)})
    table = run.improve().table
    folder = RunFolder.open(RUN)
    [predictor] = cotkit.load(folder.program(folder.manifest.cells[-1])).predictors()
    [output] = folder.manifest.cells[-1].types
    assert sorted(demo[output] for demo in predictor.demos)[:2] == sorted(map(right, range(4)))[:2]
    assert (len(predictor.demos) >= 4, set(table.status)) == (True, {"answered"})


def test_a_mark_rules_out_a_wrong_demo(sums, cli, server):
    server.reply = slips(lambda number, demos: number % 2)
    sums(method="random --k 6")

    def wrong_demos(cell):
        demos = json.loads(RunFolder.open(RUN).program(cell).read_text())["demos"]
        return [at for demo in demos if demo["answer"] != total(at := SUMS.index(demo["question"]))]

    wrong = wrong_demos(*RunFolder.open(RUN).manifest.cells)
    run = cotkit.Run(RUN)
    run.mark(dict.fromkeys(wrong) | {0: total(0)})
    run.improve()
    assert (len(wrong) > 0, wrong_demos(RunFolder.open(RUN).manifest.cells[-1])) == (True, [])


def test_worse_answers_are_not_taken_nor_paid_for(sums, cli, server):
    server.reply = slips(lambda number, demos: "The answer is" in demos)
    sums()
    cli("review run --rows 10")
    correct("review.csv", total)
    server.requests.clear()
    found = cli("improve run --json").json
    assert (found["before"], found["after"], found["adopted"], len(server.requests)) == (1, 0, False, 10)
    sums(rows=40)
    assert final().answer.tolist() == list(map(total, range(40)))
    assert cli("review run --json").json["checked"] == 0


def test_an_outage_loses_nothing_and_the_command_carries_on(sums, cli, server):
    sums()
    cotkit.Run(RUN).mark({at: total(at) for at in range(4)})
    answers, before = (RUN / "answers.csv").read_bytes(), len(server.requests)
    server.reply = lambda body: Refuses(503) if SUMS.index(asked(body)) >= 12 else solver(body)
    assert cli("improve run").status == 1
    assert ((RUN / "answers.csv").read_bytes(), methods()) == (answers, ["zero-shot"])
    server.reply, before = solver, len(server.requests)
    assert (cli("improve run").status, len(server.requests) - before) == (0, 18)


def test_a_folder_does_not_say_where_its_rows_are_sent(sums, cli, server, serve, monkeypatch):
    sums()
    cotkit.Run(RUN).mark({0: total(0)})
    monkeypatch.setenv("COTKIT_CACHE_DIR", "elsewhere")
    done = cli("improve run")
    assert (done.status, "Give it with --url" in done.err) == (2, True)
    other = serve()
    other.weights = "second"
    assert "is not as it was" in cli(f"improve run --url {other.url}").err
    assert cli(f"improve run --url {server.url}").status == 0


REFUSED = {
    "no marks": ("improve run", "nothing to learn from"),
    "no folder": ("improve nowhere", "not a run folder"),
    "no terminal": ("improve run --interactive", "needs a terminal"),
    "no such cell": ("improve run --cell other", "has no answers of 'other'"),
}


@pytest.mark.parametrize(("command", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusals_change_nothing(run, cli, command, cause):
    write(TEXTS[:3])
    run()
    done = cli(command)
    assert (done.status, cause in done.err, methods(), Path("nowhere").exists()) == (
        2,
        True,
        ["classify"],
        False,
    )
