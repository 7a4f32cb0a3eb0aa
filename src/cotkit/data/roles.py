"""Decide which columns a task's model sees, and which hold its golds."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress, takewhile
from string import ascii_uppercase
from typing import Any

from cotkit.answers import answer_type, truth
from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.answers.types import Label
from cotkit.data.formats.cells import (
    Fault,
    cell_text,
    heading_key,
    is_name,
    listed_in,
    map_cells,
    most,
    parse_literal,
    quoted,
    quoted_list,
    reads_as_number,
    reads_as_text,
    values_in,
)
from cotkit.data.formats.json_files import list_paths
from cotkit.data.formats.table import Column, Table
from cotkit.data.layouts import (
    BACKGROUND,
    CHOICE_SERIES,
    COUNTED_FROM,
    GOLD_BESIDE,
    PAIR,
    USUAL_NAMES,
    layout_of,
    read_chat,
)
from cotkit.data.multiple_choice import RowChoices, read_choices
from cotkit.data.options import LoadOptions
from cotkit.data.task import field_name
from cotkit.data.values import label_named, typed_values
from cotkit.errors import InputError

_SAMPLE_ROWS = 1000
_DIGIT = re.compile(r"\d")
# Thai, Chinese and Japanese have no spaces.
_PHRASE = re.compile(r"\w\W? \w|[\u0e00-\u0e7f\u3040-\u9fff]{4}")
_TICKS = ("x", "✓", "✔")
_ANNOTATOR = re.compile(r"(?:annotator|rater)(?:\d+|[a-z])")


@dataclass
class Roles:
    """The columns of a task. `inputs` and `golds` are keyed by the names of the signature's fields."""

    inputs: dict[str, Column] = field(default_factory=dict)
    golds: dict[str, Column] = field(default_factory=dict)
    pairs: bool = False
    choices: list[Column] = field(default_factory=list)  # One that lists a row's options, or one for each.
    count_from: tuple[int, ...] = ()  # Where golds that are positions may start, the likelier first.
    rationale: Column | None = None
    annotators: list[Column] = field(default_factory=list)  # For pairs, each annotator's scores.
    instruction: str | None = None  # One that the table itself gives.
    merged: list[Column] = field(default_factory=list)  # Columns whose cells have gone into others.
    remarks: list[str] = field(default_factory=list)  # What the user should know of how a role was given.

    @property
    def columns(self) -> list[Column]:
        others = [*self.choices, *self.annotators, *self.merged, *filter(None, [self.rationale])]
        return [*self.inputs.values(), *self.golds.values(), *others]


def assign_roles(table: Table, options: LoadOptions) -> Roles:
    """Return the role of each column that has one. No input is, or holds, a gold."""
    finder = _ColumnFinder(table, options)
    if options.signature:
        roles = _signature_roles(finder, options.signature.input_fields, options.signature.output_fields)
    else:
        roles = _pair_roles(finder) if _holds_pairs(finder) else _question_roles(finder)
    roles.remarks = finder.remarks
    used = {column.path for column in roles.columns}
    if idle := [role for role, columns in finder.named.items() if any(c.path not in used for c in columns)]:
        raise InputError(f"The task in {table.origin} has no use for --column {idle[0]}=. Leave it out.")
    if stated := tuple(start for role, start in COUNTED_FROM.items() if role in finder.named):
        roles.count_from = stated
    for name, column in roles.inputs.items():
        if chat := read_chat(column):
            roles.inputs[name], roles.instruction = chat.asked, chat.instruction
            if chat.replies.filled and not (roles.golds or finder.gold_role or options.signature):
                roles.golds["answer"] = chat.replies
    for gold in roles.golds.values():
        if any(map(gold.overlaps, [*roles.inputs.values(), *roles.choices])):
            raise InputError(
                f"{table.origin}: the model would see the gold, {gold.name!r}. Take it out of the inputs. "
                "If it is no gold, name the gold with --column answer=NAME, or none with --column answer=."
            )
    if len(roles.choices) == 1 and not finder.gold_role:
        _take_scored_golds(roles, options)
    return roles


