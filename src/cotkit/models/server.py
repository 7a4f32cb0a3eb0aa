"""The backend for an OpenAI-compatible endpoint: HTTP, and its errors as ours. `dialects` has each kind."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import requests
from dspy import lm15
from dspy.adapters import Prompt
from dspy.adapters.base import prompt_to_openai_messages

from cotkit.errors import ContextError, Error, InputError, ModelError, RequestError, unknown
from cotkit.models.backend import Backend, Identity, OnChunk, ScoredRequest, with_options
from cotkit.models.cache import compact_logprob
from cotkit.models.checkpoints import hub_snapshot
from cotkit.models.dialects import dialect_of
from cotkit.models.fallbacks import LOGPROBS
from cotkit.models.retries import BusyError, RetryPolicy, TransientError

_MAX_CONNECTIONS = 1024
_LOOKUP_SECONDS = 20
_LOOKUP_RETRIES = 2
_TOO_LONG = re.compile(r"context (?:length|window|size)|maximum model length", re.IGNORECASE)
_NO_OPTIONS = re.compile("chat_template(?:_kwargs| is not supported)")
_NEW_LIMIT = "max_completion_tokens"
_SPENT_THINKING = "Could not finish the message because max_tokens"
# OpenAI's reasons for a whole reply, and what other servers call them.
_FINISHED = ("stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence", "end_turn")

Card = dict[str, Any]  # A model's entry under /v1/models.

DEFAULT_VARIABLE = "VLLM_API_KEY"
OPENAI_VARIABLE = "OPENAI_API_KEY"


class Server(Backend):
    """Send requests to one model of a server. The constructor asks the server what it serves."""

    url: str

    def __init__(self, url: str, model: str | None, *, timeout: float, key_variable: str) -> None:
        self.url = checked_url(url, key_variable)
        self._key_variable = variable_for(self.url, key_variable)
        self._key = key_in(self._key_variable)
        self._timeout = timeout
        # OpenAI has renamed the token limit. Elsewhere the old name is the safe one, until it is refused.
        self._renames_limit = self._key_variable == OPENAI_VARIABLE
        cards = RetryPolicy(self.url).call(self._first_cards, _LOOKUP_RETRIES)
        card = cards[self._choose_model(cards, model)]
        super().__init__(card["id"], dialect_of(card), self.url)
        self.weights = card.get("root") or self.name
        self.context_length = (
            card.get("max_model_len")
            or _parent(card, cards).get("max_model_len")  # A LoRA adapter's card states none.
            or (card.get("meta") or {}).get("n_ctx")
        )
        # This client follows no redirect, so the key goes nowhere else.
        router = lm15.LMRouter(
            lm15.RouterConfig(
                base_urls={"vllm": self.url},
                api_keys={"vllm": self._key or "none"},
                timeouts=lm15.Timeouts(read=timeout),
                max_connections=_MAX_CONNECTIONS,
            )
        )
        usual = router.lm(f"vllm:{self.name}")
        self._chat = _ChatClient(self._key or "none", usual.transport, self.url, "vllm", access=usual.access)

    def complete(self, request: lm15.Request) -> lm15.Response:
        sent = self._to_wire(request)
        try:
            with self._translating_errors():
                response = self._chat.complete(sent)
        except RequestError as refusal:
            return self._recover(refusal, sent) or self.complete(request)
        return self.dialect.from_wire(request, response)

    def stream(self, request: lm15.Request, on_chunk: OnChunk) -> lm15.Response:
        sent = self._to_wire(request)
        try:
            with self._translating_errors(), lm15.ResponseStream(self._chat.stream(sent), sent) as stream:
                for event in stream.events():
                    if event.type == "end" and not event.finish_reason:
                        _check_reason(None)
                    elif event.type == "delta" and event.delta.type == "text" and event.delta.text:
                        on_chunk(event.delta.text)
                    elif event.type == "delta" and event.delta.type == "thinking":
                        on_chunk(lm15.ThinkingPart(event.delta.text))
                return replace(stream.response, provider_data=None)
        except RequestError as refusal:
            return self._recover(refusal, sent) or self.stream(request, on_chunk)

    def count_tokens(self, request: lm15.Request) -> int | None:
        return self.dialect.count_tokens(self._post, _as_chat(request))

    def prompt_ending(self, request: lm15.Request) -> str:
        return "".join(self.dialect.prompt_tokens(self._post, _as_chat(request))[-8:])

    def prompt_text(self, request: lm15.Request) -> str:
        return self.dialect.prompt_text(self._post, _as_chat(request))

    def complete_text(self, prompt: str, max_tokens: int) -> lm15.Response | None:
        body = {"model": self.name, "prompt": prompt, "max_tokens": max_tokens, "temperature": 0.0}
        match self._fetch_json(f"{self.url}/completions", body, self._timeout):
            case {"choices": [{"text": str(text), "finish_reason": reason}]}:
                _check_reason(reason)
                ending = "length" if reason == "length" else "stop"
                return lm15.Response(None, self.name, lm15.Message.assistant(text), ending, lm15.Usage())
        return None

    def describe(self) -> Identity:
        cards = self._cards()
        if not (card := cards.get(self.name)):
            raise TransientError(f"it no longer serves {self.name}")
        weights, revision = hub_snapshot(card.get("root") or self.name)
        base, base_revision = hub_snapshot(_parent(card, cards).get("root") or "")
        return {"weights": weights, "base": base or None, "revision": revision or base_revision}

    def check_finish_reason(self, response: lm15.Response) -> None:
        """DSPy reads an unknown reason as "stop", and a body with no choices as an empty reply."""
        if response.provider_data is None:  # It was checked as it was read.
            return
        match response.provider_data.get("choices"):
            case [{"message": dict(message)} as choice] if message:
                if isinstance(message.get("content"), str | list | None):
                    _check_reason(choice.get("finish_reason"))
                    return
        raise TransientError("the reply is not a chat completion")

    def close(self) -> None:
        self._chat.close()

    def _to_wire(self, request: lm15.Request) -> lm15.Request:
        request = self.dialect.to_wire(self.with_all_sampling(request))
        if self._renames_limit and (limit := request.config.max_tokens):
            extensions = (request.config.extensions or {}) | {_NEW_LIMIT: limit}
            request = with_options(request, max_tokens=None, extensions=extensions)
        return replace(request, model=self.name)

    def _recover(self, refusal: RequestError, sent: lm15.Request) -> lm15.Response | None:
        """Handle the two ways in which OpenAI refuses a token limit. None means to ask again."""
        if _SPENT_THINKING in str(refusal):
            return lm15.Response(None, self.name, lm15.Message.assistant(""), "length", lm15.Usage())
        if not (sent.config.max_tokens and re.search(f"use .?{_NEW_LIMIT}", str(refusal), re.IGNORECASE)):
            raise refusal
        self._renames_limit = True
        return None

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except lm15.LM15Error as error:
            if isinstance(error, lm15.UnsupportedFeatureError) and error.feature != "n":
                raise RequestError(f"Cannot send this request: {self._cause(error.message)}.") from None
            raise self._error(error.status, error.message, error.retry_after) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise TransientError(f"the reply is not a chat completion: {self._cause(str(error))}") from None

    def _first_cards(self) -> dict[str, Card]:
        """At the start, silence or junk means a wrong address. Only a busy server is waited for."""
        try:
            cards = self._cards()
        except _UnreachableError as error:
            raise ModelError(
                f"Cannot reach {self.url}: {error}. Check the address, start a server with "
                "`cotkit serve MODEL`, or leave out the URL to run the model in this process."
            ) from None
        if not cards:
            raise ModelError(
                f"{self.url} is not an OpenAI-compatible endpoint with a model. Check the address."
            )
        return cards

    def _cards(self) -> dict[str, Card]:
        try:
            return {card["id"]: card for card in self._fetch_json(f"{self.url}/models")["data"] if card["id"]}
        except (KeyError, TypeError):
            return {}

    def _choose_model(self, cards: dict[str, Card], model: str | None) -> str:
        if model is None and len(cards) > 1:
            raise InputError(f"{self.url} serves {', '.join(cards)}. Name the model to use with --model.")
        if model is None or model in cards:
            return model or next(iter(cards))
        for name in cards:  # Ollama lists every name with its tag, and ignores case.
            if name.casefold() in (model.casefold(), f"{model.casefold()}:latest"):
                return name
        raise unknown(f"model at {self.url}:", model, cards)

    def _post(self, route: str, body: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._fetch_json(f"{self.url.removesuffix('/v1')}/{route}", {"model": self.name, **body})
        except ModelError:  # It has no such route.
            return {}

    def _fetch_json(self, url: str, body: Any = None, timeout: float = _LOOKUP_SECONDS) -> dict[str, Any]:
        """Return the JSON object at `url`, which is empty if the server sends something else."""
        try:
            reply = requests.request(
                "POST" if body else "GET",
                url,
                json=body,
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=timeout,
                allow_redirects=False,
            )
        except requests.Timeout:
            raise _UnreachableError("it did not answer in time") from None
        except requests.exceptions.SSLError:
            raise _UnreachableError("its TLS handshake failed") from None
        except requests.RequestException:
            raise _UnreachableError("no connection") from None
        if reply.status_code >= 300:
            wait = reply.headers.get("Retry-After", "")
            raise self._error(
                reply.status_code, reply.text or reply.reason, int(wait) if wait.isdecimal() else None
            )
        try:
            return dict(reply.json())
        except (TypeError, ValueError):
            return {}

    def _error(self, status: int | None, message: str, retry_after: float | None) -> Error:
        cause = self._cause(message)
        if status in (403, 501) and LOGPROBS.search(cause):  # It refuses those, not the key or the route.
            return RequestError(f"{self.url} answered HTTP {status}: {cause}")
        if status in (401, 403):
            return ModelError(
                f"{self.url} refused the key (HTTP {status}). Set {self._key_variable} to its key."
            )
        if status in (404, 405, 501):
            return ModelError(
                f"{self.url} answered HTTP {status}: {cause}. "
                "Check the model's name and the URL's path, which usually ends in /v1."
            )
        if status in range(300, 400):
            return ModelError(
                f"{self.url} redirects (HTTP {status}), which is not followed. Give the final URL."
            )
        if status not in range(400, 500) or status in (408, 429):
            failure = BusyError if status in (429, 503) else TransientError
            return failure(f"HTTP {status}, {cause}" if status else cause, retry_after)
        if _TOO_LONG.search(cause):
            return ContextError(
                f"The prompt overflowed: {cause}. Use fewer demos (--k) or a shorter question."
            )
        remedy = ". Leave out `thinking` and chat_template_kwargs." if _NO_OPTIONS.search(cause) else ""
        return RequestError(f"{self.url} answered HTTP {status}: {cause}{remedy}")

    def _cause(self, message: str) -> str:
        if self._key:  # Servers may echo it, and it must reach no log.
            message = message.replace(self._key, "[key]")
        return message.strip().partition("\n")[0][:400].rstrip(".")


class _UnreachableError(TransientError):
    """No answer came at all."""


class _ChatClient(lm15.OpenAIChatLM):
    def parse_response(self, request: lm15.Request, response: Any) -> lm15.Response:
        """Read a scored reply's tokens here: DSPy would check and build each whole, at twice the cost."""
        match body := isinstance(request, ScoredRequest) and response.json():
            case {"choices": [{"logprobs": {"content": list(tokens)}} as choice]}:
                del choice["logprobs"]
                bare = super().parse_response(request, replace(response, body=json.dumps(body).encode()))
                logprobs = [
                    compact_logprob(str(each["token"]), float(each["logprob"]))
                    for each in tokens
                    if isinstance(each, dict) and "token" in each and "logprob" in each
                ]
                return replace(bare, logprobs=tuple(logprobs) or None)
        return super().parse_response(request, response)

    def parse_stream_events(self, request: lm15.Request, raw_event: Any) -> Iterator[Any]:
        """Judge the ending here: DSPy reads an unknown reason as "stop", and then drops its frame."""
        yield from self._textless_logprobs(request, raw_event)
        for event in super().parse_stream_events(request, raw_event):
            if event.type == "end" and event.finish_reason:
                _check_reason(event.provider_data["choices"][0]["finish_reason"])
            yield event

    def _textless_logprobs(self, request: lm15.Request, raw_event: Any) -> Iterator[Any]:
        """DSPy reads log-probabilities only beside text, and would lose a thought's and the ending's."""
        match json.loads(raw_event.data) if '"logprob"' in raw_event.data else None:
            case {"choices": [{"delta": dict(delta), "logprobs": scores}]} if not delta.get("content"):
                frame = json.dumps({"choices": [{"delta": {"content": " "}, "logprobs": scores}]})
                for event in super().parse_stream_events(request, replace(raw_event, data=frame)):
                    yield replace(event, delta=replace(event.delta, text=""))


