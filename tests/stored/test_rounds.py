"""A folder with a round of `improve`, and the folders of earlier releases that get their first."""

import shutil
from pathlib import Path

import pytest

import cotkit
from tests.experiments.routing import router
from tests.experiments.untracked import shorten
from tests.fake_vllm import solver
from tests.review.marking_sheets import mark
from tests.stored.absent_replies import booking


@pytest.fixture(autouse=True)
def shortened(monkeypatch):
    shorten(monkeypatch.setattr)


def test_a_stored_round_answers_new_rows_and_its_sheet_is_read(cli, server):
    shutil.copytree(Path(__file__).with_name("rounds"), ".", dirs_exist_ok=True)
    mark(Path("run/improve.csv"), lambda at: "y")
    with Path("in.csv").open("a") as file:
        file.write("I was charged twice for the kettle.\n")
    server.reply = router
    assert (
        cli(f"run in.csv --choices billing,sales --method classify --url {server.url} --out run").status == 0
    )
    run = cotkit.Run("run")
    assert (run.table.answer.iloc[-1], (run.table.source == "mark").sum()) == ("billing", 17)
    assert (run.review().checked, run.review().rows, run.results[-1].round.marks) == (0, 8, 15)


def test_a_saved_cascade_has_what_it_learned(lm, server):
    server.reply = router
    [path] = Path(__file__).with_name("rounds").glob("run/cells/*round*/program.json")
    said = cotkit.load(path)(question="I was charged twice for the kettle.")
    assert (said.answer, max(said.model_probabilities, key=said.model_probabilities.get)) == (
        "billing",
        "sales",
    )


EARLIER = {
    "format 1": ("v1/unlabelled", solver, {0: 5}),
    "format 2, with a marked sheet": ("absent/reviewed", booking, {}),
}


@pytest.mark.parametrize(("stored", "reply", "marks"), EARLIER.values(), ids=EARLIER)
def test_an_earlier_folder_is_improved(serve, stored, reply, marks):
    shutil.copytree(Path(__file__).parent / stored, "run")
    run = cotkit.Run("run")
    run.mark(marks)
    marked = run.table.source == "mark"
    table = run.improve(url=serve(reply).url).table
    assert (marked.any(), (table.source == "mark").equals(marked)) == (True, True)
    assert (run.results[-1].round.number, run.review().checked) == (1, 0)
