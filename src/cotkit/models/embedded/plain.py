"""The plain path, for any architecture: transformers' `generate`, one request at a time."""

from collections import deque

import torch
from transformers import GenerationConfig, PreTrainedModel

from cotkit.errors import RequestError
from cotkit.models.embedded.reply_job import Job


class PlainRunner:
    """Lets `generate` keep the model's state, while the job chooses each token and when to stop."""

    def __init__(self, model: PreTrainedModel) -> None:
        # The model's own defaults, such as a repetition penalty, would change the logits that a job sees.
        model.generation_config = GenerationConfig(do_sample=False, use_cache=True)
        self._model = model
        self._waiting: deque[Job] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def add(self, job: Job) -> None:
        self._waiting.append(job)

    def step(self) -> None:
        job = self._waiting.popleft()
        if job.done.is_set():
            return

        def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            forced = torch.full_like(logits, -torch.inf)
            if not job.done.is_set():
                forced[0, job.advance(logits[0].float().cpu().numpy())] = 0
            return forced

        def is_done(tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            return torch.tensor([job.done.is_set()], device=tokens.device)

        prompt = torch.tensor(job.tokens, device=self._model.device)[None]
        try:
            self._model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                max_new_tokens=job.room,
                logits_processor=[choose],
                stopping_criteria=[is_done],
            )
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            job.fail(RequestError(f"The model failed on this request: {error}"))
