"""In a file of labels, every filled cell is used as its author meant, or is named."""

import json
import re

import pytest

from cotkit.data import load_task
from cotkit.data.labels import read_labels
from cotkit.errors import InputError
from tests.data.helpers import answers, parquet, xlsx


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


TEAMS = {"billing": "charges", "shipping": "late, lost", "sales": "prices"}
GRID = [["team", "description"], *map(list, TEAMS.items())]
BODY = 'billing,charges\nshipping,"late, lost"\nsales,prices\n'
LINES = "billing: charges\nshipping: late, lost\nsales: prices\n"
RECORDS = [{"name": name, "description": text} for name, text in TEAMS.items()]

DESCRIBED = {
    "a sheet": ("t.csv", f"team,description\n{BODY}"),
    "a sheet named txt": ("t.txt", f"team,description\n{BODY}"),
    "no header": ("t.csv", BODY),
    "no header, named txt": ("t.txt", BODY),
    "one known heading": ("t.csv", f"Abteilung,Beschreibung\n{BODY}"),
    "a heading that the file is named for": ("teams.csv", f"team,what it handles\n{BODY}"),
    "a title": ("t.csv", f"Our desks\n\nteam,description\n{BODY}"),
    "Excel's hint": ("t.csv", "sep=;\nteam;description\n" + LINES.replace(": ", ";")),
    "unquoted commas": ("t.csv", "team,description\n" + BODY.replace('"', "")),
    "spaces after commas": ("t.txt", "team, description\n" + LINES.replace(":", ",")),
    "tabs": ("t.tsv", "Label\tMeaning\n" + LINES.replace(": ", "\t")),
    "swapped columns": ("t.xlsx", xlsx(*(row[::-1] for row in GRID))),
    "a column of notes": ("t.xlsx", xlsx(*(["owner", *row] for row in GRID))),
    "a workbook": ("t.xlsx", xlsx(Teams=[["Desks"], [], *([None, *row] for row in GRID)], Empty=[])),
    "lines in a workbook": ("t.xlsx", xlsx(*([line] for line in LINES.splitlines()))),
    "parquet": ("t.parquet", parquet(team=list(TEAMS), description=list(TEAMS.values()))),
    "lines named csv": ("t.csv", LINES),
    "a line in Excel's quotes": ("t.txt", 'billing: charges\n"shipping: late, lost"\nsales: prices\n'),
    "comments": ("t.txt", f"# Teams, as of May\n{LINES}#\n  // old: gone\n"),
    "a comment above a sheet": ("t.csv", f"# Teams\n{BODY}"),
    "YAML": ("t.yaml", '---\nlabels:\n  billing: charges\n  shipping: "late, lost"\n  "sales": prices\n'),
    "Markdown list": ("t.md", "## Teams\n" + re.sub(r"(?m)^(\w+)", r"- **\1**", LINES)),
    "Markdown table": ("t.md", "\n".join(f"| {a} | {b} |" for a, b in [GRID[0], ["---"] * 2, *GRID[1:]])),
    "JSON records": ("t.json", json.dumps({"labels": RECORDS}, indent=1)),
    "JSON lines": ("t.jsonl", "\n".join(map(json.dumps, RECORDS))),
    "JSON pairs": ("t.json", json.dumps(GRID[1:])),
    "JSON by name": ("t.json", json.dumps({name: {"description": text} for name, text in TEAMS.items()})),
}


@pytest.mark.parametrize(("name", "content"), DESCRIBED.values(), ids=DESCRIBED)
def test_described_labels(saved, name, content):
    assert list(read_labels(saved(name, content)).described.items()) == list(TEAMS.items())


