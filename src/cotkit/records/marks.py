"""What marks.jsonl holds: all that a person has said of a folder's rows, and what follows from it.

A mark is a fact about a row's inputs, so it holds for every method, at any place in the file, and for the
row's copies. The file is only ever added to: a mark that is changed or taken back gets a further line.
"""

import json
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from filelock import BaseFileLock, FileLock
from pydantic import TypeAdapter, ValidationError

from cotkit.errors import InputError
from cotkit.files import check_format
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell
from cotkit.records.migrations import with_nulls_absent
from cotkit.records.rows import OutputTypes, Row, row_key, row_outputs

FORMAT = 1
Values = dict[str, Any]  # Of outputs, by name. None means absent, and one that is unread is left out.


@dataclass(frozen=True, kw_only=True)
class Mark:
    """What a person said of a row at one time. One that says nothing takes back its place's earlier mark."""

    task: str
    key: str  # The row's, from `row_key`.
    inputs: dict[str, Any]
    choices: list[str] = field(default_factory=list)
    right: list[Values] = field(default_factory=list)  # The answers that they saw, and found right.
    wrong: list[Values] = field(default_factory=list)
    outputs: Values | None = None  # The right ones, where they are known.
    # Of those, the ones of which another value may be right too: a score, or free text that was confirmed.
    loose: list[str] = field(default_factory=list)
    rationale: str | None = None  # The model's, where it led to the right answer.
    cell: str  # Whose answer they saw.
    drawn: bool = False  # Whether they marked the row because that cell's review drew it at random.
    source: str  # The name of a sheet, or "python" or "terminal".
    ref: str
    time: float = 0.0  # When it was stored, in seconds since 1970.
    format: int = FORMAT

    @property
    def place(self) -> tuple[str, str, str]:
        return self.task, self.source, self.ref

    @property
    def is_blank(self) -> bool:
        return not (self.right or self.wrong)

    @property
    def content(self) -> str:
        """What it says, wherever and whenever that was."""
        return json.dumps([self.right, self.wrong, self.outputs], sort_keys=True)

    def verdict(self, answer: Values, types: OutputTypes) -> bool | None:
        """Say whether an answer is right, if this mark tells."""
        if answer in self.right or answer in self.wrong:
            return answer in self.right
        if self.outputs is None:
            return None
        differing = differing_outputs(answer, self.outputs, types, self.choices)
        if any(name not in self.loose or name not in answer for name in differing):
            return False
        return None if differing or self.outputs.keys() != types.keys() else True

    def contradicts(self, other: "Mark", types: OutputTypes) -> bool:
        is_of_one_answer = (self.right, self.wrong) == (other.right, other.wrong)
        ours, theirs = self.outputs or {}, other.outputs or {}
        if is_of_one_answer and ours and differing_outputs(ours, theirs, types, self.choices):
            return True
        return self._denies(other, types) or other._denies(self, types)

    def has_seen(self, other: "Mark") -> bool:
        """Say whether it judges every answer that the other does."""
        return all(each in self.right or each in self.wrong for each in (*other.right, *other.wrong))

    def label(self, types: OutputTypes) -> Values | None:
        """Return the outputs as labelled data, unless a null there would wrongly say "there is none"."""
        if not self.outputs or any(
            each.optional and name not in self.outputs for name, each in types.items()
        ):
            return None
        return {name: self.outputs.get(name) for name in types}

    def _denies(self, other: "Mark", types: OutputTypes) -> bool:
        right = [*other.right, *filter(None, [other.outputs])]
        return any(self.verdict(each, types) is False for each in right) or any(
            self.verdict(each, types) for each in other.wrong
        )


_STORED_MARK = TypeAdapter(Mark)


class Check(NamedTuple):
    """What the marks say of a row and its answer."""

    right: bool | None  # None where they only know another answer, and this one may be right too.
    outputs: Values | None  # The person's answer, if they gave or confirmed one.


