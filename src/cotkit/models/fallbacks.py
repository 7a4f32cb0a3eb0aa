"""Learn from a model's refusals what it lacks, and ask in a way that it takes."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from dspy.lm15 import Message, Request, TextPart

from cotkit.errors import OutageError, RequestError
from cotkit.models.backend import options_of, with_options
from cotkit.models.dialects import CONTINUE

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
LOGPROBS = re.compile(r"log.?prob", re.IGNORECASE)
_FIXED_TEMPERATURE = re.compile(r"unsupported (?:value|parameter): 'temperature'", re.IGNORECASE)
# What to try where a refusal names no maximum of alternatives. The last is no log-probabilities at all.
_FEWER_LOGPROBS = (5, 0, -1)


class PrefillError(RequestError):
    """The model will not continue a message of its own. The caller can say the same in the user's turn."""


@dataclass(frozen=True)
class _Limits:
    max_logprobs: int | None = None
    no_system_role: bool = False
    fixed_temperature: bool = False

    def applied(self, request: Request, *, scored: bool) -> Request:
        """Return the request within these limits. Only a `scored` one may lose its log-probabilities."""
        if self.no_system_role:
            request = _without_system_turn(request)
        if self.fixed_temperature:
            request = with_options(request, temperature=None)
        asked, most = request.config.logprobs, self.max_logprobs
        if asked is not None and most is not None and asked > most and (scored or most > 0):
            request = with_options(request, logprobs=most if most >= 0 else None)
        return request


class Fallbacks:
    """Rewords a refused request: with no system turn, with fewer log-probabilities, or with no temperature.

    A limit that a refusal suggests is remembered only if the reworded request is then answered.
    """

    def __init__(
        self, max_logprobs: int | None, takes_logprobs: Callable[[], bool], drops_system: Callable[[], bool]
    ) -> None:
        self.continues: bool | None = None  # Unknown until it has been asked to.
        self.refused: set[str] = set()  # See `LM.refused`.
        self._takes_logprobs = takes_logprobs
        self._drops_system = drops_system
        self._limits = _Limits(max_logprobs)

    def call(self, send: Callable[[Request], T], request: Request, *, scored: bool = False) -> T:
        """Return what `send` gives for `request`, or for the nearest to it that the model takes."""
        continued = options_of(request).get(CONTINUE)
        if continued and self.continues is False:
            raise PrefillError(f"{request.model} does not take {CONTINUE}.")
        with suppress(OutageError):  # The request itself may fare better than the check.
            if request.system and self._drops_system():
                request = _without_system_turn(request)
        limits, learnt = self._limits, dict[str, Any]()
        while True:
            sent = limits.applied(request, scored=scored)
            try:
                result = send(sent)
                break
            except RequestError as refusal:
                if continued and _NO_PREFILL.search(str(refusal)):
                    self.continues = bool(self.continues)  # If it did before, only this message failed.
                    raise PrefillError(str(refusal)) from None
                learnt |= _limit_in(str(refusal), sent) or self._unnamed_limit(refusal, sent)
                limits = replace(limits, **learnt)
                if limits.applied(request, scored=scored) == sent:
                    raise
        if learnt:
            self._remember(learnt, request.model)
        if continued and result is not None:
            self.continues = True
        return result

    def _unnamed_limit(self, refusal: RequestError, refused: Request) -> dict[str, Any]:
        """A server may refuse log-probabilities without naming them."""
        is_suspect = type(refusal) is RequestError and refused.config.logprobs is not None
        return {"max_logprobs": -1} if is_suspect and not self._takes_logprobs() else {}

    def _remember(self, learnt: dict[str, Any], model: str) -> None:
        before, self._limits = self._limits, replace(self._limits, **learnt)
        if self._limits.fixed_temperature and not before.fixed_temperature:
            logging.getLogger("cotkit").warning("%s takes no temperature, and samples at its own.", model)


def _limit_in(cause: str, refused: Request) -> dict[str, Any]:
    """Return what a refusal says of the model's limits.

    >>> request = with_options(Request("m", (Message.user("Hi."),)), logprobs=20)
    >>> _limit_in("Requested sample logprobs of 20, which is greater than max allowed: 8", request)
    {'max_logprobs': 8}
    """
    if refused.system and _NO_SYSTEM.search(cause):
        return {"no_system_role": True}
    if _FIXED_TEMPERATURE.search(cause):
        return {"fixed_temperature": True}
    if (asked := refused.config.logprobs) is None or not LOGPROBS.search(cause):
        return {}
    numbers = map(int, re.findall(r"(?<![\w.])\d{1,2}(?!\.?\w)", re.sub(r"https?://\S+", "", cause)))
    named = [number for number in numbers if 0 < number < asked]
    return {"max_logprobs": max(named or [number for number in _FEWER_LOGPROBS if number < asked])}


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
