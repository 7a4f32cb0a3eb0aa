"""What rows.jsonl holds: a line of plain JSON for each example, written as it finishes.

`make_row` puts a task's fields into a row, and the `row_*` functions take them out. `RowLog` is the file, and
`Renumbering` brings it in line with data whose rows were added, removed, edited or sorted.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, NotRequired, TypedDict

from pydantic_core import from_json

from cotkit.answers import AnswerType, Outputs, as_json, listed_choices
from cotkit.answers.types import MultipleChoice
from cotkit.files import atomic_write, digest
from cotkit.models import Cost

if TYPE_CHECKING:
    import dspy

Status = Literal["answered", "cut_off", "empty", "no_answer", "failed"]
OutputTypes = Mapping[str, AnswerType]

# Any other input is kept apart, as it may share its name with a key of the row.
_OWN_KEYS = ("question", "sentence1", "sentence2")
_COST_KEYS = tuple(vars(Cost()))
_KEY_LENGTH = 20  # Hex digits. Among a million rows, two share a key once in 10**12 files.


class RowSpan(TypedDict):
    """Where a value stands in a row: characters `start` up to `end` of the input named `input`."""

    input: str
    start: int
    end: int
    confidence: float | None


class Row(TypedDict):
    """Typed values are plain JSON here: a date is an ISO string, and a Pydantic model is an object."""

    id: int  # The example's position in its task, from 0.
    question: NotRequired[str]
    sentence1: NotRequired[str]
    sentence2: NotRequired[str]
    inputs: NotRequired[dict[str, Any]]  # Those with any other name.
    choices: NotRequired[list[str]]
    status: Status
    answer: Any  # For a pair, its score; with several outputs, an object by field. None if none has a value.
    absent: NotRequired[list[str]]  # The optional outputs whose null means "there is none", and not unread.
    rationale: NotRequired[str]
    thought: NotRequired[str]  # The start of the rationale, when a thinking model wrote it apart.
    reply: NotRequired[str]  # The raw text, when it holds more than the rationale.
    factors: NotRequired[dict[str, float | None]]
    confidence: NotRequired[float]
    confidences: NotRequired[dict[str, float]]  # Of each output.
    probabilities: NotRequired[dict[str, float]]  # Of the five likeliest labels. "" stands for none of them.
    model_probabilities: NotRequired[dict[str, float]]  # The language model's own, if embeddings had a say.
    source: NotRequired[Literal["embedding"]]  # Left out if the language model was asked.
    spans: NotRequired[dict[str, list[RowSpan]]]  # Of each output that was copied from the inputs.
    cut_off: NotRequired[bool]
    error: NotRequired[str]
    outage: NotRequired[bool]  # In a pool: the error is one that may pass.
    tries: NotRequired[int]  # In a pool: how many runs it has failed in.
    traces: NotRequired[dict[str, list[dict[str, Any]]]]  # The calls behind a row of a pool.
    gold: NotRequired[Any]  # In the shape of `answer`, with a list where several are right.
    absent_golds: NotRequired[list[str]]  # Those whose gold is "there is none", and not missing.
    annotators: NotRequired[list[float]]
    judged: NotRequired[dict[str, bool]]  # Grades by meaning, which only a model can give again.
    correct: NotRequired[bool]  # As it was graded then. cotkit itself always grades again.
    requests: int
    cached_requests: int
    prompt_tokens: int
    completion_tokens: int
    seconds: float  # Time since the row before it finished, so that the rows add up to the wall time.


def make_row(
    position: int,
    inputs: Mapping[str, Any],
    outputs: Outputs,
    golds: Mapping[str, Any],
    choices: Sequence[str],
    cost: Cost,
    status: Status,
    **details: Any,
) -> Row:
    """Return a graded row. `details` are further keys of `Row`; those that say nothing are left out."""
    types = outputs.types
    keys = {
        "id": position,
        **{name: inputs[name] for name in _OWN_KEYS if name in inputs},
        "inputs": {name: value for name, value in inputs.items() if name not in _OWN_KEYS} or None,
        "choices": list(choices) or None,
        "status": status,
        "answer": packed(outputs.read, types),
        "absent": outputs.absent if any(each.optional for each in types.values()) else None,
        **{name: each for name, each in details.items() if each or isinstance(each, float)},
        **_gold_keys(golds, types),
        "correct": verdict(outputs.grades(golds, choices) | details.get("judged", {})),
    }
    filled = {name: each for name, each in keys.items() if each is not None or name == "answer"}
    return as_json(filled | vars(cost))


def with_golds(
    row: Row, golds: Mapping[str, Any], annotators: Sequence[float] | None, types: OutputTypes
) -> Row:
    """Return the row with these golds and no grades, or else the row itself if it has them already."""
    keys = _gold_keys(golds, types) | {"annotators": annotators}
    if all(row.get(name) == each for name, each in keys.items()):
        return row
    kept = {name: each for name, each in row.items() if name not in (*keys, "judged", "correct")}
    return kept | {name: each for name, each in keys.items() if each is not None}  # type: ignore[return-value]


def _gold_keys(golds: Mapping[str, Any], types: OutputTypes) -> dict[str, Any]:
    absent = [name for name, each in types.items() if each.optional and golds.get(name, ...) is None]
    return {"gold": packed(golds, types), "absent_golds": absent or None}


def status_of(outputs: Outputs, *, cut_off: bool, said: bool = True) -> Status:
    """Return the status of a row that got a reply. `said` is whether there was anything in it."""
    if not outputs.unread:
        return "answered"
    return "cut_off" if cut_off else "no_answer" if said else "empty"


def row_inputs(row: Row) -> dict[str, Any]:
    return {**row.get("inputs", {}), **{name: row.get(name) for name in _OWN_KEYS if name in row}}


def row_key(row: Row) -> str:
    """Name a row by its inputs and its own options alone. Exact copies have one key.

    Marks are stored by these keys, so what goes into one can never change.
    """
    return _key(row_inputs(row), row.get("choices", ()))


def example_row_key(example: "dspy.Example") -> str:
    """Return the `row_key` of the row that answers an example."""
    return _key(*as_json([dict(example.inputs().items()), list(example.get("choices") or ())]))


def _key(inputs: Mapping[str, Any], choices: Sequence[str]) -> str:
    # Format 1 kept a row's options in its question alone, so those that stand there are not counted twice.
    question, end = str(inputs.get("question", "")), 0
    for option in map(str, choices):
        if (start := question.find(option, end)) < 0:
            return digest([inputs, choices])[:_KEY_LENGTH]
        end = start + len(option)
    return digest(inputs)[:_KEY_LENGTH]


def row_outputs(row: Row, types: OutputTypes) -> Outputs:
    return Outputs(types, unpacked(row["answer"], types, row.get("absent", ())))


def row_golds(row: Row, types: OutputTypes) -> dict[str, Any]:
    """Return the golds of the outputs that have one. None means absent."""
    return unpacked(row.get("gold"), types, row.get("absent_golds", ()))


def row_choices(row: Row, types: OutputTypes) -> Sequence[str]:
    """Return the row's own options, or else those that a multiple-choice question lists."""
    if "choices" not in row and [type(each) for each in types.values()] == [MultipleChoice]:
        return listed_choices(row.get("question", ""))
    return row.get("choices", ())


