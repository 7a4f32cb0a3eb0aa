"""A folder never mixes replies that different things made."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from cotkit.answers import answer_type
from cotkit.errors import InputError
from cotkit.models import Cost
from cotkit.records import Cell, ChosenDemo, Compilation, RunFolder
from tests.report.runs import compilation, failed, question, questions, write_rows

FIRST_FORMAT = Path(__file__).parents[1] / "stored" / "v1" / "run"
MODEL = {"weights": "org/tiny", "revision": "one", "sampling": {"temperature": 0}}
MADE_BY = {"model": MODEL, "embedder": "abc", "code": {"mine": "1", "helper": "2"}}
CELL = Cell(
    *("org/tiny", "sums", "pa-cot", 0, "int", 2, {"k": 8, "keywords": ("a",)}),
    outputs={"answer": answer_type(int).dump()},
    made_by=MADE_BY,
    pool="pool",
    versions={"cotkit": "1"},
)
NEW_WEIGHTS = {"made_by": MADE_BY | {"model": MODEL | {"revision": "two"}}}
OTHER_K = {"settings": CELL.settings | {"k": 4}}


def admitted(*cells):
    with RunFolder.writing(Path("run"), "a trial") as folder:
        folder.admit(list(cells))
    return RunFolder.open(folder.path)


def holding(*work):
    folder = admitted(CELL)
    if "pool" in work:
        folder.pool("pool").tidy()
        folder.pool("pool").append(question(0, None))
    if "demos" in work:
        folder.record_compilation(CELL, compilation())
    write_rows(folder, CELL, questions(2, 2) if "rows" in work else [failed(0)] if "failures" in work else [])
    return folder


REFUSED = {
    "a setting": ("rows", OTHER_K, "k was 8, now 4"),
    "a setting that was unset": ("rows", {"settings": CELL.settings | {"labels": True}}, "labels was None"),
    "an output's type": ("rows", {"outputs": {"answer": answer_type(float).dump()}}, "output answer changed"),
    "the weights": ("rows", NEW_WEIGHTS, "revision"),
    "the embedder": ("rows", {"made_by": MADE_BY | {"embedder": "xyz"}}, "embedder's weights changed"),
    "a helper": ("rows", {"made_by": MADE_BY | {"code": {"mine": "1", "helper": "3"}}}, "code of helper"),
    "the weights, for a new method": ("rows", NEW_WEIGHTS | {"method": "direct", "pool": None}, "revision"),
    "the data, for a new method": (
        "rows",
        {"method": "direct", "settings": {"data_digest": "1"}},
        "the data",
    ),
    "the weights behind a pool": ("pool", NEW_WEIGHTS, "revision"),
    "the weights behind another method's pool": ("pool", NEW_WEIGHTS | {"method": "random"}, "revision"),
    "a setting behind demos": ("demos", OTHER_K, "k was 8, now 4"),
}


@pytest.mark.parametrize(("work", "change", "said"), REFUSED.values(), ids=REFUSED)
def test_a_change_is_refused_and_named(work, change, said):
    before = holding(work).manifest
    with pytest.raises(InputError, match=f"{said}.*--out"):
        admitted(replace(CELL, **change))
    assert RunFolder.open(Path("run")).manifest == before


def test_any_cell_that_has_other_data_keeps_a_new_one_out():
    folder = holding("rows")
    last = replace(CELL, method="direct", settings={"data_digest": "1"})
    folder.manifest.update([last])
    write_rows(folder, last, questions(2, 2))
    with pytest.raises(InputError, match="holds pa-cot on sums"):
        folder.check([last])


ADMITTED = {
    "nothing changed": ("rows", {}),
    "the same weights, copied elsewhere": ("rows", {"settings": CELL.settings | {"model_weights": "/new"}}),
    "only failed rows": ("failures", NEW_WEIGHTS | OTHER_K),
    "fewer demos from the same pool": ("pool", OTHER_K),
    "another model": ("rows", NEW_WEIGHTS | {"model": "org/other"}),
    "a new method that samples otherwise": (
        "rows",
        {"method": "vote", "pool": None, "made_by": {"model": MODEL | {"sampling": {"temperature": 1}}}},
    ),
}


@pytest.mark.parametrize(("work", "change"), ADMITTED.values(), ids=ADMITTED)
def test_what_mixes_nothing_is_admitted(work, change):
    holding(work)
    cell = replace(CELL, **change)
    stored = admitted(cell).manifest.cells[-1]
    assert (stored.name, stored.settings["k"], stored.made_by) == (
        cell.name,
        cell.settings["k"],
        cell.made_by,
    )


def test_a_cell_that_only_failed_starts_again_but_for_the_users_file():
    answers = holding("demos", "failures").file(CELL, "answers.csv")
    answers.write_text("filled in by the user")
    assert admitted(replace(CELL, **OTHER_K)).files(CELL) == []
    assert answers.exists()


@pytest.mark.parametrize(("rows", "versions"), [(2, "1"), (1, "1, 2"), (0, "2")])
def test_a_cell_keeps_the_versions_that_made_it(rows, versions):
    write_rows(admitted(CELL), CELL, questions(rows, rows))
    for _ in range(2):
        assert admitted(replace(CELL, versions={"cotkit": "2"})).manifest.cells[0].versions == {
            "cotkit": versions
        }


def test_demos_are_graded_again():
    folder = admitted(CELL)
    folder.record_compilation(CELL, Compilation([ChosenDemo("?", "So.", 2, correct=False, gold=2)], Cost()))
    assert folder.compilation(CELL).demos[0].correct


def test_format_1_is_read_in_place_and_adopts_what_it_did_not_record():
    manifest = Path(shutil.copytree(FIRST_FORMAT, "run"), "run.json")
    [old, *_] = RunFolder.open(Path("run")).manifest.cells
    assert manifest.read_bytes() == (FIRST_FORMAT / "run.json").read_bytes()

    now = replace(
        old, made_by=MADE_BY, outputs={"answer": old.types["answer"].dump()}, versions={"cotkit": "2"}
    )
    [kept, *others] = admitted(now).manifest.cells
    assert (kept.made_by, kept.versions["cotkit"], len(others)) == (MADE_BY, "0.1.0", 2)
    assert json.loads(manifest.read_text())["format"] == 3
    with pytest.raises(InputError, match="revision"):
        admitted(replace(now, **NEW_WEIGHTS))


@pytest.mark.parametrize(
    ("found", "remedy"), [(4, "Upgrade cotkit"), (0, "Restore it"), (None, "Restore it")]
)
def test_only_a_newer_format_asks_for_an_upgrade(tmp_path, found, remedy):
    (tmp_path / "run.json").write_text(json.dumps({"name": "run", "format": found}))
    with pytest.raises(InputError, match=remedy):
        RunFolder.open(tmp_path)


def test_a_damaged_type_is_named():
    with pytest.raises(InputError, match="damaged in run"):
        admitted(replace(CELL, outputs={"answer": {"kind": "list"}})).manifest.cells[0].types  # noqa: B018
