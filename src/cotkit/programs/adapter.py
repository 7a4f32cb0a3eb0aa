"""The DSPy adapter of cotkit's programs, which holds a plain-text dialogue with a model.

DSPy's own adapters ask for tagged fields, which small models get wrong, and they hide why a reply
ended. A program here is a generator instead: it yields what to ask, is sent each reply, and returns
its outputs. The adapter does the asking, so one dialogue serves both `forward` and `aforward`.

DSPy has no public way for an adapter to build a request, feed `streamify` or hear from `Refine`, so the
code that leans on how DSPy does those stays in this module.
"""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Request, Response, TextPart, ThinkingPart, TokenLogprob
from dspy.streaming import StatusMessage, StreamResponse
from dspy.streaming.messages import sync_send_to_stream

from cotkit.answers import Outputs, as_json, split_thought
from cotkit.answers.replies import Continuation
from cotkit.decisions import DecidingAdapter, plain_value
from cotkit.errors import RequestError
from cotkit.files import digest
from cotkit.models import LM, TEMPLATE_OPTIONS, PrefillError
from cotkit.models.lm import DEFAULT_MAX_TOKENS
from cotkit.programs.signatures import RATIONALE
from cotkit.programs.templates import PromptTemplate, template_of

_Options = dict[str, Any]  # Of a request, such as `temperature`.
Turn = tuple[str, str]  # What the user asked, and what the model said.

# A plain `dspy.LM` sends neither, and the server would then sample as it likes.
_SAMPLING = {"temperature": 0.0, "max_tokens": DEFAULT_MAX_TOKENS}
_TEMPLATE_NAMES = ("chat_template_kwargs", TEMPLATE_OPTIONS)
NO_THINKING = {TEMPLATE_OPTIONS: {"enable_thinking": False}}
_CONTINUING = {"continue_final_message": True, "add_generation_prompt": False}
_NO_ADVICE = ("", "N/A")


@dataclass(frozen=True)
class Call:
    """What a program was called with. `config` has its own options for requests, without the model's."""

    signature: Any
    demos: list[Any]
    inputs: dict[str, Any]
    config: _Options = field(default_factory=dict)
    lm: Any = None

    @property
    def template(self) -> PromptTemplate:
        return template_of(self.signature)

    @property
    def gives_logprobs(self) -> bool:
        """A plain `dspy.LM` may refuse to give log-probabilities, and would not be asked again without."""
        return getattr(self.lm, "gives_logprobs", False)


def chat(turns: Iterable[Turn], question: str, *system: str) -> Prompt:
    """Lay out demos as turns before the question, so that all requests share them as a prefix."""
    messages = [message for turn in turns for message in _messages(*turn)]
    return Prompt((*messages, Message.user(question)), "\n\n".join(filter(None, system)) or None)


@lru_cache(maxsize=1024)
def _messages(asked: str, said: str) -> tuple[Message, Message]:
    return Message.user(asked), Message.assistant(said)


@dataclass(frozen=True)
class Ask:
    """A request that a program wants made. The adapter leaves out what the model does not take."""

    prompt: Prompt
    options: _Options = field(default_factory=dict)  # These override all others.
    prefill: str = ""  # Words put in the model's mouth, for it to continue.
    vllm_options: _Options = field(default_factory=dict)  # Left out where they would be refused.
    constraint: dict[str, Any] | None = None  # Sent where the model can be held to it.
    fallback: "Ask | None" = None  # What to ask where a message cannot be continued.
    free_if_embedded: bool = False  # The embedded model gets no constraint, as in the published results.

    def followed_by(self, words: str, limits: _Options, constraint: dict[str, Any] | None = None) -> "Ask":
        """Return the request that has the model go on from `words`, within `limits` if it can."""
        prefill = " ".join(filter(None, [self.prefill, words]))
        return Ask(self.prompt, self.options, prefill, limits, constraint)

    def without_prefill(self) -> "Ask":
        """Return this for a server that cannot continue a message: the same words, from the user."""
        if self.fallback:
            return self.fallback
        if not self.prefill:
            return self
        *earlier, question = self.prompt.messages
        messages = (*earlier, Message.user(f"{question.text}\n{self.prefill}"))
        template = {name: each for name, each in self.vllm_options.items() if name == TEMPLATE_OPTIONS}
        return Ask(Prompt(messages, self.prompt.system), self.options, vllm_options=template)

    def with_hint(self, advice: str) -> "Ask":
        """Return this with a hint before the question, and so after the demos that all requests share."""
        *earlier, question = self.prompt.messages
        prompt = Prompt((*earlier, Message.user(f"Hint: {advice}\n{question.text}")), self.prompt.system)
        return replace(self, prompt=prompt, fallback=self.fallback and self.fallback.with_hint(advice))

    @property
    def whole_prompt(self) -> Prompt:
        opening = [Message.assistant(self.prefill)] if self.prefill else []
        return Prompt((*self.prompt.messages, *opening), self.prompt.system)


