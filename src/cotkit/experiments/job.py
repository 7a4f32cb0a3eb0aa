"""A job is one cell of the grid before it runs. Its program, and its record in the folder, come from it."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

import dspy

from cotkit.data import TASKS, Task
from cotkit.data.task import make_example
from cotkit.experiments import manual_demos, sampling
from cotkit.experiments.methods import COT, ENCODERS, METHODS, POOL, Method
from cotkit.experiments.spec import MethodEntry, ModelEntry, Settings
from cotkit.experiments.user_code import UserCode, fit_to_task, is_reference
from cotkit.files import digest
from cotkit.metrics import SimilarityMetric
from cotkit.models import LM
from cotkit.programs import Cascade, CoT
from cotkit.records import AutoChoice, Cell, Origin, folder_name
from cotkit.selectors import ClassifyCascade, Selector, operators

_LIBRARIES = ("cotkit", "dspy", "mlflow", "scikit-learn", "sentence-transformers", "torch", "transformers")
_DECIDES_A_POOL = ("data_digest", "rows", "labels", "program_digest", *POOL, *COT)
# Unset, these must part a method neither from the shared pool nor from a folder that does not have them.
_RECORDED_IF_SET = ("labels", "demo_tokens", "instruction", "grade", "sums")
_NOT_RECORDED = ("demos", "pattern", "budget")  # The first two are there as digests, and a budget may grow.


@dataclass(frozen=True, eq=False)
class Job:
    model: ModelEntry
    task: Task
    task_label: str
    entry: MethodEntry
    label: str
    seed: int
    settings: Settings
    scored: Sequence[int]  # The positions of the rows to score.
    code: UserCode
    file: str | None = None  # The path of the task's table.
    auto: AutoChoice | None = None
    began: dict[str, Any] | None = None  # As in its `Origin`, where its folder has one.

    # These take a file to be read or a program to be built, so `prepared` fills them in once.
    demos: list[dspy.Example] = field(default_factory=list)  # The user's own.
    encoders: dict[str, str] = field(default_factory=dict)  # The name of each that it loads, by its role.
    needs_model: bool = True
    is_cascade: bool = False  # A saved one counts too.

    @property
    def method(self) -> Method:
        return self.entry.method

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

    @cached_property
    def judges(self) -> dict[str, SimilarityMetric]:
        """The metric for each output that is graded by meaning."""
        settings = self.settings
        return {
            name: SimilarityMetric(field=name, entailer=settings.entailer, embedder=settings.embedder)
            for name, each in self.task.outputs.items()
            if settings.grade == "meaning" and each.is_free_text
        }

    @property
    def needs_pool(self) -> bool:
        return bool(self.method.selector or self.entry.teleprompter)

    @cached_property
    def selector(self) -> Selector | None:
        """Its teleprompter, if that picks from a pool which the folder keeps and other jobs may share.

        A user's own does so if it is a `Selector` of rationales. Any other is given the pool's questions.
        """
        teleprompter = build_teleprompter(self) if self.needs_pool else None
        if self.method.selector:
            return teleprompter
        picks_rationales = isinstance(teleprompter, Selector) and teleprompter.reasoners(CoT())
        return teleprompter if picks_rationales and self.method is METHODS["zero-shot"] else None

    @property
    def cascade_selector(self) -> ClassifyCascade | None:
        """Its selector, if that learns from the whole table and keeps to a budget."""
        return self.selector if isinstance(self.selector, ClassifyCascade) else None

    @cached_property
    def pool_size(self) -> int:
        """As asked for, or as its selector works out. The task may have fewer rows to give."""
        named = self.method_settings.get("pool_size", self.settings.pool_size)
        return named or build_teleprompter(self).pool_size(self.task.signature)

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


def prepared(job: Job) -> Job:
    """Return the job with its demos, and with what its program needs. No model is loaded."""
    job = replace(job, demos=_own_demos(job) if job.has_own_demos else [])
    program = build_program(job)
    return replace(
        job,
        encoders=_encoders(job, program),
        needs_model=bool(program.predictors()),
        is_cascade=isinstance(program, Cascade) or job.cascade_selector is not None,
    )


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


def scoring_program(job: Job) -> dspy.Module:
    """Return the program that answers the scored rows, without its demos. A selector may make it a vote."""
    program = build_program(job)
    return job.selector.shell(program) if job.selector else program


def build_teleprompter(job: Job) -> Any:
    """Return the method's selector, or else the user's own teleprompter."""
    settings, of_the_pool = job.settings, ("labels", *POOL, *COT)
    options = {name: value for name, value in job.method_settings.items() if name not in of_the_pool}
    options |= {"seed": job.seed, "concurrency": settings.concurrency}
    if job.method.selector is None:
        return job.code.teleprompter(job.entry.teleprompter, options, labels=settings.labels)
    if "keywords" in options and not settings.keywords:
        # AQuA is arithmetic, though its answers are letters.
        options["keywords"] = operators if job.benchmark == "aqua" else job.task.keywords or None
    if "pattern" in options:
        options["pattern"] = job.code.find(settings.pattern)
    return job.method.selector(**options)


def _own_demos(job: Job) -> list[dspy.Example]:
    task, settings = job.task, job.settings
    if settings.demos:
        return manual_demos.from_file(job.code.base / settings.demos, task, reasoned=job.method.reasons)
    others = sampling.pool_examples(task, job.scored, len(task.examples), job.seed)
    return manual_demos.worked([each for each in others if "rationale" in each][: settings.k], task)


def _encoders(job: Job, program: dspy.Module) -> dict[str, str]:
    owners: list[Any] = [*job.judges.values()]
    owners += [program] if getattr(program, "needs_embedder", True) else []
    found = [(role, getattr(owner, role, None)) for owner in owners for role in ENCODERS]
    if job.method.selector:
        found += job.method_settings.items()
    return {role: name for role, name in found if role in ENCODERS and isinstance(name, str)}


def cell_of(
    job: Job, student: LM | None, teacher: LM | None, encoders: Mapping[tuple[str, str], str]
) -> Cell:
    """Return the job's cell. `encoders` has the identity of each, by its role and name.

    A job that needs no model still goes under the name of its entry's model.
    """
    lm = student if job.needs_model else None
    made_by = {
        "model": lm and lm.identity(concurrency=job.settings.concurrency),
        "teacher": teacher and teacher.identity(concurrency=job.settings.concurrency),
        **{role: encoders[role, name] for role, name in job.encoders.items()},
        "code": _code_hashes(job),
    }
    model = job.model.label or (student.backend.name if student else "none")
    task, kind = job.task, job.task.kind or "any"
    served = {"model_weights": lm.backend.weights, "thinking": job.settings.thinking} if lm else {}
    writer, written = model, served
    if teacher:
        writer, written = teacher.backend.name, {"model_weights": teacher.backend.weights, "thinking": None}
        served = served | {"teacher": writer}
    pool = None
    if job.selector:
        # A pool follows its questions as the data changes, but not the labels that it was checked by.
        began = job.began if job.began and not job.sees_labels else {}
        decided_by = digest(pool_settings(job) | began | written)
        pool = folder_name(job.task_label, writer, f"seed{job.seed}", kind, decided_by[:8])
    return Cell(
        model,
        job.task_label,
        job.label,
        job.seed,
        kind,
        len(job.scored),
        recorded_settings(job) | served,
        job.benchmark,
        task.scale,
        inputs=tuple(task.signature.input_fields),
        outputs={name: each.dump() for name, each in task.outputs.items()},
        made_by={name: part for name, part in made_by.items() if part},
        pool=pool,
        versions=_versions(),
        auto=job.auto,
        optional=tuple(name for name, each in task.outputs.items() if each.optional),
        origin=origin_of(job),
    )


def origin_of(job: Job) -> Origin | None:
    task, settings = job.task, job.settings
    if not task.table:
        return None
    signature = replace(task, examples=[], train=[], placeholders={}).digest
    began = job.began or {"data_digest": task.digest, "rows": len(job.scored)}
    return Origin(signature, began, settings.limit, job.file, settings.k if job.takes_worked_rows else None)


def recorded_settings(job: Job) -> dict[str, Any]:
    """Return the settings that decide the job's replies, as plain data."""
    settings = job.settings
    values = job.method_settings
    values |= {"instruction": settings.instruction, "grade": job.judges and settings.grade}
    record = {"data_digest": job.task.digest, "rows": len(job.scored), "name": job.entry.name}
    for name, value in values.items():
        if name not in _NOT_RECORDED and (value or name not in _RECORDED_IF_SET):
            record[name] = value
    if job.needs_pool:
        record |= {"pool_size": job.pool_size, "protocol": settings.protocol}
    if job.entry.teleprompter:
        record["labels"] = settings.labels
    record |= {f"{role}_digest": job.code.fingerprint(each) for role, each in _user_code(job).items()}
    if job.has_own_demos:
        record["demos_digest"] = digest([dict(demo.items()) for demo in job.demos])
    return record


def pool_settings(job: Job) -> dict[str, Any]:
    """Return what decides the pool's replies. Jobs of a model, task and seed that agree on it share them."""
    # The embedder picks the labels that a classifier is shown.
    deciding = _DECIDES_A_POOL if job.method.reasons else (*_DECIDES_A_POOL, "embedder")
    settings = {name: value for name, value in recorded_settings(job).items() if name in deciding}
    if not job.sees_labels:
        settings.pop("labels", None)  # A user's teleprompter records it either way.
    if job.entry.program is not None:
        settings |= job.code.sources(job.entry.program)
    if job.cascade_selector and (most := job.cascade_selector.largest_pool) and most < job.pool_size:
        settings["largest_pool"] = most
    return settings


def _user_code(job: Job) -> dict[str, Any]:
    pattern = job.method_settings.get("pattern")
    given = {"program": job.entry.program, "teleprompter": job.entry.teleprompter, "pattern": pattern}
    return {role: reference for role, reference in given.items() if reference is not None}


def _code_hashes(job: Job) -> dict[str, str]:
    references = [*_user_code(job).values(), *filter(is_reference, [job.settings.signature])]
    return {name: hashed for each in references for name, hashed in job.code.sources(each).items()}


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
