"""Give a job's program its demos, and record how they were chosen."""

import time
from dataclasses import replace
from statistics import median_low
from typing import Any, cast

import dspy

from cotkit.answers import Kind
from cotkit.errors import Error, InputError, ModelError
from cotkit.experiments import sampling
from cotkit.experiments.answering import Asker
from cotkit.experiments.job import Job
from cotkit.metrics.grading import answer_match, is_correct, typed_answer
from cotkit.models import LM, Cost, embed, metered
from cotkit.programs import CoT
from cotkit.programs.predict import PlainPredict
from cotkit.records.folder import ChosenDemo, Compilation
from cotkit.records.rows import RowLog, cost_of
from cotkit.selectors import Pool, Trace
from cotkit.selectors.selection import REASON
from cotkit.selectors.traces import question_key, reasoning_field
from cotkit.selectors.trainset import inputs_of, parameters_of

_TOLERATED_SHARE = 0.1


def compile_job(
    job: Job, asker: Asker, pool_log: RowLog, ready: Pool | None = None
) -> tuple[dspy.Module, Compilation | None]:
    """Return the job's program with its demos. Jobs that are given one `pool_log` share its replies."""
    program = job.program(asker.kind)
    cost, pool_cost, shared = Cost(), Cost(), None
    if job.needs_pool:
        trainset: Any = ready
        if ready is None and job.method.selector and job.entry.program is None:
            trainset, pool_cost = _logged_pool(job, program, asker, pool_log)
            shared = pool_log.path.stem
        elif ready is None:
            asker.load()
            trainset = [_in_own_terms(example, program) for example in job.pool]
        started = time.monotonic()
        with dspy.context(lm=asker.lm), metered() as cost:
            program = _compiled(job, program, trainset)
        cost.seconds = time.monotonic() - started

    demos = _chosen_demos(job, program, asker.kind)
    if asker.lm and demos:
        _check_context(job, program, asker.lm)
    if not (demos or job.needs_pool):
        return program, None
    compilation = Compilation(demos, cost, pool_cost, shared)
    for selection in list(getattr(program, "selections", {}).values())[:1]:
        compilation = replace(
            compilation, vocabulary=selection.vocabulary, points=selection.points, note=selection.note
        )
    return program, compilation


def load_embedder(job: Job, program: dspy.Module) -> None:
    """Load the embedder if the job uses one, so that a wrong name stops early and no timing includes it."""
    if embedder := getattr(program, "embedder", "embedder" in job.method.uses and job.settings.embedder):
        embed([""], embedder)


def _logged_pool(job: Job, program: dspy.Module, asker: Asker, log: RowLog) -> tuple[Pool, Cost]:
    asked_before = log.failures().keys()
    asker.fill(log, program, dict(enumerate(job.pool)), f"{job.task_label}, pool")
    pool, cost, newly_failed = Pool({"self": []}), Cost(), 0
    for row in log:
        cost.add(cost_of(row))
        if row["status"] == "failed":
            pool.errors.append(row["error"])
            newly_failed += row["id"] not in asked_before
        else:
            trace = Trace.of_call(cast(CoT, program), "rationale", row, row)
            pool.traces["self"].append(replace(trace, wrong=row.get("correct") is False))
    # Demos are picked once for good, so an outage must not decide them.
    if newly_failed > _TOLERATED_SHARE * len(job.pool):
        raise ModelError(
            f"{newly_failed} of the pool's {len(job.pool)} questions failed. The first: {pool.errors[0]} "
            "Repeat the command to retry them; any that fail again are left out."
        )
    return pool, cost


def _compiled(job: Job, program: dspy.Module, trainset: Any) -> dspy.Module:
    try:
        if job.method.selector and job.sees_labels and not isinstance(trainset, Pool):
            trainset = Pool.draw(program, trainset, metric=answer_match, concurrency=job.settings.concurrency)
        return job.teleprompter().compile(program, trainset=trainset)
    except Exception as error:
        if isinstance(error, Error) or (job.entry.teleprompter is None and job.settings.pattern is None):
            raise
        raise InputError(
            f"Your code failed to compile {job.label}: {type(error).__name__}: {error}. "
            "If it needs the pool's labels, set labels = true."
        ) from error


def _in_own_terms(example: dspy.Example, program: dspy.Module) -> dspy.Example:
    inputs = inputs_of(example, parameters_of(program))
    labels = {name: example[name] for name in ("answer", "score") if name in example}
    return dspy.Example(**inputs | labels).with_inputs(*inputs)


def _chosen_demos(job: Job, program: dspy.Module, kind: str) -> list[ChosenDemo]:
    traces = [
        (Trace.of_call(predictor, reasoning, demo, demo), demo.get(REASON) or {})
        for predictor in program.predictors()
        if (reasoning := reasoning_field(predictor))
        for demo in predictor.demos
        if demo.get(reasoning)
    ]
    if not traces:
        return []
    # Selection is over, so the labels can be looked up now, for the report alone.
    known = {sampling.key_of(example): example for example in (*job.task.train, *job.task.examples)}
    scored = {sampling.key_of(job.task.examples[position]) for position in job.scored}
    demos = []
    for trace, reason in traces:
        key = question_key(trace.question)
        correct = None
        if "answer" in known.get(key, ()):
            choices = known[key].get("choices", ())
            answer = typed_answer(trace.answer, cast(Kind, kind), choices)
            correct = is_correct(answer, known[key].answer, cast(Kind, kind), choices)
        demos.append(
            ChosenDemo(
                trace.question, trace.rationale, trace.answer, **reason, correct=correct, scored=key in scored
            )
        )
    return demos


def _check_context(job: Job, program: dspy.Module, lm: LM) -> None:
    """Stop if a typical question leaves no room for a full reply. A very long one fails alone, later."""
    room, reply = lm.backend.context_length, job.settings.max_tokens
    rows = job.scored or range(len(job.task.examples))
    _, typical = median_low((len(sampling.key_of(job.task.examples[at])), at) for at in rows)
    for predictor in program.predictors():
        if not (room and isinstance(predictor, PlainPredict) and predictor.demos):
            continue
        inputs = inputs_of(job.task.examples[typical], parameters_of(predictor))
        prompt = predictor.prompt_tokens(lm, **inputs)
        if prompt and prompt + reply > room:
            raise InputError(
                f"The prompt of {job.label} overflows the model's context of {room:,} tokens: its "
                f"{len(predictor.demos)} demos and a question take {prompt:,}, "
                f"and the reply up to {reply:,}. "
                "Lower --k or --max-tokens, or serve the model with a longer context."
            )
