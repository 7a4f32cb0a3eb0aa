"""Find the column for a role: from the user's word, else a known layout, else the role's usual names."""

import re
from collections.abc import Iterable
from functools import cached_property
from string import ascii_uppercase

from cotkit.answers.numerals import readings
from cotkit.answers.types import Label
from cotkit.data.cells import cell_text, quoted, reads_as_text
from cotkit.data.columns import Column, find_column, listing, named_column
from cotkit.data.header import is_name
from cotkit.data.layouts import COUNTED_FROM, LAYOUTS, USUAL, Layout, key
from cotkit.data.nested import list_paths
from cotkit.data.table import Table, most
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError

_SAMPLE_ROWS = 1000
_DIGIT = re.compile(r"\d")
_PHRASE = re.compile(
    r"\w\W? \w|[\u0e00-\u0e7f\u3040-\u9fff]{4}"
)  # Thai, Chinese and Japanese have no spaces.


class Finder:
    """Looks in one table.

    Attributes:
        given: The columns of --input.
        named: The columns of --column, by role.
        layout: The table's layout, which is empty if it has no known one.
        remarks: What the user should know of how a column was found.
    """

    def __init__(self, table: Table, wanted: Wanted) -> None:
        self.table, self.wanted = table, wanted
        self.keys = set(map(key, table.header.values()))
        self.given = [named_column(table, name, "--input") for name in wanted.input]
        by_position = [each for each, name in zip(self.given, wanted.input, strict=True) if name.isdigit()]
        if table.headed and (data := [each.name for each in by_position if reads_as_text(each.name)]):
            raise InputError(
                f"{table.origin}: the heading {quoted(data[0])} reads as data. If it is, pass --no-header. "
                "If not, give --input the column's name."
            )
        self.named = {role: self._named(role, name) for role, name in wanted.columns.items()}
        # Among several outputs, to say how a column counts leaves it to the output of its name.
        counted = COUNTED_FROM if wanted.signature and len(wanted.signature.output_fields) > 1 else ()
        self.taken = [each for role in self.named.keys() - counted for each in self.named[role]]
        self.remarks: list[str] = []
        known = filter(self._fits, LAYOUTS.values())
        self.layout = _positional_layout(table) if wanted.no_header else next(known, Layout())

    @property
    def gold_role(self) -> str | None:
        """The role under which the user named the gold's column, if they did."""
        inputs = self.wanted.signature.input_fields if self.wanted.signature else {}
        named = self.named.keys() - inputs
        return next((role for role in ("answer", *COUNTED_FROM, "score") if role in named), None)

    def role(self, role: str, others: Iterable[Column] = ()) -> Column | None:
        """Return the column for a role or a signature's field. Unless it was named, it is not in `others`."""
        if role in self.named:
            return next(iter(self.named[role]), None)
        return self.first([role if self.wanted.signature else None, *USUAL.get(role, ())], others)

    def require(self, role: str) -> Column:
        """Return the column for a role, or say which there are and how to name one."""
        if column := self.role(role):
            return column
        table = self.table
        positions = "columns by position, as in --input 1 --column answer=2"
        remedy = f"Name one with --column {role}=NAME, or all that the model sees with --input NAME,NAME."
        if not table.headed:
            remedy = f"Give its {positions}."
        elif table.suffix != ".jsonl":
            remedy += f" If the first row is data, pass --no-header, and {positions}."
        raise self.refusal(f"has no {role} column. Its columns are {listing(table.header)}. {remedy}")

    def lone_input(self, role: str) -> Column:
        """Return the column for a task's one input. If the user says what to do, any lone text will do."""
        declared = self.wanted.signature.output_fields if self.wanted.signature else ()
        outputs = list(filter(None, map(self.role, declared)))
        if column := self.role(role) or (role not in self.named and self.first(USUAL["question"], outputs)):
            return column
        if role in self.named or not self.wanted.redefines or self._starts_with_data():
            return self.require(role)
        golds = {*USUAL["answer"], *USUAL["rationale"], *(key(each.name) for each in outputs)}
        others = (each for each in self.each(self.table.header) if not any(map(each.overlaps, self.taken)))
        free = [each for each in others if key(each.name) not in golds and not self.holds_labels(each)]
        found = _free_texts(free)
        if len(found) != 1:
            return self.require(role)
        self.remarks.append(f"{quoted(found[0].name)} is the one column of free text, so it is the input.")
        return found[0]

    def holds_labels(self, column: Column) -> bool:
        """Whether most of a column's cells are among the user's labels."""
        return most(self._labels.named(cell_text(cell)) for cell in column.filled)

    def first(self, names: Iterable[str | None], others: Iterable[Column] = ()) -> Column | None:
        """Return the first of these columns that has no other role. An empty one hides no filled one."""
        taken = {column.path for column in [*self.taken, *others]}
        empty = None
        for name in filter(None, names):
            if (column := find_column(self.table, name)) and column.path not in taken:
                if column.filled:
                    return column
                empty = empty or column
        return empty

    def each(self, names: Iterable[str]) -> list[Column]:
        """Return columns that the table is known to have."""
        return [named_column(self.table, name, "--column") for name in names]

    def refusal(self, problem: str) -> InputError:
        """Return the error for a table whose inputs are not found, as they may be in nested rows."""
        paths = listing(list_paths(self.table.rows), 3)
        deeper = f" If the rows lie deeper, give their path to --split, such as {paths}." if paths else ""
        return InputError(f"{self.table.origin} {problem}{deeper}")

    @cached_property
    def _labels(self) -> Label:
        return Label(tuple(self.wanted.choices.described if self.wanted.choices else ()))

    def _starts_with_data(self) -> bool:
        """Whether the header could be a row. A form's headings are questions, but one stands over dates."""
        columns = self.each(self.table.header) if self.table.headed else []
        if any(readings(each.name) or each.name in each.cells[:_SAMPLE_ROWS] for each in columns):
            return True
        if all(is_name(each.name) and not self._labels.named(each.name) for each in columns):
            return False
        dated = (each for each in columns if not _DIGIT.search(each.name))
        return not any(most(_DIGIT.match(cell_text(cell)) for cell in each.filled) for each in dated)

    def _named(self, role: str, name: str) -> list[Column]:
        several = role == "choices" and name not in self.table.header
        names = map(str.strip, name.split(",")) if several else [name]
        return [named_column(self.table, each, f"--column {role}=") for each in names if each]

    def _fits(self, layout: Layout) -> bool:
        drops_question = "question" in self.keys and not any("question" in name for name in layout.inputs)
        return not (layout.inputs and drops_question) and all(
            key(name) in self.keys or ("." in name and find_column(self.table, name))
            for name in layout.columns
        )


