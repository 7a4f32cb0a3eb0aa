"""One of a fixed list of labels: a `Literal` or an `Enum`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self, get_args, get_origin

from cotkit.answers.equivalence import same_words, unwrapped
from cotkit.answers.markers import MAX_ANSWER_LENGTH, UNDECIDED
from cotkit.answers.replies import first_sentence, refuses, says_none
from cotkit.answers.types.base import AnswerType, as_json
from cotkit.answers.types.yes_no import YesNo
from cotkit.decisions import stored_label

_MOST_IN_A_CUE = 6
_SEPARATOR = r"(?:\\?_|[\s-])+"
_BETWEEN_WORDS = re.compile(rf"(?<=\w){_SEPARATOR}(?=\w)")
_WRAPPING = " \n\t:*`\"'“”‘’([{<"
_SENTENCE_END = re.compile(r"[.!?](?:\W*\s|$)|\n")
_DENIED = re.compile(
    r"(?:\b(?:not|no|non|neither|nor|never|than|instead of)|n['’]t)(?: an?| the)?\W{1,4}$", re.I
)
_ALTERNATIVE = re.compile(r"\W*(?:(?:or|and|to)\b(?: (?:maybe|perhaps|possibly))?\W*)?", re.I)


@dataclass(frozen=True)
class Label(AnswerType):
    """Letter case and separators do not count, unless they are all that tells two labels apart.

    >>> team = Label(("card_arrival", "card_linking", "card"))
    >>> team.read_continuation(' "Card arrival".'), team.read_continuation("card or card linking")
    ('card_arrival', None)
    """

    values: tuple[Any, ...]

    kind = "label"

    @classmethod
    def of(cls, annotation: Any, metadata: Sequence[Any]) -> Self | None:
        if isinstance(annotation, type) and issubclass(annotation, Enum) and len(annotation):
            return cls(tuple(annotation))
        is_literal = get_origin(annotation) is Literal and annotation != YesNo.python_type
        labels = tuple(each for each in get_args(annotation) if each is not None)
        return cls(labels) if is_literal and labels else None

    @property
    def annotation(self) -> Any:
        return self._enum or Literal[self.values]

    @property
    def hint(self) -> str:
        return f"one of: {', '.join(map(_name, self.values))}"

    @property
    def constraint(self) -> dict[str, Any]:
        """A stop may follow a label that is the start of another. Otherwise the longer would always win."""
        names = [_name(value) for value in self.values]
        starts = [name for name, after in pairwise(sorted(names)) if after.startswith(name)]
        return {
            "choice": [f" {name}" for name in (*names, *(name + end for name in starts for end in ".\n"))]
        }

    @property
    def max_tokens(self) -> int:
        # No token is shorter than a byte.
        return max(super().max_tokens, *(len(text.encode()) + 1 for text in self.constraint["choice"]))

    @property
    def schema(self) -> dict[str, Any]:
        """Both spellings are allowed, since a prompt shows an Enum's names and a demo shows its values."""
        names = [_name(value) for value in self.values if isinstance(value, Enum)]
        return {"enum": list(dict.fromkeys([*names, *map(as_json, self.values)]))}

    def is_absent(self, value: Any) -> bool:
        """One of the labels may well be called "none"."""
        opening = isinstance(value, str) and self._pattern.match(value.lstrip(_WRAPPING))
        return super().is_absent(value) and not (opening and says_none(opening[0]))

    def cue(self, name: str = "answer") -> str:
        """A long list of labels is left out, as the prompt has it in the prefix that all rows share."""
        return super().cue(name) if len(self.values) <= _MOST_IN_A_CUE else f"the {name.replace('_', ' ')} is"

    def convert(self, value: Any) -> Any:
        if not isinstance(value := stored_label(as_json(value)), str | int | float):
            return None
        text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
        return self.read(text) if (named := self.named(text)) is None else named

    def write(self, value: Any) -> str:
        return _name(value if (label := self.convert(value)) is None else label)

    def named(self, text: str) -> Any:
        """Return the label that `text` is the whole name of."""
        if text in self._by_spelling:
            return self._by_spelling[text]
        alike = self._by_key.get(_key(text), ())
        return next(iter(alike)) if len(alike) == 1 else None

    def mentions(self, text: str) -> Iterator[re.Match[str]]:
        return self._pattern.finditer(text)

    def masked(self, text: str) -> str:
        """Return the text with each label crossed out, and all else in its place."""
        return self._pattern.sub(lambda mention: "x" * len(mention[0]), text)

    def dump(self) -> dict[str, Any]:
        if self._enum is None:
            return super().dump()
        return super().dump() | {"enum": self._enum.__name__, "names": [each.name for each in self.values]}

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        if "enum" not in state:
            return super()._load(state)
        members = dict(zip(state["names"], state["values"], strict=True))
        mixin = str if all(isinstance(value, str) for value in members.values()) else None
        return cls(tuple(Enum(state["enum"], members, type=mixin)))  # type: ignore[arg-type]

    def _read_start(self, words: str) -> Any:
        words = words.lstrip()[:MAX_ANSWER_LENGTH]
        if words and self.is_absent(words):
            return UNDECIDED
        found = list(self.mentions(words))
        # A label may hold a full stop, so the sentence's end is looked for around the labels.
        masked = self.masked(words)
        lead = len(masked) - len(masked.lstrip(_WRAPPING))
        end = stop.start() if (stop := _SENTENCE_END.search(masked, lead)) else len(words)
        said = [each for each in found if each.start() < end and not _DENIED.search(words[: each.start()])]
        if refuses(masked[: said[0].start() if said else end]):
            return UNDECIDED
        if not said:
            alike = [value for value in self.values if same_words(_name(value), unwrapped(words[:end]))]
            return alike[0] if len(alike) == 1 else None
        first, *others = said
        rival = next((each for each in others if self.named(each[0]) != self.named(first[0])), None)
        hedged = rival and (first.start() > lead or _ALTERNATIVE.fullmatch(words, first.end(), rival.start()))
        return UNDECIDED if hedged or masked[end : end + 1] == "?" else self.named(first[0])

    def _is_only_a_value(self, sentence: str) -> bool:
        return self.named(unwrapped(sentence)) is not None

    def _opens_with(self, text: str, value: Any) -> bool:
        length = len(self.write(value).split()) if value else 0
        return super()._opens_with(text, value) or len(first_sentence(text).split()) <= length + 1

    @property
    def _enum(self) -> type[Enum] | None:
        owner = type(self.values[0])
        return owner if issubclass(owner, Enum) and tuple(owner) == self.values else None

    @cached_property
    def _by_spelling(self) -> dict[str, Any]:
        members = {value.name: value for value in self.values if isinstance(value, Enum)}
        return members | {str(as_json(value)): value for value in self.values}

    @cached_property
    def _by_key(self) -> dict[str, set[Any]]:
        alike = defaultdict(set)
        for spelling, value in self._by_spelling.items():
            alike[_key(spelling)].add(value)
        return dict(alike)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        def spelt(name: str) -> str:
            words = _SEPARATOR.join(
                r" ?".join(map(re.escape, re.findall(r"\w+|\S", part))) for part in _BETWEEN_WORDS.split(name)
            )
            return f"(?-i:{words})" if len(name) == 1 else words  # The article "a" is not the label A.

        longest_first = sorted(filter(str.strip, self._by_spelling), key=len, reverse=True)
        names = "|".join(map(spelt, longest_first))
        return re.compile(rf"(?<!\w)(?<!\d[.,])(?:(?<!-)|(?!\d))(?:{names})(?![\w+#]|[.,]\d)", re.IGNORECASE)


def _name(value: Any) -> str:
    """An Enum's numbers mean nothing to a model, so those members go by name."""
    return value.name if isinstance(value, Enum) and not isinstance(value.value, str) else str(as_json(value))


def _key(text: str) -> str:
    return re.sub(r" ?([^\w ]) ?", r"\1", _BETWEEN_WORDS.sub(" ", text.strip())).casefold()
