"""The instruction, inputs, labels and signature that a user gives a task."""

import re
from datetime import date
from enum import Enum
from typing import Literal

import dspy
import pytest
from pydantic import BaseModel

from cotkit.data import instruction_of, load_task
from cotkit.errors import InputError
from tests.data.helpers import answers, fields

TICKET = {"Subject": "Card", "Body": "It is late.", "meta": {"lang": "en", "team": "post"}, "label": "post"}

INPUTS = {
    "several, in the order given": (["body", "subject"], {"body": "It is late.", "subject": "Card"}),
    "a lone one is the question": (["Body"], {"question": "It is late."}),
    "between commas": ("Subject, Body", {"subject": "Card", "body": "It is late."}),
    "by position": (["2"], {"question": "It is late."}),
    "by path": (["meta.lang", "Body"], {"meta_lang": "en", "body": "It is late."}),
}


@pytest.mark.parametrize(("names", "expected"), INPUTS.values(), ids=INPUTS)
def test_the_model_sees_the_inputs_and_no_more(names, expected):
    task = load_task([TICKET], input=names)
    assert list(task.examples[0].inputs().items()) == list(expected.items())
    assert (list(task.signature.input_fields), answers(task)) == (list(expected), ["post"])


NAMES = {
    "Amount (€)": "amount",
    "#1 String": "string_1",
    "2024": "column_2024",
    "Größe": "größe",
    "dueDate": "due_date",
    "class": "class_",
    "items": "items_",
    "instructions": "instructions_",
    "rationale": "rationale_",
    "Text!": "text_",
    "?!": "column",
}


@pytest.mark.parametrize(("heading", "name"), NAMES.items())
def test_any_heading_gives_a_field(heading, name):
    task = load_task([{"text": "a", heading: "b"}], input=["text", heading])
    assert getattr(task.examples[0], name) == "b"
    assert task.signature.input_fields[name].title.lower() == heading.lower()


def test_a_run_is_told_what_was_understood():
    assert load_task([TICKET], input=["Subject", "Body"]).understood == [
        "The model sees 'Subject', 'Body'.",
        "The gold is 'label'.",
        "Left out: 'meta'. To show a column, name it with --input.",
    ]


def test_an_answer_can_be_the_input_of_a_judge():
    row = {"question": "Why?", "answer": "Because.", "verdict": "Right"}
    task = load_task([row], input=["question", "answer"], choices=["right", "wrong"])
    assert fields(task) == [{"question": "Why?", "answer_": "Because.", "answer": "right"}]


TEAMS = ["Card arrival", "Top-up", "C++"]
GOLDS = {
    "case and separators": (TEAMS, ["card_arrival", "TOP UP", "c++"], TEAMS),
    "a stray one": (TEAMS, ["top-up", "C++", "not top-up"], ["Top-up", "C++", None]),
    "hidden": (TEAMS, [-1, -1], [None, None]),
    "labels that are numbers": (["1", "2", "3"], [2.0, 1], ["2", "1"]),
    "1 is yes in any order": (["Yes", "No"], [1, 0, True], ["Yes", "No", "Yes"]),
    "None as a label": (["None", "Some"], ["none", "n/a"], ["None", None]),
    "more than letters": ([f"team {n}" for n in range(77)], ["team_76"], ["team 76"]),
}


@pytest.mark.parametrize(("labels", "golds", "expected"), GOLDS.values(), ids=GOLDS)
def test_golds_are_matched_to_the_labels(labels, golds, expected):
    task = load_task([{"text": "Help.", "label": gold} for gold in golds], choices=labels)
    assert (task.outputs["answer"].annotation, answers(task)) == (Literal[tuple(labels)], expected)


@pytest.mark.parametrize(("golds", "expected"), [([0, 1], TEAMS[:2]), ([2, 3], TEAMS[1:])])
def test_a_file_of_classes_is_in_the_order_of_their_numbers(tmp_path, golds, expected):
    (tmp_path / "classes.txt").write_text("\n".join(TEAMS))
    rows = [{"text": "Help.", "label": gold} for gold in golds]
    assert answers(load_task(rows, choices=tmp_path / "classes.txt")) == expected


