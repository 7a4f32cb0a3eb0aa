"""Turn a folder's marks into labelled examples, for review-labels.jsonl and as another run's demos."""

from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from cotkit.answers import format_answer
from cotkit.errors import InputError
from cotkit.records import Cell, OutputTypes, RunFolder
from cotkit.records.marks import Mark, Marks, MarkStore, read_marks, tasks_like
from cotkit.records.reviews import FIRST_SHEET, LABELS_SUFFIX
from cotkit.report import display
from cotkit.review.cell_option import chosen_cell
from cotkit.review.intake import review_files, take_in_sheets


def labelled_examples(marks: Marks) -> list[dict[str, Any]]:
    """Return one for each row and its copies. Corrected and confirmed ones take turns, for demos."""
    groups: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for mark in sorted(filter(None, map(marks.answered_by, marks)), key=lambda each: each.ref):
        if mark.label(marks.types):
            groups[bool(mark.right)].append(labelled_example(mark, marks.types))
    return list(filter(None, chain.from_iterable(zip_longest(*groups.values()))))


def labelled_example(mark: Mark, types: OutputTypes) -> dict[str, Any]:
    """Return the row of a mark that has a label. With no reasoning of the model's, it states the outputs."""
    label = mark.label(types) or {}
    stated = (
        f"The {name} is {display.ABSENT if value is None else format_answer(value)}."
        for name, value in label.items()
    )
    example = mark.inputs | label
    return example | {"rationale": example.get("rationale", mark.rationale or " ".join(stated))}


def is_of_a_review(path: Path) -> bool:
    """Say whether a path is a run folder, or one of the sheets or the labels of a review in it."""
    return RunFolder.is_at(path) or (RunFolder.is_at(path.parent) and path.name.startswith(FIRST_SHEET))


def reviewed_examples(path: Path) -> list[dict[str, Any]] | Path:
    """Return the labelled examples of the review that `path` is of, or its file of them.

    The file serves where it is named, or is all that an earlier release has left of the marks.
    """
    if path.name.endswith(LABELS_SUFFIX) and path.exists():
        return path
    folder, cell, name = _review_at(path)
    if examples := labelled_examples(read_marks(folder, cell)):
        return examples
    if (file := folder.path / f"{name}{LABELS_SUFFIX}").exists() and not MarkStore(folder).path.exists():
        return file
    raise InputError(f"{path} has no checked rows yet. Run cotkit review {folder.path}, and mark some.")


def carry_marks(demos: Path, folder: RunFolder, cell: Cell) -> None:
    """If a cell's `demos` are the marks of another folder, give its own folder those marks too."""
    if not is_of_a_review(demos):
        return
    teacher, reviewed, _ = _review_at(demos)
    tasks = tasks_like(teacher, reviewed)
    is_own = teacher.path.resolve() == folder.path.resolve() and cell.task in tasks
    if is_own or reviewed.outputs != cell.outputs:
        return
    theirs = (
        replace(mark, task=cell.task, drawn=False, source=f"{teacher.manifest.id}/{mark.source}")
        for mark in MarkStore(teacher).read()
        if mark.task in tasks
    )
    with (store := MarkStore(folder)).lock():
        carried = {(mark.place, mark.time) for mark in store.read()}
        store.append([mark for mark in theirs if (mark.place, mark.time) not in carried])


def _review_at(path: Path) -> tuple[RunFolder, Cell, str]:
    """Take in the sheets, and return a review's folder, cell and name. A folder stands for review.csv."""
    folder, name = RunFolder.open(path if RunFolder.is_at(path) else path.parent), FIRST_SHEET
    if path != folder.path:
        name = path.name.removesuffix(LABELS_SUFFIX) if path.name.endswith(LABELS_SUFFIX) else path.stem
        name = name.partition("-doubtful")[0].removesuffix(".csv")
    take_in_sheets(folder)
    cell = next((files.cell for files in review_files(folder).values() if files.record.name == name), None)
    return folder, cell or chosen_cell(folder), name
