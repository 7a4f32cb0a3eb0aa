"""What every type of answer does, and how an annotation or a stored description finds its type."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import lru_cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Self, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from cotkit.answers.equivalence import format_answer
from cotkit.answers.markers import (
    MAX_ANSWER_LENGTH,
    RETRACTION,
    Answer,
    Marker,
    Reading,
    decided,
    find_markers,
    last_marked,
)
from cotkit.answers.replies import (
    Continuation,
    concludes,
    ends_with_cue,
    final_part,
    first_sentence,
    has_preamble,
    is_working,
    last_sentence,
    says_none,
    sentences,
    whole_sentences,
)
from cotkit.answers.types.field_constraints import FieldConstraints
from cotkit.errors import InputError, unknown

FEW_WORDS = 3  # A value and its unit take at most this many.
_SHORT_TOKENS, LONG_TOKENS = 32, 256  # Token limits for the reply to a cue.

_TYPES: dict[str, type["AnswerType"]] = {}
_NO_RULES = FieldConstraints()


@dataclass(frozen=True)
class AnswerType:
    """Gives the cue for an output, reads it, writes it, and says when two are equal.

    A subclass names its `kind` and `python_type`, and implements `convert` and `_read_start`.
    A value that is not understood whole is None: no method guesses, and none raises.
    """

    kind: ClassVar[str]
    python_type: ClassVar[Any]
    noun: ClassVar[str] = ""
    rule_names: ClassVar[tuple[str, ...]] = ()  # Those of Pydantic's constraints that apply to it.
    is_number: ClassVar[bool] = False
    is_free_text: ClassVar[bool] = False  # Any words may be an answer.
    is_compound: ClassVar[bool] = False  # It holds other values, and is written as JSON.
    is_score: ClassVar[bool] = False  # It is correlated with the golds, and is never "right".
    is_bare: ClassVar[bool] = False  # A bare question may have it, so its prompt is the papers'.
    is_declared: ClassVar[bool] = True  # If not, each reply tells the type.
    is_multiline: ClassVar[bool] = False  # A line break need not end it.
    takes_choices: ClassVar[bool] = False  # It is a letter where a row has options of its own.

    _: KW_ONLY
    optional: bool = False  # Whether "there is none" is an answer too.
    rules: FieldConstraints = _NO_RULES

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _TYPES[cls.kind] = cls

    @classmethod
    def of(cls, annotation: Any, metadata: Sequence[Any]) -> Self | None:
        """Return the type that `annotation` declares, if it is of this class."""
        return cls() if annotation == cls().annotation else None

    @property
    def annotation(self) -> Any:
        return self.rules.annotate(self.python_type)

    @property
    def is_multilabel(self) -> bool:
        """Whether it is any number of labels, in no order."""
        return False

    @property
    def hint(self) -> str:
        """What a prompt says that the value is."""
        return ", ".join(filter(None, [self.noun, *self.rules.describe("characters")]))

    @property
    def constraint(self) -> dict[str, Any] | None:
        """vLLM's `structured_outputs` for the words that follow the cue."""
        return None

    @property
    def max_tokens(self) -> int:
        """How long the reply to its cue may be."""
        return _SHORT_TOKENS

    @property
    def schema(self) -> dict[str, Any]:
        """The form of the value within JSON. It has no bound or length, which would cut a value to fit."""
        return {}

    @property
    def nested_schema(self) -> dict[str, Any]:
        return {"anyOf": [self.schema, {"type": "null"}]} if self.optional else self.schema

    @property
    def parts(self) -> Mapping[str, "AnswerType"]:
        """The fields of a compound value, which can be asked for one at a time."""
        return {}

    def among(self, choices: Sequence[str]) -> "AnswerType":
        """Return this type for a row that has options of its own."""
        return self

    def settled_by(self, reply: str) -> "AnswerType":
        """Return the type to ask for after this reply."""
        return self

    def cue(self, name: str = "answer") -> str:
        return " ".join(filter(None, ["the", name.replace("_", " "), self.hint and f"({self.hint})", "is"]))

    def read(self, reply: str) -> Any:
        """Return the value that a whole reply marks, or else concludes with."""
        text = final_part(reply)
        reading, rest = last_marked(text, self._marked)
        if reading is None:
            # Words such as "correction:" take nothing back where they are a part of the value.
            is_taken_back = self._last_marked(RETRACTION.sub("", text.removesuffix(rest))) is not None
            reading = self._read_unmarked(rest if is_taken_back else text)
        return decided(reading)

    def read_marked(self, reply: str) -> Any:
        """Return the value only if the reply marks it outright, as with "the answer is"."""
        return decided(self._last_marked(final_part(reply)))

    def read_continuation(self, words: str) -> Any:
        """Return the value in the words that follow the cue, unless the model has started afresh."""
        text = final_part(words)
        if self.is_absent(text):
            return None
        starts_afresh = re.match(r"\s*[A-Z]", words) and is_working(text)
        if starts_afresh and not self._is_only_a_value(first_sentence(text)):
            return self.read(text)
        reading = self._read_start(text)
        return decided(self._last_marked(text) if reading is None else reading)

    def read_after_cue(self, reply: Continuation) -> Any:
        """Return the value that follows the cue, unless the reply ended before the model had finished it.

        >>> read = answer_type(Any).read_after_cue
        >>> read(Continuation("8, since there were 14 and", cut_off=True, continues=True))
        8
        >>> read(Continuation("There were 14 jars at first.", may_be_stopped=True)) is None
        True
        """

        def read(words: str) -> Any:
            return self.read_continuation(f" {words}" if reply.continues else words)

        value = read(reply.text)
        is_unfinished = reply.cut_off or reply.may_be_stopped
        if is_unfinished and not reply.continues and not self._opens_with(reply.text, value):
            # The server ignored the prefill, and the model had only begun its working.
            return self.read_marked(whole_sentences(reply.text))
        if reply.cut_off and value != read(reply.text.rpartition(" ")[0]):
            return read(whole_sentences(reply.text))
        return value

    def read_line(self, reply: Continuation) -> Any:
        """Return the value that follows "name:", where each output has a line."""
        return self.read_after_cue(reply)

    def convert(self, value: Any) -> Any:
        """Return a program's output, a cell or stored JSON in the declared type."""
        raise NotImplementedError

    def convert_part(self, value: Any) -> Any:
        """Return the value that a model gave in a JSON object, under this type's key."""
        return self.convert(value)

    def convert_demo(self, value: Any) -> Any:
        """Return the value that a demo shows. The papers' prompts show theirs as it is given."""
        if isinstance(value, list | tuple):
            value = next(iter(value), None)  # One of several right answers.
        return value if self.is_bare else self.convert(value)

    def is_absent(self, value: Any) -> bool:
        """Say whether a value, or the words for it, mean "there is none", and this type allows that."""
        is_nothing = value is None or (isinstance(value, str) and (not value.strip() or says_none(value)))
        return self.optional and is_nothing

    def write(self, value: Any) -> str:
        return str(as_json(value))

    def write_line(self, value: Any) -> str:
        """Return the value as it follows "name:" in a demo."""
        text = self.write(value)
        return json.dumps(text, ensure_ascii=False) if self._needs_quotes(text) else text

    def same(self, answer: Any, other: Any) -> bool:
        """Say whether two answers are one, however each is spelt. None equals nothing."""
        free = replace(self, rules=_NO_RULES) if self.rules.items else self  # A gold may be spelt otherwise.
        answer, other = free.convert(answer), free.convert(other)
        return answer is not None and other is not None and self._equal(answer, other)

    def matches(self, answer: Any, gold: Any) -> bool:
        """Say whether `answer` is the gold, or one of a list of golds."""
        return any(self.same(answer, each) for each in (gold if isinstance(gold, list | tuple) else [gold]))

    def dump(self) -> dict[str, Any]:
        """Return JSON from which `load_type` rebuilds this type with none of the user's code.

        Whether it is optional is stored beside that, by whoever has the field.
        """
        own = [each.name for each in fields(self) if not each.kw_only]
        rules = {"rules": self.rules.dump()} if self.rules.items else {}
        return {"kind": self.kind} | {name: as_json(getattr(self, name)) for name in own} | rules

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        own: dict[str, Any] = {name: tuple(each) for name, each in state.items() if isinstance(each, list)}
        return cls(**state | own)

    def _read_start(self, words: str) -> Any:
        """Return the value with which `words` begin: UNDECIDED for a hedge, and None if there is none."""
        raise NotImplementedError

    def _read_unmarked(self, text: str) -> Any:
        """Return the value that a text without a marker concludes with."""
        closing = last_sentence(text)
        return None if closing.endswith("?") else self._read_start(closing)

    def _is_only_a_value(self, sentence: str) -> bool:
        """Say whether a sentence is a value and no more, though it looks like the start of some working."""
        return False

    def _opens_with(self, text: str, value: Any) -> bool:
        """Say whether a text gives the value at once, with no working before it."""
        return len(first_sentence(text).split()) <= FEW_WORDS

    def _needs_quotes(self, text: str) -> bool:
        return "\n" in text

    def _last_marked(self, text: str) -> Any:
        return last_marked(text, self._marked)[0]

    def _marked(self, marker: Marker) -> Any:
        return self._read_start(marker.text)

    def _equal(self, answer: Any, other: Any) -> bool:
        return bool(answer == other)


