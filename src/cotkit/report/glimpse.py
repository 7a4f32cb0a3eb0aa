"""A few lines of a run's own work: the demos that were picked, and some answers with their confidence."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import TypeVar

from rich.console import Console, OverflowMethod
from rich.table import Column, Table

from cotkit.records import Row, RunFolder, row_inputs, row_outputs
from cotkit.report import display
from cotkit.report.results import Result
from cotkit.report.saying import say, text_for

_Item = TypeVar("_Item")

_DEMOS = 6
_ANSWERS = 5
_CHARACTERS = 400  # More than a line holds.


def print_glimpse(folder: RunFolder, result: Result, console: Console) -> None:
    """Print a line for each of some demos, and for answers from the most confident to the least."""
    if demos := result.compilation.demos if result.compilation else []:
        # The voters of a vote can share a demo.
        distinct = dict.fromkeys((display.answer(demo.answer), demo.question) for demo in demos)
        lines = _spread(list(distinct), _DEMOS)
        _print(console, f"Demos of {result.method} ({len(lines)} of {len(demos)})", lines)

    log = folder.rows(result.cell)
    ranked = sorted((-row.get("confidence", -inf), row["id"]) for row in log if row["status"] == "answered")
    index = log.by_id()
    if rows := [index[row_id] for _, row_id in _spread(ranked, _ANSWERS)]:
        order = ", from the most confident to the least" if "confidence" in rows[0] else ""
        _print(console, f"Answers of {result.method}{order}", [_cells(row, result) for row in rows])


def _spread(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """Take items at even steps from the first to the last."""
    if len(items) <= most:
        return items
    return [items[round(step * (len(items) - 1) / (most - 1))] for step in range(most)]


def _cells(row: Row, result: Result) -> list[str]:
    types, mark, inputs = result.cell.types, result.marks.get(row["id"]), row_inputs(row)
    # A question says more of its row than the passage before it.
    names = sorted(inputs, key=lambda name: name != "question")
    return [
        f"{row['confidence']:.2f}" if "confidence" in row else "",
        "" if mark is None else "right" if mark.right else "wrong",
        display.outputs(row_outputs(row, types)),
        " | ".join(str(inputs[name]) for name in names),
    ]


def _print(console: Console, title: str, rows: Iterable[Sequence[str]]) -> None:
    """Give the last column whatever width the others leave."""
    *columns, last = zip(*rows, strict=True)
    columns = [column for column in columns if any(column)]
    cut: OverflowMethod = "crop" if console.options.ascii_only else "ellipsis"
    narrow = (Column(style="cyan", no_wrap=True, overflow=cut, max_width=console.width // 3) for _ in columns)
    table = Table.grid(*narrow, Column(no_wrap=True, overflow=cut, ratio=1), padding=(0, 2), expand=True)
    for cells in zip(*columns, last, strict=True):
        table.add_row(*(text_for(console, display.one_line(cell[:_CHARACTERS])) for cell in cells))
    say(console, f"\n{display.one_line(title)}", "bold")
    console.print(table)
