"""Decide which columns a task's model sees, and which hold its golds."""

import re
from dataclasses import dataclass, field, replace
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from cotkit.answers.numerals import readings
from cotkit.data.cells import Fault, cell_text, listed_in, quoted, structured, values_in
from cotkit.data.chat import read_chat
from cotkit.data.choices import Options, read_options
from cotkit.data.columns import Column, listing
from cotkit.data.finder import Finder
from cotkit.data.layouts import BACKGROUND, COUNTED_FROM, GOLD_BESIDE, OPTION_SERIES, USUAL, key
from cotkit.data.table import Table, most
from cotkit.data.task_signature import PAIR, field_name
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError

_ANNOTATOR = re.compile(r"(?:annotator|rater)(?:\d+|[a-z])")


@dataclass
class Roles:
    """The columns of a task. `inputs` and `golds` are keyed by the names of the signature's fields.

    Attributes:
        options: One column that lists each row's options, or a column for each option.
        starts: What golds that are positions may count from, the likelier first. Empty if nothing tells.
        annotators: For pairs, the columns of one annotator's scores each.
        instruction: One that the table itself gives.
        merged: Columns whose cells have gone into others.
        remarks: What the user should know of how a column got its role.
    """

    inputs: dict[str, Column] = field(default_factory=dict)
    golds: dict[str, Column] = field(default_factory=dict)
    pairs: bool = False
    options: list[Column] = field(default_factory=list)
    starts: tuple[int, ...] = ()
    rationale: Column | None = None
    annotators: list[Column] = field(default_factory=list)
    instruction: str | None = None
    merged: list[Column] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[Column]:
        others = [*self.options, *self.annotators, *self.merged, *filter(None, [self.rationale])]
        return [*self.inputs.values(), *self.golds.values(), *others]


def assign_roles(table: Table, wanted: Wanted) -> Roles:
    """Return the role of each column that has one. No input is, or holds, a gold."""
    finder = Finder(table, wanted)
    if wanted.signature:
        roles = _fields(finder, wanted.signature.input_fields, wanted.signature.output_fields)
    else:
        roles = _pairs(finder) if _holds_pairs(finder) else _questions(finder)
    roles.remarks = finder.remarks
    used = {column.path for column in roles.columns}
    if idle := [role for role, columns in finder.named.items() if any(c.path not in used for c in columns)]:
        raise InputError(f"The task in {table.origin} has no use for --column {idle[0]}=. Leave it out.")
    roles.starts = (
        tuple(start for role, start in COUNTED_FROM.items() if role in finder.named) or roles.starts
    )
    for name, column in roles.inputs.items():
        if chat := read_chat(column):
            roles.inputs[name], roles.instruction = chat.asked, chat.instruction
            if chat.replies.filled and not (roles.golds or finder.gold_role or wanted.signature):
                roles.golds["answer"] = chat.replies
    for gold in roles.golds.values():
        if any(map(gold.overlaps, [*roles.inputs.values(), *roles.options])):
            raise InputError(
                f"{table.origin}: the model would see the gold, {gold.name!r}. Take it out of the inputs. "
                "If it is no gold, name the gold with --column answer=NAME, or none with --column answer=."
            )
    if len(roles.options) == 1 and not finder.gold_role:
        _take_scored_golds(roles, wanted)
    return roles


def _fields(finder: Finder, inputs: dict[str, Any], outputs: dict[str, Any]) -> Roles:
    """Give columns to the fields of the user's own signature."""
    if finder.given and len(finder.given) != len(inputs):
        raise InputError(
            f"The signature takes {listing(inputs)}, and --input names {len(finder.given)} columns. "
            "Name one for each, in that order, or use --column FIELD=NAME."
        )
    roles = Roles(dict(zip(inputs, finder.given, strict=False)))
    for name, declared in inputs.items():
        needed = finder.require if len(inputs) > 1 else finder.lone_input
        find = needed if declared.is_required() else finder.role
        if column := roles.inputs.get(name) or find(name):
            roles.inputs[name] = column
    for name in outputs:
        if column := finder.role((len(outputs) == 1 and finder.gold_role) or name, roles.inputs.values()):
            roles.golds[name] = column
    if "rationale" not in inputs | outputs:
        roles.rationale = finder.role("rationale", roles.columns)
    return roles


def _holds_pairs(finder: Finder) -> bool:
    wanted = finder.wanted
    if wanted.kind or wanted.redefines or wanted.input or "question" in finder.named:
        return wanted.kind == "similarity"
    if {*PAIR, "score"} & set(finder.named):
        return "answer" not in finder.named
    sentences = [finder.role(role) for role in PAIR]
    if finder.layout.inputs or not any(sentences) or (not all(sentences) and finder.role("question")):
        return False
    # Two sentences with a label such as "entailment" are no matter of similarity.
    score, label = finder.role("score"), finder.role("answer")
    if not label or not label.filled or (score and not score.overlaps(label)):
        return True
    return most(readings(cell_text(cell)) for cell in label.filled)


def _pairs(finder: Finder) -> Roles:
    if finder.given and len(finder.given) != len(PAIR):
        raise InputError(f"A pair has two sentences, and --input names {len(finder.given)}. Name two.")
    sentences = finder.given or [finder.require(role) for role in PAIR]
    score = finder.role(finder.gold_role or "score")
    annotators = (name for name, heading in finder.table.header.items() if _ANNOTATOR.fullmatch(key(heading)))
    golds = {"score": score} if score else {}
    return Roles(dict(zip(PAIR, sentences, strict=True)), golds, True, annotators=finder.each(annotators))


