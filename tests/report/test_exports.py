import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from cotkit.report import read_results
from cotkit.report.exports import export_files
from tests.report.runs import add, compilation, constant, failed, pairs, questions, unlabelled


def export(folder, suffix: str) -> str:
    return export_files(read_results(folder))[f"results.{suffix}"].decode()


def csv_rows(folder) -> list[dict]:
    return list(csv.DictReader(io.StringIO(export(folder, "csv"))))


def test_csv_holds_unrounded_figures_with_the_pool_apart(tmp_path):
    folder = add(tmp_path, {"a": questions(2, 3), "b": questions(1, 3)}, {"b": compilation()})
    baseline, method = csv_rows(folder)
    assert (float(method["score"]), float(method["difference"])) == (1 / 3, -1 / 3)
    assert (method["baseline"], method["difference_verdict"]) == ("a", "within noise")
    assert (method["requests"], method["pool_requests"], method["selection_seconds"]) == ("3", "64", "1.5")
    assert (baseline["difference"], baseline["pool_requests"]) == ("", "")


def test_csv_cells_are_not_formulas(tmp_path):
    (row,) = csv_rows(add(tmp_path, {'=SUM(1,"2")': questions(1, 2)}, task="@sums\x1b"))
    assert (row["method"], row["task"]) == ('\'=SUM(1,"2")', r"'@sums\x1b")


@pytest.mark.parametrize("suffix", ["csv", "md", "tex"])
def test_an_undefined_correlation_keeps_its_reason(tmp_path, suffix):
    assert "every prediction is 3" in export(add(tmp_path, {"a": constant(pairs(5, 1))}), suffix)


@pytest.mark.parametrize("suffix", ["csv", "md", "tex"])
def test_without_labels_no_accuracy_is_exported(tmp_path, suffix):
    written = export(add(tmp_path, {"zero-shot": unlabelled(3)}), suffix)
    assert "zero-shot" in written
    assert "accuracy" not in written


@pytest.mark.parametrize("name", ["a|b\\|c", "<b>x</b> &amp;", "![x](y) **z** `q` ~~s~~ _u_", "# a", "- a"])
def test_markdown_shows_names_and_errors_as_written(tmp_path, name):
    for seed in (0, 1):  # The note on seeds starts with the method's name.
        folder = add(tmp_path, {name: [failed(0, name)]}, seed=seed)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(export(folder, "md"))
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text"}
    shown = [span.content for span in spans]
    assert shown.count(name) == 2
    assert any(note.startswith(f"{name}: mean") for note in shown)
    assert any(note.endswith(f"): {name}") for note in shown)


LATEX = {
    "special characters": ("a_b & 5% #$", r"a\_b \& 5\% \#\$"),
    "a command": (r"\input{x}", r"\textbackslash{}input\{x\}"),
    "a character code": ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
    "a bracket after the last row's end": ("[1cm]", "{[}1cm{]}"),
    "hyphens are not a dash": ("a--b", "a-{}-b"),
}


@pytest.mark.parametrize(("name", "escaped"), LATEX.values(), ids=LATEX)
def test_latex_shows_names_as_written(tmp_path, name, escaped):
    assert f"\n{escaped} & sums & a & " in export(add(tmp_path, {"a": questions(1, 2)}, model=name), "tex")


def test_latex_rows_match_the_columns_and_errors_stay_in_comments(tmp_path):
    folder = add(tmp_path, {"a": questions(2, 2), "b": [failed(0, "one\n\\two"), failed(1)]})
    table, after = export(folder, "tex").split("\\end{tabular}\n")
    columns = re.search(r"tabular\}\{(\w+)\}", table)[1]
    assert [line.count(" & ") + 1 for line in table.splitlines() if line.endswith(r"\\")] == [
        len(columns)
    ] * 3
    assert r"100.0\%" in table
    assert "$-$100.0" in table
    assert "two" in after
    assert all(line.startswith("% ") for line in after.splitlines())
