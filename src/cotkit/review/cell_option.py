"""The words that --cell takes, to choose among a run folder's models, tasks, methods and seeds."""

from collections.abc import Sequence

from cotkit.errors import InputError
from cotkit.records import Cell, RunFolder
from cotkit.records.answers_file import read_final_record


def cells_called(folder: RunFolder, words: str | None) -> list[Cell]:
    """Return the cells with replies that all of `words` name: methods, models, tasks or seeds.

    Of a cell and its rounds, only the latest that they name is among them.
    """
    cells = [cell for cell in folder.manifest.cells if folder.rows(cell).has_replies()]
    if not cells:
        raise InputError(f"{folder.path} has no answers yet. Finish the cotkit run that it is from.")
    wanted = {word.strip() for word in words.split(",")} if words else set()
    named = [cell for cell in cells if wanted <= {*_words(cell), cell.name, cell.original}]
    if not named:
        raise InputError(f"{folder.path} has no answers of {words!r}. Choose from: {cell_names(cells)}.")
    return list({cell.original: cell for cell in named}.values())


def chosen_cell(folder: RunFolder, words: str | None = None) -> Cell:
    """Of the cells that `words` name, return the one that was run last."""
    cells, latest = cells_called(folder, words), read_final_record(folder).cell
    return next((cell for cell in cells if cell.original == latest), cells[-1])


def cell_name(cell: Cell, among: Sequence[Cell]) -> str:
    """Return the words that tell a cell from the others."""
    method, *rest = _words(cell)
    others = list(zip(*map(_words, among), strict=True))[1:]
    return ",".join([method, *(word for word, all_ in zip(rest, others, strict=True) if len(set(all_)) > 1)])


def cell_names(cells: Sequence[Cell]) -> str:
    return "; ".join(cell_name(cell, cells) for cell in cells)


def _words(cell: Cell) -> tuple[str, ...]:
    return cell.method, cell.task, cell.model, f"seed{cell.seed}"
