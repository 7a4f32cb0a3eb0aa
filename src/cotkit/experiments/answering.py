"""Score a task's pairs many at a time, with a scorer that needs no language model.

Turn what any program predicts for an example, or how it fails, into a row of the run folder.

Ask a program for each row that its log lacks, and write each down as it finishes.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from heapq import nlargest
from itertools import chain, islice
from numbers import Real
from typing import Any

import dspy

from cotkit.answers import Outputs, as_json
from cotkit.data import Task
from cotkit.errors import ChangedModelError, Error, ModelError, OutageError
from cotkit.execution.parallel import as_completed, timed
from cotkit.execution.rows import FATAL, cause_of
from cotkit.experiments.progress import Progress
from cotkit.experiments.sampling import golds_of
from cotkit.metrics.similarity import SimilarityMetric
from cotkit.models import LM, metered
from cotkit.programs.module_outputs import REMARK_FIELDS, outputs_in
from cotkit.records import Row, RowLog, make_row, status_of
from cotkit.selectors.trainset import inputs_of, parameters_of

_FIRST_BATCH = 64
_SECONDS_A_BATCH = 5  # Batches grow until one takes this long, which is what a kill then loses.


def batched_scores(scorer: Any, task: Task, positions: Iterable[int]) -> Iterator[tuple[int, float | None]]:
    """Yield each position with its score, or with None if its batch gave it none."""
    pairs = {position: tuple(task.examples[position].inputs().values()) for position in positions}
    # An encoder pads each text to the longest beside it.
    waiting = iter(sorted(pairs, key=lambda position: len(str(pairs[position]))))
    size = _FIRST_BATCH
    while batch := list(islice(waiting, size)):
        began, scores = time.monotonic(), [math.nan] * len(batch)
        with suppress(Exception):  # A user's scorer can fail in any way, on one pair alone.
            scores = scorer.scores([pairs[position] for position in batch])
        size *= 2 if time.monotonic() - began < _SECONDS_A_BATCH else 1
        for position, score in zip(batch, scores, strict=True):
            yield position, None if score is None or math.isnan(score) else score


_LABELS_KEPT = 5

Judges = Mapping[str, SimilarityMetric]  # By the output that each grades.


def predicted_row(task: Task, judges: Judges, position: int, predict: Callable[[], Any]) -> Row:
    example = task.examples[position]
    choices, golds = example.get("choices", ()), golds_of(example, task)
    outputs = Outputs(task.outputs)
    with metered() as cost, dspy.context(trace=None):
        try:
            outputs, details = _read(predict(), task, choices)
            details["judged"] = {
                name: is_right or bool(judges[name](example, dspy.Prediction(**outputs.values), trace=[]))
                for name, is_right in (outputs.grades(golds) if judges else {}).items()
                if name in judges and golds[name] is not None
            }
        except FATAL:
            raise
        except dspy.AdapterParseError as error:
            details = {"status": "no_answer", "reply": str(error.lm_response)}
        except Exception as error:  # A user's program can fail in any way, on one row alone.
            cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            details = {"status": "failed", "error": cause}
    details["annotators"] = example.get("annotators")
    return make_row(position, example.inputs(), outputs, golds, choices, cost, **details)


def _read(prediction: Any, task: Task, choices: Sequence[str]) -> tuple[Outputs, dict[str, Any]]:
    """Return the outputs in the task's types, and what else the row is to hold."""
    fields = prediction if hasattr(prediction, "items") else {"answer": prediction}
    sources = {name: name for name in task.outputs}
    if len(sources) == 1 and not sources.keys() & set(fields.keys()):
        # A program may have its own name for a task's one output.
        own = [name for name in fields.keys() if name not in REMARK_FIELDS]  # noqa: SIM118
        sources = dict.fromkeys(sources, "answer" if "answer" in own or not own else own[-1])
    given = outputs_in(fields, {source: task.outputs[name] for name, source in sources.items()})
    outputs, unread = Outputs(task.outputs), []
    for name, source in sources.items():
        value = task.outputs[name].among(choices).convert(given.read.get(source))
        if value is not None or source in given.absent:
            outputs.read[name] = value
        elif source in given.read:
            unread.append(str(given.read[source]))
    others = given.remarks

    rationale = str(others.get("rationale") or others.get("reasoning") or others.get("explanation") or "")
    reply = str(others.get("reply", "\n".join(unread)))
    said = bool(rationale or reply or outputs.read)
    confidence, chances = others.get("confidence"), others.get("probabilities")
    return outputs, {
        "status": status_of(outputs, cut_off=bool(others.get("cut_off")), said=said),
        "rationale": rationale,
        "reply": "" if reply == rationale else reply,
        **{name: others.get(name) for name in ("thought", "factors", "cut_off")},
        "confidence": float(confidence) if isinstance(confidence, Real) else None,
        "probabilities": _likeliest(chances) if isinstance(chances, dict) else None,
    }


def _likeliest(chances: dict[Any, float]) -> dict[str, float]:
    likeliest = nlargest(_LABELS_KEPT, chances, key=chances.__getitem__)
    return {str(as_json(label)): round(chances[label], 4) for label in likeliest}


_MIN_FAILURES_TO_STOP = 4
_SECONDS_BETWEEN_CHECKS = 120  # Of the weights: the most work that a change of them can cost.


@dataclass(frozen=True)
class Answerer:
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
        return chain(map(ask, positions[:alone]), as_completed(ask, positions[alone:], self.concurrency))
