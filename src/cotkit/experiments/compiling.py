"""Give a job's program its demos, and record how they were chosen."""

import time
from dataclasses import replace
from statistics import median_low
from typing import Any

import dspy

from cotkit.errors import Error, InputError, ModelError
from cotkit.experiments.answering import Asker
from cotkit.experiments.drawing import golds_of, key_of
from cotkit.experiments.job import Job
from cotkit.experiments.pool_log import LoggedPool
from cotkit.experiments.settings import Sampling
from cotkit.models import LM, Cost, metered
from cotkit.programs.classify import Classify
from cotkit.programs.predict import PlainPredict
from cotkit.programs.rationales import reasoning_field
from cotkit.records import ChosenDemo, Compilation, make_demo
from cotkit.selectors import Trace, phases
from cotkit.selectors.selection import REASON
from cotkit.selectors.traces import question_key
from cotkit.selectors.trainset import inputs_of, parameters_of


def compile_job(job: Job, asker: Asker, logged: LoggedPool | None) -> tuple[dspy.Module, Compilation | None]:
    """Return the job's program with its demos. With no pool, a teleprompter gets the questions themselves."""
    program = job.program()
    compilation = Compilation([], Cost())
    if logged:
        compilation = replace(compilation, pool_cost=logged.cost, pool=logged.name, teacher=logged.teacher)

    def counting(phase: str, done: int, total: int) -> Any:
        return asker.progress.counting(f"{job.task_label}, {job.label}, {phase}", done, total)

    if job.needs_pool:
        trainset = logged.pool if logged else [_in_own_terms(example, program, job) for example in job.pool]
        with asker.asking(), phases.reporting(counting), metered() as cost:
            started = time.monotonic()
            program = _compiled(job, program, trainset, asker.lm)
            cost.seconds = time.monotonic() - started
        compilation = replace(compilation, cost=cost)

    demos = _chosen_demos(job, program)
    if asker.lm and demos:
        _check_context(job, program, asker.lm)
    for selection in list(getattr(program, "selections", {}).values())[:1]:
        compilation = replace(
            compilation, vocabulary=selection.vocabulary, points=selection.points, note=selection.note
        )
    return program, replace(compilation, demos=demos) if demos or job.needs_pool else None


def _compiled(job: Job, program: dspy.Module, trainset: Any, lm: LM | None) -> dspy.Module:
    outages = lm.outages if lm else 0
    try:
        compiled = job.teleprompter().compile(program, trainset=trainset)
    except Exception as error:
        if isinstance(error, Error) or (job.entry.teleprompter is None and job.settings.pattern is None):
            raise
        raise InputError(
            f"Your code failed to compile {job.label}: {type(error).__name__}: {error}. "
            "If it needs the pool's labels, set labels = true."
        ) from error
    if lm:
        # DSPy's own optimizers take a failed request for a wrong answer, and carry on.
        if lm.outages > outages:
            raise ModelError(f"An outage fell in the compile of {job.label}. Repeat the command.")
        lm.verify()
    return compiled


def _in_own_terms(example: dspy.Example, program: dspy.Module, job: Job) -> dspy.Example:
    inputs = inputs_of(example, parameters_of(program))
    return dspy.Example(inputs | golds_of(example, job.task)).with_inputs(*inputs)


def _chosen_demos(job: Job, program: dspy.Module) -> list[ChosenDemo]:
    fields = ((each, reasoning_field(each) or "") for each in program.predictors())
    traces = [
        (Trace.of_call(predictor, reasoning, demo, demo), demo.get(REASON) or {})
        for predictor, reasoning in fields
        for demo in predictor.demos
        if demo.get(reasoning) or isinstance(predictor, Classify)
    ]
    if not traces:
        return []
    # Selection is over, so the labels can be looked up now, for the report alone.
    task = job.task
    known = {key_of(example): example for example in (*task.train, *task.examples)}
    scored = {key_of(task.examples[position]) for position in job.scored}
    demos = []
    for trace, reason in traces:
        key = question_key(trace.question)
        example = known.get(key, dspy.Example())
        inputs = {name: value for name, value in trace.inputs.items() if name != "choices"}
        outputs = dict.fromkeys(task.outputs, trace.answer) if len(task.outputs) == 1 else trace.outputs
        graded = (golds_of(example, task), task.outputs, example.get("choices", ()))
        demos.append(make_demo(inputs, trace.rationale, outputs, *graded, **reason, scored=key in scored))
    return demos


def _check_context(job: Job, program: dspy.Module, lm: LM) -> None:
    """Stop if a typical question leaves no room for a full reply. A very long one fails alone, later."""
    room, reply = lm.backend.context_length, job.settings.max_tokens if job.method.takes(Sampling) else 1
    rows = job.scored or range(len(job.task.examples))
    _, typical = median_low((len(key_of(job.task.examples[at])), at) for at in rows)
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
