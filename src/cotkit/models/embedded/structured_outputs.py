"""Hold a reply to vLLM's `structured_outputs`, with llguidance.

JSON is written on one line, and a keyword of its schema that cannot be enforced is skipped.
"""

import json
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper, grammar_from
from llguidance.hf import from_tokenizer
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from cotkit.errors import RequestError

# With free whitespace, a model that wants to write prose writes blanks until its tokens run out.
_JSON_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ?",
    "key_separator": ": ?",
    "lenient": True,
    "coerce_one_of": True,
}
# `lenient` skips unknown keywords, but not a look-ahead or a huge bound in one of these.
_VALUE_LIMITS = re.compile(r"pattern|multipleOf|(?:exclusiveM|m)(?:in|ax)(?:imum|Length|Items)")
# Each of a choice's texts is an item.
_LIMITS = LLParserLimits(max_items_in_row=10**6, step_max_items=10**7, verbose_errors=False)


class Constraint:
    """How far one reply has come in its grammar."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    def masked(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        """Rule out each token that the grammar does not allow next."""
        # A model may have more or fewer tokens than its tokenizer.
        allowed = np.flatnonzero(np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(logits)])
        if self._matcher.is_error() or not len(allowed):
            raise _refusal(self._matcher.get_error() or "the model has no token that fits")
        masked = np.full_like(logits, -np.inf)
        masked[allowed] = logits[allowed]
        return masked

    def consume(self, token: int) -> None:
        self._matcher.consume_token(token)


class ConstraintCompiler:
    """Compiles constraints for one tokenizer. The first takes a second more, to index its vocabulary."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        self._vocabulary: LLTokenizer | None = None
        self._lock = threading.Lock()

    def compile(self, structured_outputs: Mapping[str, Any], end_tokens: Collection[int]) -> Constraint:
        with self._lock:
            vocabulary = self._vocabulary = self._vocabulary or _vocabulary(self._tokenizer, end_tokens)
        try:
            [(kind, form)] = structured_outputs.items()
            for grammar in _grammars(kind, form, vocabulary):
                matcher = LLMatcher(vocabulary, grammar, log_level=0, limits=_LIMITS)
                if not matcher.is_error():
                    return Constraint(matcher)
        except (TypeError, ValueError) as error:
            raise _refusal(str(error)) from error
        raise _refusal(matcher.get_error())


def _grammars(kind: Any, form: Any, vocabulary: LLTokenizer) -> Iterator[str]:
    """Yield the grammar of a constraint, and then any looser one that would do."""
    if kind == "choice":
        if not (isinstance(form, list | tuple) and form and all(isinstance(text, str) for text in form)):
            raise ValueError(f"the choice is among {form!r:.60}, which is no list of strings")
        # Allow each text only in its usual tokens. Or " N", meant to begin " N/A", could go on to " No".
        paths = (" ".join(f"<[{token}]>" for token in vocabulary.tokenize_str(text)) for text in form)
        # Forcing would read a token's number as text, with a SentencePiece tokenizer.
        yield '%llguidance {"no_forcing": true}\nstart: ' + " | ".join(path or '""' for path in paths)
    elif kind == "json":
        text = form if isinstance(form, str) else json.dumps(form)
        for schema in json.loads(text), json.loads(text, object_hook=_without_limits):
            if not isinstance(schema, dict):
                raise ValueError(f"the schema is {form!r:.60}, which is no JSON object")
            yield f'start: " "? value\nvalue: %json {json.dumps(schema | {"x-guidance": _JSON_OPTIONS})}'
    elif isinstance(form, str):
        yield grammar_from(kind, form)
    else:
        raise ValueError(f"the {kind} is {form!r:.60}, which is no string")


def _without_limits(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop the limits on a value, and keep a property that is named like one.

    >>> _without_limits({"type": "string", "pattern": "(?!a)", "maximum": {"type": "integer"}})
    {'type': 'string', 'maximum': {'type': 'integer'}}
    """
    return {
        key: each
        for key, each in schema.items()
        if isinstance(each, dict) or not _VALUE_LIMITS.fullmatch(key)
    }


def _vocabulary(tokenizer: PreTrainedTokenizerBase, end_tokens: Collection[int]) -> LLTokenizer:
    ends = sorted(token for token in end_tokens if token < len(tokenizer)) or None
    try:
        return from_tokenizer(tokenizer, eos_token=ends)
    except ValueError:
        return LLTokenizer(TokenizerWrapper(_DecodedTokenizer(tokenizer)), eos_token=ends)


class _DecodedTokenizer:
    """A tokenizer whose files llguidance cannot read, known by what each token adds to a letter."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        self._anchor = tokenizer.encode("a", add_special_tokens=False)
        self.eos_token_id, self.bos_token_id = tokenizer.eos_token_id or 0, tokenizer.bos_token_id
        self.special_token_ids = tokenizer.all_special_ids
        pairs = [[*self._anchor, token] for token in range(len(tokenizer))]
        self.tokens = [text.partition("a")[2].encode() for text in tokenizer.batch_decode(pairs)]

    def __call__(self, text: str) -> list[int]:
        # SentencePiece adds a space to a text. A new line takes it, and seldom joins the next letter.
        before = self._tokenizer.encode("\n", add_special_tokens=False)
        tokens: list[int] = self._tokenizer.encode("\n" + text, add_special_tokens=False)
        if tokens[: len(before)] == before:
            return tokens[len(before) :]
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def _refusal(cause: str) -> RequestError:
    # llguidance goes on to quote the grammar, by numbered lines.
    gist = " ".join(re.sub(r"^at \d+\(\d+\): |\^+\n|\n +\d+ \|.*", " ", cause, flags=re.DOTALL).split())
    return RequestError(
        f"Cannot hold the reply to structured_outputs: {gist:.300}. Mend it, or leave it out."
    )