NAMED = {
    "a heading": ("t.csv", "Category\nbilling\nsales\n", ["billing", "sales"]),
    "the file's own name": ("teams.txt", "Team\nbilling\nsales\n", ["billing", "sales"]),
    "a heading's word as a label": ("fields.txt", "name\naddress\n", ["name", "address"]),
    "a sheet with no heading": ("t.csv", "Late order\nBilling\nSales\n", ["Late order", "Billing", "Sales"]),
    "two that end alike": ("t.csv", "Card type\nLoan type\nOther\n", ["Card type", "Loan type", "Other"]),
    "a file named for one of two": ("spam.csv", "spam\nham\n", ["spam", "ham"]),
    "an acronym": ("t.csv", "IT\nbilling\nsales\n", ["IT", "billing", "sales"]),
    "one line": ("t.txt", "billing, sales, other\n", ["billing", "sales", "other"]),
    "one row": ("t.xlsx", xlsx(["billing", "sales"]), ["billing", "sales"]),
    "a comma in a name": ("t.csv", '"Food, drink"\nTravel\n', ["Food, drink", "Travel"]),
    "commas in all names": ("t.txt", "Paris, France\nParis, Texas\n", ["Paris, France", "Paris, Texas"]),
    "commas in brackets": ("t.txt", "Food (a, b)\nFuel (c, d)\n", ["Food (a, b)", "Fuel (c, d)"]),
    "trailing commas": ("t.txt", '"billing",\n"sales",\n', ["billing", "sales"]),
    "hashtags": ("t.txt", "#help\n#sales\nC#\n", ["#help", "#sales", "C#"]),
    "brackets": ("t.txt", "[bug]\n[feature]\n", ["[bug]", "[feature]"]),
    "a comment after a label": ("t.txt", "billing  # note: new\nsales\n", ["billing", "sales"]),
    "numbers": ("t.txt", "1\n2\n3\n", ["1", "2", "3"]),
    "doccano's": ("t.json", '[{"text": "a", "color": "#fff"}, {"text": "b", "color": "#000"}]', ["a", "b"]),
}


@pytest.mark.parametrize(("name", "content", "labels"), NAMED.values(), ids=NAMED)
def test_bare_labels(saved, name, content, labels):
    assert read_labels(saved(name, content)).described == dict.fromkeys(labels, "")


def test_numbers_that_are_described_are_the_labels(saved):
    labels = read_labels(saved("t.csv", "label,description\n1,bad\n2,good\n"))
    assert labels.described == {"1": "bad", "2": "good"}


def test_the_run_says_what_it_made_of_the_file(saved):
    task = load_task(["Help."], choices=saved("t.csv", "team,description,owner\na,b,Ann\nc,d,Bo\n"))
    assert task.understood[:3] == [
        "The labels in t.csv are 'a', 'c'.",
        "Its headings are 'team', 'description', 'owner'.",
        "Its notes in 'owner' are left out.",
    ]