@dataclass(frozen=True)
class Reply(Continuation):
    """A model's response, whose `text` is without the thought."""

    thought: str = ""
    logprobs: Sequence[TokenLogprob] = ()  # Of all that was written, where the model gives them.
    prefilled: bool = False

    @classmethod
    def of(cls, response: Response, ask: Ask, sent: Ask) -> "Reply":
        said, apart = (
            "".join(part.text for part in response.message.parts if isinstance(part, kind))
            for kind in (TextPart, ThinkingPart)
        )
        cut_off = response.finish_reason == "length"

        def goes_on(words: str) -> bool:
            return bool(sent.prefill) and words.startswith((" ", ":", ","))

        # A reasoning parser takes all for thought until a closing tag, which a steered reply never has.
        if (ask.prefill or ask.constraint) and not said.strip() and (goes_on(apart) or not cut_off):
            said, apart = apart, ""
        thought, text = split_thought(said)
        thought = (apart or thought).strip()
        return cls(
            text.strip(),
            cut_off,
            thought=thought,
            logprobs=response.logprobs or (),
            continues=goes_on(said) and not thought,
            may_be_stopped=bool(sent.vllm_options.get("stop")),
            prefilled=bool(sent.prefill),
        )

    @property
    def opens_a_thought(self) -> bool:
        """Whether the first token of its log-probabilities is a tag such as <think>."""
        return bool(self.logprobs) and not split_thought(f"{self.logprobs[0].token} Word")[1]


Dialogue = Generator[Ask, Reply, Outputs]


