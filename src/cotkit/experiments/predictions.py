"""Turn what any program predicts for an example, or how it fails, into a row of the run folder."""

from collections.abc import Callable, Mapping, Sequence
from heapq import nlargest
from numbers import Real
from typing import Any

import dspy

from cotkit.answers import Outputs, as_json
from cotkit.data import Task
from cotkit.errors import Error
from cotkit.experiments.drawing import golds_of
from cotkit.metrics.similarity import SimilarityMetric
from cotkit.models import metered
from cotkit.programs.inspection import REMARKS, outputs_in
from cotkit.records import Row, make_row, status_of
from cotkit.selectors.asking import FATAL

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
        own = [name for name in fields.keys() if name not in REMARKS]  # noqa: SIM118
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
