"""Learn from a model's refusals what it lacks, and ask in a way that it takes."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from dspy.lm15 import Message, Request, TextPart

from cotkit.errors import RequestError
from cotkit.models.request_options import CONTINUE, options_of, with_options

T = TypeVar("T")

_NO_SYSTEM = re.compile(
    r"system['\"]? (?:role|message|prompt|turn)|\broles?\b.{0,40}\bsystem\b|roles must alternate"
    r"|only .?user.? and .?assistant|(?:developer|system) instruction",
    re.IGNORECASE,
)
_NO_PREFILL = re.compile(
    rf"{CONTINUE}|add_generation_prompt|(?:final|last) message"
    r"|support.*prefill|prefill.*(?:support|compatible)",
    re.IGNORECASE,
)
_LOGPROBS = re.compile(r"log.?prob", re.IGNORECASE)


class PrefillError(RequestError):
    """The model will not continue a message of its own. The caller can say the same in the user's turn."""


class Concessions:
    def __init__(self, most_logprobs: int | None = None) -> None:
        self._most_logprobs = most_logprobs
        self._lacks_system_role = False
        self._continues: bool | None = None

    def through(self, send: Callable[[Request], T], request: Request) -> T:
        """Return what `send` gives for `request`, or for the nearest to it that the model takes."""
        if self._lacks_system_role:
            request = _without_system_turn(request)
        if self._most_logprobs and (request.config.logprobs or 0) > self._most_logprobs:
            request = with_options(request, logprobs=self._most_logprobs)
        continued = options_of(request).get(CONTINUE)
        if continued and self._continues is False:
            raise PrefillError(f"{request.model} does not take {CONTINUE}.")
        try:
            result = send(request)
        except RequestError as refusal:
            cause = str(refusal)
            if continued and _NO_PREFILL.search(cause):
                self._continues = bool(self._continues)  # If it ever has, this one message was at fault.
                raise PrefillError(cause) from None
            if most := _logprobs_allowed(cause, asked=request.config.logprobs or 0):
                self._most_logprobs = most
                return self.through(send, request)
            if not (request.system and _NO_SYSTEM.search(cause)):
                raise
            result = self.through(send, _without_system_turn(request))
            self._lacks_system_role = True
        if continued and result is not None:
            self._continues = True
        return result


def _without_system_turn(request: Request) -> Request:
    if not request.system:
        return request
    system = (TextPart(request.system),) if isinstance(request.system, str) else request.system
    first, *later = request.messages
    if first.role != "user":
        return replace(request, system=None, messages=(Message.user(system), first, *later))
    parts = (*system, *first.parts)
    if all(isinstance(part, TextPart) for part in parts):
        parts = (TextPart("\n\n".join(part.text for part in parts)),)
    return replace(request, system=None, messages=(Message.user(parts), *later))


def _logprobs_allowed(cause: str, asked: int) -> int:
    """Return the maximum that a refusal names, or 0.

    >>> _logprobs_allowed("Requested sample logprobs of 20, which is greater than max allowed: 5", asked=20)
    5
    """
    if not _LOGPROBS.search(cause):
        return 0
    numbers = map(int, re.findall(r"(?<![\w.])\d{1,2}(?!\.?\w)", re.sub(r"https?://\S+", "", cause)))
    return max((number for number in numbers if number < asked), default=0)