class Marks:
    """The marks of one task, by the keys of their rows."""

    def __init__(self, marks: Iterable[Mark], types: OutputTypes) -> None:
        self.types = types
        latest = {mark.place: mark for mark in marks}
        self._by_key: dict[str, list[Mark]] = defaultdict(list)
        for mark in sorted(latest.values(), key=lambda each: each.time):
            if not mark.is_blank:
                self._by_key[mark.key].append(mark)
        self._standing = {key: list(self._not_replaced(own)) for key, own in self._by_key.items()}

    def __len__(self) -> int:
        return len(self._standing)

    def __iter__(self) -> Iterator[str]:
        return iter(self._standing)

    def __contains__(self, key: str) -> bool:
        return key in self._standing

    def history(self, key: str) -> Sequence[Mark]:
        """Return a row's marks from the earliest on, with those that one made elsewhere has replaced."""
        return self._by_key.get(key, ())

    def standing(self, key: str) -> Sequence[Mark]:
        """Return the marks that count, the latest first."""
        return self._standing.get(key, ())

    def was_drawn(self, key: str, cells: Container[str]) -> bool:
        """Say whether a row was marked because a review of one of these cells drew it."""
        return any(mark.drawn and mark.cell in cells for mark in self.history(key))

    def verdict(self, key: str, answer: Values) -> bool | None:
        said = (mark.verdict(answer, self.types) for mark in self.standing(key))
        return next((each for each in said if each is not None), None)

    def answered_by(self, key: str) -> Mark | None:
        """Return the latest mark that has the row's right outputs."""
        return next((mark for mark in self.standing(key) if mark.outputs), None)

    def check(self, row: Row) -> Check | None:
        """Return None if the marks say nothing of the row, or only of an answer that it no longer has."""
        if not self or (key := row_key(row)) not in self:
            return None
        right, known = self.verdict(key, marked_answer(row, self.types)), self.answered_by(key)
        return None if right is None and not known else Check(right, known.outputs if known else None)

    def _not_replaced(self, marks: Sequence[Mark]) -> Iterator[Mark]:
        """A later mark replaces one that judged the same answer, or that it contradicts."""
        later: dict[str, Mark] = {}
        for mark in reversed(marks):
            if not any(each.has_seen(mark) or each.contradicts(mark, self.types) for each in later.values()):
                yield mark
            later.setdefault(mark.content, mark)


class MarkStore:
    """The file of a folder's marks. Anyone may read it, and whoever adds to it holds its `lock`."""

    def __init__(self, folder: RunFolder) -> None:
        self.path = folder.path / "marks.jsonl"

    def lock(self) -> BaseFileLock:
        """It also guards sheets and samples. It is not the folder's, so that a long run keeps no mark out."""
        return FileLock(self.path.with_name(".marks.lock"))

    def read(self) -> list[Mark]:
        lines = self.path.read_bytes().split(b"\n") if self.path.exists() else []
        marks = []
        for number, line in enumerate(lines, 1):
            try:
                stored = json.loads(line)
            except ValueError:
                continue  # Torn by a crash, before anyone was told that it was stored.
            if isinstance(stored, dict):
                check_format(stored.get("format"), FORMAT, f"Line {number} of {self.path}")
            try:
                marks.append(_STORED_MARK.validate_python(stored))
            except ValidationError:
                raise InputError(
                    f"Line {number} of {self.path} is no mark. Restore it, or delete it."
                ) from None
        return marks

    def append(self, marks: Sequence[Mark]) -> None:
        """Return once the marks are on the disk."""
        if not marks:
            return
        lines = "".join(json.dumps(asdict(mark)) + "\n" for mark in marks).encode()
        with self.path.open("ab+") as file:
            file.seek(max(0, file.tell() - 1))
            is_torn = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * is_torn + lines)
            file.flush()
            os.fsync(file.fileno())


def read_marks(folder: RunFolder, cell: Cell) -> Marks:
    tasks = tasks_like(folder, cell)
    return Marks((mark for mark in MarkStore(folder).read() if mark.task in tasks), cell.types)


def tasks_like(folder: RunFolder, cell: Cell) -> set[str]:
    """Return the tasks whose marks hold for a cell: its own, and any that asks the same of another file.

    In the others, the same inputs have other right answers.
    """
    return {cell.task} | {
        each.task
        for each in folder.manifest.cells
        if each.origin and cell.origin
        if (each.origin.signature, each.outputs) == (cell.origin.signature, cell.outputs)
    }


def marked_answer(row: Row, types: OutputTypes) -> Values:
    """Return a row's outputs as a person who marks it sees them."""
    return row_outputs(with_nulls_absent(row, types), types).read


def differing_outputs(
    answer: Mapping[str, Any], values: Mapping[str, Any], types: OutputTypes, choices: Sequence[str]
) -> list[str]:
    """Return the names of the `values` that an answer does not give, however it spells them."""
    return [
        name
        for name, value in values.items()
        if name not in answer
        or not (answer[name] == value or types[name].among(choices).matches(answer[name], value))
    ]
