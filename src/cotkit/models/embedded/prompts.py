"""Turn a request into prompt tokens, as vLLM's chat endpoint does."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from dspy.lm15 import Request, TextPart
from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from cotkit.errors import RequestError

Turns = list[dict[str, Any]]

# A template that prints today's date would change the prompts each day, so it is always 1 January 2026.
_DATE_PARTS = {f"%{code}": datetime(2026, 1, 1).strftime(f"%{code}") for code in "aAbBdDeFHIjmMpSTwyYzZ"}
_DATE_PARTS |= {"%-d": "1", "%-m": "1"}
# transformers passes a template data alone, so its function is hidden behind a macro.
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f".replace('{code}', '{part}')" for code, part in _DATE_PARTS.items())
    + " }}{% endmacro %}\n"
)
_STAND_IN = "Words to go on from"


def encode(tokenizer: PreTrainedTokenizerBase, request: Request) -> list[int]:
    """Return the prompt's tokens. A model with no chat template gets the turns as plain text."""
    if request.tools:
        raise RequestError("The embedded model cannot call tools. Serve it with vLLM, and pass the URL.")
    turns = [{"role": "system", "content": _text(request.system)}] if request.system else []
    for message in request.messages:
        role = "system" if message.role == "developer" else message.role
        turns.append({"role": role, "content": _text(message.parts)})

    extensions = request.config.extensions or {}
    continued = bool(extensions.get("continue_final_message"))

    def render(turns: Turns) -> str:
        if not tokenizer.chat_template:
            return _plain(turns)
        options = {
            "continue_final_message": continued,
            "add_generation_prompt": extensions.get("add_generation_prompt", not continued),
            **(extensions.get("chat_template_kwargs") or {}),
        }
        return (_continued if continued else _templated)(tokenizer, turns, options)

    try:
        text = render(turns)
        if request.system and turns[0]["content"].strip() not in text and text == render(turns[1:]):
            raise TemplateError("the chat template leaves out the system message")
        tokens: list[int] = tokenizer.encode(
            text, add_special_tokens=not tokenizer.chat_template, verbose=False
        )
    except (TemplateError, TypeError, ValueError) as error:
        raise RequestError(f"Cannot make a prompt from these messages and options: {error}") from error
    if not tokens:
        raise RequestError("The prompt is empty. Send some text.")
    return tokens


def _continued(tokenizer: PreTrainedTokenizerBase, turns: Turns, options: dict[str, Any]) -> str:
    """End with the last message as it is written, though the template trims it or drops its thought."""
    *earlier, last = turns
    with suppress(ValueError):
        text = _templated(tokenizer, turns, options)
        if last["content"].strip() and text.endswith(last["content"]):
            return text
    text = _templated(tokenizer, [*earlier, last | {"content": _STAND_IN}], options)
    return f"{text.removesuffix(_STAND_IN)}{last['content']}"


def _templated(tokenizer: PreTrainedTokenizerBase, turns: Turns, options: dict[str, Any]) -> str:
    template = _STOPPED_CLOCK + tokenizer.get_chat_template(options.get("chat_template"))
    if _reads_parts_alone(tokenizer, template):
        turns = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
    return str(tokenizer.apply_chat_template(turns, tokenize=False, **options | {"chat_template": template}))


@lru_cache(maxsize=4)
def _reads_parts_alone(tokenizer: PreTrainedTokenizerBase, template: str) -> bool:
    """Some templates of models that see images print nothing of a message that is a plain string."""
    turns = [{"role": "user", "content": _STAND_IN}]
    try:
        return _STAND_IN not in tokenizer.apply_chat_template(turns, chat_template=template, tokenize=False)
    except TemplateError:
        return False


def _text(content: str | Sequence[object]) -> str:
    if isinstance(content, str):
        return content
    texts = [part.text for part in content if isinstance(part, TextPart)]
    if len(texts) < len(content):
        raise RequestError("The embedded model reads text alone. Send no images, files or tool results.")
    return "\n".join(texts)


def _plain(turns: Turns) -> str:
    """Run each reply on from its question, as the papers' completion prompts do.

    >>> roles, texts = ["user", "assistant", "user"], ["Q: 1+1? A:", "2.", "Q: 2+2? A:"]
    >>> _plain([{"role": role, "content": text} for role, text in zip(roles, texts)])
    'Q: 1+1? A: 2.\\n\\nQ: 2+2? A:'
    """
    joints = [" " if turn["role"] == "assistant" else "\n\n" for turn in turns]
    return "".join(joint + turn["content"] for joint, turn in zip(["", *joints[1:]], turns, strict=True))
