"""Tell what each cell in a file of labels is: a heading, a label, its description or its number."""

import re
from pathlib import Path
from typing import NamedTuple

from cotkit.answers.numerals import readings
from cotkit.data.cells import quoted
from cotkit.data.columns import listing
from cotkit.data.label_rows import DESCRIBED, Row, read_rows
from cotkit.data.layouts import LABEL_HEADINGS, key
from cotkit.data.table import most
from cotkit.errors import InputError

_WORD = re.compile(r"\w\w")  # Not a colour, or a key to press.
_MARKED = re.compile(r"(?:[-*•–]|(\d{1,9})[.)])\s+(.+)", re.S)
_WRAPPED = re.compile(r"""(\*\*|["'`“])([^"'`“”*]+)(?:\1|”),?""")
# These head a list wherever they stand first. A heading such as "name" or "team" can be a label as well.
_TITLE = re.compile(r"(?:labels?|class(?:es)?|categor(?:y|ies)|intents?|choices)(?:names?)?")
_LATER_HEADINGS = {*LABEL_HEADINGS.description, "number", "id"}
_HEAD_IT = "Head the columns label, description and, for class numbers, number."


class Entry(NamedTuple):
    place: str
    name: str
    description: str = ""
    number: str = ""


def read_entries(path: Path) -> tuple[list[Entry], list[str]]:
    """Return a file's labels, and remarks on what else it holds. A cell that is not understood is refused."""
    rows, form, separator, said = read_rows(path)
    used = sorted({at for row in rows for at, cell in enumerate(row.cells) if cell})
    rows = [Row(place, [cells[at] if at < len(cells) else "" for at in used]) for place, cells in rows]
    if len(rows) == 1 and form in ("list", "sheet") and key(rows[0].cells[-1]) not in _LATER_HEADINGS:
        return [Entry(rows[0].place, _bare(cell)) for cell in rows[0].cells], []
    is_json = form in ("json", "records")
    start = int(form == "records") if is_json or not rows else _start(rows, form, key(path.stem))
    above = [cell for row in rows[:start] for cell in row.cells if cell]
    remarks = [f"Its headings are {listing(above)}."] if above and not is_json else []
    remarks += said
    headings, rows = rows[start - 1].cells if start else [""] * len(used), rows[start:]
    for place, cells in rows:
        if "\n" in cells[0] and len(used) < 2 and not is_json:
            raise InputError(
                f"{place}: {quoted(cells[0])} has several lines. Give each label a row, with no quotes."
            )
    if len(used) < 2 or not rows:
        return [Entry(row.place, *row.cells) for row in rows] if is_json else _listed(rows), remarks
    entries, notes = _tabulated(rows, headings, separator)
    return entries, remarks + ([f"Its notes in {listing(notes)} are left out."] if notes else [])


def _start(rows: list[Row], form: str, stem: str) -> int:
    """Return the position of the first row below any title and headings."""
    filled = [[cell for cell in row.cells if cell] for row in rows]
    wide = next((at for at, cells in enumerate(filled) if len(cells) > 1), None)
    if wide is not None:
        known = [any(key(cell) in names for names in LABEL_HEADINGS) for cell in filled[wide]]
        columns = zip(*(row.cells for row in rows[wide:]), strict=True)
        over_numbers = any(top and not _are_numbers([top]) and _are_numbers(rest) for top, *rest in columns)
        # In "name,who wrote it", a label merely has a heading's word, and in "name,0" too.
        sure = sum(known) > 1 or key(filled[wide][-1]) in _LATER_HEADINGS
        if over_numbers or sure or (known[0] and _is_title(filled[wide][0], stem)):
            return wide + 1
    first, *others = filled
    if len(first) == 1 and (
        _is_title(first[0], stem)
        or (first[0].endswith(":") and not any(each[0].endswith(":") for each in others))
    ):
        return 1
    if form == "sheet" and _could_be_headings(first, others):
        raise InputError(
            f"{rows[0].place}: {listing(first)} could be a label or a heading. Put label"
            f"{',description' * (wide is not None)} in place of a heading, or above the first label."
        )
    return 0


def _is_title(cell: str, stem: str) -> bool:
    name = key(cell)
    of_the_file = name in LABEL_HEADINGS.name and stem.removesuffix("s").endswith(name.removesuffix("s"))
    return of_the_file or bool(_TITLE.fullmatch(name))


def _could_be_headings(first: list[str], others: list[list[str]]) -> bool:
    """Whether a first row has a heading's word, or is not written as the rest are."""
    if key(first[0]) in LABEL_HEADINGS.name:
        return True
    if len(others) < 2 or not first[0].istitle():
        return False
    terse = len(first) > 1 and first[-1].istitle() and " " not in first[-1]
    return all(each[0].islower() for each in others) or (terse and all(" " in each[-1] for each in others))