def _signature_roles(finder: _ColumnFinder, inputs: dict[str, Any], outputs: dict[str, Any]) -> Roles:
    """Give columns to the fields of the user's own signature."""
    if finder.given and len(finder.given) != len(inputs):
        raise InputError(
            f"The signature takes {quoted_list(inputs)}, and --input names {len(finder.given)} columns. "
            "Name one for each, in that order, or use --column FIELD=NAME."
        )
    roles = Roles(dict(zip(inputs, finder.given, strict=False)))
    for name, declared in inputs.items():
        needed = finder.require if len(inputs) > 1 else finder.lone_input
        find = needed if declared.is_required() else finder.find
        if column := roles.inputs.get(name) or find(name):
            roles.inputs[name] = column
    for name in outputs:
        if column := finder.find((len(outputs) == 1 and finder.gold_role) or name, roles.inputs.values()):
            roles.golds[name] = column
    if "rationale" not in inputs | outputs:
        roles.rationale = finder.find("rationale", roles.columns)
    return roles


def _holds_pairs(finder: _ColumnFinder) -> bool:
    options = finder.options
    if options.kind or options.states_task or options.input or "question" in finder.named:
        return options.kind == "similarity"
    if {*PAIR, "score"} & set(finder.named):
        return "answer" not in finder.named
    sentences = [finder.find(role) for role in PAIR]
    if finder.layout.inputs or not any(sentences) or (not all(sentences) and finder.find("question")):
        return False
    # Two sentences with a label such as "entailment" are no matter of similarity.
    score, label = finder.find("score"), finder.find("answer")
    if not label or not label.filled or (score and not score.overlaps(label)):
        return True
    return most(map(reads_as_number, label.filled))


def _pair_roles(finder: _ColumnFinder) -> Roles:
    if finder.given and len(finder.given) != len(PAIR):
        raise InputError(f"A pair has two sentences, and --input names {len(finder.given)}. Name two.")
    sentences = finder.given or [finder.require(role) for role in PAIR]
    score = finder.find(finder.gold_role or "score")
    headings = finder.table.header.items()
    annotators = finder.columns(name for name, text in headings if _ANNOTATOR.fullmatch(heading_key(text)))
    golds = {"score": score} if score else {}
    return Roles(dict(zip(PAIR, sentences, strict=True)), golds, pairs=True, annotators=annotators)


def _question_roles(finder: _ColumnFinder) -> Roles:
    roles = Roles(choices=_choice_columns(finder))
    # Options that --input lists are still options, unless the answer is one of the user's labels.
    given = [column for column in finder.given if column not in roles.choices]
    if given != finder.given and (finder.options.labels or not given):
        given, roles.choices = finder.given, []
    roles.inputs = _by_field(given) or _known_inputs(finder)
    first = 0 if roles.choices and heading_key(roles.choices[0].name).endswith("0") else finder.layout.first
    roles.count_from = () if first is None else (first, 1 - first)
    gold = _gold_column(finder, roles.columns)
    # Among several inputs, a column with the gold's name is the gold, unless it is there to be judged.
    if not gold and len(given) > 1 and (among := _gold_column(finder, roles.choices)):
        gold = among if not finder.options.labels or finder.holds_labels(among) else None
    if gold and not finder.gold_role and (more := finder.first_free([finder.layout.also_right])):
        cells = zip(gold.cells, more.cells, strict=True)
        gold = replace(gold, cells=[[best, _between_semicolons(others)] for best, others in cells])
        roles.merged.append(more)
    if not (gold or finder.gold_role) and (flags := finder.label_flags(roles.columns)):
        gold = _ticked_labels(flags)
        roles.merged += flags.values()
    roles.golds = {"answer": gold} if gold else {}
    roles.rationale = finder.find("rationale", roles.columns)
    return roles


