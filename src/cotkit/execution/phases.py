"""Tell how far each phase of a compile has come: to a hook, or else to the terminal if there is one."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import dspy
from rich import progress
from rich.console import Console

Advance = Callable[..., None]  # It takes the number of items done, by default one.
# A hook is given a phase's name, the items done and their total. It yields an `Advance`.
ProgressHook = Callable[[str, int, int], AbstractContextManager[Advance]]

# Replies come in bursts, minutes apart on a CPU, so an estimate must look back over the whole phase.
_SECONDS_REMEMBERED = 3600


def reporting(hook: ProgressHook) -> AbstractContextManager[None]:
    """Send the phases of every compile inside the block to `hook`, in place of the terminal."""
    return dspy.context(cotkit_phases=hook)


def phase(name: str, total: int) -> AbstractContextManager[Advance]:
    """Open a phase of `total` items. Advance it from the thread that opened it."""
    on_terminal = progress_bar if sys.stderr and sys.stderr.isatty() else None
    hook = dspy.settings.get("cotkit_phases") or on_terminal
    return hook(name, 0, total) if hook and total else silent()


def silent() -> AbstractContextManager[Advance]:
    """Open a phase that shows nothing."""
    return nullcontext(lambda count=1: None)


@contextmanager
def progress_bar(name: str, done: int, total: int, console: Console | None = None) -> Iterator[Advance]:
    """The hook that draws a bar on standard error, with the time so far and an estimate of the rest."""
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console or Console(stderr=True),
        speed_estimate_period=_SECONDS_REMEMBERED,
        redirect_stdout=False,
    ) as bars:
        task = bars.add_task(name, total=total, completed=done)
        bars.advance(task, 0)  # The rate then counts from now, and not from the first reply.
        yield lambda count=1: bars.advance(task, count)
