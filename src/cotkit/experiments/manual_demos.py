"""The demos of the method `manual`: the user's own worked examples."""

import logging
from pathlib import Path

import dspy

from cotkit.data import Task, load_task
from cotkit.errors import InputError
from cotkit.experiments.sampling import golds_of
from cotkit.review.labelled_data import is_of_a_review, reviewed_examples
from cotkit.selectors import Trace

# A review may have checked more rows than a prompt holds. A label takes far less room than a rationale.
_MOST_REVIEWED, _MOST_REVIEWED_LABELS = 12, 60

logger = logging.getLogger(__name__)


def from_file(path: Path, task: Task, *, reasoned: bool = True) -> list[dspy.Example]:
    """Return the examples in a file, or the marked rows of the run that `path` is the folder or a sheet of.

    Each has a rationale if they are to be `reasoned`, and otherwise a gold.
    """
    reviewed = is_of_a_review(path)
    source = reviewed_examples(path) if reviewed else path
    is_bare = task.signature.signature == "question -> answer" and task.outputs["answer"].is_bare
    given = load_task(source, kind=task.kind) if is_bare else load_task(source, signature=task.signature)
    examples = worked(given.examples, task) if reasoned else [e for e in given.examples if golds_of(e, task)]
    if not examples:
        raise InputError(f"No row of {path} has a label. Give it the column {', '.join(task.outputs)}.")
    most = _MOST_REVIEWED if reasoned else _MOST_REVIEWED_LABELS
    if reviewed and len(examples) > most:
        logger.warning("The demos are the first %d of the %d rows of %s.", most, len(examples), path)
        return examples[:most]
    return examples


def worked(examples: list[dspy.Example], task: Task) -> list[dspy.Example]:
    complete = [example for example in examples if "rationale" in example]
    if not complete:
        columns = ", ".join([*task.signature.input_fields, "rationale", *task.outputs])
        raise InputError(
            f"The method manual needs your own demos. Give --demos a file with the columns {columns}."
        )
    if left_out := len(examples) - len(complete):
        logger.warning("Left out %d of %d demos with no rationale.", left_out, len(examples))
    return complete


def as_demo(example: dspy.Example, task: Task) -> dspy.Example:
    """Return the example with its own outputs, or else those that its rationale concludes with."""
    inputs = dict(example.inputs().items())
    concluded = Trace.written(inputs, example, task.outputs).outputs
    return dspy.Example({**inputs, "rationale": example.rationale, **concluded, **golds_of(example, task)})
