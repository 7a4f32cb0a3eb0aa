"""A job is one cell of the grid before it runs: its data, its settings, and how to build its program."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dspy

from cotkit import selectors
from cotkit.data import TASKS, Task
from cotkit.data.task import make_example
from cotkit.experiments import drawing, manual_demos
from cotkit.experiments.fitting import fit
from cotkit.experiments.methods import Method
from cotkit.experiments.own_code import OwnCode
from cotkit.experiments.settings import Confirming, Embedding, Manual, Patterns, Pooling, Reasoning
from cotkit.experiments.spec import MethodEntry, ModelEntry, Settings
from cotkit.files import digest

_DECIDES_A_POOL = {
    "data_digest",
    "rows",
    "labels",
    "program_digest",
    *Pooling.model_fields,
    *Reasoning.model_fields,
}


@dataclass(frozen=True, eq=False)
class Job:
    model: ModelEntry
    task: Task
    task_label: str
    entry: MethodEntry
    method: Method[Any]
    label: str
    seed: int
    settings: Settings
    scored: Sequence[int]
    code: OwnCode

    @property
    def benchmark(self) -> str | None:
        built_in = self.task.table is None and self.task.name in TASKS
        return self.task.name if built_in and self.settings.split in (None, "test") else None

    @cached_property
    def needs_model(self) -> bool:
        return bool(self.program().predictors())

    @property
    def needs_pool(self) -> bool:
        return bool(self.method.selector or self.entry.teleprompter)

    @property
    def sees_labels(self) -> bool:
        return self.settings.labels and (self.entry.teleprompter is not None or self.method.takes(Confirming))

    @property
    def embedder(self) -> str | None:
        own = getattr(self.program(), "embedder", None) if self.entry.program is not None else None
        return (
            self.settings.embedder if self.method.takes(Embedding) else own if isinstance(own, str) else None
        )

    @cached_property
    def pool(self) -> list[dspy.Example]:
        """The pool's questions. Their labels are left behind unless the user asked for them."""
        lots = (self.task, self.scored, self.settings.pool_size, self.seed)
        if self.sees_labels:
            return drawing.labelled_pool(*lots)
        drawn = drawing.pool_examples(*lots, paper=self.settings.protocol == "paper")
        return [make_example(dict(each.inputs().items()), choices=each.get("choices")) for each in drawn]

    def program(self) -> dspy.Module:
        """Return a new program, before any selector has given it demos."""
        if self.entry.program is not None:
            return self._own_program()
        program = self.method.program(self.settings, self.task.signature)
        if self.method.takes(Manual):
            program.demos = [manual_demos.as_demo(example, self.task) for example in self._manual_examples]
        return program

    def teleprompter(self) -> Any:
        if self.method.selector is None:
            return self.code.teleprompter(self.entry.teleprompter, labels=self.settings.labels)
        others = {"labels", *Pooling.model_fields, *Reasoning.model_fields}
        options = {
            name: getattr(self.settings, name) for name in self.method.settings.model_fields.keys() - others
        }
        if self.method.takes(Patterns):
            # AQuA is arithmetic, though its answers are letters.
            known = selectors.operators if self.benchmark == "aqua" else self.task.keywords or None
            options["keywords"] = self.settings.keywords or known
            options["pattern"] = self.code.find(self.settings.pattern)
        return self.method.selector(seed=self.seed, concurrency=self.settings.concurrency, **options)

    @cached_property
    def record(self) -> dict[str, Any]:
        """The settings that decide this job's replies, as plain data."""
        names = self.method.settings.model_fields.keys() - {"demos", "pattern"} | {"instruction"}
        # Unset, these must neither part a method from the shared pool nor from a folder that predates them.
        names -= {
            name for name in ("labels", "demo_tokens", "instruction") if not getattr(self.settings, name)
        }
        names |= {*Pooling.model_fields, "labels"} if self.entry.teleprompter else set()
        record = {"data_digest": self.task.digest, "rows": len(self.scored), "name": self.entry.name}
        record |= self.settings.model_dump(mode="json", include=names)
        record |= {f"{role}_digest": self.code.fingerprint(each) for role, each in self._own_code.items()}
        if self.method.takes(Manual):
            record["demos_digest"] = digest([dict(demo.items()) for demo in self._manual_examples])
        return record

    @cached_property
    def sources(self) -> dict[str, str]:
        """A hash of each piece of the user's code that this job runs."""
        references = [*self._own_code.values(), *filter(OwnCode.is_reference, [self.settings.signature])]
        return {name: hashed for each in references for name, hashed in self.code.sources(each).items()}

    @property
    def pool_record(self) -> dict[str, Any]:
        """What decides the pool's replies. Jobs of one model, task and seed that agree on it share them."""
        own = {} if self.entry.program is None else self.code.sources(self.entry.program)
        return {name: value for name, value in self.record.items() if name in _DECIDES_A_POOL} | own

    @property
    def _own_code(self) -> dict[str, Any]:
        pattern = self.settings.pattern if self.method.takes(Patterns) else None
        given = {"program": self.entry.program, "teleprompter": self.entry.teleprompter, "pattern": pattern}
        return {role: reference for role, reference in given.items() if reference is not None}

    def _own_program(self) -> dspy.Module:
        program = self.code.program(self.entry.program, self.task.signature)
        if not self.code.takes_signature(self.entry.program):
            fit(program, self.task, self.settings.instruction, self.label)
        return program

    @cached_property
    def _manual_examples(self) -> list[dspy.Example]:
        if self.settings.demos:
            return manual_demos.from_file(self.code.base / self.settings.demos, self.task)
        others = drawing.pool_examples(self.task, self.scored, len(self.task.examples), self.seed)
        return manual_demos.worked(
            [each for each in others if "rationale" in each][: self.settings.k], self.task
        )
