import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cotkit.records.input_tables import dump_cell, dump_frame, load_cell, load_frame

DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin")
COLUMNS = {
    "text": pd.Series(["a", None, "007"]),
    "text as objects": pd.Series(["a", None, "\ud83d"], dtype=object),
    "string": pd.array(["a", None, ""], dtype="string"),
    "small integers": np.array([1, 2, 3], dtype="uint8"),
    "floats": np.array([1.5, np.nan, np.inf], dtype="float32"),
    "nullable integers": pd.array([2**62 + 1, None, 3], dtype="Int64"),
    "nullable booleans": pd.array([True, None, False]),
    "ordered categories": pd.Categorical(["b", None, "a"], ["z", "b", "a"], ordered=True),
    "categories of numbers": pd.Categorical([3, 1, 3]),
    "bins": pd.cut([1, 5, 9], [0, 4, 10]),
    "zoned": pd.Series([DAYS[0], pd.NaT, DAYS[2]]),
    "seconds": np.array(["2024-01-01", "NaT", "1500-01-01"], dtype="datetime64[s]"),
    "durations": pd.to_timedelta([1, None, 3], unit="D"),
    "months": pd.period_range("2024-01", periods=3, freq="M"),
    "arrow lists": pd.array([[1], None, []], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
    "lists": [["a", "b"], [], None],
    "records": [{"a": 1}, {"b": (2, 3)}, {1: {"date": "x"}}],
    "mixed": pd.Series([1, "1", date(2024, 1, 1)], dtype=object),
    "gaps": pd.Series([pd.NA, pd.NaT, np.nan], dtype=object),
    "arrays": [np.array([1.0, 2.0]), np.array([3.0]), None],
}
AXES = {
    "named": pd.Index(["x", "y", "z"], name="id"),
    "repeated": pd.Index([7, 7, 2], name=0),
    "mixed": pd.Index([0, "a", ("b", 1)], tupleize_cols=False),
    "objects": pd.Index(["a", "b", None], dtype=object),
    "tuples": pd.Index([(1, 2), (3, 4), (5, 6)], tupleize_cols=False),
    "days": DAYS,
    "categories": pd.CategoricalIndex(["a", "b", "a"], name="kind"),
    "levels": pd.MultiIndex.from_arrays([["a", None, "b"], DAYS], names=["shop", None]),
}


def kept(frame):
    return load_frame(json.loads(json.dumps(dump_frame(frame))))


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_keeps_its_type(name):
    frame = pd.DataFrame({name: COLUMNS[name]})
    pd.testing.assert_frame_equal(kept(frame), frame)


@pytest.mark.parametrize("axis", AXES.values(), ids=AXES)
def test_an_axis_keeps_its_labels(axis):
    frame = pd.DataFrame(np.eye(3), index=axis, columns=axis)
    pd.testing.assert_frame_equal(kept(frame), frame)


@pytest.mark.parametrize(
    "cell",
    [
        datetime(2024, 3, 1, tzinfo=UTC),
        time(7),
        timedelta(1, 2, 3),
        Decimal("1.50"),
        UUID(int=7),
        b"\xff",
        {1, 2},
    ],
    ids=lambda cell: type(cell).__name__,
)
def test_a_cell_keeps_its_type(cell):
    assert repr(load_cell(json.loads(json.dumps(dump_cell(cell))))) == repr(cell)


def test_what_has_no_form_in_json_is_kept_as_text():
    frame = pd.DataFrame(
        {"file": [PurePosixPath("a/b")], "root": [1j], "count": pd.Series([np.int8(3)], dtype=object)}
    )
    assert kept(frame).iloc[0].tolist() == ["a/b", "1j", 3]
