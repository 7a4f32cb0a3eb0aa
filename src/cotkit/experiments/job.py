"""A job is one cell of the grid before it runs: its data, its settings, and how to build its program."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dspy

from cotkit import selectors
from cotkit.data import TASKS, Task
from cotkit.data.task import make_example
from cotkit.experiments import manual_demos, sampling
from cotkit.experiments.methods import Method
from cotkit.experiments.spec import (
    Encoders,
    Manual,
    MethodEntry,
    ModelEntry,
    OwnDemos,
    Patterns,
    Pooling,
    Reasoning,
    Sampling,
    Settings,
    Vetting,
)
from cotkit.experiments.user_code import UserCode, fit
from cotkit.files import digest
from cotkit.metrics import answer_match
from cotkit.metrics.similarity import SimilarityMetric
from cotkit.records import AutoChoice
from cotkit.selectors.pool import Metric, PoolStore

_DECIDES_A_POOL = {
    "data_digest",
    "rows",
    "labels",
    "program_digest",
    *Pooling.model_fields,
    *Reasoning.model_fields,
}
# Unset, these must neither part a method from the shared pool nor from a folder that predates them.
_RECORDED_IF_SET = ("labels", "demo_tokens", "instruction", "grade", "sums")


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
    code: UserCode
    auto: AutoChoice | None = None

    @cached_property
    def given(self) -> Any:
        """The method's own settings, with its own defaults."""
        named, group = self.settings.given(), self.method.settings
        return group(**{name: named[name] for name in named.keys() & group.model_fields.keys()})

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
    def is_taught(self) -> bool:
        return self.settings.has_teacher and self.method.selector is not None

    @property
    def sees_labels(self) -> bool:
        return self.settings.labels and (self.entry.teleprompter is not None or self.method.takes(Vetting))

    @property
    def pool_metric(self) -> Metric | None:
        return answer_match if self.sees_labels else None

    @cached_property
    def encoders(self) -> dict[str, str]:
        """The name of each encoder that the job loads, by its role."""
        program = self.program()
        owners: list[Any] = [*self.judges.values()]
        owners += [program] if getattr(program, "needs_embedder", True) else []
        owners += [self.given] if self.method.selector else []
        found = ((role, getattr(owner, role, None)) for owner in owners for role in Encoders.model_fields)
        return {role: name for role, name in found if isinstance(name, str)}

    @cached_property
    def judges(self) -> dict[str, SimilarityMetric]:
        """The metric of each output that is graded by meaning."""
        settings = self.settings
        return {
            name: SimilarityMetric(field=name, entailer=settings.entailer, embedder=settings.embedder)
            for name, each in self.task.outputs.items()
            if settings.grade == "meaning" and each.kind in ("text", "any")
        }

    @property
    def pool_size(self) -> int:
        own = self.given.pool_size if self.method.takes(Pooling) else self.settings.pool_size
        return own or self.teleprompter().pool_size(self.task.signature)

    @cached_property
    def pool(self) -> list[dspy.Example]:
        """The pool's questions. Their labels are left behind unless the user asked for them."""
        lots = (self.task, self.scored, self.pool_size, self.seed)
        if self.sees_labels:
            return sampling.labelled_pool(*lots)
        drawn = sampling.pool_examples(*lots, paper=self.settings.protocol == "paper")
        return [make_example(dict(each.inputs().items()), choices=each.get("choices")) for each in drawn]

    @property
    def takes(self) -> set[str]:
        """The keys of the settings that bear on this job. The model takes its sampling from any."""
        groups: list[Any] = [self.method.settings, Sampling]
        groups += [Pooling] if self.needs_pool else []
        groups += [Encoders] if self.judges else []
        names = {name for group in groups for name in group.model_fields}
        # With no file of demos, `manual` takes k of the task's own worked rows.
        return names | {"k"} if self.method.takes(Manual) and not self.settings.demos else names

    def program(self) -> dspy.Module:
        """Return a new program, before any selector has given it demos."""
        if self.entry.program is not None:
            return self._own_program()
        program = self.method.program(self.given, self.task.signature)
        if self.method.takes(Manual):
            program.demos = [manual_demos.as_demo(example, self.task) for example in self._manual_examples]
        elif self.has_own_demos:
            program.demos = list(self._manual_examples)
        return program

    def draw(self, shelf: PoolStore | None = None) -> selectors.Pool:
        """Have the configured model, which is the teacher if there is one, answer the pool."""
        pool = self.teleprompter().draw(self.program(), self.pool, metric=self.pool_metric, shelf=shelf)
        return pool.borrowed() if self.is_taught else pool

    def teleprompter(self) -> Any:
        if self.method.selector is None:
            return self.code.teleprompter(self.entry.teleprompter, labels=self.settings.labels)
        others = {"labels", *Pooling.model_fields, *Reasoning.model_fields}
        options = {name: value for name, value in self.given if name not in others}
        if self.method.takes(Patterns):
            # AQuA is arithmetic, though its answers are letters.
            known = selectors.operators if self.benchmark == "aqua" else self.task.keywords or None
            options["keywords"] = self.settings.keywords or known
            options["pattern"] = self.code.find(self.settings.pattern)
        return self.method.selector(seed=self.seed, concurrency=self.settings.concurrency, **options)

    @cached_property
    def record(self) -> dict[str, Any]:
        """The settings that decide this job's replies, as plain data."""
        settings = self.given.model_dump(mode="json", exclude={"demos", "pattern"})
        settings |= {"instruction": self.settings.instruction, "grade": self.judges and self.settings.grade}
        record = {"data_digest": self.task.digest, "rows": len(self.scored), "name": self.entry.name}
        record |= {name: value for name, value in settings.items() if value or name not in _RECORDED_IF_SET}
        if self.needs_pool:
            record |= {"pool_size": self.pool_size, "protocol": self.settings.protocol}
        if self.entry.teleprompter:
            record["labels"] = self.settings.labels
        record |= {f"{role}_digest": self.code.fingerprint(each) for role, each in self._own_code.items()}
        if self.has_own_demos:
            record["demos_digest"] = digest([dict(demo.items()) for demo in self._manual_examples])
        return record

    @cached_property
    def sources(self) -> dict[str, str]:
        """A hash of each piece of the user's code that this job runs."""
        references = [*self._own_code.values(), *filter(UserCode.is_reference, [self.settings.signature])]
        return {name: hashed for each in references for name, hashed in self.code.sources(each).items()}

    @property
    def pool_record(self) -> dict[str, Any]:
        """What decides the pool's replies. Jobs of one model, task and seed that agree on it share them."""
        own = {} if self.entry.program is None else self.code.sources(self.entry.program)
        # The embedder picks the labels that a classifier is shown.
        deciding = _DECIDES_A_POOL if self.method.takes(Reasoning) else {*_DECIDES_A_POOL, "embedder"}
        return {name: value for name, value in self.record.items() if name in deciding} | own

    @property
    def has_own_demos(self) -> bool:
        return self.method.takes(Manual) or (self.method.takes(OwnDemos) and bool(self.settings.demos))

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
            return manual_demos.from_file(
                self.code.base / self.settings.demos, self.task, reasoned=self.method.takes(Manual)
            )
        others = sampling.pool_examples(self.task, self.scored, len(self.task.examples), self.seed)
        return manual_demos.worked(
            [each for each in others if "rationale" in each][: self.settings.k], self.task
        )
