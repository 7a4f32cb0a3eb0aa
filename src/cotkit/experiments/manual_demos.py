"""The demos of the method `manual`: the user's own worked examples."""

import logging
from pathlib import Path

import dspy

from cotkit.answers import KINDS
from cotkit.data import Task, load_task
from cotkit.errors import InputError
from cotkit.experiments.drawing import golds_of
from cotkit.selectors import Trace

logger = logging.getLogger(__name__)


def from_file(path: Path, task: Task) -> list[dspy.Example]:
    is_bare = task.signature.signature == "question -> answer" and task.kind in (None, *KINDS)
    given = load_task(path, kind=task.kind) if is_bare else load_task(path, signature=task.signature)
    return worked(given.examples, task)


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
