"""Ask a program for each row that its log lacks, and write each down as it finishes."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Real
from typing import Any

import dspy

from cotkit.answers import Outputs
from cotkit.data import Task
from cotkit.errors import ChangedModelError, ModelError, OutageError
from cotkit.execution.rows import Attempt, StopAfterFailures, cause_of, error_text, run_rows
from cotkit.experiments.progress import Progress
from cotkit.experiments.sampling import golds_of
from cotkit.metrics import SimilarityMetric
from cotkit.models import LM
from cotkit.programs.cascade import likeliest
from cotkit.programs.module_outputs import REMARK_FIELDS, outputs_in, watching_steps
from cotkit.records import (
    OutputTypes,
    Row,
    RowLog,
    make_row,
    row_grades,
    row_outputs,
    status_of,
    verdict,
    with_golds,
)
from cotkit.selectors.trainset import inputs_of, parameters_of

_MIN_FAILURES_TO_STOP = 4  # A run stops at as many failures in a row as it has requests in flight, or these.
_SECONDS_BETWEEN_CHECKS = 120  # Of the weights: the most work that a change of them can cost.
_BY_NAME = ("model_probabilities", "spans", "confidences")  # Remarks with an entry for each label or output.
_FIRST_BATCH = 64
_SECONDS_A_BATCH = 5  # Batches grow until one takes this long, which is what a kill then loses.


Judges = Mapping[str, SimilarityMetric]  # By the output that each grades.
Predict = Callable[[int], Any]  # Gives the prediction for the example at a position.
Details = dict[str, Any]  # What a row holds beside its outputs: its status, its rationale and so on.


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
        stored = log.failures()
        failed = [position for position, has_failed in stored.items() if has_failed]
        # Retries go last, so that rows which can never succeed do not look like an outage.
        waiting = [position for position in positions if position not in stored] + failed
        log.tidy(drop_failed=True)
        if not waiting:
            return
        parameters, done = parameters_of(program), len(stored) - len(failed)
        scores: dict[int, float] = {}

        def predict(position: int) -> Any:
            if position in scores:
                return dict.fromkeys(self.task.outputs, scores.pop(position))
            return program(**inputs_of(self.task.examples[position], parameters))

        with self.writing(log, title, done, done + len(waiting)) as keep:
            if self.task.is_similarity and not self.lm and hasattr(type(program), "scores"):
                batched = _scored_in_batches(program, self.task, waiting, scores)
                self._run(predict, batched, keep, stored, alone=len(waiting))
            else:
                has_demos = any(each.demos for each in program.predictors())
                self._run(predict, waiting, keep, stored, alone=self._warming_rows if has_demos else 0)

    def add(
        self, log: RowLog, predict: Predict, positions: Sequence[int], title: str, seconds: float = 0
    ) -> None:
        """Write a row for each position, in place of any that `log` has. Each has taken `seconds` already."""
        if not positions:
            return
        failed = {position for position, has_failed in log.failures().items() if has_failed}
        waiting = sorted(positions, key=failed.__contains__)
        with self.writing(log, title, 0, len(waiting)) as keep:
            self._run(
                predict, waiting, keep, failed, self._warming_rows if self.lm else len(waiting), seconds
            )

    @property
    def _warming_rows(self) -> int:
        """A server reuses the demos only once one row has computed them. The embedded model sees to that."""
        return 1 if self.lm and self.lm.backend.url else 0

    def _run(
        self,
        predict: Predict,
        positions: Iterable[int],
        keep: Callable[[Row], None],
        asked_before: Collection[int],
        alone: int,
        seconds: float = 0,
    ) -> None:
        """Keep a row of what any program predicts for each example, or of how it fails."""
        task = self.task
        read: dict[int, Outputs] = {}  # They stay in the row even if a judge then fails.

        def answer(position: int) -> Details:
            example = task.examples[position]
            with dspy.context(trace=None):
                try:
                    with watching_steps() as steps:
                        prediction = predict(position)
                except dspy.AdapterParseError as error:
                    return {"status": "no_answer", "reply": str(error.lm_response)}
                read[position], details = _read(prediction, steps, task, example.get("choices", ()))
                return details | {"judged": _judged(read[position], example, self.judges)}

        def finish(attempt: Attempt[Details]) -> None:
            position, example = attempt.position, task.examples[attempt.position]
            outputs, details = read.pop(position, Outputs(task.outputs)), attempt.outcome or {}
            if attempt.error is not None:
                details = {"status": "failed", "error": error_text(attempt.error)}
            details["annotators"] = example.get("annotators")
            golds, choices = golds_of(example, task), example.get("choices", ())
            cost = replace(attempt.cost, seconds=round(attempt.cost.seconds + seconds, 6))
            keep(make_row(position, example.inputs(), outputs, golds, choices, cost, **details))

        policy = StopAfterFailures(max(_MIN_FAILURES_TO_STOP, self.concurrency), asked_before)
        run_rows(answer, positions, finish, concurrency=self.concurrency, policy=policy, alone=alone)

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
                self.progress.say(f"Loaded {self.lm.backend.weights} in {seconds:.0f} s.")
        try:
            with dspy.context(lm=self.lm, disable_history=True):
                yield
        except dspy.LMError as error:  # From a model that a user's program has brought with it.
            raise ModelError(f"{cause_of(error)}. Check the LM that your program sets.") from error


def _scored_in_batches(
    program: dspy.Module, task: Task, positions: Iterable[int], known: dict[int, float]
) -> Iterator[int]:
    """Yield each position once the program, which needs no language model, has its score in `known`."""
    pairs = {position: tuple(task.examples[position].inputs().values()) for position in positions}
    # An encoder pads each text to the longest beside it.
    waiting = iter(sorted(pairs, key=lambda position: len(str(pairs[position]))))
    size = _FIRST_BATCH
    while batch := list(islice(waiting, size)):
        began, scores = time.monotonic(), [math.nan] * len(batch)
        with suppress(Exception):  # A user's scorer can fail in any way, on one pair alone.
            scores = program.scores([pairs[position] for position in batch])
        size *= 2 if time.monotonic() - began < _SECONDS_A_BATCH else 1
        for position, score in zip(batch, scores, strict=True):
            # A pair that gets no score is asked alone, which says why.
            if score is not None and not math.isnan(score):
                known[position] = score
            yield position


def regraded(row: Row, example: dspy.Example, types: OutputTypes, judges: Judges) -> Row:
    """Return a stored row graded by its example's golds, or else the row itself if it has those already."""
    golds = {name: example[name] for name in types if name in example}
    if (graded := with_golds(row, golds, example.get("annotators"), types)) is row:
        return row
    if row["status"] != "failed" and (judged := _judged(row_outputs(row, types), example, judges)):
        graded["judged"] = judged
    if (correct := verdict(row_grades(graded, types))) is not None:
        graded["correct"] = correct
    return graded


