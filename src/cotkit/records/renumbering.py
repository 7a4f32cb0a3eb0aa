"""Bring a log in line with data whose rows were added, removed, edited or sorted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from itertools import chain
from typing import NamedTuple

from cotkit.models import Cost
from cotkit.records.rows import Row, RowLog, row_at, row_key


class _Stored(NamedTuple):
    id: int
    key: str
    failed: bool
    log: RowLog
    offset: int


class Renumbering:
    """The stored row for each position of the data as it is now, found by `row_key`.

    Exact copies keep their order, and a further one gets the answer of the first, at no cost.

    Args:
        keys: the key of the row that belongs at each position, in order.
        removed: the rows that have left the data. One that is back is taken from there.

    Attributes:
        stored: how many rows the log has.
        added: how many positions have a row that the log has not.
        gone: how many rows of the log have no position.
    """

    def __init__(self, log: RowLog, keys: Mapping[int, str], removed: RowLog | None = None) -> None:
        self._removed = removed
        self._set_aside = _stored(removed) if removed else []
        last_first = sorted({each.id: each for each in _stored(log)}.values(), reverse=True)
        replies = {each.key: each for each in (*self._set_aside, *last_first) if not each.failed}
        waiting: defaultdict[str, list[_Stored]] = defaultdict(list)
        for each in last_first:
            waiting[each.key].append(each)

        self.stored, self.added = len(last_first), 0
        self._found: dict[int, _Stored] = {}
        for position, key in keys.items():
            if waiting.get(key):
                self._found[position] = waiting[key].pop()
                continue
            self.added += 1
            if key in replies:
                self._found[position] = replies[key]
        self._left = sorted(chain.from_iterable(waiting.values()))
        self.gone = len(self._left)

    def rows(self) -> Iterator[Row]:
        """Yield each row that was found, under its new id."""
        paid: set[_Stored] = set()
        for (position, stored), row in zip(self._found.items(), _read(self._found.values()), strict=True):
            row["id"] = position
            yield row | vars(Cost()) if stored in paid else row  # type: ignore[misc]
            paid.add(stored)

    def set_aside(self) -> None:
        """Add the replies that have no position to the removed rows, unless they are there."""
        there = {(each.id, each.key) for each in self._set_aside}
        leaving = [each for each in self._left if not each.failed and (each.id, each.key) not in there]
        if self._removed and leaving:
            self._removed.write(chain(self._removed, _read(leaving)))


def _stored(log: RowLog) -> list[_Stored]:
    return [
        _Stored(row["id"], row_key(row), row["status"] == "failed", log, at) for at, _, row in log.located()
    ]


def _read(wanted: Iterable[_Stored]) -> Iterator[Row]:
    with ExitStack() as files:
        opened = cache(lambda log: files.enter_context(log.path.open("rb")))
        for each in wanted:
            yield row_at(opened(each.log), each.offset)
