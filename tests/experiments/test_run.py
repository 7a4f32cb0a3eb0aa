"""`cotkit run` and `cotkit select` from end to end, against a loopback server."""

import csv
import json
from pathlib import Path

import pytest

import cotkit
from cotkit.experiments.methods import METHODS
from cotkit.experiments.spec import read_spec
from cotkit.programs import EmbeddingSTS
from tests.experiments.reading_runs import rows_of
from tests.fake_vllm import Refuses, Says, asked, solver
from tests.questions import questions, sums, write_csv

CONTRACT = {"model", "task", "method", "seed", "n", "failed", "unanswered", "metric", "score", "low", "high"}
CONTRACT |= {"requests", "prompt_tokens", "completion_tokens", "seconds", "mlflow_run_id"}


@pytest.fixture
def data():
    return write_csv("sums.csv", sums(30))


def test_the_main_job(cli, server, data, reported):
    line = f"run {data} --url {server.url} --method zero-shot,auto-cot,pa-cot"
    line += " --limit 10 --pool-size 12 --k 3 --out run"
    results = cli(line, "--json").json
    assert [(r["method"], r["n"], r["score"], r["requests"]) for r in results] == [
        (method, 10, 1, 10) for method in ("zero-shot", "auto-cot", "pa-cot")
    ]
    assert all(result.keys() >= CONTRACT and result["prompt_tokens"] for result in results)
    # One pool serves both selectors, and holds none of the scored questions.
    assert len(server.requests) == 12 + 3 * 10
    assert not set(server.questions[:12]) & set(server.questions[12:])
    assert len({str([row["id"] for row in rows_of(result["method"])]) for result in results}) == 1

    again = cli(line)
    assert len(server.requests) == 42
    assert "[72.2, 100.0]" in again.out
    assert again.err.splitlines()[-1].startswith("MLflow: mlflow ui --backend-store-uri sqlite:///")


def test_a_fault_of_a_shared_pool_is_told_once(cli, server, data):
    server.reply = lambda body: Says("We", "length") if asked(body) == questions(1)[0] else solver(body)
    outcome = cli(f"run {data} --url {server.url} --method random,cot-simple --k 2")
    assert outcome.err.count("1 cut off.") == 1


def test_every_method_runs(cli, server, reported):
    write_csv("demos.csv", [{"Question": "Add 1 and 1.", "Rationale": "Mine: 1 + 1 = 2.", "Answer": 2}])
    line = (
        f"run sample sample-pairs --url {server.url} --limit 4 --pool-size 9 --k 2 --demos demos.csv --json"
    ) + " --out run"
    names = [name for name, method in METHODS.items() if method.family.name not in ("choices", "labels")]
    names.remove("extract")  # A sum does not stand in its question, so it rightly finds none.
    results = cli(line, "--method", ",".join(names)).json
    assert [(result["method"], result["n"], result["unanswered"]) for result in results] == [
        (name, 4, 0) for name in names
    ]
    of_questions = [name for name in names if METHODS[name].family.name != "pairs"]
    assert all(0 < row["confidence"] <= 1 for name in of_questions for row in rows_of(name))
    assert sum("Mine:" in str(body) for body in server.requests) == 4


def test_without_labels_every_row_gets_an_answer_and_no_accuracy(cli, server, reported):
    write_csv("mine.csv", [{"ID": f"00{n}", "Problem": question} for n, question in enumerate(questions(5))])
    outcome = cli(f"run mine.csv --url {server.url} --out run")
    [answers] = Path("run").glob("cells/*/answers.csv")
    written = list(csv.DictReader(answers.read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["ID"], row["answer"]) for row in written] == [
        (f"00{n}", str(row["answer"])) for n, row in enumerate(sums(5))
    ]
    assert (outcome.status, "accuracy" in outcome.out, len(server.requests)) == (0, False, 5)
    assert str(answers) in outcome.err


def test_no_label_and_no_given_rationale_reaches_the_model(cli, server):
    write_csv("gold.csv", [row | {"answer": 987654, "rationale": "Gold reasoning."} for row in sums(12)])
    [result] = cli(f"run gold.csv --url {server.url} --method pa-cot --k 2 --json").json
    assert "987654" not in str(server.requests)
    assert "Gold" not in str(server.requests)
    assert result["scored_demos"] == 2


