"""The rows whose right answers the marks know, as labelled data and as demos."""

from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from cotkit.answers import format_answer
from cotkit.errors import InputError
from cotkit.records import RunFolder
from cotkit.records.marks import Marks, read_marks
from cotkit.records.reviews import FIRST_SHEET, LABELS_SUFFIX
from cotkit.report import display
from cotkit.review.cell_option import chosen_cell
from cotkit.review.intake import Reviews, take_in_sheets


def labelled_examples(marks: Marks) -> list[dict[str, Any]]:
    """Return one for each row and its copies. Corrected and confirmed ones take turns, for demos."""
    groups: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for mark in sorted(filter(None, map(marks.answered_by, marks)), key=lambda each: each.ref):
        if label := mark.label(marks.types):
            stated = (
                f"The {name} is {display.ABSENT if value is None else format_answer(value)}."
                for name, value in label.items()
            )
            example = mark.inputs | label
            rationale = example.get("rationale", mark.rationale or " ".join(stated))
            groups[bool(mark.right)].append(example | {"rationale": rationale})
    return list(filter(None, chain.from_iterable(zip_longest(*groups.values()))))


def is_of_a_review(path: Path) -> bool:
    """Say whether a path is a run folder, or one of the sheets or the labels of a review in it."""
    return RunFolder.is_at(path) or (RunFolder.is_at(path.parent) and path.name.startswith(FIRST_SHEET))


def reviewed_examples(path: Path) -> list[dict[str, Any]]:
    """Return the labelled examples of the review that `path` is of. A folder stands for its first review."""
    folder, name = RunFolder.open(path if RunFolder.is_at(path) else path.parent), FIRST_SHEET
    if path != folder.path:
        name = path.name.removesuffix(LABELS_SUFFIX) if path.name.endswith(LABELS_SUFFIX) else path.stem
        name = name.partition("-doubtful")[0].removesuffix(".csv")
    take_in_sheets(folder)
    records = Reviews(folder).records
    cell = next((each for each in folder.manifest.cells if records[each.name].name == name), None)
    if examples := labelled_examples(read_marks(folder, cell or chosen_cell(folder))):
        return examples
    raise InputError(f"{path} has no checked rows yet. Run cotkit review {folder.path}, and mark some.")
