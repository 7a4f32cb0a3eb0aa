"""What a release stored opens whole in every later one. Never rewrite these files; add a folder."""

import re
import shutil
from pathlib import Path

import pytest

import cotkit
from cotkit.experiments.spec import read_spec
from cotkit.models.embedded import precision
from cotkit.records import RunFolder
from cotkit.report import read_results
from tests.experiments.reading_runs import read_csv
from tests.fake_vllm import solver
from tests.programs.quoting_model import quoting
from tests.questions import questions, write_csv
from tests.stored.absent_replies import booking

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def stored():
    shutil.copytree(Path(__file__).with_name("v1"), ".", dirs_exist_ok=True)


def lose_a_row(cell):
    [rows] = Path().glob(f"{cell}/rows.jsonl")
    rows.write_text("".join(rows.read_text().splitlines(keepends=True)[:-1]))


def test_a_spec_carries_on_in_its_run_folder(cli, server):
    lose_a_row("run/cells/*_vote_*")
    results = cli(f"run study.toml --url {server.url} --json").json
    assert [(r["method"], r["n"], r["score"], r["requests"]) for r in results] == [
        ("zero-shot", 3, 1, 3),
        ("pa-cot", 3, 1, 3),
        ("vote", 3, 1, 6),
    ]
    assert len(server.requests) == 2


def test_a_vote_that_began_in_words_stays_so_on_a_new_seed(cli, server):
    assert cli(f"run study.toml --url {server.url} --seed 7").status == 0
    [program] = Path("run/cells").glob("*_vote_*seed7*/program.json")
    assert [type(voter) for voter in cotkit.load(program).voters] == [cotkit.CoT] * 4
    assert not any("answer =" in str(body["messages"]) for body in server.requests)


def test_a_folder_with_no_labels_keeps_the_kind_that_it_was_told(cli, server):
    lose_a_row("unlabelled/cells/*")
    data = write_csv("plain.csv", [{"question": each} for each in questions(20)])
    [result] = cli(f"run {data} --method direct --limit 3 --url {server.url} --out unlabelled --json").json
    [body] = server.requests
    assert (result["kind"], body["messages"][-1]["content"]) == (
        "number",
        "A: The answer (arabic numerals) is",
    )


def test_a_saved_extractor_has_its_types_and_demos(lm, server):
    server.reply = quoting({"name": "Lee", "guests": "five"})
    found = cotkit.load(Path(__file__).with_name("extractor.json"))(message="A table for five, under Lee.")
    assert (found.name, found.guests, "Okafor" in str(server.requests[-1])) == ("Lee", 5, True)


def halving(body):
    half = int(re.findall(r"Paid (\d+)", str(body["messages"]))[-1]) // 2
    return f"Half is due. {2 * half} / 2 = {half}.\n\nFinal answers:\namount: {half}\ndesk: repairs"


def test_a_typed_folder_of_format_2_carries_on(cli, serve):
    shutil.copytree(Path(__file__).with_name("v2"), "v2")
    lose_a_row("v2/run/cells/*_pa-cot_*")
    server = serve(halving)
    results = cli(f"run v2/study.toml --url {server.url} --json").json
    assert [(result["n"], result["fields"]["amount"]["value"]) for result in results] == [(2, 1)] * 2
    assert [len(body["messages"]) for body in server.requests] == [6]
    [program] = Path("v2/run").glob("cells/*_pa-cot_*/program.json")
    assert [type(demo.amount) for demo in cotkit.load(program).demos] == [float] * 2


def add_a_row(file, line):
    heading, *lines = Path(file).read_text().splitlines()
    Path(file).write_text("\n".join([heading, line, *reversed(lines)]))


# The sample, its table, a further row and the server's replies; then each cell's rows, and the requests.
GROWN = {
    "format 1": ("v1", "sums.csv", "Add 72 and 1.,73", solver, 3, 4),
    "format 2": ("v2", "orders.csv", "Half back.,Paid 74.,37,repairs", halving, 2, 2),
    "nulls": ("absent", "bookings.csv", '"A table for 7, please.",,7', booking, 9, 0),
}


@pytest.mark.parametrize(("sample", "table", "line", "reply", "n", "requests"), GROWN.values(), ids=GROWN)
def test_a_folder_carries_on_once_its_table_has_grown(serve, sample, table, line, reply, n, requests):
    shutil.copytree(Path(__file__).with_name(sample), "old")
    add_a_row(f"old/{table}", line)
    server = serve(reply)
    results = cotkit.run(read_spec("old/study.toml").overridden(url=server.url, cache=False))
    assert ({result.n for result in results}, len(server.requests)) == ({n}, requests)