def _known_inputs(finder: _ColumnFinder) -> dict[str, Column]:
    """Return the inputs of a layout, a pair or a question, after whatever they are about."""
    unnamed, last = "question" not in finder.named, None
    if unnamed and finder.layout.inputs:
        asked = finder.columns(finder.layout.inputs)
        asked = [column for column in asked if column.filled] or asked
    elif unnamed and all(sentences := [finder.find(role) for role in PAIR]):
        asked = list(filter(None, sentences))
    elif words := _words_of(question := finder.lone_input("question")):
        asked, last = [words], "question"
    else:
        raise finder.refusal(
            f"has objects in the column {question.name!r}, such as {quoted(question.cells[0])}. "
            f"Say which part the model sees, with --input {question.name}.KEY."
        )
    found = (finder.first_free([name], asked) for name in BACKGROUND)
    background = [words for column in found if column and (words := _words_of(column)) and words.filled]
    return _by_field([*background, *asked], last)


def _choice_columns(finder: _ColumnFinder) -> list[Column]:
    kind = finder.options.kind
    if kind not in (None, "choice"):
        return list(filter(None, [finder.first_free(["target_scores"])])) if kind == "yes_no" else []
    if "choices" in finder.named:
        return finder.named["choices"]
    if finder.layout.choices:
        return finder.columns(finder.layout.choices)
    if (listed := finder.find("choices")) and listed.filled:
        return [listed]
    for names in CHOICE_SERIES:
        series = list(filter(None, takewhile(bool, (finder.first_free([name]) for name in names))))
        if len(series) > 1 and any(column.filled for column in series):
            return series
    return []


def _gold_column(finder: _ColumnFinder, shown: list[Column]) -> Column | None:
    """Return the column that was named, else one with a usual name, else the only one that holds labels."""
    if finder.gold_role:
        return finder.find(finder.gold_role)
    keys = set(map(heading_key, finder.table.header.values()))
    beside = [name for name, others in GOLD_BESIDE.items() if keys & others]
    gold = finder.first_free([finder.layout.gold, *USUAL_NAMES["answer"], *beside], shown)
    # A reference is either the source of the answer, or what a system's answer is checked against.
    is_doubtful = gold and heading_key(gold.name) in ("answer", "output")
    rival = finder.first_free(["reference"], shown) if is_doubtful else None
    if gold and rival and most("://" not in cell_text(cell) for cell in rival.filled):
        raise InputError(
            f"{finder.table.origin}: the gold could be {gold.name!r} or {rival.name!r}. "
            "Say which with --column answer=NAME."
        )
    if gold or not finder.options.labels:
        return gold
    labelled = [column for column in finder.apart_from(shown) if finder.holds_labels(column)]
    return labelled[0] if len(labelled) == 1 else None


def _ticked_labels(flags: dict[str, Column]) -> Column:
    """Return the column of lists that a column for each label stands for. A blank cell is no tick."""

    def ticked(*cells: object) -> object:
        ticks = list(map(_tick, cells))
        if None in ticks:
            at = ticks.index(None)
            return Fault(
                f"{quoted(cells[at])} under {quoted(list(flags)[at])} is not 1 or 0. Correct the cell."
            )
        return list(compress(flags, ticks))

    heading = ", ".join(each.name for each in flags.values())
    return Column((heading,), list(map(ticked, *(each.cells for each in flags.values()))))


def _tick(cell: object) -> bool | None:
    text = cell_text(cell).casefold()
    return text in _TICKS or (bool(text) and truth(values_by_decimal_mark(text).get(".", text)))


def _take_scored_golds(roles: Roles, options: LoadOptions) -> None:
    """Where options come with scores, as in BIG-bench, the best ones are the golds."""
    (column,) = roles.choices
    if not any(isinstance(parse_literal(cell), dict) for cell in column.filled[:1]):
        return
    rows = [row if isinstance(row, RowChoices) else RowChoices([]) for row in read_choices([column])]
    if not any(row.right for row in rows):
        return
    # Scoring a Yes and a No is how it asks a question of yes or no.
    if options.kind != "choice" and all(sorted(map(str.lower, row.texts)) == ["no", "yes"] for row in rows):
        roles.choices = []
    names = [ascii_uppercase if roles.choices and not options.labels else row.texts for row in rows]
    golds = [[own[index] for index in row.right] for own, row in zip(names, rows, strict=True)]
    roles.golds = {"answer": replace(column, cells=golds)}