@dataclass(frozen=True)
class ScalarType(AnswerType):
    """A type with its own rules for prose: a number, an option's letter, yes or no, or free text.

    In place of `_read_start`, a subclass implements `reading_at` and `_read_unmarked`.
    """

    is_bare = True

    def read(self, reply: str) -> Any:
        reading, rest = last_marked(final_part(self._preprocess(reply)), self._marked)
        return self._cast(decided(self._unmarked(rest) if reading is None else reading))

    def read_marked(self, reply: str) -> Any:
        return self._cast(super().read_marked(self._preprocess(reply)))

    def read_continuation(self, words: str) -> Any:
        if self.is_absent(words):
            return None
        words = self._preprocess(words)
        return self._cast(decided(self._read_on(words, final_part(words))))

    def reading_at(self, marker: Marker) -> Reading:
        """Return the answer that a marker points at: UNDECIDED for a hedge, and None if there is none."""
        raise NotImplementedError

    def convert(self, value: Any) -> Any:
        return self.read(str(value)) if isinstance(value := as_json(value), Answer) else None

    def write(self, value: Any) -> str:
        return format_answer(value)

    def _preprocess(self, text: str) -> str:
        """Return the text without what looks like a value, but is none for this type."""
        return text

    def _cast(self, reading: Any) -> Any:
        """Return what was read, in the declared type."""
        return self.rules.validate(reading)

    def _read_on(self, words: str, text: str) -> Reading:
        """Read the `words` after a cue, whose final part is `text`."""
        # A chat model may start afresh, and then its own marker says more than the cue does.
        first = first_sentence(text[:MAX_ANSWER_LENGTH])
        restated = any(find_markers(first)) or ends_with_cue(first)
        opening = None if restated else self._marked(Marker(text[:MAX_ANSWER_LENGTH], "phrase"))
        goes_on = re.match(r" [^A-Z]", words) and not has_preamble(text)
        if opening is not None and (goes_on or not is_working(text)):
            return opening
        if (marked := self._last_marked(text)) is not None:
            return marked
        if opening is None and not (self.is_free_text and has_preamble(text)):
            opening = self._unmarked(first)
        return self._concluded(text, opening)

    def _concluded(self, text: str, opening: Reading) -> Reading:
        """Read a reply whose first sentence may state a given, and whose last may have been cut off."""
        first, *later = sentences(text) or [""]
        if not later:
            return opening
        ended = later[-1].rstrip("*$").endswith((".", "!"))
        draws_result = ended and concludes(later[-1])
        if self.is_free_text:  # The answer itself may run to several sentences.
            return None if draws_result else opening
        if (closing := self._unmarked(later[-1])) is not None:
            return closing if closing == opening or draws_result else None
        return None if self._works_on(first, later, ended) or ends_with_cue(text) else opening

    def _works_on(self, first: str, later: list[str], ended: bool) -> bool:
        """Say whether the later sentences show that the first was only a step, though they give no answer."""
        return False

    # The same words follow a marker again and again, both in a model's loop and across a pool.
    @lru_cache(maxsize=4096)  # noqa: B019
    def _marked(self, marker: Marker) -> Reading:
        return self.reading_at(marker) if marker.text.strip() else None

    def _unmarked(self, text: str) -> Reading:
        return None if ends_with_cue(text) else self._read_unmarked(text)


