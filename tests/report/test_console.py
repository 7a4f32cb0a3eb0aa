import io
import subprocess
import sys
from dataclasses import replace

import pytest
from rich.cells import cell_len
from rich.console import Console

from cotkit.records import ChosenDemo, RunFolder
from cotkit.report import print_demos, print_preview, print_results, printable, read_results
from tests.report.runs import (
    add,
    compilation,
    failed,
    pairs,
    printed,
    question,
    questions,
    unanswered,
    unlabelled,
)

NAMES = {
    "short": "pa-cot",
    "the longest built in": "self-consistency",
    "a user's own": "my_package.selection:ShortestConfirmedRationales",
    "wide letters": "思考の連鎖による選択",
}


def table_of(output: str) -> list[str]:
    """Return the lines down to the last rule. The notes come after it."""
    return output[: output.rindex("─") + 1].splitlines()


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
@pytest.mark.parametrize("width", [80, 100, 200])
def test_accuracy_table_fits_and_is_whole(tmp_path, name, width):
    folder = add(tmp_path, {"zero-shot": questions(20, 40), name: questions(30, 40, prompt_tokens=50_000)})
    table = table_of(printed(folder, width))
    assert max(map(cell_len, table)) <= width
    for figure in (name, "75.0%", "[59.8, 85.8]", "+25.0", "[+9.3, +38.3]", "better", "20.0 s", "n = 40"):
        assert figure in "\n".join(table)


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_correlation_table_fits_80_columns_with_negative_figures(tmp_path, name):
    folder = add(tmp_path, {"sts-standard": pairs(30, 0.5), name: pairs(30, 0.5, sign=-1)})
    table = table_of(printed(folder, 80))
    result = read_results(folder)[1]
    assert max(map(cell_len, table)) <= 80
    assert result.score < 0
    for figure in (name, f"{result.score:.3f}", f"{result.spearman.low:.3f}", "worse"):
        assert figure in "\n".join(table)


def test_80_columns_show_generated_tokens_apart(tmp_path):
    output = printed(
        add(tmp_path, {"zero-shot": questions(20, 40), "self-consistency": questions(21, 40)}), 80
    )
    assert {"4,000", "800"} <= set(output.split())
    assert "within noise" in output


def test_a_terminal_too_narrow_loses_nothing(tmp_path):
    folder = add(tmp_path, {"zero-shot": questions(20, 40), "pa-cot": questions(30, 40)})
    assert {"zero-shot", "75.0%", "+25.0", "4,800"} <= set(printed(folder, 30).split())


def test_failed_unanswered_and_cut_off_are_counted_apart(tmp_path):
    rows = [
        failed(0),
        unanswered(question(1, False)),
        unanswered(question(2, False), status="cut_off", cut_off=True),
    ]
    rows += [question(3, True, cut_off=True), question(4, True, cut_off=True)]
    assert {"1/2/3", "40.0%"} <= set(printed(add(tmp_path, {"zero-shot": rows})).split())


def test_without_labels_no_score_is_printed(tmp_path):
    output = printed(add(tmp_path, {"zero-shot": unlabelled(5), "pa-cot": unlabelled(5)}))
    assert "pa-cot" in output
    assert [word for word in ("accuracy", "score", "%", "baseline", "CI") if word in output] == []


def test_questions_and_pairs_in_one_table_each_name_their_metric(tmp_path):
    add(tmp_path, {"zero-shot": questions(5, 10)})
    lines = printed(add(tmp_path, {"cot-sts": pairs(20, 0.5)}, task="twins")).splitlines()
    assert {"sums: accuracy", "twins: Pearson r"} <= set(lines)


def test_replies_from_the_cache_show_no_time(tmp_path):
    output = printed(add(tmp_path, {"zero-shot": questions(1, 2, cached_requests=1, seconds=0.001)}))
    assert "cached" in "\n".join(table_of(output))
    assert "0.0 s" not in output


def test_a_command_that_found_all_its_rows_says_so(tmp_path):
    first = add(tmp_path, {"zero-shot": questions(1, 2)})
    again = RunFolder.open(tmp_path)
    again.admit(first.manifest.cells)
    assert ["Nothing was asked" in printed(folder) for folder in (first, again)] == [False, True]


