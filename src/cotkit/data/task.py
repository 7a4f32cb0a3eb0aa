"""A task: a signature, and the examples that fill it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from cotkit.answers import AnswerType, output_types
from cotkit.data.table import Table
from cotkit.data.task_signature import distinctions
from cotkit.data.wanted import Wanted
from cotkit.files import digest

if TYPE_CHECKING:
    import dspy

# The gold of an optional output that a row does not state, where None is the lack of a gold.
ABSENT = object()


@dataclass(frozen=True)
class Task:
    """What is asked of each row, and the rows, with whatever golds they came with.

    Attributes:
        name: A built-in task's name, a file's stem or a Hub id.
        signature: The instruction, the inputs and the typed outputs.
        examples: The rows that can be asked, in order. Golds have the outputs' names, and one that is
            None says that an optional output is absent.
        train: A benchmark's other split, from which a pool can be drawn.
        keywords: The PA-CoT paper's process vocabulary, where it gives one for the task.
        scale: The range of the gold similarity scores, when it is known.
        table: A user's rows as they were read.
        wanted: What the user said of the table.
        places: The position in `table.rows` of each example.
        understood: What was made of the source, in lines for its user.
        placeholders: By example, the golds that are words for no value, such as "null", as they were read.
    """

    name: str
    signature: type[dspy.Signature] = field(repr=False)
    examples: list[dspy.Example] = field(repr=False)
    train: list[dspy.Example] = field(default_factory=list, repr=False)
    keywords: tuple[str, ...] = ()
    scale: tuple[float, float] | None = None
    table: Table | None = field(default=None, repr=False, compare=False)
    wanted: Wanted = field(default_factory=Wanted, repr=False, compare=False)
    places: Sequence[int] = field(default=(), repr=False, compare=False)
    understood: list[str] = field(default_factory=list, repr=False, compare=False)
    placeholders: Mapping[int, Mapping[str, object]] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def outputs(self) -> dict[str, AnswerType]:
        """The type of each output."""
        return output_types(self.signature)

    @property
    def kind(self) -> str | None:
        """The kind of the one output: None if each reply tells its own, and "fields" for several outputs."""
        first, *others = (output.kind for output in self.outputs.values())
        return "fields" if others else None if first == "any" else first

    @property
    def is_similarity(self) -> bool:
        """Whether its rows are pairs of sentences to score."""
        return all(each.is_score for each in self.outputs.values())

    @property
    def labelled(self) -> bool:
        """Whether any example has a gold."""
        return any(name in example for example in self.examples for name in self.outputs)

    @cached_property
    def digest(self) -> str:
        """A sha256 of the signature, the examples and the train split, whatever format they were saved in."""

        def cells(example: dspy.Example) -> dict[str, object]:
            return {
                name: each for name, each in example.items() if each is not None or name not in self.outputs
            }

        # It is of what the cells say, not of what that means: an empty one counts as no cell.
        scored = [cells(each) | dict(self.placeholders.get(at, {})) for at, each in enumerate(self.examples)]
        return digest([scored, list(map(cells, self.train)), *distinctions(self.signature)])


def make_example(inputs: Mapping[str, object], /, **others: object) -> dspy.Example:
    """Return an example with its inputs marked. Other fields are left out if None, and None if `ABSENT`."""
    import dspy  # Listing the tasks should not wait for it.

    given = {name: None if value is ABSENT else value for name, value in others.items() if value is not None}
    return dspy.Example({**inputs, **given}).with_inputs(*inputs)