def test_class_numbers_that_fit_both_counts_are_refused_until_the_user_says():
    rows = [{"text": "Help.", "label": gold} for gold in (1, 2)]
    with pytest.raises(InputError, match="answer_from_0=NAME"):
        load_task(rows, choices=TEAMS)
    assert answers(load_task(rows, choices=TEAMS, columns={"answer_from_0": "label"})) == TEAMS[1:]
    assert answers(load_task(rows, choices=TEAMS, columns={"answer_from_1": "label"})) == TEAMS[:2]


LABEL_FILES = {
    "one a line": ("\ufeffpost\r\n\r\nSci/Tech, other\r\n", ["post", "Sci/Tech, other"], None),
    "described": (
        "post: late, lost\ntill\tpaying\nshop - the rest\nbar\n",
        ["post", "till", "shop", "bar"],
        "post: late, lost\ntill: paying\nshop: the rest",
    ),
    "a colon in the names": ("Post: late\nPost: lost\n", ["Post: late", "Post: lost"], None),
    "numbered": ("7\ttill\n1\tpost\n", ["till", "post"], None),
    "JSON list": ('["till", "post"]', ["till", "post"], None),
    "JSON object": ('{"post": "late", "till": "paying"}', ["post", "till"], "post: late\ntill: paying"),
}


@pytest.mark.parametrize(("content", "labels", "described"), LABEL_FILES.values(), ids=LABEL_FILES)
def test_a_file_of_labels(tmp_path, content, labels, described):
    (tmp_path / "teams.txt").write_bytes(content.encode())
    task = load_task(["Help."], choices=tmp_path / "teams.txt")
    assert task.outputs["answer"].annotation == Literal[tuple(labels)]
    assert task.signature.fields["answer"].json_schema_extra["desc"] == (described or "${answer}")


class Desk(Enum):
    repair = "Repair desk"
    sales = "Sales desk"


class Part(BaseModel):
    name: str
    count: int


class Refund(dspy.Signature):
    """Apply the policy."""

    order: str = dspy.InputField()
    paid: float = dspy.InputField()
    day: date = dspy.InputField()
    note: str = dspy.InputField(default="none")
    approved: bool = dspy.OutputField()
    amount: int = dspy.OutputField()
    desk: Desk = dspy.OutputField()
    tags: list[Literal["late", "lost"]] = dspy.OutputField()
    part: Part = dspy.OutputField()
    reply: str = dspy.OutputField()


ORDERS = (
    "Order;Paid;Day;Secret;Approved;Amount;Desk;Tags;Part\n"
    '007;12,5;2024-02-01;x;FALSE;0;repair desk;lost, late;"{""name"": ""bulb"", ""count"": 2}"\n'
)


def test_columns_go_to_a_signatures_fields_in_their_types(load):
    task = load("q.csv", ORDERS, signature=Refund)
    assert (task.kind, task.signature) == ("fields", Refund)
    assert dict(task.examples[0].inputs()) == {
        "order": "007",
        "paid": 12.5,
        "day": date(2024, 2, 1),
        "note": "none",
    }
    assert dict(task.examples[0].labels()) == {
        "approved": False,
        "amount": 0,
        "desk": Desk.repair,
        "tags": ["lost", "late"],
        "part": Part(name="bulb", count=2),
    }


def test_a_signatures_string_may_name_the_callers_types():
    task = load_task(["Why?"], signature="question -> days: list[date], parts: list[Part] | None")
    assert [each.annotation for each in task.outputs.values()] == [list[date], list[Part]]


MAPPED = {
    "by --column": {"columns": {"message": "Body", "team": "label"}},
    "by --input, and the gold by its role": {"input": ["Body"], "columns": {"answer": "meta.team"}},
}


@pytest.mark.parametrize("options", MAPPED.values(), ids=MAPPED)
def test_other_columns_can_be_given_to_a_signatures_fields(options):
    task = load_task([TICKET], signature="message -> team", choices=["Post", "Till"], **options)
    assert fields(task) == [{"message": "It is late.", "team": "Post"}]


