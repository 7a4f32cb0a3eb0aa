"""The table to hand on: every row of the input with its best answer, be that the model's or the user's.

It is made from the folder alone, without the input file. A file that the user has edited is never
overwritten: new results then go to answers-2.*.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from cotkit.answers.types import ANY
from cotkit.data import write_table
from cotkit.data.formats.table import free_name
from cotkit.errors import InputError
from cotkit.experiments.progress import Progress
from cotkit.files import digest
from cotkit.records import Cell, Row, RunFolder, row_inputs, row_key, row_outputs, write_unless_edited
from cotkit.records.answers_file import (
    FinalRecord,
    WrittenFiles,
    answer_columns,
    is_as_written,
    locked_final_record,
    read_final_record,
    save_final_record,
)
from cotkit.records.input_tables import input_table, is_users_data
from cotkit.records.marks import Check
from cotkit.records.rows import packed
from cotkit.review.cell_option import cell_name, chosen_cell
from cotkit.review.intake import take_in_sheets
from cotkit.review.marking import Marking

_SKIPPED = cast(Row, {"status": "skipped", "answer": None})  # A blank row, or one that cannot be asked.


class FinalTable:
    """A cell's answers beside the input, as they are now. A row goes by its place in the input, from 0."""

    def __init__(self, folder: RunFolder, cell: Cell) -> None:
        self.folder, self.cell, self.types = folder, cell, cell.types
        self.input, self.marking = input_table(folder, cell), Marking(folder, cell)

    @cached_property
    def rows(self) -> dict[int, Row]:
        """The rows that can be asked, as the run has them. One that it lacks has a negative id.

        The input may have changed since this cell ran, so a row's id counts only if its inputs agree.
        """
        asked = self.marking.rows
        rows, by_key = {}, None
        for place, question in self.input.questions.items():
            row = asked.get(question["id"])
            if not row or row_inputs(row) != question["inputs"]:
                by_key = by_key or {row_key(each): each for each in asked.values()}
                row = by_key.get(row_key(question)) or question | {"id": -1 - place}
            rows[place] = row
        return rows

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """The outputs first, then the confidence, the status and the like, and the source last, as JSON."""
        marks = self.marking.marks()
        checks = {place: marks.check(row) for place, row in self.rows.items()} if marks else {}
        return self._columns({place: check for place, check in checks.items() if check})

    @cached_property
    def unmarked_columns(self) -> dict[str, list[Any]]:
        """The same as the run gave them."""
        return self._columns({})

    def write(self, path: Path) -> None:
        own, names = self.input.table, list(self.columns)
        lines = zip(own.rows, zip(*self.columns.values(), strict=True), strict=True)
        rows = [row | dict(zip(names, cells, strict=True)) for row, cells in lines]
        table = replace(own, header=own.header | {name: name for name in names}, rows=rows)
        write_table(table, path, computed=names, source=own)

    def _columns(self, checks: Mapping[int, Check]) -> dict[str, list[Any]]:
        rows = self.rows | {place: self._marked(self.rows[place], check) for place, check in checks.items()}
        every = [rows.get(place, _SKIPPED) for place in range(len(self.input.table.rows))]
        sources = [_source(row, is_marked=place in checks) for place, row in enumerate(every)]
        if labels := self.input.labels:
            every = [cast(Row, {**row, "answer": _as_given(row["answer"], labels)}) for row in every]
        columns: dict[str, list[Any]] = {}
        for name, cells in (*answer_columns(every, self.types).items(), ("source", sources)):
            columns[free_name(name, [*self.input.table.header, *columns])] = cells
        return columns

    def _marked(self, row: Row, check: Check) -> Row:
        own = row_outputs(row, self.types).read
        given = {
            name: value if self.types[name].is_declared or value == own.get(name) else _untyped(value)
            for name, value in (check.outputs or {}).items()
            if name in self.types
        }
        changes = {
            "answer": packed(given, self.types),
            "absent": [name for name, value in given.items() if value is None],
            "confidence": 1.0 if given else None,
            "status": "answered" if len(given) == len(self.types) else "no_answer" if given else "wrong",
        }
        if given != own:  # The model's reasoning is no use where it led to another answer.
            changes |= {"rationale": None} if "rationale" in row else {}
            changes |= {"factors": dict.fromkeys(row.get("factors") or ())}
        return cast(Row, {**row, **changes})


