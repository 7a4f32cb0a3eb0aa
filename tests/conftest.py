"""Every test gets its own folder and reply cache. They share one MLflow store, which is slow to create."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import dspy
import pytest
from hypothesis import HealthCheck, settings

import cotkit
from cotkit.cli import main
from tests.fake_vllm import FakeVllm

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start with the slowest file, so that no process is left to finish it alone."""
    items.sort(key=lambda item: item.path.name != "test_examples.py")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}"


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COTKIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    keys = ("VLLM_API_KEY", "OPENAI_API_KEY", "TEACHER_API_KEY")
    for name in (*keys, "MLFLOW_EXPERIMENT_NAME", "COTKIT_ATTENTION_GIB"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serve():
    """Return a function that starts a fake vLLM."""
    with ExitStack() as servers:
        yield lambda *reply, **options: servers.enter_context(FakeVllm(*reply, **options))


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def lm(server):
    """A model on `server`, configured for the test."""
    with dspy.context(lm=cotkit.connect(url=server.url, num_retries=0)):
        yield dspy.settings.lm


@pytest.fixture
def no_global_model(monkeypatch):
    """Keep a script's `dspy.configure` from outliving the test."""
    with ExitStack() as contexts:
        monkeypatch.setattr(dspy, "configure", lambda lm: contexts.enter_context(dspy.context(lm=lm)))
        yield


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Return a function that runs a command line in this process."""

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["cotkit", *line.split(), *map(str, more)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def python():
    """Return a function that runs code in a new process, and returns what it prints."""

    def run(code, *arguments):
        done = subprocess.run(
            [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