REFUSED = {
    "no label": ("t.csv", f"team,description\n{BODY},returns\n", "row 5: 'returns' has no label"),
    "a column with no heading": ("t.csv", "a,b,Ann\nc,d,Bo\n", "row 1: 'Ann' is in a column with no"),
    "perhaps headings": ("t.csv", f"Desk,Handles\n{BODY}", "row 1: 'Desk', 'Handles' could be a label or"),
    "perhaps a heading": ("t.xlsx", xlsx(["name"], ["address"], ["phone"]), "row 1: 'name' could be"),
    "perhaps headings below a title": ("t.csv", f"Desks\nTeam,What it does\n{BODY}", "row 2: 'Team', 'What"),
    "what the labels are of": ("t.csv", "Sentiment\nGood\nBad\n", "row 1: 'Sentiment' could be"),
    "a heading's word at the end": ("t.csv", "issue_type\nbilling\nsales\n", "row 1: 'issue_type' could be"),
    "the name of the file": ("desks.xlsx", xlsx(["Desk"], ["Billing"], ["Sales"]), "row 1: 'Desk' could be"),
    "a word above numbers": ("t.csv", "Stars\n1\n2\n", "row 1: 'Stars' could be"),
    "the only capital": ("t.csv", "Sent to\nbilling\nsales\n", "row 1: 'Sent to' could be"),
    "perhaps descriptions": ("t.txt", "billing, charges\nsales, prices\n", "'billing, charges', which could"),
    "perhaps a comment": ("t.txt", "billing\n#old\nsales\n", "row 2: '#old' is not written as"),
    "a line among bullets": ("t.txt", "- a\n- b\nand so on\n", "row 3: 'and so on' is not written as"),
    "a label twice": ("t.csv", f"{BODY}sales,quotes\n", "row 4 has the label 'sales' twice"),
    "a number twice": ("t.csv", "0,a\n0,b\n", "row 2 has the number 0 twice"),
    "an open quotation": ("t.csv", f'{BODY}"other,rest\n', "row 4: a quoted cell is not closed"),
    "an error": ("t.xlsx", xlsx(*GRID, ["#REF!"]), "row 5: '#REF!' has no value"),
    "two sheets": ("t.xlsx", xlsx(A=GRID, B=GRID), "Save the labels' sheet alone"),
    "broken JSON": ("t.json", '{\n"a": "b",\n"c": "d"\n', "not valid JSON"),
    "another spreadsheet": ("t.ods", xlsx(*GRID), "Save it as UTF-8 .txt or .csv, or .xlsx"),
    "a total": ("t.csv", "team,tickets\na,20\nb,30\nTotal,50\n", "row 4: 'Total' sums up"),
    "stray quotation marks": ("t.txt", 'a\n"b\nc\nd"\n', "row 2"),
    "headings alone": ("t.csv", "team,description\n", "gives 0"),
    "empty": ("t.txt", "# none yet\n", "gives 0"),
}