def row_grades(row: Row, types: OutputTypes) -> dict[str, bool]:
    """Grade each output that has a gold by today's grader, unless it was judged by meaning."""
    return graded(row, row_outputs(row, types), row_golds(row, types))


def graded(row: Row, outputs: Outputs, golds: Mapping[str, Any]) -> dict[str, bool]:
    """Return `row_grades`, given the row's own outputs and golds."""
    grades = outputs.grades(golds, row_choices(row, outputs.types)) if golds else {}
    return grades | row.get("judged", {})


def cost_of(row: Mapping[str, Any]) -> Cost:
    return Cost(*[row[key] for key in _COST_KEYS])


def verdict(grades: Mapping[str, bool]) -> bool | None:
    """Say whether every graded field is right, or None if none is graded."""
    return all(grades.values()) if grades else None


def packed(values: Mapping[str, Any], names: Collection[str]) -> Any:
    """Return the value of a single output, or an object of several, or None if none has a value.

    >>> packed({"a": 1}, ["a"]), packed({"a": 1}, ["a", "b"]), packed({}, ["a", "b"])
    (1, {'a': 1, 'b': None}, None)
    """
    fields = {name: as_json(values.get(name)) for name in names}
    if all(value is None for value in fields.values()):
        return None
    return fields if len(fields) > 1 else fields.popitem()[1]