def test_the_digest_covers_all_that_the_user_says(tmp_path):
    (tmp_path / "described.txt").write_text("post: late\ntill\n")
    tasks = [
        {},
        {"instruction": "Route it."},
        {"instruction": "Sort it."},
        {"choices": ["post", "till"]},
        {"choices": ["post", "shop"]},
        {"choices": tmp_path / "described.txt"},
        {"input": ["Body", "Subject"]},
    ]
    digests = {load_task([TICKET], **{"input": ["Subject", "Body"]} | each).digest for each in tasks}
    assert len(digests) == len(tasks)


def test_a_built_in_task_takes_what_makes_sense():
    plain, told = load_task("sample"), load_task("sample", instruction="Be brief.", input=["question"])
    assert (instruction_of(plain.signature), instruction_of(told.signature)) == (None, "Be brief.")
    assert (told.kind, told.table, fields(told)) == ("number", None, fields(plain))
    assert load_task("sample", signature="question -> answer: float").kind == "float"


def test_a_loaded_task_keeps_what_was_said_of_it():
    task = load_task(load_task([TICKET], input="Subject,Body", instruction="Route it."), choices="post,till")
    assert (task.signature.signature, task.signature.instructions) == ("subject, body -> answer", "Route it.")


PAIRS = [{"sentence1": "It rains.", "sentence2": "It pours.", "label": 1}]


def test_pairs_with_labels_to_choose_among_are_a_task_like_any_other():
    assert answers(load_task(PAIRS, choices=["differ", "same"], columns={"answer_from_0": "label"})) == [
        "same"
    ]


def test_a_text_with_its_label_is_no_pair():
    task = load_task([("Wake me.", "alarm")], choices="alarm,timer")
    assert fields(task) == [{"question": "Wake me.", "answer": "alarm"}]


REFUSED = {
    "missing input": ([TICKET], {"input": ["Bodie"]}, "has no column 'Bodie'. Its columns are 'Subject'"),
    "position 0": ([TICKET], {"input": ["0"]}, "a position from 1"),
    "gold among the inputs": ([TICKET], {"input": ["Body", "label"]}, "would see the gold, 'label'"),
    "labels among the inputs": (
        [TICKET],
        {"input": "Body,label", "choices": "post,till"},
        "would see the gold",
    ),
    "a role with no use": (PAIRS, {"columns": {"choices": "label"}}, "no use for --column choices="),
    "gold inside an input": (
        [TICKET],
        {"input": ["meta"], "columns": {"answer": "meta.team"}},
        "would see the gold",
    ),
    "gold as the question": (
        [TICKET],
        {"columns": {"question": "Body", "answer": "2"}},
        "would see the gold",
    ),
    "missing field": ([TICKET], {"signature": "body, policy -> team"}, "has no policy column"),
    "unknown type": ([TICKET], {"signature": "body -> team: Teem"}, "Unknown name: Teem"),
    "unreadable output": (
        [TICKET],
        {"signature": "body -> team: bytes"},
        "'team': cotkit cannot read the type bytes",
    ),
    "no output": ([TICKET], {"signature": "body ->"}, "has no output"),
    "no signature": ([TICKET], {"signature": Part}, "is no signature"),
    "too few inputs": ([TICKET], {"signature": "a, b -> c", "input": ["Body"]}, "Name one for each"),
    "kind and signature": ([TICKET], {"signature": "body -> team", "kind": "text"}, "Leave out --kind"),
    "labels for a typed output": (
        [TICKET],
        {"signature": "body -> n: int", "choices": "a,b"},
        "Leave out --choices",
    ),
    "one label": ([TICKET], {"choices": "teams.txt"}, "name a file that exists"),
    "a label twice": ([TICKET], {"choices": "a,b,a"}, "'a' twice"),
    "labels that are not the golds": ("sample", {"choices": "odd,even"}, "is not one of: odd, even"),
    "instruction for scored pairs": ("sample-pairs", {"instruction": "Rate."}, "Leave out --instruction"),
    "input of a built-in task": ("sample", {"input": ["passage"]}, "has no column 'passage'"),
    "no header in records": ([TICKET], {"no_header": True}, "Leave out --no-header"),
    "encoding of a list": ([TICKET], {"encoding": "utf-8"}, "Leave out --encoding"),
    "encoding of a built-in task": ("sample", {"encoding": "utf-8"}, "Leave out --encoding"),
}


@pytest.mark.parametrize(("source", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_applied_is_refused(source, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_task(source, **options)
