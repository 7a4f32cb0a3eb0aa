"""Review a run or compare two, and carry what the marks show into the final table, the report and MLflow."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cotkit.errors import InputError
from cotkit.experiments.final_table import write_final_table
from cotkit.experiments.progress import Progress
from cotkit.records import RunFolder
from cotkit.report import read_results, write_report
from cotkit.review.cell_option import chosen_cell
from cotkit.review.comparison import Comparison, compare
from cotkit.review.intake import take_in_sheets
from cotkit.review.marking import Marking
from cotkit.review.review import Review, review


def review_and_publish(
    path: Path,
    *,
    progress: Progress | None = None,
    show: Callable[[Review], None] | None = None,
    **settings: Any,
) -> Review:
    """`show` is given the review as soon as it is known, as MLflow takes seconds to open."""
    folder, progress = RunFolder.open(path), progress or Progress()
    done = review(folder, **settings)
    if show:
        show(done)
    update_answers(folder, progress, take_in=False)
    if done.checked or done.was_marked:
        report_and_log(folder, progress)
    return done


def mark_interactively(path: Path, *, cell: str | None, rows: int | None, seed: int | None) -> None:
    """Ask in the terminal for the marks that a review needs."""
    from cotkit.review.terminal import check_terminal, mark_in_terminal

    check_terminal()
    folder = RunFolder.open(path)
    take_in_sheets(folder)
    marking = Marking(folder, chosen_cell(folder, cell))
    if ids := marking.draw(rows, seed, in_all=True):
        mark_in_terminal(marking, ids, len(ids), drawn=True)
    else:
        Progress().say("Every row that was drawn has its mark. More --rows draw more.")


def compare_and_publish(a: Path, b: Path, *, cell_a: str | None, cell_b: str | None) -> Comparison:
    first, second = RunFolder.open(a), RunFolder.open(b)
    found = compare(first, second, cell_a=cell_a, cell_b=cell_b)
    for path, folder in {each.path.resolve(): each for each in (first, second)}.items():
        if os.access(path, os.W_OK):
            update_answers(folder, Progress())
    return found


def update_answers(folder: RunFolder, progress: Progress, **options: Any) -> None:
    if path := write_final_table(folder, progress, **options):
        progress.say(f"Answers: {path}")


def report_and_log(opened: RunFolder, progress: Progress) -> None:
    from cotkit.experiments.tracking.tracker import Tracker

    with ExitStack() as stack:
        try:
            folder = stack.enter_context(RunFolder.writing(opened.path, opened.manifest.name))
        except InputError:
            progress.say(f"The marks are kept. Another process is writing {opened.path}, and so its report.")
            return
        results = read_results(folder)
        progress.say(f"Report: {write_report(folder, results)}")
        tracker = stack.enter_context(Tracker(folder, progress))
        tracker.log(results)
        tracker.finish()
    if tracker.how_to_open:
        progress.say(f"MLflow: {tracker.how_to_open}")
