"""A table is labelled by the embedder and the model together, within a budget that may grow."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import cotkit
from tests.experiments.reading_runs import read_csv, rows_of
from tests.fake_vllm import Refuses
from tests.questions import write_csv
from tests.topics import LABELS, TOPICS, model, text_of, unrelated, weak

ROWS = [{"text": text, "label": topic} for text, topic in TOPICS.items()]


@pytest.fixture
def line(server):
    file = write_csv("things.csv", ROWS)
    return f"run {file} --choices {','.join(LABELS)} --url {server.url} --no-cache"


def sources(folder):
    return [row["source"] for row in read_csv(Path(folder) / "answers.csv")]


def test_by_default_a_large_table_gets_the_cascade(cli, server, line, reported):
    server.reply = model(weak)
    [planned] = cli(line, "--dry-run", "--json").json["cells"]
    outcome = cli(line, "--out", "run", "--json")
    [result] = outcome.json
    assert (result["method"], result["score"] > 0.97) == ("classify-cascade", True)
    assert planned["fewest_requests"] <= len(server.requests) <= planned["most_requests"]
    assert result["sources"]["embedding"]["rows"] == sources("run").count("embedding") > len(ROWS) / 2
    assert "both opinions count" in outcome.err

    server.requests.clear()
    shutil.rmtree("run/vectors")
    assert cli(line, "--out", "run", "--json").json[0]["reused"]
    assert not server.requests
    assert not Path("run/vectors").exists()


def test_a_larger_budget_carries_on_with_the_least_sure_rows(cli, server, line):
    server.reply = model(unrelated)
    outcome = cli(line, "--budget", "200")
    [folder] = Path("cotkit-runs").iterdir()
    assert len(server.requests) == 200
    assert "The budget leaves" in outcome.err
    before = {row["question"]: row for row in rows_of("classify-cascade", folder)}
    waiting = sorted((row["confidence"], text) for text, row in before.items() if "source" in row)

    server.requests.clear()
    cli(line, "--budget", "240")
    assert sorted(map(text_of, server.requests)) == sorted(text for _, text in waiting[:40])
    assert sources(folder).count("embedding") == len(waiting) - 40

    server.requests.clear()
    shutil.rmtree(folder / "vectors")
    cli(line, "--budget", "210")
    assert not server.requests
    assert not (folder / "vectors").exists()

    server.reply = lambda body: Refuses(400)
    assert cli(line).status
    server.reply = model(unrelated)
    cli(line)
    final = read_csv(folder / "answers.csv")
    assert [(row["answer"], row["source"]) for row in final] == [(unrelated(t)[0], "model") for t in TOPICS]


def test_a_grown_file_and_a_saved_cascade_keep_to_the_budget(cli, server, line):
    server.reply = model(unrelated)
    write_csv("things.csv", ROWS[:250])
    cli(line, "--budget", "150", "--out", "run")
    write_csv("things.csv", ROWS)
    cli(line, "--budget", "150", "--out", "run")
    assert (len(server.requests), len(sources("run"))) == (150, len(ROWS))

    [saved] = Path("run/cells").glob("*/program.json")
    slow = cotkit.load(saved)
    slow.blend = replace(slow.blend, seconds=60, sampled={})
    slow.save("slow.json")
    server.requests.clear()
    outcome = cli(line, "--program", "slow.json", "--budget", "20", "--out", "again")
    assert len(server.requests) == sources("again").count("model") == 20
    assert "about 20 min. To finish sooner, stop and lower --budget" in outcome.err


SMALL = {
    "a budget of one row": (3, "", 1),
    "more demos than the pool has rows": (40, "--k 8", 10),
    "one row": (1, "", 5),
}


@pytest.mark.parametrize(("rows", "options", "budget"), SMALL.values(), ids=SMALL)
def test_the_smallest_budgets_still_label_every_row(cli, server, rows, options, budget):
    server.reply = model(weak)
    line = f"run {write_csv('few.csv', ROWS[:rows])} --choices {','.join(LABELS)} --url {server.url}"
    [result] = cli(f"{line} {options}", "--budget", budget, "--json").json
    assert (result["n"], result["unanswered"], len(server.requests) <= budget) == (rows, 0, True)


def test_a_budget_needs_labels(cli, server):
    outcome = cli(f"run sample --budget 5 --url {server.url}")
    assert outcome.status
    assert "takes --budget" in outcome.err