def test_nothing_finished(tmp_path):
    assert printed(add(tmp_path, {"zero-shot": questions(1, 2)}, n=5)) == "No method has finished yet.\n"


def test_names_and_errors_cannot_drive_the_terminal(tmp_path):
    folder = add(tmp_path, {"[red]a[/blue] :smile:": [failed(0, "\x1b]0;title\x07[/bold]")]}, task="\x1b[2J")
    output = printed(folder)
    assert "\x1b" not in output
    for shown in ("[red]a[/blue] :smile:", r"\x1b]0;title\x07[/bold]", r"\x1b[2J"):
        assert shown in output


def test_an_ascii_stream_gets_the_whole_table(tmp_path):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_results(read_results(add(tmp_path, {"naïve": questions(1, 2)})), Console(file=stream))
    assert rb"na\xefve" in stream.buffer.getvalue()


def test_printing_imports_no_plotting_library(tmp_path):
    add(tmp_path, {"zero-shot": questions(1, 2)})
    script = """
import pathlib, sys
from rich.console import Console
from cotkit.records import RunFolder
from cotkit.report import print_results
from cotkit.report import read_results
print_results(read_results(RunFolder.open(pathlib.Path(sys.argv[1]))), Console())
print("matplotlib" in sys.modules)
"""
    command = [sys.executable, "-c", script, tmp_path]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "50.0%" in output
    assert output.endswith("False\n")


def test_demos_say_why_they_were_chosen():
    out = io.StringIO()
    demos = [
        ChosenDemo("Why [/b]?", "One.\nTwo\x1b[2J.", 39.0, "2 +", 3, 12, note="the shortest"),
        ChosenDemo("How?", "So.", "yes", pattern="How?"),
    ]
    print_demos(demos, Console(file=out))
    assert out.getvalue() == (
        "Demo 1 of 2; pattern 2 +; cluster 3 (12 members)\nNote: the shortest\n"
        "Q: Why [/b]?\nA: One.\nTwo\\x1b[2J.\nAnswer: 39\n\n"
        "Demo 2 of 2\nQ: How?\nA: So.\nAnswer: yes\n\n"
    )


PRINTABLE = {
    "line breaks and tabs stay": ("a\r\n\tb", "a\n\tb"),
    "other scripts stay": ("答案 ✓ é", "答案 ✓ é"),
    "a carriage return would overwrite": ("wrong\rright", r"wrong\rright"),
    "an eight-bit escape": ("\x9b2J", r"\x9b2J"),
    "a mark that reverses the line": ("\u202e21", r"\u202e21"),
    "a lone surrogate": ("\ud83d", r"\ud83d"),
}


@pytest.mark.parametrize(("text", "expected"), PRINTABLE.values(), ids=PRINTABLE)
def test_printable(text, expected):
    assert printable(text) == expected


def test_a_preview_spans_the_confidences_and_keeps_to_the_width(tmp_path):
    rows = [question(at, at > 2, confidence=at / 10, question=f"[b]{at}\n" + "語" * 90) for at in range(9)]
    folder, out = add(tmp_path, {"a": rows}, {"a": compilation()}), io.StringIO()
    print_preview(folder, read_results(folder)[0], Console(file=out, width=60))
    lines = out.getvalue().splitlines()
    assert [line.split()[:2] for line in lines[1:4]] == [["Demos", "of"], ["2", "What"], ["5", "What"]]
    assert [line.split()[:4] for line in lines[-5::2]] == [
        ["0.80", "right", "10", "[b]8"],
        ["0.40", "right", "6", "[b]4"],
        ["0.00", "wrong", "3", "[b]0"],
    ]
    assert max(map(cell_len, lines)) <= 60


def test_a_preview_shows_a_demo_once_though_voters_share_it(tmp_path):
    shared = replace(compilation(), demos=compilation().demos * 2)
    folder, out = add(tmp_path, {"a": [question(0, True)]}, {"a": shared}), io.StringIO()
    print_preview(folder, read_results(folder)[0], Console(file=out))
    assert "Demos of a (2 of 4)" in out.getvalue()
    assert out.getvalue().count("What is 1 plus 1?") == 1
