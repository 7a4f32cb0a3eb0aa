"""The whole job from Python."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from enum import StrEnum
from pathlib import Path

import dspy
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cotkit
from cotkit.errors import InputError
from tests.experiments.routing import ANSWERS, TEAMS, TEXTS, router
from tests.fake_vllm import tagged
from tests.programs.label_model import LabelModel

OURS = ["answer", "confidence", "status", "source"]
INDEXES = {
    "plain": pd.RangeIndex(4),
    "named": pd.Index(["T-4", "T-3", "T-2", "T-1"], name="id"),
    "repeated": pd.Index([7, 7, 7, 2]),
    "levels": pd.MultiIndex.from_tuples([("b", 1), ("a", 1), ("a", 2), ("b", 0)], names=["shop", "number"]),
    "days": pd.date_range("2024-03-30", periods=4, tz="Europe/Berlin"),
}


@pytest.fixture
def route(server):
    server.reply = router
    usual = {"choices": TEAMS, "url": server.url, "cache": False, "out": "routed", "quiet": True}
    return lambda table, **options: cotkit.apply(table, **usual | options)


def tickets(index="named"):
    return pd.DataFrame({"text": TEXTS}, index=INDEXES[index])


def cells(column):
    return [None if lacks else cell for cell, lacks in zip(column.tolist(), column.isna(), strict=True)]


@pytest.mark.parametrize("index", INDEXES)
def test_a_frame_comes_back_whole_and_takes_its_edited_sample(route, index):
    frame = tickets(index).assign(
        text=[*TEXTS[:3], None],
        size=pd.Categorical(["S", "L", None, None], ["S", "M", "L"]),
        count=pd.array([1, None, 3, None]),
        tags=[["a"], [], ["b", "c"], None],
    )
    frame[2024] = [*INDEXES["days"][:3], pd.NaT]
    before = frame.copy()
    run = route(frame)
    for table in (run.table, cotkit.Run("routed").table):
        assert_frame_equal(table.iloc[:, :5], before, check_column_type=False)
        assert (list(table.columns[5:]), cells(table.answer)) == (OURS, [*ANSWERS[:3], None])

    sample = run.to_review(3)
    sample.loc[sample.text == TEXTS[2], "answer"] = "shipping"
    run.mark(sample)
    assert cells(run.table.answer) == ["billing", "sales", "shipping", None]
    assert cells(run.table.source) == ["mark", "mark", "mark", None]
    assert (run.review().accuracy, len(run.to_review(3))) == (pytest.approx(2 / 3), 0)
    assert_frame_equal(frame, before)


SOURCES = {
    "a list": ([*TEXTS[:2], " ", None], "question"),
    "records": ([{"text": text} for text in (*TEXTS[:2], "", None)], "text"),
    "a Series": (pd.Series([*TEXTS[:2], "", pd.NA], name="answer to give"), "answer to give"),
    "a Series with no name": (pd.Series([*TEXTS[:2], np.nan, None]), "question"),
}


@pytest.mark.parametrize(("source", "heading"), SOURCES.values(), ids=SOURCES)
def test_other_sources_keep_their_blank_rows(route, source, heading):
    run = route(source)
    run.mark({1: "shipping"})
    for table in (run.table, pd.read_csv("routed/answers.csv")):
        assert list(table.columns) == [heading, *OURS]
        assert cells(table.answer) == ["billing", "shipping", None, None]


def test_columns_with_our_names_stay_the_users(route):
    frame = tickets().assign(answer="sales", status="open", source="mail")
    run = route(frame, choices=np.array(TEAMS), input=frame.columns[:1])
    assert list(run.table.columns[4:]) == ["cotkit_answer", "confidence", "cotkit_status", "cotkit_source"]
    with pytest.raises(InputError, match="edit 'cotkit_answer' alone"):
        run.mark(run.to_review(2).assign(answer="shipping"))


HEADINGS = {
    "numbers": ([1, 0, 2], 1),
    "repeated": (["text", "x", "x"], "text"),
    "levels": (pd.MultiIndex.from_tuples([("a", "text"), ("a", "n"), ("b", "n")]), [("a", "text")]),
}


@pytest.mark.filterwarnings("error::DeprecationWarning:cotkit")
@pytest.mark.parametrize(("headings", "shown"), HEADINGS.values(), ids=HEADINGS)
def test_headings_need_be_no_names(route, headings, shown):
    run = route(pd.DataFrame([[text, 1, 2] for text in TEXTS], columns=headings), input=shown)
    run.mark(run.table.iloc[2:3].replace("sales", "shipping"))
    table = cotkit.Run(run).table
    assert list(table.columns[:3]) == list(headings)
    assert table["answer"].tolist() == ["billing", "sales", "shipping", "billing"]


def test_a_correction_is_a_number_beside_numbers_and_has_no_rationale(server):
    run = cotkit.apply(["Add 1 and 2.", "Add 3 and 4."], url=server.url)
    run.mark({0: np.int64(5), 1: "7"})
    assert (run.table.answer.tolist(), run.table.rationale.isna().tolist()) == ([5, 7], [True, False])


REFUSED = {
    "an unknown key": ("named", {"T-4": "sales", "T-9": "sales"}, "no row 'T-9'.*such as 'T-4'"),
    "a position": ("named", {0: "sales"}, "no row 0"),
    "a repeated key": ("repeated", {2: "sales", 7: "sales"}, "3 rows have it"),
    "half a key": ("levels", {("a", 1): "sales", "b": "sales"}, "no row 'b'"),
    "too long a key": ("levels", {("a", 1, 0): "sales"}, "no row"),
    "no label": ("named", {"T-4": "sales", "T-3": "legal"}, "T-3"),
    "one row twice": ("named", pd.Series(["sales", "billing"], ["T-4"] * 2), "two answers"),
    "a list": ("plain", ["sales"], "Pass {index: right answer}"),
    "a frame with no answers": ("plain", tickets("plain"), "no column 'answer'"),
    "a frame of other rows": (
        "plain",
        tickets("plain")[::-1].reset_index(drop=True).assign(answer="sales"),
        "not in",
    ),
    "a frame that does not tell": ("repeated", pd.DataFrame({"answer": ["sales"]}, [7]), "ambiguous"),
}


@pytest.mark.parametrize(("index", "marks", "message"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_stores_nothing(route, tmp_path_factory, index, marks, message):
    folder = tmp_path_factory.getbasetemp() / f"unmarked-{index}"
    run = cotkit.Run(folder) if folder.exists() else route(tickets(index), out=folder)
    with pytest.raises(InputError, match=message):
        run.mark(marks)
    assert set(run.table.source) == {"model"}


def test_of_the_whole_table_only_the_changes_are_marks(route):
    run = route(tickets("repeated"))
    table = run.table
    table.iloc[2, 1], table.iloc[0, 1] = "shipping", None
    run.mark(table)
    assert cells(run.table.source) == [None, "model", "mark", "model"]
    assert cells(run.table.status) == ["wrong", "answered", "answered", "answered"]


def test_a_row_that_was_not_asked_takes_a_mark_and_a_blank_one_does_not(route):
    run = route([*TEXTS, ""], limit=1)
    unasked = run.table.query("status == 'unasked'").index
    run.mark(dict.fromkeys(unasked[:2], "shipping"))
    assert cells(run.table.answer[unasked]) == ["shipping", "shipping", None]
    with pytest.raises(InputError, match="row 4 is blank"):
        run.mark({4: "sales"})


def test_marks_follow_their_rows_into_a_grown_and_sorted_frame(route, server):
    first = route(tickets())
    first.mark({"T-2": "shipping"})
    grown = pd.concat([tickets(), pd.DataFrame({"text": ["Refund 5 of them."]}, ["T-0"])]).sort_index()
    server.requests.clear()
    for run in (route(grown), first):
        assert run.table.answer.to_dict() == dict(
            zip(grown.index, [*["billing"] * 2, "shipping", "sales", "billing"], strict=True)
        )
    assert len(server.requests) == 1


# Each table in turn: a frame or a file, and its rows. Then the requests, and the folder's tasks.
TURNS = {
    "a file, then a frame": ([("t.csv", TEXTS[:3]), (None, TEXTS[::-1]), ("t.csv", TEXTS)], 4, 1),
    "a frame, then a file": ([(None, TEXTS[:2]), ("t.csv", TEXTS[:3]), ("t.csv", TEXTS)], 4, 1),
    "two files": ([("t.csv", TEXTS[:2]), ("u.csv", TEXTS[:3])], 5, 2),
    "a frame of other rows": ([("t.csv", TEXTS[:2]), (None, TEXTS[2:])], 4, 2),
}


@pytest.mark.parametrize(("turns", "requests", "tasks"), TURNS.values(), ids=TURNS)
def test_a_file_and_a_frame_take_turns_in_a_folder(route, server, turns, requests, tasks):
    for at, (name, texts) in enumerate(turns):
        frame = pd.DataFrame({"text": texts})
        frame.to_csv(name, index=False)
        run = route(name or frame)
        if at == 0:
            run.mark({0: "shipping"})
        assert set(run.table.query("answer == 'shipping'").text) == {TEXTS[0]} & set(texts)
    assert (len(server.requests), len(run.results)) == (requests, tasks)


def test_a_renamed_file_keeps_its_marks(route):
    tickets().to_csv("old.csv")
    route("old.csv").mark({0: "shipping"})
    assert route(Path("old.csv").rename("new.csv")).table.answer.tolist() == ["shipping", *ANSWERS[1:]]


def test_a_files_numbers_are_numbers_and_its_codes_are_text(route):
    Path("t.csv").write_text("id,zip,price,text\n1,007,1.50,Refund it\n2,123,,Quote it\n")
    run = route("t.csv", input="text")
    run.mark(run.to_review(2))
    assert [cells(run.table[name]) for name in ("id", "zip", "price")] == [
        [1, 2],
        ["007", "123"],
        [1.5, None],
    ]


@pytest.mark.parametrize("labels", [[0, 1], [True, False], [0.5, 1.5], [1, "other"], ["1", "2"]], ids=str)
def test_labels_come_back_as_they_were_given(route, server, labels):
    usual, other = labels
    server.reply = LabelModel({f" {usual}": 0.9, f" {other}": 0.1})
    run = route(TEXTS[:3], choices=labels)
    sample = run.to_review(3)
    sample.loc[1, "answer"] = other
    run.mark(sample)
    run.mark({2: other})
    for table in (run.table, cotkit.Run(run).table):
        assert repr(table.answer.tolist()) == repr([usual, other, other])
    assert run.review().accuracy == pytest.approx(1 / 3)


def test_a_run_gives_its_marks_as_demos(route):
    first = route(tickets())
    first.mark({"T-2": "shipping"})
    first.review()
    assert route(tickets(), demos=first, out="taught").table.source["T-2"] == "mark"


def test_a_dry_run_asks_and_writes_nothing(route, server):
    planned = route(tickets(), dry_run=True)
    assert (planned.cells[0].n, TEXTS[0] in planned.prompt) == (4, True)
    assert (server.requests, Path("routed").exists()) == ([], False)


def test_to_correct_one_copy_corrects_the_others(route):
    run = route([*TEXTS[:2], TEXTS[0]])
    run.to_review(3)
    run.mark(run.table.assign(answer=[*ANSWERS[:2], "shipping"]))
    assert run.table.answer.tolist() == ["shipping", "sales", "shipping"]


def test_marks_made_at_once_all_reach_the_file(route):
    route(tickets())
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda key: cotkit.Run("routed").mark({key: "shipping"}), INDEXES["named"]))
    written = pd.read_csv("routed/answers.csv", index_col="id")
    assert written.answer.to_dict() == dict.fromkeys(INDEXES["named"], "shipping")


class Desk(StrEnum):
    returns = "returns"
    repairs = "repairs"


class Claim(dspy.Signature):
    text: str = dspy.InputField()
    desk: Desk = dspy.OutputField()
    due: date = dspy.OutputField()
    guests: int | None = dspy.OutputField()
    paid: bool = dspy.OutputField()
    sizes: list[int] = dspy.OutputField()


def test_outputs_have_their_types(server):
    server.reply = lambda body: "So.\ndesk: returns\ndue: 2024-03-01\nguests: 2\npaid: yes\nsizes: [1, 2]"
    run = cotkit.apply(tickets(), signature=Claim, url=server.url, method="zero-shot")
    run.mark({"T-3": {"desk": Desk.repairs, "due": pd.Timestamp("2025-01-02"), "guests": None}, "T-2": {}})
    sample = run.to_review(4)
    sample.loc["T-1", "guests"] = 5
    run.mark(sample)
    table = run.table
    assert [repr(cells(table[name])[1]) for name in Claim.output_fields] == [
        repr(value) for value in (Desk.repairs, date(2025, 1, 2), None, True, [1, 2])
    ]
    assert (table.desk.iloc[0] is Desk.returns, cells(table.guests)) == (True, [2, None, 2, 5])
    assert cotkit.Run(run).table.due.iloc[0] == date(2024, 3, 1)


OPTIONS = {
    "misspelt": ({"instrution": "Route."}, "Unknown option 'instrution'. Did you mean 'instruction'?"),
    "misspelt, and no key of a spec": ({"programme": None}, "Did you mean 'program'"),
    "of no use": ({"method": "classify", "k": 2}, "No method here"),
    "of the wrong type": ({"limit": "all"}, "limit is 'all'"),
    "too late for the model": ({"url": None, "thinking": True}, "connected already"),
}


@pytest.mark.parametrize(("options", "message"), OPTIONS.values(), ids=OPTIONS)
def test_a_bad_option_is_named(route, lm, options, message):
    with pytest.raises(InputError, match=message):
        route(tickets(), **options)


def test_the_configured_model_keeps_its_sampling_and_stays_open(server):
    with dspy.context(lm=cotkit.connect(url=server.url, max_tokens=99, top_p=0.5)):
        folders = {cotkit.apply(["Add 1 and 2."]).folder for _ in range(2)}
        assert "7" in dspy.settings.lm("Add 3 and 4.")[0]
    assert (len(folders), server.requests[0]["max_tokens"], server.requests[0]["top_p"]) == (1, 99, 0.5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"program": dspy.Predict("question -> total: int")},
        {"program": dspy.ChainOfThought("question -> total: int")},
    ],
    ids=["a method", "Predict", "ChainOfThought"],
)
def test_a_plain_model_answers_and_its_key_is_in_no_file(serve, options):
    server = serve(tagged, key="s3cret")
    with dspy.context(lm=dspy.LM("hosted_vllm/org/fake", api_base=server.url, api_key="s3cret", cache=False)):
        run = cotkit.apply(["Add 1 and 2.", "Add 3 and 4."], **options)
    assert run.table["total" if options else "answer"].tolist() == [3, 7]
    assert run.results[0].requests == len(server.requests)
    assert not any(b"s3cret" in path.read_bytes() for path in run.folder.rglob("*.*") if path.is_file())


def test_runs_are_compared_by_their_marks_inside_an_event_loop(route, serve):
    async def job():
        a = route(tickets(), out="a")
        b = route(tickets(), out="b", url=serve(LabelModel({" shipping": 1.0})).url)
        a.mark(dict(zip(INDEXES["named"], ["billing", "sales", "shipping", "billing"], strict=True)))
        return cotkit.compare(a, b), cotkit.compare("a", Path("b"))

    assert [(each.gained, each.lost, each.difference) for each in asyncio.run(job())] == [(1, 3, -0.5)] * 2


def test_each_run_of_a_folder_keeps_to_its_own_method(route):
    a, b = (route(tickets(), method=method) for method in ("classify", "direct"))
    found = cotkit.compare(a, b)
    assert ("classify" in found.a, "direct" in found.b, "direct" in cotkit.Run("routed")._repr_html_()) == (
        True,
    ) * 3


def test_a_run_shows_text_as_text(route):
    page = route(
        pd.DataFrame({"text": ["<script>Refund</script>"], "<u>": 1}, ["<i>"]), out="a<b>"
    )._repr_html_()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script>", "<u>", "<i>", "a<b>"))


def test_a_lone_output_may_be_named_too(route):
    run = route(tickets())
    run.mark({"T-4": {"answer": "Sales"}})
    assert run.table.answer["T-4"] == "sales"


STORED = {
    "v1/run": (["question", "answer"], 3),
    "v1/unlabelled": (["question"], 3),
    "v2/run": (["order", "amount"], 2),
    "absent/reviewed": (["message"], 8),
    "defaults/v2/run": (["sentence1", "sentence2"], 2),
}


@pytest.mark.parametrize("name", STORED)
def test_a_folder_of_an_earlier_release_has_a_table(name):
    shutil.copytree(Path(__file__).parents[1] / "stored" / name, "old")
    table, (own, count) = cotkit.Run("old").table, STORED[name]
    assert (set(own) <= set(table.columns), len(table), table.source.notna().any()) == (True, count, True)
