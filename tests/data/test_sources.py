"""What `load_task` makes of names, Hub ids and data in memory."""

import re

import datasets
import dspy
import numpy as np
import pandas as pd
import pytest

from cotkit.data import load_task
from cotkit.errors import InputError
from tests.data.helpers import answers, fields, parquet

ROWS = [{"question": "Why?", "answer": 4}, {"question": "How?"}]
COLUMNS = {"question": ["Why?", "How?"], "answer": [4, None]}
TEST = datasets.Dataset.from_dict(COLUMNS)
SPLITS = datasets.DatasetDict(train=TEST.select([1]), test=TEST)

IN_MEMORY = {
    "records": ROWS,
    "records and strings": [ROWS[0], None, "", "How?"],
    "examples": [dspy.Example(**row) for row in ROWS],
    "NumPy's scalars": [{"question": np.str_("Why?"), "answer": np.float32(4)}, ROWS[1]],
    "lists below a header": [["question", "answer"], ["Why?", "4"], [], ["How?"]],
    "DataFrame": pd.DataFrame(COLUMNS),
    "DataFrame with NA": pd.DataFrame(COLUMNS).convert_dtypes(),
    "Dataset": TEST,
    "DatasetDict": SPLITS,
}


@pytest.mark.parametrize("source", IN_MEMORY.values(), ids=IN_MEMORY)
def test_data_in_memory(source):
    assert fields(load_task(source)) == ROWS


def test_tuples_are_pairs():
    task = load_task([("a", "b", 3), ("c", "d")])
    assert fields(task) == [
        {"sentence1": "a", "sentence2": "b", "score": 3},
        {"sentence1": "c", "sentence2": "d"},
    ]


def test_class_labels_are_read_by_name():
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["yes", "no"])
    )
    dataset = datasets.Dataset.from_dict({"text": ["A?", "B?", "C?"], "label": [0, 1, -1]}, features)
    assert answers(load_task(dataset)) == ["yes", "no", None]


@pytest.mark.parametrize("hidden", [None, "", -1])
def test_a_split_with_golds_is_preferred(hidden):
    test = datasets.Dataset.from_dict({"question": ["When?", "Who?"], "answer": [hidden] * 2})
    task = load_task(datasets.DatasetDict(train=TEST.select([0]), test=test, validation=TEST))
    assert fields(task) == ROWS
    assert task.understood[0].startswith("The split is 'validation'")


def test_json_features_are_decoded():
    features = datasets.Features(messages=datasets.List(datasets.Json()), answer=datasets.Json())
    row = {"messages": [{"role": "user", "content": "Why?"}], "answer": {"text": ["a", "b"]}}
    assert fields(load_task(datasets.Dataset.from_list([row], features))) == [
        {"question": "Why?", "answer": ["a", "b"]}
    ]


def test_a_loaded_task_can_take_another_kind():
    task = load_task([{"question": "Who?", "answer": "007"}])
    assert load_task(task) is task
    assert answers(load_task(task, kind="text")) == ["007"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Keep `datasets` off the network and out of the user's cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def test_a_folder_in_the_layout_of_the_hub(hub, tmp_path):
    (tmp_path / "quiz").mkdir()
    with pytest.raises(InputError, match=r"Cannot load the data set .*quiz.*pass the path of a file"):
        load_task("quiz")

    (tmp_path / "quiz" / "test.parquet").write_bytes(parquet(**COLUMNS))
    (tmp_path / "quiz" / "train.parquet").write_bytes(parquet(question=["When?"], answer=[5]))
    assert fields(load_task("quiz")) == ROWS
    assert answers(load_task("quiz", split="train")) == [5]


@pytest.mark.parametrize(("name", "config"), [("school/quiz", None), ("school/quiz:easy", "easy")])
def test_a_hub_id_goes_to_datasets(hub, monkeypatch, name, config):
    monkeypatch.setattr(datasets, "load_dataset", lambda *asked: {("school/quiz", config): SPLITS}[asked])
    task = load_task(name)
    assert (task.name, fields(task)) == (name, ROWS)


WRONG = {
    "misspelt task": ("gsm8", {}, "Unknown task 'gsm8'. Did you mean 'gsm8k'?"),
    "empty name": ("", {}, "Unknown task ''"),
    "endless name": ("x" * 5000, {}, "Unknown task"),
    "missing file": ("quiz.csv", {}, "There is no file quiz.csv"),
    "missing file is no Hub id": ("data/quiz.csv", {}, "There is no file data/quiz.csv"),
    "split of a benchmark": ("gsm8k", {"split": "dev"}, "Choose from: test, train"),
    "split of a data set": (SPLITS, {"split": "dev"}, "Choose from: train, test"),
    "split of a list": (ROWS, {"split": "dev"}, "A list has no splits"),
    "kind of a built-in task": ("sample", {"kind": "text"}, "is of the kind number, not text"),
    "columns of a built-in task": ("sample", {"columns": {"answer": "x"}}, "Leave out --column"),
    "one record": (ROWS[0], {}, "Cannot make a task of a dict"),
    "empty list": ([], {}, "the list has no rows of data"),
}


@pytest.mark.parametrize(("source", "options", "message"), WRONG.values(), ids=WRONG)
def test_a_wrong_source_is_named(hub, source, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_task(source, **options)
