"""Connect to the models of an experiment, and set them up for each job."""

from collections.abc import Sequence

import dspy

from cotkit.answers import Kind, kind_of_replies
from cotkit.errors import InputError, ModelError, RequestError
from cotkit.experiments.job import Job
from cotkit.models import LM, connect
from cotkit.programs import CoT
from cotkit.programs.parallel import in_order

_REPLIES_TO_TELL_A_KIND = 8


def connect_for(job: Job) -> LM:
    settings = job.settings
    name = job.model.name
    if name and not settings.url and name.startswith("."):
        name = str(job.base / name)
    try:
        return connect(
            name,
            url=settings.url,
            thinking=settings.thinking,
            timeout=settings.timeout,
            num_retries=settings.retries,
            dtype=settings.dtype,
            device=settings.device,
        )
    except (ModelError, RequestError) as error:
        # Nothing has run yet, so a server that is not there is a wrong address or key.
        raise InputError(str(error)) from error


def tuned_for(job: Job, lm: LM) -> LM:
    """Return a copy of `lm` with the job's sampling. Each seed has samples of its own in the cache."""
    settings = job.settings
    sample = {"rollout_id": job.seed} if settings.temperature or "samples" in job.method.uses else {}
    return lm.copy(
        temperature=settings.temperature, max_tokens=settings.max_tokens, cache=settings.cache, **sample
    )


def told_kind(job: Job, lm: LM, examples: Sequence[dspy.Example]) -> Kind:
    """Tell the kind of answer from a few zero-shot replies, which the cache then keeps for the run."""
    solver = CoT(layout=job.settings.layout)

    def rationale(example: dspy.Example) -> str | RequestError:
        try:
            return solver(question=example.question).rationale
        except RequestError as error:
            return error

    with dspy.context(lm=lm, trace=None):
        replies = in_order(rationale, examples[:_REPLIES_TO_TELL_A_KIND], job.settings.concurrency)
    if not (rationales := [reply for reply in replies if isinstance(reply, str)]):
        raise ModelError(f"The first questions of {job.task_label} all failed. {replies[0]}")
    return kind_of_replies(rationales)
