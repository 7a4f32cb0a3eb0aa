"""What a selector chose for one predictor, and why."""

from dataclasses import dataclass, field
from typing import Any

import dspy

from cotkit.selectors.traces import Trace

REASON_KEY = "selected_for"


@dataclass(frozen=True)
class Choice:
    trace: Trace
    pattern: str | None = None
    cluster: int | None = None
    cluster_size: int | None = None
    note: str | None = None

    @property
    def reason(self) -> dict[str, Any]:
        return {
            "pattern": self.pattern,
            "cluster": self.cluster,
            "cluster_size": self.cluster_size,
            "note": self.note,
        }


@dataclass(frozen=True)
class Selection:
    choices: list[Choice]
    vocabulary: list[str] = field(default_factory=list)
    # One for each distinct pattern under PCA: x, y, cluster, count, and whether a demo has it.
    points: list[tuple[float, float, int, int, bool]] = field(default_factory=list)
    note: str | None = None  # Why there are no choices.


def explain(program: dspy.Module) -> list[dict[str, Any]]:
    """Return each selected demo of a program, compiled or loaded, with the reason why it was chosen.

    Beside the demo's own fields, each has `predictor`, `pattern`, `cluster`, `cluster_size` and `note`.
    """
    return [
        {
            "predictor": name,
            **{key: demo[key] for key in predictor.signature.fields if key in demo},
            **demo[REASON_KEY],
        }
        for name, predictor in program.named_predictors()
        for demo in predictor.demos
        if REASON_KEY in demo
    ]
