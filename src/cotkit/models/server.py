"""A client for vLLM's OpenAI-compatible endpoint."""

import os
import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import requests
from dspy import lm15
from dspy.adapters import Prompt
from dspy.adapters.base import prompt_to_openai_messages

from cotkit.errors import ContextError, Error, InputError, ModelError, RequestError, unknown

KEY_VARIABLES = ("VLLM_API_KEY", "OPENAI_API_KEY")
MAX_CONNECTIONS = 1024
_PROBE_SECONDS = 20
_TOO_LONG = re.compile(r"context (?:length|window|size)|maximum model length", re.IGNORECASE)


class ServerEngine:
    """Send requests to one model of a server. The constructor asks the server what it serves."""

    def __init__(self, url: str, model: str | None = None, *, timeout: float) -> None:
        self.url = _checked(url)
        self._key = next((key for name in KEY_VARIABLES if (key := os.environ.get(name, "").strip())), "")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"The key holds characters that no key has. Set {KEY_VARIABLES[0]} again.")
        card = self._choose(self._served_models(), model)
        self.model: str = card["id"]
        self.weights: str = card.get("root") or self.model
        self.context_length: int | None = card.get("max_model_len")
        self.is_vllm = card.get("owned_by") == "vllm"
        self._router = lm15.LMRouter(
            lm15.RouterConfig(
                base_urls={"vllm": self.url},
                api_keys={"vllm": self._key or "none"},
                timeouts=lm15.Timeouts(read=timeout),
                max_connections=MAX_CONNECTIONS,
            )
        )

    def complete(self, request: lm15.Request) -> lm15.Response:
        try:
            return self._router.complete(replace(request, model=f"vllm:{self.model}"))
        except lm15.RETRYABLE_ERRORS as error:
            # DSPy retries these with backoff. Servers may echo the key, which must reach no log.
            raise type(error)(
                self._cause(error), status=error.status, retry_after=error.retry_after
            ) from None
        except lm15.LM15Error as error:
            raise self._refusal(error.status, self._cause(error)) from None
        except (ValueError, TypeError) as error:
            raise lm15.ServerError(f"the reply is not a chat completion ({self._cause(error)})") from None

    def count_tokens(self, request: lm15.Request) -> int | None:
        """Return the length of the prompt, or None if the server cannot count."""
        messages = prompt_to_openai_messages(Prompt(request.messages, request.system))
        body = {"model": self.model, "messages": messages, **(request.config.extensions or {})}
        try:
            return int(self._http("POST", f"{self.url.removesuffix('/v1')}/tokenize", body).json()["count"])
        except (requests.RequestException, KeyError, TypeError, ValueError):
            return None

    def load(self) -> None:
        """The server has the weights already."""

    def close(self) -> None:
        self._router.close()

    def _served_models(self) -> list[dict[str, Any]]:
        try:
            reply = self._http("GET", f"{self.url}/models")
        except requests.RequestException as error:
            cause = "it did not answer in time" if isinstance(error, requests.Timeout) else "no connection"
            cause = "its TLS handshake failed" if isinstance(error, requests.exceptions.SSLError) else cause
            raise ModelError(
                f"Cannot reach {self.url}: {cause}. Check the address, start a server with "
                "`cotkit serve MODEL`, or leave out the URL to run the model in this process."
            ) from None
        if not reply.ok:
            raise self._refusal(reply.status_code, f"GET /models gave {reply.status_code} {reply.reason}")
        try:
            return [card for card in reply.json()["data"] if card["id"]]
        except (ValueError, KeyError, TypeError):
            raise ModelError(f"{self.url} is not an OpenAI-compatible endpoint. Check the address.") from None

    def _choose(self, cards: list[dict[str, Any]], model: str | None) -> dict[str, Any]:
        served = {card["id"]: card for card in cards}
        if model is None and len(served) != 1:
            names = ", ".join(served) or "nothing"
            raise InputError(f"{self.url} serves {names}. Name the model to use with --model.")
        if model is not None and model not in served:
            raise unknown(f"model at {self.url}:", model, served)
        return served[model] if model else cards[0]

    def _http(self, method: str, url: str, body: Any = None) -> requests.Response:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        with requests.Session() as session:
            # Only busy answers are retried here: a refused connection should be reported at once.
            busy = requests.adapters.Retry(
                3,
                connect=0,
                backoff_factor=0.5,
                status_forcelist=(429, 500, 502, 503, 504),
                raise_on_status=False,
            )
            session.mount(url, requests.adapters.HTTPAdapter(max_retries=busy))
            return session.request(method, url, json=body, headers=headers, timeout=_PROBE_SECONDS)

    def _refusal(self, status: int | None, cause: str) -> Error:
        if status in (401, 403):
            return ModelError(
                f"{self.url} refused the key (HTTP {status}). Set {KEY_VARIABLES[0]} to its key."
            )
        if status in (404, 405):
            return ModelError(
                f"{self.url} answered HTTP {status}: {cause}. "
                "Check the model's name and the URL's path, which usually ends in /v1."
            )
        if _TOO_LONG.search(cause):
            return ContextError(
                f"The prompt overflowed: {cause}. Use fewer demos (--k) or a shorter question."
            )
        return RequestError(f"{self.url} answered HTTP {status}: {cause}")

    def _cause(self, error: Exception) -> str:
        message = str(getattr(error, "message", error))
        if self._key:
            message = message.replace(self._key, "[key]")
        return message.strip().partition("\n")[0][:400].rstrip(".")


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    # A URL is stored and printed, so one that may hold a secret is refused without being repeated.
    if "@" in url or "?" in url:
        raise InputError(
            f"The URL holds a user name or a query. Remove it, and put the key in {KEY_VARIABLES[0]}."
        )
    if not valid:
        raise InputError(f"{url!r} is not a server's address. Write it like http://localhost:8000/v1.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"
