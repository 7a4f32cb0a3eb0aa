"""A job is one cell of the grid before it runs. It is a plain record, from which its program is built."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import dspy

from cotkit import selectors
from cotkit.data import TASKS, Task
from cotkit.data.task import make_example
from cotkit.experiments import manual_demos, sampling
from cotkit.experiments.methods import COT, ENCODERS, METHODS, POOL, Method
from cotkit.experiments.spec import MethodEntry, ModelEntry, Settings
from cotkit.experiments.user_code import UserCode, fit_to_task
from cotkit.metrics import SimilarityMetric
from cotkit.programs import CoT
from cotkit.records import AutoChoice
from cotkit.selectors import Selector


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
    scored: Sequence[int]  # The positions of the rows to score.
    code: UserCode
    auto: AutoChoice | None = None
    file: str | None = None  # The path of the task's table.
    began: dict[str, Any] | None = None  # As in its `Origin`, where its folder has one.

    # These follow from the rest, and `prepared` fills them in.
    demos: list[dspy.Example] = field(default_factory=list)  # The user's own.
    judges: dict[str, SimilarityMetric] = field(default_factory=dict)  # By the output that each grades.
    encoders: dict[str, str] = field(default_factory=dict)  # The name of each that it loads, by its role.
    needs_model: bool = True
    pool_size: int = 0  # As asked for. The task may have fewer rows to give.

    @cached_property
    def pool(self) -> list[dspy.Example]:
        """The pool's questions. Their labels are left behind unless the user asked for them."""
        if not self.needs_pool:
            return []
        if self.sees_labels:
            return sampling.labelled_pool(self.task, self.scored, self.pool_size, self.seed)
        paper = self.settings.protocol == "paper"
        drawn = sampling.pool_examples(self.task, self.scored, self.pool_size, self.seed, paper=paper)
        return [make_example(dict(each.inputs().items()), choices=each.get("choices")) for each in drawn]

    @cached_property
    def selector(self) -> Selector | None:
        """Its teleprompter, if that picks from a pool which the folder keeps and other jobs may share."""
        teleprompter = build_teleprompter(self) if self.needs_pool else None
        if self.method.selector:
            return teleprompter
        picks_rationales = isinstance(teleprompter, Selector) and teleprompter.reasoners(CoT())
        return teleprompter if picks_rationales and self.method is METHODS["zero-shot"] else None

    @property
    def method_settings(self) -> dict[str, Any]:
        """Those that its method takes. A user's class of selector takes `k`, where that is named."""
        values = self.method.values(self.settings)
        if "k" in self.settings.given() and self.code.selector_takes(self.entry.teleprompter, "k"):
            values["k"] = self.settings.k
        return values

    @property
    def benchmark(self) -> str | None:
        built_in = self.task.table is None and self.task.name in TASKS
        return self.task.name if built_in and self.settings.split in (None, "test") else None

    @property
    def needs_pool(self) -> bool:
        return bool(self.method.selector or self.entry.teleprompter)

    @property
    def is_taught(self) -> bool:
        return self.settings.has_teacher and self.selector is not None

    @property
    def sees_labels(self) -> bool:
        takes_labels = self.entry.teleprompter is not None or "labels" in self.method.settings
        return self.settings.labels and takes_labels

    @property
    def has_own_demos(self) -> bool:
        """With no file of demos, `manual` takes the task's own worked rows, and `classify` has none."""
        return "demos" in self.method.settings and bool(self.settings.demos or self.method.reasons)

    @property
    def takes_worked_rows(self) -> bool:
        return self.has_own_demos and not self.settings.demos


def build_program(job: Job) -> dspy.Module:
    """Return a new program, before any selector has given it demos."""
    if (reference := job.entry.program) is not None:
        program = job.code.program(reference, job.task.signature)
        if not job.code.takes_signature(reference):
            fit_to_task(program, job.task, job.settings.instruction, job.label)
        return program
    program = job.method.program(job.settings, job.task.signature)
    if job.has_own_demos:
        reasons = job.method.reasons
        program.demos = [manual_demos.as_demo(each, job.task) if reasons else each for each in job.demos]
    return program


def build_teleprompter(job: Job) -> Any:
    """Return the method's selector, or else the user's own teleprompter."""
    settings = job.settings
    if job.method.selector is None:
        offered = {"seed": job.seed, "concurrency": settings.concurrency}
        offered |= {"k": settings.k} if "k" in job.method_settings else {}
        return job.code.teleprompter(job.entry.teleprompter, offered, labels=settings.labels)
    of_the_pool = ("labels", *POOL, *COT)
    options = {name: value for name, value in job.method.values(settings).items() if name not in of_the_pool}
    if "keywords" in options and not settings.keywords:
        # AQuA is arithmetic, though its answers are letters.
        options["keywords"] = selectors.operators if job.benchmark == "aqua" else job.task.keywords or None
    if "pattern" in options:
        options["pattern"] = job.code.find(settings.pattern)
    return job.method.selector(seed=job.seed, concurrency=settings.concurrency, **options)


def prepared(job: Job) -> Job:
    """Return the job with its demos, its encoders and the size of its pool. No model is loaded."""
    job = replace(job, demos=_own_demos(job) if job.has_own_demos else [], judges=_judges(job))
    program = build_program(job)
    return replace(
        job,
        encoders=_encoders(job, program),
        needs_model=bool(program.predictors()),
        pool_size=_pool_size(job) if job.needs_pool else 0,
    )


def _own_demos(job: Job) -> list[dspy.Example]:
    task, settings = job.task, job.settings
    if settings.demos:
        return manual_demos.from_file(job.code.base / settings.demos, task, reasoned=job.method.reasons)
    others = sampling.pool_examples(task, job.scored, len(task.examples), job.seed)
    return manual_demos.worked([each for each in others if "rationale" in each][: settings.k], task)


def _judges(job: Job) -> dict[str, SimilarityMetric]:
    settings = job.settings
    return {
        name: SimilarityMetric(field=name, entailer=settings.entailer, embedder=settings.embedder)
        for name, each in job.task.outputs.items()
        if settings.grade == "meaning" and each.is_free_text
    }


def _encoders(job: Job, program: dspy.Module) -> dict[str, str]:
    owners: list[Any] = [*job.judges.values()]
    owners += [program] if getattr(program, "needs_embedder", True) else []
    found = [(role, getattr(owner, role, None)) for owner in owners for role in ENCODERS]
    if job.method.selector:
        found += job.method.values(job.settings).items()
    return {role: name for role, name in found if role in ENCODERS and isinstance(name, str)}


def _pool_size(job: Job) -> int:
    named = job.method.values(job.settings).get("pool_size", job.settings.pool_size)
    return named or build_teleprompter(job).pool_size(job.task.signature)
