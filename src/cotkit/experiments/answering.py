"""Ask a program for each row that its log lacks, and write each down as it finishes."""

import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any, cast

import dspy
from dspy.utils.exceptions import AdapterParseError

from cotkit.answers import Kind, listed_choices
from cotkit.errors import Error, InputError, ModelError
from cotkit.experiments.progress import Progress
from cotkit.metrics.grading import is_correct, typed_answer
from cotkit.models import LM, metered
from cotkit.programs.parallel import as_finished
from cotkit.records.rows import Row, RowLog, Status
from cotkit.selectors.trainset import inputs_of, parameters_of

_MIN_FAILURES_TO_STOP = 4
_PAIR_LABELS = {"gold": "score", "annotators": "annotators"}
_COPIED = ("thought", "factors", "confidence", "cut_off")


@dataclass(frozen=True)
class Asker:
    """Runs programs on one model, for one kind of answer."""

    lm: LM | None
    kind: str
    concurrency: int
    progress: Progress

    def fill(
        self, log: RowLog, program: dspy.Module, examples: Mapping[int, dspy.Example], title: str
    ) -> None:
        """Answer the examples that `log` lacks, and those that failed before."""
        failed_before = log.failures()
        fresh = [position for position in examples if position not in failed_before]
        # Retries go last, so that rows which can never succeed do not look like an outage.
        waiting = [*fresh, *(position for position, failed in failed_before.items() if failed)]
        log.tidy(drop_failed=True)
        if not waiting:
            return
        self.load()

        parameters = parameters_of(program)

        def ask(position: int) -> Row:
            return self._row(program, inputs_of(examples[position], parameters), position, examples[position])

        # A server reuses the demos only once it has computed them. The embedded model sees to that itself.
        alone = int(bool(self.lm and self.lm.source.url) and any(each.demos for each in program.predictors()))
        failures, last = 0, time.monotonic()
        with (
            self.progress.counting(title, len(examples) - len(waiting), len(examples)) as advance,
            dspy.context(lm=self.lm, trace=None, disable_history=True),
        ):
            for row in chain(map(ask, waiting[:alone]), as_finished(ask, waiting[alone:], self.concurrency)):
                now = time.monotonic()
                row["seconds"], last = round(now - last, 6), now
                log.append(row)
                advance()
                failures = failures + (row["id"] not in failed_before) if row["status"] == "failed" else 0
                if failures >= max(_MIN_FAILURES_TO_STOP, self.concurrency):
                    raise ModelError(
                        f"Stopped after {failures} rows failed in a row. The last: {row['error']} "
                        "Mend that and repeat the command; finished rows are kept."
                    )
        log.tidy()

    def load(self) -> None:
        """Load the weights ahead of the first row, whose time would otherwise include them."""
        started = time.monotonic()
        if self.lm:
            self.lm.backend.load()
            if (seconds := time.monotonic() - started) > 1:
                self.progress.say(f"Loaded {self.lm.source.weights} in {seconds:.0f} s.")

    def _row(self, program: dspy.Module, inputs: dict[str, Any], position: int, example: dspy.Example) -> Row:
        choices = example.get("choices") or listed_choices(example.get("question", ""))
        with metered() as cost:
            try:
                outcome = self._outcome(program(**inputs), choices)
            except (InputError, ModelError):
                raise
            except AdapterParseError as error:
                outcome = {"status": "no_answer", "answer": None, "reply": str(error.lm_response)}
            except Exception as error:  # A user's program can fail in any way, on one row alone.
                cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
                outcome = {"status": "failed", "answer": None, "error": cause}
        grade = {}
        if self.kind == "similarity":
            grade = {key: example[name] for key, name in _PAIR_LABELS.items() if name in example}
        elif "answer" in example:
            correct = is_correct(outcome["answer"], example.answer, cast(Kind, self.kind), choices)
            grade = {"gold": example.answer, "correct": correct}
        return cast(Row, {"id": position, **example.inputs(), **outcome, **grade, **asdict(cost)})

    def _outcome(self, prediction: Any, choices: Any) -> dict[str, Any]:
        outputs = dict(prediction.items()) if hasattr(prediction, "items") else {"answer": prediction}
        name = "score" if self.kind == "similarity" else "answer"
        given = outputs.get(name, next(reversed(outputs.values()), None))
        answer = (
            _score(given)
            if self.kind == "similarity"
            else typed_answer(given, cast(Kind, self.kind), choices)
        )
        rationale = str(outputs.get("rationale") or outputs.get("reasoning") or "")
        reply = str(outputs.get("reply", given if answer is None and given is not None else ""))
        status: Status = "answered"
        if answer is None:
            status = "cut_off" if outputs.get("cut_off") else "no_answer" if rationale or reply else "empty"
        texts = {"rationale": rationale, "reply": "" if reply == rationale else reply}
        extras = texts | {name: outputs.get(name) for name in _COPIED}
        kept = {name: each for name, each in extras.items() if each or isinstance(each, float)}
        return {"status": status, "answer": answer, **kept}


def _score(given: Any) -> float | None:
    score = given if isinstance(given, int | float) else typed_answer(given, "number")
    return float(score) if score is not None and math.isfinite(float(score)) else None