def unpacked(stored: Any, names: Collection[str], absent: Collection[str]) -> dict[str, Any]:
    """Undo `packed`. A null is left out, unless it is known to mean `absent`."""
    fields = dict.fromkeys(names, stored) if len(names) == 1 else stored if isinstance(stored, dict) else {}
    return {name: fields.get(name) for name in names if fields.get(name) is not None or name in absent}


def results_digest(rows: Iterable[Row]) -> str:
    """Return a hash of the answers, which a retry that fails again does not change."""
    return digest({row["id"]: (row["status"], row["answer"]) for row in rows})


class _RowLine(NamedTuple):
    """Where a row stands in its log, and what came of it."""

    offset: int
    size: int  # As `tidy` would write it.
    status: Status
    answer: Any


class RowLog:
    """A JSON Lines file of rows. It is streamed, so memory never holds all the replies.

    It remembers where each row stands for as long as no one else changes the file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[int, _RowLine] = {}
        self._stamp: tuple[int, ...] | None = None  # Of the file that `_lines` describes.

    def __iter__(self) -> Iterator[Row]:
        return (row for _, _, row in self.located())

    def by_id(self) -> "RowIndex":
        return RowIndex(self, {row_id: line.offset for row_id, line in self._latest().items()})

    def row_at(self, offset: int) -> Row:
        with self.path.open("rb") as file:
            return _row_at(file, offset)

    def spread(self, most: int) -> list[Row]:
        """Return up to `most` rows from all over the file, without parsing the others."""
        if not self.path.exists():
            return []
        with self.path.open("rb") as file:
            step = sum(1 for _ in file) // most + 1
            file.seek(0)
            return list(filter(None, map(_parsed, islice(file, 0, None, step))))

    def append(self, row: Row) -> None:
        lines, text = self._latest(), _encoded(row)
        with self.path.open("ab") as file:
            offset = file.tell()
            file.write(text)
        lines[row["id"]] = _RowLine(offset, len(text), row["status"], row["answer"])
        self._stamp = self._stamp_now()

    def failures(self) -> dict[int, bool]:
        """Return whether each row that is here failed, by its id."""
        return {row_id: line.status == "failed" for row_id, line in self._latest().items()}

    def has_replies(self) -> bool:
        return any(row["status"] != "failed" for row in self)

    def is_complete(self, n: int) -> bool:
        """Say whether `n` rows are here, and none is to be asked again."""
        return list(self.failures().values()) == [False] * n

    def digest(self) -> str:
        """Return the `results_digest` of the rows."""
        return digest({row_id: (line.status, line.answer) for row_id, line in self._latest().items()})

    def tidy(self, *, drop_failed: bool = False, drop: Collection[int] = ()) -> None:
        """Leave the file in the input's order, with each row's last line alone and no torn one."""
        if not self.path.exists():
            self.write([])
        dropped, lines = set(drop), self._latest()
        kept = {
            row_id: line
            for row_id, line in sorted(lines.items())
            if row_id not in dropped and not (drop_failed and line.status == "failed")
        }
        *offsets, size = accumulate((line.size for line in kept.values()), initial=0)
        if offsets == [line.offset for line in kept.values()] and size == self.path.stat().st_size:
            return
        # Windows replaces no file that is open, so the old one is closed first.
        with atomic_write(self.path) as draft, self.path.open("rb") as old, draft.open("wb") as new:
            for line in kept.values():
                old.seek(line.offset)
                new.write(old.readline().rstrip() + b"\n")
        moved = zip(kept.items(), offsets, strict=True)
        self._lines = {row_id: _RowLine(offset, *line[1:]) for (row_id, line), offset in moved}
        self._stamp = self._stamp_now()

    def write(self, rows: Iterable[Row]) -> None:
        """Replace the file, whole or not at all. `rows` may be read from it."""
        with atomic_write(self.path) as draft, draft.open("wb") as new:
            new.writelines(map(_encoded, rows))

    def rewrite(self, revised: Callable[[Row], Row]) -> None:
        if any(revised(row) != row for row in self):
            self.write(map(revised, self))

    def _latest(self) -> dict[int, _RowLine]:
        """Return each row's last line, by its id."""
        if (stamp := self._stamp_now()) != self._stamp:
            self._lines = {
                row["id"]: _RowLine(offset, len(text.rstrip()) + 1, row["status"], row["answer"])
                for offset, text, row in self.located()
            }
            self._stamp = stamp
        return self._lines

    def _stamp_now(self) -> tuple[int, ...] | None:
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns

    def located(self) -> Iterator[tuple[int, bytes, Row]]:
        """Yield each row after its offset in the file, and its line."""
        if not self.path.exists():
            return
        offset = 0
        with self.path.open("rb") as file:
            for line in file:
                if row := _parsed(line):
                    yield offset, line, row
                offset += len(line)


