"""A list of answers of one type. Labels are a set; in any other list the order counts."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args, get_origin

from pydantic import TypeAdapter

from cotkit.answers.replies import first_sentence, refuses
from cotkit.answers.types.base import AnswerType, answer_type, as_json, load_type
from cotkit.answers.types.brackets import bracketed
from cotkit.answers.types.label import Label
from cotkit.answers.types.worded import Number

_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+(.+)$", re.MULTILINE)
# Not the comma of "1,000" or of "March 3, 2024".
_BETWEEN = re.compile(
    r"\s*(?:[;|]|,(?!\d{3}\b)(?!(?<=[a-z] \d,) \d{4}|(?<=[a-z] \d\d,) \d{4}))\s*(?:and )?| and "
)
_QUOTED_ITEMS = re.compile(r'"[^"]*"(?:,? (?:and )?"[^"]*")*')
_RUN_OF_NUMBERS = re.compile(r"\d \d|^\d{3}(?:,\d{3}){2,}\W*$")  # One number, or several?
_REASON = re.compile(r",? (?:because|since)\b|, (?:which|as|so)\b")
_EMPTY = re.compile(r"\W*(?:none|nothing|(?:an )?empty(?: list)?)\W*", re.IGNORECASE)


@dataclass(frozen=True)
class ListOf(AnswerType):
    item: AnswerType

    kind = "list"

    @classmethod
    def of(cls, annotation: Any, metadata: Sequence[Any]) -> Self | None:
        if list not in (annotation, get_origin(annotation)):
            return None
        return cls(answer_type(next(iter(get_args(annotation)), Any)))

    @property
    def annotation(self) -> Any:
        return list[self.item.annotation]  # type: ignore[name-defined]

    @property
    def hint(self) -> str:
        return f"a JSON list; each item is {self.item.hint}" if self.item.hint else "a JSON list"

    @property
    def constraint(self) -> dict[str, Any]:
        return {"json": TypeAdapter(self.annotation).json_schema(by_alias=False)}

    def cue(self, name: str = "answer") -> str:
        return f"the {name.replace('_', ' ')} (a JSON list) is"

    def convert(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.read_continuation(value)
        if value is None or isinstance(value, dict):
            return None
        items = [
            self.item.convert(each) for each in (value if isinstance(value, list | tuple | set) else [value])
        ]
        if any(each is None for each in items):
            return None
        return list(dict.fromkeys(items)) if isinstance(self.item, Label) else items

    def write(self, value: Any) -> str:
        return json.dumps(as_json(value), ensure_ascii=False)

    def matches(self, answer: Any, gold: Any) -> bool:
        lists_golds = gold and isinstance(gold, list | tuple) and all(isinstance(each, list) for each in gold)
        return self.same(answer, gold) or bool(lists_golds and super().matches(answer, gold))

    def dump(self) -> dict[str, Any]:
        return {"kind": self.kind, "item": self.item.dump()}

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        return cls(load_type(state["item"]))

    def _opening(self, words: str) -> Any:
        words = words.lstrip(" \n:")
        if re.match(r"(?:```\w*\s*|[^\n.\[]{0,40})\[", words):
            items = bracketed(words, "[")
            return self.convert(items) if isinstance(items, list) else None
        if _QUOTED_ITEMS.fullmatch(line := words.partition("\n")[0].rstrip(". ")):
            return self.convert(line.split('"')[1::2])
        if _BULLET.match(words):
            return self.convert(_BULLET.findall(words.partition("\n\n")[0]))
        sentence = _REASON.split(first_sentence(words))[0]
        if (
            not sentence
            or refuses(sentence)
            or (isinstance(self.item, Number) and _RUN_OF_NUMBERS.search(sentence))
        ):
            return None
        if _EMPTY.fullmatch(sentence) and not (isinstance(self.item, Label) and self.item.convert(sentence)):
            return []
        return self.convert([self.item.read_continuation(piece) for piece in self._pieces(sentence)])

    def _pieces(self, sentence: str) -> list[str]:
        """Cut a sentence at its commas and its "and", but not within a label."""
        labels = (
            [each.span() for each in self.item.mentions(sentence)] if isinstance(self.item, Label) else []
        )
        cuts = [
            cut for cut in _BETWEEN.finditer(sentence) if not any(a <= cut.start() < b for a, b in labels)
        ]
        cuts = [cut for cut in cuts if ";" in cut[0]] or cuts  # "Smith, John; Doe, Jane"
        starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(sentence)]
        return [piece for start, end in zip(starts, ends, strict=True) if (piece := sentence[start:end])]

    def _equal(self, answer: Any, other: Any) -> bool:
        if isinstance(self.item, Label):
            return set(answer) == set(other)
        return len(answer) == len(other) and all(map(self.item.same, answer, other))