def test_a_folder_of_format_3_keeps_its_removed_rows_and_its_marks(cli, server):
    shutil.copytree(Path(__file__).with_name("v3"), "v3")
    write_csv("v3/sums.csv", [{"id": f"S{at}", "question": each} for at, each in enumerate(questions(6))])
    results = cli(f"run v3/study.toml --url {server.url} --json").json
    assert ([result["n"] for result in results], server.questions) == ([6, 6], questions(6)[5:] * 2)
    final = [(row["answer"], row["source"]) for row in read_csv(Path("v3/run/answers.csv"))]
    assert final[:3] == [("3", "model"), ("40", "mark"), ("12", "model")]


DEFAULTS = Path(__file__).with_name("defaults")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_folder_that_began_with_the_former_default_resumes_with_it(cli, server, version):
    shutil.copytree(DEFAULTS, "old")
    lose_a_row(f"old/{version}/run/cells/ships_*")
    line = f"run old/ships.csv old/pairs.csv --url {server.url} --k 2 --pool-size 4 --json"
    line += f" --out old/{version}/run"
    for _ in range(2):
        assert [result["method"] for result in cli(line).json] == ["pa-cot-plus", "cot-sts-fused"]
    assert server.questions == ["Who sails ship 16?"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_unnamed_folder_is_found_again_and_keeps_its_precision(version, monkeypatch):
    shutil.copytree(DEFAULTS / version, "cotkit-runs")
    monkeypatch.setattr(precision, "_NARROWEST_FOR_INT8", 1)  # As for the default model.
    spec = {"tasks": DEFAULTS / "sky.csv", "models": SMALL, "max_tokens": 8, "cache": False}
    [result] = results = cotkit.run(spec)
    assert (result.reused, result.cell.identity["precision"]) == (True, "float32")
    with pytest.raises(cotkit.InputError, match="precision changed from float32 to bfloat16"):
        cotkit.run(spec | {"dtype": "bfloat16", "out": results.folder})


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_unnamed_folder_is_found_again_once_its_table_has_grown(version):
    shutil.copytree(DEFAULTS / version, "cotkit-runs")
    add_a_row(shutil.copy(DEFAULTS / "sky.csv", "."), "Is the sky blue?")
    spec = {"tasks": "sky.csv", "models": SMALL, "max_tokens": 8, "cache": False}
    for _ in range(2):
        [result] = results = cotkit.run(spec)
        assert (results.folder.name, result.n, result.reused) == ("sky_667777e5", 2, True)


def test_a_run_folder_is_reported(cli):
    assert "pa-cot" in cli("report run").out
    assert "We start with" in Path("run/report.html").read_text(encoding="utf-8")


def test_a_pool_gives_the_demos_that_it_gave():
    compiled = cotkit.PACoT(2).compile(cotkit.CoT("number"), trainset=cotkit.Pool.load("pool.json"))
    assert len(compiled.demos) == 2
    assert cotkit.explain(compiled) == cotkit.explain(cotkit.load("solver.json"))


def test_saved_programs_answer(lm):
    assert cotkit.load("solver.json")(question="Add 20 and 3.").answer == 23
    scorer = cotkit.load("scorer.json")
    assert scorer.weights == {"theme": 1, "tone": 2}
    assert scorer(sentence1="A dog runs.", sentence2="A dog runs.").score == pytest.approx(4, abs=0.01)


@pytest.fixture
def absent():
    shutil.copytree(Path(__file__).with_name("absent"), "absent")


def scores(results):
    return [(result["graded"], result["score"]) for result in results]


def test_a_folder_with_nulls_is_reported_as_it_was(cli, absent):
    assert cli("report absent/run").status == 0
    results = read_results(RunFolder.open(Path("absent/run")))
    assert scores(map(vars, results)) == [(6, 3 / 6)] * 3


def test_a_folder_with_nulls_resumes_with_one_meaning_for_them(cli, serve, absent):
    lose_a_row("absent/run/cells/*_zero-shot_*")
    server = serve(booking)
    results = cli(f"run absent/study.toml --url {server.url} --json").json
    # Of the eight rows, four are right. Two could not be read, and are no more absent than they were.
    assert (scores(results), [result["unanswered"] for result in results]) == ([(8, 4 / 8)] * 3, [2] * 3)
    assert all("Ed and 2 friends." in body["messages"][-1]["content"] for body in server.requests)


def test_saved_programs_with_nulls_ask_and_answer_as_they_did(server, lm, absent):
    server.reply = booking
    solver, vote = cotkit.load("absent/solver.json"), cotkit.load("absent/vote.json")
    assert solver.prompt("Do you have parking?") == Path("absent/solver-prompt.txt").read_text().rstrip("\n")
    assert [program("A table for 7, please.").guests for program in (solver, vote)] == [7, 7]


def test_a_pool_with_nulls_gives_the_demos_that_it_gave(absent):
    picked = cotkit.load("absent/picked.json")
    compiled = cotkit.PACoT(2).compile(
        cotkit.CoT(picked.task_signature), trainset=cotkit.Pool.load("absent/pool.json")
    )
    assert cotkit.explain(compiled) == cotkit.explain(picked)
