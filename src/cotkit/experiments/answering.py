"""Ask a program for each row that its log lacks, and write each down as it finishes."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import dspy

from cotkit.data import Task
from cotkit.errors import ChangedModelError, ModelError, OutageError
from cotkit.experiments.pair_batches import batched_scores
from cotkit.experiments.predictions import Judges, predicted_row
from cotkit.experiments.progress import Progress
from cotkit.models import LM
from cotkit.programs.parallel import as_finished, timed
from cotkit.records import Row, RowLog
from cotkit.selectors.asking import cause_of
from cotkit.selectors.trainset import inputs_of, parameters_of

_MIN_FAILURES_TO_STOP = 4
_SECONDS_BETWEEN_CHECKS = 120  # Of the weights: the most work that a change of them can cost.


@dataclass(frozen=True)
class Asker:
    """Runs programs on one model, for one task."""

    lm: LM | None
    task: Task
    concurrency: int
    progress: Progress
    judges: Judges = field(default_factory=dict)

    def fill(self, log: RowLog, program: dspy.Module, positions: Iterable[int], title: str) -> None:
        """Answer the examples that `log` lacks, and those that failed before."""
        failed_before = log.failures()
        fresh = [position for position in positions if position not in failed_before]
        # Retries go last, so that rows which can never succeed do not look like an outage.
        waiting = [*fresh, *(position for position, failed in failed_before.items() if failed)]
        log.tidy(drop_failed=True)
        if not waiting:
            return
        total = len(fresh) + len(failed_before)
        with self.writing(log, title, total - len(waiting), total) as keep:
            failures = 0
            for row, seconds in timed(self._rows(program, waiting)):
                row["seconds"] = seconds
                keep(row)
                failures = failures + (row["id"] not in failed_before) if row["status"] == "failed" else 0
                if failures >= max(_MIN_FAILURES_TO_STOP, self.concurrency):
                    raise ModelError(
                        f"Stopped after {failures} rows failed in a row. The last: {row['error']} "
                        "Mend that and repeat the command; finished rows are kept."
                    )

    @contextmanager
    def writing(self, log: RowLog, title: str, done: int, total: int) -> Iterator[Callable[[Row], None]]:
        """Yield a function that keeps a row. If the weights change, the rows since the last check go."""
        unchecked: list[int] = []
        checked_at = time.monotonic()

        def check() -> None:
            nonlocal checked_at
            with suppress(OutageError):  # The rows stay in doubt, and the next requests meet the outage.
                if self.lm and unchecked:
                    self.lm.verify()
                unchecked.clear()
            checked_at = time.monotonic()

        def keep(row: Row) -> None:
            log.append(row)
            unchecked.append(row["id"])
            advance()
            if time.monotonic() - checked_at > _SECONDS_BETWEEN_CHECKS:
                check()

        try:
            with self.asking(), self.progress.counting(title, done, total) as advance:
                yield keep
            check()
        except ChangedModelError:
            log.tidy(drop=unchecked)
            raise
        log.tidy()

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Put the model in DSPy's context, loaded, so that the first row's time does not include that."""
        started = time.monotonic()
        if self.lm:
            self.lm.backend.load()
            if (seconds := time.monotonic() - started) > 1:
                self.progress.say(f"Loaded {self.lm.source.weights} in {seconds:.0f} s.")
        try:
            with dspy.context(lm=self.lm, disable_history=True):
                yield
        except dspy.LMError as error:  # From a model that a user's program has brought with it.
            raise ModelError(f"{cause_of(error)}. Check the LM that your program sets.") from error

    def _rows(self, program: dspy.Module, positions: list[int]) -> Iterator[Row]:
        parameters, row = parameters_of(program), partial(predicted_row, self.task, self.judges)

        def ask(position: int) -> Row:
            return row(position, partial(program, **inputs_of(self.task.examples[position], parameters)))

        if self.task.kind == "similarity" and not self.lm and hasattr(type(program), "scores"):
            [output] = self.task.outputs
            # A pair that gets no score is asked alone, which says why.
            return (
                ask(position) if score is None else row(position, partial(dict, {output: score}))
                for position, score in batched_scores(program, self.task, positions)
            )
        # A server reuses the demos only once it has computed them. The embedded model sees to that itself.
        alone = int(bool(self.lm and self.lm.source.url) and any(each.demos for each in program.predictors()))
        return chain(map(ask, positions[:alone]), as_finished(ask, positions[alone:], self.concurrency))
