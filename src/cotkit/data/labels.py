"""The labels that a user gives a whole task to choose among, in a list or in a file.

A file is first read into rows of cells, whether it is a list, a sheet or JSON. Each cell is then taken for
a heading, a label, its description or its class number. A list may have bullets, numbers and # comments.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from cotkit.answers import output_types
from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.answers.types import ListOf, Text
from cotkit.data.formats import FORMATS, read_file
from cotkit.data.formats.cells import (
    BadlyQuoted,
    cell_text,
    fault_in,
    heading_key,
    most,
    parse_literal,
    quoted,
    quoted_list,
)
from cotkit.data.formats.delimited import NO_SEPARATOR, read_delimited
from cotkit.data.formats.encoding import read_text_file, unwrapped
from cotkit.data.formats.header import ReadOptions
from cotkit.data.formats.table import Table
from cotkit.errors import InputError

if TYPE_CHECKING:
    import dspy

# What the columns of a file of labels are called, the likeliest first.
_NAME_HEADINGS = (  # noqa: SIM905
    "label labels labelname name names classname class classes intent intents category categoryname "
    "categories choice choices option options team teams topic topics tag tags department departments queue "
    "type types value title text key"
).split()
_DESCRIPTION_HEADINGS = (  # noqa: SIM905
    "description descriptions desc definition meaning about details explanation whentouse example examples "
    "keywords beschreibung descripción descrizione omschrijving"
).split()
_NUMBER_HEADINGS = (  # noqa: SIM905
    "number no nr id index idx code classid labelid categoryid classnumber classindex label class value key"
).split()
_HEADINGS = {*_NAME_HEADINGS, *_DESCRIPTION_HEADINGS, *_NUMBER_HEADINGS}
_LATER_HEADINGS = {*_DESCRIPTION_HEADINGS, "number", "id"}
# These head a list wherever they stand first. A heading such as "name" or "team" can be a label as well.
_TITLE = re.compile(r"(?:labels?|class(?:es)?|categor(?:y|ies)|intents?|choices)(?:names?)?")
# What labels are often the values of. First in a sheet, alone or as in "Ticket type", it may be a heading.
_SUBJECT = re.compile(
    r"(?:.*[ _-])?(?:types?|labels?|[ck]at[eé]gor\w+|intents?|queues?|sentiments?)"
    r"|emotions?|mood|priority|severity|urgency|status|stance|dept",
    re.I,
)
_DESCRIBED = re.compile(r"\t|:\s| [-–—=] ")
_FIRST_MARK = re.compile(rf'(?:"[^"]*+")?+(?>\([^()]*+\)|.)*?({_DESCRIBED.pattern}|[,;|] ?)')
# A comment, Excel's note of its separator, or the rule below a Markdown header.
_NO_CONTENT = re.compile(r'\s*(?:"?(?:#+|//)(?:\s.*)?|sep=.|[-=|:+ ]*[-=]{3}[-=|:+ ]*)\s*')
_WORD = re.compile(r"\w\w")  # Not a colour, or a key to press.
_BULLETED = re.compile(r"(?:[-*•–]|(\d{1,9})[.)])\s+(.+)", re.S)
_QUOTED = re.compile(r"""(\*\*|["'`“])([^"'`“”*]+)(?:\1|”),?""")
_HEAD_IT = "Head the columns label, description and, for class numbers, number."


@dataclass(frozen=True)
class Labels:
    """What --choices, --allow-none and --multiple say."""

    described: dict[str, str]  # Each label as its user spelt it, with its description or "".
    numbered: dict[str, str] = field(default_factory=dict)  # By their class numbers, where those are stated.
    in_order: bool = False  # Whether they are known to be listed in the order of their class numbers.
    remarks: list[str] = field(default_factory=list)  # What the user should know of how their file was read.
    allow_none: bool = False
    multiple: bool = False  # Whether a row has a list of them, which may be empty.

    @property
    def annotation(self) -> Any:
        label: Any = Literal[tuple(self.described)]
        if self.multiple:
            return list[label]
        return label | None if self.allow_none else label

    @property
    def description(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in self.described.items() if text)

    def given_to(self, signature: type[dspy.Signature]) -> type[dspy.Signature]:
        """Return a signature whose one output, which was text or a list of texts, holds the labels."""
        output, *others = output_types(signature).values()
        if others or not isinstance(output.item if isinstance(output, ListOf) else output, Text):
            raise InputError("The signature says what its outputs may be. Leave out --choices.")
        labels = replace(
            self,
            allow_none=self.allow_none or output.optional,
            multiple=self.multiple or isinstance(output, ListOf),
        )
        return signature.with_updated_fields(*signature.output_fields, type_=labels.annotation)


def read_labels(choices: Sequence[str] | os.PathLike[str]) -> Labels:
    """Return the labels in a list, between commas, or in a file."""
    if isinstance(choices, os.PathLike) or (isinstance(choices, str) and os.path.isfile(choices)):  # noqa: PTH113
        path = Path(choices)
        entries, remarks = _read_entries(path)
        remarks = [f"The labels in {path.name} are {quoted_list(each.name for each in entries)}.", *remarks]
        # A data set's classes.txt is in the order of its numbers. Of two, people list the 1 first as often.
        in_order = path.stem.lower().endswith("classes") and len(entries) > 2
    else:
        names = map(cell_text, choices.split(",") if isinstance(choices, str) else choices)
        entries, remarks, in_order = [_Entry("--choices", name) for name in names if name], [], False
    described: dict[str, str] = {}
    numbered: dict[str, str] = {}
    for place, name, text, number in entries:
        if not name:
            raise InputError(f"{place} has no label. Add one, or delete it.")
        if name in described or number in numbered:
            twice = f"label {quoted(name)}" if name in described else f"number {number}"
            raise InputError(f"{place} has the {twice} twice. Keep one.")
        described[name] = text
        numbered |= {number: name} if number else {}
    if len(described) < 2:
        raise InputError(
            f"--choices needs two labels or more, and {quoted(str(choices))} gives {len(described)}. "
            "Put commas between them, or name a file that exists and has one a line."
        )
    return Labels(described, numbered or _numbers_in_names(list(described)), in_order, remarks)


def _numbers_in_names(names: list[str]) -> dict[str, str]:
    """Return labels by the numbers in their names, if those count up or down, as in "1 star", "2 stars"."""
    numbers = [" ".join(re.findall(r"-?\d+", name)) for name in names]
    runs = ({str(start + at) for at in range(len(names))} for start in (0, 1))
    return dict(zip(numbers, names, strict=True)) if set(numbers) in runs else {}


class _LabelRow(NamedTuple):
    place: str  # As in "teams.csv, row 3".
    cells: list[str]


class _LabelFile(NamedTuple):
    """A file's rows. In JSON a cell is exact, and the keys of records are a first row."""

    rows: list[_LabelRow]
    form: Literal["list", "sheet", "json", "records"]
    separator: str = ","
    remarks: Sequence[str] = ()


class _Entry(NamedTuple):
    place: str
    name: str
    description: str = ""
    number: str = ""


def _read_rows(path: Path) -> _LabelFile:
    """Return the filled rows of a file of labels, without its comments."""
    suffix = path.suffix.lower()
    if suffix in FORMATS and FORMATS[suffix].is_binary:
        table = read_file(path, ReadOptions(no_header=not FORMATS[suffix].names_columns))
        if len(table.sheets) > 1:
            raise InputError(
                f"{path} has the sheets {quoted_list(table.sheets)}. Save the labels' sheet alone."
            )
        headings = [_LabelRow(str(path), list(table.header))] if table.headed else []
        rows = (
            row
            for row in _table_rows(table)
            if not _NO_CONTENT.fullmatch(row.cells[0]) or row.cells[0] == "#"
        )
        return _LabelFile([*headings, *rows], "sheet")
    try:
        text = unwrapped(read_text_file(path))
    except InputError as error:
        raise InputError(f"{path} is no list of labels. Save it as UTF-8 .txt or .csv, or .xlsx.") from error
    lines = ["" if _NO_CONTENT.fullmatch(line) else line for line in re.split(r"\r\n?|\n", text)]
    filled = list(filter(None, map(cell_text, lines)))
    if filled and filled[0][0] in "[{":
        for literal in ("\n".join(filled), f"[{','.join(filled)}]"):
            if isinstance(parsed := parse_literal(literal), list | dict):
                return _json_rows(parsed, str(path))
        if re.match(r"""{|\[\s*(?:$|["'{])""", filled[0]):
            raise InputError(f"{path} is not valid JSON. Correct it, or write a label on each line.")
    separator = _separator(filled, path)
    if separator == NO_SEPARATOR:
        # Only a line that is one quoted cell is a spreadsheet's. Other marks belong to the name.
        lines = [
            line.strip() if re.fullmatch(r'\s*"(?:[^"]|"")*+"?\s*', line) else f" {line}" for line in lines
        ]
    table = read_delimited("\n".join(lines), path, ReadOptions(no_header=True), separator)
    is_sheet = separator != NO_SEPARATOR or suffix in (".csv", ".tsv")
    return _LabelFile(_table_rows(table), "sheet" if is_sheet else "list", table.separator, table.remarks)


def _separator(lines: list[str], path: Path) -> str:
    """Return the file's separator. A mark within a description, or within a list's label, is not one."""
    marks = [found[1] if (found := _FIRST_MARK.match(line)) else "" for line in lines]
    counts = Counter(mark[0] for mark in marks if mark and mark[0] in "\t,;|")
    if not counts:
        return NO_SEPARATOR
    [(separator, count)] = counts.most_common(1)
    own = [(line, mark) for line, mark in zip(lines, marks, strict=True) if mark.startswith(separator)]
    headed = sum(heading_key(cell) in _HEADINGS for cell in own[0][0].split(separator))
    in_prose, is_csv = most(mark == ", " for _, mark in own), path.suffix.lower() == ".csv"
    if headed > 1 or len(lines) == 1 or (is_csv and not in_prose):
        return separator
    if 2 * count <= len(lines):
        return NO_SEPARATOR
    # In "Paris, France" and "Paris, Texas", the comma is part of the name.
    if in_prose and len({line.partition(",")[0] for line, _ in own}) < count:
        return NO_SEPARATOR
    if in_prose and not is_csv and not most(re.match(r'"|\d+,|[^,]*,\s*\d+$', line) for line in lines):
        raise InputError(
            f"{path} has lines such as {quoted(own[0][0])}, which could be a label and its description, or "
            'one label. Write "label: description", or put quotation marks around each whole label.'
        )
    return separator


def _table_rows(table: Table) -> list[_LabelRow]:
    rows = []
    for number, record in zip(table.numbers, table.rows, strict=True):
        place = f"{table.origin}, row {number}"
        for cell in record.values():
            if fault := fault_in(cell):
                raise InputError(f"{place}: {fault.problem}")
            if isinstance(cell, BadlyQuoted):
                raise InputError(f"{place}: {cell.PROBLEM}")
        rows.append(_LabelRow(place, [cell_text(cell) for cell in record.values()]))
    return rows


def _json_rows(parsed: object, origin: str) -> _LabelFile:
    """Return the rows of a list of names, pairs or records, or of an object that is keyed by its labels."""
    if isinstance(parsed, dict):
        inner = [name for name, part in parsed.items() if isinstance(part, list | dict)]
        named = [
            name for name in inner if len(parsed) == 1 or heading_key(str(name)) in ("labels", "id2label")
        ]
        if named:
            return _json_rows(parsed[named[0]], origin)
        if deep := [name for name in inner if _holds_objects(parsed[name])]:
            raise InputError(
                f"{origin} has several lists of labels: {quoted_list(deep)}. Save one of them alone."
            )
        parsed = [
            {"key": name, **part} if isinstance(part, dict) else [name, part] for name, part in parsed.items()
        ]
    items = parsed if isinstance(parsed, list) else []
    if keyed := any(isinstance(item, dict) for item in items):
        first = next(name for item in items if isinstance(item, dict) for name in [*item, "key"])
        records = [item if isinstance(item, dict) else {first: item} for item in items]
        names = list(dict.fromkeys(name for record in records for name in record))
        items = [names, *([record.get(name) for name in names] for record in records)]
    cells = (list(map(cell_text, item if isinstance(item, list | tuple) else [item])) for item in items)
    return _LabelFile([_LabelRow(origin, row) for row in cells if any(row)], "records" if keyed else "json")


def _holds_objects(part: object) -> bool:
    return isinstance(part, dict) and bool(part) and all(isinstance(each, dict) for each in part.values())


def _read_entries(path: Path) -> tuple[list[_Entry], list[str]]:
    """Return a file's labels, and remarks on what else it holds. A cell that is not understood is refused."""
    rows, form, separator, said = _read_rows(path)
    used = sorted({at for row in rows for at, cell in enumerate(row.cells) if cell})
    rows = [_LabelRow(place, [cells[at] if at < len(cells) else "" for at in used]) for place, cells in rows]
    if len(rows) == 1 and form in ("list", "sheet") and heading_key(rows[0].cells[-1]) not in _LATER_HEADINGS:
        return [_Entry(rows[0].place, _unquoted(cell)) for cell in rows[0].cells], []
    is_json = form in ("json", "records")
    start = (
        int(form == "records")
        if is_json or not rows
        else _first_label_row(rows, form, heading_key(path.stem))
    )
    above = [cell for row in rows[:start] for cell in row.cells if cell]
    remarks = [f"Its headings are {quoted_list(above)}."] if above and not is_json else []
    remarks += said
    headings, rows = rows[start - 1].cells if start else [""] * len(used), rows[start:]
    for place, cells in rows:
        if "\n" in cells[0] and len(used) < 2 and not is_json:
            raise InputError(
                f"{place}: {quoted(cells[0])} has several lines. Give each label a row, with no quotes."
            )
    if len(used) < 2 or not rows:
        return [_Entry(row.place, *row.cells) for row in rows] if is_json else _list_entries(rows), remarks
    entries, notes = _table_entries(rows, headings, separator)
    return entries, remarks + ([f"Its notes in {quoted_list(notes)} are left out."] if notes else [])


def _first_label_row(rows: list[_LabelRow], form: str, stem: str) -> int:
    """Return the position of the first row below any title and headings.

    An unusual heading that is written like the labels below it is taken for one of them.
    """
    filled = [[cell for cell in row.cells if cell] for row in rows]
    wide = next((at for at, cells in enumerate(filled) if len(cells) > 1), None)
    if wide is not None:
        known = [heading_key(cell) in _HEADINGS for cell in filled[wide]]
        columns = zip(*(row.cells for row in rows[wide:]), strict=True)
        over_numbers = any(top and not _are_numbers([top]) and _are_numbers(rest) for top, *rest in columns)
        # In "name,who wrote it", a label merely has a heading's word, and in "name,0" too.
        sure = sum(known) > 1 or heading_key(filled[wide][-1]) in _LATER_HEADINGS
        if over_numbers or sure or (known[0] and _is_title(filled[wide][0], stem)):
            return wide + 1
    first, *others = filled
    if len(first) == 1 and (
        _is_title(first[0], stem)
        or (first[0].endswith(":") and not any(each[0].endswith(":") for each in others))
    ):
        return 1
    for at in (0, wide or 0) if form == "sheet" else ():
        if _could_be_headings(filled[at], filled[at + 1 :], stem):
            raise InputError(
                f"{rows[at].place}: {quoted_list(filled[at])} could be a label or a heading. Put label"
                f"{',description' * (wide is not None)} in place of a heading, or above the first label."
            )
    return 0


def _is_title(cell: str, stem: str) -> bool:
    name = heading_key(cell)
    of_the_file = name in _NAME_HEADINGS and stem.removesuffix("s").endswith(name.removesuffix("s"))
    return of_the_file or bool(_TITLE.fullmatch(name))


def _could_be_headings(first: list[str], others: list[list[str]], stem: str) -> bool:
    """Whether a first row has a heading's word or the file's name, or is not written as the rest are."""
    name, names = first[0], [each[0] for each in others]
    if heading_key(name) in _NAME_HEADINGS:
        return True
    if len(others) < 2:
        return False
    if _SUBJECT.fullmatch(name) and not any(map(_SUBJECT.fullmatch, names)):
        return True
    if stem in (heading_key(name), f"{heading_key(name)}s") or (name.isalpha() and _are_numbers(names)):
        return True
    terse = len(first) > 1 and first[-1].istitle() and " " not in first[-1]
    is_unlike = all(map(str.islower, names)) or (terse and all(" " in each[-1] for each in others))
    return is_unlike and name.split()[0].istitle()


def _list_entries(rows: list[_LabelRow]) -> list[_Entry]:
    """Read lines such as "billing: charges", perhaps with bullets or numbers."""
    lines = [row.cells[0] for row in rows]
    marks = [_BULLETED.fullmatch(line) for line in lines]
    is_marked, hashed = most(marks), most(line.startswith("#") for line in lines)
    entries, whole = [], []
    for row, line, mark in zip(rows, lines, marks, strict=True):
        if (is_marked and not mark) or (line.startswith("#") and not hashed):
            raise InputError(
                f"{row.place}: {quoted(line)} is not written as the other labels are. Write it as they are, "
                'or start a comment with "# ".'
            )
        number, line = (mark[1] or "", mark[2]) if mark and is_marked else ("", line)
        name, about, *_ = *_DESCRIBED.split(line, maxsplit=1), ""
        name, comment, _ = name.partition(" # ")
        entries.append(_Entry(row.place, _unquoted(name), "" if comment else _unquoted(about), number))
        whole.append(_Entry(row.place, _unquoted(line), "", number))
    # In "Billing: refunds" and "Billing: invoices", the colon is part of the name.
    return whole if len({each.name for each in entries}) < len(entries) else entries


def _table_entries(
    rows: list[_LabelRow], headings: list[str], separator: str
) -> tuple[list[_Entry], list[str]]:
    """Return the labels in a table, and the headings of its columns of notes.

    A column's heading, or else its content, says whether it holds the labels, their descriptions or their
    class numbers. Any other column is a note if it has a heading, and is refused if it has none.
    """
    keys = list(map(heading_key, headings))
    columns = {at: cells for at in range(len(keys)) if any(cells := [row.cells[at] for row in rows])}
    numeric = [at for at, cells in columns.items() if _are_numbers(cells)]
    about = [at for at in columns if keys[at] in _DESCRIPTION_HEADINGS]
    worded = [at for at in columns if at not in numeric + about]
    named = [at for name in _NAME_HEADINGS for at in columns if keys[at] == name]
    label = next(iter([at for at in named if at in worded] + named + worded + numeric + about), 0)
    numbers = [at for at in numeric if at != label and (not keys[at] or keys[at] in _NUMBER_HEADINGS)]
    if not about:
        others = (at for at in worded if at != label and keys[at] not in _NUMBER_HEADINGS)
        about = [at for at in others if not keys[at] or any(map(_WORD.match, columns[at]))][:1]
    # A description's unquoted commas have cut it into cells that no heading names.
    is_last = about and not any(keys[about[-1] + 1 :]) and separator == ","
    rest = [at for at in columns if is_last and at > about[-1] and at in worded and not all(columns[at])]
    notes = [at for at in columns if at not in (label, *numbers[:1], *about, *rest)]
    entries = []
    for place, cells in rows:
        if not cells[label] and (stray := next(filter(None, cells), None)):
            raise InputError(f"{place}: {quoted(stray)} has no label beside it. Add one, or clear it.")
        if unheaded := [cells[at] for at in notes if cells[at] and not headings[at]]:
            raise InputError(f"{place}: {quoted(unheaded[0])} is in a column with no heading. {_HEAD_IT}")
        parts = [cells[at] for at in about if cells[at] and at != label]
        text = ", ".join(filter(None, ["; ".join(parts), *(cells[at] for at in rest)]))
        entries.append(
            _Entry(place, _unquoted(cells[label]), text, _number(cells[numbers[0]]) if numbers else "")
        )
    if heading_key(entries[-1].name) == "total" and any(_ends_in_its_sum(columns[at]) for at in numeric):
        raise InputError(f"{entries[-1].place}: 'Total' sums up the rows above. Delete its row.")
    if not any(headings):
        entries = _described_in_place(entries)
    return entries, [headings[at] for at in notes]


def _described_in_place(entries: list[_Entry]) -> list[_Entry]:
    """Beside its number, a label's cell may hold its description too."""
    if any(each.description for each in entries):
        return entries
    listed = _list_entries([_LabelRow(each.place, [each.name]) for each in entries])
    return [new._replace(number=old.number) for old, new in zip(entries, listed, strict=True)]


def _ends_in_its_sum(cells: list[str]) -> bool:
    *above, last = (int(_number(cell) or 0) for cell in cells)
    return last == sum(above) > len(cells)


def _are_numbers(cells: list[str]) -> bool:
    return any(cells) and all(_number(cell) for cell in cells if cell)


def _number(cell: str) -> str:
    """Return a whole number in plain digits, or "" for any other cell."""
    value = values_by_decimal_mark(cell).get(".")
    return str(int(value)) if value is not None and value % 1 == 0 else ""


def _unquoted(text: str) -> str:
    return wrapped[2] if (wrapped := _QUOTED.fullmatch(text.strip())) else text.strip()