def _as_given(answer: Any, labels: Mapping[str, Any]) -> Any:
    if isinstance(answer, list):
        return [labels.get(each, each) for each in answer]
    return labels.get(answer, answer)


def _untyped(value: Any) -> Any:
    """Where no type is declared a correction is text, and the model's answers beside it may be numbers.

    >>> [_untyped(text) for text in ("12", "-0.5", "007", "12 km")]
    [12, -0.5, '007', '12 km']
    """
    number = ANY.read_continuation(value) if isinstance(value, str) else None
    return number if type(number) in (int, float) and str(number) == value else value


def _source(row: Row, *, is_marked: bool) -> str | None:
    if row["answer"] is None and not row.get("absent"):
        return None
    return "mark" if is_marked else str(row.get("source", "model"))


def write_final_table(
    folder: RunFolder, progress: Progress, follow: Cell | None = None, *, take_in: bool = True
) -> Path | None:
    """Bring DIR/answers.* up to date, and return the file that holds it. A benchmark has none.

    It has the answers of the cell to `follow` or of its latest round, now and until another is named. One
    whose rows have all failed does not take the place of an earlier one. Without `take_in`, the caller has
    just taken in the sheets.
    """
    if not any(is_users_data(folder, each) for each in folder.manifest.cells):
        return None
    if take_in:
        take_in_or_warn(folder, progress)
    with locked_final_record(folder) as record:
        if follow and (folder.rows(follow).has_replies() or not record.cell):
            record.cell = follow.original
            save_final_record(folder, record)
        cell = followed_cell(folder)
        if not is_users_data(folder, cell):
            return None
        path = _write(FinalTable(folder, cell), record, progress)
    if any(each.original != cell.original for each in folder.manifest.cells):
        progress.say(
            f"{path} has the answers of {cell_name(cell, folder.manifest.cells)}, which ran last. "
            "To have another's there, repeat the run with that one alone."
        )
    return path


def take_in_or_warn(folder: RunFolder, progress: Progress) -> None:
    """A slip in a sheet stops a review, but must not keep anyone from their answers."""
    try:
        take_in_sheets(folder)
    except (InputError, OSError) as error:
        progress.say(f"Warning: the review sheet's new marks are left out of the answers. {error}")


def followed_cell(folder: RunFolder, words: str | None = None) -> Cell:
    """Return the cell that a review would take. One whose rows have all failed still has a table."""
    name = words or read_final_record(folder).cell
    cells = {each.original: each for each in folder.manifest.cells}
    return cells[name] if name in cells else chosen_cell(folder, words)


def _write(final: FinalTable, record: FinalRecord, progress: Progress) -> Path:
    folder, own = final.folder, final.input.table
    first = folder.path / f"answers{own.suffix}"
    results = digest([final.input.digest, final.columns])
    last = record.files.get(first.name)
    # To write a large workbook takes long, and on Windows one that is open cannot be replaced.
    if last and last.results == results and is_as_written(first, last):
        path = first
    else:
        files = WrittenFiles(record.files, lambda: save_final_record(folder, record))
        path = write_unless_edited(folder, first, results, final.write, files).path
    for name, written in record.files.items():
        if name != path.name and is_as_written(outdated := folder.path / Path(name).name, written):
            with suppress(OSError):
                outdated.unlink()
    if not is_as_written(first, record.files.get(first.name)):
        new = "There are no new results" if path == first else f"New results are in {path.name}, without them"
        progress.say(
            f"Your edits to {first} are kept, but they are not marks, so no review counts them. {new}. "
            "To make a correction last, give it in the review sheet or with Run.mark."
        )
    return path
