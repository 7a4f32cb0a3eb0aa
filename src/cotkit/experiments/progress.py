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
    def counting(self, title: str, done: int, total: int) -> Iterator[Callable[..., None]]:
        """Yield a function to call for each finished row, or with their number.

        A terminal gets a bar, and a log some lines. Both say how long the rest will take.
        """
        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[left]}"),
        )
        live = self._console.is_terminal
        done_before, began = done, time.monotonic()
        say_at = began + _SECONDS_BETWEEN_LINES / 10  # The first estimate comes early.
        if not live:
            self.say(f"{title}: {done:,} of {total:,}")

        def advance(count: int = 1) -> None:
            nonlocal done, say_at
            done, now = done + count, time.monotonic()
            left = time_left(now - began, done - done_before, total - done)
            if live:
                bars.update(bar, completed=done, left=left)
            elif done == total or now > say_at:
                say_at = now + _SECONDS_BETWEEN_LINES
                self.say(f"{title}: {done:,} of {total:,}{left and ', '}{left}")

        bars = progress.Progress(*columns, console=self._console, disable=not live, redirect_stdout=False)
        bar = bars.add_task(printable(title), total=total, completed=done, left="")
        if live:
            bars.start()
        try:
            yield advance
        finally:
            if live:
                bars.stop()


def time_left(seconds: float, finished: int, waiting: int) -> str:
    """Go by the whole phase. Rich's own estimate goes by its last moments, and a batch ends in a burst.

    >>> time_left(10, finished=5, waiting=20), time_left(60, 1, 9), time_left(60, 1, 150), time_left(9, 5, 0)
    ('about 40 s left', 'about 9 min left', 'about 2.5 h left', '')
    """
    if finished <= 0 or waiting <= 0:
        return ""
    left = seconds * waiting / finished
    if left < 100:
        return f"about {max(left, 1):.0f} s left"
    return f"about {left / 60:.0f} min left" if left < 100 * 60 else f"about {left / 3600:.1f} h left"
