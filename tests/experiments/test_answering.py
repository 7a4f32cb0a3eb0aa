"""A log can end anywhere, and filling it again gives what one unbroken run gives."""

from pathlib import Path

import dspy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cotkit.data import Task, signature_for
from cotkit.data.task import make_example
from cotkit.experiments.answering import Answerer
from cotkit.experiments.progress import Progress
from cotkit.records.rows import RowLog


class Echo(dspy.Module):
    def __init__(self):
        self.asked = []

    def forward(self, question):
        self.asked.append(question)
        return dspy.Prediction(answer=len(question), rationale=question)


def filled(log, questions):
    """Return the questions that had to be asked."""
    program = Echo()
    task = Task("echo", signature_for("number"), [make_example({"question": text}) for text in questions])
    Answerer(None, task, 2, Progress(quiet=True)).fill(log, program, range(len(questions)), "echo")
    return sorted(program.asked)


def untimed(log):
    return [row | {"seconds": 0} for row in log]


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(st.text(min_size=1), min_size=1, max_size=8, unique=True), st.data())
def test_only_the_rows_that_were_lost_are_asked_again(questions, data):
    log = RowLog(Path("rows.jsonl"))
    log.path.unlink(missing_ok=True)
    filled(log, questions)
    unbroken, lines = untimed(log), log.path.read_bytes().splitlines(keepends=True)

    order = data.draw(st.permutations(range(len(questions))))
    whole = data.draw(st.integers(0, len(order) - 1))
    torn = lines[order[whole]][: data.draw(st.integers(0, 60))]
    log.path.write_bytes(b"".join(lines[at] for at in order[:whole]) + torn)

    assert filled(log, questions) == sorted(questions[at] for at in order[whole:])
    assert untimed(log) == unbroken
