"""Tell the user how a run is going, on standard error."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from html import escape

from rich.console import Console
from rich.text import Text

from cotkit.execution.phases import Advance, progress_bar, reporting
from cotkit.report.display import duration, printable

_ROWS_TO_AN_ESTIMATE = 32
_SECONDS_TO_AN_ESTIMATE = 5
_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_DRAWINGS = 0.25


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet)

    def say(self, message: str) -> None:
        self._console.print(Text(printable(message)), soft_wrap=True)

    def counting(self, title: str, done: int, total: int) -> AbstractContextManager[Advance]:
        """Yield a function to call for each finished row, or with their number.

        A terminal and a notebook get a bar, and a log some lines. All say how long the rest will take.
        """
        if self._console.is_jupyter and not self._console.quiet:
            return _notebook_bar(printable(title), done, total)
        if self._console.is_terminal:
            return progress_bar(printable(title), done, total, self._console)
        return self._lines(title, done, total)

    def phases(self, *titles: str) -> AbstractContextManager[None]:
        """Count each phase of a compile inside the block, with the titles before its name."""
        return reporting(lambda name, done, total: self.counting(", ".join([*titles, name]), done, total))

    @contextmanager
    def _lines(self, title: str, done: int, total: int) -> Iterator[Advance]:
        done_before, began = done, time.monotonic()
        say_at = began + _SECONDS_TO_AN_ESTIMATE
        # The rows of a batch are worked on together, so the first few to finish say little of the pace.
        enough = min((total - done) / 4, _ROWS_TO_AN_ESTIMATE)

        def step(count: int = 1) -> None:
            nonlocal done, say_at
            done, now = done + count, time.monotonic()
            if done == total:
                self.say(f"{title}: {done:,} of {total:,}")
            elif now > say_at and done_before + enough <= done < total:
                say_at = now + _SECONDS_BETWEEN_LINES
                left = _time_left(now - began, done - done_before, total - done)
                self.say(f"{title}: {done:,} of {total:,}{left}")

        self.say(f"{title}: {done:,} of {total:,}")
        yield step


@contextmanager
def _notebook_bar(title: str, done: int, total: int) -> Iterator[Advance]:
    """rich's own needs ipywidgets, which many notebooks lack."""
    from IPython.display import HTML, display

    done_before = done
    began = drawn_at = time.monotonic()

    def bar(left: str = "") -> HTML:
        words = escape(f"{title}: {done:,} of {total:,}{left}")
        return HTML(f'<progress value="{done}" max="{total}"></progress> {words}')

    def step(count: int = 1) -> None:
        nonlocal done, drawn_at
        done, now = done + count, time.monotonic()
        if now - drawn_at > _SECONDS_BETWEEN_DRAWINGS and done > done_before:
            drawn_at = now
            shown.update(bar(_time_left(now - began, done - done_before, total - done)))

    shown = display(bar(), display_id=True)
    try:
        yield step
    finally:
        shown.update(bar())


def _time_left(seconds: float, finished: int, waiting: int) -> str:
    return f", about {duration(seconds * waiting / finished, rough=True)} left"
