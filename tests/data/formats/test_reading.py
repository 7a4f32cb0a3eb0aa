"""Users' files: each way of saving gives the same task, or a message that names the cause."""

import json
import re
from datetime import datetime

import openpyxl
import pytest

from cotkit.errors import InputError
from tests.data.helpers import answers, fields, parquet, saved, xlsx

FIRST, SECOND = "Zoë has £5, and spends half. What is left?", "What is 3 × 4?"
ROWS = [{"question": FIRST, "answer": 2.5}, {"question": SECOND, "answer": 12}]
GRID = [["question", "answer"], [FIRST, 2.5], [SECOND, 12]]
COLUMNS = {"question": [FIRST, SECOND], "answer": [2.5, 12]}
BODY = f'"{FIRST}",2.5\n{SECOND},12\n'
CSV = f"question,answer\n{BODY}"
TSV = f"question\tanswer\n{FIRST}\t2.5\n{SECOND}\t12\n"
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)

LABELLED = {
    "csv": ("q.csv", CSV),
    "suffix in capitals": ("Q.CSV", CSV),
    "Excel's UTF-8": ("q.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
    "Excel's default": ("q.csv", CSV.replace("\n", "\r\n").encode("cp1252")),
    "Excel's Unicode text": ("q.txt", TSV.encode("utf-16")),
    "UTF-16 with no mark": ("q.csv", CSV.encode("utf-16-le")),
    "carriage returns": ("q.csv", CSV.replace("\n", "\r")),
    "decomposed accent": ("q.csv", CSV.replace("ë", "e\u0308")),
    "fixed and zero-width spaces": ("q.csv", CSV.replace("3 ", "3\xa0\u200b")),
    "semicolons and decimal commas": ("q.csv", f"Question;Answer\n{FIRST};2,5\n{SECOND};12\n"),
    "separator hint": ("q.csv", f"sep=;\nquestion;answer\n{FIRST};2,5\n{SECOND};12\n"),
    "bars": ("q.csv", TSV.replace("\t", "|")),
    "tabs in a csv": ("q.csv", TSV),
    "space after commas": ("q.csv", f'answer, question\n2.5, "{FIRST}"\n12, {SECOND}\n'),
    "title and empty rows": ("q.csv", f"Questions\nWeek 3, term 1\n,\nquestion,answer\n\n{BODY},\n"),
    "header repeated": ("q.csv", CSV.replace("2.5\n", "2.5\nquestion,answer\n")),
    "trailing separators": ("q.csv", CSV.replace("\n", ",,\n")),
    "code block": ("q.csv", f"```csv\n{CSV}```\n"),
    "tsv": ("q.tsv", TSV),
    "jsonl": ("q.jsonl", JSONL),
    "jsonl from PowerShell": ("q.jsonl", JSONL.replace("\n", "\r\n\r\n").encode("utf-16")),
    "jsonl named json": ("q.json", JSONL),
    "jsonl with colours and padding": ("q.jsonl", JSONL.replace(SECOND, rf"\u001b[1m{SECOND}\u0000")),
    "json list": ("q.json", json.dumps(ROWS, indent=2)),
    "json in a code block": ("q.json", f"```json\n{json.dumps(ROWS)}\n```"),
    "json under a key": ("q.json", json.dumps({"tags": ["sums"], "examples": ROWS})),
    "json beside a prompt": ("q.json", json.dumps({"prompt": "Answer these.", "data": ROWS})),
    "json under a role's name": ("q.json", json.dumps({"questions": ROWS})),
    "json by id": ("q.json", json.dumps({"x": ROWS[0], "y": ROWS[1]})),
    "json by column": ("q.json", json.dumps(COLUMNS)),
    "json lists below a header": ("q.json", json.dumps([list(map(str, row)) for row in GRID])),
    "pandas' default": ("q.json", json.dumps({key: dict(enumerate(each)) for key, each in COLUMNS.items()})),
    "pandas' split": ("q.json", json.dumps({"columns": GRID[0], "index": [0, 1], "data": GRID[1:]})),
    "parquet": ("q.parquet", parquet(**COLUMNS)),
    "xlsx": ("q.xlsx", xlsx(*GRID)),
    "xlsx with a title and a margin": ("q.xlsx", xlsx(["Quiz"], [], *([None, *row] for row in GRID))),
    "xlsx after a sheet of notes": ("q.xlsx", xlsx(Notes=[["Read me"]], Quiz=GRID)),
    "xlsx numbers as text": ("q.xlsx", xlsx(GRID[0], [FIRST, "2,5"], [SECOND, "12"])),
}


@pytest.mark.parametrize(("name", "content"), LABELLED.values(), ids=LABELLED)
def test_every_way_of_saving_gives_the_same_task(load, name, content):
    task = load(name, content)
    assert (task.kind, fields(task)) == ("number", ROWS)
    assert task.digest == load("clean.csv", CSV).digest


def test_the_digest_follows_the_content(load):
    assert load("q.csv", CSV).digest != load("q.csv", CSV.replace("12", "13")).digest


UNLABELLED = {
    "a question a line": ("q.txt", f"{FIRST}\r\n\r\n {SECOND}"),
    "lines below a heading": ("q.txt", f"Questions:\n{FIRST}\n{SECOND}\n"),
    "table named txt": ("q.txt", f'id,question\n1,"{FIRST}"\n2,{SECOND}\n'),
    "one column, commas unquoted": ("q.csv", f"question\n{FIRST}\n{SECOND}\n"),
    "one column below a title": ("q.csv", f"Problems\n\nquestion\n{FIRST}\n{SECOND}\n"),
    "one column, no header": ("q.csv", f'"{FIRST}"\n{SECOND}\n'),
    "empty answer column": ("q.csv", f'question,answer\n"{FIRST}",\n{SECOND}\n'),
    "xlsx with no header": ("q.xlsx", xlsx([FIRST], [SECOND])),
    "json strings": ("q.json", json.dumps([FIRST, SECOND])),
}


@pytest.mark.parametrize(("name", "content"), UNLABELLED.values(), ids=UNLABELLED)
def test_questions_without_labels(load, name, content):
    task = load(name, content)
    assert (task.kind, any("answer" in each for each in task.examples)) == (None, False)
    assert fields(task) == [{"question": FIRST}, {"question": SECOND}]


ENCODED = [
    ("cp1252", "¿Cuántos años tiene José?"),
    ("cp1250", "Ile jabłek ma Paweł, jeśli zjadł pięć?"),
    ("cp1251", "Сколько яблок у Маши, если она съела три?"),
    ("cp1252", "A pen costs £3. What is ½ of 6 × 7?"),
    ("cp1253", "Η Μαρία έχει πέντε μήλα. Πόσα μένουν αν φάει δύο;"),
    ("cp1254", "Ayşe günde beş sayfa okuyor. Altı günde kaç sayfa okur?"),
    ("cp1255", "לדני יש חמישה תפוחים. כמה נשארו לו?"),
    ("big5", "小明有三個蘋果，吃了一個，還剩幾個？"),
    ("cp932", "りんごは全部で何個ありますか？"),
    ("cp949", "사과는 모두 몇 개입니까?"),
    ("gb18030", "小明有三个苹果，吃了一个，还剩几个？"),
    ("utf-8", "A pen costs €3. What do 4 cost?"),
    ("utf-8", "x²+y²≤1→√2"),
    ("ascii", '["1+1"]'),
]


@pytest.mark.parametrize(("encoding", "question"), ENCODED)
def test_encodings(load, encoding, question):
    task = load("q.txt", question.encode(encoding))
    assert fields(task) == [{"question": question}]
    assert ("--encoding" in task.understood[0]) == (encoding not in ("utf-8", "ascii"))


def test_an_encoding_can_be_named(load):
    content = "Combien coûte un gâteau?".encode("mac_roman")
    assert load("q.txt", content, encoding="mac-roman").examples[0].question == "Combien coûte un gâteau?"
    for encoding, message in [("roman", "Unknown encoding 'roman'"), ("utf-8", "q.txt is not valid utf-8")]:
        with pytest.raises(InputError, match=message):
            load("q.txt", content, encoding=encoding)


def test_an_accent_far_into_a_file_is_read(load):
    content = ("What is it? " * 1000 + "\n") * 30 + FIRST
    assert load("q.txt", content.encode("cp1252")).examples[-1].question == FIRST


VERBATIM = {
    "line break in a cell": ("q.csv", 'question\r\n"One.\r\nTwo?"\r\n', "One.\nTwo?"),
    "doubled quotation marks": ("q.csv", 'question\n"Spell ""cat""."\n', 'Spell "cat".'),
    "bare quotation marks in tsv": ("q.tsv", 'question\tid\n"Cat" is what?\t1\n', '"Cat" is what?'),
    "a role's name by chance": ("q.txt", "Problem, part two: why?\n", "Problem, part two: why?"),
    "numbered as in Word": ("q.txt", "1.\tWhy?\n", "1.\tWhy?"),
    "line end in xlsx": ("q.xlsx", xlsx(["question"], ["One._x000D_\nTwo?"]), "One.\nTwo?"),
}


@pytest.mark.parametrize(("name", "content", "question"), VERBATIM.values(), ids=VERBATIM)
def test_text_is_kept(load, name, content, question):
    assert fields(load(name, content)) == [{"question": question}]


STYLED = {
    "percentage": (0.15, "0%", 15),
    "percentage with padding": (0.25, "0.0%_)", 25),
    "an escaped percent sign": (25, r"0\%", 25),
    "a quoted percent sign": (25, '0"%"', 25),
    "currency": (1250.5, "$#,##0.00", 1250.5),
    "date": (datetime(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
    "truth value": (True, "General", "yes"),
    "not available": ("#N/A", "General", None),
}


@pytest.mark.parametrize(("value", "style", "expected"), STYLED.values(), ids=STYLED)
def test_a_workbook_cell_is_read_as_it_shows(load, value, style, expected):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    book.active.append(["What?", value])
    book.active["B2"].number_format = style
    assert answers(load("q.xlsx", saved(book))) == [expected]


TWO_SHEETS = xlsx(train=GRID[:2], test=GRID[::2])
TWO_LISTS = json.dumps({"train": ROWS[:1], "test": ROWS[1:]})


@pytest.mark.parametrize(
    ("name", "content"), [("q.xlsx", TWO_SHEETS), ("q.json", TWO_LISTS)], ids=["xlsx", "json"]
)
def test_split_chooses_among_several(load, name, content):
    assert fields(load(name, content, split="test")) == ROWS[1:]
    with pytest.raises(InputError, match=r"'train', 'test'.*--split NAME"):
        load(name, content)
    with pytest.raises(InputError, match=r"'tset'.*train, test"):
        load(name, content, split="tset")


@pytest.mark.parametrize("case", ["csv", "jsonl", "json list", "parquet"])
def test_split_is_refused_where_there_is_none(load, case):
    with pytest.raises(InputError, match="has no splits"):
        load(*LABELLED[case], split="test")


FAULTS = {
    "unknown suffix": ("q.xls", b"", "Cannot tell the format of q.xls. Save it as one of: .csv"),
    "empty": ("q.csv", "", "q.csv has no rows of data"),
    "header only": ("q.csv", "question,answer\n", "q.csv has no rows of data"),
    "workbook named csv": ("q.csv", xlsx(*GRID), "q.csv is not text"),
    "cut inside a character": ("q.csv", CSV.encode("utf-16")[:-1], "q.csv is not valid utf-16"),
    "every question empty": (
        "q.csv",
        "question,answer\n,3\n",
        "q.csv, row 2, column 'question': the cell is empty",
    ),
    "most rows too long": ("q.csv", "question,answer\nA, B?,3\n", "q.csv, row 2: it has 3 cells"),
    "unclosed quotation mark": (
        "q.csv",
        f'question,answer\n"Why?,3\n{SECOND},12\n',
        "q.csv, row 2: a quoted cell is not closed",
    ),
    "unclosed in a long file": (
        "q.csv",
        'id,question\n1,"Why?\n' + "2,How?\n" * 20_000,
        "q.csv, row 2 is over",
    ),
    "no header": ("q.csv", BODY, "If the first row is data, pass --no-header"),
    "late second column": ("q.xlsx", xlsx(*[[FIRST]] * 40, GRID[2]), "q.xlsx, row 41 has several cells"),
    "broken list": ("q.json", '[\n{"question": "Why?"},\n]', "q.json, line 3: it is not valid JSON"),
    "key twice": ("q.json", '{"question": "A?", "question": "B?"}', "two values for the key 'question'"),
    "endless number": (
        "q.json",
        f'[{{"answer": {"9" * 5000}}}]',
        "q.json, line 1: a number is too long",
    ),
    "longer than the header": ("q.json", '[["question"], ["A?", "B?"]]', "q.json, item 2"),
    "nested question": ("q.jsonl", '{"question": {"en": "Why?"}}\n' * 2, "with --input question.KEY"),
    "uneven columns": ("q.json", '{"question": ["A?", "B?"], "answer": [1]}', "columns of different lengths"),
    "formula never calculated": ("q.xlsx", xlsx(GRID[0], ["Why?", "=1+1"]), "row 2, column 'answer': '=1+1'"),
    "error in a cell": ("q.xlsx", xlsx(GRID[0], ["Why?", "#DIV/0!"]), "'#DIV/0!' has no value"),
    "text named xlsx": ("q.xlsx", CSV, "q.xlsx is not a readable xlsx workbook"),
    "parquet cut short": ("q.parquet", parquet(**COLUMNS)[:-20], "q.parquet is not a readable Parquet file"),
}


@pytest.mark.parametrize(("name", "content", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_with_its_place(load, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(name, content)


TITLED = {
    "csv": ("q.csv", f"Questions\nFrage,Antwort\n{BODY}"),
    "subtitle and semicolons": ("q.csv", f"Problems\nWeek 3\n\nFrage;Antwort\n{FIRST};2,5\n{SECOND};12\n"),
    "txt": ("q.txt", "Questions\n" + TSV.replace("question\tanswer", "Frage\tAntwort")),
    "xlsx": ("q.xlsx", xlsx(["Questions"], ["Frage", "Antwort"], *GRID[1:])),
}


@pytest.mark.parametrize(("name", "content"), TITLED.values(), ids=TITLED)
def test_a_title_is_not_taken_for_a_header_of_unknown_names(load, name, content):
    with pytest.raises(InputError, match=r"no question column\. Its columns are 'Frage', 'Antwort'"):
        load(name, content)
    assert fields(load(name, content, columns={"question": "Frage", "answer": "Antwort"})) == ROWS


def test_short_questions_with_commas_are_not_a_header(load):
    lines = ["Red, green or blue?", "Spell cat, backwards", "Spell dog, backwards"]
    assert fields(load("q.csv", "\n".join(["question", *lines]))) == [{"question": line} for line in lines]
