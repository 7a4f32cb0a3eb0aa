"""Find the rows that lie within nested records, by a dotted path such as data.paragraphs.qas."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from cotkit.data.formats import limits
from cotkit.data.formats.cells import BACKGROUND, USUAL, heading_key
from cotkit.data.options import LoadOptions

_SAMPLE = 10
_MOST_PATHS = 20
# These list the parts of one row, though each part may have a "text".
_NEVER_ROWS = {*USUAL["answer"], *USUAL["choices"], *BACKGROUND}


def record_paths(document: Any, wanted: LoadOptions) -> list[str]:
    """Return the paths to the outermost lists within a document whose records name an input.

    >>> record_paths({"data": [{"title": "Oxholm", "qas": [{"question": "Why?"}]}]}, LoadOptions())
    ['data.qas']
    """
    found: list[tuple[str, ...]] = []
    for path, records, within_list in _lists(document, (), within_list=False):
        # Within a row, a "text" may as well be that of an option, an entity or a source.
        named = ({k: v for k, v in each.items() if k != "text" or not within_list} for each in records)
        if not any(path[: len(outer)] == outer for outer in found) and any(
            is_row(each, wanted) for each in named
        ):
            found.append(path)
        if len(found) > _MOST_PATHS:
            break
    return [".".join(path) for path in found if path]


def list_paths(document: Any) -> list[str]:
    """Return the paths to all the lists of records within a document."""
    return list(
        dict.fromkeys(".".join(path) for path, _, _ in _lists(document, (), within_list=False) if path)
    )


def is_row(record: Any, wanted: LoadOptions) -> bool:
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
            if name != steps[0]
            and (heading_key(name) in BACKGROUND if outermost else not _lists_records(part))
        }
        for name in value if steps[0] == "*" else filter(value.__contains__, steps[:1]):
            yield from _records(value[name], steps[1:], around if steps[0] == "*" else {**around, **fields})


def _lists(
    value: Any, path: tuple[str, ...], within_list: bool
) -> Iterator[tuple[tuple[str, ...], list[Any], bool]]:
    """Yield each list's path and first records, before the lists within those."""
    if _lists_records(value):
        records = [item for item in value[:_SAMPLE] if isinstance(item, dict)]
        yield path, records, within_list
        for record in records:
            yield from _lists(record, path, within_list=True)
    elif isinstance(value, dict) and len(path) < limits.MAX_DEPTH:
        for name, part in value.items():
            if isinstance(part, dict | list) and heading_key(str(name)) not in _NEVER_ROWS:
                yield from _lists(part, (*path, str(name)), within_list)


def _lists_records(part: Any) -> bool:
    return isinstance(part, list) and any(isinstance(item, dict) for item in part[:_SAMPLE])


def _lists_inputs(part: Any, wanted: LoadOptions) -> bool:
    return _lists_records(part) and any(
        wanted.finds_input(item) for item in part[:_SAMPLE] if isinstance(item, dict)
    )