def test_failed_unanswered_and_wrong_rows_are_told_apart(cli, server):
    special = dict(
        zip(questions(4), [Refuses(400, "No luck"), "", Says("So 1 +", "length"), "Answer: 0"], strict=True)
    )
    server.reply = lambda body: special.get(asked(body), solver(body))
    outcome = cli(f"run {write_csv('sums.csv', sums(10))} --url {server.url} --out run --json")
    [result] = json.loads(outcome.out)
    assert (outcome.status, result["failed"], result["unanswered"], result["cut_off"], result["score"]) == (
        1,
        1,
        2,
        1,
        0.6,
    )
    assert [row["status"] for row in rows_of("zero-shot")[:4]] == ["failed", "empty", "cut_off", "answered"]
    assert "No luck" in outcome.err


def test_one_request_warms_the_demos_before_the_rest(cli, server, data):
    seen = []
    server.delay = 0.05
    server.reply = lambda body: (seen.append(server.in_flight), solver(body))[1]
    cli(f"run {data} --url {server.url} --method random --k 2 --pool-size 4 --limit 8")
    assert seen[4] == 1 < max(seen[5:])


def test_pairs_report_signed_correlations_and_unanswered_rows(cli, server):
    pairs = [{"s1": f"a b c {n}", "s2": "a b c"[: 2 * (n % 3) + 1], "score": -(n % 3)} for n in range(12)]
    server.reply = lambda body: "No idea." if "c 11" in str(body) else solver(body)
    [result] = cli(f"run {write_csv('pairs.csv', pairs)} --url {server.url} --method cot-sts --json").json
    assert (result["metric"], result["unanswered"], result["graded"]) == ("pearson", 1, 11)
    assert (result["score"], result["spearman"]["value"]) == pytest.approx((-1, -1))


def test_constant_predictions_are_undefined(cli, server, reported):
    server.reply = lambda body: "3"
    outcome = cli(f"run sample-pairs --url {server.url} --method sts-standard")
    assert "undefined" in outcome.out
    assert "every prediction is 3" in outcome.out


def test_the_embedding_baseline_needs_no_model(cli):
    [result] = cli("run sample-pairs --method embedding --model no/such-model --json").json
    assert (result["requests"], result["score"] > 0.5) == (0, True)


def test_pairs_are_scored_in_batches_and_one_that_cannot_be_says_why(monkeypatch):
    pairs = [(f"A dog runs {n} miles." + " Far." * (n % 3), "A dog naps.") for n in range(100)] + [
        ("ᚠᚢ", "ᚦᚨ")
    ]
    scorer, sizes = EmbeddingSTS(), []
    alone = [scorer(*pair).score for pair in pairs[:3]]
    scores = EmbeddingSTS.scores
    monkeypatch.setattr(
        EmbeddingSTS, "scores", lambda self, batch: sizes.append(len(batch)) or scores(self, batch)
    )
    [result] = cotkit.run({"tasks": [{"name": pairs}], "methods": "embedding", "out": "run"})
    assert (sorted(sizes), result.failed, "cannot read" in result.first_error) == ([1, 37, 64], 1, True)
    assert [row["answer"] for row in rows_of("embedding")[:3]] == pytest.approx(alone, abs=1e-4)


def test_sts_plus_explains_on_request(cli, server):
    cli(f"run sample-pairs --limit 1 --explain --url {server.url} --out run")
    [row] = rows_of("sts-plus")
    assert (len(row["factors"]), "contradict" in row["rationale"]) == (4, True)


def test_free_text_is_graded_by_meaning_once_and_for_all(cli, server):
    said = {"Who wrote 1984?": "the English writer George Orwell", "Who wrote Emma?": "Charles Dickens"}
    server.reply = lambda body: f"The answer is {said[asked(body)]}."
    rows = [{"question": each, "answer": gold} for each, gold in zip(said, ["Orwell", "Austen"], strict=True)]
    line = f"run {write_csv('books.csv', rows)} --url {server.url} --json"
    assert cli(line).json[0]["score"] == 0
    assert cli(line, "--grade", "meaning", "--out", "run").json[0]["score"] == 0.5
    assert [row["judged"] for row in rows_of("zero-shot")] == [{"answer": True}, {"answer": False}]
    assert "the grading changed" in cli(line, "--method", "direct", "--out", "run").err