@pytest.mark.parametrize(("name", "content", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_not_understood_is_named(saved, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_labels(saved(name, content))


REVIEWS = [{"text": "Lovely.", "Liked": 1}, {"text": "Awful.", "Liked": 0}]
NUMBERED = {
    "tabs": ("t.txt", "1\tgood\n0\tbad\n"),
    "a list": ("t.txt", "1. good\n0. bad\n"),
    "a sheet": ("t.csv", "label,id\ngood,1\nbad,0\n"),
    "numbers last": ("t.csv", "good,1\nbad,0\n"),
    "as pandas writes them": ("t.csv", "label,id\ngood,1.0\nbad,0.0\n"),
    "numbers headed label": ("t.xlsx", xlsx(["label", "name"], [1, "good"], [0, "bad"])),
    "by name": ("t.json", '{"good": 1, "bad": 0}'),
    "a model's config": ("config.json", '{"layers": 2, "id2label": {"1": "good", "0": "bad"}}'),
}


@pytest.mark.parametrize(("name", "content"), NUMBERED.values(), ids=NUMBERED)
def test_a_file_can_number_its_labels(saved, name, content):
    task = load_task(REVIEWS, choices=saved(name, content), columns={"answer": "Liked"})
    assert answers(task) == ["good", "bad"]


CERTAIN = {
    "stated": ("bad,good", {"answer_from_0": "Liked"}, ["good", "bad"]),
    "yes and no": ("yes,no", {"answer": "Liked"}, ["yes", "no"]),
    "the column's own name": ("liked,disliked", {"answer": "Liked"}, ["liked", "disliked"]),
    "in the labels' names": ("level 1,level 0", {"answer": "Liked"}, ["level 1", "level 0"]),
}


@pytest.mark.parametrize(("choices", "columns", "golds"), CERTAIN.values(), ids=CERTAIN)
def test_class_numbers_that_are_stated_or_certain(choices, columns, golds):
    assert answers(load_task(REVIEWS, choices=choices, columns=columns)) == golds


UNSTATED = {
    "two": {"choices": "positive,negative"},
    "three": {"choices": "positive,neutral,negative"},
    "a file": {"choices": "labels.txt"},
    "two classes": {"choices": "classes.txt"},
    "a signature": {"signature": "text -> mood: Literal['positive', 'negative']"},
}


@pytest.mark.parametrize("options", UNSTATED.values(), ids=UNSTATED)
def test_the_order_of_labels_does_not_number_them(saved, options):
    saved("labels.txt", "positive\nneutral\nnegative\n")
    saved("classes.txt", "positive\nnegative\n")
    with pytest.raises(InputError, match=r"nothing says which label each means.*answer_from_0=NAME"):
        load_task(REVIEWS, columns={"answer": "Liked"}, **options)


def test_one_of_several_outputs_can_be_numbered():
    signature = "text -> liked: Literal['bad', 'good'], reason"
    task = load_task(REVIEWS, signature=signature, columns={"answer_from_0": "Liked"})
    assert [example.liked for example in task.examples] == ["good", "bad"]


TAGS = ["price", "service", "food"]
NONE, SEVERAL, UNGRADED = {"allow_none": True}, {"multiple": True}, "ungraded"
KINDS = {
    "a label": (NONE, "Price", "price"),
    "an empty cell": (NONE, "", None),
    "words for none": (NONE, "None of the above", None),
    "other": (NONE, "Other", None),
    "other as a label": (NONE | {"choices": [*TAGS, "other"]}, "Other", "other"),
    "a full stop": (NONE, "Price.", "price"),
    "a full stop after other as a label": (NONE | {"choices": [*TAGS, "other"]}, "Other.", "other"),
    "full-width letters": (NONE, "ｐｒｉｃｅ。", "price"),
    "a label that is not listed": (NONE, "parking", UNGRADED),
    "not labelled yet": (NONE, "?", UNGRADED),
    "one of several": (SEVERAL, "price", ["price"]),
    "several": (SEVERAL, "food; Price", ["food", "price"]),
    "several in full-width letters": (
        SEVERAL,
        "ｆｏｏｄ，ｐｒｉｃｅ、ｓｅｒｖｉｃｅ。",
        ["food", "price", "service"],
    ),
    "as Python prints them": (SEVERAL, "['food', 'price']", ["food", "price"]),
    "an empty cell of a list": (SEVERAL, "", []),
    "an empty list": (SEVERAL, "[]", []),
    "a dash": (SEVERAL, "-", []),
    "words for an empty list": (SEVERAL | NONE, "none of these", []),
    "a list not labelled yet": (SEVERAL, "?", UNGRADED),
    "a list with a stranger": (SEVERAL, "price, parking", UNGRADED),
    "class numbers": (SEVERAL | {"columns": {"answer_from_0": "tags"}}, "0,2", ["price", "food"]),
    "numbers that nothing explains": (SEVERAL | {"columns": {"answer": "tags"}}, "0,2", UNGRADED),
    "a signature's list": ({"signature": "text -> tags: list[str]"}, "price|food", ["price", "food"]),
    "a signature's text": (SEVERAL | {"signature": "text -> tags"}, "", []),
}


@pytest.mark.parametrize(("options", "cell", "gold"), KINDS.values(), ids=KINDS)
def test_a_gold_may_be_none_or_several(load, options, cell, gold):
    content = f'text,tags\nFirst.,"{cell}"\nSecond.,service\nThird.,food\n'
    task = load("r.csv", content, **{"choices": TAGS} | options)
    [output] = task.outputs
    assert task.examples[0].get(output, UNGRADED) == gold
    assert task.examples[1][output] in ("service", ["service"])


def test_a_column_for_each_label_is_one_gold(load):
    content = "text,food,service,Price\nFirst.,1.00,0,x\nSecond.,0,,0\nThird.,maybe,0,0\n"
    task = load("r.csv", content, choices=TAGS, multiple=True)
    assert answers(task) == [["price", "food"], [], None]
    assert task.signature.signature == "question -> answer"


@pytest.mark.parametrize("option", ["allow_none", "multiple"])
def test_none_and_several_need_labels(load, option):
    with pytest.raises(InputError, match=f"--{option.replace('_', '-')} needs --choices"):
        load("r.csv", "text\nFirst.\n", **{option: True})
