"""The commands in turn, on a file that changes."""

from pathlib import Path

from tests.programs.label_model import LabelModel
from tests.questions import write_csv
from tests.review.marking_sheets import lines_of, mark, save


def tickets(numbers):
    return [{"subject": f"Order {at}", "body": "=Refund it."} for at in numbers]


def test_marks_outlive_a_changed_file_and_teach_a_run_that_they_do_not_judge(cli, server):
    server.reply = LabelModel(lambda body: {" billing": 0.9, " sales": 0.1})
    run = (
        f"run t.csv --input subject,body --choices billing,sales --method classify --url {server.url} --json"
    )
    write_csv("t.csv", tickets(range(12)))
    assert cli(run, "--out", "old").json
    sheet = Path(cli("review old --rows 4 --json").json["sheet"])
    gone, *kept = (int(line["subject"].split()[1]) for line in lines_of(sheet))

    write_csv("t.csv", tickets([kept[0], *(at for at in range(15, -1, -1) if at != gone)]))
    assert cli(run, "--out", "old").json
    save(sheet, [line | {"correction": "sales"} for line in lines_of(sheet)])
    found = cli("review old --json").json
    assert (found["checked"], found["right"], found["fresh_checks"] > 0) == (3, 0, True)
    final = lines_of(Path("old/answers.csv"))
    corrected = [(f"Order {at}", "sales") for at in (kept[0], *sorted(kept, reverse=True))]
    assert [(line["subject"], line["answer"]) for line in final if line["source"] == "mark"] == corrected

    assert cli(run, "--out", "new", "--demos", "old").json
    shown = [each["content"] for each in server.requests[-1]["messages"] if each["role"] == "assistant"]
    assert shown[:-1] == ["Label: sales"] * 4
    assert cli("review new --json").json["rows"] == cli("compare old new --json").json["paired"] == 12


def test_marks_hold_for_another_file_only_if_it_is_asked_the_same(cli, server):
    server.reply = LabelModel(lambda body: {" billing": 0.9, " sales": 0.1})
    run = f"--input subject,body --choices billing,sales --method classify --url {server.url} --out o --json"
    for name, numbers in (("t", range(8)), ("sorted", range(7, -1, -1)), ("other", range(8))):
        write_csv(f"{name}.csv", tickets(numbers))
    assert cli(f"run t.csv {run}").json
    mark(Path(cli("review o --rows 4 --json").json["sheet"]), lambda at: {"correction": "sales"})
    for words, marked in (("sorted.csv", 4), ("other.csv --instruction Who?", 0)):
        assert cli(f"run {words} {run}").json
        sources = [line["source"] for line in lines_of(Path("o/answers.csv"))]
        assert sources.count("mark") == cli("review o --json").json["checked"] == marked