def test_select_saves_a_program_that_run_applies_to_new_data(cli, server, data):
    demos = cli(f"select {data} --url {server.url} --k 3 --out solver.json --json").json
    assert [set(demo) >= {"question", "rationale", "answer", "pattern"} for demo in demos] == [True] * 3
    server.requests.clear()
    new = write_csv("new.csv", [{"question": "Add 70 and 7.", "answer": 77}])
    [result] = cli(f"run {new} --url {server.url} --program solver.json --json").json
    assert (result["method"], result["score"]) == ("solver", 1)
    [body] = server.requests
    assert [message["content"] for message in body["messages"][1::2]] == [demo["rationale"] for demo in demos]


def test_a_ready_pool_needs_no_model(cli):
    pool = [{"question": f"Q{n}", "rationale": f"{n} {'+*'[n % 2]} 2 = 9. So 9 it is."} for n in range(6)]
    outcome = cli(f"select {write_csv('pool.csv', pool)} --k 2 --model no/such-model")
    assert outcome.status == 0
    assert "pattern 2 +; cluster" in outcome.out
    assert [demo.answer for demo in cotkit.load("pool-pa-cot.json").demos] == [9, 9]


BAD_INPUT = {
    "task": ("run gsm8", "Did you mean 'gsm8k'"),
    "file": ("run nothing.csv", "There is no file"),
    "method": ("run sample --method pacot", "Did you mean 'pa-cot'"),
    "method twice": ("run sample --method pa-cot,PA-CoT", "given 2 times"),
    "method for pairs": ("run sample --method zero-shot,cot-sts", "needs sentence pairs"),
    "method for questions": ("run sample-pairs --method pa-cot", "needs questions"),
    "method for labels": ("run sample --method classify-plus", "needs one closed choice"),
    "a teacher with no pool": ("run sample --method zero-shot --teacher big", "No method here has a pool"),
    "a teacher's address": ("run sample --teacher-url nowhere", "Cannot use the teacher"),
    "numbers by meaning": ("run sample --grade meaning", "no answer in free text"),
    "a precision for a server": ("run sample --dtype float32", "a server chooses its own"),
    "model": ("run sample --model org/fak", "Did you mean 'org/fake'"),
    "embedder": ("run sample --method pa-cot --embedder ./nowhere", "Cannot use the embedder"),
    "limit": ("run sample --limit 0", "limit is 0"),
    "seed": ("run sample --seed x", "seeds, entry 1 is 'x'"),
    "temperature": ("run sample --temperature nan", "temperature is nan"),
    "pool too small": ("run sample --method zero-shot,pa-cot --pool-size 5", "too few for k=8"),
    "no demos for manual": ("run sample --method manual", "--demos"),
    "no program": ("run sample --program none.json", "Cannot read"),
    "data as a program": ("run sample --program sums.csv", "as a saved program"),
    "column": ("run sums.csv --column Frage", "question=Frage"),
    "a folder in use": ("run sample --out .", "new or empty folder"),
    "nothing to select": ("select sample --method zero-shot", "picks no demos"),
    "select over the data": ("select sample --out data.json", "left alone"),
}


