"""A compiled program answers in another process, and carries neither a key nor weights.

A new process is slow to start, so one does the loading for every test here.
"""

import json
import os
import pickle
import runpy
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dspy
import mlflow
import pytest

import cotkit
from tests.fake_vllm import FakeVllm, solver
from tests.models.asking import KEY
from tests.models.embedded.helpers import SMALL

EXAMPLE = Path(__file__).parents[1] / "examples/ship_to_mlflow.py"
NEW_KEY = "sk-of-the-other-process"
SECRET_QUESTION = "Add 7001 and 2."
ELSEWHERE = """
import json, multiprocessing, dspy, mlflow
from concurrent.futures import ProcessPoolExecutor

def answers(program):
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        return [each.answer for each in pool.map(program, [f"Add {n} and 1." for n in range(20)])]

found = {name: mlflow.pyfunc.load_model(name).predict("Add 2 and 3.") for name in ("pickled", "by-dspy")}
program = dspy.load("whole", allow_pickle=True)
found["whole"] = program("Add 2 and 3.").toDict()
found["pool"] = answers(program)
dspy.configure(lm=program.lm)  # Its connection is open, and the workers inherit it.
program.lm = None
found["forked"] = answers(program)
found["embedded"] = mlflow.pyfunc.load_model("embedded").predict({"question": "What is 2 + 1?"})
print(json.dumps(found))
"""


def refunder(body):
    if "order" not in str(body):
        return solver(body)
    return "It is 2 * 6 = 12.\namount: 12" if "refund" in str(body) else "Some broke.\ncause: damaged"


def held_back(commands, run, words, **options):
    """Keep the example's command for later, and let any library's own go through."""
    return commands.append(words) if "load_model" in str(words) else run(words, **options)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory, store):
    folder = tmp_path_factory.mktemp("shipped")
    with (
        pytest.MonkeyPatch.context() as patch,
        FakeVllm(refunder, key=KEY) as server,
        ExitStack() as contexts,
    ):
        patch.chdir(folder)
        for name, value in {
            "VLLM_API_KEY": KEY,
            "COTKIT_CACHE_DIR": "cache",
            "MLFLOW_TRACKING_URI": store,
        }.items():
            patch.setenv(name, value)
        patch.setenv(
            "MLFLOW_EXPERIMENT_ID", mlflow.MlflowClient(store).create_experiment(folder.name, folder.as_uri())
        )
        commands, run = [], subprocess.run
        with pytest.MonkeyPatch.context() as example:
            example.setattr(dspy, "configure", lambda lm: contexts.enter_context(dspy.context(lm=lm)))
            # Inferring the requirements would start another process.
            example.setattr(mlflow.dspy, "log_model", partial(mlflow.dspy.log_model, pip_requirements=[]))
            example.setattr(subprocess, "run", partial(held_back, commands, run))
            example.setattr(sys, "argv", ["example", server.url])
            runpy.run_path(str(EXAMPLE), run_name="__main__")

        save = partial(mlflow.dspy.save_model, pip_requirements=[])
        lm = cotkit.connect(url=server.url, cache=False, top_p=0.9)
        with dspy.context(lm=lm):
            program = cotkit.CoT("number")
            program(SECRET_QUESTION)
            save(program, "pickled", input_example="Add 1 and 1.")
            save(program, "by-dspy", use_dspy_model_save=True)
        program.set_lm(lm)
        program.save("whole", save_program=True)
        with dspy.context(lm=cotkit.connect(SMALL, max_tokens=3)):
            save(cotkit.CoT("number"), "embedded")

        server.key = NEW_KEY
        [[python, flag, caller, uri]] = commands
        environment = os.environ | {"VLLM_API_KEY": NEW_KEY}
        done = run([python, flag, caller + ELSEWHERE, uri], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        example_said, found = done.stdout.splitlines()
        return SimpleNamespace(folder=folder, server=server, example=example_said, found=json.loads(found))


def test_the_example_goes_the_whole_way(shipped):
    assert shipped.example == "{'amount': 12.0, 'cause': 'damaged'}"
    last = [body for body in shipped.server.requests if "4 mugs" in str(body)]
    assert [len(body["messages"]) for body in last] == [6, 6]  # An instruction, two demos and the order.


@pytest.mark.parametrize("way", ["pickled", "by-dspy", "whole"])
def test_a_served_program_answers_with_the_key_of_its_new_process(shipped, way):
    assert shipped.found[way]["answer"] == 5


@pytest.mark.parametrize("way", ["pool", "forked"])
def test_a_process_pool_gives_each_question_its_own_answer(shipped, way):
    assert shipped.found[way] == list(range(1, 21))
    assert shipped.server.requests[-1]["top_p"] == 0.9


def test_an_embedded_program_answers_within_its_settings(shipped):
    assert shipped.found["embedded"]["rationale"] and shipped.found["embedded"]["cut_off"]


def test_no_file_holds_a_key_weights_or_earlier_questions(shipped):
    stored = [path.read_bytes() for path in shipped.folder.rglob("*.pkl")]
    assert len(stored) >= 5 and max(map(len, stored)) < 100_000
    everything = b"".join(path.read_bytes() for path in shipped.folder.rglob("*") if path.is_file())
    assert [secret for secret in (KEY, NEW_KEY, SECRET_QUESTION) if secret.encode() in everything] == []


def test_a_pickle_loads_while_its_server_is_down(server, lm):
    server.down = True
    copy = pickle.loads(pickle.dumps(lm))
    server.down = False
    assert copy("Add 2 and 3.") == lm("Add 2 and 3.")