def _questions(finder: Finder) -> Roles:
    roles = Roles(options=_options(finder))
    # Options that --input lists are still options, unless the answer is one of the user's labels.
    given = [column for column in finder.given if column not in roles.options]
    if given != finder.given and (finder.wanted.choices or not given):
        given, roles.options = finder.given, []
    roles.inputs = _by_field(given) or _known_inputs(finder)
    first = 0 if roles.options and key(roles.options[0].name).endswith("0") else finder.layout.first
    roles.starts = () if first is None else (first, 1 - first)
    gold = _gold(finder, roles.columns)
    # Among several inputs, a column with the gold's name is the gold, unless it is there to be judged.
    if not gold and len(given) > 1 and (among := _gold(finder, roles.options)):
        gold = among if not finder.wanted.choices or finder.holds_labels(among) else None
    if gold and not finder.gold_role and (more := finder.first([finder.layout.also_right])):
        cells = zip(gold.cells, more.cells, strict=True)
        gold = replace(gold, cells=[[best, _between_semicolons(others)] for best, others in cells])
        roles.merged.append(more)
    roles.golds = {"answer": gold} if gold else {}
    roles.rationale = finder.role("rationale", roles.columns)
    return roles


def _known_inputs(finder: Finder) -> dict[str, Column]:
    """Return the inputs of a layout, a pair or a question, after whatever they are about."""
    unnamed, last = "question" not in finder.named, None
    if unnamed and finder.layout.inputs:
        asked = finder.each(finder.layout.inputs)
        asked = [column for column in asked if column.filled] or asked
    elif unnamed and all(sentences := [finder.role(role) for role in PAIR]):
        asked = list(filter(None, sentences))
    elif words := _words_of(question := finder.lone_input("question")):
        asked, last = [words], "question"
    else:
        raise finder.refusal(
            f"has objects in the column {question.name!r}, such as {quoted(question.cells[0])}. "
            f"Say which part the model sees, with --input {question.name}.KEY."
        )
    found = (finder.first([name], asked) for name in BACKGROUND)
    background = [words for column in found if column and (words := _words_of(column)) and words.filled]
    return _by_field([*background, *asked], last)


def _options(finder: Finder) -> list[Column]:
    kind = finder.wanted.kind
    if kind not in (None, "choice"):
        return list(filter(None, [finder.first(["target_scores"])])) if kind == "yes_no" else []
    if "choices" in finder.named:
        return finder.named["choices"]
    if finder.layout.options:
        return finder.each(finder.layout.options)
    if (listed := finder.role("choices")) and listed.filled:
        return [listed]
    for names in OPTION_SERIES:
        series = list(filter(None, takewhile(bool, (finder.first([name]) for name in names))))
        if len(series) > 1 and any(column.filled for column in series):
            return series
    return []


def _gold(finder: Finder, shown: list[Column]) -> Column | None:
    if finder.gold_role:
        return finder.role(finder.gold_role)
    beside = [name for name, others in GOLD_BESIDE.items() if finder.keys & others]
    gold = finder.first([finder.layout.gold, *USUAL["answer"], *beside], shown)
    # A reference is either the source of the answer, or what a system's answer is checked against.
    rival = finder.first(["reference"], shown) if gold and key(gold.name) in ("answer", "output") else None
    if gold and rival and most("://" not in cell_text(cell) for cell in rival.filled):
        raise InputError(
            f"{finder.table.origin}: the gold could be {gold.name!r} or {rival.name!r}. "
            "Say which with --column answer=NAME."
        )
    if gold or not finder.wanted.choices:
        return gold
    free = (each for each in finder.each(finder.table.header) if not any(map(each.overlaps, shown)))
    labelled = [column for column in free if finder.holds_labels(column)]
    return labelled[0] if len(labelled) == 1 else None


def _take_scored_golds(roles: Roles, wanted: Wanted) -> None:
    """Where options come with scores, as in BIG-bench, the best ones are the golds."""
    (column,) = roles.options
    if not any(isinstance(structured(cell), dict) for cell in column.filled[:1]):
        return
    rows = [row if isinstance(row, Options) else Options([]) for row in read_options([column])]
    if not any(row.right for row in rows):
        return
    # Scoring a Yes and a No is how it asks a question of yes or no.
    if wanted.kind != "choice" and all(sorted(map(str.lower, row.texts)) == ["no", "yes"] for row in rows):
        roles.options = []
    names = [ascii_uppercase if roles.options and not wanted.choices else row.texts for row in rows]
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
    """Return a column that was not asked for by name, without the other keys of any objects in it."""
    if not any(isinstance(cell, dict | list | tuple) for cell in column.cells) or read_chat(column):
        return column
    values = [values_in(cell) for cell in column.cells]
    nested = Fault(f"it holds an object. Say which part the model sees, with --input {column.name}.KEY.")
    cells = [nested if each is None else each for each in values]
    return replace(column, cells=cells) if any(values) else None


def _between_semicolons(cell: object) -> object:
    values = listed_in(cell)
    return cell_text(cell).split(";") if values == [cell] else values