def _row_at(file: BinaryIO, offset: int) -> Row:
    file.seek(offset)
    return _loaded(file.readline())


def _parsed(line: bytes) -> Row | None:
    try:
        row = _loaded(line)
    except ValueError:
        return None  # Torn by a crash or a full disk: that example is asked again.
    return row if isinstance(row, dict) and row.keys() >= Row.__required_keys__ else None  # type: ignore[return-value]


def _loaded(line: bytes) -> Any:
    try:
        return from_json(line)  # It is three times as fast, but refuses half of a surrogate pair.
    except ValueError:
        return json.loads(line)


def _encoded(row: Row) -> bytes:
    return json.dumps(row, default=str).encode() + b"\n"


class RowIndex(Mapping[int, Row]):
    """Rows by id, each read from the disk when it is asked for."""

    def __init__(self, log: RowLog, offsets: dict[int, int]) -> None:
        self._log = log
        self._offsets = offsets

    def __getitem__(self, row_id: int) -> Row:
        return self._log.row_at(self._offsets[row_id])

    def __iter__(self) -> Iterator[int]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)


class _StoredRow(NamedTuple):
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
        self._set_aside = _stored_rows(removed) if removed else []
        last_first = sorted({each.id: each for each in _stored_rows(log)}.values(), reverse=True)
        replies = {each.key: each for each in (*self._set_aside, *last_first) if not each.failed}
        waiting: defaultdict[str, list[_StoredRow]] = defaultdict(list)
        for each in last_first:
            waiting[each.key].append(each)

        self.stored, self.added = len(last_first), 0
        self._found: dict[int, _StoredRow] = {}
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
        paid: set[_StoredRow] = set()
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


def _stored_rows(log: RowLog) -> list[_StoredRow]:
    return [
        _StoredRow(row["id"], row_key(row), row["status"] == "failed", log, offset)
        for offset, _, row in log.located()
    ]


def _read(wanted: Iterable[_StoredRow]) -> Iterator[Row]:
    with ExitStack() as files:
        opened = cache(lambda log: files.enter_context(log.path.open("rb")))
        for each in wanted:
            yield _row_at(opened(each.log), each.offset)
