"""Files as survey tools, labelling tools and people write them."""

import re
from typing import Literal

import dspy
import pytest

from cotkit.data import load_task
from cotkit.errors import InputError
from tests.data.helpers import answers, xlsx

GOOD, BAD = "The food was really good.", "We waited for an hour."
MOODS = {"choices": "positive,negative"}
HEADINGS = [["StartDate", "ResponseId", "Q1"], ["Start Date", "Response ID", "What did you think of us?"]]
REPLIES = [["2025-01-02", "R_1", GOOD], ["2025-01-03", "R_2", BAD]]
IDS = [f'"{{""ImportId"":""{name}""}}"' for name in ("startDate", "_recordId", "QID1_TEXT")]


def lines(*rows):
    return "".join(",".join(row) + "\n" for row in rows)


def questions(task):
    return [example.question for example in task.examples]


QUALTRICS = lines(*HEADINGS, IDS, *REPLIES)
SURVEYS = {
    "Qualtrics": ("s.csv", QUALTRICS, {"input": "Q1"}, "2 and 3"),
    "by the question's words": ("s.csv", QUALTRICS, {"input": HEADINGS[1][2]}, "3"),
    "with labels alone": ("s.csv", QUALTRICS, MOODS, "2 and 3"),
    "cut down to a column": ("s.csv", lines(["Q1"], ["Why?"], IDS[2:], [GOOD], [BAD]), MOODS, "2 and 3"),
    "a workbook": ("s.xlsx", xlsx(*HEADINGS, *REPLIES), {"input": "Q1"}, "2"),
    "SurveyMonkey": ("s.csv", lines(HEADINGS[1], ["", "", "Open-Ended Response"], *REPLIES), MOODS, "2"),
}


@pytest.mark.parametrize(("name", "content", "options", "rows"), SURVEYS.values(), ids=SURVEYS)
def test_a_surveys_further_headings_are_skipped(load, name, content, options, rows):
    task = load(name, content, **options)
    assert (questions(task), task.table.positions) == ([GOOD, BAD], [0, 1])
    assert f"The survey's further headings, in row {rows}, are skipped." in task.understood


BELOW = f"34,{GOOD},2025-01-02\n51,{BAD},2025-01-03\n"
SECOND_ROWS = {
    "names above figures": (f"Q1,Q2,Q3\nAge,How was it?,Day\n{BELOW}", MOODS, []),
    "a column is named": (f"Q1,Q2,Q3\nAge,How was it?,Day\n{BELOW}", {"input": "Q2"}, []),
    "merged headings": (f"Guest,,Said\nFirst,Last,Remark\nAnn,Li,{GOOD}\nBo,Wu,{BAD}\n", MOODS, []),
    "missing values": (f"Age,Said,Day\nunknown,Lovely,N/A\n{BELOW}", MOODS, ["Lovely"]),
    "one word among figures": (f"Age,Said,Day\nold,Lovely,2025-01-01\n{BELOW}", MOODS, ["Lovely"]),
    "a word among golds": (f"question,answer\nWho won?,Ann\n{GOOD},1\n{BAD},2\n", {}, ["Who won?"]),
}


@pytest.mark.parametrize("options", [{}, {"input": "question"}])
def test_options_in_words_above_options_in_numbers_are_data(load, options):
    quiz = "question,A,B,answer\nWho won?,Ann,Bo,A\nHow many?,1,2,B\nHow old?,7,8,B\n"
    assert answers(load("q.csv", quiz, **options)) == ["A", "B", "B"]


@pytest.mark.parametrize(("content", "options", "first"), SECOND_ROWS.values(), ids=SECOND_ROWS)
def test_a_second_row_of_headings_is_named_and_not_asked(load, caplog, content, options, first):
    assert questions(load("s.csv", content, **options)) == [*first, GOOD, BAD]
    assert ("row 2: it reads as a second row of headings" in caplog.text) == (not first)


FREE_TEXT = {
    "beside numbers": (f"Review,Liked\n{GOOD},1\n{BAD},0\n", MOODS),
    "beside labels": (f"Mood,Review\npositive,{GOOD}\nnegative,{BAD}\n", MOODS),
    "alone": (f"Review\n{GOOD}\n{BAD}\n", MOODS),
    "beside names": (
        f"Who,When,Said\nAnn Lee,6 Apr 2009 22:19,{GOOD}\nBo Li,7 Apr 2009 09:00,{BAD}\n",
        MOODS,
    ),
    "a form": (f"Timestamp,How was it for you?\n2025-01-02,{GOOD}\n2025-01-03,{BAD}\n", MOODS),
    "a broken row": (f"Review,Liked\n{GOOD},1\nSo, so,1\n{BAD},0\n", MOODS),
    "no header, as stated": (f"1,{GOOD}\n0,{BAD}\n", MOODS | {"no_header": True}),
    "an instruction": (f"Review,Liked\n{GOOD},1\n{BAD},0\n", {"instruction": "Name the dish."}),
    "a signature": (f"Review,Dish\n{GOOD},{BAD}\n{BAD},{GOOD}\n", {"signature": "question -> dish"}),
}


