"""What demos.json holds: a cell's demos, why each was chosen, and what that cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cotkit.answers import Outputs, as_json
from cotkit.models import Cost
from cotkit.records.rows import OutputTypes, packed, unpacked, verdict


@dataclass(frozen=True)
class ChosenDemo:
    question: str  # With several inputs, a line for each, after its name.
    rationale: str
    answer: Any  # With several outputs, an object by field, as is `gold`.
    pattern: str | None = None
    cluster: int | None = None
    cluster_size: int | None = None
    note: str | None = None
    correct: bool | None = None
    scored: bool = False  # Its question is also among the scored rows.
    gold: Any = None  # Looked up after selection, for the report alone.
    choices: tuple[str, ...] = ()
    absent_golds: tuple[str, ...] = ()

    def with_golds(self, golds: Mapping[str, Any], types: OutputTypes) -> "ChosenDemo":
        absent = tuple(Outputs.of(types, golds).absent)
        return replace(self, gold=packed(golds, types), absent_golds=absent, correct=None).graded(types)

    def graded(self, types: OutputTypes) -> "ChosenDemo":
        """Return the demo as today's grader sees it. With no gold, it keeps the grade that it has."""
        if not (golds := unpacked(self.gold, types, self.absent_golds)):
            return self
        outputs = Outputs.of(types, unpacked(self.answer, types, types))  # No demo has an unread output.
        return replace(self, correct=verdict(outputs.grades(golds, self.choices)))


@dataclass(frozen=True)
class Compilation:
    """How a cell's program got its demos, and what that cost."""

    demos: list[ChosenDemo]
    cost: Cost  # Selection alone.
    pool_cost: Cost = field(default_factory=Cost)
    pool: str | None = None  # Cells that name the same pool shared its cost.
    vocabulary: list[str] = field(default_factory=list)
    # One for each distinct pattern under PCA: x, y, cluster, count, chosen.
    points: list[tuple[float, float, int, int, bool]] = field(default_factory=list)
    note: str | None = None  # Why there are no demos.
    teacher: str | None = None  # The model that wrote the pool, where it is not the cell's own.
    taught: list[str] | None = None  # The `row_key` of each row whose label was shown to it.


def make_demo(
    inputs: Mapping[str, Any],
    rationale: str,
    outputs: Mapping[str, Any],
    golds: Mapping[str, Any],
    types: OutputTypes,
    choices: Sequence[str] = (),
    **reason: Any,
) -> ChosenDemo:
    """Return a graded demo. `outputs` are its predictor's own, which need not be the task's."""
    demo = ChosenDemo(
        demo_question(inputs), rationale, packed(outputs, outputs), choices=tuple(choices), **reason
    )
    return demo.with_golds(golds, types)


def demo_question(inputs: Mapping[str, Any]) -> str:
    lines = (f"{name}: {value}" if len(inputs) > 1 else str(value) for name, value in as_json(inputs).items())
    return "\n".join(lines)
