"""A user's rows as they were read, whatever the format, and where each came from.

What a cell holds: the same however the file was saved.

What columns are usually called, and the layouts of the public sets that call them something else.
"""

import ast
import json
import re
import reprlib
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, time
from string import ascii_lowercase
from typing import Any, NamedTuple

from cotkit.data.formats import limits


@dataclass
class Table:
    """Rows of untouched cells.

    Attributes:
        origin: What messages call the source, such as the file's path.
        unit: What messages call one row: "row", "line" or "item".
        suffix: The format that answers for this source are best written in.
        separator: The separator of a delimited file.
        header: Each column's unique name, mapped to its heading as written, which may be blank or repeat.
        rows: The cells by column name. A row need not have every column.
        numbers: Each row's number in the source, counted from 1 as an editor shows it.
        positions: Each row's place below the header, from 0. Empty rows are left out, but counted.
        headed: Whether the source named its columns.
        unread: By position, what is wrong with each row that could not be parted into its cells.
        remarks: What the user should know of how the source was read.
        sheets: A workbook's filled sheets, where none was asked for.
    """

    origin: str
    unit: str = "row"
    suffix: str = ".csv"
    separator: str = ","
    header: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, object]] = field(default_factory=list, repr=False)
    numbers: list[int] = field(default_factory=list, repr=False)
    positions: list[int] = field(default_factory=list, repr=False)
    headed: bool = True
    unread: dict[int, str] = field(default_factory=dict, repr=False)
    remarks: list[str] = field(default_factory=list, repr=False)
    sheets: list[str] = field(default_factory=list, repr=False)
    _names: dict[object, str] = field(default_factory=dict, repr=False)
    _cells: int = field(default=0, repr=False)
    _chars: int = field(default=0, repr=False)

    def add_column(self, heading: str) -> str:
        """Add a column and return its unique name."""
        if len(self.header) >= limits.MAX_COLUMNS:
            raise limits.too_large(
                self.origin, limits.MAX_COLUMNS, "columns", "Remove those you do not need."
            )
        position = len(self.header) + 1
        name = heading if heading.strip() else f"column {position}"
        while name in self.header:
            name = f"{name} ({position})"
        self.header[name] = heading
        return name

    def add_row(self, number: int, position: int, row: dict[str, object], problem: str | None = None) -> None:
        """Add a row, or raise if it takes the table past a limit."""
        if problem:
            self.unread[len(self.rows)] = f"{self.origin}, {self.unit} {number}: {problem}"
        self.rows.append(row)
        self.numbers.append(number)
        self.positions.append(position)
        for column, cell in row.items():
            size = len(cell) if isinstance(cell, str) else self._measure(cell, column)
            if size > limits.MAX_CELL_CHARS:
                raise limits.too_long(self.place(-1, column))
            self._chars += size
        self._cells += len(row)
        if len(self.rows) > limits.MAX_ROWS:
            raise limits.too_large(self.origin, limits.MAX_ROWS, "rows")
        if self._cells > limits.MAX_CELLS:
            raise limits.too_large(self.origin, limits.MAX_CELLS, "cells")
        if self._chars > limits.MAX_BYTES:
            raise limits.too_large(self.origin, limits.MAX_BYTES, "characters")

    def add_record(self, number: int, position: int, record: Mapping[Any, object]) -> None:
        """Add a row that has keys of its own, unless it is empty."""
        if all(map(is_blank, record.values())):
            return
        for key in record:
            if key not in self._names:
                self._names[key] = self.add_column(str(key))
        self.add_row(number, position, {self._names[key]: cell for key, cell in record.items()})

    def add_records(self, records: Iterable[Mapping[Any, object]]) -> "Table":
        """Add records, numbered from 1, and return the table."""
        for position, record in enumerate(records):
            self.add_record(position + 1, position, record)
        return self

    def place(self, position: int, column: str) -> str:
        """Say where a cell is, as in "quiz.csv, row 3, column 'answer'"."""
        return f"{self.origin}, {self.unit} {self.numbers[position]}, column {column!r}"

    def _measure(self, cell: object, column: str, depth: int = 0) -> int:
        if isinstance(cell, str | bytes):
            return len(cell)
        if not isinstance(cell, dict | list | tuple):
            return 1
        if depth >= limits.MAX_DEPTH:
            raise limits.too_deep(self.place(-1, column))
        size = 1
        for part in [*cell, *cell.values()] if isinstance(cell, dict) else cell:
            size += self._measure(part, column, depth + 1)
            if size > limits.MAX_CELL_CHARS:
                break
        return size


def is_blank(cell: object) -> bool:
    """Whether a cell holds nothing: None, NaN or white space.

    >>> [is_blank(cell) for cell in (None, float("nan"), " ", 0, "0")]
    [True, True, True, False, False]
    """
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell)


def most(answers: Iterable[object]) -> bool:
    """Whether more than half are true. A majority decides, so that one slip does not change a column."""
    truths = list(map(bool, answers))
    return 2 * sum(truths) > len(truths)


