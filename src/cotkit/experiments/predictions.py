"""Turn what any program predicts for an example, or how it fails, into a row of the run folder."""

from collections.abc import Callable, Mapping, Sequence
from heapq import nlargest
from numbers import Real
from typing import Any

import dspy

from cotkit.answers import as_json, grade
from cotkit.data import Task
from cotkit.errors import Error
from cotkit.experiments.drawing import golds_of
from cotkit.metrics.similarity import SimilarityMetric
from cotkit.models import metered
from cotkit.programs.inspection import REMARKS
from cotkit.records import Row, make_row, status_of
from cotkit.selectors.asking import FATAL

_LABELS_KEPT = 5

Judges = Mapping[str, SimilarityMetric]  # By the output that each grades.


def predicted_row(task: Task, judges: Judges, position: int, predict: Callable[[], Any]) -> Row:
    example = task.examples[position]
    choices, golds = example.get("choices", ()), golds_of(example, task)
    outputs: dict[str, Any] = {}
    with metered() as cost, dspy.context(trace=None):
        try:
            outputs, details = _read(predict(), task, choices)
            details["judged"] = {
                name: is_right or bool(judges[name](example, dspy.Prediction(**outputs), trace=[]))
                for name, is_right in (grade(task.outputs, outputs, golds) if judges else {}).items()
                if name in judges
            }
        except FATAL:
            raise
        except dspy.AdapterParseError as error:
            details = {"status": "no_answer", "reply": str(error.lm_response)}
        except Exception as error:  # A user's program can fail in any way, on one row alone.
            cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            details = {"status": "failed", "error": cause}
    details["annotators"] = example.get("annotators")
    return make_row(position, example.inputs(), outputs, golds, task.outputs, choices, cost, **details)


def _read(prediction: Any, task: Task, choices: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the outputs in the task's types, and what else the row is to hold."""
    fields = dict(prediction.items()) if hasattr(prediction, "items") else {"answer": prediction}
    types = task.outputs
    # A program may have its own name for a task's one output.
    last = next((value for name, value in reversed(fields.items()) if name not in REMARKS), None)
    stand_in = fields.get("answer", last) if len(types) == 1 else None
    given = {name: fields.get(name, stand_in) for name in types}
    outputs = {name: each.among(choices).convert(given[name]) for name, each in types.items()}
    others = {name: value for name, value in fields.items() if name not in types}

    rationale = str(others.get("rationale") or others.get("reasoning") or others.get("explanation") or "")
    unread = (str(value) for name, value in given.items() if value is not None and outputs[name] is None)
    reply = str(others.get("reply", "\n".join(unread)))
    said = bool(rationale or reply) or any(value is not None for value in outputs.values())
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
