"""Turn a request into prompt tokens, as vLLM's chat endpoint does."""

from collections.abc import Sequence

from dspy.lm15 import Request, TextPart
from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from cotkit.errors import RequestError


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

    def render(turns: list[dict[str, str]]) -> str:
        if not tokenizer.chat_template:
            return _plain(turns)
        return tokenizer.apply_chat_template(
            turns,
            tokenize=False,
            continue_final_message=continued,
            add_generation_prompt=extensions.get("add_generation_prompt", not continued),
            **extensions.get("chat_template_kwargs") or {},
        )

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


def _text(content: str | Sequence[object]) -> str:
    if isinstance(content, str):
        return content
    texts = [part.text for part in content if isinstance(part, TextPart)]
    if len(texts) < len(content):
        raise RequestError("The embedded model reads text alone. Send no images, files or tool results.")
    return "\n".join(texts)


def _plain(turns: list[dict[str, str]]) -> str:
    """Run each reply on from its question, as the papers' completion prompts do.

    >>> roles, texts = ["user", "assistant", "user"], ["Q: 1+1? A:", "2.", "Q: 2+2? A:"]
    >>> _plain([{"role": role, "content": text} for role, text in zip(roles, texts)])
    'Q: 1+1? A: 2.\\n\\nQ: 2+2? A:'
    """
    joints = [" " if turn["role"] == "assistant" else "\n\n" for turn in turns]
    return "".join(joint + turn["content"] for joint, turn in zip(["", *joints[1:]], turns, strict=True))
