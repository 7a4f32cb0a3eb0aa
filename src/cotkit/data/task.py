"""A task: examples, and what kind of answer they take."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from cotkit.data.catalog import TaskKind
from cotkit.data.table import Table

if TYPE_CHECKING:
    import dspy


@dataclass(frozen=True)
class Task:
    """Questions or sentence pairs, with whatever labels they came with.

    Attributes:
        name: A built-in task's name, a file's stem or a Hub id.
        kind: The kind of answer, or None when there are no labels or choices to tell it by.
        examples: Every row, in order.
        train: A benchmark's other split, from which a pool can be drawn.
        keywords: The PA-CoT paper's process vocabulary, where it gives one for the task.
        scale: The range of the gold similarity scores, when it is known.
        table: A user's rows as they were read, one for each example.
    """

    name: str
    kind: TaskKind | None
    examples: list[dspy.Example] = field(repr=False)
    train: list[dspy.Example] = field(default_factory=list, repr=False)
    keywords: tuple[str, ...] = ()
    scale: tuple[float, float] | None = None
    table: Table | None = field(default=None, repr=False, compare=False)

    @property
    def labelled(self) -> bool:
        """Whether any example has a gold answer or score."""
        return any("answer" in example or "score" in example for example in self.examples)

    @cached_property
    def digest(self) -> str:
        """A sha256 of the examples and the train split, whatever format they were saved in."""
        content = [[dict(example.items()) for example in split] for split in (self.examples, self.train)]
        return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def make_example(**fields: object) -> dspy.Example:
    """Return a question or a pair with its inputs marked. Fields that are None are left out."""
    import dspy  # Listing the tasks should not wait for it.

    example = dspy.Example({name: value for name, value in fields.items() if value is not None})
    return example.with_inputs(*(["question"] if "question" in fields else ["sentence1", "sentence2"]))