@pytest.mark.parametrize(("line", "message"), BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_stops_before_any_request(cli, server, data, line, message):
    Path("data.json").write_text("[]")
    outcome = cli(line, "--url", server.url)
    assert (outcome.status, outcome.out, server.requests) == (2, "", [])
    assert message in outcome.err


def test_a_wrong_path_is_bad_input(cli, server):
    outcome = cli(f"run sample --url {server.url}/chat")
    assert (outcome.status, f"{server.url}/chat answered HTTP 404" in outcome.err) == (2, True)


def test_demos_that_overflow_stop_before_scoring_and_fewer_then_fit(cli, serve, data):
    server = serve(context=200)
    line = f"run {data} --url {server.url} --method zero-shot,pa-cot"
    line += " --limit 5 --pool-size 10 --max-tokens 100 --out run"
    outcome = cli(line)
    assert (outcome.status, len(server.requests)) == (2, 10)
    assert all(words in outcome.err for words in ("overflows", "200 tokens", "8 demos", "--k"))
    assert cli(line, "--k", 2).status == 0


def test_model_text_cannot_drive_the_terminal(cli, server):
    server.reply = lambda body: Refuses(400, "\x1b[2J[/bold]\x07")
    outcome = cli(f"run sample --url {server.url} --limit 1")
    assert "[/bold]" in outcome.out
    assert not {"\x1b", "\x07"} & set(outcome.out + outcome.err)


def test_the_report_needs_only_the_folder(cli, server, data, reported):
    cli(f"run {data} --url {server.url} --limit 3 --out run")
    page = Path("run/report.html")
    page.unlink()
    assert (cli("report run").status, page.exists(), len(server.requests)) == (0, True, 3)


def test_list_shows_tasks_with_credit_and_every_method(cli):
    shown = cli("list").out
    assert all(words in shown for words in (*METHODS, "1,319", "Cobbe et al.", "MIT", "pa-cot-main"))


def test_help_and_import_leave_the_heavy_libraries_alone(python):
    heavy = "{'dspy', 'torch', 'mlflow', 'sklearn', 'datasets', 'matplotlib'}"
    code = f"import sys, cotkit.cli; print({heavy} & set(sys.modules)); "
    code += f"[getattr(cotkit, name) for name in cotkit.__all__]; print({heavy} & set(sys.modules))"
    assert python(code).splitlines() == ["set()", "{'dspy'}"]


def test_importing_changes_no_global_setting(python):
    code = """
import logging, os, signal, warnings, dspy, numpy, pydantic, requests

def settings():
    loggers = [logging.root, *map(logging.getLogger, ["cotkit", "dspy", "dspy.clients.lm"])]
    logs = [(each.level, each.handlers, each.filters) for each in loggers]
    return repr([os.environ, logs, warnings.filters, signal.getsignal(signal.SIGINT), dspy.settings.config])

before = settings()
from cotkit import *
print(settings() == before)
"""
    assert python(code) == "True\n"


IDLE = {
    "--demos": "pa-cot --demos nope.csv",
    "--k": "zero-shot --k 4",
    "--keywords": "zero-shot,random --keywords a,b",
    "--explain": "auto --explain",
}


@pytest.mark.parametrize(("option", "line"), IDLE.items(), ids=IDLE)
def test_a_setting_that_no_method_takes_is_refused(cli, server, data, option, line):
    done = cli(f"run {data} --url {server.url} --method {line}")
    assert (done.status, f"takes {option}." in done.err, server.requests) == (2, True, [])


def test_a_setting_may_be_for_the_folders_or_the_specs_other_methods(cli, server, data):
    line = f"run {data} --url {server.url} --limit 2 --k 2 --pool-size 4 --method"
    assert [cli(line, method).status for method in ("pa-cot", "direct")] == [0, 0]
    done = cli("run demo --method zero-shot --dry-run")
    assert (done.status, "takes the spec's k" in done.err) == (0, True)


def test_select_leaves_a_file_that_is_no_program(cli, server):
    Path("mine.json").write_text(mine := json.dumps({"metadata": {"version": 2}, "data": sums(9)}))
    done = cli(f"select mine.json --out mine.json --url {server.url}")
    assert (done.status, "is not a saved program" in done.err, Path("mine.json").read_text()) == (
        2,
        True,
        mine,
    )


def test_the_packages_are_there_after_import(python):
    assert (
        python("import cotkit; print(cotkit.programs.Direct.__name__, cotkit.selectors.Selector.__name__)")
        == "Direct Selector\n"
    )


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="It lists open files as Linux does.")
def test_no_file_is_replaced_while_open_as_windows_forbids_that(cli, server, data, reported, monkeypatch):
    replace, replaced = Path.replace, {}

    def watched(draft, target):
        open_files = {each.resolve() for each in Path("/proc/self/fd").iterdir()}
        replaced[target] = replaced.get(target) or bool(
            {draft.resolve(), Path(target).resolve()} & open_files
        )
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", watched)
    for line in (f"run {data} --url {server.url} --method pa-cot --k 2 --out run", "review run"):
        assert cli(line).status == 0
    assert "rows.jsonl" in {path.name for path in replaced}
    assert [path for path, was_open in replaced.items() if was_open] == []


def test_a_listed_spec_is_one_to_copy(cli):
    Path("mine.toml").write_text(cli("list Label-Sets").out)
    assert read_spec("mine.toml").tasks == read_spec("label-sets").tasks
    assert "Did you mean 'label-sets'?" in cli("list label-set").err
