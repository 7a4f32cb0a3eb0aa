"""A job is one cell of the grid before it runs: its data, its settings, and how to build its program."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import dspy

from cotkit import selectors
from cotkit.data import TASKS, Task, load_task
from cotkit.errors import InputError
from cotkit.experiments import own_code, sampling
from cotkit.experiments.methods import POOL, Method
from cotkit.experiments.spec import MethodEntry, ModelEntry, Settings
from cotkit.files import digest
from cotkit.selectors import Trace

# Unset, they must neither part a method from the shared pool nor from a folder that predates them.
_RECORDED_WHEN_SET = ("labels", "demo_tokens")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Job:
    model: ModelEntry
    task: Task
    task_label: str
    entry: MethodEntry
    method: Method
    label: str
    seed: int
    settings: Settings
    scored: Sequence[int]
    base: Path

    @property
    def pairs(self) -> bool:
        return self.task.kind == "similarity"

    @property
    def benchmark(self) -> str | None:
        built_in = self.task.table is None and self.task.name in TASKS
        return self.task.name if built_in and self.settings.split in (None, "test") else None

    @property
    def needs_model(self) -> bool:
        return bool(self.program(self.task.kind).predictors())

    @property
    def needs_pool(self) -> bool:
        return bool(self.method.selector or self.entry.teleprompter)

    @property
    def sees_labels(self) -> bool:
        return self.settings.labels and (self.entry.teleprompter is not None or "labels" in self.method.uses)

    @cached_property
    def pool(self) -> list[dspy.Example]:
        """The pool's questions. Their labels are left behind unless the user asked for them."""
        drawing = (self.task, self.scored, self.settings.pool_size, self.seed)
        if self.sees_labels:
            return sampling.labelled_pool(*drawing)
        drawn = sampling.pool_examples(*drawing, paper=self.settings.protocol == "paper")
        return [example.inputs() for example in drawn]

    def program(self, kind: Any) -> dspy.Module:
        """Return a new program, before any selector has given it demos."""
        if self.entry.program is None:
            program = self.method.program(self.settings, kind)
            if "demos" in self.method.uses:
                program.demos = self._manual_demos(kind)
            return program
        program = own_code.program(self.entry.program, self.base)
        for predictor in program.predictors():
            # Demos can be carried to data whose answers are of another kind.
            if kind and not self.pairs and getattr(predictor, "kind", None):
                predictor.kind = kind
        return program

    def teleprompter(self) -> Any:
        if self.method.selector is None:
            return own_code.teleprompter(self.entry.teleprompter, self.base, labels=self.settings.labels)
        # AQuA is arithmetic, though its answers are letters.
        known = self.task.keywords or (
            selectors.operators if self.task.name == "aqua" and self.benchmark else None
        )
        own = {
            "embedder": self.settings.embedder,
            "demo_tokens": self.settings.demo_tokens,
            "held_out": self.settings.held_out,
            "keywords": self.settings.keywords or known,
            "pattern": own_code.find(self.settings.pattern, self.base),
        }
        options = {name: value for name, value in own.items() if name in self.method.uses}
        return self.method.selector(
            self.settings.k, seed=self.seed, concurrency=self.settings.concurrency, **options
        )

    @cached_property
    def record(self) -> dict[str, Any]:
        """Everything but the model that decides this job's replies, as plain data."""
        unset = {name for name in _RECORDED_WHEN_SET if not getattr(self.settings, name)}
        uses = set(self.method.uses) - {"demos", "pattern", *unset}
        uses |= {*POOL, "labels"} if self.entry.teleprompter else set()
        record = {"data_digest": self.task.digest, "rows": len(self.scored), "name": self.entry.name}
        record |= self.settings.model_dump(mode="json", include=uses)
        code = {"program": self.entry.program, "teleprompter": self.entry.teleprompter}
        code["pattern"] = self.settings.pattern if "pattern" in self.method.uses else None
        record |= {
            f"{name}_digest": own_code.fingerprint(each, self.base)
            for name, each in code.items()
            if each is not None
        }
        if "demos" in self.method.uses:
            record["demos_digest"] = digest([dict(demo.items()) for demo in self._manual_examples])
        return record

    @cached_property
    def _manual_examples(self) -> list[dspy.Example]:
        if self.settings.demos:
            given = load_task(self.base / self.settings.demos, kind=self.task.kind).examples
        else:
            others = sampling.pool_examples(self.task, self.scored, len(self.task.examples), self.seed)
            given = [example for example in others if "rationale" in example][: self.settings.k]
        complete = [example for example in given if "rationale" in example]
        if not complete:
            raise InputError(
                "The method manual needs your own demos. "
                "Give --demos a file with the columns question, rationale and answer."
            )
        if len(complete) < len(given):
            logger.warning(
                "Left out %d of %d demos with no rationale.", len(given) - len(complete), len(given)
            )
        return complete

    def _manual_demos(self, kind: Any) -> list[dspy.Example]:
        return [
            dspy.Example(
                question=each.question,
                rationale=each.rationale,
                answer=each.get(
                    "answer", Trace.of_rationale({"question": each.question}, each.rationale, kind).answer
                ),
            )
            for each in self._manual_examples
        ]
