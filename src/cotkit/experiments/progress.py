"""Tell the user how a run is going, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.text import Text

from cotkit.report import printable

_SECONDS_BETWEEN_LINES = 30


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet)

    def say(self, message: str) -> None:
        self._console.print(Text(printable(message)), soft_wrap=True)

    @contextmanager
    def counting(self, title: str, done: int, total: int) -> Iterator[Callable[[], None]]:
        """Yield a function to call for each finished row. A terminal gets a bar, and a log some lines."""
        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        live = self._console.is_terminal
        said_at = time.monotonic()
        if not live:
            self.say(f"{title}: {done:,} of {total:,}")

        def advance() -> None:
            nonlocal done, said_at
            done += 1
            if live:
                bars.advance(bar)
            elif done == total or time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
                said_at = time.monotonic()
                self.say(f"{title}: {done:,} of {total:,}")

        bars = progress.Progress(*columns, console=self._console, disable=not live, redirect_stdout=False)
        bar = bars.add_task(printable(title), total=total, completed=done)
        if live:
            bars.start()
        try:
            yield advance
        finally:
            if live:
                bars.stop()
