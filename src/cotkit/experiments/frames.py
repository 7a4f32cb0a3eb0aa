"""The final table as a DataFrame, and the way back from a DataFrame's index to its rows."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cotkit.answers import AnswerType, as_json
from cotkit.data.formats.cells import cell_text, from_numpy, quoted, quoted_list
from cotkit.errors import InputError
from cotkit.experiments.final_table import FinalTable
from cotkit.records import Cell, OutputTypes, RunFolder, row_key
from cotkit.records.input_tables import load_frame
from cotkit.review.marking import GivenMark
from cotkit.review.parsing import RIGHT, WRONG

_NULLABLE = {int: "Int64", bool: "boolean", float: "float64"}
_ROUNDING = 0.006  # Of a confidence that was saved with two decimals.
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?", re.ASCII)


class FinalFrame(FinalTable):
    """`types` has the caller's own classes for the outputs, and `frames` their input under its digest."""

    def __init__(
        self, folder: RunFolder, cell: Cell, types: OutputTypes | None, frames: Mapping[str, pd.DataFrame]
    ) -> None:
        super().__init__(folder, cell)
        self._declared = types or self.types
        self.own = frames[self.input.digest] if self.input.digest in frames else self._stored_frame()

    def with_columns(self, columns: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
        """Return a copy of the input with a final table's columns, the outputs in their own types."""
        frame = self.own.copy()
        outputs = dict(zip(columns, self._declared.values(), strict=False))
        padding = [""] * (frame.columns.nlevels - 1)
        for heading, cells in columns.items():
            if heading in outputs:
                column = self._output_column(cells, outputs[heading])
            else:
                column = _column(cells, "float64" if heading.endswith("confidence") else object)
            frame[(heading, *padding) if padding else heading] = column.set_axis(frame.index)
        return frame

    def to_mark(self, ids: Sequence[int]) -> pd.DataFrame:
        """Return the rows with these ids, with the answers that the run gave them."""
        places = {row["id"]: place for place, row in reversed(self.rows.items())}
        return self.with_columns(self.unmarked_columns).iloc[[places[at] for at in ids if at in places]]

    def mark(self, answers: Any) -> int:
        """Store what `Run.mark` is given, and return the number of rows."""
        if isinstance(answers, pd.DataFrame):
            marks = self._marks_in(answers)
        elif hasattr(answers, "items"):
            marks = [self._given(key, self._place_of(key), value) for key, value in answers.items()]
        else:
            raise InputError(
                f"Cannot mark {quoted(answers)}. Pass {{index: right answer}}, or the frame of to_review."
            )
        by_id: dict[int, GivenMark] = {}
        for mark in marks:
            if as_json(by_id.setdefault(mark.row["id"], mark).value) != as_json(mark.value):
                raise InputError(f"The {mark.place} is given two answers. Keep one. Nothing is marked.")
        self.marking.mark(list(by_id.values()))
        return len(marks)

    def _marks_in(self, edited: pd.DataFrame) -> list[GivenMark]:
        """Return the changes, and if the user was asked to mark all the rows, a confirmation of the others.

        Whoever corrects three rows of the whole table has not vouched for the rest.
        """
        headings = self._headings
        if lacking := [each for each in headings.values() if each not in edited]:
            raise InputError(
                f"The frame has no column {lacking[0]!r}. Pass the frame of to_review, with the right "
                "answers in that column."
            )
        places, asked = self._places_of(edited), self.marking.asked_keys()
        is_review = all(place in self.rows and row_key(self.rows[place]) in asked for place in places)
        if not is_review:
            self._refuse_earlier_round(edited, places)
        given = zip(*(as_json(_cells(edited[each])) for each in headings.values()), strict=True)
        confirmed, corrected = [], []
        for label, place, cells in zip(edited.index, places, given, strict=True):
            values = dict(zip(headings, cells, strict=True))
            best = {name: self.columns[each][place] for name, each in headings.items()}
            own = {name: self.unmarked_columns[each][place] for name, each in headings.items()}
            if is_review and values == own:
                confirmed.append(self._given(label, place, RIGHT))
            elif is_review or values != best:
                changed = {name: each for name, each in values.items() if not each == best[name] == own[name]}
                corrected.append(self._given(label, place, changed))
        keys = {row_key(mark.row) for mark in corrected}  # To correct one copy is to correct them all.
        return [*corrected, *(mark for mark in confirmed if row_key(mark.row) not in keys)]

    def _refuse_earlier_round(self, edited: pd.DataFrame, places: Sequence[int]) -> None:
        """Every answer that a round has since changed would pass for the user's correction."""
        heading = next(name for name in reversed(self.columns) if name.endswith("confidence"))
        if not self.cell.improves or heading not in edited:
            return
        theirs = pd.to_numeric(edited[heading], errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        ours = np.array([self.unmarked_columns[heading][place] for place in places], dtype=float)
        is_unmarked = np.array([self.columns[heading][place] != 1 for place in places], dtype=bool)
        if (is_unmarked & (theirs != 1) & (abs(theirs - ours) > _ROUNDING)).any():
            raise InputError(
                "The frame is from before the last improve, so its answers are not today's. Take the table "
                "again, or pass {index: right answer}. Nothing is marked."
            )

    def _output_column(self, cells: Sequence[Any], declared: AnswerType) -> pd.Series:
        if not (labels := self.input.labels):
            return _column([_typed(cell, declared) for cell in cells])
        # Any label must fit in it.
        return pd.Series(cells, dtype=object if declared.is_multilabel else _column([*labels.values()]).dtype)

    def _given(self, label: Hashable, place: int, value: Any) -> GivenMark:
        if place not in self.rows:
            raise InputError(
                f"The row {quoted(label)} is blank or unusable, so it takes no mark. Nothing is marked."
            )
        if not isinstance(value, Mapping) and _is_missing(value):
            value = dict.fromkeys(self.types)
        if isinstance(value, Mapping):
            value = {name: None if _is_missing(each) else each for name, each in value.items()}
            is_required = (name in self.types and not self._declared[name].optional for name in value)
            if any(is_required) and all(each is None for each in value.values()):
                value = WRONG
        return GivenMark(f"index {quoted(label)}", self.rows[place], value)

    def _place_of(self, key: Hashable) -> int:
        codes, labels = self._index
        is_whole = labels.nlevels == 1 or (isinstance(key, tuple) and len(key) == labels.nlevels)
        [code] = labels.get_indexer([key]) if is_whole else [-1]
        if code < 0:
            raise InputError(
                f"The table has no row {quoted(key)}. Give a label of its index, such as "
                f"{quoted(labels[:1].tolist()[0])}. Nothing is marked."
            )
        place, *others = np.flatnonzero(codes == code).tolist()
        if others:
            raise InputError(
                f"The index {quoted(key)} is ambiguous: {len(others) + 1:,} rows have it. Correct the row in "
                "the frame of to_review or of table, and pass that. Nothing is marked."
            )
        return place

    def _places_of(self, edited: pd.DataFrame) -> list[int]:
        """Find each row by its label and its cells, as a label may repeat, or may now be another row's."""
        shared = [name for name in self.own.columns.drop_duplicates(keep=False) if name in edited]
        alike = defaultdict(list)
        near = np.flatnonzero(_first_level(self.own).isin(_first_level(edited)))
        for place, texts in zip(near.tolist(), _texts(self.own[shared].iloc[near]), strict=True):
            alike[texts].append(place)
        places, rows = [], self.rows
        for label, texts in zip(edited.index, _texts(edited[shared]), strict=True):
            if texts not in alike:
                outputs = quoted_list(self._headings.values())
                raise InputError(
                    f"The frame's row {quoted(label)} is not in the table. Keep the index and your own "
                    f"columns as they were, and edit {outputs} alone. Nothing is marked."
                )
            if len({row_key(rows[each]) if each in rows else None for each in alike[texts]}) > 1:
                raise InputError(
                    f"The index {quoted(label)} is ambiguous. Keep the frame's other columns, which tell its "
                    "rows apart. Nothing is marked."
                )
            del alike[texts][1:]  # They are copies, and share a mark.
            places.append(alike[texts][0])
        return places

    def _stored_frame(self) -> pd.DataFrame:
        if self.input.frame:
            return load_frame(self.input.frame)
        table, origin = self.input.table, self.cell.origin
        has_no_types = origin and origin.file and table.suffix in (".csv", ".tsv")

        def column(name: str) -> pd.Series:
            cells = [None if row.get(name) == "" else row.get(name) for row in table.rows]
            return _column(_as_numbers(cells) if has_no_types else cells)

        return pd.DataFrame({name: column(name) for name in table.header})

    @property
    def _headings(self) -> dict[str, str]:
        """The heading of each output's column. It has a prefix where the input has that name too."""
        return dict(zip(self.types, self.columns, strict=False))

    @cached_property
    def _index(self) -> tuple[np.ndarray, pd.Index]:
        return self.own.index.factorize(use_na_sentinel=False)


def _as_numbers(cells: list[Any]) -> list[Any]:
    """Return a column of plain numbers as those. One with a code such as 007 stays text."""
    if not all(cell is None or _NUMBER.fullmatch(str(cell)) for cell in cells):
        return cells
    return [None if cell is None else json.loads(str(cell)) for cell in cells]


def _typed(stored: Any, declared: AnswerType) -> Any:
    value = None if stored is None or declared.is_bare else declared.convert(stored)
    return stored if value is None else value


def _column(values: Sequence[Any], empty: Any = object) -> pd.Series:
    """pandas alone would make floats of integers beside a gap, and text of an Enum."""
    kinds = {type(value) for value in values if value is not None}
    if kinds in ({str}, {datetime}):
        return pd.Series(values)
    kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else None
    is_huge = kind is int and any(abs(value or 0) >= 2**63 for value in values)
    if kind in _NULLABLE and not is_huge:
        return pd.Series(values, dtype=_NULLABLE[kind])
    return pd.Series(values, dtype=object if kind or kinds else empty)


def _is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value)


def _cells(column: pd.Series | pd.Index) -> list[Any]:
    return [None if lacks else from_numpy(cell) for cell, lacks in zip(column, column.isna(), strict=True)]


def _first_level(frame: pd.DataFrame) -> pd.Index:
    return pd.Index(list(map(cell_text, _cells(frame.index.get_level_values(0)))), dtype=object)


def _texts(frame: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    columns = [*levels, *(column for _, column in frame.items())]
    return zip(*(map(cell_text, _cells(column)) for column in columns), strict=True)