def _free_texts(columns: list[Column]) -> list[Column]:
    """Return the columns of sentences, or failing those of phrases. Dates, ids and categories are neither."""

    def is_worded(cell: object) -> bool:
        return isinstance(cell, str) and 2 * sum(map(str.isalpha, cell)) > len(cell)

    samples = [(each, each.filled[:_SAMPLE_ROWS]) for each in columns]
    worded = [(each, list(map(cell_text, cells))) for each, cells in samples if most(map(is_worded, cells))]
    varied = [(each, texts) for each, texts in worded if 4 * len(set(texts)) > len(texts)]
    sentences = [each for each, texts in varied if 3 * sum(map(reads_as_text, texts)) > len(texts)]
    return sentences or [each for each, texts in varied if most(map(_PHRASE.search, texts))]


def _positional_layout(table: Table) -> Layout:
    """Return the layout of a table with no header, if it is MMLU's or MGSM's."""
    if len(table.header) < 2:
        return Layout()
    first, *options, last = table.header
    golds = [cell_text(row.get(last)) for row in table.rows]
    if options:
        letters = set(ascii_uppercase[: len(options)])
        fits = len(options) > 1 and most(gold in letters for gold in golds)
    else:
        fits = most(reads_as_text(row.get(first)) for row in table.rows) and not most(
            map(reads_as_text, golds)
        )
    return Layout((first,), last, tuple(options)) if fits else Layout()