def _judged(outputs: Outputs, example: dspy.Example, judges: Judges) -> dict[str, bool]:
    golds = {name: example[name] for name in judges if example.get(name) is not None}
    return {
        name: right or bool(judges[name](example, dspy.Prediction(**outputs.values), trace=[]))
        for name, right in outputs.grades(golds).items()
    }


def _read(
    prediction: Any, steps: Sequence[dspy.Prediction], task: Task, choices: Sequence[str]
) -> tuple[Outputs, Details]:
    """Return the outputs in the task's types, and what else the row is to hold.

    Outputs go by name. Where the task has only one, the program's `answer` or last output stands for it.
    """
    fields = prediction if hasattr(prediction, "items") else {"answer": prediction}
    sources = {name: name for name in task.outputs}
    if len(sources) == 1 and not sources.keys() & set(fields.keys()):
        own = [name for name in fields.keys() if name not in REMARK_FIELDS]  # noqa: SIM118
        sources = dict.fromkeys(sources, "answer" if "answer" in own or not own else own[-1])
    given = outputs_in(fields, {source: task.outputs[name] for name, source in sources.items()}, steps)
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
        "probabilities": likeliest(chances) if isinstance(chances, dict) else None,
        **{name: others[name] for name in _BY_NAME if isinstance(others.get(name), dict)},
        "source": "embedding" if others.get("source") == "embedding" else None,
    }