def _check_reason(reason: Any) -> None:
    """Raise unless a server's own word for an ending means that the reply is whole, or reached a limit."""
    if reason not in (*_FINISHED, "length"):
        raise TransientError(f"the reply was left unfinished, with finish_reason {reason!r:.40}")


def _parent(card: Card, cards: dict[str, Card]) -> Card:
    return cards.get(card.get("parent") or "", {})


def _as_chat(request: lm15.Request) -> dict[str, Any]:
    """Return the part of a request's body that decides its prompt."""
    messages = prompt_to_openai_messages(Prompt(request.messages, request.system))
    return {"messages": messages, **(request.config.extensions or {})}


def checked_variable(name: str | None) -> str:
    if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):  # It may be the key, given by mistake.
        raise InputError("key_variable is no name in capitals. Put the key in a variable, and give its name.")
    return name or DEFAULT_VARIABLE


def checked_url(url: str, variable: str = DEFAULT_VARIABLE) -> str:
    """Return the address of a server's API.

    >>> checked_url("http://localhost:8000/")
    'http://localhost:8000/v1'
    """
    # A URL is stored and printed, so one that may hold a secret is refused without being repeated.
    if "@" in url or "?" in url:
        raise InputError(f"The URL holds a user name or a query. Remove it, and put the key in {variable}.")
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"
    except ValueError:
        pass
    raise InputError("The URL is not a server's address. Write it like http://localhost:8000/v1.")


def redacted_url(url: str) -> str:
    """Return any address without its user name, password, query and fragment.

    >>> redacted_url("postgresql://ann:s3/cr@t@db:5432/runs?sslpassword=x")
    'postgresql://db:5432/runs'
    """
    # `urlsplit` would take part of a password for the host, if it holds a slash or a hash unescaped.
    scheme = found[0] if (found := re.match(r"\s*[\w+.-]+://", url)) else ""
    rest = url.removeprefix(scheme)
    if not rest.startswith("/"):
        credentials, _, rest = rest.rpartition("@")
        if "?" in credentials:  # Either side of the @ may be the secret.
            return f"{scheme}..."
    return scheme + re.split(r"[?#;]", rest)[0]


def variable_for(url: str, variable: str = DEFAULT_VARIABLE) -> str:
    """Return the name of the one environment variable whose key `url` may be sent."""
    parts = urlsplit(url)
    is_openai = parts.scheme == "https" and parts.netloc.lower() in ("api.openai.com", "api.openai.com:443")
    return OPENAI_VARIABLE if is_openai else variable


def key_in(variable: str) -> str:
    """Return the key that an environment variable holds, or an empty string."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The key holds characters that no key has. Set {variable} again.")
    return key