def answer_type(annotation: Any, metadata: Sequence[Any] = ()) -> AnswerType:
    """Return the type of answer that an annotation declares.

    >>> answer_type(list[int] | None).read("So the answer is 3, 5 and 8.")
    [3, 5, 8]
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return answer_type(arguments[0], [*arguments[1:], *metadata])
    if origin in (Union, UnionType) and NoneType in arguments:
        required = reduce(or_, (each for each in arguments if each is not NoneType))
        return replace(answer_type(required, metadata), optional=True)
    candidates = [*metadata, *(each.of(annotation, metadata) for each in _TYPES.values())]
    if found := next((each for each in candidates if isinstance(each, AnswerType)), None):
        return replace(
            found, rules=FieldConstraints.of(metadata, found.rule_names), optional=None in arguments
        )
    shown = annotation.__name__ if isinstance(annotation, type) else annotation
    raise InputError(
        f"cotkit cannot read the type {shown}. "
        "Use str, int, float, bool, Literal, an Enum, a date, a Pydantic model, or a list of one of those."
    )


def takes_none(field: FieldInfo) -> bool:
    return any(each is None or each is NoneType for each in get_args(field.annotation))


def load_type(dumped: Mapping[str, Any]) -> AnswerType:
    """Undo `AnswerType.dump`. An Enum or a model comes back as a new class of the same shape."""
    state = dict(dumped)
    if (kind := state.pop("kind")) not in _TYPES:
        raise unknown("type of answer", str(kind), _TYPES)
    rules = FieldConstraints.load(state | state.pop("rules", {}))
    return replace(_TYPES[kind]._load(state), rules=rules)


def outline(dumped: Mapping[str, Any]) -> dict[str, Any]:
    """Return a dumped type without its constraints. Two types with one outline belong to the same task.

    >>> outline(answer_type(list[str | None]).dump())
    {'kind': 'list', 'item': {'kind': 'text'}}
    """
    kept = {key: each for key, each in dumped.items() if key not in ("rules", "optional_items")}
    if "item" in kept:
        kept["item"] = outline(kept["item"])
    if "fields" in kept:
        kept["fields"] = {
            name: each | {"type": outline(each["type"])} for name, each in kept["fields"].items()
        }
    return kept


def as_json(value: Any) -> Any:
    """Return a typed value as plain JSON."""
    return to_jsonable_python(value, by_alias=False, fallback=str)
