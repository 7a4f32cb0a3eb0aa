"""Give a job's program its demos: draw the pool, compile, and record how they were chosen.

The pool is drawn into a log of the run folder, from which other jobs and later commands take it.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median_low
from typing import Any, NamedTuple

import dspy

from cotkit.answers import Outputs
from cotkit.data import Task
from cotkit.errors import Error, InputError, ModelError, OutageError
from cotkit.experiments.answering import Answerer
from cotkit.experiments.job import Job, build_program, build_teleprompter
from cotkit.experiments.sampling import example_key, golds_of
from cotkit.experiments.vectors import stored_vectors
from cotkit.metrics import answer_match
from cotkit.models import LM, Cost, metered
from cotkit.programs.cascade import Cascade, row_text
from cotkit.programs.classify import Classify
from cotkit.programs.extract import Extract
from cotkit.programs.module_outputs import as_prediction, reasoning_field
from cotkit.programs.predict import PlainPredict
from cotkit.records import (
    ChosenDemo,
    Compilation,
    Renumbering,
    Row,
    RowLog,
    RunFolder,
    cost_of,
    demo_question,
    example_row_key,
    make_demo,
    make_row,
    row_grades,
    row_outputs,
    status_of,
    verdict,
)
from cotkit.selectors import Pool, Trace
from cotkit.selectors.cascade import Unlabelled
from cotkit.selectors.pool import Metric, PoolRow, PoolStore
from cotkit.selectors.selection import REASON_KEY
from cotkit.selectors.traces import question_key
from cotkit.selectors.trainset import inputs_of, parameters_of

# A server that fails on a few questions alone, in this many commands, has no outage: it refuses them.
_TRIES_TO_GIVE_UP = 3
_FEW = 0.1


class LoggedPool(NamedTuple):
    """A pool, with what demos.json records of it."""

    pool: Pool
    cost: Cost
    name: str | None = None
    teacher: str | None = None


def draw_logged_pool(job: Job, answerer: Answerer, log: RowLog) -> LoggedPool:
    """Return the job's pool as the answerer's model writes it, asking only for the rows that `log` lacks."""
    program, questions = build_program(job), pool_questions(job)
    teacher = answerer.lm.backend.name if answerer.lm and job.is_taught else None
    log.write(Renumbering(log, dict(enumerate(map(example_row_key, questions)))).rows())
    earlier = {row["id"]: row for row in log}
    failed = {position: row.get("tries", 1) for position, row in earlier.items() if row["status"] == "failed"}
    few = max(_FEW * len(questions), 1)
    hopeless = {
        position for position, tries in failed.items() if tries >= _TRIES_TO_GIVE_UP and len(failed) <= few
    }
    kept = {
        position: _read_pool_row(row, questions[position], job, program)
        for position, row in earlier.items()
        if position not in failed or position in hopeless
    }
    title = f"{job.task_label}, pool" + (f" by {teacher}" if teacher else "")
    try:
        with answerer.writing(log, title, len(kept), len(questions)) as keep:
            pool = draw_pool(job, questions, _LogStore(job, questions, kept, failed, keep))
    except OutageError as error:
        raise ModelError(f"{error} Finished rows are kept.") from error

    cost = Cost()
    for row in log:
        cost.add(cost_of(row))
    # Demos are picked once for good, so many refusals get a second chance.
    if len(pool.errors) - len(failed) > _FEW * len(questions):
        raise ModelError(
            f"{len(pool.errors)} of the pool's {len(questions)} questions failed, as with {pool.errors[0]}. "
            "Repeat the command to retry them; any that are refused again are left out."
        )
    return LoggedPool(pool, cost, log.path.stem, teacher)


def pool_questions(job: Job) -> list[dspy.Example]:
    """Return those of the job's pool that its selector wants answered. That may load the embedder."""
    return job.pool if job.sees_labels else build_teleprompter(job).worth_asking(build_program(job), job.pool)


def draw_pool(job: Job, questions: list[dspy.Example], store: PoolStore | None = None) -> Pool:
    """Have the configured model, which is the teacher if there is one, answer the pool's questions."""
    pool = build_teleprompter(job).draw(build_program(job), questions, metric=pool_metric(job), store=store)
    return pool.borrowed() if job.is_taught else pool


