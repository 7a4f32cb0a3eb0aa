"""A list of answers of one type. Labels are a set; in any other list the order counts."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, get_args, get_origin

from cotkit.answers.markers import UNDECIDED
from cotkit.answers.replies import (
    NAME_SUFFIX,
    Continuation,
    first_sentence,
    opens_with_denial,
    refuses,
    says_none,
)
from cotkit.answers.types.base import AnswerType, answer_type, load_type
from cotkit.answers.types.compound import CompoundType, find_json
from cotkit.answers.types.field_constraints import LENGTHS
from cotkit.answers.types.label import Label
from cotkit.answers.types.scalars import Integer, Number

_BULLET_SIGN = r"[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+"
_BULLET = re.compile(rf"^{_BULLET_SIGN}(.+)$", re.MULTILINE)
_END_OF_BULLETS = re.compile(rf"\n\n(?!\n|{_BULLET_SIGN})")
# The break before a line that is no sentence and no other field.
_LINE_OF_A_LIST = re.compile(r"(?<![.!?\n])[,;]? ?\n(?=[^\n:]{1,80}+(?<![.!?])(?:\n|$))")
_QUOTED_ITEMS = re.compile(r'"[^"]*"(?:,? (?:and )?"[^"]*")*')
_REASON = re.compile(r",? (?:because|since)\b|, (?:which|as|so)\b")
_EMPTY = re.compile(r"\W*(?:none|nothing|(?:an )?empty(?: list)?)\W*", re.IGNORECASE)
# More items follow the first of "N/A, 3" and "Unknown, Ann".
_HAS_ITEMS = re.compile(r"\s*(?:\[|[-*•] \S)|[^\n(,;]*[,;](?! (?:as|because|since|there|no|the|it)\b)")
_UNKNOWN = re.compile(r"\W*unknown", re.IGNORECASE)  # There may well be items.


@dataclass(frozen=True)
class ListOf(CompoundType):
    item: AnswerType

    kind = "list"
    rule_names = LENGTHS

    @classmethod
    def of(cls, annotation: Any, metadata: Sequence[Any]) -> Self | None:
        if list not in (annotation, get_origin(annotation)):
            return None
        return cls(answer_type(next(iter(get_args(annotation)), Any)))

    @property
    def annotation(self) -> Any:
        item = self.item.annotation | None if self.item.optional else self.item.annotation
        return self.rules.annotate(list[item])  # type: ignore[valid-type]

    @property
    def is_multilabel(self) -> bool:
        return isinstance(self.item, Label)

    @property
    def hint(self) -> str:
        own = ", ".join(["a JSON list", *self.rules.describe("items")])
        return f"{own}; each item is {self.item.hint}" if self.item.hint else own

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "array", "items": self.item.nested_schema}

    def cue(self, name: str = "answer") -> str:
        return f"the {name.replace('_', ' ')} (a JSON list) is"

    def read_after_cue(self, reply: Continuation) -> Any:
        """A lone denial in prose, such as "There are no names", is not taken for an item."""
        items = super().read_after_cue(reply)
        is_lone_text = self.item.is_free_text and items is not None and len(items) == 1
        return None if is_lone_text and opens_with_denial(reply.text) else items

    def convert(self, value: Any) -> Any:
        if isinstance(value, str):
            # A cell that says N/A has no gold, where a model that says so has found no item.
            is_placeholder = self._is_nothing(value) and not _EMPTY.fullmatch(value)
            return None if is_placeholder else self.read_continuation(value)
        if value is None or isinstance(value, dict):
            return None
        return self._list_of(value if isinstance(value, list | tuple | set) else [value])

    def convert_part(self, value: Any) -> Any:
        is_empty = value is None or self._says_empty(value if isinstance(value, list) else [value])
        return self._list_of([]) if is_empty else self.convert(value)

    def convert_demo(self, value: Any) -> Any:
        return self.convert(value)

    def is_absent(self, value: Any) -> bool:
        return self.optional and (value == "" or self._is_nothing(value))

    def matches(self, answer: Any, gold: Any) -> bool:
        own, item = 1, self.item
        while isinstance(item, ListOf):
            own, item = own + 1, item.item
        return self.same(answer, gold) or (_depth(gold) > own and super().matches(answer, gold))

    def dump(self) -> dict[str, Any]:
        more = {"rules": self.rules.dump(), "optional_items": self.item.optional}
        return {"kind": self.kind, "item": self.item.dump()} | {
            key: each for key, each in more.items() if each
        }

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        return cls(replace(load_type(state["item"]), optional=state.get("optional_items", False)))

    def _read_start(self, words: str) -> Any:
        words = words.lstrip(" \n:")
        if self._is_nothing(words):
            return UNDECIDED if self.optional or _UNKNOWN.match(words) else self._list_of([])
        if re.match(r"(?:```\w*\s*|[^\n.\[]{0,40})\[", words):
            items = find_json(words, "[", as_written=self.item.is_declared)
            if not isinstance(items, list):
                return None
            return self._list_of([] if self._says_empty(items) else items)
        if _QUOTED_ITEMS.fullmatch(line := words.partition("\n")[0].rstrip(". ")):
            return self._list_of(line.split('"')[1::2])
        if _BULLET.match(words):
            items = _BULLET.findall(_END_OF_BULLETS.split(words, maxsplit=1)[0])
            return self._list_of([] if self._says_empty(items) else items)
        sentence = _REASON.split(first_sentence(_LINE_OF_A_LIST.sub(", ", words)))[0]
        pieces = None if refuses(sentence) else _split_items(sentence, self.item)
        if not pieces:
            return None
        return self._list_of(pieces, self.item.read_continuation)

    def _list_of(self, given: Iterable[Any], read: Callable[[Any], Any] | None = None) -> Any:
        """Return a list of these items, unless one cannot be read or the list breaks a rule."""
        items = []
        for each in given:
            items.append(None if self.item.is_absent(each) else (read or self.item.convert)(each))
            if items[-1] is None and not self.item.is_absent(each):
                return None
        return self.rules.validate(list(dict.fromkeys(items)) if self.is_multilabel else items)

    def _is_nothing(self, value: Any) -> bool:
        if not isinstance(value, str):
            return value is None
        if not value or _HAS_ITEMS.match(value):
            return False
        if isinstance(self.item, Label) and self.item.convert(first_sentence(value)) is not None:
            return False
        return bool(says_none(value) or _EMPTY.fullmatch(first_sentence(value)))

    def _says_empty(self, items: Sequence[Any]) -> bool:
        """Say whether the only item stands for no item, as in ["N/A"]."""
        is_lone = len(items) == 1 and not self.item.optional
        return is_lone and self._is_nothing(items[0]) and not _UNKNOWN.match(str(items[0]))

    def _equal(self, answer: Any, other: Any) -> bool:
        if self.is_multilabel:
            return set(answer) == set(other)
        alike = (
            ours is theirs or self.item.same(ours, theirs) for ours, theirs in zip(answer, other, strict=True)
        )
        return len(answer) == len(other) and all(alike)


def _depth(value: Any) -> int:
    """Return how many lists lie within each other, throughout a value."""
    return 1 + min(map(_depth, value), default=0) if isinstance(value, list | tuple) else 0


_CUT = r"""(?P<strong>[ ]?[;|][ ]?) (?:and[ ])?
         | (?P<comma>[ ]?,[ ]?) (?P<oxford>and[ ])? | (?P<and>[ ]and[ ])"""
# What holds a comma or an "and" of its own.
_WHOLE = rf"""\([^()]*\) | "[^"]*" | (?<=[a-z.][ ]) \d\d?(?:st|nd|rd|th)?,[ ]\d{{4}}\b
            | ,[ ](?:{NAME_SUFFIX}|LLC|LLP|PLC)\b | \b(?P<twice>[A-Z]\w+)[ ]and[ ](?P=twice)\b"""
_BETWEEN = re.compile(rf"{_WHOLE} | (?<=\d),(?=\d{{3}}\b) | {_CUT}", re.VERBOSE)
_WITH_COMMAS = re.compile(r"[$€£¥₹]?(?<![\d.])\d[\d.]*+(?:,\d[\d.]*+)+")
_THOUSANDS = re.compile(r"\D?[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?\.?")


def _split_items(sentence: str, item: AnswerType) -> list[str] | None:
    """Return the items of a list that is written as a sentence, or None if it can be cut in two ways.

    >>> from cotkit.answers.types import Text
    >>> _split_items("Johnson and Johnson, Marks and Spencer", Text()), _split_items("101,102", Integer())
    (['Johnson and Johnson', 'Marks and Spencer'], None)
    """
    if isinstance(item, Number) or _WITH_COMMAS.fullmatch(sentence):
        parted = _numbers_apart(sentence, whole=isinstance(item, Integer) or not isinstance(item, Number))
        if parted is None:
            return None
        sentence = parted
    # A label, too, may hold a comma or an "and".
    found = list(_BETWEEN.finditer(item.masked(sentence) if isinstance(item, Label) else sentence))
    strong, commas, ands = ([cut for cut in found if cut[name]] for name in ("strong", "comma", "and"))
    if strong:  # "Smith, John; Doe, Jane"
        commas, ands = strong, []
    elif item.is_free_text:
        # Only the last "and" of a list parts its items. Where there are more, they belong to names.
        if commas and (commas[-1]["oxford"] or " and " in sentence[: commas[-1].start()]):
            ands = []
        elif len(ands) > 1 and not sentence[1:].islower():
            return None
    cuts = sorted([*commas, *ands], key=re.Match.start)
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(sentence)]
    return [piece for start, end in zip(starts, ends, strict=True) if (piece := sentence[start:end].strip())]


def _numbers_apart(sentence: str, *, whole: bool) -> str | None:
    """Put a space after each comma that parts two numbers. None if one could as well be inside a number."""
    if re.search(r"[;|]", sentence):
        return sentence
    if re.search(r"\d \d", sentence):
        return None
    is_spaced, has_and = ", " in sentence, " and " in sentence
    for run in _WITH_COMMAS.findall(sentence):
        if _THOUSANDS.fullmatch(run):
            is_certain = is_spaced or re.match(r"\D|.*,0", run) or (has_and and re.match(r"\d\d?,", run))
        else:
            is_certain = not re.search(r",0\d\d\b", run) and (whole or not re.fullmatch(r"\d+,\d+\.?", run))
        if not is_certain:
            return None
    return _WITH_COMMAS.sub(
        lambda run: run[0] if _THOUSANDS.fullmatch(run[0]) else run[0].replace(",", ", "), sentence
    )
