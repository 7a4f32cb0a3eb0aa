"""Find the rows that lie within nested records, by a dotted path such as data.paragraphs.qas."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from cotkit.data import limits
from cotkit.data.layouts import BACKGROUND, USUAL, key
from cotkit.data.wanted import Wanted

_SAMPLE = 10
# These list the parts of one row, though each part may have a "text".
_NEVER_ROWS = {*USUAL["answer"], *USUAL["choices"], *BACKGROUND}


def record_paths(value: Any, wanted: Wanted) -> list[str]:
    """Return the paths to the lists within `value` whose records name an input.

    >>> record_paths({"data": [{"title": "Oxholm", "qas": [{"question": "Why?"}]}]}, Wanted())
    ['data.qas']
    """
    return list(dict.fromkeys(".".join(path) for path in _paths(value, (), wanted)))


def is_row(record: Any, wanted: Wanted) -> bool:
    """Whether this is a record with an input of its own, and not one that only lists questions."""
    if not isinstance(record, dict):
        return False
    return wanted.finds_input(name for name, part in record.items() if not _lists_inputs(part, wanted))


def records_at(document: Any, path: str) -> Iterator[Any]:
    """Yield the items at `path`, each with the fields of the records that it lies in.

    >>> list(records_at([{"context": "Oxholm", "qas": [{"question": "Why?"}]}], "qas"))
    [{'context': 'Oxholm', 'question': 'Why?'}]
    """
    exact = isinstance(document, dict) and path in document
    steps = [path] if exact else [step for step in re.split(r"[./]|\[\*?]", path) if step not in ("", "$")]
    return _records(document, steps, {}, outermost=isinstance(document, dict))


def _records(
    value: Any, steps: list[str], around: Mapping[str, Any], outermost: bool = False
) -> Iterator[Any]:
    if not steps:
        by_id = isinstance(value, dict) and all(isinstance(part, dict) for part in value.values())
        for item in value.values() if by_id else value if isinstance(value, list) else [value]:
            record = {"question": item} if isinstance(item, str) else item
            yield {**around, **record} if isinstance(record, dict) else item
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):
                yield from _records(item, steps[1:] if steps[0] == "*" else steps, around)
    elif isinstance(value, dict):
        # The rest of a whole document describes it, and is no part of each row.
        fields = {
            name: part
            for name, part in value.items()
            if name != steps[0] and (key(name) in BACKGROUND if outermost else not _lists_records(part))
        }
        for name in value if steps[0] == "*" else filter(value.__contains__, steps[:1]):
            yield from _records(value[name], steps[1:], around if steps[0] == "*" else {**around, **fields})


def _paths(value: Any, path: tuple[str, ...], wanted: Wanted) -> Iterator[tuple[str, ...]]:
    if isinstance(value, list):
        records = [item for item in value[:_SAMPLE] if isinstance(item, dict)]
        if any(is_row(record, wanted) for record in records):
            yield from [path] if path else []
        else:
            for record in records:
                yield from _paths(record, path, wanted)
    elif isinstance(value, dict) and len(path) < limits.MAX_DEPTH:
        for name, part in value.items():
            if (
                isinstance(part, dict | list)
                and key(str(name)) not in _NEVER_ROWS
                and not is_row(part, wanted)
            ):
                yield from _paths(part, (*path, str(name)), wanted)


def _lists_records(part: Any) -> bool:
    return isinstance(part, list) and any(isinstance(item, dict) for item in part[:_SAMPLE])


def _lists_inputs(part: Any, wanted: Wanted) -> bool:
    return _lists_records(part) and any(
        wanted.finds_input(item) for item in part[:_SAMPLE] if isinstance(item, dict)
    )
