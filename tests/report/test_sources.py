"""The rows that the model answered, and those that embeddings did."""

from dataclasses import replace

import pytest

from cotkit.report import read_results
from tests.report.reading import page_of
from tests.report.runs import add, cascaded, compilation, printed, questions, unlabelled


@pytest.mark.usefixtures("undrawn")
def test_each_source_has_its_rows_cost_and_accuracy(tmp_path):
    folder = add(tmp_path, {"a": questions(1, 6), "b": cascaded(questions(3, 6), 2)})
    plain, cascade = read_results(folder)
    parts = ("rows", "accuracy", "requests", "prompt_tokens", "seconds")
    figures = {name: [each[part] for part in parts] for name, each in cascade.to_dict()["sources"].items()}
    assert figures == {"model": [2, 1, 2, 200, 1], "embedding": [4, 0.25, 0, 0, 1]}
    assert (plain.sources, cascade.requests, cascade.seconds) == ({}, 2, 2)
    assert "embedding 4 rows, 25.0% [4.6, 69.9] right, for 1.0 s." in printed(folder)
    assert page_of(folder).one("table", "method source").rows()[1:] == [
        ["b", "model", "2", "100.0% [34.2, 100.0]", "2", "0", "200", "40", "1.0 s"],
        ["b", "embedding", "4", "25.0% [4.6, 69.9]", "0", "0", "0", "0", "1.0 s"],
    ]


ONE_SOURCE = {
    "the model": (unlabelled(2), "240 tokens and 1.0 s; embedding 0 rows."),
    "embeddings": (cascaded(unlabelled(2), 0), "model 0 rows; embedding 2 rows, for 0.5 s."),
}


@pytest.mark.parametrize(("rows", "said"), ONE_SOURCE.values(), ids=ONE_SOURCE)
def test_a_source_may_have_no_rows(tmp_path, rows, said):
    assert said in printed(add(tmp_path, {"classify-cascade": rows}))


def test_a_cascade_has_sources_under_any_label(tmp_path):
    folder = add(tmp_path, {"generous": unlabelled(2)}, settings={"name": "classify-cascade"})
    assert "embedding 0 rows." in printed(folder)


NOTES = {
    "beside demos": (2, 2, "a: It trusts both."),
    "a cascade without demos": (0, 1, "a: It trusts both."),
    "why there are no demos": (0, 2, "a used no demos: It trusts both."),
}


@pytest.mark.parametrize(("demos", "asked", "said"), NOTES.values(), ids=NOTES)
def test_the_note_of_a_compile_is_shown(tmp_path, demos, asked, said):
    noted = replace(compilation(), demos=compilation().demos[:demos], note="It trusts both.")
    folder = add(tmp_path, {"a": cascaded(unlabelled(2), asked)}, {"a": noted})
    assert said in printed(folder).splitlines()
    assert read_results(folder)[0].to_dict()["note"] == "It trusts both."
