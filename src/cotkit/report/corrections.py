"""Read the right answer that a person gives for a row: under `correction`, or in the answer's own cell."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cotkit.answers import AnswerType, as_json
from cotkit.data.cells import Fault, cell_text, structured
from cotkit.data.values import is_placeholder, typed_values
from cotkit.records import Row, Types, row_choices, row_outputs
from cotkit.records.sheets import CORRECTION, Filled, Misread
from cotkit.report.sheet_rows import shown_outputs

Values = dict[str, Any]  # Of the outputs that a person has named. None means absent.

FREE_TEXT = ("text", "any")
_ANOTHER_FIELD = re.compile(r"[;,\n] *[^\W\d][\w ]{0,30}[:=]\s")
_ALSO_WORDS = ("none", "na", "nan")  # Placeholders that a text may mean as they stand.


def written_values(filled: Filled, row: Row, types: Types) -> Values:
    """Return what stands under `correction`. Beside a mark, a dash or the like may be no correction.

    Raises:
        Misread: It gives no value that the outputs can hold.
    """
    if not filled.correction:
        return {}
    named = _by_field(filled.correction, types)
    if not named and len(types) == 1:
        named = [(name, filled.correction) for name in types]
    try:
        if not named:
            raise _unread(filled, CORRECTION, filled.correction, types)
        return _values(filled, [(name, CORRECTION, cell) for name, cell in named], row, types)
    except Misread:
        if filled.mark and is_placeholder(filled.correction):
            return {}
        raise


def mended_values(filled: Filled, row: Row, types: Types) -> Values:
    """Return the outputs whose own cells were changed, in more than their spelling."""
    # The words of an option have a column of their own.
    cells = [(name if name in types else name.removesuffix("_text"), *rest) for name, *rest in filled.mends]
    values, own = _values(filled, cells, row, types), row_outputs(row, types).read
    return {name: value for name, value in values.items() if name not in own or own[name] != value}


def is_answer_of(row: Row, values: Mapping[str, Any], types: Types) -> bool:
    """Say whether a row gives these values, however it spells them."""
    outputs, choices = row_outputs(row, types), row_choices(row, types)
    # A row that does not list its absent outputs has one null for those and the unread.
    own = outputs.read if "absent" in row else outputs.values
    return all(
        name in own and (own[name] == value or types[name].among(choices).matches(own[name], value))
        for name, value in values.items()
    )


def _values(filled: Filled, cells: Iterable[tuple[Any, ...]], row: Row, types: Types) -> Values:
    values: Values = {}
    own, shown = row_outputs(row, types).read, shown_outputs(row, types)
    for name, heading, cell in cells:
        if name in own and cell_text(cell) == cell_text(shown[name]):
            value = own[name]  # It may be shown rounded.
        else:
            value = _value(cell, types[name].among(row_choices(row, types)), filled.separator)
        if isinstance(value, Fault) or values.setdefault(name, value) != value:
            raise _unread(filled, heading, cell if heading != CORRECTION else filled.correction, types)
    return values


def _value(cell: object, declared: AnswerType, separator: str) -> object:
    [value], text = typed_values([cell], declared, separator), cell_text(cell)
    if isinstance(value, Fault) or (value is None and declared.optional):
        return value
    is_filler = declared.kind in FREE_TEXT and is_placeholder(text) and text.casefold() not in _ALSO_WORDS
    return Fault("It is no value.") if value is None or is_filler else as_json(value)


def _by_field(correction: str, names: Iterable[str]) -> list[tuple[str, object]]:
    """Part a correction that names the outputs that change. It has no parts if it names anything else.

    >>> _by_field("Amount: 12,50; tags = a, b", ["amount", "tags"]), _by_field("tags: a; sum: 1", ["tags"])
    ([('amount', '12,50'), ('tags', 'a, b')], [])
    """
    by_key = {name.casefold(): name for name in names}
    parts: Iterable[tuple[Any, object]]
    if isinstance(parsed := structured(correction), dict):
        parts = parsed.items()
    else:
        named = rf"({'|'.join(re.escape(name).replace('_', '[ _]') for name in by_key)}) *[:=]"
        before, *pieces = re.split(rf"(?:^|[;,\n]) *{named}\s*", correction.rstrip(";"), flags=re.IGNORECASE)
        cells = pieces[1::2]
        if before or any(_holds_a_field(cell, named) for cell in cells):
            return []
        parts = zip(pieces[::2], cells, strict=True)
    fields = [(by_key.get(str(name).casefold().replace(" ", "_"), ""), value) for name, value in parts]
    return fields if all(name for name, _ in fields) else []


def _holds_a_field(cell: str, named: str) -> bool:
    """A name that is misspelt, or lacks its semicolon, must not become part of the value before it."""
    is_text = structured(cell) is cell
    return is_text and bool(_ANOTHER_FIELD.search(cell) or re.search(rf"(?i)\s{named}", cell))


def _unread(filled: Filled, heading: str, cell: object, types: Types) -> Misread:
    form = "; ".join(_forms(types))
    remedy = (
        f"Cannot read these corrections. Write the outputs that change as in '{form}', or as JSON. "
        "A remark belongs in a column of your own, beside a mark."
        if heading == CORRECTION
        else f"Cannot read these changed answers. Put them back, and write '{form}' under {CORRECTION!r}."
    )
    return Misread(remedy, filled.named(heading, cell))


def _forms(types: Types) -> Iterator[str]:
    for name, each in types.items():
        hint = each.hint if 0 < len(each.hint) < 100 else "the value"
        yield f"{name}: <{hint}{', or null' if each.optional else ''}>"