@pytest.mark.parametrize(("content", "options"), FREE_TEXT.values(), ids=FREE_TEXT)
def test_the_one_column_of_free_text_is_the_input(load, content, options):
    task = load("r.csv", content, **options)
    assert questions(task) == [GOOD, BAD]
    assert "is the one column of free text, so it is the input" in task.understood[0]


REFUSED = {
    "two texts": (f"Pros,Cons\n{GOOD},{BAD}\n{BAD},{GOOD}\n", "--input NAME,NAME"),
    "no text": ("Id,Liked\nR1,1\nR2,0\n", "--input NAME,NAME"),
    "no header": (f"{GOOD},1\n{BAD},0\n", "--no-header"),
    "no header, and a short first row": (
        f"Lovely,positive\n{GOOD},negative\n{BAD},negative\n",
        "--no-header",
    ),
    "an answer that is no gold": (f"question,answer\n{GOOD},Thanks\n{BAD},Sorry\n", "--column answer= with"),
}


@pytest.mark.parametrize(("content", "remedy"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_remedy(load, content, remedy):
    with pytest.raises(InputError, match=re.escape(remedy)):
        load("r.csv", content, **MOODS)


class Tagged(dspy.Signature):
    text: str = dspy.InputField()
    tags: list[Literal["price", "service", "C#", "food, drink", "wait time"]] = dspy.OutputField()
    names: list[str] = dspy.OutputField()


LISTS = {
    "doccano's": ("tags", "price#service", ["price", "service"]),
    "one a line": ("tags", "Price\r\nwait_time", ["price", "wait time"]),
    "bullets": ("tags", "1. price\n\n2. service", ["price", "service"]),
    "slashes and words": ("tags", "price/service and C#.", ["price", "service", "C#"]),
    "marks within labels": ("tags", "C##food, drink, price", ["C#", "food, drink", "price"]),
    "none": ("tags", "none", []),
    "a stranger": ("tags", "price#parking", None),
    "a denial": ("tags", "price, not service", None),
    "texts, one a line": ("names", "Ann Lee\nBo Li", ["Ann Lee", "Bo Li"]),
}


@pytest.mark.parametrize(("output", "cell", "gold"), LISTS.values(), ids=LISTS)
def test_a_list_of_golds_is_read_whole_or_not_at_all(output, cell, gold):
    task = load_task([{"text": "Hm.", output: each} for each in (cell, "price")], signature=Tagged)
    assert task.examples[0].get(output) == gold
    assert ("Left ungraded" in task.understood[-1]) == (gold is None)


ASKED = "Which comes first?\nA. Is it red?\nB. Is it round?"
OPTIONS = {
    "a letter": (["B", "A"], {}, "choice", ["B", "A"]),
    "an option's words": (["Is it round?"], {}, "choice", ["B"]),
    "the kind": ([None], {"kind": "choice"}, "choice", [None]),
    "the parts of a problem": (["2", "1"], {}, "number", [2, 1]),
}


@pytest.mark.parametrize(("golds", "options", "kind", "expected"), OPTIONS.values(), ids=OPTIONS)
def test_lettered_questions_are_options_where_a_gold_names_one(golds, options, kind, expected):
    task = load_task([{"question": ASKED, "answer": gold} for gold in golds], **options)
    assert (task.kind, answers(task)) == (kind, expected)
    assert task.examples[0].get("choices") == (["Is it red?", "Is it round?"] if kind == "choice" else None)


# What follows the header, the rows that it gives, and what is said of them.
STRAY = {
    "free text": (
        'TV,"Big screen is broken\nRadio,No sound\nLamp,Too dim\nMonitor,I want the 27"',
        4,
        "2 to 5",
    ),
    "in two columns": ('TV,"Big screen is broken\nRadio,No sound\nMonitor 27",Too dim', 3, "2 to 4"),
    "commas as in prose": ('TV,"Hello\nSadly, it broke\nRegards, Ann"', 1, "In row 2"),
    "one line that is no row": ('TV,"It broke\nRadio,No, none\nLamp,Dim\nMonitor,The 27"', 1, "In row 2"),
    "a table in a cell": ('TV,"Sizes\nwide,tall\n27,15"', 1, "In row 2"),
    "a letter": ('TV,"Hello\nIt broke.\nAnn"', 1, "The model sees"),
}


@pytest.mark.parametrize(("rest", "rows", "said"), STRAY.values(), ids=STRAY)
def test_lines_that_make_whole_rows_are_parted_or_named(load, rest, rows, said):
    task = load("q.csv", f"product,text\n{rest}\n")
    assert len(task.examples) == rows
    assert said in task.understood[0]
