"""The reply that `Extract` asks for: a JSON object whose values are quotes from the row.

Here are its prompt, the grammar that holds it to the row, and its reader.
"""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import json_repair
from dspy.adapters import Prompt

from cotkit.answers import AnswerType, as_json
from cotkit.answers.types import Bool, Label, ListOf, Number, YesNo
from cotkit.answers.types.compound import find_json
from cotkit.programs.adapter import Reply, Turn, chat
from cotkit.programs.closed_questions import quoted_row
from cotkit.programs.spans import Passage, Piece
from cotkit.programs.templates import AnswerField, Values

_RULES = (
    "Copy each field's value from the text, word for word, and reply in JSON. "
    "A field that the text does not state is null."
)
# Of other tasks, for a program that has no demos. The model takes from them how little to quote.
_EXAMPLES = [
    (
        "Fields:\n- seller: the seller's name\n- price\n- phone\n\n"
        'Advert: "Bike for sale, only $85. Ring Priya after 6."',
        '{"seller": "Priya", "price": "$85", "phone": null}',
    ),
    (
        "Fields:\n- day: the day of the flight\n- airline\n- bags: the number of bags\n- cities (a list)\n\n"
        'Email: "we fly from oslo to New York next monday with two bags"',
        '{"day": "next monday", "airline": null, "bags": "two", "cities": ["oslo", "New York"]}',
    ),
]
# A quote may run to between one and two times this many tokens. Thousands would overflow llguidance's stack.
_BLOCK = 100
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_SCALAR = re.compile(rf"(?P<key>{_STRING.pattern}\s*:)|{_STRING.pattern}|\[\s*\]|[-\w.+]+")


@dataclass(frozen=True, eq=False)
class Quote:
    """What the model wrote for one value, or None for null. `chance` is that of its first token, if known."""

    text: str | None
    chance: float | None = None


Quotes = Quote | list["Quotes"] | dict[str, "Quotes"]


def is_copied(answer_type: AnswerType) -> bool:
    """Say whether a value, or some part of it, stands in the row. A label or a verdict is judged."""
    if isinstance(answer_type, ListOf):
        return is_copied(answer_type.item)
    if answer_type.parts:
        return any(map(is_copied, answer_type.parts.values()))
    return not isinstance(answer_type, Label | YesNo)


def texts_of(piece: Piece) -> dict[str, str]:
    return {passage.input: passage.text for passage in piece}


def prompt_for(
    fields: Sequence[AnswerField], instruction: str, demos: Sequence[Turn], piece: Piece
) -> Prompt:
    """Return the prompt that asks for quotes. All that comes before the row is the same for every row."""
    entries = [_entry(field.name, field.type, field.description) for field in fields]
    task = "\n".join(filter(None, [instruction, "Fields:", *entries]))
    row = quoted_row(texts_of(piece))
    return chat(demos, row, _RULES, task) if demos else chat(_EXAMPLES, f"{task}\n\n{row}", _RULES)


def _entry(name: str, answer_type: AnswerType, note: str | None, indent: str = "") -> str:
    item = answer_type.item if isinstance(answer_type, ListOf) else answer_type
    hints = ["a list"] if item is not answer_type else []
    if isinstance(item, Label | YesNo):
        hints.append("true or false" if isinstance(item, Bool) else item.hint)
    hint = f" ({'; '.join(hints)})" if hints else ""
    parts = [
        _entry(part, each, item.annotation.model_fields[part].description, f"{indent}  ")
        for part, each in item.parts.items()
    ]
    return "\n".join([f"{indent}- {name}{hint}{f': {note}' if note else ''}", *parts])


def demo_turn(fields: Sequence[AnswerField], values: Values, row: Piece) -> Turn | None:
    """Return a demo with each value in the row's own words, or None if one of them is not in the row."""

    def quoted(value: Any, answer_type: AnswerType) -> Any:
        if value is None or not is_copied(answer_type):
            return as_json(value)
        if isinstance(answer_type, ListOf):
            return [quoted(each, answer_type.item) for each in value]
        if answer_type.parts:
            return {name: quoted(getattr(value, name), each) for name, each in answer_type.parts.items()}
        for passage in row:
            for mention in passage.find_value(value, answer_type):
                return passage.quoted(mention.span)
        raise LookupError

    try:
        reply = {field.name: quoted(values[field.name], field.type) for field in fields}
    except LookupError:
        return None
    return quoted_row(texts_of(row)), _json(reply)


def grammar_for(fields: Sequence[AnswerField], piece: Piece, stated: Mapping[str, bool]) -> str:
    """Return the GBNF of a reply that quotes nothing but `piece`. Its size grows as the text's does.

    vLLM, llama.cpp and llguidance all read GBNF. `stated` says of some fields whether they have a value.
    """
    numbers = dict.fromkeys(map(_literal, _numbers(piece)))

    def value(answer_type: AnswerType) -> str:
        if isinstance(answer_type, ListOf):
            return f'"[" {value(answer_type.item)} (", " {value(answer_type.item)})* "]"'
        if answer_type.parts:
            # Denied null, a model would fill a part that the row lacks with any words at all.
            return _object({name: nullable(each) for name, each in answer_type.parts.items()})
        if not is_copied(answer_type):
            labels = answer_type.schema.get("enum", [True, False])
            return f"({' | '.join(_literal(_json(label)) for label in labels)})"
        return ("number" if numbers else '"null"') if answer_type.is_number else "quote"

    def nullable(answer_type: AnswerType) -> str:
        return f"({value(answer_type)} | {_nothing(answer_type)})"

    def entry(field: AnswerField) -> str:
        if field.name not in stated:
            return nullable(field.type)
        return value(field.type) if stated[field.name] else _nothing(field.type)

    root = _object({field.name: entry(field) for field in fields})
    rules = [f"root ::= {root}"]
    if "number" in _STRING.sub("", root):
        rules.append(f"number ::= {' | '.join(numbers)}")
    return "\n".join([*rules, *_quote_rules(piece)])


