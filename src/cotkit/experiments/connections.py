"""Connect to the models of an experiment: the language models that answer and teach, and the encoders."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import dspy
from dspy.clients.requests import generation_options
from dspy.lm15 import Response

from cotkit.errors import InputError, ModelError, RequestError
from cotkit.experiments.job import Job
from cotkit.experiments.spec import ModelEntry, Settings
from cotkit.models import DEFAULT_MODEL, LM, Cost, embed, embedder_identity
from cotkit.models.backend import Backend
from cotkit.models.cost import charge
from cotkit.models.dialects import Dialect
from cotkit.models.encoders import cross_encoder_identity, entailments, similarities
from cotkit.programs import connect

_TEACHER_KEY = "TEACHER_API_KEY"

_SETTLED_ON_CONNECTING = ("url", "thinking", "dtype", "device", "timeout", "retries")


class Connections(ExitStack):
    """Connects to each model once, and closes them all at the end. No weights are loaded until needed.

    Args:
        precisions: the type in which each embedded model began a run folder, by its name or label.
    """

    def __init__(self, precisions: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self._precisions = precisions or {}
        self._students: dict[int, LM] = {}
        self._teachers: dict[tuple[str | None, ...], LM] = {}

    def connect(self, job: Job) -> None:
        settings, entry = job.settings, id(job.model)
        if job.needs_model and entry not in self._students:
            self._students[entry] = job.model.lm or self._connected(
                job, job.model.name, settings.url, job.model.label, thinking=settings.thinking
            )
        if job.is_taught and _teacher_of(job) not in self._teachers:
            self._teachers[_teacher_of(job)] = self._connected_teacher(job)

    def student(self, job: Job) -> LM | None:
        """Return the model of the job's entry, if any of that entry's jobs needs one."""
        return self._students.get(id(job.model))

    def models_for(self, job: Job) -> tuple[LM | None, LM | None]:
        """Return the job's student and teacher, each set up with the job's sampling."""
        student = self.student(job)
        teacher = self._teachers[_teacher_of(job)] if job.is_taught else None
        return student and _with_sampling(job, student), teacher and _with_sampling(job, teacher)

    def _connected_teacher(self, job: Job) -> LM:
        settings = job.settings
        if settings.url and not settings.teacher_url:
            with suppress(InputError):  # The student's server has no such model, so it is one to embed.
                return self._connected(job, settings.teacher, settings.url)
        try:
            return self._connected(job, settings.teacher, settings.teacher_url, key_variable=_TEACHER_KEY)
        except InputError as error:
            raise InputError(f"Cannot use the teacher. {error}") from error

    def _connected(
        self, job: Job, name: str | None, url: str | None, label: str | None = None, **options: Any
    ) -> LM:
        settings = job.settings
        if url == settings.url or not url:  # A teacher's server is not bound by the student's dtype.
            options |= {"dtype": settings.dtype, "device": settings.device}
        if not url:
            name = str(job.code.base / name) if name and name.startswith(".") else name or DEFAULT_MODEL
            if settings.dtype == "auto":
                options["dtype"] = self._precisions.get(label or name, "auto")
        try:
            lm = connect(name, url=url, timeout=settings.timeout, num_retries=settings.retries, **options)
        except (ModelError, RequestError) as error:
            # Nothing has run yet, so a server that is not there is a wrong address or key.
            raise InputError(str(error)) from error
        self.callback(lm.backend.close)
        return lm


def _teacher_of(job: Job) -> tuple[str | None, ...]:
    return job.settings.teacher, job.settings.teacher_url, job.settings.url


def _with_sampling(job: Job, lm: LM) -> LM:
    """Return a copy of `lm` with the job's sampling. Each seed has samples of its own in the cache."""
    settings = job.settings
    sample = {"rollout_id": job.seed} if settings.temperature or "samples" in job.method.settings else {}
    return lm.copy(
        temperature=settings.temperature, max_tokens=settings.max_tokens, cache=settings.cache, **sample
    )


class EncoderRole(NamedTuple):
    """How an encoder in this role is identified by its name, and tried on an empty text."""

    identity: Callable[[str], str]
    trial: Callable[[str], object]


ENCODER_ROLES = {
    "embedder": EncoderRole(embedder_identity, partial(embed, [""])),
    "cross_encoder": EncoderRole(cross_encoder_identity, partial(similarities, [("", "")])),
    "entailer": EncoderRole(cross_encoder_identity, partial(entailments, [("", "")])),
}


def load_encoders(names: Mapping[str, str]) -> None:
    """Try each, so that a wrong one stops a job before any request, and no row's time includes loading."""
    for role, name in names.items():
        ENCODER_ROLES[role].trial(name)


def borrowed_model(lm: dspy.BaseLM, options: dict[str, Any]) -> ModelEntry:
    """Return the entry for `lm`. It keeps its own sampling and cache, unless `options` say otherwise."""
    if settled := [name for name in _SETTLED_ON_CONNECTING if name in options]:
        raise InputError(
            f"{lm.model} is connected already, so {settled[0]}= cannot apply to it. "
            "Give that to cotkit.connect, or name a model here with model= or url=."
        )
    own = {name: lm.kwargs.get(name) for name in ("temperature", "max_tokens")} | {"cache": lm.cache}
    settings = {
        name: value
        for name, value in own.items()
        if name not in options and value not in (None, Settings.model_fields[name].default)
    }
    if not isinstance(lm, LM):
        # A copy of its own class keeps whatever DSPy's adapters ask of it.
        lm = lm.copy()
        lm.__class__ = type(type(lm).__name__, (_PlainLM, type(lm)), {})
    return ModelEntry.of(lm, **settings)


class _PlainLM(dspy.BaseLM):
    """What a run asks of cotkit's `LM`, for any other. Its weights are known by their name alone."""

    gives_logprobs = True
    outages = 0  # Each borrowed LM has a class of its own, so that its copies share the count.

    @property
    def backend(self) -> Backend:
        return Backend(self.model, Dialect())

    def identity(self, concurrency: int = 1) -> dict[str, Any]:
        # Any option but a number may hold a key.
        sampling = {
            name: each for name, each in generation_options(self).items() if isinstance(each, int | float)
        }
        return {"weights": self.model, "sampling": sampling}

    def verify(self) -> None:
        """There is no probe."""

    def copy(self, **options: Any) -> Any:
        if "max_completion_tokens" in self.kwargs:  # A reasoning model, which takes only its own sampling.
            options = {
                name: each for name, each in options.items() if name not in ("temperature", "max_tokens")
            }
        return super().copy(**options)

    def __call__(self, *prompt: Any, **options: Any) -> Any:
        try:
            reply = super().__call__(*prompt, **options)
        except dspy.LMError as error:
            if dspy.is_retryable_lm_error(error):
                type(self).outages += 1
            raise
        usage = reply.usage if isinstance(reply, Response) else None
        tokens = (usage.input_tokens or 0, usage.output_tokens or 0) if usage else (0, 0)
        charge(Cost(1, 0, *tokens))
        return reply
