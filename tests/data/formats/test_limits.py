"""Input at a limit is read, and input past it is refused."""

import itertools
import json
import time

import pandas as pd
import pytest

from cotkit.data import load_task
from cotkit.data.formats import limits
from cotkit.errors import InputError
from tests.data.helpers import parquet, xlsx

FORMATS = {
    "q.csv": lambda grid: "\n".join(map(",".join, grid)),
    "q.jsonl": lambda grid: "\n".join(json.dumps(dict(zip(grid[0], row, strict=True))) for row in grid[1:]),
    "q.xlsx": lambda grid: xlsx(*grid),
    "q.parquet": lambda grid: parquet(**{name: cells for name, *cells in zip(*grid, strict=True)}),
}
GRID = [["question", "id"], ["Which is it?", "1"], ["Why?", "2"], ["How?", "3"]]
# limit: (the size of GRID, how the message ends)
SIZES = {
    "MAX_ROWS": (3, "limit of 2 rows"),
    "MAX_COLUMNS": (2, "limit of 1 columns"),
    "MAX_CELL_CHARS": (12, "column 'question' is over the limit of 11 characters a cell"),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("limit", SIZES)
def test_limits_are_exact(load, monkeypatch, name, limit):
    size, message = SIZES[limit]
    monkeypatch.setattr(limits, limit, size)
    assert len(load(name, FORMATS[name](GRID)).examples) == 3
    monkeypatch.setattr(limits, limit, size - 1)
    with pytest.raises(InputError, match=f"{name}.* {message}"):
        load(name, FORMATS[name](GRID))


@pytest.mark.parametrize("name", FORMATS)
def test_too_many_cells(load, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="limit of 5 cells"):
        load(name, FORMATS[name](GRID))


@pytest.mark.parametrize("name", FORMATS)
def test_a_large_file_is_refused_by_its_size(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"limit of 200,000,000 bytes\. Split it"):
        load_task(tmp_path / name)


INFLATING = {
    "xlsx": ("q.xlsx", [f"{n} {'a' * 30_000}" for n in range(9)], "bytes once uncompressed"),
    "parquet": ("q.parquet", [f"{n} {'a' * 30_000}" for n in range(9)], "bytes once uncompressed"),
    "parquet that stores a repeat once": ("q.parquet", ["a" * 1000] * 500, "characters"),
}


@pytest.mark.parametrize(("name", "questions", "unit"), INFLATING.values(), ids=INFLATING)
def test_a_small_file_that_inflates_is_refused(load, monkeypatch, name, questions, unit):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match=f"limit of 100,000 {unit}"):
        load(name, FORMATS[name]([["question"], *([question] for question in questions)]))


def test_a_cell_that_prints_deep_lists_is_text():
    gold = f'{"[" * 700}"a"{"]" * 700}'
    assert load_task([{"question": "Why?", "answer": gold}]).examples[0].answer == gold


def nested(depth):
    return f'{{"question": "Why?", "notes": {"[" * depth}{"]" * depth}}}'


def test_nesting_at_the_limit_is_read(load):
    assert len(load("q.json", nested(limits.MAX_DEPTH)).examples) == 1


@pytest.mark.parametrize("depth", [limits.MAX_DEPTH + 1, 100_000])
def test_deeper_nesting_is_refused(load, depth):
    with pytest.raises(InputError, match="limit of 20 levels of nesting"):
        load("q.json", nested(depth))


@pytest.mark.parametrize(
    "source",
    [itertools.repeat("Why?"), pd.DataFrame({"question": ["Why?"] * 4})],
    ids=["endless", "DataFrame"],
)
def test_too_many_rows_in_memory(monkeypatch, source):
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="limit of 3 rows"):
        load_task(source)


def test_the_header_is_sought_below_the_stated_number_of_rows(load):
    content = "note\n" * limits.MAX_TITLE_ROWS + "question,answer\nWhy?,4\n"
    assert len(load("q.csv", content).examples) == 1
    with pytest.raises(InputError, match="has no question column"):
        load("q.csv", "note\n" + content)


@pytest.mark.parametrize("piece", ["1", "1,", "(A) ", "(B) ", "' ", "[", "a     ", "\x1b[1"])
def test_the_longest_cells_take_little_time(piece):
    cell = piece * (limits.MAX_CELL_CHARS // len(piece))
    start = time.process_time()
    assert "answer" in load_task([{"question": cell, "answer": cell}]).examples[0]
    assert time.process_time() - start < 2