_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\xad\ud800-\udfff]")
_FIXED_SPACE = re.compile("[\xa0\u2007\u2009\u202f]")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LINE_END = re.compile("\r\r\n|\r\n|\r")
# NumPy prints array(['a' 'b'], dtype=object) where Python prints ['a', 'b'].
_NUMPY_HABIT = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(?P<gap>\s++(?=['"]))?|array(?=\()|,\s*+dtype=[^)]*+""",
    re.S,
)
# Where public sets keep the words of an answer or a passage that they wrap in an object.
_WORDS_UNDER = ("text", "value", "aliases", "contexts", "sentences", "content", "page_content")

_SHORT = reprlib.Repr()
_SHORT.maxstring = 60


class ErrorCell(str):
    """A spreadsheet cell that has no value: an error such as #DIV/0!, or a formula never calculated."""


class Percentage(str):
    """A spreadsheet's number as it shows, such as 25%, with what is needed to write it back."""

    value: float
    style: str


@dataclass(frozen=True)
class Fault:
    """Stands for the value of a cell that cannot be read. `problem` gives the cause and the remedy."""

    problem: str


def cell_text(cell: object) -> str:
    """Return a cell as tidy text, which is empty for a blank cell.

    >>> [cell_text(cell) for cell in (" 007\xa0", 18.0, None, True)]
    ['007', '18', '', 'True']
    """
    if isinstance(cell, str):
        if not cell.isascii():
            cell = unicodedata.normalize("NFC", _FIXED_SPACE.sub(" ", _INVISIBLE.sub("", cell)))
        if not cell.isprintable():
            cell = _LINE_END.sub("\n", _TERMINAL_COLOUR.sub("", cell.replace("\0", "")))
        return cell.strip()
    if is_blank(cell):
        return ""
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell_text(cell.decode(errors="replace"))
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=str, skipkeys=True)
    return str(cell)


def fault_in(cell: object) -> Fault | None:
    """Return the fault of a cell that is known to have no value."""
    if isinstance(cell, ErrorCell):
        return Fault(f"{quoted(cell)} has no value. Recalculate the workbook and save it, or clear the cell.")
    return cell if isinstance(cell, Fault) else None


def parse_literal(cell: object) -> object:
    """Return the list or object that a cell prints, as JSON, Python or NumPy would; else the cell.

    >>> parse_literal("['oak' 'elm']"), parse_literal('{"n": null}'), parse_literal("[ ]]")
    (['oak', 'elm'], {'n': None}, '[ ]]')
    """
    if not isinstance(cell, str) or (text := cell.strip())[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    value = _literal(text)
    return value if isinstance(value, list | dict) and _within(value, limits.MAX_DEPTH) else cell


def _literal(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    source = _NUMPY_HABIT.sub(lambda found: (found["text"] or "") + ("," if found["gap"] else ""), text)
    failures = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)
    with suppress(*failures), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(source)  # This reads literals alone, and runs nothing.
    return None


def _within(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return True
    return depth > 0 and all(
        _within(part, depth - 1) for part in (value.values() if isinstance(value, dict) else value)
    )


def values_in(cell: object) -> list[object] | None:
    """Return the filled values that a cell lists, or None if it holds an object whose words are not found.

    >>> values_in([{"text": "granite", "answer_start": 32}, "stone", None]), values_in({"en": "granite"})
    (['granite', 'stone'], None)
    """
    if isinstance(cell, dict):
        parts = [part for name, part in cell.items() if str(name).lower() in _WORDS_UNDER]
        return values_in(parts) if parts or not cell else None
    if not isinstance(cell, list | tuple):
        return [] if is_blank(cell) else [cell]
    found = [values_in(part) for part in cell]
    return None if None in found else [value for values in found for value in values or ()]


def listed_in(cell: object) -> list[object] | None:
    """Return `values_in` a cell, which may print them. "[0, 1]" and "{ }" are not such lists, but text."""
    parsed = (
        parse_literal(cell) if isinstance(cell, str) and re.match(r"""[\s[{]++['"]|\[]$""", cell) else cell
    )
    values = values_in(parsed)
    return [cell] if values is None and parsed is not cell else values


def reads_as_text(cell: object) -> bool:
    """Whether a cell reads as a question or a sentence, rather than as a heading or a label."""
    text = cell_text(cell)
    return (
        len(text.split(maxsplit=4)) > 3 or (text.endswith("?") and " " in text) or text.endswith(("？", "。"))
    )


def quoted(cell: object) -> str:
    """Return a cell for a message: quoted, escaped and short."""
    return _SHORT.repr(str(cell) if isinstance(cell, str) else cell)


# In order of preference, and in the form that `heading_key` gives.
_USUAL_NAMES = {
    "question": "question questions problem problems input prompt query questiontext q instruction "
    "userinput messages conversations text inputs sentence",
    # Beside a name that can only be the gold's, `answer` is the reply of some system.
    "answer": "groundtruth groundtruths gold goldanswer correctanswer expected expectedanswer expectedoutput "
    "expectedresponse referenceanswer trueanswer ideal idealanswer answernumber "
    "answer answers finalanswer answerkey label labels target correct solution output "
    "goldlabel targets goldenanswers possibleanswers correctanswers bestanswer completion "
    "correctoption correctchoice answerletter answeridx answerindex",
    "choices": "choices options answerchoices targetscores mc1targets",
    "rationale": "rationale reasoning chainofthought",
    "sentence1": "sentence1 sentencea text1 texta sent1 s1 question1",
    "sentence2": "sentence2 sentenceb text2 textb sent2 s2 question2",
    "score": "score similarity similarityscore relatednessscore relatedness goldscore gold label target",
}
USUAL = {role: names.split() for role, names in _USUAL_NAMES.items()}
# What a question is asked about. The model sees these before it, in this order.
_BACKGROUND = "systemprompt taskprefix instruction passage context contexts retrievedcontexts paragraph "
BACKGROUND = (_BACKGROUND + "article document story scenario premise body").split()
_FROM_0, _FROM_1 = (range(first, first + len(ascii_lowercase)) for first in (0, 1))
# The names of columns that hold one option each.
OPTION_SERIES = [
    [f"{prefix}{mark}" for mark in marks]
    for marks, prefixes in [
        (ascii_lowercase, ("", "option", "choice", "answer")),
        (_FROM_0, ("option", "choice", "answer", "ending")),
        (_FROM_1, ("option", "choice")),
    ]
    for prefix in prefixes
]
# Names that are the gold's only beside another, and when no usual one is there.
GOLD_BESIDE = {
    "reference": {"response", "prediction", "userinput", "answer", "output"},
    "response": {"instruction", "systemprompt"},
    "a": {"q"},
}
# The gold's column, where it holds an option's position and does not show what the first one is.
COUNTED_FROM = {"answer_from_0": 0, "answer_from_1": 1}
ROLES = (*USUAL, *COUNTED_FROM)

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


class Layout(NamedTuple):
    """The columns of a public set. A table has its layout if it has all but, perhaps, the gold.

    Attributes:
        inputs: What the model sees, in order.
        gold: The right answer, if its name is not a usual one.
        options: One column that lists them, or a column for each.
        first: The position of the first option, where the gold is a position.
        also_right: Further right answers, as a list or between semicolons.
        beside: Columns that only tell the layout from others.
    """

    inputs: tuple[str, ...] = ()
    gold: str | None = None
    options: tuple[str, ...] = ()
    first: int | None = None
    also_right: str | None = None
    beside: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.inputs, *self.options, *self.beside)


class LabelHeadings(NamedTuple):
    """What the columns of a file of labels are called, the likeliest first."""

    name: list[str]
    description: list[str]
    number: list[str]


_LABEL_HEADINGS = (
    "label labels labelname name names classname class classes intent intents category categoryname "
    "categories choice choices option options team teams topic topics tag tags department departments queue "
    "type types value title text key",
    "description descriptions desc definition meaning about details explanation whentouse example examples "
    "keywords beschreibung descripción descrizione omschrijving",
    "number no nr id index idx code classid labelid categoryid classnumber classindex label class value key",
)
LABEL_HEADINGS = LabelHeadings(*map(str.split, _LABEL_HEADINGS))

# The first that fits is taken. One with no inputs finds them by their usual names.
LAYOUTS = {
    "Alpaca": Layout(("instruction", "input")),
    "Dolly": Layout(("instruction", "context")),
    "CommonsenseQA, ARC": Layout(("question.stem",), options=("question.choices",)),
    "OpenBookQA": Layout(("question_stem",)),
    "MMLU": Layout(first=0, beside=("question", "subject", "choices")),
    "HellaSwag": Layout(("ctx",), options=("endings",), first=0),
    "SWAG": Layout(("startphrase",), beside=("ending0",)),
    "SWAG, in parts": Layout(("sent1", "sent2"), beside=("ending0",)),
    "PIQA": Layout(("goal",), options=("sol1", "sol2"), first=0),
    "WinoGrande": Layout(("sentence",), options=("option1", "option2"), first=1),
    "COPA": Layout(("premise", "question"), options=("choice1", "choice2"), first=0),
    "Balanced COPA": Layout(("p", "asks-for"), "most-plausible-alternative", ("a1", "a2"), first=1),
    "Social IQa": Layout(("context", "question"), options=("answerA", "answerB", "answerC"), first=1),
    "MedMCQA": Layout(gold="cop", options=("opa", "opb", "opc", "opd")),
    "Belebele": Layout(
        ("flores_passage", "question"), "correct_answer_num", tuple(f"mc_answer{n}" for n in "1234"), first=1
    ),
    "MAWPS": Layout(("sQuestion",), "lSolutions"),
    "PubMedQA": Layout(gold="final_decision", beside=("question", "final_decision")),
    "TruthfulQA": Layout(gold="best_answer", also_right="correct_answers", beside=("best_answer",)),
    "LangSmith": Layout(("inputs.question",), "outputs.answer"),
    "MNLI": Layout(("premise", "hypothesis")),
    "QNLI": Layout(("sentence", "question")),
}


def heading_key(heading: str) -> str:
    """Return a heading without what does not matter in it.

    >>> heading_key(" Final_Answer:")
    'finalanswer'
    """
    return _NOT_ALPHANUMERIC.sub("", heading[:200]).casefold()