def _numbers(piece: Piece) -> Iterator[str]:
    """Yield each number as it stands, and in digits. A model denied the 2 of "two" would go on to 2025."""
    for passage in piece:
        for start, end in passage.numbers:
            yield _json(passage.text[start:end])
            if (value := Number().convert(passage.text[start:end])) is not None:
                for digits in (each for each in (_json(value), f"{value:.2f}") if float(each) == value):
                    yield from (digits, _json(digits))


def _quote_rules(piece: Piece) -> Iterator[str]:
    """Give each token a rule that may go on to the next token's, and define each rule before its use."""
    starts = []
    blocks = [(passage, first) for passage in piece for first in range(0, len(passage.tokens), _BLOCK)]
    for block, (passage, first) in enumerate(blocks):
        tokens = passage.tokens[first : first + 2 * _BLOCK]
        starts += [f"b{block}t{at}" for at in range(min(len(tokens), _BLOCK))]
        for at, (start, end) in reversed(list(enumerate(tokens))):
            onward = (
                f" ({_gap(passage, end, tokens[at + 1][0])}b{block}t{at + 1})?" if tokens[at + 1 :] else ""
            )
            yield f"b{block}t{at} ::= {_literal(_json(passage.text[start:end])[1:-1])}{onward}"
    yield f'quote ::= "\\"" ({" | ".join(starts)}) "\\""'


def _gap(passage: Passage, start: int, end: int) -> str:
    """A model writes the line break of an address in any of three ways."""
    if "\n" in passage.text[start:end]:
        return r'(" " | ", " | "\\n") '
    return '" " ' if start < end else ""


def _object(entries: Mapping[str, str]) -> str:
    pairs = (f"{_literal(f'{_json(name)}: ')} {value}" for name, value in entries.items())
    return '"{" ' + ' ", " '.join(pairs) + ' "}"'


def _nothing(answer_type: AnswerType) -> str:
    return '"[]"' if isinstance(answer_type, ListOf) else '"null"'


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


_literal = _json  # GBNF writes a string as JSON does.


def read_quotes(reply: Reply, fields: Sequence[AnswerField]) -> dict[str, Quotes]:
    """Return what a reply gives for each field, unless that cannot be read. One that it omits is null."""
    found = find_json(reply.text, "{")
    if is_cut := not isinstance(found, dict):
        found = _before_the_cut(reply.text) if reply.cut_off else {}
    chances = _chances(reply)
    # They are matched to the values by order, so they are of use only if they are as many.
    chance_of_each = iter(chances if is_cut or len(chances) == _count_scalars(found) else ())

    def quotes(value: Any) -> Any:
        if isinstance(value, dict):
            return {key_of(name): quotes(each) for name, each in value.items()}
        if isinstance(value, list) and value:
            return list(map(quotes, value))
        return Quote(None if value in (None, []) else str(value), next(chance_of_each, None))

    given = quotes(found)
    said = {field.name: _looked_up(field.name, given) for field in fields}
    return {name: each or Quote(None) for name, each in said.items() if each or not is_cut}


def _before_the_cut(text: str) -> dict[str, Any]:
    """Return the fields that were finished, and a list that was only going round in circles."""
    found = json_repair.loads(text[text.find("{") :])
    if not (isinstance(found, dict) and found):
        return {}
    name, last = found.popitem()
    is_looping = isinstance(last, list) and 2 * len(set(map(_json, last))) < len(last)
    return found | {name: last[:-1]} if is_looping else found


def _looked_up(name: str, given: Any) -> Any:
    """A model that is not held to the grammar may nest "address.city"."""
    if key_of(name) in given:
        return given[key_of(name)]
    for key in name.split("."):
        given = given.get(key_of(key)) if isinstance(given, dict) else None
    return given


def key_of(name: str) -> str:
    return name.casefold().replace(" ", "_")


def _count_scalars(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_count_scalars, value.values()))
    return sum(map(_count_scalars, value)) if isinstance(value, list) and value else 1


def _chances(reply: Reply) -> list[float]:
    """Return the probability of each value's first token, by which the model chose where to copy from.

    The rest follows from that, but for where it ends, which says nothing of whether the value is right.
    """
    written = "".join(each.token for each in reply.logprobs)
    ends = list(accumulate(len(each.token) for each in reply.logprobs))
    values = _SCALAR.finditer(
        written, written.find("{"), len(written) if reply.cut_off else written.rfind("}")
    )
    starts = [value.start() + value[0].startswith('"') for value in values if not value["key"]]
    return [math.exp(reply.logprobs[bisect_right(ends, start)].logprob) for start in starts]
