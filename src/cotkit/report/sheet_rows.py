"""Choose the cell that a sheet is about, and lay out its rows for a person. No gold is ever shown."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from cotkit.data.cells import cell_text
from cotkit.data.inputs import shown
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.records import Cell, Row, RunFolder, Types, row_choices, row_inputs, row_outputs
from cotkit.records.sheets import Filled, Sheet
from cotkit.report import display

_CELL_CHARACTERS = 32_000  # A little under what Excel holds.


def cells_called(folder: RunFolder, words: str | None) -> list[Cell]:
    """Return the cells with replies that all of `words` name: methods, models, tasks or seeds."""
    cells = [cell for cell in folder.manifest.cells if folder.rows(cell).has_replies()]
    if not cells:
        raise InputError(f"{folder.path} has no answers yet. Finish the cotkit run that it is from.")
    wanted = {word.strip() for word in words.split(",")} if words else set()
    named = [cell for cell in cells if wanted <= {*_words(cell), cell.name}]
    if not named:
        raise InputError(f"{folder.path} has no answers of {words!r}. Choose from: {cell_names(cells)}.")
    return named


def cell_name(cell: Cell, among: Sequence[Cell]) -> str:
    """Return the words that tell a cell from the others."""
    method, *rest = _words(cell)
    others = list(zip(*map(_words, among), strict=True))[1:]
    return ",".join([method, *(word for word, all_ in zip(rest, others, strict=True) if len(set(all_)) > 1)])


def cell_names(cells: Sequence[Cell]) -> str:
    return "; ".join(cell_name(cell, cells) for cell in cells)


def ref_of(row: Row, *rivals: object) -> str:
    """Name an answer by its row, from 1, and its content. No spreadsheet takes that for a number."""
    return f"r{row['id'] + 1}-{digest([row_inputs(row), row['answer'], *rivals])[:8]}"


def ordered_inputs(row: Row, cell: Cell) -> dict[str, Any]:
    inputs = row_inputs(row)
    return {name: inputs[name] for name in (*cell.inputs, *inputs) if name in inputs}


def shown_inputs(row: Row, cell: Cell) -> dict[str, str]:
    inputs = ordered_inputs(row, cell)
    return {name: display.clipped(shown(value), _CELL_CHARACTERS) for name, value in inputs.items()}


def shown_outputs(row: Row, types: Types) -> dict[str, str]:
    """Return the outputs, and beside the letter of an option its words."""
    choices, read, texts = row_choices(row, types), row_outputs(row, types).read, {}
    for name in types:
        value = read.get(name, display.UNREAD)
        text = display.answer(value) if value is None or isinstance(value, float) else cell_text(value)
        texts[name] = display.clipped(text, _CELL_CHARACTERS)
        if choices and types[name].among(choices).kind == "choice":
            texts[f"{name}_text"] = dict(zip(ascii_uppercase, choices, strict=False)).get(text, "")
    return texts


def sheet_notes(sheet: Sheet, stale: Sequence[Filled], others: Sequence[str] = ()) -> list[str]:
    """Say which marks are not counted. `others` are parts of the names of other sheets that are read."""
    namesakes = Sheet.found_in(sheet.path.parent, rf"(?![.~]).*{re.escape(sheet.path.stem)}.*?")
    notes = [
        f"{path} is not read. If it holds your marks, rename it {sheet.path.stem}{path.suffix}."
        for each in namesakes
        for path in each.copies
        if path not in sheet.copies and not any(part in path.name for part in others)
    ]
    if marked := [each for each in stale if each.mark or each.correction]:
        notes.append(
            f"Not counted: {display.counted(len(marked), 'mark')} on rows whose answer has since changed. "
            f"The first is in {marked[0].place}."
        )
    return notes


def _words(cell: Cell) -> tuple[str, ...]:
    return cell.method, cell.task, cell.model, f"seed{cell.seed}"
