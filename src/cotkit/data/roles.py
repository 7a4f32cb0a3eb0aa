"""Tell which column plays which role: from the user's word, else a known layout, else its usual names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import NoReturn

from cotkit.answers.numerals import readings
from cotkit.answers.types import Label
from cotkit.data.cells import Fault, cell_text, listed_in, quoted, reads_as_text, values_in
from cotkit.data.chat import read_chat
from cotkit.data.choices import Options, read_options
from cotkit.data.columns import Column, find_column, listing, named_column
from cotkit.data.layouts import BACKGROUND, COUNTED_FROM, GOLD_BESIDE, LAYOUTS, USUAL, Layout, key
from cotkit.data.nested import list_paths
from cotkit.data.table import Table, most
from cotkit.data.task_signature import PAIR, field_name
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError

_ANNOTATOR = re.compile(r"(?:annotator|rater)(?:\d+|[a-z])")
_SERIES = [
    *([prefix + mark for mark in ascii_lowercase] for prefix in ("", "option", "choice", "answer")),
    *(
        [f"{prefix}{number}" for number in range(first, first + len(ascii_lowercase))]
        for prefix in ("option", "choice")
        for first in (0, 1)
    ),
    [f"answer{number}" for number in range(len(ascii_lowercase))],
]


@dataclass
class Roles:
    """The columns of a task. `inputs` and `golds` are keyed by the names of the signature's fields.

    Attributes:
        options: One column that lists each row's options, or a column for each option.
        first: The position of the first option, if golds are positions and it is known.
        annotators: For pairs, the columns of one annotator's scores each.
        instruction: One that the table itself gives.
        merged: Columns whose cells have gone into others.
    """

    inputs: dict[str, Column] = field(default_factory=dict)
    golds: dict[str, Column] = field(default_factory=dict)
    pairs: bool = False
    options: list[Column] = field(default_factory=list)
    first: int | None = None
    rationale: Column | None = None
    annotators: list[Column] = field(default_factory=list)
    instruction: str | None = None
    merged: list[Column] = field(default_factory=list)

    @property
    def columns(self) -> list[Column]:
        others = [*self.options, *self.annotators, *self.merged, *filter(None, [self.rationale])]
        return [*self.inputs.values(), *self.golds.values(), *others]


def assign_roles(table: Table, wanted: Wanted) -> Roles:
    """Return the role of each column that has one. No input is, or holds, a gold."""
    finder = _Finder(table, wanted)
    if wanted.signature:
        roles = finder.fields()
    else:
        roles = finder.pairs() if finder.holds_pairs() else finder.questions()
    roles.first = next((first for role, first in COUNTED_FROM.items() if role in wanted.columns), roles.first)
    for name, column in roles.inputs.items():
        if chat := read_chat(column):
            roles.inputs[name], roles.instruction = chat.asked, chat.instruction
            if chat.replies.filled and not roles.golds and not wanted.signature:
                roles.golds["answer"] = chat.replies
    for gold in roles.golds.values():
        if any(map(gold.overlaps, [*roles.inputs.values(), *roles.options])):
            raise InputError(
                f"{table.origin}: the model would see the gold, {gold.name!r}. Take it out of the inputs. "
                "If it is no gold, name the gold with --column answer=NAME, or none with --column answer=."
            )
    if len(roles.options) == 1 and "answer" not in wanted.columns:
        _take_scored_golds(roles, wanted)
    return roles


def _take_scored_golds(roles: Roles, wanted: Wanted) -> None:
    """Where options come with scores, as in BIG-bench, the best ones are the golds."""
    (column,) = roles.options
    rows = [row if isinstance(row, Options) else Options([]) for row in read_options([column])]
    if not any(row.right for row in rows):
        return
    # Scoring a Yes and a No is how it asks a question of yes or no.
    if wanted.kind != "choice" and all(sorted(map(str.lower, row.texts)) == ["no", "yes"] for row in rows):
        roles.options = []
    names = [ascii_uppercase if roles.options and not wanted.choices else row.texts for row in rows]
    golds = [[own[index] for index in row.right] for own, row in zip(names, rows, strict=True)]
    roles.golds = {"answer": replace(column, cells=golds)}


class _Finder:
    def __init__(self, table: Table, wanted: Wanted) -> None:
        self.table, self.wanted = table, wanted
        self.given = [named_column(table, name, "--input") for name in wanted.input]
        by_position = [each for each, name in zip(self.given, wanted.input, strict=True) if name.isdigit()]
        if table.headed and (data := [each.name for each in by_position if reads_as_text(each.name)]):
            raise InputError(
                f"{table.origin}: the heading {quoted(data[0])} reads as data. If it is, pass --no-header. "
                "If not, give --input the column's name."
            )
        self.named = {role: self._named(role, name) for role, name in wanted.columns.items()}
        self.taken = [column for columns in self.named.values() for column in columns]
        self.layout = next(filter(self._fits, LAYOUTS.values()), None) or (
            _positional_layout(table) if wanted.no_header else Layout()
        )

    def holds_pairs(self) -> bool:
        wanted = self.wanted
        if wanted.kind or wanted.redefines or wanted.input or "question" in self.named:
            return wanted.kind == "similarity"
        if {*PAIR, "score"} & set(self.named):
            return "answer" not in self.named
        sentences = [self._role(role) for role in PAIR]
        if self.layout.inputs or not any(sentences) or (not all(sentences) and self._role("question")):
            return False
        # Two sentences with a label such as "entailment" are no matter of similarity.
        score, label = self._role("score"), self._role("answer")
        if not label or (score and not score.overlaps(label)):
            return True
        return most(readings(cell_text(cell)) for cell in label.filled) or not label.filled

    def pairs(self) -> Roles:
        if self.given and len(self.given) != len(PAIR):
            raise InputError(f"A pair has two sentences, and --input names {len(self.given)}. Name two.")
        sentences = self.given or [self._require(role) for role in PAIR]
        score = self._role("score") or self._named_one("answer")
        names = [name for name, heading in self.table.header.items() if _ANNOTATOR.fullmatch(key(heading))]
        return Roles(
            dict(zip(PAIR, sentences, strict=True)),
            {"score": score} if score else {},
            pairs=True,
            annotators=[named_column(self.table, name, "--column") for name in names],
        )

    def questions(self) -> Roles:
        roles = Roles(options=self._options(), first=self.layout.first)
        given = [column for column in self.given if column not in roles.options]
        if self.wanted.choices and given != self.given:
            given, roles.options = self.given, []
        roles.inputs = _by_field(given or self.given) or self._known_inputs()
        # Among several inputs and with nothing else said, a column with the gold's name is there by mistake.
        mistaken = len(given) > 1 and not self.wanted.redefines
        gold = self._gold([*roles.inputs.values(), *roles.options])
        gold = gold or (self._gold(roles.options) if mistaken else None)
        if gold and "answer" not in self.named and (more := self._first([self.layout.also_right])):
            cells = zip(gold.cells, more.cells, strict=True)
            gold = replace(gold, cells=[[best, _between_semicolons(others)] for best, others in cells])
            roles.merged.append(more)
        roles.golds = {"answer": gold} if gold else {}
        if roles.options and key(roles.options[0].name).endswith("0"):
            roles.first = 0
        roles.rationale = self._role("rationale", roles.columns)
        return roles

    def fields(self) -> Roles:
        assert self.wanted.signature
        inputs, outputs = self.wanted.signature.input_fields, self.wanted.signature.output_fields
        if self.given and len(self.given) != len(inputs):
            raise InputError(
                f"The signature takes {listing(inputs)}, and --input names {len(self.given)} columns. "
                "Name one for each, in that order, or use --column FIELD=NAME."
            )
        roles = Roles(dict(zip(inputs, self.given, strict=False)))
        for name, declared in inputs.items():
            if column := roles.inputs.get(name) or self._role(name):
                roles.inputs[name] = column
            elif declared.is_required():
                raise self._missing(name)
        for name in outputs:
            role = (len(outputs) == 1 and self._named_gold()) or name
            if column := self._role(role, roles.inputs.values()):
                roles.golds[name] = column
        if len(outputs) > 1 and (stray := self._named_gold()) and stray not in outputs:
            raise InputError(
                f"The signature has the outputs {listing(outputs)}. Name one in place of {stray}."
            )
        if "rationale" not in self.wanted.signature.fields:
            roles.rationale = self._role("rationale", roles.columns)
        return roles

    def _known_inputs(self) -> dict[str, Column]:
        sentences = [self._role(role) for role in PAIR]
        last = None
        if self.layout.inputs and "question" not in self.named:
            asked = [named_column(self.table, name, "--input") for name in self.layout.inputs]
            asked = [column for column in asked if column.filled] or asked
        elif all(sentences) and "question" not in self.named:
            asked = list(filter(None, sentences))
        else:
            question = self._require("question")
            asked, last = [_words_of(question) or self._refuse_nested(question)], "question"
        found = (self._first([name], asked) for name in BACKGROUND)
        background = [words for column in found if column and (words := _words_of(column)) and words.filled]
        return _by_field([*background, *asked], last)

    def _gold(self, shown: list[Column]) -> Column | None:
        if role := self._named_gold():
            return self._named_one(role)
        keys = set(map(key, self.table.header.values()))
        beside = [name for name, others in GOLD_BESIDE.items() if keys & others]
        gold = self._first([self.layout.gold, *USUAL["answer"], *beside], shown)
        rival = self._first(["reference"], shown) if gold and key(gold.name) in ("answer", "output") else None
        if gold and rival and most("://" not in cell_text(cell) for cell in rival.filled):
            raise InputError(
                f"{self.table.origin}: the gold could be {gold.name!r} or {rival.name!r}. "
                "Say which with --column answer=NAME."
            )
        if gold or not self.wanted.choices:
            return gold
        labels = Label(tuple(self.wanted.choices.described))
        columns = (named_column(self.table, name, "--column") for name in self.table.header)
        free = (column for column in columns if not any(map(column.overlaps, [*shown, *self.taken])))
        fitting = [each for each in free if most(labels.named(cell_text(cell)) for cell in each.filled)]
        return fitting[0] if len(fitting) == 1 else None

    def _named_gold(self) -> str | None:
        inputs = self.wanted.signature.input_fields if self.wanted.signature else {}
        named = self.named.keys() - inputs
        return next((role for role in ("answer", *COUNTED_FROM, "score") if role in named), None)

    def _options(self) -> list[Column]:
        if "choices" in self.named:
            if self.wanted.kind not in (None, "choice"):
                self.wanted.refuse("Rows with options are of the kind choice", "kind")
            return self.named["choices"]
        if self.wanted.kind not in (None, "choice"):
            scored = self._first(["target_scores"]) if self.wanted.kind == "yes_no" else None
            return [scored] if scored else []
        if self.layout.options:
            return [named_column(self.table, name, "--column") for name in self.layout.options]
        if listed := self._role("choices"):
            return [listed] if listed.filled else []
        for names in _SERIES:
            series = list(takewhile(bool, (self._first([name]) for name in names)))
            if len(series) > 1 and any(column and column.filled for column in series):
                return [column for column in series if column]
        return []

    def _role(self, role: str, others: Iterable[Column] = ()) -> Column | None:
        if role in self.named:
            return self._named_one(role)
        return self._first([*([role] if self.wanted.signature else []), *USUAL.get(role, ())], others)

    def _first(self, names: Iterable[str | None], others: Iterable[Column] = ()) -> Column | None:
        """Return the first of these columns that has no other role. An empty one hides no filled one."""
        taken = {column.path for column in [*self.taken, *others]}
        empty = None
        for name in filter(None, names):
            if (column := find_column(self.table, name)) and column.path not in taken:
                if column.filled:
                    return column
                empty = empty or column
        return empty

    def _named(self, role: str, name: str) -> list[Column]:
        several = role == "choices" and name not in self.table.header
        names = filter(None, map(str.strip, name.split(","))) if several else filter(None, [name])
        return [named_column(self.table, each, f"--column {role}=") for each in names]

    def _named_one(self, role: str) -> Column | None:
        return next(iter(self.named.get(role, ())), None)

    def _fits(self, layout: Layout) -> bool:
        keys = set(map(key, self.table.header.values()))
        if layout.inputs and "question" in keys and not any("question" in name for name in layout.inputs):
            return False
        return all(key(name) in keys or ("." in name and self._first([name])) for name in layout.columns)

    def _require(self, role: str) -> Column:
        if column := self._role(role):
            return column
        raise self._missing(role)

    def _missing(self, role: str) -> InputError:
        table = self.table
        positions = "columns by position, as in --input 1 --column answer=2"
        remedy = f"Name one with --column {role}=NAME, or all that the model sees with --input NAME,NAME."
        if not table.headed:
            remedy = f"Give its {positions}."
        elif table.suffix != ".jsonl":
            remedy += f" If the first row is data, pass --no-header, and {positions}."
        remedy += self._deeper()
        return InputError(
            f"{table.origin} has no {role} column. Its columns are {listing(table.header)}. {remedy}"
        )

    def _refuse_nested(self, column: Column) -> NoReturn:
        raise InputError(
            f"{self.table.origin}: the column {column.name!r} holds objects, such as "
            f"{quoted(column.filled[0])}. Say which part the model sees, "
            f"with --input {column.name}.KEY.{self._deeper()}"
        )

    def _deeper(self) -> str:
        paths = list_paths(self.table.rows)
        return (
            f" If the rows lie deeper, give their path to --split, such as {listing(paths, 3)}."
            if paths
            else ""
        )


def _by_field(columns: list[Column], last: str | None = None) -> dict[str, Column]:
    """Name the inputs. A lone one is the question, as any program for bare questions takes it."""
    if len(columns) == 1:
        return {"question": columns[0]}
    fields: dict[str, Column] = {}
    for column in columns:
        fields[last if last and column is columns[-1] else field_name(column.name, fields)] = column
    return fields


def _words_of(column: Column) -> Column | None:
    """Return a column that was not asked for by name, without the other keys of any objects in it."""
    if read_chat(column) or not any(isinstance(cell, dict | list | tuple) for cell in column.cells):
        return column
    values = [values_in(cell) for cell in column.cells]
    nested = Fault(f"it holds an object. Say which part the model sees, with --input {column.name}.KEY.")
    return (
        replace(column, cells=[nested if each is None else each for each in values]) if any(values) else None
    )


def _between_semicolons(cell: object) -> object:
    values = listed_in(cell)
    return cell_text(cell).split(";") if values == [cell] else values


def _positional_layout(table: Table) -> Layout:
    """Return the layout of a headerless table of questions and short golds, such as MMLU's or MGSM's."""
    first, *others = table.header
    if not others:
        return Layout()
    *options, last = others
    golds = [cell_text(row.get(last)) for row in table.rows]
    letters = list(ascii_uppercase[: len(options)])
    fits = len(options) > 1 and most(gold in letters for gold in golds)
    if fits or (not options and not most(map(reads_as_text, golds))):
        asks = fits or most(reads_as_text(row.get(first)) for row in table.rows)
        return Layout((first,), last, tuple(options)) if asks else Layout()
    return Layout()
