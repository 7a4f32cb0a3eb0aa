"""Hold a plain-text dialogue with a model from inside `dspy.Predict`.

DSPy's own adapters ask for tagged fields, which small models get wrong, and they hide why a reply
ended. A program here is a generator instead: it yields what to ask, is sent each reply, and returns
its outputs. The adapter does the asking, so one dialogue serves both `forward` and `aforward`.
"""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.clients.call_result import response_text
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Request, Response, ThinkingPart, TokenLogprob

from cotkit.answers import split_thought
from cotkit.models import LM


@dataclass(frozen=True)
class Ask:
    prompt: Prompt
    options: dict[str, Any] = field(default_factory=dict)  # These override the program's and the model's.
    prefill: str = ""  # Words put in the model's mouth, for it to continue.
    vllm_options: dict[str, Any] = field(default_factory=dict)  # Left out where they would be refused.

    def after(self, reply: str, cue: str, max_tokens: int) -> "Ask":
        """Return the request that has the model go on from its `reply` with the words `cue`."""
        written = " ".join(filter(None, [self.prefill, reply]))
        return Ask(self.prompt, {"temperature": 0.0}, f"{written}\n{cue}", {"max_tokens": max_tokens})


@dataclass(frozen=True)
class Reply:
    text: str  # Without the thought.
    thought: str = ""
    cut_off: bool = False
    logprobs: Sequence[TokenLogprob] = ()

    @classmethod
    def of(cls, response: Response) -> "Reply":
        thought, text = split_thought(response_text(response) or "")
        apart = "".join(part.text for part in response.message.parts if isinstance(part, ThinkingPart))
        return cls(
            text.strip(),
            (apart or thought).strip(),
            response.finish_reason == "length",
            response.logprobs or (),
        )

    @property
    def continuation(self) -> str:
        """A server with a reasoning parser files a continued message as thought."""
        return self.text or self.thought


Dialogue = Generator[Ask, Reply, dict[str, Any]]


class PlainAdapter(dspy.Adapter):
    def __init__(
        self, dialogue: Callable[[type[dspy.Signature], list[Any], dict[str, Any]], Dialogue]
    ) -> None:
        super().__init__()
        self._dialogue = dialogue
        # Not at import, which must change nothing. A logger holds a filter once, however often it is added.
        logging.getLogger("dspy.clients.lm").addFilter(_is_not_our_cut_off)

    def format(self, signature: type[dspy.Signature], demos: list[Any], inputs: dict[str, Any]) -> Prompt:
        return _with_prefill(next(self._dialogue(signature, demos, inputs)), continues=True)

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: Any,
        demos: list[Any],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        completions = []
        for options in _samples(lm, lm_kwargs):
            dialogue = self._dialogue(signature, demos, inputs)
            try:
                ask = next(dialogue)
                while True:
                    ask = dialogue.send(Reply.of(lm(**_call(lm, ask, options))))
            except StopIteration as finished:
                completions.append(finished.value)
        return completions

    async def acall(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: Any,
        demos: list[Any],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        completions = []
        for options in _samples(lm, lm_kwargs):
            dialogue = self._dialogue(signature, demos, inputs)
            try:
                ask = next(dialogue)
                while True:
                    ask = dialogue.send(Reply.of(await lm.acall(**_call(lm, ask, options))))
            except StopIteration as finished:
                completions.append(finished.value)
        return completions


def _samples(lm: dspy.BaseLM, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    settings = lm.kwargs | options
    yield options
    for sample in range(1, settings.get("n") or 1):
        yield options | {"rollout_id": f"{settings.get('rollout_id')}/{sample}"}


def _call(lm: dspy.BaseLM, ask: Ask, options: dict[str, Any]) -> dict[str, Any]:
    return {
        "prompt": request_for(lm, ask, options),
        "cache": options.get("cache"),
        "rollout_id": options.get("rollout_id"),
    }


def request_for(lm: dspy.BaseLM, ask: Ask, options: dict[str, Any]) -> Request:
    is_vllm = isinstance(lm, LM) and lm.source.vllm_options
    options = options | ask.options
    if is_vllm:
        options |= ask.vllm_options
        if ask.prefill:
            options |= {"continue_final_message": True, "add_generation_prompt": False}
    return build_request(lm, _with_prefill(ask, continues=is_vllm), options)


def _with_prefill(ask: Ask, *, continues: bool) -> Prompt:
    if not ask.prefill:
        return ask.prompt
    *earlier, question = ask.prompt.messages
    if continues:
        return Prompt((*earlier, question, Message.assistant(ask.prefill)), ask.prompt.system)
    # A server that cannot continue a message gets the same words from the user.
    return Prompt((*earlier, Message.user(f"{question.text}\n{ask.prefill}")), ask.prompt.system)


def _is_not_our_cut_off(record: logging.LogRecord) -> bool:
    """These programs report a cut-off reply in their result, and some ask for one token on purpose."""
    return not (isinstance(dspy.settings.adapter, PlainAdapter) and "truncated" in str(record.msg))