def pool_metric(job: Job) -> Metric | None:
    return answer_match if job.sees_labels else None


@dataclass(frozen=True)
class _LogStore:
    """A `PoolStore` in a log of the run folder."""

    job: Job
    questions: list[dspy.Example]
    rows: dict[int, PoolRow]
    tries: dict[int, int]
    write: Callable[[Row], None]

    def kept(self) -> dict[int, PoolRow]:
        return self.rows

    def keep(self, position: int, drawn: PoolRow) -> None:
        example, task = self.questions[position], self.job.task
        outputs = Outputs(task.outputs)
        details: dict[str, Any]
        if drawn.error:
            tries = self.tries.get(position, 0) + 1
            details = {"status": "failed", "error": drawn.error, "outage": drawn.outage, "tries": tries}
        elif self.job.entry.program is None and self.job.method.reasons:
            [trace] = drawn.traces["self"]
            outputs = trace.typed(task.outputs)
            status = status_of(outputs, cut_off=trace.cut_off)
            details = {"status": status, "rationale": trace.rationale, "cut_off": trace.cut_off}
        else:
            traces = {name: [trace.dump() for trace in own] for name, own in drawn.traces.items()}
            details = {"status": "answered", "traces": traces}
        golds, choices = golds_of(example, task) if "rationale" in details else {}, example.get("choices", ())
        self.write(make_row(position, example.inputs(), outputs, golds, choices, drawn.cost, **details))


def _read_pool_row(row: Row, question: dspy.Example, job: Job, program: dspy.Module) -> PoolRow:
    if row["status"] == "failed":
        return PoolRow({}, row["error"])
    if "traces" in row:
        return PoolRow({name: [Trace(**each) for each in own] for name, own in row["traces"].items()})
    types = job.task.outputs
    inputs = inputs_of(question, parameters_of(program))
    prediction = as_prediction(replace(row_outputs(row, types), remarks=dict(row)))
    trace = Trace.of_call(program, "rationale", inputs, prediction)
    return PoolRow({"self": [replace(trace, wrong=verdict(row_grades(row, types)) is False)]})


def compile_job(
    job: Job, answerer: Answerer, logged: LoggedPool | None, folder: RunFolder | None = None
) -> tuple[dspy.Module, Compilation | None]:
    """Return the job's program with its demos. With no pool, a teleprompter gets the questions themselves."""
    program = build_program(job)
    compilation = Compilation([], Cost())
    if logged:
        compilation = replace(compilation, pool_cost=logged.cost, pool=logged.name, teacher=logged.teacher)

    if job.needs_pool:
        trainset = logged.pool if logged else [_in_own_terms(example, program, job) for example in job.pool]
        with answerer.asking(), answerer.progress.phases(job.task_label, job.label), metered() as cost:
            started = time.monotonic()
            program = _compiled(job, program, trainset, answerer.lm, folder)
            cost.seconds = time.monotonic() - started
        taught = list(map(example_row_key, job.pool)) if job.sees_labels else []
        compilation = replace(compilation, cost=cost, taught=taught)

    demos = _chosen_demos(job, program)
    if answerer.lm and demos:
        _check_context(job, program, answerer.lm)
    if isinstance(program, Cascade) and job.needs_pool:
        answerer.progress.say(f"{job.task_label}, {job.label}: {program.blend.note}")
    for selection in list(getattr(program, "selections", {}).values())[:1]:
        compilation = replace(
            compilation, vocabulary=selection.vocabulary, points=selection.points, note=selection.note
        )
    return program, replace(compilation, demos=demos) if demos or job.needs_pool else None


def _compiled(
    job: Job, program: dspy.Module, trainset: Any, lm: LM | None, folder: RunFolder | None
) -> dspy.Module:
    outages = lm.outages if lm else 0
    try:
        teleprompter = build_teleprompter(job)
        table = {"unlabelled": _unlabelled(job, program, folder)} if job.cascade_selector else {}
        compiled = teleprompter.compile(program, trainset=trainset, **table)
    except Exception as error:
        if isinstance(error, Error) or (job.entry.teleprompter is None and job.settings.pattern is None):
            raise
        remedy = (
            "Mend it, and repeat the command"
            if job.selector
            else "If it needs the pool's labels, set labels = true"
        )
        raise InputError(
            f"Your code failed to compile {job.label}: {type(error).__name__}: {error}. {remedy}."
        ) from error
    if lm:
        # DSPy's own optimizers take a failed request for a wrong answer, and carry on.
        if lm.outages > outages:
            raise ModelError(f"An outage fell in the compile of {job.label}. Repeat the command.")
        lm.verify()
    return compiled


