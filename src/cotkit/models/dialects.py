"""All that differs between kinds of backend: vLLM, llama.cpp, any other server, and the embedded model.

The rest of cotkit writes a request as vLLM takes it. A dialect says which of those options a backend takes,
and translates them where it has other words. To add a kind of server, subclass `Dialect` and list the
subclass in `_BY_OWNER`.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from dspy.lm15 import Message, Request, Response

CONTINUE = "continue_final_message"
EXTRA_BODY = "extra_body"  # Its fields are sent unchecked.

Json = dict[str, Any]
Post = Callable[[str, Json], Json]
"""Sends a body to a route beside the server's /v1. The reply is empty if there is no such route."""

_COMMON_OPTIONS = {
    *("max_tokens", "temperature", "top_p", "stop", "seed", "presence_penalty", "frequency_penalty"),
    *("logprobs", "cache"),
}
# Programs take a backend that continues a message to have all three.
_TEMPLATE_OPTIONS = {"chat_template_kwargs", CONTINUE, "add_generation_prompt"}


class Dialect:
    """OpenAI's API, to which any server of an unknown kind is held."""

    options: ClassVar[set[str]] = _COMMON_OPTIONS | {
        *("response_format", "tool_choice", "reasoning", "logit_bias", "probabilities", "prediction"),
        *("verbosity", "service_tier", "user_id", "store", "metadata", "moderation", "provider", EXTRA_BODY),
    }
    """What it applies. Any other option is refused."""
    neutral_sampling: ClassVar[Json] = {}
    """What is sent for each sampling field that a request leaves out."""
    probes_without_thinking = False
    """Whether the probes switch thinking off. Stored probes were asked one way, so it must never change."""
    may_drop_system = False
    """Whether to check, by counting tokens, that its chat template keeps the system message."""

    def applies(self, constraint: Mapping[str, Any]) -> bool:
        """Say whether a reply can be held to these `structured_outputs`."""
        return False

    def to_wire(self, request: Request) -> Request:
        """Return a request in the server's own words."""
        return request

    def from_wire(self, request: Request, response: Response) -> Response:
        """Return the reply to a request, outside a stream, as vLLM would give it."""
        return response

    def count_tokens(self, post: Post, chat: Json) -> int | None:
        """Return the length of a chat's prompt, if the server can count it."""
        count = post("tokenize", chat).get("count")
        return count if isinstance(count, int) else None

    def prompt_tokens(self, post: Post, chat: Json) -> list[str]:
        """Return the tokens of a chat's prompt, if the server shows them."""
        return []

    def prompt_text(self, post: Post, chat: Json) -> str:
        """Return a chat's prompt as the template writes it, if the server shows it."""
        return "".join(self.prompt_tokens(post, chat)).replace("Ċ", "\n").replace("<0x0A>", "\n")


class Embedded(Dialect):
    """The model in this process. It needs no translation."""

    options = _COMMON_OPTIONS | _TEMPLATE_OPTIONS | {"top_k", "min_p", "repetition_penalty"}
    probes_without_thinking = True

    def applies(self, constraint: Mapping[str, Any]) -> bool:
        return list(constraint) in (["choice"], ["regex"], ["json"], ["grammar"])


class Vllm(Dialect):
    # vLLM ignores a field that it does not know. These are from its ChatCompletionRequest, at 0.36.
    options = Dialect.options | Embedded.options | {
        *("structured_outputs", "allowed_token_ids", "bad_words", "logprob_token_ids", "prompt_logprobs"),
        *("min_tokens", "ignore_eos", "stop_token_ids", "include_stop_str_in_output", "repetition_detection"),
        *("use_beam_search", "length_penalty", "thinking_token_budget", "include_reasoning", "echo"),
        *("skip_special_tokens", "spaces_between_special_tokens", "add_special_tokens", "chat_template"),
        *("truncate_prompt_tokens", "truncation_side", "documents", "mm_processor_kwargs", "media_io_kwargs"),
        *("priority", "cache_salt", "return_token_ids", "return_tokens_as_token_ids", "vllm_xargs"),
    }  # fmt: skip
    # It would take any of these from the model's generation_config.json.
    neutral_sampling: ClassVar[Json] = {
        "temperature": 1.0,
        "top_p": 1.0,
        "top_k": -1,
        "min_p": 0.0,
        "repetition_penalty": 1.0,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
    }
    probes_without_thinking = True
    may_drop_system = True

    def applies(self, constraint: Mapping[str, Any]) -> bool:
        return True

    def prompt_tokens(self, post: Post, chat: Json) -> list[str]:
        return post("tokenize", chat | {"return_token_strs": True}).get("token_strs") or []


