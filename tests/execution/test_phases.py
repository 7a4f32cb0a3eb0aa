"""The phases that a compile reports, to a hook or to a terminal."""

from contextlib import contextmanager

import pytest

import cotkit
from cotkit.selectors import phases
from tests.fake_vllm import tagged
from tests.questions import questions


@pytest.fixture(autouse=True)
def answering(server, lm):
    server.reply = tagged


def test_every_phase_is_reported_to_its_end():
    seen = []

    @contextmanager
    def hook(name, done, total):
        steps = []
        yield lambda: steps.append(1)
        seen.append((name.split()[0], done + len(steps), total))

    with phases.reporting(hook):
        cotkit.PACoTPlus(2).compile(cotkit.CoT(), trainset=questions(5))
    assert seen == [("answering", 5, 5), ("confirming", 2, 2), ("trying", 3, 3)]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_a_bar(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    cotkit.Pool.draw(cotkit.CoT(), questions(2))
    assert ("answering the pool" in capsys.readouterr().err) == is_terminal
