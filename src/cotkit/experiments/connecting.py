"""Connect to the models of an experiment, and set them up for each job."""

from cotkit.errors import InputError, ModelError, RequestError
from cotkit.experiments.job import Job
from cotkit.experiments.settings import Resampling
from cotkit.models import LM, connect


def connect_for(job: Job) -> LM:
    settings = job.settings
    name = job.model.name
    if name and not settings.url and name.startswith("."):
        name = str(job.code.base / name)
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
    sample = {"rollout_id": job.seed} if settings.temperature or job.method.takes(Resampling) else {}
    return lm.copy(
        temperature=settings.temperature, max_tokens=settings.max_tokens, cache=settings.cache, **sample
    )