class PlainAdapter(DecidingAdapter, dspy.Adapter):
    """Serves one call of a program. DSPy gets plain fields, and `outputs` keeps each sample's whole."""

    def __init__(self, dialogue: Callable[[Call], Dialogue], advice: str = "") -> None:
        super().__init__()
        self._dialogue = dialogue
        self._advice = advice
        self.outputs: list[Outputs] = []
        # Not at import, which must change nothing. A logger holds a filter once, however often it is added.
        logging.getLogger("dspy.clients.lm").addFilter(_is_not_our_cut_off)

    def format(self, signature: type[dspy.Signature], demos: list[Any], inputs: dict[str, Any]) -> Prompt:
        return next(self._dialogue(Call(signature, demos, inputs))).whole_prompt

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: _Options, signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        listeners = _StreamListeners(signature)
        requests, response = self._requests(Call(signature, demos, inputs, lm_kwargs, lm)), None
        while arguments := requests.send(response):
            with listeners.streaming():
                try:
                    response = lm(**arguments)
                except RequestError as refusal:
                    response = refusal
        for chunk in listeners.last_chunks(self._completions[0]):
            sync_send_to_stream(listeners.stream, chunk)
        return self._completions

    async def acall(
        self, lm: dspy.BaseLM, lm_kwargs: _Options, signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        listeners = _StreamListeners(signature)
        requests, response = self._requests(Call(signature, demos, inputs, lm_kwargs, lm)), None
        while arguments := requests.send(response):
            with listeners.streaming():
                try:
                    response = await lm.acall(**arguments)
                except RequestError as refusal:
                    response = refusal
        for chunk in listeners.last_chunks(self._completions[0]):
            await listeners.stream.send(chunk)
        return self._completions

    @property
    def _completions(self) -> list[dict[str, Any]]:
        return [each.remarks | each.values for each in self.outputs]

    def _requests(self, call: Call) -> Generator[Any, Any, None]:
        """Yield the arguments of each call of the model, and at last None. It is sent each response."""
        for options in _samples(call.lm, call.config):
            dialogue = self._dialogue(replace(call, config=options))
            try:
                ask = next(dialogue)
                while True:
                    advised = ask.with_hint(self._advice) if self._advice else ask
                    sent, response = yield from _exchange(call.lm, advised, options)
                    ask = dialogue.send(Reply.of(response, ask, sent))
            except StopIteration as finished:
                self.outputs.append(finished.value)
        yield None


def _exchange(
    lm: dspy.BaseLM, ask: Ask, options: _Options
) -> Generator[dict[str, Any], Response | RequestError, tuple[Ask, Response]]:
    """Send `ask`, with less of what cotkit added each time it is refused. The user's `options` all stay.

    Return the request that the model took, and its response.
    """
    ask = _supported_by(lm, ask)
    for left_out in _omissions(ask):
        sent = _without(ask, left_out)
        response = yield _arguments(lm, sent, options)
        # Servers word these refusals in too many ways to be told by their text.
        if type(response) is not RequestError:
            break
    if sent.prefill and (isinstance(response, PrefillError) or _only_thought(response, sent)):
        return (yield from _exchange(lm, ask.without_prefill(), options))
    if isinstance(response, RequestError):
        raise response
    if left_out:
        lm.refused.update(left_out)
    return sent, response


def _omissions(ask: Ask) -> Iterator[set[str]]:
    """Yield the digests of what to leave out at each try: nothing, and then more of what cotkit added."""
    yield set()
    extras = [digest(each) for each in (ask.vllm_options.get(TEMPLATE_OPTIONS), ask.constraint) if each]
    for count in range(1, len(extras) + 1):
        yield from map(set, combinations(extras, count))


def _without(ask: Ask, digests: set[str]) -> Ask:
    if not digests:
        return ask
    kept = {name: each for name, each in ask.vllm_options.items() if digest(each) not in digests}
    return replace(
        ask, vllm_options=kept, constraint=None if digest(ask.constraint) in digests else ask.constraint
    )


def _only_thought(response: Response | RequestError, sent: Ask) -> bool:
    """Say whether a model spent the few tokens of a cue on thinking, as gpt-oss does whatever was begun."""
    if isinstance(response, RequestError) or not (limit := sent.vllm_options.get("max_tokens")):
        return False
    reply = Reply.of(response, sent, sent)
    return bool(reply.thought) and not reply.text and response.usage.output_tokens == limit


def count_tokens(call: Call, ask: Ask) -> int | None:
    """Return the length of a request's prompt, or None if the server cannot count."""
    return call.lm.count_tokens(_request(call.lm, _supported_by(call.lm, ask), call.config))


def _request(lm: dspy.BaseLM, ask: Ask, options: _Options) -> Request:
    # DSPy spells the limit this way for the reasoning models that refuse a temperature of 0.
    has_own_sampling = "max_completion_tokens" in lm.kwargs | options
    unset = {} if has_own_sampling else {k: v for k, v in _SAMPLING.items() if lm.kwargs.get(k) is None}
    layers = (ask.vllm_options, lm.kwargs, options)
    template = {k: v for layer in layers for name in _TEMPLATE_NAMES for k, v in layer.get(name, {}).items()}
    options = unset | options | ask.vllm_options | ask.options | (_CONTINUING if ask.prefill else {})
    if template and isinstance(lm, LM):
        options |= dict.fromkeys(_TEMPLATE_NAMES) | {TEMPLATE_OPTIONS: template}
    if ask.constraint:
        options.setdefault("structured_outputs", ask.constraint)
    return build_request(lm, ask.whole_prompt, options)


def _supported_by(lm: dspy.BaseLM, ask: Ask) -> Ask:
    """Leave out of a request what cotkit added, and the model is known not to take."""
    if not (isinstance(lm, LM) and lm.backend.continues):
        return replace(ask.without_prefill(), vllm_options={}, constraint=None)
    ask = _without(ask if lm.continues else ask.without_prefill(), lm.refused)
    is_free = ask.free_if_embedded and not lm.backend.url
    is_held = ask.constraint and lm.backend.applies(ask.constraint) and not is_free
    return ask if is_held else replace(ask, constraint=None)


def _samples(lm: dspy.BaseLM, options: _Options) -> Iterator[dict[str, Any]]:
    settings = lm.kwargs | options
    yield options
    for sample in range(1, settings.get("n") or 1):
        yield options | {"rollout_id": f"{settings.get('rollout_id')}/{sample}"}


def _arguments(lm: dspy.BaseLM, ask: Ask, options: _Options) -> dict[str, Any]:
    return {
        "prompt": _request(lm, ask, options),
        "cache": options.get("cache"),
        "rollout_id": options.get("rollout_id"),
    } | ({"scored": True} if isinstance(lm, LM) else {})


def _is_not_our_cut_off(record: logging.LogRecord) -> bool:
    """These programs report a cut-off reply in their result, and some ask for one token on purpose."""
    return not (isinstance(dspy.settings.adapter, PlainAdapter) and "truncated" in str(record.msg))


class _StreamListeners:
    """Serves `dspy.streamify` for one call. Only the reply that is the rationale is streamed.

    DSPy's listeners look for a field between tags, which plain text does not have.
    """

    def __init__(self, signature: Any) -> None:
        self.stream = dspy.settings.send_stream
        listeners = (dspy.settings.stream_listeners or []) if self.stream else []
        self._listeners = [each for each in listeners if each.predict is dspy.settings.caller_predict]
        self._awaits_rationale = RATIONALE in signature.output_fields
        self._has_streamed = False

    def streaming(self) -> AbstractContextManager[None]:
        """Return the context for the next request."""
        is_rationale, self._awaits_rationale = self._awaits_rationale, False
        stream = self if self._listeners else self.stream
        return dspy.context(send_stream=stream if is_rationale else None)

    async def send(self, chunk: Any) -> None:
        """Stand in for DSPy's stream, and hand the listeners each piece as part of their field."""
        if isinstance(chunk, StatusMessage):
            await self.stream.send(chunk)
            return
        delta = chunk.choices[0].delta
        if text := delta.get("content") or delta.get("reasoning_content"):
            self._has_streamed = True
            for response in self._responses({RATIONALE: text}, is_last=False):
                await self.stream.send(response)

    def last_chunks(self, outputs: Mapping[str, Any]) -> list[StreamResponse]:
        """Return each listener's last chunk. For a field that was not streamed, that is all of it."""
        rest = {**outputs, RATIONALE: ""} if self._has_streamed else outputs
        return list(self._responses(rest, is_last=True))

    def _responses(self, values: Mapping[str, Any], *, is_last: bool) -> Iterator[StreamResponse]:
        for listener in self._listeners:
            if (value := values.get(listener.signature_field_name)) is not None:
                listener.stream_start = True
                text = str(as_json(plain_value(value)))
                yield StreamResponse(listener.predict_name, listener.signature_field_name, text, is_last)


class _AdvisedError(Exception):
    """Carries the advice out of the wrapper."""


class _Inputs(dict[str, Any]):
    def __setitem__(self, _name: str, advice: Any) -> None:
        raise _AdvisedError(advice)


def refine_advice(signature: Any) -> str:
    """Return the advice that `dspy.Refine` has for a predictor.

    Refine wraps the configured adapter in one that adds the advice to the inputs, and then asks in that
    adapter's tags. cotkit's programs bring their own, so they take the advice and stop the wrapper there.
    """
    adapter = dspy.settings.adapter
    if type(adapter).__module__ == dspy.Refine.__module__:
        try:
            adapter(None, {}, signature, [], _Inputs())
        except _AdvisedError as advised:
            if (advice := str(advised).strip()) not in _NO_ADVICE:
                return advice
    return ""