def _listed(rows: list[Row]) -> list[Entry]:
    """Read lines such as "billing: charges", perhaps with bullets or numbers."""
    lines = [row.cells[0] for row in rows]
    marks = [_MARKED.fullmatch(line) for line in lines]
    is_marked, hashed = most(marks), most(line.startswith("#") for line in lines)
    entries, whole = [], []
    for row, line, mark in zip(rows, lines, marks, strict=True):
        if (is_marked and not mark) or (line.startswith("#") and not hashed):
            raise InputError(
                f"{row.place}: {quoted(line)} is not written as the other labels are. Write it as they are, "
                'or start a comment with "# ".'
            )
        number, line = (mark[1] or "", mark[2]) if mark and is_marked else ("", line)
        name, about, *_ = *DESCRIBED.split(line, maxsplit=1), ""
        name, comment, _ = name.partition(" # ")
        entries.append(Entry(row.place, _bare(name), "" if comment else _bare(about), number))
        whole.append(Entry(row.place, _bare(line), "", number))
    # In "Billing: refunds" and "Billing: invoices", the colon is part of the name.
    return whole if len({each.name for each in entries}) < len(entries) else entries


def _tabulated(rows: list[Row], headings: list[str], separator: str) -> tuple[list[Entry], list[str]]:
    """Return the labels in a table, and the headings of its columns of notes."""
    keys = list(map(key, headings))
    columns = {at: cells for at in range(len(keys)) if any(cells := [row.cells[at] for row in rows])}
    numeric = [at for at, cells in columns.items() if _are_numbers(cells)]
    about = [at for at in columns if keys[at] in LABEL_HEADINGS.description]
    worded = [at for at in columns if at not in numeric + about]
    named = [at for name in LABEL_HEADINGS.name for at in columns if keys[at] == name]
    label = next(iter([at for at in named if at in worded] + named + worded + numeric + about), 0)
    numbers = [at for at in numeric if at != label and (not keys[at] or keys[at] in LABEL_HEADINGS.number)]
    if not about:
        others = (at for at in worded if at != label and keys[at] not in LABEL_HEADINGS.number)
        about = [at for at in others if not keys[at] or any(map(_WORD.match, columns[at]))][:1]
    # A description's unquoted commas have cut it into cells that no heading names.
    is_last = about and not any(keys[about[-1] + 1 :]) and separator == ","
    rest = [at for at in columns if is_last and at > about[-1] and at in worded and not all(columns[at])]
    notes = [at for at in columns if at not in (label, *numbers[:1], *about, *rest)]
    entries = []
    for place, cells in rows:
        if stray := [cells[at] for at in (notes if cells[label] else columns) if cells[at]]:
            if not cells[label]:
                raise InputError(f"{place}: {quoted(stray[0])} has no label beside it. Add one, or clear it.")
            if unheaded := [cells[at] for at in notes if cells[at] and not headings[at]]:
                raise InputError(f"{place}: {quoted(unheaded[0])} is in a column with no heading. {_HEAD_IT}")
        parts = [cells[at] for at in about if cells[at] and at != label]
        text = ", ".join(filter(None, ["; ".join(parts), *(cells[at] for at in rest)]))
        entries.append(Entry(place, _bare(cells[label]), text, _number(cells[numbers[0]]) if numbers else ""))
    if key(entries[-1].name) == "total" and any(_ends_in_its_sum(columns[at]) for at in numeric):
        raise InputError(f"{entries[-1].place}: 'Total' sums up the rows above. Delete its row.")
    if not any(headings):
        entries = _described_in_place(entries)
    return entries, [headings[at] for at in notes]


def _described_in_place(entries: list[Entry]) -> list[Entry]:
    """Beside its number, a label's cell may hold its description too."""
    if any(each.description for each in entries):
        return entries
    listed = _listed([Row(each.place, [each.name]) for each in entries])
    return [new._replace(number=old.number) for old, new in zip(entries, listed, strict=True)]


def _ends_in_its_sum(cells: list[str]) -> bool:
    *above, last = (int(_number(cell) or 0) for cell in cells)
    return last == sum(above) > len(cells)


def _are_numbers(cells: list[str]) -> bool:
    return any(cells) and all(_number(cell) for cell in cells if cell)


def _number(cell: str) -> str:
    """Return a whole number in plain digits, or "" for any other cell."""
    value = readings(cell).get(".")
    return str(int(value)) if value is not None and value % 1 == 0 else ""


def _bare(text: str) -> str:
    return wrapped[2] if (wrapped := _WRAPPED.fullmatch(text.strip())) else text.strip()