def _unlabelled(job: Job, program: dspy.Module, folder: RunFolder | None) -> Unlabelled:
    parameters, scored = parameters_of(program), set(job.scored)
    rows = [inputs_of(example, parameters) for example in job.task.examples]
    others = [row_text(row) for at, row in enumerate(rows) if at not in scored]
    embed = partial(stored_vectors, folder, embedder=job.settings.embedder) if folder else None
    return Unlabelled([rows[at] for at in job.scored] or rows, others, embed)


def _in_own_terms(example: dspy.Example, program: dspy.Module, job: Job) -> dspy.Example:
    inputs = inputs_of(example, parameters_of(program))
    return dspy.Example(inputs | golds_of(example, job.task)).with_inputs(*inputs)


def _chosen_demos(job: Job, program: dspy.Module) -> list[ChosenDemo]:
    fields = ((each, reasoning_field(each) or "") for each in program.predictors())
    traces = [
        (Trace.of_call(predictor, reasoning, demo, demo), demo.get(REASON_KEY) or {})
        for predictor, reasoning in fields
        for demo in predictor.demos
        if demo.get(reasoning) or isinstance(predictor, Classify | Extract)
    ]
    if not traces:
        return []
    # Selection is over, so the labels can be looked up now, for the report alone.
    task = job.task
    known = {example_key(example): example for example in (*task.train, *task.examples)}
    scored = {example_key(task.examples[position]) for position in job.scored}
    demos = []
    for trace, reason in traces:
        key = question_key(trace.question)
        example = known.get(key, dspy.Example())
        inputs = {name: value for name, value in trace.inputs.items() if name != "choices"}
        outputs = dict.fromkeys(task.outputs, trace.answer) if len(task.outputs) == 1 else trace.outputs
        graded = (golds_of(example, task), task.outputs, example.get("choices", ()))
        demos.append(make_demo(inputs, trace.rationale, outputs, *graded, **reason, scored=key in scored))
    return demos


def with_demos_regraded(compilation: Compilation, task: Task, scored: Sequence[int]) -> Compilation:
    """Look each demo up in data that has changed. One whose row has gone keeps the gold that it had."""
    questions = [demo_question(dict(example.inputs().items())) for example in task.examples]
    examples, asked = dict(zip(questions, task.examples, strict=True)), {questions[at] for at in scored}
    demos = []
    for demo in compilation.demos:
        example = examples.get(demo.question)
        graded = demo if example is None else demo.with_golds(golds_of(example, task), task.outputs)
        demos.append(replace(graded, scored=demo.question in asked))
    return replace(compilation, demos=demos)


def _check_context(job: Job, program: dspy.Module, lm: LM) -> None:
    """Stop if a typical question leaves no room for a full reply. A very long one fails alone, later."""
    room = lm.backend.context_length
    reply = job.settings.max_tokens if "max_tokens" in job.method.settings else 1
    rows = job.scored or range(len(job.task.examples))
    _, typical = median_low((len(example_key(job.task.examples[at])), at) for at in rows)
    for predictor in program.predictors():
        if not (room and isinstance(predictor, PlainPredict) and predictor.demos):
            continue
        try:
            inputs = inputs_of(job.task.examples[typical], parameters_of(predictor))
        except InputError:
            continue  # A later step of a program, whose inputs are not the task's.
        prompt = predictor.prompt_tokens(lm, **inputs)
        if prompt and prompt + reply > room:
            raise InputError(
                f"The prompt of {job.label} overflows the model's context of {room:,} tokens: its "
                f"{len(predictor.demos)} demos and a question take {prompt:,}, "
                f"and the reply up to {reply:,}. "
                "Lower --k or --max-tokens, or serve the model with a longer context."
            )
