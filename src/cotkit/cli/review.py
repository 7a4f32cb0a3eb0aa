"""`cotkit review`"""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from cotkit.cli.output import Json, print_json, say

if TYPE_CHECKING:
    from cotkit.review.review import Review

_STEP = 20


def _share(text: str) -> float:
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        number = 0
    share = round(number / 100, 12) if number > 1 or text.endswith("%") else number
    if not 0 < share < 1:
        raise BadParameter("Give a share below 100%, such as 0.95 or 95%. No sample can promise more.")
    return share


def review(
    folder: Annotated[Path, Argument(help="A folder made by cotkit run.")],
    rows: Annotated[int | None, Option(min=1, help="How many rows to draw, in all. [default: 60]")] = None,
    accuracy: Annotated[
        float | None,
        Option(parser=_share, metavar="SHARE", help="What the threshold must give. [default: 90%]"),
    ] = None,
    cell: Annotated[str | None, Option(help="Of several, whose answers: a method, model or task.")] = None,
    seed: Annotated[int | None, Option(help="Decides which rows are drawn. [default: 0]")] = None,
    interactive: Annotated[
        bool, Option("--interactive", help="Mark the rows here, a key for each, and not in a sheet.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a sheet of rows to mark. Run again, say how right the whole run is, and which rows to trust."""
    from rich.console import Console

    from cotkit.experiments.reviewing import mark_interactively, review_and_publish
    from cotkit.report import print_sentences

    command = shlex.join(["cotkit", "review", str(folder), *(["--cell", cell] if cell else [])])

    def show(done: "Review") -> None:
        if as_json:
            print_json(done.to_dict())
        elif done.checked:
            print_sentences(done.sentences(), Console())
        for line in (*done.notes, *_next_steps(done, command)):
            say(line)

    if interactive:
        mark_interactively(folder, cell=cell, rows=rows, seed=seed)
    review_and_publish(folder, show=show, cell=cell, rows=rows, wanted=accuracy, seed=seed)


def _next_steps(done: "Review", command: str) -> Iterator[str]:
    from cotkit.report.display import counted

    if done.added or done.fresh_checks or not done.checked:
        state = f"Wrote {counted(done.added, 'row')} to" if done.added else "The rows to mark are in"
        yield f"{state} {done.sheet}. Open it in a spreadsheet, and put y or n under 'right'."
        yield f"Where you know the right answer, put it under 'correction'. Save, and run: {command}"
    elif done.more_checks and done.more_checks > done.blank:
        # Every look at the marks is one more chance of a lucky threshold, so the steps are not small.
        rows = _STEP * math.ceil((done.checked + done.more_checks) / _STEP)
        yield f"To add them: {command} --rows {rows}"
    elif done.more_checks:
        yield f"{done.sheet} has that many blank rows."
    if done.doubtful:
        below = counted(done.rows - (done.covered or 0), "row")
        yield f"The {below} below the threshold, least sure first: {done.doubtful}"
    if done.labels and done.checked:
        yield f"To learn from the marks: {command.replace('review', 'improve', 1)}"
    if done.labels:
        yield f"Checked rows, as labelled data or for --demos: {done.labels}"