def _by_field(columns: list[Column], last: str | None = None) -> dict[str, Column]:
    """Name the inputs. A lone one is the question, as any program for bare questions takes it."""
    if len(columns) == 1:
        return {"question": columns[0]}
    fields: dict[str, Column] = {}
    for column in columns:
        fields[last if last and column is columns[-1] else field_name(column.name, fields)] = column
    return fields


def _words_of(column: Column) -> Column | None:
    """Return a column with only the words of any objects in it, as other keys may give the gold away."""
    if not any(isinstance(cell, dict | list | tuple) for cell in column.cells) or read_chat(column):
        return column
    values = [values_in(cell) for cell in column.cells]
    nested = Fault(f"it holds an object. Say which part the model sees, with --input {column.name}.KEY.")
    cells = [nested if each is None else each for each in values]
    return replace(column, cells=cells) if any(values) else None


def _between_semicolons(cell: object) -> object:
    values = listed_in(cell)
    return cell_text(cell).split(";") if values == [cell] else values


class _ColumnFinder:
    """Finds a role's column: the one that the user named, else a known layout's, else a usual name."""

    def __init__(self, table: Table, options: LoadOptions) -> None:
        self.table, self.options = table, options
        self.given = [table.named_column(name, "--input") for name in options.input]  # Those of --input.
        by_position = [each for each, name in zip(self.given, options.input, strict=True) if name.isdigit()]
        if table.headed and (data := [each.name for each in by_position if reads_as_text(each.name)]):
            raise InputError(
                f"{table.origin}: the heading {quoted(data[0])} reads as data. If it is, pass --no-header. "
                "If not, give --input the column's name."
            )
        # The columns of --column, by role.
        self.named = {role: self._named(role, name) for role, name in options.columns.items()}
        # With several outputs, answer_from_0=NAME only says how NAME counts. The output NAME still takes it.
        counted = COUNTED_FROM if options.signature and len(options.signature.output_fields) > 1 else ()
        self.taken = [each for role in self.named.keys() - counted for each in self.named[role]]
        self.remarks: list[str] = []
        self.layout = layout_of(table, options.no_header)

    @property
    def gold_role(self) -> str | None:
        """The role under which the user named the gold's column, if they did."""
        inputs = self.options.signature.input_fields if self.options.signature else {}
        named = self.named.keys() - inputs
        return next((role for role in ("answer", *COUNTED_FROM, "score") if role in named), None)

    def find(self, role: str, others: Iterable[Column] = ()) -> Column | None:
        """Return the column for a role or a signature's field. Unless it was named, it is not in `others`."""
        if role in self.named:
            return next(iter(self.named[role]), None)
        return self.first_free([role if self.options.signature else None, *USUAL_NAMES.get(role, ())], others)

    def require(self, role: str) -> Column:
        """Return the column for a role, or say which there are and how to name one."""
        if column := self.find(role):
            return column
        table = self.table
        positions = "columns by position, as in --input 1 --column answer=2"
        remedy = f"Name one with --column {role}=NAME, or all that the model sees with --input NAME,NAME."
        if not table.headed:
            remedy = f"Give its {positions}."
        elif table.suffix in (".csv", ".tsv", ".xlsx"):
            remedy += f" If the first row is data, pass --no-header, and {positions}."
        raise self.refusal(f"has no {role} column. Its columns are {quoted_list(table.header)}. {remedy}")

    def lone_input(self, role: str) -> Column:
        """Return the column for a task's one input. If the user says what to do, any lone text will do."""
        declared = self.options.signature.output_fields if self.options.signature else ()
        outputs = list(filter(None, map(self.find, declared)))
        if column := self.find(role) or (
            role not in self.named and self.first_free(USUAL_NAMES["question"], outputs)
        ):
            return column
        if role in self.named or not self.options.states_task or self._starts_with_data():
            return self.require(role)
        golds = [*USUAL_NAMES["answer"], *USUAL_NAMES["rationale"]]
        golds += [heading_key(each.name) for each in outputs]
        others = (each for each in self.apart_from(self.taken) if heading_key(each.name) not in golds)
        found = _free_texts([each for each in others if not self.holds_labels(each)])
        if len(found) != 1:
            return self.require(role)
        self.remarks.append(f"{quoted(found[0].name)} is the one column of free text, so it is the input.")
        return found[0]

    def holds_labels(self, column: Column) -> bool:
        """Whether most of a column's cells are among the user's labels. Any that say "none" are left out."""
        labels = self.options.labels
        if not (labels and (labels.allow_none or labels.multiple)):
            return most(map_cells(partial(label_named, self._labels), column.filled))
        values = typed_values(column.filled[:_SAMPLE_ROWS], answer_type(labels.annotation), ",")
        return most(not isinstance(value, Fault) for value in values if value)

    def label_flags(self, shown: list[Column]) -> dict[str, Column]:
        """Return each label's own column, if a row may have several labels and every one has a column."""
        if not (self.options.labels and self.options.labels.multiple):
            return {}
        flags = {label: each for each in self.apart_from(shown) if (label := self._labels.named(each.name))}
        if len(flags) < len(self._labels.values) or not any(each.filled for each in flags.values()):
            return {}
        return {label: flags[label] for label in self._labels.values}

    def first_free(self, names: Iterable[str | None], others: Iterable[Column] = ()) -> Column | None:
        """Return the first of these columns that has no other role. An empty one hides no filled one."""
        taken = {column.path for column in [*self.taken, *others]}
        empty = None
        for name in filter(None, names):
            if (column := self.table.find_column(name)) and column.path not in taken:
                if column.filled:
                    return column
                empty = empty or column
        return empty

    def columns(self, names: Iterable[str]) -> list[Column]:
        """Return columns that the table is known to have."""
        return [self.table.named_column(name, "--column") for name in names]

    def apart_from(self, others: list[Column]) -> list[Column]:
        """Return the table's columns that neither are nor hold any of `others`."""
        return [each for each in self.table.columns() if not any(map(each.overlaps, others))]

    def refusal(self, problem: str) -> InputError:
        """Return the error for a table whose inputs are not found, as they may be in nested rows."""
        paths = quoted_list(list_paths(self.table.rows, self.options), 3)
        deeper = f" If the rows lie deeper, give their path to --split, such as {paths}." if paths else ""
        return InputError(f"{self.table.origin} {problem}{deeper}")

    @cached_property
    def _labels(self) -> Label:
        return Label(tuple(self.options.labels.described if self.options.labels else ()))

    def _starts_with_data(self) -> bool:
        """Whether the header could be a row. A form's headings read so too, but one stands above dates."""
        columns = self.table.columns() if self.table.headed else []
        if any(
            values_by_decimal_mark(each.name) or each.name in each.cells[:_SAMPLE_ROWS] for each in columns
        ):
            return True
        if all(is_name(each.name) and not self._labels.named(each.name) for each in columns):
            return False
        dated = (each for each in columns if not _DIGIT.search(each.name))
        return not any(most(_DIGIT.match(cell_text(cell)) for cell in each.filled) for each in dated)

    def _named(self, role: str, name: str) -> list[Column]:
        several = role == "choices" and name not in self.table.header
        names = map(str.strip, name.split(",")) if several else [name]
        return [self.table.named_column(each, f"--column {role}=") for each in names if each]


def _free_texts(columns: list[Column]) -> list[Column]:
    """Return the columns of sentences, or failing those of phrases. Dates, ids and categories are neither."""

    def is_worded(cell: object) -> bool:
        return isinstance(cell, str) and 2 * sum(map(str.isalpha, cell)) > len(cell)

    samples = [(each, each.filled[:_SAMPLE_ROWS]) for each in columns]
    worded = [(each, list(map(cell_text, cells))) for each, cells in samples if most(map(is_worded, cells))]
    varied = [(each, texts) for each, texts in worded if 4 * len(set(texts)) > len(texts)]
    sentences = [each for each, texts in varied if 3 * sum(map(reads_as_text, texts)) > len(texts)]
    return sentences or [each for each, texts in varied if most(map(_PHRASE.search, texts))]
