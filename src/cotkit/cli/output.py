"""Results go to standard output, and all else to standard error."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from typer import Option

Json = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from cotkit.report import printable

    # Names are what users copy, so only prose is wrapped.
    names = ("task", "method", "spec")
    columns = (
        Column(
            key, justify="right" if isinstance(value, int) else "left", no_wrap=key in names, overflow="fold"
        )
        for key, value in rows[0].items()
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(Text(f"{each:,}" if type(each) is int else printable(each)) for each in row.values()))
    Console().print(table)


def say(message: str) -> None:
    from cotkit.experiments.progress import Progress

    Progress().say(message)


class Warnings(logging.Handler):
    """Says a warning once, though every selector that shares a pool finds the same fault in it."""

    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) != self.last:
            self.last = message
            say(message)
