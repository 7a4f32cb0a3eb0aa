import json
import logging
import os
import re
import shlex
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import dspy
import mlflow
import pytest
from click.testing import CliRunner
from mlflow.entities.trace_location import MlflowExperimentLocation
from mlflow.utils.autologging_utils import AUTOLOGGING_INTEGRATIONS
from sqlalchemy import Engine, event

import cotkit
from cotkit.experiments.progress import Progress
from cotkit.experiments.tracking.store import TrackingStore
from cotkit.experiments.tracking.tracing import traced
from cotkit.experiments.tracking.tracker import Tracker, first_requests
from cotkit.report import read_results, write_report
from tests.fake_vllm import Refuses, solver
from tests.models.test_server import KEY, closed_port
from tests.questions import sums, write_csv
from tests.report.runs import TICKET_CELL, add, add_round, cascaded, compilation, failed, questions, ticket
from tests.report.test_figures import FOUND

pytestmark = pytest.mark.usefixtures("reported")


@pytest.fixture
def client(store):
    return mlflow.MlflowClient(store)


@pytest.fixture
def spec(server, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", tmp_path.name)
    return {"tasks": write_csv("sums.csv", sums(12)), "url": server.url, "limit": 4, "k": 2, "out": "run"}


def runs(client):
    return client.search_runs(
        [client.get_experiment_by_name(os.environ["MLFLOW_EXPERIMENT_NAME"]).experiment_id]
    )


def files(client, run_id, folder=None):
    return {file.path for file in client.list_artifacts(run_id, folder)}


def test_a_parent_and_comparable_children(client, spec):
    results = cotkit.run(spec | {"methods": ["zero-shot", "random"]})
    zero_shot, few_shot = (client.get_run(result.mlflow_run_id) for result in results)
    parent = few_shot.data.tags["mlflow.parentRunId"]
    assert {run.info.run_id for run in runs(client)} == {parent, zero_shot.info.run_id, few_shot.info.run_id}
    assert {run.info.status for run in runs(client)} == {"FINISHED"}
    assert zero_shot.data.params.keys() == few_shot.data.params.keys()
    assert zero_shot.data.metrics.keys() == few_shot.data.metrics.keys()

    params, metrics = few_shot.data.params, few_shot.data.metrics
    assert (params["method"], params["k"], params["version.cotkit"]) == ("random", "2", version("cotkit"))
    assert params["data_digest"] == cotkit.load_task("sums.csv").digest
    assert params["data_digest"].startswith(few_shot.inputs.dataset_inputs[0].dataset.digest)
    assert (metrics["score"], metrics["low"], metrics["pool_requests"]) == (1, results[1].low, 12)

    assert files(client, few_shot.info.run_id) == {
        "rows.json",
        "rows.jsonl",
        "program.json",
        "demos.json",
        "prompt.txt",
    }
    prompt = Path(client.download_artifacts(few_shot.info.run_id, "prompt.txt")).read_text()
    assert (prompt.count("[assistant]"), "Q: {question}" in prompt) == (2, True)
    assert zero_shot.data.tags["prompt_digest"] != few_shot.data.tags["prompt_digest"]
    assert "figures/differences.png" in files(client, parent, "figures")
    table = json.loads(Path(client.download_artifacts(few_shot.info.run_id, "rows.json")).read_text())
    assert [row[table["columns"].index("correct")] for row in table["data"]] == [True] * 4
    assert len(cotkit.load(client.download_artifacts(few_shot.info.run_id, "program.json")).demos) == 2


def test_resuming_updates_runs_and_makes_no_twins(client, server, spec):
    server.reply = lambda body: Refuses(400) if len(server.requests) == 1 else solver(body)
    [first] = cotkit.run(spec | {"concurrency": 1})
    [mended] = cotkit.run(spec)
    cotkit.run(spec | {"seeds": [0, 1]})
    assert (first.failed, first.mlflow_run_id, len(runs(client))) == (1, mended.mlflow_run_id, 3)
    assert client.get_run(first.mlflow_run_id).data.metrics["score"] == 1


def logged(methods, **cell):
    """Add cells to one folder, with no model, and return the tracker and the folder's results."""
    folder = add(Path("run"), methods, **{"settings": {"data_digest": "0"}} | cell)
    with Tracker(folder, Progress()) as tracker:
        tracker.log(results := read_results(folder))
        tracker.finish()
    return tracker, results


@pytest.mark.usefixtures("spec")
def test_the_settings_shown_are_those_that_gave_the_score(client):
    _, [first] = logged({"a": [failed(0)]}, settings={"data_digest": "0", "max_tokens": 8000})
    client.set_tag(first.mlflow_run_id, "mine", "kept")
    _, [second] = logged({"a": questions(1, 1)}, settings={"data_digest": "0", "max_tokens": 256})
    [shown] = [run for run in runs(client) if run.data.params]
    assert shown.info.run_id == second.mlflow_run_id
    assert (shown.data.params["max_tokens"], shown.data.metrics["score"]) == ("256", 1)
    assert shown.data.tags["mine"] == "kept"


@pytest.mark.usefixtures("spec")
def test_runs_name_their_model_and_score_each_field(client):
    _, [result] = logged({"a": [ticket(0), ticket(1, due=None)]}, **TICKET_CELL)
    run = client.get_run(result.mlflow_run_id)
    assert run.info.run_name == "a, sums, org/tiny, seed 0"
    assert (run.data.metrics["field.due.accuracy"], run.data.metrics["field.tags.high"]) == (0.5, 1)


@pytest.mark.usefixtures("spec")
def test_sources_and_rounds_are_logged(client):
    noted = {"a": replace(compilation(), note="It trusts both.")}
    add(Path("run"), {"a": cascaded(questions(3, 4), 1)}, noted, settings={"data_digest": "0"})
    folder = add_round(Path("run"), questions(4, 4), 2, 15)
    write_report(folder, read_results(folder))
    first, second = (client.get_run(result.mlflow_run_id).data for result in logged({})[1])
    assert (first.metrics["source.embedding.rows"], first.metrics["source.model.requests"]) == (3, 1)
    assert first.tags["note"] == "It trusts both."
    assert (second.metrics["round_marks"], second.metrics["round_after"]) == (2, 0.75)
    assert "figures/accuracy-against-marks.png" in files(client, first.tags["mlflow.parentRunId"], "figures")


def test_the_prompt_of_a_users_own_module_has_each_step():
    steps = dspy.Module()
    steps.plan, steps.solve = dspy.Predict("task -> question"), cotkit.CoT("number")
    folder = add(Path("run"), {"a": questions(1, 1)})
    steps.save(folder.program(cell := folder.manifest.cells[0]))
    assert first_requests(folder, cell).split("\n\n") == [
        f"# plan\n{steps.plan.signature.instructions}",
        f"# solve\n{steps.solve.prompt('{question}')}",
    ]


def test_a_word_that_a_probe_weighs_is_no_step():
    folder, step = add(Path("run"), {"a": questions(1, 1)}), cotkit.CoT("number")
    state = {"program": step.dump_state(), "probe": {"terms": {"signature": "0.5 -0.5"}}}
    folder.program(cell := folder.manifest.cells[0]).write_text(json.dumps(state))
    assert first_requests(folder, cell) == step.prompt("{question}")


@pytest.mark.usefixtures("spec")
def test_work_that_is_no_cell_has_one_run(client):
    Path("found.csv").write_text("a")
    with Tracker(add(Path("run"), {}), Progress()) as tracker:
        ids = {
            tracker.record("match", "A match", {"top": "1"}, {"pairs": n}, [Path("found.csv")])
            for n in (1, 2)
        }
    [run_id] = ids
    assert (client.get_run(run_id).data.metrics, files(client, run_id)) == ({"pairs": 2}, {"found.csv"})


def run_the_remedy(said):
    from mlflow.cli import cli

    words = shlex.split(re.search("`(.*)`", said)[1])
    done = CliRunner().invoke(cli, words[words.index("mlflow") + 1 :])
    assert done.exit_code == 0, done.output


@pytest.mark.usefixtures("spec")
def test_a_deleted_experiment_gets_a_remedy(client, capsys):
    client.delete_experiment(client.create_experiment(os.environ["MLFLOW_EXPERIMENT_NAME"]))
    assert logged({"a": questions(1, 1)})[0].how_to_open is None
    run_the_remedy(capsys.readouterr().err)
    assert logged({})[1][0].mlflow_run_id


def test_a_file_store_gets_a_remedy(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    assert logged({"a": questions(1, 1)})[0].how_to_open is None
    monkeypatch.setenv(*re.search(r"set (\w+)=(\w+)", capsys.readouterr().err).groups())
    assert logged({})[0].how_to_open


def copied(store, path):
    """Return a connection to a copy of the shared store, which is far quicker to make than a new one."""
    Path(path).parent.mkdir(exist_ok=True)
    with sqlite3.connect(store.removeprefix("sqlite:///")) as source:
        source.backup(copy := sqlite3.connect(path))
    return copy


def test_an_old_schema_gets_a_remedy(client, store, monkeypatch, tmp_path, capsys):
    with copied(store, "old.db") as old:
        old.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/old.db")
    logged({"a": questions(1, 1)})
    assert f"`mlflow db upgrade sqlite:///{tmp_path}/old.db`" in capsys.readouterr().err


ADDRESSES = {
    "a password": (f"https://me:{KEY}@host:5/mlflow", "https://host:5/mlflow"),
    "a token as the user": (f"https://{KEY}@host", "https://host"),
    "a token in the query": (f"https://host:5/?token={KEY}", "https://host:5/"),
    "an unescaped password": (f"postgresql://me:{KEY}/#@x@host/db", "postgresql://host/db"),
    "no host": (f"postgresql:///db?password={KEY}", "postgresql:///db"),
    "a path is no secret": ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
}


@pytest.mark.parametrize(("uri", "shown"), ADDRESSES.values(), ids=ADDRESSES)
def test_an_address_is_shown_without_its_secret(uri, shown):
    store = TrackingStore(uri)
    assert store.shown == shown
    assert KEY not in store.how_to_open + store.explain(OSError(f"No route to {uri}, or {uri[3:]}"))


def test_on_databricks_the_rows_go_only_to_a_folder_that_the_user_names(monkeypatch):
    store = TrackingStore("databricks://profile")
    with pytest.raises(cotkit.InputError) as refusal:
        _ = store.experiment_name
    assert store.explain(refusal.value).endswith("MLFLOW_EXPERIMENT_NAME to one, such as /Users/YOU/cotkit.")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/me/cot")
    assert store.experiment_name == "/Users/me/cot"


def test_results_reach_a_store_that_was_down(cli, client, server, spec, monkeypatch, store):
    line = f"run sums.csv --url {server.url} --limit 4 --json"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{KEY}@127.0.0.1:{closed_port()}")
    down = cli(line)
    assert (down.json[0]["score"], down.json[0]["mlflow_run_id"]) == (1, None)
    assert "Cannot log to MLflow" in down.err
    assert KEY not in down.err + logged({})[0].uri
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    assert client.get_run(cli(line).json[0]["mlflow_run_id"]).data.metrics["n"] == len(server.requests) == 4


@pytest.fixture
def new_store(monkeypatch, tmp_path):
    uri = f"sqlite:///{tmp_path}/new/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    return uri


def test_first_runs_that_start_together_share_a_new_store(spec, python, new_store):
    scripts = [f"import cotkit; cotkit.run({spec | {'out': out}})" for out in ("one", "two")]
    with ThreadPoolExecutor() as threads:
        list(threads.map(python, scripts))
    assert [run.info.status for run in runs(mlflow.MlflowClient(new_store))] == ["FINISHED"] * 4


def test_ctrl_c_while_a_new_store_is_built_does_not_spoil_it(spec, new_store):
    def press_ctrl_c(_connection, _cursor, statement, *_):
        if "ALTER TABLE _alembic_tmp" in statement:
            raise KeyboardInterrupt

    event.listen(Engine, "before_cursor_execute", press_ctrl_c)
    try:
        with pytest.raises(KeyboardInterrupt):
            cotkit.run(spec)
    finally:
        event.remove(Engine, "before_cursor_execute", press_ctrl_c)
    [result] = cotkit.run(spec)
    assert mlflow.MlflowClient(new_store).get_run(result.mlflow_run_id).data.metrics["n"] == 4


def test_an_experiment_that_another_run_makes_first_is_joined(client, spec, monkeypatch):
    create = mlflow.MlflowClient.create_experiment

    def second_to_create(*arguments):
        create(*arguments)
        return create(*arguments)

    monkeypatch.setattr(mlflow.MlflowClient, "create_experiment", second_to_create)
    [result] = cotkit.run(spec)
    assert result.mlflow_run_id in [run.info.run_id for run in runs(client)]


def test_a_long_setting_is_whole_in_an_artifact(client, spec):
    question = "How alike? " * 1000
    [result] = cotkit.run(
        spec | {"tasks": "sample-pairs", "methods": "cot-sts", "factors": {"long": question}}
    )
    assert question in Path(client.download_artifacts(result.mlflow_run_id, "program.json")).read_text()


def test_the_default_store_is_local_and_holds_no_key(cli, client, store, serve, monkeypatch, tmp_path):
    copied(store, "cotkit-runs/mlflow.db").close()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "local")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    monkeypatch.setattr(mlflow.tracking._tracking_service.utils, "_tracking_uri", None)
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    server = serve(
        lambda body: Refuses(400, f"Bad {KEY}") if len(server.requests) == 6 else solver(body), key=KEY
    )
    Path("traced.toml").write_text("tasks = ['sample']\ntracing = true\nconcurrency = 1")
    before = users_state()
    outcome = cli(f"run traced.toml --url {server.url} --method random --k 2 --pool-size 4 --limit 3")
    assert users_state() == before
    assert not Path("mlflow.db").exists()
    local = mlflow.MlflowClient(f"sqlite:///{tmp_path}/cotkit-runs/mlflow.db")
    assert len(local.search_traces(locations=[local.get_experiment_by_name("local").experiment_id])) >= 7
    assert f"sqlite:///{tmp_path}/cotkit-runs/mlflow.db" in outcome.err
    stored = [
        path
        for root in (tmp_path, Path(os.environ["COTKIT_CACHE_DIR"]))
        for path in root.rglob("*")
        if path.is_file()
    ]
    assert any("mlflow-artifacts" in path.parts for path in stored)
    assert "Bad [key]" in outcome.out
    assert KEY not in outcome.out + outcome.err
    assert [path for path in stored if KEY.encode() in path.read_bytes()] == []


def test_tracing_leaves_the_users_own_destination(client, store, monkeypatch, request):
    copied(store, "mlflow.db").close()  # Where MLflow has its store, with no address set.
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    monkeypatch.setattr(mlflow.tracking._tracking_service.utils, "_tracking_uri", None)
    request.addfinalizer(mlflow.tracing.reset)
    own, ours = mlflow.create_experiment("own traces"), client.create_experiment("our traces")
    mlflow.tracing.set_destination(MlflowExperimentLocation(own))
    with traced(store, ours):
        Echo()("during")
    with mlflow.start_span("after"):
        pass
    mlflow.flush_trace_async_logging()
    found = [(client, ours), (mlflow.MlflowClient(), own)]
    names = [[each.data.spans[0].name for each in at.search_traces(locations=[where])] for at, where in found]
    assert names == [["Echo"], ["after"]]


class Echo(dspy.Module):
    def forward(self, text):
        return text


def users_state():
    return {
        "environment": {name: value for name, value in os.environ.items() if name.startswith("MLFLOW")},
        "store": (mlflow.is_tracking_uri_set(), mlflow.get_tracking_uri()),
        "experiment": mlflow.tracking.fluent._active_experiment_id,
        "run": mlflow.active_run(),
        "autolog": {name: dict(config) for name, config in AUTOLOGGING_INTEGRATIONS.items() if config},
        "callbacks": (list(dspy.settings.callbacks), dspy.settings.track_usage),
        "log": logging.getLogger("mlflow").level,
    }


@pytest.mark.parametrize("tracing", [False, True])
def test_tracing_is_opt_in_and_the_users_mlflow_is_left_as_it_was(client, spec, tracing, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "300")
    monkeypatch.setitem(AUTOLOGGING_INTEGRATIONS, "dspy", {"log_traces": False})
    mlflow.tracing.reset()  # An earlier test's traces went to a store of its own.
    with mlflow.start_run():
        before = users_state()
        cotkit.run(spec | {"tracing": tracing, "methods": "zero-shot"})
        assert users_state() == before
    traces = client.search_traces(locations=[runs(client)[0].info.experiment_id])
    assert [[span.span_type for span in trace.data.spans] for trace in traces] == [
        ["CHAIN", "LLM"]
    ] * 4 * tracing
    assert all("The answer is" in trace.data.spans[1].outputs["text"] for trace in traces)
    assert KEY not in str([trace.to_json() for trace in traces])


@pytest.mark.usefixtures("spec")
def test_artifacts_are_sent_again_only_when_they_change(client):
    folder = add(Path("run"), {"a": questions(2, 2)}, settings={"data_digest": "0"})

    def table_is_sent(**changed):
        with Tracker(folder, Progress()) as tracker:
            tracker.log(results := [replace(each, **changed) for each in read_results(folder)])
        run = client.get_run(results[0].mlflow_run_id)
        assert ("review_right" in run.data.metrics) == bool(changed)
        table = Path(url2pathname(urlsplit(run.info.artifact_uri).path), "rows.json")
        sent = table.read_text() != "seen"
        table.write_text("seen")
        return sent

    assert table_is_sent()
    assert not table_is_sent(review=FOUND)
    assert table_is_sent()  # MLflow cannot drop the review's figures, so this is a new run.
    folder.rows(folder.manifest.cells[0]).rewrite(lambda row: row | {"answer": 2})
    assert table_is_sent()
