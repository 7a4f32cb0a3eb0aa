"""The manual's code runs, and its links lead somewhere."""

import re
from functools import partial
from pathlib import Path

import mlflow
import pytest

import cotkit
from cotkit.experiments import dry_run
from cotkit.experiments.methods import METHODS
from cotkit.experiments.spec import read_spec
from tests.fake_vllm import solver
from tests.questions import sums, write_csv

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

LINKING = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"])


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[name].read_text(encoding="utf-8"), re.DOTALL)


def solver_or_triager(body):
    """A decision of DSPy's fails without a label, where cotkit's own programs give None."""
    labels = {"Team:": " billing", "Urgent:": " Yes", "Severity:": " minor"}
    return labels.get(body["messages"][-1]["content"]) or solver(body)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_python_examples_run(name, server, no_global_model, monkeypatch):
    monkeypatch.setattr(cotkit, "connect", partial(cotkit.connect, url=server.url), raising=False)
    monkeypatch.setattr(mlflow, "set_tracking_uri", lambda uri: None)  # It would outlive the test.
    server.reply = solver_or_triager
    write_csv("questions.csv", sums(12))
    names = {}
    exec("\n".join(blocks(name, "python")), names)
    assert len(names) > 1


def test_the_example_spec_lays_out():
    Path("study.toml").write_text(blocks("experiments.md", "toml")[0])
    assert len(dry_run.make_dry_run(read_spec("study.toml")).cells) == 2 * 3 * 5


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    links = re.findall(r"\]\((?!https:)([^)]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_every_method_and_key_is_documented():
    assert [
        name for name in METHODS if f"`{name}`" not in PAGES["methods.md"].read_text(encoding="utf-8")
    ] == []
    page = PAGES["experiments.md"].read_text(encoding="utf-8") + PAGES["formats.md"].read_text(
        encoding="utf-8"
    )
    assert [key for key in cotkit.Spec.model_fields if f"`{key}`" not in page] == []
