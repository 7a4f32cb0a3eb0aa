"""Any table, saved in any format and read back, gives the same task."""

import csv
import io
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from cotkit.data import load_task, write_answers
from tests.data.helpers import fields, parquet, xlsx

AWKWARD = [*",;|\t\n\"'\\ #?.[]{}", "\r\n", "question", "label", "007", "1,5", "é", "ı", "語", "😍", "\u2028"]
PIECES = st.lists(st.sampled_from(AWKWARD) | st.text("abc 12", max_size=6), max_size=6).map("".join)
# Each holds a letter, so that no row is empty or repeats the header.
TEXTS = st.tuples(PIECES, PIECES).map("x".join)
GOLDS = [TEXTS, st.integers(0, 10**9), st.integers(-9999, 9999).map(lambda n: n / 100), st.booleans()]
COLUMNS = st.one_of(
    st.tuples(st.just(gold), st.lists(st.sampled_from(["passage", "notes", "id"]), unique=True))
    for gold in GOLDS
)


@st.composite
def tables(draw):
    gold, others = draw(COLUMNS)
    names = draw(st.permutations(["question", "answer", *others]))
    row = st.fixed_dictionaries({name: gold if name == "answer" else TEXTS for name in names})
    return [{name: each[name] for name in names} for each in draw(st.lists(row, min_size=1, max_size=5))]


def delimited(rows, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue().encode(encoding)


FORMATS = {
    "commas.csv": lambda rows: delimited(rows, ",", "utf-8"),
    "semicolons.csv": lambda rows: delimited(rows, ";", "utf-8-sig"),
    "tabs.tsv": lambda rows: delimited(rows, "\t", "utf-8"),
    "tabs.txt": lambda rows: delimited(rows, "\t", "utf-16"),
    "lines.jsonl": lambda rows: "\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode(),
    "list.json": lambda rows: json.dumps({"data": rows}, indent=1).encode(),
    "columns.parquet": lambda rows: parquet(**{name: [row[name] for row in rows] for name in rows[0]}),
    "sheet.xlsx": lambda rows: xlsx(list(rows[0]), *(list(row.values()) for row in rows)),
}


@settings(max_examples=25)
@given(rows=tables())
def test_a_table_gives_the_same_task_in_every_format(tmp_path_factory, rows):
    folder, task = tmp_path_factory.mktemp("formats"), load_task(rows)
    assert len(task.examples) == len(rows)
    for name, save in FORMATS.items():
        (folder / name).write_bytes(save(rows))
    # An answers file is such a table too. Its CSV is not, as that guards a spreadsheet from formulas.
    for name in ("answers.jsonl", "answers.xlsx"):
        write_answers(task, {position: {} for position in range(len(rows))}, folder / name)
    for path in folder.iterdir():
        again = load_task(path)
        assert (path.name, again.kind, fields(again), again.digest) == (
            path.name,
            task.kind,
            fields(task),
            task.digest,
        )
