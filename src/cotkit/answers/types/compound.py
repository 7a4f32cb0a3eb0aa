"""Lists and Pydantic models. They hold other answers, and are asked for, written and read as JSON."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, get_args, get_origin

import json_repair
from pydantic import BaseModel, Field, create_model
from pydantic.fields import FieldInfo

from cotkit.answers.markers import UNDECIDED
from cotkit.answers.replies import (
    NAME_SUFFIX,
    Continuation,
    first_sentence,
    opens_with_denial,
    refuses,
    says_none,
)
from cotkit.answers.types.base import LONG_TOKENS, AnswerType, answer_type, as_json, load_type, takes_none
from cotkit.answers.types.field_constraints import LENGTHS
from cotkit.answers.types.label import Label
from cotkit.answers.types.number import Integer, Number


@dataclass(frozen=True)
class CompoundType(AnswerType):
    is_compound = is_multiline = True
    max_tokens = LONG_TOKENS

    @property
    def constraint(self) -> dict[str, Any]:
        return {"json": self.schema}

    def write(self, value: Any) -> str:
        return json.dumps(as_json(value), ensure_ascii=False)

    def _opens_with(self, text: str, value: Any) -> bool:
        return value is not None


@dataclass(frozen=True)
class Record(CompoundType):
    """A Pydantic model, whose fields are answers in their turn. Only here do a user's validators run."""

    model: type[BaseModel]

    kind = "record"

    @classmethod
    def of(cls, annotation: Any, metadata: Sequence[Any]) -> Self | None:
        is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        # Its parts are looked up now, so that a type that cannot be read is refused before any request.
        return record if is_model and (record := cls(annotation)).parts else None

    @property
    def annotation(self) -> Any:
        return self.model

    @cached_property
    def parts(self) -> Mapping[str, AnswerType]:
        return {name: answer_type(each.annotation, each.metadata) for name, each in self._fields.items()}

    @property
    def hint(self) -> str:
        keys = (f'"{name}" ({part.hint})' if part.hint else f'"{name}"' for name, part in self.parts.items())
        return f"a JSON object with {', '.join(keys)}"

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {name: part.nested_schema for name, part in self.parts.items()},
            "required": [name for name, field in self._fields.items() if field.is_required()],
            "additionalProperties": False,
        }

    def convert(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.read(value)
        if isinstance(value, self.model):
            return value
        if not isinstance(value := as_json(value), dict):
            return None
        given = {_key(name): each for name, each in value.items()}
        values: dict[str, Any] = {}
        for name, field in self._fields.items():
            part = self.parts[name]
            for key in {_key(name), _key(field.alias or name)} & given.keys():
                values[name] = None if part.is_absent(given[key]) else part.convert_part(given[key])
                if values[name] is None and not part.is_absent(given[key]):
                    return None
        if given and not values:
            return None
        left_out = [name for name, each in self._fields.items() if each.is_required() and takes_none(each)]
        try:
            return self.model.model_validate(dict.fromkeys(left_out) | values, by_name=True)
        except Exception:  # The model's own validators can raise anything.
            return None

    def dump(self) -> dict[str, Any]:
        described: dict[str, Any] = {}
        for name, each in self._fields.items():
            part = self.parts[name].dump()
            described[name] = {"type": part, "description": each.description, "optional": takes_none(each)}
            if not each.is_required():
                described[name]["default"] = as_json(each.get_default(call_default_factory=True))
        return {"kind": self.kind, "name": self.model.__name__, "fields": described}

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        declared: dict[str, Any] = {}
        for name, field in state["fields"].items():
            part = load_type(field["type"])
            default = part.convert(field["default"]) if "default" in field else ...
            annotation = part.annotation | None if field["optional"] else part.annotation
            declared[name] = annotation, Field(default, description=field["description"])
        return cls(create_model(state["name"], **declared))

    @property
    def _fields(self) -> Mapping[str, FieldInfo]:
        return self.model.model_fields

    def _read_start(self, words: str) -> Any:
        found = find_json(words, "{")
        return self.convert(found) if isinstance(found, dict) else None

    def _read_unmarked(self, text: str) -> Any:
        return self._read_start(text)

    def _equal(self, answer: Any, other: Any) -> bool:
        pairs = ((part, getattr(answer, name), getattr(other, name)) for name, part in self.parts.items())
        return all(ours == theirs or part.same(ours, theirs) for part, ours, theirs in pairs)


def _key(name: str) -> str:
    return name.casefold().replace(" ", "_")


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
    """A list from JSON, bullets, lines or commas. Labels are a set; in any other list the order counts."""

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
            # From a model, N/A means an empty list. In a user's file it means that there is no gold.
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
        more = {"item": self.item.dump(), "rules": self.rules.dump(), "optional_items": self.item.optional}
        return {"kind": self.kind} | {key: each for key, each in more.items() if each}

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        return cls(replace(load_type(state["item"]), optional=state.get("optional_items", False)))

    def _read_start(self, words: str) -> Any:
        words = words.lstrip(" \n:")
        if self._is_nothing(words):
            return UNDECIDED if self.optional or _UNKNOWN.match(words) else self._list_of([])
        if re.match(r"(?:```\w*\s*|[^\n.\[]{0,40})\[", words):
            items = find_json(words, "[", as_written=self.item.is_declared)
            return self._list_or_empty(items) if isinstance(items, list) else None
        if _QUOTED_ITEMS.fullmatch(line := words.partition("\n")[0].rstrip(". ")):
            return self._list_of(line.split('"')[1::2])
        if _BULLET.match(words):
            return self._list_or_empty(_BULLET.findall(_END_OF_BULLETS.split(words, maxsplit=1)[0]))
        sentence = _REASON.split(first_sentence(_LINE_OF_A_LIST.sub(", ", words)))[0]
        pieces = None if refuses(sentence) else _split_items(sentence, self.item)
        return self._list_of(pieces, self.item.read_continuation) if pieces else None

    def _list_or_empty(self, items: list[Any]) -> Any:
        return self._list_of([] if self._says_empty(items) else items)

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
        pairs = zip(answer, other, strict=True)
        return len(answer) == len(other) and all(a is b or self.item.same(a, b) for a, b in pairs)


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

    A lone "and" before the last item parts two, so "Acme, Marks and Spencer" gives three items.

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


_STRING = r""" "(?:[^"\\]|\\.)*+" | (?<!\w)'[^']*+' """
_TOKEN = re.compile(rf"{_STRING} | (?P<opens>[\[{{]) | (?P<closes>[\]}}])", re.VERBOSE)
_SPACED = re.compile(rf"{_STRING} | (\d,\s+[-$€£¥₹]*\d)", re.VERBOSE)
_ANOTHER = re.compile(r"(?:,| or\b| and\b) ?(?:\w+ ){0,2}[\[{]")
_LONGEST = 20_000
_DEEPEST = 32


def _bare(thousands: str) -> re.Pattern[str]:
    """Match the strings, to pass over them, and the values and items that lack quotes."""
    start = r"""(?=[^\s"'/\#])"""
    return re.compile(
        rf"""{_STRING}
           | (?<=:) [ ]*+ {start} (?P<value> (?: [^,"\[\]{{}}\n] | ,(?=\d) | ,(?=[ ]\d{{4}}\b) ){{1,400}}+ )
             (?=[,}}\n])
           | (?<=[\[,\n]) [ ]*+ {start}
             (?P<item> (?: {thousands} | [^,:"\[\]{{}}\n] | (?<=\d):(?=\d) ){{1,400}}+ ) (?=[,\]\n])""",
        re.VERBOSE,
    )


# [101,102] is two items, but [1,000] is one, and so is each number of [1,200, 3,400].
_BARE = _bare(r"(?<![\d.]) (?:[$€£¥₹]\d{1,3}|[1-9]\d{0,2}(?=(?:,\d{3}){0,4},0)) (?:,\d{3})++ (?!\d)")
_BARE_AMONG_SPACED = _bare(
    r"(?<![\d.]) (?: [1-9]\d{0,2} (?:,\d\d){0,4} (?:,\d{3})++ (?!\d) | (?<!\d,) \d++,\d\d? (?!,?[\d.]) )"
)
# What JSON reads and writes back as it stands, and what has a comment.
_LEFT_BARE = re.compile(
    r"(?i:true|false|null|none)|0|-?[1-9]\d{0,99}|-?(?:0|[1-9]\d?)\.\d{0,9}[1-9]|.* (?://|#).*"
)


def find_json(text: str, opening: str, *, as_written: bool = True) -> Any:
    """Return the first list or object of `text`. One that never closes, or has a rival, gives None.

    It may be as models write it: in a fence, in Python's quotes, with a comma too many.
    A value such as 02134 or $1.2M is kept `as_written`, for its type to read.

    >>> find_json("So: ['a', 02134, 5,].", "["), find_json("[[1], [2", "["), find_json("[1] or [2]", "[")
    (['a', '02134', 5], None, None)
    """
    start, depth = text.find(opening), 0
    for token in _TOKEN.finditer(text, start, start + _LONGEST) if start >= 0 else ():
        depth += bool(token["opens"]) - bool(token["closes"])
        if depth > _DEEPEST:
            break
        if not depth:
            found = text[start : token.end()]
            bare = _BARE_AMONG_SPACED if any(each[1] for each in _SPACED.finditer(found)) else _BARE
            rival = _ANOTHER.match(text, token.end())
            if rival and rival[0].endswith(opening):
                break
            return json_repair.loads(bare.sub(_quoted, found) if as_written else found)
    return None


def _quoted(found: re.Match[str]) -> str:
    bare = (found["value"] or found["item"] or "").strip()
    return json.dumps(bare, ensure_ascii=False) if bare and not _LEFT_BARE.fullmatch(bare) else found[0]
