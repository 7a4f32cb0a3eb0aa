"""Find the header in rows of cells, as a delimited file or a sheet gives them, and make a table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from statistics import mode

from cotkit.data.formats import limits
from cotkit.data.formats.cells import Table, cell_text, heading_key, is_blank, most, quoted, reads_as_text
from cotkit.data.options import LoadOptions
from cotkit.errors import InputError

NumberedRow = tuple[int, Sequence[object]]

_NAME = re.compile(r"[^\W\d][\w .#()-]*")
_SENTENCE_WORDS = 7
_NUMBERING = re.compile(r"^\d+[.)]\t")
_LABEL_FOLLOWS = re.compile(
    r"""  \S[ ]*+ (?: \t | \#{4} )                        # a tab, or GSM8K's mark
        | [?.!] (?:[,;]|[ ]?\|) [^?.!]*+ (?:\.\d++)? $    # a separator after the last sentence,
        | [^\W\d] [,;|] [\w-]++ $                         # or between the last two words
        | \? (?:[ ]++\S++){1,2} (?<![?.!:)]) $            # a word or two after the question
        | \b(?:A|Ans|Answer): [ ]*+ \S (?!.{0,200}\bB:)
    """,
    re.VERBOSE,
)
_ANSWER_LINE = re.compile(r"(?:A|Ans|Answer): *\S", re.IGNORECASE)
# Qualtrics' row of ids and SurveyMonkey's second row; and the columns that Qualtrics' second row names again.
_SURVEY_HEADING = re.compile(r"""{["']ImportId["']:|Open-Ended Response$""")
_SURVEY_COLUMNS = {"startdate", "enddate", "recordeddate", "responseid"}


class BadlyQuoted(str):
    """A whole line whose quotation marks do not pair up."""

    PROBLEM = (
        "a quoted cell is not closed, or text follows its closing quotation mark. "
        'Close it, and write a quotation mark inside it as "".'
    )


def filled_rows(rows: Iterable[Sequence[object]]) -> Iterator[NumberedRow]:
    """Number the rows from 1, and leave out the empty ones."""
    return ((number, row) for number, row in enumerate(rows, 1) if not all(map(is_blank, row)))


def first_rows(rows: Iterator[NumberedRow]) -> list[NumberedRow]:
    """Take the rows among which the header must be."""
    return list(islice(rows, limits.MAX_TITLE_ROWS + 1))


def find_header(head: list[NumberedRow], wanted: LoadOptions) -> tuple[int, int]:
    """Return the header's position in `head`, and how many of its names are known (0 if it is a guess).

    >>> find_header([(1, ["Questions"]), (3, ["question", "answer"]), (4, ["Why?", "Because"])], LoadOptions())
    (1, 2)
    """
    if wanted.no_header:
        return 0, 0
    widths = [_width(row) for _, row in head]
    known = [0 if _is_data(head, at, wanted) else wanted.known_in(row) for at, (_, row) in enumerate(head)]
    if not any(known):
        several = [width > 1 for width in widths]
        return several.index(True) if most(several) else 0, 0
    # A title such as "Questions" is narrower than the header.
    best = max((at for at, count in enumerate(known) if count), key=widths.__getitem__)
    below = best + 1
    if (
        below < len(head)
        and known[below] == widths[below]
        and (known[below] > known[best] or widths[best] == 1)
    ):
        best = below
    # A header of unknown names beats such a title, or its answers would be read as part of the questions.
    elif widths[best] == 1 and not wanted.named_inputs:
        best = _unknown_header(head, below) or best
    return best, max(known)


def fill_table(table: Table, rows: Iterator[NumberedRow], wanted: LoadOptions) -> Table:
    """Fill `table` with the rows below the header, and return it."""
    head = first_rows(rows)
    if not head:
        return table
    at, known = find_header(head, wanted)
    bare = wanted.no_header or (not known and not wanted.columns and reads_as_text(_filled(head[0][1])[0]))
    if bare and all(_width(row) == 1 for _, row in head):
        return add_questions(table, chain(head, rows), wanted)

    if not (known or wanted.no_header) and wanted.known_in(head[at][1]):
        raise InputError(
            f"{table.origin}, row {head[at][0]} reads as data: {quoted(_filled(head[at][1]))}. If it is, "
            "pass --no-header. If it is the header, name the model's columns with --input."
        )
    start = 1 if wanted.no_header else head[at][0] + 1
    if wanted.no_header:
        table.headed, width = False, mode(len(row) for _, row in head)
        headings: list[object] = [f"column {position + 1}" for position in range(width)]
    else:
        width, headings = len(head[at][1]), _trimmed(head[at][1])
        if at:
            table.remarks.append(
                f"The header is row {head[at][0]}. What stands above it is taken for a title."
            )
        head = head[at + 1 :]
        if count := _further_headings(head[:2], headings):
            start, numbers = head[count - 1][0] + 1, " and ".join(str(number) for number, _ in head[:count])
            table.remarks.append(f"The survey's further headings, in row {numbers}, are skipped.")
            head = head[count:]
    names = [table.add_column(cell if isinstance(cell, str) else cell_text(cell)) for cell in headings]
    for number, row in chain(head, rows):
        # Files that were joined end to end repeat their header.
        if known and list(row[: len(headings)]) == headings:
            continue
        cells = _trimmed(row)
        names += [table.add_column("") for _ in range(len(names), len(cells))]
        problem = BadlyQuoted.PROBLEM if isinstance(row[0], BadlyQuoted) else None
        if len(cells) > len(headings) and len(row) > width and table.suffix != ".xlsx":
            problem = (
                f"it has {len(row)} cells, but the table has {len(headings)} columns. "
                f"Put quotation marks around any cell that holds {table.separator!r}, or add a heading."
            )
        table.add_row(number, number - start, dict(zip(names, row, strict=False)), problem)
    return table


def add_questions(table: Table, rows: Iterable[NumberedRow], wanted: LoadOptions) -> Table:
    """Fill `table` with rows that are each a question and no more, and return it."""
    table.headed = False
    for number, row in rows:
        if _width(row) > 1:
            raise InputError(
                f"{table.origin}, row {number} has several cells, {quoted(list(row))}, and there is no "
                "header to name them. Add a header row."
            )
        table.add_record(number, number - 1, {"question": _filled(row)[0]})
    if not wanted.unprompted:
        _refuse_labels(table)
    return table


def _refuse_labels(table: Table) -> None:
    lines = [_NUMBERING.sub("", str(row["question"]).strip()) for row in table.rows]
    if (answered := [line for line in lines if _ANSWER_LINE.match(line)]) and 3 * len(answered) >= len(lines):
        raise InputError(
            f"{table.origin} has lines such as {quoted(answered[0])}, which seem to be answers that the "
            'model must not see. Give it the columns question and answer, or the first line "question".'
        )
    if most(_LABEL_FOLLOWS.search(line) for line in lines):
        raise InputError(
            f"{table.origin} has lines such as {quoted(lines[0])}, which seem to end in a label that the "
            "model must not see. With a separator before each label, pass --no-header --input 1 "
            '--column answer=2. If each line is all question, put the line "question" first.'
        )


def is_name(cell: str) -> bool:
    """Whether a cell could only be a heading or a label, and no sentence."""
    return bool(_NAME.fullmatch(cell.strip())) and not reads_as_text(cell)


def _further_headings(below: list[NumberedRow], headings: list[object]) -> int:
    """Count the rows below the header in which a survey's export words its questions, or gives their ids."""

    def is_heading(heading: object, cell: object) -> bool:
        text = cell_text(cell)
        return (
            bool(_SURVEY_HEADING.match(text))
            or heading_key(text) == heading_key(cell_text(heading)) in _SURVEY_COLUMNS
        )

    found = (at for at, (_, row) in enumerate(below, 1) if any(map(is_heading, headings, row)))
    return max(found, default=0)


def _is_data(head: list[NumberedRow], at: int, wanted: LoadOptions) -> bool:
    """Whether a row is data, though it holds words such as "input" and "label"."""
    number, cells = head[at][0], _filled(head[at][1])
    if wanted.named_inputs or all(map(wanted.knows, cells)):
        return False
    before = map(cell_text, takewhile(lambda cell: not wanted.knows(cell), cells))
    if any(len(text.split()) >= _SENTENCE_WORDS or (text.endswith("?") and " " in text) for text in before):
        return True
    # The table began above it. One such row may be a title, if this one has several known names.
    above = [each for each, row in head[:at] if each >= number - 2 and _width(row) >= len(cells)]
    return number - 1 in above and (len(above) > 1 or wanted.known_in(cells) == 1)


def _unknown_header(head: list[NumberedRow], start: int) -> int | None:
    """Return the position of a row of several names that comes before any question, and has a table below."""
    for at in range(start, len(head) - 1):
        cells = [cell_text(cell) for cell in _filled(head[at][1])]
        if any(map(reads_as_text, cells)):
            break
        if len(cells) > 1 and all(map(_NAME.fullmatch, cells)) and _width(head[at + 1][1]) > 1:
            return at
    return None


def _filled(row: Sequence[object]) -> list[object]:
    return [cell for cell in row if not is_blank(cell)]


def _trimmed(row: Sequence[object]) -> list[object]:
    cells = list(row)
    while is_blank(cells[-1]):
        cells.pop()
    return cells


def _width(row: Sequence[object]) -> int:
    return len(_filled(row))