class LlamaCpp(Dialect):
    options = Dialect.options | _TEMPLATE_OPTIONS | {"top_k", "min_p"}
    probes_without_thinking = False  # It takes the switch, but its stored probes were asked without.
    may_drop_system = True

    def applies(self, constraint: Mapping[str, Any]) -> bool:
        return as_grammar(constraint) is not None

    def to_wire(self, request: Request) -> Request:
        config, extensions = request.config, dict(request.config.extensions or {})
        if config.logprobs == 0:  # It would list 20 alternatives, and with 0 give nothing.
            config = replace(config, logprobs=1)
        if constraint := extensions.pop("structured_outputs", None):
            extensions["grammar"] = as_grammar(constraint)
        return replace(request, config=replace(config, extensions=extensions or None))

    def from_wire(self, request: Request, response: Response) -> Response:
        if not (response.text and (request.config.extensions or {}).get(CONTINUE)):
            return response
        # It sends the message that it continues, and then what it added.
        added = response.text.removeprefix(request.messages[-1].text)
        return replace(response, message=Message.assistant(added))

    def count_tokens(self, post: Post, chat: Json) -> int | None:
        # Only its newest builds count a chat in one request.
        prompt = self.prompt_text(post, chat)
        tokens = prompt and post("tokenize", {"content": prompt, "add_special": True}).get("tokens")
        return len(tokens) if isinstance(tokens, list) else None

    def prompt_text(self, post: Post, chat: Json) -> str:
        return post("apply-template", chat).get("prompt") or ""


_BY_OWNER: dict[Any, type[Dialect]] = {"vllm": Vllm, "llamacpp": LlamaCpp}
KNOWN_OPTIONS = Embedded.options.union(*(dialect.options for dialect in _BY_OWNER.values()))


def dialect_of(card: Json) -> Dialect:
    """Return the dialect of the server that lists this card under /v1/models."""
    return _BY_OWNER.get(card.get("owned_by"), Dialect)()


# A grammar writes sets, groups and repeats as a regular expression does, and quotes everything else.
_ATOM = re.compile(
    r"""(?P<same>\[(?:\\n|[^\\\[\]])+\] | \{\d+(?:,\d*)?\}(?![?+]) | [?*+](?![?+]) | \((?!\?) | [)|])
    | (?P<newline>\\n) | \\(?P<escaped>\W) | (?P<plain>[^\\\[\]{}().^$?*+])""",
    re.VERBOSE,
)


def as_grammar(constraint: Mapping[str, Any]) -> str | None:
    """Return the GBNF of a choice, a simple pattern or a grammar in GBNF, and None for any other constraint.

    llama.cpp holds a whole message to a JSON schema, and so would refuse the cue that it goes on from.

    >>> print(as_grammar({"choice": [" Yes", " No"]}))
    root ::= " Yes" | " No"
    >>> print(as_grammar({"regex": r"[0-3](\\.[0-9])?|4"}))
    root ::= [0-3] ( "." [0-9] ) ? | "4"
    """
    if list(constraint) == ["grammar"] and re.search(r"(?m)^root\s*::=", constraint["grammar"]):
        return str(constraint["grammar"])
    if list(constraint) == ["choice"]:
        return "root ::= " + " | ".join(map(_quoted, constraint["choice"]))
    if list(constraint) != ["regex"] or _ATOM.sub("", constraint["regex"]):
        return None
    atoms = _ATOM.finditer(constraint["regex"])
    return "root ::= " + " ".join(
        atom["same"] or _quoted(atom["escaped"] or atom["plain"] or "\n") for atom in atoms
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
